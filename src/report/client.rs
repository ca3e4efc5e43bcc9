//! Instant queries to Prometheus's HTTP API.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use anyhow::{Context, anyhow, bail};
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;

use crate::{
    config::QueryServer,
    host::file,
    http_client::{self, Certificates, HttpClient},
    model::Text,
};

/// Prometheus's own limit on a query is two minutes.
const TIME_LIMIT: Duration = Duration::from_secs(130);
const REPLY_LIMIT: usize = 512 << 20;

pub type Labels = BTreeMap<Text, Text>;

pub struct Client {
    http: HttpClient,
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
        let base = server.url.trim_end_matches('/').trim_end_matches("/api/v1/query").trim_end_matches("/api/v1");
        let url = http_client::url("--prometheus", base, "/api/v1/query")?;
        let certificates = Certificates { purpose: "--prometheus", ..Certificates::default() };
        Ok(Self { http: HttpClient::new(url, headers(server)?, &certificates)?, warnings: BTreeSet::new() })
    }

    /// `time` is in Unix seconds. Series whose value is no finite number are left out.
    pub async fn query(&mut self, expression: &str, time: f64) -> anyhow::Result<Vec<(Labels, f64)>> {
        let reply = tokio::time::timeout(TIME_LIMIT, self.post(expression, time)).await;
        let reply = reply.unwrap_or_else(|_| Err(anyhow!("it did not answer in time")));
        let Reply { data, warnings, is_partial, .. } =
            reply.with_context(|| format!("cannot query {}", self.http.url))?;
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
        let http_client::Reply { status, body } = self.http.send(Method::POST, form.into(), REPLY_LIMIT).await?;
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
        headers.insert(header::AUTHORIZATION, http_client::bearer_auth(path)?);
    }
    if let Some(path) = &server.basic_auth_file {
        headers.insert(header::AUTHORIZATION, http_client::basic_auth(path)?);
    }
    if let Some(tenant) = &server.tenant {
        headers.insert("x-scope-orgid", tenant.trim().parse().context("--tenant")?);
    }
    Ok(headers)
}
