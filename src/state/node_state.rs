//! The node's state, and the updates that change it.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde::{Deserialize, Serialize};

use super::{
    devices,
    events::History,
    gpu::{Card, GpuRecord},
    ports::Ports,
    totals::Total,
};
use crate::model::{
    Bus, DeviceChoice, EventCounts, EventKind, Finding, GpuReading, Group, Groups, HealthLimits, Lifetime, LogPosition,
    Moment, PciAddress, Presence, Sighting, SocketEnergy, Span, TableClock, Text, Update, Verdict, Witness,
};

const STILL_THERE: &str =
    "A GPU that is still on the bus starts a new record, in which its errors count anew. --devices leaves one out.";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct NodeState {
    /// Every time in the state is in seconds since this boot.
    pub boot_id: Text,
    /// In order of number.
    pub gpus: Vec<GpuRecord>,
    /// Addresses at which no GPU is expected any more. They are served, so that an alert on such an address ends.
    #[serde(default)]
    pub forgotten: BTreeSet<PciAddress>,
    #[serde(default)]
    socket_energy: BTreeMap<u16, Total>,
    #[serde(default)]
    pub history: History,
    /// Of the events that name no GPU.
    #[serde(default)]
    pub event_counts: EventCounts,
    /// The last record of this boot's kernel log that has been taken in.
    pub log_position: Option<LogPosition>,
    /// The number of the last event that a collector has taken.
    #[serde(default)]
    pub pushed_event: u64,
    #[serde(default)]
    pub ports: Ports,
    /// As last scanned.
    #[serde(skip)]
    pub bus: Option<Arc<Bus>>,
    #[serde(skip)]
    listed_at: f64,
    /// Something has changed that a crash must not lose.
    #[serde(skip)]
    pub needs_saving: bool,
    #[serde(skip)]
    pub origin: Origin,
}

/// Whose state this is. A folder can be shared with other nodes, or copied with a disk image.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Origin {
    #[default]
    ThisNode,
    /// The bus has yet to show whether it has any of these cards.
    Loaded { unique_ids: Vec<Text>, is_same_host: bool },
    /// What was loaded was another node's, and has been dropped.
    Discarded,
}

/// One GPU's reading, with its running totals.
pub struct GpuAnswer(pub PciAddress, pub Arc<GpuReading>);

