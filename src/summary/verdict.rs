//! From the GPUs' verdicts to the node's.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};

use super::gpu::GpuState;
use crate::{
    config::Settings,
    model::{Action, Check, Gpu, Group, Readings, Verdict},
};

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NodeVerdict {
    Fit,
    Unfit,
    Unknown,
}

pub struct Judgement {
    pub verdict: NodeVerdict,
    pub headline: String,
    pub has_warnings: bool,
}

/// The gravest is last.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Grade {
    Fit,
    Warning,
    Unknown,
    Unfit,
}

/// A known problem outweighs any doubt, and any doubt outweighs good health.
pub fn judge(readings: &Readings, settings: &Settings) -> Judgement {
    let gpus = &readings.gpus;
    let worst = gpus.iter().min_by_key(|gpu| Reverse((grade(gpu), action(gpu), is_to_blame(gpu))));
    let never_seen = readings.gpus_never_seen();
    let outweighs_shortfall = |gpu: &Gpu| never_seen == 0 || action(gpu) != Some(Action::Wait);
    let (verdict, headline) =
        if let Some(gpu) = worst.filter(|gpu| grade(gpu) == Grade::Unfit && outweighs_shortfall(gpu)) {
            (NodeVerdict::Unfit, about(gpu, gpus))
        } else if never_seen > 0 && settings.groups.has(Group::Health) {
            let expected = never_seen + gpus.len();
            (NodeVerdict::Unfit, format!("{never_seen} of {expected} expected GPUs missing: reboot"))
        } else if let Some(obstacle) = obstacle(readings, settings) {
            (NodeVerdict::Unknown, obstacle)
        } else {
            match worst.map(|gpu| (gpu, grade(gpu))) {
                Some((gpu, Grade::Unknown)) => (NodeVerdict::Unknown, about(gpu, gpus)),
                Some((gpu, Grade::Warning)) => (NodeVerdict::Fit, about(gpu, gpus)),
                Some(_) => (NodeVerdict::Fit, format!("{0} of {0} GPUs are fit for work", gpus.len())),
                None => (NodeVerdict::Unknown, "no GPU".into()),
            }
        };
    Judgement { verdict, headline, has_warnings: gpus.iter().any(|gpu| grade(gpu) == Grade::Warning) }
}

/// Why the node cannot be called fit, whatever its GPUs say.
fn obstacle(readings: &Readings, settings: &Settings) -> Option<String> {
    if !settings.groups.has(Group::Health) {
        Some("the exporter judges nothing, since --metrics leaves out health".into())
    } else if !readings.has_listed_gpus() {
        Some("the list of GPUs could not be read".into())
    } else if readings.lacks_history {
        Some("the node's history could not be read".into())
    } else if readings.has_lost_history {
        Some("the node's history was damaged".into())
    } else if let Some(address) = readings.unidentified.first() {
        Some(format!("the device at {address} does not say whether it is a GPU"))
    } else {
        readings.why_no_gpus.as_ref().map(ToString::to_string)
    }
}

fn about(gpu: &Gpu, all: &[Gpu]) -> String {
    let first_symptom = gpu.health.iter().flat_map(Verdict::symptoms).next();
    let trouble = match (first_symptom, action(gpu)) {
        (Some(symptom), Some(action)) => format!("{}: {}", symptom.check, action.name()),
        _ if lacks_ecc(gpu) && GpuState::of(gpu).answers() => "does not give its ECC counts: watch".into(),
        _ => "does not answer: watch".into(),
    };
    let others = match all.iter().filter(|other| grade(other) == grade(gpu)).count() - 1 {
        0 => String::new(),
        count => format!(" (and {count} more)"),
    };
    format!("GPU {} ({}) {trouble}{others}", gpu.number, gpu.address)
}

fn grade(gpu: &Gpu) -> Grade {
    match &gpu.health {
        None => Grade::Unknown,
        Some(verdict) if !verdict.is_fit() => Grade::Unfit,
        Some(verdict) if !verdict.warnings.is_empty() => Grade::Warning,
        // A reset leaves the verdict as it was.
        Some(_) if gpu.is_resetting => Grade::Fit,
        Some(_) if !GpuState::of(gpu).answers() => Grade::Warning,
        Some(_) if lacks_ecc(gpu) => Grade::Warning,
        Some(_) => Grade::Fit,
    }
}

fn lacks_ecc(gpu: &Gpu) -> bool {
    gpu.reading.as_ref().is_some_and(|reading| reading.lacks_ecc)
}

fn action(gpu: &Gpu) -> Option<Action> {
    gpu.health.as_ref()?.action
}

fn is_to_blame(gpu: &Gpu) -> bool {
    let symptoms = gpu.health.iter().flat_map(Verdict::symptoms);
    symptoms.filter_map(|symptom| Check::named(&symptom.check)).any(Check::blames_gpu)
}
