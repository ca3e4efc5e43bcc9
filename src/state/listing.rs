//! Taking a new list of the bus into the state: which GPUs have come, gone or moved.

use std::{collections::BTreeSet, sync::Arc};

use super::{
    devices,
    gpu::{Card, GpuRecord, Loss},
    node_state::{NodeState, Origin},
    watch::Watch,
};
use crate::model::{Bus, HealthLimits, Moment, PciAddress, Span};

impl NodeState {
    pub(super) fn take_listing(&mut self, bus: Arc<Bus>, limits: &HealthLimits, moment: &Moment) {
        let since_last_listing = Span { earliest: self.listed_at, latest: moment.seconds_since_boot };
        self.listed_at = moment.seconds_since_boot;
        if self.bus.as_ref().is_some_and(|known| Arc::ptr_eq(known, &bus)) {
            return;
        }
        let bound = self.gpus.iter().filter(|gpu| gpu.is_bound());
        let were_bound: Vec<_> = bound.map(|gpu| (gpu.address, gpu.binding.is_some())).collect();
        let of_other_drivers: Vec<_> = self.gpus_of_other_drivers().map(|gpu| gpu.address).collect();
        self.follow_bus(bus);
        // On its way back from a guest, a GPU has no driver for a moment.
        for gpu in self.gpus.iter_mut().filter(|gpu| of_other_drivers.contains(&gpu.address) && !gpu.is_bound()) {
            gpu.health.was_let_go = true;
        }
        for (address, in_this_boot) in were_bound {
            if let Some(gpu) = self.gpu(address).filter(|gpu| !gpu.is_bound()) {
                gpu.unsaved.loss = Some(Loss { when: since_last_listing, in_this_boot });
            }
        }
        self.follow_phases(limits, moment);
    }

    pub(super) fn follow_bus(&mut self, bus: Arc<Bus>) {
        let lasting = |gpu: &GpuRecord| (gpu.number, gpu.address, gpu.card.clone(), gpu.binding, gpu.health.presence);
        let before: Vec<_> = self.gpus.iter().map(lasting).collect();
        self.drop_if_of_another_node(&bus);
        devices::follow_bus(&mut self.gpus, &bus);
        if std::mem::take(&mut self.needs_numbers) {
            devices::number_anew(&mut self.gpus);
        }
        // A card that is still here has only moved from its old address.
        let is_here =
            |card: &Card| card.unique_id.is_some() && self.gpus.iter().any(|gpu| gpu.card.unique_id == card.unique_id);
        // A guest's share has no id, and has kept only its number.
        let is_guest_here = |number: u16, card: &Card| {
            let is_successor = |gpu: &GpuRecord| gpu.number == number && gpu.card.device_id == card.device_id;
            card.unique_id.is_none() && self.gpus.iter().any(|gpu| is_successor(gpu) && bus.has(gpu.address))
        };
        let moved = before.iter().filter(|(number, _, card, ..)| is_here(card) || is_guest_here(*number, card));
        let vacated = moved.map(|&(_, address, ..)| address);
        self.expect_no_gpu_at(vacated.filter(|&address| !bus.has(address)).collect());
        self.needs_saving |= !self.gpus.iter().map(lasting).eq(before);
        self.forgotten.retain(|&address| self.gpus.iter().all(|gpu| gpu.address != address));
        self.bus = Some(bus);
    }

    pub(super) fn expect_no_gpu_at(&mut self, addresses: BTreeSet<PciAddress>) {
        let newest_first = addresses.into_iter().chain(std::mem::take(&mut self.forgotten));
        self.forgotten = newest_first.take(devices::MOST_GPUS).collect();
    }

    fn drop_if_of_another_node(&mut self, bus: &Bus) {
        let Origin::Loaded { unique_ids, is_same_host } = &self.origin else { return };
        let Some(is_own) = devices::is_own_state(unique_ids, *is_same_host, bus) else { return };
        self.origin = if is_own || self.gpus.is_empty() { Origin::ThisNode } else { Origin::Discarded };
        if !is_own {
            self.watch = Watch::default();
            self.gpus.clear();
            self.nics.clear();
            self.history.events = Arc::default();
            self.event_counts.clear();
            self.log_position = None;
        }
    }
}
