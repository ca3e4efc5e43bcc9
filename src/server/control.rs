//! How `check`, `events` and `report` ask a running server, so that they agree with it.
//!
//! It listens on abstract Unix sockets that are named after its settings. So nothing is left behind by a crash, and the
//! listener's TLS and passwords play no part.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    io::{self, Read, Write},
    net::Shutdown,
    os::{
        linux::net::SocketAddrExt,
        unix::net::{self, SocketAddr},
    },
    path,
    sync::Arc,
    time::Duration,
};

use rustix::{net::sockopt::socket_peercred, process::geteuid};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{UnixListener, UnixStream},
    sync::Semaphore,
    time::{sleep, timeout},
};

use crate::{
    config::{Settings, Subject},
    exporter::Exporter,
    model::{Group, Groups},
    output::{check::NodeCheck, summary::NodeSummary},
    report::Row,
};

const LONGEST_POLL: Duration = Duration::from_secs(3);
const LONGEST_ANSWER: Duration = Duration::from_secs(4);
const QUESTION_LIMIT: u64 = 4 << 10;
const ANSWER_LIMIT: u64 = 64 << 20;
const MOST_STRANGERS: usize = 8;
/// The system's own users have lower ids. Anyone else could take the socket's name, and make `check` drain the node.
const FIRST_LOGIN_UID: u32 = 1000;

#[derive(Serialize, Deserialize)]
pub enum Question {
    Check,
    Events,
    Accounts(Subject),
}

/// One for the state folder, and one for the port, by which a command with no flags finds a server with the defaults.
fn addresses(settings: &Settings) -> Vec<SocketAddr> {
    let root = (path::absolute(&settings.path.rootfs).ok(), settings.demo.is_some());
    let folder = settings.state.folder.as_ref().map(|folder| (path::absolute(folder).ok(), None));
    let address = |key| {
        let mut hasher = DefaultHasher::new();
        (&root, key).hash(&mut hasher);
        SocketAddr::from_abstract_name(format!("amd-exporter/{:016x}", hasher.finish())).ok()
    };
    let port = settings.web.listen_address.as_ref().map(|address| address.port);
    folder.into_iter().chain([(None, port)]).filter_map(address).collect()
}

/// `settings` are as the user gave them. If another server has a name, the commands get that one's answers.
pub fn listen(settings: &Settings, exporter: &Arc<Exporter>) {
    let bind = |address: &SocketAddr| {
        let listener = net::UnixListener::bind_addr(address)?;
        listener.set_nonblocking(true).and_then(|()| UnixListener::from_std(listener))
    };
    for listener in addresses(settings).iter().flat_map(bind) {
        tokio::spawn(serve(listener, exporter.clone()));
    }
}

async fn serve(listener: UnixListener, exporter: Arc<Exporter>) {
    let places = Arc::new(Semaphore::new(MOST_STRANGERS));
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            sleep(LONGEST_ANSWER / 10).await;
            continue;
        };
        let is_trusted = socket_peercred(&stream).is_ok_and(|peer| peer.uid.is_root() || peer.uid == geteuid());
        let (place, exporter) = (places.clone().try_acquire_owned().ok().filter(|_| !is_trusted), exporter.clone());
        if is_trusted || place.is_some() {
            tokio::spawn(
                async move { (timeout(LONGEST_ANSWER, answer(stream, is_trusted, &exporter)).await, place).0 },
            );
        }
    }
}

/// Closes the connection without a word if the question cannot be answered. Events name other users' programs.
async fn answer(mut stream: UnixStream, is_trusted: bool, exporter: &Exporter) -> io::Result<()> {
    let mut question = Vec::new();
    (&mut stream).take(QUESTION_LIMIT).read_to_end(&mut question).await?;
    let groups = Groups::of(&[Group::Health, Group::Events, Group::Workload]).within(exporter.groups);
    let poll = || exporter.poll(groups, exporter.timeout.min(LONGEST_POLL));
    let node = exporter.poller.node();
    let is_open = node.settings.web.config.file.is_none() && node.settings.web.listen_address.is_some();
    let answer = match serde_json::from_slice(&question)? {
        Question::Check if groups.has(Group::Health) => {
            serde_json::to_vec(&NodeCheck::new(NodeSummary::new(&poll().await)))
        }
        Question::Events if groups.has(Group::Events) && is_trusted => serde_json::to_vec(&poll().await.events),
        // Without a web config file, anyone can have the same from /metrics.
        Question::Accounts(subject) if groups.has(Group::Workload) && (is_trusted || is_open) => {
            let readings = exporter.poll(exporter.groups, exporter.timeout.min(LONGEST_POLL)).await;
            serde_json::to_vec(&Row::of_node(&subject, &node.settings.host_name, node.accounts(), &readings))
        }
        _ => return Ok(()),
    };
    stream.write_all(&answer?).await
}

/// `None` if no server has an answer. An error is a server that takes the question and stays silent.
pub fn ask<T: DeserializeOwned>(settings: &Settings, question: &Question) -> io::Result<Option<T>> {
    let is_trusted = |stream: &net::UnixStream| {
        socket_peercred(stream).is_ok_and(|peer| peer.uid.as_raw() < FIRST_LOGIN_UID || peer.uid == geteuid())
    };
    let Some(mut stream) = addresses(settings).iter().flat_map(net::UnixStream::connect_addr).find(is_trusted) else {
        return Ok(None);
    };
    let mut answer = Vec::new();
    stream.set_read_timeout(Some(LONGEST_ANSWER))?;
    let sent = stream.write_all(&serde_json::to_vec(question)?).and_then(|()| stream.shutdown(Shutdown::Write));
    match sent.and_then(|()| stream.take(ANSWER_LIMIT).read_to_end(&mut answer)) {
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
            Err(io::Error::other("the running exporter does not answer"))
        }
        _ => Ok(serde_json::from_slice(&answer).ok()),
    }
}
