//! What each GPU is, and whether it answers.

use smol_str::format_smolstr;

use super::{Metric, Values, metric};
use crate::model::{Presence, Text};

#[rustfmt::skip]
pub const METRICS: &[Metric] = &[
    metric("amd_gpu_info", &[],
        &["uuid", "serial", "product_name", "model_number", "fru_id", "vendor", "vram_vendor", "gfx_target",
          "pci_device_id", "vbios_version", "driver_version", "compute_partition", "memory_partition", "numa_node",
          "simulated"],
        "The GPU's identity. A string that it does not report is left out.",
        Values::Identity(|gpu, out| {
            for (name, text) in gpu.strings() {
                if let Some(text) = text {
                    out.label(name, text);
                }
            }
            out.known("pci_device_id", &gpu.pci_device_id()).mark_if_simulated().info();
        })),
    metric("amd_gpu_firmware_info", &[], &["component", "version", "amdsmi_version"],
        "The version of each firmware component, as the driver prints it and as amd-smi does. amd-smi calls smc PM, and sos \
         PSP_SOSDRV.",
        Values::Identity(|gpu, out| {
            for (component, version) in &gpu.firmware {
                out.label("component", component).label("version", version).known("amdsmi_version", &as_amdsmi_prints(component, version)).info();
            }
        })),
    metric("amd_gpu_partition_info", &[], &["partition", "uuid", "render_node"],
        "Each compute partition of a split GPU.",
        Values::Identity(|gpu, out| {
            for partition in &gpu.partitions {
                let render_node = partition.render_minor.map(|minor| format_smolstr!("renderD{minor}"));
                out.at(partition.position).known("uuid", &partition.uuid).known("render_node", &render_node).info();
            }
        })),
    metric("amd_gpu_backend_info", &[], &["backend"],
        "The back end that last served the GPU: amdsmi or sysfs. Absent while the driver lacks the GPU.",
        Values::Gpu(|gpu, out| {
            if gpu.presence == Presence::Bound {
                out.label("backend", gpu.backend.name()).info();
            }
        })),
    metric("amd_gpu_up", &[], &[],
        "1 if the GPU answered or is asleep; 0 if it missed its deadline, has no driver, has left the bus, or gives \
         only errors, as during a reset.",
        Values::Gpu(|gpu, out| out.value(f64::from(gpu.is_up())))),
    metric("amd_gpu_suspended", &[], &[],
        "1 if the GPU is asleep. It is not woken, so memory is its only reading.",
        Values::Reading(|gpu, out| out.value(gpu.suspended.map(f64::from)))),
];

fn as_amdsmi_prints(component: &str, version: &str) -> Option<Text> {
    let number = u32::from_str_radix(version.strip_prefix("0x")?, 16).ok()?;
    let [a, b, c, d] = number.to_be_bytes();
    Some(match component {
        "smc" | "pldm" => format_smolstr!("{a:02}.{b:02}.{c:02}.{d:02}"),
        "sos" | "ta_ras" | "ta_xgmi" | "uvd" | "vce" | "vcn" => format_smolstr!("{a:02X}.{b:02X}.{c:02X}.{d:02X}"),
        _ => format_smolstr!("{number}"),
    })
}
