//! Whether each GPU is healthy, and whether the node has all of them.

use std::sync::LazyLock;

use smol_str::ToSmolStr;

use super::{Metric, Values};
use crate::model::{CHECKS, Group, Kind, Unit};

pub static METRICS: LazyLock<[Metric; 5]> = LazyLock::new(|| {
    let gauge = |name, labels, help, values| Metric {
        name,
        kind: Kind::Gauge,
        unit: Unit::None,
        groups: &[Group::Health],
        labels,
        help,
        values,
    };
    let checks = Vec::from_iter(CHECKS.iter().map(|check| check.name)).join(", ");
    [
        gauge(
            "amd_gpu_healthy",
            &[],
            "1 if the GPU passes every health check. Left out until it has answered or failed one.",
            Values::Gpu(|gpu, out| out.value(gpu.problems.as_ref().map(|problems| f64::from(problems.is_empty())))),
        ),
        gauge(
            "amd_gpu_health_problem",
            &["check"],
            format!("1 for each check that fails: {checks}.").leak(),
            Values::Gpu(|gpu, out| {
                gpu.problems.iter().flatten().for_each(|problem| out.label("check", &problem.check).value(1.0))
            }),
        ),
        gauge(
            "amd_node_gpus_expected",
            &[],
            "The GPUs that this node should have: those it is known to have, or --health.expected-gpus if that is more.",
            Values::Node(|poll, out| out.value(poll.gpu_count.map(|count| count.expected as f64))),
        ),
        gauge(
            "amd_node_gpus_missing",
            &[],
            "How many of the expected GPUs the driver does not have.",
            Values::Node(|poll, out| out.value(poll.gpu_count.map(|count| count.missing as f64))),
        ),
        gauge(
            "amd_node_gpu_released",
            &["pci_address"],
            "1 for each GPU that is not missed, since it was forgotten or another driver has it.",
            Values::Node(|poll, out| {
                poll.released.iter().for_each(|address| out.label("pci_address", address.to_smolstr()).value(1.0))
            }),
        ),
    ]
});
