//! Loading the state at the start, and saving it on a thread of its own. A folder that fails costs only history.
//!
//! The file has running totals only between a clean stop and the next start. After a crash, nobody knows how far the
//! served totals had gone beyond the saved ones, so they must start from zero.

mod archive;
#[cfg(test)]
mod bills;
mod file;
mod forget;
mod journal;
mod lines;
mod migration;
mod reading;
mod salvage;
mod writer;

use std::{
    sync::{
        Arc,
        mpsc::{self, RecvTimeoutError, Sender},
    },
    thread,
    time::{Duration, Instant},
};

use file::Saved;
pub use forget::forget_in_file;
pub use reading::account_page;
use writer::{RESTART, Writer, no_history};

use super::node::Node;
use crate::model::Update;

/// For loading, and for the last save.
const TIME_LIMIT: Duration = Duration::from_secs(2);

pub struct Store {
    requests: Sender<Request>,
}

enum Request {
    Save,
    /// The sender is dropped when that is done.
    SaveLast(Sender<()>),
}

impl Store {
    /// Gives `node` its saved state. Only a server's is saved again.
    pub fn open(node: &Arc<Node>) -> Option<Self> {
        let folder = node.settings.state.folder.clone()?;
        let deadline = Instant::now() + TIME_LIMIT;
        let time_left = || deadline.saturating_duration_since(Instant::now());
        // This channel holds nothing, so a send fails if we have stopped waiting.
        let (send_loaded, loaded) = mpsc::sync_channel(0);
        let (send_removed, totals_removed) = mpsc::channel();
        let (requests, received) = mpsc::channel();
        let writer = Writer::new(node.clone(), folder.clone());
        let _ =
            thread::Builder::new().name("state".into()).spawn(move || writer.run(send_loaded, send_removed, received));

        let Ok(saved) = loaded.recv_timeout(time_left()) else {
            node.faults.report("loading", None, [no_history(&folder, "it did not answer in time").remedy(RESTART)]);
            node.apply(Update::HistoryUnread(true));
            return None;
        };
        let changes = requests.clone();
        node.on_change(move || _ = changes.send(Request::Save));
        if let Some(Saved { host, node: state, .. }) = saved {
            let has_totals = totals_removed.recv_timeout(time_left()).is_ok();
            node.restore(if has_totals { state } else { state.without_totals() }, &host);
        }
        Some(Self { requests })
    }

    /// Call when nothing is served any more.
    pub fn close(self) {
        let (done, wait) = mpsc::channel();
        let _ = self.requests.send(Request::SaveLast(done));
        if wait.recv_timeout(TIME_LIMIT) == Err(RecvTimeoutError::Timeout) {
            tracing::warn!("the state was not saved in time, so totals will start from zero");
        }
    }
}
