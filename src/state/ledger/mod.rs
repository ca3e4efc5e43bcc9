//! One GPU's accounts. docs/accounts.md has the rules.
//!
//! Owners and readings arrive apart. So each account gathers the time for which it has paid since the last reading, and
//! the next reading's rise is shared out by those times. The parts then add up however late either one comes.

mod blame;
mod claims;
mod ending;
mod meters;
mod page;
mod pods;
mod resume;
#[cfg(test)]
mod tests;

use claims::Claim;
pub use ending::{Checkpoint, Ended};
use meters::Times;
pub use page::{LONGEST_WAIT_SECONDS, MOST_WAITING, PageClock, Room};
use serde::{Deserialize, Serialize};
use serde_tuple::Serialize_tuple;

use crate::model::{Account, EventKind, Moment, Silent, Workload};

/// An owner that comes back within this many seconds goes on in its account.
const LONGEST_RETURN_SECONDS: f64 = 300.0;
/// An owner is taken to be there for this long after its source has fallen silent.
pub const LONGEST_DOUBT_SECONDS: f64 = 120.0;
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
    /// What rounding down has taken off `account.started`.
    start_fraction: f64,
    /// The page's clock at its end.
    ended_on_page: f64,
    has_left_page: bool,
    /// A scrape may have had later figures than its own, which must then not be served.
    is_cut_short: bool,
    /// It cannot go on, and no event hits it: it ended before a restart or a reboot, or another pod has its name.
    is_sealed: bool,
    /// As last handed to the journal.
    #[serde(skip)]
    journaled: Option<ending::Figures>,
    /// That of its last checkpoint, counted from 1970.
    #[serde(skip)]
    checkpoint_hour: u64,
    unbilled_seconds: UnbilledSeconds,
    /// Its processes, with those that have ended. The latest seen is last.
    #[serde(skip)]
    pids: Vec<u32>,
}

/// How soon a crash would lose something that matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Change {
    None,
    Minor,
    Major,
}

/// An entry's part of the seconds of `Ledger::joules`, and of `Ledger::times`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize_tuple, Deserialize)]
struct UnbilledSeconds {
    for_energy: f64,
    for_times: f64,
}

impl Ledger {
    /// Takes the owners of this moment.
    pub fn follow(
        &mut self,
        workloads: &[Workload],
        silent: Silent,
        page: PageClock,
        room: Room,
        moment: &Moment,
    ) -> Change {
        let now = moment.seconds_since_boot;
        if !self.is_current && !self.resume(workloads, silent, page, moment) {
            return Change::None;
        }
        self.advance(now);

        let mut of_owners = Change::None;
        for entry in self.open_entries() {
            let is_in_doubt =
                silent.hides(&entry.claim, &entry.account) && now - entry.last_seen < LONGEST_DOUBT_SECONDS;
            if !is_in_doubt && entry.is_gone_from(workloads) {
                entry.close(now, page);
                of_owners = of_owners.max(entry.weight());
            }
        }
        let mut of_facts = Change::None;
        for (index, first) in workloads.iter().enumerate() {
            let is_new = !self.open_entries().any(|entry| entry.is_of(first));
            let entry = self.entry_for(first, moment);
            if is_new {
                of_owners = of_owners.max(entry.weight());
            }
            if !workloads[..index].iter().any(|earlier| entry.is_of(earlier)) {
                let all: Vec<_> = workloads[index..].iter().filter(|other| entry.is_of(other)).collect();
                of_facts = of_facts.max(entry.see(&all, silent, now));
            }
        }
        if self.share_out(of_owners != Change::None) {
            of_owners = of_owners.max(Change::Minor);
            self.mark_change_of_owners(now);
        }
        self.start_figures();
        // A running job's figures have grown.
        if self.drop_old(page, room, now) || self.may_have_job() {
            of_facts = of_facts.max(Change::Minor);
        }
        of_owners.max(of_facts)
    }

