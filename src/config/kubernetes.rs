//! The settings of the optional use of the API server.

use serde::{Deserialize, Deserializer};

use super::values::parsed_by;
use crate::model::{Text, metric_label, words};

/// Each label can multiply what a query on pods reads.
const MOST_LABELS: usize = 20;

#[derive(Clone, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct KubernetesSettings {
    pods: bool,
    #[serde(deserialize_with = "label_keys")]
    pub pod_labels: Vec<Text>,
    #[serde(deserialize_with = "label_keys")]
    pub group_labels: Vec<Text>,
    pub node_condition: bool,
    pub events: bool,
}

impl KubernetesSettings {
    /// An Event needs its pod's uid.
    pub fn watches_pods(&self) -> bool {
        self.pods || self.events
    }

    pub fn is_on(&self) -> bool {
        self.watches_pods() || self.node_condition
    }
}

fn label_keys<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<Text>, D::Error> {
    parsed_by(from, parse_label_keys)
}

fn parse_label_keys(text: &str) -> Result<Vec<Text>, String> {
    let mut keys = Vec::<Text>::new();
    for key in words(text) {
        if !key.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c)) {
            return Err(format!("{key:?} is no label's key; give keys such as team or app.kubernetes.io/name"));
        }
        match keys.iter().find(|known| metric_label(known) == metric_label(key)) {
            Some(known) if known.eq_ignore_ascii_case(key) => {}
            Some(known) => return Err(format!("{known} and {key} would both be {}", metric_label(key))),
            None if keys.len() == MOST_LABELS => return Err(format!("give at most {MOST_LABELS} labels")),
            None => keys.push(key.into()),
        }
    }
    Ok(keys)
}
