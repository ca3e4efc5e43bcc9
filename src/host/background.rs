//! A read that may block for long, on a thread of its own, so that its caller can go on without it.

use std::{
    sync::mpsc::{self, Receiver, RecvTimeoutError},
    thread::{self, JoinHandle},
    time::Instant,
};

pub struct Background<T> {
    running: Option<(Receiver<T>, JoinHandle<()>)>,
}

impl<T> Default for Background<T> {
    fn default() -> Self {
        Self { running: None }
    }
}

impl<T: Send + 'static> Background<T> {
    /// `name` is the thread's. If it cannot start, nothing is running.
    pub fn start(name: &str, read: impl FnOnce() -> T + Send + 'static) -> Self {
        let (reply, answer) = mpsc::sync_channel(1);
        let thread = thread::Builder::new().name(name.into()).spawn(move || _ = reply.send(read()));
        Self { running: thread.ok().map(|thread| (answer, thread)) }
    }

    /// True until [`Self::wait`] has seen it end.
    pub fn is_running(&self) -> bool {
        self.running.is_some()
    }

    /// Gives the answer once. A read that has not ended by `deadline` runs on, and can be waited for again.
    pub fn wait(&mut self, deadline: Instant) -> Option<T> {
        let answer = self.running.as_ref()?.0.recv_timeout(deadline.saturating_duration_since(Instant::now()));
        let (_, thread) = self.running.take_if(|_| !matches!(answer, Err(RecvTimeoutError::Timeout)))?;
        let _ = thread.join();
        answer.ok()
    }
}
