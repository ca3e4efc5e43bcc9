//! One process's files in /proc. Its command line and environment are never read: that can block on a process that is
//! stuck in the driver.

use std::{
    ffi::OsStr,
    io,
    mem::MaybeUninit,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use rustix::{
    fs::{Mode, OFlags, RawDir, open, readlinkat_raw},
    io::Errno,
};

use super::fdinfo::{self, Client};
use crate::{
    host::{
        file,
        recorder::{self, Seen},
    },
    model::Text,
};

/// A server may have a million, and a GPU is opened early.
const MOST_DESCRIPTORS: usize = 8192;

pub struct Status {
    pub name: Option<Text>,
    pub parent: Option<u32>,
    pub uid: Option<u32>,
}

pub fn status(folder: &Path) -> Option<Status> {
    let text = file::text(&folder.join("status"))?;
    let number = |key| file::property(&text, key)?.split_whitespace().next()?.parse().ok();
    Some(Status {
        name: file::property(&text, "Name").and_then(file::label),
        parent: number("PPid"),
        uid: number("Uid"),
    })
}

/// An open node of /dev/dri.
#[derive(PartialEq)]
pub struct Descriptor {
    info: PathBuf,
    /// The only sign of its partition.
    pub render_minor: Option<u32>,
}

impl Descriptor {
    /// `None` if it was closed, or is another driver's.
    pub fn read(&self) -> Option<Client> {
        fdinfo::parse(&file::text(&self.info)?)
    }
}

/// Links are read and never followed, since a file on a dead network mount would block.
pub fn gpu_descriptors(folder: &Path) -> io::Result<Vec<Descriptor>> {
    let links = open(folder.join("fd"), OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?;
    let (mut buffer, mut found) = ([MaybeUninit::uninit(); 8192], Vec::new());
    let mut entries = RawDir::new(&links, &mut buffer);
    for _ in 0..MOST_DESCRIPTORS {
        let Some(entry) = entries.next().transpose()? else { break };
        let (name, mut target) = (entry.file_name(), [0; 64]);
        if name.to_bytes().starts_with(b".") {
            continue;
        }
        let target = match readlinkat_raw(&links, name, &mut target) {
            Ok(length) => &target[..length],
            Err(denied @ (Errno::ACCESS | Errno::PERM)) => return Err(denied.into()),
            Err(_) => continue,
        };
        if let Some(node) = target.strip_prefix(b"/dev/dri/") {
            let render_minor = str::from_utf8(node).ok().and_then(|node| node.strip_prefix("renderD")?.parse().ok());
            let link = || folder.join("fd").join(&*name.to_string_lossy());
            recorder::note(link, || Seen::Link(OsStr::from_bytes(target).into()));
            found.push(Descriptor { info: folder.join("fdinfo").join(&*name.to_string_lossy()), render_minor });
        }
    }
    Ok(found)
}
