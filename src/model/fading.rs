//! A count that halves at a steady pace, so that it tells of a rate without a list of times.

use serde::Deserialize;
use serde_tuple::Serialize_tuple;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize_tuple, Deserialize)]
pub struct FadingCount {
    count: f64,
    counted_at: f64,
}

impl FadingCount {
    pub fn at(self, now: f64, half_life: f64) -> f64 {
        let age = (now - self.counted_at).max(0.0);
        self.count * 0.5_f64.powf(age / half_life)
    }

    pub fn add(&mut self, count: f64, now: f64, half_life: f64) {
        self.count = self.at(now, half_life) + count;
        self.counted_at = now;
    }
}
