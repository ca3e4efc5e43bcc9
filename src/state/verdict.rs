//! Running the checks on one GPU's history, and choosing what to do about it.

use crate::model::{
    Action, CHECKS, Check, Evidence, GpuReading, HealthHistory, HealthLimits, Judge, Moment, Seen, Symptom, Traits,
    Verdict,
};

/// A problem that has stayed away this long starts again with its first advice.
const RELAPSES_LAST_SECONDS: f64 = 30.0 * 86_400.0;
/// Until then, a GPU without a driver may only be waiting for it.
const BOOT_SECONDS: f64 = 600.0;

impl HealthHistory {
    pub(super) fn judge_reading(&mut self, reading: &GpuReading, limits: &HealthLimits, now: f64) {
        let failing = CHECKS.iter().filter_map(|check| {
            let Judge::Reading(judge) = check.judge else { return None };
            let seen = judge(reading, &Evidence { history: self, limits, node: &[], now });
            self.symptom(check, seen, limits, now)
        });
        self.of_last_reading = failing.collect();
    }

    /// `None` while nothing is known either way. `node` has the traits of all its GPUs.
    pub fn verdict(&mut self, limits: &HealthLimits, node: &[Traits], moment: &Moment) -> Option<Verdict> {
        let (now, mut found) = (moment.seconds_since_boot, Vec::new());
        self.relapses.retain(|_, earlier| moment.unix_seconds - earlier.last_unix_seconds < RELAPSES_LAST_SECONDS);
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
            found.extend(seen.map(|seen| self.escalate(check, seen, moment)));
        }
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
    fn escalate(&mut self, check: &Check, mut seen: String, moment: &Moment) -> (bool, Action, Symptom) {
        let (mut action, is_starting) =
            (check.action, check.name == "no_driver" && moment.seconds_since_boot < BOOT_SECONDS);
        if check.is_problem && action <= Action::Reboot && !is_starting {
            let relapses = self.relapses.entry(check.name.into()).or_default();
            relapses.boots = relapses.boots.saturating_add((!relapses.in_this_boot).into());
            (relapses.in_this_boot, relapses.last_unix_seconds) = (true, moment.unix_seconds);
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
