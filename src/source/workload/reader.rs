//! Reading processes' files on another thread. A process that is stuck in the driver blocks whoever reads its `fdinfo`,
//! and that must cost only its own figures.

use std::{
    collections::BTreeMap,
    sync::mpsc::{self, Sender},
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use crate::model::Fault;

/// Each keeps a thread. Past this many, no process's figures are read until one answers.
const MOST_BLOCKED: usize = 32;
const SHORTEST_WAIT: Duration = Duration::from_millis(10);

type Task = Box<dyn FnOnce() + Send>;

pub struct Reader {
    /// The thread ends once the sender is dropped and its read has returned.
    worker: Option<(Sender<Task>, JoinHandle<()>)>,
    blocked: BTreeMap<u32, JoinHandle<()>>,
    deadline: Instant,
}

/// The process's files did not answer in time.
pub struct Blocked;

impl Reader {
    pub fn new() -> Self {
        Self { worker: None, blocked: BTreeMap::new(), deadline: Instant::now() }
    }

    /// A read may take half of the time that is left until `deadline`.
    pub fn start_poll(&mut self, deadline: Instant) {
        self.blocked.retain(|_, thread| !thread.is_finished());
        self.deadline = deadline;
    }

    pub fn fault(&self) -> Option<Fault> {
        let cause = format!("the files of process {} do not answer", self.blocked.keys().next()?);
        Some(Fault::new("a process's use is shown only in part", cause).remedy("see dmesg for a GPU that hangs"))
    }

    pub fn read<T: Send + 'static>(
        &mut self,
        pid: u32,
        read: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, Blocked> {
        if self.blocked.len() >= MOST_BLOCKED { Err(Blocked) } else { self.read_owner(pid, read) }
    }

    /// The files that name an owner take no lock of the driver's, so they have threads to spare.
    pub fn read_owner<T: Send + 'static>(
        &mut self,
        pid: u32,
        read: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, Blocked> {
        if self.blocked.contains_key(&pid) || self.blocked.len() >= 2 * MOST_BLOCKED {
            return Err(Blocked);
        }
        let (tasks, thread) = self.worker.take().or_else(start_worker).ok_or(Blocked)?;
        let (reply, answer) = mpsc::sync_channel(1);
        let _ = tasks.send(Box::new(move || _ = reply.send(read())));
        let wait = (self.deadline.saturating_duration_since(Instant::now()) / 2).max(SHORTEST_WAIT);
        let answer = answer.recv_timeout(wait).map_err(|_| Blocked);
        match answer {
            Ok(_) => self.worker = Some((tasks, thread)),
            Err(Blocked) => _ = self.blocked.insert(pid, thread),
        }
        answer
    }
}

fn start_worker() -> Option<(Sender<Task>, JoinHandle<()>)> {
    let (tasks, waiting) = mpsc::channel::<Task>();
    let work = || {
        for task in waiting {
            task();
        }
    };
    let thread = thread::Builder::new().name("processes".into()).spawn(work);
    Some((tasks, thread.ok()?))
}
