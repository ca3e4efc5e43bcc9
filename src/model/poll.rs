//! Everything that one poll found.

use std::{sync::Arc, time::Duration};

use super::{
    Backend, CounterReading, CpuReading, GpuReading, Identity, PciAddress, Problem, SocketReading, Text, Workloads,
};

#[derive(Clone, Debug, Default)]
pub struct Readings {
    pub gpus: Vec<Gpu>,
    pub why_no_gpus: Option<Text>,
    pub cpu: Option<Arc<CpuReading>>,
    pub sockets: Vec<SocketReading>,
    pub sources: Vec<SourceStatus>,
    pub simulated: bool,
    /// Absent while OTLP is off.
    pub pushes: Option<PushCounts>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct PushCounts {
    pub all: u64,
    pub failed: u64,
}

#[derive(Clone, Debug)]
pub struct Gpu {
    pub number: u16,
    pub address: PciAddress,
    /// Outlives a failed poll, so that a GPU that is down can still be named.
    pub identity: Option<Arc<Identity>>,
    pub backend: Backend,
    /// Absent if the GPU missed its deadline or has vanished.
    pub reading: Option<Arc<GpuReading>>,
    /// Absent while hardware counters are off.
    pub counters: Option<Arc<CounterReading>>,
    pub workloads: Option<Workloads>,
    /// Absent while its health is unknown, and empty if it is healthy.
    pub problems: Option<Vec<Problem>>,
}

impl Gpu {
    pub fn is_up(&self) -> bool {
        self.reading.as_ref().is_some_and(|reading| !reading.refused)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct SourceStatus {
    pub name: &'static str,
    pub up: bool,
    /// Absent if the source did not answer.
    pub duration: Option<Duration>,
}
