//! Whether to count again after failures. Each may have hurt a job, so few are allowed.

use std::time::Duration;

use super::CounterError;
use crate::{host::backoff::Backoff, model::CounterStatus};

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
