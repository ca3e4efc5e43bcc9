//! The places that a setting can come from. Each is a layer of one Figment, and can name itself in an error.

use std::{collections::BTreeMap, ffi::OsString, path::Path};

use anyhow::{Context, anyhow, bail, ensure};
use figment::{
    Figment, Metadata, Profile, Provider,
    providers::{Format, Serialized, Toml},
    value::{Dict, Map, Value},
};
use serde::de::DeserializeOwned;

use super::table::{self, Setting, VARIABLE_PREFIX};
use crate::host::file;

const FILE_LIMIT: usize = 1 << 20;

/// By key: the value, and the flag, variable or line that gave it.
#[derive(Clone, Default)]
pub struct Layer(BTreeMap<&'static str, (serde_json::Value, String)>);

impl Provider for Layer {
    fn metadata(&self) -> Metadata {
        let Self(values) = self.clone();
        let origin = move |key: String| values.get(key.as_str()).map_or(key, |(_, origin)| origin.clone());
        Metadata::named("settings").interpolater(move |_, path| origin(path.join(".")))
    }

    fn data(&self) -> figment::Result<Map<Profile, Dict>> {
        let mut root = serde_json::Value::Null;
        for (key, (value, _)) in &self.0 {
            *key.split('.').fold(&mut root, |table, part| &mut table[part]) = value.clone();
        }
        Serialized::defaults(root.as_object().cloned().unwrap_or_default()).data()
    }
}

impl Layer {
    /// `given` returns a setting's text and origin, if this layer has it.
    pub fn of<T: AsRef<str>>(given: impl Fn(&Setting) -> Option<(T, String)>) -> Self {
        let entry =
            |setting| given(setting).map(|(text, origin)| (setting.key(), (value(setting, text.as_ref()), origin)));
        Self(table::settings().filter_map(entry).collect())
    }

    pub fn of_file(path: &Path) -> anyhow::Result<Self> {
        let text = String::from_utf8(file::read(path, FILE_LIMIT)?).map_err(|_| anyhow!("it is not UTF-8 text"))?;
        let tables: Dict = Toml::from_str(&text).map_err(|error| {
            let (before, after) = text.split_at_checked(error.span().map_or(0, |span| span.start)).unwrap_or_default();
            let cause = match (error.message().trim(), after.chars().next()) {
                ("", None) => "the file ends where a value should follow".into(),
                ("", Some(found)) => format!("unexpected character {found:?}"),
                (message, _) => message.replace('\n', "; "),
            };
            anyhow!("line {}: {cause}", before.split('\n').count())
        })?;
        let mut layer = Self::default();
        let in_files = table::settings().filter(|setting| setting.name != "config.file");
        for (key, given) in flatten("", tables) {
            let name = key.to_lowercase().replace('_', "-");
            let Some(setting) = in_files.clone().find(|setting| [setting.name, setting.key()].contains(&&*name)) else {
                let keys: Vec<_> = in_files.map(Setting::key).collect();
                bail!("unknown key {key:?}; choose from {}", keys.join(", "));
            };
            ensure!(!layer.0.contains_key(setting.key()), "{} is set twice", setting.name);
            let text =
                as_text(&given).with_context(|| format!("{key} must be a string, a number or a list of them"))?;
            layer.0.insert(setting.key(), (value(setting, &text), format!("{key} in {}", path.display())));
        }
        Ok(layer)
    }

    /// Refuses a wrong value at once.
    pub fn set(&mut self, name: &str, text: &str, origin: String) -> anyhow::Result<()> {
        let setting = table::settings().find(|setting| setting.name == name).context("no such setting")?;
        let value = setting.value(text).map_err(|why| anyhow!("{origin}: {why}"))?;
        self.0.insert(setting.key(), (value, origin));
        Ok(())
    }

    /// With its origin.
    pub fn text(&self, key: &str) -> Option<(&str, &str)> {
        self.0.get(key).and_then(|(value, origin)| Some((value.as_str()?, origin.as_str())))
    }
}

/// A wrong value matters only if no stronger layer replaces it. Until [`extract`] knows, it is an array of its cause.
fn value(setting: &Setting, text: &str) -> serde_json::Value {
    setting.value(text).unwrap_or_else(|why| [why].into())
}

/// The flag, variable or line that gives a setting its value.
pub fn origin(merged: &Figment, key: &str) -> String {
    merged.find_metadata(key).map_or(key.into(), |layer| layer.interpolate(merged.profile(), &[key]))
}

pub fn extract<T: DeserializeOwned>(merged: &Figment) -> anyhow::Result<T> {
    for key in table::settings().map(Setting::key) {
        if let Ok([why]) = merged.extract_inner::<[String; 1]>(key) {
            bail!("{}: {why}", origin(merged, key));
        }
    }
    merged.extract().map_err(|error| anyhow!("{}: {}", origin(merged, &error.path.join(".")), error.kind))
}

pub struct Variables(pub BTreeMap<String, String>);

impl Variables {
    pub fn new(environment: impl Iterator<Item = (OsString, OsString)>) -> Self {
        let lossy = |text: OsString| text.to_string_lossy().into_owned();
        Self(environment.map(|(name, value)| (lossy(name), lossy(value))).collect())
    }

    /// For other programs' variables. As OpenTelemetry has it, an empty one is not set.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(|text| text.trim()).filter(|text| !text.is_empty())
    }

    /// A warning for each that has our prefix and is no setting.
    pub fn misspelled(&self) -> impl Iterator<Item = String> {
        // For a Service named like us, Kubernetes sets `…_SERVICE_HOST`, `…_PORT`, `…_PORT_9450_TCP` and more.
        let is_of_service = |name: &str| name.split('_').any(|word| matches!(word, "SERVICE" | "PORT"));
        let ours = self.0.keys().filter(move |name| name.starts_with(VARIABLE_PREFIX) && !is_of_service(name));
        let unknown = ours.filter(|name| table::settings().all(|setting| setting.variable() != **name));
        unknown.map(|name| format!("ignoring {name}, which is no setting; see --help"))
    }
}

fn flatten(prefix: &str, table: Dict) -> Vec<(String, Value)> {
    let entries = |(key, value)| match value {
        Value::Dict(_, inner) => flatten(&format!("{prefix}{key}."), inner),
        value => vec![(format!("{prefix}{key}"), value)],
    };
    table.into_iter().flat_map(entries).collect()
}

/// As the value would be written after its flag.
fn as_text(value: &Value) -> Option<String> {
    match value {
        Value::String(_, text) => Some(text.clone()),
        Value::Bool(_, flag) => Some(flag.to_string()),
        Value::Num(_, number) => {
            number.to_i128().map(|whole| whole.to_string()).or(number.to_f64().map(|n| n.to_string()))
        }
        Value::Array(_, items) => Some(items.iter().map(as_text).collect::<Option<Vec<_>>>()?.join(",")),
        _ => None,
    }
}
