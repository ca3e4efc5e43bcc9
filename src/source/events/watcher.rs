//! The source that listens for faults between scrapes. It reads no GPU.

use std::{
    collections::{BTreeMap, VecDeque},
    fs,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use rustix::thread::{CapabilitySet, capabilities, remove_capability_from_bounding_set, set_capabilities};

use super::{
    decoder::{Decoder, Line},
    kernel_log::KernelLog,
    traces::TraceFiles,
    uevents::Uevents,
};
use crate::{
    config::{KernelLogChoice, Settings},
    host::{clock, file},
    model::{Bus, EventKind, Fault, Group, Groups, Lifetime, Logged, LostRecords, PciAddress, Traces, Update},
    source::{Context, Description, Source, Status, When, logged_faults::LoggedFaults, sysfs::LatestScan},
};

const PACE: Duration = Duration::from_millis(200);
const QUIET_PACE: Duration = Duration::from_millis(500);
const TRACES_PACE: Duration = Duration::from_millis(900);
/// In a storm, the log is read for this long and then left for `PACE`, which bounds our share of a core.
const LONGEST_READ: Duration = Duration::from_millis(200);
const LONGEST_FIRST_READ: Duration = Duration::from_secs(2);
const GROUPS: &[Group] = &[Group::Events, Group::Health];
const MISSED: &str = "page faults, hangs with their programs, failed resets and AFIDs are missed";

pub struct EventWatcher {
    root: PathBuf,
    scan: LatestScan,
    bus: Arc<Bus>,
    logged_faults: LoggedFaults,
    log: Option<KernelLog>,
    fault: Option<Fault>,
    decoder: Decoder,
    /// False until the records that were there at the start have been read.
    has_caught_up: bool,
    has_started: bool,
    had_lines: bool,
    uevents: Option<Uevents>,
    traces: BTreeMap<PciAddress, Traces>,
    trace_files: Vec<TraceFiles>,
    traces_due: Instant,
    /// Uevents and traces wait for `patience`, since the log may be about to tell the same in more detail.
    held: VecDeque<(Instant, Update)>,
    patience: Duration,
}

impl EventWatcher {
    /// Call before any thread starts, since each thread has its own capabilities. `None` if its groups are off.
    pub fn new(
        settings: &Settings,
        scan: &LatestScan,
        logged_faults: &LoggedFaults,
        lifetime: Lifetime,
    ) -> Option<Self> {
        let root = &settings.path.rootfs;
        let is_wanted = settings.groups.has_any(GROUPS);
        let opened = is_wanted.then(|| open_log(settings)).flatten().transpose();
        let log_needs_capability = matches!(&opened, Ok(Some(log)) if log.needs_capability());
        if lifetime == Lifetime::Server && !log_needs_capability {
            give_up_syslog_capability();
        }
        is_wanted.then(|| Self {
            root: root.clone(),
            scan: scan.clone(),
            bus: Arc::default(),
            logged_faults: logged_faults.clone(),
            patience: if lifetime == Lifetime::Server && matches!(opened, Ok(Some(_))) {
                3 * PACE
            } else {
                Duration::ZERO
            },
            held: VecDeque::new(),
            fault: opened.as_ref().err().cloned(),
            log: opened.unwrap_or_default(),
            decoder: Decoder::default(),
            has_caught_up: false,
            has_started: false,
            had_lines: false,
            uevents: (lifetime == Lifetime::Server && is_this_machine(root)).then(Uevents::open).and_then(Result::ok),
            traces: BTreeMap::new(),
            trace_files: Vec::new(),
            traces_due: Instant::now(),
        })
    }

    /// Returns whether it sent anything.
    fn read_log(&mut self, context: &mut dyn Context) -> bool {
        let Some(log) = &mut self.log else { return false };
        let now = clock::seconds_since_boot();
        let time_asleep = clock::seconds_suspended();
        let is_backlog = !self.has_caught_up;
        let deadline = Instant::now() + if is_backlog { LONGEST_FIRST_READ } else { LONGEST_READ };
        let mut has_sent = false;
        let was_waiting = self.decoder.is_waiting();
        let mut send = |found: Vec<(_, Logged)>| {
            self.logged_faults.add(found.iter().filter(|(_, logged)| changes_counts(logged)).count());
            has_sent |= !found.is_empty();
            context.send(Update::KernelLog { found, is_backlog });
        };
        let mut has_more = true;
        let mut has_news = false;
        while has_more && Instant::now() < deadline {
            let mut found = Vec::new();
            let read = log.read(|record| {
                // The log's clock drifts, so it dates only what was logged before we listened.
                let seconds = if is_backlog { now.min(record.position.0 as f64 / 1e6 + time_asleep) } else { now };
                found.extend(std::iter::from_fn(|| self.decoder.take(seconds)));
                self.decoder.read(&record.text, || Line { position: record.position, seconds, stamp: None });
                has_news = true;
            });
            self.fault = read.as_ref().err().map(|error| Fault::new("cannot read the kernel log", error));
            has_more = read.unwrap_or(false);
            send(found);
        }
        // What was waiting has had a pause in which its further lines could come.
        let is_complete = is_backlog || was_waiting && !has_news;
        send(std::iter::from_fn(|| self.decoder.take(if is_complete { f64::INFINITY } else { now })).collect());
        self.has_caught_up = self.has_caught_up || !has_more;
        self.had_lines = has_news;
        context.send(Update::other(LostRecords(log.lost)));
        has_sent
    }

    fn read_traces(&mut self) {
        let now = Instant::now();
        for files in self.trace_files.iter_mut().filter(|_| now >= self.traces_due) {
            let traces = files.read();
            if self.traces.insert(files.gpu, traces.clone()).as_ref() != Some(&traces) {
                self.held.push_back((now, Update::Traces(files.gpu, traces)));
            }
        }
        self.traces_due = if now >= self.traces_due { now + TRACES_PACE } else { self.traces_due };
    }

    fn read_uevents(&mut self) {
        let wedged = self.uevents.iter().flat_map(|uevents| uevents.read(clock::seconds_since_boot()));
        // Other graphics drivers send the same.
        let ours = wedged.filter(|sighting| sighting.what.gpu.is_some_and(|gpu| self.bus.has(gpu)));
        self.held.extend(ours.map(|sighting| (Instant::now(), Update::Sighting(Box::new(sighting)))));
    }
}

impl Source for EventWatcher {
    fn describe(&self) -> Description {
        let when = When::Watching { longest_silence: Duration::from_secs(30), is_awaited: true, holds_locks: false };
        Description::new("kernel_log", "the kernel log", GROUPS, when)
    }

    fn read(&mut self, context: &mut dyn Context) -> Status {
        let bus = self.scan.get().bus.clone();
        if !Arc::ptr_eq(&bus, &self.bus) {
            self.decoder.follow_bus(&bus);
            self.trace_files = bus.gpus.iter().map(|gpu| TraceFiles::open(&self.root, gpu)).collect();
            self.bus = bus;
        }
        let is_first = !self.has_started;
        let mut has_sent = self.read_log(context);
        self.read_traces();
        self.read_uevents();
        while let Some((_, update)) = self.held.pop_front_if(|(since, _)| is_first || since.elapsed() >= self.patience)
        {
            context.send(update);
            has_sent |= !is_first;
        }
        self.has_started = true;
        let is_quiet = !std::mem::take(&mut self.had_lines) && !self.decoder.is_waiting() && self.held.is_empty();
        context.read_again_within(if is_quiet { QUIET_PACE } else { PACE });
        // A process that has faulted is about to end, and with it our chance to learn its owner.
        if has_sent || self.decoder.is_waiting() {
            context.ask_for_poll(Groups::of(&[Group::Workload]));
        }
        match &self.fault {
            Some(fault) if !fault.is_note => Status::Failing,
            _ if self.log.is_some() => Status::Working,
            _ => Status::Unused,
        }
    }

    fn faults(&self) -> Vec<Fault> {
        self.fault.iter().filter(|fault| !fault.is_note || !self.bus.gpus.is_empty()).cloned().collect()
    }
}

fn changes_counts(logged: &Logged) -> bool {
    matches!(logged, Logged::Fault(seen) if matches!(seen.what.kind, EventKind::GpuReset | EventKind::EccUncorrectable))
}

/// `None` if there is no log to read, as in a capture.
fn open_log(settings: &Settings) -> Option<Result<KernelLog, Fault>> {
    let root = &settings.path.rootfs;
    let choice = settings.events.kernel_log;
    let kmsg = || KernelLog::kmsg(&root.join("dev/kmsg"));
    let opened = match choice {
        KernelLogChoice::None => return None,
        KernelLogChoice::Syslog if settings.demo.is_none() => KernelLog::syslog(),
        _ if is_this_machine(root) => kmsg().or_else(|_| KernelLog::syslog()),
        _ if root.join("dev/kmsg").exists() => kmsg(),
        _ => return None,
    };
    Some(opened.map_err(|error| {
        let fault = Fault::new(format!("without the kernel log, {MISSED}"), error);
        let remedy = "grant CAP_SYSLOG, as the package does, or set features.events in the chart";
        Fault { is_note: choice == KernelLogChoice::Auto, ..fault.remedy(remedy) }
    }))
}

/// A replayed capture and the demo must not take this machine's log or uevents for theirs.
fn is_this_machine(root: &Path) -> bool {
    let boot_id = |root: &Path| file::unrecorded_text(&root.join(clock::BOOT_ID));
    let has_real_sysfs =
        rustix::fs::statfs(root.join("sys/devices")).is_ok_and(|system| system.f_type == libc::SYSFS_MAGIC);
    has_real_sysfs
        || fs::canonicalize(root).is_ok_and(|root| root == Path::new("/"))
        || boot_id(root).is_some_and(|id| Some(id) == boot_id(Path::new("/")))
}

/// It could also clear the log, and only opening `/dev/kmsg` takes it.
fn give_up_syslog_capability() {
    let _ = remove_capability_from_bounding_set(CapabilitySet::SYSLOG);
    if let Ok(mut own) = capabilities(None) {
        for set in [&mut own.effective, &mut own.permitted, &mut own.inheritable] {
            set.remove(CapabilitySet::SYSLOG);
        }
        let _ = set_capabilities(None, own);
    }
}
