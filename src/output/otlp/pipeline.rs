//! The SDK's instruments, driven by hand: load some points, collect them as one request.
//!
//! Its periodic reader is not used, since that can neither wait for a poll, split a push nor say why one failed.

use std::{
    collections::HashMap,
    mem,
    sync::{
        Arc, Mutex, Weak,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use opentelemetry::{
    InstrumentationScope,
    metrics::{AsyncInstrument, Counter, Meter, MeterProvider},
};
use opentelemetry_sdk::{
    Resource,
    error::OTelSdkResult,
    metrics::{
        self as sdk, InstrumentKind, ManualReader, SdkMeterProvider, data::ResourceMetrics, reader::MetricReader,
    },
};

use super::{Instrument, Point, Stream, semconv};
use crate::{
    config::otlp::{Names, OtlpSettings, Temporality},
    sync::lock,
};

const FEWEST_POINTS: usize = 1000;
/// Upper bounds on protobuf's bytes for a point's times, value and framing, and for an attribute's framing.
const POINT_BYTES: usize = 36;
const ATTRIBUTE_BYTES: usize = 12;

pub struct Pipeline {
    _provider: SdkMeterProvider,
    reader: SharedReader,
    meter: Meter,
    temporality: Temporality,
    /// Read by the provider's view as each instrument is made.
    next_limit: Arc<AtomicUsize>,
    inputs: HashMap<String, Input>,
}

struct Input {
    /// The most points for one request. Past its limit the SDK would fold series into one overflow point.
    capacity: usize,
    kind: InputKind,
}

enum InputKind {
    /// Emptied by an observable instrument's callback. Unlike the other kind, those forget a series that has vanished.
    Observed(Arc<Mutex<Vec<Point>>>),
    Delta(Counter<f64>),
}

impl Pipeline {
    pub fn new(settings: &OtlpSettings, resource: Resource) -> Self {
        let temporality = match settings.temporality {
            Temporality::Cumulative => sdk::Temporality::Cumulative,
            Temporality::Delta => sdk::Temporality::Delta,
        };
        let reader = SharedReader(Arc::new(ManualReader::builder().with_temporality(temporality).build()));
        let next_limit = Arc::new(AtomicUsize::new(0));
        let limit = next_limit.clone();
        let provider = SdkMeterProvider::builder()
            .with_resource(resource)
            .with_reader(reader.clone())
            .with_view(move |_| {
                sdk::Stream::builder().with_cardinality_limit(limit.load(Ordering::Relaxed)).build().ok()
            })
            .build();
        let mut scope = InstrumentationScope::builder(env!("CARGO_PKG_NAME")).with_version(env!("CARGO_PKG_VERSION"));
        if settings.names == Names::Semconv {
            scope = scope.with_schema_url(semconv::SCHEMA_URL);
        }
        let meter = provider.meter_with_scope(scope.build());
        Self {
            _provider: provider,
            reader,
            meter,
            temporality: settings.temporality,
            next_limit,
            inputs: HashMap::new(),
        }
    }

    /// Takes from `streams` the points that fit in one request, and leaves the rest. Also returns its deltas.
    pub fn take_request(
        &mut self,
        streams: &mut [Stream],
        most_bytes: usize,
    ) -> Result<(ResourceMetrics, Vec<Stream>), String> {
        let mut bytes = 0;
        let mut deltas = Vec::new();
        for stream in streams.iter_mut().filter(|stream| !stream.points.is_empty()) {
            let input = self.input(stream);
            let fits = |point: &&Point| {
                let had_room = bytes < most_bytes;
                bytes += encoded_bytes(point);
                had_room
            };
            let count = stream.points.iter().take(input.capacity).take_while(fits).count();
            let points: Vec<_> = stream.points.drain(..count).collect();
            match &input.kind {
                InputKind::Observed(waiting) => lock(waiting).extend(points),
                InputKind::Delta(counter) => {
                    for point in &points {
                        counter.add(point.value, &point.attributes);
                    }
                    deltas.push(stream.with(points));
                }
            }
        }
        let mut metrics = ResourceMetrics::default();
        self.reader.collect(&mut metrics).map_err(|error| error.to_string())?;
        Ok((metrics, deltas))
    }

    fn input(&mut self, stream: &Stream) -> &Input {
        self.inputs.entry(stream.name.clone()).or_insert_with(|| {
            let capacity = stream.points.len().max(FEWEST_POINTS);
            // A delta counter still holds the last request's series when it is given the next.
            self.next_limit.store(2 * capacity, Ordering::Relaxed);
            Input { capacity, kind: instrument(&self.meter, stream, self.temporality) }
        })
    }
}

fn instrument(meter: &Meter, stream: &Stream, temporality: Temporality) -> InputKind {
    let name = stream.name.clone();
    let Stream { unit, description, .. } = stream;
    let waiting = Arc::new(Mutex::new(Vec::new()));
    let input = InputKind::Observed(waiting.clone());
    let observe = move |observer: &dyn AsyncInstrument<f64>| {
        for Point { value, attributes } in mem::take(&mut *lock(&waiting)) {
            observer.observe(value, &attributes);
        }
    };
    match stream.instrument {
        Instrument::Counter if temporality == Temporality::Delta => {
            return InputKind::Delta(meter.f64_counter(name).with_unit(*unit).with_description(*description).build());
        }
        Instrument::Counter => {
            meter
                .f64_observable_counter(name)
                .with_unit(*unit)
                .with_description(*description)
                .with_callback(observe)
                .build();
        }
        Instrument::UpDownCounter => {
            let builder = meter.f64_observable_up_down_counter(name);
            builder.with_unit(*unit).with_description(*description).with_callback(observe).build();
        }
        Instrument::Gauge => {
            meter
                .f64_observable_gauge(name)
                .with_unit(*unit)
                .with_description(*description)
                .with_callback(observe)
                .build();
        }
    }
    input
}

fn encoded_bytes(point: &Point) -> usize {
    let attributes =
        point.attributes.iter().map(|each| ATTRIBUTE_BYTES + each.key.as_str().len() + each.value.as_str().len());
    POINT_BYTES + attributes.sum::<usize>()
}

/// The provider takes its reader, so this lets us keep hold of it too.
#[derive(Clone, Debug)]
struct SharedReader(Arc<ManualReader>);

impl MetricReader for SharedReader {
    fn register_pipeline(&self, pipeline: Weak<sdk::Pipeline>) {
        self.0.register_pipeline(pipeline);
    }

    fn collect(&self, metrics: &mut ResourceMetrics) -> OTelSdkResult {
        self.0.collect(metrics)
    }

    fn force_flush(&self) -> OTelSdkResult {
        self.0.force_flush()
    }

    fn shutdown_with_timeout(&self, timeout: Duration) -> OTelSdkResult {
        self.0.shutdown_with_timeout(timeout)
    }

    fn temporality(&self, kind: InstrumentKind) -> sdk::Temporality {
        self.0.temporality(kind)
    }
}
