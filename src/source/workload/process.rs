//! One process's files in /proc. Its command line and environment are never read: that can block on a process that is
//! stuck in the driver.

use std::{
    ffi::CStr,
    io,
    mem::MaybeUninit,
    os::fd::OwnedFd,
    path::{Path, PathBuf},
};

use rustix::{
    fs::{AtFlags, FileType, Mode, OFlags, RawDir, StatxFlags, open, readlinkat_raw, statx},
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
const NODE_NAMES: [&str; 5] = ["render", "card", "gpu", "amd", "dri"];
const DRM_MAJOR: u32 = 226;
const FIRST_RENDER_MINOR: u32 = 128;

pub struct Status {
    pub name: Option<Text>,
    pub parent: Option<u32>,
    pub uid: Option<u32>,
}

pub fn status(folder: &Path) -> Option<Status> {
    let text = file::text(&folder.join("status"))?;
    let number = |key| file::property(&text, key)?.split_whitespace().next()?.parse().ok();
    Some(Status {
        name: file::property(&text, "Name").and_then(file::printable),
        parent: number("PPid"),
        uid: number("Uid"),
    })
}

/// An open node of /dev/dri.
#[derive(Clone, PartialEq)]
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

pub fn gpu_descriptors(folder: &Path) -> io::Result<Vec<Descriptor>> {
    let links = open(folder.join("fd"), OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?;
    let mut buffer = [MaybeUninit::uninit(); 8192];
    let mut found = Vec::new();
    let mut entries = RawDir::new(&links, &mut buffer);
    for _ in 0..MOST_DESCRIPTORS {
        let Some(entry) = entries.next().transpose()? else { break };
        let name = entry.file_name();
        let mut target = [0; 256];
        if name.to_bytes().starts_with(b".") {
            continue;
        }
        let target = match readlinkat_raw(&links, name, &mut target) {
            Ok(length) => &target[..length],
            Err(denied @ (Errno::ACCESS | Errno::PERM)) => return Err(denied.into()),
            Err(_) => continue,
        };
        if let Some(render_minor) = as_drm_node(&links, name, &String::from_utf8_lossy(target)) {
            let name = &*name.to_string_lossy();
            // The real target could hold a name.
            let usual = || render_minor.map_or("/dev/dri/card0".into(), |minor| format!("/dev/dri/renderD{minor}"));
            recorder::note(|| folder.join("fd").join(name), || Seen::Link(usual().into()));
            found.push(Descriptor { info: folder.join("fdinfo").join(name), render_minor });
        }
    }
    Ok(found)
}

/// Gives its render minor, if it has one. A container may have a node under another path, and under another's name.
fn as_drm_node(links: &OwnedFd, link: &CStr, target: &str) -> Option<Option<u32>> {
    let file_name = target.trim_end_matches(" (deleted)").rsplit('/').next()?;
    let named_minor = |prefix| file_name.strip_prefix(prefix)?.parse::<u32>().ok();
    // No other link is followed, since a file on a dead network mount could block.
    let could_be_node = !file_name.contains('.') && NODE_NAMES.iter().any(|start| file_name.starts_with(start));
    if !could_be_node && !target.contains("/dev/") && !target.contains("/dri/") {
        return None;
    }
    let Ok(node) = statx(links, link, AtFlags::STATX_DONT_SYNC, StatxFlags::TYPE) else {
        return Some(named_minor("renderD"));
    };
    let is_device = FileType::from_raw_mode(node.stx_mode.into()) == FileType::CharacterDevice;
    let render_minor = Some(node.stx_rdev_minor).filter(|&minor| minor >= FIRST_RENDER_MINOR);
    (is_device && node.stx_rdev_major == DRM_MAJOR).then_some(render_minor)
}
