//! The node's state as threads share it, with the clock and the settings that it is changed by.

use std::sync::{Arc, Mutex, OnceLock};

use super::{
    event_log::EventLog,
    faults::FaultLog,
    gpu::GpuRecord,
    node_state::{NodeState, Origin},
    view,
};
use crate::{
    config::Settings,
    host::{clock, folder_id::FolderId},
    model::{
        Chip, ChosenGpu, Event, Finding, Group, Groups, KeptAccount, Lifetime, Moment, PciAddress, Readings, Text,
        Update,
    },
    sync::lock,
};

pub struct Node {
    pub settings: Settings,
    pub lifetime: Lifetime,
    pub faults: Arc<FaultLog>,
    event_log: EventLog,
    boot_id: Text,
    /// Never held while a file is read or written.
    state: Mutex<NodeState>,
    state_folder: OnceLock<FolderId>,
    on_change: OnceLock<Box<dyn Fn() + Send + Sync>>,
}

/// What a poll has shown to be worth reading at once.
#[derive(Default)]
pub struct FollowUp {
    /// Their owners have changed, and their accounts need settling.
    pub gpus_to_read: Vec<PciAddress>,
    /// An event has yet to be blamed on its owners.
    pub needs_owners: bool,
}

impl Node {
    pub fn new(settings: Settings, lifetime: Lifetime, faults: Arc<FaultLog>) -> Self {
        Self {
            boot_id: clock::boot_id(&settings.path.rootfs),
            settings,
            lifetime,
            faults,
            event_log: EventLog::default(),
            state: Mutex::default(),
            state_folder: OnceLock::new(),
            on_change: OnceLock::new(),
        }
    }

    pub fn apply(&self, update: Update) -> Option<Finding> {
        self.change(|state, now| state.apply(update, now, &self.settings, self.lifetime))
    }

    /// Applies the updates that end a poll of `groups`, and completes `readings` from the state that they leave.
    pub fn end_poll(&self, updates: Vec<Update>, readings: &mut Readings, groups: Groups) -> FollowUp {
        let (new_events, follow_up) = self.change(|state, now| {
            for update in updates {
                state.apply(update, now, &self.settings, self.lifetime);
            }
            self.faults.report("owners", None, state.owner_faults.clone());
            self.faults.report("health", None, state.faults(&self.settings));
            view::complete(readings, state, &self.settings, groups, self.lifetime);
            let follow_up =
                FollowUp { gpus_to_read: state.take_unsettled(), needs_owners: state.has_unblamed_events() };
            (std::mem::take(&mut state.unlogged_events), follow_up)
        });
        readings.faults = self.faults.current();
        if self.lifetime == Lifetime::OnePoll {
            return FollowUp::default();
        }
        for event in &new_events {
            self.event_log.write(event);
        }
        follow_up
    }

    /// What the saved state says, without a poll.
    pub fn view_as_saved(&self) -> Readings {
        let mut readings = Readings { faults: self.faults.current(), ..Readings::default() };
        view::complete(&mut readings, &lock(&self.state), &self.settings, Groups::NONE, self.lifetime);
        readings
    }

    /// Those of the GPUs that `--devices` chooses, even if they are gone.
    pub fn accounts(&self) -> Vec<KeptAccount> {
        let mut accounts = Vec::new();
        for gpu in lock(&self.state).gpus.iter().filter(|gpu| self.settings.devices.includes(gpu.number, gpu.address)) {
            let chip = gpu.identity().map_or(Chip::of(gpu.card.device_id, None), |identity| identity.chip());
            accounts.extend(gpu.ledger.accounts().map(|account| KeptAccount {
                device: gpu.number,
                address: gpu.address,
                shares_host_memory: chip.shares_host_memory(),
                account: account.clone(),
            }));
        }
        accounts
    }

    /// The folder in which this process saves the state. `None` while it saves nothing.
    pub fn state_folder(&self) -> Option<FolderId> {
        self.state_folder.get().copied()
    }

