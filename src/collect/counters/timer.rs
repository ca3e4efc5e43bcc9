//! When to count: the interval, the pause marker, and backing off after failures.

use std::{
    collections::HashSet,
    sync::Arc,
    time::{Duration, Instant},
};

use super::{
    board::{Board, Gpus, Report},
    engine::Engine,
};
use crate::{collect::Lifetime, model::CounterStatus, source::counters::Fault};

/// How often the marker is looked at between cycles.
const TICK: Duration = Duration::from_millis(500);
/// Each failure may have hurt a job, so few are allowed. They are forgotten after a run of good cycles.
const MOST_FAILURES: u32 = 3;
const CYCLES_TO_FORGET: u32 = 20;
/// Intervals until something that must be installed or granted is looked for again.
const INTERVALS_TO_RETRY: u32 = 10;
const MOST_MESSAGES: usize = 200;

pub struct Timer {
    engine: Engine,
    board: Arc<Board>,
    interval: Duration,
    /// `None` after too many failures.
    next: Option<Instant>,
    paused: bool,
    failures: u32,
    good_cycles: u32,
    logged: HashSet<String>,
}

impl Timer {
    pub fn new(engine: Engine, board: Arc<Board>, interval: Duration) -> Self {
        let (next, logged) = (Some(Instant::now()), HashSet::new());
        Self { engine, board, interval, next, paused: false, failures: 0, good_cycles: 0, logged }
    }

    pub fn run(mut self, lifetime: Lifetime) {
        while let Some(gpus) = self.board.await_gpus() {
            self.step(&gpus, lifetime);
            let until_next =
                self.next.filter(|_| !self.paused).map(|next| next.saturating_duration_since(Instant::now()));
            if lifetime == Lifetime::OnePoll || !self.board.sleep(until_next.unwrap_or(TICK).min(TICK)) {
                break;
            }
        }
        self.board.post_end();
    }

    fn step(&mut self, gpus: &Gpus, lifetime: Lifetime) {
        let marked = self.board.marker.is_set();
        if marked != self.paused {
            let marker = self.board.marker.0.display();
            tracing::info!(%marker, "hardware counters {}", if marked { "are paused" } else { "resume" });
            (self.paused, self.failures, self.next) = (marked, 0, Some(Instant::now()));
        }
        if marked {
            // Whoever sees "paused" may rely on it that nothing of ours holds /dev/kfd.
            let status = if self.engine.is_stuck() { CounterStatus::Failed } else { CounterStatus::Paused };
            self.board.post_report(self.engine.report(Err(status)));
        } else if self.next.is_some_and(|next| Instant::now() >= next) {
            self.cycle(gpus, lifetime);
        }
    }

    fn cycle(&mut self, gpus: &Gpus, lifetime: Lifetime) {
        let started = Instant::now();
        let mut outcome = self.engine.cycle(gpus, &self.board);
        let duration = started.elapsed();
        let mut intervals = 1;
        match &mut outcome {
            Ok(()) => self.count_success(),
            Err(Fault { status: CounterStatus::Paused, .. }) => intervals = 0,
            Err(Fault { status: CounterStatus::NoSdk | CounterStatus::NoAccess, .. }) => intervals = INTERVALS_TO_RETRY,
            Err(Fault { status: status @ CounterStatus::Failed, .. }) => {
                (self.failures, self.good_cycles) = (self.failures + 1, 0);
                intervals = 1 << self.failures;
                if self.failures == MOST_FAILURES {
                    *status = CounterStatus::Stopped;
                }
            }
            Err(_) => {}
        }
        // However long a cycle takes, the GPUs are then left alone for a while.
        let next = (started + self.interval * intervals).max(Instant::now() + self.interval * intervals / 2);
        self.next = (self.failures < MOST_FAILURES).then_some(next);

        let report = self.engine.report(outcome.as_ref().map(|_| ()).map_err(|fault| fault.status));
        // A single poll ends with its refusal as an error.
        if lifetime == Lifetime::Server || report.refusal.is_none() {
            self.log(outcome.err());
        }
        self.board.post_report(Report { duration: Some(duration), ..report });
    }

    fn count_success(&mut self) {
        self.good_cycles = self.good_cycles.saturating_add(1);
        if self.failures > 0 && self.good_cycles == 1 {
            tracing::info!("hardware counters work again");
        }
        if self.good_cycles == CYCLES_TO_FORGET {
            self.failures = 0;
        }
    }

    /// Each message once, but each failure of the child, of which there are few.
    fn log(&mut self, of_cycle: Option<Fault>) {
        let of_cycle = of_cycle.filter(|fault| fault.status.is_fault()).map(|fault| (fault, None));
        for (fault, gpus) in of_cycle.into_iter().chain(self.engine.faults()) {
            let (status, message) = (fault.status, format!("hardware counters: {fault}"));
            let is_failure = gpus.is_none() && matches!(status, CounterStatus::Failed | CounterStatus::Stopped);
            if is_failure || self.logged.len() < MOST_MESSAGES && self.logged.insert(format!("{message}{gpus:?}")) {
                tracing::warn!(reason = status.name(), gpus, "{message}");
            }
        }
    }
}
