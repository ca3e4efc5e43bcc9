//! The threads that read the sources. A read can hang for ever, and then costs one thread and no more.
//!
//! Waking a thread costs more than most reads, so one thread works through a poll alone. Only a poll that is slow gets
//! the others, of which there is one for each source.

use std::{
    collections::VecDeque,
    io,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, Mutex},
    thread::{self, Thread},
    time::Instant,
};

use super::{lock, poll::Ticket};

/// For one source: more than the polls that can be under way at once.
const QUEUE: usize = 32;

/// Its threads end when the last clone and the last [`Worker`] are dropped.
#[derive(Clone, Default)]
pub struct Crew(Arc<Lease>);

#[derive(Default)]
struct Lease(Arc<Mutex<Shift>>);

#[derive(Default)]
struct Shift {
    queue: VecDeque<Job>,
    lanes: Vec<Lane>,
    /// The last to rest is the first to be woken, since its stack and heap are warm.
    resting: Vec<Thread>,
    is_over: bool,
}

/// One source's jobs, which run one at a time.
#[derive(Default)]
struct Lane {
    queued: usize,
    /// The deadline of the job that is running.
    due: Option<Instant>,
}

struct Job {
    lane: usize,
    ticket: Ticket,
    work: Box<dyn FnOnce(&Ticket) + Send>,
}

pub struct Worker<S> {
    crew: Crew,
    lane: usize,
    source: Arc<Mutex<S>>,
}

impl Crew {
    pub fn hire<S>(&self, source: S) -> io::Result<Worker<S>> {
        let shift = self.0.0.clone();
        thread::Builder::new().name("poll".into()).spawn(move || work(&shift))?;
        let lanes = &mut lock(&self.0.0).lanes;
        lanes.push(Lane::default());
        Ok(Worker { crew: self.clone(), lane: lanes.len() - 1, source: Arc::new(Mutex::new(source)) })
    }

    /// Call when a poll's first jobs are in, and again when it has become slow.
    pub fn wake(&self) {
        lock(&self.0.0).wake_if(|_| true);
    }
}

impl<S: Send + 'static> Worker<S> {
    /// Drops `job` if the source is stuck in an overdue one, so that nobody waits for it again.
    pub fn submit(&self, ticket: &Ticket, job: impl FnOnce(&mut S, &Ticket) + Send + 'static) {
        let (now, mut shift) = (Instant::now(), lock(&self.crew.0.0));
        let lane = &mut shift.lanes[self.lane];
        if lane.queued < QUEUE && lane.due.is_none_or(|due| now < due) {
            lane.queued += 1;
            let source = self.source.clone();
            let work = Box::new(move |ticket: &Ticket| job(&mut lock(&source), ticket));
            shift.queue.push_back(Job { lane: self.lane, ticket: ticket.clone(), work });
            shift.wake_if(|job| job.ticket.poll.slow_at <= now);
        }
    }
}

impl Shift {
    fn can_run(&self, job: &Job) -> bool {
        self.lanes[job.lane].due.is_none()
    }

    fn wake_if(&mut self, is_urgent: impl Fn(&Job) -> bool) {
        if self.queue.iter().any(|job| self.can_run(job) && is_urgent(job)) {
            self.resting.pop().iter().for_each(Thread::unpark);
        }
    }

    fn take(&mut self, now: Instant) -> Option<Job> {
        let job = self.queue.remove(self.queue.iter().position(|job| self.can_run(job))?)?;
        let lane = &mut self.lanes[job.lane];
        (lane.queued, lane.due) = (lane.queued - 1, Some(job.ticket.poll.deadline));
        // This job may hang too.
        self.wake_if(|job| job.ticket.poll.slow_at <= now);
        Some(job)
    }
}

fn work(shared: &Mutex<Shift>) {
    let (own, mut shift) = (thread::current(), lock(shared));
    while !shift.is_over {
        let now = Instant::now();
        if let Some(Job { lane, ticket, work }) = shift.take(now) {
            drop(shift);
            let _ = catch_unwind(AssertUnwindSafe(move || {
                if now < ticket.poll.deadline {
                    work(&ticket);
                }
            }));
            shift = lock(shared);
            shift.lanes[lane].due = None;
        } else {
            shift.resting.push(own.clone());
            drop(shift);
            thread::park();
            shift = lock(shared);
            // Parking can also end for no reason.
            shift.resting.retain(|other| other.id() != own.id());
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let mut shift = lock(&self.0);
        shift.is_over = true;
        shift.resting.iter().for_each(Thread::unpark);
    }
}
