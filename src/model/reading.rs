//! One GPU's readings, in base units. What is unknown is `None` or left out of its list.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Backend, ErrorRecord, LinkShortfall, Position, Scale, Text, XgmiPeer};

/// A named piece of a GPU: a block, sensor, rail or pool, and which copy if there are several.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Part {
    pub name: &'static str,
    pub position: Option<Position>,
    /// The compute partition that has this piece to itself, on a split GPU.
    pub partition: Option<Position>,
}

impl Part {
    pub fn named(name: &'static str) -> Self {
        Self { name, ..Self::default() }
    }

    pub fn at(name: &'static str, position: Position) -> Self {
        Self { position: Some(position), ..Self::named(name) }
    }
}

/// Values of one quantity, one for each piece that has it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Parts(pub Vec<(Part, f64)>);

impl Parts {
    pub fn get(&self, name: &str) -> Option<f64> {
        self.0.iter().find(|(part, _)| part.name == name).map(|&(_, value)| value)
    }

    pub fn push(&mut self, part: Part, value: f64) {
        self.0.push((part, value));
    }

    pub fn replace(&mut self, name: &'static str, value: f64) {
        self.0.retain(|(part, _)| part.name != name);
        self.push(Part::named(name), value);
    }

    /// Calls `read` only if `name` has no value yet, so that a second source costs nothing when the first answered.
    pub fn fill(&mut self, name: &'static str, read: impl FnOnce() -> Option<f64>) {
        if self.get(name).is_none() {
            self.0.extend(read().map(|value| (Part::named(name), value)));
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct GpuReading {
    /// Absent if this poll had nothing to ask either back end.
    pub backend: Option<Backend>,
    pub suspended: Option<bool>,
    /// Format and content.
    pub table_revision: Option<(u8, u8)>,
    /// The GPU is awake, yet the driver gave errors in place of its live values: it is in reset, or lost.
    pub refused: bool,
    /// It did so because of a fatal error.
    pub is_fatal: bool,
    /// For how many seconds the firmware's clock has stood still. The state sets it.
    pub still_for: f64,
    pub limits: Limits,
    pub busy: Parts,
    pub engine_busy: Parts,
    pub temperatures: Parts,
    pub power: Option<f64>,
    pub block_power: Parts,
    /// Only one GPU of a node may have it.
    pub node_power: NodePower,
    /// In bytes a second. The firmware's field wraps, so the true rate may be higher.
    pub least_memory_traffic: Parts,
    pub voltages: Parts,
    pub memory_used: Parts,
    pub memory_size: Parts,
    pub max_memory_bandwidth: Option<f64>,
    pub clocks: Parts,
    pub performance_level: Option<Text>,
    pub fan_rpm: Option<f64>,
    pub fan_duty: Option<f64>,
    /// 1 or 0 for each reason.
    pub throttling: Parts,
    /// An APU's counts, whose tick has no stated length.
    pub throttle_ticks: Parts,
    pub ecc: Vec<EccCounts>,
    /// No block that the driver counts is missing from `ecc`, so their sum can be trusted.
    pub ecc_is_whole: bool,
    /// The driver is late with the counts, or refuses some that it has given before.
    pub lacks_ecc: bool,
    pub retired_pages: Parts,
    /// The hive's counts of fatal errors and of poison consumed.
    pub hive_events: Option<[u64; 2]>,
    pub cper: Option<Arc<[ErrorRecord]>>,
    pub pcie_width: Option<f64>,
    pub max_pcie_width: Option<f64>,
    pub narrow_link: Option<LinkShortfall>,
    pub slow_link: Option<LinkShortfall>,
    pub pcie_speed: Option<f64>,
    pub max_pcie_speed: Option<f64>,
    pub pcie_errors: Parts,
    /// As the firmware gives them: AMD's sources disagree on the unit, so only DME's names have them.
    pub pcie_traffic: Option<f64>,
    pub pcie_traffic_sum: Option<f64>,
    pub xgmi_width: Option<f64>,
    pub xgmi_speed: Option<f64>,
    /// A virtual function's links are its host's affair.
    pub xgmi_is_hosts: bool,
    pub xgmi_up: Vec<(Position, bool)>,
    pub xgmi_peers: Vec<XgmiPeer>,
    pub fabric: Option<Fabric>,
    pub accumulators: Vec<Accumulator>,
    pub clock: TableClock,
}

#[derive(Clone, Debug, Default)]
pub struct Limits {
    pub critical_temperatures: Parts,
    pub emergency_temperatures: Parts,
    pub power_cap: Option<f64>,
    pub default_power_cap: Option<f64>,
    pub max_power_cap: Option<f64>,
    /// The highest of each.
    pub clocks: Parts,
    pub fan_rpm: Option<f64>,
}

/// In watts.
#[derive(Clone, Copy, Debug, Default)]
pub struct NodePower {
    pub drawn: Option<f64>,
    pub limit: Option<f64>,
}

/// The UALink fabric between trays, as the driver spells it.
#[derive(Clone, Debug)]
pub struct Fabric {
    pub state: Text,
    pub link_type: Option<Text>,
}

impl NodePower {
    /// The GPUs' own counts of throttling do not show this.
    pub fn is_at_limit(self) -> Option<bool> {
        Some(self.drawn? >= 0.99 * self.limit?)
    }
}

impl EccCounts {
    /// A GPU that sleeps reads as all ones, and the driver adds 0xFFFF errors for each of its channels.
    pub fn is_all_ones(count: u64) -> bool {
        count > 0 && count.is_multiple_of(0xFFFF)
    }
}

impl GpuReading {
    /// Neither a value nor a refusal, as from a GPU whose files are not there.
    pub fn is_blank(&self) -> bool {
        !self.refused && self.suspended != Some(true) && !self.has_live_value() && self.memory_size.0.is_empty()
    }

    /// Leaves out the values that no running GPU can have.
    pub fn drop_impossible(&mut self) {
        let Limits { power_cap, default_power_cap, max_power_cap, .. } = &mut self.limits;
        for power in [&mut self.power, power_cap, default_power_cap, max_power_cap] {
            power.take_if(|watts| !(0.25..=10e3).contains(watts));
        }
        for speed in [&mut self.fan_rpm, &mut self.limits.fan_rpm] {
            speed.take_if(|rpm| *rpm > 30e3);
        }
        for clocks in [&mut self.clocks, &mut self.limits.clocks] {
            clocks.0.retain(|(block, hertz)| *hertz < 10e9 && (block.name != "umc" || *hertz >= 50e6));
        }
        // A count that has gone below zero reads as exabytes.
        for memory in [&mut self.memory_used, &mut self.memory_size] {
            memory.0.retain(|(_, bytes)| *bytes < 1e15);
        }
        self.block_power.0.retain(|(_, watts)| *watts <= 10e3);
        self.temperatures.0.retain(|(_, celsius)| *celsius < 255.0);
        // Only the board's rail comes before the regulators.
        self.voltages.0.retain(|(rail, volts)| *volts < if rail.name == "board" { 65.0 } else { 5.0 });
    }

    /// `None` unless the firmware has stood still for longer than the driver or a host caches its table.
    pub fn frozen_for(&self) -> Option<f64> {
        Some(self.still_for).filter(|&seconds| seconds >= 3.0)
    }

    /// Leaves only what the driver knows without the firmware's table.
    pub fn withhold_firmware_values(&mut self) {
        let Self { backend, suspended, still_for, limits, memory_used, memory_size, .. } = self.clone();
        let Self { ecc, ecc_is_whole, retired_pages, pcie_errors, table_revision, .. } = std::mem::take(self);
        let kept = Self { ecc, ecc_is_whole, retired_pages, pcie_errors, table_revision, ..Self::default() };
        *self = Self { backend, suspended, still_for, limits, memory_used, memory_size, ..kept };
    }

    pub fn has_live_value(&self) -> bool {
        self.power.is_some() || [&self.busy, &self.temperatures, &self.clocks].iter().any(|parts| !parts.0.is_empty())
    }

    pub fn totals(&self, counted: Counted) -> impl Iterator<Item = (&Part, f64)> {
        self.accumulators.iter().filter(move |each| each.counted == counted).map(|each| (&each.part, each.total))
    }
}

/// It is part of the state file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EccCounts {
    pub block: Text,
    pub correctable: u64,
    pub uncorrectable: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deferred: Option<u64>,
}

/// When the accumulators were sampled. It is part of the state file, as is [`Counted`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TableClock {
    /// Seconds since boot, stamped by the driver. It runs on while the firmware is stuck.
    pub driver: Option<f64>,
    /// Seconds since the firmware started.
    pub firmware: Option<f64>,
    /// Firmware cycles: the denominator of the time accumulators.
    pub cycles: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Counted {
    Energy,
    Busy,
    EngineBusy,
    Throttled,
    EngineThrottled,
    PcieReplays,
    PcieReplayRollovers,
    PcieRecoveries,
    PcieNaks,
    XgmiBytes,
}

/// A count kept by the hardware, which may wrap or start again.
#[derive(Clone, Debug)]
pub struct Accumulator {
    pub counted: Counted,
    pub part: Part,
    pub count: u64,
    pub scale: Scale,
    /// In base units. A source sets the hardware's own figure; a server replaces it with its running total.
    pub total: f64,
    /// In a server: by how much it has risen since the last reading, even one before a restart.
    pub rise: f64,
    /// For throttling, in a server: the percentage of the last minute's firmware cycles in which it counted.
    pub recent_percent: Option<f64>,
}

impl Accumulator {
    pub fn new(counted: Counted, part: Part, count: u64, scale: Scale) -> Self {
        Self { counted, part, count, scale, total: count as f64 * scale.step(), rise: 0.0, recent_percent: None }
    }
}
