//! One GPU in the summary, with its partitions and owners.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use serde::{Deserialize, Serialize};

use crate::model::{
    Action, Check, Counted, Gpu, GpuReading, Outage, Partition, PciAddress, Presence, Symptom, Text, Verdict, Workload,
};

/// What is unknown is `None`.
#[derive(Serialize, Deserialize)]
pub struct GpuSummary {
    pub device: u16,
    pub pci_address: PciAddress,
    pub product_name: Option<Text>,
    pub serial: Option<Text>,
    pub state: GpuState,
    pub health: Option<HealthSummary>,
    /// The checks that fail now, and make it unfit if that lasts.
    #[serde(default)]
    pub suspicions: Vec<Text>,
    /// Since when it has been unfit and has needed a person, in Unix seconds.
    #[serde(default)]
    pub unfit_since: Option<u64>,
    pub busy_ratio: Option<f64>,
    /// The graphics clock, as the mean of its XCCs.
    #[serde(default)]
    pub clock_hertz: Option<f64>,
    /// Why it is throttled at this moment. Most Instincts do not say, and only count the time.
    #[serde(default)]
    pub throttled_by: Option<Vec<Text>>,
    /// By reason, the share of about the last minute for which it was throttled. Only a GPU that counts the time has it.
    #[serde(default)]
    pub throttled_ratios: Option<BTreeMap<Text, f64>>,
    /// The hottest spot if the GPU has a sensor there, or else the edge.
    pub temperature: Option<Temperature>,
    pub power_watts: Share,
    /// VRAM, with GTT if the GPU shares the host's memory.
    pub memory_bytes: Share,
    /// Set if `memory_bytes` is their sum. A program can run out of one while the other is empty.
    pub shared_pools: Option<SharedPools>,
    /// Each once, however many partitions it holds. Those with the most memory come first.
    pub owners: Option<Vec<OwnerSummary>>,
    pub owners_omitted: usize,
    /// Empty unless the GPU is split.
    pub partitions: Vec<PartitionSummary>,
    /// The names of the nearest ones.
    pub network_cards: Vec<Text>,
    /// The statuses of its hardware counters.
    pub counters: BTreeSet<Text>,
    pub backend: Text,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GpuState {
    Up,
    Asleep,
    NotAnswering,
    NoDriver,
    LeftBus,
    /// A later release's.
    #[serde(other)]
    Other,
}

/// In each list, the symptom that calls for the gravest action is first.
#[derive(Serialize, Deserialize)]
pub struct HealthSummary {
    pub problems: Vec<SymptomSummary>,
    pub warnings: Vec<SymptomSummary>,
    pub action: Option<Text>,
}

#[derive(Serialize, Deserialize)]
pub struct SymptomSummary {
    pub check: Text,
    pub seen: Text,
    pub remedy: Text,
}

#[derive(Serialize, Deserialize)]
pub struct Temperature {
    pub sensor: Text,
    pub celsius: f64,
}

#[derive(Serialize, Deserialize)]
pub struct Share {
    pub used: Option<f64>,
    pub limit: Option<f64>,
}

#[derive(Serialize, Deserialize)]
pub struct SharedPools {
    pub vram_bytes: Share,
    pub gtt_bytes: Share,
}

#[derive(Serialize, Deserialize)]
pub struct PartitionSummary {
    pub partition: u16,
    pub owners: Option<Vec<OwnerSummary>>,
}

#[derive(Serialize, Deserialize)]
pub struct OwnerSummary {
    /// For people, such as `job 4711 of ada`.
    pub name: String,
    pub kind: Text,
    pub namespace: Option<Text>,
    pub pod: Option<Text>,
    pub job_id: Option<Text>,
    pub job_user: Option<Text>,
    pub programs: BTreeSet<Text>,
    pub memory_bytes: Option<u64>,
}

impl GpuSummary {
    pub fn new(gpu: &Gpu, outages: &[Outage]) -> Self {
        let is_unfit =
            gpu.health.as_ref().is_some_and(|verdict| !verdict.is_fit() && verdict.action != Some(Action::Wait));
        let own_outages = outages.iter().filter(|outage| is_unfit && outage.gpu == gpu.address);
        let reading = gpu.reading.clone().unwrap_or_default();
        let identity = gpu.identity.clone().unwrap_or_default();
        let shares_host_memory = identity.chip().shares_host_memory();
        let pools = SharedPools { vram_bytes: pool(&reading, "vram"), gtt_bytes: pool(&reading, "gtt") };
        let statuses = gpu.counters.iter().flat_map(|counters| &counters.counts).flat_map(|counts| &counts.statuses);
        let listed = gpu.workloads.as_ref().map(|workloads| &workloads.listed);
        let partition = |&Partition { position, .. }: &Partition| {
            // A scheduler that names only the GPU has given all of its partitions.
            let is_here = |workload: &&Workload| workload.partition.is_none_or(|own| own == position);
            let owners = listed.map(|listed| owners(listed.iter().filter(is_here), shares_host_memory));
            PartitionSummary { partition: position.index, owners }
        };
        Self {
            device: gpu.number,
            pci_address: gpu.address,
            product_name: identity.product_name.clone(),
            serial: identity.serial.clone(),
            state: GpuState::of(gpu),
            health: gpu.health.as_ref().map(HealthSummary::new),
            suspicions: gpu.suspicions.iter().filter(|_| gpu.is_up()).map(|&check| check.into()).collect(),
            unfit_since: own_outages.map(|outage| outage.unix_seconds).max(),
            busy_ratio: reading.busy.get("gfx"),
            clock_hertz: graphics_clock(&reading),
            throttled_by: throttled_by(gpu, &reading),
            throttled_ratios: throttled_ratios(&reading),
            temperature: temperature(&reading),
            power_watts: Share { used: reading.power, limit: reading.limits.power_cap },
            memory_bytes: if shares_host_memory { pools.sum() } else { pool(&reading, "vram") },
            shared_pools: shares_host_memory.then_some(pools),
            owners: listed.map(|listed| owners(listed.iter(), shares_host_memory)),
            owners_omitted: gpu.workloads.as_ref().map_or(0, |workloads| workloads.omitted),
            partitions: identity.partitions.iter().map(partition).collect(),
            network_cards: gpu.nics.clone(),
            counters: statuses.map(|status| status.name().into()).collect(),
            backend: gpu.backend.name().into(),
        }
    }
}

fn pool(reading: &GpuReading, name: &str) -> Share {
    Share { used: reading.memory_used.get(name), limit: reading.memory_size.get(name) }
}

fn graphics_clock(reading: &GpuReading) -> Option<f64> {
    let clocks: Vec<f64> =
        reading.clocks.0.iter().filter(|(part, _)| part.name == "gfx").map(|&(_, hertz)| hertz).collect();
    (!clocks.is_empty()).then(|| clocks.iter().sum::<f64>() / clocks.len() as f64)
}

fn throttled_by(gpu: &Gpu, reading: &GpuReading) -> Option<Vec<Text>> {
    let active = reading.throttling.0.iter().filter(|&&(_, value)| value > 0.0);
    let mut reasons: Vec<Text> = active.map(|(reason, _)| reason.name.into()).collect();
    if gpu.is_at_node_limit == Some(true) {
        reasons.push("node_power".into());
    }
    (!reasons.is_empty() || !reading.throttling.0.is_empty()).then_some(reasons)
}

fn throttled_ratios(reading: &GpuReading) -> Option<BTreeMap<Text, f64>> {
    let reasons = reading.accumulators.iter().filter(|each| each.counted == Counted::Throttled);
    let ratios: BTreeMap<_, _> =
        reasons.filter_map(|each| Some((each.part.name.into(), each.recent_percent? / 100.0))).collect();
    (!ratios.is_empty()).then_some(ratios)
}

fn temperature(reading: &GpuReading) -> Option<Temperature> {
    let of_sensor =
        |sensor: &str| Some(Temperature { sensor: sensor.into(), celsius: reading.temperatures.get(sensor)? });
    of_sensor("junction").or_else(|| of_sensor("edge"))
}

fn owners<'a>(workloads: impl Iterator<Item = &'a Workload>, counts_gtt: bool) -> Vec<OwnerSummary> {
    let mut by_name = BTreeMap::new();
    for workload in workloads {
        // The programs of one login session are told apart.
        let key = (workload.owner.name(&workload.job), workload.owner.without_process().program);
        let owner = by_name.entry(key).or_insert_with(|| OwnerSummary::new(workload));
        let gtt_bytes = workload.usage.gtt_bytes.filter(|_| counts_gtt);
        let known = [owner.memory_bytes, workload.usage.vram_bytes, gtt_bytes].into_iter().flatten();
        owner.memory_bytes = known.reduce(u64::saturating_add);
        owner.programs.extend(workload.usage.programs.iter().cloned());
    }
    let mut owners: Vec<_> = by_name.into_values().collect();
    owners.sort_by_key(|owner| Reverse(owner.memory_bytes));
    owners
}

