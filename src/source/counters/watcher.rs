//! The source of hardware counters. It decides when to count: by the interval, the pause marker and past failures.

use std::time::{Duration, Instant};

use super::{
    Profiler,
    engine::{CYCLES_TO_RETRY, Engine},
    failures::Failures,
};
use crate::{
    config::Settings,
    host::pause::PauseMarker,
    model::{CounterStatus, Fault, Group, Lifetime, Update},
    source::{Context, Description, Source, Status, When},
};

/// How often the marker is looked at between cycles, and while a window is open.
const MARKER_CHECK: Duration = Duration::from_millis(500);
const MARKER_CHECK_IN_WINDOW: Duration = Duration::from_millis(50);
/// Beyond a child's timeout, how long this source may be silent before its last report counts as old.
const SLACK: Duration = Duration::from_secs(3);

pub struct CounterSource {
    engine: Engine,
    marker: PauseMarker,
    lifetime: Lifetime,
    interval: Duration,
    longest_silence: Duration,
    next_cycle: Instant,
    failures: Failures,
    /// Why counting is paused.
    pause: Option<Fault>,
    of_last_cycle: Vec<Fault>,
}

impl Source for CounterSource {
    fn describe(&self) -> Description {
        let when = When::Watching { longest_silence: self.longest_silence, is_awaited: false, holds_locks: true };
        Description::new("counters", "the hardware counters", &[Group::Counters], when)
    }

    fn read(&mut self, context: &mut dyn Context) -> Status {
        let outcome = self.step(context);
        let until_next = self.next_cycle.saturating_duration_since(Instant::now());
        context.read_again_within(if self.pause.is_some() { MARKER_CHECK } else { until_next.min(MARKER_CHECK) });
        let Some(outcome) = outcome else { return Status::Unchanged };
        let (report, works) = self.engine.report(outcome);
        // A single poll ends with the refusal as its error, which would say the same.
        self.of_last_cycle.retain(|_| self.lifetime == Lifetime::Server || report.refusal.is_none());
        context.send(Update::other(report));
        works.map_or(Status::Unused, Status::from)
    }

    fn faults(&self) -> Vec<Fault> {
        self.pause.iter().chain(&self.of_last_cycle).cloned().collect()
    }
}

impl CounterSource {
    pub fn new(settings: &Settings, lifetime: Lifetime, profiler: Box<dyn Profiler>) -> Self {
        Self {
            engine: Engine::new(settings, lifetime, profiler),
            marker: settings.pause_marker(),
            lifetime,
            interval: settings.counters.interval,
            longest_silence: settings.counters.timeout + SLACK,
            next_cycle: Instant::now(),
            failures: Failures::default(),
            pause: None,
            of_last_cycle: Vec::new(),
        }
    }

    /// `None` if there is nothing new to report.
    fn step(&mut self, context: &mut dyn Context) -> Option<Result<(), CounterStatus>> {
        let paused = || Fault::note("hardware counters are paused", format!("{} is set", self.marker.path.display()));
        let pause = self.marker.check().map_or_else(Some, |is_set| is_set.then(paused));
        let was_paused = std::mem::replace(&mut self.pause, pause).is_some();
        // A pause changes neither the pace nor the count of failures, since a prolog may set one for every job.
        if self.pause.is_some() {
            // Whoever sees "paused" may rely on it that nothing of ours holds /dev/kfd.
            return Some(Err(if self.engine.is_stuck() { CounterStatus::Failed } else { CounterStatus::Paused }));
        }
        if Instant::now() < self.next_cycle {
            return was_paused.then_some(Err(CounterStatus::Starting));
        }
        let admitted = self.failures.admit().inspect_err(|_| self.next_cycle = Instant::now() + self.interval);
        Some(admitted.and_then(|()| self.cycle(context)))
    }

    fn cycle(&mut self, context: &mut dyn Context) -> Result<(), CounterStatus> {
        // A GPU whose identity has never been read would hang a survey too.
        let identified = context.chosen_gpus().into_iter().filter(|gpu| gpu.is_identified);
        let gpus = identified.map(|gpu| (gpu.address, gpu.answers)).collect();
        let started = Instant::now();
        let mut error = self.engine.cycle(&gpus, &mut |time| wait_until(time, &self.marker, context)).err();
        if !error.as_ref().is_some_and(|error| self.engine.blame_one_gpu(error)) {
            self.failures.note(error.as_mut(), self.interval);
        }
        let status = error.as_ref().map(|error| error.status);
        let is_missing = matches!(status, Some(CounterStatus::NoSdk | CounterStatus::NoAccess));
        let wait = self.interval * if is_missing { CYCLES_TO_RETRY } else { 1 };
        // However long a cycle takes, the GPUs are then left alone for a while.
        self.next_cycle = (started + wait).max(Instant::now() + wait / 2);

        error.take_if(|error| matches!(error.status, CounterStatus::Paused | CounterStatus::Starting));
        let of_cycle = error.iter().map(|error| error.as_fault("no hardware counters"));
        self.of_last_cycle = of_cycle.chain(self.engine.faults()).collect();
        match status {
            // The next step tells of the pause, if the marker is still there.
            Some(CounterStatus::Paused) if self.lifetime == Lifetime::Server => Err(CounterStatus::Starting),
            _ => status.map_or(Ok(()), Err),
        }
    }
}

fn wait_until(time: Instant, marker: &PauseMarker, context: &mut dyn Context) -> Result<(), CounterStatus> {
    loop {
        let left = time.saturating_duration_since(Instant::now());
        if marker.is_set() || !context.sleep(left.min(MARKER_CHECK_IN_WINDOW)) {
            return Err(CounterStatus::Paused);
        }
        if left <= MARKER_CHECK_IN_WINDOW {
            return Ok(());
        }
    }
}
