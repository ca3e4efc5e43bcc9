//! The settings of this layer, and DME's config.json, which ranks below every setting of our own.

use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail, ensure};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::{
    layers::Layers,
    table::{self, Setting},
    values,
};
use crate::{
    catalogue::dme::{
        Dme,
        fields::{ECC_BLOCKS, FIELDS, Field, OWN_LABELS},
        labels::{self, Labels},
    },
    host::file,
    model::{DeviceChoice, Label, Text, words},
};

const FILE_LIMIT: usize = 1 << 20;
const DEFAULT_PORT: u16 = 5000;
const DEFAULT_WINDOW_MICROSECONDS: u32 = 1000;
const MOST_CUSTOM_LABELS: usize = 10;
const SOCKET: &str = "var/lib/amd-metrics-exporter/amdgpu_device_metrics_exporter_grpc.socket";

pub struct DmeSettings {
    pub serves_native: bool,
    pub serves_dme: bool,
    pub layer: Dme,
    has_socket: bool,
    socket: Option<PathBuf>,
}

impl DmeSettings {
    pub fn socket(&self, root: &Path) -> Option<PathBuf> {
        self.socket.clone().or_else(|| self.has_socket.then(|| root.join(SOCKET)))
    }
}

/// Comes before the other settings are read, to some of which the file gives a default.
pub fn load(layers: &mut Layers) -> anyhow::Result<DmeSettings> {
    let named = ["DS_NODE_NAME", "NODE_NAME"].iter().find_map(|name| layers.variable(name).map(Text::from));
    let hostname = named.unwrap_or_else(|| rustix::system::uname().nodename().to_string_lossy().into());
    let mut layer = Dme {
        fields: Vec::new(),
        labels: Labels { hostname, optional: labels::OPTIONAL.iter().collect(), cluster: None, custom: Vec::new() },
        selector: DeviceChoice::All,
        window_seconds: f64::from(DEFAULT_WINDOW_MICROSECONDS) / 1e6,
        history: Default::default(),
    };
    let mut wanted = Vec::new();
    if let Some(path) = layers.get(&table::DME_CONFIG, values::optional_path)? {
        let context = format!("--dme.config {}", path.display());
        let json = read(&path).context(context.clone())?;
        wanted = File { json, path, layers }.apply(&mut layer).context(context)?;
    }
    let (serves_native, serves_dme) = layers.get(&table::NAMES, names)?;
    let prefix = layers.get(&table::DME_PREFIX, prefix)?;
    if serves_dme {
        let is_wanted = |field: &&Field| wanted.is_empty() || wanted.contains(&field.name);
        let named = |field: &'static Field| (&*format!("{prefix}{}", field.name).leak(), field);
        layer.fields = FIELDS.iter().filter(is_wanted).map(named).collect();
    }
    let has_socket = layers.get(&table::DME_HEALTH, |text| values::choose(text, values::SWITCHES))?;
    let socket = layers.get(&table::DME_HEALTH_SOCKET, values::optional_path)?;
    Ok(DmeSettings { serves_native, serves_dme, layer, has_socket, socket })
}

fn names(text: &str) -> Result<(bool, bool), String> {
    let is_dme = words(text).map(|word| values::choose(word, &[("native", false), ("dme", true)]));
    let is_dme = is_dme.collect::<Result<Vec<_>, _>>()?;
    Ok((!is_dme.contains(&true) || is_dme.contains(&false), is_dme.contains(&true)))
}

fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && text.len() <= 64
        && text.bytes().all(|c| c.is_ascii_alphanumeric() || c == b'_')
}

fn prefix(text: &str) -> Result<String, String> {
    match text {
        _ if text.eq_ignore_ascii_case("none") => Ok(String::new()),
        _ if is_name(text) => Ok(text.into()),
        _ => Err(format!(
            "{text:?} is no prefix; write none, or up to 64 letters, digits and underscores, no digit first"
        )),
    }
}

fn read(path: &Path) -> anyhow::Result<Map<String, Value>> {
    let text = String::from_utf8(file::read(path, FILE_LIMIT)?).map_err(|_| anyhow!("it is not UTF-8 text"))?;
    Ok(serde_json::from_str(text.trim_start_matches('\u{feff}'))?)
}

/// Each key is taken out as it is used, so that those left are the ones to warn of.
struct File<'a> {
    json: Map<String, Value>,
    path: PathBuf,
    layers: &'a mut Layers,
}

