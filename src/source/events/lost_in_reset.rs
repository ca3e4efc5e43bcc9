//! Linux 7.3 looks at the bus during a reset too, and may then log a sound GPU as lost. Only the outcome tells.

use crate::model::{PciAddress, Sighting};

/// A reset whose end was not logged within this time excuses nothing more.
const LONGEST_RESET_SECONDS: f64 = 300.0;
/// The GPUs of a hive log their success one after another, within this time.
const BETWEEN_SUCCESSES_SECONDS: f64 = 10.0;
const MOST_HELD: usize = 64;

/// For the whole node, since only one GPU of a hive logs the beginning of their reset.
#[derive(Default)]
pub struct LostInReset {
    reset_began: Option<f64>,
    last_success: Option<f64>,
    held: Vec<Sighting>,
}

impl LostInReset {
    pub fn begin_reset(&mut self, now: f64) {
        self.reset_began = Some(now);
        self.last_success = None;
    }

    pub fn is_resetting(&self, now: f64) -> bool {
        self.reset_began.is_some_and(|began| (now - began).abs() < LONGEST_RESET_SECONDS)
    }

    /// Gives the loss back if no reset is under way.
    pub fn hold(&mut self, loss: Sighting) -> Option<Sighting> {
        if !self.is_resetting(loss.when.latest) || self.held.len() >= MOST_HELD {
            return Some(loss);
        }
        if self.held.iter().all(|known| known.what.gpu != loss.what.gpu) {
            self.held.push(loss);
        }
        None
    }

    pub fn recover(&mut self, gpu: Option<PciAddress>, now: f64) {
        self.reset_began = None;
        self.last_success = Some(now);
        self.held.retain(|loss| loss.what.gpu != gpu);
    }

    /// The losses of the GPUs that have not come back with their hive.
    pub fn take_overdue(&mut self, now: f64) -> Vec<Sighting> {
        let overdue = self.last_success.take_if(|success| (now - *success).abs() > BETWEEN_SUCCESSES_SECONDS);
        if overdue.is_some() { self.take_all() } else { Vec::new() }
    }

    /// For a reset that has failed.
    pub fn take_all(&mut self) -> Vec<Sighting> {
        std::mem::take(self).held
    }
}
