//! How hard each GPU works, how fast it runs, and what holds it back.

use super::{Metric, Values};
use crate::model::{Counted, Group, Kind, Unit};

pub const METRICS: &[Metric] = &[
    Metric {
        name: "amd_gpu_busy_ratio",
        kind: Kind::Gauge,
        unit: Unit::Ratio,
        groups: &[Group::Busy],
        labels: &["block"],
        help: "How busy the whole GPU (gfx) or its memory controller (umc) is at this moment.",
        values: Values::Reading(|gpu, out| out.parts("block", &gpu.busy)),
    },
    Metric {
        name: "amd_gpu_busy_seconds_total",
        kind: Kind::Counter,
        unit: Unit::Seconds,
        groups: &[Group::Busy],
        labels: &["block"],
        help: "Busy time of the whole GPU (gfx) or its memory controller (umc). Its rate is the exact average. \
               MI200 and later.",
        values: Values::Reading(|gpu, out| out.totals("block", gpu, Counted::Busy)),
    },
    Metric {
        name: "amd_gpu_engine_busy_ratio",
        kind: Kind::Gauge,
        unit: Unit::Ratio,
        groups: &[Group::Busy, Group::VcnActivity, Group::JpegActivity],
        labels: &["block", "xcc", "block_instance", "partition"],
        help: "How busy each XCC (gfx), video engine (vcn) and JPEG engine (jpeg) is at this moment. A Radeon \
               reports only its busiest video engine.",
        values: Values::Reading(|gpu, out| {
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
        }),
    },
    Metric {
        name: "amd_gpu_engine_busy_seconds_total",
        kind: Kind::Counter,
        unit: Unit::Seconds,
        groups: &[Group::Busy],
        labels: &["block", "xcc", "partition"],
        help: "Busy time of each XCC.",
        values: Values::Reading(|gpu, out| out.totals("block", gpu, Counted::EngineBusy)),
    },
    Metric {
        name: "amd_gpu_clock_hertz",
        kind: Kind::Gauge,
        unit: Unit::Hertz,
        groups: &[Group::Clock],
        labels: &["block", "xcc", "block_instance", "partition"],
        help: "Clock of graphics (gfx), memory (umc), SoC (soc), data fabric (df) and video (vcn, vcn_decoder), for \
               each copy where there are several.",
        values: Values::Reading(|gpu, out| out.parts("block", &gpu.clocks)),
    },
    Metric {
        name: "amd_gpu_clock_max_hertz",
        kind: Kind::Gauge,
        unit: Unit::Hertz,
        groups: &[Group::Clock],
        labels: &["block"],
        help: "The highest clock level of a block, which holds for all its copies. A Radeon may boost above it.",
        values: Values::Reading(|gpu, out| out.parts("block", &gpu.max_clocks)),
    },
    Metric {
        name: "amd_gpu_performance_level_info",
        kind: Kind::Info,
        unit: Unit::None,
        groups: &[Group::Clock],
        labels: &["level"],
        help: "The driver's performance level, such as auto, high or manual.",
        values: Values::Reading(|gpu, out| {
            if let Some(level) = &gpu.performance_level {
                out.label("level", level).info();
            }
        }),
    },
    Metric {
        name: "amd_gpu_throttled_seconds_total",
        kind: Kind::Counter,
        unit: Unit::Seconds,
        groups: &[Group::Throttle],
        labels: &["reason"],
        help: "Time throttled for power, thermal, memory_thermal, vr_thermal or prochot. Reasons can overlap.",
        values: Values::Reading(|gpu, out| out.totals("reason", gpu, Counted::Throttled)),
    },
    Metric {
        name: "amd_gpu_engine_throttled_seconds_total",
        kind: Kind::Counter,
        unit: Unit::Seconds,
        groups: &[Group::Throttle],
        labels: &["block", "reason", "xcc", "partition"],
        help: "Time for which an XCC ran below its requested clock, for power or thermal.",
        values: Values::Reading(|gpu, out| {
            for (engine, seconds) in gpu.totals(Counted::EngineThrottled) {
                out.label("block", "gfx").part("reason", engine).value(seconds);
            }
        }),
    },
    Metric {
        name: "amd_gpu_throttle_active",
        kind: Kind::Gauge,
        unit: Unit::None,
        groups: &[Group::Throttle],
        labels: &["reason"],
        help: "1 if the GPU is throttled at this moment, on GPUs that do not count the time. Reasons are those of \
               throttled seconds, and current, other or unspecified.",
        values: Values::Reading(|gpu, out| out.parts("reason", &gpu.throttling)),
    },
];
