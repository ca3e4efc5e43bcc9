//! The settings of hardware counters.

use std::{path::PathBuf, time::Duration};

use super::{layers::Layers, table, values};
use crate::{
    model::{DimensionKind, LabelNames, words},
    source::counters::selection::Selection,
};

/// The demo has no job to disturb, and should be seen to move.
const DEMO_INTERVAL: Duration = Duration::from_secs(1);
const DEMO_WINDOW: Duration = Duration::from_millis(20);
const MOST_SERIES: usize = 1_000_000;

#[derive(Clone)]
pub struct CounterSettings {
    pub selection: Selection,
    pub dimensions: KeptDimensions,
    pub max_series: usize,
    pub interval: Duration,
    pub window: Duration,
    pub timeout: Duration,
    pub library: Option<PathBuf>,
}

/// `None` is all, those that a later SDK may add included.
#[derive(Clone, Debug, PartialEq)]
pub struct KeptDimensions(Option<Vec<DimensionKind>>);

impl KeptDimensions {
    pub fn has(&self, kind: DimensionKind) -> bool {
        self.0.as_ref().is_none_or(|kinds| kinds.contains(&kind))
    }
}

pub fn load(layers: &Layers, names: LabelNames, is_demo: bool) -> anyhow::Result<CounterSettings> {
    let time = |setting, shortest, longest, of_demo: Option<Duration>| {
        let range = Duration::from_millis(shortest)..=Duration::from_secs(longest);
        let of_demo = of_demo.filter(|_| is_demo && layers.origin(setting).is_none());
        layers.get(setting, |text| of_demo.map_or_else(|| values::duration(text, range), Ok))
    };
    Ok(CounterSettings {
        selection: layers.get(&table::COUNTERS, str::parse)?,
        dimensions: layers.get(&table::COUNTERS_DIMENSIONS, |text| dimensions(text, names))?,
        max_series: layers.get(&table::COUNTERS_MAX_SERIES, |text| values::number(text, 1..=MOST_SERIES))?,
        interval: time(&table::COUNTERS_INTERVAL, 100, 3600, Some(DEMO_INTERVAL))?,
        window: time(&table::COUNTERS_WINDOW, 1, 10, Some(DEMO_WINDOW))?,
        timeout: time(&table::COUNTERS_TIMEOUT, 100, 600, None)?,
        library: layers.get(&table::COUNTERS_LIBRARY, values::optional_path)?,
    })
}

/// Each may be spelled as its label is, or as the SDK spells it.
fn dimensions(text: &str, names: LabelNames) -> Result<KeptDimensions, String> {
    let (mut kinds, mut all) = (Vec::new(), false);
    for word in words(text) {
        let name = word.to_lowercase();
        let spellings = [names, LabelNames::DEFAULT, LabelNames::OF_SDK];
        let is_named = |kind: &DimensionKind| {
            spellings.iter().any(|names| names.of(*kind).eq_ignore_ascii_case(name.trim_start_matches("dimension_")))
        };
        match DimensionKind::OF_COUNTERS.into_iter().find(is_named) {
            Some(kind) => kinds.push(kind),
            None if name == "all" => all = true,
            // Partitions are counted at different times, so they are never folded.
            None if name == "none" || name == "partition" => {}
            None => {
                let choices = DimensionKind::OF_COUNTERS.map(|kind| names.of(kind)).join(", ");
                return Err(format!("unknown dimension {word:?}; choose from all, none, {choices}"));
            }
        }
    }
    Ok(KeptDimensions((!all).then_some(kinds)))
}
