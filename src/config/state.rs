//! Where the node's state is kept.

use std::{
    env,
    path::{Path, PathBuf},
    time::SystemTime,
};

use serde::Deserialize;

use super::{
    layers::Variables,
    values::{PathChoice, parsed},
};

const NAME: &str = env!("CARGO_PKG_NAME");
pub const FILE_NAME: &str = "state.json";

#[derive(Clone, Deserialize)]
pub struct StateSettings {
    #[serde(rename = "folder", deserialize_with = "parsed")]
    choice: PathChoice,
    /// `None` if nothing is to be kept.
    #[serde(skip)]
    pub folder: Option<PathBuf>,
    #[serde(skip)]
    pub origin: FolderOrigin,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum FolderOrigin {
    /// By `--state.folder` or `STATE_DIRECTORY`.
    #[default]
    Named,
    /// It is in this user's home, and nobody has named it.
    Home,
    Package,
}

impl StateSettings {
    /// For a command beside a server. Slurm and `sudo` do not give it the unit's `STATE_DIRECTORY`, and a monitor's
    /// unit may give it another. So it takes the package's folder, unless its own has a state that is in use.
    pub(super) fn fall_back_on_package(&mut self, root: &Path) {
        let of_package = root.join("var/lib").join(NAME);
        let Some(package_written) = last_written(&of_package) else { return };
        let own = self.folder.as_deref().filter(|folder| !matches!(folder.join(FILE_NAME).try_exists(), Ok(false)));
        let keeps_own = match own.and_then(last_written) {
            Some(own_written) => self.origin == FolderOrigin::Named || own_written >= package_written,
            None => false,
        };
        if self.choice == PathChoice::Default && !keeps_own {
            self.folder = Some(of_package);
            self.origin = FolderOrigin::Package;
        }
    }

    pub(super) fn choose_folder(&mut self, root: &Path, variables: &Variables) {
        // systemd names every state folder of the unit, and DME's health socket may need another.
        let of_unit = variables
            .get("STATE_DIRECTORY")
            .and_then(|all| env::split_paths(all).min_by_key(|path| !path.ends_with(NAME)));
        let absolute = |name| variables.get(name).map(PathBuf::from).filter(|path| path.is_absolute());
        let of_user = absolute("XDG_STATE_HOME").or_else(|| Some(absolute("HOME")?.join(".local/state")));
        if self.choice == PathChoice::Default && of_unit.is_none() {
            self.origin = FolderOrigin::Home;
        }
        self.folder = match &self.choice {
            PathChoice::Off => None,
            PathChoice::Given(folder) => Some(folder.clone()),
            // A tree under another root need not be this machine.
            PathChoice::Default => of_unit.or(of_user.filter(|_| root == "/").map(|folder| folder.join(NAME))),
        };
    }
}

/// Each save changes the folder's time, which shows even to a user who may not open the folder.
fn last_written(folder: &Path) -> Option<SystemTime> {
    folder.metadata().and_then(|status| status.modified()).ok()
}
