//! Where the node's state is kept.

use std::{
    env,
    path::{Path, PathBuf},
};

use serde::Deserialize;

use super::{
    layers::Variables,
    values::{PathChoice, parsed},
};

const NAME: &str = env!("CARGO_PKG_NAME");

#[derive(Clone, Deserialize)]
pub struct StateSettings {
    #[serde(rename = "folder", deserialize_with = "parsed")]
    choice: PathChoice,
    /// `None` if nothing is to be kept.
    #[serde(skip)]
    pub folder: Option<PathBuf>,
}

impl StateSettings {
    /// For a command that only reads the state. Slurm and `sudo` do not give it the unit's `STATE_DIRECTORY`.
    pub fn fall_back_on_package(&mut self, root: &Path) {
        let of_package = root.join("var/lib").join(NAME);
        if matches!(self.choice, PathChoice::Default)
            && !self.folder.as_deref().is_some_and(Path::exists)
            && of_package.exists()
        {
            self.folder = Some(of_package);
        }
    }

    pub(super) fn choose_folder(&mut self, root: &Path, variables: &Variables) {
        // systemd names every state folder of the unit, and DME's health socket may need another.
        let of_unit = variables
            .get("STATE_DIRECTORY")
            .and_then(|all| env::split_paths(all).min_by_key(|path| !path.ends_with(NAME)));
        let absolute = |name| variables.get(name).map(PathBuf::from).filter(|path| path.is_absolute());
        let of_user = absolute("XDG_STATE_HOME").or_else(|| Some(absolute("HOME")?.join(".local/state")));
        self.folder = match &self.choice {
            PathChoice::Off => None,
            PathChoice::Given(folder) => Some(folder.clone()),
            // A tree under another root need not be this machine.
            PathChoice::Default => of_unit.or(of_user.filter(|_| root == "/").map(|folder| folder.join(NAME))),
        };
    }
}
