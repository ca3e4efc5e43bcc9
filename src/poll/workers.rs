//! The threads that read the sources. A read can hang for ever, and then costs one thread and no more.
//!
//! Waking a thread costs more than most reads, so one worker does a whole poll alone. Only a slow poll wakes the others,
//! of which there is one for each source. docs/performance.md has what this saves.

use std::{
    io,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError},
    thread::{self, Thread},
    time::{Duration, Instant},
};

use tokio::sync::{Notify, watch};

use super::schedule::{Entry, Report, Request, Schedule};
use crate::{
    model::{ChosenGpu, Fault, Finding, Groups, Lifetime, Update},
    source::{Context, Source, Status, When},
    state::Node,
    sync::lock,
};

pub struct Workers {
    pub node: Arc<Node>,
    pub shared: Mutex<Shared>,
    /// Tells scrapes that reads have ended.
    pub progress: watch::Sender<()>,
    /// Tells the server that a watcher wants `Shared::asked_for` polled.
    pub asked: Notify,
    pub timer_shortened: Notify,
    /// Ends the watchers' sleep.
    stop: Condvar,
}

#[derive(Default)]
pub struct Shared {
    pub schedule: Schedule,
    /// Those that hold locks.
    pub running_watchers: usize,
    pub asked_for: Option<Groups>,
    /// The last to become idle is the first to be woken, since its stack is still in the CPU's cache.
    idle: Vec<Thread>,
    is_stopping: bool,
}

impl Shared {
    /// An idle worker, if there is a read for it.
    fn take_worker(&mut self) -> Option<Thread> {
        self.schedule.next_request()?;
        self.idle.pop()
    }
}

/// Lets go of the lock first, since a worker that wakes to find it held would go back to sleep.
pub fn wake_one(mut shared: MutexGuard<Shared>) {
    let worker = shared.take_worker();
    drop(shared);
    if let Some(worker) = worker {
        worker.unpark();
    }
}

impl Workers {
    pub fn new(node: Arc<Node>) -> Arc<Self> {
        Arc::new(Self {
            node,
            shared: Mutex::default(),
            progress: watch::Sender::new(()),
            asked: Notify::new(),
            timer_shortened: Notify::new(),
            stop: Condvar::new(),
        })
    }

    /// A watcher gets its thread from [`Self::start_watchers`].
    pub fn add(self: &Arc<Self>, source: Box<dyn Source>) -> io::Result<()> {
        if lock(&self.shared).schedule.0.push_mut(Entry::new(source)).is_watcher() {
            return Ok(());
        }
        let workers = self.clone();
        thread::Builder::new().name("poll".into()).spawn(move || workers.work()).map(drop)
    }

    /// Starts those that have not been started.
    pub fn start_watchers(self: &Arc<Self>, request: Request) {
        let Shared { schedule, running_watchers, .. } = &mut *lock(&self.shared);
        for (index, entry) in schedule.0.iter_mut().enumerate() {
            let When::Watching { longest_silence, holds_locks, .. } = entry.description.when else { continue };
            let Some(source) = entry.source.take() else { continue };
            let request =
                Request { groups: self.node.settings.groups, deadline: Instant::now() + longest_silence, ..request };
            entry.running = Some(request);
            let workers = self.clone();
            let thread = thread::Builder::new().name(entry.description.name.into());
            // If the thread cannot start, the source becomes overdue, and that is reported.
            *running_watchers +=
                usize::from(thread.spawn(move || workers.watch(index, source, request)).is_ok() && holds_locks);
        }
    }

    pub fn ask_for_poll(&self, groups: Groups) {
        let asked_for = &mut lock(&self.shared).asked_for;
        *asked_for = Some(asked_for.unwrap_or(groups) | groups);
        self.asked.notify_one();
    }

    pub fn stop(&self) {
        let mut shared = lock(&self.shared);
        shared.is_stopping = true;
        for worker in &shared.idle {
            worker.unpark();
        }
        self.stop.notify_all();
    }

