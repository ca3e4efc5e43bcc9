//! `forget`: by asking the running exporter, or else by changing its state file.

use anyhow::{Context, ensure};

use super::print;
use crate::{
    api::{self, Request},
    config::{FolderOrigin, Settings},
    host::folder_id::FolderId,
    model::words,
    state,
};

pub fn forget(mut settings: Settings, names: &str) -> anyhow::Result<()> {
    // An unset shell variable must not stand for all.
    ensure!(words(names).next().is_some(), "forget needs a GPU's number or PCI address, a network card's name, or all");
    settings.look_for_state_of_package();
    // Whoever names a folder means the exporter that saves there, and no other on this node.
    let state_folder = match settings.state.folder.as_ref().filter(|_| settings.state.origin == FolderOrigin::Named) {
        Some(folder) => Some(FolderId::of(folder).with_context(|| format!("no state in {}", folder.display()))?),
        None => None,
    };
    let request = Request::Forget { names: names.into(), state_folder };
    if let Some(done) = api::ask::<Option<String>>(&settings, &request).unless_no_server()?.flatten() {
        return print(&done);
    }
    let no_folder = "no exporter was reached, and these settings keep no state; give the server's --state.folder";
    print(&state::forget_in_file(settings.state.folder.as_ref().context(no_folder)?, names)?)
}
