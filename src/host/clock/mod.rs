//! The boot id, and the time since boot.

#[cfg(test)]
pub mod simulated;

use std::{
    path::Path,
    time::{Duration, Instant},
};

use rustix::time::{ClockId, clock_gettime};

use super::file;
use crate::model::Text;

pub const BOOT_ID: &str = "proc/sys/kernel/random/boot_id";

/// A container that lacks the host's /proc has the same id in its own.
pub fn boot_id(root: &Path) -> Text {
    let read = |root: &Path| file::label(&file::unrecorded_text(&root.join(BOOT_ID))?);
    read(root).or_else(|| read(Path::new("/"))).unwrap_or_default()
}

/// The clock with which the driver stamps its tables. It runs on while the host is suspended.
pub fn seconds_since_boot() -> f64 {
    seconds(ClockId::Boottime)
}

/// What the kernel log's clock lacks.
pub fn seconds_suspended() -> f64 {
    seconds(ClockId::Boottime) - seconds(ClockId::Monotonic)
}

pub fn unix_seconds() -> f64 {
    seconds(ClockId::Realtime)
}

/// For the age of what a GPU's or a network card's source holds. Tests can simulate this time.
pub fn instant() -> Instant {
    #[cfg(test)]
    if let Some(times) = simulated::times() {
        return times.instant;
    }
    Instant::now()
}

fn seconds(clock: ClockId) -> f64 {
    #[cfg(test)]
    if let Some(times) = simulated::times() {
        return match clock {
            ClockId::Boottime => times.since_boot,
            ClockId::Monotonic => times.since_boot - times.suspended,
            _ => times.unix,
        }
        .as_secs_f64();
    }
    let time = clock_gettime(clock);
    time.tv_sec as f64 + time.tv_nsec as f64 / 1e9
}

pub fn thread_cpu_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}
