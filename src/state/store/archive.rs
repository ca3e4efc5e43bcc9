//! The history's older events. They are appended to a file of their own, so that a save need not write them again.

use std::{collections::BTreeMap, fs, hash::BuildHasher, io, path::Path, sync::Arc};

use serde_json::Value;

use super::lines;
use crate::{host::file, model::Event, state::events::History};

const NAME: &str = "events.jsonl";
const NEW_NAME: &str = "events.jsonl.new";
/// The newest events often change, as further witnesses come, so they stay in the state file.
const LIVE_EVENTS: usize = 8;
/// A larger file is written anew, without the events that the history has dropped.
const MOST_BYTES: u64 = 2 << 20;

/// The first and the last of each run of events' numbers.
pub type Numbers = Vec<(u64, u64)>;

#[derive(Default)]
pub struct Archive {
    /// A hash of each event's line, by its number. Empty until this process has written the file anew.
    written: BTreeMap<u64, u64>,
}

impl Archive {
    /// Takes the older events out of `history`, once the file has them.
    pub fn take(&mut self, folder: &Path, history: &mut History) -> io::Result<Numbers> {
        let count = history.events.len().saturating_sub(LIVE_EVENTS);
        let before = std::mem::take(&mut self.written);
        let mut hashes = BTreeMap::new();
        let mut text = Vec::new();
        for event in history.events.iter().take(count) {
            let line = line(event)?;
            let hash = foldhash::quality::FixedState::default().hash_one(&line);
            if before.get(&event.number) != Some(&hash) {
                text.extend(line);
            }
            hashes.insert(event.number, hash);
        }
        let mut size = 0;
        if !text.is_empty() && before.is_empty() {
            let _ = fs::remove_file(folder.join(NEW_NAME));
            lines::append(&folder.join(NEW_NAME), &text)?;
            fs::rename(folder.join(NEW_NAME), folder.join(NAME))?;
        } else if !text.is_empty() {
            size = lines::append(&folder.join(NAME), &text)?;
        }

        let mut numbers = Numbers::new();
        for &number in hashes.keys() {
            match numbers.last_mut().filter(|(_, last)| *last + 1 == number) {
                Some((_, last)) => *last = number,
                None => numbers.push((number, number)),
            }
        }
        if size < MOST_BYTES {
            self.written = hashes;
        }
        Arc::make_mut(&mut history.events).drain(..count);
        Ok(numbers)
    }
}

fn line(event: &Event) -> io::Result<Vec<u8>> {
    let mut line = serde_json::to_vec(event)?;
    line.push(b'\n');
    Ok(line)
}

/// Puts the events that a state file names back into its history. Returns what could not be read.
pub fn put_back(folder: &Path, state_file: &mut Value) -> Option<String> {
    let numbers: Numbers = serde_json::from_value(state_file.as_object_mut()?.remove("archived_events")?).ok()?;
    let history = state_file.pointer_mut("/node/history/events")?.as_array_mut()?;
    let bytes = file::read(&folder.join(NAME), 4 * MOST_BYTES as usize).unwrap_or_default();
    let is_named = |number: &u64| numbers.iter().any(|(first, last)| (first..=last).contains(&number));
    let with_number = |event: Value| Some((event.get("number")?.as_u64().filter(is_named)?, event));
    // Of an event's several lines, the last counts.
    let events: BTreeMap<_, _> =
        String::from_utf8_lossy(&bytes).lines().flat_map(serde_json::from_str).filter_map(with_number).collect();
    let named =
        numbers.iter().map(|(first, last)| last.saturating_sub(*first).saturating_add(1)).fold(0, u64::saturating_add);
    let missing = named.saturating_sub(events.len() as u64);
    history.splice(..0, events.into_values());
    (missing > 0).then(|| format!("{missing} events of {NAME}"))
}
