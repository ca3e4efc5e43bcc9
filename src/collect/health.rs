//! Judging one GPU's health from its polls over time.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use crate::{
    config::HealthSettings,
    model::{Check, GpuReading, NarrowLink, Problem, Text},
};

/// A GPU that is this busy has no reason to save power on its link.
const LOADED: f64 = 0.5;
/// In an error storm, later errors are added to the last of this many.
const MOST_RISES: usize = 256;

#[derive(Default)]
pub struct Health {
    has_answered: bool,
    had_live_values: bool,
    /// For each block, when its count of uncorrectable errors was first seen at each value.
    errors: BTreeMap<Text, Vec<(Instant, u64)>>,
    /// Pending and retired. Like errors, they are kept while they cannot be read.
    pages: Option<[f64; 2]>,
    /// What the last reading showed, and the next may clear.
    passing: Vec<Problem>,
    narrow_under_load_since: Option<Instant>,
    /// The first and the last of a run of polls that the driver refused.
    refusals: Option<(Instant, Instant)>,
    reading_since: Option<Instant>,
    pub vanished: bool,
}

impl Health {
    pub fn begin_poll(&mut self, now: Instant) {
        self.reading_since = Some(now);
    }

    /// However late: an answer that missed its deadline is still an answer. `None` if it has nothing to judge by.
    pub fn end_poll(&mut self, reading: Option<&GpuReading>, settings: &HealthSettings, now: Instant) {
        self.reading_since = None;
        let Some(reading) = reading else { return };
        // A GPU without a metrics table has no one file whose error tells.
        let has_fallen_silent = self.had_live_values && !reading.has_live_value() && reading.suspended != Some(true);
        self.had_live_values |= reading.has_live_value();
        if reading.refused || has_fallen_silent {
            self.refusals = Some((self.refusals.map_or(now, |(first, _)| first), now));
            return;
        }
        (self.has_answered, self.refusals) = (true, None);
        for counts in &reading.ecc {
            let rises = self.errors.entry(counts.block.clone()).or_default();
            // The count starts again when the driver is loaded.
            if rises.last().is_some_and(|&(_, before)| counts.uncorrectable < before) {
                rises.clear();
            }
            if counts.uncorrectable > rises.last().map_or(0, |&(_, before)| before) {
                rises.truncate(MOST_RISES - 1);
                rises.push((now, counts.uncorrectable));
            }
        }
        // Linux 6.1 calls properly retired pages failed.
        if let [Some(pending), Some(reserved), Some(failed)] =
            ["pending", "reserved", "failed"].map(|state| reading.retired_pages.get(state))
        {
            self.pages = Some([pending, reserved + failed]);
        }
        let narrow = self.narrow_link(reading, settings.sustain, now);
        self.passing = [narrow, links_down(reading), too_hot(reading, settings.temperature_margin)]
            .into_iter()
            .flatten()
            .collect();
    }

    /// `None` while nothing is known either way.
    pub fn problems(&self, settings: &HealthSettings, now: Instant) -> Option<Vec<Problem>> {
        let mut problems = self.passing.clone();
        let (mut errors, mut over_own_limit) = (0_u64, None);
        for (block, rises) in &self.errors {
            let count = recent(rises, settings.error_age, now);
            match settings.max_uncorrectable.get(block) {
                Some(&most) if count > most => over_own_limit = Some((count, most as usize)),
                Some(_) => {}
                None => errors = errors.saturating_add(count),
            }
        }
        let (errors, most_errors) =
            over_own_limit.unwrap_or((errors, settings.max_uncorrectable.get("").map_or(0, |&most| most as usize)));
        let [pending, retired] = self.pages.unwrap_or_default();
        let counts = [
            (Check::EccUncorrectable, errors as f64, most_errors, "uncorrectable ECC errors"),
            (Check::PendingPages, pending, settings.max_pending_pages, "pages pending retirement"),
            (Check::RetiredPages, retired, settings.max_retired_pages, "retired pages"),
        ];
        for (check, count, most, what) in counts.into_iter().filter(|&(_, count, most, _)| count > most as f64) {
            problems.push((check, format!("{what}: {count}, over the limit of {most}")));
        }
        let is_stuck = self.reading_since.is_some_and(|since| now.saturating_duration_since(since) >= settings.sustain);
        if self.vanished {
            problems.push((Check::Vanished, "the driver no longer has it".into()));
        } else if is_stuck || self.refusals.is_some_and(|(first, last)| last - first >= settings.sustain) {
            let time = humantime::format_duration(settings.sustain);
            problems.push((Check::Unresponsive, format!("it has not answered for {time}")));
        }
        problems.retain(|(check, _)| !settings.ignore.contains(&check.name().into()));
        problems.sort_unstable();
        (self.has_answered || !problems.is_empty()).then_some(problems)
    }

    fn narrow_link(&mut self, reading: &GpuReading, sustain: Duration, now: Instant) -> Option<Problem> {
        let is_loaded = reading.narrow_link.is_some() && reading.busy.get("gfx").is_some_and(|busy| busy >= LOADED);
        self.narrow_under_load_since = is_loaded.then(|| self.narrow_under_load_since.unwrap_or(now));
        let NarrowLink { lanes, expected, normal_when_idle } = reading.narrow_link?;
        (!normal_when_idle || now - self.narrow_under_load_since? >= sustain)
            .then(|| (Check::PcieWidth, format!("the PCIe link is x{lanes} where it could be x{expected}")))
    }
}

/// The errors that are younger than `age`.
fn recent(rises: &[(Instant, u64)], age: Option<Duration>, now: Instant) -> u64 {
    let is_old = |&&(seen, _): &&(Instant, u64)| age.is_some_and(|age| now.saturating_duration_since(seen) >= age);
    let count = |rise: Option<&(Instant, u64)>| rise.map_or(0, |&(_, count)| count);
    count(rises.last()) - count(rises.iter().rfind(is_old))
}

fn links_down(reading: &GpuReading) -> Option<Problem> {
    let down: Vec<_> = reading.xgmi_up.iter().filter(|(_, up)| !up).map(|(link, _)| link.index.to_string()).collect();
    (!down.is_empty() && !reading.is_virtual)
        .then(|| (Check::XgmiLink, format!("XGMI links down: {}", down.join(", "))))
}

fn too_hot(reading: &GpuReading, margin: usize) -> Option<Problem> {
    reading.temperatures.0.iter().filter(|(sensor, _)| sensor.position.is_none()).find_map(|(sensor, celsius)| {
        let limit = reading.critical_temperatures.get(sensor.name).filter(|limit| *celsius >= limit - margin as f64)?;
        Some((Check::Temperature, format!("{} is at {celsius} °C, and its critical limit is {limit} °C", sensor.name)))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::EccCounts;

    const HOUR: Duration = Duration::from_secs(3600);

    #[test]
    fn exactly_the_errors_of_the_last_day_count_across_reloads_and_unreadable_polls() {
        let (mut random, start) = (fastrand::Rng::with_seed(6), Instant::now());
        let settings = HealthSettings {
            max_uncorrectable: [("".into(), 2)].into(),
            error_age: Some(24 * HOUR),
            sustain: HOUR,
            ..HealthSettings::default()
        };
        let (mut health, mut hours_of_errors) = (Health::default(), Vec::new());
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
            let now = start + hour * HOUR;
            health.end_poll(Some(&reading), &settings, now);
            let young = hours_of_errors.iter().filter(|&&then| hour - then < 24).count();
            assert_eq!(health.problems(&settings, now).unwrap().len(), usize::from(young > 2), "hour {hour}");
        }
    }
}
