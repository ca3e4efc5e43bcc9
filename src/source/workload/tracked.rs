//! One process that has a GPU open: what is kept of it between polls, and its shares in each.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    time::Instant,
};

use super::{
    kfd::{KfdProcess, Vram},
    process::Descriptor,
    usage::{ClientKey, Share},
};
use crate::model::{Owner, PciAddress, Slot, Slots, Text};

pub struct Tracked {
    pub since: Instant,
    pub next_look: Instant,
    pub kfd: Option<KfdProcess>,
    /// The GPUs that it used by KFD at the last look.
    pub kfd_ids: BTreeSet<u64>,
    pub attribution: Attribution,
    nodes: Vec<OpenNode>,
}

pub enum Attribution {
    New,
    Known {
        owner: Owner,
        user: Option<Text>,
        is_session_manager: bool,
    },
    /// KFD lists it, but /proc does not: it is hidden, or has ended while its children hold its memory. At first that
    /// may only mean that it is just ending.
    Invisible {
        lastingly: bool,
    },
    /// A child of ours.
    Ours,
}

struct OpenNode {
    descriptor: Descriptor,
    slot: Slot,
    key: ClientKey,
    had_engine_time: bool,
}

impl Tracked {
    pub fn new(now: Instant, kfd: Option<KfdProcess>) -> Self {
        Self {
            since: now,
            next_look: now,
            kfd,
            kfd_ids: BTreeSet::new(),
            attribution: Attribution::New,
            nodes: Vec::new(),
        }
    }

    pub fn has_gpu(&self) -> bool {
        self.kfd.is_some() || !self.nodes.is_empty()
    }

    /// A descriptor that several processes hold counts for the one that comes first in this order.
    pub fn rank(&self) -> u8 {
        match self.attribution {
            Attribution::Invisible { .. } => 3,
            Attribution::Known { is_session_manager: true, .. } => 2,
            _ => self.kfd.is_none().into(),
        }
    }

    pub fn set_descriptors(&mut self, descriptors: Vec<Descriptor>, slots: &Slots) {
        // Reading one takes a lock of its client's, and a job's many workers have inherited the same ones.
        self.nodes.retain(|node| self.kfd.is_none() && descriptors.contains(&node.descriptor));
        for descriptor in descriptors {
            let is_new = self.nodes.iter().all(|node| node.descriptor != descriptor);
            let Some(client) = is_new.then(|| descriptor.read()).flatten() else { continue };
            let slot = descriptor.render_minor.and_then(|minor| slots.by_render_minor.get(&minor));
            let slot = slot.copied().filter(|slot| slot.0 == client.address).unwrap_or((client.address, 0));
            let had_engine_time = client.engines.iter().any(|&time| time > 0);
            self.nodes.push(OpenNode { descriptor, slot, key: (client.address, client.id), had_engine_time });
        }
    }

    /// Occupancy is read on the `sampled` GPUs.
    pub fn shares(
        &mut self,
        vram: Option<&Vram>,
        slots: &Slots,
        sampled: &[PciAddress],
        claimed: &mut HashSet<ClientKey>,
    ) -> BTreeMap<Slot, Share> {
        let mut shares: BTreeMap<Slot, Share> = BTreeMap::new();
        for (id, &kfd_vram) in vram.into_iter().flatten() {
            let (Some(&slot), Some(kfd)) = (slots.by_kfd_id.get(id), &self.kfd) else { continue };
            let compute_units = sampled.contains(&slot.0).then(|| kfd.compute_units(*id)).flatten();
            shares.insert(slot, Share { used_by_kfd: true, kfd_vram, compute_units, clients: Vec::new() });
        }
        self.nodes.retain(|OpenNode { descriptor, slot, key, had_engine_time }| {
            // ROCm opens every GPU, so where KFD can tell, the others are not even read.
            let kfd_tells = vram.is_some() && slots.by_kfd_id.values().any(|known| known == slot);
            if !claimed.insert(*key) || kfd_tells && !had_engine_time && !shares.contains_key(slot) {
                return true;
            }
            let client = descriptor.read().filter(|client| (client.address, client.id) == *key);
            if client.is_none() {
                claimed.remove(key);
            }
            client.map(|client| shares.entry(*slot).or_default().clients.push(client)).is_some()
        });
        shares
    }
}
