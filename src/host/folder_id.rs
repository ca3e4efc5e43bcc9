//! What tells one folder from another, by whatever path and in whatever container it is reached.

use std::{io, os::unix::fs::MetadataExt, path::Path};

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct FolderId {
    device: u64,
    inode: u64,
}

impl FolderId {
    pub fn of(folder: &Path) -> io::Result<Self> {
        folder.metadata().map(|status| Self { device: status.dev(), inode: status.ino() })
    }
}
