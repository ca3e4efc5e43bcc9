//! What a poll of the owners does to the state: each GPU's workloads, and its ledger.

use std::sync::Arc;

use super::{
    devices,
    node_state::NodeState,
    ownership::{Assignee, Topology},
};
use crate::{
    config::Settings,
    model::{Findings, Moment, Silent, Usage, Workloads},
};

/// Keeps the state file small, whatever `--workload.limit` is.
const MOST_ENDED_ACCOUNTS: usize = 10_000;

impl NodeState {
    /// Gives each chosen GPU its workloads.
    pub(super) fn assign_owners(&mut self, found: &Findings, silent: Silent, settings: &Settings) {
        let Some(bus) = &self.bus else { return };
        let addresses = self.gpus.iter().map(|gpu| gpu.address);
        let topology =
            Topology { slots: &bus.slots, indices: addresses.zip(devices::indices(&self.gpus, bus)).collect() };
        let chosen = self.gpus.iter().filter(|gpu| gpu.is_chosen(&settings.devices));
        let mut assignees: Vec<_> = chosen
            .map(|gpu| Assignee { address: gpu.address, identity: gpu.identity(), workloads: Workloads::default() })
            .collect();
        let faults = topology.assign(&mut assignees, found, settings.workload.limit);
        // A source that told nothing has not withdrawn what it told before.
        if silent == Silent::default() || !faults.is_empty() {
            self.owner_faults = faults;
        }

        for gpu in &mut self.gpus {
            gpu.unsaved.workloads = None;
        }
        for Assignee { address, workloads, .. } in assignees {
            if let Some(gpu) = self.gpu(address) {
                gpu.unsaved.workloads = Some(Arc::new(workloads));
            }
        }
    }

    /// Opens and closes accounts for the workloads that were just assigned.
    pub(super) fn follow_owners(&mut self, silent: Silent, sees_all_processes: bool, limit: usize, now: &Moment) {
        let gpu_count = self.gpus.iter().filter(|gpu| gpu.unsaved.workloads.is_some()).count();
        let most_ended = (limit.min(MOST_ENDED_ACCOUNTS) / gpu_count.max(1)).max(1);
        for gpu in &mut self.gpus {
            let Some(workloads) = &gpu.unsaved.workloads else { continue };
            self.needs_saving |= gpu.ledger.follow(&workloads.listed, silent, most_ended, now);
            if !silent.processes {
                let has_process =
                    workloads.omitted > 0 || workloads.listed.iter().any(|each| each.usage != Usage::default());
                // A Radeon's desktop may belong to a user whose processes are closed to us.
                gpu.unsaved.has_no_process = sees_all_processes && !has_process && gpu.card.is_instinct;
            }
        }
    }
}
