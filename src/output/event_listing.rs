//! What `events` prints: a line for each event, and then what each kind means.

use std::io::{self, Write};

use serde_json::{Map, Value};

use crate::model::{Event, EventCounts};

pub struct EventListing<W> {
    out: W,
    is_json: bool,
    counts: EventCounts,
}

impl<W: Write> EventListing<W> {
    pub fn new(out: W, is_json: bool) -> Self {
        Self { out, is_json, counts: EventCounts::new() }
    }

    pub fn add(&mut self, event: &Event) -> io::Result<()> {
        *self.counts.entry(event.what.kind).or_default() += 1;
        if self.is_json {
            let mut object = Map::from_iter(event.facts().into_iter().map(|(name, value)| (name.into(), value)));
            object.extend(event.time().map(|time| ("time".into(), time.into())));
            object.extend([
                ("repeats".into(), event.repeats.into()),
                ("detail".into(), event.what.detail.as_str().into()),
            ]);
            return writeln!(self.out, "{}", Value::Object(object));
        }
        let time = event.time().map(|time| time + "  ").unwrap_or_default();
        let repeats = if event.repeats > 0 { format!(" (and {} more like it)", event.repeats) } else { String::new() };
        writeln!(self.out, "{time}{event}{repeats}")
    }

    /// `if_none` is printed in place of an empty list.
    pub fn finish(mut self, if_none: &str) -> io::Result<()> {
        for (kind, count) in self.counts.iter().filter(|_| !self.is_json) {
            writeln!(
                self.out,
                "\n{} ({count}): {}\n  What to do: {}",
                kind.name(),
                kind.row().meaning,
                kind.row().advice
            )?;
        }
        if self.counts.is_empty() && !self.is_json {
            writeln!(self.out, "{if_none}")?;
        }
        self.out.flush()
    }
}
