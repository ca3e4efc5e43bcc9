//! The settings of the health checks.

use std::{collections::BTreeMap, time::Duration};

use serde::{Deserialize, Deserializer};

use super::{kind, values::parsed_by};
use crate::model::{CHECKS, HealthLimits, Text, words};

#[derive(Deserialize)]
#[serde(remote = "HealthLimits", rename_all = "kebab-case")]
pub struct HealthSettings {
    #[serde(deserialize_with = "limits_by_block")]
    max_uncorrectable: BTreeMap<Text, u64>,
    error_age: Option<Duration>,
    max_pending_pages: u64,
    max_retired_pages: u64,
    temperature_margin: u64,
    sustain: Duration,
    #[serde(skip)]
    patience: Option<Duration>,
    wait_limit: Duration,
    expected_gpus: usize,
    #[serde(deserialize_with = "check_names")]
    ignore: Vec<Text>,
}

fn limits_by_block<'de, D: Deserializer<'de>>(from: D) -> Result<BTreeMap<Text, u64>, D::Error> {
    parsed_by(from, |text| {
        let limit = |word: &str| {
            let (block, most) = word.split_once('=').unwrap_or(("", word));
            kind::number(most, 0, u32::MAX.into()).map(|most| (block.to_lowercase().into(), most))
        };
        words(&text.split('=').map(str::trim).collect::<Vec<_>>().join("=")).map(limit).collect()
    })
}

fn check_names<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<Text>, D::Error> {
    parsed_by(from, |text| {
        let names: Vec<_> = CHECKS.iter().map(|check| check.name).collect();
        words(text).map(|word| kind::choose(word, &names).map(Text::from)).collect()
    })
}
