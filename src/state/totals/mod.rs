//! Running totals of the hardware's counts, which wrap, dip, stand still and start again.
//!
//! Prometheus takes any fall of a counter for a restart from zero, and all of the new value for an increase. So a total
//! either goes on from the very value that was last served, or starts from zero.

mod rise;
#[cfg(test)]
mod tests;

use rise::{Gap, Observation};
use serde::{Deserialize, Serialize};

use crate::model::{Accumulator, Counted, GpuReading, Limits, Scale, TableClock, Text};

/// A garbled table must not grow the state file. An MI300X has 60.
const MOST_TOTALS: usize = 512;
/// A small dip is waited out for this long, and then taken to be lasting.
const LONGEST_DIP_SECONDS: f64 = 300.0;
/// During a longer stop, another exporter may have served this node, with totals of its own.
const LONGEST_RESTART_SECONDS: f64 = 120.0;
/// A total restarts only if it falls by more than could be counted in this time, so that Prometheus is sure to see it.
const LONGEST_SCRAPE_INTERVAL_SECONDS: f64 = 600.0;

/// Those of one GPU.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Totals {
    /// The highest power cap that the card was seen to allow.
    most_watts: Option<f64>,
    /// Those of the last reading come first, in its order, which the next is likely to have too.
    series: Vec<Series>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Series {
    counted: Counted,
    part: Text,
    #[serde(skip_serializing_if = "Option::is_none")]
    index: Option<u16>,
    total: Total,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Total {
    /// Defaults are left out of the state file, since the totals are most of it and each job saves it twice.
    #[serde(default, skip_serializing_if = "is_default")]
    value: f64,
    /// The last count that was believed.
    last: Observation,
    #[serde(default, skip_serializing_if = "is_default")]
    gap: Gap,
    /// Later values may have been served, so it starts again from 0. `last` still tells the rise.
    #[serde(default)]
    is_lost: bool,
    /// A count since then that was not believed.
    #[serde(skip)]
    doubtful: Option<Observation>,
    /// False from when it is loaded until the next count.
    #[serde(skip)]
    is_served: bool,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl Totals {
    /// Replaces the hardware's figures in `reading`.
    pub fn update(&mut self, reading: &mut GpuReading, now: f64) {
        if reading.suspended == Some(true) {
            self.may_have_restarted();
        }
        // The driver stamps every table, so one of nothing but zeros is garbled.
        if reading.clock.driver == Some(0.0) && reading.accumulators.iter().all(|each| each.count == 0) {
            reading.accumulators.clear();
        }
        let Limits { power_cap, default_power_cap, max_power_cap, .. } = reading.limits;
        let caps = [self.most_watts, power_cap, default_power_cap, max_power_cap];
        self.most_watts = caps.into_iter().flatten().reduce(f64::max);
        reading.accumulators.truncate(MOST_TOTALS);
        for (place, accumulator) in reading.accumulators.iter_mut().enumerate() {
            let Accumulator { counted, part, count, scale, .. } = accumulator;
            if let (Counted::Energy, Scale::Amount { most_per_second, .. }) = (*counted, scale) {
                *most_per_second = most_per_second.min(self.most_watts.unwrap_or(f64::MAX));
            }
            let index = part.position.map(|position| position.index);
            let is_it =
                |series: &Series| series.counted == *counted && series.index == index && series.part == part.name;
            match self.series.iter().skip(place).position(is_it) {
                Some(0) => {}
                Some(further) => self.series.swap(place, place + further),
                None => {
                    let total = Total::new(*count, reading.clock, now);
                    self.series.insert(place, Series { counted: *counted, part: part.name.into(), index, total });
                }
            }
            self.series[place].total.update(accumulator, reading.clock, now);
        }
        self.series.truncate(MOST_TOTALS);
    }

    /// For sleep and for a reload of the driver.
    pub fn may_have_restarted(&mut self) {
        for series in &mut self.series {
            series.total.gap = series.total.gap.max(Gap::MaybeReset);
        }
    }

    pub fn rebooted(&mut self) {
        for series in &mut self.series {
            series.total.gap = Gap::Reboot;
        }
    }

    /// The next totals start from zero. The counts that workloads are charged by are kept, so that they lose nothing.
    pub fn clear(&mut self) {
        use Counted::*;
        self.series.retain(|series| matches!(series.counted, Energy | Busy | EngineBusy | Throttled));
        for series in &mut self.series {
            series.total.value = 0.0;
            series.total.is_lost = true;
        }
    }
}

impl Total {
    pub fn new(count: u64, clock: TableClock, at: f64) -> Self {
        Self {
            value: 0.0,
            last: Observation { count, clock, at },
            gap: Gap::None,
            is_lost: false,
            doubtful: None,
            is_served: true,
        }
    }

    /// Replaces the hardware's figure in `accumulator`.
    pub fn update(&mut self, accumulator: &mut Accumulator, clock: TableClock, at: f64) {
        let now = Observation { count: accumulator.count, clock, at };
        let scale = accumulator.scale;
        let elapsed = rise::elapsed(&self.last, &now, self.gap);
        let is_long_stop = !self.is_served && (elapsed > LONGEST_RESTART_SECONDS || self.gap == Gap::Reboot);
        let rise = self.take_rise(now, scale, elapsed);
        // Prometheus may last have seen that other exporter's total, and would count all of ours again. So the total
        // restarts with what was counted during the stop.
        if is_long_stop && self.value > rise + scale.most_per_second() * LONGEST_SCRAPE_INTERVAL_SECONDS {
            self.value = 0.0;
        }
        self.value = if std::mem::take(&mut self.is_lost) { 0.0 } else { self.value + rise };
        self.is_served = true;
        accumulator.total = self.value;
        accumulator.rise = rise;
    }

    fn take_rise(&mut self, now: Observation, scale: Scale, elapsed: f64) -> f64 {
        // A stale table catches up later, by all the time since the count last moved.
        if self.gap != Gap::Reboot && rise::is_stale(&self.last, &now, scale) {
            return 0.0;
        }
        // A count that cannot follow the last is passed over, since the next may be right again. If the next follows
        // only the doubtful one, the last was wrong.
        let starts = [Some(self.last), self.doubtful.take()].into_iter().flatten();
        let rise = starts.filter_map(|start| rise::between(&start, &now, scale, self.gap)).reduce(f64::min);
        if rise.is_some() || self.gap == Gap::Reboot {
            self.last = now;
            self.gap = Gap::None;
        } else if elapsed >= LONGEST_DIP_SECONDS || !rise::is_small_dip(&self.last, &now, scale) {
            self.doubtful = Some(now);
        }
        rise.unwrap_or(0.0)
    }
}
