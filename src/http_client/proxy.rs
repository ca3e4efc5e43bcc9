//! Reaching a server directly, or through an HTTP proxy.

use std::{
    io,
    pin::Pin,
    task::{Context, Poll},
};

use axum::http::Uri;
use hyper::rt::{Read, ReadBufCursor, Write};
use hyper_util::{
    client::legacy::connect::{Connected, Connection, HttpConnector, proxy::Tunnel},
    rt::TokioIo,
};
use opentelemetry_http::HttpError;
use tokio::net::TcpStream;
use tonic::codegen::BoxFuture;
use tower_service::Service;

use crate::config::Proxy;

#[derive(Clone, Debug)]
pub struct Connector(pub Option<Proxy>);

pub struct Stream {
    tcp: TokioIo<TcpStream>,
    /// Requests go to a proxy, and so name their whole URL.
    is_forwarded: bool,
}

impl Service<Uri> for Connector {
    type Response = Stream;
    type Error = HttpError;
    type Future = BoxFuture<Stream, HttpError>;

    fn poll_ready(&mut self, _: &mut Context) -> Poll<Result<(), HttpError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, collector: Uri) -> Self::Future {
        let proxy = self.0.clone();
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        Box::pin(async move {
            let is_forwarded = proxy.as_ref().is_some_and(|proxy| !proxy.tunnels);
            let tcp = match proxy {
                None => tcp.call(collector).await?,
                Some(Proxy { url, tunnels: false, .. }) => tcp.call(url).await?,
                Some(Proxy { url, authorization, .. }) => {
                    authorization.into_iter().fold(Tunnel::new(url, tcp), Tunnel::with_auth).call(collector).await?
                }
            };
            Ok(Stream { tcp, is_forwarded })
        })
    }
}

impl Connection for Stream {
    fn connected(&self) -> Connected {
        Connected::new().proxy(self.is_forwarded)
    }
}

impl Read for Stream {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, buffer: ReadBufCursor) -> Poll<io::Result<()>> {
        Pin::new(&mut self.tcp).poll_read(context, buffer)
    }
}

impl Write for Stream {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.tcp).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.tcp).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.tcp).poll_shutdown(context)
    }
}
