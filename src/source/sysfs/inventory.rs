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
    host::{file, recorder},
    model::{Chip, ChipFamily, Fault, PciAddress, Text},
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
    /// Devices without a render node. A probe makes those last, after KFD's topology has changed.
    unregistered: Vec<PathBuf>,
}

/// Keeps the inventory until the driver's devices or KFD's topology change, or a render node appears.
pub struct Scanner {
    root: PathBuf,
    topology: kfd::Reader,
    known: Option<(Fingerprint, Arc<Inventory>)>,
}

/// After a reload, only the bindings need differ, since KFD's generation starts again.
type Bindings = Result<BTreeMap<PciAddress, u64>, ErrorKind>;

#[derive(PartialEq)]
struct Fingerprint {
    devices: Bindings,
    generation: Option<String>,
}

impl Scanner {
    pub fn new(root: &Path) -> Self {
        Self { root: root.into(), topology: kfd::Reader::default(), known: None }
    }

    pub fn faults(&self) -> impl Iterator<Item = Fault> {
        self.topology.faults()
    }

    pub fn scan(&mut self) -> Arc<Inventory> {
        self.scan_until(Instant::now() + TOPOLOGY_PATIENCE)
    }

    /// A topology that has not answered by `limit` is left for a later scan to pick up.
    pub fn scan_until(&mut self, limit: Instant) -> Arc<Inventory> {
        let patience = limit.saturating_duration_since(Instant::now());
        // Taken before the survey, so that a change in its midst brings another.
        let now = Fingerprint { devices: bindings(&self.root), generation: kfd::generation(&self.root) };
        let is_current = |known: &Inventory| known.unregistered.iter().all(|device| render_minor(device).is_none());
        let unchanged = self.known.as_ref().filter(|(before, known)| *before == now && is_current(known));
        let late_nodes = match (unchanged, self.topology.late()) {
            (Some((_, inventory)), None) => return inventory.clone(),
            (Some(_), Some(kfd::Late::Nodes(nodes))) => Some(nodes),
            _ => None,
        };

        let nodes = |gpus: &[PciAddress]| {
            late_nodes.unwrap_or_else(|| self.topology.nodes_by_gpu(&self.root, gpus, patience.min(TOPOLOGY_PATIENCE)))
        };
        let inventory = Arc::new(survey(&self.root, &now.devices, nodes));
        self.known.insert((now, inventory)).1.clone()
    }
}

fn bindings(root: &Path) -> Bindings {
    let entries = fs::read_dir(root.join(DRIVER)).map_err(|error| error.kind())?.flatten();
    Ok(entries.filter_map(|entry| Some((entry.file_name().to_str()?.parse().ok()?, entry.ino()))).collect())
}

fn survey(root: &Path, bindings: &Bindings, nodes: impl FnOnce(&[PciAddress]) -> kfd::Nodes) -> Inventory {
    bindings.iter().for_each(|_| recorder::present(|| root.join(DRIVER)));
    let Some(bindings) = bindings.as_ref().ok().filter(|bindings| !bindings.is_empty()) else {
        return Inventory { listing_error: bindings.as_ref().err().copied(), ..Inventory::default() };
    };
    // The driver that ships with the kernel has no version of its own.
    let versions = ["sys/module/amdgpu/version", "proc/sys/kernel/osrelease"];
    let driver_version = versions.iter().find_map(|path| file::label(&file::text(&root.join(path))?));
    let mut nodes = nodes(&Vec::from_iter(bindings.keys().copied()));
    let mut unregistered = Vec::new();
    let mut minor_of = |device: &Path| {
        let minor = render_minor(device);
        unregistered.extend(minor.is_none().then(|| device.into()));
        minor
    };
    let with_minor = |folder: PathBuf| Some((minor_of(&folder)?, folder));
    let partition_devices = Arc::new(BTreeMap::from_iter(platform_devices(root).filter_map(with_minor)));
    let location = |(&address, &binding): (&PciAddress, &u64)| {
        let link = root.join(DRIVER).join(address.to_string());
        recorder::present(|| link.clone());
        Arc::new(Location {
            address,
            binding,
            render_minor: minor_of(&link),
            cper_ring: card_number(&link)
                .map(|card| root.join(format!("sys/kernel/debug/dri/{card}/amdgpu_ring_cper"))),
            folder: link.canonicalize().unwrap_or(link),
            driver_version: driver_version.clone(),
            kfd_nodes: nodes.remove(&address).unwrap_or_default(),
            partition_devices: partition_devices.clone(),
            kfd_is_gtt: OnceLock::new(),
        })
    };
    Inventory { locations: bindings.iter().map(location).collect(), listing_error: None, unregistered }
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
