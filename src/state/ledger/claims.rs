//! Who pays for a GPU that has several owners.

use serde::{Deserialize, Serialize};

use crate::model::{Account, Silent, Workload};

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
    pub fn hides(self, claim: &Claim, account: &Account) -> bool {
        match claim.rank {
            Rank::Allocated if account.owner.pod.is_some() => self.kubelet,
            Rank::Allocated => self.prolog,
            _ => self.processes,
        }
    }
}

/// Each claim's share of the whole GPU. An account without a partition is on all of them.
pub fn shares(claims: &[(&Account, Claim)]) -> Vec<f64> {
    let count = claims.iter().filter_map(|(account, _)| Some(account.partition?.1)).max().unwrap_or(1).max(1);
    let mut shares = vec![0.0; claims.len()];
    for number in 0..count {
        let is_here = |account: &Account| account.partition.is_none_or(|(own, _)| own == number);
        let highest = claims.iter().filter(|(account, _)| is_here(account)).map(|(_, claim)| claim.rank).max();
        let pays = |(account, claim): &&(&Account, Claim)| is_here(account) && Some(claim.rank) == highest;
        let weights: Vec<_> = claims
            .iter()
            .map(|each| match each {
                _ if !pays(&each) => 0.0,
                (_, Claim { rank: Rank::Other, bytes }) => (*bytes).max(1) as f64,
                // A pod's containers divide one share.
                (own, _) => {
                    1.0 / claims.iter().filter(pays).filter(|(other, _)| is_same_pod(own, other)).count().max(1) as f64
                }
            })
            .collect();
        let total = weights.iter().sum::<f64>().max(f64::MIN_POSITIVE) * f64::from(count);
        for (share, weight) in shares.iter_mut().zip(weights) {
            *share += weight / total;
        }
    }
    shares
}

fn is_same_pod(one: &Account, other: &Account) -> bool {
    let pods = one.owner.pod.as_ref().zip(other.owner.pod.as_ref());
    pods.is_some_and(|(one, other)| (&one.namespace, &one.name) == (&other.namespace, &other.name))
}
