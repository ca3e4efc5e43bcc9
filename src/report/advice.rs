//! What a workload's figures tell its owner.

use serde::Serialize;

use super::words::percent;
use crate::model::{Cause, EventCounts, EventKind};

const UNUSED: f64 = 0.001;
const LOW_USE: f64 = 0.25;
const FULL_MEMORY: f64 = 0.95;
const MUCH_THROTTLING: f64 = 0.05;
/// A shorter run is mostly its start-up.
const LEAST_SECONDS_TO_JUDGE: f64 = 60.0;

/// Of one GPU or partition, or of all together. Then the memory is that of the fullest.
#[derive(Default, Serialize)]
pub struct Figures {
    pub held_seconds: f64,
    pub gpu_seconds: f64,
    pub energy_joules: Option<f64>,
    pub busy_ratio: Option<f64>,
    pub memory_peak_bytes: Option<u64>,
    pub memory_pool: Option<&'static str>,
    pub memory_size_bytes: Option<u64>,
    pub power_throttled_seconds: Option<f64>,
    pub thermal_throttled_seconds: Option<f64>,
    pub events: EventCounts,
}

pub fn of(total: &Figures, gpus: &[&Figures]) -> Vec<String> {
    // One GPU that stops leaves the job's others waiting too.
    let mut advice = if total.events.keys().any(|kind| kind.stops_gpu()) {
        vec!["A GPU stopped under it. The time after that counts as not busy, and says nothing of the program.".into()]
    } else {
        on_use(total, gpus)
    };
    let hottest =
        gpus.iter().filter_map(|gpu| Some(gpu.thermal_throttled_seconds? / gpu.held_seconds)).fold(0.0, f64::max);
    if hottest > MUCH_THROTTLING {
        advice.push(format!("Heat slowed a GPU for {} of the time. Tell the site's operators.", percent(hottest)));
    }
    let of_event = |kind: &EventKind| {
        let row = kind.row();
        let cure = if row.cause == Cause::Hardware {
            "The job is not at fault. Tell the site's operators."
        } else {
            row.advice
        };
        format!("{}: {} {cure}", kind.name(), row.meaning)
    };
    advice.extend(total.events.keys().map(of_event));
    advice
}

fn on_use(total: &Figures, gpus: &[&Figures]) -> Vec<String> {
    let (unused, used): (Vec<&Figures>, Vec<_>) = gpus.iter().partition(|gpu| is_unused(gpu));
    let mut advice = Vec::new();
    advice.extend(match (unused.len(), gpus.len()) {
        (0, _) => None,
        (1, 1) => Some("The GPU was never used. Check that the program was built for ROCm and finds it.".into()),
        (idle, all) if idle == all => Some(format!(
            "{idle} of {all} GPUs were never used. Check that the program was built for ROCm and finds them."
        )),
        (1, all) => Some(format!("1 of {all} GPUs was never used. Ask for fewer, or start a process for each.")),
        (idle, all) => {
            Some(format!("{idle} of {all} GPUs were never used. Ask for fewer, or start a process for each."))
        }
    });
    let judged: Vec<_> = used.into_iter().filter(|gpu| gpu.held_seconds >= LEAST_SECONDS_TO_JUDGE).collect();
    let ratios: Vec<_> = judged.iter().filter_map(|gpu| gpu.busy_ratio).collect();
    let mean = ratios.iter().sum::<f64>() / ratios.len() as f64;
    if mean < LOW_USE {
        let cure = "Look at data loading, or work that waits for the CPU.";
        advice.push(format!("The GPUs that it used were busy only {} of the time. {cure}", percent(mean)));
    }
    match total.memory_peak_bytes.zip(total.memory_size_bytes).map(|(peak, size)| peak as f64 / size as f64) {
        Some(share) if share > FULL_MEMORY => {
            advice.push(format!("It filled {} of a GPU's memory, so a larger input may not fit.", percent(share)));
        }
        Some(share) if share < LOW_USE && judged.len() > 1 => {
            advice.push(format!(
                "It used at most {} of each GPU's memory. Try larger batches, or fewer GPUs.",
                percent(share)
            ));
        }
        _ => {}
    }
    advice
}

/// A GPU that waited with a model in its memory was used, though poorly.
fn is_unused(gpu: &Figures) -> bool {
    gpu.busy_ratio.is_some_and(|ratio| ratio < UNUSED) && gpu.memory_peak_bytes < Some(1 << 30)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_time_after_a_gpu_has_stopped_is_not_blamed_on_the_program() {
        let mut figures = Figures { held_seconds: 600.0, busy_ratio: Some(0.06), ..Figures::default() };
        assert!(of(&figures, &[&figures])[0].contains("data loading"));
        figures.events.insert(EventKind::Unresponsive, 1);
        let advice = of(&figures, &[&figures]).join(" ");
        assert!(advice.contains("stopped answering") && !advice.contains("data loading"), "{advice}");
    }
}
