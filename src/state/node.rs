//! The node's state as threads share it, with the clock and the settings that it is changed by.

use std::sync::{Arc, Mutex, OnceLock};

use super::{
    event_log::EventLog,
    faults::FaultLog,
    gpu::GpuRecord,
    node_state::{NodeState, Origin},
    view,
    watch::Watch,
};
use crate::{
    config::Settings,
    host::{clock, folder_id::FolderId},
    model::{
        AccountPage, ChosenGpu, Event, Finding, Group, Groups, KeptAccount, Lifetime, Moment, PciAddress, Readings,
        Text, Update,
    },
    sync::lock,
};

/// While a pod or job runs, a crash during which it ends loses no more.
const SECONDS_BETWEEN_MINOR_SAVES: f64 = 60.0;
/// Otherwise only programs' own faults are at stake, and the next start finds those in the kernel log again.
const SECONDS_BETWEEN_MINOR_SAVES_WITHOUT_JOBS: f64 = 240.0;
/// On an idle node that runs jobs, a crash then makes a gap that is at most this much too long.
const SECONDS_BETWEEN_IDLE_SAVES: f64 = 600.0;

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
            accounts.extend(gpu.ledger.accounts().map(|account| gpu.keep(account.clone(), &self.settings.host_name)));
        }
        accounts
    }

    /// The accounts of pods and jobs that the journal may lack, and what is known of the gaps.
    pub(super) fn unjournaled_accounts(&self) -> AccountPage {
        let state = lock(&self.state);
        let mut accounts = state.unjournaled.clone();
        for gpu in &state.gpus {
            let own = gpu.ledger.unjournaled().map(|latest| gpu.keep_checkpoint(latest, &self.settings.host_name));
            accounts.extend(own);
        }
        let gaps = state.watch.gaps(clock::unix_seconds());
        AccountPage { accounts, complete_since: state.watch.complete_since, gaps, ..AccountPage::default() }
    }

    pub(super) fn gpu_uuids(&self) -> Vec<Text> {
        lock(&self.state).gpus.iter().filter_map(|gpu| gpu.card.uuid.clone()).collect()
    }

    /// The first `count` of the state's `unjournaled` accounts are in the journal now.
    pub(super) fn mark_journaled(&self, count: usize) {
        let unjournaled = &mut lock(&self.state).unjournaled;
        unjournaled.drain(..count.min(unjournaled.len()));
    }

    pub(super) fn with_watch<T>(&self, act: impl FnOnce(&mut Watch) -> T) -> T {
        act(&mut lock(&self.state).watch)
    }

    /// The folder in which this process saves the state. `None` while it saves nothing.
    pub fn state_folder(&self) -> Option<FolderId> {
        self.state_folder.get().copied()
    }

    pub(super) fn hold_state_folder(&self, folder: FolderId) {
        let _ = self.state_folder.set(folder);
    }

    /// Those that have been blamed on their owners, and have a higher number. The oldest first.
    pub fn events_after(&self, number: u64) -> Vec<Event> {
        let state = lock(&self.state);
        let complete = state.history.events.iter().take_while(|event| event.context.is_some());
        complete.filter(|event| event.number > number).cloned().collect()
    }

    /// The number of the last event that a collector has taken, or has refused for good.
    pub fn last_pushed_event(&self) -> u64 {
        lock(&self.state).pushed_event
    }

    pub fn mark_pushed(&self, event: &Event) {
        self.change(|state, _| {
            let mut pushed = state
                .history
                .events
                .iter()
                .filter(|each| (state.pushed_event + 1..=event.number).contains(&each.number));
            state.needs_saving |= pushed.any(|each| !each.what.is_minor());
            state.has_minor_changes = true;
            state.pushed_event = event.number;
        });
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
        let patience = self.settings.health.patience();
        for gpu in &mut state.gpus {
            gpu.health.silence.take_if(|silence| !silence.is_as_long_as(patience));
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
        let now = self.now();
        state.needs_saving = false;
        state.has_minor_changes = false;
        state.saved_at = now.seconds_since_boot;
        state.watch.mark_saved(now.unix_seconds);
        for gpu in &mut state.gpus {
            gpu.ledger.advance(now.seconds_since_boot);
        }
        state.clone()
    }

    /// As if the page had been scraped for this long.
    #[cfg(test)]
    pub fn serve_page_for(&self, time: std::time::Duration) {
        lock(&self.state).page.seconds += time.as_secs_f64();
    }

    #[cfg(test)]
    pub fn drop_events(&self) {
        lock(&self.state).history.events = Arc::default();
    }

    pub(super) fn now(&self) -> Moment {
        Moment {
            boot_id: self.boot_id.clone(),
            seconds_since_boot: clock::seconds_since_boot(),
            unix_seconds: clock::unix_seconds(),
        }
    }

    fn change<T>(&self, change: impl FnOnce(&mut NodeState, &Moment) -> T) -> T {
        let mut state = lock(&self.state);
        let was_saved = !state.needs_saving;
        let now = self.now();
        let result = change(&mut state, &now);
        let unsaved_for = now.seconds_since_boot - state.saved_at;
        let has_job = state.gpus.iter().any(|gpu| gpu.ledger.may_have_job());
        let between_minor_saves =
            if has_job { SECONDS_BETWEEN_MINOR_SAVES } else { SECONDS_BETWEEN_MINOR_SAVES_WITHOUT_JOBS };
        state.needs_saving |= state.has_minor_changes && unsaved_for >= between_minor_saves;
        state.needs_saving |= state.watch.is_in_use && unsaved_for >= SECONDS_BETWEEN_IDLE_SAVES;
        if was_saved
            && state.needs_saving
            && let Some(notify) = self.on_change.get()
        {
            notify();
        }
        result
    }
}
