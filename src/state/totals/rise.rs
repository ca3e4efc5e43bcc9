//! How much a count has risen between two readings: telling a wrap from a reset, and both from a wrong count.

use serde::{Deserialize, Serialize};

use crate::model::{Scale, TableClock};

/// The driver may answer from a table that it fetched a moment ago.
const SLACK_SECONDS: f64 = 1.0;
/// A card can overshoot its cap, and a firmware cycle can be shorter than stated.
const TOLERANCE: f64 = 2.0;
/// A replayed table's stamp runs ahead of our clock. One that is ahead by more than this is garbage.
const LARGEST_CLOCK_LEAD: f64 = 365.0 * 86_400.0;
/// How far a table may have lagged behind, and how much time's worth of counts a dip may take back.
const LONGEST_LAG_SECONDS: f64 = 300.0;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Observation {
    pub count: u64,
    pub clock: TableClock,
    /// Seconds since boot, by our clock.
    pub at: f64,
}

/// What is known to have happened between two observations.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Gap {
    #[default]
    None,
    MaybeReset,
    Reboot,
}

/// After a reboot, only the time since then is known.
pub fn elapsed(before: &Observation, now: &Observation, gap: Gap) -> f64 {
    let start = if gap == Gap::Reboot { (Some(0.0), 0.0) } else { (before.clock.driver, before.at) };
    let by_driver = now.clock.driver.zip(start.0).map(|(now, start)| now - start);
    let by_us = (now.at - start.1).max(0.0);
    by_driver.filter(|&elapsed| elapsed > 0.0 && elapsed < by_us + LARGEST_CLOCK_LEAD).unwrap_or(by_us)
}

/// A count that has not moved is from a stale table. The exception is a count of time on a GPU that runs and is idle.
pub fn is_stale(before: &Observation, now: &Observation, scale: Scale) -> bool {
    let has_run = now.clock.firmware != before.clock.firmware || now.clock.cycles != before.clock.cycles;
    now.count == before.count && !(has_run && matches!(scale, Scale::Time { .. }))
}

pub fn is_small_dip(before: &Observation, now: &Observation, scale: Scale) -> bool {
    let fall = before.count.checked_sub(now.count);
    fall.is_some_and(|fall| fall as f64 * scale.step() <= scale.most_per_second() * LONGEST_LAG_SECONDS)
}

/// In base units. `None` if the two counts cannot both be right.
pub fn between(before: &Observation, now: &Observation, scale: Scale, gap: Gap) -> Option<f64> {
    let elapsed = elapsed(before, now, gap);
    let firmware = firmware_between(&before.clock, &now.clock, elapsed, gap)?;
    let lag = if let Firmware::Ran { lag, .. } = firmware { lag } else { 0.0 };
    let most = scale.most_per_second() * (elapsed + lag + SLACK_SECONDS) / scale.step();
    let risen = now.count.checked_sub(before.count).filter(|&rise| rise as f64 <= most * TOLERANCE);

    // Taking a fall for a wrap or a reset is a guess, so the rise that it implies gets no tolerance.
    let most_if_guessed = if matches!(scale, Scale::Time { .. }) { most * TOLERANCE } else { most };
    let fits = |counts: &u64| *counts as f64 <= most_if_guessed;
    let wrapped = wrapped(before.count, now.count, scale.wraps_at()).filter(fits);
    let since_reset = Some(now.count).filter(fits);
    let counts = match firmware {
        // PCIe's counts can outlast a reset.
        Firmware::Restarted if matches!(scale, Scale::Events) => risen.or(since_reset),
        Firmware::Restarted => since_reset.or(risen),
        Firmware::Ran { .. } => risen.or(wrapped),
        // A long sleep would make any fall look like a wrap.
        Firmware::Unknown => risen.or(wrapped.filter(|_| gap == Gap::None)).or(since_reset),
    }? as f64;

    Some(match (scale, firmware) {
        (Scale::Time { .. }, Firmware::Ran { cycles: Some(0), .. }) => 0.0,
        (Scale::Time { per_cycle }, Firmware::Ran { cycles: Some(cycles), .. }) => {
            (counts / per_cycle / cycles as f64).min(1.0) * elapsed
        }
        (Scale::Time { .. }, _) => (counts * scale.step()).min(elapsed + lag),
        _ => counts * scale.step(),
    })
}

#[derive(Clone, Copy)]
enum Firmware {
    /// `lag` is how many seconds old the earlier table already was.
    Ran {
        cycles: Option<u64>,
        lag: f64,
    },
    Restarted,
    /// The table has no clock of the firmware's.
    Unknown,
}

/// `None` if its clocks did what no firmware can.
fn firmware_between(before: &TableClock, now: &TableClock, elapsed: f64, gap: Gap) -> Option<Firmware> {
    let ages = before.firmware.zip(now.firmware).filter(|(before, now)| before != now);
    // Firmware that is younger than the gap has started in it, even if its clock has passed the old value again.
    if gap == Gap::Reboot
        || ages.is_some_and(|(before, now)| now < elapsed || now < before && now <= elapsed + SLACK_SECONDS)
    {
        return Some(Firmware::Restarted);
    }
    let ran = ages.map(|(before, now)| now - before);
    if ran.is_some_and(|ran| !(0.0..elapsed * TOLERANCE + LONGEST_LAG_SECONDS).contains(&ran)) {
        return None;
    }
    let lag = ran.map_or(0.0, |ran| (ran - elapsed).clamp(0.0, LONGEST_LAG_SECONDS));
    let Some((before, now)) = before.cycles.zip(now.cycles) else {
        return Some(ran.map_or(Firmware::Unknown, |_| Firmware::Ran { cycles: None, lag }));
    };
    let fits = |&cycles: &u64| cycles as f64 * Scale::CYCLE_SECONDS <= (elapsed + lag + SLACK_SECONDS) * TOLERANCE;
    match now.checked_sub(before).or(wrapped(before, now, Some(Scale::WRAP))).filter(fits) {
        Some(cycles) => Some(Firmware::Ran { cycles: Some(cycles), lag }),
        None => fits(&now).then_some(Firmware::Restarted),
    }
}

/// The rise that a fall implies if it is a wrap.
fn wrapped(before: u64, now: u64, wraps_at: Option<u64>) -> Option<u64> {
    wraps_at?.checked_sub(before).filter(|_| now < before).map(|rest| rest + now)
}
