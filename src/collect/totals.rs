//! Running totals of one GPU's accumulators, which never fall when the hardware's counts wrap or start again.

use std::time::{Duration, Instant};

use crate::model::{Accumulator, Counted, GpuReading, Scale, TableClock};

/// Every accumulator that wraps has 32 bits in the firmware, whatever width its table declares.
const WRAP: u64 = 1 << 32;
/// Allows for a table that was cached, and for a firmware cycle that is shorter than stated.
const SLACK_SECONDS: f64 = 1.0;
const SLACK_FACTOR: f64 = 2.0;
const MOST_EVENTS_PER_SECOND: f64 = 1e4;
/// The driver's clock also runs while the host is suspended, but a stamp this far ahead of ours is taken for garbage.
const LARGEST_CLOCK_GAP: Duration = Duration::from_secs(86_400);
/// Firmware that is this much younger than the boot has been restarted since.
const LONGEST_BOOT: Duration = Duration::from_secs(600);

#[derive(Default)]
pub struct Totals {
    /// Those of the last reading come first, in its order, which the next is likely to have too.
    series: Vec<Series>,
    /// How often the GPU has been seen asleep.
    naps: u64,
}

struct Series {
    key: (Counted, Option<u16>, &'static str),
    total: f64,
    last: Observation,
}

#[derive(Clone, Copy)]
struct Observation {
    count: u64,
    clock: TableClock,
    at: Instant,
    naps: u64,
}

impl Totals {
    pub fn update(&mut self, reading: &mut GpuReading, at: Instant) {
        self.naps += u64::from(reading.suspended == Some(true));
        // The driver stamps every table, so one of nothing but zeros is garbled.
        if reading.clock.since_boot == Some(Duration::ZERO) && reading.accumulators.iter().all(|each| each.count == 0) {
            reading.accumulators.clear();
        }
        for (place, accumulator) in reading.accumulators.iter_mut().enumerate() {
            let Accumulator { counted, part, count, scale, .. } = &*accumulator;
            let now = Observation { count: *count, clock: reading.clock, at, naps: self.naps };
            let key = (*counted, part.position.map(|position| position.index), part.name);
            let found = self.series.iter().skip(place).position(|series| series.key == key);
            let found = found.map(|further| place + further).unwrap_or_else(|| {
                self.series.push(Series { key, total: starting_total(accumulator, reading.clock), last: now });
                self.series.len() - 1
            });
            if found != place {
                self.series.swap(found, place);
            }
            let series = &mut self.series[place];
            // Most counts, such as those of errors, stand still.
            if now.count != series.last.count || now.clock.cycles < series.last.clock.cycles {
                series.total += increase(series.last, now, *scale);
            }
            series.last = now;
            accumulator.total = series.total;
        }
    }
}

/// The hardware's own figure, unless an earlier exporter may have served more. Prometheus would take the fall to
/// that figure for a restart from zero, and all of it for an increase.
fn starting_total(accumulator: &Accumulator, clock: TableClock) -> f64 {
    let ages = clock.since_boot.zip(clock.since_firmware_start);
    let was_reset = ages.is_some_and(|(boot, firmware)| boot.saturating_sub(firmware) > LONGEST_BOOT);
    match accumulator.scale {
        Scale::Events => accumulator.total,
        Scale::Amount { wraps: false, .. } if !was_reset => accumulator.total,
        _ => 0.0,
    }
}

fn increase(before: Observation, now: Observation, scale: Scale) -> f64 {
    let by_driver = before.clock.since_boot.zip(now.clock.since_boot).and_then(|(before, now)| now.checked_sub(before));
    let by_us = now.at - before.at;
    let by_driver = by_driver.filter(|&elapsed| !elapsed.is_zero() && elapsed < by_us + LARGEST_CLOCK_GAP);
    let elapsed = by_driver.unwrap_or(by_us).as_secs_f64();
    let most = |per_second: f64| per_second * (elapsed + SLACK_SECONDS) * SLACK_FACTOR;
    // A long sleep would make any fall look like a wrap.
    let stayed_awake = before.naps == now.naps;

    let cycles = before.clock.cycles.zip(now.clock.cycles);
    let cycles = cycles.map(|(before, now)| rise(before, now, most(1.0 / Scale::CYCLE_SECONDS), stayed_awake));
    if by_driver.is_some() && cycles.flatten().is_some_and(|cycles| cycles as f64 > most(1.0 / Scale::CYCLE_SECONDS)) {
        return 0.0; // No firmware runs that fast: this table or the last was wrong.
    }
    let (most_counts, wraps) = match scale {
        Scale::Time { per_cycle } => (most(per_cycle / Scale::CYCLE_SECONDS), true),
        Scale::Amount { step, most_per_second, wraps } => (most(most_per_second / step), wraps),
        Scale::Events => (most(MOST_EVENTS_PER_SECOND), true),
    };
    // After a reset, a count may already have passed its old value. One that is too large for that went on counting.
    let was_reset = cycles == Some(None);
    let fits_since_reset = now.count as f64 <= most_counts;
    let counts = match rise(before.count, now.count, most_counts, wraps && stayed_awake && !was_reset) {
        _ if was_reset && fits_since_reset && !matches!(scale, Scale::Events) => now.count,
        Some(counts) => counts,
        None if fits_since_reset => now.count,
        None => 0,
    };

    match (scale, cycles.flatten()) {
        (Scale::Time { .. }, Some(0)) => 0.0,
        (Scale::Time { per_cycle }, Some(cycles)) => (counts as f64 / per_cycle / cycles as f64).min(1.0) * elapsed,
        // No GPU counts that fast: this count or the last was wrong.
        _ if counts as f64 > most_counts => 0.0,
        _ => counts as f64 * scale.step(),
    }
}

/// `None` if the count started again. A fall is a wrap only if the rise that it implies fits the time that has passed.
fn rise(before: u64, now: u64, most: f64, may_wrap: bool) -> Option<u64> {
    let wrapped = || WRAP.checked_sub(before).map(|rest| rest + now).filter(|&rise| may_wrap && rise as f64 <= most);
    now.checked_sub(before).or_else(wrapped)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Part;

    const BUSY: Scale = Scale::Time { per_cycle: 100.0 };
    const MILLIJOULES: Scale = Scale::Amount { step: 1e-3, most_per_second: 5e3, wraps: true };
    const JOULES: Scale = Scale::Amount { step: 1.0, most_per_second: 5e3, wraps: false };

    fn observe(totals: &mut Totals, scale: Scale, count: u64, clock: TableClock) -> f64 {
        let accumulators = vec![Accumulator::new(Counted::Busy, Part::default(), count, scale)];
        let mut reading = GpuReading { accumulators, clock, ..GpuReading::default() };
        totals.update(&mut reading, Instant::now());
        reading.accumulators[0].total
    }

    fn at(seconds: u64, cycles: Option<u64>) -> TableClock {
        TableClock {
            since_boot: Some(Duration::from_secs(seconds) + Duration::from_nanos(1)),
            since_firmware_start: None,
            cycles,
        }
    }

    #[test]
    fn months_of_wraps_and_resets_add_up_to_the_true_busy_time() {
        let mut random = fastrand::Rng::with_seed(3);
        let (mut totals, mut seconds, mut cycles, mut count, mut truth) =
            (Totals::default(), 0, WRAP - 9_000_000, 0, 0.0);
        observe(&mut totals, BUSY, count, at(seconds, Some(cycles)));
        for step in 1..20_000 {
            let (elapsed, percent) = (random.u64(1..600), random.u64(..=100));
            if step % 3000 == 0 {
                (cycles, count) = (0, 0);
            }
            (seconds, cycles, count) = (seconds + elapsed, cycles + elapsed * 1000, count + elapsed * 1000 * percent);
            truth += (elapsed * percent) as f64 / 100.0;
            let total = observe(&mut totals, BUSY, count % WRAP, at(seconds, Some(cycles % WRAP)));
            assert!((total - truth).abs() < 1e-3, "step {step}: {total} is not {truth}");
        }
    }

    #[test]
    fn the_cycle_counter_sets_the_length_of_a_cycle() {
        let mut totals = Totals::default();
        observe(&mut totals, BUSY, 700, at(10, Some(50)));
        assert_eq!(observe(&mut totals, BUSY, 700 + 8000 * 25, at(20, Some(8050))), 2.5);
    }

    #[test]
    fn no_sequence_of_counts_makes_a_total_fall() {
        let mut random = fastrand::Rng::with_seed(4);
        for scale in [BUSY, MILLIJOULES, JOULES, Scale::Events] {
            let (mut totals, mut before) = (Totals::default(), 0.0);
            for _ in 0..2000 {
                let [count, seconds, cycles] = [0; 3].map(|_| random.u64(..) >> random.u32(..64));
                let total = observe(&mut totals, scale, count, at(seconds, Some(cycles)));
                assert!(total >= before && total.is_finite());
                before = total;
            }
        }
    }

    #[test]
    fn one_wrong_count_adds_no_lifetime() {
        for wrong in [1, 1 << 40] {
            let mut totals = Totals::default();
            let counts = [(10, 4_000_000), (11, wrong), (12, 4_001_000), (13, 4_001_500)];
            let [.., last] = counts.map(|(seconds, count)| observe(&mut totals, JOULES, count, at(seconds, None)));
            assert!((4_000_500.0..=4_001_500.0).contains(&last), "{last}");
        }
    }

    #[test]
    fn a_fall_across_a_sleep_is_no_wrap() {
        let mut totals = Totals::default();
        observe(&mut totals, MILLIJOULES, 3_000_000_000, at(0, None));
        totals.update(&mut GpuReading { suspended: Some(true), ..GpuReading::default() }, Instant::now());
        assert_eq!(observe(&mut totals, MILLIJOULES, 20_000, at(7200, None)), 20.0);
    }

    #[test]
    fn a_total_starts_at_the_hardware_figure_only_if_no_earlier_exporter_can_have_passed_it() {
        let firmware =
            |seconds| TableClock { since_firmware_start: Some(Duration::from_secs(seconds)), ..at(9000, None) };
        assert_eq!(observe(&mut Totals::default(), JOULES, 500, firmware(8900)), 500.0);
        assert_eq!(observe(&mut Totals::default(), JOULES, 500, firmware(100)), 0.0);
        assert_eq!(observe(&mut Totals::default(), MILLIJOULES, 500, firmware(8900)), 0.0);
    }
}
