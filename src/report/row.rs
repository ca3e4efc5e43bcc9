//! One account in a report, wherever it was found.

use super::usage::Usage;
use crate::{
    config::Subject,
    model::{Account, KeptAccount, POOLS, PciAddress, Period, Text},
};

#[derive(Clone, Default)]
pub struct Row {
    pub(super) node: Text,
    pub(super) device: Option<u16>,
    pub(super) address: PciAddress,
    pub(super) account: Account,
    /// Of VRAM and of GTT.
    pub(super) size_bytes: [Option<u64>; 2],
    pub(super) shares_host_memory: bool,
}

impl Row {
    /// For totals, only the part within `period`, with its energy in proportion. `None` if it is not asked for.
    pub fn of_node(node: &Text, kept: KeptAccount, subject: &Subject, period: Period) -> Option<Self> {
        let KeptAccount { device, address, size_bytes, shares_host_memory, account, .. } = kept;
        let mut row =
            Self { node: node.clone(), device: Some(device), address, account, size_bytes, shares_host_memory };
        if !includes(subject, &row.account) || row.last_known() < period.from || row.start() >= period.to {
            return None;
        }
        if let Subject::Totals(_) = subject {
            let whole = Some(Usage::of(&row.account.charges));
            let [at_start, at_end] =
                [period.from, period.to].map(|time| Usage::at(time - row.start(), Usage::default(), whole));
            row.account.charges = at_end.since(at_start).charges();
        }
        Some(row)
    }

    /// Its node, GPU and partition.
    pub(super) fn gpu(&self) -> (Text, PciAddress, Option<u16>) {
        (self.node.clone(), self.address, self.account.partition.map(|(number, _)| number))
    }

    pub(super) fn start(&self) -> f64 {
        self.account.started as f64
    }

    /// In Unix seconds: its end, or how far its figures go.
    pub(super) fn last_known(&self) -> f64 {
        self.account.ended.unwrap_or(self.start() + self.account.charges.held_seconds)
    }

    /// Its peak of memory, the pool of that, and the pool's size. On an APU both pools count, and elsewhere the fuller.
    pub(super) fn memory(&self) -> Option<(u64, &'static str, Option<u64>)> {
        let (peaks, [vram_size, gtt_size]) = (self.account.peak_bytes, self.size_bytes);
        if self.shares_host_memory {
            let size = vram_size.zip(gtt_size).map(|(vram, gtt)| vram.saturating_add(gtt));
            return Some((peaks.into_iter().flatten().reduce(u64::saturating_add)?, "shared", size));
        }
        let of_pool = |pool: usize| Some((peaks[pool]?, POOLS[pool], self.size_bytes[pool]));
        [1, 0].into_iter().filter_map(of_pool).max_by_key(|(bytes, ..)| *bytes)
    }

    pub(super) fn busy_ratio(&self) -> Option<f64> {
        let charges = self.account.charges;
        charges.busy_seconds.filter(|_| charges.gpu_seconds > 0.0).map(|busy| (busy / charges.held_seconds).min(1.0))
    }
}

fn includes(subject: &Subject, Account { owner, job, .. }: &Account) -> bool {
    match subject {
        Subject::Job(id) => {
            // A heterogeneous job's own id stands for all its components.
            let is_its_task = |task: &Text| task == id || task.split_once('+').is_some_and(|(whole, _)| whole == id);
            owner.job_id.as_ref() == Some(id) || job.array_task.as_ref().is_some_and(is_its_task)
        }
        Subject::Pod { namespace, name } => {
            owner.pod.as_ref().is_some_and(|pod| (&pod.namespace, &pod.name) == (namespace, name))
        }
        Subject::Totals(_) => {
            subject.includes_pods() && owner.pod.is_some() || subject.includes_jobs() && owner.job_id.is_some()
        }
    }
}

/// `None` if no figure is known.
pub fn sum_of_known(figures: impl Iterator<Item = Option<f64>>) -> Option<f64> {
    figures.flatten().reduce(|sum, figure| sum + figure)
}
