//! Why a push failed.
//!
//! opentelemetry-otlp returns only a general error, and success for a request that was rejected in part. The rest is
//! in its debug events, which can also hold header values. So they are listened to here and never reach the log.

use std::{
    cmp::Reverse,
    collections::BTreeMap,
    error::Error,
    fmt::Debug,
    iter,
    sync::{Arc, Mutex},
    time::Duration,
};

use axum::http::{Response, StatusCode};
use opentelemetry_http::{Bytes, HttpError};
use percent_encoding::percent_decode_str;
use prost::Message;
use serde::de::IgnoredAny;
use tracing::{Event, Subscriber, field::Field, instrument::WithSubscriber};
use tracing_subscriber::{Layer, layer::Context, prelude::*};

use super::refusal::Refusal;
use crate::{
    config::otlp::{OtlpSettings, Protocol},
    sync::lock,
};

const LONGEST_CAUSE: usize = 400;
/// A shorter value, such as a tenant's number, would be found in every status code.
const SHORTEST_SECRET: usize = 4;
const HTTP_FAILURE: &str = "HttpFailure";

#[derive(Clone, Default)]
pub struct Diagnosis {
    /// Of the last attempt that failed.
    pub cause: Option<String>,
    pub refusal: Refusal,
    /// What the collector has said of a request that it took only in part, and how many items it has rejected.
    pub rejection: Option<String>,
    pub rejected: u64,
}

struct EventReader(Arc<Mutex<Diagnosis>>);

pub async fn diagnose<T>(future: impl Future<Output = T>) -> (T, Diagnosis) {
    let diagnosis = Arc::new(Mutex::new(Diagnosis::default()));
    let output = future.with_subscriber(tracing_subscriber::registry().with(EventReader(diagnosis.clone()))).await;
    (output, lock(&diagnosis).clone())
}

impl<S: Subscriber> Layer<S> for EventReader {
    fn on_event(&self, event: &Event, _: Context<S>) {
        let field = |name: &str| {
            let mut text = String::new();
            event.record(&mut |field: &Field, value: &dyn Debug| {
                if field.name() == name {
                    text = format!("{value:?}").trim_matches('"').into();
                }
            });
            text
        };
        let mut diagnosis = lock(&self.0);
        match event.metadata().name() {
            HTTP_FAILURE => {
                diagnosis.cause = Some(field("cause"));
                let wait = field("wait_seconds").parse().ok().map(Duration::from_secs_f64);
                diagnosis.refusal = Refusal { is_final: field("is_final") == "true", wait };
            }
            "TonicMetricsClient.ExportFailed" | "TonicLogsClient.ExportFailed" => {
                diagnosis.cause = Some(format!("gRPC status {}: {}", field("grpc_code"), field("grpc_message")));
                let details: Vec<u8> = serde_json::from_str(&field("grpc_details")).unwrap_or_default();
                diagnosis.refusal = Refusal::of_grpc(&field("grpc_code"), &details);
            }
            name if name.ends_with("LogsClient.PartialSuccess") => {
                diagnosis.rejected = field("rejected_log_records").parse().unwrap_or(0);
                let count = diagnosis.rejected;
                let why = field("error_message");
                diagnosis.rejection = Some(format!("the collector rejected {count} events: {why}"));
            }
            name if name.ends_with(".PartialSuccess") && field("rejected_data_points") != "0" => {
                let count = field("rejected_data_points");
                let why = field("error_message");
                diagnosis.rejection = Some(format!("the collector rejected {count} points: {why}"));
            }
            _ => {}
        }
    }
}

/// The part of `google.rpc.Status` that explains a refusal.
#[derive(Message)]
struct Status {
    #[prost(string, tag = "2")]
    message: String,
}

/// Any message whose fields are all passed over.
#[derive(Message)]
struct AnyMessage {}

/// The crate takes any reply of 200 for a success, even a proxy's sign-in page.
fn is_otlp_reply(response: &Response<Bytes>) -> bool {
    let body = response.body();
    let is_text = has_type(response, "text/");
    let as_json = serde_json::from_slice::<BTreeMap<String, IgnoredAny>>(body);
    body.is_empty() && !has_type(response, "text/html")
        || as_json.is_ok_and(|fields| fields.keys().all(|key| key == "partialSuccess"))
        || !is_text && AnyMessage::decode(body.as_ref()).is_ok()
}

fn has_type(response: &Response<Bytes>, start: &str) -> bool {
    let kind = response.headers().get("content-type");
    kind.is_some_and(|kind| kind.as_bytes().to_ascii_lowercase().starts_with(start.as_bytes()))
}

