//! The limits and the history by which a GPU's health is judged, and the verdict.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use serde::{Deserialize, Serialize};
use serde_tuple::Serialize_tuple;

use super::{EventKind, FadingCount, Phase, Reset, Text};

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
    /// How long a GPU may be silent, frozen or cut off from a peer. It is `sustain`, except in `check`, which cannot
    /// wait that long.
    pub patience: Option<Duration>,
    /// How long a phase may pass before it becomes a person's job.
    pub wait_limit: Duration,
    pub expected_gpus: usize,
    pub ignore: Vec<Text>,
}

/// What is remembered of one GPU's health. It is part of the state file. Times are seconds since boot.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct HealthHistory {
    pub presence: Presence,
    /// As last worked out.
    #[serde(skip)]
    pub phase: Phase,
    /// When the GPU was first seen in a passing phase, until it is seen running or gone.
    pub waiting_since: Option<f64>,
    /// The driver has logged that it lets go of the GPU, and has not started it since.
    pub was_let_go: bool,
    /// When its probe announced a reset of the hive.
    pub hive_reset_announced: Option<f64>,
    /// The last one that it began or took part in.
    pub reset: Option<Reset>,
    pub has_answered: bool,
    pub had_live_values: bool,
    pub observed_at: f64,
    /// The uncorrectable errors of each block.
    pub errors: BTreeMap<Text, Vec<ErrorRise>>,
    /// When the log or a CPER record last told of one. It counts only where the GPU's files show none.
    pub reported_error: Option<f64>,
    /// When this process first read the counts. The errors that it found then have no date but the log's.
    #[serde(skip)]
    pub first_counted_at: Option<f64>,
    /// The earliest time at which the last of them can have happened, until a reset has followed it.
    pub needs_reset_since: Option<f64>,
    pub last_reset: Option<f64>,
    /// When a deliberate reset ended the uncorrectable errors that were known by then.
    pub cured_at: Option<f64>,
    /// When a fatal error stopped the GPU's hive.
    pub fatal_at: Option<f64>,
    pub pending_pages: u64,
    pub retired_pages: u64,
    /// The events whose harm has not been seen to end, each with its detail.
    pub standing: BTreeMap<EventKind, Text>,
    /// Those of `standing` whose evidence does not blame the hardware.
    pub without_blame: BTreeSet<EventKind>,
    pub recent: BTreeMap<Tally, FadingCount>,
    pub silence: Option<Silence>,
    /// What the checks of readings found in the last one.
    pub of_last_reading: Vec<Symptom>,
    /// For each check that waits to see whether something lasts, when that began.
    pub since: BTreeMap<Text, f64>,
    /// For each problem, the boots in which the GPU has had it.
    pub relapses: BTreeMap<Text, Relapses>,
    pub traits: Traits,
    /// Bytes that no process accounts for, on an idle GPU.
    #[serde(skip)]
    pub unowned_vram: Option<f64>,
    /// What is wrong with the ports of its RDMA cards.
    #[serde(skip)]
    pub of_nics: BTreeMap<EventKind, Text>,
}

/// A count that fades, kept with the time at which it had that value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Tally {
    Replays,
    CorrectedErrors,
    DeferredErrors,
    CorrectedPcieErrors,
    UncorrectedPcieErrors,
    Resets,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Relapses {
    pub boots: u8,
    pub in_this_boot: bool,
    /// In this boot another GPU's trouble explains it, so the boot does not count.
    #[serde(default)]
    pub is_excused: bool,
    pub last_unix_seconds: f64,
}

/// What ought to be alike in a node's GPUs of one model.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Traits {
    pub device_id: Option<u16>,
    /// It tells boards of one chip apart.
    pub default_power_cap: Option<f64>,
    pub power_cap: Option<f64>,
    pub xgmi_speed: Option<f64>,
    pub firmware: Option<Text>,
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

