//! How hard each GPU works, how fast it runs, and what holds it back.

use super::{Metric, Values, metric};
use crate::model::{Counted, Group};

#[rustfmt::skip]
pub const METRICS: &[Metric] = &[
    metric("amd_gpu_busy_ratio", &[Group::Busy], &["block"],
        "How busy the whole GPU (gfx) or its memory controller (umc) is at this moment.",
        Values::Reading(|gpu, out| out.parts("block", &gpu.busy))),
    metric("amd_gpu_busy_seconds_total", &[Group::Busy], &["block"],
        "Busy time of the whole GPU (gfx) or its memory controller (umc). Its rate is the exact average. MI200 and \
         later.",
        Values::Reading(|gpu, out| out.totals("block", gpu, Counted::Busy))),
    metric("amd_gpu_memory_traffic_floor_bytes_per_second", &[Group::Busy], &["direction"],
        "An APU reads or writes at least this much memory, its CPU cores included. It is exact below 65.5 GB/s, where \
         the firmware's field wraps to 0. Strix Point and later.",
        Values::Reading(|gpu, out| out.parts("direction", &gpu.least_memory_traffic))),
    metric("amd_gpu_engine_busy_ratio", &[Group::Busy, Group::VcnActivity, Group::JpegActivity],
        &["block", "xcc", "block_instance", "partition"],
        "How busy each XCC (gfx), video engine (vcn), JPEG engine (jpeg) and column of an APU's NPU (npu) is at this moment. A Radeon reports only \
         its busiest video engine.",
        Values::Reading(|gpu, out| {
            for (engine, ratio) in &gpu.engine_busy.0 {
                let group = match engine.name {
                    "vcn" => Group::VcnActivity,
                    "jpeg" => Group::JpegActivity,
                    _ => Group::Busy,
                };
                if out.groups.has(group) {
                    out.part("block", engine).value(*ratio);
                }
            }
        })),
    metric("amd_gpu_engine_busy_seconds_total", &[Group::Busy], &["block", "xcc", "partition"],
        "Busy time of each XCC.",
        Values::Reading(|gpu, out| out.totals("block", gpu, Counted::EngineBusy))),
    metric("amd_gpu_clock_hertz", &[Group::Clock], &["block", "xcc", "block_instance", "partition"],
        "Clock of graphics (gfx), memory (umc), SoC (soc), data fabric (df) and video (vcn, vcn_decoder), for each \
         copy where there are several.",
        Values::Reading(|gpu, out| out.parts("block", &gpu.clocks))),
    metric("amd_gpu_clock_max_hertz", &[Group::Clock], &["block"],
        "The highest clock level of a block, which holds for all its copies. A Radeon may boost above it.",
        Values::Reading(|gpu, out| out.parts("block", &gpu.limits.clocks))),
    metric("amd_gpu_performance_level_info", &[Group::Clock], &["level"],
        "The driver's performance level, such as auto, high or manual.",
        Values::Reading(|gpu, out| {
            if let Some(level) = &gpu.performance_level {
                out.label("level", level).info();
            }
        })),
    metric("amd_gpu_throttled_seconds_total", &[Group::Throttle], &["reason"],
        "Time throttled for power, thermal, memory_thermal, vr_thermal or prochot. Reasons can overlap.",
        Values::Reading(|gpu, out| out.totals("reason", gpu, Counted::Throttled))),
    metric("amd_gpu_engine_throttled_seconds_total", &[Group::Throttle], &["block", "reason", "xcc", "partition"],
        "Time for which an XCC ran below its requested clock, for power or thermal.",
        Values::Reading(|gpu, out| {
            for (engine, seconds) in gpu.totals(Counted::EngineThrottled) {
                out.label("block", "gfx").part("reason", engine).value(seconds);
            }
        })),
    metric("amd_gpu_throttle_ticks_total", &[Group::Throttle], &["reason"],
        "The firmware's ticks in which an APU was throttled: prochot, sustained_power, fast_power, slow_power, cpu_thermal, \
         gfx_thermal or soc_thermal. A tick has no stated length, so only a rise means anything. Strix Point and later.",
        Values::Reading(|gpu, out| out.parts("reason", &gpu.throttle_ticks))),
    metric("amd_gpu_throttle_active", &[Group::Throttle], &["reason"],
        "1 if the GPU is throttled at this moment, on GPUs that do not count the time. Reasons are those of \
         throttled seconds, and current, other or unspecified. On an MI350 or later, node_power is 1 from 99 % of the \
         node's power limit.",
        Values::Gpu(|gpu, out| {
            if let Some(reading) = &gpu.reading {
                out.parts("reason", &reading.throttling);
                out.label("reason", "node_power").value(gpu.is_at_node_limit.map(f64::from));
            }
        })),
];
