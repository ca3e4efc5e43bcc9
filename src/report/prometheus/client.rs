//! Prometheus's HTTP API. A reply is parsed one series at a time, since a fleet's can have a hundred thousand.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use anyhow::{Context, anyhow};
use axum::{
    body::Bytes,
    http::{HeaderMap, HeaderValue, Method, StatusCode, header},
};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::value::RawValue;

use crate::{
    config::QueryServer,
    host::{backoff::Backoff, file},
    http_client::{self, Certificates, HttpClient},
    model::{Period, Text},
};

/// Prometheus's own limit on a query is two minutes.
const TIME_LIMIT: Duration = Duration::from_secs(130);
const REPLY_LIMIT: usize = 512 << 20;
/// A period whose reply is larger is asked for in halves, down to a short one.
const USUAL_REPLY_LIMIT: usize = 16 << 20;
const SHORT_PERIOD_SECONDS: f64 = 600.0;
const MOST_TRIES: usize = 5;

pub type Labels = BTreeMap<Text, Text>;

pub struct Client {
    http: HttpClient,
    base: String,
    pub warnings: BTreeSet<Text>,
}

#[derive(Deserialize)]
struct Reply<'a> {
    status: String,
    error: Option<String>,
    #[serde(borrow)]
    data: Option<&'a RawValue>,
    #[serde(default)]
    warnings: Vec<String>,
    /// VictoriaMetrics says so if some of its storage did not answer.
    #[serde(default, rename = "isPartial")]
    is_partial: bool,
}

#[derive(Deserialize)]
struct Data<'a> {
    #[serde(borrow)]
    result: Vec<&'a RawValue>,
}

#[derive(Deserialize)]
struct Series {
    metric: Labels,
    value: Option<Sample>,
    #[serde(default)]
    values: Vec<Sample>,
}

/// Unix seconds, and the value.
type Sample = (f64, Text);

impl Client {
    pub fn new(server: &QueryServer) -> anyhow::Result<Self> {
        let base = server.url.trim_end_matches('/').trim_end_matches("/api/v1/query").trim_end_matches("/api/v1");
        let url = http_client::url("--prometheus", base, "/api/v1/query")?;
        let certificates = Certificates { purpose: "--prometheus", ..Certificates::default() };
        let http = HttpClient::new(url, headers(server)?, &certificates)?;
        Ok(Self { http, base: base.into(), warnings: BTreeSet::new() })
    }

    /// `time` is in Unix seconds. Series whose value is no finite number are left out.
    pub async fn query(&mut self, expression: &str, time: f64) -> anyhow::Result<Vec<(Labels, f64)>> {
        let body = self.post("query", &instant(expression, time), REPLY_LIMIT).await?;
        let mut found = Vec::new();
        self.each_sample(&body, &mut |labels, _, value| found.push((labels.clone(), value)))?;
        Ok(found)
    }

