//! Snapshots pushed over OTLP. It walks their families, so a new metric needs nothing here.

mod diagnosis;
mod logs;
mod names;
mod pipeline;
mod refusal;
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
use transport::{Failure, Transport};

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
    /// By host and port: the collectors that have asked for a wait, with its end and their words.
    waits: BTreeMap<String, (Instant, String)>,
}

/// What has become of some events. The cause is fit for the log.
pub enum EventsPushed {
    All,
    /// The others have arrived. None is to be sent again.
    Lost {
        count: u64,
        cause: String,
    },
    NotYet {
        cause: String,
    },
}

/// So that a bad file stops start-up rather than each push.
pub fn check_certificates(settings: &OtlpSettings) -> anyhow::Result<()> {
    transport::tls(settings).map(drop)
}

impl Pusher {
    pub fn new(settings: OtlpSettings, host: &Host) -> Self {
        let resource = resource::resource(&settings, host);
        Self {
            settings,
            resource,
            transport: None,
            pipelines: BTreeMap::new(),
            sums: Sums::default(),
            waits: BTreeMap::new(),
        }
    }

    /// An error is the cause, fit for the log. Nothing is queued: the next push makes up for a failed one.
    pub async fn push(&mut self, snapshot: Snapshot) -> Result<(), String> {
        if let Some(cause) = self.cause_of_wait(&self.settings) {
            return Err(cause);
        }
        let mut streams = match self.settings.names {
            Names::Native => names::streams(&snapshot, |_, _| true),
            Names::Semconv => semconv::streams(&snapshot),
        };
        drop(snapshot);
        let groups = if self.settings.temporality == Temporality::Delta {
            self.sums.convert_to_deltas(&mut streams);
            BTreeMap::from([(0, streams)])
        } else {
            let groups = self.sums.split_by_start(streams);
            let starts = self.sums.starts();
            self.pipelines.retain(|start, _| starts.contains(start));
            groups
        };
        let sent = self.send(groups).await;
        sent.map_err(|failure| self.heed(&failure, &self.settings.clone()))
    }

    pub async fn push_events(&mut self, events: &[Event], settings: &OtlpSettings) -> EventsPushed {
        if let Some(cause) = self.cause_of_wait(settings) {
            return EventsPushed::NotYet { cause };
        }
        let count = events.len() as u64;
        match logs::push(events, settings, &self.resource).await {
            Ok(diagnosis) => match diagnosis.rejection {
                Some(why) => EventsPushed::Lost {
                    count: diagnosis.rejected.min(count),
                    cause: diagnosis::fit_for_log(&why, settings),
                },
                None => EventsPushed::All,
            },
            Err(failure) if failure.refusal.is_final => {
                EventsPushed::Lost { count, cause: self.heed(&failure, settings) }
            }
            Err(failure) => EventsPushed::NotYet { cause: self.heed(&failure, settings) },
        }
    }

    fn cause_of_wait(&self, settings: &OtlpSettings) -> Option<String> {
        let (end, cause) = self.waits.get(&settings.collector())?;
        (Instant::now() < *end).then(|| cause.clone())
    }

    /// Returns the cause, fit for the log.
    fn heed(&mut self, failure: &Failure, settings: &OtlpSettings) -> String {
        let cause = diagnosis::fit_for_log(&failure.cause, settings);
        if let Some(wait) = failure.refusal.wait {
            self.waits.insert(settings.collector(), (Instant::now() + wait, cause.clone()));
        }
        cause
    }

    async fn send(&mut self, groups: BTreeMap<u64, Vec<Stream>>) -> Result<(), Failure> {
        let transport = self.transport.take().map_or_else(|| Transport::new(&self.settings), Ok);
        let transport = transport.map_err(|error| format!("{error:#}"))?;
        let most_bytes = if self.settings.protocol == Protocol::Grpc { GRPC_REQUEST_BYTES } else { HTTP_REQUEST_BYTES };
        let mut requests = 0;
        let mut rejection = None;
        let started = Instant::now();
        for (start, mut streams) in groups {
            while streams.iter().any(|stream| !stream.points.is_empty()) {
                // A delta starts at its pipeline's last collection, which must be in the last push and not in this one.
                let key = if self.settings.temporality == Temporality::Delta { requests } else { start };
                let pipeline =
                    self.pipelines.entry(key).or_insert_with(|| Pipeline::new(&self.settings, self.resource.clone()));
                let (metrics, deltas) = pipeline.take_request(&mut streams, most_bytes)?;
                let time_left = self.settings.push_timeout.saturating_sub(started.elapsed());
                rejection = transport.send(&metrics, time_left).await?.rejection.or(rejection);
                self.sums.confirm(deltas);
                requests += 1;
            }
        }
        self.transport = Some(transport);
        rejection.map_or(Ok(()), |why| Err(why.into()))
    }
}
