//! Parsers of single settings. Each error names the cause and the choices.

use std::{
    fmt,
    net::Ipv6Addr,
    ops::RangeInclusive,
    path::{self, PathBuf},
    time::Duration,
};

use tracing::level_filters::LevelFilter;

use crate::{catalogue, model::LabelNames, simulate::Preset};

pub const SHORTEST_TIMEOUT: Duration = Duration::from_millis(50);
const LONGEST_TIMEOUT: Duration = Duration::from_secs(600);

#[derive(Clone, Copy, PartialEq)]
pub enum BackendChoice {
    Auto,
    Amdsmi,
    Sysfs,
}

#[derive(Clone, Copy)]
pub enum LogFormat {
    Logfmt,
    Json,
}

pub const BACKENDS: &[(&str, BackendChoice)] =
    &[("auto", BackendChoice::Auto), ("amdsmi", BackendChoice::Amdsmi), ("sysfs", BackendChoice::Sysfs)];
pub const SWITCHES: &[(&str, bool)] = &[("true", true), ("false", false), ("1", true), ("0", false)];
pub const LOG_FORMATS: &[(&str, LogFormat)] = &[("logfmt", LogFormat::Logfmt), ("json", LogFormat::Json)];
pub const LOG_LEVELS: &[(&str, LevelFilter)] = &[
    ("error", LevelFilter::ERROR),
    ("warn", LevelFilter::WARN),
    ("info", LevelFilter::INFO),
    ("debug", LevelFilter::DEBUG),
];
pub const DEMOS: &[(&str, Option<Preset>)] = &[
    ("mi300x", Some(Preset::Mi300x)),
    ("mi300x-cpx", Some(Preset::Mi300xCpx)),
    ("radeon", Some(Preset::Radeon)),
    ("apu", Some(Preset::Apu)),
    ("true", Some(Preset::Mi300x)),
    ("1", Some(Preset::Mi300x)),
    ("false", None),
    ("0", None),
];

/// Labels of Prometheus itself, and those that queries join on from workloads and health.
const RESERVED_LABELS: &[&str] = &["job", "le", "quantile", "check", "namespace", "pod", "container", "job_id"];

pub fn choose<T: Copy>(text: &str, choices: &[(&str, T)]) -> Result<T, String> {
    let chosen = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(text));
    chosen.map(|&(_, value)| value).ok_or_else(|| {
        let names: Vec<_> = choices.iter().map(|&(name, _)| name).collect();
        format!("unknown value {text:?}; choose from {}", names.join(", "))
    })
}

#[derive(Debug, PartialEq)]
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

pub fn listen_address(text: &str) -> Result<Option<ListenAddress>, String> {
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

pub fn folder(text: &str) -> Result<PathBuf, String> {
    let path = PathBuf::from(text).canonicalize().map_err(|error| format!("{text:?}: {error}"))?;
    if path.is_dir() { Ok(path) } else { Err(format!("{text:?} is not a folder")) }
}

/// Absolute, since the loader would search its own path for a library's bare name.
pub fn optional_path(text: &str) -> Result<Option<PathBuf>, String> {
    (!text.is_empty()).then(|| path::absolute(text).map_err(|error| format!("{text:?}: {error}"))).transpose()
}

pub fn number(text: &str, range: RangeInclusive<usize>) -> Result<usize, String> {
    let number = text.parse().ok().filter(|number| range.contains(number));
    number.ok_or_else(|| format!("{text:?} is no whole number from {} to {}", range.start(), range.end()))
}

pub fn timeout(text: &str) -> Result<Duration, String> {
    duration(text, SHORTEST_TIMEOUT..=LONGEST_TIMEOUT)
}

pub fn duration(text: &str, range: RangeInclusive<Duration>) -> Result<Duration, String> {
    humantime::parse_duration(&text.to_lowercase()).ok().filter(|duration| range.contains(duration)).ok_or_else(|| {
        let [shortest, longest] = [*range.start(), *range.end()].map(humantime::format_duration);
        format!("{text:?} is no duration from {shortest} to {longest}; write it with its unit, such as 3s or 500ms")
    })
}

pub fn label_names(name: &str) -> Result<LabelNames, String> {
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