/// Of a web page only the title, since its links can hold our URL and its key in any encoding.
fn body_for_log(response: &Response<Bytes>) -> String {
    let body = String::from_utf8_lossy(response.body());
    if !has_type(response, "text/html") && !body.trim_start().starts_with('<') {
        return body.into();
    }
    let title = body.split_once("<title>").and_then(|(_, rest)| rest.split('<').next());
    title.map_or("a web page".into(), |title| format!("a web page titled {title}"))
}

/// Notes why a request failed, and makes a failure of a success that is no collector's.
pub fn check_http(result: &mut Result<Response<Bytes>, HttpError>) {
    let Refusal { is_final, wait } = result.as_ref().map(Refusal::of_http).unwrap_or_default();
    let cause = match result {
        Ok(response) if response.status().is_success() && is_otlp_reply(response) => return,
        Ok(response) if response.status().is_success() => {
            let status = std::mem::replace(response.status_mut(), StatusCode::BAD_REQUEST);
            format!("HTTP status {status}, but no OTLP reply: {}", body_for_log(response))
        }
        Ok(response) => {
            let decoded =
                Status::decode(response.body().as_ref()).ok().filter(|_| has_type(response, "application/x-protobuf"));
            format!(
                "HTTP status {}: {}",
                response.status(),
                decoded.map_or_else(|| body_for_log(response), |status| status.message)
            )
        }
        Err(error) => {
            let chain = iter::successors(Some(&**error as &dyn Error), |&error| error.source());
            chain.map(ToString::to_string).collect::<Vec<_>>().join(": ")
        }
    };
    let wait_seconds = wait.map(|wait| wait.as_secs_f64());
    tracing::event!(name: HTTP_FAILURE, tracing::Level::TRACE, cause = %cause, is_final, wait_seconds);
}

/// For gRPC the crate's error has what went wrong below the protocol, and its event what the collector said.
pub fn explain(error: &str, diagnosis: Option<String>) -> String {
    match error.split_once("gRPC code: ") {
        Some((_, below)) if below.contains(": ") => format!("gRPC status {below}"),
        _ => diagnosis.unwrap_or_else(|| error.into()),
    }
}

pub fn timed_out(limit: Duration) -> String {
    format!("no answer within {}", humantime::format_duration(Duration::from_millis(limit.as_millis() as u64)))
}

const CLOSED: &str = "; if the collector is running, check the scheme, the protocol and the client certificate";
const TOO_LARGE: &str = "; raise the receiver's limit on a request's size, or narrow --metrics";

/// Words of a cause, and what to do about it.
const REMEDIES: &[(&str, &str)] = &[
    ("larger than max", TOO_LARGE),
    ("too large", TOO_LARGE),
    ("causedasendentity", "; the collector's certificate is a CA's, so give it one with CA:FALSE"),
    // A server that refuses a client's certificate often closes before its alert can be read.
    ("broken pipe", CLOSED),
    ("connection reset", CLOSED),
    ("connection closed", CLOSED),
];

/// One short line, without any secret that the collector may have echoed, and with a remedy where one is known.
pub fn fit_for_log(cause: &str, settings: &OtlpSettings) -> String {
    // Quoting, as in JSON or a URL, would hide a secret from the search.
    let plain = |text: &str| percent_decode_str(text).decode_utf8_lossy().replace('\\', "");
    let mut cause = plain(cause);
    let mut secrets: Vec<_> =
        settings.secrets().iter().flat_map(|secret| [plain(secret), secret.replace('\\', "")]).collect();
    // One may be a part of another.
    secrets.sort_by_key(|secret| Reverse(secret.len()));
    for value in secrets {
        // The word after `Bearer` or `Basic` is as secret as the whole.
        for secret in [&value, value.rsplit(' ').next().unwrap_or_default()] {
            if secret.len() >= SHORTEST_SECRET {
                cause = cause.replace(secret, "<hidden>");
            }
        }
    }
    let line: String = cause.split_whitespace().collect::<Vec<_>>().join(" ").chars().take(LONGEST_CAUSE).collect();
    let remedy = match (settings.protocol, settings.endpoint.port_u16()) {
        (Protocol::Http, Some(4317)) => "; port 4317 is usually for --otlp.protocol grpc",
        (Protocol::Grpc, Some(4318)) => "; port 4318 is usually for --otlp.protocol http/protobuf",
        _ => REMEDIES.iter().find(|(words, _)| line.to_lowercase().contains(words)).map_or("", |(_, remedy)| remedy),
    };
    let route = settings.proxy.as_ref().map(|proxy| format!("through the proxy {}: ", proxy.url));
    route.unwrap_or_default() + line.trim_end_matches(':') + remedy
}
