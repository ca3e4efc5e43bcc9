//! Which GPUs the amdgpu driver has, and where their files are.

use std::{
    collections::BTreeMap,
    fs,
    io::ErrorKind,
    os::unix::fs::DirEntryExt,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use super::kfd;
use crate::{
    host::{file, recorder},
    model::{PciAddress, Text},
};

const DRIVER: &str = "sys/bus/pci/drivers/amdgpu";
const TOPOLOGY_PATIENCE: Duration = Duration::from_secs(1);

/// Where one GPU is.
pub struct Location {
    pub address: PciAddress,
    pub folder: PathBuf,
    pub driver_version: Option<Text>,
    pub render_minor: Option<u32>,
    /// In order of partition. Empty where KFD is missing or hangs, or the device cgroup hides this GPU.
    pub kfd_nodes: Vec<kfd::Node>,
    /// The platform devices that stand for partitions, of all GPUs, by render minor.
    pub partition_devices: Arc<BTreeMap<u32, PathBuf>>,
}

/// For use between polls. Each reads its file anew.
impl Location {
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

pub struct Inventory {
    /// In PCI order.
    pub locations: Vec<Arc<Location>>,
    pub why_no_gpus: Option<Text>,
    /// Devices without a render node. A probe makes those last, after KFD's topology has changed.
    unregistered: Vec<PathBuf>,
}

/// Keeps the inventory until the driver's devices or KFD's topology change, or a render node appears.
pub struct Scanner {
    root: PathBuf,
    topology: kfd::Reader,
    known: Option<(Fingerprint, Arc<Inventory>)>,
}

/// The inode of the driver's link to each device. After a reload, only that need differ: KFD's generation starts again.
type Bindings = BTreeMap<PciAddress, u64>;

#[derive(PartialEq)]
struct Fingerprint {
    devices: Option<Bindings>,
    generation: Option<String>,
}

impl Scanner {
    pub fn new(root: &Path) -> Self {
        Self { root: root.into(), topology: kfd::Reader::default(), known: None }
    }

    /// Needs no descriptor, so that a lack of those is not taken for a lost GPU.
    pub fn has_lost(&self, address: PciAddress) -> bool {
        fs::metadata(self.root.join(DRIVER).join(address.to_string()))
            .is_err_and(|error| error.kind() == ErrorKind::NotFound)
    }

    pub fn scan(&mut self) -> Arc<Inventory> {
        self.scan_within(TOPOLOGY_PATIENCE)
    }

    /// A topology that takes longer than `patience` is left for a later scan to pick up.
    pub fn scan_within(&mut self, patience: Duration) -> Arc<Inventory> {
        // Taken before the survey, so that a change in its midst brings another.
        let now = Fingerprint { devices: bindings(&self.root), generation: kfd::generation(&self.root) };
        let is_current = |known: &Inventory| known.unregistered.iter().all(|device| render_minor(device).is_none());
        let unchanged = self.known.as_ref().filter(|(before, known)| *before == now && is_current(known));
        let late_nodes = match (unchanged, self.topology.late()) {
            (Some((_, inventory)), None) => return inventory.clone(),
            (Some(_), Some(kfd::Late::Nodes(nodes))) => Some(nodes),
            _ => None,
        };
        let addresses = now.devices.as_ref().map(|devices| Vec::from_iter(devices.keys().copied()));
        let nodes = |gpus: &[PciAddress]| {
            late_nodes.unwrap_or_else(|| self.topology.nodes_by_gpu(&self.root, gpus, patience.min(TOPOLOGY_PATIENCE)))
        };
        let inventory = Arc::new(survey(&self.root, addresses.as_deref(), nodes));
        self.known.insert((now, inventory)).1.clone()
    }
}

/// `None` if the driver is not loaded.
fn bindings(root: &Path) -> Option<Bindings> {
    let entries = fs::read_dir(root.join(DRIVER)).ok()?.flatten();
    Some(entries.filter_map(|entry| Some((entry.file_name().to_str()?.parse().ok()?, entry.ino()))).collect())
}

fn survey(root: &Path, addresses: Option<&[PciAddress]>, nodes: impl FnOnce(&[PciAddress]) -> kfd::Nodes) -> Inventory {
    addresses.inspect(|_| recorder::present(|| root.join(DRIVER)));
    let Some(addresses @ [_, ..]) = addresses else {
        let why_no_gpus = Some(why_no_gpus(root, addresses.is_some()).into());
        return Inventory { locations: Vec::new(), why_no_gpus, unregistered: Vec::new() };
    };
    // The driver that ships with the kernel has no version of its own.
    let versions = ["sys/module/amdgpu/version", "proc/sys/kernel/osrelease"];
    let driver_version = versions.iter().find_map(|path| file::label(&file::text(&root.join(path))?));
    let mut nodes = nodes(addresses);
    let mut unregistered = Vec::new();
    let mut minor_of = |device: &Path| {
        let minor = render_minor(device);
        unregistered.extend(minor.is_none().then(|| device.into()));
        minor
    };
    let with_minor = |folder: PathBuf| Some((minor_of(&folder)?, folder));
    let partition_devices = Arc::new(BTreeMap::from_iter(platform_devices(root).filter_map(with_minor)));
    let location = |&address: &PciAddress| {
        let link = root.join(DRIVER).join(address.to_string());
        recorder::present(|| link.clone());
        Arc::new(Location {
            address,
            render_minor: minor_of(&link),
            folder: link.canonicalize().unwrap_or(link),
            driver_version: driver_version.clone(),
            kfd_nodes: nodes.remove(&address).unwrap_or_default(),
            partition_devices: partition_devices.clone(),
        })
    };
    Inventory { locations: addresses.iter().map(location).collect(), why_no_gpus: None, unregistered }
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

fn why_no_gpus(root: &Path, driver_loaded: bool) -> String {
    let devices = root.join("sys/bus/pci/devices");
    let elsewhere = file::names_in(&devices).into_iter().find_map(|address| {
        let uevent = file::text(&devices.join(&address).join("uevent"))?;
        let class = file::hex(file::property(&uevent, "PCI_CLASS")?)? >> 16;
        // A display controller or an accelerator.
        let is_gpu = file::property(&uevent, "PCI_ID")?.starts_with("1002:") && matches!(class, 0x03 | 0x12);
        let driver = file::property(&uevent, "DRIVER").map_or("no driver".into(), |name| format!("the {name} driver"));
        is_gpu.then(|| format!("the AMD GPU at {address} has {driver}, not amdgpu"))
    });
    elsewhere.unwrap_or_else(|| match driver_loaded {
        true => "the amdgpu driver is loaded but has no device".into(),
        false => format!("the amdgpu driver is not loaded ({} is missing)", root.join(DRIVER).display()),
    })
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
    bindings(root)?.into_keys().find(|address| {
        let read = |name| file::text(&root.join(DRIVER).join(format!("{address}/power/{name}"))).unwrap_or_default();
        read("control") == "auto" || is_asleep(&read("runtime_status")) == Some(true)
    })
}
