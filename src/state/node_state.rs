//! The node's state, and the updates that change it.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde::{Deserialize, Serialize};

use super::{
    devices, events::History, gpu::GpuRecord, ledger::PageClock, nics::NicRecord, placements::Placements,
    recent::Recent, totals::Total, watch::Watch,
};
use crate::{
    config::Settings,
    model::{
        Bus, Event, EventCounts, Fault, Finding, GpuReading, Group, KeptAccount, Lifetime, LogPosition, Moment,
        PciAddress, Pods, Sighting, Text, Update,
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
    pub(super) socket_energy: BTreeMap<u16, Total>,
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
        for nic in &mut self.nics {
            nic.rebooted();
        }
    }
}
