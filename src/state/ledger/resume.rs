//! Catching up with the owners that came and went while the exporter was stopped.

use super::{LONGEST_DOUBT_SECONDS, Ledger, page::PageClock};
use crate::model::{Moment, Silent, Workload};

/// An owner that left during a stop pays until its end, unless the last save is longer ago than this.
const LONGEST_RESTART_SECONDS: f64 = 90.0;

impl Ledger {
    /// Returns false while the source that knows a saved owner has yet to answer. Nothing is charged meanwhile.
    pub(super) fn resume(&mut self, workloads: &[Workload], silent: Silent, page: PageClock, moment: &Moment) -> bool {
        let now = moment.seconds_since_boot;
        let resumed_at = *self.resumed_at.get_or_insert(now);
        let is_in_doubt = self.open_entries().any(|entry| silent.hides(&entry.claim, &entry.account));
        if is_in_doubt && now - resumed_at < LONGEST_DOUBT_SECONDS {
            return false;
        }
        // A new ledger has no stop to catch up with.
        self.at = if self.at > 0.0 { self.at } else { now };
        // A reading that has come already covers the whole stop.
        self.is_current = true;
        self.reading_due = 0.0;
        let is_long_stop = resumed_at - self.at > LONGEST_RESTART_SECONDS;
        if is_long_stop {
            let saved_at = self.at;
            for entry in self.open_entries().filter(|entry| entry.is_gone_from(workloads)) {
                entry.close_unseen(saved_at, page);
            }
            self.share_out(true);
        }
        self.open_those_given_since_save(workloads, page, moment);
        self.advance(now);
        self.bill_early_readings();
        // Another exporter may have served this node since, so the count must not go on.
        if is_long_stop {
            self.unattributed_joules = 0.0;
        }
        true
    }

    /// A prolog's file tells when its job began, and whoever has gone since is taken to have left then.
    fn open_those_given_since_save(&mut self, workloads: &[Workload], page: PageClock, moment: &Moment) {
        let began = |workload: &Workload| Some(workload.given_at? - moment.unix_at_boot());
        let mut given: Vec<_> = workloads.iter().filter_map(|workload| Some((began(workload)?, workload))).collect();
        given.sort_by(|one, other| one.0.total_cmp(&other.0));
        for (at, workload) in given {
            let is_new = !self.open_entries().any(|entry| entry.is_of(workload));
            if is_new && (self.at..moment.seconds_since_boot).contains(&at) {
                self.advance(at);
                self.entry_for(workload, &moment.earlier(at)).see(&[workload], Silent::default(), at);
                for entry in self.open_entries().filter(|entry| entry.is_gone_from(workloads)) {
                    entry.close(at, page);
                }
                self.share_out(true);
            }
        }
    }
}
