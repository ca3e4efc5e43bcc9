//! The node API's socket file.

mod binding;
mod clients;

use std::{
    future, io,
    sync::{Arc, mpsc},
    thread,
    time::Duration,
};

use binding::Binder;
use clients::Clients;
use tokio::{
    net::{UnixListener, UnixStream},
    sync::{
        mpsc::{UnboundedReceiver, unbounded_channel},
        oneshot,
    },
    time::{sleep, timeout},
};

use crate::{config::Settings, exporter::Exporter};

/// For the first bind, and for removing the file. A folder that hangs holds up neither the start nor the stop.
const FOLDER_PATIENCE: Duration = Duration::from_millis(500);
/// As when descriptors have run out.
const AFTER_ACCEPT_FAILS: Duration = Duration::from_millis(50);

type NewListeners = UnboundedReceiver<Option<std::os::unix::net::UnixListener>>;

pub struct ApiSocket {
    stop: mpsc::Sender<()>,
    stopped: oneshot::Receiver<()>,
}

impl ApiSocket {
    /// `given` are the settings as the user gave them.
    pub async fn open(given: &Settings, exporter: Arc<Exporter>) -> io::Result<Self> {
        let (send_listener, mut listeners) = unbounded_channel();
        let (stop, stop_requested) = mpsc::channel();
        let (send_stopped, stopped) = oneshot::channel();
        let binder = Binder::new(exporter.poller.node().clone(), given);
        thread::Builder::new().name("socket".into()).spawn(move || {
            binder.run(send_listener, stop_requested);
            drop(send_stopped);
        })?;
        let first = timeout(FOLDER_PATIENCE, listeners.recv()).await.ok().flatten().flatten();
        tokio::spawn(serve(first.map(UnixListener::from_std).transpose()?, listeners, Clients::new(exporter)));
        Ok(Self { stop, stopped })
    }

    /// Removes the file.
    pub async fn close(self) {
        drop(self.stop);
        let _ = timeout(FOLDER_PATIENCE, self.stopped).await;
    }
}

async fn serve(mut listener: Option<UnixListener>, mut new_listeners: NewListeners, mut clients: Clients) {
    loop {
        tokio::select! {
            new = new_listeners.recv() => match new {
                Some(new) => listener = new.and_then(|new| UnixListener::from_std(new).ok()),
                None => return,
            },
            accepted = accept(listener.as_ref()) => match accepted {
                // A client gets to send its request before a flood of later ones can make it look idle. Those that
                // are turned away get no such pause, since another user's client may be queued behind thousands.
                Ok(stream) => if clients.admit(stream) {
                    tokio::task::yield_now().await;
                },
                Err(_) => sleep(AFTER_ACCEPT_FAILS).await,
            },
        }
    }
}

async fn accept(listener: Option<&UnixListener>) -> io::Result<UnixStream> {
    match listener {
        Some(listener) => listener.accept().await.map(|(stream, _)| stream),
        None => future::pending().await,
    }
}
