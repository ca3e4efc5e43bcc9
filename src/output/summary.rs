//! The node in a few typed facts, for views that people read.

use std::collections::BTreeSet;

use crate::model::{Backend, CounterStatus, Event, Gpu, PciAddress, Presence, Readings, SourceStatus, Text, Verdict};

const EVENTS_SHOWN: usize = 20;

pub struct NodeSummary {
    pub is_simulated: bool,
    pub gpus: Vec<GpuSummary>,
    pub why_no_gpus: Option<Text>,
    /// Expected GPUs that are not among `gpus`, since they were never seen.
    pub gpus_never_seen: usize,
    /// The newest first.
    pub events: Vec<Event>,
    pub sources: Vec<SourceStatus>,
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
            events: readings.events.iter().rev().take(EVENTS_SHOWN).cloned().collect(),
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
            vram: Share { used: reading.memory_used.get("vram"), limit: reading.memory_size.get("vram") },
            owners: gpu
                .workloads
                .iter()
                .flat_map(|workloads| &workloads.listed)
                .map(|each| each.owner.name(&each.job))
                .collect(),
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
