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
    pub vendor: Option<Text>,
    pub driver: Option<Text>,
    pub firmware: Option<Text>,
    pub is_virtual: bool,
    /// The GPUs to which no other card is nearer.
    pub gpus: Vec<PciAddress>,
}

/// The node's cards, as last listed.
pub struct Nics {
    pub listed: Vec<Arc<Nic>>,
    /// Functions that may be missing from `listed` only because a pod or a virtual machine has them.
    pub handed_out: Vec<PciAddress>,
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
