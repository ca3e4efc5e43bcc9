//! Polling: sources that are read on other threads, and scrapes that wait for them only until a deadline.

mod counters;
mod crew;
mod health;
mod ownership;
mod poll;
mod roster;
mod seat;
#[cfg(test)]
mod soak;
mod totals;
mod workloads;

use std::{
    sync::{Arc, Mutex, MutexGuard, Once, PoisonError},
    time::{Duration, Instant},
};

use anyhow::{Context, anyhow};
use counters::Counters;
use crew::{Crew, Worker};
use poll::Poll;
pub use roster::BeforePoll;
use roster::Roster;

use crate::{
    config::{BackendChoice, Settings},
    model::{Group, Groups, Readings},
    source::{amdsmi, counters::Profiler, cpu::CpuSource, epyc::EpycSource},
};

/// Scrapes that arrive this soon after a poll began share it, even if it has ended.
const SHARING_WINDOW: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, PartialEq)]
pub enum Lifetime {
    /// One poll: counters are the hardware's own figures.
    OnePoll,
    /// Many polls: counters are running totals.
    Server,
}

pub struct Collector {
    /// Absent while hardware counters are off.
    pub counters: Option<Counters>,
    crew: Crew,
    roster: Worker<Roster>,
    cpu: Worker<CpuSource>,
    epyc: Worker<EpycSource>,
    latest: Mutex<Option<Arc<Poll>>>,
    sharing_window: Duration,
    hung_scan: Once,
    simulated: bool,
    lifetime: Lifetime,
}

impl Collector {
    pub fn new(
        settings: &Settings,
        lifetime: Lifetime,
        before_poll: Option<BeforePoll>,
        profiler: Option<Box<dyn Profiler>>,
    ) -> anyhow::Result<Self> {
        let library = (settings.backend != BackendChoice::Sysfs).then(|| {
            Arc::new(amdsmi::Library::new(amdsmi::Options {
                path: settings.amdsmi.library.clone(),
                root: settings.path.rootfs.clone(),
                required: settings.backend == BackendChoice::Amdsmi,
                pause: settings.pause_marker(),
            }))
        });
        if let Some(library) = library.as_ref().filter(|_| settings.backend == BackendChoice::Amdsmi) {
            library
                .require()
                .map_err(|why| anyhow!("--backend amdsmi: {why}; try --amdsmi.library or --backend sysfs"))?;
        }
        let crew = Crew::default();
        let roster = Roster::new(&crew, settings, lifetime, library, before_poll).context("cannot start a thread")?;
        let epyc = EpycSource::new(&settings.path.rootfs, lifetime == Lifetime::Server);
        let counters = profiler.map(|profiler| Counters::start(settings, lifetime, profiler));
        Ok(Self {
            counters: counters.transpose().context("cannot start a thread")?,
            lifetime,
            roster: crew.hire(roster).context("cannot start a thread")?,
            cpu: crew.hire(CpuSource::new(&settings.path.rootfs)).context("cannot start a thread")?,
            epyc: crew.hire(epyc).context("cannot start a thread")?,
            crew,
            latest: Mutex::new(None),
            sharing_window: SHARING_WINDOW,
            hung_scan: Once::new(),
            simulated: settings.demo.is_some(),
        })
    }

    /// Fresh readings of at least `groups`, from whatever has answered within `timeout`.
    pub async fn collect(&self, groups: Groups, timeout: Duration) -> Readings {
        let poll = self.join_or_start(groups, Instant::now() + timeout);
        if !poll.wait(poll.slow_at).await {
            self.crew.wake();
            // Each scrape has its own timeout, counted from the poll's start.
            poll.wait(poll.started + timeout).await;
        }
        if !poll.has_scanned() {
            self.hung_scan.call_once(|| tracing::warn!("no GPU readings: {}", poll::SCAN_HUNG));
        }
        let mut readings = Readings { simulated: self.simulated, ..poll.readings() };
        if let Some(counters) = &self.counters {
            counters.follow(&readings);
            // A single poll waits for its cycle first.
            if self.lifetime == Lifetime::Server && groups.has(Group::Counters) {
                counters.add_to(&mut readings);
            }
        }
        readings
    }

    fn join_or_start(&self, mut groups: Groups, deadline: Instant) -> Arc<Poll> {
        let mut latest = lock(&self.latest);
        if let Some(poll) =
            latest.as_ref().filter(|poll| poll.is_running() || poll.started.elapsed() < self.sharing_window)
        {
            if poll.groups.covers(groups) {
                return poll.clone();
            }
            // Each poll of a burst covers the one before, so that no mix of requests makes many.
            groups = groups | poll.groups;
        }
        let (poll, ticket) = Poll::start(groups, deadline, latest.as_deref());
        if groups.has(Group::Cpu) {
            ticket.await_source("cpu");
            self.cpu.submit(&ticket, |cpu, ticket| {
                let (started, reading) = (Instant::now(), cpu.read());
                let up = reading.is_some();
                ticket.post_cpu(reading);
                ticket.post_source("cpu", up, started);
            });
        }
        if groups.has(Group::CpuPower) {
            ticket.await_source("hsmp");
            self.epyc.submit(&ticket, |epyc, ticket| {
                let (started, (sockets, up)) = (Instant::now(), epyc.read());
                ticket.post_sockets(sockets);
                ticket.post_source("hsmp", up, started);
            });
        }
        self.roster.submit(&ticket, Roster::poll);
        self.crew.wake();
        latest.insert(poll).clone()
    }
}

/// A panic in one job must not take the later ones with it.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
