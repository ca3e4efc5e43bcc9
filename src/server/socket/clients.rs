//! Answering the socket's clients, such that no user's idle or many clients cost another user an answer.

use std::{
    cmp::Reverse,
    io,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use rustix::process::geteuid;
use serde::Serialize;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, Interest},
    net::UnixStream,
    sync::Mutex,
    task::AbortHandle,
    time::{sleep, timeout},
};

use crate::{
    api::{Reply, Request},
    exporter::Exporter,
    host::descriptors,
    model::{AccountPage, AccountQuery},
    server::replies::{Replies, Room},
    state,
    summary::{Audience, Disclosure},
};

const MOST_CLIENTS: usize = 64;
const MOST_REQUEST_BYTES: u64 = 64 << 10;
/// From connecting to the end of the reply. A command has given up by then.
const LONGEST_CONNECTION: Duration = Duration::from_secs(5);

pub struct Clients {
    exporter: Arc<Exporter>,
    room: Arc<Room>,
    /// The oldest first.
    open: Vec<(Arc<Client>, AbortHandle)>,
}

struct Client {
    uid: u32,
    is_administrator: bool,
    has_asked: AtomicBool,
    /// One user's clients share it, and hold it while their reply is made. Users thus take turns.
    turn: Arc<Mutex<()>>,
    exporter: Arc<Exporter>,
    replies: Arc<Replies>,
}

impl Clients {
    pub fn new(exporter: Arc<Exporter>) -> Self {
        Self { exporter, room: Room::new(), open: Vec::new() }
    }

    /// False if the client is turned away.
    pub fn admit(&mut self, stream: UnixStream) -> bool {
        let Ok(uid) = stream.peer_cred().map(|peer| peer.uid()) else { return false };
        self.open.retain(|(_, task)| !task.is_finished());
        if !self.make_room(uid) {
            return false;
        }
        let sibling = self.open.iter().find(|(other, _)| other.uid == uid);
        let client = Arc::new(Client {
            uid,
            is_administrator: uid == 0 || uid == geteuid().as_raw(),
            has_asked: AtomicBool::new(false),
            turn: sibling.map(|(other, _)| other.turn.clone()).unwrap_or_default(),
            exporter: self.exporter.clone(),
            replies: Replies::new(self.room.clone()),
        });
        let task = tokio::spawn(client.clone().serve(stream));
        self.open.push((client, task.abort_handle()));
        true
    }

    /// At the limit, the user with the most clients loses one: an idle one if there is any, and otherwise the oldest.
    fn make_room(&mut self, newcomer: u32) -> bool {
        if self.open.len() < MOST_CLIENTS.min(descriptors::most_for_clients() / 4).max(1) {
            return true;
        }
        let count_of = |uid| self.open.iter().filter(|(other, _)| other.uid == uid).count();
        let victim = self.open.iter().enumerate().max_by_key(|(index, (client, _))| {
            (count_of(client.uid), !client.is_administrator, !client.has_asked.load(Relaxed), Reverse(*index))
        });
        // A burst of one user's commands is answered in order. Those that are turned away ask again.
        let Some((index, _)) =
            victim.filter(|(_, (client, _))| client.uid != newcomer || !client.has_asked.load(Relaxed))
        else {
            return false;
        };
        self.open.remove(index).1.abort();
        true
    }
}

impl Client {
    async fn serve(self: Arc<Self>, stream: UnixStream) {
        tokio::select! {
            _ = timeout(LONGEST_CONNECTION, self.answer(stream)) => {}
            () = self.replies.is_in_the_way() => {}
        }
    }

    async fn answer(&self, mut stream: UnixStream) -> io::Result<()> {
        let mut request = Vec::new();
        (&mut stream).take(MOST_REQUEST_BYTES).read_to_end(&mut request).await?;
        self.has_asked.store(true, Relaxed);
        let node = self.exporter.poller.node();
        match serde_json::from_slice(&request) {
            Ok(Request::Summary) => {
                let readings = self.exporter.poll_for_summary().await;
                let audience = Audience::of_local_user(self.is_administrator, &node.settings);
                self.send(stream, || Reply::Value(self.exporter.summary(readings, audience))).await
            }
            Ok(Request::Accounts(query)) => {
                let reply = self.accounts(query).await;
                self.send(stream, || reply).await
            }
            Ok(Request::Forget { .. }) if !self.is_administrator => {
                self.refuse(stream, "only root and the exporter's own user may forget a device".into()).await
            }
            Ok(Request::Forget { state_folder: Some(folder), .. }) if node.state_folder() != Some(folder) => {
                self.send(stream, || Reply::Value(None::<String>)).await
            }
            // A command that has given up has told its user that nothing was done.
            Ok(Request::Forget { .. }) if stream.ready(Interest::WRITABLE).await?.is_write_closed() => Ok(()),
            Ok(Request::Forget { names, .. }) => match node.forget(&names) {
                Ok(done) => {
                    // The user's next `check` must read the GPU for its new record, and share no earlier poll.
                    sleep(self.exporter.poller.sharing_window).await;
                    self.send(stream, || Reply::Value(Some(done))).await
                }
                Err(why) => self.refuse(stream, why).await,
            },
            Err(error) => {
                self.refuse(stream, format!("the running exporter does not know this request: {error}")).await
            }
        }
    }

    async fn accounts(&self, query: AccountQuery) -> Reply<AccountPage> {
        let node = self.exporter.poller.node().clone();
        let disclosure =
            Disclosure::new(Audience::of_local_user(self.is_administrator, &node.settings), &node.settings);
        if !disclosure.owners {
            return Reply::Refused("the running exporter shows this only to root and to its own user".into());
        }
        // A word that is looked for in the journal's lines could test for a name that is withheld.
        let containing = query.containing.filter(|_| self.is_administrator || node.settings.web.job_names);
        let _turn = self.turn.lock().await;
        let read = move || state::account_page(&node, &AccountQuery { containing, ..query });
        match tokio::task::spawn_blocking(read).await.map_err(io::Error::other).flatten() {
            Ok(mut page) => {
                disclosure.apply_to_accounts(&mut page.accounts);
                Reply::Value(page)
            }
            Err(error) => Reply::Refused(format!("the running exporter cannot read its journal: {error}")),
        }
    }

    async fn refuse(&self, stream: UnixStream, why: String) -> io::Result<()> {
        self.send(stream, || Reply::<()>::Refused(why)).await
    }

    async fn send<T: Serialize>(&self, mut stream: UnixStream, reply: impl FnOnce() -> Reply<T>) -> io::Result<()> {
        let turn = self.turn.lock().await;
        let text = self.replies.page(|| serde_json::to_string(&reply())).await?;
        // The server has one thread, and the other users' clients come next.
        tokio::task::yield_now().await;
        drop(turn);
        stream.write_all(&text).await
    }
}
