//! A folder of device files that is read on every poll: cheaply, and with a fault for each file that fails.
//!
//! Files stay open, since `pread` costs a quarter of open, read and close. That is safe: the kernel makes a sysfs
//! file's content anew on each read, and an open one does not stop its device or driver from being removed.

use std::{
    cell::RefCell,
    collections::BTreeMap,
    fmt::Display,
    fs::File,
    io::{self, Read},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
    str::FromStr,
    time::{Duration, Instant, SystemTime},
};

use foldhash::HashMap;
use rustix::{
    fs::{OFlags, fcntl_setfl, fstat, stat},
    io::Errno,
};

use super::{backoff::Backoff, blocking::Blocking, clock, descriptors::Held, file, recorder};
use crate::model::{Fault, Text};

/// sysfs does not mark a folder as changed when a file is added to it, so listings also expire.
const LISTING_LIFE: Duration = Duration::from_secs(60);
/// File times are this coarse at worst, so a listing made sooner after a change may have missed the next.
const TIMESTAMP_GRAIN: Duration = Duration::from_millis(20);
const PAGE: usize = 4096;
const LONGEST_FIRST_READ: Duration = Duration::from_millis(500);

/// Inode, link count and time of last change.
type Stamp = (u64, u32, SystemTime);

pub struct Folder {
    path: PathBuf,
    /// An inner folder is watched through `handle`. Its owner must call [`Self::expire`] when a folder above it changes.
    is_inner: bool,
    handle: Option<Held>,
    stamp: Option<Stamp>,
    expires: Instant,
    files: HashMap<Text, Listed>,
    /// By file name. The empty name is the folder itself.
    faults: BTreeMap<Text, Fault>,
    /// If set, any other file is read on another thread until it has once answered promptly. After that it is read
    /// directly, which is far cheaper.
    essential: Option<&'static [&'static str]>,
    trials: BTreeMap<Text, Trial>,
}

/// Whether one file answers promptly.
struct Trial {
    has_passed: bool,
    read: Blocking<FirstRead>,
    backoff: Backoff,
}

struct FirstRead {
    length: io::Result<usize>,
    bytes: Vec<u8>,
    held: Option<Held>,
}

#[derive(Default)]
struct Listed {
    held: Option<Held>,
    has_answered: bool,
    refusal: Option<Errno>,
}

thread_local! {
    /// Shared by all folders, so that it stays in the CPU's cache.
    static BUFFER: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
}

impl Folder {
    pub fn new(path: PathBuf) -> Self {
        Self {
            path,
            is_inner: false,
            handle: None,
            stamp: None,
            expires: clock::instant(),
            files: HashMap::default(),
            faults: BTreeMap::new(),
            essential: None,
            trials: BTreeMap::new(),
        }
    }

    /// Saves looking up its path on each poll.
    pub fn inner(path: PathBuf) -> Self {
        Self { is_inner: true, ..Self::new(path) }
    }

