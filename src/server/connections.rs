//! Accepting connections within limits, such that those who only hold them open cannot keep a scraper out.

use std::{
    io::Write,
    net::IpAddr,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use axum::{
    Router,
    http::{HeaderValue, Request, StatusCode, header},
    response::{IntoResponse, Response},
};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    server::graceful::{GracefulShutdown, Watcher},
};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpStream},
    task::AbortHandle,
    time::sleep,
};
use tokio_rustls::TlsAcceptor;
use tower_service::Service;

use super::{PROBES, access::Access, web_config::WebConfig};

const MOST_CONNECTIONS: usize = 256;
const MOST_PER_ADDRESS: usize = 64;
const HEADER_BYTES: usize = 16 << 10;
/// For the handshake and the first request's headers.
const FIRST_HEADERS: Duration = Duration::from_secs(5);
/// From one reply to the end of the next headers. Longer than the usual scrape intervals, to save their handshakes.
const NEXT_HEADERS: Duration = Duration::from_secs(150);
const UNREAD_REPLY: Duration = Duration::from_secs(30);
/// As when descriptors have run out.
const AFTER_ACCEPT_FAILS: Duration = Duration::from_millis(50);
const REFUSAL: &[u8] =
    b"HTTP/1.1 503 Service Unavailable\r\nconnection: close\r\ncontent-length: 22\r\n\r\nToo many connections.\n";

struct Connection {
    peer: IpAddr,
    routes: Router,
    access: Arc<Access>,
    has_asked: AtomicBool,
    was_admitted: AtomicBool,
    is_busy: AtomicBool,
}

/// When `stop` comes, waits for the replies that are under way.
pub async fn serve(listener: TcpListener, routes: Router, access: Arc<Access>, stop: impl Future<Output = ()>) {
    let (shutdown, mut stop) = (GracefulShutdown::new(), pin!(stop));
    // The oldest first.
    let mut open: Vec<(Arc<Connection>, AbortHandle)> = Vec::new();
    loop {
        let accepted = tokio::select! {
            () = &mut stop => break,
            accepted = listener.accept() => accepted,
        };
        let Ok((stream, address)) = accepted else {
            sleep(AFTER_ACCEPT_FAILS).await;
            continue;
        };
        open.retain(|(_, task)| !task.is_finished());
        if !make_room(&mut open, address.ip()) {
            let _ = stream.into_std().and_then(|mut stream| stream.write(REFUSAL));
            continue;
        }
        let (has_asked, was_admitted, is_busy) = Default::default();
        let (peer, routes, access) = (address.ip(), routes.clone(), access.clone());
        let connection = Arc::new(Connection { peer, routes, access, has_asked, was_admitted, is_busy });
        open.push((connection.clone(), tokio::spawn(connection.run(stream, shutdown.watcher())).abort_handle()));
        // Lets it read its request before a flood of later ones can make it the oldest.
        tokio::task::yield_now().await;
    }
    drop(listener);
    shutdown.shutdown().await;
}

/// At a limit, closes the oldest connection that is not being answered, and a stranger's before a scraper's.
fn make_room(open: &mut Vec<(Arc<Connection>, AbortHandle)>, peer: IpAddr) -> bool {
    let has_its_share = open.iter().filter(|(other, _)| other.peer == peer).count() >= MOST_PER_ADDRESS;
    if !has_its_share && open.len() < MOST_CONNECTIONS {
        return true;
    }
    let idle = open
        .iter()
        .enumerate()
        .filter(|(_, (other, _))| !other.is_busy.load(Relaxed) && (!has_its_share || other.peer == peer));
    let oldest = idle.min_by_key(|(_, (other, _))| other.was_admitted.load(Relaxed)).map(|(index, _)| index);
    oldest.map(|index| open.remove(index).1.abort()).is_some()
}

impl Connection {
    async fn run(self: Arc<Self>, stream: TcpStream, watcher: Watcher) {
        let _ = stream.set_nodelay(true);
        let _ = rustix::net::sockopt::set_tcp_user_timeout(&stream, UNREAD_REPLY.as_millis() as u32);
        let talk = async {
            let config = self.access.config().await;
            let Some(tls) = config.tls.clone() else { return self.talk(stream, None, watcher).await };
            match TlsAcceptor::from(tls).accept(stream).await {
                Ok(stream) => {
                    let verified_by = stream.get_ref().1.peer_certificates().map(|_| config);
                    self.talk(stream, verified_by, watcher).await;
                }
                Err(error) => self.access.note_failed_handshake(self.peer, &error),
            }
        };
        let mut talk = pin!(talk);
        if tokio::time::timeout(FIRST_HEADERS, &mut talk).await.is_err() && self.has_asked.load(Relaxed) {
            talk.await;
        }
    }

    async fn talk(
        self: &Arc<Self>,
        stream: impl AsyncRead + AsyncWrite + Unpin + 'static,
        verified_by: Option<Arc<WebConfig>>,
        watcher: Watcher,
    ) {
        let service = service_fn(|request| self.clone().answer(request, verified_by.clone()));
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(NEXT_HEADERS).max_buf_size(HEADER_BYTES);
        let _ = watcher.watch(http.serve_connection(TokioIo::new(stream), service)).await;
    }

    /// `verified_by` is the config under which the client's certificate was accepted. An error closes the connection.
    async fn answer(
        self: Arc<Self>,
        request: Request<Incoming>,
        verified_by: Option<Arc<WebConfig>>,
    ) -> Result<Response, &'static str> {
        self.has_asked.store(true, Relaxed);
        self.is_busy.store(true, Relaxed);
        let config = self.access.config().await;
        if verified_by.as_ref().is_some_and(|then| then.client_ca != config.client_ca) {
            return Err("the client must show its certificate to the new CA");
        }
        let admitted = match PROBES.contains(&request.uri().path()) {
            true => Ok(()),
            false if config.needs_client_certificate && verified_by.is_none() => Err(StatusCode::FORBIDDEN),
            false => self
                .access
                .check_password(&config, self.peer, request.headers())
                .await
                .inspect(|()| self.was_admitted.store(true, Relaxed)),
        };
        let mut response = match admitted {
            Ok(()) => self.routes.clone().call(request).await.into_response(),
            Err(status) => refusal(status),
        };
        response.headers_mut().extend(config.headers.clone());
        self.is_busy.store(false, Relaxed);
        Ok(response)
    }
}

fn refusal(status: StatusCode) -> Response {
    match status {
        StatusCode::UNAUTHORIZED => {
            let challenge = [(header::WWW_AUTHENTICATE, HeaderValue::from_static("Basic realm=\"amd-exporter\""))];
            (status, challenge, "A user name and password are needed.\n").into_response()
        }
        StatusCode::FORBIDDEN => (status, "A client certificate is needed.\n").into_response(),
        _ => (status, "Too many passwords from this address are being checked.\n").into_response(),
    }
}
