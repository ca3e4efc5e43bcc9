//! Writing files and links as sysfs shows them.

use std::{
    fmt::Display,
    fs::{self, File},
    io::{self, Write},
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

pub struct Tree<'a>(pub &'a Path);

impl Tree<'_> {
    /// In place and without emptying the file first, so that a reader that holds it open never sees it half written.
    pub fn bytes(&self, path: &str, bytes: &[u8]) -> io::Result<()> {
        let open = |path| File::options().write(true).create(true).truncate(false).open(path);
        let mut file = open(self.0.join(path)).or_else(|_| open(self.prepare(path)?))?;
        file.write_all(bytes)?;
        file.set_len(bytes.len() as u64)
    }

    pub fn files(&self, folder: &str, files: &[(&str, &dyn Display)]) -> io::Result<()> {
        files
            .iter()
            .try_for_each(|(name, value)| self.bytes(&format!("{folder}/{name}"), format!("{value}\n").as_bytes()))
    }

    pub fn folder(&self, path: &str) -> io::Result<()> {
        fs::create_dir_all(self.0.join(path))
    }

    /// Relative, so that the tree works wherever it is mounted.
    pub fn link(&self, path: &str, target: &str) -> io::Result<()> {
        self.folder(target)?;
        symlink("../".repeat(path.matches('/').count()) + target, self.prepare(path)?)
    }

    /// As those in a process's `fd` folder. One that exists is left.
    pub fn dangling_link(&self, path: &str, target: &str) -> io::Result<()> {
        let path = self.prepare(path)?;
        if path.is_symlink() { Ok(()) } else { symlink(target, path) }
    }

    fn prepare(&self, path: &str) -> io::Result<PathBuf> {
        let path = self.0.join(path);
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        Ok(path)
    }
}
