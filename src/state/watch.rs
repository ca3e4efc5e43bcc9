//! When the node's owners were watched, so that a report can say what it lacks. Times are Unix seconds.

use serde::{Deserialize, Serialize};

use super::ledger::{LONGEST_DOUBT_SECONDS, LONGEST_RESTART_SECONDS};
use crate::model::{Moment, Period, Silent};

const MOST_GAPS: usize = 64;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Watch {
    /// Accounts that ended earlier were never kept, or have been dropped.
    pub complete_since: Option<f64>,
    gaps: Vec<Period>,
    /// The time of the last save.
    running_until: Option<f64>,
    kubelet_silent_since: Option<f64>,
    /// A pod or job has had an account here.
    pub is_in_use: bool,
    #[serde(skip)]
    is_running: bool,
}

impl Watch {
    /// For each poll of the owners. Returns whether a gap has ended.
    pub fn follow(&mut self, silent: Silent, moment: &Moment) -> bool {
        let now = moment.unix_seconds;
        self.complete_since.get_or_insert(now);
        let stop = self.stop(now);
        self.is_running = true;
        let silence = self.silence(now).filter(|_| !silent.kubelet);
        self.kubelet_silent_since = silent.kubelet.then(|| self.kubelet_silent_since.unwrap_or(now));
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
        let silence = Period { from: self.kubelet_silent_since? + LONGEST_DOUBT_SECONDS, to: now };
        (silence.seconds() > 0.0).then_some(silence)
    }
}
