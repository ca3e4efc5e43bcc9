//! DME's health socket, by which AMD's device plugin keeps work off an unhealthy GPU.

mod authority;
mod ras_errors;

use std::{
    collections::VecDeque,
    convert::Infallible,
    fs,
    os::unix::{
        fs::{FileTypeExt, MetadataExt},
        net::UnixStream,
    },
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, ensure};
use authority::WithPlainAuthority;
use hyper::{Request, body::Incoming, server::conn::http2, service::service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo};
use prost::Message;
pub use ras_errors::ras_errors;
use rustix::fs::{Mode, fchmod};
use tokio::{
    net::{UnixListener, UnixSocket},
    task::JoinHandle,
};
use tonic::{
    Status,
    body::Body,
    codegen::{BoxFuture, http::Response},
    server::{Grpc, UnaryService},
};
use tonic_prost::ProstCodec;

use crate::{
    catalogue::dme::processor::Processor,
    exporter::Exporter,
    model::{Group, Groups, Text, Workload},
};

/// The device plugin waits 5 s.
const LONGEST_POLL: Duration = Duration::from_secs(3);
const AFTER_ACCEPT_FAILS: Duration = Duration::from_millis(50);
/// The device plugin has one. Past this many, the oldest is closed.
const MOST_CONNECTIONS: usize = 16;
const REQUEST_LIMIT: usize = 64 << 10;

/// `GPUGetRequest`. The empty request of `List` reads as one too.
#[derive(Message)]
struct Question {
    #[prost(string, repeated, tag = "1")]
    ids: Vec<String>,
}

/// `GPUStateResponse`.
#[derive(Message)]
struct States {
    #[prost(message, repeated, tag = "1")]
    states: Vec<State>,
}

#[derive(Message)]
struct State {
    #[prost(string, tag = "1")]
    id: String,
    #[prost(string, tag = "2")]
    uuid: String,
    #[prost(string, tag = "3")]
    health: String,
    #[prost(string, repeated, tag = "4")]
    workloads: Vec<String>,
    #[prost(string, tag = "5")]
    device: String,
}

/// Its file is removed when it is dropped, so that the plugin goes back to its own check.
pub struct Socket {
    listener: UnixListener,
    path: PathBuf,
    /// Another program may have taken the path since.
    inode: u64,
}

impl Socket {
    pub fn bind(path: PathBuf) -> anyhow::Result<Self> {
        let bind = || {
            ensure!(UnixStream::connect(&path).is_err(), "another program serves it; stop that one first");
            if fs::symlink_metadata(&path).is_ok_and(|left| left.file_type().is_socket()) {
                fs::remove_file(&path)?;
            }
            path.parent().map(fs::create_dir_all).transpose()?;
            let socket = UnixSocket::new_stream()?;
            // The file gets this mode as it is made.
            fchmod(&socket, Mode::RUSR | Mode::WUSR)?;
            socket.bind(&path)?;
            Ok((socket.listen(128)?, fs::metadata(&path)?.ino()))
        };
        let (listener, inode) = bind().with_context(|| format!("cannot serve the health socket {}", path.display()))?;
        tracing::info!(socket = %path.display(), "serving DME's health socket");
        Ok(Self { listener, path, inode })
    }

    pub async fn serve(self, exporter: Arc<Exporter>) {
        let mut connections = VecDeque::<JoinHandle<_>>::new();
        loop {
            let Ok((stream, _)) = self.listener.accept().await else {
                tokio::time::sleep(AFTER_ACCEPT_FAILS).await;
                continue;
            };
            let (reader, writer) = stream.into_split();
            let exporter = exporter.clone();
            let stream = tokio::io::join(WithPlainAuthority::new(reader), writer);
            let service = service_fn(move |request| answer(exporter.clone(), request));
            let connection = http2::Builder::new(TokioExecutor::new()).serve_connection(TokioIo::new(stream), service);
            connections.retain(|connection| !connection.is_finished());
            connections.push_back(tokio::spawn(connection));
            for oldest in connections.drain(..connections.len().saturating_sub(MOST_CONNECTIONS)) {
                oldest.abort();
            }
        }
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        if fs::metadata(&self.path).is_ok_and(|file| file.ino() == self.inode) {
            let _ = fs::remove_file(&self.path);
        }
    }
}

async fn answer(exporter: Arc<Exporter>, request: Request<Incoming>) -> Result<Response<Body>, Infallible> {
    let lists_all = match request.uri().path() {
        "/metricssvc.MetricsService/List" => true,
        "/metricssvc.MetricsService/GetGPUState" => false,
        _ => return Ok(Status::unimplemented("only List and GetGPUState are served").into_http()),
    };
    let mut grpc = Grpc::new(ProstCodec::default()).max_decoding_message_size(REQUEST_LIMIT);
    Ok(grpc.unary(Call { exporter, lists_all }, request).await)
}

struct Call {
    exporter: Arc<Exporter>,
    lists_all: bool,
}

impl UnaryService<Question> for Call {
    type Response = States;
    type Future = BoxFuture<tonic::Response<States>, Status>;

    fn call(&mut self, question: tonic::Request<Question>) -> Self::Future {
        let exporter = self.exporter.clone();
        let lists_all = self.lists_all;
        Box::pin(async move {
            let groups = Groups::of(&[Group::Health, Group::Workload]).within(exporter.groups);
            let readings = exporter.poll(groups, exporter.timeout.min(LONGEST_POLL)).await;
            let mut processors = Processor::all(&readings, 0.0);
            processors.retain(|processor| exporter.writer.dme.selects(processor));
            let mut states: Vec<_> = processors.iter().filter_map(state).collect();
            states.retain(|state| lists_all || question.get_ref().ids.contains(&state.id));
            Ok(tonic::Response::new(States { states }))
        })
    }
}

/// `None` while its health is unknown, for which the protocol has no word.
fn state(of: &Processor) -> Option<State> {
    let platform_device = of.partition.and_then(|partition| partition.platform_device.as_ref());
    Some(State {
        id: of.id.to_string(),
        uuid: of.uuid().unwrap_or_default().into(),
        health: if of.gpu.health.as_ref()?.is_fit() { "healthy" } else { "unhealthy" }.into(),
        workloads: of.workloads().flat_map(describe).collect(),
        device: platform_device.map_or_else(|| of.gpu.address.to_string(), Text::to_string),
    })
}

fn describe(Workload { owner, job, .. }: &Workload) -> impl Iterator<Item = String> {
    let pod = owner
        .pod
        .iter()
        .map(|pod| format!("Pod: {}, Namespace: {}, Container: {}", pod.name, pod.namespace, pod.container));
    let [user, partition, cluster] =
        [&job.user, &job.partition, &job.cluster].map(|text| text.as_deref().unwrap_or(""));
    pod.chain(
        owner
            .job_id
            .iter()
            .map(move |id| format!("Job: {id}, User: {user}, Partition: {partition}, Cluster: {cluster}")),
    )
}
