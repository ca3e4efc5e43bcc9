//! One run of the exporter: its real sources and state, read in turn on this thread in place of the poller's.

use std::{
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use crate::{
    config,
    host::clock,
    model::{ChosenGpu, Fault, Finding, Groups, Lifetime, Readings, SourceStatus, Update},
    poll::closing,
    source::{Context, Source, Status, When, list::sources},
    state::Node,
};

/// A source that asks for a later reading than this gets it from a scrape.
const LONGEST_TIMER: Duration = Duration::from_secs(30);
/// The log's watcher asks for a shorter rest than this while it has work.
const QUIET_REST: Duration = Duration::from_millis(500);

pub struct Exporter {
    node: Arc<Node>,
    sources: Vec<Timed>,
    watcher: Box<dyn Source>,
    has_polled: bool,
    needs_saving: Arc<AtomicBool>,
    /// What a crash would leave in the state file.
    saved: Option<String>,
}

struct Timed {
    source: Box<dyn Source>,
    /// In seconds since boot.
    due: Option<f64>,
}

/// One read of one source.
struct Read<'a> {
    node: &'a Node,
    groups: Groups,
    found: Vec<Finding>,
    added: Vec<Box<dyn Source>>,
    again_within: Option<Duration>,
    asks_for_poll: bool,
}

impl Exporter {
    pub fn start(root: &Path, saved: Option<String>) -> Self {
        let flags = [
            ("path.rootfs", root.display().to_string()),
            ("backend", "sysfs".into()),
            ("metrics", "health,events,rdma".into()),
        ];
        let settings = config::load(flags.into(), std::iter::empty()).unwrap();
        let mut all = sources(&settings, Lifetime::Server, None, None).unwrap();
        all.retain(|source| is_wanted(&**source, settings.groups));
        let is_watcher = |source: &dyn Source| matches!(source.describe().when, When::Watching { .. });
        let watcher = all.remove(all.iter().position(|source| is_watcher(&**source)).unwrap());

        let node = Arc::new(Node::new(settings, Lifetime::Server, Arc::default()));
        if let Some(saved) = &saved {
            node.restore(serde_json::from_str(saved).unwrap(), &node.settings.host_name);
        }
        let needs_saving = Arc::new(AtomicBool::new(false));
        let flag = needs_saving.clone();
        node.on_change(move || flag.store(true, Relaxed));
        let sources = all.into_iter().map(|source| Timed { source, due: None }).collect();
        Self { node, sources, watcher, has_polled: false, needs_saving, saved }
    }

    /// Returns the state file.
    pub fn stop(self, is_crash: bool) -> Option<String> {
        if is_crash { self.saved } else { Some(serde_json::to_string(&self.node.state_to_save()).unwrap()) }
    }

    pub fn scrape(&mut self) -> Readings {
        self.poll(self.node.settings.groups)
    }

    /// One round of the log's watcher. Returns whether it has more to do.
    pub fn hear_log(&mut self) -> bool {
        let mut read = Read::new(&self.node, self.node.settings.groups);
        self.watcher.read(&mut read);
        let is_busy = read.again_within < Some(QUIET_REST);
        if read.asks_for_poll && self.has_polled {
            self.poll(Groups::NONE);
        }
        self.save();
        is_busy
    }

    pub fn next_timer(&self) -> Option<f64> {
        self.sources.iter().filter_map(|timed| timed.due).reduce(f64::min)
    }

    pub fn run_timers(&mut self) {
        for index in 0..self.sources.len() {
            if self.sources[index].due.is_some_and(|due| due <= clock::seconds_since_boot()) {
                self.read(index, self.node.settings.groups);
            }
        }
        self.save();
    }

    fn poll(&mut self, groups: Groups) -> Readings {
        let mut readings = Readings::default();
        // The list of GPUs and that of network cards add a source for each device, which this loop then reaches.
        let mut index = 0;
        while index < self.sources.len() {
            let description = self.sources[index].source.describe();
            if is_wanted(&*self.sources[index].source, groups) {
                let (status, found) = self.read(index, groups);
                readings.found.0.extend(found);
                if !description.is_part() && status != Status::Unused {
                    let up = status == Status::Working;
                    let duration = Some(Duration::ZERO);
                    readings.sources.push(SourceStatus { name: description.name, up, duration, detail: None });
                }
            }
            index += 1;
        }
        // The watcher starts with the first poll, which waits for the log's backlog.
        if !self.has_polled {
            self.hear_log();
            self.has_polled = true;
        }
        self.node.end_poll(closing::updates(&readings, groups), &mut readings, groups);
        self.save();
        readings
    }

    fn read(&mut self, index: usize, groups: Groups) -> (Status, Vec<Finding>) {
        let mut read = Read::new(&self.node, groups);
        let timed = &mut self.sources[index];
        let status = timed.source.read(&mut read);
        if groups != Groups::NONE {
            let rest = read.again_within.filter(|rest| *rest <= LONGEST_TIMER);
            timed.due = rest.map(|rest| clock::seconds_since_boot() + rest.as_secs_f64());
        }
        self.sources.extend(read.added.into_iter().map(|source| Timed { source, due: None }));
        (status, read.found)
    }

    fn save(&mut self) {
        if self.needs_saving.swap(false, Relaxed) {
            self.saved = Some(serde_json::to_string(&self.node.state_to_save().without_totals()).unwrap());
        }
    }
}

fn is_wanted(source: &dyn Source, groups: Groups) -> bool {
    let own = source.describe().groups;
    own.is_empty() || groups.has_any(own)
}

impl<'a> Read<'a> {
    fn new(node: &'a Node, groups: Groups) -> Self {
        Self { node, groups, found: Vec::new(), added: Vec::new(), again_within: None, asks_for_poll: false }
    }
}

impl Context for Read<'_> {
    fn groups(&self) -> Groups {
        self.groups
    }

    fn deadline_at(&self, share: f64) -> Instant {
        clock::instant() + self.node.settings.collect.timeout.mul_f64(share)
    }

    fn send(&mut self, update: Update) {
        self.found.extend(self.node.apply(update));
    }

    fn send_faults_of(&mut self, name: &'static str, faults: Vec<Fault>) {
        self.node.faults.report(name, None, faults);
    }

    fn chosen_gpus(&self) -> Vec<ChosenGpu> {
        self.node.chosen_gpus()
    }

    fn add_source(&mut self, source: Box<dyn Source>) {
        self.added.push(source);
    }

    fn read_again_within(&mut self, time: Duration) {
        self.again_within = Some(time);
    }

    fn read_only_for_scrapes(&mut self) {
        self.again_within = None;
    }

    fn ask_for_poll(&mut self, _: Groups) {
        self.asks_for_poll = true;
    }

    fn sleep(&mut self, _: Duration) -> bool {
        unreachable!("only the counters sleep in a read, and they are off")
    }
}
