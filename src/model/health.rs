//! The health checks, one row each, and the limits and history that they judge by.

use std::{collections::BTreeMap, time::Duration};

use serde::{Deserialize, Serialize};

use super::{GpuReading, NarrowLink, Text};

#[derive(Clone, Default)]
pub struct HealthLimits {
    /// By block. The empty name stands for all other blocks together.
    pub max_uncorrectable: BTreeMap<Text, u64>,
    /// `None` is for ever.
    pub error_age: Option<Duration>,
    pub max_pending_pages: u64,
    pub max_retired_pages: u64,
    pub temperature_margin: u64,
    pub sustain: Duration,
    pub expected_gpus: usize,
    pub ignore: Vec<Text>,
}

/// What is remembered of one GPU's health. It is part of the state file. Times are seconds since boot.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct HealthHistory {
    pub presence: Presence,
    pub has_answered: bool,
    pub had_live_values: bool,
    /// For each block, when its count of uncorrectable errors was first seen at each value.
    pub errors: BTreeMap<Text, Vec<(f64, u64)>>,
    pub pending_pages: u64,
    pub retired_pages: u64,
    pub narrow_under_load_since: Option<f64>,
    /// The first and the latest time of a spell in which it gave no answer.
    pub silence: Option<(f64, f64)>,
    /// What the checks of [`Judge::Reading`] found in the last one.
    pub of_last_reading: Vec<Problem>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Presence {
    /// amdgpu has it.
    #[default]
    Bound,
    /// It is on the bus, and amdgpu has not been seen to have it in this boot.
    NoDriver,
    LostDriver,
    LeftBus,
    /// Another driver has it, or it was unplugged while the exporter was stopped. It is not shown, and not missed.
    Released,
}

/// A check that fails, and what was seen, for people.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Problem {
    pub check: Text,
    pub seen: String,
}

pub struct Check {
    pub name: &'static str,
    /// For the reference.
    pub fails_when: &'static str,
    pub remedy: &'static str,
    pub judge: Judge,
}

/// Each returns what was seen, if the check fails.
pub enum Judge {
    /// Runs on each reading, and its result stands until the next.
    Reading(fn(&GpuReading, &Evidence) -> Option<String>),
    /// Runs at each scrape, even while the GPU does not answer.
    History(fn(&Evidence) -> Option<String>),
}

pub struct Evidence<'a> {
    pub history: &'a HealthHistory,
    pub limits: &'a HealthLimits,
    pub now: f64,
}

pub const CHECKS: &[Check] = &[
    Check {
        name: "ecc_uncorrectable",
        fails_when: "there are uncorrectable ECC errors, in any block, that are not yet old",
        remedy: "drain the GPU, and see dmesg",
        judge: Judge::History(recent_errors),
    },
    Check {
        name: "pending_pages",
        fails_when: "memory pages wait to be retired",
        remedy: "end the jobs that hold its memory, or reset the GPU",
        judge: Judge::History(|of| {
            over("pages pending retirement", of.history.pending_pages, of.limits.max_pending_pages)
        }),
    },
    Check {
        name: "retired_pages",
        fails_when: "too many pages are retired, counting those that the driver calls failed",
        remedy: "plan to replace the GPU",
        judge: Judge::History(|of| over("retired pages", of.history.retired_pages, of.limits.max_retired_pages)),
    },
    Check {
        name: "pcie_width",
        fails_when: "the link between card and slot has fewer lanes than the card and every port above it can do",
        remedy: "reseat the card, and check its riser",
        judge: Judge::Reading(narrow_link),
    },
    Check {
        name: "xgmi_link",
        fails_when: "an XGMI link is down, except on a virtual function",
        remedy: "reboot the node, and see dmesg if the link stays down",
        judge: Judge::Reading(links_down),
    },
    Check {
        name: "temperature",
        fails_when: "a sensor is at its critical limit",
        remedy: "check its cooling",
        judge: Judge::Reading(too_hot),
    },
    Check {
        name: "unresponsive",
        fails_when: "a read has hung, or every poll has lacked all live readings, for a sustained time",
        remedy: "see dmesg, and reset the GPU or reboot",
        judge: Judge::History(|of| {
            let (first, latest) = of.history.silence.filter(|_| of.history.presence == Presence::Bound)?;
            let time = humantime::format_duration(of.limits.sustain);
            (latest - first >= of.limits.sustain.as_secs_f64()).then(|| format!("it has not answered for {time}"))
        }),
    },
    Check {
        name: "vanished",
        fails_when: "the driver no longer has the GPU, as also during a reload, or the GPU has left the PCI bus",
        remedy: "see dmesg; if it was removed on purpose, run `amd-exporter forget` with its address",
        judge: Judge::History(|of| match of.history.presence {
            Presence::LostDriver => Some("the driver no longer has it".into()),
            Presence::LeftBus => Some("it has left the PCI bus".into()),
            _ => None,
        }),
    },
    Check {
        name: "no_driver",
        fails_when: "the GPU is on the PCI bus, and no driver has taken it",
        remedy: "load amdgpu, and see dmesg for why it does not take the GPU",
        judge: Judge::History(|of| {
            (of.history.presence == Presence::NoDriver).then(|| "no driver has taken it".into())
        }),
    },
];

fn over(what: &str, count: u64, most: u64) -> Option<String> {
    (count > most).then(|| format!("{what}: {count}, over the limit of {most}"))
}

fn recent_errors(Evidence { history, limits, now }: &Evidence) -> Option<String> {
    const WHAT: &str = "uncorrectable ECC errors";
    let is_old = |&&(seen, _): &&(f64, u64)| limits.error_age.is_some_and(|age| now - seen >= age.as_secs_f64());
    let count = |rise: Option<&(f64, u64)>| rise.map_or(0, |&(_, count)| count);
    let mut in_other_blocks = 0_u64;
    for (block, rises) in &history.errors {
        let recent = count(rises.last()).saturating_sub(count(rises.iter().rfind(is_old)));
        match limits.max_uncorrectable.get(block) {
            Some(&most) if recent > most => return over(WHAT, recent, most),
            Some(_) => {}
            None => in_other_blocks = in_other_blocks.saturating_add(recent),
        }
    }
    over(WHAT, in_other_blocks, limits.max_uncorrectable.get("").copied().unwrap_or(0))
}

fn narrow_link(reading: &GpuReading, of: &Evidence) -> Option<String> {
    let NarrowLink { lanes, expected, normal_when_idle } = reading.narrow_link?;
    (!normal_when_idle || of.now - of.history.narrow_under_load_since? >= of.limits.sustain.as_secs_f64())
        .then(|| format!("the PCIe link is x{lanes} where it could be x{expected}"))
}

fn links_down(reading: &GpuReading, _: &Evidence) -> Option<String> {
    let down: Vec<_> = reading.xgmi_up.iter().filter(|(_, up)| !up).map(|(link, _)| link.index.to_string()).collect();
    (!down.is_empty()).then(|| format!("XGMI links down: {}", down.join(", ")))
}

fn too_hot(reading: &GpuReading, of: &Evidence) -> Option<String> {
    let margin = of.limits.temperature_margin as f64;
    reading.temperatures.0.iter().filter(|(sensor, _)| sensor.position.is_none()).find_map(|(sensor, celsius)| {
        let limit = reading.limits.critical_temperatures.get(sensor.name).filter(|limit| *celsius >= limit - margin)?;
        Some(format!("{} is at {celsius} °C, and its critical limit is {limit} °C", sensor.name))
    })
}