impl NodeState {
    /// Returns what scrapes are to see of the update.
    pub fn apply(
        &mut self,
        update: Update,
        moment: &Moment,
        limits: &HealthLimits,
        lifetime: Lifetime,
    ) -> Option<Finding> {
        self.follow_boot(moment);
        let now = moment.seconds_since_boot;
        match update {
            Update::Bus(bus) => {
                let listed_before = std::mem::replace(&mut self.listed_at, now);
                if !self.bus.as_ref().is_some_and(|known| Arc::ptr_eq(known, &bus)) {
                    let bound = Vec::from_iter(
                        self.gpus.iter().filter(|gpu| gpu.is_bound()).map(|gpu| (gpu.address, gpu.binding)),
                    );
                    let when = Span { earliest: listed_before, latest: now };
                    self.follow_bus(bus);
                    bound
                        .into_iter()
                        .for_each(|(address, binding)| self.note_loss(address, binding.is_some(), when, moment));
                }
            }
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
                self.observe(address, &mut reading, groups, limits, moment);
                if lifetime == Lifetime::Server && groups.has(Group::Workload) {
                    self.meter(address, &reading, now);
                }
                return Some(Arc::new(GpuAnswer(address, reading.into())));
            }
            Update::KernelLog { found, is_backlog } => self.follow_log(found, is_backlog, moment),
            Update::Sighting(sighting) => self.see(*sighting, moment),
            Update::Traces(address, traces) => self.follow_traces(address, traces, moment),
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

    /// Brings every GPU's verdict up to date, since time alone can change one. `is_listed` says whether this poll
    /// could list the GPUs.
    pub fn judge(&mut self, moment: &Moment, limits: &HealthLimits, is_listed: bool) {
        let now = moment.seconds_since_boot;
        // No GPU is read while the list cannot be, so a verdict of good health lapses.
        let is_watched = is_listed || self.bus.is_some() && now - self.listed_at < limits.sustain.as_secs_f64();
        let traits = Vec::from_iter(self.gpus.iter().filter(|gpu| gpu.is_bound()).map(|gpu| gpu.health.traits.clone()));
        let failing = |GpuRecord { health, unsaved, .. }: &mut GpuRecord| {
            if let Some(since) = unsaved.asked_at.filter(|since| now - since >= limits.patience().as_secs_f64()) {
                health.was_silent(since, now);
            }
            health.failing(limits, &traits, now)
        };
        let all = Vec::from_iter(self.gpus.iter_mut().map(failing));
        for (index, GpuRecord { health, unsaved, ledger, .. }) in self.gpus.iter_mut().enumerate() {
            let others = all.iter().enumerate().filter(|(other, _)| *other != index && !all[index].is_empty());
            let elsewhere = Vec::from_iter(others.flat_map(|(_, failing)| failing).map(|(check, _)| *check));
            let verdict =
                health.verdict(&all[index], &elsewhere, moment).filter(|verdict| is_watched || !verdict.is_fit());
            // That event names no GPU, so only now is it known whom it has hit.
            let is_dead = |verdict: &Verdict| verdict.problems.iter().any(|each| each.check == "fatal_error");
            if verdict.iter().any(is_dead) && unsaved.verdict.as_ref().is_some_and(|before| !is_dead(before)) {
                ledger.hit_all(EventKind::FatalInterrupt);
            }
            let before = std::mem::replace(&mut unsaved.verdict, verdict);
            let [before, after] =
                [&before, &unsaved.verdict].map(|it| it.iter().flat_map(Verdict::symptoms).map(|each| &each.check));
            self.needs_saving |= !before.eq(after);
        }
    }

    /// `gpus` is spelled as `--devices` is. Returns what was done, for people.
    pub fn forget(&mut self, gpus: &str) -> Result<String, String> {
        let choice = gpus.parse::<DeviceChoice>()?;
        let known = Vec::from_iter(self.gpus.iter().map(|gpu| (gpu.number, gpu.address)));
        let chosen =
            Vec::from_iter(known.iter().copied().filter(|&(number, address)| choice.includes(number, address)));
        // An alert can outlast a record, so an address need not be remembered.
        let addresses = BTreeSet::from_iter(chosen.iter().map(|&(_, address)| address).chain(choice.addresses()));
        let numbered =
            Vec::from_iter(known.iter().copied().chain(addresses.iter().map(|&address| (u16::MAX, address))));
        if choice.unmatched(&numbered).is_some() || addresses.is_empty() {
            return Err(format!("{gpus:?} is not among the GPUs that are remembered: {}", devices::describe(&known)));
        }
        self.ports.forget_those_of(&addresses);
        self.expect_no_gpu_at(addresses);
        self.gpus.retain(|_| choice != DeviceChoice::All);
        // An empty record keeps the number for a GPU that is still there.
        for gpu in self.gpus.iter_mut().filter(|gpu| chosen.contains(&(gpu.number, gpu.address))) {
            *gpu = GpuRecord { ledger: std::mem::take(&mut gpu.ledger), ..GpuRecord::new(gpu.number, gpu.address) };
            gpu.health.presence = Presence::Released;
        }
        self.needs_saving = true;
        self.bus.clone().into_iter().for_each(|bus| self.follow_bus(bus));
        Ok(match chosen[..] {
            [] => format!("No GPU was remembered at {}, and none is missed there now.\n", gpus.trim()),
            _ => format!("Forgot device {}.\n{STILL_THERE}\n", devices::describe(&chosen)),
        })
    }

    /// The number and address of each GPU that the node has or misses.
    pub fn shown(&self) -> Vec<(u16, PciAddress)> {
        self.gpus.iter().filter(|gpu| gpu.is_shown()).map(|gpu| (gpu.number, gpu.address)).collect()
    }

    pub fn without_totals(mut self) -> Self {
        for gpu in &mut self.gpus {
            gpu.totals.clear();
            gpu.event_counts.clear();
        }
        Self { socket_energy: BTreeMap::new(), event_counts: EventCounts::new(), ..self }
    }

    /// False for a file that was damaged and still parses.
    pub fn is_consistent(&self) -> bool {
        let is_alone = |gpu: &GpuRecord| {
            self.gpus.iter().filter(|other| other.number == gpu.number || other.address == gpu.address).count() == 1
        };
        self.gpus.len() <= 2 * devices::MOST_GPUS
            && self.gpus.iter().all(|gpu| is_alone(gpu) && gpu.partitions <= Some(64))
    }

    pub(super) fn gpu(&mut self, address: PciAddress) -> Option<&mut GpuRecord> {
        self.gpus.iter_mut().find(|gpu| gpu.address == address)
    }

    /// Finds the events in a reading, withholds what frozen firmware repeats, and keeps the GPU's health history.
    fn observe(
        &mut self,
        address: PciAddress,
        reading: &mut GpuReading,
        groups: Groups,
        limits: &HealthLimits,
        moment: &Moment,
    ) -> Option<()> {
        let (gpu, now) = (self.gpu(address).filter(|_| groups.has_any(Group::OF_FIRMWARE))?, moment.seconds_since_boot);
        let changes = gpu.baseline.follow(address, reading, now, moment.unix_at_boot());
        gpu.unsaved.cper = reading.cper.clone().or(gpu.unsaved.cper.take());
        changes.tallies.into_iter().for_each(|(tally, count)| gpu.health.add(tally, count, now));
        if reading.frozen_for().is_some() {
            reading.withhold_firmware_values();
        }
        self.needs_saving |= groups.has(Group::Health) && gpu.health.observe(reading, limits, now);
        changes.sightings.into_iter().for_each(|sighting| self.see(sighting, moment));
        Some(())
    }

    /// For a GPU that was the driver's at the last listing. That may have been in an earlier boot.
    fn note_loss(&mut self, address: PciAddress, in_this_boot: bool, when: Span, moment: &Moment) {
        let (kind, detail) = match self.gpu(address).map(|gpu| gpu.health.presence) {
            Some(Presence::LostDriver) => (EventKind::DriverLost, "the driver no longer has it"),
            Some(Presence::LeftBus) if in_this_boot => (EventKind::DeviceLost, "it has left the PCI bus"),
            Some(Presence::LeftBus) => (EventKind::DeviceLost, "it is not on the PCI bus in this boot"),
            _ => return,
        };
        self.see(Sighting::new(kind, Some(address), Witness::Reading, when, detail), moment);
    }

    fn follow_bus(&mut self, bus: Arc<Bus>) {
        let lasting = |gpu: &GpuRecord| (gpu.number, gpu.address, gpu.card.clone(), gpu.binding, gpu.health.presence);
        let before = Vec::from_iter(self.gpus.iter().map(lasting));
        if let Origin::Loaded { unique_ids, is_same_host } = &self.origin
            && let Some(is_own) = devices::is_own_state(unique_ids, *is_same_host, &bus)
        {
            self.origin = if is_own || self.gpus.is_empty() { Origin::ThisNode } else { Origin::Discarded };
            if !is_own {
                (self.gpus, self.history.events, self.event_counts, self.log_position, self.ports) = Default::default();
            }
        }
        devices::follow_bus(&mut self.gpus, &bus);
        // A card that is still here has only moved from its old address.
        let is_here =
            |card: &Card| card.unique_id.is_some() && self.gpus.iter().any(|gpu| gpu.card.unique_id == card.unique_id);
        let vacated = before.iter().filter(|(_, _, card, ..)| is_here(card)).map(|&(_, address, ..)| address);
        self.expect_no_gpu_at(vacated.filter(|&address| !bus.has(address)).collect());
        self.needs_saving |= !self.gpus.iter().map(lasting).eq(before);
        self.forgotten.retain(|&address| self.gpus.iter().all(|gpu| gpu.address != address));
        self.bus = Some(bus);
    }

    fn expect_no_gpu_at(&mut self, addresses: BTreeSet<PciAddress>) {
        let newest_first = addresses.into_iter().chain(std::mem::take(&mut self.forgotten));
        self.forgotten = newest_first.take(devices::MOST_GPUS).collect();
    }

    pub(super) fn follow_boot(&mut self, now: &Moment) {
        if self.boot_id != now.boot_id {
            (self.boot_id, self.needs_saving, self.log_position) = (now.boot_id.clone(), true, None);
            self.socket_energy.clear();
            self.ports.rebooted();
            self.history.rebooted();
            self.gpus.iter_mut().for_each(GpuRecord::rebooted);
        }
    }
}
