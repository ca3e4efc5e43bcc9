//! The thread that locks the state folder, loads it, and saves into it on request.

use std::{
    fs::{self, DirBuilder, File},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    sync::{
        Arc,
        mpsc::{Receiver, Sender, SyncSender},
    },
    thread,
    time::{Duration, Instant},
};

use super::{
    Request,
    archive::Archive,
    file::{self, ReadError, Saved},
    journal::Journal,
};
use crate::{
    config::FolderOrigin,
    host::{backoff::Backoff, folder_id::FolderId},
    model::{Fault, Lifetime, Update},
    state::{ledger::MOST_WAITING, node::Node, node_state::NodeState, watch::Watch},
};

/// An exporter that is stopping, or `forget`, holds the lock for a moment.
const LOCK_PATIENCE: Duration = Duration::from_secs(1);
/// For a save that failed, and for a folder that could not be taken.
const LONGEST_REST: Duration = Duration::from_secs(5);
/// A storm of events must not become a storm of writes.
const BETWEEN_SAVES: Duration = Duration::from_millis(200);
/// A change of owners is followed by a reading, and one save takes both.
const BEFORE_SAVE: Duration = Duration::from_millis(100);
const REMEDY: &str = "mend the folder, or choose another with --state.folder";
pub const RESTART: &str = "mend or delete the file, and restart the exporter";

pub struct Writer {
    node: Arc<Node>,
    folder: PathBuf,
    archive: Archive,
}

#[derive(Default)]
struct Loaded {
    /// Absent if nothing is to be written.
    lock: Option<File>,
    saved: Option<Saved>,
    /// A file is there, and could not be read.
    is_unread: bool,
}

impl Writer {
    pub fn new(node: Arc<Node>, folder: PathBuf) -> Self {
        Self { node, folder, archive: Archive::default() }
    }

    /// `totals_removed` says that the file no longer has the totals that it was loaded with, so they may be used.
    pub(super) fn run(
        mut self,
        loaded: SyncSender<Option<Saved>>,
        totals_removed: Sender<()>,
        requests: Receiver<Request>,
    ) {
        let Loaded { mut lock, mut saved, mut is_unread } = self.load(LOCK_PATIENCE);
        let without_totals =
            saved.as_ref().map(|saved| Saved::new(saved.host.clone(), saved.node.clone().without_totals()));
        if is_unread {
            self.node.apply(Update::HistoryUnread(true));
        }
        if let Some(saved) = saved.as_mut().filter(|_| self.node.lifetime == Lifetime::Server) {
            self.restore_page(&mut saved.node);
        }
        let is_in_time = loaded.send(saved).is_ok();
        if lock.is_some() && without_totals.is_some_and(|saved| self.write(&saved)) {
            let _ = totals_removed.send(());
        }
        drop(totals_removed);
        // A state that came too late was not used, and the file still has the only copy of it.
        if !is_in_time || self.node.lifetime != Lifetime::Server {
            return;
        }
        let mut backoff = Backoff::up_to(LONGEST_REST);
        let mut must_retry = lock.is_none();
        loop {
            let request = if must_retry {
                backoff.fail();
                requests.recv_timeout(backoff.time_left()).ok()
            } else {
                backoff.reset();
                let first = requests.recv().ok();
                match first {
                    Some(Request::Save) => requests.recv_timeout(BEFORE_SAVE).ok().or(first),
                    _ => first,
                }
            };
            // A history that was not read at the start has not been carried on, so the file must stay as it is.
            is_unread = is_unread && !matches!(Saved::read(&self.folder), Ok(None));
            if lock.is_none() && !is_unread {
                Loaded { lock, is_unread, .. } = self.load(Duration::ZERO);
                self.node.apply(Update::HistoryUnread(is_unread));
            }
            let state = lock.as_ref().map(|_| self.node.state_to_save());
            if let Some(Request::SaveLast(_done)) = request {
                if let Some(state) = state {
                    self.save(state, true);
                }
                return;
            }
            must_retry = !state.is_some_and(|state| self.save(state.without_totals(), false));
            thread::sleep(BETWEEN_SAVES);
        }
    }

