//! One GPU's accounts. docs/accounts.md has the rules.
//!
//! Owners and readings arrive apart. So each account gathers the time for which it has paid since the last reading, and
//! the next reading's rise is shared out by those times. The parts then add up however late either one comes.

mod blame;
mod claims;
mod meters;
mod resume;
#[cfg(test)]
mod tests;

use claims::Claim;
use meters::Times;
use serde::{Deserialize, Serialize};

use crate::model::{Account, Accounts, EventKind, Moment, Silent, Workload};

/// An account stays on the page this long after its owner has gone, so that its last figures are stored.
const SERVED_SECONDS: f64 = 300.0;
/// A pod's or job's account stays this long for `report`.
const KEPT_SECONDS: f64 = 86_400.0;
/// While a pod or job runs, so that a crash during which it ends loses no more.
const SECONDS_BETWEEN_SAVES: f64 = 60.0;
/// An owner is taken to be there for this long after its source has fallen silent.
const LONGEST_DOUBT_SECONDS: f64 = 120.0;
/// Shares that follow memory move a little in every poll, and each change costs a reading and a save.
const LEAST_CHANGE_OF_SHARE: f64 = 0.05;
const MOST_PIDS: usize = 1024;

/// Times are seconds since boot.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Ledger {
    entries: Vec<Entry>,
    unattributed_joules: f64,
    dropped: u64,
    /// Time has been charged up to here.
    at: f64,
    /// Absent until the GPU has given a count of energy.
    joules: Option<Unbilled<f64>>,
    times: Option<Unbilled<Times>>,
    /// False until this process has seen the owners. Until then nothing is charged.
    #[serde(skip)]
    is_current: bool,
    /// When this process first asked for the owners.
    #[serde(skip)]
    resumed_at: Option<f64>,
    #[serde(skip)]
    saved_at: f64,
    #[serde(skip)]
    read_at: f64,
    #[serde(skip)]
    wants_reading: bool,
    /// Until then, the reading that follows a change of owners is awaited, and time earns no part of it.
    #[serde(skip)]
    reading_due: f64,
}

/// What the GPU has counted and nobody has paid for yet, and over how long.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Unbilled<T> {
    amount: T,
    seconds: f64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
struct Entry {
    account: Account,
    claim: Claim,
    /// Of the whole GPU. It is 0 for a bystander.
    share: f64,
    first_seen: f64,
    last_seen: f64,
    ended: Option<f64>,
    has_left_page: bool,
    /// Its part of the seconds of `Ledger::joules`, and of `Ledger::times`.
    unbilled_seconds: [f64; 2],
    /// Its processes, with those that have ended. The latest seen is last.
    #[serde(skip)]
    pids: Vec<u32>,
}

impl Ledger {
    /// Takes the owners of this moment. Returns whether that changed what a crash must not lose.
    pub fn follow(&mut self, workloads: &[Workload], silent: Silent, most_ended: usize, moment: &Moment) -> bool {
        let now = moment.seconds_since_boot;
        if !self.is_current && !self.resume(workloads, silent, moment) {
            return false;
        }
        self.advance(now);

        let (mut has_changed, mut has_new_facts) = (false, false);
        for entry in self.open_entries() {
            let is_in_doubt =
                silent.hides(&entry.claim, &entry.account) && now - entry.last_seen < LONGEST_DOUBT_SECONDS;
            if !is_in_doubt && entry.is_gone_from(workloads) {
                entry.close(moment);
                has_changed = true;
            }
        }
        for (index, first) in workloads.iter().enumerate() {
            has_changed |= !self.open_entries().any(|entry| entry.is_of(first));
            let entry = self.entry_for(first, moment);
            if !workloads[..index].iter().any(|earlier| entry.is_of(earlier)) {
                let all = Vec::from_iter(workloads[index..].iter().filter(|other| entry.is_of(other)));
                has_new_facts |= entry.see(&all, silent, now);
            }
        }
        has_changed |= self.share_out(has_changed);
        if has_changed {
            self.mark_change_of_owners(now);
        }
        self.start_figures();
        self.drop_old(most_ended, now);

        let needs_saving =
            has_changed || has_new_facts || self.may_have_job() && now - self.saved_at > SECONDS_BETWEEN_SAVES;
        self.saved_at = if needs_saving { now } else { self.saved_at };
        needs_saving
    }

    /// Charges the time up to `now` to the present owners.
    pub fn advance(&mut self, now: f64) {
        if !self.is_current {
            return;
        }
        let seconds = (now - std::mem::replace(&mut self.at, now)).max(0.0);
        let metered = seconds.min(now - self.reading_due).max(0.0);
        self.joules.iter_mut().for_each(|unbilled| unbilled.seconds += metered);
        self.times.iter_mut().for_each(|unbilled| unbilled.seconds += metered);
        for entry in self.entries.iter_mut().filter(|entry| entry.ended.is_none()) {
            entry.account.charges.held_seconds += seconds;
            entry.account.charges.gpu_seconds += entry.share * seconds;
            entry.unbilled_seconds[0] += entry.share * metered * f64::from(self.joules.is_some());
            entry.unbilled_seconds[1] += metered * f64::from(entry.share > 0.0 && self.times.is_some());
        }
    }

