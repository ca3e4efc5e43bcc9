//! Which GPU a KFD id stands for, where a container's device cgroup hides KFD's topology.
//!
//! A process's render node on the right GPU shows at least the memory that KFD counts there. So may its nodes on other
//! GPUs, since in an XGMI hive a buffer shows on each peer that maps it. An id is placed once only one GPU is left,
//! or once one owner has as many ids as there are GPUs left.

use std::collections::{BTreeMap, BTreeSet};

use super::usage::{Sample, is_about_at_least};
use crate::model::{Owner, Slot, Slots};

#[derive(Default)]
pub struct Places {
    pub by_kfd_id: BTreeMap<u64, Slot>,
    /// These have a GPU of the right owner, but perhaps not their own, so their figures must not be shown.
    pub interchangeable: BTreeSet<u64>,
}

struct Unplaced<'a> {
    candidates: BTreeSet<Slot>,
    bytes: BTreeMap<Option<&'a Owner>, u64>,
}

/// The ids that the topology gives, and those that can be worked out.
pub fn places<'a>(slots: &Slots, samples: impl Iterator<Item = (Option<&'a Owner>, &'a Sample)>) -> Places {
    let mut unplaced = BTreeMap::new();
    for (owner, sample) in samples {
        for (&id, bytes) in sample.kfd_vram.iter().filter(|(id, _)| !slots.by_kfd_id.contains_key(id)) {
            let anywhere =
                || Unplaced { candidates: slots.by_render_minor.values().copied().collect(), bytes: [].into() };
            let entry = unplaced.entry(id).or_insert_with(anywhere);
            *entry.bytes.entry(owner).or_default() += bytes.unwrap_or(0);
            if let Some(holders) = holders(sample, bytes.unwrap_or(0)) {
                entry.candidates.retain(|slot| holders.contains(slot));
            }
        }
    }
    let mut places = Places { by_kfd_id: slots.by_kfd_id.clone(), ..Places::default() };
    loop {
        let is_free = |slot: &Slot| places.by_kfd_id.values().all(|taken| taken != slot);
        for each in unplaced.values_mut() {
            each.candidates.retain(is_free);
        }
        let Some((first, ids)) = unplaced.values().find_map(|each| Some((each, filling(each, &unplaced)?))) else {
            return places;
        };
        places.by_kfd_id.extend(ids.iter().copied().zip(first.candidates.iter().copied()));
        if ids.iter().any(|id| unplaced[id].bytes != first.bytes) {
            places.interchangeable.extend(&ids);
        }
        unplaced.retain(|id, _| !ids.contains(id));
    }
}

/// The ids with the same candidates and owners as `one`, if there are as many as candidates.
fn filling(one: &Unplaced, all: &BTreeMap<u64, Unplaced>) -> Option<Vec<u64>> {
    let alike =
        all.iter().filter(|(_, other)| other.candidates == one.candidates && other.bytes.keys().eq(one.bytes.keys()));
    let ids: Vec<_> = alike.map(|(&id, _)| id).collect();
    (ids.len() == one.candidates.len()).then_some(ids)
}

/// Where the process's render nodes show that much VRAM, or else that much with GTT, as on an APU.
fn holders(sample: &Sample, bytes: u64) -> Option<BTreeSet<Slot>> {
    let with = |counts_gtt: bool| {
        let has_enough = sample.clients.iter().filter(|(_, client)| {
            let gtt = client.gtt_bytes.filter(|_| counts_gtt).unwrap_or(0);
            is_about_at_least(client.vram_bytes.unwrap_or(0).saturating_add(gtt), bytes)
        });
        let slots: BTreeSet<_> = has_enough.map(|(slot, _)| *slot).collect();
        (!slots.is_empty()).then_some(slots)
    };
    with(false).or_else(|| with(true)).filter(|_| sample.unread.is_empty())
}
