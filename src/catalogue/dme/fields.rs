//! DME's fields, one row each. All are gauges, as they are there.

use std::sync::LazyLock;

use smol_str::format_smolstr;

use super::{
    processor::Processor,
    profiler::{self, Scaling},
    values::{
        Era, Out, afids, clocks, engines, era, errors, hbm, is_present_power, occupancy, pcie_count, scaled, throttled,
        unsplit_busy, xgmi,
    },
};
use crate::model::{Accumulator, Counted, EccCounts, GpuReading, Group, Text};

const MIB: f64 = 1_048_576.0;

pub struct Field {
    /// Without the prefix.
    pub name: Text,
    /// Also its help text.
    pub unit: &'static str,
    pub group: Option<Group>,
    /// Our own metric for the same, if there is one.
    pub ours: Text,
    values: Values,
}

#[derive(Clone, Copy)]
enum Values {
    /// The number of processors.
    Node,
    One(fn(&Processor) -> Option<f64>),
    /// Of the whole GPU.
    Whole(fn(&GpuReading) -> Option<f64>),
    Many(fn(&Processor, Out)),
    Memory(&'static str, fn([Option<f64>; 2]) -> Option<f64>),
    /// Of one block, or of all.
    Errors(Option<&'static str>, fn(&EccCounts) -> Option<u64>),
    Throttled(Counted, &'static str, fn(&Accumulator) -> Option<f64>),
    Profiled(&'static str, Scaling),
}

/// The labels that only some fields have.
pub const OWN_LABELS: &[&str] = &[
    "hbm_index",
    "vcn_index",
    "jpeg_index",
    "xcc_index",
    "link_index",
    "clock_index",
    "clock_type",
    "process_id",
    "severity",
    "afid_index",
];

/// Name, unit, our metric, and values.
type Row = (&'static str, &'static str, &'static str, Values);

#[rustfmt::skip]
const ROWS: &[(Option<Group>, &[Row])] = {
    use Values::*;
    &[
        (None, &[("gpu_nodes_total", "GPUs and partitions", "count(amd_gpu_up)", Node)]),
        (Some(Group::Health), &[
            ("gpu_health", "1 if healthy", "amd_gpu_healthy", One(|of| Some(of.gpu.health.as_ref()?.is_fit().into()))),
        ]),
        (Some(Group::Events), &[
            ("gpu_afid_errors", "The AFIDs of the newest error record", "amd_gpu_events_total", Many(afids)),
        ]),
        (Some(Group::Power), &[
            ("gpu_package_power", "Watts", "amd_gpu_power_watts", One(|of| of.whole()?.power.filter(|_| is_present_power(of)))),
            ("gpu_average_package_power", "Watts", "amd_gpu_power_watts", One(|of| of.whole()?.power.filter(|_| !is_present_power(of)))),
            ("gpu_power_usage", "Watts", "amd_gpu_power_watts", Whole(|gpu| gpu.power)),
            ("gpu_energy_consumed", "Microjoules", "amd_gpu_energy_joules_total", Whole(|gpu| Some((gpu.totals(Counted::Energy).next()?.1 * 1e6).round()))),
            ("gpu_voltage", "Millivolts", r#"amd_gpu_voltage_volts{rail="soc"}"#, Whole(|gpu| scaled(&gpu.voltages, "soc", 1e3))),
            ("gpu_gfx_voltage", "Millivolts", r#"amd_gpu_voltage_volts{rail="gfx"}"#, Whole(|gpu| scaled(&gpu.voltages, "gfx", 1e3))),
            ("gpu_memory_voltage", "Millivolts", r#"amd_gpu_voltage_volts{rail="memory"}"#, Whole(|gpu| scaled(&gpu.voltages, "memory", 1e3))),
        ]),
        (Some(Group::Temp), &[
            ("gpu_edge_temperature", "Degrees Celsius", r#"amd_gpu_temperature_celsius{sensor="edge"}"#, Whole(|gpu| Some(gpu.temperatures.get("edge")?.trunc()))),
            ("gpu_junction_temperature", "Degrees Celsius", r#"amd_gpu_temperature_celsius{sensor="junction"}"#, Whole(|gpu| Some(gpu.temperatures.get("junction")?.trunc()))),
            ("gpu_memory_temperature", "Degrees Celsius", r#"amd_gpu_temperature_celsius{sensor="memory"}"#, Whole(|gpu| Some(gpu.temperatures.get("memory")?.trunc()))),
            ("gpu_hbm_temperature", "Degrees Celsius", r#"amd_gpu_temperature_celsius{sensor="hbm"}"#, Many(hbm)),
        ]),
        (Some(Group::Busy), &[
            ("gpu_gfx_activity", "Percent", r#"amd_gpu_busy_ratio{block="gfx"}"#, One(|of| unsplit_busy(of, "gfx"))),
            ("gpu_umc_activity", "Percent", r#"amd_gpu_busy_ratio{block="umc"}"#, One(|of| unsplit_busy(of, "umc"))),
            ("gpu_gfx_busy_instantaneous", "Percent", r#"amd_gpu_engine_busy_ratio{block="gfx"}"#, Many(|of, out| engines(of, "gfx", Era::PerPartition, "xcc_index", out))),
        ]),
        (Some(Group::VcnActivity), &[
            ("gpu_mma_activity", "Percent", r#"amd_gpu_engine_busy_ratio{block="vcn"}"#, Whole(|gpu| scaled(&gpu.engine_busy, "vcn", 100.0).filter(|_| era(gpu) == Era::Single))),
            ("gpu_vcn_activity", "Percent", r#"amd_gpu_engine_busy_ratio{block="vcn"}"#, Many(|of, out| engines(of, "vcn", Era::PerGpu, "vcn_index", out))),
            ("gpu_vcn_busy_instantaneous", "Percent", r#"amd_gpu_engine_busy_ratio{block="vcn"}"#, Many(|of, out| engines(of, "vcn", Era::PerPartition, "xcc_index", out))),
        ]),
        (Some(Group::JpegActivity), &[
            ("gpu_jpeg_activity", "Percent", r#"amd_gpu_engine_busy_ratio{block="jpeg"}"#, Many(|of, out| engines(of, "jpeg", Era::PerGpu, "jpeg_index", out))),
            ("gpu_jpeg_busy_instantaneous", "Percent", r#"amd_gpu_engine_busy_ratio{block="jpeg"}"#, Many(|of, out| engines(of, "jpeg", Era::PerPartition, "xcc_index", out))),
        ]),
        (Some(Group::Clock), &[
            ("gpu_clock", "Megahertz", "amd_gpu_clock_hertz", Many(|of, out| clocks(of, false, out))),
            ("gpu_max_clock", "Megahertz", "amd_gpu_clock_max_hertz", Many(|of, out| clocks(of, true, out))),
        ]),
        (Some(Group::MemUsage), &[
            ("gpu_total_vram", "Mebibytes", r#"amd_gpu_memory_size_bytes{pool="vram"}"#, Memory("vram", |[size, _]| size)),
            ("gpu_used_vram", "Mebibytes", r#"amd_gpu_memory_used_bytes{pool="vram"}"#, Memory("vram", |[_, used]| used)),
            ("gpu_free_vram", "Mebibytes", "", Memory("vram", |[size, used]| Some((size? - used?).max(0.0)))),
            ("gpu_total_gtt", "Mebibytes", r#"amd_gpu_memory_size_bytes{pool="gtt"}"#, Memory("gtt", |[size, _]| size)),
            ("gpu_used_gtt", "Mebibytes", r#"amd_gpu_memory_used_bytes{pool="gtt"}"#, Memory("gtt", |[_, used]| used)),
            ("gpu_free_gtt", "Mebibytes", "", Memory("gtt", |[size, used]| Some((size? - used?).max(0.0)))),
            ("gpu_vram_max_bandwidth", "Gigabytes a second", "", Whole(|gpu| Some(gpu.max_memory_bandwidth? / 1e9))),
        ]),
        (Some(Group::Pcie), &[
            ("pcie_speed", "Gigatransfers a second", "amd_gpu_pcie_link_speed_transfers_per_second", Whole(|gpu| Some((gpu.pcie_speed? / 1e9).floor()))),
            ("pcie_max_speed", "Gigatransfers a second", "amd_gpu_pcie_link_max_speed_transfers_per_second", Whole(|gpu| Some((gpu.max_pcie_speed? / 1e9).floor()))),
            ("pcie_bandwidth", "The firmware's figure", "", Whole(|gpu| gpu.pcie_traffic)),
            ("pcie_bidirectional_bandwidth", "The firmware's running sum", "", Whole(|gpu| gpu.pcie_traffic_sum)),
            ("pcie_replay_count", "Events", "amd_gpu_pcie_replays_total", Whole(|gpu| pcie_count(gpu, Counted::PcieReplays, ""))),
            ("pcie_replay_rollover_count", "Events", "amd_gpu_pcie_replay_rollovers_total", Whole(|gpu| pcie_count(gpu, Counted::PcieReplayRollovers, ""))),
            ("pcie_recovery_count", "Events", r#"amd_gpu_pcie_recoveries_total{end="local"}"#, Whole(|gpu| pcie_count(gpu, Counted::PcieRecoveries, "local"))),
            ("pcie_nack_sent_count", "Events", r#"amd_gpu_pcie_naks_total{direction="sent"}"#, Whole(|gpu| pcie_count(gpu, Counted::PcieNaks, "sent"))),
            ("pcie_nack_received_count", "Events", r#"amd_gpu_pcie_naks_total{direction="received"}"#, Whole(|gpu| pcie_count(gpu, Counted::PcieNaks, "received"))),
        ]),
        (Some(Group::Xgmi), &[
            ("gpu_xgmi_link_rx", "Kibibytes", r#"amd_gpu_xgmi_bytes_total{direction="read"}"#, Many(|of, out| xgmi(of, "read", out))),
            ("gpu_xgmi_link_tx", "Kibibytes", r#"amd_gpu_xgmi_bytes_total{direction="write"}"#, Many(|of, out| xgmi(of, "write", out))),
        ]),
        (Some(Group::Throttle), &[
            ("gpu_violation_current_accumulated_counter", "Firmware cycles", "", Whole(|gpu| Some(gpu.clock.cycles? as f64))),
        ]),
        (Some(Group::Workload), &[
            ("gpu_process_cu_occupancy", "Compute units", "amd_gpu_workload_compute_units", Many(occupancy)),
        ]),
    ]
};

/// DME's name for each block, and the driver's.
#[rustfmt::skip]
pub const ECC_BLOCKS: &[(&str, &str)] = &[
    ("sdma", "sdma"), ("gfx", "gfx"), ("mmhub", "mmhub"), ("athub", "athub"), ("bif", "pcie_bif"), ("hdp", "hdp"),
    ("xgmi_wafl", "xgmi_wafl"), ("df", "df"), ("smn", "smn"), ("sem", "sem"), ("mp0", "mp0"), ("mp1", "mp1"),
    ("fuse", "fuse"), ("umc", "umc"), ("mca", "mca"), ("vcn", "vcn"), ("jpeg", "jpeg"), ("ih", "ih"), ("mpio", "mpio"),
];

type Severity = (&'static str, &'static str, fn(&EccCounts) -> Option<u64>);

const SEVERITIES: [Severity; 3] = [
    ("correct", "correctable", |counts| Some(counts.correctable)),
    ("uncorrect", "uncorrectable", |counts| Some(counts.uncorrectable)),
    ("deferred", "deferred", |counts| counts.deferred),
];

const VIOLATIONS: &[(&str, Counted, &str)] = &[
    ("processor_hot_residency", Counted::Throttled, "prochot"),
    ("ppt_residency", Counted::Throttled, "power"),
    ("socket_thermal_residency", Counted::Throttled, "thermal"),
    ("vr_thermal_residency", Counted::Throttled, "vr_thermal"),
    ("hbm_thermal_residency", Counted::Throttled, "memory_thermal"),
    ("gfx_clock_below_host_limit_power", Counted::EngineThrottled, "power"),
    ("gfx_clock_below_host_limit_thermal", Counted::EngineThrottled, "thermal"),
];

pub static FIELDS: LazyLock<Vec<Field>> = LazyLock::new(|| {
    let mut fields = Vec::new();
    let mut add = |group, name: Text, unit, ours: Text, values| fields.push(Field { name, unit, group, ours, values });
    for &(group, rows) in ROWS {
        for &(name, unit, ours, values) in rows {
            add(group, name.into(), unit, ours.into(), values);
        }
    }
    for (word, severity, count) in SEVERITIES {
        let ours = format_smolstr!(r#"sum without (block) (amd_gpu_ecc_errors_total{{severity="{severity}"}})"#);
        add(Some(Group::Ecc), format_smolstr!("gpu_ecc_{word}_total"), "Errors", ours, Values::Errors(None, count));
        for &(name, block) in ECC_BLOCKS {
            let ours = format_smolstr!(r#"amd_gpu_ecc_errors_total{{severity="{severity}",block="{block}"}}"#);
            add(
                Some(Group::Ecc),
                format_smolstr!("gpu_ecc_{word}_{name}"),
                "Errors",
                ours,
                Values::Errors(Some(block), count),
            );
        }
    }
    for &(name, counted, reason) in VIOLATIONS {
        let of_engine = if counted == Counted::EngineThrottled { "engine_" } else { "" };
        let ours = format_smolstr!(r#"amd_gpu_{of_engine}throttled_seconds_total{{reason="{reason}"}}"#);
        let cycles = Values::Throttled(counted, reason, |now| Some(now.count as f64));
        let percent = Values::Throttled(counted, reason, |now| Some(now.recent_percent?.floor()));
        let group = Some(Group::Throttle);
        let rate = format_smolstr!("100 * rate({ours}[1m])");
        add(group, format_smolstr!("gpu_violation_{name}_accumulated"), "Firmware cycles", ours, cycles);
        add(group, format_smolstr!("gpu_violation_{name}_percentage"), "Percent", rate, percent);
    }
    for counter in profiler::EVENTS {
        let name = format_smolstr!("gpu_prof_{}", counter.to_lowercase());
        let values = Values::Profiled(counter, Scaling::PerWindow);
        let ours = format_smolstr!(r#"amd_gpu_pmc_events_total{{counter="{counter}"}}"#);
        add(Some(Group::Counters), name, "Events in a window", ours, values);
    }
    for &(name, counter, scaling, unit) in profiler::DERIVED {
        let ours = format_smolstr!(r#"amd_gpu_pmc_sdk_derived{{counter="{counter}"}}"#);
        add(Some(Group::Counters), format_smolstr!("gpu_prof_{name}"), unit, ours, Values::Profiled(counter, scaling));
    }
    fields
});

impl Field {
    pub fn is_of_node(&self) -> bool {
        matches!(self.values, Values::Node)
    }

    pub fn counters(&self) -> Vec<&'static str> {
        match self.values {
            Values::Profiled(counter, Scaling::Over(other)) => vec![counter, other],
            Values::Profiled(counter, _) => vec![counter],
            _ => Vec::new(),
        }
    }

    pub fn read(&self, of: &Processor, out: Out) {
        let value = match self.values {
            Values::Node => None,
            Values::One(value) => value(of),
            Values::Whole(value) => of.whole().and_then(value),
            Values::Many(values) => return values(of, out),
            Values::Memory(pool, value) => value(of.memory(pool).map(|bytes| Some((bytes? / MIB).floor()))),
            Values::Errors(block, count) => errors(of, block, count),
            Values::Throttled(counted, reason, value) => return throttled(of, counted, reason, value, out),
            Values::Profiled(counter, scaling) => profiler::value(of, counter, scaling),
        };
        if let Some(value) = value {
            out(&[], value);
        }
    }
}
