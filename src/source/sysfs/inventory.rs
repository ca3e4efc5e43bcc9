//! Which GPUs the amdgpu driver has, and where their files are.

use std::{
    collections::BTreeMap,
    fs,
    io::ErrorKind,
    os::unix::fs::DirEntryExt,
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
    time::{Duration, Instant},
};

use super::kfd;
use crate::{
    host::{blocking::Blocking, file, folder::Folder, recorder},
    model::{Chip, ChipFamily, Fault, Module, PciAddress, Text},
};

pub const DRIVER: &str = "sys/bus/pci/drivers/amdgpu";
const TOPOLOGY_PATIENCE: Duration = Duration::from_secs(1);

/// Where one GPU is.
pub struct Location {
    pub address: PciAddress,
    pub folder: PathBuf,
    /// The inode of the driver's link to it, which is new after each reload.
    pub binding: u64,
    pub driver_version: Option<Text>,
    pub render_minor: Option<u32>,
    /// In debugfs.
    pub cper_ring: Option<PathBuf>,
    /// In order of partition. Empty where KFD is missing or hangs, or the device cgroup hides this GPU.
    pub kfd_nodes: Vec<kfd::Node>,
    /// The platform devices that stand for partitions, of all GPUs, by render minor.
    pub partition_devices: Arc<BTreeMap<u32, PathBuf>>,
    kfd_is_gtt: OnceLock<bool>,
}

/// For use outside a GPU's own poll.
impl Location {
    /// From Linux 6.10, ROCm on an APU takes the host's memory. KFD still calls that VRAM, but gives it another size.
    pub fn kfd_is_gtt(&self) -> bool {
        *self.kfd_is_gtt.get_or_init(|| {
            let text = |name| file::text(&self.folder.join(name));
            let bytes = |name| text(name)?.parse::<u64>().ok().filter(|&bytes| bytes > 0);
            let device_id = text("device").and_then(|id| file::hex(&id)?.try_into().ok());
            let is_apu = Chip::of(device_id, None).family == ChipFamily::Apu;
            match (self.kfd_nodes.first().and_then(|node| node.memory_bytes), bytes("mem_info_vram_total")) {
                (_, None) => false,
                (Some(of_kfd), Some(vram)) => of_kfd > vram || is_apu && of_kfd != vram,
                (None, vram) => is_apu && bytes("mem_info_gtt_total") > vram,
            }
        })
    }

    pub fn is_asleep(&self) -> bool {
        file::text(&self.folder.join("power/runtime_status")).and_then(|status| is_asleep(&status)) == Some(true)
    }

    /// Awake and not in a reset, during which the driver refuses this file.
    pub fn answers(&self) -> bool {
        !self.is_asleep() && self.performance_level().is_some()
    }

    /// Would wake a sleeping GPU.
    pub fn performance_level(&self) -> Option<String> {
        file::text(&self.folder.join("power_dpm_force_performance_level"))
    }

    /// The state of the peak-TOPS limiter, which some MI300 parts have.
    pub fn peak_limiter(&self) -> Option<String> {
        file::text(&self.folder.join("ptl/ptl_enable"))
    }
}

#[derive(Default)]
pub struct Inventory {
    /// In PCI order.
    pub locations: Vec<Arc<Location>>,
    /// Of the driver's folder. `NotFound` means that the driver is not loaded.
    pub listing_error: Option<ErrorKind>,
    pub module: Module,
    /// Devices without a render node. A probe makes those last, after KFD's topology has changed.
    unregistered: Vec<PathBuf>,
}

/// Keeps the inventory until the driver's devices or KFD's topology change, or a render node appears.
pub struct Scanner {
    root: PathBuf,
    /// Has KFD's generation, which changes whenever nodes come or go.
    kfd_folder: Folder,
    module_folder: Folder,
    topology: Blocking<kfd::Topology>,
    driver_version: Blocking<Option<Text>>,
    garbled_nodes: Vec<Fault>,
    known: Option<(Fingerprint, Arc<Inventory>)>,
}

