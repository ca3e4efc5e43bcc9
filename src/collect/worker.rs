//! A thread that owns one source. A read can hang for ever, and then costs that one thread and no more.

use std::{
    io,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, Mutex, mpsc},
    thread,
    time::Instant,
};

use super::lock;

/// More than the polls that can be under way at once.
const QUEUE: usize = 32;

type Job<S> = (Instant, Box<dyn FnOnce(&mut S) + Send>);

pub struct Worker<S> {
    jobs: mpsc::SyncSender<Job<S>>,
    /// The deadline of the job that is running.
    due: Arc<Mutex<Option<Instant>>>,
}

impl<S: Send + 'static> Worker<S> {
    pub fn spawn(name: String, mut source: S) -> io::Result<Self> {
        let (jobs, queue) = mpsc::sync_channel::<Job<S>>(QUEUE);
        let due = Arc::new(Mutex::new(None));
        let worker = Self { jobs, due: due.clone() };
        thread::Builder::new().name(name).spawn(move || {
            for (deadline, job) in queue.iter().filter(|&(deadline, _)| Instant::now() < deadline) {
                *lock(&due) = Some(deadline);
                let _ = catch_unwind(AssertUnwindSafe(|| job(&mut source)));
                *lock(&due) = None;
            }
        })?;
        Ok(worker)
    }

    /// Drops `job` if the thread is stuck in an overdue one, so that nobody waits for it again.
    pub fn submit(&self, deadline: Instant, job: impl FnOnce(&mut S) + Send + 'static) {
        if lock(&self.due).is_none_or(|due| Instant::now() < due) {
            let _ = self.jobs.try_send((deadline, Box::new(job)));
        }
    }
}
