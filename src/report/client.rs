//! Instant queries to Prometheus's HTTP API.

use std::{
    collections::{BTreeMap, BTreeSet},
    env,
    path::Path,
    time::Duration,
};

use anyhow::{Context, anyhow, bail, ensure};
use axum::{
    body::{Body, to_bytes},
    http::{HeaderMap, HeaderValue, Request, StatusCode, Uri, header},
};
use base64::{Engine, prelude::BASE64_STANDARD};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::{client::legacy, rt::TokioExecutor};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;

use crate::{
    config::{Proxy, QueryServer},
    host::file,
    model::Text,
    output::otlp::{Connector, system_tls},
};

/// Prometheus's own limit on a query is two minutes.
const TIME_LIMIT: Duration = Duration::from_secs(130);
const REPLY_LIMIT: usize = 512 << 20;

pub type Labels = BTreeMap<Text, Text>;

pub struct Client {
    inner: legacy::Client<HttpsConnector<Connector>, Body>,
    url: Uri,
    headers: HeaderMap,
    pub warnings: BTreeSet<Text>,
}

#[derive(Deserialize)]
struct Reply {
    status: String,
    error: Option<String>,
    data: Option<Data>,
    #[serde(default)]
    warnings: Vec<String>,
    /// VictoriaMetrics says so if some of its storage did not answer.
    #[serde(default, rename = "isPartial")]
    is_partial: bool,
}

#[derive(Deserialize)]
struct Data {
    result: Vec<Series>,
}

#[derive(Deserialize)]
struct Series {
    metric: BTreeMap<Text, String>,
    value: (f64, String),
}

impl Client {
    pub fn new(server: &QueryServer) -> anyhow::Result<Self> {
        let scheme = if server.url.contains("://") { "" } else { "http://" };
        let base = server.url.trim_end_matches('/').trim_end_matches("/api/v1/query").trim_end_matches("/api/v1");
        ensure!(!base.contains(['@', '?', '#']), "--prometheus takes no password or query; see --basic-auth-file");
        let url: Uri = format!("{scheme}{base}/api/v1/query").parse().context("--prometheus is no URL")?;
        ensure!(matches!(url.scheme_str(), Some("http" | "https")), "--prometheus must start with http:// or https://");
        let proxy = Proxy::of_environment(&url, env::vars_os())?;
        let mut headers = headers(server)?;
        let forwarding = proxy.iter().filter(|proxy| !proxy.tunnels);
        headers
            .extend(forwarding.filter_map(|proxy| Some((header::PROXY_AUTHORIZATION, proxy.authorization.clone()?))));
        let connector = HttpsConnectorBuilder::new().with_tls_config(system_tls()?).https_or_http().enable_http1();
        let inner = legacy::Client::builder(TokioExecutor::new()).build(connector.wrap_connector(Connector(proxy)));
        Ok(Self { inner, url, headers, warnings: BTreeSet::new() })
    }

    /// `time` is in Unix seconds. Series whose value is no finite number are left out.
    pub async fn query(&mut self, expression: &str, time: f64) -> anyhow::Result<Vec<(Labels, f64)>> {
        let reply = tokio::time::timeout(TIME_LIMIT, self.post(expression, time)).await;
        let reply = reply.unwrap_or_else(|_| Err(anyhow!("it did not answer in time")));
        let Reply { data, warnings, is_partial, .. } = reply.with_context(|| format!("cannot query {}", self.url))?;
        let partial = is_partial.then(|| "only a part of its storage answered".into());
        self.warnings.extend(warnings.into_iter().chain(partial).filter_map(|warning| file::printable(&warning)));
        let series = |Series { metric, value }| {
            let labels = metric.into_iter().filter_map(|(name, value)| Some((name, file::printable(&value)?)));
            Some((labels.collect(), value.1.parse().ok().filter(|value: &f64| value.is_finite() && *value >= 0.0)?))
        };
        Ok(data.into_iter().flat_map(|data| data.result).filter_map(series).collect())
    }

    async fn post(&self, expression: &str, time: f64) -> anyhow::Result<Reply> {
        // VictoriaMetrics would hide its newest samples. Prometheus passes over that parameter.
        let form =
            format!("query={}&time={time:.3}&latency_offset=1ms", utf8_percent_encode(expression, NON_ALPHANUMERIC));
        let mut request = Request::post(&self.url).body(Body::from(form))?;
        *request.headers_mut() = self.headers.clone();
        let response = self.inner.request(request).await?;
        let (status, body) = (response.status(), to_bytes(Body::new(response.into_body()), REPLY_LIMIT).await?);
        match serde_json::from_slice::<Reply>(&body) {
            Ok(reply) if reply.status == "success" && reply.data.is_some() && status.is_success() => Ok(reply),
            Ok(Reply { error: Some(error), .. }) => bail!("HTTP status {status}: {error:.300}"),
            _ if matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) => {
                bail!("HTTP status {status}; check --bearer-token-file, --basic-auth-file and --tenant")
            }
            _ if body.trim_ascii_start().starts_with(b"<") => {
                bail!(
                    "HTTP status {status} with an HTML page, as from a proxy or a sign-in page, and no answer of Prometheus's"
                )
            }
            _ => bail!("HTTP status {status}, and no answer of Prometheus's: {:.200}", String::from_utf8_lossy(&body)),
        }
    }
}

fn headers(server: &QueryServer) -> anyhow::Result<HeaderMap> {
    let mut headers = HeaderMap::new();
    headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/x-www-form-urlencoded"));
    if let Some(path) = &server.bearer_token_file {
        headers.insert(header::AUTHORIZATION, format!("Bearer {}", secret(path)?).parse()?);
    }
    if let Some(path) = &server.basic_auth_file {
        let pair = Some(secret(path)?).filter(|pair| pair.contains(':'));
        let pair = pair.with_context(|| format!("{} must hold USER:PASSWORD", path.display()))?;
        headers.insert(header::AUTHORIZATION, format!("Basic {}", BASE64_STANDARD.encode(pair)).parse()?);
    }
    if let Some(tenant) = &server.tenant {
        headers.insert("x-scope-orgid", tenant.trim().parse().context("--tenant")?);
    }
    Ok(headers)
}

fn secret(path: &Path) -> anyhow::Result<String> {
    let bytes = file::read(path, file::ATTRIBUTE_LIMIT).with_context(|| format!("cannot read {}", path.display()))?;
    let text = file::trim(&String::from_utf8_lossy(&bytes)).to_owned();
    ensure!(!text.is_empty() && !text.contains(char::is_control), "{} must hold one line of text", path.display());
    Ok(text)
}
