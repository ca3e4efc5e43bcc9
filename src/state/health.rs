//! Keeping one GPU's health history.

use crate::model::{
    Cause, ErrorRise, ErrorSeverity, EventKind, GpuReading, HealthHistory, HealthLimits, Identity, Sighting, Silence,
    Tally, Traits, Witness,
};

/// In an error storm, later errors are added to the last of this many rises.
const MOST_RISES: usize = 64;
const MOST_BLOCKS: usize = 64;
/// A GPU that still answers this long after a fatal error is not in that hive.
const FATAL_SECONDS: f64 = 30.0;
/// Reading the counts can itself make the driver log an error, and we hear that line within this time.
const LOG_LAG_SECONDS: f64 = 5.0;
/// The driver stops a GPU within this many seconds of logging that a reset begins.
const LONGEST_START_OF_RESET: f64 = 30.0;

impl HealthHistory {
    /// Takes a reading however late it is. Returns whether it changed anything that a restart must not lose.
    pub fn observe(&mut self, reading: &GpuReading, limits: &HealthLimits, now: f64) -> bool {
        let lasting = |of: &Self| {
            let flags = (of.has_answered, of.had_live_values, of.silence.is_some(), of.since.len());
            (flags, of.errors.clone(), of.pending_pages, of.retired_pages)
        };
        let before = lasting(self);
        // A GPU without a metrics table has no one file whose error tells.
        let is_explained = reading.suspended == Some(true) || reading.frozen_for().is_some();
        let has_fallen_silent = self.had_live_values && !reading.has_live_value() && !is_explained;
        self.had_live_values |= reading.has_live_value();
        if reading.refused || has_fallen_silent {
            self.was_silent(now, now);
            self.fatal_at = self.fatal_at.or(reading.is_fatal.then_some(now));
        } else {
            self.fatal_at.take_if(|at| self.silence.is_some() || now - *at > FATAL_SECONDS);
            self.has_answered |= !reading.is_blank();
            self.silence = None;
            // The line that ends a reset can be lost, and a GPU that answers this late is no longer in it.
            if let Some(reset) = self.reset.as_mut().filter(|reset| now - reset.began > LONGEST_START_OF_RESET) {
                reset.ended.get_or_insert(reset.began);
            }
            self.count_errors_and_pages(reading, now);
            self.follow_traits(reading);
            self.judge_reading(reading, limits, now);
            self.observed_at = now;
        }
        before != lasting(self)
    }

    /// Takes every sighting, even of a known event. Returns whether it changed anything that a restart must not lose.
    pub fn see(&mut self, Sighting { what, witness, when, .. }: &Sighting, is_new: bool, now: f64) -> bool {
        use EventKind::*;
        let lasting = |of: &Self| (of.standing.len(), of.needs_reset_since);
        let before = lasting(self);
        match (what.kind, witness) {
            // A driver's fault has given that record to sound GPUs.
            (BadPageLimit, Witness::Cper) if self.retired_pages == 0 => {}
            // The check `vanished` follows a GPU that is gone from the bus.
            (DeviceLost, Witness::Reading) => {}
            (ResetFailed | RecoveryDisabled | InitFailed | DeviceLost | BadPageLimit | BadPageWarning, _) => {
                if !self.standing.contains_key(&what.kind) && what.cause != Cause::Hardware {
                    self.without_blame.insert(what.kind);
                }
                self.standing.entry(what.kind).or_insert_with(|| what.detail.clone());
            }
            (EccUncorrectable, _) if is_new && *witness != Witness::Reading => {
                self.date_error(when.latest.clamp(0.0, now));
                self.needs_reset_after(when.earliest);
            }
            (EccUncorrectable, Witness::Log) => self.date_error(when.latest.clamp(0.0, now)),
            _ => {}
        }
        let is_uncorrected = what.severity != Some(ErrorSeverity::Corrected) && what.severity.is_some();
        match what.kind {
            PcieError if is_new && is_uncorrected => self.add(Tally::UncorrectedPcieErrors, 1.0, when.latest),
            EccDeferred if is_new && *witness != Witness::Reading => self.add(Tally::DeferredErrors, 1.0, when.latest),
            _ => {}
        }
        before != lasting(self)
    }

