//! What OTLP's specification asks of a client whose request has failed.

use std::time::{Duration, SystemTime};

use axum::http::{Response, header};
use prost::Message;

/// So that one wrong header cannot silence a node for days.
const LONGEST_WAIT: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy, Default)]
pub struct Refusal {
    /// The same data must not be sent again.
    pub is_final: bool,
    /// No request may be sent for this long.
    pub wait: Option<Duration>,
}

/// The parts of `google.rpc.Status`, `Any`, `RetryInfo` and `Duration` that lead to a delay.
#[derive(Message)]
struct Status {
    #[prost(message, repeated, tag = "3")]
    details: Vec<Detail>,
}

#[derive(Message)]
struct Detail {
    #[prost(string, tag = "1")]
    type_url: String,
    #[prost(bytes, tag = "2")]
    value: Vec<u8>,
}

#[derive(Message)]
struct RetryInfo {
    #[prost(message, tag = "1")]
    delay: Option<Delay>,
}

#[derive(Message)]
struct Delay {
    #[prost(uint64, tag = "1")]
    seconds: u64,
}

impl Refusal {
    pub fn of_http<T>(response: &Response<T>) -> Self {
        let status = response.status().as_u16();
        let is_retryable = matches!(status, 429 | 502 | 503 | 504);
        // These say nothing of the data, which a collector will take once its login or its pipeline has been mended.
        let is_of_set_up = matches!(status, 401 | 403 | 404 | 405 | 407 | 408);
        let header = response.headers().get(header::RETRY_AFTER).and_then(|value| value.to_str().ok());
        let wait = header.filter(|_| is_retryable).and_then(|text| {
            let until_date = || httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).ok();
            text.trim().parse().ok().map(Duration::from_secs).or_else(until_date)
        });
        Self {
            is_final: status >= 400 && !is_retryable && !is_of_set_up,
            wait: wait.map(|wait| wait.min(LONGEST_WAIT)),
        }
    }

    pub fn of_grpc(code: &str, details: &[u8]) -> Self {
        let details = Status::decode(details).map(|status| status.details).unwrap_or_default();
        let retry = details.iter().find(|detail| detail.type_url.ends_with("google.rpc.RetryInfo"));
        let delay = retry.and_then(|detail| RetryInfo::decode(detail.value.as_slice()).ok()?.delay);
        Self {
            is_final: matches!(code, "InvalidArgument" | "AlreadyExists" | "FailedPrecondition"),
            wait: delay.map(|delay| Duration::from_secs(delay.seconds).min(LONGEST_WAIT)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wait_is_read_from_seconds_a_date_or_retry_info() {
        let of_header = |text: &str| {
            let response = Response::builder().status(503).header("Retry-After", text).body(()).unwrap();
            Refusal::of_http(&response).wait.map(|wait| wait.as_secs_f64().round() as u64 / 10)
        };
        let date = httpdate::fmt_http_date(SystemTime::now() + Duration::from_secs(129));
        assert_eq!(["120", &date, "999999", "soon"].map(of_header), [Some(12), Some(12), Some(360), None]);

        let details = b"\x1a\x1e\x0a\x16x/google.rpc.RetryInfo\x12\x04\x0a\x02\x08\x2d";
        assert_eq!(Refusal::of_grpc("Unavailable", details).wait, Some(Duration::from_secs(45)));
    }
}
