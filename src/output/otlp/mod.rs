//! Snapshots pushed over OTLP. It walks their families, so a new metric needs nothing here.

mod diagnosis;
mod logs;
mod names;
mod pipeline;
mod resource;
mod semconv;
mod sums;
mod transport;

use std::{collections::BTreeMap, time::Instant};

use opentelemetry::KeyValue;
use opentelemetry_sdk::Resource;
use pipeline::Pipeline;
pub use resource::Host;
use sums::Sums;
use transport::Transport;

use crate::{
    config::otlp::{Names, OtlpSettings, Protocol, Temporality},
    model::{Event, Snapshot},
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

impl Stream {
    fn with(&self, points: Vec<Point>) -> Self {
        Self { name: self.name.clone(), points, ..*self }
    }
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
    /// Each has its own start time. For cumulative sums the key is their start, and for deltas the request's number.
    pipelines: BTreeMap<u64, Pipeline>,
    sums: Sums,
}

/// So that a bad file stops start-up rather than each push.
pub fn check_certificates(settings: &OtlpSettings) -> anyhow::Result<()> {
    transport::tls(settings).map(drop)
}

impl Pusher {
    pub fn new(settings: OtlpSettings, host: &Host) -> Self {
        let resource = resource::resource(&settings, host);
        Self { settings, resource, transport: None, pipelines: BTreeMap::new(), sums: Sums::default() }
    }

    /// An error is the cause, fit for the log. Nothing is queued: the next push makes up for a failed one.
    pub async fn push(&mut self, snapshot: Snapshot) -> Result<(), String> {
        let mut streams = match self.settings.names {
            Names::Native => names::streams(&snapshot, |_, _| true),
            Names::Semconv => semconv::streams(&snapshot),
        };
        drop(snapshot);
        let groups = if self.settings.temporality == Temporality::Delta {
            self.sums.convert_to_deltas(&mut streams);
            BTreeMap::from([(0, streams)])
        } else {
            let (groups, starts) = (self.sums.split_by_start(streams), self.sums.starts());
            self.pipelines.retain(|start, _| starts.contains(start));
            groups
        };
        self.send(groups).await.map_err(|why| diagnosis::fit_for_log(&why, &self.settings))
    }

    pub async fn push_events(&self, events: &[Event], settings: &OtlpSettings) -> Result<(), String> {
        logs::push(events, settings, &self.resource).await
    }

    async fn send(&mut self, groups: BTreeMap<u64, Vec<Stream>>) -> Result<(), String> {
        let transport = self.transport.take().map_or_else(|| Transport::new(&self.settings), Ok);
        let transport = transport.map_err(|error| format!("{error:#}"))?;
        let most_bytes = if self.settings.protocol == Protocol::Grpc { GRPC_REQUEST_BYTES } else { HTTP_REQUEST_BYTES };
        let (mut requests, mut rejection, started) = (0, None, Instant::now());
        for (start, mut streams) in groups {
            while streams.iter().any(|stream| !stream.points.is_empty()) {
                // A delta starts at its pipeline's last collection, which must be in the last push and not in this one.
                let key = if self.settings.temporality == Temporality::Delta { requests } else { start };
                let pipeline =
                    self.pipelines.entry(key).or_insert_with(|| Pipeline::new(&self.settings, self.resource.clone()));
                let (metrics, deltas) = pipeline.take_request(&mut streams, most_bytes)?;
                let time_left = self.settings.push_timeout.saturating_sub(started.elapsed());
                rejection = transport.send(&metrics, time_left).await?.or(rejection);
                self.sums.confirm(deltas);
                requests += 1;
            }
        }
        self.transport = Some(transport);
        rejection.map_or(Ok(()), Err)
    }
}
