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
    by_name: HashMap<String, HashMap<Vec<KeyValue>, Last>>,
    pushes: u64,
}

#[derive(Clone, Copy)]
struct Last {
    total: f64,
    seen: Instant,
    /// The push in which it last fell, or 0.
    started_in: u64,
}

impl Sums {
    /// Turns each counter into its increase since the last push.
    pub fn convert_to_deltas(&mut self, streams: &mut [Stream]) {
        self.begin_push();
        for stream in streams.iter_mut().filter(|stream| stream.instrument == Instrument::Counter) {
            for point in &mut stream.points {
                point.value = self.follow(&stream.name, point).0;
            }
        }
    }

    /// Groups the points by the push in which their sum last started again. Each group needs its own start time.
    pub fn split_by_start(&mut self, mut streams: Vec<Stream>) -> BTreeMap<u64, Vec<Stream>> {
        self.begin_push();
        let mut groups: BTreeMap<u64, Vec<Stream>> = BTreeMap::new();
        for stream in streams.iter_mut().filter(|stream| stream.instrument == Instrument::Counter) {
            let mut by_start: BTreeMap<u64, Vec<Point>> = BTreeMap::new();
            for point in std::mem::take(&mut stream.points) {
                by_start.entry(self.follow(&stream.name, &point).1).or_default().push(point);
            }
            stream.points = by_start.remove(&0).unwrap_or_default();
            for (start, points) in by_start {
                groups.entry(start).or_default().push(Stream { name: stream.name.clone(), points, ..*stream });
            }
        }
        groups.insert(0, streams);
        groups
    }

    /// The groups that some series still belongs to.
    pub fn starts(&self) -> BTreeSet<u64> {
        self.by_name.values().flat_map(HashMap::values).map(|last| last.started_in).chain([0]).collect()
    }

    fn begin_push(&mut self) {
        let now = Instant::now();
        self.pushes += 1;
        self.by_name.values_mut().for_each(|series| series.retain(|_, last| now - last.seen < MEMORY));
    }

    /// The point's increase, and the push in which its sum started.
    fn follow(&mut self, name: &str, point: &Point) -> (f64, u64) {
        let (total, seen) = (point.value, Instant::now());
        let series = self.by_name.entry(name.into()).or_default();
        let last = series.entry(point.attributes.clone()).or_insert(Last { total, seen, started_in: 0 });
        let (increase, started_in) =
            if total < last.total { (total, self.pushes) } else { (total - last.total, last.started_in) };
        *last = Last { total, seen, started_in };
        (increase, started_in)
    }
}
