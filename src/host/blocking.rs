//! A read that may block for ever. It runs on a thread of its own, so that its caller can go on without it.
//!
//! A read that is under way is never started again, so a file that hangs costs one thread and one wait.

use std::{
    sync::mpsc::{self, Receiver, RecvTimeoutError},
    thread::{self, JoinHandle},
    time::Instant,
};

use super::clock;

pub struct Blocking<T> {
    thread_name: &'static str,
    running: Option<Running<T>>,
}

struct Running<T> {
    answer: Receiver<Timed<T>>,
    thread: JoinHandle<()>,
    is_outdated: bool,
}

pub struct Timed<T> {
    pub value: T,
    pub started: Instant,
    pub ended: Instant,
}

impl<T: Send + 'static> Blocking<T> {
    pub fn new(thread_name: &'static str) -> Self {
        Self { thread_name, running: None }
    }

    /// Starts `read` and waits for it until `deadline`. If an earlier read is still under way, takes that one's answer
    /// instead, and does not wait.
    pub fn read(&mut self, deadline: Instant, read: impl FnOnce() -> T + Send + 'static) -> Option<T> {
        let answer = if self.start(read) { self.wait(deadline) } else { self.late_answer() };
        answer.map(|answer| answer.value)
    }

    /// Returns false, and starts nothing, while an earlier read is under way or no thread can be had.
    pub fn start(&mut self, read: impl FnOnce() -> T + Send + 'static) -> bool {
        if self.is_running() {
            return false;
        }
        let (reply, answer) = mpsc::sync_channel(1);
        let spawned = thread::Builder::new().name(self.thread_name.into()).spawn(move || {
            let started = clock::instant();
            let value = read();
            let _ = reply.send(Timed { value, started, ended: clock::instant() });
        });
        self.running = spawned.ok().map(|thread| Running { answer, thread, is_outdated: false });
        self.is_running()
    }

    /// Gives the answer once. A read that has not ended by `deadline` runs on, and can be waited for again.
    pub fn wait(&mut self, deadline: Instant) -> Option<Timed<T>> {
        let time_left = deadline.saturating_duration_since(Instant::now());
        let answer = self.running.as_ref()?.answer.recv_timeout(time_left);
        if matches!(answer, Err(RecvTimeoutError::Timeout)) {
            return None;
        }
        let ended = self.running.take()?;
        let _ = ended.thread.join();
        answer.ok().filter(|_| !ended.is_outdated)
    }

    /// The answer of a read that has ended since it was last waited for.
    pub fn late_answer(&mut self) -> Option<Timed<T>> {
        self.wait(Instant::now())
    }

    /// True until a wait has seen the read end.
    pub fn is_running(&self) -> bool {
        self.running.is_some()
    }

    /// Drops the answer of the read that is under way, since what it reads has changed.
    pub fn outdate(&mut self) {
        if let Some(running) = &mut self.running {
            running.is_outdated = true;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_read_that_hangs_is_not_started_again_and_its_answer_counts_unless_it_is_outdated() {
        let far_off = Instant::now() + Duration::from_secs(60);
        for is_outdated in [false, true] {
            let mut blocking = Blocking::new("test");
            let (release, released) = mpsc::channel();
            assert_eq!(blocking.read(Instant::now(), move || released.recv().unwrap()), None);
            assert_eq!(blocking.read(far_off, || "second"), None);
            if is_outdated {
                blocking.outdate();
            }
            release.send("first").unwrap();
            assert_eq!(blocking.wait(far_off).map(|answer| answer.value), (!is_outdated).then_some("first"));
            assert_eq!(blocking.read(far_off, || "third"), Some("third"));
        }
    }
}
