//! Each GPU's links to the host and to other GPUs.

use smol_str::ToSmolStr;

use super::{Metric, Values, metric};
use crate::model::{Counted, Group};

#[rustfmt::skip]
pub const METRICS: &[Metric] = &[
    metric("amd_gpu_pcie_link_width", &[Group::Pcie], &[],
        "Lanes of the link between the card and its slot. An idle Radeon narrows it.",
        Values::Reading(|gpu, out| out.value(gpu.pcie_width))),
    metric("amd_gpu_pcie_link_max_width", &[Group::Pcie], &[],
        "The most lanes that both the card and its slot have.",
        Values::Reading(|gpu, out| out.value(gpu.max_pcie_width))),
    metric("amd_gpu_pcie_link_speed_transfers_per_second", &[Group::Pcie], &[],
        "Speed of one PCIe lane.",
        Values::Reading(|gpu, out| out.value(gpu.pcie_speed))),
    metric("amd_gpu_pcie_link_max_speed_transfers_per_second", &[Group::Pcie], &[],
        "The highest speed of one PCIe lane that both the card and its slot support.",
        Values::Reading(|gpu, out| out.value(gpu.max_pcie_speed))),
    metric("amd_gpu_pcie_errors_total", &[Group::Pcie], &["severity"],
        "PCIe errors that the kernel has seen at the GPU and at the card's own bridge: correctable, nonfatal or \
         fatal.",
        Values::Reading(|gpu, out| out.parts("severity", &gpu.pcie_errors))),
    metric("amd_gpu_pcie_replays_total", &[Group::Pcie], &[],
        "PCIe packets sent again. Before MI300, the negative acknowledgements sent and received.",
        Values::Reading(|gpu, out| out.total(gpu, Counted::PcieReplays))),
    metric("amd_gpu_pcie_replay_rollovers_total", &[Group::Pcie], &[],
        "Times that repeated replays made the PCIe link retrain.",
        Values::Reading(|gpu, out| out.total(gpu, Counted::PcieReplayRollovers))),
    metric("amd_gpu_pcie_recoveries_total", &[Group::Pcie], &["end"],
        "Times that the local or remote end put the PCIe link into recovery.",
        Values::Reading(|gpu, out| out.totals("end", gpu, Counted::PcieRecoveries))),
    metric("amd_gpu_pcie_naks_total", &[Group::Pcie], &["direction"],
        "PCIe negative acknowledgements sent or received.",
        Values::Reading(|gpu, out| out.totals("direction", gpu, Counted::PcieNaks))),
    metric("amd_gpu_xgmi_bytes_total", &[Group::Xgmi], &["direction", "link"],
        "XGMI traffic read or written. A GPU that counts all its links together has no link label.",
        Values::Reading(|gpu, out| out.totals("direction", gpu, Counted::XgmiBytes))),
    metric("amd_gpu_xgmi_link_up", &[Group::Xgmi], &["link"],
        "1 if the XGMI link is up, 0 if it is down.",
        Values::Reading(|gpu, out| {
            gpu.xgmi_up.iter().for_each(|&(link, up)| out.at(link).value(f64::from(up)))
        })),
    metric("amd_gpu_xgmi_link_info", &[Group::Xgmi], &["link", "peer_pci_address"],
        "The GPU at the far end of each XGMI link.",
        Values::Reading(|gpu, out| {
            for peer in &gpu.xgmi_peers {
                out.at(peer.link).label("peer_pci_address", peer.address.to_smolstr()).info();
            }
        })),
    metric("amd_gpu_xgmi_link_width", &[Group::Xgmi], &[],
        "Lanes of each XGMI link.",
        Values::Reading(|gpu, out| out.value(gpu.xgmi_width))),
    metric("amd_gpu_xgmi_link_speed_transfers_per_second", &[Group::Xgmi], &[],
        "Speed of one XGMI lane.",
        Values::Reading(|gpu, out| out.value(gpu.xgmi_speed))),
    metric("amd_gpu_fabric_info", &[Group::Xgmi], &["state", "link_type"],
        "The UALink fabric of an MI450 or later. Work across trays needs the state active.",
        Values::Reading(|gpu, out| {
            if let Some(fabric) = &gpu.fabric {
                out.label("state", &fabric.state).known("link_type", &fabric.link_type).info();
            }
        })),
];
