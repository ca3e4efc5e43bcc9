//! The files that the compute driver keeps for one process. It has them for every GPU that the process may use.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use crate::host::file;

pub const PROCESSES: &str = "sys/class/kfd/kfd/proc";

/// For each GPU that is in use, by KFD id, its bytes if they are known.
pub type Vram = BTreeMap<u64, Option<u64>>;

pub struct KfdProcess {
    /// Tells a later process with the same id from this one.
    pub inode: u64,
    /// Its own, and one for each further context.
    folders: Vec<PathBuf>,
    /// Each with its GPU's id.
    memory: Vec<(u64, file::HeldFile)>,
    /// By the id of each GPU that it has used.
    evicted: BTreeMap<u64, file::HeldFile>,
}

impl KfdProcess {
    /// Holds its files open, since there are eight or more to read for each process.
    pub fn open(folder: &Path, inode: u64) -> Self {
        let contexts = file::names_in(folder).into_iter().filter(|name| name.starts_with("context_"));
        let folders: Vec<_> = [folder.into()].into_iter().chain(contexts.map(|name| folder.join(name))).collect();
        let mut memory = Vec::new();
        for (folder, name) in
            folders.iter().flat_map(|folder| file::names_in(folder).into_iter().map(move |name| (folder, name)))
        {
            if let Some(gpu_id) = name.strip_prefix("vram_").and_then(|id| id.parse().ok()) {
                memory.push((gpu_id, file::HeldFile::new(folder.join(name))));
            }
        }
        Self { inode, folders, memory, evicted: BTreeMap::new() }
    }

    /// `None` if the process is going.
    pub fn vram(&mut self) -> Option<Vram> {
        let mut used = Vram::new();
        for (gpu_id, memory) in &mut self.memory {
            if let bytes @ 1.. = memory.number::<u64>()? {
                let total = used.entry(*gpu_id).or_insert(Some(0));
                // On APUs, Linux 6.12 subtracts more than it has added, and the count wraps.
                *total = total.filter(|_| bytes < 1 << 56).map(|total| total + bytes);
            }
        }
        if used.is_empty() {
            let queues = self.folders.iter().map(|folder| folder.join("queues"));
            let queues =
                queues.flat_map(|folder| file::names_in(&folder).into_iter().map(move |name| folder.join(name)));
            used.extend(queues.filter_map(|queue| Some((number(&queue.join("gpuid"))?, Some(0)))));
        }
        Some(used)
    }

    /// It rises only when the queues are restored. The file `sdma_GPUID` must be left alone, since it waits for a worker.
    pub fn evicted_milliseconds(&mut self, gpu_id: u64) -> Option<u64> {
        let open = || file::HeldFile::new(self.folders[0].join(format!("stats_{gpu_id}/evicted_ms")));
        self.evicted.entry(gpu_id).or_insert_with(open).number()
    }

    /// To answer, the driver writes registers, with no check for a reset.
    pub fn read_of_compute_units(&self, gpu_id: u64) -> impl FnOnce() -> Option<u64> + use<> {
        let files: Vec<_> = self.folders.iter().map(|own| own.join(format!("stats_{gpu_id}/cu_occupancy"))).collect();
        move || files.iter().map(|file| number(file).filter(|&units| units < 1 << 16)).sum()
    }
}

fn number(path: &Path) -> Option<u64> {
    file::text(path)?.parse().ok()
}
