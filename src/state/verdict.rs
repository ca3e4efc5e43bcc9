//! Running the checks on one GPU's history, and choosing what to do about it.

use crate::model::{
    Action, CHECKS, Check, Evidence, GpuReading, HealthHistory, HealthLimits, Judge, Moment, Presence, Seen, Symptom,
    Timing, Traits, Verdict,
};

/// A problem that has stayed away this long starts again with its first advice.
const RELAPSES_LAST_SECONDS: f64 = 30.0 * 86_400.0;

/// A failing check, with the action that it calls for now.
struct Advised {
    check: &'static Check,
    action: Action,
    seen: String,
}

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
                _ if check.timing == Timing::NeedsDriver && self.phase.is_between_drivers() => None,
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
    pub fn verdict(
        &mut self,
        failing: &[(&'static Check, String)],
        elsewhere: &[&Check],
        limits: &HealthLimits,
        moment: &Moment,
    ) -> Option<Verdict> {
        self.relapses.retain(|_, earlier| moment.unix_seconds - earlier.last_unix_seconds < RELAPSES_LAST_SECONDS);
        let mut found = Vec::new();
        for (check, seen) in failing {
            let mut advised = Advised { check, action: check.action, seen: seen.clone() };
            self.advise(&mut advised, elsewhere, limits, moment);
            found.push(advised);
        }
        // A warning's advice must not hide a problem's.
        found.sort_by_key(|advised| std::cmp::Reverse((advised.check.is_problem, advised.action)));

        let mut verdict = Verdict::default();
        if let Some(&Advised { check, action, .. }) = found.first() {
            verdict.action = Some(action);
            let next_step = if action == check.action { check.remedy } else { action.advice() };
            verdict.next_step = check.is_problem.then_some(next_step);
        }
        for Advised { check, seen, .. } in found {
            let list = if check.is_problem { &mut verdict.problems } else { &mut verdict.warnings };
            list.push(Symptom { check: check.name.into(), seen });
        }
        (self.has_answered || !verdict.is_fit()).then_some(verdict)
    }

    /// The problems that the last reading showed, and that have yet to last long enough.
    pub fn suspicions(&self, limits: &HealthLimits) -> Vec<&'static str> {
        let has_begun = |check: &&Check| check.is_problem && self.since.contains_key(check.name);
        let counts = |name: &str| self.of_last_reading.iter().any(|symptom| symptom.check == name);
        let is_ignored = |name: &str| limits.ignore.iter().any(|ignored| ignored == name);
        CHECKS
            .iter()
            .filter(has_begun)
            .map(|check| check.name)
            .filter(|name| !counts(name) && !is_ignored(name))
            .collect()
    }

    pub fn is_waited_for(&self, limits: &HealthLimits, now: f64) -> bool {
        let waited = self.waiting_since.map_or(0.0, |since| now - since);
        self.may_come_back() && waited < limits.wait_limit.as_secs_f64()
    }

    fn may_come_back(&self) -> bool {
        self.phase.is_passing() && !self.has_logged_failure()
    }

    fn symptom(&mut self, check: &Check, seen: Option<Seen>, limits: &HealthLimits, now: f64) -> Option<Symptom> {
        let since = self.since.remove(check.name).unwrap_or(now);
        let (seen, must_last) = match seen? {
            Seen::Now(seen) => return Some(Symptom { check: check.name.into(), seen }),
            Seen::IfItLasts(seen) => (seen, limits.sustain),
            Seen::IfStuck(seen) => (seen, limits.patience()),
        };
        self.since.insert(check.name.into(), since);
        (now - since >= must_last.as_secs_f64()).then(|| Symptom { check: check.name.into(), seen })
    }

    fn advise(&mut self, advised: &mut Advised, elsewhere: &[&Check], limits: &HealthLimits, moment: &Moment) {
        let check = advised.check;
        if check.timing == Timing::WaitsForPhase && self.may_come_back() {
            if self.is_waited_for(limits, moment.seconds_since_boot) {
                advised.action = Action::Wait;
            } else {
                // Another reset is no cure for one that is stuck.
                advised.action = advised.action.max(Action::Reboot);
                advised.seen += &format!(", after a wait of {}", humantime::format_duration(limits.wait_limit));
            }
            return;
        }
        if check.name == "ecc_uncorrectable" && self.has_error_soon_after_cure(limits.error_age) {
            advised.action = Action::Reboot;
            advised.seen += "; they came soon after a reset had ended others";
        } else if check.name == "ecc_uncorrectable" && self.has_undated_errors_and_reset() {
            advised.action = Action::Reboot;
            advised.seen += "; nothing tells whether they came before the last reset";
        }
        if check.is_problem && check.action <= Action::Reboot && self.blames_hardware(check) {
            self.escalate(advised, elsewhere, moment);
        }
    }

    pub(super) fn blames_hardware(&self, check: &Check) -> bool {
        match check.judge {
            Judge::Event(kind) if self.without_blame.contains(&kind) => false,
            // A whole hive stops for one GPU, a fabric is the rack's, and a driver goes for a reload or a broken build.
            _ => {
                !matches!(check.name, "fatal_error" | "fabric" | "no_driver" | "not_started")
                    && self.presence != Presence::LostDriver
            }
        }
    }

    /// A problem that a reset or a reboot should cure calls for more each time that it returns after one.
    fn escalate(&mut self, advised: &mut Advised, elsewhere: &[&Check], moment: &Moment) {
        let check = advised.check;
        let explains = |other: &&Check| other.name == check.name || other.blames_gpu() && !check.blames_gpu();
        let relapses = self.relapses.entry(check.name.into()).or_default();
        if !relapses.in_this_boot {
            relapses.in_this_boot = true;
            relapses.boots = relapses.boots.saturating_add(1);
        }
        relapses.last_unix_seconds = moment.unix_seconds;
        if !relapses.is_excused && elsewhere.iter().any(explains) {
            relapses.is_excused = true;
            relapses.boots = relapses.boots.saturating_sub(1);
        }
        advised.action = match relapses.boots {
            ..=1 => return,
            2 => Action::Reboot,
            3 => Action::Inspect,
            _ => Action::Replace,
        };
        advised.seen += &format!("; seen in {} boots", relapses.boots);
    }
}
