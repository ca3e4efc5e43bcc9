//! docs/metrics.md, from the catalogue.

use strum::VariantArray;

use crate::{
    catalogue::{Metric, SECTIONS},
    model::CounterStatus,
};

const PREFACE: &str = "\
# Metrics

Generated from the catalogue by `cargo run -- reference > docs/metrics.md`. `amd-exporter list` shows which of these a
machine has, and [readings.md](readings.md) says where they come from.

- A reading that the hardware lacks, or that failed, has no sample. A label whose value is unknown is left out.
- Every `amd_gpu_*` series has `device` (0, 1, … over physical GPUs in PCI order) and `pci_address`.
- `xcc`, `aid` and `block_instance` count over the whole GPU, except that a hardware counter's `block_instance` counts
  within its XCC and shader engine. `--labels.instance` renames `block_instance`.
- `amd_gpu_pmc_*` needs `--counters`; see [counters.md](counters.md).
- `partition` is on the series that belong to one compute partition of a split GPU. Values of the whole GPU, and of
  video engines that partitions share, appear once, without it.
- `simulated=\"true\"` appears only with `--demo`.
";

pub fn markdown() -> String {
    let section = |(title, metrics): &(&str, &[Metric])| {
        let rows: String = metrics.iter().map(row).collect();
        format!("\n## {title}\n\n| metric | type | group | further labels | meaning |\n|---|---|---|---|---|\n{rows}")
    };
    let reason = |status: &CounterStatus| format!("| {} | {} |\n", status.name(), status.meaning());
    let reasons: String = CounterStatus::VARIANTS.iter().map(reason).collect();
    let sections: String = SECTIONS.iter().map(section).collect();
    format!("{PREFACE}{sections}\n## Reasons of `amd_gpu_pmc_status`\n\n| reason | meaning |\n|---|---|\n{reasons}")
}

fn row(metric: &Metric) -> String {
    let code =
        |words: &mut dyn Iterator<Item = &str>| words.map(|word| format!("`{word}`")).collect::<Vec<_>>().join(", ");
    let groups = code(&mut metric.groups.iter().map(|group| group.name()));
    let groups = if groups.is_empty() { "always" } else { &groups };
    let labels = code(&mut metric.labels.iter().copied());
    format!("| `{}` | {} | {groups} | {labels} | {} |\n", metric.name, metric.kind.name(), metric.help)
}
