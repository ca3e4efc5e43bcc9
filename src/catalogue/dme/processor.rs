//! What DME calls a GPU: a whole one, or one partition.

use crate::model::{Counts, Gpu, GpuReading, Identity, Partition, Readings, Usage, Workload};

pub struct Processor<'a> {
    /// Over all GPUs and partitions in PCI order, as amd-smi counts.
    pub id: u16,
    pub gpu: &'a Gpu,
    pub partition: Option<&'a Partition>,

    pub window_seconds: f64,
    sees_all_processes: bool,
}

fn partitions(gpu: &Gpu) -> &[Partition] {
    gpu.identity.as_ref().map_or(&[], |identity| &identity.partitions)
}

impl<'a> Processor<'a> {
    pub fn all(readings: &'a Readings, window_seconds: f64) -> Vec<Self> {
        let sees_all_processes = readings.source("processes").is_some_and(|source| source.up);
        let of_gpu = |gpu: &'a Gpu| {
            let parts = partitions(gpu).iter().map(Some).chain(partitions(gpu).is_empty().then_some(None));
            (gpu.first_index..).zip(parts).map(move |(id, partition)| Self {
                id,
                gpu,
                partition,

                window_seconds,
                sees_all_processes,
            })
        };
        readings.gpus.iter().flat_map(of_gpu).collect()
    }

    pub fn identity(&self) -> Option<&'a Identity> {
        self.gpu.identity.as_deref()
    }

    pub fn uuid(&self) -> Option<&'a str> {
        self.partition.map_or(self.identity()?.uuid.as_deref(), |partition| partition.uuid.as_deref())
    }

    pub fn number(&self) -> u16 {
        self.partition.map_or(0, |partition| partition.position.index)
    }

    /// Only for the first partition, so that a sum counts the GPU once.
    pub fn whole(&self) -> Option<&'a GpuReading> {
        let is_first = partitions(self.gpu).first().is_none_or(|first| first.position.index == self.number());
        self.gpu.reading.as_deref().filter(|_| is_first)
    }

    /// An engine's index within this partition, of `size` in the GPU. With fewer `cores` than partitions, neighbours
    /// share one.
    pub fn own_index(&self, index: u16, size: u16, cores: u16) -> Option<u16> {
        let count = self.partition.map_or(1, |partition| partition.position.dimension.size);
        let shares = count.min(cores).max(1);
        let each = size.div_ceil(shares);
        index.checked_sub(self.number() * shares / count * each).filter(|&own| own < each)
    }

    pub fn workloads(&self) -> impl Iterator<Item = &'a Workload> {
        let listed = self.gpu.workloads.iter().flat_map(|workloads| &workloads.listed);
        listed.filter(|workload| workload.partition.map_or(0, |position| position.index) == self.number())
    }

    pub fn counts(&self) -> Option<&'a Counts> {
        let mut counts = self.gpu.counters.as_ref()?.counts.iter();
        counts.find(|counts| counts.partition.map_or(0, |position| position.index) == self.number())
    }

    /// Bytes in all, and bytes used.
    pub fn memory(&self, pool: &str) -> [Option<f64>; 2] {
        match self.partition.filter(|_| pool == "vram" && self.gpu.reading.is_some()) {
            Some(partition) => [self.vram_size(partition), self.vram_of_processes().map(|bytes| bytes as f64)],
            None => self.whole().map_or([None; 2], |gpu| [gpu.memory_size.get(pool), gpu.memory_used.get(pool)]),
        }
    }

    /// Where KFD does not tell, it is the equal share that the driver gives each partition.
    fn vram_size(&self, partition: &Partition) -> Option<f64> {
        let whole = || self.gpu.reading.as_ref()?.memory_size.get("vram");
        let share = || Some(whole()? / f64::from(partition.position.dimension.size));
        partition.memory_bytes.map(|bytes| bytes as f64).or_else(share)
    }

    /// The driver counts only for the whole GPU.
    fn vram_of_processes(&self) -> Option<u64> {
        self.gpu.workloads.as_ref().filter(|workloads| workloads.omitted == 0 && self.sees_all_processes)?;
        let running = self.workloads().filter(|workload| workload.usage != Usage::default());
        running.map(|workload| workload.usage.vram_bytes).sum()
    }
}
