//! The node's state, and the updates that change it.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde::{Deserialize, Serialize};

use super::{
    devices,
    events::History,
    gpu::{Card, GpuRecord, Loss},
    ledger::PageClock,
    nics::{self, NicRecord, Patience},
    placements::Placements,
    recent::Recent,
    totals::Total,
    watch::Watch,
};
use crate::{
    config::Settings,
    model::{
        Bus, Event, EventCounts, Fault, Finding, Findings, GpuReading, Group, Groups, HealthLimits, KeptAccount,
        Lifetime, LogPosition, Moment, Nics, PciAddress, Pods, PortReading, Sighting, SocketEnergy, Span, TableClock,
        Text, Update,
    },
};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct NodeState {
    /// Every time in the state is in seconds since this boot.
    #[serde(default)]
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
    pub nics: Vec<NicRecord>,
    /// A damaged file has cost something that a verdict may rest on, and nobody has accepted that with `forget`.
    #[serde(default)]
    pub has_lost_history: bool,
    /// After `forget all`, until the next listing.
    #[serde(default)]
    pub needs_numbers: bool,
    /// When a fault last happened that the driver may answer with a reset.
    pub last_fault_at: Option<f64>,
    /// KFD has logged that it refuses a GPU, and the driver has not been unloaded since.
    #[serde(default)]
    pub has_kfd_refused: bool,
    #[serde(default)]
    pub page: PageClock,
    #[serde(default)]
    pub placements: Placements,
    #[serde(default)]
    pub watch: Watch,
    #[serde(default)]
    pub recent: Recent,
    /// Ended accounts that the journal does not have yet. The oldest first.
    #[serde(skip)]
    pub unjournaled: Vec<KeptAccount>,
    #[serde(skip)]
    pub pods: Arc<Pods>,
    /// As last scanned.
    #[serde(skip)]
    pub bus: Option<Arc<Bus>>,
    #[serde(skip)]
    pub listed_at: f64,
    /// A saved history exists that could not be read.
    #[serde(skip)]
    pub lacks_history: bool,
    /// What schedulers have handed out, and the node lacks.
    #[serde(skip)]
    pub owner_faults: Vec<Fault>,
    /// What a probe has logged of a card's bad pages, until the driver has said which card is in that slot.
    #[serde(skip)]
    pub of_unknown_cards: Vec<Sighting>,
    /// Blamed on their owners, and not yet in our own log.
    #[serde(skip)]
    pub unlogged_events: Vec<Event>,
    /// Something has changed that a crash must not lose.
    #[serde(skip)]
    pub needs_saving: bool,
    /// Something has changed that can wait a minute for its save.
    #[serde(skip)]
    pub has_minor_changes: bool,
    #[serde(skip)]
    pub saved_at: f64,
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
        settings: &Settings,
        lifetime: Lifetime,
    ) -> Option<Finding> {
        self.follow_boot(moment, &settings.host_name);
        let now = moment.seconds_since_boot;
        match update {
            Update::Bus(bus) => self.take_listing(bus, &settings.health, moment),
            Update::GpuAsked(address) => self.gpu(address)?.unsaved.asked_at = Some(now),
            Update::GpuIdentity(address, identity) => self.needs_saving |= self.gpu(address)?.identify(identity),
            Update::GpuAnswered(address, reading, groups) => {
                let reading = self.take_reading(address, reading, groups, settings, lifetime, moment)?;
                self.keep_checkpoints(address, &settings.host_name);
                self.keep_ended_accounts(&settings.host_name);
                return Some(Arc::new(GpuAnswer(address, reading.into())));
            }
            Update::KernelLog { found, is_backlog } => self.follow_log(found, is_backlog, &settings.health, moment),
            Update::Sighting(sighting) => self.see(*sighting, &settings.health, moment),
            Update::Traces(address, traces) => self.follow_traces(address, traces, &settings.health, moment),
            Update::SocketEnergy(mut sockets) => {
                if lifetime == Lifetime::Server {
                    self.add_socket_energy(&mut sockets, now);
                }
                return Some(Arc::new(sockets));
            }
            Update::Nics(found) => self.follow_nics(&found, &settings.health, lifetime, moment),
            Update::Owners { found, silent, sees_all_processes, has_listed_gpus } => {
                self.assign_owners(&found, silent, settings);
                // Without the list, the sources of owners were not asked.
                if has_listed_gpus {
                    self.follow_owners(silent, sees_all_processes, settings.workload.limit, moment);
                    self.describe_pods();
                    self.has_minor_changes |= self.watch.follow(silent, moment);
                }
                self.blame_events();
            }
            Update::PollEnded { has_listed_gpus } => {
                if !settings.groups.has(Group::Workload) {
                    self.blame_events();
                }
                self.judge(moment, &settings.health, has_listed_gpus);
                self.keep_ended_accounts(&settings.host_name);
            }
            Update::Pods(pods) => {
                self.pods = pods;
                self.describe_pods();
            }
            Update::Collected => self.page.collect(now),
            Update::HistoryUnread(is_unread) => self.lacks_history = is_unread,
            Update::Other(finding) => return Some(finding),
        }
        None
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

    fn take_listing(&mut self, bus: Arc<Bus>, limits: &HealthLimits, moment: &Moment) {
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

    /// Returns the reading with its running totals.
    fn take_reading(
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

    fn add_socket_energy(&mut self, sockets: &mut [SocketEnergy], now: f64) {
        for SocketEnergy { socket, energy } in sockets {
            let first = || Total::new(energy.count, TableClock::default(), now);
            self.socket_energy.entry(*socket).or_insert_with(first).update(energy, TableClock::default(), now);
        }
    }

    fn follow_nics(&mut self, found: &Findings, limits: &HealthLimits, lifetime: Lifetime, moment: &Moment) {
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

    pub(super) fn follow_bus(&mut self, bus: Arc<Bus>) {
        let lasting = |gpu: &GpuRecord| (gpu.number, gpu.address, gpu.card.clone(), gpu.binding, gpu.health.presence);
        let before: Vec<_> = self.gpus.iter().map(lasting).collect();
        if let Origin::Loaded { unique_ids, is_same_host } = &self.origin
            && let Some(is_own) = devices::is_own_state(unique_ids, *is_same_host, &bus)
        {
            self.origin = if is_own || self.gpus.is_empty() { Origin::ThisNode } else { Origin::Discarded };
            if !is_own {
                self.watch = Watch::default();
                (self.gpus, self.history.events, self.event_counts, self.log_position, self.nics) = Default::default();
            }
        }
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

    fn follow_boot(&mut self, now: &Moment, host: &Text) {
        if self.boot_id == now.boot_id {
            return;
        }
        self.boot_id = now.boot_id.clone();
        self.needs_saving = true;
        self.log_position = None;
        self.last_fault_at = None;
        self.has_kfd_refused = false;
        self.socket_energy.clear();
        self.history.rebooted();
        self.tell_of_crash(now);
        for gpu in &mut self.gpus {
            gpu.rebooted(self.page, now.seconds_since_boot);
        }
        // The first listing may replace a GPU's record, with its ledger.
        self.keep_ended_accounts(host);
        self.page.rebooted();
        self.placements = Placements::default();
        self.nics.iter_mut().for_each(NicRecord::rebooted);
    }
}
