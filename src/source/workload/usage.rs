//! Adding up what processes use, so that nothing counts twice.

use std::{
    collections::{BTreeMap, HashMap},
    time::{Duration, Instant},
};

use super::{
    evictions::Evictions,
    fdinfo::{Client, ENGINES, Nanoseconds},
    kfd::Vram,
};
use crate::model::{JobDetails, Owner, PciAddress, Slot, Text, Usage, Use};

/// VRAM and GTT up to which a client has only what opening the GPU takes.
const MERELY_OPEN: [u64; 2] = [1 << 20, 8 << 20];

const MOST_PROGRAMS: usize = 4;
/// As long as an account stays on the page.
const KEPT: Duration = Duration::from_secs(300);

pub type ClientKey = (PciAddress, u64);

#[derive(Clone, Copy)]
pub struct Holder<'a> {
    pub pid: u32,
    pub owner: &'a Owner,
    pub user: &'a Option<Text>,
    pub program: Option<&'a Text>,
}

/// What one poll has read of a process.
#[derive(Default)]
pub struct Sample {
    pub kfd_vram: Vram,
    /// By KFD id.
    pub evicted_milliseconds: BTreeMap<u64, u64>,
    pub clients: Vec<(Slot, Client)>,
    /// The render nodes whose figures did not come in time.
    pub unread: Vec<(Slot, ClientKey)>,
}

/// What one process has on one GPU or partition.
#[derive(Default)]
pub struct Share {
    /// Set if the process uses it through KFD.
    pub kfd_id: Option<u64>,
    pub kfd_bytes: Option<u64>,
    /// What KFD calls VRAM comes from the host's memory, as on most APUs.
    pub kfd_is_gtt: bool,
    pub compute_units: Option<u64>,
    pub evicted_milliseconds: Option<u64>,
    pub clients: Vec<Client>,
    /// The clients whose figures did not come in time.
    pub unread: Vec<ClientKey>,
}

impl Share {
    pub fn has_engine_time(&self) -> bool {
        self.clients.iter().any(Client::has_engine_time)
    }

    /// VRAM and GTT. KFD's memory is in the clients' figures too.
    pub fn memory(&self) -> [Option<u64>; 2] {
        let total = |pool: fn(&Client) -> Option<u64>| {
            self.clients.iter().map(pool).reduce(add)?.filter(|_| self.unread.is_empty())
        };
        let vram = total(|client| client.vram_bytes);
        let gtt = total(|client| client.gtt_bytes);
        let Some(of_kfd) = self.kfd_bytes else { return [vram, gtt] };
        if self.kfd_is_gtt {
            return [vram, gtt.max(Some(of_kfd))];
        }
        // A process that also draws has memory that KFD does not know. Any other excess is its peers' memory.
        let drawn = total(|client| if client.has_engine_time() { client.vram_bytes } else { Some(0) });
        let with_drawn = vram.zip(drawn).map(|(vram, drawn)| vram.min(drawn.saturating_add(of_kfd)));
        // After an eviction, what KFD calls VRAM is the clients' GTT.
        let moved = of_kfd.saturating_sub(vram.unwrap_or(0));
        [
            with_drawn.max(Some(of_kfd)),
            gtt.map(|gtt| if is_about_at_least(gtt, moved) { gtt.saturating_sub(moved) } else { gtt }),
        ]
    }

    pub fn is_in_use(&self) -> bool {
        let has_memory = self.memory().into_iter().zip(MERELY_OPEN).any(|(bytes, least)| bytes > Some(least));
        self.kfd_id.is_some() || self.has_engine_time() || has_memory
    }
}

/// For two figures of one process, which may have freed memory between the two reads.
pub fn is_about_at_least(bytes: u64, least: u64) -> bool {
    bytes as f64 >= 0.9 * least as f64
}

fn add(one: Option<u64>, other: Option<u64>) -> Option<u64> {
    one?.checked_add(other?)
}

/// One poll's sums, and what carries engine time from one poll to the next, as processes come and go.
#[derive(Default)]
pub struct Sums {
    uses: BTreeMap<(Slot, Owner), Use>,
    /// Each with when it last had a process.
    earlier_uses: BTreeMap<(Slot, Owner), (Use, Instant)>,
    /// The time that has been counted of each client, and when that was.
    clients: HashMap<ClientKey, (Nanoseconds, Instant)>,
    has_new_owner: bool,
    evictions: Evictions,
}

