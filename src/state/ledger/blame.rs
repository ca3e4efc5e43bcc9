//! Which accounts an event has hit.

use super::{Entry, Ledger};
use crate::model::{Account, Cause, Event, EventKind, JobDetails, Owner, Span};

/// An event and a change of owner are each noticed up to this long after they happen.
const NOTICE_SECONDS: f64 = 1.0;
/// No process id is used again so soon.
const PID_SECONDS: f64 = 60.0;

impl Ledger {
    /// Returns the owners that it has hit.
    pub fn hit_all(&mut self, kind: EventKind) -> Vec<(Owner, JobDetails)> {
        let mut owners = Vec::new();
        for Entry { account, .. } in self.open_entries() {
            *account.events.entry(kind).or_default() += 1;
            owners.push((account.owner.clone(), account.job.clone()));
        }
        owners
    }

    /// A program's own fault is never put on a bystander.
    pub fn hit_by(&mut self, event: &Event) -> Vec<&mut Account> {
        let Some(Span { earliest, latest }) = event.when else { return Vec::new() };
        let pid = event.what.process.as_ref().map(|process| process.pid);
        let was_there = |entry: &Entry, margin: f64| {
            !entry.is_sealed
                && entry.first_seen <= latest + margin
                && entry.ended.is_none_or(|ended| ended >= earliest - margin)
        };
        let has_process = |entry: &Entry| pid.is_some_and(|pid| entry.pids.contains(&pid));
        if let Some(index) = self.entries.iter().rposition(|entry| has_process(entry) && was_there(entry, PID_SECONDS))
        {
            return vec![&mut self.entries[index].account];
        }
        let mut held: Vec<_> = self.entries.iter_mut().filter(|entry| was_there(entry, NOTICE_SECONDS)).collect();
        // A job that came after the last reading may have come after the event, in place of the one that it killed.
        if held.iter().any(|entry| entry.first_seen <= earliest) {
            held.retain(|entry| entry.first_seen <= earliest);
        }
        let mut held: Vec<_> = held.into_iter().map(|entry| &mut entry.account).collect();
        if event.what.cause == Cause::Application && !event.what.kind.harms_all_owners() {
            let first =
                held.first().map(|account| account.owner.clone()).filter(|owner| pid.is_none() || owner.is_scheduled());
            let is_alone = held.iter().all(|account| Some(&account.owner) == first.as_ref());
            held.truncate(is_alone.into());
        }
        held
    }
}