/// After a reload, only the bindings need differ, since KFD's generation starts again.
type Bindings = Result<BTreeMap<PciAddress, u64>, ErrorKind>;

#[derive(PartialEq)]
struct Fingerprint {
    devices: Bindings,
    module: Module,
    generation: Option<String>,
}

impl Scanner {
    pub fn new(root: &Path) -> Self {
        let mut kfd_folder = Folder::new(root.join(kfd::TOPOLOGY));
        kfd_folder.isolate_all_but(&[]);
        Self {
            root: root.into(),
            kfd_folder,
            module_folder: Folder::new(root.join("sys/module/amdgpu")),
            topology: Blocking::new("topology"),
            driver_version: Blocking::new("version"),
            garbled_nodes: Vec::new(),
            known: None,
        }
    }

    pub fn faults(&self) -> impl Iterator<Item = Fault> {
        let hung = self.topology.is_running().then(|| {
            Fault::new("KFD's topology does not answer", "until it does, partitions are found by their render nodes")
        });
        // The folder goes with the driver, which other faults tell of.
        let of_generation = self.kfd_folder.faults().filter(|_| self.kfd_folder.exists());
        hung.into_iter().chain(self.garbled_nodes.clone()).chain(of_generation)
    }

    pub fn scan(&mut self) -> Arc<Inventory> {
        self.scan_until(Instant::now() + TOPOLOGY_PATIENCE)
    }

    /// A topology that has not answered by `limit` is left for a later scan to pick up.
    pub fn scan_until(&mut self, limit: Instant) -> Arc<Inventory> {
        // The fingerprint is taken before the survey, so that a change in the survey's midst brings another.
        self.kfd_folder.refresh();
        let generation = self.kfd_folder.parse("generation_id", |text| Some(text.into()));
        let devices = bindings(&self.root);
        let now = Fingerprint { module: self.module(&devices), devices, generation };
        let unchanged = self.known.as_ref().filter(|(before, known)| *before == now && known.has_no_new_render_node());
        if unchanged.is_none() {
            self.topology.outdate();
        }

        let was_running = self.topology.is_running();
        let late_topology = self.topology.late_answer().map(|answer| answer.value);
        let has_just_ended = was_running && !self.topology.is_running();
        if let Some((_, inventory)) = unchanged.filter(|_| !has_just_ended) {
            return inventory.clone();
        }

        let deadline = limit.min(Instant::now() + TOPOLOGY_PATIENCE);
        let inventory =
            Arc::new(Inventory { module: now.module, ..self.survey(&now.devices, late_topology, deadline) });
        self.known = Some((now, inventory.clone()));
        inventory
    }

    /// A driver that is built into the kernel has no `initstate`.
    fn module(&mut self, devices: &Bindings) -> Module {
        self.module_folder.refresh();
        let state = self.module_folder.parse("initstate", |state| {
            Some(match state {
                "coming" => Module::Coming,
                "going" => Module::Going,
                _ => Module::Live,
            })
        });
        state.unwrap_or(if *devices == Err(ErrorKind::NotFound) { Module::Absent } else { Module::Live })
    }

    fn survey(&mut self, bindings: &Bindings, late_topology: Option<kfd::Topology>, deadline: Instant) -> Inventory {
        let bindings = match bindings {
            Ok(bindings) => bindings,
            Err(kind) => return Inventory { listing_error: Some(*kind), ..Inventory::default() },
        };
        recorder::present(|| self.root.join(DRIVER));
        if bindings.is_empty() {
            return Inventory::default();
        }

        let root = self.root.clone();
        let driver_version = self.driver_version.read(deadline, move || driver_version(&root)).flatten();
        let root = self.root.clone();
        let gpus: Vec<_> = bindings.keys().copied().collect();
        let topology = late_topology.or_else(|| self.topology.read(deadline, move || kfd::read(&root, &gpus)));
        let topology = topology.unwrap_or_default();
        self.garbled_nodes = topology.garbled;
        locate(&self.root, bindings, topology.nodes, driver_version)
    }
}

