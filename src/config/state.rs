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
    /// Nobody has named the folder, which is in this user's home.
    #[serde(skip)]
    pub is_guess: bool,
}

impl StateSettings {
    /// For a command beside a server. Slurm and `sudo` do not give it the unit's `STATE_DIRECTORY`, so it takes the
    /// package's folder, unless the user's own was written later.
    pub fn fall_back_on_package(&mut self, root: &Path) {
        let written = |folder: &Path| folder.metadata().and_then(|status| status.modified()).ok();
        let of_package = root.join("var/lib").join(NAME);
        let own = self.folder.as_deref().and_then(written);
        let is_later = written(&of_package) > own && (self.is_guess || own.is_none());
        if matches!(self.choice, PathChoice::Default) && is_later {
            self.folder = Some(of_package);
            self.is_guess = false;
        }
    }

    pub(super) fn choose_folder(&mut self, root: &Path, variables: &Variables) {
        // systemd names every state folder of the unit, and DME's health socket may need another.
        let of_unit = variables
            .get("STATE_DIRECTORY")
            .and_then(|all| env::split_paths(all).min_by_key(|path| !path.ends_with(NAME)));
        let absolute = |name| variables.get(name).map(PathBuf::from).filter(|path| path.is_absolute());
        let of_user = absolute("XDG_STATE_HOME").or_else(|| Some(absolute("HOME")?.join(".local/state")));
        self.is_guess = matches!(self.choice, PathChoice::Default) && of_unit.is_none();
        self.folder = match &self.choice {
            PathChoice::Off => None,
            PathChoice::Given(folder) => Some(folder.clone()),
            // A tree under another root need not be this machine.
            PathChoice::Default => of_unit.or(of_user.filter(|_| root == "/").map(|folder| folder.join(NAME))),
        };
    }
}
