//! Parsers for the settings that have a syntax of their own. Each error names the cause and the choices.

use std::{
    fmt,
    net::Ipv6Addr,
    path::{self, PathBuf},
    str::FromStr,
};

use serde::{Deserialize, Deserializer, de::Error};

use super::kind::choose;
use crate::{
    catalogue,
    model::{LabelNames, words},
    simulate::Preset,
};

/// Labels of Prometheus itself, and those that queries join on from workloads and health.
const RESERVED_LABELS: &[&str] = &["job", "le", "quantile", "check", "namespace", "pod", "container", "job_id"];

/// For `deserialize_with`.
pub fn parsed<'de, D: Deserializer<'de>, T: FromStr<Err: fmt::Display>>(from: D) -> Result<T, D::Error> {
    parsed_by(from, str::parse)
}

pub fn parsed_by<'de, D: Deserializer<'de>, T, E: fmt::Display>(
    from: D,
    parse: fn(&str) -> Result<T, E>,
) -> Result<T, D::Error> {
    parse(&String::deserialize(from)?).map_err(D::Error::custom)
}

/// Which metric names are served.
#[derive(Clone, Copy)]
pub struct Names {
    pub native: bool,
    pub dme: bool,
}

impl FromStr for Names {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let chosen = words(text).map(|word| choose(word, &["native", "dme"])).collect::<Result<Vec<_>, _>>()?;
        Ok(Self { native: chosen.is_empty() || chosen.contains(&"native"), dme: chosen.contains(&"dme") })
    }
}

/// A path whose default depends on the machine, and which the word `none` turns off.
#[derive(Clone, PartialEq)]
pub enum PathChoice {
    Default,
    Off,
    Given(PathBuf),
}

impl FromStr for PathChoice {
    type Err = std::io::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Ok(match text {
            "" => Self::Default,
            _ if text.eq_ignore_ascii_case("none") => Self::Off,
            _ => Self::Given(path::absolute(text.trim_start_matches("unix://"))?),
        })
    }
}

pub fn demo<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Preset>, D::Error> {
    Ok(match String::deserialize(from)?.as_str() {
        "false" | "0" => None,
        "mi300x-cpx" => Some(Preset::Mi300xCpx),
        "radeon" => Some(Preset::Radeon),
        "apu" => Some(Preset::Apu),
        _ => Some(Preset::Mi300x),
    })
}

#[derive(Clone, Debug, PartialEq)]
pub struct ListenAddress {
    /// `None` is every interface.
    pub host: Option<String>,
    pub port: u16,
}

impl fmt::Display for ListenAddress {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self.host.as_deref().unwrap_or("") {
            host if host.contains(':') => write!(out, "[{host}]:{}", self.port),
            host => write!(out, "{host}:{}", self.port),
        }
    }
}

pub fn listen<'de, D: Deserializer<'de>>(from: D) -> Result<Option<ListenAddress>, D::Error> {
    parsed_by(from, listen_address)
}

fn listen_address(text: &str) -> Result<Option<ListenAddress>, String> {
    let parse = || {
        let (host, port) = text.rsplit_once(':')?;
        let host = match host.strip_prefix('[') {
            Some(rest) => rest.strip_suffix(']').filter(|host| host.parse::<Ipv6Addr>().is_ok())?,
            None => Some(host).filter(|host| host.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c)))?,
        };
        Some(ListenAddress { host: (!host.is_empty()).then(|| host.into()), port: port.parse().ok()? })
    };
    if text.eq_ignore_ascii_case("none") {
        return Ok(None);
    }
    parse()
        .map(Some)
        .ok_or_else(|| format!("{text:?} is no address; write :PORT, HOST:PORT or [::1]:PORT, with a port up to 65535"))
}

pub fn folder<'de, D: Deserializer<'de>>(from: D) -> Result<PathBuf, D::Error> {
    parsed_by(from, |text| {
        let path = PathBuf::from(text).canonicalize().map_err(|error| format!("{text:?}: {error}"))?;
        if path.is_dir() { Ok(path) } else { Err(format!("{text:?} is not a folder")) }
    })
}

pub fn instance_label<'de, D: Deserializer<'de>>(from: D) -> Result<LabelNames, D::Error> {
    parsed_by(from, label_names)
}

fn label_names(name: &str) -> Result<LabelNames, String> {
    let is_valid = name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.len() <= 64
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if !is_valid {
        return Err(format!("{name:?} is no label name; use up to 64 letters, digits and underscores, a letter first"));
    }
    let beside_it = catalogue::metrics().filter(|metric| metric.labels.contains(&LabelNames::DEFAULT.instance));
    let in_use = beside_it.flat_map(|metric| metric.labels).chain(&catalogue::DEVICE_LABELS);
    if name != LabelNames::DEFAULT.instance && in_use.chain(RESERVED_LABELS).any(|&label| label == name) {
        return Err(format!("the label {name:?} is taken; choose another, such as block_instance, instance or index"));
    }
    Ok(LabelNames { instance: name.to_owned().leak() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_are_spelled_as_prometheus_spells_them() {
        for text in [":9450", "127.0.0.1:0", "[::1]:9450", "node-1.cluster:65535"] {
            assert_eq!(listen_address(text).unwrap().unwrap().to_string(), text);
        }
        for text in ["9450", ":65536", "::1:9450", "[::1]", "[x]:1", "tcp://10.0.0.1:9450", "localhost:"] {
            assert!(listen_address(text).is_err(), "{text}");
        }
    }
}
