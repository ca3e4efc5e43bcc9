//! The settings of the health checks.

use std::{collections::BTreeMap, time::Duration};

use strum::VariantArray;

use super::{layers::Layers, table, values};
use crate::model::{Check, Text, words};

const YEAR: Duration = Duration::from_secs(31_557_600);

#[derive(Clone, Default)]
pub struct HealthSettings {
    /// For all blocks together, other than those in `max_uncorrectable_in`.
    pub max_uncorrectable: usize,
    pub max_uncorrectable_in: BTreeMap<Text, usize>,
    /// `None` is for ever.
    pub error_age: Option<Duration>,
    pub max_pending_pages: usize,
    pub max_retired_pages: usize,
    pub temperature_margin: usize,
    pub sustain: Duration,
    pub ignored: Vec<Check>,
}

pub fn load(layers: &Layers) -> anyhow::Result<HealthSettings> {
    let count = |setting| layers.get(setting, |text| values::number(text, 0..=u32::MAX as usize));
    let time = |text: &str| values::duration(text, values::SHORTEST_TIMEOUT..=YEAR);
    let age = |text: &str| {
        (!text.eq_ignore_ascii_case("never")).then(|| time(text).map_err(|why| why + ", or never")).transpose()
    };
    let checks: Vec<_> = Check::VARIANTS.iter().map(|&check| (check.name(), check)).collect();
    let mut max_uncorrectable_in = layers.get(&table::HEALTH_MAX_UNCORRECTABLE, limits)?;
    Ok(HealthSettings {
        max_uncorrectable: max_uncorrectable_in.remove("").unwrap_or(0),
        max_uncorrectable_in,
        error_age: layers.get(&table::HEALTH_ERROR_AGE, age)?,
        max_pending_pages: count(&table::HEALTH_MAX_PENDING_PAGES)?,
        max_retired_pages: count(&table::HEALTH_MAX_RETIRED_PAGES)?,
        temperature_margin: layers.get(&table::HEALTH_TEMPERATURE_MARGIN, |text| values::number(text, 0..=100))?,
        sustain: layers.get(&table::HEALTH_SUSTAIN, time)?,
        ignored: layers
            .get(&table::HEALTH_IGNORE, |text| words(text).map(|word| values::choose(word, &checks)).collect())?,
    })
}

/// By block. A bare number has the empty name.
fn limits(text: &str) -> Result<BTreeMap<Text, usize>, String> {
    let limit = |word: &str| {
        let (block, most) = word.split_once('=').unwrap_or(("", word));
        Ok((block.to_lowercase().into(), values::number(most, 0..=u32::MAX as usize)?))
    };
    words(&Vec::from_iter(text.split('=').map(str::trim)).join("=")).map(limit).collect()
}
