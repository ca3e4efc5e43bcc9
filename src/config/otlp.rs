//! The settings of pushing over OTLP.

use std::{path::PathBuf, time::Duration};

use anyhow::{anyhow, ensure};
use axum::http::{HeaderMap, HeaderName, HeaderValue, Uri};
use figment::Figment;
use percent_encoding::percent_decode_str;
use serde::{Deserialize, Deserializer};

use super::{
    kind::{Kind, choose},
    layers::{self, Layer, Variables},
    proxy::Proxy,
    table::{self, Setting},
    values::parsed_by,
};

const METRICS_PATH: &str = "/v1/metrics";
const LOGS_PATH: &str = "/v1/logs";
const DAY_MILLISECONDS: u64 = 86_400_000;

#[derive(Clone, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct OtlpSettings {
    #[serde(rename = "endpoint")]
    endpoint_as_given: String,
    logs_endpoint: String,
    /// For HTTP, with its whole path.
    #[serde(skip)]
    pub endpoint: Uri,
    #[serde(skip)]
    pub proxy: Option<Proxy>,
    pub protocol: Protocol,
    pub interval: Duration,
    /// For one request and its retries.
    pub timeout: Duration,
    /// For all the requests of a push.
    pub push_timeout: Duration,
    pub temporality: Temporality,
    pub names: Names,
    pub compression: Compression,
    #[serde(deserialize_with = "header_map")]
    pub headers: HeaderMap,
    pub ca_file: Option<PathBuf>,
    pub cert_file: Option<PathBuf>,
    pub key_file: Option<PathBuf>,
    /// Those of every layer, the weakest first.
    #[serde(skip)]
    pub resource_attributes: Vec<(String, String)>,
    #[serde(skip)]
    pub service_name: Option<String>,
    #[serde(skip)]
    pub kubernetes_node: Option<String>,
    #[serde(skip)]
    pub in_pod: bool,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Protocol {
    Grpc,
    #[serde(rename = "http/protobuf")]
    Http,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Temporality {
    /// `lowmemory` leaves observed counters, which all of ours are, cumulative.
    #[serde(alias = "lowmemory")]
    Cumulative,
    Delta,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Names {
    Native,
    Semconv,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Compression {
    None,
    Gzip,
}

impl OtlpSettings {
    pub fn uses_tls(&self) -> bool {
        self.endpoint.scheme_str() == Some("https")
    }

    /// Its host and port.
    pub fn collector(&self) -> String {
        self.endpoint.authority().map(ToString::to_string).unwrap_or_default()
    }

    /// Without its query, which may hold a secret.
    pub fn endpoint_for_log(&self) -> String {
        self.endpoint.to_string().split('?').next().unwrap_or_default().into()
    }

    /// What no log may show: the values of the headers and of the endpoint's query, and the proxy's password.
    pub fn secrets(&self) -> Vec<String> {
        let headers = self.headers.values().chain(self.proxy.iter().flat_map(|proxy| &proxy.authorization));
        let headers = headers.map(|value| String::from_utf8_lossy(value.as_bytes()).into_owned());
        let parameters = self.endpoint.query().into_iter().flat_map(|query| query.split('&'));
        let values = parameters.map(|parameter| parameter.split_once('=').map_or(parameter, |(_, value)| value));
        let decoded = |value: &str| percent_decode_str(value).decode_utf8_lossy().into_owned();
        headers
            .chain(values.flat_map(|value| [value.into(), decoded(value), decoded(&value.replace('+', " "))]))
            .collect()
    }

    /// Fills in what depends on more than one setting or variable. `all_layers` has the weakest first.
    pub(super) fn complete(
        &mut self,
        merged: &Figment,
        all_layers: &[&Layer],
        variables: &Variables,
    ) -> anyhow::Result<()> {
        let origin = layers::origin(merged, "otlp.endpoint");
        let rule = match origin.as_str() {
            "OTEL_EXPORTER_OTLP_METRICS_ENDPOINT" => PathRule::AsGiven,
            "OTEL_EXPORTER_OTLP_ENDPOINT" => PathRule::Append,
            _ => PathRule::AppendIfMissing,
        };
        let insecure =
            variables.get("OTEL_EXPORTER_OTLP_METRICS_INSECURE").or(variables.get("OTEL_EXPORTER_OTLP_INSECURE"));
        if !self.endpoint_as_given.is_empty() {
            let parsed = endpoint(&self.endpoint_as_given, self.protocol, (rule, METRICS_PATH), is_true(insecure));
            self.endpoint = parsed.map_err(|why| anyhow!("{origin}: {why}"))?;
        }
        ensure!(
            self.cert_file.is_some() == self.key_file.is_some(),
            "an OTLP client certificate and its key go together; set both --otlp.cert-file and --otlp.key-file"
        );
        for (text, origin) in all_layers.iter().filter_map(|layer| layer.text("otlp.resource-attributes")) {
            self.resource_attributes.extend(pairs(text).map_err(|why| anyhow!("{origin}: {why}"))?);
        }
        // An unset shell variable leaves one empty, which must not erase the node's name.
        self.resource_attributes.retain(|(_, value)| !value.is_empty());
        self.service_name = variables.get("OTEL_SERVICE_NAME").map(Into::into);
        self.kubernetes_node = variables.get("K8S_NODE_NAME").or(variables.get("NODE_NAME")).map(Into::into);
        self.in_pod = variables.get("KUBERNETES_SERVICE_HOST").is_some();
        Ok(())
    }

    /// `None` if events are not to be pushed. An endpoint or headers that were given only for metrics are not used.
    pub(super) fn for_logs(
        &self,
        merged: &Figment,
        variables: &Variables,
        warnings: &mut Vec<String>,
    ) -> anyhow::Result<Option<Self>> {
        let is_of_metrics = |key| layers::origin(merged, key).contains("_METRICS_");
        let general = variables.get("OTEL_EXPORTER_OTLP_ENDPOINT").map(|text| (text, PathRule::Append));
        let protocol = self.protocol_of_logs(is_of_metrics("otlp.protocol"), variables).unwrap_or_else(|error| {
            warnings.push(format!("events use the protocol of the metrics, ignoring {error}"));
            self.protocol
        });
        let own = self.endpoint.to_string().replacen(METRICS_PATH, "", 1);
        let (text, rule) = match (self.logs_endpoint.as_str(), general) {
            (none, _) if none.eq_ignore_ascii_case("none") => return Ok(None),
            _ if !variables.get("OTEL_LOGS_EXPORTER").is_none_or(names_otlp) => return Ok(None),
            ("", _) if !is_of_metrics("otlp.endpoint") => (own.as_str(), PathRule::Append),
            ("", Some(general)) => general,
            ("", None) => return Ok(None),
            (given, _) if layers::origin(merged, "otlp.logs-endpoint").starts_with("OTEL_") => {
                (given, PathRule::AsGiven)
            }
            (given, _) => (given, PathRule::AppendIfMissing),
        };
        let endpoint = endpoint(text, protocol, (rule, LOGS_PATH), !self.uses_tls());
        let endpoint = endpoint.map_err(|why| anyhow!("{}: {why}", layers::origin(merged, "otlp.logs-endpoint")))?;
        let shared = variables.get("OTEL_EXPORTER_OTLP_HEADERS").unwrap_or_default();
        let given =
            variables.get("OTEL_EXPORTER_OTLP_LOGS_HEADERS").or(is_of_metrics("otlp.headers").then_some(shared));
        let headers = given.map_or_else(|| self.headers.clone(), |text| headers(text).unwrap_or_default());
        Ok(Some(Self { endpoint, headers, protocol, ..self.clone() }))
    }

    fn protocol_of_logs(&self, is_own_of_metrics: bool, variables: &Variables) -> anyhow::Result<Protocol> {
        let general = is_own_of_metrics.then_some("OTEL_EXPORTER_OTLP_PROTOCOL");
        let mut names = ["OTEL_EXPORTER_OTLP_LOGS_PROTOCOL"].into_iter().chain(general);
        let Some((name, text)) = names.find_map(|name| Some((name, variables.get(name)?))) else {
            return Ok(self.protocol);
        };
        let chosen = choose(text.trim(), &["http/protobuf", "grpc"]).map_err(|why| anyhow!("{name}: {why}"))?;
        Ok(if chosen == "grpc" { Protocol::Grpc } else { Protocol::Http })
    }
}

fn names_otlp(exporters: &str) -> bool {
    exporters.split(',').any(|name| name.trim().eq_ignore_ascii_case("otlp"))
}

fn is_true(text: Option<&str>) -> bool {
    text.is_some_and(|text| text.eq_ignore_ascii_case("true"))
}

/// Whether the strongest place that names an endpoint has one, and no variable turns pushing off.
pub(super) fn is_on(variables: &Variables, flags: &Layer, own: &Layer, file: &Layer) -> bool {
    let given = |layer: &Layer| layer.text("otlp.endpoint").map(|(text, _)| !text.is_empty());
    let standard =
        variables.get("OTEL_EXPORTER_OTLP_ENDPOINT").or(variables.get("OTEL_EXPORTER_OTLP_METRICS_ENDPOINT"));
    given(flags).or(given(own)).unwrap_or(standard.is_some() || given(file) == Some(true))
        && !is_true(variables.get("OTEL_SDK_DISABLED"))
        && variables.get("OTEL_METRICS_EXPORTER").is_none_or(names_otlp)
}

/// OpenTelemetry's variables. As its specification asks, a malformed one is passed over with a warning. A protocol
/// that we lack is an error, unless one of the `stronger` layers replaces it.
pub(super) fn standard_layer(
    variables: &Variables,
    stronger: &Figment,
    warnings: &mut Vec<String>,
) -> anyhow::Result<Layer> {
    let mut layer = Layer::default();
    for (setting, &name) in
        table::settings().flat_map(|setting| setting.standard.iter().map(move |name| (setting, name)))
    {
        let Some(text) = variables.get(name) else { continue };
        let text = in_our_spelling(setting, text).map_err(|why| anyhow!("{name}: {why}"));
        if let Err(error) = text.and_then(|text| layer.set(setting.name, &text, name.into())) {
            let is_replaced = stronger.contains(setting.key())
                || setting
                    .standard
                    .iter()
                    .skip_while(|&&other| other != name)
                    .skip(1)
                    .any(|other| variables.get(other).is_some());
            ensure!(setting.name != "otlp.protocol" || is_replaced, error);
            warnings.push(format!("ignoring {error}"));
        }
    }
    Ok(layer)
}

fn in_our_spelling(setting: &Setting, text: &str) -> Result<String, String> {
    let is_timeout = setting.name.ends_with("timeout");
    match (setting.name, setting.kind, text.parse::<u64>()) {
        ("otlp.headers", ..) => headers(text).map(|_| text.into()),
        ("otlp.resource-attributes", ..) => pairs(text).map(|_| text.into()),
        // Times are bare milliseconds, and a timeout of 0 means no limit.
        (_, Kind::Duration(..), Ok(0)) if is_timeout => Ok("1day".into()),
        (_, Kind::Duration(..), Ok(time @ 1..)) => {
            Ok(format!("{}ms", time.clamp(if is_timeout { 1 } else { 100 }, DAY_MILLISECONDS)))
        }
        (_, Kind::Duration(..), _) => Err(format!("{text:?} is no number of milliseconds")),
        _ => Ok(text.into()),
    }
}

#[derive(Clone, Copy)]
enum PathRule {
    AsGiven,
    Append,
    AppendIfMissing,
}

fn endpoint(text: &str, protocol: Protocol, (rule, path): (PathRule, &str), insecure: bool) -> Result<Uri, String> {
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
        (_, PathRule::AppendIfMissing) if trimmed.ends_with(path) => trimmed.into(),
        _ => format!("{trimmed}{path}"),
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

fn header_map<'de, D: Deserializer<'de>>(from: D) -> Result<HeaderMap, D::Error> {
    parsed_by(from, headers)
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
            assert_eq!(endpoint(text, protocol, (rule, METRICS_PATH), false).unwrap().to_string(), expected);
        }
        assert_eq!(endpoint("c:4317", Grpc, (Append, ""), true).unwrap().to_string(), "http://c:4317/");
    }

    #[test]
    fn a_damaged_endpoint_is_refused_or_has_a_scheme_and_a_host() {
        for bytes in mutations(b"https://collector:4318/otlp?key=1") {
            if let Ok(uri) =
                endpoint(&String::from_utf8_lossy(&bytes), Protocol::Http, (PathRule::Append, LOGS_PATH), false)
            {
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
