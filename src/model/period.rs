//! A stretch of wall-clock time.

use serde::{Deserialize, Serialize};

/// In Unix seconds. `to` is the first moment that is left out.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Period {
    pub from: f64,
    pub to: f64,
}

impl Period {
    pub fn seconds(self) -> f64 {
        self.to - self.from
    }

    /// The part that is also in `other`.
    pub fn within(self, other: Self) -> Option<Self> {
        let common = Self { from: self.from.max(other.from), to: self.to.min(other.to) };
        (common.seconds() > 0.0).then_some(common)
    }

    /// The parts that are in none of `others`, in order.
    pub fn without(self, others: impl IntoIterator<Item = Self>) -> Vec<Self> {
        let mut others: Vec<_> = others.into_iter().filter_map(|other| other.within(self)).collect();
        others.sort_by(|one, other| one.from.total_cmp(&other.from));
        let mut parts = Vec::new();
        let mut from = self.from;
        for other in others {
            parts.push(Self { from, to: other.from });
            from = from.max(other.to);
        }
        parts.push(Self { from, to: self.to });
        parts.retain(|part| part.seconds() > 0.0);
        parts
    }

    /// In order. The last may be shorter.
    pub fn pieces(self, seconds: f64) -> impl DoubleEndedIterator<Item = Self> {
        let count = (self.seconds() / seconds).ceil() as u32;
        (0..count).map(move |index| {
            let from = self.from + f64::from(index) * seconds;
            Self { from, to: self.to.min(from + seconds) }
        })
    }
}
