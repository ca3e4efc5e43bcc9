//! From the GPUs' readings to their ledgers. The two dies of an MI250 have one meter, which only the first one shows.

use super::{gpu::GpuRecord, node_state::NodeState};
use crate::model::{Counted, DeviceChoice, GpuReading, PciAddress, has_two_dies, is_virtual};

/// A guest's requests to its host are rationed.
const LEAST_GAP_IN_GUEST_SECONDS: f64 = 5.0;

impl NodeState {
    pub(super) fn meter(
        &mut self,
        address: PciAddress,
        reading: &GpuReading,
        devices: &DeviceChoice,
        now: f64,
    ) -> Option<()> {
        let energy = reading.accumulators.iter().find(|each| each.counted == Counted::Energy);
        let gpu = self.gpu(address)?;
        gpu.follow_memory_sizes(reading);
        let has_job = gpu.ledger.may_have_job();
        self.has_minor_changes |= has_job;
        let gpu = self.gpu(address)?;
        gpu.ledger.add_times(reading, now);
        let joules = energy?.rise;
        gpu.unsaved.has_energy_meter = true;
        if !has_two_dies(gpu.card.device_id) {
            gpu.ledger.add_energy(joules, 0.0, now);
            return Some(());
        }
        let second = self.second_die(address).and_then(|second| self.gpu(second));
        // A die that is not chosen has no accounts, so its half stays on the first die's meter as unattributed.
        let second = second.filter(|second| second.is_chosen(devices));
        let is_passed_on = second.map(|second| second.ledger.add_energy(joules / 2.0, 0.0, now)).is_some();
        self.gpu(address)?.ledger.add_energy(joules / 2.0, if is_passed_on { 0.0 } else { joules / 2.0 }, now);
        Some(())
    }

    /// The GPUs whose owners have changed since they were last read.
    pub(super) fn take_unsettled(&mut self) -> Vec<PciAddress> {
        let is_unsettled = |gpu: &mut GpuRecord| {
            let gap = if is_virtual(gpu.card.device_id) { LEAST_GAP_IN_GUEST_SECONDS } else { 0.0 };
            gpu.ledger.needs_reading(gap).then_some(gpu.address)
        };
        let unsettled: Vec<_> = self.gpus.iter_mut().filter_map(is_unsettled).collect();
        let is_needed = |&address: &PciAddress| {
            unsettled.contains(&address) || self.second_die(address).is_some_and(|second| unsettled.contains(&second))
        };
        self.gpus.iter().map(|gpu| gpu.address).filter(is_needed).collect()
    }

    /// It has the first one's serial, or else is the next in PCI order.
    fn second_die(&self, address: PciAddress) -> Option<PciAddress> {
        let is_first = |gpu: &&GpuRecord| gpu.unsaved.has_energy_meter && has_two_dies(gpu.card.device_id);
        let first = self.gpus.iter().filter(is_first).find(|gpu| gpu.address == address)?;
        let others =
            self.gpus.iter().filter(|gpu| gpu.address != address && gpu.card.device_id == first.card.device_id);
        let by_serial = others.clone().find(|gpu| first.card.serial.is_some() && gpu.card.serial == first.card.serial);
        let next = || others.filter(|gpu| gpu.address > address).min_by_key(|gpu| gpu.address);
        by_serial.or_else(next).filter(|gpu| !gpu.unsaved.has_energy_meter).map(|gpu| gpu.address)
    }
}
