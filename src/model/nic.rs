//! RDMA network cards and their ports.

use std::sync::Arc;

use super::{EventKind, PciAddress, Text};

#[derive(Debug, Default, PartialEq)]
pub struct Nic {
    /// The kernel's, such as `mlx5_0`.
    pub name: Text,
    /// Absent for a software device.
    pub address: Option<PciAddress>,
    /// PCI's vendor and device.
    pub ids: Option<(u16, u16)>,
    /// Its `node_guid`, which it keeps when the buses are numbered anew.
    pub guid: Option<Text>,
    /// What tells boards of one chip apart, such as a 200 Gb/s card from a 400 Gb/s one.
    pub board: Option<Text>,
    /// Set if its PCIe link has fewer lanes than both its ends can do.
    pub narrow_link: Option<Lanes>,
    pub vendor: Option<Text>,
    pub driver: Option<Text>,
    pub firmware: Option<Text>,
    pub is_virtual: bool,
    /// The GPUs to which no other card is nearer.
    pub gpus: Vec<PciAddress>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Lanes {
    pub actual: u8,
    pub expected: u8,
}

/// The node's cards, as last listed.
pub struct Nics {
    pub listed: Vec<Arc<Nic>>,
    /// Functions that may be missing from `listed` only because a pod, a virtual machine or a bond has them.
    pub handed_out: Vec<PciAddress>,
    /// Every device on the PCI bus.
    pub on_bus: Arc<[PciAddress]>,
}

/// What is wrong with a card that has had a port up. The card itself may be gone.
#[derive(Clone, Debug)]
pub struct NicHealth {
    pub name: Option<Text>,
    pub address: Option<PciAddress>,
    pub gpus: Vec<PciAddress>,
    /// Each with what was seen.
    pub troubles: Vec<(EventKind, Text)>,
}

#[derive(Debug)]
pub struct PortReading {
    pub nic: Arc<Nic>,
    pub number: u16,
    pub interface: Option<Text>,
    pub is_up: Option<bool>,
    /// Its network interface is set down, as it is when it returns from a pod.
    pub is_switched_off: bool,
    pub is_infiniband: bool,
    pub bytes_per_second: Option<f64>,
    /// How often its link has gone down.
    pub flaps: Option<u64>,
    pub counts: Vec<(Traffic, f64)>,
    /// Further files that were asked for by name.
    pub by_file: Vec<(&'static str, f64)>,
}

/// What a port counts, each with its direction or kind.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Traffic {
    Bytes(&'static str),
    Packets(&'static str),
    Errors(&'static str),
    Congestion(&'static str),
}