    fn work(self: Arc<Self>) {
        let own = thread::current();
        let mut shared = lock(&self.shared);
        while !shared.is_stopping {
            let Some((index, mut source, request)) = shared.schedule.take() else {
                shared.idle.push(own.clone());
                drop(shared);
                thread::park();
                shared = lock(&self.shared);
                // Parking can also end for no reason.
                shared.idle.retain(|other| other.id() != own.id());
                continue;
            };
            // This read may hang too, so another worker takes the next.
            if shared.schedule.next_request().is_some_and(|next| Instant::now() >= next.slow_from) {
                wake_one(shared);
            } else {
                drop(shared);
            }
            let report = self.read(index, &mut *source, request);
            let is_slow = report.ended >= request.slow_from;
            shared = lock(&self.shared);
            shared.schedule.0[index].source = Some(source);
            shared.schedule.finish(index, report);
            // Until a poll is slow, its scrape is woken only at the end.
            if is_slow || shared.schedule.next_request().is_none() {
                drop(shared);
                self.progress.send_replace(());
                shared = lock(&self.shared);
            }
        }
    }

    fn watch(self: Arc<Self>, index: usize, mut source: Box<dyn Source>, request: Request) {
        loop {
            let report = self.read(index, &mut *source, request);
            let mut shared = lock(&self.shared);
            if !shared.schedule.0[index].has_reported() {
                self.progress.send_replace(());
            }
            shared.schedule.finish(index, report);
            let Some((due, _)) = shared.schedule.0[index].timer.filter(|_| self.node.lifetime == Lifetime::Server)
            else {
                break;
            };
            shared.schedule.0[index].running = Some(request);
            if !self.sleep(shared, index, due.saturating_duration_since(Instant::now())) {
                break;
            }
        }
        let holds_locks = matches!(source.describe().when, When::Watching { holds_locks: true, .. });
        drop(source);
        lock(&self.shared).running_watchers -= usize::from(holds_locks);
        self.progress.send_replace(());
    }

    fn read(self: &Arc<Self>, index: usize, source: &mut dyn Source, request: Request) -> Report {
        let started = Instant::now();
        let mut read = Read { workers: self, index, request, found: Vec::new() };
        let status = catch_unwind(AssertUnwindSafe(|| source.read(&mut read))).unwrap_or(Status::Failing);
        let description = source.describe();
        let faults = source.faults().into_iter().map(|fault| fault.of_source(description.name));
        self.node.faults.report(description.card.unwrap_or(description.name), description.gpu, faults);
        Report { groups: request.groups, status, found: read.found, started, ended: Instant::now() }
    }

    /// A watcher that sleeps is not stuck, so its deadline moves on.
    fn sleep(&self, mut shared: MutexGuard<Shared>, index: usize, time: Duration) -> bool {
        let entry = &mut shared.schedule.0[index];
        if let (Some(running), When::Watching { longest_silence, .. }) = (&mut entry.running, entry.description.when) {
            running.deadline = Instant::now() + time + longest_silence;
        }
        let woken = self.stop.wait_timeout_while(shared, time, |shared| !shared.is_stopping);
        !woken.unwrap_or_else(PoisonError::into_inner).0.is_stopping
    }
}

/// One read of one source.
struct Read<'a> {
    workers: &'a Arc<Workers>,
    index: usize,
    request: Request,
    found: Vec<Finding>,
}

impl Context for Read<'_> {
    fn groups(&self) -> Groups {
        self.request.groups.within(self.workers.node.with_needs(self.workers.node.settings.groups))
    }

    fn deadline_at(&self, share: f64) -> Instant {
        self.request.started + self.request.patience.mul_f64(share)
    }

    fn send(&mut self, update: Update) {
        self.found.extend(self.workers.node.apply(update));
    }

    fn send_faults_of(&mut self, name: &'static str, faults: Vec<Fault>) {
        self.workers.node.faults.report(name, None, faults);
    }

    fn chosen_gpus(&self) -> Vec<ChosenGpu> {
        self.workers.node.chosen_gpus()
    }

    fn add_source(&mut self, source: Box<dyn Source>) {
        // Without a further thread, the other workers read it.
        let _ = self.workers.add(source);
    }

    fn read_again_within(&mut self, time: Duration) {
        let entry = &mut lock(&self.workers.shared).schedule.0[self.index];
        let before = entry.timer.replace((Instant::now() + time, time));
        if !entry.is_watcher() && before.is_none_or(|(_, interval)| time < interval) {
            self.workers.timer_shortened.notify_one();
        }
    }

    fn read_only_for_scrapes(&mut self) {
        lock(&self.workers.shared).schedule.0[self.index].timer = None;
    }

    fn ask_for_poll(&mut self, groups: Groups) {
        self.workers.ask_for_poll(groups);
    }

    fn sleep(&mut self, time: Duration) -> bool {
        self.workers.sleep(lock(&self.workers.shared), self.index, time)
    }
}
