//! A record of what the sources have read, which is kept only for `capture`.

use std::{
    collections::BTreeMap,
    io,
    path::{Path, PathBuf},
    sync::{Mutex, MutexGuard, OnceLock, PoisonError},
};

pub type Record = BTreeMap<PathBuf, Seen>;

static RECORD: OnceLock<Mutex<Record>> = OnceLock::new();

#[derive(Clone)]
pub enum Seen {
    /// The source only tested whether it exists.
    Present,
    /// A link that was read and not followed.
    Link(PathBuf),
    Content(Vec<u8>),
    Failed(String, Option<i32>),
    Unanswered,
}

pub fn start() {
    RECORD.get_or_init(Mutex::default);
}

/// What was read since the last call.
pub fn take() -> Record {
    record().map(|mut record| std::mem::take(&mut *record)).unwrap_or_default()
}

fn record() -> Option<MutexGuard<'static, Record>> {
    Some(RECORD.get()?.lock().unwrap_or_else(PoisonError::into_inner))
}

pub fn note(path: impl FnOnce() -> PathBuf, seen: impl FnOnce() -> Seen) {
    if let Some(mut record) = record() {
        record.insert(path(), seen());
    }
}

pub fn present(path: impl FnOnce() -> PathBuf) {
    if let Some(mut record) = record() {
        record.entry(path()).or_insert(Seen::Present);
    }
}

pub fn before_read(path: impl FnOnce() -> PathBuf) {
    note(path, || Seen::Unanswered);
}

pub fn after_read(path: impl FnOnce() -> PathBuf, result: Result<&[u8], &io::Error>) {
    note(path, || match result {
        Ok(bytes) => Seen::Content(bytes.into()),
        Err(error) => Seen::Failed(error.to_string(), error.raw_os_error()),
    });
}

pub fn exists(path: &Path) -> bool {
    let exists = path.exists();
    if exists {
        present(|| path.into());
    }
    exists
}
