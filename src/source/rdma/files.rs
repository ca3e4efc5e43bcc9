//! One folder of a card's. A read can be a command to its firmware, so a file that fails or is slow is left alone.

use std::{collections::BTreeMap, path::PathBuf, time::Duration};

use super::counters::parse_count;
use crate::host::{backoff::Backoff, clock, folder::Folder};

const SLOW: Duration = Duration::from_secs(1);

pub struct Files {
    pub folder: Folder,
    /// The files whose last read failed or was slow.
    resting: BTreeMap<&'static str, Backoff>,
}

impl Files {
    pub fn new(path: PathBuf) -> Self {
        Self { folder: Folder::new(path), resting: BTreeMap::new() }
    }

    pub fn parse<T>(&mut self, name: &'static str, parse: impl FnOnce(&str) -> Option<T>) -> Option<T> {
        if !self.folder.has(name) || self.resting.get(name).is_some_and(|backoff| !backoff.is_due()) {
            return None;
        }
        let started = clock::instant();
        let value = self.folder.parse(name, parse);
        let ended = clock::instant();
        if value.is_none() || ended - started > SLOW {
            self.resting.entry(name).or_default().fail_read(started, ended);
        } else {
            self.resting.remove(name);
        }
        value
    }

    pub fn count(&mut self, name: &'static str, bits: u32) -> Option<u64> {
        self.parse(name, |text| parse_count(text, bits))?
    }
}
