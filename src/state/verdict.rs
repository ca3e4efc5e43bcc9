//! Running the checks on one GPU's history, and choosing what to do about it.

use crate::model::{
    Action, CHECKS, Check, Evidence, GpuReading, HealthHistory, HealthLimits, Judge, Moment, Presence, Seen, Symptom,
    Traits, Verdict,
};

/// A problem that has stayed away this long starts again with its first advice.
const RELAPSES_LAST_SECONDS: f64 = 30.0 * 86_400.0;

impl HealthHistory {
    pub(super) fn judge_reading(&mut self, reading: &GpuReading, limits: &HealthLimits, now: f64) {
        let failing = CHECKS.iter().filter_map(|check| {
            let Judge::Reading(judge) = check.judge else { return None };
            let seen = judge(reading, &Evidence { history: self, limits, node: &[], now });
            self.symptom(check, seen, limits, now)
        });
        self.of_last_reading = failing.collect();
    }

    /// The checks that fail now, each with what was seen. `node` has the traits of all its GPUs.
    pub fn failing(&mut self, limits: &HealthLimits, node: &[Traits], now: f64) -> Vec<(&'static Check, String)> {
        let mut found = Vec::new();
        for check in CHECKS.iter().filter(|check| !limits.ignore.iter().any(|name| name == check.name)) {
            let seen = match check.judge {
                Judge::Reading(_) => {
                    self.of_last_reading.iter().find(|last| last.check == check.name).map(|last| last.seen.clone())
                }
                Judge::History(judge) => {
                    let seen = judge(&Evidence { history: self, limits, node, now });
                    self.symptom(check, seen, limits, now).map(|symptom| symptom.seen)
                }
                Judge::Event(kind) => self.standing.get(&kind).map(ToString::to_string),
            };
            found.extend(seen.map(|seen| (check, seen)));
        }
        found
    }

    /// `None` while nothing is known either way. `elsewhere` has the checks that fail on the node's other GPUs.
    pub fn verdict(&mut self, failing: &[(&Check, String)], elsewhere: &[&Check], moment: &Moment) -> Option<Verdict> {
        self.relapses.retain(|_, earlier| moment.unix_seconds - earlier.last_unix_seconds < RELAPSES_LAST_SECONDS);
        let escalated = failing.iter().map(|(check, seen)| self.escalate(check, seen.clone(), elsewhere, moment));
        let mut found = Vec::from_iter(escalated);
        // A warning's advice must not hide a problem's.
        found.sort_by_key(|&(is_problem, action, _)| std::cmp::Reverse((is_problem, action)));
        let mut verdict = Verdict { action: found.first().map(|&(_, action, _)| action), ..Verdict::default() };
        for (is_problem, _, symptom) in found {
            if is_problem { &mut verdict.problems } else { &mut verdict.warnings }.push(symptom);
        }
        (self.has_answered || !verdict.is_fit()).then_some(verdict)
    }

    fn symptom(&mut self, check: &Check, seen: Option<Seen>, limits: &HealthLimits, now: f64) -> Option<Symptom> {
        let since = self.since.remove(check.name).unwrap_or(now);
        let seen = match seen? {
            Seen::Now(seen) => seen,
            Seen::IfItLasts(seen) => {
                self.since.insert(check.name.into(), since);
                Some(seen).filter(|_| now - since >= limits.sustain.as_secs_f64())?
            }
        };
        Some(Symptom { check: check.name.into(), seen })
    }

    /// A problem that a reset or a reboot should cure calls for more each time that it returns after one.
    fn escalate(
        &mut self,
        check: &Check,
        mut seen: String,
        elsewhere: &[&Check],
        moment: &Moment,
    ) -> (bool, Action, Symptom) {
        let mut action = check.action;
        // A whole hive stops for one GPU, and a driver goes for a reload or a broken build.
        let says_little = matches!(check.name, "fatal_error" | "no_driver") || self.presence == Presence::LostDriver;
        if check.is_problem && action <= Action::Reboot && !says_little {
            let explains = |other: &&Check| other.name == check.name || other.blames_gpu() && !check.blames_gpu();
            let relapses = self.relapses.entry(check.name.into()).or_default();
            relapses.boots = relapses.boots.saturating_add((!relapses.in_this_boot).into());
            (relapses.in_this_boot, relapses.last_unix_seconds) = (true, moment.unix_seconds);
            if elsewhere.iter().any(explains) && !std::mem::replace(&mut relapses.is_excused, true) {
                relapses.boots = relapses.boots.saturating_sub(1);
            }
            action = match relapses.boots {
                ..=1 => action,
                2 => Action::Reboot,
                3 => Action::Inspect,
                _ => Action::Replace,
            };
            if relapses.boots > 1 {
                seen += &format!("; seen in {} boots", relapses.boots);
            }
        }
        (check.is_problem, action, Symptom { check: check.name.into(), seen })
    }
}
