//! The server's side of the child: when to start it, how long to wait for it, and when to try again.

use std::{
    io,
    path::{Path, PathBuf},
    sync::{
        Arc, Mutex, MutexGuard, Once, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::{Duration, Instant},
};

use super::{
    layouts,
    protocol::{Answer, Hello, LoadError, Loaded, Request},
};
use crate::{
    helper::{self, Backoff, Helper, is_timeout, search::Search},
    host::pause::PauseMarker,
    model::PciAddress,
    source::sysfs::gpu_that_may_sleep,
};

/// Release 24 can wait 5 s for a lock, and a node with 64 partitions is slow to list.
const START_LIMIT: Duration = Duration::from_secs(30);
/// Polls wait for a child that is starting only while it is this young.
const START_PATIENCE: Duration = Duration::from_secs(2);
const PAUSE_CHECK: Duration = Duration::from_millis(500);
const SLEEP_RECHECK: Duration = Duration::from_secs(60);

pub struct Options {
    pub path: Option<PathBuf>,
    pub root: PathBuf,
    /// The user asked for this back end, so it is loaded even if that wakes a GPU.
    pub required: bool,
    /// Releases up to 25.5 hold the render nodes open, which blocks a repartition or a driver reload.
    pub pause: PauseMarker,
}

/// How one GPU's poll fared with the library.
#[derive(Clone, Copy, Default)]
pub struct LibraryUse {
    /// `None` if there is no library to use, which is no fault.
    pub running: Option<bool>,
    pub duration: Duration,
}

pub struct Library {
    options: Options,
    devices_changed: AtomicBool,
    watching_marker: Once,
    supervisor: Mutex<Supervisor>,
}

struct Supervisor {
    state: State,
    backoff: Backoff,
    /// A child that was killed but is stuck in the kernel. No other starts until it has gone.
    dying: Option<Helper>,
    last_complaint: String,
}

enum State {
    Stopped { until: Instant, failed: bool },
    Starting { helper: Helper, since: Instant, places: String },
    Running { helper: Helper, loaded: Loaded },
    Absent,
}

pub enum Refusal {
    NotRunning,
    UnknownGpu,
}

impl Library {
    pub fn new(options: Options) -> Self {
        let state = State::Stopped { until: Instant::now(), failed: false };
        let supervisor = Supervisor { state, backoff: Backoff::default(), dying: None, last_complaint: String::new() };
        Self {
            options,
            devices_changed: AtomicBool::new(false),
            watching_marker: Once::new(),
            supervisor: Mutex::new(supervisor),
        }
    }

    /// Starts the child now, for a user who would rather have an error than another back end.
    pub fn require(&self) -> Result<(), String> {
        if self.options.pause.is_set() {
            return Ok(());
        }
        let mut supervisor = self.supervisor();
        supervisor.spawn(&self.options)?;
        supervisor.await_hello(Instant::now() + START_LIMIT).map_err(|failure| failure.why)
    }

    /// The library lists devices only as it starts.
    pub fn restart_soon(&self) {
        self.devices_changed.store(true, Ordering::Relaxed);
    }

    /// The library always sees this machine, which a tree under another root need not be.
    pub fn needs_unique_id(&self) -> bool {
        self.options.root != Path::new("/")
    }

    /// Whoever holds the lock gives up at its own deadline, so waiting for it is bounded too.
    pub fn ask(
        self: &Arc<Self>,
        (address, unique_id): (PciAddress, Option<u64>),
        mut request: Request,
        deadline: Instant,
        usage: &mut LibraryUse,
    ) -> Result<(Answer, &'static layouts::Known), Refusal> {
        let mut supervisor = self.supervisor();
        let started = Instant::now();
        if self.devices_changed.swap(false, Ordering::Relaxed) && matches!(supervisor.state, State::Running { .. }) {
            supervisor.stop(State::Stopped { until: started, failed: false });
        }
        supervisor.advance(&self.options, deadline);
        if supervisor.has_child() {
            self.watching_marker.call_once(|| self.clone().watch_marker());
        }

        let mut result = Err(Refusal::NotRunning);
        if let State::Running { helper, loaded } = &mut supervisor.state
            && Instant::now() < deadline
        {
            let is_it = |gpu: &(_, _)| gpu.0 == address && (!self.needs_unique_id() || gpu.1 == unique_id);
            result = Err(Refusal::UnknownGpu);
            if let (Some(index), Some(layout)) = (loaded.gpus.iter().position(is_it), layouts::known(loaded.release)) {
                request.gpu = index;
                result = helper.call(&request, deadline).map(|answer| (answer, layout)).map_err(|error| {
                    let why = format!("{} while reading {address}", supervisor.explain(&error));
                    supervisor.fail(why);
                    Refusal::NotRunning
                });
            }
        }
        *usage = LibraryUse { running: supervisor.is_running(), duration: started.elapsed() };
        result
    }

    /// The child must also go when nobody scrapes.
    fn watch_marker(self: Arc<Self>) {
        let _ = thread::Builder::new().name("pause".into()).spawn(move || {
            loop {
                thread::sleep(PAUSE_CHECK);
                if self.options.pause.is_set() {
                    self.supervisor().pause();
                }
            }
        });
    }

    fn supervisor(&self) -> MutexGuard<'_, Supervisor> {
        self.supervisor.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

struct Failure {
    why: String,
    lasting: bool,
    is_fault: bool,
}

impl Failure {
    fn passing(why: String) -> Self {
        Self { why, lasting: false, is_fault: true }
    }
}

impl Supervisor {
    fn is_running(&self) -> Option<bool> {
        match self.state {
            State::Absent | State::Stopped { failed: false, .. } => None,
            _ => Some(matches!(self.state, State::Running { .. })),
        }
    }

    fn has_child(&self) -> bool {
        matches!(self.state, State::Starting { .. } | State::Running { .. })
    }

    fn pause(&mut self) {
        if self.has_child() {
            self.stop(State::Stopped { until: Instant::now(), failed: false });
            tracing::info!("amd-smi is paused; reading the driver's files");
        }
    }

    fn advance(&mut self, options: &Options, deadline: Instant) {
        let now = Instant::now();
        self.dying.take_if(|helper| helper.exit_status().is_some());
        if matches!(self.state, State::Stopped { until, .. } if until <= now)
            && self.dying.is_none()
            && !options.pause.is_set()
        {
            let sleeper = || [&options.root, Path::new("/")].into_iter().find_map(gpu_that_may_sleep);
            if !options.required
                && let Some(gpu) = sleeper()
            {
                self.state = State::Stopped { until: now + SLEEP_RECHECK, failed: false };
                let why = format!("not loading amd-smi, which would wake the GPU at {gpu}; reading the driver's files");
                if self.is_news(&why) {
                    tracing::info!("{why}");
                }
            } else if let Err(why) = self.spawn(options) {
                self.fail(why);
            }
        }
        let State::Starting { since, .. } = self.state else { return };
        match self.await_hello(deadline.min(since + START_PATIENCE)) {
            Ok(()) => {}
            Err(Failure { why, lasting: false, .. }) => self.fail(why),
            Err(Failure { why, is_fault, .. }) => {
                self.stop(State::Absent);
                match is_fault || options.path.is_some() {
                    true => tracing::warn!("reading the driver's files: {why}"),
                    false => tracing::info!("reading the driver's files: {why}"),
                }
            }
        }
    }

    fn spawn(&mut self, options: &Options) -> Result<(), String> {
        // Debian calls release 24 `.so.0`.
        let search = Search::new("libamd_smi.so", &[27, 26, 25, 24, 0], options.path.as_deref());
        let helper = Helper::spawn(helper::command(helper::AMDSMI_COMMAND), &search);
        let helper = helper.map_err(|error| format!("cannot start the amd-smi helper: {error}"))?;
        self.state = State::Starting { helper, since: Instant::now(), places: search.places };
        Ok(())
    }

    /// A child that needs longer than `deadline` is left to go on starting.
    fn await_hello(&mut self, deadline: Instant) -> Result<(), Failure> {
        let State::Starting { helper, since, places } = &mut self.state else { return Ok(()) };
        let loaded = match helper.receive::<Hello>(deadline) {
            Ok(Ok(loaded)) => loaded,
            Ok(Err(LoadError::NotFound(complaints))) => {
                let is_fault = !complaints.is_empty();
                let why = [format!("found no usable libamd_smi in {places}")].into_iter().chain(complaints);
                return Err(Failure { why: why.collect::<Vec<_>>().join("; "), lasting: true, is_fault });
            }
            Ok(Err(LoadError::Unusable(why))) => {
                return Err(Failure { why: format!("{why} (looked in {places})"), lasting: true, is_fault: true });
            }
            Ok(Err(LoadError::InitFailed(why))) => return Err(Failure::passing(format!("{why} (looked in {places})"))),
            Err(error) if is_timeout(&error) && since.elapsed() < START_LIMIT => return Ok(()),
            Err(error) => {
                let places = places.clone();
                return Err(Failure::passing(format!("{} while loading from {places}", self.explain(&error))));
            }
        };
        if self.last_complaint.is_empty() {
            tracing::info!(library = %loaded.path.display(), release = %loaded.release, "loaded amd-smi");
        }
        if let State::Starting { helper, .. } = std::mem::replace(&mut self.state, State::Absent) {
            self.state = State::Running { helper, loaded };
        }
        Ok(())
    }

    fn explain(&mut self, error: &io::Error) -> String {
        match &mut self.state {
            State::Starting { helper, .. } | State::Running { helper, .. } => {
                format!("amd-smi {}", helper.explain(error))
            }
            _ => error.to_string(),
        }
    }

    fn fail(&mut self, why: String) {
        let delay = self.backoff.next_delay();
        self.stop(State::Stopped { until: Instant::now() + delay, failed: true });
        if self.is_news(&why) {
            tracing::warn!("{why}; reading the driver's files, and trying again with a growing delay");
        }
    }

    fn stop(&mut self, next: State) {
        if let State::Starting { helper, .. } | State::Running { helper, .. } = std::mem::replace(&mut self.state, next)
        {
            self.dying = helper.kill();
        }
    }

    fn is_news(&mut self, complaint: &str) -> bool {
        std::mem::replace(&mut self.last_complaint, complaint.into()) != complaint
    }
}