    /// Then no file but the `essential` ones can hold up the reader for long.
    pub fn isolate_all_but(&mut self, essential: &'static [&'static str]) {
        self.essential = Some(essential);
    }

    pub fn expire(&mut self) {
        self.expires = clock::instant();
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn move_to(&mut self, path: PathBuf) {
        self.path = path;
    }

    pub fn exists(&self) -> bool {
        self.stamp.is_some()
    }

    /// Call before each round of reads. Returns whether the folder was listed anew.
    pub fn refresh(&mut self) -> bool {
        if self.stamp_now() == self.stamp && clock::instant() < self.expires {
            return false;
        }
        self.handle = self
            .is_inner
            .then(|| File::options().read(true).custom_flags(libc::O_PATH).open(&self.path).ok().and_then(Held::new))
            .flatten();
        let stamp = self.stamp_now();
        let unsettled = stamp.is_some_and(|(.., changed)| changed.elapsed().is_ok_and(|age| age < TIMESTAMP_GRAIN));
        self.expires = clock::instant() + if unsettled { Duration::ZERO } else { LISTING_LIFE };
        if stamp != self.stamp {
            // The files may now be other ones.
            self.trials.retain(|_, trial| !trial.has_passed);
        }
        self.stamp = stamp;
        let listed = file::names_in(&self.path).into_iter().map(|name| (name.into(), Listed::default())).collect();
        let before = std::mem::replace(&mut self.files, listed);
        self.faults.retain(|name, _| stamp.is_none() || !name.is_empty());
        // A file that has answered ought to stay. If the whole folder has gone, that is one fault.
        for (name, _) in before.iter().filter(|(_, listed)| listed.has_answered) {
            self.expect(if self.exists() { name } else { "" });
        }
        true
    }

    /// A folder's status also changes when it is renamed or removed.
    fn stamp_now(&self) -> Option<Stamp> {
        let status = self.handle.as_ref().map_or_else(|| stat(&self.path), |handle| fstat(&**handle)).ok()?;
        let changed = Duration::new(status.st_ctime as u64, status.st_ctime_nsec as u32);
        Some((status.st_ino, status.st_nlink as u32, SystemTime::UNIX_EPOCH.checked_add(changed)?))
    }

    /// In no order.
    pub fn names(&self) -> impl Iterator<Item = &Text> {
        self.files.keys()
    }

    pub fn has(&self, name: &str) -> bool {
        self.files.get(name).inspect(|_| recorder::present(|| self.path.join(name))).is_some()
    }

    /// The error with which the driver answered the last read of this file, as it does during a reset.
    pub fn refusal(&self, name: &str) -> Option<Errno> {
        self.files.get(name)?.refusal
    }

    /// Each lasts until its file is read again without one.
    pub fn faults(&self) -> impl Iterator<Item = Fault> {
        self.faults.values().cloned()
    }

    /// Makes it a fault if this file is missing.
    pub fn expect(&mut self, name: &str) {
        if !self.has(name) {
            self.add_fault(name, "it is missing", None);
        }
    }

    fn add_fault(&mut self, name: &str, cause: impl Display, remedy: Option<&'static str>) {
        let subject = format!("no readings from {}", self.path.join(name).display());
        self.faults.insert(name.into(), Fault::new(subject, cause).remedy(remedy));
    }

    /// A file that the kernel returns in one read. If `decode` refuses it, that is a fault.
    pub fn decode<T, E: Display>(&mut self, name: &str, decode: impl FnOnce(&[u8]) -> Result<T, E>) -> Option<T> {
        self.decode_up_to(name, None, decode)
    }

    pub fn parse<T>(&mut self, name: &str, parse: impl FnOnce(&str) -> Option<T>) -> Option<T> {
        self.decode(name, |bytes| parse_text(bytes, parse))
    }

    /// A file that the kernel returns in pieces.
    pub fn parse_long<T>(&mut self, name: &str, limit: usize, parse: impl FnOnce(&str) -> Option<T>) -> Option<T> {
        self.decode_up_to(name, Some(limit), |bytes| parse_text(bytes, parse))
    }

    pub fn number<T: FromStr>(&mut self, name: &str) -> Option<T> {
        self.parse(name, |text| text.parse().ok())
    }

    /// An empty file is a string that the device does not have.
    pub fn label(&mut self, name: &str) -> Option<Text> {
        self.parse(name, |text| if text.is_empty() { Some(None) } else { file::label(text).map(Some) })?
    }

    fn decode_up_to<T, E: Display>(
        &mut self,
        name: &str,
        limit: Option<usize>,
        decode: impl FnOnce(&[u8]) -> Result<T, E>,
    ) -> Option<T> {
        let Listed { held, has_answered, refusal } = self.files.get_mut(name)?;
        *refusal = None;
        recorder::before_read(|| self.path.join(name));
        let decoded = BUFFER.with_borrow_mut(|buffer| {
            let read = match held {
                Some(file) => read_held(file, limit, buffer),
                None if self.essential.is_some_and(|essential| !essential.contains(&name)) => {
                    let trial = self.trials.entry(name.into()).or_insert_with(Trial::new);
                    trial.open_and_read(self.path.join(name), limit, buffer, held)
                }
                None => open_and_read(&self.path.join(name), limit, buffer, held),
            };
            recorder::after_read(|| self.path.join(name), read.as_ref().map(|&length| &buffer[..length]));
            read.map(|length| decode(&buffer[..length]))
        });
        *has_answered = decoded.is_ok();
        match decoded {
            Ok(Ok(value)) => {
                self.faults.remove(name);
                return Some(value);
            }
            Ok(Err(why)) => {
                self.add_fault(name, why, Some("try a newer amd-exporter, or report it with `amd-exporter capture`"))
            }
            Err(error) => {
                *held = None;
                match Errno::from_io_error(&error) {
                    // The driver creates some files that the chip then cannot answer.
                    Some(Errno::NODATA | Errno::OPNOTSUPP) => _ = self.faults.remove(name),
                    // If the file can be opened, the error is the GPU's.
                    Some(Errno::ACCESS) if File::open(self.path.join(name)).is_err() => {
                        self.add_fault(name, error, Some("it needs root, or a wider mount"));
                    }
                    None | Some(Errno::MFILE | Errno::NFILE | Errno::NOMEM) => self.add_fault(name, error, None),
                    errno => {
                        *refusal = errno;
                        self.add_fault(name, error, Some("see dmesg"));
                    }
                }
            }
        }
        None
    }
}

