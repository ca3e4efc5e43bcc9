//! From the GPUs' verdicts to their outages, and from a reboot under a job to its event.

use super::{gpu::GpuRecord, node_state::NodeState, recent::Trouble};
use crate::model::{Action, Check, EventContext, EventKind, Moment, Outage, Sighting, Span, Symptom, Witness};

impl NodeState {
    /// Call when the verdicts are up to date.
    pub(super) fn follow_outages(&mut self, now: f64) {
        let gpus = &self.gpus;
        let is_over = |outage: &Outage| {
            let is_its_card = |gpu: &&GpuRecord| gpu.address == outage.gpu && gpu.is_shown();
            gpus.iter().find(is_its_card).is_none_or(|gpu| {
                let is_replaced =
                    gpu.card.serial.as_ref().zip(outage.serial.as_ref()).is_some_and(|(new, old)| new != old);
                is_replaced || gpu.unsaved.verdict.as_ref().is_some_and(|verdict| verdict.is_fit())
            })
        };
        self.needs_saving |= self.recent.follow_outages(is_over, self.page, now);
        for gpu in self.gpus.iter().filter(|gpu| gpu.is_shown()) {
            if let Some(trouble) = gpu.trouble() {
                self.needs_saving |= self.recent.see_trouble(gpu.address, trouble, now);
            }
        }
    }

    /// Call for a new boot, while the last one's accounts are still open.
    pub(super) fn tell_of_crash(&mut self, now: &Moment) {
        let Some(unix_seconds) = self.watch.running_until.filter(|_| self.watch.is_saved_while_running) else { return };
        let mut owners = Vec::new();
        for gpu in &mut self.gpus {
            owners
                .extend(gpu.ledger.hit_all(EventKind::NodeDown).into_iter().filter(|(owner, _)| owner.is_scheduled()));
        }
        owners.sort();
        owners.dedup();
        if owners.is_empty() {
            return;
        }
        owners.truncate(EventContext::MOST_OWNERS);
        let detail = "the node was last seen running at this time, and was not shut down";
        let sighting = Sighting::new(
            EventKind::NodeDown,
            None,
            Witness::Reading,
            Span::at(unix_seconds - now.unix_at_boot()),
            detail,
        );
        let event = self.history.record_blamed(
            sighting,
            now.unix_at_boot(),
            EventContext { owners, ..EventContext::default() },
        );
        *self.event_counts.entry(EventKind::NodeDown).or_default() += 1;
        self.recent.add_event(&event, self.page);
        self.unlogged_events.push(event);
    }
}

impl GpuRecord {
    /// Waiting is planned work, and so is no outage.
    fn trouble(&self) -> Option<Trouble> {
        let verdict = self.unsaved.verdict.as_ref().filter(|verdict| verdict.action != Some(Action::Wait))?;
        let blames_card =
            |problem: &&Symptom| Check::named(&problem.check).is_some_and(|check| self.health.blames_hardware(check));
        let blaming = verdict.problems.iter().find(blames_card);
        Some(Trouble {
            device: self.number,
            serial: self.card.serial.clone(),
            check: blaming.or(verdict.problems.first())?.check.clone(),
            blames_card: blaming.is_some(),
            is_failure: blaming.is_some() || verdict.problems.iter().any(|problem| problem.check == "fatal_error"),
        })
    }
}
