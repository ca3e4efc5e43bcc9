//! What is known of the host's processors.

use std::{collections::BTreeMap, sync::Arc};

use super::{Accumulator, Text};

/// One logical CPU. Architectures differ in which of these they report.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Cpu {
    pub number: u16,
    pub vendor_id: Option<Text>,
    pub model_name: Option<Text>,
    pub family: Option<Text>,
    pub model: Option<Text>,
    pub socket: Option<Text>,
    pub core_id: Option<Text>,
    pub apic_id: Option<Text>,
}

#[derive(Debug)]
pub struct CpuReading {
    pub cpus: Arc<[Cpu]>,
    pub sockets: Option<usize>,
    /// In the order of `cpus`.
    pub hertz: Vec<Option<f64>>,
}

/// One EPYC socket, in base units.
#[derive(Clone, Debug, Default)]
pub struct SocketReading {
    pub number: u16,
    pub power: Option<f64>,
    pub power_cap: Option<f64>,
    pub max_power_cap: Option<f64>,
    pub prochot: Option<f64>,
    pub fabric_clock: Option<f64>,
    pub memory_clock: Option<f64>,
    pub c0_residency: Option<f64>,
    pub memory_bandwidth: Option<f64>,
    pub max_memory_bandwidth: Option<f64>,

    pub temperatures: BTreeMap<Text, f64>,
}

#[derive(Clone, Debug)]
pub struct SocketEnergy {
    pub socket: u16,
    pub energy: Accumulator,
}

/// Each setting's name, and its value as the kernel spells it.
#[derive(Clone, Default)]
pub struct HostSettings(pub Vec<(&'static str, Text)>);
