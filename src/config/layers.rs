//! The three places that a setting can come from, merged so that an error can name the right one.

use std::{collections::BTreeMap, ffi::OsString, path::Path};

use anyhow::{Context, anyhow, bail};
use figment::{
    Figment, Metadata, Profile, Provider,
    providers::{Format, Toml},
    value::{Dict, Map, Value},
};

use super::{
    Flags,
    table::{CONFIG_FILE, SETTINGS, Setting, VARIABLE_PREFIX},
};
use crate::source::file;

const FILE_LIMIT: usize = 1 << 20;

pub struct Layers {
    merged: Figment,
    values: Dict,
    pub stray_variables: Vec<String>,
}

/// One setting from one place. Values stay text: figment would read the variable `0123` as a number.
struct Given {
    setting: &'static Setting,
    text: String,
    origin: String,
}

impl Provider for Given {
    fn metadata(&self) -> Metadata {
        Metadata::named(self.origin.clone())
    }

    fn data(&self) -> figment::Result<Map<Profile, Dict>> {
        Ok(Profile::Default.collect(Dict::from([(self.setting.name.into(), self.text.trim().into())])))
    }
}

impl Layers {
    pub fn read(flags: Flags, environment: impl Iterator<Item = (OsString, OsString)>) -> anyhow::Result<Self> {
        let lossy = |text: OsString| text.to_string_lossy().into_owned();
        let mut variables: BTreeMap<_, _> = environment.map(|(name, value)| (lossy(name), lossy(value))).collect();
        let mut merged = Figment::new();
        for setting in SETTINGS {
            if let Some((origin, text)) = variables.remove_entry(&setting.variable()) {
                merged = merged.merge(Given { setting, text, origin });
            }
            if let Some(text) = flags.get(setting.name) {
                merged = merged.merge(Given { setting, text: text.clone(), origin: format!("--{}", setting.name) });
            }
        }
        let path = merged.extract::<BTreeMap<String, String>>()?.remove(CONFIG_FILE.name);
        if let Some(path) = path.filter(|path| !path.is_empty()) {
            merged = read_file(&path)
                .with_context(|| format!("config file {path}"))?
                .into_iter()
                .fold(merged, Figment::join);
        }
        let stray_variables = variables.into_keys().filter(|name| is_stray(name)).collect();
        Ok(Self { values: merged.data()?.remove(&Profile::Default).unwrap_or_default(), merged, stray_variables })
    }

    /// An empty value means the default.
    pub fn get<T>(&self, setting: &Setting, parse: impl FnOnce(&str) -> Result<T, String>) -> anyhow::Result<T> {
        let value = self.values.get(setting.name);
        let text = value.and_then(Value::as_str).filter(|text| !text.is_empty()).unwrap_or(setting.default);
        let origin = value.and_then(|value| self.merged.get_metadata(value.tag()));
        parse(text).map_err(|why| anyhow!("{}: {why}", origin.map_or(setting.name, |origin| &origin.name)))
    }
}

/// For a Service named like us, Kubernetes sets `…_SERVICE_HOST`, `…_PORT`, `…_PORT_9450_TCP` and more.
fn is_stray(variable: &str) -> bool {
    variable
        .strip_prefix(VARIABLE_PREFIX)
        .is_some_and(|rest| !rest.split('_').any(|word| matches!(word, "SERVICE" | "PORT")))
}

fn read_file(path: &str) -> anyhow::Result<Vec<Given>> {
    let text =
        String::from_utf8(file::read(Path::new(path), FILE_LIMIT)?).map_err(|_| anyhow!("it is not UTF-8 text"))?;
    let tables: Dict = Toml::from_str(&text).map_err(|error| {
        let line = error.span().map_or(1, |span| text[..span.start].split('\n').count());
        anyhow!("line {line}: {}", error.message().replace('\n', "; "))
    })?;
    let mut given: Vec<Given> = Vec::new();
    for (key, value) in flatten("", tables) {
        let in_files = SETTINGS.iter().filter(|setting| setting.name != CONFIG_FILE.name);
        let Some(setting) = in_files.clone().find(|setting| setting.name == key.to_lowercase().replace('_', "-"))
        else {
            let names: Vec<_> = in_files.map(|setting| setting.name).collect();
            bail!("unknown key {key:?}; choose from {}", names.join(", "));
        };
        if given.iter().any(|earlier| earlier.setting.name == setting.name) {
            bail!("{} is set twice", setting.name);
        }
        let text = as_text(&value).with_context(|| format!("{key} must be a string, a number or a list of them"))?;
        given.push(Given { setting, text, origin: format!("{key} in {path}") });
    }
    Ok(given)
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
