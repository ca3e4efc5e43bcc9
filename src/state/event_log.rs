//! The one place that writes events to our own log.

use std::{
    sync::Mutex,
    time::{Duration, Instant},
};

use tracing::field::display;

use crate::{
    model::{Event, EventLevel, EventSummary},
    sync::lock,
};

const MOST_IN_A_MINUTE: u32 = 60;

/// When the minute began, and the events in it.
#[derive(Default)]
pub struct EventLog(Mutex<Option<(Instant, u32)>>);

impl EventLog {
    pub fn write(&self, event: &Event) {
        let mut minute = lock(&self.0);
        minute.take_if(|(start, _)| start.elapsed() >= Duration::from_secs(60));
        let (_, count) = minute.get_or_insert((Instant::now(), 0));
        *count = count.saturating_add(1);
        let kind = event.what.kind.name();
        let gpu = event.what.gpu.map(display);
        let line = EventSummary::of_node(event);
        if *count == MOST_IN_A_MINUTE + 1 {
            tracing::warn!("further events of this minute are counted but not logged; see `amd-exporter events`");
        } else if *count <= MOST_IN_A_MINUTE && event.what.kind.row().level == EventLevel::Info {
            tracing::info!(event = kind, gpu, "{line}");
        } else if *count <= MOST_IN_A_MINUTE {
            tracing::warn!(event = kind, gpu, "{line}");
        }
    }
}
