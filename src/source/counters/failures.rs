//! Whether to count again after failures. Each may have hurt a job, so few are allowed.

use std::time::Duration;

use super::CounterError;
use crate::{
    host::backoff::Backoff,
    model::{CounterStatus, PciAddress},
};

const MOST: u32 = 3;
const GOOD_CYCLES_TO_FORGET: u32 = 20;

#[derive(Clone, Copy, Default)]
pub struct Failures {
    count: u32,
    good_cycles: u32,
    backoff: Backoff,
}

impl Failures {
    /// An error is the status of a cycle that is sat out.
    pub fn admit(&self) -> Result<(), CounterStatus> {
        if self.count >= MOST {
            Err(CounterStatus::Stopped)
        } else if self.backoff.is_due() {
            Ok(())
        } else {
            Err(CounterStatus::Failed)
        }
    }

    /// Turns the last failure that is allowed into a stop. Other faults are no failures. `interval` is that of the cycles.
    pub fn note(&mut self, fault: Option<&mut CounterError>, interval: Duration) {
        match fault {
            Some(CounterError { status: status @ CounterStatus::Failed, .. }) => {
                self.count += 1;
                self.good_cycles = 0;
                // The next cycle is sat out, even if it comes a little late.
                self.backoff.fail_for_at_least(interval.mul_f64(1.5));
                if self.count == MOST {
                    *status = CounterStatus::Stopped;
                }
            }
            Some(_) => {}
            None if self.good_cycles + 1 == GOOD_CYCLES_TO_FORGET => *self = Self::default(),
            None => self.good_cycles += 1,
        }
    }
}

/// The one GPU whose counting may end the child without stopping the other GPUs' counters. A child that is killed
/// exits with every GPU's lock, which can do harm, so a second such GPU's failures count for the whole node.
#[derive(Default)]
pub struct Suspect(Option<Record>);

struct Record {
    gpu: PciAddress,
    failures: Failures,
    last_error: CounterError,
}

impl Suspect {
    /// Returns whether the error is the suspect's alone.
    pub fn take_blame(&mut self, error: &CounterError, interval: Duration) -> bool {
        let Some(gpu) = error.culprit else { return false };
        let record =
            self.0.get_or_insert_with(|| Record { gpu, failures: Failures::default(), last_error: error.clone() });
        if record.gpu != gpu {
            return false;
        }
        record.last_error = error.clone();
        record.failures.note(Some(&mut record.last_error), interval);
        true
    }

    /// An error is why `gpu` sits this cycle out.
    pub fn admit(&self, gpu: PciAddress) -> Result<(), CounterError> {
        match &self.0 {
            Some(record) if record.gpu == gpu && record.failures.admit().is_err() => Err(record.last_error.clone()),
            _ => Ok(()),
        }
    }

    pub fn note_good_cycle(&mut self, gpu: PciAddress, interval: Duration) {
        if let Some(record) = self.0.as_mut().filter(|record| record.gpu == gpu) {
            record.failures.note(None, interval);
        }
        self.0.take_if(|record| record.failures.count == 0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(cycles: u32, fails: impl Fn(u32) -> bool) -> Result<(), CounterStatus> {
        let mut failures = Failures::default();
        for cycle in 0..cycles {
            failures.note(fails(cycle).then(|| CounterError::failed("")).as_mut(), Duration::from_secs(30));
        }
        failures.admit()
    }

    #[test]
    fn a_failure_is_sat_out_and_the_third_is_the_last_unless_they_are_rare() {
        assert_eq!(after(2, |_| true), Err(CounterStatus::Failed));
        assert_eq!(after(21, |cycle| cycle % 10 == 0), Err(CounterStatus::Stopped));
        assert_eq!(after(100, |cycle| cycle % 25 == 0), Ok(()));
    }
}