    pub fn served(&self, is_metered: bool) -> Accounts {
        let recent = self.entries.iter().filter(|entry| !entry.has_left_page).map(|entry| entry.account.clone());
        let unattributed_joules = self.joules.as_ref().map(|_| self.unattributed_joules);
        Accounts { recent: recent.collect(), is_metered, unattributed_joules, dropped: self.dropped }
    }

    pub fn accounts(&self) -> impl Iterator<Item = &Account> {
        self.entries.iter().map(|entry| &entry.account)
    }

    /// Whether a pod or job is paying, or the owners are not known yet.
    pub fn may_have_job(&self) -> bool {
        !self.is_current || self.entries.iter().any(|entry| entry.ended.is_none() && entry.account.owner.is_scheduled())
    }

    fn open_entries(&mut self) -> impl Iterator<Item = &mut Entry> {
        self.entries.iter_mut().filter(|entry| entry.ended.is_none())
    }

    /// An owner that comes back while its account is on the page goes on in that account.
    fn entry_for(&mut self, workload: &Workload, moment: &Moment) -> &mut Entry {
        match self.entries.iter().position(|entry| !entry.has_left_page && entry.is_of(workload)) {
            Some(known) => &mut self.entries[known],
            None => self.entries.push_mut(Entry::new(workload, moment)),
        }
    }

    /// Returns whether any share has changed.
    fn share_out(&mut self, is_forced: bool) -> bool {
        let open = Vec::from_iter(self.open_entries());
        let shares = claims::shares(&Vec::from_iter(open.iter().map(|entry| (&entry.account, entry.claim))));
        let differs = |(entry, share): (&&mut Entry, &f64)| {
            (entry.share - share).abs() > LEAST_CHANGE_OF_SHARE || (entry.share > 0.0) != (*share > 0.0)
        };
        let has_changed = is_forced || open.iter().zip(&shares).any(differs);
        open.into_iter().zip(shares).filter(|_| has_changed).for_each(|(entry, share)| entry.share = share);
        has_changed
    }

    fn drop_old(&mut self, most_ended: usize, now: f64) {
        self.entries.retain_mut(|entry| {
            let age = entry.ended.map_or(0.0, |ended| now - ended);
            if age > SERVED_SECONDS {
                (entry.has_left_page, entry.pids) = (true, Vec::new());
            }
            !entry.has_left_page || entry.account.owner.is_scheduled() && age < KEPT_SECONDS
        });
        while self.entries.iter().filter(|entry| entry.ended.is_some()).count() > most_ended {
            let ended = self.entries.iter().enumerate().filter_map(|(index, entry)| Some((index, entry.ended?)));
            let Some((oldest, _)) = ended.min_by(|one, other| one.1.total_cmp(&other.1)) else { break };
            self.dropped += u64::from(!self.entries.remove(oldest).has_left_page);
        }
    }
}

impl Entry {
    fn new(workload: &Workload, moment: &Moment) -> Self {
        let account = Account {
            partition: workload.partition.map(|position| (position.index, position.dimension.size)),
            owner: workload.owner.without_process(),
            started: moment.unix_seconds as u64,
            events: EventKind::ENDING_JOBS.map(|kind| (kind, 0)).into(),
            ..Account::default()
        };
        Self { account, first_seen: moment.seconds_since_boot, ..Self::default() }
    }

    fn is_of(&self, workload: &Workload) -> bool {
        self.account.position() == workload.partition && self.account.owner.is_account_of(&workload.owner)
    }

    /// With `--workload.pids`, an owner has a workload for each process. Returns whether there is news worth saving.
    fn see(&mut self, workloads: &[&Workload], silent: Silent, now: f64) -> bool {
        let (job, peak) = (self.account.job.clone(), self.account.peak_bytes);
        let claim = Claim::of(workloads);
        if !silent.hides(&self.claim, &self.account) || claim.rank >= self.claim.rank {
            self.claim = claim;
        }
        (self.last_seen, self.ended, self.account.ended) = (now, None, None);
        let total = |pool: fn(&Workload) -> Option<u64>| workloads.iter().map(|each| pool(each)).sum::<Option<u64>>();
        let memory = [total(|each| each.usage.vram_bytes), total(|each| each.usage.gtt_bytes)];
        self.account.peak_bytes = [0, 1].map(|pool| peak[pool].max(memory[pool]));
        for workload in workloads {
            self.account.job.fill_gaps(&workload.job);
            self.pids.retain(|pid| !workload.pids.contains(pid));
            self.pids.extend(&workload.pids);
        }
        self.pids.drain(..self.pids.len().saturating_sub(MOST_PIDS));
        let has_grown = |pool: usize| memory[pool] > peak[pool].map(|bytes| bytes.saturating_add(bytes / 8));
        self.account.owner.is_scheduled() && (job != self.account.job || has_grown(0) || has_grown(1))
    }

    fn is_gone_from(&self, workloads: &[Workload]) -> bool {
        !workloads.iter().any(|workload| self.is_of(workload))
    }

    fn close(&mut self, moment: &Moment) {
        (self.ended, self.account.ended, self.share) =
            (Some(moment.seconds_since_boot), Some(moment.unix_seconds), 0.0);
    }
}
