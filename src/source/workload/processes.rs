//! The processes that use GPUs. Their figures are read on every poll, and the rest ever less often as they age.

use std::{
    collections::{BTreeMap, HashSet},
    fs,
    io::ErrorKind,
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

use super::{
    kfd::{KfdProcess, Vram},
    naming::Naming,
    process::{self, Descriptor},
    scan::{self, Scan},
    tracked::{Attribution, Tracked},
    usage::Ledger,
};
use crate::{
    config::{Settings, WorkloadSettings},
    host::file,
    model::{Fault, Group, Lifetime, Owner, PciAddress, Slot, Slots, Update},
    source::{
        Context, Description, Source, Status, When,
        sysfs::{Inventory, LatestScan, Location, SCAN},
    },
};

const KFD_PROCESSES: &str = "sys/class/kfd/kfd/proc";
const SCANS_BETWEEN_LOOKS: u32 = 10;
const SHORTEST_WAIT: Duration = Duration::from_secs(1);
/// They keep a copy of the descriptor that they pass to a compositor.
const SESSION_MANAGERS: [&str; 3] = ["systemd", "systemd-logind", "seatd"];

pub struct Processes {
    proc: PathBuf,
    kfd: PathBuf,
    options: WorkloadSettings,
    /// Whether engine time starts at 0, so that a restart causes no false rate.
    is_server: bool,
    naming: Naming,
    scan: Scan,
    /// When the last scan was, and whether it could list the processes.
    scanned: Option<(Instant, bool)>,
    tracked: BTreeMap<u32, Tracked>,
    ledger: Ledger,
    latest: LatestScan,
    /// Whether some process's descriptors were ever closed to us.
    was_denied: bool,
    sees_all: bool,
    places_all: bool,
}

impl Source for Processes {
    fn describe(&self) -> Description {
        Description::new("processes", "the GPUs' processes", &[Group::Workload], When::After(SCAN))
    }

    fn read(&mut self, context: &mut dyn Context) -> Status {
        let scan = self.latest.get();
        if scan.chosen.is_empty() {
            return Status::Unused;
        }
        self.poll(&scan.inventory, &scan.bus.slots, &scan.chosen);
        context.send(Update::other(self.ledger.close_poll()));
        (self.sees_all && self.places_all).into()
    }

    fn faults(&self) -> Vec<Fault> {
        let unnamed = || {
            let (proc, kfd) = (self.proc.display(), self.kfd.display());
            Fault::new("cannot name the GPUs' processes", format!("{proc} hides some, or {kfd} cannot be read"))
                .remedy("mount the host's /proc, without hidepid")
        };
        let hidden = || {
            Fault::new("a process's use is not shown", "KFD hides its GPU from this container")
                .remedy("allow the GPUs' devices, or grant CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH")
        };
        let denied = || {
            Fault::note("of other users' processes, only ROCm's VRAM is seen", "their descriptors are closed to us")
                .remedy("their graphics, video and GTT need CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH")
        };
        let faults = [(!self.sees_all).then(unnamed), (!self.places_all).then(hidden), self.was_denied.then(denied)];
        faults.into_iter().flatten().chain(self.naming.fault.clone()).collect()
    }
}

impl Processes {
    /// `None` if they are not to be looked at.
    pub fn new(settings: &Settings, latest: &LatestScan, lifetime: Lifetime) -> Option<Self> {
        let root = &settings.path.rootfs;
        settings.workload.processes.then(|| Self {
            proc: root.join("proc"),
            kfd: root.join(KFD_PROCESSES),
            options: settings.workload.clone(),
            is_server: lifetime == Lifetime::Server,
            naming: Naming::new(root),
            scan: Scan::default(),
            scanned: None,
            tracked: BTreeMap::new(),
            ledger: Ledger::default(),
            latest: latest.clone(),
            was_denied: false,
            sees_all: true,
            places_all: true,
        })
    }

    /// Occupancy is read only on the `chosen` GPUs.
    fn poll(&mut self, inventory: &Inventory, slots: &Slots, chosen: &[PciAddress]) {
        let (now, is_first) = (Instant::now(), self.scanned.is_none());
        self.naming.start_poll();
        let lists_kfd = self.follow_kfd(now);
        if self.scanned.is_none_or(|(at, _)| now - at >= self.options.scan_interval) {
            self.scanned = Some((now, self.find_others(now)));
        }
        let mut tracked = std::mem::take(&mut self.tracked);
        let by_kfd = self.refresh(&mut tracked, slots, is_first);

        let may_sample = |location: &&Arc<Location>| {
            self.options.occupancy && chosen.contains(&location.address) && location.answers()
        };
        let sampled: Vec<_> = inventory.locations.iter().filter(may_sample).map(|location| location.address).collect();
        self.places_all = self.add_up(&mut tracked, &by_kfd, slots, &sampled);
        for (pid, _) in tracked.extract_if(.., |_, process| !process.has_gpu()) {
            self.scan.treat_as_new(pid);
        }

        let misses_some =
            tracked.values().any(|process| matches!(process.attribution, Attribution::Invisible { lastingly: true }));
        self.sees_all =
            lists_kfd && self.scanned.is_some_and(|(_, listed)| listed) && (!misses_some || self.shows_all());
        self.tracked = tracked;
    }

    /// Only the host's /proc has the kernel's threads.
    fn shows_all(&self) -> bool {
        process::status(&self.proc.join("2")).is_some_and(|status| status.name.as_deref() == Some("kthreadd"))
    }

    /// Whether the process has ended, and we could see any child of it that still holds its memory.
    fn has_left_in_view(&self, pid: u32) -> bool {
        !self.was_denied && process::status(&self.proc.join(pid.to_string())).is_none() && self.shows_all()
    }

    /// Looks again at those that are due, and returns what KFD has for each.
    fn refresh(
        &mut self,
        tracked: &mut BTreeMap<u32, Tracked>,
        slots: &Slots,
        is_first_poll: bool,
    ) -> BTreeMap<u32, Vram> {
        let (now, count, mut by_kfd) = (Instant::now(), tracked.len(), BTreeMap::new());
        for (&pid, process) in tracked {
            let mut vram = process.kfd.as_mut().and_then(KfdProcess::vram);
            let uses_other_gpus = vram.iter().flatten().any(|(id, _)| !process.kfd_ids.contains(id));
            if now >= process.next_look || uses_other_gpus {
                self.look_at(pid, process, slots, count, is_first_poll);
                vram = process.kfd.as_mut().and_then(KfdProcess::vram);
                process.kfd_ids = vram.iter().flatten().map(|(&id, _)| id).collect();
            }
            by_kfd.extend(vram.map(|vram| (pid, vram)));
        }
        by_kfd
    }

    /// Returns whether each process's GPUs could be told.
    fn add_up(
        &mut self,
        tracked: &mut BTreeMap<u32, Tracked>,
        by_kfd: &BTreeMap<u32, Vram>,
        slots: &Slots,
        sampled: &[PciAddress],
    ) -> bool {
        let mut places_all = true;
        let mut in_order: Vec<_> = tracked.iter_mut().collect();
        in_order.sort_by_key(|(_, process)| process.rank());
        let (mut claimed, mut most_outside_kfd) = (HashSet::new(), BTreeMap::<Slot, Option<u64>>::new());
        for (pid, process) in in_order {
            let mut shares = process.shares(by_kfd.get(pid), slots, sampled, &mut claimed);
            let uses_hidden_gpu = process.kfd_ids.iter().any(|id| !slots.by_kfd_id.contains_key(id));
            if uses_hidden_gpu && shares.values().all(|share| share.used_by_kfd) && !self.has_left_in_view(*pid) {
                places_all = false;
            }
            let (owner, user) = match &process.attribution {
                Attribution::Known { owner, user, .. } => (owner, user),
                Attribution::Invisible { lastingly: true } => {
                    // Its children's descriptors may already have shown this memory, with an owner.
                    shares.retain(|slot, share| most_outside_kfd.get(slot).is_none_or(|most| *most < share.kfd_vram));
                    (&Owner { pid: self.options.pids.then_some(*pid), ..Owner::default() }, &None)
                }
                _ => continue,
            };
            for (&slot, share) in &shares {
                if !share.used_by_kfd {
                    let most = most_outside_kfd.entry(slot).or_default();
                    *most = share.memory()[0].max(*most);
                }
                self.ledger.add(slot, owner, user, share, self.is_server);
            }
        }
        places_all
    }

    /// Returns whether KFD's processes could be listed, if there is a KFD.
    fn follow_kfd(&mut self, now: Instant) -> bool {
        let listed = scan::pids(&self.kfd);
        let works = !listed.as_ref().is_err_and(|error| error.kind() != ErrorKind::NotFound);
        let listed = BTreeMap::from_iter(listed.unwrap_or_default());
        self.tracked.retain(|pid, process| process.kfd.as_ref().map(|kfd| &kfd.inode) == listed.get(pid));
        for (pid, inode) in listed {
            let kfd = || Some(KfdProcess::open(&self.kfd.join(pid.to_string()), inode, 0));
            self.tracked.entry(pid).or_insert_with(|| Tracked::new(now, kfd()));
        }
        works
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

    fn descriptors(&mut self, pid: u32) -> Vec<Descriptor> {
        let found = process::gpu_descriptors(&self.proc.join(pid.to_string()));
        self.was_denied |= found.as_ref().is_err_and(|error| error.kind() == ErrorKind::PermissionDenied);
        found.unwrap_or_default()
    }

    /// A young process may yet change its cgroup and name, and open more.
    fn look_at(&mut self, pid: u32, process: &mut Tracked, slots: &Slots, count: usize, is_first_poll: bool) {
        let (folder, interval) = (self.proc.join(pid.to_string()), self.options.scan_interval);
        // A ROCm process can have thousands of descriptors, and KFD tells when it takes up another GPU.
        let longest = if process.kfd.is_some() { interval * SCANS_BETWEEN_LOOKS } else { interval };
        process.next_look = Instant::now() + process.since.elapsed().clamp(SHORTEST_WAIT.min(interval), longest);
        if let Some(kfd) = &mut process.kfd {
            let may_hold = file::most_held() / count;
            *kfd = KfdProcess::open(&self.kfd.join(pid.to_string()), kfd.inode, may_hold);
        }
        // In a container, /proc may number processes otherwise than we do.
        let own_pid = || fs::read_link(self.proc.join("self")).ok()?.to_str()?.parse().ok();
        process.attribution = match (process::status(&folder), &process.attribution) {
            (Some(status), _) if status.parent.is_some() && status.parent == own_pid() => Attribution::Ours,
            (Some(status), _) => {
                let (mut owner, user) = self.naming.owner(&folder, &status);
                if self.options.pids {
                    (owner.pid, owner.program) = (Some(pid), status.name.clone());
                }
                Attribution::Known {
                    owner,
                    user,
                    is_session_manager: status.name.is_some_and(|name| SESSION_MANAGERS.contains(&name.as_str())),
                }
            }
            (None, Attribution::Ours) => Attribution::Ours,
            (None, Attribution::Invisible { .. }) => Attribution::Invisible { lastingly: process.kfd.is_some() },
            (None, _) => Attribution::Invisible { lastingly: is_first_poll && process.kfd.is_some() },
        };
        process.set_descriptors(self.descriptors(pid), slots);
    }
}
