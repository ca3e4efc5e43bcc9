//! The clock of the model of a node's life. Once [`boot`] has been called, it is the whole process's.

use std::{
    sync::Mutex,
    time::{Duration, Instant},
};

use crate::sync::lock;

/// Real waits for a simulated deadline must not end early, so the simulated instants lie ahead of the real ones.
const LEAD: Duration = Duration::from_secs(86_400);
const FIRST_BOOT: Duration = Duration::from_secs(1_800_000_000);

static CLOCK: Mutex<Option<Times>> = Mutex::new(None);

#[derive(Clone, Copy)]
pub struct Times {
    pub instant: Instant,
    pub since_boot: Duration,
    pub suspended: Duration,
    pub unix: Duration,
}

pub fn times() -> Option<Times> {
    *lock(&CLOCK)
}

pub fn boot() {
    let unix = times().map_or(FIRST_BOOT, |before| before.unix);
    let instant = Instant::now() + LEAD;
    *lock(&CLOCK) = Some(Times { instant, since_boot: Duration::ZERO, suspended: Duration::ZERO, unix });
}

pub fn advance(time: Duration) {
    let mut clock = lock(&CLOCK);
    let times = clock.as_mut().unwrap();
    times.instant += time;
    times.since_boot += time;
    times.unix += time;
}

/// An [`Instant`] does not count this time.
pub fn suspend(time: Duration) {
    let mut clock = lock(&CLOCK);
    let times = clock.as_mut().unwrap();
    times.suspended += time;
    times.since_boot += time;
    times.unix += time;
}
