//! What a GPU is: the facts that change only with its driver or partitioning.

use super::{PciAddress, Position, Text};

#[derive(Clone, Debug, Default)]
pub struct Identity {
    pub device_id: Option<u16>,
    pub unique_id: Option<u64>,
    pub uuid: Option<Text>,
    pub serial: Option<Text>,
    pub product_name: Option<Text>,
    pub model_number: Option<Text>,
    pub fru_id: Option<Text>,
    pub vendor: Option<Text>,
    pub vram_vendor: Option<Text>,
    pub gfx_target: Option<Text>,
    pub vbios_version: Option<Text>,
    pub driver_version: Option<Text>,
    pub compute_partition: Option<Text>,
    pub memory_partition: Option<Text>,
    pub numa_node: Option<Text>,
    /// Component and version.
    pub firmware: Vec<(Text, Text)>,
    /// Empty unless the GPU is split.
    pub partitions: Vec<Partition>,
}

#[derive(Clone, Debug)]
pub struct Partition {
    /// Its dimension's size is what the mode calls for, even if the driver failed to create some.
    pub position: Position,
    pub uuid: Option<Text>,
    pub render_minor: Option<u32>,
    /// `amdgpu_xcp_N`. The first partition is the PCI device itself.
    pub platform_device: Option<Text>,
    pub memory_bytes: Option<u64>,
}

#[derive(Clone, Debug)]
pub struct XgmiPeer {
    pub link: Position,
    pub address: PciAddress,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Backend {
    Amdsmi,
    #[default]
    Sysfs,
}

impl Backend {
    pub fn name(self) -> &'static str {
        match self {
            Self::Amdsmi => "amdsmi",
            Self::Sysfs => "sysfs",
        }
    }
}
