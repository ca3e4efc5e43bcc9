//! A child's standard error, kept in memory: for some faults, what a library prints is the only sign.

use std::{
    fs::File,
    io::{self, Seek},
    os::{fd::AsFd, unix::fs::FileExt},
};

use rustix::fs::{MemfdFlags, SealFlags, fcntl_add_seals, memfd_create};

/// Writes past this fail, so a library that prints in a loop neither blocks nor fills memory.
const LIMIT: u64 = 4 << 20;

/// The server and the child share one offset in it.
pub struct Transcript(File);

impl Transcript {
    pub fn create() -> io::Result<Self> {
        let file = File::from(memfd_create("transcript", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?);
        file.set_len(LIMIT)?;
        fcntl_add_seals(&file, SealFlags::GROW)?;
        Ok(Self(file))
    }

    pub fn for_child(&self) -> io::Result<File> {
        self.0.try_clone()
    }

    pub fn of_this_child() -> io::Result<Self> {
        Ok(Self(io::stderr().as_fd().try_clone_to_owned()?.into()))
    }

    /// What was printed since the last call. `None` if some of it may be lost.
    pub fn take(&self) -> Option<String> {
        let length = (&self.0).stream_position().ok()?;
        (&self.0).rewind().ok()?;
        let mut bytes = vec![0; length.min(LIMIT) as usize];
        self.0.read_exact_at(&mut bytes, 0).ok()?;
        // A write that does not fit is refused whole, so a transcript that is nearly full may lack a line.
        (length < LIMIT / 2).then(|| String::from_utf8_lossy(&bytes).into())
    }
}
