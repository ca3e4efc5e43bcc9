//! Who has held one GPU lately, so that an event can be charged to the owner that it hit.

use crate::model::{Account, Cause, Event, Span, Workload};

/// An account stays this long after its owner has gone, so that its last figures are stored.
const KEPT_SECONDS: f64 = 300.0;
const MOST_ENDED: usize = 128;
const MOST_PIDS: usize = 1024;
/// An event and a change of owner are each noticed up to this long after they happen.
const NOTICE_SECONDS: f64 = 1.0;
/// No process id is used again so soon.
const PID_SECONDS: f64 = 60.0;

#[derive(Clone, Debug, Default)]
pub struct Accounts(pub Vec<Account>);

impl Accounts {
    pub fn follow(&mut self, workloads: &[Workload], now: f64) {
        for account in &mut self.0 {
            let is_held = workloads.iter().any(|workload| account.is_of(workload));
            account.ended = account.ended.or(Some(now)).filter(|_| !is_held);
        }
        for workload in workloads {
            let known = self.0.iter().position(|account| account.is_of(workload));
            let account = match known {
                Some(index) => &mut self.0[index],
                None => self.0.push_mut(Account::new(workload, now)),
            };
            account.job = workload.job.clone();
            account.pids.retain(|pid| !workload.pids.contains(pid));
            account.pids.extend(&workload.pids);
            account.pids.drain(..account.pids.len().saturating_sub(MOST_PIDS));
        }
        let mut excess = self.0.iter().filter(|account| account.ended.is_some()).count().saturating_sub(MOST_ENDED);
        self.0.retain(|account| {
            let is_dropped = account.ended.is_some_and(|ended| excess > 0 || now - ended > KEPT_SECONDS);
            excess = excess.saturating_sub(is_dropped.into());
            !is_dropped
        });
    }

    /// The accounts that the event hit. A program's own fault is never put on a bystander.
    pub fn hit_by(&mut self, event: &Event) -> Vec<&mut Account> {
        let (Some(Span { earliest, latest }), pid) =
            (event.when, event.what.process.as_ref().map(|process| process.pid))
        else {
            return Vec::new();
        };
        let was_there = |account: &Account, margin: f64| {
            account.first_seen <= latest + margin && account.ended.is_none_or(|ended| ended >= earliest - margin)
        };
        let has_process = |account: &Account| pid.is_some_and(|pid| account.pids.contains(&pid));
        if let Some(index) = self.0.iter().rposition(|account| has_process(account) && was_there(account, PID_SECONDS))
        {
            return vec![&mut self.0[index]];
        }
        let mut held = Vec::from_iter(self.0.iter_mut().filter(|account| was_there(account, NOTICE_SECONDS)));
        // A job that came after the last reading may have come after the event, in place of the one that it killed.
        if held.iter().any(|account| account.first_seen <= earliest) {
            held.retain(|account| account.first_seen <= earliest);
        }
        if event.what.cause == Cause::Application && !event.what.kind.harms_all_owners() {
            let first =
                held.first().map(|account| account.owner.clone()).filter(|owner| pid.is_none() || owner.is_scheduled());
            let is_alone = held.iter().all(|account| Some(&account.owner) == first.as_ref());
            held.truncate(is_alone.into());
        }
        held
    }
}
