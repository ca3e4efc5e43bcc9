//! When to count: the interval, the pause marker, and backing off after failures.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use super::{
    board::{Board, Gpus, Report},
    engine::{CYCLES_TO_RETRY, Engine},
    failures::Failures,
};
use crate::{collect::Lifetime, model::CounterStatus, source::counters::Fault};

/// How often the marker is looked at between cycles.
const TICK: Duration = Duration::from_millis(500);
const CYCLES_TO_BE_NEWS_AGAIN: u32 = 120;

pub struct Timer {
    engine: Engine,
    board: Arc<Board>,
    interval: Duration,
    next: Instant,
    paused: bool,
    failures: Failures,
    /// Each message, and the cycles since it last held.
    logged: HashMap<String, u32>,
}

impl Timer {
    pub fn new(engine: Engine, board: Arc<Board>, interval: Duration) -> Self {
        let (paused, failures, logged) = Default::default();
        Self { engine, board, interval, next: Instant::now(), paused, failures, logged }
    }

    pub fn run(mut self, lifetime: Lifetime) {
        while let Some(gpus) = self.board.await_gpus() {
            self.step(&gpus, lifetime);
            let until_next = if self.paused { TICK } else { self.next.saturating_duration_since(Instant::now()) };
            if lifetime == Lifetime::OnePoll || !self.board.sleep(until_next.min(TICK)) {
                break;
            }
        }
        self.board.post_end();
    }

    fn step(&mut self, gpus: &Gpus, lifetime: Lifetime) {
        let was_paused = std::mem::replace(&mut self.paused, self.board.marker.is_set());
        if was_paused != self.paused {
            let marker = self.board.marker.path.display();
            tracing::info!(%marker, "hardware counters {}", if self.paused { "are paused" } else { "resume" });
        }
        // A pause changes neither the pace nor the count of failures, since a prolog may set one for every job.
        let status = match self.paused {
            // Whoever sees "paused" may rely on it that nothing of ours holds /dev/kfd.
            true if self.engine.is_stuck() => CounterStatus::Failed,
            true => CounterStatus::Paused,
            false if Instant::now() >= self.next => match self.failures.admit() {
                Ok(()) => return self.cycle(gpus, lifetime),
                Err(status) => {
                    self.next = Instant::now() + self.interval;
                    status
                }
            },
            false if was_paused => CounterStatus::Starting,
            false => return,
        };
        self.board.post_report(self.engine.report(Err(status)));
    }

    fn cycle(&mut self, gpus: &Gpus, lifetime: Lifetime) {
        let started = Instant::now();
        let mut fault = self.engine.cycle(gpus, &self.board).err();
        let duration = started.elapsed();
        self.failures.note(fault.as_mut());
        let status = fault.as_ref().map(|fault| fault.status);
        let is_missing = matches!(status, Some(CounterStatus::NoSdk | CounterStatus::NoAccess));
        let wait = self.interval * if is_missing { CYCLES_TO_RETRY } else { 1 };
        // However long a cycle takes, the GPUs are then left alone for a while.
        self.next = (started + wait).max(Instant::now() + wait / 2);
        // The next step tells of a pause, if the marker is still there.
        let status = status.map(|status| {
            if status == CounterStatus::Paused && lifetime == Lifetime::Server {
                CounterStatus::Starting
            } else {
                status
            }
        });

        let report = self.engine.report(status.map_or(Ok(()), Err));
        // A single poll ends with its refusal as an error.
        if lifetime == Lifetime::Server || report.refusal.is_none() {
            self.log(fault);
        }
        self.board.post_report(Report { duration: Some(duration), ..report });
    }

    /// Each failure of the child, of which there are few, and anything else that is news.
    fn log(&mut self, of_cycle: Option<Fault>) {
        self.logged.retain(|_, age| {
            *age += 1;
            *age < CYCLES_TO_BE_NEWS_AGAIN
        });
        let of_cycle =
            of_cycle.filter(|fault| !matches!(fault.status, CounterStatus::Paused | CounterStatus::Starting));
        for (fault, gpus) in of_cycle.map(|fault| (fault, None)).into_iter().chain(self.engine.faults()) {
            let (status, message) = (fault.status, format!("hardware counters: {fault}"));
            let is_failure = gpus.is_none() && matches!(status, CounterStatus::Failed | CounterStatus::Stopped);
            if self.logged.insert(format!("{message}{gpus:?}"), 0).is_none() || is_failure {
                match status.is_fault() {
                    true => tracing::warn!(reason = status.name(), gpus, "{message}"),
                    false => tracing::info!(reason = status.name(), "{message}"),
                }
            }
        }
    }
}
