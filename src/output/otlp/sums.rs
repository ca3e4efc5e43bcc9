//! What each counter was at the last push, which tells its increase and whether it has started again.
//!
//! The SDK's own conversion to deltas would send a counter's whole value as an increase whenever its series appears or
//! returns, and a negative one when the driver is reloaded. It also has only one start time for all of a sum's series.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    time::{Duration, Instant},
};

use opentelemetry::KeyValue;

use super::{Instrument, Point, Stream};

/// How long a series may be absent and still go on from its last value.
const MEMORY: Duration = Duration::from_secs(3600);

#[derive(Default)]
pub struct Sums {
    by_name: BTreeMap<String, Sum>,
    pushes: u64,
}

struct Sum {
    /// Without points.
    stream: Stream,
    series: HashMap<Vec<KeyValue>, Last>,
}

#[derive(Clone, Copy)]
struct Last {
    total: f64,
    /// The increase that no collector has confirmed.
    unsent: f64,
    seen: Instant,
    /// The push in which it last fell, or 0.
    started_in: u64,
}

impl Sums {
    /// Turns each counter into its increase since it was last delivered, even if its series has gone since.
    pub fn convert_to_deltas(&mut self, streams: &mut Vec<Stream>) {
        let now = self.begin_push();
        for stream in streams.extract_if(.., |stream| stream.instrument == Instrument::Counter) {
            for point in &stream.points {
                _ = self.follow(&stream, point, now);
            }
        }
        for Sum { stream, series } in self.by_name.values() {
            let due = series.iter().filter(|(_, last)| last.seen == now || last.unsent > 0.0);
            let points = due.map(|(attributes, last)| Point { attributes: attributes.clone(), value: last.unsent });
            streams.push(stream.with(points.collect()));
        }
    }

    /// For deltas that a collector has taken.
    pub fn confirm(&mut self, deltas: Vec<Stream>) {
        for Stream { name, points, .. } in deltas {
            let Some(sum) = self.by_name.get_mut(&name) else { continue };
            for point in points {
                if let Some(last) = sum.series.get_mut(&point.attributes) {
                    last.unsent = 0.0;
                }
            }
        }
    }

    /// Groups the points by the push in which their sum last started again. Each group needs its own start time.
    pub fn split_by_start(&mut self, mut streams: Vec<Stream>) -> BTreeMap<u64, Vec<Stream>> {
        let now = self.begin_push();
        let mut groups: BTreeMap<u64, Vec<Stream>> = BTreeMap::new();
        for stream in streams.iter_mut().filter(|stream| stream.instrument == Instrument::Counter) {
            let mut by_start: BTreeMap<u64, Vec<Point>> = BTreeMap::new();
            for point in std::mem::take(&mut stream.points) {
                by_start.entry(self.follow(stream, &point, now)).or_default().push(point);
            }
            stream.points = by_start.remove(&0).unwrap_or_default();
            for (start, points) in by_start {
                groups.entry(start).or_default().push(stream.with(points));
            }
        }
        groups.insert(0, streams);
        groups
    }

    /// The groups that some series still belongs to.
    pub fn starts(&self) -> BTreeSet<u64> {
        self.by_name.values().flat_map(|sum| sum.series.values()).map(|last| last.started_in).chain([0]).collect()
    }

    fn begin_push(&mut self) -> Instant {
        let now = Instant::now();
        self.pushes += 1;
        for sum in self.by_name.values_mut() {
            sum.series.retain(|_, last| now - last.seen < MEMORY);
        }
        now
    }

    /// Returns the push in which the point's sum started.
    fn follow(&mut self, stream: &Stream, point: &Point, seen: Instant) -> u64 {
        let new = || Sum { stream: stream.with(Vec::new()), series: HashMap::new() };
        let series = &mut self.by_name.entry(stream.name.clone()).or_insert_with(new).series;
        let total = point.value;
        let last = series.entry(point.attributes.clone()).or_insert(Last { total, unsent: 0.0, seen, started_in: 0 });
        let (increase, started_in) =
            if total < last.total { (total, self.pushes) } else { (total - last.total, last.started_in) };
        *last = Last { total, unsent: last.unsent + increase, seen, started_in };
        started_in
    }
}
