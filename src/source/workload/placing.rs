//! Which GPU a KFD id stands for, where a container's device cgroup hides KFD's topology.
//!
//! A process's render node on the right GPU shows at least the memory that KFD counts there. So may its nodes on other
//! GPUs, since in an XGMI hive a buffer shows on each peer that maps it. An id is placed once only one GPU is left.

use std::collections::{BTreeMap, BTreeSet};

use super::tracked::Sample;
use crate::model::{Slot, Slots};

/// Memory may be freed between the two reads.
const LEAST_SHARE: f64 = 0.9;

/// The ids that the topology gives, and those that can be worked out.
pub fn by_kfd_id<'a>(slots: &Slots, samples: impl Iterator<Item = &'a Sample>) -> BTreeMap<u64, Slot> {
    let mut candidates: BTreeMap<u64, BTreeSet<Slot>> = BTreeMap::new();
    for sample in samples {
        for (&id, bytes) in sample.kfd_vram.iter().filter(|(id, _)| !slots.by_kfd_id.contains_key(id)) {
            let left = candidates.entry(id).or_insert_with(|| slots.by_render_minor.values().copied().collect());
            if let Some(holders) = holders(sample, bytes.unwrap_or(0)) {
                left.retain(|slot| holders.contains(slot));
            }
        }
    }
    let mut placed = slots.by_kfd_id.clone();
    loop {
        candidates.values_mut().for_each(|left| left.retain(|slot| placed.values().all(|taken| taken != slot)));
        let Some((id, left)) = candidates.extract_if(.., |_, left| left.len() == 1).next() else { return placed };
        placed.extend(left.first().map(|&slot| (id, slot)));
    }
}

/// Where the process's render nodes show that much VRAM, or else that much with GTT, as on an APU.
fn holders(sample: &Sample, bytes: u64) -> Option<BTreeSet<Slot>> {
    let with = |counts_gtt: bool| {
        let has_enough = sample.clients.iter().filter(|(_, client)| {
            let gtt = client.gtt_bytes.filter(|_| counts_gtt).unwrap_or(0);
            client.vram_bytes.unwrap_or(0) as f64 + gtt as f64 >= LEAST_SHARE * bytes as f64
        });
        Some(BTreeSet::from_iter(has_enough.map(|(slot, _)| *slot))).filter(|slots| !slots.is_empty())
    };
    with(false).or_else(|| with(true)).filter(|_| sample.unread.is_empty())
}
