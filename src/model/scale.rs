//! What one step of a hardware count is worth, and how fast it can rise.

use std::time::Duration;

#[derive(Clone, Copy, Debug)]
pub enum Scale {
    /// Each firmware cycle adds up to `per_cycle`: 100 for a percentage, 1 for a flag.
    Time { per_cycle: f64 },
    /// Each count is `step` base units, of which a second cannot bring more than `most_per_second`.
    Amount { step: f64, most_per_second: f64, wraps_at: Option<u64> },
    /// Rare events, counted in 32 bits.
    Events,
}

impl Scale {
    /// The length of a firmware cycle by AMD's header.
    pub const CYCLE_SECONDS: f64 = 1e-3;

    /// Every count of the firmware's that wraps has 32 bits, whatever width its table declares.
    pub const WRAP: u64 = 1 << 32;

    pub fn wraps_at(self) -> Option<u64> {
        if let Self::Amount { wraps_at, .. } = self { wraps_at } else { Some(Self::WRAP) }
    }

    /// In base units.
    pub fn most_per_second(self) -> f64 {
        match self {
            Self::Time { .. } => 1.0,
            Self::Amount { most_per_second, .. } => most_per_second,
            Self::Events => 1e4,
        }
    }

    /// The longest time between two reads in which the count cannot wrap unseen.
    pub fn longest_gap(self) -> Option<Duration> {
        Duration::try_from_secs_f64(self.wraps_at()? as f64 * self.step() / self.most_per_second()).ok()
    }

    pub fn step(self) -> f64 {
        match self {
            Self::Time { per_cycle } => Self::CYCLE_SECONDS / per_cycle,
            Self::Amount { step, .. } => step,
            Self::Events => 1.0,
        }
    }
}
