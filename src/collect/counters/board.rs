//! What the counting thread and the scrapes share.

use std::{
    collections::BTreeMap,
    sync::{Arc, Condvar, Mutex, PoisonError},
    time::{Duration, Instant},
};

use crate::{
    collect::lock,
    host::pause::PauseMarker,
    model::{CounterReading, CounterStatus, PciAddress},
};

/// How often the marker is looked at while a window is open.
const MARKER_CHECK: Duration = Duration::from_millis(50);
/// Beyond a child's timeout, how long the thread may be silent before its last report counts as old.
const SLACK: Duration = Duration::from_secs(3);

/// The chosen GPUs, and whether each answered the last poll.
pub type Gpus = BTreeMap<PciAddress, bool>;

pub struct Report {
    pub gpus: BTreeMap<PciAddress, Arc<CounterReading>>,
    /// The status of a GPU that is not in `gpus`.
    pub otherwise: CounterStatus,
    /// Absent if the SDK was not needed.
    pub up: Option<bool>,
    pub duration: Option<Duration>,
    /// What is wrong with the selection.
    pub refusal: Option<String>,
}

impl Report {
    pub fn empty(otherwise: CounterStatus, up: Option<bool>) -> Self {
        Self { gpus: BTreeMap::new(), otherwise, up, duration: None, refusal: None }
    }
}

pub struct Board {
    pub marker: PauseMarker,
    longest_silence: Duration,
    state: Mutex<State>,
    changed: Condvar,
}

struct State {
    gpus: Option<Gpus>,
    report: Arc<Report>,
    /// By when the thread will be heard from again.
    due: Option<Instant>,
    stopping: bool,
    ended: bool,
}

impl State {
    fn is_stalled(&self) -> bool {
        !self.ended && self.due.is_some_and(|due| Instant::now() > due)
    }
}

impl Board {
    pub fn new(marker: PauseMarker, timeout: Duration) -> Self {
        let report = Arc::new(Report::empty(CounterStatus::Starting, None));
        let state = Mutex::new(State { gpus: None, report, due: None, stopping: false, ended: false });
        Self { marker, longest_silence: timeout + SLACK, state, changed: Condvar::new() }
    }

    pub fn post_gpus(&self, gpus: Gpus) {
        if lock(&self.state).gpus.replace(gpus).is_none() {
            self.changed.notify_all();
        }
    }

    pub fn post_report(&self, report: Report) {
        lock(&self.state).report = Arc::new(report);
    }

    pub fn post_end(&self) {
        lock(&self.state).ended = true;
        self.changed.notify_all();
    }

    pub fn ask_to_stop(&self) {
        lock(&self.state).stopping = true;
        self.changed.notify_all();
    }

    pub fn report(&self) -> Arc<Report> {
        let state = lock(&self.state);
        if state.is_stalled() {
            Arc::new(Report::empty(CounterStatus::Stalled, Some(false)))
        } else {
            state.report.clone()
        }
    }

    /// `None` if the exporter is stopping.
    pub fn await_gpus(&self) -> Option<Gpus> {
        let state = self.changed.wait_while(lock(&self.state), |state| state.gpus.is_none() && !state.stopping);
        let mut state = state.unwrap_or_else(PoisonError::into_inner);
        state.due = Some(Instant::now() + self.longest_silence);
        state.gpus.clone().filter(|_| !state.stopping)
    }

    /// Also returns if the thread is stuck.
    pub fn await_end(&self, deadline: Option<Instant>) {
        let mut state = lock(&self.state);
        while !state.ended && !state.is_stalled() && deadline.is_none_or(|deadline| Instant::now() < deadline) {
            state = self.changed.wait_timeout(state, MARKER_CHECK).unwrap_or_else(PoisonError::into_inner).0;
        }
    }

    /// Returns false, and early, if the exporter is stopping.
    pub fn sleep(&self, time: Duration) -> bool {
        let mut state = lock(&self.state);
        state.due = Some(Instant::now() + time + self.longest_silence);
        let woken = self.changed.wait_timeout_while(state, time, |state| !state.stopping);
        !woken.unwrap_or_else(PoisonError::into_inner).0.stopping
    }

    /// Between the steps of a cycle: waits until `time`, unless counting must end first.
    pub fn proceed_at(&self, time: Instant) -> Result<(), CounterStatus> {
        loop {
            let left = time.saturating_duration_since(Instant::now());
            if self.marker.is_set() || !self.sleep(left.min(MARKER_CHECK)) {
                return Err(CounterStatus::Paused);
            }
            if left <= MARKER_CHECK {
                return Ok(());
            }
        }
    }
}
