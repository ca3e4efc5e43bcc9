//! Keeping one slow file from taking its folder's other readings with it.
//!
//! A file is read on another thread until it has once answered promptly. After that it is read directly, which is
//! far cheaper.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, Instant},
};

use super::background::Background;
use crate::model::Text;

const LONGEST_WAIT: Duration = Duration::from_millis(500);
/// A late file is left alone for this many times as long as it took.
const REST: u32 = 10;

pub struct Trials<T> {
    /// Without these the device has nothing to say, so they are always read directly.
    essential: &'static [&'static str],
    prompt: BTreeSet<Text>,
    late: BTreeMap<Text, Late<T>>,
}

struct Late<T> {
    /// Gives its answer, and when the file may be read again.
    read: Background<(T, Instant)>,
    rests_until: Option<Instant>,
}

impl<T: Send + 'static> Trials<T> {
    pub fn new(essential: &'static [&'static str]) -> Self {
        Self { essential, prompt: BTreeSet::new(), late: BTreeMap::new() }
    }

    pub fn has_passed(&self, name: &str) -> bool {
        self.prompt.contains(name) || self.essential.contains(&name)
    }

    /// For when the folder's files may be other ones.
    pub fn start_again(&mut self) {
        self.prompt.clear();
    }

    /// `None` if the file is late, now or from an earlier read.
    pub fn read(&mut self, name: &str, read: impl FnOnce() -> T + Send + 'static) -> Option<T> {
        let started = Instant::now();
        if let Some(late) = self.late.get_mut(name) {
            late.rests_until = late.rests_until.or_else(|| Some(late.read.wait(started)?.1));
            late.rests_until.filter(|&until| until <= started)?;
            self.late.remove(name);
        }
        let mut read = Background::start("trial", move || (read(), Instant::now() + REST * started.elapsed()));
        let answer = read.wait(started + LONGEST_WAIT).map(|(answer, _)| answer);
        if answer.is_some() {
            self.prompt.insert(name.into());
        } else if read.is_running() {
            self.late.insert(name.into(), Late { read, rests_until: None });
        }
        answer
    }
}
