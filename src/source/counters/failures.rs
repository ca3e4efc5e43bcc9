//! How many cycles to sit out after failures. Each may have hurt a job, so few are allowed.

use super::CounterError;
use crate::model::CounterStatus;

const MOST: u32 = 3;
const GOOD_CYCLES_TO_FORGET: u32 = 20;

#[derive(Clone, Copy, Default)]
pub struct Failures {
    count: u32,
    good_cycles: u32,
    cycles_to_skip: u32,
}

impl Failures {
    /// Call once in each cycle. An error is the status of a cycle that is sat out.
    pub fn admit(&mut self) -> Result<(), CounterStatus> {
        if self.count >= MOST {
            return Err(CounterStatus::Stopped);
        }
        self.cycles_to_skip.checked_sub(1).map_or(Ok(()), |left| {
            self.cycles_to_skip = left;
            Err(CounterStatus::Failed)
        })
    }

    /// Turns the last failure that is allowed into a stop. Other faults are no failures.
    pub fn note(&mut self, fault: Option<&mut CounterError>) {
        match fault {
            Some(CounterError { status: status @ CounterStatus::Failed, .. }) => {
                let count = self.count + 1;
                *self = Self { count, good_cycles: 0, cycles_to_skip: (1 << count) - 1 };
                if count == MOST {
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

    /// The cycles in which something that fails in `failing` is tried.
    fn tries(failing: impl Fn(u32) -> bool) -> Vec<u32> {
        let mut failures = Failures::default();
        let attempt = |&cycle: &u32| {
            let admitted = failures.admit().is_ok();
            if admitted {
                failures.note(failing(cycle).then(|| CounterError::failed("")).as_mut());
            }
            admitted
        };
        (0..100).filter(attempt).collect()
    }

    #[test]
    fn the_wait_doubles_and_the_third_failure_is_the_last_unless_they_are_rare() {
        assert_eq!(tries(|_| true), [0, 2, 6]);
        assert_eq!(tries(|cycle| cycle % 10 == 0).last(), Some(&20));
        assert_eq!(tries(|cycle| cycle % 25 == 0).last(), Some(&99));
    }
}
