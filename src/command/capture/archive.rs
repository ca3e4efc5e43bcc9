//! Making an archive, and writing it where the user has asked.

use std::{
    fs::File,
    io::{self, IsTerminal, Write},
    path::Path,
    time::SystemTime,
};

use anyhow::{Context, ensure};
use flate2::{Compression, write::GzEncoder};
use tar::{Builder, EntryType, Header};

use super::tree::Entry;

pub struct Archive<'a> {
    /// `None` is standard output.
    file: Option<&'a Path>,
    top: &'static str,
    builder: Builder<GzEncoder<Vec<u8>>>,
}

impl<'a> Archive<'a> {
    /// It fails at once if the archive could not be written to `output`. All entries go in the folder `top`.
    pub fn new(output: &'a Path, top: &'static str) -> anyhow::Result<Self> {
        let file = Some(output).filter(|path| *path != Path::new("-"));
        ensure!(file.is_some() || !io::stdout().is_terminal(), "the archive is binary; redirect it, or name a file");
        ensure!(!file.is_some_and(Path::exists), "{} exists; remove it, or name another file", output.display());
        Ok(Self { file, top, builder: Builder::new(GzEncoder::new(Vec::new(), Compression::default())) })
    }

    pub fn add(&mut self, path: impl AsRef<Path>, entry: &Entry) -> io::Result<()> {
        let path = Path::new(self.top).join(path);
        let (kind, mode, content) = match entry {
            Entry::Folder => (EntryType::Directory, 0o755, &[][..]),
            Entry::Link(_) => (EntryType::Symlink, 0o777, &[][..]),
            Entry::File(content) => (EntryType::Regular, 0o644, &content[..]),
        };
        let mut header = Header::new_gnu();
        header.set_entry_type(kind);
        header.set_mode(mode);
        header.set_uid(0);
        header.set_gid(0);
        header.set_mtime(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs());
        header.set_size(content.len() as u64);
        match entry {
            Entry::Link(target) => self.builder.append_link(&mut header, path, target),
            _ => self.builder.append_data(&mut header, path, content),
        }
    }

    pub fn add_json(&mut self, name: &str, value: &impl serde::Serialize) -> anyhow::Result<()> {
        Ok(self.add(name, &Entry::File((serde_json::to_string_pretty(value)? + "\n").into()))?)
    }

    /// `message` is printed unless the archive itself goes to standard output.
    pub fn finish(self, message: &str) -> anyhow::Result<()> {
        let bytes = self.builder.into_inner()?.finish()?;
        let Some(file) = self.file else {
            return io::stdout().write_all(&bytes).context("cannot write to standard output");
        };
        let written = File::create_new(file).and_then(|mut new| new.write_all(&bytes));
        written
            .with_context(|| format!("cannot write {}; name another file, or - for standard output", file.display()))?;
        crate::command::print(message)
    }
}
