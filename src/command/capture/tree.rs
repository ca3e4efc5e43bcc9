//! One poll's files as a tree of their own, with the links by which they were reached.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use rustix::io::Errno;

use super::aliases::Aliases;
use crate::host::recorder::{Record, Seen};

pub enum Entry {
    Folder,
    Link(PathBuf),
    File(Vec<u8>),
}

/// Paths are relative to the root, and have no link before their last part.
#[derive(Default)]
pub struct Tree {
    pub entries: BTreeMap<PathBuf, Entry>,
    pub unread: BTreeMap<PathBuf, String>,
}

impl Tree {
    /// `root` is canonical.
    pub fn new(root: &Path, record: Record, aliases: &mut Aliases) -> Self {
        let mut tree = Self::default();
        let mut present = Vec::new();
        for (whole, seen) in record {
            let Ok(path) = whole.strip_prefix(root) else { continue };
            let errno =
                if let Seen::Failed(_, Some(code)) = seen { Some(Errno::from_raw_os_error(code)) } else { None };
            if matches!(errno, Some(Errno::NOENT | Errno::NOTDIR)) || Aliases::withholds(path) {
                continue;
            }
            if let Some(alias) = aliases.path(path) {
                tree.add(alias, Entry::File(Vec::new()));
                continue;
            }
            let resolved = tree.resolve(root, path, !matches!(seen, Seen::Link(_)));
            match seen {
                Seen::Content(bytes) => tree.add(resolved, Entry::File(aliases.content(path, bytes))),
                Seen::Link(target) => tree.add(resolved, Entry::Link(target)),
                Seen::Present => present.push((resolved, whole.is_dir())),
                // Reading a folder fails too, so the replay lacks the same readings.
                Seen::Unanswered => {
                    tree.add(resolved.clone(), Entry::Folder);
                    tree.unread.insert(resolved, "it did not answer".into());
                }
                Seen::Failed(why, _) => {
                    if !matches!(errno, None | Some(Errno::NODATA | Errno::OPNOTSUPP | Errno::ACCESS)) {
                        tree.add(resolved.clone(), Entry::Folder);
                    }
                    tree.unread.insert(resolved, why);
                }
            }
        }
        for (path, is_folder) in present {
            if !tree.unread.contains_key(&path) {
                tree.add(path, if is_folder { Entry::Folder } else { Entry::File(Vec::new()) });
            }
        }
        tree
    }

    fn add(&mut self, path: PathBuf, entry: Entry) {
        for folder in path.ancestors().skip(1) {
            self.entries.entry(folder.into()).or_insert(Entry::Folder);
        }
        self.entries.entry(path).or_insert(entry);
    }

    /// Adds each link on the way. One that leaves `sys` could hold a name, and becomes a plain folder or file.
    fn resolve(&mut self, root: &Path, path: &Path, follows_last: bool) -> PathBuf {
        let mut resolved = PathBuf::new();
        let count = path.iter().count();
        for (depth, part) in (1..).zip(path) {
            resolved.push(part);
            let real = root.join(&resolved);
            let target = ((follows_last || depth < count) && real.is_symlink()).then(|| real.canonicalize().ok());
            let target = target.flatten().filter(|target| target.starts_with(root.join("sys")));
            if let Some(target) = target.as_ref().and_then(|target| target.strip_prefix(root).ok()) {
                let to_root = PathBuf::from_iter(resolved.iter().skip(1).map(|_| ".."));
                self.add(std::mem::replace(&mut resolved, target.into()), Entry::Link(to_root.join(target)));
            }
        }
        resolved
    }
}