impl Inventory {
    fn has_no_new_render_node(&self) -> bool {
        self.unregistered.iter().all(|device| render_minor(device).is_none())
    }
}

/// The driver that ships with the kernel has no version of its own.
fn driver_version(root: &Path) -> Option<Text> {
    let versions = ["sys/module/amdgpu/version", "proc/sys/kernel/osrelease"];
    versions.iter().find_map(|path| file::label(&file::text(&root.join(path))?))
}

fn bindings(root: &Path) -> Bindings {
    let entries = fs::read_dir(root.join(DRIVER)).map_err(|error| error.kind())?.flatten();
    Ok(entries.filter_map(|entry| Some((entry.file_name().to_str()?.parse().ok()?, entry.ino()))).collect())
}

/// Only lists folders and follows links, for which the kernel takes no device's lock.
fn locate(
    root: &Path,
    bindings: &BTreeMap<PciAddress, u64>,
    mut nodes: kfd::Nodes,
    driver_version: Option<Text>,
) -> Inventory {
    let mut unregistered = Vec::new();
    let mut minor_of = |device: &Path| {
        let minor = render_minor(device);
        unregistered.extend(minor.is_none().then(|| device.into()));
        minor
    };
    let with_minor = |folder: PathBuf| Some((minor_of(&folder)?, folder));
    let partition_devices = Arc::new(platform_devices(root).filter_map(with_minor).collect::<BTreeMap<_, _>>());
    let location = |(&address, &binding): (&PciAddress, &u64)| {
        let link = root.join(DRIVER).join(address.to_string());
        recorder::present(|| link.clone());
        Arc::new(Location {
            address,
            binding,
            render_minor: minor_of(&link),
            cper_ring: cper_ring(root, &link),
            folder: link.canonicalize().unwrap_or(link),
            driver_version: driver_version.clone(),
            kfd_nodes: nodes.remove(&address).unwrap_or_default(),
            partition_devices: partition_devices.clone(),
            kfd_is_gtt: OnceLock::new(),
        })
    };
    Inventory { locations: bindings.iter().map(location).collect(), unregistered, ..Inventory::default() }
}

fn platform_devices(root: &Path) -> impl Iterator<Item = PathBuf> {
    let platform = root.join("sys/devices/platform");
    let names = file::names_in(&platform).into_iter().filter(|name| name.starts_with("amdgpu_xcp"));
    names.map(move |name| platform.join(name))
}

fn render_minor(device: &Path) -> Option<u32> {
    let minor = file::names_in(&device.join("drm")).iter().find_map(|name| name.strip_prefix("renderD")?.parse().ok());
    minor.inspect(|minor| recorder::present(|| device.join(format!("drm/renderD{minor}"))))
}

pub fn cper_ring(root: &Path, device: &Path) -> Option<PathBuf> {
    card_number(device).map(|card| root.join(format!("sys/kernel/debug/dri/{card}/amdgpu_ring_cper")))
}

fn card_number(device: &Path) -> Option<u32> {
    file::names_in(&device.join("drm")).iter().find_map(|name| name.strip_prefix("card")?.parse().ok())
}

/// Reads `power/runtime_status`.
pub fn is_asleep(status: &str) -> Option<bool> {
    match status {
        "suspended" | "suspending" => Some(true),
        "active" | "resuming" | "unsupported" | "error" => Some(false),
        _ => None,
    }
}

/// A GPU under `root` that is asleep, or that the kernel may put to sleep.
pub fn gpu_that_may_sleep(root: &Path) -> Option<PciAddress> {
    bindings(root).ok()?.into_keys().find(|address| {
        let read = |name| file::text(&root.join(DRIVER).join(format!("{address}/power/{name}"))).unwrap_or_default();
        read("control") == "auto" || is_asleep(&read("runtime_status")) == Some(true)
    })
}
