//! When the node's owners were watched, so that a report can say what it lacks. Times are Unix seconds.

use serde::{Deserialize, Serialize};

use super::ledger::LONGEST_DOUBT_SECONDS;
use crate::model::{Moment, Period, Silent};

const MOST_GAPS: usize = 64;
/// An ordinary restart is shorter, and is no gap.
const LONGEST_RESTART_SECONDS: f64 = 15.0;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Watch {
    /// Accounts that ended earlier were never kept, or have been dropped.
    pub complete_since: Option<f64>,
    gaps: Vec<Period>,
    /// The time of the last save.
    pub running_until: Option<f64>,
    /// The last save was not that of a clean stop.
    pub is_saved_while_running: bool,
    /// Of the kubelet, or of the prolog's files.
    silent_since: Option<f64>,
    /// How far the journal went at the last save. One that is shorter has lost accounts.
    pub journal_end: Option<JournalEnd>,
    /// A pod or job has had an account here.
    pub is_in_use: bool,
    #[serde(skip)]
    is_running: bool,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct JournalEnd {
    pub file: u64,
    pub bytes: u64,
}

impl Watch {
    /// For each poll of the owners. Returns whether a gap has ended.
    pub fn follow(&mut self, silent: Silent, moment: &Moment) -> bool {
        let now = moment.unix_seconds;
        self.complete_since.get_or_insert(now);
        let stop = self.stop(now);
        self.is_running = true;
        let is_silent = silent.kubelet || silent.part_of_prolog;
        let silence = self.silence(now).filter(|_| !is_silent);
        self.silent_since = is_silent.then(|| self.silent_since.unwrap_or(now));
        self.gaps.extend(stop.into_iter().chain(silence));
        while self.gaps.len() > MOST_GAPS {
            let oldest = self.gaps.remove(0);
            self.lose_all_before(oldest.to);
        }
        stop.or(silence).is_some()
    }

    pub fn lose_all_before(&mut self, time: f64) {
        self.complete_since = Some(self.complete_since.map_or(time, |since| since.max(time)));
    }

    pub fn mark_saved(&mut self, now: f64) {
        if self.is_running {
            self.running_until = Some(now);
        }
    }

    /// With any that has not ended yet.
    pub fn gaps(&self, now: f64) -> Vec<Period> {
        self.gaps.iter().copied().chain(self.stop(now)).chain(self.silence(now)).collect()
    }

    fn stop(&self, now: f64) -> Option<Period> {
        let stop = Period { from: self.running_until.filter(|_| !self.is_running)?, to: now };
        (stop.seconds() > LONGEST_RESTART_SECONDS).then_some(stop)
    }

    fn silence(&self, now: f64) -> Option<Period> {
        let silence = Period { from: self.silent_since? + LONGEST_DOUBT_SECONDS, to: now };
        (silence.seconds() > 0.0).then_some(silence)
    }
}