    /// For a sighting of a reset. Returns whether it changed anything that a restart must not lose.
    pub fn see_reset(&mut self, sighting: &Sighting, is_new: bool, is_deliberate: bool, limits: &HealthLimits) -> bool {
        let at = sighting.when.latest;
        if is_new && !is_deliberate {
            self.add(Tally::Resets, 1.0, at);
        }
        match sighting.witness {
            Witness::LoggedSuccess => {
                self.has_recovered();
                self.fatal_at = None;
                // Two polls that are refused may fall in two resets, and are then no spell of silence.
                self.silence.take_if(|silence| silence.from <= at);
            }
            // A reset that fails can restart the firmware too, so that is no sign of recovery.
            Witness::Reading => {}
            _ => return false,
        }
        self.was_reset(at);
        let has_errors = self.latest_error().is_some_and(|error| Some(error) > self.cured_at && error <= at);
        if is_deliberate && has_errors && !self.has_error_soon_after_cure(limits.error_age) {
            self.cured_at = Some(at);
        }
        true
    }

    pub fn add(&mut self, tally: Tally, count: f64, at: f64) {
        self.recent.entry(tally).or_default().add(count, at, tally.half_life_seconds());
    }

    pub fn identify(&mut self, identity: &Identity) {
        let versions: Vec<_> = identity.firmware.iter().map(|(part, version)| format!("{part} {version}")).collect();
        self.traits.firmware = (!versions.is_empty()).then(|| versions.join(", ").into());
        self.traits.device_id = identity.device_id;
    }

    /// The driver has reset or started the GPU. Bad pages stay bad.
    pub fn has_recovered(&mut self) {
        self.standing.retain(|kind, _| matches!(kind, EventKind::BadPageLimit | EventKind::BadPageWarning));
        self.without_blame.clear();
        self.was_let_go = false;
    }

    /// The log says that the driver has started the GPU, so the errors that it told of before are past.
    pub fn was_started(&mut self) {
        self.has_recovered();
        self.reported_error = None;
        self.fatal_at = None;
        self.reset = None;
        self.needs_reset_since.take_if(|_| self.errors.is_empty());
    }

    pub fn was_silent(&mut self, from: f64, to: f64) {
        let from = self.silence.map_or(from, |silence| silence.from);
        self.silence = Some(Silence { from, to });
    }

    /// After a reload, the driver counts errors from zero. Retired pages stay retired.
    pub fn driver_restarted(&mut self) {
        self.has_recovered();
        let Self { presence, waiting_since, retired_pages, standing, recent, relapses, hive_reset_announced, .. } =
            std::mem::take(self);
        *self = Self {
            presence,
            waiting_since,
            retired_pages,
            standing,
            recent,
            relapses,
            hive_reset_announced,
            ..Self::default()
        };
    }

    pub fn rebooted(&mut self) {
        self.driver_restarted();
        self.waiting_since = None;
        self.hive_reset_announced = None;
        self.recent.clear();
        for relapses in self.relapses.values_mut() {
            relapses.in_this_boot = false;
            relapses.is_excused = false;
        }
    }

    /// Whether the errors may be older than the last deliberate reset, which nothing can tell.
    pub fn has_undated_errors_and_reset(&self) -> bool {
        let are_undated = self.reported_error.is_none() && self.latest_error() == self.first_counted_at;
        are_undated && self.reset.is_some_and(|reset| reset.is_deliberate && reset.ended.is_some())
    }

    /// For `forget`. The driver goes on counting errors that a reset has ended, and they must not look new.
    pub fn only_cured_errors(self) -> Self {
        if self.cured_at.is_none() || self.latest_error() > self.cured_at {
            return Self::default();
        }
        Self {
            errors: self.errors,
            first_counted_at: self.first_counted_at,
            cured_at: self.cured_at,
            ..Self::default()
        }
    }

