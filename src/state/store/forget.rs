//! `forget` while no server runs, by changing the file.

use std::path::Path;

use anyhow::{Context, anyhow, bail};

use super::file::{self, ReadError, Saved};

/// `names` are as [`crate::state::Node::forget`] takes them. Returns what was done, for people.
pub fn forget_in_file(folder: &Path, names: &str) -> anyhow::Result<String> {
    let place = folder.display();
    let no_state = || format!("no state in {place}; give the server's --state.folder");
    let lock = match file::lock_folder(folder) {
        Err(error) if folder.exists() => bail!("cannot open {place}: {error}; run this as root or the exporter's user"),
        locked => locked.with_context(no_state)?,
    };
    let _lock = lock.with_context(|| {
        format!("an exporter holds the state in {place}, and cannot be reached; run this with its settings")
    })?;
    let mut saved = match Saved::read(folder) {
        Ok(saved) => saved.with_context(no_state)?,
        Err(ReadError::Broken(why) | ReadError::NotForUs(why)) => bail!("cannot read the state in {place}: {why}"),
    };
    let mut done = saved.node.forget(names).map_err(|why| anyhow!(why))?;
    saved.write(folder).with_context(|| format!("cannot save the state in {place}"))?;
    if !saved.dropped.is_empty() {
        done += &format!("{} other items of the state could not be read, and are dropped too.\n", saved.dropped.len());
    }
    Ok(done + &format!("No exporter was reached, so this changed the saved state in {place}.\n"))
}
