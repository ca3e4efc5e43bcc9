//! The AMD GPUs on the PCI bus, with those that amdgpu does not have. None of these files wakes a device.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    io::{self, ErrorKind},
    os::unix::fs::DirEntryExt,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use super::{
    inventory::{DRIVER, Inventory, Location},
    pci_files::{PciFiles, Unread},
    pcie::outermost_port,
    product_name::product_name,
    slots::slots,
    uuid::is_unique,
};
use crate::{
    host::{clock, file},
    model::{Bus, BusGpu, Chip, Driver, Fault, PciAddress, is_for_amdgpu},
};

const DEVICES: &str = "sys/bus/pci/devices";
/// A server has hundreds of PCI devices, so they are not listed in every poll.
const LISTING_LIFE: Duration = Duration::from_secs(60);
const AMD: u64 = 0x1002;
const DISPLAY_CLASS: u64 = 0x03;
const ACCELERATOR_CLASS: u64 = 0x12;

pub struct BusScanner {
    root: PathBuf,
    files: PciFiles,
    /// Other makers' devices, each with the inode of its link. They are read only once.
    others: BTreeSet<(PciAddress, u64)>,
    last: Option<Listing>,
}

struct Listing {
    inventory: Arc<Inventory>,
    bus: Arc<Bus>,
    expires: Instant,
}

impl BusScanner {
    pub fn new(root: &Path) -> Self {
        Self { root: root.into(), files: PciFiles::default(), others: BTreeSet::new(), last: None }
    }

    pub fn faults(&self) -> impl Iterator<Item = Fault> {
        self.files.faults()
    }

    /// A file that has not answered by `deadline` is left for a later scan to pick up.
    pub fn scan(&mut self, inventory: &Arc<Inventory>, deadline: Instant) -> io::Result<Arc<Bus>> {
        self.files.start_poll(deadline);
        if let Some(bus) = self.unchanged_bus(inventory) {
            return Ok(bus);
        }
        if let Some(kind) = inventory.listing_error.filter(|&kind| kind != ErrorKind::NotFound) {
            return Err(kind.into());
        }
        let mut devices = self.devices()?;
        self.others.retain(|(address, inode)| devices.get(address) == Some(inode));
        for location in &inventory.locations {
            devices.entry(location.address).or_default();
        }

        let mut bus = Bus { slots: slots(inventory), module: inventory.module, ..Bus::default() };
        for (address, inode) in devices {
            if let Some(location) = inventory.locations.iter().find(|location| location.address == address) {
                bus.gpus.push(self.bound_gpu(location));
            } else if !self.others.contains(&(address, inode)) {
                match self.unbound_gpu(address, inode) {
                    Ok(gpu) => bus.gpus.extend(gpu),
                    Err(Unread) => bus.unidentified.push(address),
                }
            }
        }
        if inventory.locations.is_empty() {
            bus.why_no_gpus = Some(self.why_no_gpus(&bus.gpus, inventory).into());
        }

        let is_whole = !self.files.has_late_reads() && bus.unidentified.is_empty();
        self.files.drop_ended_reads();
        let expires = clock::instant() + if is_whole { LISTING_LIFE } else { Duration::ZERO };
        let bus = Arc::new(bus);
        self.last = Some(Listing { inventory: inventory.clone(), bus: bus.clone(), expires });
        Ok(bus)
    }

    /// The inventory changes with amdgpu's devices. The few other GPUs are looked at each time.
    fn unchanged_bus(&mut self, inventory: &Arc<Inventory>) -> Option<Arc<Bus>> {
        let last = self.last.as_ref()?;
        if !Arc::ptr_eq(&last.inventory, inventory) || clock::instant() >= last.expires {
            return None;
        }
        let bus = last.bus.clone();
        for gpu in bus.gpus.iter().filter(|gpu| !matches!(gpu.driver, Driver::Amdgpu { .. })) {
            let folder = self.folder(gpu.address);
            if !folder.exists() || self.driver_of(gpu, &folder) != gpu.driver {
                return None;
            }
        }
        (!self.files.has_late_reads()).then_some(bus)
    }

    /// Each with the inode of its link, which is new whenever a device appears.
    fn devices(&self) -> io::Result<BTreeMap<PciAddress, u64>> {
        let entries = match fs::read_dir(self.root.join(DEVICES)) {
            Ok(entries) => entries.flatten(),
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(BTreeMap::new()),
            Err(error) => return Err(error),
        };
        Ok(entries.filter_map(|entry| Some((entry.file_name().to_str()?.parse().ok()?, entry.ino()))).collect())
    }

