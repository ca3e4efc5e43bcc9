//! The shares of the limit on descriptors. Half of it is for files that are held open, and a quarter for clients, so
//! that there is always room to open a file.

use std::{
    fs::File,
    io,
    ops::Deref,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

static HELD: AtomicUsize = AtomicUsize::new(0);

/// About 30 files stay open for each GPU and one for each CPU, and the usual soft limit is 1024.
/// Call before any thread starts: after that, each doubling of the table of descriptors stalls a poll for an RCU period.
pub fn raise_limit() {
    const TABLE: u64 = 4096;
    let maximum = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
    let _ = rustix::io::fcntl_dupfd_cloexec(io::stderr(), maximum.unwrap_or(TABLE).min(TABLE) as i32 - 1);
}

pub fn most_for_clients() -> usize {
    limit() / 4
}

fn limit() -> usize {
    getrlimit(Resource::Nofile).current.map_or(usize::MAX, |limit| limit as usize)
}

/// A file that stays open between polls.
pub struct Held(File);

impl Held {
    /// Closes the file if their share is used up.
    pub fn new(file: File) -> Option<Self> {
        let has_room = HELD.fetch_add(1, Relaxed) < limit() / 2;
        Some(Self(file)).filter(|_| has_room)
    }
}

impl Deref for Held {
    type Target = File;

    fn deref(&self) -> &File {
        &self.0
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        HELD.fetch_sub(1, Relaxed);
    }
}
