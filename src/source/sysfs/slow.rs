//! The files that are costly or slow to read. Each kind is read on a thread of its own, so that it cannot take the
//! GPU's other readings with it, and its values are held for `--collect.slow-interval`.

use std::{
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use super::{board, cper, dpm, hwmon::Hwmon, inventory::Location, ras};
use crate::{
    host::{
        backoff::Backoff,
        blocking::{Blocking, Timed},
        clock,
        folder::Folder,
    },
    model::{Fault, GpuReading, Group, Groups},
    sync::lock,
};

/// Puts its values in the reading, and returns its faults.
type Read = Box<dyn FnMut(Groups, &mut GpuReading) -> Vec<Fault> + Send>;

struct Kind {
    title: &'static str,
    groups: &'static [Group],
    open: fn(&Location) -> Read,
    /// From what is held to a poll's reading.
    copy: fn(&GpuReading, &mut GpuReading),
    /// It is read only on a card without a table, and then in every poll that its pace allows. On old cards the driver
    /// samples power for up to 5 s, and keeps the GPU's other readers waiting.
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
        copy: |held, reading| {
            reading.ecc.clone_from(&held.ecc);
            reading.ecc_is_whole = held.ecc_is_whole;
            reading.lacks_ecc = held.lacks_ecc;
        },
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
            let mut hwmon = Hwmon::new(device);
            let mut device = Folder::new(device.clone());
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
        title: "the node's power",
        groups: &[Group::Power, Group::Throttle],
        open: |Location { folder: device, .. }| {
            let mut folders = board::FOLDERS.map(|name| Folder::new(device.join(name)));
            Box::new(move |_, reading| {
                reading.node_power = board::node_power(&mut folders);
                folders.iter().flat_map(Folder::faults).collect()
            })
        },
        copy: |held, reading| reading.node_power = held.node_power,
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
    read: Blocking<Answer>,
    held: Option<Timed<Answer>>,
    /// For an answer that is live or has faults. Any other is held for the whole interval.
    backoff: Backoff,
}

struct Answer {
    values: GpuReading,
    faults: Vec<Fault>,
}

impl Answer {
    fn has_failed(&self) -> bool {
        self.faults.iter().any(|fault| !fault.is_note)
    }
}

impl SlowFiles {
    pub fn new(interval: Duration) -> Self {
        Self { interval, readers: Vec::new() }
    }

    /// Call before the first read, and whenever the driver has taken the GPU anew.
    pub fn open(&mut self, location: &Location) {
        let mut earlier_readers = std::mem::take(&mut self.readers).into_iter();
        for kind in KINDS {
            self.readers.push(Reader {
                kind,
                files: Arc::new(Mutex::new((kind.open)(location))),
                read: earlier_readers.next().map_or_else(|| Blocking::new("slow"), |earlier| earlier.read),
                held: None,
                backoff: Backoff::up_to(self.interval),
            });
        }
        self.forget();
    }

    /// Drops what is held, so that the next poll reads it.
    pub fn forget(&mut self) {
        for reader in &mut self.readers {
            reader.held = None;
            reader.read.outdate();
            reader.backoff.reset();
        }
    }

    pub fn faults(&self) -> impl Iterator<Item = Fault> {
        let late = self.readers.iter().filter(|reader| reader.read.is_running()).map(|reader| {
            let cause = "the driver is slow to answer, so the GPU's other readings go on without it";
            Fault::new(format!("no fresh reading of {}", reader.kind.title), cause)
                .remedy("a late answer is served by a scrape within --collect.slow-interval of it")
        });
        self.readers.iter().flat_map(|reader| &reader.held).flat_map(|held| held.value.faults.clone()).chain(late)
    }

    /// Waits until `deadline` for the reads that this poll starts, and not at all for earlier ones.
    pub fn fill(&mut self, groups: Groups, has_table: bool, deadline: Instant, reading: &mut GpuReading) {
        let now = clock::instant();
        let mut wanted = Vec::new();
        for reader in &mut self.readers {
            if groups.has_any(reader.kind.groups) && !(reader.kind.is_live && has_table) {
                let has_started = reader.start_if_due(groups, self.interval, now);
                wanted.push((reader, has_started));
            }
        }
        // An answer that is in time overwrites this.
        reading.lacks_ecc = groups.has(Group::Ecc);
        for (reader, has_started) in wanted {
            if has_started {
                reader.collect(deadline);
            }
            if let Some(held) = reader.held.as_ref().filter(|held| held.ended + self.interval >= now) {
                (reader.kind.copy)(&held.value.values, reading);
            }
        }
    }
}

impl Reader {
    fn start_if_due(&mut self, groups: Groups, interval: Duration, now: Instant) -> bool {
        self.collect(now);
        let is_due = match &self.held {
            Some(held) if !held.value.has_failed() && !self.kind.is_live => now > held.ended + interval,
            _ => self.backoff.is_due(),
        };
        let files = self.files.clone();
        let read = move || {
            let mut values = GpuReading::default();
            let faults = lock(&files)(groups, &mut values);
            values.drop_impossible();
            Answer { values, faults }
        };
        is_due && self.read.start(read)
    }

    fn collect(&mut self, deadline: Instant) {
        let Some(answer) = self.read.wait(deadline) else { return };
        if !answer.value.has_failed() {
            self.backoff.pace_read(answer.started, answer.ended);
        } else {
            // The driver refuses counts during a recovery. So a failure is retried soon, and less often as it lasts.
            self.backoff.fail_read(answer.started, answer.ended);
        }
        self.held = Some(answer);
    }
}
