//! The processes that use GPUs. Their figures are read on every poll, and the rest ever less often as they age.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    fs,
    io::ErrorKind,
    path::{Path, PathBuf},
    sync::{Arc, Once},
    time::{Duration, Instant},
};

use rustix::process::{Resource, getrlimit};

use super::{
    Slots,
    kfd::KfdProcess,
    naming::Naming,
    process::{self, Descriptor},
    scan::{self, SCANS_BETWEEN_LOOKS, Scan},
    usage::{ClientKey, Ledger, Share},
};
use crate::{
    model::{Owner, PciAddress, Slot, Text, Use},
    source::sysfs::{Inventory, Site},
};

const KFD_PROCESSES: &str = "sys/class/kfd/kfd/proc";
const SHORTEST_WAIT: Duration = Duration::from_secs(1);
/// They keep a copy of the descriptor that they pass to a compositor.
const KEEPERS: [&str; 3] = ["systemd", "systemd-logind", "seatd"];

#[derive(Clone, Copy)]
pub struct Options {
    pub scan_interval: Duration,
    pub pids: bool,
    pub occupancy: bool,
}

pub struct Processes {
    proc: PathBuf,
    kfd: PathBuf,
    options: Options,
    /// Whether engine time starts at 0, so that a restart causes no false rate.
    is_server: bool,
    naming: Naming,
    scan: Scan,
    /// When the last scan was, and whether it could list the processes.
    scanned: Option<(Instant, bool)>,
    tracked: BTreeMap<u32, Tracked>,
    ledger: Ledger,
    said: Said,
}

struct Said {
    no_proc: Once,
    denied: Once,
    hidden_gpus: Once,
}

struct Tracked {
    since: Instant,
    next_look: Instant,
    kfd: Option<KfdProcess>,
    standing: Standing,
    /// Each with what it was when last read.
    descriptors: Vec<(Descriptor, Slot, ClientKey, bool)>,
    /// The GPUs that it used by KFD at the last look.
    kfd_ids: BTreeSet<u64>,
}

enum Standing {
    New,
    Known {
        owner: Owner,
        user: Option<Text>,
        is_keeper: bool,
    },
    /// KFD lists it, but /proc does not. At first that may only mean that it has just ended.
    Invisible {
        for_certain: bool,
    },
    /// A child of ours, or one that has ended.
    Ignored,
}

impl Processes {
    pub fn new(root: &Path, options: Options, is_server: bool) -> Self {
        let said = Said { no_proc: Once::new(), denied: Once::new(), hidden_gpus: Once::new() };
        let (proc, kfd, naming) = (root.join("proc"), root.join(KFD_PROCESSES), Naming::new(root));
        let (scan, scanned, tracked, ledger) = Default::default();
        Self { proc, kfd, options, is_server, naming, scan, scanned, tracked, ledger, said }
    }

    /// With whether every process that uses a GPU could be seen. Occupancy is read only on the `chosen` GPUs.
    pub fn read(&mut self, inventory: &Arc<Inventory>, slots: &Slots, chosen: &[PciAddress]) -> (Vec<Use>, bool) {
        let (now, is_first) = (Instant::now(), self.scanned.is_none());
        self.naming.start_poll();
        self.follow_kfd(now);
        if self.scanned.is_none_or(|(at, _)| now - at >= self.options.scan_interval) {
            self.scanned = Some((now, self.find_others(now)));
        }
        let mut tracked = std::mem::take(&mut self.tracked);
        let count = tracked.len();
        let mut by_kfd = BTreeMap::new();
        for (&pid, process) in &mut tracked {
            let mut vram = process.kfd.as_ref().and_then(KfdProcess::vram);
            let uses_other_gpus = vram.iter().flatten().any(|(id, _)| !process.kfd_ids.contains(id));
            if now >= process.next_look || uses_other_gpus {
                self.look_at(pid, process, slots, count, is_first);
                vram = process.kfd.as_ref().and_then(KfdProcess::vram);
                process.kfd_ids = vram.iter().flatten().map(|(&id, _)| id).collect();
            }
            by_kfd.extend(vram.map(|vram| (pid, vram)));
        }

        let may_sample = |site: &&Arc<Site>| self.options.occupancy && chosen.contains(&site.address);
        let sampled: Vec<_> =
            inventory.sites.iter().filter(may_sample).filter(|site| site.answers()).map(|site| site.address).collect();
        // A descriptor that several processes hold counts for the first of them here.
        let mut in_order: Vec<_> = tracked.iter_mut().collect();
        in_order.sort_by_key(|(_, process)| {
            (process.kfd.is_none(), matches!(process.standing, Standing::Known { is_keeper: true, .. }))
        });
        let mut claimed = HashSet::new();
        for (pid, process) in in_order {
            let shares = process.shares(by_kfd.get(pid), slots, &sampled, &mut claimed);
            let (owner, user) = match &process.standing {
                Standing::Known { owner, user, .. } => (owner, user),
                Standing::Invisible { for_certain: true } => {
                    (&Owner { pid: self.options.pids.then_some(*pid), ..Owner::default() }, &None)
                }
                _ => continue,
            };
            if shares.is_empty() && process.kfd_ids.iter().any(|id| !slots.by_kfd_id.contains_key(id)) {
                self.said.hidden_gpus.call_once(|| {
                    tracing::warn!(
                        "a process uses a GPU that KFD hides from this container; to see its use, allow the GPUs' devices, \
                         or grant CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH"
                    );
                });
            }
            shares
                .iter()
                .for_each(|(&slot, share)| self.ledger.add(slot, owner, user, share, is_first && self.is_server));
        }
        tracked.retain(|&pid, process| {
            let has_gpu = process.kfd.is_some() || !process.descriptors.is_empty();
            if !has_gpu {
                self.scan.treat_as_new(pid);
            }
            has_gpu
        });

        let sees_all = self.scanned.is_some_and(|(_, listed)| listed)
            && !tracked.values().any(|process| matches!(process.standing, Standing::Invisible { for_certain: true }));
        if !sees_all {
            let folder = self.proc.display();
            self.said.no_proc.call_once(|| {
                tracing::warn!(%folder, "cannot name the GPUs' processes; this must be the host's /proc, mounted without hidepid");
            });
        }
        self.tracked = tracked;
        (self.ledger.close_poll(), sees_all)
    }

