//! Simulated nodes, as trees of the files that the kernel would show. They serve `--demo` and the tests.
//!
//! This folder imports nothing from the rest of the crate, and packs its tables from the kernel's field lists where the
//! decoder has offsets. So neither can hide the other's mistake, and the tests can include it as it is.

mod counters;
mod cper;
mod cpu;
mod device;
mod epyc;
mod kfd;
mod load;
mod nic;
mod process;
mod story;
mod table;
mod tenants;
mod tree;
mod values;

use std::{io, path::Path};

pub use counters::Counter;
pub use cper::Cper;
pub use process::{Client, Process};
use tree::Tree;
pub use values::Values;

const GTT_BYTES: u64 = 64 << 30;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Preset {
    Mi300x,
    Mi300xCpx,
    Radeon,
    Apu,
}

#[derive(Clone, Debug)]
pub struct Node {
    pub gpus: Vec<Gpu>,
    pub sockets: usize,
    pub cores_per_socket: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Model {
    /// Like the Radeon, it is behind two bridges of its own.
    Mi300x,
    /// An RX 6900 XT.
    Radeon,
    /// A Strix Point.
    Apu,
}

#[derive(Clone, Debug)]
pub struct Gpu {
    /// Makes each GPU's strings and values its own.
    pub index: usize,
    pub model: Model,
    pub device_id: u16,
    pub bus: u8,
    /// Of its `gpu_metrics`.
    pub revision: (u8, u8),
    pub partitions: usize,
    pub condition: Condition,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Condition {
    Working,
    Idle,
    /// It has uncorrectable errors, and a page to retire.
    Sick,
    /// Heat holds its clock down, and its network card is congested.
    Straggler,
}

impl Gpu {
    pub fn new(index: usize, model: Model) -> Self {
        let (device_id, revision) = match model {
            Model::Mi300x => (0x74a1, (1, 9)),
            Model::Radeon => (0x73bf, (1, 3)),
            Model::Apu => (0x150e, (3, 0)),
        };
        Self {
            index,
            model,
            device_id,
            bus: (0x05 + 0x10 * index) as u8,
            revision,
            partitions: 1,
            condition: Condition::Working,
        }
    }

    pub fn address(&self) -> String {
        format!("0000:{:02x}:00.0", self.bus)
    }

    /// Relative to the root.
    pub fn folder(&self) -> String {
        let bus = self.bus;
        let bridges = match self.model {
            Model::Apu => String::new(),
            _ => format!("0000:{:02x}:00.0/0000:{:02x}:00.0/", bus - 2, bus - 1),
        };
        format!("sys/devices/pci0000:{:02x}/0000:{0:02x}:01.1/{bridges}{}", bus - 3, self.address())
    }

    pub fn hwmon_folder(&self) -> String {
        format!("{}/hwmon/hwmon{}", self.folder(), self.index + 2)
    }

    /// The first partition is the PCI device; the others are platform devices.
    pub fn partition_folder(&self, partition: usize) -> String {
        match partition {
            0 => self.folder(),
            _ => format!("sys/devices/platform/amdgpu_xcp_{}", 7 * self.index + partition - 1),
        }
    }

    pub fn kfd_id(&self, partition: usize) -> usize {
        40_000 + 8 * self.index + partition
    }

    pub fn gfx_version(&self) -> u32 {
        match self.model {
            Model::Mi300x => 90_402,
            Model::Radeon => 100_300,
            Model::Apu => 110_500,
        }
    }

    pub fn xccs_per_partition(&self) -> usize {
        if self.model == Model::Mi300x { 8 / self.partitions } else { 1 }
    }

    pub fn simds_per_partition(&self) -> u32 {
        match self.model {
            Model::Mi300x => 1216 / self.partitions as u32,
            Model::Radeon => 160,
            Model::Apu => 32,
        }
    }

    pub fn simds_per_cu(&self) -> u32 {
        if self.model == Model::Mi300x { 4 } else { 2 }
    }

    pub fn render_minor(&self) -> usize {
        128 + 8 * self.index
    }

    fn unique_id(&self) -> u64 {
        0x5eed_0000_0000_0a00 + self.index as u64
    }

    /// What KFD lets ROCm use. On an APU that is system memory.
    fn compute_bytes(&self) -> u64 {
        if self.model == Model::Apu { GTT_BYTES } else { self.vram_bytes() }
    }

    fn vram_bytes(&self) -> u64 {
        match self.model {
            Model::Mi300x => 206_141_652_992,
            Model::Radeon => 16 << 30,
            Model::Apu => 512 << 20,
        }
    }
}

impl Node {
    pub fn preset(preset: Preset) -> Self {
        let server = |partitions| Self {
            gpus: (0..8).map(|index| Gpu { partitions, ..Gpu::new(index, Model::Mi300x) }).collect(),
            sockets: 2,
            cores_per_socket: 16,
        };
        let desktop = |model| Self { gpus: vec![Gpu::new(0, model)], sockets: 1, cores_per_socket: 8 };
        match preset {
            Preset::Mi300x => server(1),
            Preset::Mi300xCpx => server(8),
            Preset::Radeon => desktop(Model::Radeon),
            Preset::Apu => desktop(Model::Apu),
        }
    }

    /// Writes the whole tree, as it is at time 0.
    pub fn write(&self, root: &Path) -> io::Result<()> {
        let tree = Tree(root);
        device::write_driver(&tree)?;
        self.gpus.iter().try_for_each(|gpu| device::write(&tree, self, gpu))?;
        self.write_topology(root)?;
        cpu::write(&tree, self)?;
        self.advance(root, 0.0)
    }

    pub fn write_topology(&self, root: &Path) -> io::Result<()> {
        kfd::write(&Tree(root), self)
    }

    /// Rewrites the files that move, as they are `seconds` later.
    pub fn advance(&self, root: &Path, seconds: f64) -> io::Result<()> {
        let tree = Tree(root);
        self.gpus.iter().try_for_each(|gpu| device::advance(&tree, gpu, seconds))?;
        cpu::advance(&tree, self, seconds)
    }
}
