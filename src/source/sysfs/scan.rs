//! The latest list of GPUs, for the sources that are read after it.

use std::sync::{Arc, Mutex};

use super::inventory::{Inventory, Location};
use crate::{
    model::{Bus, PciAddress},
    sync::lock,
};

/// The name of the source that makes it.
pub const SCAN: &str = "sysfs";

#[derive(Default)]
pub struct Scan {
    pub inventory: Arc<Inventory>,
    pub bus: Arc<Bus>,
    pub chosen: Vec<PciAddress>,
}

#[derive(Clone, Default)]
pub struct LatestScan(Arc<Mutex<Arc<Scan>>>);

impl LatestScan {
    pub fn get(&self) -> Arc<Scan> {
        lock(&self.0).clone()
    }

    pub fn replace(&self, scan: Scan) -> Arc<Scan> {
        std::mem::replace(&mut lock(&self.0), Arc::new(scan))
    }

    pub fn location_if_chosen(&self, address: PciAddress) -> Option<Arc<Location>> {
        let scan = Some(self.get()).filter(|scan| scan.chosen.contains(&address))?;
        scan.inventory.locations.iter().find(|location| location.address == address).cloned()
    }
}
