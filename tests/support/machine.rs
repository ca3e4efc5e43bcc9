//! A simulated machine in a temporary folder, and ways to change it under a running exporter.

use std::{
    collections::BTreeSet,
    fs,
    io::Write,
    mem::MaybeUninit,
    os::{fd::OwnedFd, unix::fs::symlink},
    path::{Path, PathBuf},
    process::Command,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use rustix::fs::{CWD, Mode, OFlags, inotify, mkfifoat};
use tempfile::TempDir;

use super::{Gpu, Model, Node, Preset, Process, Run, Scrape, Server, Values, exporter};

/// Undoes what [`Machine::command`] does to that setting.
pub const USUAL_SLOW_INTERVAL: &str = "--collect.slow-interval=30s";

pub struct Machine {
    pub node: Node,
    folder: TempDir,
    records: AtomicU64,
}

impl Machine {
    pub fn of(node: Node) -> Self {
        let folder = TempDir::new().unwrap();
        node.write(folder.path()).unwrap();
        Self { node, folder, records: 0.into() }
    }

    pub fn with(gpus: impl IntoIterator<Item = Gpu>) -> Self {
        Self::of(Node { gpus: gpus.into_iter().collect(), sockets: 1, cores_per_socket: 2 })
    }

    pub fn one(model: Model) -> Self {
        Self::with([Gpu::new(0, model)])
    }

    pub fn mi300x(count: usize, revision: (u8, u8), partitions: usize) -> Self {
        Self::with((0..count).map(|index| Gpu { revision, partitions, ..Gpu::new(index, Model::Mi300x) }))
    }

    pub fn root(&self) -> &Path {
        self.folder.path()
    }

    /// `name` is under the GPU's folder; `hwmon/` stands for its hwmon folder.
    pub fn file(&self, gpu: usize, name: &str) -> PathBuf {
        let gpu = &self.node.gpus[gpu];
        match name.strip_prefix("hwmon/") {
            Some(name) => self.root().join(gpu.hwmon_folder()).join(name),
            None => self.root().join(gpu.folder()).join(name),
        }
    }

    pub fn kfd_node(&self, gpu: usize, partition: usize) -> PathBuf {
        let id = format!("{}\n", self.node.gpus[gpu].kfd_id(partition));
        let nodes = fs::read_dir(self.root().join("sys/class/kfd/kfd/topology/nodes")).unwrap();
        nodes
            .map(|node| node.unwrap().path())
            .find(|node| fs::read_to_string(node.join("gpu_id")).unwrap() == id)
            .unwrap()
    }

    pub fn put(&self, gpu: usize, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.file(gpu, name), content).unwrap();
    }

    pub fn remove(&self, gpu: usize, names: &[&str]) {
        for path in names.iter().map(|name| self.file(gpu, name)) {
            if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) }.unwrap();
        }
    }

    /// Writes the GPU's table as it is at time 0, with some fields set.
    pub fn set(&self, gpu: usize, fields: &[(&'static str, u64)]) {
        self.edit(gpu, |values| fields.iter().for_each(|&(field, value)| _ = values.set(field, value)));
    }

    pub fn edit(&self, gpu: usize, change: impl FnOnce(&mut Values)) {
        let mut values = self.node.gpus[gpu].values(0.0);
        change(&mut values);
        self.put(gpu, "gpu_metrics", self.node.gpus[gpu].table(&values));
    }

    /// Makes reading the file block, until the returned function puts it back.
    pub fn hang(&self, gpu: usize, name: &str) -> impl FnOnce() + use<> {
        Self::hang_at(self.file(gpu, name))
    }

    pub fn hang_at(path: PathBuf) -> impl FnOnce() + use<> {
        let (saved, pipe) = (path.with_extension("saved"), path.with_extension("pipe"));
        fs::rename(&path, &saved).unwrap();
        mkfifoat(CWD, &pipe, Mode::RWXU).unwrap();
        fs::hard_link(&pipe, &path).unwrap();
        move || {
            fs::rename(saved, path).unwrap();
            drop(rustix::fs::open(&pipe, OFlags::RDWR, Mode::empty()).unwrap());
            fs::remove_file(pipe).unwrap();
        }
    }

    /// Makes listing the driver's GPUs fail, until the returned function is called.
    pub fn break_list(&self) -> impl FnOnce() + use<> {
        let driver = self.root().join("sys/bus/pci/drivers/amdgpu");
        let moved = driver.with_extension("moved");
        fs::rename(&driver, &moved).unwrap();
        fs::write(&driver, "no folder").unwrap();
        move || {
            fs::remove_file(&driver).unwrap();
            fs::rename(moved, driver).unwrap();
        }
    }

    /// Makes reads of the GPU's live values fail, as in a reset, until the returned function is called.
    pub fn refuse(&self, gpu: usize) -> impl FnOnce() + use<> {
        let paths = [
            "gpu_metrics",
            "gpu_busy_percent",
            "pp_dpm_sclk",
            "pp_dpm_mclk",
            "pp_dpm_socclk",
            "pp_dpm_fclk",
            "pp_dpm_vclk",
            "pp_dpm_dclk",
        ]
        .into_iter()
        .chain([
            "hwmon/temp2_input",
            "hwmon/temp3_input",
            "hwmon/power1_input",
            "hwmon/freq1_input",
            "hwmon/freq2_input",
        ]);
        let paths: Vec<_> = paths.map(|name| self.file(gpu, name)).collect();
        for path in &paths {
            fs::rename(path, path.with_extension("saved")).unwrap();
            fs::create_dir(path).unwrap();
        }
        move || {
            for path in paths {
                fs::remove_dir(&path).unwrap();
                fs::rename(path.with_extension("saved"), path).unwrap();
            }
        }
    }

    /// Removes every trace of the GPU, as when it has fallen off the bus.
    pub fn unplug(&self, gpu: usize) {
        fs::remove_dir_all(self.kfd_node(gpu, 0)).unwrap();
        for list in ["drivers/amdgpu", "devices"] {
            fs::remove_file(self.root().join(format!("sys/bus/pci/{list}/{}", self.node.gpus[gpu].address()))).unwrap();
        }
    }

    /// Leaves the GPU on the bus with another driver or, as after a failed probe, with none.
    pub fn unbind(&self, gpu: usize, driver: Option<&str>) {
        self.unplug(gpu);
        let Gpu { device_id, model, .. } = self.node.gpus[gpu];
        let class = if model == Model::Mi300x { 0x12_0000 } else { 0x03_0000 };
        self.add_pci_device(&self.node.gpus[gpu].address(), device_id, class, driver);
    }

    /// Leaves the GPU on the bus with no driver, until the returned function is called.
    pub fn delay_probe(&self, gpu: usize) -> impl FnOnce() + use<> {
        let address = self.node.gpus[gpu].address();
        let links = ["drivers/amdgpu", "devices"].map(|list| self.root().join(format!("sys/bus/pci/{list}/{address}")));
        let targets = links.clone().map(|link| fs::read_link(link).unwrap());
        self.unbind(gpu, None);
        move || {
            fs::remove_dir_all(&links[1]).unwrap();
            targets.iter().zip(&links).for_each(|(target, link)| symlink(target, link).unwrap());
        }
    }

    /// Leaves every GPU on the bus and no amdgpu in the kernel, until the returned function is called.
    pub fn unload(&self) -> impl FnOnce() + use<> {
        self.set_module_state("going");
        let probes: Vec<_> = (0..self.node.gpus.len()).map(|gpu| self.delay_probe(gpu)).collect();
        let folders = ["sys/bus/pci/drivers/amdgpu", "sys/module/amdgpu"].map(|folder| self.root().join(folder));
        for folder in &folders {
            fs::rename(folder, folder.with_extension("unloaded")).unwrap();
        }
        move || {
            let state = folders[1].join("initstate");
            fs::write(folders[1].with_extension("unloaded").join("initstate"), "coming\n").unwrap();
            for folder in folders.iter().rev() {
                fs::rename(folder.with_extension("unloaded"), folder).unwrap();
            }
            for probe in probes {
                probe();
            }
            fs::write(state, "live\n").unwrap();
        }
    }

    pub fn set_module_state(&self, state: &str) {
        self.write("sys/module/amdgpu/initstate", &format!("{state}\n"));
    }

    pub fn boot(&self, number: u8) {
        self.write("proc/sys/kernel/random/boot_id", &format!("{number:08}-0000-4000-8000-000000000000\n"));
        if self.root().join("dev/kmsg").exists() {
            self.write("dev/kmsg", "");
        }
    }

    /// Adds records to the file that stands for `/dev/kmsg`, each as a message of this GPU's.
    pub fn log(&self, gpu: usize, messages: &[&str]) {
        let address = self.node.gpus[gpu].address();
        self.log_with_priority(3, messages.iter().map(|text| format!("amdgpu {address}: amdgpu: {text}")));
    }

    pub fn log_with_priority(&self, priority: u8, lines: impl IntoIterator<Item = String>) {
        fs::create_dir_all(self.root().join("dev")).unwrap();
        let mut log = fs::File::options().append(true).create(true).open(self.root().join("dev/kmsg")).unwrap();
        // The times are later than this machine's clock, so that no record is taken for an old one.
        let record = |line| {
            let number = self.records.fetch_add(1, Relaxed);
            format!("{priority},{number},{},-;{line}\n", (1 << 50) + number)
        };
        log.write_all(String::from_iter(lines.into_iter().map(record)).as_bytes()).unwrap();
    }

    /// As AMD's Slurm prolog.
    pub fn allocate(&self, index: usize, job: u32) {
        self.write(&format!("run/exporter/{index}"), &format!(r#"{{"SLURM_JOB_ID": "{job}"}}"#));
    }

    /// An AMD function that has only the files of the PCI core.
    pub fn add_pci_device(&self, address: &str, device_id: u16, class: u32, driver: Option<&str>) {
        let folder = format!("sys/bus/pci/devices/{address}");
        for (name, value) in [("vendor", 0x1002), ("device", device_id.into()), ("class", class)] {
            self.write(&format!("{folder}/{name}"), &format!("{value:#06x}\n"));
        }
        driver.iter().for_each(|name| {
            symlink(format!("../../drivers/{name}"), self.root().join(&folder).join("driver")).unwrap()
        });
    }

    /// Any file under the root.
    pub fn write(&self, path: &str, text: &str) {
        let path = self.root().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    /// Builds a library of tests/support to preload. Its `FOLDER` is the root.
    pub fn shim(&self, source: &str) -> PathBuf {
        let (shim, mut compiler) = (self.root().join(source).with_extension("so"), Command::new("cc"));
        compiler.args(["-shared", "-fPIC", "-Wall", "-Werror", &format!("-DFOLDER={:?}", self.root())]);
        compiler.arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/support").join(source));
        Run::of(compiler.arg("-o").arg(&shim)).succeeded();
        shim
    }

    pub fn start(&self, process: &Process) {
        self.node.write_process(self.root(), process).unwrap();
    }

    /// `vram` is GPU, partition and bytes.
    pub fn start_rocm(&self, pid: u32, cgroup: &str, vram: &[(usize, usize, u64)]) {
        self.start(&self.node.rocm_process(pid, "python3", cgroup, vram));
    }

    pub fn end(&self, pid: u32) {
        let _ = fs::remove_dir_all(self.root().join(format!("sys/class/kfd/kfd/proc/{pid}")));
        fs::remove_dir_all(self.root().join(format!("proc/{pid}"))).unwrap();
    }

    pub fn pause(&self) {
        self.write("run/amd-exporter/pause", "");
    }

    pub fn resume(&self) {
        fs::remove_file(self.root().join("run/amd-exporter/pause")).unwrap();
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = exporter(arguments);
        command.env("AMD_EXPORTER_PATH_ROOTFS", self.root()).env("AMD_EXPORTER_BACKEND", "sysfs");
        // Tests change files and expect the next scrape to show it.
        command.env("AMD_EXPORTER_COLLECT_SLOW_INTERVAL", "0");
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Run {
        Run::of(&mut self.command(arguments))
    }

    pub fn once(&self) -> Scrape {
        self.run(&["once"]).scrape()
    }

    pub fn serve(&self, arguments: &[&str]) -> Server {
        Server::start(&mut self.command(arguments))
    }

    /// Pushes to `url` ten times a second.
    pub fn pushing(&self, url: &str, arguments: &[&str]) -> Command {
        self.command(&[&["--otlp.endpoint", url, "--otlp.interval", "100ms"], arguments].concat())
    }

    /// Watches the files in some of a GPU's folders.
    pub fn watch(&self, gpu: usize, folders: &[&str]) -> Watch {
        Watch::new(folders.iter().map(|folder| self.file(gpu, folder)))
    }
}

pub struct Watch(OwnedFd);

impl Watch {
    pub fn new(folders: impl IntoIterator<Item = PathBuf>) -> Self {
        let watcher = inotify::init(inotify::CreateFlags::NONBLOCK | inotify::CreateFlags::CLOEXEC).unwrap();
        for folder in folders {
            inotify::add_watch(&watcher, folder, inotify::WatchFlags::OPEN | inotify::WatchFlags::ACCESS).unwrap();
        }
        Self(watcher)
    }

    /// How often a folder in a watched one was opened since the last call.
    pub fn folders_opened(&self) -> usize {
        let (mut buffer, mut count) = ([MaybeUninit::uninit(); 4096], 0);
        let mut events = inotify::Reader::new(&self.0, &mut buffer);
        while let Ok(event) = events.next() {
            count += usize::from(event.events().contains(inotify::ReadFlags::ISDIR | inotify::ReadFlags::OPEN));
        }
        count
    }

    /// The files opened or read since the last call.
    pub fn touched(&self) -> BTreeSet<String> {
        let (mut buffer, mut names) = ([MaybeUninit::uninit(); 4096], BTreeSet::new());
        let mut events = inotify::Reader::new(&self.0, &mut buffer);
        while let Ok(event) = events.next() {
            if !event.events().contains(inotify::ReadFlags::ISDIR) {
                names.extend(event.file_name().map(|name| name.to_string_lossy().into_owned()));
            }
        }
        names
    }
}
