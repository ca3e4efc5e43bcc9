//! Each GPU's temperatures, power, fan, memory and memory errors.

use super::{Metric, Values};
use crate::model::{Counted, Group, Kind, Unit};

pub const METRICS: &[Metric] = &[
    Metric {
        name: "amd_gpu_temperature_celsius",
        kind: Kind::Gauge,
        unit: Unit::Celsius,
        groups: &[Group::Temp],
        labels: &["sensor", "xcc", "aid", "block_instance", "partition"],
        help: "Temperature of edge, junction (the hottest spot), memory, the voltage regulators (vr_gfx, vr_soc, \
               vr_memory), each hbm stack and die (xcd, aid, mid), and an APU's soc, skin, cpu_core and cpu_l3.",
        values: Values::Reading(|gpu, out| out.parts("sensor", &gpu.temperatures)),
    },
    Metric {
        name: "amd_gpu_temperature_limit_celsius",
        kind: Kind::Gauge,
        unit: Unit::Celsius,
        groups: &[Group::Temp],
        labels: &["sensor", "limit"],
        help: "The temperature at which the GPU slows down (critical) or shuts down (emergency).",
        values: Values::Reading(|gpu, out| {
            for (limit, sensors) in
                [("critical", &gpu.critical_temperatures), ("emergency", &gpu.emergency_temperatures)]
            {
                for (sensor, celsius) in &sensors.0 {
                    out.part("sensor", sensor).label("limit", limit).value(*celsius);
                }
            }
        }),
    },
    Metric {
        name: "amd_gpu_power_watts",
        kind: Kind::Gauge,
        unit: Unit::Watts,
        groups: &[Group::Power],
        labels: &[],
        help: "Power drawn. An APU's includes its CPU cores, and the first die of an MI250 reports for both.",
        values: Values::Reading(|gpu, out| out.value(gpu.power)),
    },
    Metric {
        name: "amd_gpu_power_cap_watts",
        kind: Kind::Gauge,
        unit: Unit::Watts,
        groups: &[Group::Power],
        labels: &[],
        help: "The power cap in force.",
        values: Values::Reading(|gpu, out| out.value(gpu.power_cap)),
    },
    Metric {
        name: "amd_gpu_power_cap_default_watts",
        kind: Kind::Gauge,
        unit: Unit::Watts,
        groups: &[Group::Power],
        labels: &[],
        help: "The power cap that the GPU starts with.",
        values: Values::Reading(|gpu, out| out.value(gpu.default_power_cap)),
    },
    Metric {
        name: "amd_gpu_power_cap_max_watts",
        kind: Kind::Gauge,
        unit: Unit::Watts,
        groups: &[Group::Power],
        labels: &[],
        help: "The highest power cap that can be set.",
        values: Values::Reading(|gpu, out| out.value(gpu.max_power_cap)),
    },
    Metric {
        name: "amd_gpu_energy_joules_total",
        kind: Kind::Counter,
        unit: Unit::Joules,
        groups: &[Group::Power],
        labels: &[],
        help: "Energy used. Its rate is the exact average power. MI100 and later, and RDNA2.",
        values: Values::Reading(|gpu, out| out.total(gpu, Counted::Energy)),
    },
    Metric {
        name: "amd_gpu_voltage_volts",
        kind: Kind::Gauge,
        unit: Unit::Volts,
        groups: &[Group::Power],
        labels: &["rail"],
        help: "Voltage of the gfx, soc, memory, board or cpu rail.",
        values: Values::Reading(|gpu, out| out.parts("rail", &gpu.voltages)),
    },
    Metric {
        name: "amd_gpu_fan_rpm",
        kind: Kind::Gauge,
        unit: Unit::Rpm,
        groups: &[Group::Fan],
        labels: &[],
        help: "Fan speed.",
        values: Values::Reading(|gpu, out| out.value(gpu.fan_rpm)),
    },
    Metric {
        name: "amd_gpu_fan_max_rpm",
        kind: Kind::Gauge,
        unit: Unit::Rpm,
        groups: &[Group::Fan],
        labels: &[],
        help: "The fan's highest speed.",
        values: Values::Reading(|gpu, out| out.value(gpu.max_fan_rpm)),
    },
    Metric {
        name: "amd_gpu_fan_duty_ratio",
        kind: Kind::Gauge,
        unit: Unit::Ratio,
        groups: &[Group::Fan],
        labels: &[],
        help: "The fan's duty cycle.",
        values: Values::Reading(|gpu, out| out.value(gpu.fan_duty)),
    },
    Metric {
        name: "amd_gpu_memory_used_bytes",
        kind: Kind::Gauge,
        unit: Unit::Bytes,
        groups: &[Group::MemUsage],
        labels: &["pool"],
        help: "Memory in use, of the GPU's own (vram) and of the system memory that it may map (gtt).",
        values: Values::Reading(|gpu, out| out.parts("pool", &gpu.memory_used)),
    },
    Metric {
        name: "amd_gpu_memory_size_bytes",
        kind: Kind::Gauge,
        unit: Unit::Bytes,
        groups: &[Group::MemUsage],
        labels: &["pool"],
        help: "Size of each memory pool.",
        values: Values::Reading(|gpu, out| out.parts("pool", &gpu.memory_size)),
    },
    Metric {
        name: "amd_gpu_partition_memory_size_bytes",
        kind: Kind::Gauge,
        unit: Unit::Bytes,
        groups: &[Group::MemUsage],
        labels: &["pool", "partition"],
        help: "Each compute partition's share of VRAM.",
        values: Values::Identity(|gpu, out| {
            for partition in &gpu.partitions {
                out.label("pool", "vram").at(partition.position).value(partition.memory_bytes.map(|n| n as f64));
            }
        }),
    },
    Metric {
        name: "amd_gpu_ecc_errors_total",
        kind: Kind::Counter,
        unit: Unit::None,
        groups: &[Group::Ecc],
        labels: &["block", "severity"],
        help: "ECC errors since the driver loaded: correctable, uncorrectable or deferred.",
        values: Values::Reading(|gpu, out| {
            for ecc in &gpu.ecc {
                let counts = [
                    ("correctable", Some(ecc.correctable)),
                    ("uncorrectable", Some(ecc.uncorrectable)),
                    ("deferred", ecc.deferred),
                ];
                for (severity, count) in counts {
                    out.label("block", &ecc.block).label("severity", severity).value(count.map(|n| n as f64));
                }
            }
        }),
    },
    Metric {
        name: "amd_gpu_retired_pages",
        kind: Kind::Gauge,
        unit: Unit::None,
        groups: &[Group::Ecc],
        labels: &["state"],
        help: "Bad VRAM pages: withdrawn from use (reserved), to be withdrawn when freed (pending), or neither \
               (failed). Linux 6.1 shows reserved pages as failed.",
        values: Values::Reading(|gpu, out| out.parts("state", &gpu.retired_pages)),
    },
];
