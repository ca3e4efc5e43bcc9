//! The processes that use GPUs. Their figures are read on every poll, and the rest ever less often as they age.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    fs,
    io::ErrorKind,
    path::PathBuf,
    time::{Duration, Instant},
};

use super::{
    kfd::{self, KfdProcess, Vram},
    naming::{Evidence, Naming},
    placing,
    process::{self, Descriptor},
    reader::{Blocked, Reader},
    scan::{self, Scan},
    tracked::{Attribution, Tracked},
    usage::{Holder, Sample, Share, Sums},
    users::Users,
};
use crate::{
    config::{Settings, WorkloadSettings},
    host::clock,
    model::{Fault, Group, Groups, Lifetime, Owner, Slot, Slots, Update},
    source::{
        Context, Description, Source, Status, When,
        sysfs::{self, LatestScan, SCAN},
    },
};

/// The least time between polls that no scrape asks for, and how many times its CPU time each is followed by rest. A
/// process's engine time is lost from its last reading until it ends.
const PACE_WITH_ENGINE_TIME: (Duration, u32) = (Duration::from_secs(1), 2000);
const IDLE_PACE: (Duration, u32) = (Duration::from_secs(5), 20_000);
const SCANS_BETWEEN_LOOKS: u32 = 10;
const SHORTEST_WAIT: Duration = Duration::from_secs(1);

type Shares = BTreeMap<Slot, Share>;

pub struct Processes {
    proc: PathBuf,
    kfd: PathBuf,
    options: WorkloadSettings,
    is_server: bool,
    naming: Naming,
    users: Users,
    reader: Reader,
    scan: Scan,
    /// When the last scan was, and whether it could list the processes.
    scanned: Option<(Instant, bool)>,
    first_poll: Option<Instant>,
    /// The CPU time of a poll with a scan, on average.
    cost: Duration,
    tracked: BTreeMap<u32, Tracked>,
    sums: Sums,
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
        let cpu_before = clock::thread_cpu_time();
        if scan.chosen.is_empty() {
            context.read_again_within(self.options.scan_interval);
            return Status::Unused;
        }
        self.reader.start_poll(context.deadline_at(0.5));
        let scanned_before = self.scanned;
        self.poll(&scan, context.deadline_at(0.75));
        let (uses, have_changed) = self.sums.close_poll();
        context.send(Update::other(uses));
        if have_changed {
            context.ask_for_poll(Groups::of(&[Group::Workload]));
        }
        // The first scan looks at every process, and says little of the later ones.
        if scanned_before.is_some() && self.scanned != scanned_before {
            let cost = clock::thread_cpu_time() - cpu_before;
            self.cost = if self.cost.is_zero() { cost } else { (self.cost + cost) / 2 };
        }
        context.read_again_within(self.pace());
        (self.sees_all && self.places_all && self.reader.fault().is_none()).into()
    }

    fn faults(&self) -> Vec<Fault> {
        let unnamed = || {
            let proc = self.proc.display();
            let kfd = self.kfd.display();
            Fault::new("cannot name the GPUs' processes", format!("{proc} hides some, or {kfd} cannot be read"))
                .remedy("mount the host's /proc, without hidepid")
        };
        let hidden = || {
            Fault::new("a process's use is not shown", "KFD hides its GPU from this container").remedy(
                "give the container the GPUs' devices; for a process on one GPU, CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH are enough",
            )
        };
        let denied = || {
            Fault::note(
                "other users' programs are hidden, unless they use ROCm",
                "the exporter may not read their open files",
            )
            .remedy(
                "start it with sudo \"$(which amd-exporter)\", add the package's drop-in all-processes.conf, or set \
                     the chart's features.processes; it needs CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH",
            )
        };
        let faults = [(!self.sees_all).then(unnamed), (!self.places_all).then(hidden), self.was_denied.then(denied)];
        faults.into_iter().flatten().chain(self.naming.fault.clone()).chain(self.reader.fault()).collect()
    }
}

impl Processes {
    /// `None` if they are not to be looked at.
    pub fn new(settings: &Settings, latest: &LatestScan, lifetime: Lifetime) -> Option<Self> {
        let root = &settings.path.rootfs;
        settings.workload.processes.then(|| Self {
            proc: root.join("proc"),
            kfd: root.join(kfd::PROCESSES),
            options: settings.workload.clone(),
            is_server: lifetime == Lifetime::Server,
            naming: Naming::new(root),
            users: Users::new(root),
            reader: Reader::new(),
            scan: Scan::default(),
            scanned: None,
            first_poll: None,
            cost: Duration::ZERO,
            tracked: BTreeMap::new(),
            sums: Sums::default(),
            latest: latest.clone(),
            was_denied: false,
            sees_all: true,
            places_all: true,
        })
    }

