//! Whether each GPU is healthy, and whether the node has all of them.

use std::sync::LazyLock;

use smol_str::ToSmolStr;

use super::{Metric, Values, metric};
use crate::model::{CHECKS, Group};

#[rustfmt::skip]
pub static METRICS: LazyLock<Vec<Metric>> = LazyLock::new(|| vec![
    metric("amd_gpu_healthy", &[Group::Health], &[],
        "1 if the GPU passes every health check. Left out until it has answered or failed one.",
        Values::Gpu(|gpu, out| out.value(gpu.problems.as_ref().map(|problems| f64::from(problems.is_empty()))))),
    metric("amd_gpu_health_problem", &[Group::Health], &["check"],
        format!("1 for each check that fails: {}.", Vec::from_iter(CHECKS.iter().map(|row| row.name)).join(", ")).leak(),
        Values::Gpu(|gpu, out| {
            gpu.problems.iter().flatten().for_each(|problem| out.label("check", &problem.check).value(1.0));
        })),
    metric("amd_node_gpus_expected", &[Group::Health], &[],
        "The chosen GPUs that amdgpu has or should have, plus any shortfall from --health.expected-gpus.",
        Values::Node(|poll, out| out.value(poll.gpu_count.map(|count| count.expected as f64)))),
    metric("amd_node_gpus_missing", &[Group::Health], &[],
        "How many of the expected GPUs the driver does not have.",
        Values::Node(|poll, out| out.value(poll.gpu_count.map(|count| count.missing as f64)))),
    metric("amd_node_gpu_released", &[Group::Health], &["pci_address"],
        "1 for each address at which no GPU is missed, since it was forgotten, has moved, or another driver has it.",
        Values::Node(|poll, out| {
            poll.released.iter().for_each(|address| out.label("pci_address", address.to_smolstr()).value(1.0));
        })),
]);
