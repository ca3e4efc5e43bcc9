//! The settings of this layer, and DME's config.json, which ranks below every setting of our own.

use std::{
    collections::{BTreeMap, HashMap},
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, anyhow, bail, ensure};
use serde::{Deserialize, Deserializer, de::DeserializeOwned};
use serde_json::{Map, Value};

use super::{
    layers::Layer,
    values::{Names, parsed_by},
};
use crate::{
    catalogue::dme::{
        Dme,
        fields::{ECC_BLOCKS, FIELDS, Field, OWN_LABELS},
        labels::{self, Labels},
        rdma,
    },
    host::file,
    model::{Label, Text},
};

const FILE_LIMIT: usize = 1 << 20;
const DEFAULT_PORT: u16 = 5000;
const DEFAULT_WINDOW_MICROSECONDS: u32 = 1000;
const MOST_CUSTOM_LABELS: usize = 10;

#[derive(Clone, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct DmeSettings {
    #[serde(deserialize_with = "prefix")]
    prefix: String,
    pub(super) health: bool,
    pub(super) health_socket: Option<PathBuf>,
    #[serde(skip)]
    pub table: Arc<Dme>,
}

impl DmeSettings {
    pub(super) fn complete(&mut self, Chosen { mut table, fields, .. }: Chosen, names: Names) {
        let is_wanted = |field: &&Field| names.dme && (fields.is_empty() || fields.contains(&field.name));
        let named = |field: &'static Field| (&*format!("{}{}", self.prefix, field.name).leak(), field);
        table.fields = FIELDS.iter().filter(is_wanted).map(named).collect();
        let with_prefix = |(name, file)| (&*format!("{}{name}", self.prefix).leak(), file);
        table.rdma = rdma::names().filter(|_| names.dme).map(with_prefix).collect();
        self.table = Arc::new(table);
    }
}

/// What a config.json chooses.
#[derive(Default)]
pub struct Chosen {
    /// Those of our own that it implies.
    pub settings: Layer,
    table: Dme,
    /// Empty for all.
    fields: Vec<Text>,
}

pub fn read(path: Option<PathBuf>, hostname: Text, warnings: &mut Vec<String>) -> anyhow::Result<Chosen> {
    let labels = Labels { hostname, optional: labels::OPTIONAL.iter().collect(), cluster: None, custom: Vec::new() };
    let table = Dme { labels, window_seconds: f64::from(DEFAULT_WINDOW_MICROSECONDS) / 1e6, ..Dme::default() };
    let Some(path) = path else { return Ok(Chosen { table, ..Chosen::default() }) };
    let context = format!("--dme.config {}", path.display());
    let json = read_json(&path).context(context.clone())?;
    File { json, path, settings: Layer::default(), warnings }.apply(table).context(context)
}

fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && text.len() <= 64
        && text.bytes().all(|c| c.is_ascii_alphanumeric() || c == b'_')
}

fn prefix<'de, D: Deserializer<'de>>(from: D) -> Result<String, D::Error> {
    parsed_by(from, |text| match text {
        _ if text.eq_ignore_ascii_case("none") => Ok(String::new()),
        _ if is_name(text) => Ok(text.into()),
        _ => Err(format!(
            "{text:?} is no prefix; write none, or up to 64 letters, digits and underscores, no digit first"
        )),
    })
}

fn read_json(path: &Path) -> anyhow::Result<Map<String, Value>> {
    let text = String::from_utf8(file::read(path, FILE_LIMIT)?).map_err(|_| anyhow!("it is not UTF-8 text"))?;
    Ok(serde_json::from_str(text.trim_start_matches('\u{feff}'))?)
}

/// Each key is taken out as it is used, so that those left are the ones to warn of.
struct File<'a> {
    json: Map<String, Value>,
    path: PathBuf,
    settings: Layer,
    warnings: &'a mut Vec<String>,
}

