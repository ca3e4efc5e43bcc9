//! The files by which the kernel shows a process and its use of GPUs.

use std::{io, path::Path};

use super::{Node, Tree};

#[derive(Clone, Debug, Default)]
pub struct Process {
    pub pid: u32,
    pub parent: u32,
    pub uid: u32,
    pub name: String,
    pub cgroup: String,
    /// A process that has any of these is known to KFD: GPU, partition and bytes.
    pub kfd_vram: Vec<(usize, usize, u64)>,
    pub clients: Vec<Client>,
}

/// An open render node.
#[derive(Clone, Copy, Debug, Default)]
pub struct Client {
    pub id: u64,
    pub gpu: usize,
    pub partition: usize,
    pub vram_bytes: u64,
    pub gtt_bytes: u64,
    pub gfx_nanoseconds: u64,
}

impl Node {
    /// A ROCm process opens every GPU, and KFD's memory shows in those clients too.
    pub fn rocm_process(&self, pid: u32, name: &str, cgroup: &str, kfd_vram: &[(usize, usize, u64)]) -> Process {
        let slots = self
            .gpus
            .iter()
            .enumerate()
            .flat_map(|(gpu, of)| (0..of.partitions).map(move |partition| (gpu, partition)));
        let client = |(gpu, partition)| {
            let own = kfd_vram.iter().find(|used| (used.0, used.1) == (gpu, partition)).map_or(0, |used| used.2);
            let id = u64::from(pid) * 1000 + (8 * gpu + partition) as u64;
            Client { id, gpu, partition, vram_bytes: own + (12 << 10), gtt_bytes: 2 << 20, gfx_nanoseconds: 0 }
        };
        let name = name.into();
        let cgroup = cgroup.into();
        Process {
            pid,
            parent: 1,
            uid: 1001,
            name,
            cgroup,
            kfd_vram: kfd_vram.into(),
            clients: slots.map(client).collect(),
        }
    }

    /// Also updates one that has been written before.
    pub fn write_process(&self, root: &Path, process: &Process) -> io::Result<()> {
        let Process { pid, parent, uid, name, cgroup, kfd_vram, clients } = process;
        let tree = Tree(root);
        let folder = format!("proc/{pid}");
        let status = format!("Name:\t{name}\nPid:\t{pid}\nPPid:\t{parent}\nUid:\t{uid}\t{uid}\t{uid}\t{uid}");
        tree.files(&folder, &[("status", &status), ("cgroup", &format!("0::{cgroup}"))])?;
        tree.dangling_link(&format!("{folder}/fd/0"), "/dev/null")?;
        for (descriptor, client) in (3..).zip(clients) {
            let Client { id, vram_bytes, gtt_bytes, gfx_nanoseconds, .. } = client;
            let gpu = &self.gpus[client.gpu];
            let mut info = format!(
                "pos:\t0\ndrm-driver:\tamdgpu\ndrm-client-id:\t{id}\ndrm-pdev:\t{}\ndrm-memory-vram:\t{} KiB\ndrm-memory-gtt: \t{} KiB",
                gpu.address(),
                vram_bytes >> 10,
                gtt_bytes >> 10,
            );
            if *gfx_nanoseconds > 0 {
                info += &format!("\ndrm-engine-gfx:\t{gfx_nanoseconds} ns");
            }
            tree.files(&folder, &[(&format!("fdinfo/{descriptor}"), &info)])?;
            let node = format!("/dev/dri/renderD{}", gpu.render_minor() + client.partition);
            tree.dangling_link(&format!("{folder}/fd/{descriptor}"), &node)?;
        }
        for (index, gpu) in self.gpus.iter().enumerate().filter(|_| !kfd_vram.is_empty()) {
            for partition in 0..gpu.partitions {
                let id = gpu.kfd_id(partition);
                let folder = format!("sys/class/kfd/kfd/proc/{pid}");
                let used = kfd_vram.iter().find(|used| (used.0, used.1) == (index, partition)).map(|used| used.2);
                let units = used.map_or(0, |_| gpu.simds_per_partition() / gpu.simds_per_cu() / 2);
                tree.files(&folder, &[(&format!("vram_{id}"), &used.unwrap_or(0)), (&format!("sdma_{id}"), &0)])?;
                tree.files(
                    &folder,
                    &[(&format!("stats_{id}/cu_occupancy"), &units), (&format!("stats_{id}/evicted_ms"), &0)],
                )?;
                if used.is_some() {
                    tree.files(&folder, &[(&format!("queues/{}/gpuid", 8 * index + partition), &id)])?;
                }
            }
        }
        Ok(())
    }
}
