//! Readers of hardware. Each is a [`Source`], sends typed updates, and knows no metric's name.

pub mod amdsmi;
pub mod counters;
pub mod cpu;
mod epyc;
pub mod events;
pub mod gpu;
mod host_settings;
pub mod list;
mod logged_faults;
pub mod rdma;
pub mod sysfs;
pub mod table;
pub mod workload;

use std::time::{Duration, Instant};

use crate::model::{ChosenGpu, Fault, Group, Groups, PciAddress, Update};

/// One thing to read that may hang by itself. It is never read on two threads at once.
pub trait Source: Send {
    fn describe(&self) -> Description;

    fn read(&mut self, context: &mut dyn Context) -> Status;

    /// What is wrong now. It is asked after each read.
    fn faults(&self) -> Vec<Fault>;
}

#[derive(Clone, Copy)]
pub struct Description {
    /// The value of the label `source`.
    pub name: &'static str,
    /// For people, as in "no readings from the kubelet".
    pub title: &'static str,
    /// It is read for any of these, or always if there are none.
    pub groups: &'static [Group],
    /// A read for any of these can be slow. It covers all groups that are on, so that every scrape can share it.
    pub reads_all_for: &'static [Group],
    pub when: When,
    /// Set on the part of a source that reads one GPU.
    pub gpu: Option<PciAddress>,
    /// The same for any other device, by its name.
    pub card: Option<&'static str>,
}

impl Description {
    pub fn new(name: &'static str, title: &'static str, groups: &'static [Group], when: When) -> Self {
        Self { name, title, groups, reads_all_for: &[], when, gpu: None, card: None }
    }

    pub fn is_part(&self) -> bool {
        self.gpu.is_some() || self.card.is_some()
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum When {
    EachPoll,
    /// In each poll, once the source of this name has been read.
    After(&'static str),
    /// On a thread of its own, at the pace that it asks for. Scrapes take its last report, and wait for no later one.
    Watching {
        longest_silence: Duration,
        /// A server's first scrapes wait for its first report.
        is_awaited: bool,
        /// An exporter that is stopping waits for it to end.
        holds_locks: bool,
    },
}

#[derive(Clone, Copy, PartialEq)]
pub enum Status {
    Working,
    Failing,
    /// This machine has nothing for it to read.
    Unused,
    /// A watcher's last report still holds.
    Unchanged,
}

impl From<bool> for Status {
    fn from(works: bool) -> Self {
        if works { Self::Working } else { Self::Failing }
    }
}

/// What a source may ask and tell during a read.
pub trait Context {
    fn groups(&self) -> Groups;

    /// When this share of the scrape's time will be over. A source that has a fallback gives up on its first choice then.
    fn deadline_at(&self, share: f64) -> Instant;

    fn send(&mut self, update: Update);

    /// For something that several sources use, such as a library, so that its faults count once.
    fn send_faults_of(&mut self, name: &'static str, faults: Vec<Fault>);

    fn chosen_gpus(&self) -> Vec<ChosenGpu>;

    /// For a device that has appeared, and needs a deadline of its own.
    fn add_source(&mut self, source: Box<dyn Source>);

    /// Makes a server read this source after `time`, unless a scrape has by then. That repeats until the next call.
    fn read_again_within(&mut self, time: Duration);

    /// Takes back [`Self::read_again_within`].
    fn read_only_for_scrapes(&mut self);

    /// For a watcher that has heard of something. A server then polls these groups, as a scrape would.
    fn ask_for_poll(&mut self, groups: Groups);

    /// For a watcher. Returns false, and early, if the exporter is stopping.
    fn sleep(&mut self, time: Duration) -> bool;
}
