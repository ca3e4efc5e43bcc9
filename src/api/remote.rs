//! Asking any exporter for its summary, over HTTP.

use anyhow::ensure;
use axum::{
    body::Body,
    http::{HeaderMap, Method, StatusCode, header},
};

use super::message::{Answer, MOST_REPLY_BYTES, SUMMARY_PATH, TIME_LIMIT};
use crate::{
    config::Remote,
    http_client::{self, Certificates, HttpClient, Reply},
    summary::NodeSummary,
};

const DEFAULT_PORT: u16 = 9450;

/// An error is a mistake in `remote`.
pub async fn ask_remote(remote: &Remote) -> anyhow::Result<Answer<NodeSummary>> {
    let client = client(remote)?;
    let url = &client.url;
    let sent = tokio::time::timeout(TIME_LIMIT, client.send(Method::GET, Body::empty(), MOST_REPLY_BYTES)).await;
    let Reply { status, body } = match sent {
        Ok(Ok(reply)) => reply,
        Ok(Err(error)) => return Ok(Answer::failed(format!("cannot ask {url}: {}", error.root_cause()))),
        Err(_) => return Ok(Answer::failed(format!("{url} does not answer"))),
    };
    Ok(match status {
        StatusCode::OK => match serde_json::from_slice(&body) {
            Ok(summary) => Answer::Value(summary),
            Err(error) => Answer::failed(format!("{url} gave no summary of a node: {error}")),
        },
        StatusCode::UNAUTHORIZED => Answer::Refused(format!("HTTP status {status}; check --basic-auth-file")),
        StatusCode::FORBIDDEN => Answer::Refused(format!("HTTP status {status}; check --cert-file and --key-file")),
        StatusCode::NOT_FOUND => {
            Answer::Refused(format!("HTTP status {status}; {url} is no exporter's, or an older one's"))
        }
        _ => Answer::Refused(format!("HTTP status {status} from {url}")),
    })
}

fn client(remote: &Remote) -> anyhow::Result<HttpClient> {
    let base = remote.url.trim_end_matches('/').trim_end_matches(SUMMARY_PATH).trim_end_matches("/metrics");
    // An unset shell variable must not stand for any exporter.
    ensure!(!base.is_empty(), "--url is empty");
    let is_bare_host = !base.contains([':', '/']);
    let base = if is_bare_host { format!("{base}:{DEFAULT_PORT}") } else { base.into() };

    let mut headers = HeaderMap::new();
    if let Some(path) = &remote.basic_auth_file {
        headers.insert(header::AUTHORIZATION, http_client::basic_auth(path)?);
    }
    let certificates = Certificates {
        purpose: "--url",
        ca_file: remote.ca_file.as_deref(),
        ca_flag: Some("--ca-file"),
        cert_file: remote.cert_file.as_deref(),
        key_file: remote.key_file.as_deref(),
    };
    HttpClient::new(http_client::url("--url", &base, SUMMARY_PATH)?, headers, &certificates)
}
