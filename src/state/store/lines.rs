//! Files of JSON lines, which are appended to.

use std::{
    fs::File,
    io::{self, Write},
    os::unix::fs::{FileExt, OpenOptionsExt},
    path::Path,
};

/// `lines` each end in a newline. Returns the file's new size.
pub fn append(path: &Path, lines: &[u8]) -> io::Result<u64> {
    let mut file = File::options().read(true).append(true).create(true).mode(0o600).open(path)?;
    let size = file.metadata()?.len();
    // A power cut or a full disk can leave half a line, which must not spoil the next.
    let mut last = [b'\n'];
    file.read_at(&mut last, size.saturating_sub(1))?;
    if last != [b'\n'] {
        file.write_all(b"\n")?;
    }
    file.write_all(lines)?;
    file.sync_data()?;
    Ok(size + lines.len() as u64)
}
