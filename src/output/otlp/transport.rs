//! The connection to the collector, over gRPC or HTTP.

use std::time::Duration;

use axum::http::{HeaderMap, Request, Response, header};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use opentelemetry_http::{Bytes, HttpClient, HttpError, hyper::HyperClient};
use opentelemetry_otlp::{Compression, MetricExporter, WithExportConfig, WithHttpConfig, WithTonicConfig};
use opentelemetry_sdk::metrics::{data::ResourceMetrics, exporter::PushMetricExporter};
use tonic::{metadata::MetadataMap, transport::Endpoint};

use super::{diagnosis, proxy::Connector, tls};
use crate::config::otlp::{self, OtlpSettings, Protocol};

pub struct Transport {
    exporter: MetricExporter,
    timeout: Duration,
}

impl Transport {
    /// Connects only when first used.
    pub fn new(settings: &OtlpSettings) -> anyhow::Result<Self> {
        let OtlpSettings { endpoint, timeout, .. } = settings;
        let connector = HttpsConnectorBuilder::new().with_tls_config(tls::client_config(settings)?).https_or_http();
        let tcp = Connector(settings.proxy.clone());

        let (mut headers, gzip) = (settings.headers.clone(), settings.compression == otlp::Compression::Gzip);
        let forwarding = settings.proxy.iter().filter(|proxy| !proxy.tunnels);
        headers
            .extend(forwarding.filter_map(|proxy| Some((header::PROXY_AUTHORIZATION, proxy.authorization.clone()?))));
        let exporter = match settings.protocol {
            Protocol::Grpc => {
                let connector = connector.enable_http2().wrap_connector(tcp);
                // The channel's task outlives us, and would keep its socket and request while a TLS handshake hangs.
                let endpoint = Endpoint::from(endpoint.clone()).connect_timeout(settings.push_timeout.min(*timeout));
                let channel = endpoint.connect_with_connector_lazy(connector);
                let builder = MetricExporter::builder().with_tonic().with_channel(channel).with_timeout(*timeout);
                let builder = builder.with_metadata(MetadataMap::from_headers(headers));
                if gzip { builder.with_compression(Compression::Gzip) } else { builder }.build()
            }
            Protocol::Http => {
                let inner = HyperClient::new(connector.enable_http1().wrap_connector(tcp), 2 * *timeout, None);
                let builder =
                    MetricExporter::builder().with_http().with_protocol(opentelemetry_otlp::Protocol::HttpBinary);
                let builder = builder.with_endpoint(endpoint.to_string()).with_timeout(*timeout);
                let builder = builder.with_http_client(Client { inner, headers });
                if gzip { builder.with_compression(Compression::Gzip) } else { builder }.build()
            }
        };
        Ok(Self { exporter: exporter?, timeout: *timeout })
    }

    /// With the crate's retries, which heed Retry-After. `Ok(Some(_))` is a request that was accepted only in part.
    pub async fn send(&self, metrics: &ResourceMetrics, time_left: Duration) -> Result<Option<String>, String> {
        let limit = self.timeout.min(time_left);
        let (outcome, diagnosis) =
            diagnosis::diagnose(tokio::time::timeout(limit, self.exporter.export(metrics))).await;
        match outcome {
            Ok(Ok(())) => Ok(diagnosis.rejection),
            Ok(Err(error)) => Err(diagnosis::explain(&error.to_string(), diagnosis.cause)),
            Err(_) => Err(diagnosis.cause.unwrap_or_else(|| diagnosis::timed_out(limit))),
        }
    }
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
