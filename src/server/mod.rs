//! The HTTP routes, and the sockets beside them.

mod access;
mod connections;
pub mod dme;
mod listener;
mod replies;
mod request;
mod socket;
mod web_config;

use std::{convert::Infallible, sync::Arc};

use axum::{
    Extension, Router,
    extract::{Query, State},
    http::{HeaderMap, StatusCode, header},
    response::{Html, IntoResponse, Response},
    routing::get,
};
use replies::Replies;
use tower_http::{CompressionLevel, compression::CompressionLayer};

use crate::{api::SUMMARY_PATH, exporter::Exporter, output::status_page, summary::Audience};

pub use access::Access;
pub use connections::serve;
pub use listener::listen;
pub use socket::ApiSocket;

/// These need neither a password nor a client certificate.
const PROBES: [&str; 2] = ["/-/healthy", "/-/ready"];

pub fn routes(exporter: Arc<Exporter>) -> Router {
    let of_dme = exporter.writer.names.dme.then(|| Router::new().route("/inbandraserrors", get(dme::ras_errors)));
    of_dme
        .unwrap_or_default()
        .route("/metrics", get(metrics).layer(CompressionLayer::new().quality(CompressionLevel::Fastest)))
        .route(PROBES[0], get(async || "Healthy.\n"))
        .route(PROBES[1], get(ready))
        .route("/", get(status))
        .route(SUMMARY_PATH, get(summary))
        .fallback(async || (StatusCode::NOT_FOUND, "Not found. The metrics are at /metrics.\n"))
        .with_state(exporter)
}

async fn metrics(
    State(exporter): State<Arc<Exporter>>,
    Extension(replies): Extension<Arc<Replies>>,
    Query(query): Query<Vec<(String, String)>>,
    headers: HeaderMap,
) -> Response {
    let groups = match request::groups(&query, exporter.groups) {
        Ok(groups) => groups,
        Err(why) => return (StatusCode::BAD_REQUEST, format!("collect[]: {why}\n")).into_response(),
    };
    let format = request::format(&headers);
    let readings = exporter.poll_for_page(groups, request::timeout(&headers, exporter.timeout)).await;
    match replies.page(|| exporter.writer.page(&readings, groups, format)).await {
        Ok(page) => ([(header::CONTENT_TYPE, format.content_type()), (header::VARY, "accept")], page).into_response(),
        Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
}

async fn ready(State(exporter): State<Arc<Exporter>>) -> (StatusCode, &'static str) {
    match exporter.has_polled() {
        true => (StatusCode::OK, "Ready.\n"),
        false => (StatusCode::SERVICE_UNAVAILABLE, "The first poll has not ended yet.\n"),
    }
}

async fn status(
    State(exporter): State<Arc<Exporter>>,
    Extension(replies): Extension<Arc<Replies>>,
) -> impl IntoResponse {
    let readings = exporter.poll_for_summary().await;
    let write = || Ok::<_, Infallible>(status_page::html(&exporter.summary(readings, Audience::Scraper)));
    let Ok(page) = replies.page(write).await;
    ([(header::CONTENT_SECURITY_POLICY, status_page::CONTENT_SECURITY_POLICY.as_str())], Html(page))
}

async fn summary(State(exporter): State<Arc<Exporter>>, Extension(replies): Extension<Arc<Replies>>) -> Response {
    let readings = exporter.poll_for_summary().await;
    match replies.page(|| serde_json::to_string(&exporter.summary(readings, Audience::Scraper))).await {
        Ok(json) => {
            ([(header::CONTENT_TYPE, "application/json"), (header::CACHE_CONTROL, "no-store")], json).into_response()
        }
        Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
}