    pub(super) fn hold_state_folder(&self, folder: FolderId) {
        let _ = self.state_folder.set(folder);
    }

    /// The events that no collector has taken yet.
    pub fn unpushed_events(&self) -> Vec<Event> {
        let state = lock(&self.state);
        let complete = state.history.events.iter().take_while(|event| event.context.is_some());
        complete.filter(|event| event.number > state.pushed_event).cloned().collect()
    }

    pub fn mark_pushed(&self, event: &Event) {
        self.change(|state, _| (state.pushed_event, state.needs_saving) = (event.number, true));
    }

    /// `groups`, with those that they need. A verdict needs the RDMA ports, unless they are off. A server's accounts
    /// need the GPUs' meters.
    pub fn with_needs(&self, mut groups: Groups) -> Groups {
        if groups.has(Group::Health) {
            groups = groups | Groups::of(&[Group::Rdma]).within(self.settings.groups);
        }
        if self.lifetime == Lifetime::Server { groups.with_meters() } else { groups }
    }

    pub fn chosen_gpus(&self) -> Vec<ChosenGpu> {
        let overdue_from = clock::seconds_since_boot() - self.settings.collect.timeout.as_secs_f64();
        let is_chosen = |gpu: &&GpuRecord| gpu.is_bound() && self.settings.devices.includes(gpu.number, gpu.address);
        let chosen = |GpuRecord { address, unsaved, ledger, .. }: &GpuRecord| ChosenGpu {
            address: *address,
            is_identified: unsaved.identity.is_some(),
            answers: unsaved.has_returned && !unsaved.is_refused && unsaved.asked_at.is_none_or(|at| at > overdue_from),
            may_have_job: self.settings.groups.has(Group::Workload) && ledger.may_have_job(),
        };
        lock(&self.state).gpus.iter().filter(is_chosen).map(chosen).collect()
    }

    pub fn forget(&self, names: &str) -> Result<String, String> {
        let mut done = self.change(|state, _| state.forget(names))?;
        if let Some(fault) = self.faults.current().iter().find(|fault| matches!(fault.source, "state" | "saving")) {
            done += &format!("A restart may undo this, since {fault}.\n");
        }
        Ok(done)
    }

    pub fn restore(&self, mut state: NodeState, saved_by: &str) {
        let is_same_host = saved_by == self.settings.host_name || state.boot_id == self.boot_id;
        let unique_ids = state.gpus.iter().filter_map(|gpu| gpu.card.unique_id.clone()).collect();
        // A silence that was still short may have ended while nobody watched.
        let patience = self.settings.health.patience().as_secs_f64();
        for gpu in &mut state.gpus {
            gpu.health.silence.take_if(|(first, latest)| *latest - *first < patience);
        }
        state.origin = Origin::Loaded { unique_ids, is_same_host };
        *lock(&self.state) = state;
    }

    /// `notify` is called when the state comes to need saving, and not again until [`Self::state_to_save`] is.
    pub fn on_change(&self, notify: impl Fn() + Send + Sync + 'static) {
        let _ = self.on_change.set(Box::new(notify));
    }

    pub fn state_to_save(&self) -> NodeState {
        let mut state = lock(&self.state);
        state.needs_saving = false;
        state.gpus.iter_mut().for_each(|gpu| gpu.ledger.advance(clock::seconds_since_boot()));
        state.clone()
    }

    fn change<T>(&self, change: impl FnOnce(&mut NodeState, &Moment) -> T) -> T {
        let mut state = lock(&self.state);
        let was_saved = !state.needs_saving;
        let now = Moment {
            boot_id: self.boot_id.clone(),
            seconds_since_boot: clock::seconds_since_boot(),
            unix_seconds: clock::unix_seconds(),
        };
        let result = change(&mut state, &now);
        if was_saved
            && state.needs_saving
            && let Some(notify) = self.on_change.get()
        {
            notify();
        }
        result
    }
}
