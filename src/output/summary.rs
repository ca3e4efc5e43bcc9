//! The node in a few typed facts, for views that people read.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use crate::model::{
    Backend, CounterStatus, Event, Fault, Gpu, POOLS, Parts, PciAddress, Presence, Readings, SourceStatus, Text,
    Verdict,
};

const EVENTS_SHOWN: usize = 20;

pub struct NodeSummary {
    pub host_name: Text,
    pub is_simulated: bool,
    pub gpus: Vec<GpuSummary>,
    pub why_no_gpus: Option<Text>,
    /// Expected GPUs that are not among `gpus`, since they were never seen.
    pub gpus_never_seen: usize,
    /// The newest first.
    pub events: Vec<Event>,
    pub events_omitted: usize,
    pub sources: Vec<SourceStatus>,
    /// The faults that cost readings or owners, and are no one GPU's.
    pub gaps: Vec<Fault>,
}

/// In base units. What is unknown is `None`.
pub struct GpuSummary {
    pub number: u16,
    pub address: PciAddress,
    pub product_name: Option<Text>,
    pub serial: Option<Text>,
    pub state: GpuState,
    pub health: Option<Verdict>,
    pub busy: Option<f64>,
    /// The hottest spot if the GPU has a sensor there, or else the edge.
    pub temperature: Option<(&'static str, f64)>,
    pub power: Share,
    /// VRAM, with GTT if it shares the host's memory.
    pub memory: Share,
    /// VRAM and GTT apart, if `memory` is their sum. A program can run out of one while the other is empty.
    pub shared_pools: Option<[Share; 2]>,
    pub partitions: usize,
    /// Each once, however many partitions it holds. Those with the most memory come first.
    pub owners: Vec<OwnerSummary>,
    pub owners_omitted: usize,
    pub counters: BTreeSet<CounterStatus>,
    pub backend: Backend,
}

#[derive(Default)]
pub struct OwnerSummary {
    pub name: String,
    pub programs: BTreeSet<Text>,
    pub bytes: Option<u64>,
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
        let no_programs = readings.source("processes").is_none().then(|| {
            Fault::note("the programs on each GPU are not shown", "the exporter does not look at processes")
                .remedy("switch on --workload.processes and the group workload, or set the chart's features.processes")
        });
        let gaps = readings.faults.iter().filter(|fault| fault.gpu.is_none()).cloned().chain(no_programs);
        Self {
            host_name: readings.host_name.clone(),
            is_simulated: readings.simulated,
            gpus: readings.gpus.iter().map(GpuSummary::new).collect(),
            why_no_gpus: readings.why_no_gpus.clone(),
            gpus_never_seen: readings.gpu_count.map_or(0, |count| count.expected - readings.gpus.len()),
            events: readings.events.iter().rev().take(EVENTS_SHOWN).cloned().collect(),
            sources: readings.sources.clone(),
            events_omitted: readings.events.len().saturating_sub(EVENTS_SHOWN),
            gaps: gaps.filter(|_| !readings.gpus.is_empty()).collect(),
        }
    }
}

impl GpuSummary {
    pub fn new(gpu: &Gpu) -> Self {
        let reading = gpu.reading.clone().unwrap_or_default();
        let counts = gpu.counters.iter().flat_map(|counters| &counters.counts);
        let shares_host_memory = gpu.identity.as_ref().is_some_and(|identity| identity.chip().shares_host_memory());
        let memory =
            |pools: &Parts| Some(pools.get("vram")? + if shares_host_memory { pools.get("gtt")? } else { 0.0 });
        let of_pool = |pool| Share { used: reading.memory_used.get(pool), limit: reading.memory_size.get(pool) };
        Self {
            number: gpu.number,
            address: gpu.address,
            product_name: gpu.identity.as_ref().and_then(|identity| identity.product_name.clone()),
            serial: gpu.identity.as_ref().and_then(|identity| identity.serial.clone()),
            state: match gpu.presence {
                Presence::NoDriver | Presence::LostDriver => GpuState::NoDriver,
                Presence::LeftBus => GpuState::LeftBus,
                _ if !gpu.is_up() => GpuState::NotAnswering,
                _ if gpu.is_asleep() => GpuState::Asleep,
                _ => GpuState::Up,
            },
            health: gpu.health.clone(),
            busy: reading.busy.get("gfx"),
            temperature: ["junction", "edge"]
                .into_iter()
                .find_map(|name| Some((name, reading.temperatures.get(name)?))),
            power: Share { used: reading.power, limit: reading.limits.power_cap },
            memory: Share { used: memory(&reading.memory_used), limit: memory(&reading.memory_size) },
            shared_pools: shares_host_memory.then(|| POOLS.map(of_pool)),
            partitions: gpu.identity.as_ref().map_or(0, |identity| identity.partitions.len()),
            owners: owners(gpu, shares_host_memory),
            owners_omitted: gpu.workloads.as_ref().map_or(0, |workloads| workloads.omitted),
            counters: counts.flat_map(|counts| counts.statuses.iter().copied()).collect(),
            backend: gpu.backend,
        }
    }
}

fn owners(gpu: &Gpu, counts_gtt: bool) -> Vec<OwnerSummary> {
    let mut by_name = BTreeMap::<_, OwnerSummary>::new();
    for workload in gpu.workloads.iter().flat_map(|workloads| &workloads.listed) {
        let name = workload.owner.name(&workload.job);
        // The programs of one login session are told apart.
        let program = workload.owner.without_process().program;
        let owner = by_name.entry((name.clone(), program)).or_insert(OwnerSummary { name, ..OwnerSummary::default() });
        let pools = [owner.bytes, workload.usage.vram_bytes, workload.usage.gtt_bytes.filter(|_| counts_gtt)];
        owner.bytes = pools.into_iter().flatten().reduce(u64::saturating_add);
        owner.programs.extend(workload.usage.programs.iter().cloned());
    }
    let mut owners = Vec::from_iter(by_name.into_values());
    owners.sort_by_key(|owner| Reverse(owner.bytes));
    owners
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
