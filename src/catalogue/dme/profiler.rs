//! DME's `gpu_prof_*` fields: hardware counters of the latest window, summed over all their dimensions.

use super::processor::Processor;

#[derive(Clone, Copy)]
pub enum Scaling {
    /// To DME's window, which is much shorter than ours.
    PerWindow,
    AtMost(f64),
    /// Divided by this counter, which is scaled to DME's window.
    Over(&'static str),
}

/// The field of each is its name in lower case.
#[rustfmt::skip]
pub const EVENTS: &[&str] = &[
    "GRBM_GUI_ACTIVE", "SQ_WAVES", "GRBM_COUNT", "CPC_CPC_STAT_BUSY", "CPC_CPC_STAT_IDLE", "CPC_CPC_STAT_STALL",
    "CPC_CPC_TCIU_BUSY", "CPC_CPC_TCIU_IDLE", "CPC_CPC_UTCL2IU_BUSY", "CPC_CPC_UTCL2IU_IDLE", "CPC_CPC_UTCL2IU_STALL",
    "CPC_ME1_BUSY_FOR_PACKET_DECODE", "CPC_ME1_DC0_SPI_BUSY", "CPC_UTCL1_STALL_ON_TRANSLATION", "CPC_ALWAYS_COUNT",
    "CPC_ADC_VALID_CHUNK_NOT_AVAIL", "CPC_ADC_DISPATCH_ALLOC_DONE", "CPC_ADC_VALID_CHUNK_END",
    "CPC_SYNC_FIFO_FULL_LEVEL", "CPC_SYNC_FIFO_FULL", "CPC_GD_BUSY", "CPC_TG_SEND", "CPC_WALK_NEXT_CHUNK",
    "CPC_STALLED_BY_SE0_SPI", "CPC_STALLED_BY_SE1_SPI", "CPC_STALLED_BY_SE2_SPI", "CPC_STALLED_BY_SE3_SPI",
    "CPC_LTE_ALL", "CPC_SYNC_WRREQ_FIFO_BUSY", "CPC_CANE_BUSY", "CPC_CANE_STALL", "CPF_CMP_UTCL1_STALL_ON_TRANSLATION",
    "CPF_CPF_STAT_BUSY", "CPF_CPF_STAT_IDLE", "CPF_CPF_STAT_STALL", "CPF_CPF_TCIU_BUSY", "CPF_CPF_TCIU_IDLE",
    "CPF_CPF_TCIU_STALL",
];

/// Field, the SDK's derived counter, and unit.
#[rustfmt::skip]
pub const DERIVED: &[(&str, &str, Scaling, &str)] = {
    use Scaling::*;
    &[
        ("fetch_size", "FETCH_SIZE", PerWindow, "KiB in a window"),
        ("write_size", "WRITE_SIZE", PerWindow, "KiB in a window"),
        ("total_16_ops", "TOTAL_16_OPS", PerWindow, "Operations in a window"),
        ("total_32_ops", "TOTAL_32_OPS", PerWindow, "Operations in a window"),
        ("total_64_ops", "TOTAL_64_OPS", PerWindow, "Operations in a window"),
        ("gui_util_percent", "GPU_UTIL", AtMost(100.0), "Percent"),
        ("occupancy_percent", "OccupancyPercent", AtMost(100.0), "Percent"),
        ("tensor_active_percent", "MfmaUtil", AtMost(100.0), "Percent"),
        ("valu_pipe_issue_util", "ValuPipeIssueUtil", AtMost(100.0), "Percent"),
        ("sm_active", "VALUBusy", AtMost(100.0), "Percent"),
        ("occupancy_elapsed", "MeanOccupancyPerActiveCU", Over("GRBM_GUI_ACTIVE"), "Waves for each active CU and cycle"),
        ("occupancy_per_active_cu", "MeanOccupancyPerActiveCU", AtMost(f64::MAX), "Waves for each active CU"),
        ("occupancy_per_cu", "MeanOccupancyPerCU", AtMost(f64::MAX), "Waves for each CU"),
        ("simd_utilization", "SIMD_UTILIZATION", AtMost(1.0), "Ratio"),
    ]
};

pub fn value(of: &Processor, counter: &str, scaling: Scaling) -> Option<f64> {
    let (sum, seconds) = of.counts()?.counters.iter().find(|values| values.name == counter)?.latest;
    let value = match scaling {
        Scaling::PerWindow => sum / seconds * of.window_seconds,
        Scaling::AtMost(most) => sum.clamp(0.0, most),
        Scaling::Over(other) => sum / value(of, other, Scaling::PerWindow)?,
    };
    Some(value).filter(|value| value.is_finite())
}
