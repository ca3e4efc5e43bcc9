//! What one GPU's files last showed, so that a change in them can be told as an event.

use serde::{Deserialize, Serialize};

use crate::model::{
    Counted, EccCounts, ErrorRecord, ErrorSeverity, EventKind, GpuReading, PciAddress, Scale, Sighting, Span,
    TableClock, Tally, Traces, Witness, afid_meaning,
};

type EccCount = fn(&EccCounts) -> u64;

const ECC: [(EccCount, EventKind, Option<Tally>); 3] = [
    (|counts| counts.uncorrectable, EventKind::EccUncorrectable, None),
    (|counts| counts.deferred.unwrap_or(0), EventKind::EccDeferred, Some(Tally::DeferredErrors)),
    (|counts| counts.correctable, EventKind::EccCorrectable, Some(Tally::CorrectedErrors)),
];
const PCIE: [(&str, ErrorSeverity); 3] = [
    ("fatal", ErrorSeverity::Fatal),
    ("nonfatal", ErrorSeverity::Uncorrected),
    ("correctable", ErrorSeverity::Corrected),
];
const MOST_BLOCKS: usize = 64;

/// It is part of the state file. What is `None` has never been read, and so its first value is no event.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Baseline {
    read_at: f64,
    /// With the sum of its counts, and the driver's stamp from when either last moved.
    firmware: Option<(TableClock, u64, f64)>,
    ecc: Option<Vec<EccCounts>>,
    pcie_errors: [Option<u64>; 3],
    hive_events: Option<[u64; 2]>,
    #[serde(skip)]
    replays: Option<f64>,
    pages: Option<u64>,
    last_cper: Option<ErrorRecord>,
    traces: Option<Traces>,
}

/// What a reading has shown.
pub struct Changes {
    gpu: PciAddress,
    when: Span,
    pub sightings: Vec<Sighting>,
    pub tallies: Vec<(Tally, f64)>,
}

impl Baseline {
    /// Also sets how long the reading's firmware has stood still. `unix_at_boot` dates CPER records.
    pub fn follow(&mut self, gpu: PciAddress, reading: &mut GpuReading, now: f64, unix_at_boot: f64) -> Changes {
        let when = Span { earliest: self.read_at.min(now), latest: now };
        let mut changes = Changes { gpu, when, sightings: Vec::new(), tallies: Vec::new() };
        self.follow_hive(reading, &mut changes);
        self.follow_cper(reading, unix_at_boot, &mut changes);
        self.follow_ecc(reading, &mut changes);
        self.follow_pages(reading, &mut changes);
        self.follow_pcie(reading, &mut changes);
        self.follow_firmware(reading, &mut changes);
        // What happens while a GPU is refused shows only afterwards.
        if !reading.refused {
            self.read_at = now;
        }
        changes
    }

    pub fn follow_traces(&mut self, gpu: PciAddress, traces: Traces, now: f64) -> Vec<Sighting> {
        let before = self.traces.replace(traces.clone()).unwrap_or_default();
        let mut sightings = Vec::new();
        if traces.coredump.is_some() && traces.coredump != before.coredump {
            let detail = "the kernel holds a crash dump of it";
            sightings.push(Sighting::new(EventKind::Hang, Some(gpu), Witness::Coredump, Span::at(now), detail));
        }
        let counts = traces.root_port_errors.into_iter().flatten().zip(before.root_port_errors.into_iter().flatten());
        for (_, (name, severity)) in counts.zip(PCIE).filter(|((now, before), _)| now > before) {
            let blamed = traces.has_own_root_port.then_some(gpu);
            let detail = format!("the root port above {gpu} counted a {name} error");
            sightings.push(
                Sighting::new(EventKind::PcieError, blamed, Witness::RootPort, Span::at(now), detail)
                    .with_severity(severity),
            );
        }
        sightings
    }

    /// The driver counts from zero again, and its firmware starts anew without a fault.
    pub fn driver_restarted(&mut self) {
        self.firmware = None;
        self.ecc = self.ecc.as_ref().map(|_| Vec::new());
        self.hive_events = self.hive_events.map(|_| [0; 2]);
    }

    pub fn rebooted(&mut self) {
        self.driver_restarted();
        self.read_at = 0.0;
        self.pcie_errors = [None; 3];
        self.traces = None;
    }

    fn follow_firmware(&mut self, reading: &mut GpuReading, changes: &mut Changes) {
        if reading.suspended == Some(true) {
            self.firmware = None;
        }
        let of_firmware = reading.accumulators.iter().filter(|each| !matches!(each.scale, Scale::Events));
        let clock = reading.clock;
        let counts = of_firmware.fold(0, |sum: u64, each| sum.wrapping_add(each.count));
        let Some((stamp, age)) = clock.driver.zip(clock.firmware) else { return };
        let mut moved_at = stamp;
        if let Some((
            TableClock { driver: Some(stamp_before), firmware: Some(age_before), cycles },
            counts_before,
            then,
        )) = self.firmware
        {
            let elapsed = (stamp - stamp_before).max(changes.when.latest - changes.when.earliest);
            // Firmware that is younger than the gap has started in it, even if its clock has passed the old value again.
            if age < age_before - 1.0 && age <= elapsed + 1.0 || age != age_before && age < 0.9 * (stamp - stamp_before)
            {
                changes.add(EventKind::GpuReset, format!("its firmware started again {age:.0} s before it was read"));
            }
            if (age, clock.cycles, counts) == (age_before, cycles, counts_before) {
                moved_at = then;
            }
        }
        self.firmware = Some((clock, counts, moved_at));
        reading.still_for = (stamp - moved_at).max(0.0);
    }

