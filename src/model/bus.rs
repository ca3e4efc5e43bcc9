//! The AMD GPUs on the PCI bus, whichever driver has them.

use std::collections::BTreeMap;

use super::{PciAddress, Slot, Text};

#[derive(Debug, Default)]
pub struct Bus {
    /// In PCI order.
    pub gpus: Vec<BusGpu>,
    /// Devices that amdgpu does not have, and whose files do not say whether they are GPUs.
    pub unidentified: Vec<PciAddress>,
    pub slots: Slots,
    pub module: Module,
    /// Set if amdgpu has none of them.
    pub why_no_gpus: Option<Text>,
}

/// The state of the kernel module amdgpu.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Module {
    Absent,
    /// It probes the GPUs one after another, and is live only after the last.
    Coming,
    #[default]
    Live,
    Going,
}

#[derive(Clone, Debug)]
pub struct BusGpu {
    pub address: PciAddress,
    pub driver: Driver,
    pub device_id: Option<u16>,
    pub unique_id: Option<u64>,
    pub product_name: Option<Text>,
    pub is_instinct: bool,
    /// A probe makes it last, long after the driver's link.
    pub has_render_node: bool,
    /// How many partitions KFD's topology shows; 0 if it hides this GPU.
    pub kfd_nodes: usize,
    /// The PCI bridges above it. The last is the root port.
    pub bridges: Vec<PciAddress>,
    /// The card sits directly in that port's slot.
    pub has_own_root_port: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Driver {
    /// The number changes whenever the driver takes the GPU anew.
    Amdgpu {
        binding: u64,
    },
    /// The flag is false for a chip that amdgpu does not take by default.
    Missing {
        is_for_amdgpu: bool,
    },
    Other(Text),
}

/// From the numbers by which the kernel names a GPU or partition to its address.
#[derive(Debug, Default)]
pub struct Slots {
    /// Lacks the nodes that a device cgroup hides.
    pub by_kfd_id: BTreeMap<u64, Slot>,
    pub by_render_minor: BTreeMap<u32, Slot>,
    pub by_platform_device: BTreeMap<u32, Slot>,
}

impl Bus {
    pub fn has(&self, address: PciAddress) -> bool {
        self.gpus.iter().any(|gpu| gpu.address == address)
    }
}
