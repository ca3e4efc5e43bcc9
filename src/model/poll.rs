//! Everything that one poll found, joined with what the node's state knows.

use std::{
    collections::{BTreeSet, VecDeque},
    sync::Arc,
    time::Duration,
};

use super::{
    Accounts, Backend, CounterReading, ErrorRecord, Event, EventCounts, Fault, Findings, GpuReading, Identity,
    NicHealth, NodePower, Outage, PciAddress, Presence, RecentEvents, Text, Verdict, Workloads,
};

#[derive(Clone, Copy, PartialEq)]
pub enum Lifetime {
    /// Counters are the hardware's own figures.
    OnePoll,
    /// Counters are running totals.
    Server,
}

#[derive(Clone, Debug, Default)]
pub struct Readings {
    pub gpus: Vec<Gpu>,
    pub why_no_gpus: Option<Text>,
    /// Absent on a node that is not known to have or need a GPU.
    pub gpu_count: Option<GpuCount>,
    /// GPUs that are gone on purpose: forgotten, or given to another driver.
    pub released: BTreeSet<PciAddress>,
    /// The oldest first.
    pub events: Arc<VecDeque<Event>>,
    /// Of the events that name no GPU. Absent on a node without GPUs.
    pub event_counts: Option<EventCounts>,
    pub recent_events: Vec<RecentEvents>,
    /// Those that last, or have just ended.
    pub outages: Vec<Outage>,
    /// The RDMA cards that have a trouble.
    pub troubled_nics: Vec<NicHealth>,
    /// A saved history exists that could not be read.
    pub lacks_history: bool,
    /// A damaged state file has cost something that a verdict may rest on.
    pub has_lost_history: bool,
    /// By `--devices`.
    pub gpus_left_out: usize,
    /// Devices on the bus that do not say whether they are GPUs.
    pub unidentified: Vec<PciAddress>,
    pub found: Findings,
    pub sources: Vec<SourceStatus>,
    pub faults: Vec<Fault>,
    pub simulated: bool,
    pub host_name: Text,
}

impl Readings {
    /// `None` if the source is not in use.
    pub fn source(&self, name: &str) -> Option<&SourceStatus> {
        self.sources.iter().find(|source| source.name == name)
    }

    pub fn node_power(&self) -> NodePower {
        let mut all = self.gpus.iter().flat_map(|gpu| &gpu.reading).map(|reading| reading.node_power);
        all.find(|power| power.drawn.or(power.limit).is_some()).unwrap_or_default()
    }

    pub fn gpus_never_seen(&self) -> usize {
        self.gpu_count.map_or(0, |count| count.expected - self.gpus.len())
    }

    pub fn has_listed_gpus(&self) -> bool {
        self.source("sysfs").is_some_and(|list| list.up)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct GpuCount {
    pub expected: usize,
    pub missing: usize,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct PushCounts {
    pub all: u64,
    pub failed: u64,
    /// Absent unless events are pushed.
    pub lost_events: Option<u64>,
}

#[derive(Clone, Debug, Default)]
pub struct Gpu {
    pub number: u16,
    pub address: PciAddress,
    /// The index of its first partition, over all the node's GPUs and partitions in PCI order, as amd-smi counts.
    pub first_index: u16,
    pub presence: Presence,
    pub is_resetting: bool,
    /// Outlives a failed poll, so that a GPU that is down can still be named.
    pub identity: Option<Arc<Identity>>,
    pub backend: Backend,
    /// Absent if the GPU missed its deadline or the driver does not have it.
    pub reading: Option<Arc<GpuReading>>,
    /// Absent unless its node has a power limit of its own.
    pub is_at_node_limit: Option<bool>,
    /// Absent while hardware counters are off.
    pub counters: Option<Arc<CounterReading>>,
    pub workloads: Option<Arc<Workloads>>,
    pub accounts: Accounts,
    /// The names of its nearest RDMA cards.
    pub nics: Vec<Text>,
    /// Absent while it is unknown.
    pub health: Option<Verdict>,
    /// The problems that it shows, and that have yet to last long enough to count.
    pub suspicions: Vec<&'static str>,
    pub event_counts: EventCounts,
    /// From debugfs, or else from the kernel log. The oldest first.
    pub error_records: Arc<[ErrorRecord]>,
}

impl Gpu {
    pub fn is_up(&self) -> bool {
        self.reading.as_ref().is_some_and(|reading| !reading.refused)
    }

    pub fn is_asleep(&self) -> bool {
        self.reading.as_ref().is_some_and(|reading| reading.suspended == Some(true))
    }
}

/// What sources may know of a GPU that `--devices` chooses and the driver has.
#[derive(Clone, Copy)]
pub struct ChosenGpu {
    pub address: PciAddress,
    pub is_identified: bool,
    /// Its last read gave values, and none hangs now.
    pub answers: bool,
    /// A pod or job may be paying for it.
    pub may_have_job: bool,
}

#[derive(Clone, Debug)]
pub struct SourceStatus {
    pub name: &'static str,
    pub up: bool,
    /// Absent if the source did not answer.
    pub duration: Option<Duration>,
    /// For people, such as the library that is loaded.
    pub detail: Option<Text>,
}