    /// How often to look for new processes and read engine time, even if nobody scrapes.
    fn pace(&self) -> Duration {
        let (least, rest) = if self.sums.has_engine_time() { PACE_WITH_ENGINE_TIME } else { IDLE_PACE };
        least.max(rest * self.cost).min(self.options.scan_interval)
    }

    /// Users' names are waited for until `deadline`.
    fn poll(&mut self, gpus: &sysfs::Scan, deadline: Instant) {
        let now = Instant::now();
        let is_first = self.scanned.is_none();
        let slots = &gpus.bus.slots;
        self.naming.start_poll();
        let lists_kfd = self.follow_kfd(now);
        self.first_poll.get_or_insert(now);
        if self.scanned.is_none_or(|(at, _)| now - at >= self.pace().mul_f64(0.9)) {
            self.scanned = Some((now, self.find_others(now)));
        }
        let mut tracked = std::mem::take(&mut self.tracked);
        let mut in_order: Vec<_> =
            tracked.values_mut().map(|each| (self.refresh(each, slots, is_first), each)).collect();
        in_order.sort_by_key(|(_, process)| process.rank());
        let mut claimed = HashSet::new();
        let samples = in_order.into_iter().map(|(kfd_vram, process)| {
            let sample = process.sample(kfd_vram, slots, &mut claimed, &mut self.reader);
            (&*process, sample)
        });
        let samples = Vec::from_iter(samples);
        let shares = self.place(samples, gpus);
        self.add_up(shares, deadline);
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

    /// Looks at the process again if that is due, and returns what KFD has for it.
    fn refresh(&mut self, process: &mut Tracked, slots: &Slots, is_first_poll: bool) -> Vram {
        let vram = process.kfd.as_mut().and_then(KfdProcess::vram).unwrap_or_default();
        if Instant::now() < process.next_look && vram.keys().all(|id| process.kfd_ids.contains(id)) {
            return vram;
        }
        if let Err(Blocked) = self.look_at(process, slots, is_first_poll) {
            process.next_look = Instant::now();
        }
        let vram = process.kfd.as_mut().and_then(KfdProcess::vram).unwrap_or_default();
        process.kfd_ids = vram.keys().copied().collect();
        vram
    }

    /// What each process has on each GPU or partition. Occupancy is read only on the chosen GPUs.
    fn place<'a>(&mut self, samples: Vec<(&'a Tracked, Sample)>, gpus: &sysfs::Scan) -> Vec<(&'a Tracked, Shares)> {
        let places =
            placing::places(&gpus.bus.slots, samples.iter().map(|(process, sample)| (process.owner(), sample)));
        let is_exact = |id: &u64| places.by_kfd_id.contains_key(id) && !places.interchangeable.contains(id);
        let is_placed = |process: &Tracked| process.kfd_ids.iter().all(is_exact);
        self.places_all = samples.iter().all(|(process, _)| is_placed(process) || self.has_left_in_view(process.pid));

        let locations: BTreeMap<_, _> = gpus.inventory.locations.iter().map(|each| (each.address, each)).collect();
        let mut sampled: Vec<_> = gpus.chosen.iter().filter(|_| self.options.occupancy).collect();
        sampled.retain(|address| locations.get(address).is_some_and(|location| location.answers()));
        let with_shares = |(process, sample): (&'a Tracked, Sample)| {
            let mut shares = process.shares(sample, &places);
            for ((address, _), share) in &mut shares {
                let (Some(kfd), Some(id)) = (&process.kfd, share.kfd_id.filter(is_exact)) else { continue };
                share.kfd_is_gtt = locations.get(address).is_some_and(|location| location.kfd_is_gtt());
                if sampled.contains(&address) {
                    share.compute_units = self.reader.read(process.pid, kfd.read_of_compute_units(id)).ok().flatten();
                }
            }
            (process, shares)
        };
        samples.into_iter().map(with_shares).collect()
    }

    /// A process may have ended while its children hold its memory. KFD still lists it, and knows where that memory
    /// is, but only their descriptors give it an owner.
    fn add_up(&mut self, all: Vec<(&Tracked, Shares)>, deadline: Instant) {
        let ended = all.iter().filter(|(process, _)| matches!(process.attribution, Attribution::Invisible { .. }));
        let left_behind: BTreeSet<_> = ended.flat_map(|(_, shares)| shares.keys().copied()).collect();
        let mut most_outside_kfd = BTreeMap::<Slot, [Option<u64>; 2]>::new();
        for (process, mut shares) in all {
            let (owner, user) = match &process.attribution {
                Attribution::Known { owner, job_uid, .. } => {
                    (&**owner, job_uid.map(|uid| self.users.name(uid, deadline)))
                }
                Attribution::Invisible { lastingly: true } | Attribution::New => {
                    let shown = |slot: &Slot, share: &Share| most_outside_kfd.get(slot)?[usize::from(share.kfd_is_gtt)];
                    shares.retain(|slot, share| shown(slot, share).is_none_or(|most| Some(most) < share.kfd_bytes));
                    (&Owner { pid: self.options.pids.then_some(process.pid), ..Owner::default() }, None)
                }
                _ => continue,
            };
            if process.kfd.is_none() && shares.keys().any(|slot| left_behind.contains(slot)) {
                shares.retain(|slot, share| left_behind.contains(slot) || share.has_engine_time());
            }
            for (&slot, share) in &shares {
                if share.kfd_id.is_none() {
                    let most = most_outside_kfd.entry(slot).or_default();
                    let own = share.memory();
                    *most = [most[0].max(own[0]), most[1].max(own[1])];
                }
                let from_zero = self.is_server && Some(process.since) == self.first_poll;
                self.sums.add(
                    slot,
                    Holder { pid: process.pid, owner, user: &user, program: process.program() },
                    share,
                    from_zero,
                );
            }
        }
    }

    /// Returns whether KFD's processes could be listed, if there is a KFD.
    fn follow_kfd(&mut self, now: Instant) -> bool {
        let listed = scan::pids(&self.kfd);
        let works = !listed.as_ref().is_err_and(|error| error.kind() != ErrorKind::NotFound);
        let listed = BTreeMap::from_iter(listed.unwrap_or_default());
        self.tracked.retain(|pid, process| process.kfd.as_ref().map(|kfd| &kfd.inode) == listed.get(pid));
        for (pid, inode) in listed {
            let kfd = || Some(KfdProcess::open(&self.kfd.join(pid.to_string()), inode));
            self.tracked.entry(pid).or_insert_with(|| Tracked::new(pid, now, kfd()));
        }
        works
    }

    /// Returns whether the processes could be listed.
    fn find_others(&mut self, now: Instant) -> bool {
        let Ok(due) =
            self.scan.next(&self.proc, self.options.scan_interval.mul_f64(0.9).saturating_sub(self.pace() / 2))
        else {
            return false;
        };
        for pid in due {
            if !self.tracked.contains_key(&pid) && !self.descriptors(pid).is_empty() {
                self.tracked.insert(pid, Tracked::new(pid, now, None));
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
    fn look_at(&mut self, process: &mut Tracked, slots: &Slots, is_first_poll: bool) -> Result<(), Blocked> {
        let proc = self.proc.clone();
        let pid = process.pid;
        let interval = self.options.scan_interval;
        // A ROCm process can have thousands of descriptors, and KFD tells when it takes up another GPU.
        let longest = if process.kfd.is_some() { interval * SCANS_BETWEEN_LOOKS } else { interval };
        process.next_look = Instant::now() + process.since.elapsed().clamp(SHORTEST_WAIT.min(interval), longest);
        if let Some(kfd) = &mut process.kfd {
            *kfd = KfdProcess::open(&self.kfd.join(pid.to_string()), kfd.inode);
        }
        // In a container, /proc may number processes otherwise than we do.
        let own_pid = || fs::read_link(self.proc.join("self")).ok()?.to_str()?.parse().ok();
        process.attribution =
            match (self.reader.read_owner(pid, move || Evidence::read(&proc, pid))?, &process.attribution) {
                (Some(Evidence { status, .. }), _) if status.parent.is_some() && status.parent == own_pid() => {
                    Attribution::Ours
                }
                (Some(evidence), _) => {
                    let mut owner = self.naming.owner(&evidence);
                    let name = &evidence.status.name;
                    if self.options.pids {
                        owner.pid = Some(pid);
                        owner.program = name.clone();
                    }
                    Attribution::Known { owner: owner.into(), job_uid: evidence.job_uid(), program: name.clone() }
                }
                (None, Attribution::Ours) => Attribution::Ours,
                (None, Attribution::Invisible { .. }) => Attribution::Invisible { lastingly: process.kfd.is_some() },
                (None, _) => Attribution::Invisible { lastingly: is_first_poll && process.kfd.is_some() },
            };
        let descriptors = self.descriptors(pid);
        process.set_descriptors(descriptors, slots, &mut self.reader)
    }
}
