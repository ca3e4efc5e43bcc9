//! An OTLP receiver on loopback, for both protocols, that can be told to misbehave.

use std::{
    collections::VecDeque,
    io::Read,
    net::TcpListener,
    sync::{Arc, Mutex},
    time::Duration,
};

use axum::{
    Router,
    body::Bytes,
    extract::{DefaultBodyLimit, State},
    http::{HeaderMap, StatusCode, Uri},
    response::{Html, IntoResponse, Response},
    routing::post,
};
use base64::{Engine, prelude::BASE64_STANDARD};
use flate2::read::GzDecoder;
use opentelemetry_proto::tonic::{
    collector::logs::v1::{ExportLogsPartialSuccess, ExportLogsServiceRequest, ExportLogsServiceResponse},
    collector::metrics::v1::{
        ExportMetricsPartialSuccess, ExportMetricsServiceRequest, ExportMetricsServiceResponse,
        metrics_service_server::{MetricsService, MetricsServiceServer},
    },
    common::v1::{KeyValue, any_value},
    logs::v1::LogRecord,
    metrics::v1::{Metric, NumberDataPoint, Sum, metric::Data, number_data_point},
};
use prost::Message;
use tokio::runtime::{self, Runtime};
use tonic::codec::CompressionEncoding;

use super::{Scrape, eventually, scrape::Labels};

pub const PROTOCOLS: [&str; 2] = ["http/protobuf", "grpc"];

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Behaviour {
    #[default]
    Accept,
    Hang,
    Throttle,
    /// And quotes the Authorization header or the key in the query, as some servers do.
    Refuse,
    RejectPart,
    /// As a proxy that answers 200 with a page of its own.
    SignIn,
    /// It takes metrics, and answers events with this status. With 200, it rejects one of them.
    AnswerEvents(u16),
}

pub struct Request {
    pub path: String,
    pub headers: HeaderMap,
    pub body: ExportMetricsServiceRequest,
}

#[derive(Clone, Default)]
struct Inbox(Arc<Mutex<Received>>);

type Received = (Behaviour, VecDeque<Request>, Vec<LogRecord>);

pub struct Receiver {
    pub url: String,
    inbox: Inbox,
    _runtime: Runtime,
}

impl Receiver {
    pub fn start() -> Self {
        Self::on("127.0.0.1:0")
    }

    /// Like a Collector's, its gRPC side takes at most 4 MiB.
    pub fn on(address: &str) -> Self {
        let (listener, inbox) = (TcpListener::bind(address).unwrap(), Inbox::default());
        listener.set_nonblocking(true).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let grpc = MetricsServiceServer::new(inbox.clone()).accept_compressed(CompressionEncoding::Gzip);
        let routes = Router::new()
            .route_service("/opentelemetry.proto.collector.metrics.v1.MetricsService/Export", grpc)
            .route("/v1/logs", post(logs_over_http))
            .fallback(over_http)
            .layer(DefaultBodyLimit::max(20 << 20))
            .with_state(inbox.clone());
        let runtime = runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        runtime.spawn(async { axum::serve(tokio::net::TcpListener::from_std(listener).unwrap(), routes).await });
        Self { url, inbox, _runtime: runtime }
    }

    pub fn behave(&self, behaviour: Behaviour) {
        self.inbox.0.lock().unwrap().0 = behaviour;
    }

    /// The oldest request that was accepted and not yet taken.
    pub fn next(&self) -> Request {
        eventually("a push arrives", || self.inbox.0.lock().unwrap().1.pop_front())
    }

    /// A push whose poll began after this call.
    pub fn fresh(&self) -> Request {
        self.take_all();
        self.next();
        self.next()
    }

    /// The attributes of each log record so far.
    pub fn events(&self) -> Vec<Labels> {
        self.inbox.0.lock().unwrap().2.iter().map(|record| labels(&record.attributes)).collect()
    }

    pub fn take_all(&self) -> Vec<Request> {
        self.inbox.0.lock().unwrap().1.drain(..).collect()
    }
}

impl Inbox {
    async fn receive(&self, request: Request) -> Result<ExportMetricsServiceResponse, (Behaviour, String)> {
        let behaviour = self.0.lock().unwrap().0;
        let mut partial_success = None;
        match behaviour {
            Behaviour::Accept | Behaviour::AnswerEvents(_) => self.0.lock().unwrap().1.push_back(request),
            Behaviour::Hang => tokio::time::sleep(Duration::from_secs(3600)).await,
            Behaviour::Throttle => return Err((behaviour, "slow down".into())),
            Behaviour::SignIn => {
                let next = BASE64_STANDARD.encode(&request.path);
                return Err((behaviour, format!("<title>Please sign in</title><form action='?next={next}'>")));
            }
            Behaviour::Refuse => {
                let token = request.headers.get("authorization").map(|token| token.to_str().unwrap());
                let key = percent_encoding::percent_decode_str(request.path.rsplit('=').next().unwrap());
                return Err((behaviour, format!("bad token {}", token.unwrap_or(&key.decode_utf8_lossy()))));
            }
            Behaviour::RejectPart => {
                partial_success =
                    Some(ExportMetricsPartialSuccess { rejected_data_points: 7, error_message: "too old".into() });
            }
        }
        Ok(ExportMetricsServiceResponse { partial_success })
    }
}

