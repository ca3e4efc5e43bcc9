//! The marker by which an operator asks us to keep off the GPUs.

use std::{
    fs,
    io::ErrorKind,
    path::{Path, PathBuf},
    sync::Once,
};

const DEFAULT: &str = "run/amd-exporter/pause";

pub struct PauseMarker {
    pub path: PathBuf,
    unreadable: Once,
}

impl PauseMarker {
    pub fn new(chosen: Option<&Path>, root: &Path) -> Self {
        Self { path: chosen.map_or_else(|| root.join(DEFAULT), Into::into), unreadable: Once::new() }
    }

    /// `pause.ANYTHING` counts too, so that each of several jobs can have a marker of its own.
    pub fn is_set(&self) -> bool {
        let (Some(folder), Some(name)) = (self.path.parent(), self.path.file_name()) else { return false };
        let is_marker = |other: &[u8]| matches!(other.strip_prefix(name.as_encoded_bytes()), Some([] | [b'.', ..]));
        match fs::read_dir(folder) {
            Ok(entries) => entries.flatten().any(|entry| is_marker(entry.file_name().as_encoded_bytes())),
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => false,
            Err(error) => {
                let folder = folder.display();
                self.unreadable.call_once(|| tracing::warn!(%folder, "taking the pause marker as set, since its folder cannot be listed: {error}"));
                true
            }
        }
    }
}
