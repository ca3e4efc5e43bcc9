//! Bringing every GPU's verdict up to date.

use super::{gpu::GpuRecord, node_state::NodeState};
use crate::model::{Check, EventKind, HealthLimits, Moment, Phase, Sighting, Span, Traits, Verdict, Witness};

impl NodeState {
    pub(super) fn judge(&mut self, moment: &Moment, limits: &HealthLimits, has_listed_gpus: bool) {
        let now = moment.seconds_since_boot;
        // No GPU is read while the list cannot be, so a verdict of good health lapses.
        let is_recently_listed = self.bus.is_some() && now - self.listed_at < limits.sustain.as_secs_f64();
        // A history that could not be read may hold a problem that no reading shows.
        let may_be_fit = (has_listed_gpus || is_recently_listed) && !self.lacks_history;

        self.follow_phases(limits, moment);
        self.follow_kfd();
        let traits: Vec<_> =
            self.gpus.iter().filter(|gpu| gpu.is_bound()).map(|gpu| gpu.health.traits.clone()).collect();
        let mut failing = Vec::new();
        for gpu in &mut self.gpus {
            let own_nics = self.nics.iter().filter(|nic| nic.gpus.contains(&gpu.address));
            gpu.health.of_nics = own_nics.flat_map(|nic| nic.troubles()).collect();
            failing.push(gpu.failing_checks(limits, &traits, now));
        }

        let mut silences = Vec::new();
        for (index, gpu) in self.gpus.iter_mut().enumerate() {
            let of_others = failing.iter().enumerate().filter(|(other, _)| *other != index);
            let elsewhere: Vec<_> = of_others.flat_map(|(_, checks)| checks).map(|(check, _)| *check).collect();
            let verdict = gpu.health.verdict(&failing[index], &elsewhere, limits, moment);
            let verdict = verdict.filter(|verdict| may_be_fit || !verdict.is_fit());
            let is_waited_for = gpu.health.is_waited_for(limits, now);
            let is_silent = verdict.as_ref().map(|_| is_silent_without_cause(&failing[index]) && !is_waited_for);
            let was_silent = std::mem::replace(&mut gpu.unsaved.is_silent, is_silent);
            if was_silent == Some(false) && is_silent == Some(true) {
                silences.extend(gpu.sighting_of_silence());
            }
            let was_alive = gpu.unsaved.verdict.as_ref().is_some_and(|before| !is_dead(before));
            // A fatal interrupt names no GPU, so only now is it known whom it has hit.
            if was_alive && verdict.as_ref().is_some_and(is_dead) {
                self.recent.add_hits_of_fatal_error(&gpu.ledger.hit_all(EventKind::FatalInterrupt), self.page);
            }
            self.needs_saving |= gpu.set_verdict(verdict);
        }
        for sighting in silences {
            self.see(sighting, limits, moment);
        }
        self.follow_outages(moment.unix_seconds);
    }

    /// The log tells that KFD has refused a GPU, and its topology tells which. The topology alone proves nothing, since a
    /// container may not see it. A Radeon still draws without KFD.
    fn follow_kfd(&mut self) {
        const SEEN: &str = "the compute driver has refused it, so ROCm cannot use it";
        let Some(bus) = &self.bus else { return };
        for gpu in self.gpus.iter_mut().filter(|gpu| gpu.card.is_instinct && gpu.is_bound()) {
            let lacks_node = bus.gpus.iter().any(|each| each.address == gpu.address && each.kfd_nodes == 0);
            let health = &mut gpu.health;
            if self.has_kfd_refused && lacks_node && health.phase != Phase::Starting {
                health.standing.entry(EventKind::InitFailed).or_insert(SEEN.into());
                health.without_blame.insert(EventKind::InitFailed);
            } else {
                health.standing.retain(|_, seen| seen != SEEN);
            }
        }
    }
}

impl GpuRecord {
    /// It is dated at the start of the silence, so that it hits the job that was there then.
    fn sighting_of_silence(&self) -> Option<Sighting> {
        let when = Span::at(self.health.silence?.from);
        let detail = "it has given no reading since this time";
        Some(Sighting::new(EventKind::Unresponsive, Some(self.address), Witness::Reading, when, detail))
    }

    fn failing_checks(&mut self, limits: &HealthLimits, node: &[Traits], now: f64) -> Vec<(&'static Check, String)> {
        if let Some(asked_at) = self.unsaved.asked_at
            && now - asked_at >= limits.patience().as_secs_f64()
        {
            self.health.was_silent(asked_at, now);
        }
        self.health.unowned_vram = self.unsaved.idle_vram.filter(|_| self.unsaved.has_no_process);
        self.health.failing(limits, node, now)
    }

    /// Returns whether other checks fail than before.
    fn set_verdict(&mut self, verdict: Option<Verdict>) -> bool {
        let before = std::mem::replace(&mut self.unsaved.verdict, verdict);
        !checks_of(&before).eq(checks_of(&self.unsaved.verdict))
    }
}

fn is_silent_without_cause(failing: &[(&Check, String)]) -> bool {
    let is_silent = failing.iter().any(|(check, _)| check.name == EventKind::Unresponsive.name());
    is_silent && !failing.iter().any(|(check, _)| check.explains_silence())
}

fn is_dead(verdict: &Verdict) -> bool {
    verdict.problems.iter().any(|problem| problem.check == "fatal_error")
}

fn checks_of(verdict: &Option<Verdict>) -> impl Iterator<Item = &str> {
    verdict.iter().flat_map(Verdict::symptoms).map(|symptom| symptom.check.as_str())
}
