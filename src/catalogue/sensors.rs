//! Each GPU's temperatures, power, fan, memory and memory errors.

use super::{Metric, Values, metric};
use crate::model::{Counted, Group};

#[rustfmt::skip]
pub const METRICS: &[Metric] = &[
    metric("amd_gpu_temperature_celsius", &[Group::Temp], &["sensor", "xcc", "aid", "block_instance", "partition"],
        "Temperature of edge, junction (the hottest spot), memory, the voltage regulators (vr_gfx, vr_soc, \
         vr_memory), each hbm stack and die (xcd, aid, mid), and an APU's soc, skin, cpu_core and cpu_l3.",
        Values::Reading(|gpu, out| out.parts("sensor", &gpu.temperatures))),
    metric("amd_gpu_temperature_limit_celsius", &[Group::Temp], &["sensor", "limit"],
        "The temperature at which the GPU slows down (critical) or shuts down (emergency).",
        Values::Reading(|gpu, out| {
            for (limit, sensors) in
                [("critical", &gpu.limits.critical_temperatures), ("emergency", &gpu.limits.emergency_temperatures)]
            {
                for (sensor, celsius) in &sensors.0 {
                    out.part("sensor", sensor).label("limit", limit).value(*celsius);
                }
            }
        })),
    metric("amd_gpu_power_watts", &[Group::Power], &[],
        "Power drawn. An APU's includes its CPU cores, and the first die of an MI250 reports for both.",
        Values::Reading(|gpu, out| out.value(gpu.power))),
    metric("amd_node_power_watts", &[Group::Power], &[],
        "The power that the whole node draws, on an MI350 or later whose node power is managed. It is held for \
         --collect.slow-interval.",
        Values::Node(|poll, out| out.value(poll.node_power().drawn))),
    metric("amd_node_power_limit_watts", &[Group::Power], &[],
        "The limit on that power. The firmware slows all the node's GPUs to hold it.",
        Values::Node(|poll, out| out.value(poll.node_power().limit))),
    metric("amd_gpu_block_power_watts", &[Group::Power], &["block"],
        "The part of an APU's power that its graphics (gfx) or its NPU draws. Strix Point and later.",
        Values::Reading(|gpu, out| out.parts("block", &gpu.block_power))),
    metric("amd_gpu_power_cap_watts", &[Group::Power], &[],
        "The power cap in force.",
        Values::Reading(|gpu, out| out.value(gpu.limits.power_cap))),
    metric("amd_gpu_power_cap_default_watts", &[Group::Power], &[],
        "The power cap that the GPU starts with.",
        Values::Reading(|gpu, out| out.value(gpu.limits.default_power_cap))),
    metric("amd_gpu_power_cap_max_watts", &[Group::Power], &[],
        "The highest power cap that can be set.",
        Values::Reading(|gpu, out| out.value(gpu.limits.max_power_cap))),
    metric("amd_gpu_energy_joules_total", &[Group::Power], &[],
        "Energy used. Its rate is the exact average power. MI100 and later, and RDNA2.",
        Values::Reading(|gpu, out| out.total(gpu, Counted::Energy))),
    metric("amd_gpu_voltage_volts", &[Group::Power], &["rail"],
        "Voltage of the gfx, soc, memory, board or cpu rail.",
        Values::Reading(|gpu, out| out.parts("rail", &gpu.voltages))),
    metric("amd_gpu_fan_rpm", &[Group::Fan], &[],
        "Fan speed.",
        Values::Reading(|gpu, out| out.value(gpu.fan_rpm))),
    metric("amd_gpu_fan_max_rpm", &[Group::Fan], &[],
        "The fan's highest speed.",
        Values::Reading(|gpu, out| out.value(gpu.limits.fan_rpm))),
    metric("amd_gpu_fan_duty_ratio", &[Group::Fan], &[],
        "The fan's duty cycle.",
        Values::Reading(|gpu, out| out.value(gpu.fan_duty))),
    metric("amd_gpu_memory_used_bytes", &[Group::MemUsage], &["pool"],
        "Memory in use, of the GPU's own (vram) and of the system memory that it may map (gtt).",
        Values::Reading(|gpu, out| out.parts("pool", &gpu.memory_used))),
    metric("amd_gpu_memory_size_bytes", &[Group::MemUsage], &["pool"],
        "Size of each memory pool.",
        Values::Reading(|gpu, out| out.parts("pool", &gpu.memory_size))),
    metric("amd_gpu_partition_memory_size_bytes", &[Group::MemUsage], &["pool", "partition"],
        "Each compute partition's share of VRAM.",
        Values::Identity(|gpu, out| {
            for partition in &gpu.partitions {
                out.label("pool", "vram").at(partition.position).value(partition.memory_bytes.map(|n| n as f64));
            }
        })),
    metric("amd_gpu_ecc_errors_total", &[Group::Ecc], &["block", "severity"],
        "ECC errors since the driver loaded: correctable, uncorrectable or deferred.",
        Values::Reading(|gpu, out| {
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
        })),
    metric("amd_gpu_retired_pages", &[Group::Ecc], &["state"],
        "Bad VRAM pages: withdrawn from use (reserved), to be withdrawn when freed (pending), or neither (failed). \
         The state is unknown if a driver before 6.12 calls all of them failed.",
        Values::Reading(|gpu, out| out.parts("state", &gpu.retired_pages))),
];
