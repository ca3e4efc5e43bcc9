//! The search among all processes for those that have a GPU open. KFD lists its own, but nothing lists the users of
//! graphics and video.

use std::{collections::HashMap, fs, io, os::unix::fs::DirEntryExt, path::Path};

/// A process is looked at in its first few scans, since most open a GPU early or never, and then in one of this many.
pub const SCANS_BETWEEN_LOOKS: u32 = 20;
const EARLY_SCANS: u32 = 3;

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
}

impl Scan {
    /// The processes to look at this time.
    pub fn next(&mut self, proc: &Path) -> io::Result<Vec<u32>> {
        let listed = pids(proc)?;
        self.count += 1;
        let since =
            |pid, inode| self.known.get(&pid).filter(|known| known.0 == inode).map_or(self.count, |known| known.1);
        self.known = listed.into_iter().map(|(pid, inode)| (pid, (inode, since(pid, inode)))).collect();
        let is_due = |pid: u32, since: u32| {
            self.count - since < EARLY_SCANS || pid % SCANS_BETWEEN_LOOKS == self.count % SCANS_BETWEEN_LOOKS
        };
        Ok(self.known.iter().filter(|&(&pid, &(_, since))| is_due(pid, since)).map(|(&pid, _)| pid).collect())
    }

    /// For a process that has closed a GPU, and so may open one again.
    pub fn treat_as_new(&mut self, pid: u32) {
        self.known.remove(&pid);
    }
}
