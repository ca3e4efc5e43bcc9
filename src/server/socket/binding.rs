//! Keeping the socket file in the best place that can be had. A folder can hang, so this has a thread of its own.

use std::{
    fs::{self, DirBuilder, Permissions},
    io,
    os::unix::{
        fs::{DirBuilderExt, MetadataExt, PermissionsExt},
        net::UnixListener,
    },
    sync::{
        Arc,
        mpsc::{Receiver, RecvTimeoutError},
    },
    time::Duration,
};

use rustix::process::geteuid;
use socket2::{Domain, SockAddr, Socket, Type};
use tokio::sync::mpsc::UnboundedSender;

use crate::{api::Place, config::Settings, host::backoff::Backoff, model::Fault, state::Node};

/// Between two looks at whether the file is still there, or a better place has come free.
const LONGEST_REST: Duration = Duration::from_secs(5);
const FOLDER_MODE: u32 = 0o755;
/// Anybody may ask. The peer's credentials decide what it is told.
const SOCKET_MODE: u32 = 0o666;

pub struct Binder {
    node: Arc<Node>,
    shared: Option<Place>,
    in_state_folder: Option<Place>,
    private: Vec<Place>,
    bound: Option<Bound>,
    /// Another server has replaced our file here. On a network file system, each node's socket looks dead to the others.
    displaced_from: Option<Place>,
}

struct Bound {
    place: Place,
    inode: u64,
}

enum Obstacle {
    /// The folder is another user's, or we may not make it.
    NotOurs(String),
    AnotherServer,
    Failed(io::Error),
}

impl Binder {
    /// `given` are the settings as the user gave them, which the commands are given too.
    pub fn new(node: Arc<Node>, given: &Settings) -> Self {
        Self {
            node,
            shared: Place::shared(given),
            in_state_folder: Place::in_state_folder(given),
            private: Place::private(given),
            bound: None,
            displaced_from: None,
        }
    }

    /// Sends the outcome of the first attempt, and after that each new listener. Ends when `stop`'s sender is dropped.
    pub fn run(mut self, listeners: UnboundedSender<Option<UnixListener>>, stop: Receiver<()>) {
        let _ = listeners.send(self.bind_if_better());
        let mut backoff = Backoff::up_to(LONGEST_REST);
        loop {
            backoff.fail();
            if stop.recv_timeout(backoff.time_left()) != Err(RecvTimeoutError::Timeout) {
                return self.unbind();
            }
            if let Some(listener) = self.bind_if_better() {
                let _ = listeners.send(Some(listener));
            }
        }
    }

    fn bind_if_better(&mut self) -> Option<UnixListener> {
        if let Some(lost) = self.bound.take_if(|bound| !bound.is_in_place()) {
            self.displaced_from = Some(lost.place);
        }
        self.displaced_from.take_if(|place| !place.socket().exists());

        let mut obstacles = Vec::new();
        let mut listener = None;
        for place in self.places() {
            if self.bound.as_ref().is_some_and(|bound| bound.place == place) {
                break;
            }
            let is_displaced =
                self.displaced_from.as_ref() == Some(&place) && Some(&place) == self.in_state_folder.as_ref();
            match if is_displaced { Err(Obstacle::AnotherServer) } else { bind(&place) } {
                Ok((new, inode)) => {
                    tracing::debug!(socket = %place.socket().display(), "serving the node API");
                    self.unbind();
                    self.bound = Some(Bound { place, inode });
                    listener = Some(new);
                    break;
                }
                Err(obstacle) => obstacles.push((place, obstacle)),
            }
        }
        self.node.faults.report("socket", None, self.fault(&obstacles));
        listener
    }

    /// The best comes first.
    fn places(&self) -> Vec<Place> {
        // `forget` must reach the server that saves the state, and no other that was given the same folder.
        let in_state_folder = self.in_state_folder.iter().filter(|_| self.node.state_folder().is_some());
        self.shared.iter().chain(in_state_folder).chain(&self.private).cloned().collect()
    }

