//! The node's state, and the updates that change it.

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Serialize};

use super::{devices, gpu::GpuRecord, totals::Total};
use crate::model::{
    Bus, Finding, GpuReading, Group, HealthLimits, Lifetime, Moment, PciAddress, SocketEnergy, TableClock, Text, Update,
};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct NodeState {
    /// Every time in the state is in seconds since this boot.
    pub boot_id: Text,
    /// In order of number.
    pub gpus: Vec<GpuRecord>,
    #[serde(default)]
    socket_energy: BTreeMap<u16, Total>,
    /// As last scanned.
    #[serde(skip)]
    pub bus: Option<Arc<Bus>>,
    /// Something has changed that a crash must not lose.
    #[serde(skip)]
    pub needs_saving: bool,
}

/// One GPU's reading, with its running totals.
pub struct GpuAnswer(pub PciAddress, pub Arc<GpuReading>);

impl NodeState {
    /// Returns what scrapes are to see of the update.
    pub fn apply(
        &mut self,
        update: Update,
        now: &Moment,
        limits: &HealthLimits,
        lifetime: Lifetime,
    ) -> Option<Finding> {
        self.follow_boot(now);
        let now = now.seconds_since_boot;
        match update {
            Update::Bus(bus) if self.bus.as_ref().is_some_and(|known| Arc::ptr_eq(known, &bus)) => {}
            Update::Bus(bus) => self.follow_bus(bus),
            Update::GpuAsked(address) => self.gpu(address)?.unsaved.asked_at = Some(now),
            Update::GpuIdentity(address, identity) => self.needs_saving |= self.gpu(address)?.identify(identity),
            Update::GpuAnswered(address, reading, groups) => {
                let gpu = self.gpu(address)?;
                gpu.unsaved.asked_at = None;
                gpu.unsaved.answered = reading.as_ref().is_some_and(|reading| !reading.refused);
                let mut reading = reading?;
                gpu.unsaved.backend = reading.backend.unwrap_or(gpu.unsaved.backend);
                if lifetime == Lifetime::Server {
                    gpu.totals.update(&mut reading, now);
                    if groups.has(Group::Throttle) {
                        gpu.unsaved.throttling.update(&mut reading, now);
                    }
                }
                self.needs_saving |= groups.has(Group::Health) && gpu.health.observe(&reading, limits, now);
                return Some(Arc::new(GpuAnswer(address, reading.into())));
            }
            Update::SocketEnergy(mut sockets) => {
                for SocketEnergy { socket, energy } in sockets.iter_mut().filter(|_| lifetime == Lifetime::Server) {
                    let first = || Total::new(energy.count, TableClock::default(), now);
                    self.socket_energy.entry(*socket).or_insert_with(first).update(energy, TableClock::default(), now);
                }
                return Some(Arc::new(sockets));
            }
            Update::Other(finding) => return Some(finding),
        }
        None
    }

    /// Brings every GPU's verdict up to date, since time alone can change one.
    pub fn judge(&mut self, now: &Moment, limits: &HealthLimits) {
        self.follow_boot(now);
        let now = now.seconds_since_boot;
        for GpuRecord { health, unsaved, .. } in &mut self.gpus {
            if let Some(since) = unsaved.asked_at.filter(|since| now - since >= limits.sustain.as_secs_f64()) {
                health.was_silent(since, now);
            }
            let before = std::mem::replace(&mut unsaved.problems, health.problems(limits, now));
            let [before, after] = [&before, &unsaved.problems].map(|all| all.iter().flatten().map(|each| &each.check));
            self.needs_saving |= !before.eq(after);
        }
    }

    fn gpu(&mut self, address: PciAddress) -> Option<&mut GpuRecord> {
        self.gpus.iter_mut().find(|gpu| gpu.address == address)
    }

    fn follow_bus(&mut self, bus: Arc<Bus>) {
        let lasting = |gpu: &GpuRecord| (gpu.number, gpu.address, gpu.card.clone(), gpu.binding, gpu.health.presence);
        let before = Vec::from_iter(self.gpus.iter().map(lasting));
        devices::follow_bus(&mut self.gpus, &bus);
        self.needs_saving |= !self.gpus.iter().map(lasting).eq(before);
        self.bus = Some(bus);
    }

    fn follow_boot(&mut self, now: &Moment) {
        if self.boot_id != now.boot_id {
            (self.boot_id, self.needs_saving) = (now.boot_id.clone(), true);
            self.socket_energy.clear();
            for gpu in &mut self.gpus {
                (gpu.binding, gpu.partitions) = (None, None);
                gpu.health.driver_restarted();
                gpu.totals.rebooted();
            }
        }
    }
}
