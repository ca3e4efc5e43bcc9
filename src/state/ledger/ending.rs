//! Handing the accounts of pods and jobs to the journal: at their end, and each hour while they are open.

use super::{Entry, Ledger, UnbilledSeconds, page::PageClock};
use crate::model::{Account, Charges};

/// What can still change once an account has ended: by the reading that settles it, a late event, or late news of its pod.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Figures {
    charges: Charges,
    events: u64,
    knows_pod: bool,
}

pub struct Ended {
    pub account: Account,
    /// Absent if it is not on the page.
    pub on_page: Option<f64>,
}

/// An open account's figures at one moment.
pub struct Checkpoint {
    pub account: Account,
    pub unix_seconds: f64,
}

impl Ledger {
    /// One for each open account that has none in this hour. They fix the bills of periods that end while it is open.
    pub fn take_checkpoints(&mut self) -> Vec<Checkpoint> {
        let at = self.at;
        let mut checkpoints = Vec::new();
        for entry in self.open_entries().filter(|entry| entry.account.owner.is_scheduled()) {
            let unix_seconds = entry.unix_time(at);
            let hour = unix_seconds as u64 / 3600;
            if hour > entry.checkpoint_hour.max(entry.account.started / 3600) {
                entry.checkpoint_hour = hour;
                checkpoints.push(Checkpoint { account: entry.account.clone(), unix_seconds });
            }
        }
        checkpoints
    }

    /// Those that are new, or have changed since they were last taken.
    pub fn take_ended(&mut self) -> Vec<Ended> {
        let mut ended = Vec::new();
        for entry in self.entries.iter_mut().filter(|entry| entry.awaits_journal()) {
            entry.journaled = Some(entry.figures());
            let on_page = (!entry.has_left_page).then_some(entry.ended_on_page);
            ended.push(Ended { account: entry.account.clone(), on_page });
        }
        ended
    }

    /// Those of pods and jobs that are open, or have yet to be taken.
    pub fn unjournaled(&self) -> impl Iterator<Item = Checkpoint> {
        let is_open = |entry: &Entry| entry.ended.is_none() && entry.account.owner.is_scheduled();
        let wanted = self.entries.iter().filter(move |entry| is_open(entry) || entry.awaits_journal());
        wanted.map(|entry| Checkpoint { account: entry.account.clone(), unix_seconds: entry.unix_time(self.at) })
    }

    /// For the state file, once the journal has all that was taken. Other owners' ended accounts outlast only a clean stop.
    pub fn keep_only_live(&mut self, is_clean_stop: bool) {
        self.entries.retain(|entry| {
            let is_settled = entry.ended.is_some() && entry.unbilled_seconds == UnbilledSeconds::default();
            let is_kept = if entry.account.owner.is_scheduled() { entry.awaits_journal() } else { is_clean_stop };
            !is_settled || is_kept
        });
    }

    /// The owners are gone, and pay up to the last save.
    pub fn rebooted(&mut self, page: PageClock, now: f64) {
        let at = self.at;
        let mut entries = std::mem::take(self).entries;
        entries.retain(|entry| entry.account.owner.is_scheduled());
        for entry in &mut entries {
            if entry.ended.is_none() {
                entry.close_unseen(at, page);
            }
            entry.ended = Some(now);
            entry.is_sealed = true;
            entry.unbilled_seconds = UnbilledSeconds::default();
        }
        self.entries = entries;
    }
}

impl Entry {
    pub(super) fn figures(&self) -> Figures {
        let Account { charges, events, pod, .. } = &self.account;
        Figures { charges: *charges, events: events.values().sum(), knows_pod: pod.is_some() }
    }

    pub(super) fn awaits_journal(&self) -> bool {
        self.ended.is_some() && self.account.owner.is_scheduled() && self.journaled != Some(self.figures())
    }

    /// For an owner that has left after the last save, nobody knows when.
    pub(super) fn close_unseen(&mut self, saved_at: f64, page: PageClock) {
        self.close(saved_at, page);
        self.is_cut_short = page.was_collected_around(saved_at);
    }
}
