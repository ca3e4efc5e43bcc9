//! What a sighting does to the node's state: the history, the counters, a GPU's health, and its owners' accounts.

use std::sync::Arc;

use super::node_state::NodeState;
use crate::model::{
    Cause, ErrorRecord, EventContext, EventKind, HealthLimits, LogPosition, Logged, Moment, PciAddress, Sighting,
    Traces, Witness,
};

const MOST_LOGGED_ERRORS: usize = 32;
const MOST_WAITING_FOR_CARDS: usize = 64;

impl NodeState {
    pub(super) fn see(&mut self, mut sighting: Sighting, limits: &HealthLimits, now: &Moment) {
        if self.must_wait_for_card(&sighting) {
            return self.of_unknown_cards.push(sighting);
        }
        let is_deliberate = self.follow_resets(&sighting, limits);
        // Without the log, a hang before the reset may have gone unseen.
        if is_deliberate && sighting.witness != Witness::Reading {
            sighting.what.cause = Cause::Operator;
        }
        let is_new = self.history.record(sighting.clone(), now.unix_at_boot());
        let Sighting { what, witness, when, .. } = &sighting;
        self.needs_saving |= is_new && !what.is_minor();
        self.has_minor_changes |= is_new;
        self.has_kfd_refused |= what.is_refusal_by_kfd();
        if what.kind == EventKind::FatalInterrupt {
            for gpu in &mut self.gpus {
                gpu.health.fatal_at = Some(when.latest);
            }
        }
        let Some(gpu) = self.gpus.iter_mut().find(|gpu| Some(gpu.address) == what.gpu) else {
            *self.event_counts.entry(what.kind).or_default() += u64::from(is_new);
            return;
        };
        *gpu.event_counts.entry(what.kind).or_default() += u64::from(is_new);
        self.needs_saving |= gpu.health.see(&sighting, is_new, now.seconds_since_boot);
        if what.kind == EventKind::GpuReset {
            self.needs_saving |= gpu.health.see_reset(&sighting, is_new, is_deliberate, limits);
        }
        if let (Witness::LoggedRegisters, Some(afid), Some(severity)) = (witness, what.afid, what.severity) {
            let unix_seconds = now.unix_at_boot() + when.latest;
            gpu.logged_errors.push(ErrorRecord { unix_seconds, severity, errors: vec![(what.kind, afid)] });
            gpu.logged_errors.drain(..gpu.logged_errors.len().saturating_sub(MOST_LOGGED_ERRORS));
        }
    }

    /// Bad pages stay with a card for good, and the slot's record may be that of the card which was there before.
    fn must_wait_for_card(&self, sighting: &Sighting) -> bool {
        let is_of_card = matches!(sighting.what.kind, EventKind::BadPageLimit | EventKind::BadPageWarning);
        let mut slots = self.gpus.iter().filter(|gpu| Some(gpu.address) == sighting.what.gpu);
        let has_room = self.of_unknown_cards.len() < MOST_WAITING_FOR_CARDS;
        is_of_card && has_room && slots.any(|gpu| gpu.health.phase.is_between_drivers())
    }

    /// Each start reads the whole log again. Of that backlog, only what an earlier run did not see counts.
    pub(super) fn follow_log(
        &mut self,
        found: Vec<(LogPosition, Logged)>,
        is_backlog: bool,
        limits: &HealthLimits,
        now: &Moment,
    ) {
        let seen_until = self.log_position.filter(|_| is_backlog);
        for (position, logged) in found.into_iter().filter(|(position, _)| Some(*position) > seen_until) {
            self.log_position = self.log_position.max(Some(position));
            match logged {
                Logged::Fault(sighting) => self.see(*sighting, limits, now),
                Logged::Started(address) => {
                    if let Some(gpu) = self.gpu(address) {
                        gpu.health.was_started();
                    }
                }
                Logged::AwaitingHive(address, seconds) => {
                    if let Some(gpu) = self.gpu(address) {
                        gpu.health.was_started();
                        gpu.health.hive_reset_announced = Some(seconds);
                    }
                }
                Logged::Stopping(address) => {
                    self.has_kfd_refused = false;
                    if let Some(gpu) = self.gpu(address) {
                        gpu.health.was_let_go = true;
                    }
                }
            }
        }
    }

    pub(super) fn follow_traces(&mut self, address: PciAddress, traces: Traces, limits: &HealthLimits, now: &Moment) {
        let found = self.gpu(address).map(|gpu| gpu.baseline.follow_traces(address, traces, now.seconds_since_boot));
        for sighting in found.into_iter().flatten() {
            self.see(sighting, limits, now);
        }
    }

    /// Whether an event has yet to be blamed on its owners.
    pub(super) fn has_unblamed_events(&self) -> bool {
        self.history.events.back().is_some_and(|last| last.context.is_none())
    }

    /// Gives each new event its GPU's number and serial and its owners. Call when the accounts are up to date.
    pub(super) fn blame_events(&mut self) {
        if !self.has_unblamed_events() {
            return;
        }
        self.has_minor_changes = true;
        for event in Arc::make_mut(&mut self.history.events).iter_mut().filter(|event| event.context.is_none()) {
            let mut context = EventContext::default();
            if let Some(gpu) = self.gpus.iter_mut().find(|gpu| Some(gpu.address) == event.what.gpu) {
                context.device = Some(gpu.number);
                context.serial = gpu.card.serial.clone();
                for account in gpu.ledger.hit_by(event) {
                    *account.events.entry(event.what.kind).or_default() += 1;
                    let owner = (account.owner.clone(), account.job.clone());
                    if !context.owners.contains(&owner) {
                        context.owners.push(owner);
                    }
                }
                context.owners.truncate(EventContext::MOST_OWNERS);
            }
            event.context = Some(context);
            self.needs_saving |= !event.what.is_minor();
            self.recent.add_event(event, self.page);
            self.unlogged_events.push(event.clone());
        }
    }
}
