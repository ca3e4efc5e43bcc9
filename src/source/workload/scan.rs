//! The search among all processes for those that have a GPU open. KFD lists its own, but nothing lists the users of
//! graphics and video.

use std::{
    collections::HashMap,
    fs, io,
    os::unix::fs::{DirEntryExt, MetadataExt},
    path::Path,
    time::{Duration, Instant},
};

/// Most processes open a GPU early or never. So each is looked at in its first few scans, and then once in an interval.
const EARLY_SCANS: u32 = 3;
/// In each interval, this many are looked at even though their number of descriptors is the same.
const UNCHANGED_IN_A_TURN: usize = 64;

/// The numbered entries of a folder, each with its inode.
pub fn pids(folder: &Path) -> io::Result<Vec<(u32, u64)>> {
    let entries = fs::read_dir(folder)?.flatten();
    Ok(entries.filter_map(|entry| Some((entry.file_name().to_str()?.parse().ok()?, entry.ino()))).collect())
}

#[derive(Default)]
pub struct Scan {
    count: u32,
    known: HashMap<u32, Known, foldhash::fast::RandomState>,
    last_in_turn: u32,
    last_of_all: Option<Instant>,
}

struct Known {
    inode: u64,
    first_scan: u32,
    last_scan: u32,
    stamp: Option<Stamp>,
}

/// The size and time of change of a process's folder `fd`. From Linux 6.2, the size is its number of descriptors.
type Stamp = (u64, i64, i64);
/// That of a kernel's thread, as most of a large node's processes are, and of a process that is closed to us.
const NOTHING_TO_SEE: Stamp = (0, 0, 0);

impl Scan {
    /// The processes to look at this time.
    pub fn next(&mut self, proc: &Path, interval: Duration) -> io::Result<Vec<u32>> {
        let listed = pids(proc)?;
        let is_first = self.count == 0;
        self.count += 1;
        let count = self.count;
        for (pid, inode) in listed {
            // Those that were there before us have had their first seconds.
            let new = || Known { inode, first_scan: if is_first { 0 } else { count }, last_scan: 0, stamp: None };
            let known = self.known.entry(pid).or_insert_with(new);
            if known.inode != inode {
                *known = new();
            }
            known.last_scan = count;
        }
        self.known.retain(|_, known| known.last_scan == count);

        let covers_all = self.last_of_all.is_none_or(|last| last.elapsed() >= interval);
        let mut due = Vec::new();
        let mut unchanged = Vec::new();
        for (&pid, known) in &mut self.known {
            let is_young = known.first_scan > 0 && count - known.first_scan < EARLY_SCANS;
            if covers_all && !is_young && known.stamp == Some(NOTHING_TO_SEE) {
                unchanged.push(pid);
            } else if is_young || covers_all {
                let before = std::mem::replace(&mut known.stamp, stamp(proc, pid));
                if is_young || before.is_none() || before != known.stamp { &mut due } else { &mut unchanged }.push(pid);
            }
        }
        if covers_all {
            unchanged.sort_unstable_by_key(|pid| pid.wrapping_sub(self.last_in_turn).wrapping_sub(1));
            unchanged.truncate(UNCHANGED_IN_A_TURN);
            self.last_in_turn = unchanged.last().copied().unwrap_or_default();
            self.last_of_all = Some(Instant::now());
        }
        Ok([due, unchanged].concat())
    }

    /// For a process that has closed a GPU, and so may open one again.
    pub fn treat_as_new(&mut self, pid: u32) {
        self.known.remove(&pid);
    }
}

/// `None` if it tells nothing.
fn stamp(proc: &Path, pid: u32) -> Option<Stamp> {
    let path = proc.join(format!("{pid}/fd"));
    match fs::metadata(&path).ok()? {
        folder if folder.size() > 0 => Some((folder.size(), folder.ctime(), folder.ctime_nsec())),
        _ => fs::read_dir(path).into_iter().flatten().next().is_none().then_some(NOTHING_TO_SEE),
    }
}
