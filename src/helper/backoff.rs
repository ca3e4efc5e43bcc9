//! How long to wait before trying again something that keeps failing.

use std::time::{Duration, Instant};

const FIRST: Duration = Duration::from_secs(1);
const LONGEST: Duration = Duration::from_secs(300);

#[derive(Default)]
pub struct Backoff {
    last: Option<(Instant, Duration)>,
}

impl Backoff {
    pub fn next_delay(&mut self) -> Duration {
        self.delay_at(Instant::now())
    }

    /// Doubles with each failure, and starts again after a long spell without one.
    fn delay_at(&mut self, now: Instant) -> Duration {
        let recent = self.last.filter(|&(failed, _)| now - failed < 2 * LONGEST);
        let delay = recent.map_or(FIRST, |(_, delay)| LONGEST.min(2 * delay));
        self.last = Some((now, delay));
        delay
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn delays_double_up_to_five_minutes_and_are_forgotten() {
        let (mut backoff, now) = (Backoff::default(), Instant::now());
        let delays = [0; 11].map(|_| backoff.delay_at(now).as_secs());
        assert_eq!(delays, [1, 2, 4, 8, 16, 32, 64, 128, 256, 300, 300]);
        assert_eq!(backoff.delay_at(now + Duration::from_secs(601)), FIRST);
    }
}
