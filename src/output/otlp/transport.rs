//! The connection to the collector, over gRPC or HTTP.

use std::time::Duration;

use axum::http::{HeaderMap, Request, Response, header};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder, builderstates::WantsProtocols1};
use opentelemetry_http::{Bytes, HttpClient, HttpError, hyper::HyperClient};
use opentelemetry_otlp::{Compression, LogExporter, MetricExporter, WithExportConfig, WithHttpConfig, WithTonicConfig};
use opentelemetry_sdk::{
    error::OTelSdkResult,
    metrics::{data::ResourceMetrics, exporter::PushMetricExporter},
};
use tonic::{metadata::MetadataMap, transport::Endpoint};

use super::{
    diagnosis::{self, Diagnosis},
    refusal::Refusal,
};
use crate::{
    config::otlp::{self, OtlpSettings, Protocol},
    http_client::{Certificates, Connector},
};

pub struct Transport {
    exporter: MetricExporter,
    timeout: Duration,
}

pub struct Failure {
    pub cause: String,
    pub refusal: Refusal,
}

impl From<String> for Failure {
    fn from(cause: String) -> Self {
        Self { cause, refusal: Refusal::default() }
    }
}

impl Transport {
    /// Connects only when first used.
    pub fn new(settings: &OtlpSettings) -> anyhow::Result<Self> {
        let exporter = match settings.protocol {
            Protocol::Grpc => over_grpc(MetricExporter::builder().with_tonic(), settings)?.build(),
            Protocol::Http => over_http(MetricExporter::builder().with_http(), settings)?.build(),
        };
        Ok(Self { exporter: exporter?, timeout: settings.timeout })
    }

    pub async fn send(&self, metrics: &ResourceMetrics, time_left: Duration) -> Result<Diagnosis, Failure> {
        send(self.exporter.export(metrics), self.timeout.min(time_left)).await
    }
}

pub fn log_exporter(settings: &OtlpSettings) -> anyhow::Result<LogExporter> {
    Ok(match settings.protocol {
        Protocol::Grpc => over_grpc(LogExporter::builder().with_tonic(), settings)?.build(),
        Protocol::Http => over_http(LogExporter::builder().with_http(), settings)?.build(),
    }?)
}

/// With the crate's retries, which heed Retry-After.
pub async fn send(export: impl Future<Output = OTelSdkResult>, limit: Duration) -> Result<Diagnosis, Failure> {
    let (outcome, diagnosis) = diagnosis::diagnose(tokio::time::timeout(limit, export)).await;
    let cause = match outcome {
        Ok(Ok(())) => return Ok(diagnosis),
        Ok(Err(error)) => diagnosis::explain(&error.to_string(), diagnosis.cause),
        Err(_) => diagnosis.cause.unwrap_or_else(|| diagnosis::timed_out(limit)),
    };
    Err(Failure { cause, refusal: diagnosis.refusal })
}

fn over_grpc<B: WithTonicConfig + WithExportConfig>(builder: B, settings: &OtlpSettings) -> anyhow::Result<B> {
    let connector = with_tls(settings)?.enable_http2().wrap_connector(Connector(settings.proxy.clone()));
    // The channel's task outlives us, and would keep its socket and request while a TLS handshake hangs.
    let endpoint =
        Endpoint::from(settings.endpoint.clone()).connect_timeout(settings.push_timeout.min(settings.timeout));
    let builder = builder.with_channel(endpoint.connect_with_connector_lazy(connector)).with_timeout(settings.timeout);
    let builder = builder.with_metadata(MetadataMap::from_headers(settings.headers.clone()));
    Ok(if settings.compression == otlp::Compression::Gzip {
        builder.with_compression(Compression::Gzip)
    } else {
        builder
    })
}

fn over_http<B: WithHttpConfig + WithExportConfig>(builder: B, settings: &OtlpSettings) -> anyhow::Result<B> {
    let connector = with_tls(settings)?.enable_http1().wrap_connector(Connector(settings.proxy.clone()));
    let inner = HyperClient::new(connector, 2 * settings.timeout, None);
    let mut headers = settings.headers.clone();
    let forwarding = settings.proxy.iter().filter(|proxy| !proxy.tunnels);
    headers.extend(forwarding.filter_map(|proxy| Some((header::PROXY_AUTHORIZATION, proxy.authorization.clone()?))));
    let builder = builder.with_protocol(opentelemetry_otlp::Protocol::HttpBinary).with_timeout(settings.timeout);
    let builder = builder.with_endpoint(settings.endpoint.to_string()).with_http_client(Client { inner, headers });
    Ok(if settings.compression == otlp::Compression::Gzip {
        builder.with_compression(Compression::Gzip)
    } else {
        builder
    })
}

fn with_tls(settings: &OtlpSettings) -> anyhow::Result<HttpsConnectorBuilder<WantsProtocols1>> {
    Ok(HttpsConnectorBuilder::new().with_tls_config(tls(settings)?).https_or_http())
}

pub fn tls(settings: &OtlpSettings) -> anyhow::Result<rustls::ClientConfig> {
    let certificates = Certificates {
        purpose: "OTLP",
        ca_file: settings.ca_file.as_deref(),
        ca_flag: Some("--otlp.ca-file"),
        cert_file: settings.cert_file.as_deref(),
        key_file: settings.key_file.as_deref(),
    };
    certificates.client_config(settings.uses_tls())
}

#[derive(Debug)]
struct Client {
    inner: HyperClient<HttpsConnector<Connector>>,
    headers: HeaderMap,
}

#[async_trait::async_trait]
impl HttpClient for Client {
    async fn send_bytes(&self, mut request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        request.headers_mut().extend(self.headers.clone());
        let mut result = self.inner.send_bytes(request).await;
        diagnosis::check_http(&mut result);
        result
    }
}