impl Trial {
    fn new() -> Self {
        Self { has_passed: false, read: Blocking::new("trial"), backoff: Backoff::default() }
    }

    fn open_and_read(
        &mut self,
        path: PathBuf,
        limit: Option<usize>,
        buffer: &mut Vec<u8>,
        held: &mut Option<Held>,
    ) -> io::Result<usize> {
        if self.has_passed {
            return open_and_read(&path, limit, buffer, held);
        }
        let is_slow = || io::Error::other("it is slow to answer");
        // A late answer is an old value, so it only tells how long to leave the file alone.
        if let Some(late) = self.read.late_answer() {
            self.backoff.fail_read(late.started, late.ended);
        }
        if self.read.is_running() || !self.backoff.is_due() {
            return Err(is_slow());
        }
        let first_read = move || {
            let mut bytes = Vec::new();
            let mut held = None;
            let length = open_and_read(&path, limit, &mut bytes, &mut held);
            FirstRead { length, bytes, held }
        };
        let first = self.read.read(clock::instant() + LONGEST_FIRST_READ, first_read).ok_or_else(is_slow)?;
        self.has_passed = true;
        *buffer = first.bytes;
        *held = first.held;
        first.length
    }
}

fn parse_text<T>(bytes: &[u8], parse: impl FnOnce(&str) -> Option<T>) -> Result<T, String> {
    let text = String::from_utf8_lossy(bytes);
    let text = file::trim(&text);
    parse(text).ok_or_else(|| format!("unexpected content {:?}", text.chars().take(60).collect::<String>()))
}

fn open_and_read(
    path: &Path,
    limit: Option<usize>,
    buffer: &mut Vec<u8>,
    held: &mut Option<Held>,
) -> io::Result<usize> {
    let mut file = File::open(path)?;
    let length = read_pieces(limit, buffer, |into, _| file.read(into))?;
    // Saves a check on every read. Only the file's owner may ask for it.
    let _ = fcntl_setfl(&file, OFlags::NOATIME);
    *held = file.metadata()?.is_file().then_some(file).and_then(Held::new);
    Ok(length)
}

fn read_held(file: &File, limit: Option<usize>, buffer: &mut Vec<u8>) -> io::Result<usize> {
    read_pieces(limit, buffer, |into, offset| Ok(rustix::io::pread(file, into, offset)?))
}

/// Without a `limit`, a read that leaves room in the buffer is the whole file: another would ask the firmware again.
fn read_pieces(
    limit: Option<usize>,
    buffer: &mut Vec<u8>,
    mut read: impl FnMut(&mut [u8], u64) -> io::Result<usize>,
) -> io::Result<usize> {
    let most = limit.unwrap_or(file::ATTRIBUTE_LIMIT);
    let mut length = 0;
    loop {
        // The kernel gives only whole lines, and nothing if the next does not fit.
        if buffer.len() <= length + PAGE {
            buffer.resize(2 * length + PAGE + 1, 0);
        }
        let count = read(&mut buffer[length..], length as u64)?;
        length += count;
        if length > most {
            *buffer = Vec::new();
            return Err(file::too_long(most));
        }
        if count == 0 || limit.is_none() && length < buffer.len() {
            return Ok(length);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_file_is_read_whole_though_the_kernel_gives_only_whole_lines_and_a_page_at_most() {
        const LINE: usize = 28;
        for lines in [0, 1, 146, 147, 292, 2000] {
            let kernel =
                |into: &mut [u8], offset| Ok((lines * LINE - offset as usize).min(into.len().min(PAGE) / LINE * LINE));
            assert_eq!(read_pieces(Some(1 << 20), &mut Vec::new(), kernel).unwrap(), lines * LINE);
        }
    }
}
