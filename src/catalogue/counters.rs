//! Hardware counters, and what is derived from them.

use super::{Metric, Samples, Values, metric};
use crate::model::{Block, CounterReading, CounterValues, Group, Quantity};

#[rustfmt::skip]
pub const METRICS: &[Metric] = &[
    metric("amd_gpu_pmc_status", &[Group::Counters], &["partition", "reason"],
        "1 for each reason why chosen counters have no samples, or for the reason ok.",
        Values::Counters(|gpu, out| {
            for counts in &gpu.counts {
                counts
                    .statuses
                    .iter()
                    .for_each(|status| out.at(counts.partition).label("reason", status.name()).value(1.0));
            }
        })),
    metric("amd_gpu_pmc_events_total", &[Group::Counters],
        &["block", "counter", "partition", "xcc", "aid", "shader_engine", "shader_array", "wgp", "block_instance"],
        "What a hardware counter has counted in its windows. Divide its rate by that of amd_gpu_pmc_seconds_total.",
        Values::Counters(|gpu, out| by_place(gpu, out, |counter| counter.block.is_some()))),
    metric("amd_gpu_pmc_seconds_total", &[Group::Counters], &["block", "counter", "partition"],
        "How long a hardware counter has been counting: the sum of its windows.",
        Values::Counters(|gpu, out| {
            for counts in &gpu.counts {
                for counter in counts.counters.iter().filter(|counter| counter.block.is_some()) {
                    out.known("block", &counter.block).label("counter", &counter.name);
                    out.at(counts.partition).value(counter.seconds);
                }
            }
        })),
    metric("amd_gpu_pmc_engine_active_ratio", &[Group::Counters], &["partition"],
        "The share of the latest window in which the GPU had any work.",
        Values::Counters(|gpu, out| derived(gpu, out, Quantity::EngineActive, None))),
    metric("amd_gpu_pmc_cu_active_ratio", &[Group::Counters], &["partition"],
        "The share of the latest window in which the average compute unit had a wave.",
        Values::Counters(|gpu, out| derived(gpu, out, Quantity::CuActive, None))),
    metric("amd_gpu_pmc_occupancy_ratio", &[Group::Counters], &["partition"],
        "Resident waves as a share of the most that fit, over the whole of the latest window.",
        Values::Counters(|gpu, out| derived(gpu, out, Quantity::Occupancy, None))),
    metric("amd_gpu_pmc_matrix_active_ratio", &[Group::Counters], &["partition"],
        "The share of the latest window in which the average matrix core was busy.",
        Values::Counters(|gpu, out| derived(gpu, out, Quantity::MatrixActive, None))),
    metric("amd_gpu_pmc_matrix_operations_per_second", &[Group::Counters], &["partition", "precision"],
        "The matrix cores' operations in the latest window: f64, f32, xf32, f16, bf16, f8, f6f4 or i8.",
        Values::Counters(|gpu, out| derived(gpu, out, Quantity::MatrixOperations, Some("precision")))),
    metric("amd_gpu_pmc_memory_bytes_per_second", &[Group::Counters], &["partition", "direction"],
        "What the L2 cache read from and wrote to memory in the latest window, that of the host and of peers \
         included.",
        Values::Counters(|gpu, out| derived(gpu, out, Quantity::MemoryBytes, Some("direction")))),
    metric("amd_gpu_pmc_l2_hit_ratio", &[Group::Counters], &["partition"],
        "The share of L2 requests that hit in the latest window. Left out if there were none.",
        Values::Counters(|gpu, out| derived(gpu, out, Quantity::L2Hits, None))),
    metric("amd_gpu_pmc_sdk_derived", &[Group::Counters],
        &["counter", "partition", "xcc", "aid", "shader_engine", "shader_array", "wgp", "block_instance"],
        "A chosen counter that the SDK derives, such as MfmaUtil, over the latest window and in the SDK's unit.",
        Values::Counters(|gpu, out| by_place(gpu, out, |counter| counter.block.is_none()))),
    metric("amd_gpu_pmc_compute_units", &[Group::Counters], &["partition"],
        "The compute units of a GPU or partition that is being counted, by which the ratios are divided.",
        Values::Counters(|gpu, out| {
            gpu.counts.iter().for_each(|counts| out.at(counts.partition).value(counts.compute_units.map(f64::from)));
        })),
    metric("amd_gpu_pmc_block_counters", &[Group::Counters], &["block", "source", "privileged"],
        "How many counters a block has, by rocprofiler-sdk or else libhsakmt, which also tells if they are \
         privileged.",
        Values::Counters(|gpu, out| by_block(gpu, out, |block| Some(block.counter_ids.len() as f64)))),
    metric("amd_gpu_pmc_block_slots", &[Group::Counters], &["block", "source", "privileged"],
        "How many of a block's counters count at once, where known. libhsakmt overstates it.",
        Values::Counters(|gpu, out| by_block(gpu, out, |block| block.slots.map(f64::from)))),
];

fn by_place(gpu: &CounterReading, out: &mut Samples, wanted: fn(&CounterValues) -> bool) {
    for counts in &gpu.counts {
        for counter in counts.counters.iter().filter(|counter| wanted(counter)) {
            for (place, &value) in &counter.values {
                out.known("block", &counter.block).label("counter", &counter.name).at(counts.partition);
                counter.positions(place).fold(&mut *out, |out, position| out.at(position)).value(value);
            }
        }
    }
}

fn derived(gpu: &CounterReading, out: &mut Samples, quantity: Quantity, label: Option<&'static str>) {
    for counts in &gpu.counts {
        for derived in counts.derived.iter().filter(|derived| derived.quantity == quantity) {
            out.at(counts.partition);
            if let Some(label) = label {
                out.label(label, derived.variant);
            }
            out.value(derived.value);
        }
    }
}

fn by_block(gpu: &CounterReading, out: &mut Samples, value: fn(&Block) -> Option<f64>) {
    let Some(listed) = &gpu.blocks else { return };
    for block in &listed.blocks {
        out.label("block", &block.name).label("source", listed.source.name());
        out.known("privileged", &block.privileged.map(|privileged| privileged.to_string().into())).value(value(block));
    }
}
