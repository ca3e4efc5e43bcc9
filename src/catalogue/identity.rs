//! What each GPU is, and whether it answers.

use smol_str::format_smolstr;

use super::{Metric, Values};
use crate::model::{Kind, Unit};

pub const METRICS: &[Metric] = &[
    Metric {
        name: "amd_gpu_info",
        kind: Kind::Info,
        unit: Unit::None,
        groups: &[],
        labels: &[
            "uuid",
            "serial",
            "product_name",
            "model_number",
            "fru_id",
            "vendor",
            "vram_vendor",
            "gfx_target",
            "pci_device_id",
            "vbios_version",
            "driver_version",
            "compute_partition",
            "memory_partition",
            "numa_node",
            "simulated",
        ],
        help: "The GPU's identity. A string that it does not report is left out.",
        values: Values::Identity(|gpu, out| {
            for (name, text) in gpu.strings() {
                text.into_iter().for_each(|text| _ = out.label(name, text));
            }
            out.known("pci_device_id", &gpu.pci_device_id()).mark_if_simulated().info();
        }),
    },
    Metric {
        name: "amd_gpu_firmware_info",
        kind: Kind::Info,
        unit: Unit::None,
        groups: &[],
        labels: &["component", "version"],
        help: "The version of each firmware component, as the driver prints it.",
        values: Values::Identity(|gpu, out| {
            for (component, version) in &gpu.firmware {
                out.label("component", component).label("version", version).info();
            }
        }),
    },
    Metric {
        name: "amd_gpu_partition_info",
        kind: Kind::Info,
        unit: Unit::None,
        groups: &[],
        labels: &["partition", "uuid", "render_node"],
        help: "Each compute partition of a split GPU.",
        values: Values::Identity(|gpu, out| {
            for partition in &gpu.partitions {
                let render_node = partition.render_minor.map(|minor| format_smolstr!("renderD{minor}"));
                out.at(partition.position).known("uuid", &partition.uuid).known("render_node", &render_node).info();
            }
        }),
    },
    Metric {
        name: "amd_gpu_backend_info",
        kind: Kind::Info,
        unit: Unit::None,
        groups: &[],
        labels: &["backend"],
        help: "The back end that last served the GPU: amdsmi or sysfs.",
        values: Values::Gpu(|gpu, out| out.label("backend", gpu.backend.name()).info()),
    },
    Metric {
        name: "amd_gpu_up",
        kind: Kind::Gauge,
        unit: Unit::None,
        groups: &[],
        labels: &[],
        help: "1 if the GPU answered or is asleep; 0 if it missed its deadline, has no driver, has left the bus, or \
               gives only errors, as during a reset.",
        values: Values::Gpu(|gpu, out| out.value(f64::from(gpu.is_up()))),
    },
    Metric {
        name: "amd_gpu_suspended",
        kind: Kind::Gauge,
        unit: Unit::None,
        groups: &[],
        labels: &[],
        help: "1 if the GPU is asleep. It is not woken, so memory is its only reading.",
        values: Values::Reading(|gpu, out| out.value(gpu.suspended.map(f64::from))),
    },
];
