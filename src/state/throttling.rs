//! The share of the last minute for which a GPU was throttled, which is the same whoever asks.

use std::collections::VecDeque;

use crate::model::{Accumulator, Counted, GpuReading};

const WINDOW_SECONDS: f64 = 60.0;
/// Bounds the samples that a fast scraper makes.
const SECONDS_APART: f64 = 5.0;

/// The oldest first.
#[derive(Clone, Debug, Default)]
pub struct Throttling(VecDeque<Sample>);

#[derive(Clone, Debug)]
struct Sample {
    seconds: f64,
    cycles: u64,
    counts: Vec<u64>,
}

impl Throttling {
    /// Sets `recent_percent` on the reading's accumulators of throttled time.
    pub fn update(&mut self, reading: &mut GpuReading, now: f64) {
        let is_throttling = |each: &Accumulator| matches!(each.counted, Counted::Throttled | Counted::EngineThrottled);
        let Some(cycles) = reading.clock.cycles else { return };
        let seconds = reading.clock.driver.unwrap_or(now);
        let counts: Vec<_> =
            reading.accumulators.iter().filter(|each| is_throttling(each)).map(|each| each.count).collect();
        // No share can be told across a reset, a wrap of the cycles or a repartition.
        if self.0.back().is_some_and(|last| cycles < last.cycles || counts.len() != last.counts.len()) {
            self.0.clear();
        }
        let distance = |sample: &Sample| (seconds - sample.seconds - WINDOW_SECONDS).abs();
        while self.0.get(1).is_some_and(|second| distance(second) <= distance(&self.0[0])) {
            self.0.pop_front();
        }
        if let Some(start) = self.0.front().filter(|start| start.cycles < cycles) {
            for (each, &before) in reading.accumulators.iter_mut().filter(|each| is_throttling(each)).zip(&start.counts)
            {
                let rise = each.count.checked_sub(before);
                each.recent_percent =
                    rise.map(|rise| (100.0 * rise as f64 / (cycles - start.cycles) as f64).min(100.0));
            }
        }
        if self.0.back().is_none_or(|last| seconds - last.seconds >= SECONDS_APART) {
            self.0.push_back(Sample { seconds, cycles, counts });
        }
    }
}
