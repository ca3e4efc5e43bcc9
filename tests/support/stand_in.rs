//! Builds and feeds the stand-in for libamd_smi.

use std::{fs, path::PathBuf, process::Command};

use tempfile::TempDir;

use super::{Gpu, Machine, Run, Values};

pub const STAND_IN_SOURCE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/support/stand_in.c");

/// Laid out as a ROCm without its development package.
pub struct StandIn {
    folder: TempDir,
    pub library: PathBuf,
}

impl StandIn {
    pub fn new(machine: &Machine, (major, minor): (u32, u32), defines: &[&str]) -> Self {
        let folder = TempDir::new().unwrap();
        let library = folder.path().join(format!("lib/libamd_smi.so.{major}.{minor}.0"));
        fs::create_dir(folder.path().join("lib")).unwrap();
        let mut compiler = Command::new("cc");
        compiler.args(["-shared", "-fPIC", "-Wall", "-Werror", STAND_IN_SOURCE, "-o"]).arg(&library).args(defines);
        compiler.args([
            format!("-DMAJOR={major}"),
            format!("-DMINOR={minor}"),
            format!("-DFOLDER={:?}", folder.path()),
        ]);
        Run::of(&mut compiler).succeeded();

        let stand_in = Self { folder, library };
        for gpu in &machine.node.gpus {
            stand_in.report(gpu, &gpu.values(0.0));
        }
        stand_in.list(machine, machine.node.gpus.len());
        stand_in
    }

    /// Lets the library find the first `count` GPUs when it next starts.
    pub fn list(&self, machine: &Machine, count: usize) {
        let mut list = String::new();
        for gpu in &machine.node.gpus[..count] {
            let id = fs::read_to_string(machine.file(gpu.index, "unique_id")).unwrap_or("0\n".into());
            list += &format!("{:x} {id}", gpu.bus);
        }
        self.put("gpus", &list);
    }

    pub fn put(&self, name: &str, text: &str) {
        fs::write(self.folder.path().join(name), text).unwrap();
    }

    /// Translates the kernel's field names to the library's.
    pub fn report(&self, gpu: &Gpu, values: &Values) {
        let line = |name: &str, numbers: &[u64]| {
            format!("{name} {}\n", numbers.iter().map(u64::to_string).collect::<Vec<_>>().join(" "))
        };
        let mut text = line("common_header.format_revision", &[gpu.revision.0.into()]);
        text += &line("common_header.content_revision", &[gpu.revision.1.into()]);
        for (&name, numbers) in &values.0 {
            let is_per_engine = name.starts_with("gfx_b") || name.ends_with("_busy");
            text += &match name {
                "curr_socket_power" => line("current_socket_power", numbers),
                "vcn_busy" | "jpeg_busy" if gpu.revision < (1, 6) => line(&name.replace("busy", "activity"), numbers),
                _ if is_per_engine => {
                    let shares = numbers.chunks(numbers.len() / gpu.partitions).enumerate();
                    shares.map(|(partition, share)| line(&format!("xcp_stats[{partition}].{name}"), share)).collect()
                }
                _ if name.starts_with("current_") && numbers.len() > 1 => line(&format!("{name}s"), numbers),
                _ => line(name, numbers),
            };
        }
        self.put(&format!("gpu{}", gpu.index), &text);
    }

    pub fn calls(&self, name: &str) -> usize {
        fs::read_to_string(self.folder.path().join("calls"))
            .unwrap_or_default()
            .lines()
            .filter(|&call| call == name)
            .count()
    }

    /// The exporter on `machine`, where its search finds this library first.
    pub fn command(&self, machine: &Machine, backend: &str, arguments: &[&str]) -> Command {
        let mut command = machine.command(arguments);
        command.env("ROCM_PATH", self.folder.path()).env("AMD_EXPORTER_BACKEND", backend);
        command
    }
}
