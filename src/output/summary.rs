//! The node in a few typed facts, for views that people read.

use std::collections::BTreeSet;

use crate::model::{
    Backend, CounterStatus, Gpu, Owner, PciAddress, Presence, Problem, Readings, SourceStatus, Text, Workload,
};

pub struct NodeSummary {
    pub is_simulated: bool,
    pub gpus: Vec<GpuSummary>,
    pub why_no_gpus: Option<Text>,
    /// Expected GPUs that are not among `gpus`, since they were never seen.
    pub gpus_never_seen: usize,
    pub sources: Vec<SourceStatus>,
}

/// In base units. What is unknown is `None`.
pub struct GpuSummary {
    pub number: u16,
    pub address: PciAddress,
    pub product_name: Option<Text>,
    pub state: GpuState,
    pub problems: Option<Vec<Problem>>,
    pub busy: Option<f64>,
    /// The hottest spot if the GPU has a sensor there, or else the edge.
    pub temperature: Option<(&'static str, f64)>,
    pub power: Share,
    pub vram: Share,
    /// Each once, however many partitions it holds.
    pub owners: BTreeSet<String>,
    pub owners_omitted: usize,
    pub counters: BTreeSet<CounterStatus>,
    pub backend: Backend,
}

#[derive(Clone, Copy, PartialEq)]
pub enum GpuState {
    Up,
    Asleep,
    NotAnswering,
    NoDriver,
    LeftBus,
}

pub struct Share {
    pub used: Option<f64>,
    pub limit: Option<f64>,
}

impl NodeSummary {
    pub fn new(readings: &Readings) -> Self {
        Self {
            is_simulated: readings.simulated,
            gpus: readings.gpus.iter().map(GpuSummary::new).collect(),
            why_no_gpus: readings.why_no_gpus.clone(),
            gpus_never_seen: readings.gpu_count.map_or(0, |count| count.expected - readings.gpus.len()),
            sources: readings.sources.clone(),
        }
    }
}

impl GpuSummary {
    pub fn new(gpu: &Gpu) -> Self {
        let reading = gpu.reading.clone().unwrap_or_default();
        let counts = gpu.counters.iter().flat_map(|counters| &counters.counts);
        Self {
            number: gpu.number,
            address: gpu.address,
            product_name: gpu.identity.as_ref().and_then(|identity| identity.product_name.clone()),
            state: match gpu.presence {
                Presence::NoDriver | Presence::LostDriver => GpuState::NoDriver,
                Presence::LeftBus => GpuState::LeftBus,
                _ if !gpu.is_up() => GpuState::NotAnswering,
                _ if gpu.is_asleep() => GpuState::Asleep,
                _ => GpuState::Up,
            },
            problems: gpu.problems.clone(),
            busy: reading.busy.get("gfx"),
            temperature: ["junction", "edge"]
                .into_iter()
                .find_map(|name| Some((name, reading.temperatures.get(name)?))),
            power: Share { used: reading.power, limit: reading.limits.power_cap },
            vram: Share { used: reading.memory_used.get("vram"), limit: reading.memory_size.get("vram") },
            owners: gpu.workloads.iter().flat_map(|workloads| &workloads.listed).map(owner).collect(),
            owners_omitted: gpu.workloads.as_ref().map_or(0, |workloads| workloads.omitted),
            counters: counts.flat_map(|counts| counts.statuses.iter().copied()).collect(),
            backend: gpu.backend,
        }
    }
}

impl GpuState {
    pub fn words(self) -> &'static str {
        match self {
            Self::Up => "up",
            Self::Asleep => "asleep",
            Self::NotAnswering => "not answering",
            Self::NoDriver => "has no driver",
            Self::LeftBus => "has left the bus",
        }
    }
}

fn owner(Workload { owner, job, .. }: &Workload) -> String {
    let Owner { pod, job_id, container_id, unit, program, .. } = owner;
    let name = match (pod, job_id, &job.user) {
        (Some(pod), ..) => format!("{}/{}", pod.namespace, pod.name),
        (_, Some(job), Some(user)) => format!("{job} of {user}"),
        _ => [job_id, container_id, unit, program].into_iter().find_map(Clone::clone).unwrap_or_default().into(),
    };
    format!("{} {name}", owner.kind())
}
