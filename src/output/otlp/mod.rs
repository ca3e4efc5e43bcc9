//! Snapshots pushed over OTLP. It walks their families, so a new metric needs nothing here.

mod deltas;
mod diagnosis;
mod names;
mod pipeline;
mod resource;
mod semconv;
mod tls;
mod transport;

use std::time::Instant;

use deltas::Deltas;
use opentelemetry::KeyValue;
use opentelemetry_sdk::Resource;
use pipeline::Pipeline;
pub use resource::Host;
use transport::Transport;

use crate::{
    config::otlp::{Names, OtlpSettings, Protocol, Temporality},
    model::Snapshot,
};

/// Under a Collector's default limits, which are 4 MiB for gRPC and 20 MiB for HTTP.
const GRPC_REQUEST_BYTES: usize = 3 << 20;
const HTTP_REQUEST_BYTES: usize = 16 << 20;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Instrument {
    Gauge,
    Counter,
    UpDownCounter,
}

/// One OpenTelemetry metric's part of a push.
struct Stream {
    name: String,
    unit: &'static str,
    description: &'static str,
    instrument: Instrument,
    points: Vec<Point>,
}

struct Point {
    attributes: Vec<KeyValue>,
    value: f64,
}

pub struct Pusher {
    settings: OtlpSettings,
    resource: Resource,
    /// Dropped after a failure, so that the next push connects anew and reads renewed certificates.
    transport: Option<Transport>,
    pipelines: Vec<Pipeline>,
    deltas: Deltas,
}

/// So that a bad file stops start-up rather than each push.
pub fn check_certificates(settings: &OtlpSettings) -> anyhow::Result<()> {
    tls::client_config(settings).map(drop)
}

impl Pusher {
    pub fn new(settings: OtlpSettings, host: &Host) -> Self {
        let resource = resource::resource(&settings, host);
        Self { settings, resource, transport: None, pipelines: Vec::new(), deltas: Deltas::default() }
    }

    /// An error is the cause, fit for the log. Nothing is queued: a cumulative counter catches up by itself.
    pub async fn push(&mut self, snapshot: Snapshot) -> Result<(), String> {
        let mut streams = match self.settings.names {
            Names::Native => names::streams(&snapshot, |_, _| true),
            Names::Semconv => semconv::streams(&snapshot),
        };
        drop(snapshot);
        if self.settings.temporality == Temporality::Delta {
            self.deltas.convert(&mut streams);
        }
        self.send(streams).await.map_err(|why| diagnosis::fit_for_log(&why, &self.settings))
    }

    async fn send(&mut self, mut streams: Vec<Stream>) -> Result<(), String> {
        let transport = self.transport.take().map_or_else(|| Transport::new(&self.settings), Ok);
        let transport = transport.map_err(|error| format!("{error:#}"))?;
        let most_bytes = if self.settings.protocol == Protocol::Grpc { GRPC_REQUEST_BYTES } else { HTTP_REQUEST_BYTES };
        let (mut requests, mut rejection, started) = (0, None, Instant::now());
        while streams.iter().any(|stream| !stream.points.is_empty()) {
            // A cumulative sum must keep one start time. A delta starts at its pipeline's last collection, which
            // must be in the last push and not in this one's previous request.
            let slot = if self.settings.temporality == Temporality::Delta { requests } else { 0 };
            if slot == self.pipelines.len() {
                self.pipelines.push(Pipeline::new(&self.settings, self.resource.clone()));
            }
            let metrics = self.pipelines[slot].take_request(&mut streams, most_bytes)?;
            let time_left = self.settings.push_timeout.saturating_sub(started.elapsed());
            rejection = transport.send(&metrics, time_left).await?.or(rejection);
            requests += 1;
        }
        self.transport = Some(transport);
        rejection.map_or(Ok(()), Err)
    }
}
