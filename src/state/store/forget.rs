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
    if !saved.dropped.is_empty() {
        file::keep_copy(folder).with_context(|| format!("cannot keep a copy of the damaged state in {place}"))?;
        let count = saved.dropped.len();
        done += &format!("{count} other items could not be read, and are now only in {}.\n", file::BROKEN_NAME);
    }
    saved.write(folder).with_context(|| format!("cannot save the state in {place}"))?;
    done += &format!("No exporter that saves in {place} was reached, so this changed the saved state there.\n");
    Ok(done + "A fault that the kernel has logged since that state was saved still counts.\n")
}
