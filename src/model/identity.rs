//! What a GPU is: the facts that change only with its driver or partitioning.

use smol_str::format_smolstr;

use super::{Chip, PciAddress, Position, Text};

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

impl Identity {
    /// Each under the name of its label.
    pub fn strings(&self) -> [(&'static str, Option<&str>); 13] {
        [
            ("uuid", &self.uuid),
            ("serial", &self.serial),
            ("product_name", &self.product_name),
            ("model_number", &self.model_number),
            ("fru_id", &self.fru_id),
            ("vendor", &self.vendor),
            ("vram_vendor", &self.vram_vendor),
            ("gfx_target", &self.gfx_target),
            ("vbios_version", &self.vbios_version),
            ("driver_version", &self.driver_version),
            ("compute_partition", &self.compute_partition),
            ("memory_partition", &self.memory_partition),
            ("numa_node", &self.numa_node),
        ]
        .map(|(name, text)| (name, text.as_deref()))
    }

    pub fn chip(&self) -> &'static Chip {
        Chip::of(self.device_id, self.gfx_target.as_deref())
    }

    pub fn pci_device_id(&self) -> Option<Text> {
        self.device_id.map(|id| format_smolstr!("{id:#06x}"))
    }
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
