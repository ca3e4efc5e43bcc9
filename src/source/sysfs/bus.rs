//! The AMD GPUs on the PCI bus, with those that amdgpu does not have. None of these files wakes a device.

use std::{
    collections::BTreeSet,
    fs,
    io::{self, ErrorKind},
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use super::{
    inventory::{DRIVER, Inventory},
    pcie::outermost_port,
    product_name::product_name,
    slots::slots,
    uuid::is_unique,
};
use crate::{
    host::file,
    model::{Bus, BusGpu, Chip, Driver, PciAddress, is_for_amdgpu},
};

const DEVICES: &str = "sys/bus/pci/devices";
/// A server has hundreds of PCI devices, so they are not listed in every poll.
const LISTING_LIFE: Duration = Duration::from_secs(60);
const AMD: u64 = 0x1002;
const DISPLAY_CLASS: u64 = 0x03;
const ACCELERATOR_CLASS: u64 = 0x12;

pub struct BusScanner {
    root: PathBuf,
    known: Option<(Arc<Inventory>, Instant, Arc<Bus>)>,
}

impl BusScanner {
    pub fn new(root: &Path) -> Self {
        Self { root: root.into(), known: None }
    }

    pub fn scan(&mut self, inventory: &Arc<Inventory>) -> io::Result<Arc<Bus>> {
        // The inventory changes with amdgpu's devices. The few others are looked at each time.
        let is_unchanged = |gpu: &BusGpu| {
            matches!(gpu.driver, Driver::Amdgpu { .. })
                || self.gpu(gpu.address, inventory).is_some_and(|now| now.driver == gpu.driver)
        };
        if let Some((known, listed, bus)) = &self.known
            && Arc::ptr_eq(known, inventory)
            && listed.elapsed() < LISTING_LIFE
            && bus.gpus.iter().all(is_unchanged)
        {
            return Ok(bus.clone());
        }
        if let Some(kind) = inventory.listing_error.filter(|&kind| kind != ErrorKind::NotFound) {
            return Err(kind.into());
        }
        let mut addresses = BTreeSet::from_iter(inventory.locations.iter().map(|location| location.address));
        match fs::read_dir(self.root.join(DEVICES)) {
            Ok(entries) => addresses
                .extend(entries.flatten().filter_map(|entry| entry.file_name().to_str()?.parse::<PciAddress>().ok())),
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => return Err(error),
        }
        let gpus = Vec::from_iter(addresses.into_iter().filter_map(|address| self.gpu(address, inventory)));
        let why_no_gpus = inventory.locations.is_empty().then(|| self.why_no_gpus(&gpus, inventory).into());
        let bus = Arc::new(Bus { gpus, slots: slots(inventory), why_no_gpus });
        Ok(self.known.insert((inventory.clone(), Instant::now(), bus)).2.clone())
    }

    /// `uevent` is not used: some kernels lock the device for it, and a probe that hangs holds that lock.
    fn gpu(&self, address: PciAddress, inventory: &Inventory) -> Option<BusGpu> {
        let location = inventory.locations.iter().find(|location| location.address == address);
        let folder = location.map_or_else(|| self.root.join(format!("{DEVICES}/{address}")), |at| at.folder.clone());
        let hex = |name| file::hex(&file::unrecorded_text(&folder.join(name))?);
        if location.is_none() && hex("vendor")? != AMD {
            return None;
        }
        let (class, device_id) =
            (hex("class").map(|class| class >> 16), hex("device").and_then(|id| id.try_into().ok()));
        let is_instinct = class == Some(ACCELERATOR_CLASS) || Chip::of(device_id, None).is_instinct();
        let driver = match (location, class) {
            (Some(location), _) => Driver::Amdgpu { binding: location.binding },
            (None, Some(DISPLAY_CLASS | ACCELERATOR_CLASS)) => other_driver(&folder).unwrap_or(Driver::Missing {
                // On a host, a virtual function without a driver is waiting for a guest.
                is_for_amdgpu: (is_instinct || device_id.is_some_and(is_for_amdgpu)) && !folder.join("physfn").exists(),
            }),
            _ => return None,
        };
        let (real, as_address) =
            (folder.canonicalize().unwrap_or_default(), |path: &Path| path.file_name()?.to_str()?.parse().ok());
        let bridges = Vec::from_iter(real.ancestors().skip(1).map_while(as_address));
        Some(BusGpu {
            address,
            driver,
            has_own_root_port: outermost_port(&real).parent().and_then(as_address) == bridges.last().copied(),
            bridges,
            device_id,
            unique_id: hex("unique_id").filter(is_unique),
            product_name: device_id.map(|id| product_name(id, hex("revision").and_then(|it| it.try_into().ok()))),
            is_instinct,
            kfd_nodes: location.map_or(0, |location| location.kfd_nodes.len()),
        })
    }

    fn why_no_gpus(&self, gpus: &[BusGpu], inventory: &Inventory) -> String {
        match gpus.first() {
            Some(BusGpu { address, driver: Driver::Other(name), .. }) => {
                format!("the AMD GPU at {address} has the {name} driver, not amdgpu")
            }
            _ if inventory.listing_error.is_none() => "the amdgpu driver is loaded but has no device".into(),
            _ => format!("the amdgpu driver is not loaded ({} is missing)", self.root.join(DRIVER).display()),
        }
    }
}

/// The driver that has the device, or for which it is reserved, as between two virtual machines.
fn other_driver(device: &Path) -> Option<Driver> {
    let name = match fs::read_link(device.join("driver")) {
        Ok(link) => link.file_name()?.to_str()?.to_owned(),
        Err(_) => file::unrecorded_text(&device.join("driver_override"))?,
    };
    file::label(&name).filter(|name| name != "amdgpu" && name != "(null)").map(Driver::Other)
}
