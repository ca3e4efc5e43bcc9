//! Who uses the demo's nodes: pods and Slurm jobs on a server, and a desktop's programs.

use std::{io, path::Path};

use super::{Client, Condition, Model, Node, Preset, Process, Tree, load::Wave};

/// Namespace, pod, container, and its GPUs.
const PODS: [(&str, &str, &str, &[usize]); 3] = [
    ("training", "llm-pretrain-0", "trainer", &[0, 1, 2, 3]),
    ("serving", "embeddings-0", "server", &[4]),
    ("serving", "reranker-0", "server", &[4]),
];
/// Job, user, and its GPUs. The second runs nothing.
const JOBS: [(u32, &str, &[usize]); 2] = [(4711, "cfd-group", &[5, 6]), (4712, "student7", &[7])];
const STRAGGLER_GPU: usize = 2;
const SICK_GPU: usize = 6;
const IDLE_GPU: usize = 7;
/// A language model, which an APU keeps in the host's memory.
const APU_MODEL_BYTES: u64 = 42 << 30;

impl Node {
    /// A preset, whose server has one GPU that lags, one that is sick and one that is idle.
    pub fn demo(preset: Preset) -> Self {
        let mut node = Self::preset(preset);
        for (index, condition) in
            [(STRAGGLER_GPU, Condition::Straggler), (SICK_GPU, Condition::Sick), (IDLE_GPU, Condition::Idle)]
        {
            if let Some(gpu) = node.gpus.get_mut(index) {
                gpu.condition = condition;
            }
        }
        node
    }

    pub fn write_tenants(&self, root: &Path) -> io::Result<()> {
        if self.gpus[0].model != Model::Mi300x {
            return self.advance_tenants(root, 0.0);
        }
        let tree = Tree(root);
        tree.files("proc", &[("cmdline", &"ro iommu=pt"), ("sys/kernel/numa_balancing", &0)])?;
        for (number, (namespace, pod, container, gpus)) in (1..).zip(PODS) {
            let id = format!("{:064x}", u128::MAX / (number + 6)).chars().rev().collect::<String>();
            tree.bytes(&format!("var/log/containers/{pod}_{namespace}_{container}-{id}.log"), b"")?;
            let sharing = PODS.iter().filter(|other| other.3 == gpus).count() as u64;
            self.write_ranks(root, 1000 * number as u32, &format!("/kubepods/pod{number:032x}/{id}"), gpus, sharing)?;
        }
        let partitions = self.gpus[0].partitions;
        for (job, user, gpus) in JOBS {
            let fields =
                format!(r#"{{"SLURM_JOB_ID": "{job}", "SLURM_JOB_USER": "{user}", "SLURM_JOB_PARTITION": "gpu"}}"#);
            for index in gpus.iter().flat_map(|gpu| gpu * partitions..(gpu + 1) * partitions) {
                tree.files("run/exporter", &[(&index.to_string(), &fields)])?;
            }
            if gpus != [IDLE_GPU] {
                self.write_ranks(root, 10 * job, &format!("/system.slice/slurmstepd.scope/job_{job}/step_0"), gpus, 1)?;
            }
        }
        Ok(())
    }

    /// The namespace and name of each of the demo's pods.
    pub fn pods() -> impl Iterator<Item = (&'static str, &'static str)> {
        PODS.into_iter().map(|(namespace, name, ..)| (namespace, name))
    }

    /// A process for each GPU, within the least memory that the GPU ever shows as used.
    fn write_ranks(&self, root: &Path, first_pid: u32, cgroup: &str, gpus: &[usize], sharing: u64) -> io::Result<()> {
        (first_pid..).zip(gpus).try_for_each(|(pid, &index)| {
            let partitions = self.gpus[index].partitions;
            let bytes = ((112 - 2 * index as u64) << 30) / sharing / partitions as u64;
            let used: Vec<_> = (0..partitions).map(|partition| (index, partition, bytes)).collect();
            self.write_process(root, &self.rocm_process(pid, "python3", cgroup, &used))
        })
    }

    /// Only a desktop's move.
    pub fn advance_tenants(&self, root: &Path, seconds: f64) -> io::Result<()> {
        let Some(gpu) = self.gpus.first().filter(|gpu| gpu.model != Model::Mi300x) else { return Ok(()) };
        let session = "/user.slice/user-1000.slice/session-2.scope";
        for (pid, name, share) in [(1500, "sway", 0.05), (2600, "blender", 0.95)] {
            let gfx_nanoseconds = Wave::busy(gpu, seconds).between(0.0, share).accumulated(1e9);
            let vram_bytes = (0.2 * share * gpu.vram_bytes() as f64) as u64;
            let clients =
                vec![Client { id: pid.into(), vram_bytes, gtt_bytes: 8 << 20, gfx_nanoseconds, ..Client::default() }];
            let process =
                Process { pid, uid: 1000, name: name.into(), cgroup: session.into(), clients, ..Process::default() };
            self.write_process(root, &process)?;
        }
        let bytes = if gpu.model == Model::Apu { APU_MODEL_BYTES } else { gpu.vram_bytes() / 16 };
        let mut ollama = self.rocm_process(900, "ollama", "/system.slice/ollama.service", &[(0, 0, bytes)]);
        if gpu.model == Model::Apu {
            ollama.clients[0].vram_bytes = 0;
            ollama.clients[0].gtt_bytes = bytes;
            let folder = format!("sys/bus/pci/devices/{}", gpu.address());
            Tree(root).files(&folder, &[("mem_info_gtt_used", &(bytes + (20 << 20)))])?;
        }
        self.write_process(root, &ollama)
    }
}