    fn folder(&self, address: PciAddress) -> PathBuf {
        self.root.join(format!("{DEVICES}/{address}"))
    }

    fn bound_gpu(&mut self, location: &Location) -> BusGpu {
        let class = self.files.hex(location.folder.join("class")).ok().flatten();
        let device_id = self.files.hex(location.folder.join("device")).ok().flatten();
        let gpu = self.describe(location.address, &location.folder, class, device_id);
        BusGpu {
            driver: Driver::Amdgpu { binding: location.binding },
            has_render_node: location.render_minor.is_some(),
            kfd_nodes: location.kfd_nodes.len(),
            ..gpu
        }
    }

    /// `uevent` is not used: some kernels lock the device for it.
    fn unbound_gpu(&mut self, address: PciAddress, inode: u64) -> Result<Option<BusGpu>, Unread> {
        let folder = self.folder(address);
        let Some(vendor) = self.files.hex(folder.join("vendor"))? else { return Ok(None) };
        let class = if vendor == AMD { self.files.hex(folder.join("class"))? } else { None };
        if !class.is_some_and(|class| [DISPLAY_CLASS, ACCELERATOR_CLASS].contains(&(class >> 16))) {
            if vendor != AMD {
                self.others.insert((address, inode));
            }
            return Ok(None);
        }
        let device_id = self.files.hex(folder.join("device"))?;
        let gpu = self.describe(address, &folder, class, device_id);
        Ok(Some(BusGpu { driver: self.driver_of(&gpu, &folder), ..gpu }))
    }

    /// All but what its driver makes.
    fn describe(&mut self, address: PciAddress, folder: &Path, class: Option<u64>, device_id: Option<u64>) -> BusGpu {
        let device_id = device_id.and_then(|id| id.try_into().ok());
        let revision = self.files.hex(folder.join("revision")).ok().flatten();
        let unique_id = self.files.hex(folder.join("unique_id")).ok().flatten();
        let real_path = folder.canonicalize().unwrap_or_default();
        let as_address = |path: &Path| path.file_name()?.to_str()?.parse().ok();
        let bridges: Vec<_> = real_path.ancestors().skip(1).map_while(as_address).collect();
        let is_accelerator = class.is_some_and(|class| class >> 16 == ACCELERATOR_CLASS);
        BusGpu {
            address,
            driver: Driver::Missing { is_for_amdgpu: false },
            has_own_root_port: outermost_port(&real_path).parent().and_then(as_address) == bridges.last().copied(),
            bridges,
            device_id,
            unique_id: unique_id.filter(is_unique),
            product_name: device_id.map(|id| product_name(id, revision.and_then(|revision| revision.try_into().ok()))),
            is_instinct: is_accelerator || Chip::of(device_id, None).is_instinct(),
            has_render_node: false,
            kfd_nodes: 0,
        }
    }

    /// For a GPU that amdgpu does not have: the driver that has it, or for which it is reserved, as between two
    /// virtual machines.
    fn driver_of(&mut self, gpu: &BusGpu, folder: &Path) -> Driver {
        let name = match fs::read_link(folder.join("driver")) {
            Ok(link) => link.file_name().and_then(|name| name.to_str()).map(str::to_owned),
            Err(_) => match self.files.text(folder.join("driver_override")) {
                Ok(name) => name,
                Err(Unread) => self.last_other_driver(gpu.address),
            },
        };
        if let Some(other) =
            name.and_then(|name| file::label(&name)).filter(|name| name != "amdgpu" && name != "(null)")
        {
            return Driver::Other(other);
        }
        // On a host, a virtual function without a driver is waiting for a guest.
        let is_virtual_function = folder.join("physfn").exists();
        let is_supported = gpu.is_instinct || gpu.device_id.is_some_and(is_for_amdgpu);
        Driver::Missing { is_for_amdgpu: is_supported && !is_virtual_function }
    }

    fn last_other_driver(&self, address: PciAddress) -> Option<String> {
        match &self.last.as_ref()?.bus.gpus.iter().find(|gpu| gpu.address == address)?.driver {
            Driver::Other(name) => Some(name.to_string()),
            _ => None,
        }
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
