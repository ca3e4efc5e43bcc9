//! Noticing between scrapes that a GPU's owners may have changed. It reads no GPU, and only asks for a poll.

use std::{
    collections::BTreeMap,
    fs,
    os::{fd::OwnedFd, unix::fs::MetadataExt},
    path::{Path, PathBuf},
    thread,
    time::{Duration, Instant},
};

use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    fs::inotify::{self, CreateFlags, WatchFlags},
};

use super::{
    kfd::{self, KfdProcess, Vram},
    kubelet::{self, KubeletClient},
    kubelet_pace::KubeletPace,
    prolog, scan,
};
use crate::{
    config::Settings,
    model::{Allocation, Fault, Group, Groups},
    source::{Context, Description, Source, Status, When},
};

/// Each wake-up costs more than the reads that follow it.
const PACE: Duration = Duration::from_millis(900);
/// Longer than a poll shares a read.
const BEFORE_ASKING_AGAIN: Duration = Duration::from_millis(100);
/// Each has a file for each GPU. Those that use no GPU yet take turns apart from the others.
const PROCESSES_IN_A_TURN: [usize; 2] = [8, 4];

/// Waits up to the time that it is given, and says whether anything has changed.
type Wait = Box<dyn FnMut(Duration, &dyn Context) -> bool + Send>;

pub struct OwnerWatcher {
    name: &'static str,
    wait: Wait,
    asks_again: bool,
}

impl OwnerWatcher {
    pub fn of_files(settings: &Settings) -> Self {
        let root = &settings.path.rootfs;
        let mut prologs = PrologFiles::new(root);
        let mut processes = settings.workload.processes.then(|| RocmProcesses::new(root));
        let wait = move |time, _: &dyn Context| {
            prologs.await_change(time) | processes.as_mut().is_some_and(RocmProcesses::have_changed)
        };
        Self { name: "watch_files", wait: Box::new(wait), asks_again: false }
    }

    /// The kubelet has no way to tell of changes. It gets a thread of its own, since it may be slow to answer.
    pub fn of_kubelet(settings: &Settings) -> Option<Self> {
        let mut client = KubeletClient::new(settings)?;
        let mut known = Vec::<Allocation>::new();
        let mut pace = KubeletPace::new(&settings.path.rootfs);
        let wait = move |time, context: &dyn Context| {
            let is_needed = client.is_expected() && !context.chosen_gpus().is_empty();
            thread::sleep(if is_needed { time } else { 10 * time });
            if !is_needed || !pace.is_due(Instant::now()) {
                return false;
            }
            let listed = client.list(Instant::now() + kubelet::TIME_LIMIT);
            listed.is_ok_and(|listed| std::mem::replace(&mut known, listed) != known)
        };
        Some(Self { name: "watch_pods", wait: Box::new(wait), asks_again: false })
    }
}

impl Source for OwnerWatcher {
    fn describe(&self) -> Description {
        let when = When::Watching { longest_silence: Duration::from_secs(30), is_awaited: false, holds_locks: false };
        Description::new(self.name, "the watcher of owners", &[Group::Workload], when)
    }

    fn read(&mut self, context: &mut dyn Context) -> Status {
        context.read_again_within(Duration::ZERO);
        let has_changed = (self.wait)(if self.asks_again { BEFORE_ASKING_AGAIN } else { PACE }, context);
        // A poll can share a read that began just before the change, so a second one follows.
        if std::mem::replace(&mut self.asks_again, has_changed) || has_changed {
            context.ask_for_poll(Groups::of(&[Group::Workload]));
        }
        Status::Unused
    }

    fn faults(&self) -> Vec<Fault> {
        Vec::new()
    }
}

struct PrologFiles {
    folders: [PathBuf; 2],
    /// Without it, as when its limit is used up, the files are looked at on each tick.
    inotify: Option<OwnedFd>,
    is_watching: bool,
    /// Each file's inode, size and time of change. A prolog may write one in place.
    stamps: Vec<(u64, u64, i64, i64)>,
}

impl PrologFiles {
    fn new(root: &Path) -> Self {
        let inotify = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok();
        Self {
            folders: prolog::FOLDERS.map(|folder| root.join(folder)),
            inotify,
            is_watching: false,
            stamps: Vec::new(),
        }
    }

