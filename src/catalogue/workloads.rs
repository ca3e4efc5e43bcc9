//! Who uses each GPU.

use std::collections::BTreeMap;

use smol_str::ToSmolStr;

use super::{Metric, Samples, Values, metric};
use crate::model::{Account, EventCounts, Gpu, Group, JobDetails, Owner, Position, Readings, Workload};

/// The labels that name a workload, then one of its metric's own.
macro_rules! owner_and {
    ($($own:literal),*) => {
        &["partition", "kind", "namespace", "pod", "container", "job_id", "job_user", "job_partition", "job_cluster",
            "job_account", "job_name", "job_array_task", "container_id", "unit", "program", "pid", $($own),*]
    };
}
pub(super) use owner_and;

#[rustfmt::skip]
pub const METRICS: &[Metric] = &[
    metric("amd_gpu_workload_info", &[Group::Workload], owner_and!(),
        "Each pod, Slurm job, container, systemd unit or program that holds or uses the GPU or partition.",
        Values::Gpu(|gpu, out| workloads(gpu).for_each(|workload| owner(out, workload).info()))),
    metric("amd_gpu_workload_memory_bytes", &[Group::Workload], owner_and!("pool"),
        "The vram and gtt that a workload's processes use.",
        Values::Gpu(|gpu, out| {
            for workload in workloads(gpu) {
                for (pool, bytes) in [("vram", workload.usage.vram_bytes), ("gtt", workload.usage.gtt_bytes)] {
                    owner(out, workload).label("pool", pool).value(bytes.map(|bytes| bytes as f64));
                }
            }
        })),
    metric("amd_gpu_workload_engine_seconds_total", &[Group::Workload], owner_and!("engine"),
        "A workload's time on each engine that it has used: gfx, compute, dma, dec, enc, enc_1, jpeg or vpe. \
         Graphics and video only: the driver does not time ROCm's work. It stays for five minutes after the last process.",
        Values::Gpu(|gpu, out| {
            for workload in workloads(gpu).chain(gpu.workloads.iter().flat_map(|workloads| &workloads.ended)) {
                for (&engine, &seconds) in &workload.usage.engine_seconds {
                    owner(out, workload).label("engine", engine).value(seconds);
                }
            }
        })),
    metric("amd_gpu_workload_evicted_seconds_total", &[Group::Workload], owner_and!(),
        "The time for which a workload's ROCm queues were taken off the GPU, as for moving its memory. One eviction can \
         stop all its GPUs, so do not add this up over GPUs.",
        Values::Gpu(|gpu, out| {
            for workload in workloads(gpu) {
                owner(out, workload).value(workload.usage.evicted_seconds);
            }
        })),
    metric("amd_gpu_workload_compute_units", &[Group::Workload], owner_and!(),
        "The compute units that a ROCm workload's waves would fill at this instant. Needs --workload.occupancy.",
        Values::Gpu(|gpu, out| {
            workloads(gpu).for_each(|workload| {
                owner(out, workload).value(workload.usage.compute_units.map(|units| units as f64))
            });
        })),
    metric("amd_gpu_workload_events_total", &[Group::Events], owner_and!("event"),
        "The GPU's fault events that hit the workload. It stays for as long as the workload's account.",
        Values::Gpu(|gpu, out| {
            for (Account { owner, job, .. }, position, counts) in events_by_owner(gpu) {
                for (kind, count) in counts {
                    labels(out, position, owner, job).label("event", kind.name()).value(count as f64);
                }
            }
        })),
    metric("amd_workload_pod_info", &[Group::Workload],
        &["namespace", "pod", "controller_kind", "controller", "group", "label_NAME"],
        "Each pod that has an account, with its controller, the labels of --kubernetes.pod-labels, and the group of pods \
         that work in step with it. Needs --kubernetes.pods.",
        Values::Node(pod_info)),
    metric("amd_gpu_workloads_omitted", &[Group::Workload], &[],
        "The GPU's workloads that are left out because of --workload.limit.",
        Values::Gpu(|gpu, out| out.value(gpu.workloads.as_ref().map(|workloads| workloads.omitted as f64)))),
];

/// Of two pods that have had one name, the later is served.
fn pod_info(poll: &Readings, out: &mut Samples) {
    let mut accounts: Vec<_> = poll.gpus.iter().flat_map(|gpu| &gpu.accounts.recent).collect();
    accounts.retain(|account| account.pod.is_some());
    accounts.sort_by_key(|account| account.started);
    let described = accounts
        .iter()
        .filter_map(|account| Some((account.owner.pod.as_ref()?.without_container(), account.pod.as_ref()?)));
    for (pod, details) in described.collect::<BTreeMap<_, _>>() {
        out.label("namespace", &pod.namespace).label("pod", &pod.name);
        if let Some(controller) = &details.controller {
            out.label("controller_kind", &controller.kind).label("controller", &controller.name);
        }
        out.known("group", &details.group);
        for (name, value) in &details.labels {
            out.chosen_label(name, value);
        }
        out.info();
    }
}

/// These series lack the label `started`, so the accounts of an owner that has come back are added up.
fn events_by_owner(gpu: &Gpu) -> impl Iterator<Item = (&Account, Option<Position>, EventCounts)> {
    let mut by_owner = BTreeMap::new();
    for account in gpu.accounts.recent.iter().chain(&gpu.accounts.cut_short) {
        let key = (account.partition.map(|(number, _)| number), &account.owner, &account.job);
        let (_, counts) = by_owner.entry(key).or_insert((account, EventCounts::new()));
        for (&kind, count) in &account.events {
            *counts.entry(kind).or_default() += count;
        }
    }
    by_owner.into_values().map(|(account, counts)| (account, account.position(), counts))
}

fn workloads(gpu: &Gpu) -> impl Iterator<Item = &Workload> {
    gpu.workloads.iter().flat_map(|workloads| &workloads.listed)
}

fn owner<'a>(out: &'a mut Samples, Workload { partition, owner, job, .. }: &Workload) -> &'a mut Samples {
    labels(out, *partition, owner, job)
}

pub(super) fn labels<'a>(
    out: &'a mut Samples,
    partition: Option<Position>,
    owner: &Owner,
    job: &JobDetails,
) -> &'a mut Samples {
    out.at(partition).label("kind", owner.kind());
    if let Some(pod) = &owner.pod {
        out.label("namespace", &pod.namespace).label("pod", &pod.name);
        out.known("container", &Some(pod.container.clone()).filter(|name| !name.is_empty()));
    }
    out.known("job_id", &owner.job_id)
        .known("job_user", &job.user)
        .known("job_partition", &job.partition)
        .known("job_cluster", &job.cluster)
        .known("job_account", &job.account)
        .known("job_name", &job.name)
        .known("job_array_task", &job.array_task)
        .known("container_id", &owner.container_id)
        .known("unit", &owner.unit)
        .known("program", &owner.program)
        .known("pid", &owner.pid.map(|pid| pid.to_smolstr()))
}
