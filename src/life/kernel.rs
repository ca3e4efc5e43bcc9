//! The kernel's side of the GPUs: each step that changes their files or writes to the log. No step takes time.

use std::{
    fs,
    io::Write,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

use tempfile::TempDir;

use crate::{
    host::clock,
    simulate::{self, Gpu, Model},
};

const DRIVER: &str = "sys/bus/pci/drivers/amdgpu";
const MODULE: &str = "sys/module/amdgpu";
/// How the names of the PCI core's files start. A probe makes all the others.
const OF_PCI_CORE: [&str; 13] = [
    "vendor",
    "device",
    "class",
    "revision",
    "subsystem",
    "uevent",
    "current_link",
    "max_link",
    "aer_",
    "numa_node",
    "local_cpulist",
    "driver",
    "0000:",
];
/// The driver answers these with an error while it resets or wakes the GPU.
const OF_FIRMWARE: [&str; 8] = [
    "gpu_metrics",
    "gpu_busy_percent",
    "pp_dpm_sclk",
    "pp_dpm_mclk",
    "pp_dpm_socclk",
    "pp_dpm_fclk",
    "pp_dpm_vclk",
    "pp_dpm_dclk",
];
const SENSORS: [&str; 10] = [
    "temp1_input",
    "temp2_input",
    "temp3_input",
    "freq1_input",
    "freq2_input",
    "power1_input",
    "power1_average",
    "in0_input",
    "fan1_input",
    "pwm1",
];
/// What a share of a GPU lacks.
const OF_HOST: [&str; 7] =
    ["unique_id", "serial_number", "ras", "hwmon", "gpu_metrics", "gpu_busy_percent", "xgmi_port_num"];
const MI300X_SHARE: u16 = 0x74b5;

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Version {
    Linux6_1,
    Linux6_12,
    Linux7_3,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// A hive of MI300X, each with a network card.
    Server,
    Desktop,
    /// A virtual machine with shares of MI300X.
    Guest,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum State {
    Unbound,
    Probing,
    /// Its hive resets as it starts.
    AwaitingHive,
    Running,
    /// It has its files, and the firmware's are refused.
    Resetting,
    Asleep,
    Waking,
    /// A virtual machine has it.
    Lent,
    OffBus,
}

pub struct Card {
    pub state: State,
    /// In seconds since boot.
    firmware_started: f64,
    pub frozen_at: Option<f64>,
    /// Fields of the table that a fault has changed.
    pub overrides: Vec<(&'static str, Vec<u64>)>,
}

pub struct Kernel {
    folder: TempDir,
    pub node: simulate::Node,
    pub kind: Kind,
    pub version: Version,
    /// A container without CAP_SYSLOG cannot read the log.
    pub shows_log: bool,
    pub cards: Vec<Card>,
    /// From the first line of a reset to its end.
    pub is_resetting: bool,
    /// Until the exporter has read the cards' ids, nothing tells which one is where.
    pub has_new_numbers: bool,
    /// The lines since the last call of [`Self::take_new_lines`].
    new_lines: Vec<String>,
    /// For whatever needs a new number: boots, records, generations and names.
    counter: u64,
    records: u64,
}

impl Kernel {
    pub fn new(kind: Kind, gpus: usize, version: Version, shows_log: bool) -> Self {
        let gpu = |index| match kind {
            Kind::Server => Gpu::new(index, Model::Mi300x),
            Kind::Desktop => Gpu::new(index, Model::Radeon),
            Kind::Guest => Gpu { device_id: MI300X_SHARE, ..Gpu::new(index, Model::Mi300x) },
        };
        let node = simulate::Node { gpus: (0..gpus).map(gpu).collect(), sockets: 1, cores_per_socket: 1 };
        let card = |_| Card { state: State::Running, firmware_started: 0.0, frozen_at: None, overrides: Vec::new() };
        let cards = (0..gpus).map(card).collect();
        let folder = TempDir::new_in("/dev/shm").unwrap();
        let mut kernel = Self {
            folder,
            node,
            kind,
            version,
            shows_log,
            cards,
            is_resetting: false,
            has_new_numbers: false,
            new_lines: Vec::new(),
            counter: 0,
            records: 0,
        };
        kernel.build();
        kernel
    }

    pub fn root(&self) -> PathBuf {
        self.folder.path().join("root")
    }

    pub fn gpus(&self) -> std::ops::Range<usize> {
        0..self.cards.len()
    }

    pub fn address(&self, gpu: usize) -> String {
        self.node.gpus[gpu].address()
    }

    /// Writes the whole tree anew, with every GPU running.
    fn build(&mut self) {
        for folder in [self.root(), self.folder.path().join("aside")] {
            let _ = fs::remove_dir_all(&folder);
            fs::create_dir(folder).unwrap();
        }
        self.node.write(&self.root()).unwrap();
        for gpu in self.gpus() {
            self.cards[gpu].state = State::Running;
            if self.kind == Kind::Server {
                self.put(gpu, "ras/umc_err_count", "ue: 0\nce: 0\nde: 0");
            }
            if self.kind == Kind::Guest {
                for name in OF_HOST {
                    self.discard(&self.file(gpu, name));
                }
            }
        }
    }

    /// As firmware does after a change of its settings, and a cloud when it starts a guest on another host.
    pub fn renumber_buses(&mut self) {
        for gpu in &mut self.node.gpus {
            gpu.bus ^= 0x80;
            gpu.partitions = 1;
        }
        self.has_new_numbers = true;
        self.build();
    }

    /// Leaves the node as it is early in a boot.
    pub fn power_on(&mut self) {
        for gpu in self.gpus() {
            self.remove_files(gpu);
            self.unbind(gpu);
        }
        self.set_module(None);
        let number = self.next_number();
        self.write(clock::BOOT_ID, &format!("{number:08}-0000-4000-8000-000000000000"));
        self.records = 0;
        if self.shows_log {
            fs::create_dir_all(self.root().join("dev")).unwrap();
            fs::write(self.root().join("dev/kmsg"), "").unwrap();
        }
    }

    pub fn set_module(&mut self, state: Option<&str>) {
        let Some(state) = state else {
            self.discard(&self.root().join(DRIVER));
            return self.discard(&self.root().join(MODULE));
        };
        fs::create_dir_all(self.root().join(DRIVER)).unwrap();
        self.write(&format!("{MODULE}/initstate"), state);
    }

    pub fn has_finished_loading(&self) -> bool {
        fs::read_to_string(self.root().join(MODULE).join("initstate")).is_ok_and(|state| state == "live\n")
    }

    /// The driver core makes the links before it calls the probe.
    pub fn bind(&mut self, gpu: usize, driver: &str) {
        let folder = self.root().join("sys/bus/pci/drivers").join(driver);
        fs::create_dir_all(&folder).unwrap();
        symlink(self.file(gpu, ""), folder.join(self.address(gpu))).unwrap();
        symlink(folder, self.file(gpu, "driver")).unwrap();
        self.cards[gpu].state = if driver == "amdgpu" { State::Probing } else { State::Lent };
    }

    pub fn unbind(&mut self, gpu: usize) {
        self.discard(&self.file(gpu, "driver").join(self.address(gpu)));
        self.discard(&self.file(gpu, "driver"));
        self.cards[gpu].state = State::Unbound;
    }

    /// A probe makes the GPU's files near its end, and then its render node.
    pub fn add_files(&mut self, gpu: usize) {
        self.move_entries(&self.aside(gpu), &self.file(gpu, ""), |name| name != "drm");
        self.cards[gpu].firmware_started = clock::seconds_since_boot();
        self.change_topology();
    }

    pub fn end_probe(&mut self, gpu: usize) {
        self.move_entries(&self.aside(gpu), &self.file(gpu, ""), |_| true);
        if self.cards[gpu].state == State::Probing {
            self.cards[gpu].state = State::Running;
        }
        let date = if self.version == Version::Linux6_1 { " 20150101" } else { "" };
        self.log_line(format!("[drm] Initialized amdgpu 3.61.0{date} for {} on minor {}", self.address(gpu), gpu + 1));
    }

    pub fn log_letting_go(&mut self, gpu: usize) {
        self.log(gpu, if self.version < Version::Linux7_3 { "amdgpu: finishing device." } else { "finishing device." });
    }

    pub fn has_render_node(&self, gpu: usize) -> bool {
        self.file(gpu, "drm").exists()
    }

    pub fn remove_files(&mut self, gpu: usize) {
        let is_of_core = |name: &str| name == "power" || OF_PCI_CORE.iter().any(|start| name.starts_with(start));
        self.move_entries(&self.file(gpu, ""), &self.aside(gpu), |name| !is_of_core(name));
        self.change_topology();
    }

    pub fn leave_bus(&mut self, gpu: usize) {
        self.unbind(gpu);
        self.discard(&self.root().join("sys/bus/pci/devices").join(self.address(gpu)));
        self.discard(&self.file(gpu, ""));
        self.change_topology();
        self.cards[gpu].state = State::OffBus;
    }

    /// A folder in a file's place gives an error on each read.
    pub fn refuse(&mut self, gpu: usize, state: State) {
        for path in self.files_of_firmware(gpu) {
            fs::rename(&path, path.with_extension("refused")).unwrap();
            fs::create_dir(path).unwrap();
        }
        self.cards[gpu].state = state;
    }

    /// The firmware has started anew.
    pub fn answer(&mut self, gpu: usize) {
        for path in self.files_of_firmware(gpu) {
            fs::remove_dir(&path).unwrap();
            fs::rename(path.with_extension("refused"), path).unwrap();
        }
        self.cards[gpu].state = State::Running;
        self.cards[gpu].firmware_started = clock::seconds_since_boot();
    }

    pub fn split(&mut self, gpu: usize, partitions: usize) {
        self.node.gpus[gpu].partitions = partitions;
        self.put(gpu, "current_compute_partition", ["SPX", "DPX", "QPX", "CPX"][partitions.ilog2() as usize]);
        self.discard(&self.root().join("sys/class/kfd"));
        self.discard(&self.root().join("sys/devices/virtual/kfd"));
        self.node.write_topology(&self.root()).unwrap();
        self.change_topology();
    }

    /// Call before the exporter reads.
    pub fn write_tables(&self) {
        let now = clock::seconds_since_boot();
        for (index, (gpu, card)) in self.node.gpus.iter().zip(&self.cards).enumerate() {
            let path = self.file(index, "gpu_metrics");
            if !path.is_file() {
                continue;
            }
            let age = card.frozen_at.unwrap_or(now) - card.firmware_started;
            let mut values = gpu.values(age);
            values.set("system_clock_counter", (now * 1e9) as u64);
            if gpu.model == Model::Mi300x {
                values.set("firmware_timestamp", (age * 1e8) as u64).set("accumulation_counter", (age * 1e3) as u64);
            }
            values.0.extend(card.overrides.clone());
            fs::write(path, gpu.table(&values)).unwrap();
        }
    }

    /// As `dev_err` and its kin print it.
    pub fn log(&mut self, gpu: usize, text: &str) {
        let prefix = if self.version < Version::Linux7_3 { "amdgpu: " } else { "" };
        self.log_line(format!("amdgpu {}: {prefix}{text}", self.address(gpu)));
    }

    pub fn log_line(&mut self, line: String) {
        if self.shows_log {
            let microseconds = ((clock::seconds_since_boot() - clock::seconds_suspended()) * 1e6) as u64;
            let mut log = fs::File::options().append(true).open(self.root().join("dev/kmsg")).unwrap();
            log.write_all(format!("6,{},{microseconds},-;{line}\n", self.records).as_bytes()).unwrap();
            self.records += 1;
        }
        self.new_lines.push(line);
    }

    pub fn take_new_lines(&mut self) -> Vec<String> {
        std::mem::take(&mut self.new_lines)
    }

    pub fn put(&self, gpu: usize, name: &str, text: &str) {
        fs::write(self.file(gpu, name), format!("{text}\n")).unwrap();
    }

    /// Any file under the root.
    pub fn write(&self, path: &str, text: &str) {
        let path = self.root().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, format!("{text}\n")).unwrap();
    }

    /// Moves it out of the tree, if it is there. Deleting it would free its inode, which sysfs does not use again.
    pub fn discard(&mut self, path: &Path) {
        let number = self.next_number();
        let _ = fs::rename(path, self.folder.path().join(format!("aside/discarded{number}")));
    }

    fn change_topology(&mut self) {
        let generation = self.next_number();
        self.write("sys/class/kfd/kfd/topology/generation_id", &generation.to_string());
    }

    fn next_number(&mut self) -> u64 {
        self.counter += 1;
        self.counter
    }

    fn file(&self, gpu: usize, name: &str) -> PathBuf {
        self.root().join(self.node.gpus[gpu].folder()).join(name).components().collect()
    }

    /// Where the driver's files wait while it does not have the GPU.
    fn aside(&self, gpu: usize) -> PathBuf {
        self.folder.path().join(format!("aside/gpu{gpu}"))
    }

    fn files_of_firmware(&self, gpu: usize) -> Vec<PathBuf> {
        let hwmon = self.root().join(self.node.gpus[gpu].hwmon_folder());
        let paths =
            OF_FIRMWARE.map(|name| self.file(gpu, name)).into_iter().chain(SENSORS.map(|name| hwmon.join(name)));
        paths.filter(|path| path.exists()).collect()
    }

    fn move_entries(&self, from: &Path, to: &Path, is_moved: impl Fn(&str) -> bool) {
        fs::create_dir_all(to).unwrap();
        let names: Vec<_> = fs::read_dir(from).unwrap().map(|entry| entry.unwrap().file_name()).collect();
        for name in names.iter().filter(|name| is_moved(name.to_str().unwrap())) {
            fs::rename(from.join(name), to.join(name)).unwrap();
        }
    }
}
