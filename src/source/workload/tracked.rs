//! One process that has a GPU open: what is kept of it between polls, and its shares in each.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    time::Instant,
};

use super::{
    kfd::{KfdProcess, Vram},
    placing::Places,
    process::Descriptor,
    reader::{Blocked, Reader},
    usage::{ClientKey, Sample, Share},
};
use crate::model::{Owner, Slot, Slots, Text};

/// They keep a copy of the descriptor that they pass to a compositor.
const SESSION_MANAGERS: [&str; 3] = ["systemd", "systemd-logind", "seatd"];

pub struct Tracked {
    pub pid: u32,
    pub since: Instant,
    pub next_look: Instant,
    pub kfd: Option<KfdProcess>,
    /// The GPUs that it used by KFD at the last look.
    pub kfd_ids: BTreeSet<u64>,
    pub attribution: Attribution,
    nodes: Vec<OpenNode>,
}

pub enum Attribution {
    /// Its files have not been read yet.
    New,
    Known {
        owner: Box<Owner>,
        job_uid: Option<u32>,
        program: Option<Text>,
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
    pub fn new(pid: u32, now: Instant, kfd: Option<KfdProcess>) -> Self {
        Self {
            pid,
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

    pub fn owner(&self) -> Option<&Owner> {
        if let Attribution::Known { owner, .. } = &self.attribution { Some(owner) } else { None }
    }

    pub fn program(&self) -> Option<&Text> {
        if let Attribution::Known { program, .. } = &self.attribution { program.as_ref() } else { None }
    }

    /// A descriptor that several processes hold counts for the one that comes first in this order.
    pub fn rank(&self) -> u8 {
        match self.attribution {
            Attribution::Invisible { .. } => 3,
            _ if self.program().is_some_and(|name| SESSION_MANAGERS.contains(&name.as_str())) => 2,
            _ => self.kfd.is_none().into(),
        }
    }

    /// Changes nothing if the process blocks.
    pub fn set_descriptors(
        &mut self,
        mut descriptors: Vec<Descriptor>,
        slots: &Slots,
        reader: &mut Reader,
    ) -> Result<(), Blocked> {
        // Reading one takes a lock of its client's, and a job's many workers have inherited the same ones.
        let is_known = |descriptor: &mut Descriptor| self.nodes.iter().any(|node| node.descriptor == *descriptor);
        let kept: Vec<_> = descriptors.extract_if(.., |each| self.kfd.is_none() && is_known(each)).collect();
        let read_all = || descriptors.into_iter().filter_map(|each| Some((each.read()?, each))).collect::<Vec<_>>();
        let new = reader.read(self.pid, read_all)?;
        self.nodes.retain(|node| kept.contains(&node.descriptor));
        for (client, descriptor) in new {
            let slot = descriptor.render_minor.and_then(|minor| slots.by_render_minor.get(&minor));
            let slot = slot.copied().filter(|slot| slot.0 == client.address).unwrap_or((client.address, 0));
            let had_engine_time = client.has_engine_time();
            self.nodes.push(OpenNode { descriptor, slot, key: (client.address, client.id), had_engine_time });
        }
        Ok(())
    }

    /// Reads the clients that no earlier process has `claimed` in this poll.
    pub fn sample(
        &mut self,
        kfd_vram: Vram,
        slots: &Slots,
        claimed: &mut HashSet<ClientKey>,
        reader: &mut Reader,
    ) -> Sample {
        // ROCm opens every GPU, so those on which KFD shows no use are not even read.
        let is_unused = |slot: &Slot| {
            let may_be_here = |id| slots.by_kfd_id.get(id).is_none_or(|known| known == slot);
            self.kfd.is_some() && !kfd_vram.keys().any(may_be_here)
        };
        let mut clients = Vec::new();
        let mut unread = Vec::new();
        self.nodes.retain(|OpenNode { descriptor, slot, key, had_engine_time }| {
            if !claimed.insert(*key) || !had_engine_time && is_unused(slot) {
                return true;
            }
            let descriptor = descriptor.clone();
            match reader.read(self.pid, move || descriptor.read()) {
                Ok(Some(client)) if (client.address, client.id) == *key => clients.push((*slot, client)),
                Ok(_closed) => return !claimed.remove(key),
                Err(Blocked) => unread.push((*slot, *key)),
            }
            true
        });
        let evicted = |&id: &u64| Some((id, self.kfd.as_mut()?.evicted_milliseconds(id)?));
        Sample { evicted_milliseconds: kfd_vram.keys().filter_map(evicted).collect(), kfd_vram, clients, unread }
    }

    /// A ROCm process's memory is where KFD says. Its other render nodes count only if it draws with them.
    pub fn shares(&self, sample: Sample, places: &Places) -> BTreeMap<Slot, Share> {
        let share = |(id, kfd_bytes)| {
            let evicted_milliseconds = sample.evicted_milliseconds.get(&id).copied();
            Some((
                *places.by_kfd_id.get(&id)?,
                Share { kfd_id: Some(id), kfd_bytes, evicted_milliseconds, ..Share::default() },
            ))
        };
        let mut shares: BTreeMap<_, _> = sample.kfd_vram.into_iter().filter_map(share).collect();
        for (slot, client) in sample.clients {
            if self.kfd.is_none() || client.has_engine_time() || shares.contains_key(&slot) {
                shares.entry(slot).or_default().clients.push(client);
            }
        }
        for (slot, key) in sample.unread {
            shares.entry(slot).or_default().unread.push(key);
        }
        for share in
            shares.values_mut().filter(|share| share.kfd_id.is_some_and(|id| places.interchangeable.contains(&id)))
        {
            *share = Share { kfd_id: share.kfd_id, ..Share::default() };
        }
        shares
    }
}
