//! The settings of the health checks.

use std::{collections::BTreeMap, time::Duration};

use serde::{Deserialize, Deserializer};
use strum::VariantArray;

use super::{kind, values::parsed_by};
use crate::model::{Check, Text, words};

#[derive(Clone, Default, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct HealthSettings {
    /// By block. The empty name stands for all other blocks together.
    #[serde(deserialize_with = "limits_by_block")]
    pub max_uncorrectable: BTreeMap<Text, u64>,
    /// `None` is for ever.
    pub error_age: Option<Duration>,
    pub max_pending_pages: usize,
    pub max_retired_pages: usize,
    pub temperature_margin: usize,
    pub sustain: Duration,
    #[serde(deserialize_with = "check_names")]
    pub ignore: Vec<Text>,
}

fn limits_by_block<'de, D: Deserializer<'de>>(from: D) -> Result<BTreeMap<Text, u64>, D::Error> {
    parsed_by(from, |text| {
        let limit = |word: &str| {
            let (block, most) = word.split_once('=').unwrap_or(("", word));
            kind::number(most, 0, u32::MAX.into()).map(|most| (block.to_lowercase().into(), most))
        };
        words(&Vec::from_iter(text.split('=').map(str::trim)).join("=")).map(limit).collect()
    })
}

fn check_names<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<Text>, D::Error> {
    parsed_by(from, |text| {
        let names = Vec::from_iter(Check::VARIANTS.iter().map(|check| check.name()));
        words(text).map(|word| kind::choose(word, &names).map(Text::from)).collect()
    })
}
