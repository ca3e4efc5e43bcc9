//! What `events` prints: a line for each event, and then what each kind means.

use std::io::{self, Write};

use crate::model::{EventCounts, EventSummary};

pub struct EventListing<W> {
    out: W,
    is_json: bool,
    is_empty: bool,
    counts: EventCounts,
}

impl<W: Write> EventListing<W> {
    pub fn new(out: W, is_json: bool) -> Self {
        Self { out, is_json, is_empty: true, counts: EventCounts::new() }
    }

    pub fn add(&mut self, event: &EventSummary) -> io::Result<()> {
        self.is_empty = false;
        if let Some(kind) = event.kind() {
            *self.counts.entry(kind).or_default() += 1;
        }
        if self.is_json {
            return writeln!(self.out, "{}", serde_json::to_string(event)?);
        }
        for column in [&event.host, &event.time].into_iter().flatten() {
            write!(self.out, "{column}  ")?;
        }
        write!(self.out, "{event}")?;
        if event.repeats > 0 {
            write!(self.out, " (and {} more like it)", event.repeats)?;
        }
        writeln!(self.out)
    }

    /// `if_none` is printed in place of an empty list.
    pub fn finish(mut self, if_none: Option<&str>) -> io::Result<()> {
        for (kind, count) in self.counts.iter().filter(|_| !self.is_json) {
            writeln!(
                self.out,
                "\n{} ({count}): {}\n  What to do: {}",
                kind.name(),
                kind.row().meaning,
                kind.row().advice
            )?;
        }
        if let Some(if_none) = if_none.filter(|_| self.is_empty && !self.is_json) {
            writeln!(self.out, "{if_none}")?;
        }
        self.out.flush()
    }
}