impl Sums {
    /// With `from_zero`, the time that a client has when it is found is left out, so that a restart makes no false rate.
    pub fn add(&mut self, slot: Slot, holder: Holder, share: &Share, from_zero: bool) {
        let Holder { pid, owner, user, program } = holder;
        let key = (slot, owner.clone());
        let now = Instant::now();
        let was_in_use = || {
            self.earlier_uses.get(&key).is_some_and(|(used, _)| !used.pids.is_empty()) || self.uses.contains_key(&key)
        };
        if !share.is_in_use() && (share.unread.is_empty() || !was_in_use()) {
            return;
        }
        for key in &share.unread {
            _ = self.clients.entry(*key).and_modify(|(_, seen)| *seen = now);
        }
        self.has_new_owner |= !was_in_use();
        let earlier = self.earlier_uses.remove(&key);
        let first = || {
            let engine_seconds = earlier.map(|(earlier, _)| earlier.usage.engine_seconds).unwrap_or_default();
            let usage = Usage {
                vram_bytes: Some(0),
                gtt_bytes: Some(0),
                compute_units: Some(0),
                engine_seconds,
                evicted_seconds: None,
                programs: Vec::new(),
            };
            Use {
                slot,
                owner: owner.clone(),
                job: JobDetails { user: user.clone(), ..JobDetails::default() },
                usage,
                pids: Vec::new(),
            }
        };
        let Use { usage, pids, .. } = self.uses.entry(key).or_insert_with(first);
        pids.push(pid);
        let is_new = |name: &&Text| usage.programs.len() < MOST_PROGRAMS && !usage.programs.contains(name);
        usage.programs.extend(program.filter(is_new).cloned());
        let [vram, gtt] = share.memory();
        usage.vram_bytes = add(usage.vram_bytes, vram);
        usage.gtt_bytes = add(usage.gtt_bytes, gtt);
        usage.compute_units = add(usage.compute_units, share.compute_units);
        if let Some(milliseconds) = share.evicted_milliseconds {
            usage.evicted_seconds = Some(self.evictions.add(slot, owner, pid, milliseconds, from_zero));
        }

        for client in &share.clients {
            let key = (client.address, client.id);
            let start = if from_zero { client.engines } else { Nanoseconds::default() };
            let mut counted = self.clients.get(&key).map_or(start, |(counted, _)| *counted);
            for ((engine, now), counted) in
                ENGINES.into_iter().zip(client.engines).zip(&mut counted).filter(|((_, now), _)| *now > 0)
            {
                // The kernel allows a count to fall back for a while.
                *usage.engine_seconds.entry(engine).or_default() += now.saturating_sub(*counted) as f64 / 1e9;
                *counted = now.max(*counted);
            }
            self.clients.insert(key, (counted, now));
        }
    }

    /// Returns the uses, and whether an owner has come or gone. One that has gone keeps its engine time for a while.
    pub fn close_poll(&mut self) -> (Vec<Use>, bool) {
        let now = Instant::now();
        let has_changed = std::mem::take(&mut self.has_new_owner)
            || self.earlier_uses.values().any(|(used, _)| !used.pids.is_empty());
        self.evictions.close_poll();
        self.clients.retain(|_, (_, seen)| now - *seen < KEPT);
        self.earlier_uses.retain(|_, (used, seen)| now - *seen < KEPT && !used.usage.engine_seconds.is_empty());
        for (used, _) in self.earlier_uses.values_mut() {
            let engine_seconds = std::mem::take(&mut used.usage.engine_seconds);
            used.usage = Usage { engine_seconds, ..Usage::default() };
            used.pids = Vec::new();
        }
        self.earlier_uses.extend(std::mem::take(&mut self.uses).into_iter().map(|(key, used)| (key, (used, now))));
        (self.earlier_uses.values().map(|(used, _)| used.clone()).collect(), has_changed)
    }

    pub fn has_engine_time(&self) -> bool {
        self.earlier_uses.values().any(|(used, _)| !used.usage.engine_seconds.is_empty())
    }
}
