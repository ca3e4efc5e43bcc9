//! Linux 7.3 looks at the bus during a reset too, and may then log a sound GPU as lost. Only the outcome tells.

use crate::model::{PciAddress, Sighting};

/// A reset whose end was not logged within this time excuses nothing more.
const LONGEST_RESET_SECONDS: f64 = 300.0;
const MOST_HELD: usize = 64;

/// For the whole node, since only one GPU of a hive logs the beginning of their reset.
#[derive(Default)]
pub struct LostInReset {
    reset_began: Option<f64>,
    held: Vec<Sighting>,
}

impl LostInReset {
    pub fn begin_reset(&mut self, now: f64) {
        self.reset_began = Some(now);
    }

    /// Gives the loss back if no reset is under way.
    pub fn hold(&mut self, loss: Sighting) -> Option<Sighting> {
        let is_resetting =
            self.reset_began.is_some_and(|began| (loss.when.latest - began).abs() < LONGEST_RESET_SECONDS);
        if !is_resetting || self.held.len() >= MOST_HELD {
            return Some(loss);
        }
        if self.held.iter().all(|known| known.what.gpu != loss.what.gpu) {
            self.held.push(loss);
        }
        None
    }

    /// Returns the losses that stand, now that the reset has ended and has brought `recovered` back.
    pub fn end_reset(&mut self, recovered: Option<PciAddress>) -> Vec<Sighting> {
        self.reset_began = None;
        self.held.drain(..).filter(|loss| loss.what.gpu != recovered).collect()
    }
}
