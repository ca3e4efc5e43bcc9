//! Builds and feeds the stand-in for rocprofiler-sdk.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    process::Command,
};

use tempfile::TempDir;

use super::{Machine, Run, Scrape, Server};

/// Versions of the SDK.
pub const ROCM_6_4: u32 = 600;
pub const ROCM_7_0: u32 = 10_000;
pub const ROCM_7_2: u32 = 10_100;

/// A whole GPU as the SDK would describe it.
#[derive(Clone)]
pub struct Chip {
    pub gfx_version: u32,
    pub xccs: usize,
    pub compute_units: usize,
    pub firmware: u32,
    /// A counter's block, its dimensions other than XCC, and the names of those alike.
    pub blocks: Vec<(&'static str, &'static str, String)>,
    /// Name, and the sum of all its records. Any other counter's records are 1000, 1001 and so on.
    pub totals: Vec<(&'static str, f64)>,
}

impl Chip {
    fn cdna(gfx_version: u32, xccs: usize, compute_units: usize, precisions: &str, requests: &str) -> Self {
        let matrix: String = precisions.split(' ').map(|name| format!(" INSTS_VALU_MFMA_MOPS_{name}")).collect();
        let (engines, channels) = match xccs {
            1 => ("INSTANCE=1,SHADER_ENGINE=8", "INSTANCE=32"),
            _ => ("INSTANCE=1,SHADER_ENGINE=4", "INSTANCE=16"),
        };
        let blocks = vec![
            ("GRBM", "INSTANCE=1", "COUNT GUI_ACTIVE".into()),
            ("SQ", engines, format!("WAVES BUSY_CYCLES BUSY_CU_CYCLES WAVE_CYCLES VALU_MFMA_BUSY_CYCLES{matrix}")),
            ("TCC", channels, format!("HIT MISS CYCLE {requests}")),
            ("TA", "INSTANCE=11,SHADER_ENGINE=4", "TA_BUSY TOTAL_WAVEFRONTS".into()),
        ];
        Self { gfx_version, xccs, compute_units, firmware: 186, blocks, totals: Vec::new() }
    }

    pub fn mi200() -> Self {
        Self::cdna(90_010, 1, 104, "F16 BF16 F32 F64 I8", "EA_RDREQ EA_RDREQ_32B EA_WRREQ EA_WRREQ_64B")
    }

    pub fn mi300x() -> Self {
        Self::cdna(90_402, 8, 304, "F16 BF16 F32 F64 I8 F8", "BUBBLE EA0_RDREQ EA0_RDREQ_32B EA0_WRREQ EA0_WRREQ_64B")
    }

    pub fn mi350() -> Self {
        let requests = "BUBBLE EA0_RDREQ EA0_RDREQ_32B EA0_RDREQ_64B EA0_RDREQ_128B EA0_WRREQ EA0_WRREQ_64B";
        Self::cdna(90_500, 8, 256, "F16 BF16 F32 F64 I8 F8 F6F4 XF32", requests)
    }

    pub fn rx7900() -> Self {
        let blocks = vec![
            ("GRBM", "INSTANCE=1", "COUNT GUI_ACTIVE".into()),
            ("SQ", "WGP=4,SHADER_ARRAY=2,SHADER_ENGINE=6", "WAVES BUSY_CYCLES WAVE_CYCLES".into()),
            (
                "GL2C",
                "INSTANCE=32",
                "HIT MISS EA_RDREQ_32B EA_RDREQ_64B EA_RDREQ_96B EA_RDREQ_128B EA_RDREQ_256B".into(),
            ),
        ];
        Self { gfx_version: 110_000, xccs: 1, compute_units: 96, firmware: 100, blocks, totals: Vec::new() }
    }

    fn table(&self, partitions: usize) -> String {
        let xcc =
            Some(self.xccs / partitions).filter(|&size| size > 1).map_or("".into(), |size| format!(",XCC={size}"));
        let mut table = String::new();
        for (block, dimensions, names) in &self.blocks {
            let shape = format!("{dimensions}{xcc}");
            let records: f64 = shape.split(['=', ',']).filter_map(|size| size.parse::<f64>().ok()).product();
            for name in names.split(' ').map(|name| format!("{block}_{name}")) {
                let total = self.totals.iter().find(|(known, _)| *known == name);
                let (value, step) = total.map_or((1000.0, 1), |(_, total)| (total / records, 0));
                table += &format!("{name} {block} {value} {step} {shape} -\n");
            }
        }
        if !table.is_empty() {
            table += "OccupancyPercent - 42.5 0 INSTANCE=1 400*reduce(SQ_WAVE_CYCLES,sum)/reduce(GRBM_GUI_ACTIVE,max)/CU_NUM/32\n";
        }
        table
    }
}

/// Laid out as a ROCm without its development package. Dropping it fails the test if a calling rule was broken.
pub struct Sdk {
    folder: TempDir,
}

impl Sdk {
    /// Every GPU is an MI300X.
    pub fn new(machine: &Machine) -> Self {
        Self::build(machine, ROCM_7_2, &[], |_| Chip::mi300x())
    }

    pub fn of(machine: &Machine, chip: Chip) -> Self {
        Self::build(machine, ROCM_7_2, &[], |_| chip.clone())
    }