    fn await_change(&mut self, time: Duration) -> bool {
        match self.inotify.as_ref().filter(|_| self.is_watching) {
            Some(inotify) => {
                if poll(&mut [PollFd::new(inotify, PollFlags::IN)], Timespec::try_from(time).ok().as_ref()) == Ok(0) {
                    return false;
                }
                // A script writes its file in several steps.
                thread::sleep(BEFORE_ASKING_AGAIN / 10);
                let _ = rustix::io::read(inotify, &mut [0; 16 << 10]);
            }
            None => thread::sleep(time / 3),
        }
        self.is_watching = self.folders.iter().all(|folder| self.watch(folder));
        let files = self.folders.iter().flat_map(fs::read_dir).flatten().flatten().flat_map(|entry| entry.metadata());
        let stamps = files.map(|file| (file.ino(), file.size(), file.ctime(), file.ctime_nsec())).collect();
        std::mem::replace(&mut self.stamps, stamps) != self.stamps
    }

    /// Until the folder exists, the nearest one above it tells when it is made.
    fn watch(&self, folder: &Path) -> bool {
        let of_files =
            WatchFlags::CREATE | WatchFlags::DELETE | WatchFlags::MODIFY | WatchFlags::MOVE | WatchFlags::MOVE_SELF;
        let add = |(height, path)| {
            let events = if height == 0 { of_files } else { WatchFlags::CREATE | WatchFlags::MOVED_TO };
            self.inotify.as_ref().is_some_and(|inotify| inotify::add_watch(inotify, path, events).is_ok())
        };
        folder.ancestors().enumerate().take(4).any(add)
    }
}

struct RocmProcesses {
    folder: PathBuf,
    /// Each with the most memory that it has had on each GPU that it uses.
    known: BTreeMap<u32, (KfdProcess, Vram)>,
    last_in_turn: [u32; 2],
    next_look: Instant,
}

impl RocmProcesses {
    fn new(root: &Path) -> Self {
        Self {
            folder: root.join(kfd::PROCESSES),
            known: BTreeMap::new(),
            last_in_turn: [0; 2],
            next_look: Instant::now(),
        }
    }

    fn have_changed(&mut self) -> bool {
        if Instant::now() < self.next_look {
            return false;
        }
        self.next_look = Instant::now() + PACE / 2;
        let mut listed = scan::pids(&self.folder).unwrap_or_default();
        listed.sort_unstable();
        let has_changed =
            !listed.iter().copied().eq(self.known.iter().map(|(&pid, (process, _))| (pid, process.inode)));
        if has_changed {
            self.known.retain(|&pid, (process, _)| listed.binary_search(&(pid, process.inode)).is_ok());
            for (pid, inode) in listed {
                let open = || (KfdProcess::open(&self.folder.join(pid.to_string()), inode), Vram::new());
                self.known.entry(pid).or_insert_with(open);
            }
        }
        [false, true].map(|uses_gpu| self.has_news_in_turn(uses_gpu)).contains(&true) || has_changed
    }

    /// Whether one of the next few has taken up or left a GPU, or has a new peak of memory.
    fn has_news_in_turn(&mut self, uses_gpu: bool) -> bool {
        let last = &mut self.last_in_turn[usize::from(uses_gpu)];
        let due = self.known.iter_mut().filter(|(_, (_, peaks))| peaks.is_empty() != uses_gpu);
        let (earlier, later): (Vec<_>, Vec<_>) = due.partition(|(pid, _)| **pid <= *last);
        let mut has_news = false;
        for (&pid, (process, peaks)) in
            later.into_iter().chain(earlier).take(PROCESSES_IN_A_TURN[usize::from(uses_gpu)])
        {
            *last = pid;
            let now = process.vram().unwrap_or_default();
            let has_grown = |(bytes, peak): (&Option<u64>, &Option<u64>)| *bytes > peak.map(|peak| peak + peak / 50);
            if !now.keys().eq(peaks.keys()) || now.values().zip(peaks.values()).any(has_grown) {
                *peaks = now;
                has_news = true;
            } else if now.is_empty() {
                // KFD makes the folder before its files.
                *process = KfdProcess::open(&self.folder.join(pid.to_string()), process.inode);
            }
        }
        has_news
    }
}