    fn follow_ecc(&mut self, reading: &GpuReading, changes: &mut Changes) {
        if reading.ecc.is_empty() || self.ecc.as_ref() == Some(&reading.ecc) {
            return;
        }
        let is_first = self.ecc.is_none();
        let known = self.ecc.get_or_insert_default();
        for counts in reading.ecc.iter().take(MOST_BLOCKS) {
            let before = known.iter().position(|before| before.block == counts.block).map(|index| known.remove(index));
            for (count, kind, tally) in ECC {
                let new = rise(before.as_ref().map_or(0, count), count(counts));
                changes.tallies.extend(tally.filter(|_| new > 0).map(|tally| (tally, new as f64)));
                if new > 0 && !is_first {
                    let sighting = changes.add(kind, format!("{new} more in {}", counts.block));
                    sighting.what.severity = (kind == EventKind::EccCorrectable).then_some(ErrorSeverity::Corrected);
                }
            }
            known.push(counts.clone());
        }
        known.drain(..known.len().saturating_sub(MOST_BLOCKS));
    }

    /// The list is kept in the GPU's own memory, so a rise across a reboot counts too.
    fn follow_pages(&mut self, reading: &GpuReading, changes: &mut Changes) {
        let Some(pages) = reading.retired_pages.0.iter().map(|(_, count)| *count as u64).reduce(u64::saturating_add)
        else {
            return;
        };
        if let Some(before) = self.pages.filter(|&before| pages > before) {
            changes.add(EventKind::PageRetired, format!("{} more, and {pages} in all", pages - before));
        }
        self.pages = self.pages.max(Some(pages));
    }

    fn follow_pcie(&mut self, reading: &GpuReading, changes: &mut Changes) {
        for ((name, severity), known) in PCIE.into_iter().zip(&mut self.pcie_errors) {
            let Some(count) = reading.pcie_errors.get(name).map(|count| count as u64) else { continue };
            match known.replace(count).map(|before| rise(before, count)) {
                // Probing at boot leaves harmless errors of the other kinds.
                None if severity == ErrorSeverity::Fatal && count > 0 => {
                    changes.tallies.push((Tally::UncorrectedPcieErrors, 1.0))
                }
                None | Some(0) => {}
                Some(new) => {
                    changes.tallies.extend(
                        (severity == ErrorSeverity::Corrected).then_some((Tally::CorrectedPcieErrors, new as f64)),
                    );
                    changes.add(EventKind::PcieError, format!("{new} more {name} errors")).what.severity =
                        Some(severity);
                }
            }
        }
        if let Some((_, replays)) = reading.totals(Counted::PcieReplays).next() {
            let new = self.replays.replace(replays).map(|before| replays - before).filter(|&new| new > 0.0);
            // After a long gap, only the last minute's share is recent.
            let share = (60.0 / (changes.when.latest - changes.when.earliest)).min(1.0);
            changes.tallies.extend(new.map(|new| (Tally::Replays, new * share)));
        }
    }

    /// A hive's GPUs all show the same counts, which blame none of them.
    fn follow_hive(&mut self, reading: &GpuReading, changes: &mut Changes) {
        let Some(counts) = reading.hive_events else { return };
        let before = self.hive_events.replace(counts).unwrap_or(counts);
        let kinds = [EventKind::FatalInterrupt, EventKind::PoisonConsumed];
        for (kind, _) in kinds.into_iter().zip(counts.into_iter().zip(before)).filter(|(_, (now, before))| now > before)
        {
            changes.add(kind, "the driver's count of them rose").what.gpu = None;
        }
    }

    fn follow_cper(&mut self, reading: &GpuReading, unix_at_boot: f64, changes: &mut Changes) {
        let Some(records) =
            reading.cper.as_ref().filter(|all| all.last().is_some_and(|last| Some(last) != self.last_cper.as_ref()))
        else {
            return;
        };
        let known = records.iter().rposition(|record| Some(record) == self.last_cper.as_ref());
        for record in &records[known.map_or(0, |index| index + 1)..] {
            // Those that were there before our first reading have only their own time to go by.
            let dated = Span::at((record.unix_seconds - unix_at_boot).min(changes.when.latest));
            let when = if changes.when.earliest == 0.0 { dated } else { changes.when };
            for &(kind, afid) in &record.errors {
                let mut sighting = Sighting::new(kind, Some(changes.gpu), Witness::Cper, when, afid_meaning(afid));
                sighting.what.afid = Some(afid);
                changes.sightings.push(sighting.with_severity(record.severity));
            }
        }
        self.last_cper = records.last().cloned();
    }
}

impl Changes {
    fn add(&mut self, kind: EventKind, detail: impl AsRef<str>) -> &mut Sighting {
        self.sightings.push_mut(Sighting::new(kind, Some(self.gpu), Witness::Reading, self.when, detail.as_ref()))
    }
}

/// A count that falls has started again, or is wrong. Either way nothing is known to have happened.
fn rise(before: u64, now: u64) -> u64 {
    now.saturating_sub(before)
}
