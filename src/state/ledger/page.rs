//! How long an ended account stays on the page. That time runs only while somebody collects the page.

use serde::{Deserialize, Serialize};

use super::{Entry, Ledger};
use crate::model::{Account, Accounts};

/// An account stays on the page for this long after its owner has gone, so that its last figures are stored.
const SERVED_SECONDS: f64 = 300.0;
/// A longer pause between two scrapes counts as this long, so that several scrapes follow an outage.
const LONGEST_STEP_SECONDS: f64 = 120.0;
/// On a node that nobody scrapes, an account waits for this long.
pub const LONGEST_WAIT_SECONDS: f64 = 3.0 * 86_400.0;
/// Of pods and jobs, over all the node's GPUs.
pub const MOST_WAITING: usize = 10_000;

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct PageClock {
    /// It runs on across boots.
    pub seconds: f64,
    /// In seconds since boot.
    collected_at: Option<f64>,
}

/// How many ended accounts one GPU may have.
#[derive(Clone, Copy)]
pub struct Room {
    pub for_scheduled: usize,
    pub for_others: usize,
}

impl PageClock {
    pub fn collect(&mut self, now: f64) {
        if let Some(before) = self.collected_at.replace(now) {
            self.seconds += (now - before).clamp(0.0, LONGEST_STEP_SECONDS);
        }
    }

    pub fn rebooted(&mut self) {
        self.collected_at = None;
    }

    pub fn has_served(self, ended_on_page: f64) -> bool {
        self.seconds - ended_on_page > SERVED_SECONDS
    }

    pub(super) fn was_collected_around(self, time: f64) -> bool {
        self.collected_at.is_some_and(|at| at > time - SERVED_SECONDS)
    }
}

impl Room {
    /// `limit` is `--workload.limit`. A day of five-minute jobs on eight GPUs needs more than twice its default.
    pub fn new(limit: usize, gpus: usize) -> Self {
        let for_each_gpu = |count: usize| (count.min(MOST_WAITING) / gpus.max(1)).max(1);
        Self { for_scheduled: for_each_gpu(10 * limit), for_others: for_each_gpu(limit) }
    }
}

impl Ledger {
    pub fn served(&self, is_metered: bool) -> Accounts {
        let on_page = |is_cut_short| {
            let entries =
                self.entries.iter().filter(|entry| !entry.has_left_page && entry.is_cut_short == is_cut_short);
            entries.map(|entry| entry.account.clone()).collect()
        };
        let unattributed_joules = self.joules.as_ref().map(|_| self.unattributed_joules);
        Accounts {
            recent: on_page(false),
            cut_short: on_page(true),
            is_metered,
            unattributed_joules,
            dropped: self.dropped,
        }
    }

    /// Puts an account from the journal back on the page. A crash may have left an earlier state of it in the ledger.
    pub fn restore(&mut self, account: Account, ended_on_page: f64, now: f64) {
        let is_same = |known: &Account| {
            (known.started, known.partition, &known.owner) == (account.started, account.partition, &account.owner)
        };
        if let Some(index) = self.entries.iter().position(|entry| is_same(&entry.account)) {
            let known = &self.entries[index];
            if known.ended.is_some() || known.account.charges.held_seconds > account.charges.held_seconds {
                return;
            }
            self.entries.remove(index);
        }
        let mut entry = Entry { account, ended: Some(now), ended_on_page, is_sealed: true, ..Entry::default() };
        entry.journaled = Some(entry.figures());
        self.entries.push(entry);
    }

    /// Returns whether a pod's or job's account has left. One that the journal has yet to get stays until it has.
    pub(super) fn drop_old(&mut self, page: PageClock, room: Room, now: f64) -> bool {
        for entry in &mut self.entries {
            let Some(ended) = entry.ended else { continue };
            entry.has_left_page |= page.has_served(entry.ended_on_page) || now - ended > LONGEST_WAIT_SECONDS;
            if now - ended > super::LONGEST_RETURN_SECONDS {
                entry.pids = Vec::new();
            }
        }
        for (is_scheduled, room) in [(true, room.for_scheduled), (false, room.for_others)] {
            let is_waiting = |entry: &&mut Entry| {
                entry.ended.is_some() && !entry.has_left_page && entry.account.owner.is_scheduled() == is_scheduled
            };
            let mut waiting: Vec<_> = self.entries.iter_mut().filter(is_waiting).collect();
            let excess = waiting.len().saturating_sub(room);
            if excess > 0 {
                waiting.sort_by(|one, other| one.ended.partial_cmp(&other.ended).unwrap_or(std::cmp::Ordering::Equal));
                for entry in &mut waiting[..excess] {
                    entry.has_left_page = true;
                }
                self.dropped += excess as u64;
            }
        }
        let gone = self.entries.extract_if(.., |entry| entry.has_left_page && !entry.awaits_journal());
        gone.filter(|entry| entry.account.owner.is_scheduled()).count() > 0
    }
}
