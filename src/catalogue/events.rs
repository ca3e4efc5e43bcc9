//! How often each kind of fault has happened.

use strum::VariantArray;

use super::{Metric, Samples, Values, metric};
use crate::model::{EventCounts, EventKind, Group, LostRecords, Part};

#[rustfmt::skip]
pub const METRICS: &[Metric] = &[
    metric("amd_gpu_events_total", &[Group::Events], &["kind"],
        "The GPU's fault events of each kind. One happening counts once, however many sources saw it.",
        Values::Gpu(|gpu, out| each_kind(&gpu.event_counts, out))),
    metric("amd_driver_events_total", &[Group::Events], &["kind"],
        "The fault events that name no GPU.",
        Values::Node(|poll, out| poll.event_counts.iter().for_each(|counts| each_kind(counts, out)))),
    metric("amd_exporter_kernel_log_lost_records_total", &[Group::Events], &[],
        "The kernel log's records that were overwritten before they were read. Through syslog(2), each gap counts as one.",
        Values::Node(|poll, out| out.value(poll.found.all().next().map(|LostRecords(count)| *count as f64)))),
];

/// Each starts at 0, so that `increase()` sees the first.
fn each_kind(counts: &EventCounts, out: &mut Samples) {
    for kind in EventKind::VARIANTS {
        out.part("kind", &Part::named(kind.name())).value(counts.get(kind).map_or(0.0, |&count| count as f64));
    }
}
