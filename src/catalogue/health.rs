//! Whether each GPU is healthy, and whether the node has all of them.

use std::sync::LazyLock;

use smol_str::ToSmolStr;

use super::{Metric, Samples, Values, metric};
use crate::model::{CHECKS, Group, Symptom};

#[rustfmt::skip]
pub static METRICS: LazyLock<Vec<Metric>> = LazyLock::new(|| vec![
    metric("amd_gpu_healthy", &[Group::Health], &[],
        "1 if the GPU is fit for work, which it is unless it has a problem. Left out until it has answered or has one.",
        Values::Gpu(|gpu, out| out.value(gpu.health.as_ref().map(|verdict| f64::from(verdict.is_fit()))))),
    metric("amd_gpu_health_problem", &[Group::Health], &["check"],
        format!("1 for each check that makes the GPU unfit for work: {}.", names(true)).leak(),
        Values::Gpu(|gpu, out| gpu.health.iter().for_each(|verdict| symptoms(&verdict.problems, out)))),
    metric("amd_gpu_health_warning", &[Group::Health], &["check"],
        format!("1 for each check that is worth a look, but leaves the GPU fit for work: {}.", names(false)).leak(),
        Values::Gpu(|gpu, out| gpu.health.iter().for_each(|verdict| symptoms(&verdict.warnings, out)))),
    metric("amd_gpu_health_action", &[Group::Health], &["action"],
        "1 for what to do about the GPU: watch, wait, reset, reboot, inspect or replace. Left out if nothing is wrong.",
        Values::Gpu(|gpu, out| {
            if let Some(action) = gpu.health.as_ref().and_then(|verdict| verdict.action) {
                out.label("action", action.name()).value(1.0);
            }
        })),
    metric("amd_node_gpus_expected", &[Group::Health], &[],
        "The chosen GPUs that amdgpu has or should have, plus any shortfall from --health.expected-gpus.",
        Values::Node(|poll, out| out.value(poll.gpu_count.map(|count| count.expected as f64)))),
    metric("amd_node_gpus_missing", &[Group::Health], &[],
        "How many of the expected GPUs the driver does not have.",
        Values::Node(|poll, out| out.value(poll.gpu_count.map(|count| count.missing as f64)))),
    metric("amd_node_gpu_released", &[Group::Health], &["pci_address"],
        "1 for each address whose GPU no longer counts as missing, because it was forgotten, has moved, or has another driver.",
        Values::Node(|poll, out| {
            for address in &poll.released {
                out.label("pci_address", address.to_smolstr()).value(1.0);
            }
        })),
]);

fn names(is_problem: bool) -> String {
    CHECKS.iter().filter(|check| check.is_problem == is_problem).map(|check| check.name).collect::<Vec<_>>().join(", ")
}

fn symptoms(all: &[Symptom], out: &mut Samples) {
    for symptom in all {
        out.label("check", &symptom.check).value(1.0);
    }
}