    /// Evaluates `expression` at the end of `period`, giving it the period's length as a range such as `[5000ms]`.
    /// `each` may get a series once for each part of the period, in order.
    pub async fn query_over(
        &mut self,
        expression: impl Fn(&str) -> String,
        period: Period,
        mut each: impl FnMut(&Labels, f64),
    ) -> anyhow::Result<()> {
        let mut parts = vec![period];
        while let Some(part) = parts.pop() {
            let range = format!("[{:.0}ms]", (part.seconds() * 1e3).max(1.0));
            let may_split = part.seconds() > SHORT_PERIOD_SECONDS;
            let limit = if may_split { USUAL_REPLY_LIMIT } else { REPLY_LIMIT };
            match self.post("query", &instant(&expression(&range), part.to), limit).await {
                Ok(body) => self.each_sample(&body, &mut |labels, _, value| each(labels, value))?,
                Err(error) if may_split && is_too_large(&error) => {
                    parts.extend(part.pieces((part.seconds() / 2.0).ceil()).rev());
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// `each` gets the labels, the time and the value of each point.
    pub async fn query_range(
        &mut self,
        expression: &str,
        period: Period,
        step_seconds: f64,
        mut each: impl FnMut(&Labels, f64, f64),
    ) -> anyhow::Result<()> {
        // With its cache, VictoriaMetrics would move the steps.
        let form = format!("query={}&{}&step={step_seconds}&nocache=1", encoded(expression), bounds(period));
        let body = self.post("query_range", &form, REPLY_LIMIT).await?;
        self.each_sample(&body, &mut each)
    }

    /// From the server's index, so a series may have its samples some hours outside `period`.
    pub async fn series(
        &mut self,
        selector: &str,
        period: Period,
        mut each: impl FnMut(&Labels),
    ) -> anyhow::Result<()> {
        let form = format!("match%5B%5D={}&{}", encoded(selector), bounds(period));
        let body = self.post("series", &form, REPLY_LIMIT).await?;
        let all: Vec<&RawValue> = serde_json::from_str(self.data(&body)?.get())?;
        for labels in all {
            each(&printable(parse(labels)?));
        }
        Ok(())
    }

    fn each_sample(&mut self, body: &[u8], each: &mut dyn FnMut(&Labels, f64, f64)) -> anyhow::Result<()> {
        let Data { result } = serde_json::from_str(self.data(body)?.get())?;
        for series in result {
            let Series { metric, value, values } = parse(series)?;
            let labels = printable(metric);
            for (time, value) in value.into_iter().chain(values) {
                if let Some(value) = value.parse().ok().filter(|value: &f64| value.is_finite() && *value >= 0.0) {
                    each(&labels, time, value);
                }
            }
        }
        Ok(())
    }

    fn data<'a>(&mut self, body: &'a [u8]) -> anyhow::Result<&'a RawValue> {
        let reply = serde_json::from_slice::<Reply>(body).ok().filter(|reply| reply.status == "success");
        let Some(Reply { data: Some(data), warnings, is_partial, .. }) = reply else {
            return Err(explain(StatusCode::OK, body).context(format!("cannot query {}", self.http.url)));
        };
        let partial = is_partial.then(|| "only a part of its storage answered".into());
        self.warnings.extend(warnings.into_iter().chain(partial).filter_map(|warning| file::printable(&warning)));
        Ok(data)
    }

    /// Tries again if the server is busy, or the connection breaks.
    async fn post(&self, route: &str, form: &str, most_bytes: usize) -> anyhow::Result<Bytes> {
        let url = http_client::url("--prometheus", &self.base, &format!("/api/v1/{route}"))?;
        // VictoriaMetrics would hide its newest samples. Prometheus passes over that parameter.
        let form = format!("{form}&latency_offset=1ms");
        let mut backoff = Backoff::default();
        let mut tries = 0;
        loop {
            let sending = self.http.send_to(url.clone(), Method::POST, form.clone().into(), most_bytes);
            let (error, is_passing) = match tokio::time::timeout(TIME_LIMIT, sending).await {
                Ok(Ok(reply)) if reply.status.is_success() => return Ok(reply.body),
                Ok(Ok(reply)) => (explain(reply.status, &reply.body), reply.status == StatusCode::TOO_MANY_REQUESTS),
                Ok(Err(error)) => {
                    let has_broken = has_connection_broken(&error);
                    (error, has_broken)
                }
                Err(_) => (anyhow!("it did not answer in time"), false),
            };
            tries += 1;
            if !is_passing || tries == MOST_TRIES {
                return Err(error).with_context(|| format!("cannot query {url}"));
            }
            backoff.fail();
            tokio::time::sleep(backoff.time_left()).await;
        }
    }
}

/// Without `honor_labels`, a label of ours gets a prefix if the target has one of that name, such as `pod` or `partition`.
pub fn own<'a>(labels: &'a Labels, name: &str) -> Option<&'a Text> {
    labels.get(format!("exported_{name}").as_str()).or(labels.get(name))
}

/// A quoted pattern that matches exactly these values. A JSON string is a valid one in PromQL.
pub fn any_of<'a>(values: impl IntoIterator<Item = &'a Text>) -> String {
    let escape = |c: char| if c.is_ascii_punctuation() { format!("\\{c}") } else { c.into() };
    let escaped: Vec<String> = values.into_iter().map(|value| value.chars().map(escape).collect()).collect();
    serde_json::Value::from(escaped.join("|")).to_string()
}

fn instant(expression: &str, time: f64) -> String {
    format!("query={}&time={time:.3}", encoded(expression))
}

fn bounds(period: Period) -> String {
    format!("start={:.3}&end={:.3}", period.from, period.to)
}

fn encoded(text: &str) -> String {
    utf8_percent_encode(text, NON_ALPHANUMERIC).to_string()
}

fn parse<T: DeserializeOwned>(json: &RawValue) -> anyhow::Result<T> {
    serde_json::from_str(json.get()).context("the server's answer is not in Prometheus's form")
}

fn printable(mut labels: Labels) -> Labels {
    labels.retain(|_, value| file::printable(value).map(|printable| *value = printable).is_some());
    labels
}

fn is_too_large(error: &anyhow::Error) -> bool {
    error.chain().any(|cause| cause.is::<http_body_util::LengthLimitError>())
}

/// A server that cannot be reached at all is most often a wrong address.
fn has_connection_broken(error: &anyhow::Error) -> bool {
    let of_client = error.downcast_ref::<hyper_util::client::legacy::Error>();
    !of_client.is_some_and(|error| error.is_connect()) && !is_too_large(error)
}

fn explain(status: StatusCode, body: &[u8]) -> anyhow::Error {
    match serde_json::from_slice::<Reply>(body) {
        Ok(Reply { error: Some(error), .. }) => anyhow!("HTTP status {status}: {error:.300}"),
        _ if matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) => {
            anyhow!("HTTP status {status}; check --bearer-token-file, --basic-auth-file and --tenant")
        }
        _ if body.trim_ascii_start().starts_with(b"<") => anyhow!(
            "HTTP status {status} with an HTML page, as from a proxy or a sign-in page, and no answer of Prometheus's"
        ),
        _ => anyhow!("HTTP status {status}, and no answer of Prometheus's: {:.200}", String::from_utf8_lossy(body)),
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
