//! The search among all processes for those that have a GPU open. KFD lists its own, but nothing lists the users of
//! graphics and video.

use std::{collections::HashMap, fs, io, os::unix::fs::DirEntryExt, path::Path};

/// Most processes open a GPU early or never. So each is looked at in its first few scans, and then only in its turn.
const EARLY_SCANS: u32 = 3;
const TURNS_PER_SCAN: usize = 64;

/// The numbered entries of a folder, each with its inode.
pub fn pids(folder: &Path) -> io::Result<Vec<(u32, u64)>> {
    let entries = fs::read_dir(folder)?.flatten();
    Ok(entries.filter_map(|entry| Some((entry.file_name().to_str()?.parse().ok()?, entry.ino()))).collect())
}

#[derive(Default)]
pub struct Scan {
    count: u32,
    /// For each process, its inode and the scan that first saw it.
    known: HashMap<u32, (u64, u32)>,
    last_in_turn: u32,
}

impl Scan {
    /// The processes to look at this time.
    pub fn next(&mut self, proc: &Path) -> io::Result<Vec<u32>> {
        let listed = pids(proc)?;
        self.count += 1;
        let since =
            |pid, inode| self.known.get(&pid).filter(|known| known.0 == inode).map_or(self.count, |known| known.1);
        self.known = listed.into_iter().map(|(pid, inode)| (pid, (inode, since(pid, inode)))).collect();
        let (mut due, mut old): (Vec<u32>, Vec<u32>) =
            self.known.keys().partition(|pid| self.count - self.known[pid].1 < EARLY_SCANS);
        old.sort_unstable_by_key(|pid| pid.wrapping_sub(self.last_in_turn).wrapping_sub(1));
        old.truncate(TURNS_PER_SCAN);
        self.last_in_turn = old.last().copied().unwrap_or_default();
        due.extend(old);
        Ok(due)
    }

    /// For a process that has closed a GPU, and so may open one again.
    pub fn treat_as_new(&mut self, pid: u32) {
        self.known.remove(&pid);
    }
}
