//! The settings of pushing over OTLP.

use std::{path::PathBuf, time::Duration};

use anyhow::bail;
use axum::http::{HeaderMap, HeaderName, HeaderValue, Uri};
use percent_encoding::percent_decode_str;

use super::{
    layers::Layers,
    table::{self, Setting},
    values::{choose, duration},
};

const METRICS_PATH: &str = "/v1/metrics";
const DAY: Duration = Duration::from_secs(86_400);

#[derive(Clone)]
pub struct OtlpSettings {
    /// For HTTP, with its whole path.
    pub endpoint: Uri,
    pub protocol: Protocol,
    pub interval: Duration,
    /// For one request and its retries.
    pub timeout: Duration,
    /// For all the requests of a push.
    pub push_timeout: Duration,
    pub temporality: Temporality,
    pub names: Names,
    pub gzip: bool,
    pub headers: HeaderMap,
    pub ca_file: Option<PathBuf>,
    /// The certificate and its key.
    pub client_identity: Option<(PathBuf, PathBuf)>,
    pub resource_attributes: Vec<(String, String)>,
    pub service_name: Option<String>,
    pub kubernetes_node: Option<String>,
    pub in_pod: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Protocol {
    Grpc,
    Http,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Temporality {
    Cumulative,
    Delta,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Names {
    Native,
    Semconv,
}

const PROTOCOLS: &[(&str, Protocol)] = &[("http/protobuf", Protocol::Http), ("grpc", Protocol::Grpc)];
const NAMES: &[(&str, Names)] = &[("native", Names::Native), ("semconv", Names::Semconv)];
const COMPRESSIONS: &[(&str, bool)] = &[("none", false), ("gzip", true)];
/// `lowmemory` leaves observed counters, which all of ours are, cumulative.
const TEMPORALITIES: &[(&str, Temporality)] =
    &[("cumulative", Temporality::Cumulative), ("delta", Temporality::Delta), ("lowmemory", Temporality::Cumulative)];

impl OtlpSettings {
    pub fn uses_tls(&self) -> bool {
        self.endpoint.scheme_str() == Some("https")
    }

    /// Without its query, which may hold a secret.
    pub fn endpoint_for_log(&self) -> String {
        self.endpoint.to_string().split('?').next().unwrap_or_default().into()
    }
}

/// `None` if pushing is off.
pub fn load(layers: &mut Layers) -> anyhow::Result<Option<OtlpSettings>> {
    let is_true = |name| layers.variable(name).map(|text| text.eq_ignore_ascii_case("true"));
    let names_otlp = |list: &str| list.split(',').any(|name| name.trim().eq_ignore_ascii_case("otlp"));
    let is_on = is_true("OTEL_SDK_DISABLED") != Some(true)
        && layers.variable("OTEL_METRICS_EXPORTER").is_none_or(names_otlp)
        && layers.get(&table::OTLP_ENDPOINT, |text| Ok(!text.is_empty()))?;
    let insecure =
        is_true("OTEL_EXPORTER_OTLP_METRICS_INSECURE").or(is_true("OTEL_EXPORTER_OTLP_INSECURE")) == Some(true);
    if !is_on {
        // They may be meant for other programs. Our own settings are still checked.
        layers.forget_standard_variables();
    }

    let protocol = layers.get(&table::OTLP_PROTOCOL, |text| choose(text, PROTOCOLS))?;
    let path = match layers.origin(&table::OTLP_ENDPOINT).as_deref() {
        Some("OTEL_EXPORTER_OTLP_METRICS_ENDPOINT") => PathRule::AsGiven,
        Some("OTEL_EXPORTER_OTLP_ENDPOINT") => PathRule::Append,
        _ => PathRule::AppendIfMissing,
    };
    let parse_endpoint = |text: &str| (!text.is_empty()).then(|| endpoint(text, protocol, path, insecure)).transpose();
    let endpoint = layers.get(&table::OTLP_ENDPOINT, parse_endpoint)?;
    let file = |setting| layers.get(setting, |text| Ok((!text.is_empty()).then(|| PathBuf::from(text))));
    let client_identity = match (file(&table::OTLP_CERT_FILE)?, file(&table::OTLP_KEY_FILE)?) {
        (None, None) => None,
        (Some(certificate), Some(key)) => Some((certificate, key)),
        _ => bail!("an OTLP client certificate and its key go together; set both --otlp.cert-file and --otlp.key-file"),
    };
    let ca_file = file(&table::OTLP_CA_FILE)?;
    let mut resource_attributes = layers.get_all(&table::OTLP_RESOURCE_ATTRIBUTES, pairs)?.concat();
    // An unset shell variable leaves one empty, which must not erase the node's name.
    resource_attributes.retain(|(_, value)| !value.is_empty());
    let settings = OtlpSettings {
        endpoint: endpoint.unwrap_or_default(),
        protocol,
        interval: time(layers, &table::OTLP_INTERVAL, false)?,
        timeout: time(layers, &table::OTLP_TIMEOUT, true)?,
        push_timeout: time(layers, &table::OTLP_PUSH_TIMEOUT, true)?,
        temporality: layers.get_leniently(&table::OTLP_TEMPORALITY, |text, _| choose(text, TEMPORALITIES))?,
        names: layers.get(&table::OTLP_NAMES, |text| choose(text, NAMES))?,
        gzip: layers.get_leniently(&table::OTLP_COMPRESSION, |text, _| choose(text, COMPRESSIONS))?,
        headers: layers.get_leniently(&table::OTLP_HEADERS, |text, _| headers(text))?,
        ca_file,
        client_identity,
        resource_attributes,
        service_name: layers.variable("OTEL_SERVICE_NAME").map(Into::into),
        kubernetes_node: layers.variable("K8S_NODE_NAME").or(layers.variable("NODE_NAME")).map(Into::into),
        in_pod: layers.variable("KUBERNETES_SERVICE_HOST").is_some(),
    };
    Ok(is_on.then_some(settings))
}

/// The standard variables are bare milliseconds, and for a timeout 0 means no limit.
fn time(layers: &mut Layers, setting: &Setting, is_timeout: bool) -> anyhow::Result<Duration> {
    let shortest = Duration::from_millis(if is_timeout { 1 } else { 100 });
    layers.get_leniently(setting, |text, is_standard| match text.parse::<u64>() {
        _ if !is_standard => duration(text, shortest..=DAY),
        Ok(0) if is_timeout => Ok(DAY),
        Ok(milliseconds @ 1..) => Ok(Duration::from_millis(milliseconds).clamp(shortest, DAY)),
        _ => Err(format!("{text:?} is no number of milliseconds")),
    })
}

#[derive(Clone, Copy)]
enum PathRule {
    AsGiven,
    Append,
    AppendIfMissing,
}

fn endpoint(text: &str, protocol: Protocol, rule: PathRule, insecure: bool) -> Result<Uri, String> {
    let (place, query) =
        text.split_once('?').map_or((text, String::new()), |(place, query)| (place, format!("?{query}")));
    if place.contains('@') {
        return Err("the endpoint holds a user name; put credentials in OTEL_EXPORTER_OTLP_HEADERS".into());
    }
    let refuse = |why: &str| format!("{place:?} {why}; write it as http://HOST:PORT or https://HOST:PORT");
    let (scheme, rest) = match place.split_once("://") {
        Some((scheme, rest)) => (scheme.to_lowercase(), rest),
        None if protocol == Protocol::Grpc => (if insecure { "http" } else { "https" }.into(), place),
        None => return Err(refuse("has no scheme")),
    };
    if !matches!(scheme.as_str(), "http" | "https") {
        return Err(refuse("has an unknown scheme"));
    }
    let trimmed = rest.trim_end_matches('/');
    let rest = match (protocol, rule) {
        (Protocol::Grpc, _) if trimmed.contains('/') => return Err(refuse("has a path, which gRPC does not take")),
        (Protocol::Grpc, _) | (_, PathRule::AsGiven) => rest.into(),
        (_, PathRule::AppendIfMissing) if trimmed.ends_with(METRICS_PATH) => trimmed.into(),
        _ => format!("{trimmed}{METRICS_PATH}"),
    };
    let uri: Uri =
        format!("{scheme}://{rest}{query}").parse().map_err(|error| refuse(&format!("is no URL ({error})")))?;
    let host = uri.host().filter(|host| !host.is_empty()).ok_or_else(|| refuse("has no host"))?;
    // The parser takes a bad port for none.
    if uri.authority().is_some_and(|authority| authority != host) && uri.port_u16().is_none_or(|port| port == 0) {
        return Err(refuse("has a bad port"));
    }
    Ok(uri)
}

/// `key=value,key=value`, with values percent-encoded. An error never shows the text, which may be a secret.
fn pairs(text: &str) -> Result<Vec<(String, String)>, String> {
    let pair = |(index, entry): (usize, &str)| {
        let decode = |text: &str| Some(percent_decode_str(text.trim()).decode_utf8().ok()?.into_owned());
        let parts = entry.split_once('=').filter(|(key, _)| !key.trim().is_empty());
        let pair = parts.and_then(|(key, value)| decode(key).zip(decode(value)));
        pair.ok_or_else(|| format!("entry {} is not key=value; separate entries with commas", index + 1))
    };
    text.split(',').filter(|entry| !entry.trim().is_empty()).enumerate().map(pair).collect()
}

fn headers(text: &str) -> Result<HeaderMap, String> {
    let header = |(index, (name, value)): (usize, (String, String))| {
        let parsed = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value).ok());
        let (name, mut value) =
            parsed.ok_or_else(|| format!("entry {} has characters that a header cannot", index + 1))?;
        value.set_sensitive(true);
        Ok((name, value))
    };
    pairs(text)?.into_iter().enumerate().map(header).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::mutations;

    #[test]
    fn endpoints_get_their_scheme_and_path() {
        use {PathRule::*, Protocol::*};
        for (text, protocol, rule, expected) in [
            ("http://c:4318", Http, AppendIfMissing, "http://c:4318/v1/metrics"),
            ("HTTPS://c/api/v1/otlp/?a=b", Http, AppendIfMissing, "https://c/api/v1/otlp/v1/metrics?a=b"),
            ("http://[::1]:1/v1/metrics", Http, AppendIfMissing, "http://[::1]:1/v1/metrics"),
            ("http://c/v1/metrics", Http, Append, "http://c/v1/metrics/v1/metrics"),
            ("http://c:4318", Http, AsGiven, "http://c:4318/"),
            ("c:4317", Grpc, Append, "https://c:4317/"),
        ] {
            assert_eq!(endpoint(text, protocol, rule, false).unwrap().to_string(), expected);
        }
        assert_eq!(endpoint("c:4317", Grpc, Append, true).unwrap().to_string(), "http://c:4317/");
    }

    #[test]
    fn a_damaged_endpoint_is_refused_or_has_a_scheme_and_a_host() {
        for bytes in mutations(b"https://collector:4318/otlp?key=1") {
            if let Ok(uri) = endpoint(&String::from_utf8_lossy(&bytes), Protocol::Http, PathRule::Append, false) {
                assert!(
                    matches!(uri.scheme_str(), Some("http" | "https"))
                        && uri.host().is_some_and(|host| !host.is_empty())
                );
            }
        }
    }

    #[test]
    fn headers_are_decoded_and_no_error_shows_one() {
        let valid = " Authorization = Basic%20c2VjcmV0== ,x-tenant=secret%2C2,";
        let parsed = headers(valid).unwrap();
        assert_eq!([&parsed["authorization"], &parsed["x-tenant"]], ["Basic c2VjcmV0==", "secret,2"]);
        for bytes in mutations(valid.as_bytes()) {
            let shown = format!(
                "{:?}",
                headers(&String::from_utf8_lossy(&bytes)).map(|all| all.values().cloned().collect::<Vec<_>>())
            );
            assert!(!shown.contains("c2Vj") && !shown.contains("secr"), "{shown}");
        }
    }
}
