//! The marker by which an operator asks us to keep off the GPUs.

use std::{
    fs,
    io::ErrorKind,
    path::{Path, PathBuf},
};

use crate::model::Fault;

const DEFAULT: &str = "run/amd-exporter/pause";

pub struct PauseMarker {
    pub path: PathBuf,
}

impl PauseMarker {
    pub fn new(chosen: Option<&Path>, root: &Path) -> Self {
        Self { path: chosen.map_or_else(|| root.join(DEFAULT), Into::into) }
    }

    /// One whose folder cannot be listed is taken to be set.
    pub fn is_set(&self) -> bool {
        self.check().unwrap_or(true)
    }

    /// `pause.ANYTHING` counts too, so that each of several jobs can have a marker of its own.
    pub fn check(&self) -> Result<bool, Fault> {
        let (Some(folder), Some(name)) = (self.path.parent(), self.path.file_name()) else { return Ok(false) };
        let is_marker = |other: &[u8]| matches!(other.strip_prefix(name.as_encoded_bytes()), Some([] | [b'.', ..]));
        match fs::read_dir(folder) {
            Ok(entries) => Ok(entries.flatten().any(|entry| is_marker(entry.file_name().as_encoded_bytes()))),
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(false),
            Err(error) => {
                let cause = format!("{} cannot be listed: {error}", folder.display());
                Err(Fault::new("the pause marker is taken to be set", cause).remedy("let this user read that folder"))
            }
        }
    }
}