    fn follow_kfd(&mut self, now: Instant) {
        let listed = BTreeMap::from_iter(scan::pids(&self.kfd).unwrap_or_default());
        self.tracked.retain(|pid, process| process.kfd.as_ref().map(|kfd| &kfd.inode) == listed.get(pid));
        for (pid, inode) in listed {
            let kfd = || Some(KfdProcess::open(&self.kfd.join(pid.to_string()), inode, 0));
            self.tracked.entry(pid).or_insert_with(|| Tracked::new(now, kfd()));
        }
    }

    /// Returns whether the processes could be listed.
    fn find_others(&mut self, now: Instant) -> bool {
        let Ok(due) = self.scan.next(&self.proc) else { return false };
        for pid in due {
            if !self.tracked.contains_key(&pid) && !self.descriptors(pid).is_empty() {
                self.tracked.insert(pid, Tracked::new(now, None));
            }
        }
        true
    }

    fn descriptors(&self, pid: u32) -> Vec<Descriptor> {
        let found = process::gpu_descriptors(&self.proc.join(pid.to_string()));
        if found.as_ref().is_err_and(|error| error.kind() == ErrorKind::PermissionDenied) {
            self.said.denied.call_once(|| {
                tracing::info!(
                    "of other users' processes, only ROCm's VRAM is seen; their graphics, video and GTT need \
                     CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH"
                );
            });
        }
        found.unwrap_or_default()
    }

    /// A young process may yet change its cgroup and name, and open more.
    fn look_at(&mut self, pid: u32, process: &mut Tracked, slots: &Slots, count: usize, is_first_poll: bool) {
        let (folder, interval) = (self.proc.join(pid.to_string()), self.options.scan_interval);
        // A ROCm process can have thousands of descriptors, and KFD tells when it takes up another GPU.
        let longest = if process.kfd.is_some() { interval * SCANS_BETWEEN_LOOKS } else { interval };
        process.next_look = Instant::now() + process.since.elapsed().clamp(SHORTEST_WAIT.min(interval), longest);
        if let Some(kfd) = &mut process.kfd {
            let may_hold = getrlimit(Resource::Nofile).current.map_or(usize::MAX, |limit| limit as usize / 4 / count);
            *kfd = KfdProcess::open(&self.kfd.join(pid.to_string()), kfd.inode, may_hold);
        }
        // In a container, /proc may number processes otherwise than we do.
        let own_pid = || fs::read_link(self.proc.join("self")).ok()?.to_str()?.parse().ok();
        process.standing = match (process::status(&folder), &process.standing) {
            (Some(status), _) if status.parent.is_some() && status.parent == own_pid() => Standing::Ignored,
            (Some(status), _) => {
                let (mut owner, user) = self.naming.owner(&folder, &status);
                if self.options.pids {
                    (owner.pid, owner.program) = (Some(pid), status.name.clone());
                }
                Standing::Known {
                    owner,
                    user,
                    is_keeper: status.name.is_some_and(|name| KEEPERS.contains(&name.as_str())),
                }
            }
            (None, Standing::New) if process.kfd.is_some() => Standing::Invisible { for_certain: is_first_poll },
            (None, Standing::Invisible { .. }) => Standing::Invisible { for_certain: true },
            (None, _) => Standing::Ignored,
        };
        let identified = |descriptor: Descriptor| {
            let client = descriptor.read()?;
            let slot = descriptor.render_minor.and_then(|minor| slots.by_render_minor.get(&minor));
            let slot = slot.copied().filter(|slot| slot.0 == client.address).unwrap_or((client.address, None));
            Some((descriptor, slot, (client.address, client.id), client.engines.iter().any(|&time| time > 0)))
        };
        process.descriptors = self.descriptors(pid).into_iter().filter_map(identified).collect();
    }
}

impl Tracked {
    fn new(now: Instant, kfd: Option<KfdProcess>) -> Self {
        Self {
            since: now,
            next_look: now,
            kfd,
            standing: Standing::New,
            descriptors: Vec::new(),
            kfd_ids: BTreeSet::new(),
        }
    }

    fn shares(
        &mut self,
        vram: Option<&BTreeMap<u64, u64>>,
        slots: &Slots,
        sampled: &[PciAddress],
        claimed: &mut HashSet<ClientKey>,
    ) -> BTreeMap<Slot, Share> {
        let mut shares: BTreeMap<Slot, Share> = BTreeMap::new();
        for (id, &bytes) in vram.into_iter().flatten() {
            let (Some(&slot), Some(kfd)) = (slots.by_kfd_id.get(id), &self.kfd) else { continue };
            let compute_units = sampled.contains(&slot.0).then(|| kfd.compute_units(*id)).flatten();
            shares.insert(slot, Share { kfd_vram: Some(bytes), compute_units, clients: Vec::new() });
        }
        self.descriptors.retain(|(descriptor, slot, key, has_engine_time)| {
            // ROCm opens every GPU, so where KFD can tell, an open node is no sign of use.
            let kfd_tells = vram.is_some() && slots.by_kfd_id.values().any(|known| known == slot);
            if !claimed.insert(*key) || kfd_tells && !has_engine_time && !shares.contains_key(slot) {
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
