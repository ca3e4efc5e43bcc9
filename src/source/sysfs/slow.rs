//! The files that are costly or slow to read. Each kind is read on a thread of its own, so that it cannot take the
//! GPU's other readings with it, and its values are held for `--collect.slow-interval`.

use std::{
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use super::{cper, dpm, hwmon::Hwmon, inventory::Location, ras};
use crate::{
    host::{background::Background, folder::Folder},
    model::{Fault, GpuReading, Group, Groups},
    sync::lock,
};

/// On old cards the driver samples power for up to 5 s, and keeps the GPU's other readers waiting. So a live value or
/// a failed one is not read again for this many times as long as its last read took.
const REST: u32 = 3;

/// Puts its values in the reading, and returns its faults.
type Read = Box<dyn FnMut(Groups, &mut GpuReading) -> Vec<Fault> + Send>;

struct Kind {
    title: &'static str,
    groups: &'static [Group],
    open: fn(&Location) -> Read,
    /// From what is held to a poll's reading.
    copy: fn(&GpuReading, &mut GpuReading),
    /// It is read only on a card without a table, and then as often as `REST` allows.
    is_live: bool,
}

const KINDS: &[Kind] = &[
    Kind {
        title: "ECC counts",
        groups: &[Group::Ecc],
        open: |Location { folder: device, .. }| {
            let mut counts = ras::ErrorCounts::new(device);
            Box::new(move |_, reading| counts.fill(reading))
        },
        copy: |held, reading| (reading.ecc, reading.ecc_is_whole) = (held.ecc.clone(), held.ecc_is_whole),
        is_live: false,
    },
    Kind {
        title: "bad pages",
        groups: &[Group::Ecc],
        open: |Location { folder: device, .. }| {
            let mut folder = Folder::new(device.join("ras"));
            Box::new(move |_, reading| ras::fill_bad_pages(&mut folder, reading))
        },
        copy: |held, reading| reading.retired_pages = held.retired_pages.clone(),
        is_live: false,
    },
    Kind {
        title: "CPER records",
        groups: &[Group::Events],
        open: |location| {
            let ring = location.cper_ring.clone();
            Box::new(move |_, reading| {
                reading.cper = ring.as_deref().and_then(cper::read).map(Into::into);
                Vec::new()
            })
        },
        copy: |held, reading| reading.cper = held.cper.clone(),
        is_live: false,
    },
    Kind {
        title: "limits and clock ranges",
        groups: &[Group::Temp, Group::Power, Group::Clock, Group::Fan],
        open: |Location { folder: device, .. }| {
            let (mut hwmon, mut device) = (Hwmon::new(device), Folder::new(device.clone()));
            Box::new(move |groups, reading| {
                hwmon.list_anew().fill_limits(groups, &mut reading.limits);
                if groups.has(Group::Clock) {
                    reading.limits.clocks = dpm::highest(&mut device);
                }
                hwmon.folder.faults().chain(device.faults()).collect()
            })
        },
        copy: |held, reading| reading.limits = held.limits.clone(),
        is_live: false,
    },
    Kind {
        title: "power",
        groups: &[Group::Power],
        open: |Location { folder: device, .. }| {
            let mut hwmon = Hwmon::new(device);
            Box::new(move |_, reading| {
                reading.power = hwmon.list_anew().power();
                hwmon.folder.faults().collect()
            })
        },
        copy: |held, reading| reading.power = held.power,
        is_live: true,
    },
];

/// One GPU's. It outlives a reload of the driver, so that a read that hangs is not started a second time.
pub struct SlowFiles {
    interval: Duration,
    readers: Vec<Reader>,
}

struct Reader {
    kind: &'static Kind,
    /// Only the thread that reads locks it.
    files: Arc<Mutex<Read>>,
    read: Background<Answer>,
    /// The read that is under way began before something changed.
    is_outdated: bool,
    held: Option<Answer>,
    /// When the first of an unbroken run of answers with faults came.
    failing_since: Option<Instant>,
}

struct Answer {
    values: GpuReading,
    faults: Vec<Fault>,
    started: Instant,
    ended: Instant,
}

impl SlowFiles {
    pub fn new(interval: Duration) -> Self {
        Self { interval, readers: Vec::new() }
    }

    /// Call before the first read, and whenever the driver has taken the GPU anew.
    pub fn open(&mut self, location: &Location) {
        let mut earlier_reads = std::mem::take(&mut self.readers).into_iter().map(|reader| reader.read);
        let reader = |kind: &'static Kind| {
            let (files, read) = (Arc::new(Mutex::new((kind.open)(location))), earlier_reads.next().unwrap_or_default());
            Reader { kind, files, read, is_outdated: true, held: None, failing_since: None }
        };
        self.readers = KINDS.iter().map(reader).collect();
    }

    /// Drops what is held, so that the next poll reads it.
    pub fn forget(&mut self) {
        for reader in &mut self.readers {
            (reader.held, reader.is_outdated, reader.failing_since) = (None, true, None);
        }
    }

    pub fn faults(&self) -> impl Iterator<Item = Fault> {
        let late = self.readers.iter().filter(|reader| reader.read.is_running()).map(|reader| {
            let cause = "the driver is slow to answer, so the GPU's other readings go on without it";
            Fault::new(format!("no fresh reading of {}", reader.kind.title), cause)
                .remedy("a late answer is served by a scrape within --collect.slow-interval of it")
        });
        self.readers.iter().flat_map(|reader| &reader.held).flat_map(|held| held.faults.clone()).chain(late)
    }

    /// Waits until `deadline` for the reads that this poll starts, and not at all for earlier ones.
    pub fn fill(&mut self, groups: Groups, has_table: bool, deadline: Instant, reading: &mut GpuReading) {
        let now = Instant::now();
        let is_wanted =
            |reader: &&mut Reader| groups.has_any(reader.kind.groups) && !(reader.kind.is_live && has_table);
        let readers = self.readers.iter_mut().filter(is_wanted);
        let started = Vec::from_iter(readers.map(|reader| (reader.start_if_due(groups, self.interval, now), reader)));
        for (has_started, reader) in started {
            if has_started {
                reader.collect(deadline);
            }
            if let Some(held) = reader.held.as_ref().filter(|held| held.ended + self.interval >= now) {
                (reader.kind.copy)(&held.values, reading);
            }
        }
    }
}

impl Reader {
    fn start_if_due(&mut self, groups: Groups, interval: Duration, now: Instant) -> bool {
        self.collect(now);
        // The driver refuses counts during a recovery. So a failure is retried soon, and less often as it lasts.
        let rest = |held: &Answer| match self.failing_since.or(self.kind.is_live.then_some(held.ended)) {
            Some(since) => interval.min((REST * (held.ended - held.started)).max(held.ended - since)),
            None => interval,
        };
        let is_due = !self.read.is_running() && self.held.as_ref().is_none_or(|held| now > held.ended + rest(held));
        if is_due {
            let files = self.files.clone();
            let read = move || {
                let (started, mut values) = (Instant::now(), GpuReading::default());
                let faults = lock(&files)(groups, &mut values);
                values.drop_impossible();
                Answer { values, faults, started, ended: Instant::now() }
            };
            (self.read, self.is_outdated) = (Background::start("slow", read), false);
        }
        is_due
    }

    fn collect(&mut self, deadline: Instant) {
        self.held = self.read.wait(deadline).filter(|_| !self.is_outdated).or(self.held.take());
        let failed = self.held.as_ref().filter(|held| !held.faults.is_empty());
        self.failing_since = failed.map(|held| self.failing_since.unwrap_or(held.ended));
    }
}
