//! Where amd-smi and the driver's files disagree, on a GPU whose readings move between any two polls.

use std::{collections::BTreeMap, time::Duration};

use super::report::{Report, Verdict};
use crate::{
    catalogue,
    command::Started,
    config::Settings,
    model::{Backend, Readings},
};

/// Polls that are closer share their readings.
pub const BETWEEN_POLLS: Duration = Duration::from_millis(60);
const ROUNDS: usize = 5;
const TOLERANCE: f64 = 0.02;
const SHOWN: usize = 20;

/// By name and labels.
type Series = BTreeMap<String, f64>;

/// A series disagrees if, in every round, the library's value is outside those of the files just before and after.
pub async fn compare(files: &Started, library: &Started, report: &mut Report) {
    let settings = files.settings();
    let mut lasting: Option<BTreeMap<String, String>> = None;
    let mut compared = String::new();
    for _ in 0..ROUNDS {
        tokio::time::sleep(BETWEEN_POLLS).await;
        let before = files.poll().await;
        let mut between = library.poll().await;
        tokio::time::sleep(BETWEEN_POLLS).await;
        let after = files.poll().await;

        report.add_faults("amd-smi", &between.faults);
        let gpus = between.gpus.len();
        between.gpus.retain(|gpu| gpu.backend == Backend::Amdsmi && gpu.is_up());
        let served: Vec<_> = between.gpus.iter().map(|gpu| gpu.number).collect();
        let [before, between, after] = [before, between, after].map(|readings| series(readings, &served, settings));
        if between.is_empty() {
            continue;
        }
        compared = format!("{} series, of {} of {gpus} GPUs", between.len(), served.len());
        let mut found = disagreements(&before, &between, &after);
        found.retain(|name, _| lasting.as_ref().is_none_or(|lasting| lasting.contains_key(name)));
        lasting = Some(found);
    }

    let Some(lasting) = lasting else {
        return report.add(Verdict::Note, "back ends", "not compared, since amd-smi serves no GPU");
    };
    if lasting.is_empty() {
        report.add(Verdict::Ok, "back ends", format!("amd-smi and the driver's files agree on {compared}"));
    }
    for (name, values) in lasting.iter().take(SHOWN) {
        report.add(Verdict::Problem, "back ends", format!("{name}: {values}"));
    }
    if lasting.len() > SHOWN {
        report.add(Verdict::Note, "back ends", format!("{} more series disagree", lasting.len() - SHOWN));
    }
    if !lasting.is_empty() {
        report.advise(
            "back ends",
            "check these against `amd-smi metric`, choose the --backend that is right, and report it",
        );
    }
}

fn series(mut readings: Readings, devices: &[u16], settings: &Settings) -> Series {
    readings.gpus.retain(|gpu| devices.contains(&gpu.number));
    // The name of the back end is the one thing that ought to differ.
    for gpu in &mut readings.gpus {
        gpu.backend = Backend::Sysfs;
    }
    let snapshot = catalogue::snapshot(&readings, settings.groups, settings.labels.names);
    let mut series = Series::new();
    for family in &snapshot.families {
        for sample in &family.samples {
            let Some(device) = snapshot.device_of(sample) else { continue };
            let labels = family.labels_of(sample).iter().map(|label| format!(",{}={:?}", label.name, label.text()));
            let name = format!("{}{{device=\"{}\"{}}}", family.name, device.number, labels.collect::<String>());
            series.insert(name, sample.value);
        }
    }
    series
}

fn disagreements(before: &Series, library: &Series, after: &Series) -> BTreeMap<String, String> {
    let disagreement = |name: &String| {
        let [before, value, after] = [before, library, after].map(|series| series.get(name).copied());
        let agrees = match (before, value, after) {
            (Some(before), Some(value), Some(after)) => {
                let slack = value.abs() * TOLERANCE;
                (before.min(after) - slack..=before.max(after) + slack).contains(&value)
            }
            _ => [before, after].iter().any(|known| known.is_some() == value.is_some()),
        };
        let [value, after] = [value, after].map(|value| value.map_or("nothing".into(), |value| value.to_string()));
        (!agrees).then(|| (name.clone(), format!("amd-smi gives {value}, the driver's files {after}")))
    };
    library.keys().chain(after.keys()).filter_map(disagreement).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reading_that_moves_or_appears_between_polls_is_no_disagreement() {
        let disagrees = |values: [Option<f64>; 3]| {
            let [before, library, after] =
                values.map(|value| Series::from_iter(value.map(|value| ("x".into(), value))));
            !disagreements(&before, &library, &after).is_empty()
        };
        assert!(!disagrees([Some(300.0), Some(200.0), Some(100.0)]));
        assert!(!disagrees([Some(100.0), Some(101.0), Some(100.0)]));
        assert!(!disagrees([None, Some(5.0), Some(5.0)]));
        assert!(disagrees([Some(100.0), Some(110.0), Some(100.0)]));
        assert!(disagrees([Some(5.0), None, Some(5.0)]));
        assert!(disagrees([None, Some(5.0), None]));
    }
}
