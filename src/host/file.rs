//! Reading one kernel file, with a limit on its size.

use std::{
    fs::{self, File},
    io::{self, Read, Seek},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    str::FromStr,
};

use super::{descriptors::Held, recorder};
use crate::model::Text;

/// A sysfs attribute is at most a page, and pages are at most this large.
pub const ATTRIBUTE_LIMIT: usize = 64 << 10;
/// Longer than any real name, and short enough for a label.
const LABEL_LIMIT: usize = 256;

pub fn read(path: &Path, limit: usize) -> io::Result<Vec<u8>> {
    recorder::before_read(|| path.into());
    let read = File::open(path).and_then(|file| read_to_end(&file, limit));
    recorder::after_read(|| path.into(), read.as_deref());
    read
}

fn read_to_end(file: &File, limit: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(4096);
    if file.take(limit as u64 + 1).read_to_end(&mut bytes)? > limit { Err(too_long(limit)) } else { Ok(bytes) }
}

pub fn too_long(limit: usize) -> io::Error {
    io::Error::other(format!("it is longer than the limit of {limit} bytes"))
}

/// Some capture tools pad files with NULs.
pub fn trim(text: &str) -> &str {
    text.trim_matches(|c: char| c.is_whitespace() || c == '\0' || c == '\u{feff}')
}

/// For files whose absence needs no explanation.
pub fn text(path: &Path) -> Option<String> {
    let bytes = read(path, ATTRIBUTE_LIMIT).ok()?;
    Some(trim(&String::from_utf8_lossy(&bytes)).to_owned())
}

/// For a search whose reads `capture` must not keep. Only a plain file is opened, so that it cannot block.
pub fn unrecorded_text(path: &Path) -> Option<String> {
    let bytes = read_to_end(&path.is_file().then(|| File::open(path))?.ok()?, ATTRIBUTE_LIMIT).ok()?;
    Some(trim(&String::from_utf8_lossy(&bytes)).to_owned())
}

/// Text that is fit to be a label. An unwritten EEPROM gives bytes that are not.
pub fn label(text: &str) -> Option<Text> {
    let printable = !text.contains(|c: char| c.is_control() || c == char::REPLACEMENT_CHARACTER);
    (printable && (1..=LABEL_LIMIT).contains(&text.len())).then(|| text.into())
}

/// For a name that may hold any bytes, and that the kernel may have cut inside a character.
pub fn printable(text: &str) -> Option<Text> {
    let text = text.replace(|c: char| c.is_control() || c == char::REPLACEMENT_CHARACTER, "");
    label(&text[..text.floor_char_boundary(LABEL_LIMIT)])
}

pub fn hex(text: &str) -> Option<u64> {
    u64::from_str_radix(text.strip_prefix("0x").unwrap_or(text), 16).ok()
}

/// The names in a folder, in order; none if it cannot be listed.
pub fn names_in(path: &Path) -> Vec<String> {
    let entries = fs::read_dir(path).into_iter().flatten().flatten();
    let mut names: Vec<_> = entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    names.sort_unstable();
    names
}

/// A device's hwmon folders, in the order in which they were made.
pub fn hwmons_of(device: &Path) -> Vec<PathBuf> {
    let parent = device.join("hwmon");
    let mut names = names_in(&device.join("hwmon"));
    names.retain(|name| name.starts_with("hwmon"));
    names.sort_by_key(String::len);
    names.iter().map(|name| parent.join(name)).collect()
}

/// The value of `key` in lines of the form `key value`, `key: value` or `key=value`.
pub fn property<'a>(text: &'a str, key: &str) -> Option<&'a str> {
    text.lines().find_map(|line| Some(line.strip_prefix(key)?.strip_prefix([' ', ':', '='])?.trim()))
}

/// A file that is read on every poll, and so is held open.
pub struct HeldFile {
    path: PathBuf,
    held: Option<Held>,
}

impl HeldFile {
    pub fn new(path: PathBuf) -> Self {
        Self { path, held: None }
    }

    pub fn number<T: FromStr>(&mut self) -> Option<T> {
        let mut bytes = [0; 64];
        let bytes = self.read(|file| file.read_at(&mut bytes, 0).map(|length| &bytes[..length])).ok()?;
        trim(str::from_utf8(bytes).ok()?).parse().ok()
    }

    /// sysfs gives an attribute whole in one read.
    pub fn text(&mut self) -> Option<String> {
        let mut bytes = [0; 4096];
        let bytes = self.read(|file| file.read_at(&mut bytes, 0).map(|length| &bytes[..length])).ok()?;
        Some(trim(&String::from_utf8_lossy(bytes)).to_owned())
    }

    pub fn read_long(&mut self, limit: usize) -> io::Result<Vec<u8>> {
        self.read(|mut file| file.rewind().and_then(|()| read_to_end(file, limit)))
    }

    fn read<B: AsRef<[u8]>>(&mut self, read: impl FnOnce(&File) -> io::Result<B>) -> io::Result<B> {
        recorder::before_read(|| self.path.clone());
        let read = match self.held.take() {
            Some(file) => read(&file).inspect(|_| self.held = Some(file)),
            None => File::open(&self.path).and_then(|file| read(&file).inspect(|_| self.held = Held::new(file))),
        };
        recorder::after_read(|| self.path.clone(), read.as_ref().map(AsRef::as_ref));
        read
    }
}
