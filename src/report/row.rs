//! One account in a report, wherever it was found.

use std::collections::BTreeMap;

use super::usage::Usage;
use crate::{
    config::Subject,
    model::{Account, EventKind, KeptAccount, POOLS, PciAddress, Period, Text},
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
    pub(super) conditions: Conditions,
}

/// How a GPU ran while the job held it. Only Prometheus knows.
#[derive(Clone, Default)]
pub struct Conditions {
    pub mean_hertz: Option<f64>,
    pub model: Option<Text>,
    pub least_power_cap: Option<f64>,
    /// The share of the time.
    pub at_node_limit: Option<f64>,
    /// One other than `auto`.
    pub performance_level: Option<Text>,
    pub evicted_seconds: Option<f64>,
    /// When each kind of event last hit it.
    pub event_times: BTreeMap<EventKind, f64>,
}

impl Row {
    /// `history` has one account at several moments. For totals, only the part within `period` counts. `None` if the
    /// account is not asked for.
    pub fn of_node(node: &Text, mut history: Vec<KeptAccount>, subject: &Subject, period: Period) -> Option<Self> {
        let held = |kept: &KeptAccount| kept.account.charges.held_seconds;
        history.sort_by(|one, other| held(one).total_cmp(&held(other)));
        let KeptAccount { device, address, size_bytes, shares_host_memory, account, .. } = history.last()?.clone();
        let mut row = Self {
            node: node.clone(),
            device: Some(device),
            address,
            account,
            size_bytes,
            shares_host_memory,
            ..Self::default()
        };
        if !includes(subject, &row.account) || history.last()?.time() < period.from || row.start() >= period.to {
            return None;
        }
        if let Subject::Totals(_) = subject {
            let [at_start, at_end] = [period.from, period.to].map(|time| usage_at(time, row.start(), &history));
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
        let peaks = self.account.peak_bytes;
        let [vram_size, gtt_size] = self.size_bytes;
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

/// What was used between two moments of `history` is spread evenly.
fn usage_at(time: f64, start: f64, history: &[KeptAccount]) -> Usage {
    let mut known_time = start;
    let mut known = Usage::default();
    for kept in history {
        let next = Usage::of(&kept.account.charges);
        if kept.time() > time {
            return known.toward(next, ((time - known_time) / (kept.time() - known_time)).max(0.0));
        }
        known_time = kept.time();
        known = next;
    }
    known
}

pub(super) fn includes(subject: &Subject, Account { owner, job, pod, .. }: &Account) -> bool {
    match subject {
        Subject::Job(id) => {
            // A heterogeneous job's own id stands for all its components.
            let is_its_task = |task: &Text| task == id || task.split_once('+').is_some_and(|(whole, _)| whole == id);
            owner.job_id.as_ref() == Some(id) || job.array_task.as_ref().is_some_and(is_its_task)
        }
        Subject::Pod { namespace, name } => {
            owner.pod.as_ref().is_some_and(|pod| (&pod.namespace, &pod.name) == (namespace, name))
        }
        Subject::Group { namespace, name } => {
            let group = pod.as_ref().and_then(|details| details.group.as_ref());
            owner.pod.as_ref().is_some_and(|pod| pod.namespace == *namespace)
                && group.is_some_and(|group| group.eq_ignore_ascii_case(name))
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Charges, Owner};

    #[test]
    fn a_period_that_has_ended_keeps_its_bill_whatever_the_job_does_later() {
        let checkpoint = |hours: f64, kwh: f64| {
            let charges = Charges { held_seconds: hours * 3600.0, joules: Some(kwh), ..Charges::default() };
            let owner = Owner { job_id: Some("7".into()), ..Owner::default() };
            KeptAccount {
                host: "node".into(),
                uuid: None,
                device: 0,
                address: PciAddress::default(),
                size_bytes: [None; 2],
                shares_host_memory: false,
                account: Account { owner, charges, ..Account::default() },
                ended_on_page: None,
                as_of: Some(charges.held_seconds),
            }
        };
        let history = [checkpoint(1.0, 1.0), checkpoint(2.0, 3.0), checkpoint(3.0, 90.0)];
        for known in [&history[..2], &history] {
            let period = Period { from: 1800.0, to: 7200.0 };
            let row = Row::of_node(&"node".into(), known.into(), &Subject::Totals(Vec::new()), period).unwrap();
            assert_eq!((row.account.charges.held_seconds, row.account.charges.joules), (5400.0, Some(2.5)));
        }
    }
}
