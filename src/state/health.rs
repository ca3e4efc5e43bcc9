//! Keeping one GPU's health history, and running the checks on it.

use crate::model::{CHECKS, Evidence, GpuReading, HealthHistory, HealthLimits, Judge, Problem};

/// A GPU that is this busy has no reason to save power on its link.
const LOADED: f64 = 0.5;
/// In an error storm, later errors are added to the last of this many rises.
const MOST_RISES: usize = 64;
const MOST_BLOCKS: usize = 64;

impl HealthHistory {
    /// Takes a reading however late it is. Returns whether it changed anything that a restart must not lose.
    pub fn observe(&mut self, reading: &GpuReading, limits: &HealthLimits, now: f64) -> bool {
        let lasting = |of: &Self| {
            let flags = (of.has_answered, of.had_live_values, of.silence.is_some());
            (flags, of.errors.clone(), of.pending_pages, of.retired_pages)
        };
        let before = lasting(self);
        // A GPU without a metrics table has no one file whose error tells.
        let has_fallen_silent = self.had_live_values && !reading.has_live_value() && reading.suspended != Some(true);
        self.had_live_values |= reading.has_live_value();
        if reading.refused || has_fallen_silent {
            self.was_silent(now, now);
        } else {
            (self.has_answered, self.silence) = (true, None);
            self.count_errors_and_pages(reading, now);
            let is_loaded = reading.narrow_link.is_some() && reading.busy.get("gfx").is_some_and(|busy| busy >= LOADED);
            self.narrow_under_load_since = is_loaded.then(|| self.narrow_under_load_since.unwrap_or(now));
            let evidence = Evidence { history: self, limits, now };
            let failing = CHECKS.iter().filter_map(|check| match check.judge {
                Judge::Reading(judge) => Some(Problem { check: check.name.into(), seen: judge(reading, &evidence)? }),
                Judge::History(_) => None,
            });
            self.of_last_reading = failing.collect();
        }
        before != lasting(self)
    }

    pub fn was_silent(&mut self, from: f64, to: f64) {
        self.silence = Some((self.silence.map_or(from, |(first, _)| first), to));
    }

    /// After a reload or a reboot, the driver counts errors from zero. Retired pages stay retired.
    pub fn driver_restarted(&mut self) {
        let Self { presence, had_live_values, retired_pages, .. } = *self;
        *self = Self { presence, had_live_values, retired_pages, ..Self::default() };
    }

    /// Counts that cannot be read for the moment are kept as they were.
    fn count_errors_and_pages(&mut self, reading: &GpuReading, now: f64) {
        self.errors.retain(|block, rises| match reading.ecc.iter().find(|counts| counts.block == *block) {
            // A count that falls has started again.
            Some(counts) => rises.last().is_some_and(|&(_, before)| counts.uncorrectable >= before),
            None => !reading.ecc_is_whole,
        });
        for counts in reading.ecc.iter().filter(|counts| counts.uncorrectable > 0).take(MOST_BLOCKS) {
            let rises = self.errors.entry(counts.block.clone()).or_default();
            if rises.last().is_none_or(|&(_, before)| counts.uncorrectable > before) {
                rises.truncate(MOST_RISES - 1);
                rises.push((now, counts.uncorrectable));
            }
        }
        if !reading.retired_pages.0.is_empty() {
            let count = |state| reading.retired_pages.get(state).unwrap_or(0.0) as u64;
            self.pending_pages = count("pending");
            self.retired_pages = count("reserved") + count("failed") + count("unknown");
        }
    }

    /// `None` while nothing is known either way.
    pub fn problems(&self, limits: &HealthLimits, now: f64) -> Option<Vec<Problem>> {
        let checks = CHECKS.iter().filter(|check| !limits.ignore.iter().any(|name| name == check.name));
        let problems = Vec::from_iter(checks.filter_map(|check| match check.judge {
            Judge::Reading(_) => self.of_last_reading.iter().find(|problem| problem.check == check.name).cloned(),
            Judge::History(judge) => {
                judge(&Evidence { history: self, limits, now }).map(|seen| Problem { check: check.name.into(), seen })
            }
        }));
        (self.has_answered || !problems.is_empty()).then_some(problems)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::model::EccCounts;

    const HOUR: Duration = Duration::from_secs(3600);

    #[test]
    fn exactly_the_errors_of_the_last_day_count_across_reloads_and_unreadable_polls() {
        let mut random = fastrand::Rng::with_seed(6);
        let settings = HealthLimits {
            max_uncorrectable: [("".into(), 2)].into(),
            error_age: Some(24 * HOUR),
            sustain: HOUR,
            ..HealthLimits::default()
        };
        let (mut health, mut hours_of_errors) = (HealthHistory::default(), Vec::new());
        for hour in 0..3000 {
            let is_readable = random.u8(..10) > 0;
            match random.u8(..100) {
                0..10 if is_readable => hours_of_errors.push(hour),
                10 if is_readable => hours_of_errors.clear(),
                _ => {}
            }
            let counts = EccCounts {
                block: "umc".into(),
                correctable: 9,
                uncorrectable: hours_of_errors.len() as u64,
                deferred: None,
            };
            let reading = GpuReading { ecc: Vec::from_iter(is_readable.then_some(counts)), ..GpuReading::default() };
            let now = (hour * HOUR).as_secs_f64();
            health.observe(&reading, &settings, now);
            let young = hours_of_errors.iter().filter(|&&then| hour - then < 24).count();
            assert_eq!(health.problems(&settings, now).unwrap().len(), usize::from(young > 2), "hour {hour}");
        }
    }
}
