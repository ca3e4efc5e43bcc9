//! Noticing between scrapes that a GPU's owners may have changed. It reads no GPU, and only asks for a poll.

use std::{
    collections::BTreeMap,
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use super::{
    kfd::{self, KfdProcess, Vram},
    kubelet::{self, KubeletClient},
    prolog, scan,
};
use crate::{
    config::Settings,
    model::{Allocation, Fault, Group, Groups},
    source::{Context, Description, Source, Status, When},
};

const FILES_PACE: Duration = Duration::from_millis(250);
const KFD_PACE: Duration = Duration::from_millis(450);
const KUBELET_PACE: Duration = Duration::from_secs(1);
/// Each has a file for each GPU. Those that use no GPU yet and the others take turns apart.
const PROCESSES_IN_A_TURN: usize = 8;

pub struct OwnerWatcher {
    name: &'static str,
    pace: Duration,
    has_changed: Box<dyn FnMut() -> bool + Send>,
    asks_again: bool,
}

impl OwnerWatcher {
    pub fn of_files(settings: &Settings) -> Self {
        let root = &settings.path.rootfs;
        let mut prologs = prolog::FOLDERS.map(|folder| PrologFiles { folder: root.join(folder), stamps: Vec::new() });
        let mut processes = settings.workload.processes.then(|| RocmProcesses::new(root));
        let has_changed = move || {
            let of_prologs = prologs.each_mut().map(PrologFiles::have_changed).contains(&true);
            processes.as_mut().is_some_and(RocmProcesses::have_changed) || of_prologs
        };
        Self { name: "owners", pace: FILES_PACE, has_changed: Box::new(has_changed), asks_again: false }
    }

    /// The kubelet has no way to tell of changes. It gets a thread of its own, since it may be slow to answer.
    pub fn of_kubelet(settings: &Settings) -> Option<Self> {
        let (mut client, mut known) = (KubeletClient::new(settings)?, Vec::<Allocation>::new());
        let has_changed = move || {
            let listed = client.is_expected().then(|| client.list(Instant::now() + kubelet::TIME_LIMIT));
            listed.and_then(Result::ok).is_some_and(|listed| std::mem::replace(&mut known, listed) != known)
        };
        Some(Self { name: "pods", pace: KUBELET_PACE, has_changed: Box::new(has_changed), asks_again: false })
    }
}

impl Source for OwnerWatcher {
    fn describe(&self) -> Description {
        let when = When::Watching { longest_silence: Duration::from_secs(30), is_awaited: false };
        Description::new(self.name, "the watcher of owners", &[Group::Workload], when)
    }

    fn read(&mut self, context: &mut dyn Context) -> Status {
        context.read_again_within(self.pace);
        let has_changed = (self.has_changed)();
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
    folder: PathBuf,
    /// Each file's inode, size and time of change. A prolog may write one in place.
    stamps: Vec<(u64, u64, i64, i64)>,
}

impl PrologFiles {
    fn have_changed(&mut self) -> bool {
        let files = fs::read_dir(&self.folder).into_iter().flatten().flatten().flat_map(|entry| entry.metadata());
        let stamps = files.map(|file| (file.ino(), file.size(), file.ctime(), file.ctime_nsec())).collect();
        std::mem::replace(&mut self.stamps, stamps) != self.stamps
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
        self.next_look = Instant::now() + KFD_PACE;
        let (mut listed, before) =
            (BTreeMap::from_iter(scan::pids(&self.folder).unwrap_or_default()), self.known.len());
        self.known.retain(|pid, (process, _)| listed.get(pid) == Some(&process.inode));
        listed.retain(|pid, _| !self.known.contains_key(pid));
        let has_changed = self.known.len() != before || !listed.is_empty();
        for (pid, inode) in listed {
            self.known.insert(pid, (KfdProcess::open(&self.folder.join(pid.to_string()), inode), Vram::new()));
        }
        [false, true].map(|uses_gpu| self.has_news_in_turn(uses_gpu)).contains(&true) || has_changed
    }

    /// Whether one of the next few has taken up or left a GPU, or has a new peak of memory.
    fn has_news_in_turn(&mut self, uses_gpu: bool) -> bool {
        let last = &mut self.last_in_turn[usize::from(uses_gpu)];
        let due = self.known.iter_mut().filter(|(_, (_, peaks))| peaks.is_empty() != uses_gpu);
        let (earlier, later): (Vec<_>, Vec<_>) = due.partition(|(pid, _)| **pid <= *last);
        let mut has_news = false;
        for (&pid, (process, peaks)) in later.into_iter().chain(earlier).take(PROCESSES_IN_A_TURN) {
            *last = pid;
            let now = process.vram().unwrap_or_default();
            let has_grown = |(bytes, peak): (&Option<u64>, &Option<u64>)| *bytes > peak.map(|peak| peak + peak / 50);
            if !now.keys().eq(peaks.keys()) || now.values().zip(peaks.values()).any(has_grown) {
                (*peaks, has_news) = (now, true);
            } else if now.is_empty() {
                // KFD makes the folder before its files.
                *process = KfdProcess::open(&self.folder.join(pid.to_string()), process.inode);
            }
        }
        has_news
    }
}
