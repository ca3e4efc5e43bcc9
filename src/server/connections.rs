//! Accepting connections within limits, such that those who only hold them open cannot keep a scraper out.

use std::{
    io::Write,
    net::IpAddr,
    pin::pin,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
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
use socket2::SockRef;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpStream},
    task::AbortHandle,
    time::sleep,
};
use tokio_rustls::TlsAcceptor;
use tower_service::Service;

use super::{
    PROBES,
    access::Access,
    replies::{Replies, Room},
    web_config::WebConfig,
};
use crate::{host::descriptors, sync::lock};

const MOST_CONNECTIONS: usize = 256;
const MOST_PER_ADDRESS: usize = 64;
const HEADER_BYTES: usize = 16 << 10;
/// What the kernel takes of a reply that the client has no room for. Its memory counts against a container's limit.
const UNSENT_BYTES: u32 = 64 << 10;
/// A scraper has sent its request by then.
const NEW_FOR: Duration = Duration::from_secs(1);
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
    replies: Arc<Replies>,
    stage: Mutex<(Stage, Instant)>,
}

/// In the order in which connections are closed to make room.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    /// It was refused or only probed, has said nothing for too long, or does not read its page.
    Stranger,
    /// A scraper between two scrapes, which will connect again.
    Idle,
    New,
    BeingAnswered,
}

/// When `stop` comes, waits for the replies that are under way.
pub async fn serve(listener: TcpListener, routes: Router, access: Arc<Access>, stop: impl Future<Output = ()>) {
    let shutdown = GracefulShutdown::new();
    let mut stop = pin!(stop);
    let room = Room::new();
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
        let replies = Replies::new(room.clone());
        let stage = Mutex::new((Stage::New, Instant::now()));
        let peer = address.ip();
        let routes = routes.clone();
        let access = access.clone();
        let connection = Arc::new(Connection { peer, routes, access, replies, stage });
        open.push((connection.clone(), tokio::spawn(connection.run(stream, shutdown.watcher())).abort_handle()));
        // Lets it read its request before a flood of later ones can make it the oldest.
        tokio::task::yield_now().await;
    }
    drop(listener);
    shutdown.shutdown().await;
}

/// At a limit, closes the connection that has been longest in the earliest stage.
fn make_room(open: &mut Vec<(Arc<Connection>, AbortHandle)>, peer: IpAddr) -> bool {
    let has_its_share = open.iter().filter(|(other, _)| other.peer == peer).count() >= MOST_PER_ADDRESS;
    if !has_its_share && open.len() < MOST_CONNECTIONS.min(descriptors::most_for_clients()) {
        return true;
    }
    let candidates = open.iter().enumerate().filter(|(_, (other, _))| !has_its_share || other.peer == peer);
    let first = candidates.map(|(index, (other, _))| (other.stage(), index)).min();
    first
        .filter(|((stage, _), _)| *stage != Stage::BeingAnswered)
        .map(|(_, index)| open.remove(index).1.abort())
        .is_some()
}

impl Connection {
    /// With the time at which it began.
    fn stage(&self) -> (Stage, Instant) {
        let (stage, since) = *lock(&self.stage);
        let is_stranger = self.replies.is_stalled() || stage == Stage::New && since.elapsed() > NEW_FOR;
        (if is_stranger { Stage::Stranger } else { stage }, since)
    }

    fn enter(&self, stage: Stage) {
        *lock(&self.stage) = (stage, Instant::now());
    }

    async fn run(self: Arc<Self>, stream: TcpStream, watcher: Watcher) {
        let socket = SockRef::from(&stream);
        let _ = socket.set_tcp_nodelay(true);
        let _ = socket.set_tcp_user_timeout(Some(UNREAD_REPLY));
        let _ = socket.set_tcp_notsent_lowat(UNSENT_BYTES);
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
        let never_asks = async {
            sleep(FIRST_HEADERS).await;
            if lock(&self.stage).0 != Stage::New {
                std::future::pending().await
            }
        };
        tokio::select! {
            () = talk => {}
            () = never_asks => {}
            () = self.replies.is_in_the_way() => {}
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
        // Otherwise hyper may copy a page, and the copy would not be counted.
        http.writev(true);
        let _ = watcher.watch(http.serve_connection(TokioIo::new(stream), service)).await;
    }

    /// `verified_by` is the config under which the client's certificate was accepted. An error closes the connection.
    async fn answer(
        self: Arc<Self>,
        mut request: Request<Incoming>,
        verified_by: Option<Arc<WebConfig>>,
    ) -> Result<Response, &'static str> {
        self.enter(Stage::BeingAnswered);
        request.extensions_mut().insert(self.replies.clone());
        let config = self.access.config().await;
        if verified_by.as_ref().is_some_and(|then| then.client_ca != config.client_ca) {
            return Err("the client must show its certificate to the new CA");
        }
        let is_probe = PROBES.contains(&request.uri().path());
        let admitted = match is_probe {
            true => Ok(()),
            false if config.needs_client_certificate && verified_by.is_none() => Err(StatusCode::FORBIDDEN),
            false => self.access.check_password(&config, self.peer, request.headers()).await,
        };
        let mut response = match admitted {
            Ok(()) => self.routes.clone().call(request).await.into_response(),
            Err(status) => refusal(status, request.headers()),
        };
        response.headers_mut().extend(config.headers.clone());
        self.enter(if admitted.is_ok() && !is_probe { Stage::Idle } else { Stage::Stranger });
        Ok(response)
    }
}

fn refusal(status: StatusCode, headers: &header::HeaderMap) -> Response {
    // A challenge would open the browser's dialog over the page, whose script has sent a password that is now wrong.
    let is_refresh = headers.contains_key("x-requested-with") && headers.contains_key(header::AUTHORIZATION);
    match status {
        StatusCode::UNAUTHORIZED if is_refresh => (status, "The password is wrong.\n").into_response(),
        StatusCode::UNAUTHORIZED => {
            let challenge = [(header::WWW_AUTHENTICATE, HeaderValue::from_static("Basic realm=\"amd-exporter\""))];
            (status, challenge, "A user name and password are needed.\n").into_response()
        }
        StatusCode::FORBIDDEN => (status, "A client certificate is needed.\n").into_response(),
        _ => (status, "Too many passwords from this address are being checked.\n").into_response(),
    }
}