    /// Takes the time of a logged error. At a start, the counts may have been read before the log.
    fn date_error(&mut self, logged_at: f64) {
        let dated_before = self.reported_error.replace(logged_at);
        let Some(first) = self.first_counted_at.filter(|&first| logged_at <= first) else { return };
        for rise in self.errors.values_mut().flatten() {
            if rise.seen_at == first || Some(rise.seen_at) == dated_before {
                rise.seen_at = logged_at;
            }
        }
    }

    fn was_reset(&mut self, at: f64) {
        self.needs_reset_since.take_if(|since| *since <= at);
        self.last_reset = Some(at);
    }

    /// An error is often counted only after the reset that it caused.
    fn needs_reset_after(&mut self, earliest: f64) {
        if self.last_reset.is_none_or(|reset| reset <= earliest) {
            self.needs_reset_since = Some(earliest);
        }
    }

    fn follow_traits(&mut self, reading: &GpuReading) {
        let Traits { default_power_cap, power_cap, xgmi_speed, .. } = &mut self.traits;
        *default_power_cap = reading.limits.default_power_cap.or(*default_power_cap);
        *power_cap = reading.limits.power_cap.or(*power_cap);
        *xgmi_speed = reading.xgmi_speed;
    }

    /// Counts that cannot be read for the moment are kept as they were.
    fn count_errors_and_pages(&mut self, reading: &GpuReading, now: f64) {
        self.errors.retain(|block, rises| match reading.ecc.iter().find(|counts| counts.block == *block) {
            // A count that falls has started again.
            Some(counts) => rises.last().is_some_and(|before| counts.uncorrectable >= before.count),
            None => !reading.ecc_is_whole,
        });
        if !reading.ecc.is_empty() {
            self.first_counted_at.get_or_insert(now);
        }
        // A reset can come between an error and the next reading, so a rise takes the date of its line in the log.
        let last_rise = self.errors.values().flatten().map(|rise| rise.seen_at).reduce(f64::max);
        let is_uncounted = |logged: &f64| last_rise.is_none_or(|rise| logged - rise > LOG_LAG_SECONDS);
        let logged_at = self.reported_error.filter(is_uncounted);
        for counts in reading.ecc.iter().filter(|counts| counts.uncorrectable > 0).take(MOST_BLOCKS) {
            let rises = self.errors.entry(counts.block.clone()).or_default();
            if rises.last().is_none_or(|before| counts.uncorrectable > before.count) {
                rises.truncate(MOST_RISES - 1);
                rises.push(ErrorRise { seen_at: logged_at.unwrap_or(now), count: counts.uncorrectable });
                self.needs_reset_after(logged_at.unwrap_or(self.observed_at));
            }
        }
        if !reading.retired_pages.0.is_empty() {
            let count = |state| reading.retired_pages.get(state).unwrap_or(0.0) as u64;
            self.pending_pages = count("pending");
            self.retired_pages = count("reserved") + count("failed") + count("unknown");
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::model::EccCounts;

    const HOUR: Duration = Duration::from_secs(3600);

    #[test]
    fn if_resets_follow_them_exactly_the_errors_of_the_last_day_count_across_reloads_and_unreadable_polls() {
        let mut random = fastrand::Rng::with_seed(6);
        let settings = HealthLimits {
            max_uncorrectable: [("".into(), 2)].into(),
            error_age: Some(24 * HOUR),
            sustain: HOUR,
            ..HealthLimits::default()
        };
        let mut health = HealthHistory::default();
        let mut hours_of_errors = Vec::new();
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
            health.was_reset(now);
            let young = hours_of_errors.iter().filter(|&&then| hour - then < 24).count();
            assert_eq!(health.failing(&settings, &[], now).len(), usize::from(young > 2), "hour {hour}");
        }
    }
}