    fn load(&self, patience: Duration) -> Loaded {
        let folder = &self.folder;
        let mut loaded = Loaded::default();
        let mut fault = None;
        if self.node.lifetime == Lifetime::Server {
            match lock_within(folder, patience) {
                Ok(lock) => loaded.lock = Some(lock),
                Err(of_lock) => fault = Some(of_lock),
            }
        }

        let path = folder.join(file::NAME);
        let aside = folder.join(file::BROKEN_NAME);
        match Saved::read(folder) {
            Ok(Some(saved)) if !saved.dropped.is_empty() => {
                if loaded.lock.is_some() {
                    let _ = file::keep_copy(folder);
                }
                fault = Some(partly_read(folder, &saved.dropped));
                loaded.saved = Some(saved);
            }
            Ok(None) if self.is_mistyped() => {
                let subject = format!("no history from {}", folder.display());
                fault = Some(Fault::note(subject, "there is no such folder").of_source("history"));
            }
            Ok(saved) => loaded.saved = saved,
            Err(ReadError::Broken(why)) if loaded.lock.is_some() && fs::rename(&path, &aside).is_ok() => {
                let cause = format!("{} is broken ({why}), and is kept as {}", file::NAME, file::BROKEN_NAME);
                fault = Some(no_history(folder, cause));
                let new = NodeState { has_lost_history: true, ..NodeState::default() };
                loaded.saved = Some(Saved::new(self.node.settings.host_name.clone(), new));
            }
            // A home folder that is closed to us, as another user's is, says nothing of this node's history.
            Err(_) if self.node.settings.state.origin == FolderOrigin::Home && !folder.exists() => {}
            Err(ReadError::Broken(why) | ReadError::NotForUs(why)) => {
                let remedy =
                    if self.node.lifetime == Lifetime::Server { RESTART } else { "start the exporter, or ask as root" };
                fault = Some(no_history(folder, format!("{} cannot be read: {why}", file::NAME)).remedy(remedy));
                loaded = Loaded { is_unread: true, ..Loaded::default() };
            }
        }
        if loaded.lock.is_some()
            && let Ok(id) = FolderId::of(folder)
        {
            self.node.hold_state_folder(id);
        }
        self.node.faults.report("state", None, fault);
        loaded
    }

    /// A server makes its folder, so a command that is given the server's finds it.
    fn is_mistyped(&self) -> bool {
        let is_named = self.node.settings.state.origin == FolderOrigin::Named;
        self.node.lifetime != Lifetime::Server && is_named && !self.folder.is_dir()
    }

    /// A journal that cannot be read costs only the scrapes of its accounts, and `report` tells of it.
    fn restore_page(&self, state: &mut NodeState) {
        let now = self.node.now();
        let waiting = Journal::of(&self.folder).newest(MOST_WAITING, |kept| state.may_await_page(kept, &now));
        state.restore_page(waiting.unwrap_or_default(), &now);
    }

    /// What has ended is appended first, and only then left out of the state file.
    fn save(&mut self, mut state: NodeState, is_clean_stop: bool) -> bool {
        state.watch.is_saved_while_running = !is_clean_stop;
        let journal = Journal::of(&self.folder);
        let has_lost_accounts = state.watch.journal_end.is_some_and(|known| journal.is_short_of(known));
        let journaled = journal.append(&state.unjournaled);
        let end = journal.end();
        let now = self.node.now().unix_seconds;
        let follow_journal = |watch: &mut Watch| {
            watch.journal_end = end;
            if has_lost_accounts {
                watch.lose_all_before(now);
            }
        };
        follow_journal(&mut state.watch);
        self.node.with_watch(follow_journal);
        if journaled.is_ok() {
            self.node.mark_journaled(state.unjournaled.len());
            for gpu in &mut state.gpus {
                gpu.ledger.keep_only_live(is_clean_stop);
            }
        }
        let fault = journaled.as_ref().err().map(|why| {
            Fault::new(format!("ended accounts are not saved in {}", self.folder.display()), why)
                .remedy(REMEDY)
                .of_source("saving")
        });
        self.node.faults.report("journal", None, fault);
        // If the archive fails, the state file keeps all events.
        let archived_events = self.archive.take(&self.folder, &mut state.history).unwrap_or_default();
        let mut saved = Saved::new(self.node.settings.host_name.clone(), state);
        saved.archived_events = archived_events;
        self.write(&saved) && journaled.is_ok()
    }

    fn write(&self, saved: &Saved) -> bool {
        let fault =
            make(&self.folder).and_then(|()| saved.write(&self.folder)).err().map(|why| not_saved(&self.folder, why));
        if fault.is_some() {
            file::mark_totals_outdated(&self.folder);
        }
        self.node.faults.report("saving", None, fault.clone());
        fault.is_none()
    }
}

fn make(folder: &Path) -> std::io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)
}

fn lock_within(folder: &Path, patience: Duration) -> Result<File, Fault> {
    let started = Instant::now();
    loop {
        match make(folder).and_then(|()| file::lock_folder(folder)).map_err(|why| not_saved(folder, why))? {
            Some(lock) => return Ok(lock),
            None if started.elapsed() < patience => thread::sleep(patience / 20),
            None => {
                return Err(not_saved(folder, "another exporter uses it").remedy("give each its own --state.folder"));
            }
        }
    }
}

pub fn no_history(folder: &Path, cause: impl std::fmt::Display) -> Fault {
    Fault::new(format!("no history from {}", folder.display()), cause).of_source("history")
}

fn partly_read(folder: &Path, dropped: &[String]) -> Fault {
    const SHOWN: usize = 3;
    let mut items = dropped[..dropped.len().min(SHOWN)].join(", ").replace(char::is_control, " ");
    if dropped.len() > SHOWN {
        items += &format!(" and {} more", dropped.len() - SHOWN);
    }
    let subject = format!("a part of the history in {} is lost", folder.display());
    Fault::new(subject, format!("{items} could not be read")).of_source("history")
}

fn not_saved(folder: &Path, cause: impl std::fmt::Display) -> Fault {
    Fault::new(format!("the state is not saved in {}", folder.display()), cause).remedy(REMEDY)
}