impl File<'_> {
    fn apply(mut self, mut table: Dme) -> anyhow::Result<Chosen> {
        self.imply("names", "the file", "dme")?;
        let port = self.take("ServerPort")?.filter(|&port| port > 0).unwrap_or(DEFAULT_PORT);
        self.imply("web.listen-address", "ServerPort", format!(":{port}"))?;
        let key = "CommonConfig.MetricsFieldPrefix";
        if let Some(prefix) = self.take::<String>(key)? {
            if !prefix.is_empty() && !is_name(prefix.trim()) {
                self.warn(format!("{key} {prefix:?} is no valid prefix, so there is none"));
            }
            self.imply("dme.prefix", key, if is_name(prefix.trim()) { &prefix } else { "none" })?;
        }
        let key = "CommonConfig.HealthService.Enable";
        if let Some(is_on) = self.take::<bool>(key)? {
            self.imply("dme.health", key, is_on)?;
        }
        if let Some(selector) = self.take::<String>("GPUConfig.Selector")? {
            table.selector = selector.parse().map_err(|why| anyhow!("GPUConfig.Selector: {why}"))?;
        }
        let microseconds = self.take::<u32>("GPUConfig.ProfilerConfig.SamplingInterval")?;
        table.window_seconds =
            f64::from(microseconds.filter(|&time| time > 0).unwrap_or(DEFAULT_WINDOW_MICROSECONDS)) / 1e6;
        self.profiler(&table.labels.hostname)?;
        self.thresholds()?;
        self.labels(&mut table.labels)?;
        let fields = self.list("GPUConfig.Fields", |name| FIELDS.iter().any(|field| field.name == name))?;
        for key in left_in("", &self.json) {
            self.warn(format!("ignoring {key}"));
        }
        Ok(Chosen { settings: self.settings, table, fields })
    }

    fn profiler(&mut self, hostname: &str) -> anyhow::Result<()> {
        let key = "GPUConfig.ProfilerMetrics";
        let switches = self.take::<HashMap<String, Option<bool>>>(key)?.unwrap_or_default();
        if [hostname, "all"].iter().find_map(|&name| switches.get(name)) == Some(&Some(true)) {
            self.imply("counters", key, "default")?;
        }
        Ok(())
    }

    fn thresholds(&mut self) -> anyhow::Result<()> {
        let table = "GPUConfig.HealthThresholds";
        let mut limits = Vec::new();
        for (name, block) in ECC_BLOCKS {
            let most = self.take::<u32>(&format!("{table}.GPU_ECC_UNCORRECT_{}", name.to_uppercase()))?;
            limits.extend(most.map(|most| format!("{block}={most}")));
        }
        self.imply("health.max-uncorrectable", table, limits.join(","))?;
        Ok(())
    }

    fn labels(&mut self, chosen: &mut Labels) -> anyhow::Result<()> {
        let rows = labels::ALWAYS.iter().chain(labels::OPTIONAL).map(|&(name, _)| name);
        let known: Vec<_> = rows.chain([labels::HOSTNAME, labels::CLUSTER, labels::UUID]).collect();
        let wanted = self.list("GPUConfig.Labels", |name| known.contains(&name))?;
        chosen.optional.retain(|(name, _)| wanted.is_empty() || wanted.iter().any(|wanted| wanted == name));

        let key = "GPUConfig.CustomLabels";
        let custom = self.take::<BTreeMap<String, Option<String>>>(key)?.unwrap_or_default();
        ensure!(
            custom.len() <= MOST_CUSTOM_LABELS,
            "{key} has {}, over the limit of {MOST_CUSTOM_LABELS}",
            custom.len()
        );
        for (written, value) in custom {
            let name = written.trim().to_lowercase();
            let value = value.unwrap_or_default();
            let own = known.iter().chain(OWN_LABELS).chain(&["simulated"]).copied();
            if name == labels::CLUSTER {
                chosen.cluster = (!value.is_empty()).then(|| value.into());
            } else if own.chain(chosen.custom.iter().map(|label| label.name)).any(|taken| taken == name) {
                self.warn(format!("ignoring {key}.{written}, since that label is taken"));
            } else if !is_name(&name) || name.starts_with("__") {
                self.warn(format!("ignoring {key}.{written}, which is no label name"));
            } else {
                chosen.custom.push(Label::new(name.leak(), value));
            }
        }
        Ok(())
    }

    /// In lower case.
    fn list(&mut self, key: &str, is_served: impl Fn(&str) -> bool) -> anyhow::Result<Vec<Text>> {
        let written: Vec<_> = self.take::<Vec<Option<String>>>(key)?.into_iter().flatten().flatten().collect();
        let lower = |name: &String| Text::from(name.trim().to_lowercase());
        let unserved: Vec<_> = written.iter().filter(|name| !is_served(&lower(name))).map(String::as_str).collect();
        if !unserved.is_empty() {
            self.warn(format!("ignoring these of {key}, which are not served: {}", unserved.join(", ")));
        }
        Ok(written.iter().map(lower).collect())
    }

    /// `key` is a path with dots. As in DME, letter case does not matter.
    fn take<T: DeserializeOwned>(&mut self, key: &str) -> anyhow::Result<Option<T>> {
        let mut object = &mut self.json;
        let mut parts = key.split('.').peekable();
        while let Some(part) = parts.next() {
            let Some(name) = object.keys().find(|name| name.eq_ignore_ascii_case(part)).cloned() else { break };
            if parts.peek().is_none() || object[&name].is_null() {
                return serde_json::from_value(object.remove(&name).unwrap_or_default()).context(key.to_owned());
            }
            let Some(Value::Object(inner)) = object.get_mut(&name) else { bail!("{name} must be an object") };
            object = inner;
        }
        Ok(None)
    }

    fn imply(&mut self, name: &str, key: &str, value: impl ToString) -> anyhow::Result<()> {
        self.settings.set(name, &value.to_string(), format!("{key} in {}", self.path.display()))
    }

    fn warn(&mut self, text: String) {
        self.warnings.push(format!("{}: {text}", self.path.display()));
    }
}

/// An object of which we use no key is named as a whole.
fn left_in(path: &str, object: &Map<String, Value>) -> Vec<String> {
    const OPENED: [&str; 5] = ["CommonConfig", "HealthService", "GPUConfig", "HealthThresholds", "ProfilerConfig"];
    let left = |(name, value): (&String, &Value)| match value {
        Value::Object(inner) if OPENED.iter().any(|opened| opened.eq_ignore_ascii_case(name)) => {
            left_in(&format!("{path}{name}."), inner)
        }
        _ => vec![format!("{path}{name}")],
    };
    object.iter().flat_map(left).collect()
}