async fn logs_over_http(State(inbox): State<Inbox>, body: Bytes) -> Response {
    let (behaviour, _, records) = &mut *inbox.0.lock().unwrap();
    match *behaviour {
        Behaviour::Accept => {}
        Behaviour::AnswerEvents(200) => {
            let partial_success =
                Some(ExportLogsPartialSuccess { rejected_log_records: 1, error_message: "too old".into() });
            return ExportLogsServiceResponse { partial_success }.encode_to_vec().into_response();
        }
        Behaviour::AnswerEvents(status) => {
            return (StatusCode::from_u16(status).unwrap(), [("retry-after", "600")]).into_response();
        }
        _ => return StatusCode::NOT_FOUND.into_response(),
    }
    let resources = ExportLogsServiceRequest::decode(body).unwrap().resource_logs.into_iter();
    records.extend(resources.flat_map(|resource| resource.scope_logs).flat_map(|scope| scope.log_records));
    StatusCode::OK.into_response()
}

async fn over_http(State(inbox): State<Inbox>, uri: Uri, headers: HeaderMap, body: Bytes) -> Response {
    let mut bytes = body.to_vec();
    if headers.get("content-encoding").is_some_and(|encoding| encoding == "gzip") {
        bytes.clear();
        GzDecoder::new(body.as_ref()).read_to_end(&mut bytes).unwrap();
    }
    match inbox
        .receive(Request { path: uri.to_string(), headers, body: Message::decode(bytes.as_slice()).unwrap() })
        .await
    {
        Ok(response) => response.encode_to_vec().into_response(),
        Err((Behaviour::Throttle, why)) => (StatusCode::TOO_MANY_REQUESTS, [("retry-after", "2")], why).into_response(),
        Err((Behaviour::SignIn, page)) => Html(page).into_response(),
        Err((_, why)) => (StatusCode::UNAUTHORIZED, why).into_response(),
    }
}

#[async_trait::async_trait]
impl MetricsService for Inbox {
    async fn export(
        &self,
        request: tonic::Request<ExportMetricsServiceRequest>,
    ) -> Result<tonic::Response<ExportMetricsServiceResponse>, tonic::Status> {
        let (metadata, _, body) = request.into_parts();
        match self.receive(Request { path: "grpc".into(), headers: metadata.into_headers(), body }).await {
            Ok(response) => Ok(response.into()),
            Err((Behaviour::Throttle, why)) => Err(tonic::Status::resource_exhausted(why)),
            Err((_, why)) => Err(tonic::Status::unauthenticated(why)),
        }
    }
}

impl Request {
    pub fn resource(&self) -> Labels {
        labels(&self.body.resource_metrics[0].resource.as_ref().unwrap().attributes)
    }

    pub fn metrics(&self) -> &[Metric] {
        &self.body.resource_metrics[0].scope_metrics[0].metrics
    }

    #[track_caller]
    pub fn metric(&self, name: &str) -> &Metric {
        self.metrics().iter().find(|metric| metric.name == name).unwrap_or_else(|| panic!("no {name}"))
    }

    #[track_caller]
    pub fn sum(&self, name: &str) -> &Sum {
        let Some(Data::Sum(sum)) = &self.metric(name).data else { panic!("{name} is no sum") };
        sum
    }

    /// Under their OpenTelemetry names.
    pub fn points(&self) -> Scrape {
        self.points_named(|metric| metric.name.clone())
    }

    pub fn points_named(&self, name: impl Fn(&Metric) -> String) -> Scrape {
        let mut all = Scrape(Default::default());
        for metric in self.metrics() {
            let points = match &metric.data {
                Some(Data::Gauge(gauge)) => &gauge.data_points,
                _ => &self.sum(&metric.name).data_points,
            };
            for NumberDataPoint { attributes, value, .. } in points {
                let Some(number_data_point::Value::AsDouble(value)) = value else { panic!("{value:?}") };
                assert!(all.0.insert((name(metric), labels(attributes)), *value).is_none());
            }
        }
        all
    }
}

/// A whole number is shown as `#7`, to tell it from text.
fn labels(attributes: &[KeyValue]) -> Labels {
    let text = |attribute: &KeyValue| match attribute.value.clone().unwrap().value.unwrap() {
        any_value::Value::StringValue(text) => text,
        any_value::Value::IntValue(number) => format!("#{number}"),
        other => panic!("{other:?}"),
    };
    attributes.iter().map(|attribute| (attribute.key.clone(), text(attribute))).collect()
}