    /// A place that is not ours, or that another exporter has, is no fault while a later place serves.
    fn fault(&self, obstacles: &[(Place, Obstacle)]) -> Option<Fault> {
        let has_failed = obstacles.iter().any(|(_, obstacle)| matches!(obstacle, Obstacle::Failed(_)));
        if self.bound.is_some() && !has_failed {
            return None;
        }
        let describe = |(place, obstacle): &(Place, Obstacle)| match obstacle {
            Obstacle::NotOurs(why) => format!("{}: {why}", place.folder.display()),
            Obstacle::AnotherServer => format!("{}: another exporter serves it", place.socket().display()),
            Obstacle::Failed(error) => format!("{}: {error}", place.socket().display()),
        };
        let causes: Vec<_> = obstacles.iter().map(describe).collect();
        let fault = Fault::new("commands may not find this exporter's socket", causes.join("; "))
            .remedy("give its user a writable run/amd-exporter/api or state folder; it keeps trying");
        let is_duplicate = matches!(obstacles.last(), Some((_, Obstacle::AnotherServer)));
        Some(Fault { is_note: is_duplicate && !has_failed, ..fault })
    }

    fn unbind(&mut self) {
        let Some(Bound { place, .. }) = self.bound.take().filter(Bound::is_in_place) else { return };
        let _ = fs::remove_file(place.socket());
        if Some(&place) != self.shared.as_ref() {
            let _ = fs::remove_dir(&place.folder);
        }
    }
}

impl Bound {
    /// A cleaner of temporary files, or another server, may have removed the file.
    fn is_in_place(&self) -> bool {
        fs::symlink_metadata(self.place.socket()).is_ok_and(|file| file.ino() == self.inode)
    }
}

/// Gives the file's inode too.
fn bind(place: &Place) -> Result<(UnixListener, u64), Obstacle> {
    claim_folder(place).map_err(|error| Obstacle::NotOurs(error.to_string()))?;
    if is_served(place) {
        return Err(Obstacle::AnotherServer);
    }
    let listen = || {
        // A crash leaves its file behind.
        let _ = fs::remove_file(place.socket());
        let listener = place.with_address(|address| UnixListener::bind(address))?;
        fs::set_permissions(place.socket(), Permissions::from_mode(SOCKET_MODE))?;
        listener.set_nonblocking(true)?;
        Ok((listener, fs::symlink_metadata(place.socket())?.ino()))
    };
    listen().map_err(Obstacle::Failed)
}

/// Makes the folder if it is missing, and closes it to other writers.
fn claim_folder(place: &Place) -> io::Result<()> {
    let missing: Vec<_> = place.folder.ancestors().take_while(|folder| !folder.exists()).collect();
    for folder in missing.into_iter().rev().filter(|folder| !folder.as_os_str().is_empty()) {
        DirBuilder::new().mode(FOLDER_MODE).create(folder)?;
        // A strict umask would keep other users' commands out.
        fs::set_permissions(folder, Permissions::from_mode(FOLDER_MODE))?;
    }
    let status = fs::symlink_metadata(&place.folder)?;
    if !status.is_dir() || status.uid() != geteuid().as_raw() {
        return Err(io::Error::other("it is no folder of this user's"));
    }
    if status.mode() & 0o022 != 0 {
        fs::set_permissions(&place.folder, Permissions::from_mode(status.mode() & FOLDER_MODE))?;
    }
    Ok(())
}

fn is_served(place: &Place) -> bool {
    let connected = place.with_address(|address| {
        // A server that is stuck has a full queue, and a blocking connect would wait for it.
        let socket = Socket::new(Domain::UNIX, Type::STREAM.nonblocking(), None)?;
        socket.connect(&SockAddr::unix(address)?)
    });
    connected.is_ok() || connected.is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
}
