//! Polling: sources are read on other threads, and a scrape waits for them only until its timeout.

pub mod closing;
mod schedule;
mod workers;

use std::{
    sync::{Arc, Mutex, Weak},
    time::{Duration, Instant},
};

use anyhow::Context;
use schedule::{Entry, Request, Schedule};
use tokio::time::{sleep, timeout, timeout_at};
use workers::{Workers, wake_one};

use crate::{
    model::{Group, Groups, Lifetime, PciAddress, Readings},
    source::{Source, When},
    state::Node,
    sync::lock,
};

/// A scrape that arrives this soon after a read has ended shares it.
const SHARING_WINDOW: Duration = Duration::from_millis(50);
/// A poll is slow after this time, or a tenth of the scrape's timeout if that is less.
const SLOW: Duration = Duration::from_millis(10);
/// However hasty a client is, sources wait this long before they fall back, since other scrapes may share the result.
const LEAST_PATIENCE: Duration = Duration::from_secs(1);
const LONGEST_TIMER_SLEEP: Duration = Duration::from_secs(60);
/// What a server's first scrapes may wait for a watcher, past their own limit if a GPU has used that up.
const FIRST_REPORTS: Duration = Duration::from_millis(400);
/// Between two polls that watchers ask for.
const LEAST_REST: Duration = Duration::from_millis(200);
/// How long a watcher's child may take to give its locks back when the exporter stops.
const STOP_LIMIT: Duration = Duration::from_secs(2);

pub struct Poller {
    workers: Arc<Workers>,
    /// The groups of each scrape that is waiting. A read covers them all, since its report replaces the one before.
    waiting: Mutex<Vec<Weak<Groups>>>,
    pub sharing_window: Duration,
}

impl Poller {
    pub fn new(node: Arc<Node>, sources: Vec<Box<dyn Source>>) -> anyhow::Result<Self> {
        let poller = Self { workers: Workers::new(node), waiting: Mutex::default(), sharing_window: SHARING_WINDOW };
        sources.into_iter().try_for_each(|source| poller.workers.add(source)).context("cannot start a thread")?;
        Ok(poller)
    }

    pub fn node(&self) -> &Arc<Node> {
        &self.workers.node
    }

    /// Fresh readings of `groups`, from the sources that answer within `limit`.
    pub async fn poll(&self, groups: Groups, limit: Duration) -> Readings {
        self.poll_only(self.node().with_needs(groups), limit).await
    }

    async fn poll_only(&self, groups: Groups, limit: Duration) -> Readings {
        let mut request = self.request(groups, limit);
        let own_groups = Arc::new(groups);
        {
            let mut waiting = lock(&self.waiting);
            let mut shared = lock(&self.workers.shared);
            if shared.schedule.has_narrower_read(groups) {
                request.fresh_from = request.started;
            }
            waiting.retain(|other| other.strong_count() > 0);
            waiting.push(Arc::downgrade(&own_groups));
            let groups = waiting.iter().filter_map(Weak::upgrade).fold(groups, |all, other| all | *other);
            shared.schedule.enqueue(Request { groups, ..request }, When::EachPoll);
            wake_one(shared);
        }
        let reads = |schedule: &Schedule, now| schedule.awaited_until(&request, now);
        if timeout_at(request.slow_from.into(), self.wait_for(reads)).await.is_err() {
            wake_one(lock(&self.workers.shared));
            let _ = timeout_at((request.started + limit).into(), self.wait_for(reads)).await;
        }
        // Watchers start only now, so that they know which GPUs answer.
        self.workers.start_watchers(request);
        let first_reports = self.wait_for(|schedule, now| schedule.watchers_awaited_until(self.node().lifetime, now));
        match self.node().lifetime {
            Lifetime::OnePoll => first_reports.await,
            Lifetime::Server => _ = timeout(limit.min(FIRST_REPORTS), first_reports).await,
        }

        let now = Instant::now();
        let shared = lock(&self.workers.shared);
        let mut readings = shared.schedule.readings(&request, now);
        let missed = shared.schedule.missed_deadlines(now);
        drop(shared);
        self.node().faults.report("deadlines", None, missed);
        let updates = closing::updates(&readings, groups);
        let follow_up = self.node().end_poll(updates, &mut readings, groups);
        self.read_now(&follow_up.gpus_to_read);
        if follow_up.needs_owners {
            self.workers.ask_for_poll(Groups::of(&[Group::Workload]));
        }
        readings
    }

