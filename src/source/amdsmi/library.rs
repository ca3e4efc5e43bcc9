//! The server's side of the child: when to start it, how long to wait for it, and when to try again.

use std::{
    io,
    path::{Path, PathBuf},
    sync::{
        Arc, Mutex, Once,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::{Duration, Instant},
};

use super::{
    layouts,
    protocol::{Answer, Hello, LoadError, Loaded, Release, Request},
};
use crate::{
    config::{BackendChoice, Settings},
    helper::{self, Helper, is_timeout, search::Search},
    host::{backoff::Backoff, pause::PauseMarker},
    model::{Fault, Lifetime, PciAddress, SourceStatus, Text},
    source::sysfs::gpu_that_may_sleep,
    sync::lock,
};

/// Release 24 can wait 5 s for a lock, and a node with 64 partitions is slow to list.
const START_LIMIT: Duration = Duration::from_secs(30);
/// Polls wait for a child that is starting only while it is this young.
const START_PATIENCE: Duration = Duration::from_secs(2);
const PAUSE_CHECK: Duration = Duration::from_millis(500);
const SLEEP_RECHECK: Duration = Duration::from_secs(60);

const FALLBACK: &str = "reading the driver's files in place of amd-smi";
pub const REMEDY: &str = "install a libamd_smi that is no older than the driver (ROCm 6.1 at least), or name it in \
                      --amdsmi.library; or use --backend sysfs, which has every reading";

struct Options {
    path: Option<PathBuf>,
    root: PathBuf,
    /// The user asked for this back end, so it is loaded even if that wakes the GPUs or holds them open.
    required: bool,
    lifetime: Lifetime,
    pause: PauseMarker,
}

/// How the library fared in one GPU's poll. It has no status if there is none to use.
pub struct Outcome {
    pub status: Option<SourceStatus>,
    pub faults: Vec<Fault>,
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
    fault: Option<Fault>,
}

enum State {
    Stopped { until: Instant, failed: bool },
    Starting { helper: Helper, since: Instant, places: String },
    Running { helper: Helper, loaded: Loaded, description: Text },
    Absent,
}

pub enum Refusal {
    NotRunning,
    UnknownGpu,
}

impl Library {
    pub fn new(settings: &Settings, lifetime: Lifetime) -> Self {
        let options = Options {
            path: settings.amdsmi.library.clone(),
            root: settings.path.rootfs.clone(),
            required: settings.backend == BackendChoice::Amdsmi,
            lifetime,
            pause: settings.pause_marker(),
        };
        let state = State::Stopped { until: Instant::now(), failed: false };
        let supervisor = Supervisor { state, backoff: Backoff::default(), dying: None, fault: None };
        Self {
            options,
            devices_changed: AtomicBool::new(false),
            watching_marker: Once::new(),
            supervisor: Mutex::new(supervisor),
        }
    }

    /// Starts the child now, for a user who would rather have an error than another back end.
    pub fn require(self: &Arc<Self>) -> Result<(), String> {
        if self.options.pause.is_set() {
            return Ok(());
        }
        let mut supervisor = lock(&self.supervisor);
        supervisor.spawn(&self.options)?;
        self.watch_marker();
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
        outcome: &mut Option<Outcome>,
    ) -> Result<(Answer, &'static layouts::Known), Refusal> {
        let mut supervisor = lock(&self.supervisor);
        let started = Instant::now();
        // A child that is still starting may have listed the GPUs already, so the change waits until it runs.
        if !matches!(supervisor.state, State::Starting { .. })
            && self.devices_changed.swap(false, Ordering::Relaxed)
            && supervisor.has_child()
        {
            supervisor.stop(State::Stopped { until: started, failed: false });
        }
        supervisor.advance(&self.options, deadline);
        if supervisor.has_child() {
            self.watch_marker();
        }

        let mut result = Err(Refusal::NotRunning);
        if let State::Running { helper, loaded, .. } = &mut supervisor.state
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
        supervisor.fault.take_if(|_| result.is_ok());
        let faults = supervisor.fault.clone().into_iter().chain(supervisor.hold(&self.options)).collect();
        *outcome = Some(Outcome { status: supervisor.status(started.elapsed()), faults });
        result
    }

    /// The child must also go when nobody scrapes.
    fn watch_marker(self: &Arc<Self>) {
        let library = self.clone();
        let watch = move || {
            loop {
                thread::sleep(PAUSE_CHECK);
                if library.options.pause.is_set() {
                    lock(&library.supervisor).pause();
                }
            }
        };
        self.watching_marker.call_once(|| _ = thread::Builder::new().name("pause".into()).spawn(watch));
    }
}

fn why_it_holds(release: Release) -> String {
    format!("release {release} keeps the GPUs open, which blocks a driver upgrade or a change of partitions")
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
    fn status(&self, duration: Duration) -> Option<SourceStatus> {
        let detail = match &self.state {
            State::Absent | State::Stopped { failed: false, .. } => return None,
            State::Running { description, .. } => Some(description.clone()),
            _ => None,
        };
        Some(SourceStatus { name: "amdsmi", up: detail.is_some(), duration: Some(duration), detail })
    }

    /// The release of the running library, if it keeps the GPUs open.
    fn holding_release(&self) -> Option<Release> {
        let State::Running { loaded, .. } = &self.state else { return None };
        loaded.release.holds_gpus().then_some(loaded.release)
    }

    /// A single poll holds the GPUs only for a moment, but `doctor` must tell what a server would do.
    fn hold(&self, options: &Options) -> Option<Fault> {
        let why = why_it_holds(self.holding_release()?);
        if !options.required {
            return Some(Fault::note("a server will read the driver's files in place of amd-smi", why));
        }
        let remedy = "set the pause marker before either, or use --backend auto";
        Some(Fault::new("amd-smi holds the GPUs", why).remedy(remedy))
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
                self.fault = Some(Fault::note(FALLBACK, format!("loading it would wake the GPU at {gpu}")));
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
                let is_note = !is_fault && options.path.is_none();
                self.fault = Some(Fault { is_note, ..Fault::new(FALLBACK, why).remedy((!is_note).then_some(REMEDY)) });
            }
        }
        if let Some(release) = self.holding_release()
            && options.lifetime == Lifetime::Server
            && !options.required
        {
            self.stop(State::Absent);
            self.fault = Some(Fault::note(FALLBACK, why_it_holds(release)));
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
        let description = Text::from(format!("{}, release {}", loaded.path.display(), loaded.release));
        // A child that keeps failing is not announced each time.
        if self.fault.as_ref().is_none_or(|fault| fault.is_note) {
            tracing::info!(library = %loaded.path.display(), release = %loaded.release, "loaded amd-smi");
        }
        if let State::Starting { helper, .. } = std::mem::replace(&mut self.state, State::Absent) {
            self.state = State::Running { helper, loaded, description };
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
        self.backoff.fail();
        self.stop(State::Stopped { until: Instant::now() + self.backoff.time_left(), failed: true });
        self.fault =
            Some(Fault::new(FALLBACK, format!("{why}, and is tried again with a growing delay")).remedy(REMEDY));
    }

    fn stop(&mut self, next: State) {
        if let State::Starting { helper, .. } | State::Running { helper, .. } = std::mem::replace(&mut self.state, next)
        {
            self.dying = helper.kill();
        }
    }
}
