//! Who pays for a GPU that has several owners.

use serde::{Deserialize, Serialize};

use crate::model::{Account, Readings, Workload};

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Claim {
    pub rank: Rank,
    pub bytes: u64,
}

/// Only the owners of the highest rank pay.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Rank {
    #[default]
    Other,
    /// A pod or job that is known only by its processes.
    Scheduled,
    /// The kubelet or a prolog says that it was given the GPU.
    Allocated,
}

/// The sources that told nothing in this poll, which is no sign that their owners have gone.
#[derive(Clone, Copy, Default)]
pub struct Silent {
    pub kubelet: bool,
    pub prolog: bool,
    pub processes: bool,
}

impl Claim {
    pub fn of(workloads: &[&Workload]) -> Self {
        let rank = |workload: &&Workload| match workload {
            _ if workload.is_allocated => Rank::Allocated,
            _ if workload.owner.is_scheduled() => Rank::Scheduled,
            _ => Rank::Other,
        };
        let bytes = workloads.iter().flat_map(|each| [each.usage.vram_bytes, each.usage.gtt_bytes]).flatten();
        Self { rank: workloads.iter().map(rank).max().unwrap_or_default(), bytes: bytes.fold(0, u64::saturating_add) }
    }
}

impl Silent {
    pub fn in_poll(readings: &Readings) -> Self {
        let is_late = |name| readings.source(name).is_some_and(|source| source.duration.is_none());
        // The other two fail for a single file or process, and still tell the rest.
        let kubelet = readings.source("kubelet").is_some_and(|source| !source.up);
        Self { kubelet, prolog: is_late("slurm_prolog"), processes: is_late("processes") }
    }

    pub fn hides(self, claim: &Claim, account: &Account) -> bool {
        match claim.rank {
            Rank::Allocated if account.owner.pod.is_some() => self.kubelet,
            Rank::Allocated => self.prolog,
            _ => self.processes,
        }
    }
}

/// Each claim's share of the whole GPU. A claim comes with its partition, or else is on all of them.
pub fn shares(claims: &[(Option<(u16, u16)>, Claim)]) -> Vec<f64> {
    let count = claims.iter().filter_map(|(partition, _)| Some(partition.as_ref()?.1)).max().unwrap_or(1).max(1);
    let mut shares = vec![0.0; claims.len()];
    for number in 0..count {
        let here =
            claims.iter().map(|(partition, claim)| partition.is_none_or(|(own, _)| own == number).then_some(claim));
        let highest = here.clone().flatten().map(|claim| claim.rank).max();
        let weights = here.map(|claim| match claim.filter(|claim| Some(claim.rank) == highest) {
            Some(Claim { rank: Rank::Other, bytes }) => (*bytes).max(1) as f64,
            Some(_) => 1.0,
            None => 0.0,
        });
        let total = weights.clone().sum::<f64>().max(1.0) * f64::from(count);
        shares.iter_mut().zip(weights).for_each(|(share, weight)| *share += weight / total);
    }
    shares
}