    /// Nobody waits for these reads: the state takes what they find.
    fn read_now(&self, gpus: &[PciAddress]) {
        let request = self.unattended_request();
        let mut shared = lock(&self.workers.shared);
        let is_chosen = |entry: &&mut Entry| entry.description.gpu.is_some_and(|gpu| gpus.contains(&gpu));
        for entry in shared.schedule.0.iter_mut().filter(is_chosen) {
            entry.enqueue(request);
        }
        wake_one(shared);
    }

    /// No scrape is there to wake more workers if such a read hangs, so it counts as slow from the start.
    fn unattended_request(&self) -> Request {
        let settings = &self.node().settings;
        let request = self.request(self.node().with_needs(settings.groups), settings.collect.timeout);
        Request { fresh_from: request.started, slow_from: request.started, ..request }
    }

    /// Reads the sources that have asked for it by [`crate::source::Context::read_again_within`]. Never returns.
    pub async fn run_timers(&self) {
        loop {
            let request = self.unattended_request();
            let mut next = request.started + LONGEST_TIMER_SLEEP;
            {
                let mut shared = lock(&self.workers.shared);
                for entry in shared.schedule.0.iter_mut().filter(|entry| !entry.is_watcher()) {
                    if let Some((_, interval)) = entry.timer.filter(|&(due, _)| due <= request.started) {
                        entry.timer = Some((request.started + interval, interval));
                        entry.enqueue(request);
                    }
                    next = entry.timer.map_or(next, |(due, _)| due.min(next));
                }
                wake_one(shared);
            }
            let _ = timeout_at(next.into(), self.workers.timer_shortened.notified()).await;
        }
    }

    /// Makes the polls that watchers ask for by [`crate::source::Context::ask_for_poll`]. Never returns.
    pub async fn serve_watchers(&self) {
        let settings = &self.node().settings;
        loop {
            self.workers.asked.notified().await;
            let Some(groups) = lock(&self.workers.shared).asked_for.take() else { continue };
            self.poll_only(groups.within(settings.groups), settings.collect.timeout).await;
            sleep(LEAST_REST).await;
        }
    }

    /// Waits a moment for the watchers to end.
    pub async fn stop(&self) {
        let mut progress = self.workers.progress.subscribe();
        self.workers.stop();
        let ended =
            async { while lock(&self.workers.shared).running_watchers > 0 && progress.changed().await.is_ok() {} };
        let _ = timeout(STOP_LIMIT, ended).await;
    }

    fn request(&self, groups: Groups, limit: Duration) -> Request {
        let started = Instant::now();
        let configured = self.node().settings.collect.timeout;
        Request {
            groups,
            started,
            fresh_from: started.checked_sub(self.sharing_window).unwrap_or(started),
            slow_from: started + SLOW.min(limit / 10),
            patience: limit.max(LEAST_PATIENCE).min(configured),
            deadline: started + configured,
        }
    }

    /// Waits for as long as `awaited_until` gives a time.
    async fn wait_for(&self, awaited_until: impl Fn(&Schedule, Instant) -> Option<Instant>) {
        let mut progress = self.workers.progress.subscribe();
        let awaited = || awaited_until(&lock(&self.workers.shared).schedule, Instant::now());
        while let Some(until) = awaited() {
            let _ = timeout_at(until.into(), progress.changed()).await;
        }
    }
}

impl Drop for Poller {
    fn drop(&mut self) {
        self.workers.stop();
    }
}
