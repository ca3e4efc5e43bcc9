//! Taking the readings of GPUs, CPU sockets and network cards into the state.

use super::{
    nics::{self, Patience},
    node_state::NodeState,
    totals::Total,
};
use crate::{
    config::Settings,
    model::{
        Findings, GpuReading, Group, Groups, HealthLimits, Lifetime, Moment, Nics, PciAddress, PortReading,
        SocketEnergy, TableClock,
    },
};

impl NodeState {
    /// Returns the reading with its running totals.
    pub(super) fn take_reading(
        &mut self,
        address: PciAddress,
        reading: Option<Box<GpuReading>>,
        groups: Groups,
        settings: &Settings,
        lifetime: Lifetime,
        moment: &Moment,
    ) -> Option<Box<GpuReading>> {
        let now = moment.seconds_since_boot;
        let gpu = self.gpu(address)?;
        gpu.unsaved.asked_at = None;
        gpu.unsaved.has_returned = reading.is_some();
        let mut reading = reading?;
        // A read that leaves the firmware alone cannot tell whether the GPU answers.
        if groups.has_any(Group::OF_FIRMWARE) {
            gpu.unsaved.is_refused = reading.refused;
            gpu.unsaved.has_no_files = reading.is_blank();
        }
        gpu.unsaved.backend = reading.backend.unwrap_or(gpu.unsaved.backend);
        if lifetime == Lifetime::Server {
            gpu.totals.update(&mut reading, now);
            if groups.has(Group::Throttle) {
                gpu.unsaved.throttling.update(&mut reading, now);
            }
        }
        self.observe(address, &mut reading, groups, &settings.health, moment);
        if lifetime == Lifetime::Server && groups.has(Group::Workload) {
            self.meter(address, &reading, &settings.devices, now);
        }
        Some(reading)
    }

    pub(super) fn add_socket_energy(&mut self, sockets: &mut [SocketEnergy], now: f64) {
        for SocketEnergy { socket, energy } in sockets {
            let first = || Total::new(energy.count, TableClock::default(), now);
            self.socket_energy.entry(*socket).or_insert_with(first).update(energy, TableClock::default(), now);
        }
    }

    pub(super) fn follow_nics(&mut self, found: &Findings, limits: &HealthLimits, lifetime: Lifetime, moment: &Moment) {
        let Some(listed) = found.all::<Nics>().next() else { return };
        let ports: Vec<&PortReading> = found.items().collect();
        // A command would never see the end of the wait for a link.
        let patience = match lifetime {
            Lifetime::Server => {
                Patience { for_link: limits.sustain.as_secs_f64(), for_driver: limits.wait_limit.as_secs_f64() }
            }
            Lifetime::OnePoll => Patience::default(),
        };
        let changes = nics::follow(&mut self.nics, listed, &ports, patience, moment.seconds_since_boot);
        self.needs_saving |= changes.needs_saving;
        for sighting in changes.sightings {
            self.see(sighting, limits, moment);
        }
    }

    /// Finds the events in a reading, withholds what frozen firmware repeats, and keeps the GPU's health history.
    fn observe(
        &mut self,
        address: PciAddress,
        reading: &mut GpuReading,
        groups: Groups,
        limits: &HealthLimits,
        moment: &Moment,
    ) {
        let now = moment.seconds_since_boot;
        let Some(gpu) = self.gpu(address).filter(|_| groups.has_any(Group::OF_FIRMWARE)) else { return };
        let changes = gpu.baseline.follow(address, reading, now, moment.unix_at_boot());
        if reading.cper.is_some() {
            gpu.unsaved.cper = reading.cper.clone();
        }
        for (tally, count) in changes.tallies {
            gpu.health.add(tally, count, now);
        }
        if reading.frozen_for().is_some() {
            reading.withhold_firmware_values();
        }
        gpu.follow_idle_vram(reading);
        if groups.has(Group::Health) {
            self.needs_saving |= gpu.health.observe(reading, limits, now);
        }
        for sighting in changes.sightings {
            self.see(sighting, limits, moment);
        }
    }
}
