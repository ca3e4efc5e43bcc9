//! The RDMA cards in the summary.

use serde::{Deserialize, Serialize};

use super::gpu::SymptomSummary;
use crate::model::{Nic, NicHealth, Nics, PciAddress, PortReading, Readings, Text};

#[derive(Serialize, Deserialize)]
pub struct NicSummary {
    pub name: Option<Text>,
    pub pci_address: Option<PciAddress>,
    /// The GPUs that it serves.
    pub gpus: Vec<PciAddress>,
    /// Empty if the card is gone, or did not answer.
    pub ports: Vec<PortSummary>,
    pub warnings: Vec<SymptomSummary>,
}

#[derive(Serialize, Deserialize)]
pub struct PortSummary {
    pub port: u16,
    pub up: Option<bool>,
    pub speed_bytes_per_second: Option<f64>,
}

impl NicSummary {
    /// The listed cards, and then those that are missed.
    pub(super) fn all(readings: &Readings) -> Vec<Self> {
        let listed = readings.found.all::<Nics>().flat_map(|nics| &nics.listed);
        let mut cards: Vec<_> = listed.map(|nic| Self::listed(nic, readings)).collect();
        for NicHealth { name, address, gpus, troubles } in readings.troubled_nics.iter().cloned() {
            let warnings = troubles.iter().map(|(kind, seen)| SymptomSummary::new(kind.name(), seen)).collect();
            match cards.iter_mut().find(|card| card.pci_address == address && (address.is_some() || card.name == name))
            {
                Some(card) => card.warnings = warnings,
                None => cards.push(Self { name, pci_address: address, gpus, ports: Vec::new(), warnings }),
            }
        }
        cards
    }

    fn listed(nic: &Nic, readings: &Readings) -> Self {
        let own = readings.found.items::<PortReading>().filter(|port| port.nic.name == nic.name);
        let ports = own.map(|port| PortSummary {
            port: port.number,
            up: port.is_up,
            speed_bytes_per_second: port.bytes_per_second,
        });
        Self {
            name: Some(nic.name.clone()),
            pci_address: nic.address,
            gpus: nic.gpus.clone(),
            ports: ports.collect(),
            warnings: Vec::new(),
        }
    }
}
