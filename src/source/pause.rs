//! The marker by which an operator asks us to keep off the GPUs.

use std::path::{Path, PathBuf};

use super::file;

const DEFAULT: &str = "run/amd-exporter/pause";

#[derive(Clone)]
pub struct PauseMarker(pub PathBuf);

impl PauseMarker {
    pub fn new(chosen: Option<&Path>, root: &Path) -> Self {
        Self(chosen.map_or_else(|| root.join(DEFAULT), Into::into))
    }

    /// `pause.ANYTHING` counts too, so that each of several jobs can have a marker of its own.
    pub fn is_set(&self) -> bool {
        let (Some(folder), Some(name)) = (self.0.parent(), self.0.file_name()) else { return false };
        let prefix = format!("{}.", name.to_string_lossy());
        self.0.exists() || file::names_in(folder).iter().any(|other| other.starts_with(&prefix))
    }
}
