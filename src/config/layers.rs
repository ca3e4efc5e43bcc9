//! The places that a setting can come from, merged so that an error can name the right one.

use std::{collections::BTreeMap, ffi::OsString, path::Path};

use anyhow::{Context, anyhow, bail};
use figment::{
    Figment, Metadata, Profile, Provider,
    providers::{Format, Toml},
    value::{Dict, Map, Value},
};

use super::{
    Flags,
    table::{CONFIG_FILE, COUNTERS, SETTINGS, Setting, VARIABLE_PREFIX},
};
use crate::host::file;

const FILE_LIMIT: usize = 1 << 20;
/// Each setting is merged by itself, under this key.
const VALUE: &str = "value";

pub struct Layers {
    /// The weakest first.
    given: Vec<Given>,
    variables: BTreeMap<String, String>,
    /// Why standard variables and keys were passed over.
    ignored: Vec<String>,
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
        Ok(Profile::Default.collect(Dict::from([(VALUE.into(), self.text.trim().into())])))
    }
}

impl Layers {
    pub fn read(flags: Flags, environment: impl Iterator<Item = (OsString, OsString)>) -> anyhow::Result<Self> {
        let lossy = |text: OsString| text.to_string_lossy().into_owned();
        let variables = environment.map(|(name, value)| (lossy(name), lossy(value))).collect();
        let mut layers = Self { given: Vec::new(), variables, ignored: Vec::new() };
        for setting in SETTINGS {
            let (variable, flag) = (setting.variable(), format!("--{}", setting.name));
            let standard = setting.standard.iter().map(|&name| (layers.variable(name).map(Into::into), name.into()));
            let own = [(layers.variables.get(&variable).cloned(), variable), (flags.get(setting.name).cloned(), flag)];
            let given: Vec<_> =
                standard.chain(own).filter_map(|(text, origin)| Some(Given { setting, text: text?, origin })).collect();
            layers.given.extend(given);
        }
        let path = layers.get(&CONFIG_FILE, |path| Ok(path.to_owned()))?;
        if !path.is_empty() {
            layers.given.splice(..0, read_file(&path).with_context(|| format!("config file {path}"))?);
        }
        Ok(layers)
    }

    pub fn add_weakest(&mut self, setting: &'static Setting, text: String, origin: String) {
        self.given.insert(0, Given { setting, text, origin });
    }

    pub fn warn(&mut self, warning: String) {
        self.ignored.push(warning);
    }

    /// An empty value means the default.
    pub fn get<T>(&self, setting: &Setting, parse: impl FnOnce(&str) -> Result<T, String>) -> anyhow::Result<T> {
        let (text, origin) = self.strongest(setting).unwrap_or_else(|| (String::new(), setting.name.into()));
        parse(if text.is_empty() { setting.default } else { &text }).map_err(|why| anyhow!("{origin}: {why}"))
    }

    /// Like [`Self::get`], but passes over a malformed standard variable, as OpenTelemetry's specification asks.
    pub fn get_leniently<T>(
        &mut self,
        setting: &Setting,
        parse: impl Fn(&str, bool) -> Result<T, String>,
    ) -> anyhow::Result<T> {
        loop {
            let standard = self.origin(setting).filter(|origin| setting.standard.contains(&origin.as_str()));
            match (self.get(setting, |text| parse(text, standard.is_some())), standard) {
                (Err(error), Some(variable)) => {
                    self.given.retain(|given| given.origin != variable);
                    self.ignored.push(format!("ignoring {error}"));
                }
                (result, _) => return result,
            }
        }
    }

    /// The values from every place, the weakest first.
    pub fn get_all<T>(
        &mut self,
        setting: &Setting,
        parse: impl Fn(&str) -> Result<T, String>,
    ) -> anyhow::Result<Vec<T>> {
        let mut values = Vec::new();
        while self.origin(setting).is_some() {
            values.insert(0, self.get_leniently(setting, |text, _| parse(text))?);
            let used = self.origin(setting);
            self.given.retain(|given| Some(&given.origin) != used.as_ref());
        }
        Ok(values)
    }

    /// The flag, variable or key that gives a setting its value.
    pub fn origin(&self, setting: &Setting) -> Option<String> {
        Some(self.strongest(setting)?.1)
    }

    fn strongest(&self, setting: &Setting) -> Option<(String, String)> {
        let merged =
            self.given.iter().filter(|given| given.setting.name == setting.name).fold(Figment::new(), Figment::merge);
        Some((merged.extract_inner(VALUE).ok()?, merged.find_metadata(VALUE)?.name.to_string()))
    }

    /// As OpenTelemetry has it, an empty variable is one that is not set.
    pub fn variable(&self, name: &str) -> Option<&str> {
        self.variables.get(name).map(|text| text.trim()).filter(|text| !text.is_empty())
    }

    pub fn forget_standard_variables(&mut self) {
        self.given.retain(|given| !given.setting.standard.contains(&given.origin.as_str()));
    }

    pub fn warnings(&self) -> Vec<String> {
        let is_setting = |name: &str| SETTINGS.iter().any(|setting| setting.variable() == name);
        let strays = self.variables.keys().filter(|name| is_stray(name) && !is_setting(name));
        strays
            .map(|name| format!("ignoring {name}, which is no setting; see --help"))
            .chain(self.ignored.clone())
            .collect()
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
        let name = key.to_lowercase().replace('_', "-");
        // TOML cannot have `counters` as both a value and a table.
        let name = if name == "counters.select" { COUNTERS.name } else { &name };
        let Some(setting) = in_files.clone().find(|setting| setting.name == name) else {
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
