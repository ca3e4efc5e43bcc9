//! Sharing out what a GPU has counted since its last reading.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Entry, Ledger, Unbilled};
use crate::model::{Accumulator, Charges, Counted, GpuReading};

const JUST_READ_SECONDS: f64 = 0.05;
/// A later reading is shared out between the old owners and the new by their times.
const LONGEST_WAIT_SECONDS: f64 = 1.0;

/// In seconds.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Times {
    busy: Option<f64>,
    busy_by_partition: BTreeMap<u16, f64>,
    power_throttled: Option<f64>,
    thermal_throttled: Option<f64>,
}

impl Ledger {
    /// `unowned` is energy on this GPU's meter that none of its owners can be charged for.
    pub fn add_energy(&mut self, joules: f64, unowned: f64, now: f64) {
        self.advance(now);
        match &mut self.joules {
            Some(unbilled) => {
                unbilled.amount += joules;
                self.unattributed_joules += unowned;
            }
            None => self.joules = Some(Unbilled::default()),
        }
        self.was_read(now);
        if self.is_current {
            self.bill_energy();
        }
        self.start_figures();
    }

    pub fn add_times(&mut self, reading: &GpuReading, now: f64) {
        let Some(mut rises) = Times::of(reading) else { return };
        self.advance(now);
        if self.times.is_none() {
            for seconds in rises.values() {
                *seconds = 0.0;
            }
        }
        // The readings before the owners are known are added up.
        let Unbilled { amount, .. } = self.times.get_or_insert_default();
        for (rise, earlier) in rises.values().zip(amount.values()) {
            *rise += *earlier;
        }
        *amount = rises;
        self.was_read(now);
        if self.is_current {
            self.bill_times();
        }
        self.start_figures();
    }

    /// For the readings that came before the owners were known.
    pub(super) fn bill_early_readings(&mut self) {
        if self.read_at > 0.0 {
            self.bill_energy();
            self.bill_times();
        }
    }

    /// Makes the nearest reading the boundary between the old owners and the new: the one just taken, or else the next.
    pub(super) fn mark_change_of_owners(&mut self, now: f64) {
        let spans = [self.joules.as_ref().map(|it| it.seconds), self.times.as_ref().map(|it| it.seconds)];
        if spans.into_iter().flatten().all(|seconds| seconds < JUST_READ_SECONDS) {
            self.bill_energy();
            self.bill_times();
        } else {
            self.wants_reading = true;
            self.reading_due = now + LONGEST_WAIT_SECONDS;
        }
    }

    /// True once after each change of owner, unless the GPU was read in the `least_gap` seconds before.
    pub fn needs_reading(&mut self, least_gap: f64) -> bool {
        std::mem::take(&mut self.wants_reading) && self.at - self.read_at >= least_gap
    }

    /// Gives each open account a 0 for each figure that the GPU counts.
    pub(super) fn start_figures(&mut self) {
        for entry in self.entries.iter_mut().filter(|entry| entry.ended.is_none()) {
            let joules = &mut entry.account.charges.joules;
            *joules = joules.or(self.joules.as_ref().map(|_| 0.0));
            if let Some(unbilled) = &self.times {
                unbilled.amount.charge(entry, 0.0);
            }
        }
    }

    fn was_read(&mut self, now: f64) {
        self.read_at = now;
        self.reading_due = now;
    }

    fn bill_energy(&mut self) {
        let Some(Unbilled { amount, seconds }) = self.joules.as_mut().map(std::mem::take) else { return };
        let mut left = amount;
        for entry in self.entries.iter_mut().filter(|entry| !entry.is_sealed) {
            let paid_for = std::mem::take(&mut entry.unbilled_seconds.for_energy);
            let joules = amount * if seconds > 0.0 { paid_for / seconds } else { entry.share };
            *entry.account.charges.joules.get_or_insert(0.0) += joules;
            left -= joules;
        }
        self.unattributed_joules += left.max(0.0);
    }

    fn bill_times(&mut self) {
        let Some(Unbilled { amount, seconds }) = &mut self.times else { return };
        for entry in self.entries.iter_mut().filter(|entry| entry.unbilled_seconds.for_times > 0.0) {
            let paid_for = std::mem::take(&mut entry.unbilled_seconds.for_times);
            amount.charge(entry, paid_for / seconds.max(paid_for));
        }
        for seconds in amount.values().chain([seconds]) {
            *seconds = 0.0;
        }
    }
}

impl Times {
    /// `None` if the reading counts no time.
    fn of(reading: &GpuReading) -> Option<Self> {
        let counts = |counted| reading.accumulators.iter().filter(move |each| each.counted == counted);
        // The reasons overlap, so the longest stands for them all.
        let throttled = |for_power| {
            let reasons = counts(Counted::Throttled).filter(|each| (each.part.name == "power") == for_power);
            reasons.map(|each| each.rise).reduce(f64::max)
        };
        let partition = |xcc: &Accumulator| xcc.part.partition.map(|position| position.index);
        let mean_of = |number| {
            let own = counts(Counted::EngineBusy).filter(|xcc| partition(xcc) == Some(number));
            (number, own.clone().map(|xcc| xcc.rise).sum::<f64>() / own.count() as f64)
        };
        let mut times = Self {
            busy: counts(Counted::Busy).find(|each| each.part.name == "gfx").map(|each| each.rise),
            busy_by_partition: counts(Counted::EngineBusy).filter_map(partition).map(mean_of).collect(),
            power_throttled: throttled(true),
            thermal_throttled: throttled(false),
        };
        let has_any = times.values().next().is_some();
        has_any.then_some(times)
    }

    fn values(&mut self) -> impl Iterator<Item = &mut f64> {
        let Self { busy, busy_by_partition, power_throttled, thermal_throttled } = self;
        [busy, power_throttled, thermal_throttled].into_iter().flatten().chain(busy_by_partition.values_mut())
    }

    fn charge(&self, entry: &mut Entry, part: f64) {
        let of_partition = |(number, _)| self.busy_by_partition.get(&number).copied();
        let busy = entry.account.partition.map_or(self.busy, of_partition);
        let Charges { busy_seconds, power_throttled_seconds, thermal_throttled_seconds, .. } =
            &mut entry.account.charges;
        for (total, rise) in [
            (busy_seconds, busy),
            (power_throttled_seconds, self.power_throttled),
            (thermal_throttled_seconds, self.thermal_throttled),
        ] {
            if let Some(rise) = rise {
                *total.get_or_insert(0.0) += part * rise;
            }
        }
    }
}
