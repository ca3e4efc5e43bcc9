//! Counters as increases since the last push.
//!
//! The SDK's own conversion would send a counter's whole value as an increase whenever its series appears or returns,
//! and a negative one when the driver is reloaded.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use opentelemetry::KeyValue;

use super::{Instrument, Stream};

/// How long a series may be absent and still have the increase in its absence counted.
const MEMORY: Duration = Duration::from_secs(3600);

#[derive(Default)]
pub struct Deltas(HashMap<String, HashMap<Vec<KeyValue>, (f64, Instant)>>);

impl Deltas {
    pub fn convert(&mut self, streams: &mut [Stream]) {
        let now = Instant::now();
        for stream in streams.iter_mut().filter(|stream| stream.instrument == Instrument::Counter) {
            let totals = self.0.entry(stream.name.clone()).or_default();
            for point in &mut stream.points {
                let total = point.value;
                point.value = match totals.insert(point.attributes.clone(), (total, now)) {
                    None => 0.0,
                    Some((before, _)) if before <= total => total - before,
                    Some(_) => total,
                };
            }
        }
        self.0.values_mut().for_each(|totals| totals.retain(|_, &mut (_, seen)| now - seen < MEMORY));
    }
}
