//! One folder of a card's. A read can be a command to its firmware, so a file that fails or is slow is left alone.

use std::{
    collections::BTreeMap,
    path::PathBuf,
    time::{Duration, Instant},
};

use super::counters::parse_count;
use crate::host::folder::Folder;

const SLOW: Duration = Duration::from_secs(1);
const FIRST_REST: Duration = Duration::from_secs(5);
const LONGEST_REST: Duration = Duration::from_secs(3600);

pub struct Files {
    pub folder: Folder,
    /// Until when each is left alone, and for how long that was.
    resting: BTreeMap<&'static str, (Instant, Duration)>,
}

impl Files {
    pub fn new(path: PathBuf) -> Self {
        Self { folder: Folder::new(path), resting: BTreeMap::new() }
    }

    pub fn parse<T>(&mut self, name: &'static str, parse: impl FnOnce(&str) -> Option<T>) -> Option<T> {
        let started = Instant::now();
        if !self.folder.has(name) || self.resting.get(name).is_some_and(|&(until, _)| started < until) {
            return None;
        }
        let (value, earlier) = (self.folder.parse(name, parse), self.resting.remove(name));
        let took = started.elapsed();
        if value.is_none() || took > SLOW {
            let rest = earlier.map_or(FIRST_REST, |(_, rest)| 2 * rest).max(10 * took).min(LONGEST_REST);
            self.resting.insert(name, (Instant::now() + rest, rest));
        }
        value
    }

    pub fn count(&mut self, name: &'static str, bits: u32) -> Option<u64> {
        self.parse(name, |text| parse_count(text, bits))?
    }
}
