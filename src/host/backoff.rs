//! How long to leave alone something that fails or is slow. Every retry in the exporter follows this one rule.

use std::time::{Duration, Instant};

use super::clock;

const FIRST_REST: Duration = Duration::from_secs(1);
const LONGEST_REST: Duration = Duration::from_secs(300);
/// A slow read often keeps the device's other readers waiting, so it gets only a small share of the device's time.
const REST_PER_SECOND_OF_READING: u32 = 10;

#[derive(Clone, Copy)]
pub struct Backoff {
    longest: Duration,
    last: Option<Rest>,
}

#[derive(Clone, Copy)]
struct Rest {
    from: Instant,
    length: Duration,
}

impl Default for Backoff {
    fn default() -> Self {
        Self::up_to(LONGEST_REST)
    }
}

impl Backoff {
    pub fn up_to(longest: Duration) -> Self {
        Self { longest, last: None }
    }

    pub fn is_due(&self) -> bool {
        self.time_left().is_zero()
    }

    pub fn time_left(&self) -> Duration {
        self.last.map_or(Duration::ZERO, |rest| rest.length.saturating_sub(clock::instant() - rest.from))
    }

    /// Starts a rest of 1 s, or of twice the last one.
    pub fn fail(&mut self) {
        self.fail_for_at_least(Duration::ZERO);
    }

    pub fn fail_for_at_least(&mut self, least: Duration) {
        self.fail_at(clock::instant(), least);
    }

    /// For a read that has failed, or whose answer came too late.
    pub fn fail_read(&mut self, started: Instant, ended: Instant) {
        self.fail_at(ended, REST_PER_SECOND_OF_READING * (ended - started));
    }

    /// For a read that has worked. The rest depends only on how long it took.
    pub fn pace_read(&mut self, started: Instant, ended: Instant) {
        let length = REST_PER_SECOND_OF_READING * (ended - started);
        self.last = Some(Rest { from: ended, length: length.min(self.longest) });
    }

    pub fn reset(&mut self) {
        self.last = None;
    }

    fn fail_at(&mut self, now: Instant, least: Duration) {
        // After a long spell without a failure, the rests start again from the first.
        let recent = self.last.filter(|rest| now - rest.from < 2 * LONGEST_REST);
        let doubled = recent.map_or(Duration::ZERO, |rest| 2 * rest.length);
        let length = doubled.max(FIRST_REST).max(least).min(self.longest);
        self.last = Some(Rest { from: now, length });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn seconds_of_rest(backoff: &Backoff) -> u64 {
        backoff.last.unwrap().length.as_secs()
    }

    #[test]
    fn rests_double_up_to_five_minutes_and_are_forgotten() {
        let mut backoff = Backoff::default();
        for expected in [1, 2, 4, 8, 16, 32, 64, 128, 256, 300, 300] {
            backoff.fail();
            assert_eq!(seconds_of_rest(&backoff), expected);
        }
        assert!(!backoff.is_due());
        backoff.fail_at(Instant::now() + Duration::from_secs(601), Duration::ZERO);
        assert_eq!(seconds_of_rest(&backoff), 1);
    }

    #[test]
    fn a_slow_read_rests_ten_times_as_long_and_only_a_failed_one_doubles() {
        let mut backoff = Backoff::up_to(Duration::from_secs(50));
        let started = Instant::now();
        let ended = started + Duration::from_secs(2);
        for expected in [20, 40, 50] {
            backoff.fail_read(started, ended);
            assert_eq!(seconds_of_rest(&backoff), expected);
        }
        backoff.pace_read(started, ended);
        assert_eq!(seconds_of_rest(&backoff), 20);
    }
}
