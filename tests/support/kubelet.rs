//! A stand-in for the kubelet's pod-resources socket. tests/cluster.rs has the real one.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use axum::{Router, extract::Request, routing::post};
use prost::{bytes::BufMut, encoding::bytes};
use tokio::{
    net::UnixListener,
    runtime::{self, Runtime},
};
use tonic::{
    Status,
    codec::{Codec, EncodeBuf, Encoder},
    server::Grpc,
};
use tonic_prost::ProstCodec;

/// `None` never answers.
type Reply = Arc<Mutex<Option<Result<Vec<u8>, Status>>>>;

pub struct Kubelet {
    reply: Reply,
    socket: PathBuf,
    _runtime: Runtime,
}

/// Fields of a protobuf message, each a number and a string or message.
fn message(fields: &[(u32, &[u8])]) -> Vec<u8> {
    let mut encoded = Vec::new();
    fields.iter().for_each(|(number, value)| bytes::encode(*number, &value.to_vec(), &mut encoded));
    encoded
}

impl Kubelet {
    pub fn start(root: &Path) -> Self {
        let socket = root.join("var/lib/kubelet/pod-resources/kubelet.sock");
        fs::create_dir_all(socket.parent().unwrap()).unwrap();
        let reply = Reply::new(Mutex::new(Some(Ok(Vec::new()))));
        let service = Service(reply.clone());
        let list = post(async |request: Request| Grpc::new(Encoded).unary(service, request).await);
        let runtime = runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = runtime.block_on(async { UnixListener::bind(&socket) }).unwrap();
        runtime.spawn(axum::serve(listener, Router::new().route("/v1.PodResourcesLister/List", list)).into_future());
        Self { reply, socket, _runtime: runtime }
    }

    /// Each is a pod, a resource or DRA driver, and its devices. Its namespace is `team`, and its container `main`.
    pub fn allocate(&self, pods: &[(&str, &str, &[&str])]) {
        let pod = |&(name, resource, devices): &(&str, &str, &[&str])| {
            // As the kubelet does, an entry for each device.
            let device = |id: &&str| match resource.contains('/') {
                true => message(&[(2, &message(&[(1, resource.as_bytes()), (2, id.as_bytes())]))]),
                false => message(&[(5, &message(&[(4, &message(&[(2, resource.as_bytes()), (4, id.as_bytes())]))]))]),
            };
            let container = [message(&[(1, b"main")]), devices.iter().flat_map(device).collect()].concat();
            message(&[(1, &message(&[(1, name.as_bytes()), (2, b"team"), (3, &container)]))])
        };
        self.answer(Some(Ok(pods.iter().flat_map(pod).collect())));
    }

    pub fn answer(&self, reply: Option<Result<Vec<u8>, Status>>) {
        *self.reply.lock().unwrap() = reply;
    }
}

impl Drop for Kubelet {
    fn drop(&mut self) {
        fs::remove_file(&self.socket).unwrap();
    }
}

#[derive(Clone)]
struct Service(Reply);

impl tonic::server::UnaryService<()> for Service {
    type Response = Vec<u8>;
    type Future = tonic::codegen::BoxFuture<tonic::Response<Vec<u8>>, Status>;

    fn call(&mut self, _: tonic::Request<()>) -> Self::Future {
        match self.0.lock().unwrap().clone() {
            Some(reply) => Box::pin(async { reply.map(tonic::Response::new) }),
            None => Box::pin(std::future::pending()),
        }
    }
}

/// Sends bytes as they are.
struct Encoded;

impl Codec for Encoded {
    type Encode = Vec<u8>;
    type Decode = ();
    type Encoder = Self;
    type Decoder = <ProstCodec<(), ()> as Codec>::Decoder;

    fn encoder(&mut self) -> Self {
        Self
    }

    fn decoder(&mut self) -> Self::Decoder {
        ProstCodec::<(), ()>::default().decoder()
    }
}

impl Encoder for Encoded {
    type Item = Vec<u8>;
    type Error = Status;

    fn encode(&mut self, item: Vec<u8>, out: &mut EncodeBuf) -> Result<(), Status> {
        out.put_slice(&item);
        Ok(())
    }
}