/// The gravest is last.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::IntoStaticStr, strum::EnumString,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Action {
    Watch,
    /// The GPU is unfit for now, and needs nobody.
    Wait,
    Reset,
    Reboot,
    Inspect,
    Replace,
}

/// A check that fails, and what was seen, for people.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Symptom {
    pub check: Text,
    pub seen: String,
}

/// In each list, the symptom that calls for the gravest action is first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Verdict {
    /// Any one makes the GPU unfit for work.
    pub problems: Vec<Symptom>,
    pub warnings: Vec<Symptom>,
    pub action: Option<Action>,
    /// The one thing to do about all of `problems`, for people.
    #[serde(skip)]
    pub next_step: Option<&'static str>,
}

/// Whether a kernel's line on bad pages, such as `Saved bad pages 1 reaches threshold value 0`, gives a limit of 0.
pub fn has_no_page_limit(line: &str) -> bool {
    line.rsplit([' ', ':']).next() == Some("0")
}

impl Verdict {
    pub fn is_fit(&self) -> bool {
        self.problems.is_empty()
    }

    pub fn symptoms(&self) -> impl Iterator<Item = &Symptom> {
        self.problems.iter().chain(&self.warnings)
    }
}

impl Action {
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// For an action that is not its check's own.
    pub fn advice(self) -> &'static str {
        match self {
            Self::Watch => "watch whether it goes on",
            Self::Wait => "wait, since this needs nobody unless it lasts for --health.wait-limit",
            Self::Reset => "drain the node, and reset the GPU",
            Self::Reboot => "drain the node, and reboot it",
            Self::Inspect => "check the GPU's cooling, seating and cables",
            Self::Replace => "replace the GPU",
        }
    }
}

impl HealthLimits {
    pub fn patience(&self) -> Duration {
        self.patience.unwrap_or(self.sustain)
    }
}

impl HealthHistory {
    /// Whether the log has told of a failure that no waiting will mend.
    pub fn has_logged_failure(&self) -> bool {
        use EventKind::*;
        [InitFailed, ResetFailed, RecoveryDisabled, DeviceLost].iter().any(|kind| self.standing.contains_key(kind))
    }

    /// When the last uncorrectable error was first seen.
    pub fn latest_error(&self) -> Option<f64> {
        let in_files = self.errors.values().flatten().map(|rise| rise.seen_at);
        in_files.chain(self.reported_error).reduce(f64::max)
    }

    /// Whether an uncorrectable error has come within `age` after a deliberate reset had ended an earlier one.
    pub fn has_error_soon_after_cure(&self, age: Option<Duration>) -> bool {
        let (Some(cured), Some(error)) = (self.cured_at, self.latest_error()) else { return false };
        error > cured && age.is_some_and(|age| error - cured < age.as_secs_f64())
    }

    pub fn recent(&self, tally: Tally, now: f64) -> f64 {
        self.recent.get(&tally).map_or(0.0, |count| count.at(now, tally.half_life_seconds()))
    }
}

impl Tally {
    pub fn half_life_seconds(self) -> f64 {
        match self {
            Self::Replays => 60.0,
            Self::CorrectedErrors | Self::CorrectedPcieErrors => 3600.0,
            Self::DeferredErrors | Self::UncorrectedPcieErrors | Self::Resets => 86_400.0,
        }
    }
}

/// A count of errors, and when it was first seen at that value.
#[derive(Clone, Copy, Debug, PartialEq, Serialize_tuple, Deserialize)]
pub struct ErrorRise {
    pub seen_at: f64,
    pub count: u64,
}

/// A spell in which a GPU gave no answer.
#[derive(Clone, Copy, Debug, PartialEq, Serialize_tuple, Deserialize)]
pub struct Silence {
    pub from: f64,
    pub to: f64,
}

impl Silence {
    pub fn is_as_long_as(self, time: Duration) -> bool {
        self.to - self.from >= time.as_secs_f64()
    }
}