impl OwnerSummary {
    fn new(Workload { owner, job, .. }: &Workload) -> Self {
        Self {
            name: owner.name(job),
            kind: owner.kind().into(),
            namespace: owner.pod.as_ref().map(|pod| pod.namespace.clone()),
            pod: owner.pod.as_ref().map(|pod| pod.name.clone()),
            job_id: owner.job_id.clone(),
            job_user: job.user.clone(),
            programs: BTreeSet::new(),
            memory_bytes: None,
        }
    }
}

impl SharedPools {
    fn sum(&self) -> Share {
        let add = |vram: Option<f64>, gtt: Option<f64>| Some(vram? + gtt?);
        Share {
            used: add(self.vram_bytes.used, self.gtt_bytes.used),
            limit: add(self.vram_bytes.limit, self.gtt_bytes.limit),
        }
    }
}

impl HealthSummary {
    fn new(verdict: &Verdict) -> Self {
        let summarise = |Symptom { check, seen }: &Symptom| SymptomSummary::new(check, seen);
        let with_next_step =
            |problem| SymptomSummary { remedy: verdict.next_step.unwrap_or_default().into(), ..summarise(problem) };
        Self {
            problems: verdict.problems.iter().map(with_next_step).collect(),
            warnings: verdict.warnings.iter().map(summarise).collect(),
            action: verdict.action.map(|action| action.name().into()),
        }
    }
}

impl SymptomSummary {
    pub(super) fn new(check: &str, seen: &str) -> Self {
        let remedy = Check::named(check).map(|row| row.remedy).unwrap_or_default();
        Self { check: check.into(), seen: seen.into(), remedy: remedy.into() }
    }
}

impl GpuState {
    pub fn of(gpu: &Gpu) -> Self {
        match gpu.presence {
            Presence::NoDriver | Presence::LostDriver => Self::NoDriver,
            Presence::LeftBus => Self::LeftBus,
            _ if !gpu.is_up() => Self::NotAnswering,
            _ if gpu.is_asleep() => Self::Asleep,
            _ => Self::Up,
        }
    }

    pub fn answers(self) -> bool {
        matches!(self, Self::Up | Self::Asleep)
    }

    pub fn words(self) -> &'static str {
        match self {
            Self::Up => "up",
            Self::Asleep => "asleep",
            Self::NotAnswering => "not answering",
            Self::NoDriver => "has no driver",
            Self::LeftBus => "has left the bus",
            Self::Other => "in an unknown state",
        }
    }
}
