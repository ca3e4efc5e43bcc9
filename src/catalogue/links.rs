//! Each GPU's links to the host and to other GPUs.

use smol_str::ToSmolStr;

use super::{Metric, Values};
use crate::model::{Counted, Group, Kind, Unit};

pub const METRICS: &[Metric] = &[
    Metric {
        name: "amd_gpu_pcie_link_width",
        kind: Kind::Gauge,
        unit: Unit::None,
        groups: &[Group::Pcie],
        labels: &[],
        help: "Lanes of the link between the card and its slot. An idle Radeon narrows it.",
        values: Values::Reading(|gpu, out| out.value(gpu.pcie_width)),
    },
    Metric {
        name: "amd_gpu_pcie_link_max_width",
        kind: Kind::Gauge,
        unit: Unit::None,
        groups: &[Group::Pcie],
        labels: &[],
        help: "The most lanes that both the card and its slot have.",
        values: Values::Reading(|gpu, out| out.value(gpu.max_pcie_width)),
    },
    Metric {
        name: "amd_gpu_pcie_link_speed_transfers_per_second",
        kind: Kind::Gauge,
        unit: Unit::TransfersPerSecond,
        groups: &[Group::Pcie],
        labels: &[],
        help: "Speed of one PCIe lane.",
        values: Values::Reading(|gpu, out| out.value(gpu.pcie_speed)),
    },
    Metric {
        name: "amd_gpu_pcie_link_max_speed_transfers_per_second",
        kind: Kind::Gauge,
        unit: Unit::TransfersPerSecond,
        groups: &[Group::Pcie],
        labels: &[],
        help: "The highest speed of one PCIe lane that both the card and its slot support.",
        values: Values::Reading(|gpu, out| out.value(gpu.max_pcie_speed)),
    },
    Metric {
        name: "amd_gpu_pcie_errors_total",
        kind: Kind::Counter,
        unit: Unit::None,
        groups: &[Group::Pcie],
        labels: &["severity"],
        help: "PCIe errors that the kernel has seen at the GPU and at the card's own bridge: correctable, nonfatal \
               or fatal.",
        values: Values::Reading(|gpu, out| out.parts("severity", &gpu.pcie_errors)),
    },
    Metric {
        name: "amd_gpu_pcie_replays_total",
        kind: Kind::Counter,
        unit: Unit::None,
        groups: &[Group::Pcie],
        labels: &[],
        help: "PCIe packets sent again. Before MI300, the negative acknowledgements sent and received.",
        values: Values::Reading(|gpu, out| out.total(gpu, Counted::PcieReplays)),
    },
    Metric {
        name: "amd_gpu_pcie_replay_rollovers_total",
        kind: Kind::Counter,
        unit: Unit::None,
        groups: &[Group::Pcie],
        labels: &[],
        help: "Times that repeated replays made the PCIe link retrain.",
        values: Values::Reading(|gpu, out| out.total(gpu, Counted::PcieReplayRollovers)),
    },
    Metric {
        name: "amd_gpu_pcie_recoveries_total",
        kind: Kind::Counter,
        unit: Unit::None,
        groups: &[Group::Pcie],
        labels: &["end"],
        help: "Times that the local or remote end put the PCIe link into recovery.",
        values: Values::Reading(|gpu, out| out.totals("end", gpu, Counted::PcieRecoveries)),
    },
    Metric {
        name: "amd_gpu_pcie_naks_total",
        kind: Kind::Counter,
        unit: Unit::None,
        groups: &[Group::Pcie],
        labels: &["direction"],
        help: "PCIe negative acknowledgements sent or received.",
        values: Values::Reading(|gpu, out| out.totals("direction", gpu, Counted::PcieNaks)),
    },
    Metric {
        name: "amd_gpu_xgmi_bytes_total",
        kind: Kind::Counter,
        unit: Unit::Bytes,
        groups: &[Group::Xgmi],
        labels: &["direction", "link"],
        help: "XGMI traffic read or written. A GPU that counts all its links together has no link label.",
        values: Values::Reading(|gpu, out| out.totals("direction", gpu, Counted::XgmiBytes)),
    },
    Metric {
        name: "amd_gpu_xgmi_link_up",
        kind: Kind::Gauge,
        unit: Unit::None,
        groups: &[Group::Xgmi],
        labels: &["link"],
        help: "1 if the XGMI link is up, 0 if it is down.",
        values: Values::Reading(|gpu, out| {
            gpu.xgmi_up.iter().for_each(|&(link, up)| out.at(link).value(f64::from(up)))
        }),
    },
    Metric {
        name: "amd_gpu_xgmi_link_info",
        kind: Kind::Info,
        unit: Unit::None,
        groups: &[Group::Xgmi],
        labels: &["link", "peer_pci_address"],
        help: "The GPU at the far end of each XGMI link.",
        values: Values::Reading(|gpu, out| {
            for peer in &gpu.xgmi_peers {
                out.at(peer.link).label("peer_pci_address", peer.address.to_smolstr()).info();
            }
        }),
    },
    Metric {
        name: "amd_gpu_xgmi_link_width",
        kind: Kind::Gauge,
        unit: Unit::None,
        groups: &[Group::Xgmi],
        labels: &[],
        help: "Lanes of each XGMI link.",
        values: Values::Reading(|gpu, out| out.value(gpu.xgmi_width)),
    },
    Metric {
        name: "amd_gpu_xgmi_link_speed_transfers_per_second",
        kind: Kind::Gauge,
        unit: Unit::TransfersPerSecond,
        groups: &[Group::Xgmi],
        labels: &[],
        help: "Speed of one XGMI lane.",
        values: Values::Reading(|gpu, out| out.value(gpu.xgmi_speed)),
    },
];