    pub fn build(machine: &Machine, version: u32, flags: &[&str], chip: impl Fn(usize) -> Chip) -> Self {
        let sdk = Self { folder: TempDir::new().unwrap() };
        fs::create_dir(sdk.path("lib")).unwrap();
        let library = format!("lib/librocprofiler-sdk.so.{}", version / 10_000);
        let builds = [
            ("sdk.c", library.as_str(), "-DSDK"),
            ("sdk.c", "lib/libhsa-runtime64.so.1", "-DHSA"),
            ("kfd.c", "kfd.so", "-DKFD"),
        ];
        for (source, output, define) in builds {
            let mut compiler = Command::new("cc");
            compiler.arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/support").join(source));
            compiler.args(["-shared", "-fPIC", "-Wall", "-Werror", define]).args(flags);
            compiler.args([format!("-DVERSION={version}"), format!("-DFOLDER={:?}", sdk.folder.path())]);
            Run::of(compiler.arg("-o").arg(sdk.path(output))).succeeded();
        }
        sdk.describe(machine, chip);
        sdk.put("switches", "");
        sdk.put("kfd", "18 86");
        sdk.put("status", "Name:\tamd-exporter\nCapEff:\t0000004000000000\n");
        sdk
    }

    /// Each record of GPU N's partition P has a bonus of 10000 N + 100000 P.
    pub fn describe(&self, machine: &Machine, chip: impl Fn(usize) -> Chip) {
        let mut agents = String::new();
        // Nodes are not in the order of the bus.
        for gpu in machine.node.gpus.iter().rev() {
            let (chip, level) = (chip(gpu.index), machine.file(gpu.index, "power_dpm_force_performance_level"));
            let Chip { gfx_version, firmware, .. } = chip;
            let (xccs, units) = (chip.xccs / gpu.partitions, chip.compute_units / gpu.partitions);
            let simds = units * if gfx_version < 100_000 { 4 } else { 2 };
            for partition in 0..gpu.partitions {
                let (id, bonus) = (gpu.kfd_id(partition), 10_000 * gpu.index + 100_000 * partition);
                agents += &format!(
                    "{id} {} {gfx_version} {xccs} {units} {simds} {firmware} {bonus} {}\n",
                    gpu.index,
                    level.display()
                );
            }
            self.put(&format!("counters{}", gpu.index), &chip.table(gpu.partitions));
        }
        self.put("agents", &agents);
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// All at once, since a child may be reading.
    pub fn put(&self, name: &str, text: &str) {
        fs::write(self.path("new"), text).unwrap();
        fs::rename(self.path("new"), self.path(name)).unwrap();
    }

    pub fn switch(&self, words: &str) -> &Self {
        self.put("switches", words);
        self
    }

    /// The rest of each line of its record that starts with `word`.
    pub fn calls(&self, word: &str) -> Vec<String> {
        let calls = fs::read_to_string(self.path("calls")).unwrap_or_default();
        calls.lines().filter_map(|line| Some(line.strip_prefix(word)?.trim().into())).collect()
    }

    pub fn holds_kfd(&self) -> bool {
        File::open(self.path("kfd")).unwrap().try_lock().is_err()
    }

    /// The exporter on `machine`, where its search finds this SDK first. It counts ten times a second.
    pub fn command(&self, machine: &Machine, arguments: &[&str]) -> Command {
        let mut command = machine.command(arguments);
        command.env("ROCM_PATH", self.folder.path()).env("LD_PRELOAD", self.path("kfd.so"));
        command.env("AMD_EXPORTER_COUNTERS", "default").env("AMD_EXPORTER_METRICS", "counters");
        command.env("AMD_EXPORTER_COUNTERS_INTERVAL", "100ms").env("AMD_EXPORTER_COUNTERS_WINDOW", "2ms");
        command
    }

    pub fn run(&self, machine: &Machine, arguments: &[&str]) -> Run {
        Run::of(&mut self.command(machine, arguments))
    }

    pub fn once(&self, machine: &Machine, arguments: &[&str]) -> Scrape {
        self.run(machine, &[&["once"], arguments].concat()).scrape()
    }

    pub fn serve(&self, machine: &Machine, arguments: &[&str]) -> Server {
        Server::start(&mut self.command(machine, arguments))
    }
}

impl Drop for Sdk {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            assert_eq!(self.calls("misuse:"), [""; 0]);
        }
    }
}

impl Scrape {
    pub fn reasons(&self, device: usize) -> Vec<&str> {
        self.labels(&format!(r#"amd_gpu_pmc_status{{device="{device}"}}"#), "reason")
    }

    /// Asserts that the GPU has this one reason, and nothing counted.
    #[track_caller]
    pub fn expect_uncounted(&self, device: usize, reason: &str) {
        assert_eq!(self.reasons(device), [reason]);
        let is_counted = |name: &&str| {
            name.starts_with("amd_gpu_pmc_") && !["_block_", "_status", "_units"].iter().any(|part| name.contains(part))
        };
        for name in self.names().into_iter().filter(is_counted) {
            assert_eq!(self.count(&format!(r#"{name}{{device="{device}"}}"#)), 0, "{name}");
        }
    }
}

impl Server {
    /// The first scrape in which GPU 0 has just this reason.
    #[track_caller]
    pub fn await_reason(&self, reason: &str) -> Scrape {
        super::eventually(reason, || Some(self.scrape()).filter(|scrape| scrape.reasons(0) == [reason]))
    }
}
