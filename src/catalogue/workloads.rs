//! Who uses each GPU.

use smol_str::ToSmolStr;

use super::{Metric, Samples, Values};
use crate::model::{Gpu, Group, Kind, Unit, Workload};

/// The labels that name a workload, then one of its metric's own.
macro_rules! owner_and {
    ($($own:literal)?) => {
        &["partition", "kind", "namespace", "pod", "container", "job_id", "job_user", "job_partition", "job_cluster",
            "container_id", "unit", "program", "pid", $($own)?]
    };
}

pub const METRICS: &[Metric] = &[
    Metric {
        name: "amd_gpu_workload_info",
        kind: Kind::Info,
        unit: Unit::None,
        groups: &[Group::Workload],
        labels: owner_and!(),
        help: "Each pod, Slurm job, container, systemd unit or program that holds or uses the GPU or partition.",
        values: Values::Gpu(|gpu, out| workloads(gpu).for_each(|workload| owner(out, workload).info())),
    },
    Metric {
        name: "amd_gpu_workload_memory_bytes",
        kind: Kind::Gauge,
        unit: Unit::Bytes,
        groups: &[Group::Workload],
        labels: owner_and!("pool"),
        help: "The vram and gtt that a workload's processes use.",
        values: Values::Gpu(|gpu, out| {
            for workload in workloads(gpu) {
                for (pool, bytes) in [("vram", workload.usage.vram_bytes), ("gtt", workload.usage.gtt_bytes)] {
                    owner(out, workload).label("pool", pool).value(bytes.map(|bytes| bytes as f64));
                }
            }
        }),
    },
    Metric {
        name: "amd_gpu_workload_engine_seconds_total",
        kind: Kind::Counter,
        unit: Unit::Seconds,
        groups: &[Group::Workload],
        labels: owner_and!("engine"),
        help: "A workload's time on each engine that it has used: gfx, compute, dma, dec, enc, enc_1, jpeg or vpe. \
               Graphics and video only: the driver does not time ROCm's work.",
        values: Values::Gpu(|gpu, out| {
            for workload in workloads(gpu) {
                for (&engine, &seconds) in &workload.usage.engine_seconds {
                    owner(out, workload).label("engine", engine).value(seconds);
                }
            }
        }),
    },
    Metric {
        name: "amd_gpu_workload_compute_units",
        kind: Kind::Gauge,
        unit: Unit::None,
        groups: &[Group::Workload],
        labels: owner_and!(),
        help: "The compute units that a ROCm workload's waves would fill at this instant. Needs --workload.occupancy.",
        values: Values::Gpu(|gpu, out| {
            workloads(gpu).for_each(|workload| {
                owner(out, workload).value(workload.usage.compute_units.map(|units| units as f64))
            });
        }),
    },
    Metric {
        name: "amd_gpu_workloads_omitted",
        kind: Kind::Gauge,
        unit: Unit::None,
        groups: &[Group::Workload],
        labels: &[],
        help: "The GPU's workloads that are left out because of --workload.limit.",
        values: Values::Gpu(|gpu, out| out.value(gpu.workloads.as_ref().map(|workloads| workloads.omitted as f64))),
    },
];

fn workloads(gpu: &Gpu) -> impl Iterator<Item = &Workload> {
    gpu.workloads.iter().flat_map(|workloads| &workloads.listed)
}

fn owner<'a>(out: &'a mut Samples, Workload { partition, owner, job, .. }: &Workload) -> &'a mut Samples {
    out.at(*partition).label("kind", owner.kind());
    if let Some(pod) = &owner.pod {
        out.label("namespace", &pod.namespace).label("pod", &pod.name).label("container", &pod.container);
    }
    out.known("job_id", &owner.job_id)
        .known("job_user", &job.user)
        .known("job_partition", &job.partition)
        .known("job_cluster", &job.cluster)
        .known("container_id", &owner.container_id)
        .known("unit", &owner.unit)
        .known("program", &owner.program)
        .known("pid", &owner.pid.map(|pid| pid.to_smolstr()))
}
