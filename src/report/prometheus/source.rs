//! The labels that tell where a stored series came from.

use std::collections::{BTreeMap, BTreeSet};

use super::client::Labels;
use crate::model::Text;

/// Pushed data has the node under one of the last two.
pub const NAME_LABELS: [&str; 3] = ["instance", "service_instance_id", "host_name"];
/// These tell no place: the exporter's own, and those that an account's labels can replace.
const OTHER_LABELS: [&str; 8] =
    ["__name__", "job", "version", "simulated", "namespace", "pod", "container", "partition"];

/// One name under which series have reached the server.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Source {
    pub name: Text,
    /// The label `job`.
    pub route: Option<Text>,
    /// The values of the labels that tell nodes of one name apart, such as `cluster`.
    pub place: Text,
}

#[derive(Clone)]
pub struct SourceLabels {
    of_place: BTreeSet<Text>,
}

impl Default for SourceLabels {
    fn default() -> Self {
        Self { of_place: ["cluster".into()].into() }
    }
}

impl SourceLabels {
    /// Adds the labels in which `exporters`, which are series of `amd_exporter_build_info`, differ within one source.
    pub fn widened(&self, exporters: &[Labels]) -> Self {
        let mut of_place = self.of_place.clone();
        let mut first_values = BTreeMap::new();
        for labels in exporters {
            for (name, value) in labels.iter().filter(|(name, _)| !OTHER_LABELS.contains(&name.as_str())) {
                let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
                if *first_values.entry((self.source(labels), name)).or_insert(value) != value && is_plain {
                    of_place.insert(name.clone());
                }
            }
        }
        Self { of_place }
    }

    pub fn source(&self, labels: &Labels) -> Source {
        let name = NAME_LABELS.iter().find_map(|name| labels.get(*name)).cloned().unwrap_or_default();
        let place: Vec<_> = self.of_place.iter().filter_map(|name| Some(labels.get(name)?.as_str())).collect();
        Source { name, route: labels.get("job").cloned(), place: place.join("/").into() }
    }

    /// For a query's `by`.
    pub fn list(&self) -> String {
        let all: Vec<_> = self.of_place.iter().map(Text::as_str).chain(["job"]).chain(NAME_LABELS).collect();
        all.join(", ")
    }
}

impl Source {
    /// Without a scrape's port.
    pub fn host(&self) -> &str {
        let with_port = self.name.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok());
        with_port.map_or(&self.name, |(host, _)| host)
    }
}