impl File<'_> {
    /// Returns the chosen fields, or none for all.
    fn apply(mut self, layer: &mut Dme) -> anyhow::Result<Vec<Text>> {
        self.imply(&table::NAMES, "the file", "dme");
        let port = self.take("ServerPort")?.filter(|&port| port > 0).unwrap_or(DEFAULT_PORT);
        self.imply(&table::LISTEN_ADDRESS, "ServerPort", format!(":{port}"));
        let key = "CommonConfig.MetricsFieldPrefix";
        if let Some(prefix) = self.take::<String>(key)? {
            if !prefix.is_empty() && !is_name(prefix.trim()) {
                self.warn(format!("{key} {prefix:?} is no valid prefix, so there is none"));
            }
            self.imply(&table::DME_PREFIX, key, if is_name(prefix.trim()) { &prefix } else { "none" });
        }
        let key = "CommonConfig.HealthService.Enable";
        if let Some(is_on) = self.take::<bool>(key)? {
            self.imply(&table::DME_HEALTH, key, is_on);
        }
        if let Some(selector) = self.take::<String>("GPUConfig.Selector")? {
            layer.selector = selector.parse().map_err(|why| anyhow!("GPUConfig.Selector: {why}"))?;
        }
        let microseconds = self.take::<u32>("GPUConfig.ProfilerConfig.SamplingInterval")?;
        layer.window_seconds =
            f64::from(microseconds.filter(|&time| time > 0).unwrap_or(DEFAULT_WINDOW_MICROSECONDS)) / 1e6;
        self.profiler(&layer.labels.hostname)?;
        self.thresholds()?;
        self.labels(&mut layer.labels)?;
        let fields = self.list("GPUConfig.Fields", |name| FIELDS.iter().any(|field| field.name == name))?;
        for key in left_in("", &self.json) {
            self.warn(format!("ignoring {key}"));
        }
        Ok(fields)
    }

    fn profiler(&mut self, hostname: &str) -> anyhow::Result<()> {
        let key = "GPUConfig.ProfilerMetrics";
        let switches = self.take::<std::collections::HashMap<String, Option<bool>>>(key)?.unwrap_or_default();
        if [hostname, "all"].iter().find_map(|&name| switches.get(name)) == Some(&Some(true)) {
            self.imply(&table::COUNTERS, key, "default");
        }
        Ok(())
    }

    fn thresholds(&mut self) -> anyhow::Result<()> {
        let (table, mut limits) = ("GPUConfig.HealthThresholds", Vec::new());
        for (name, block) in ECC_BLOCKS {
            let most = self.take::<u32>(&format!("{table}.GPU_ECC_UNCORRECT_{}", name.to_uppercase()))?;
            limits.extend(most.map(|most| format!("{block}={most}")));
        }
        self.imply(&table::HEALTH_MAX_UNCORRECTABLE, table, limits.join(","));
        Ok(())
    }

    fn labels(&mut self, chosen: &mut Labels) -> anyhow::Result<()> {
        let rows = labels::ALWAYS.iter().chain(labels::OPTIONAL).map(|&(name, _)| name);
        let known = Vec::from_iter(rows.chain([labels::HOSTNAME, labels::CLUSTER, labels::UUID]));
        let wanted = self.list("GPUConfig.Labels", |name| known.contains(&name))?;
        chosen.optional.retain(|(name, _)| wanted.is_empty() || wanted.iter().any(|wanted| wanted == name));

        let key = "GPUConfig.CustomLabels";
        let custom = self.take::<std::collections::BTreeMap<String, Option<String>>>(key)?.unwrap_or_default();
        ensure!(
            custom.len() <= MOST_CUSTOM_LABELS,
            "{key} has {}, over the limit of {MOST_CUSTOM_LABELS}",
            custom.len()
        );
        for (written, value) in custom {
            let (name, value) = (written.trim().to_lowercase(), value.unwrap_or_default());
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
        let written = Vec::from_iter(self.take::<Vec<Option<String>>>(key)?.into_iter().flatten().flatten());
        let lower = |name: &String| Text::from(name.trim().to_lowercase());
        let unserved = Vec::from_iter(written.iter().filter(|name| !is_served(&lower(name))).map(String::as_str));
        if !unserved.is_empty() {
            self.warn(format!("ignoring these of {key}, which are not served: {}", unserved.join(", ")));
        }
        Ok(written.iter().map(lower).collect())
    }

    /// `key` is a path with dots. As in DME, letter case does not matter.
    fn take<T: DeserializeOwned>(&mut self, key: &str) -> anyhow::Result<Option<T>> {
        let (mut object, mut parts) = (&mut self.json, key.split('.').peekable());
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

    fn imply(&mut self, setting: &'static Setting, key: &str, value: impl ToString) {
        self.layers.add_weakest(setting, value.to_string(), format!("{key} in {}", self.path.display()));
    }

    fn warn(&mut self, text: String) {
        self.layers.warn(format!("{}: {text}", self.path.display()));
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