    /// Charges the time up to `now` to the present owners.
    pub fn advance(&mut self, now: f64) {
        if !self.is_current {
            return;
        }
        let seconds = (now - std::mem::replace(&mut self.at, now)).max(0.0);
        let metered = seconds.min(now - self.reading_due).max(0.0);
        if let Some(unbilled) = &mut self.joules {
            unbilled.seconds += metered;
        }
        if let Some(unbilled) = &mut self.times {
            unbilled.seconds += metered;
        }
        for entry in self.entries.iter_mut().filter(|entry| entry.ended.is_none()) {
            entry.account.charges.held_seconds += seconds;
            entry.account.charges.gpu_seconds += entry.share * seconds;
            let UnbilledSeconds { for_energy, for_times } = &mut entry.unbilled_seconds;
            if self.joules.is_some() {
                *for_energy += entry.share * metered;
            }
            if entry.share > 0.0 && self.times.is_some() {
                *for_times += metered;
            }
        }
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

    fn entry_for(&mut self, workload: &Workload, moment: &Moment) -> &mut Entry {
        let may_go_on = |entry: &Entry| {
            let is_recent = entry.ended.is_none_or(|ended| moment.seconds_since_boot - ended <= LONGEST_RETURN_SECONDS);
            is_recent && !entry.has_left_page && !entry.is_cut_short && !entry.is_sealed && entry.is_of(workload)
        };
        if let Some(known) = self.entries.iter().position(may_go_on) {
            return &mut self.entries[known];
        }
        let mut new = Entry::new(workload, moment);
        // The start tells an owner's accounts apart, even if the clock was set back.
        while self.accounts().any(|known| {
            known.started == new.account.started
                && known.owner == new.account.owner
                && known.partition == new.account.partition
        }) {
            new.account.started += 1;
        }
        self.entries.push_mut(new)
    }

    /// Returns whether any share has changed.
    fn share_out(&mut self, is_forced: bool) -> bool {
        let open: Vec<_> = self.open_entries().collect();
        let shares = claims::shares(&open.iter().map(|entry| (&entry.account, entry.claim)).collect::<Vec<_>>());
        let differs = |(entry, share): (&&mut Entry, &f64)| {
            (entry.share - share).abs() > LEAST_CHANGE_OF_SHARE || (entry.share > 0.0) != (*share > 0.0)
        };
        let has_changed = is_forced || open.iter().zip(&shares).any(differs);
        for (entry, share) in open.into_iter().zip(shares).filter(|_| has_changed) {
            entry.share = share;
        }
        has_changed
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
        Self {
            account,
            first_seen: moment.seconds_since_boot,
            start_fraction: moment.unix_seconds.fract(),
            ..Self::default()
        }
    }

    fn is_of(&self, workload: &Workload) -> bool {
        let is_same_owner =
            self.account.owner.is_account_of(&workload.owner) && !self.account.job.is_other_than(&workload.job);
        self.account.position() == workload.partition && is_same_owner
    }

    /// That of its coming or going.
    fn weight(&self) -> Change {
        if self.account.owner.is_scheduled() { Change::Major } else { Change::Minor }
    }

    /// With `--workload.pids`, an owner has a workload for each process.
    fn see(&mut self, workloads: &[&Workload], silent: Silent, now: f64) -> Change {
        let job = self.account.job.clone();
        let peak = self.account.peak_bytes;
        let claim = Claim::of(workloads);
        if !silent.hides(&self.claim, &self.account) || claim.rank >= self.claim.rank {
            self.claim = claim;
        }
        self.last_seen = now;
        self.ended = None;
        self.account.ended = None;
        let total = |pool: fn(&Workload) -> Option<u64>| workloads.iter().map(|each| pool(each)).sum::<Option<u64>>();
        let memory = [total(|each| each.usage.vram_bytes), total(|each| each.usage.gtt_bytes)];
        self.account.peak_bytes = [0, 1].map(|pool| peak[pool].max(memory[pool]));
        for workload in workloads {
            self.account.job.fill_gaps(&workload.job);
            self.pids.retain(|pid| !workload.pids.contains(pid));
            self.pids.extend(&workload.pids);
        }
        self.pids.drain(..self.pids.len().saturating_sub(MOST_PIDS));
        if job == self.account.job { Change::None } else { self.weight() }
    }

    fn is_gone_from(&self, workloads: &[Workload]) -> bool {
        !workloads.iter().any(|workload| self.is_of(workload))
    }

    fn close(&mut self, at: f64, page: PageClock) {
        self.ended = Some(at);
        self.account.ended = Some(self.unix_time(at));
        self.ended_on_page = page.seconds;
        self.share = 0.0;
    }

    /// It is counted from the start, so that a step of the wall clock changes no duration.
    fn unix_time(&self, since_boot: f64) -> f64 {
        self.account.started as f64 + self.start_fraction + (since_boot - self.first_seen)
    }
}
