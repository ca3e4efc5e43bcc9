//! What a poll of the owners does to the state: each GPU's workloads, and its ledger.

use std::sync::Arc;

use super::{
    devices,
    ledger::{Change, Room},
    node_state::NodeState,
    ownership::{Assignee, Topology},
};
use crate::{
    config::Settings,
    model::{Findings, Moment, Silent, Usage, Workloads},
};

impl NodeState {
    /// Gives each chosen GPU its workloads.
    pub(super) fn assign_owners(&mut self, found: &Findings, silent: Silent, settings: &Settings) {
        let Some(bus) = &self.bus else { return };
        let topology = Topology { slots: &bus.slots, indices: devices::indices(&self.gpus, bus) };
        let chosen = self.gpus.iter().filter(|gpu| gpu.is_chosen(&settings.devices));
        let mut assignees: Vec<_> = chosen
            .map(|gpu| Assignee { address: gpu.address, identity: gpu.identity(), workloads: Workloads::default() })
            .collect();
        let is_settled = self
            .gpus
            .iter()
            .all(|gpu| !gpu.is_bound() || gpu.partitions.is_some() || !gpu.is_chosen(&settings.devices));
        let before = self.placements.clone();
        let (allocations, mut faults) = self.placements.place(found, &topology, silent, is_settled);
        self.has_minor_changes |= self.placements != before;
        faults.extend(topology.assign(&mut assignees, &allocations, found, settings.workload.limit));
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

    pub(super) fn describe_pods(&mut self) {
        for gpu in &mut self.gpus {
            self.needs_saving |= gpu.ledger.describe_pods(&self.pods, self.page);
        }
    }

    /// Opens and closes accounts for the workloads that were just assigned.
    pub(super) fn follow_owners(&mut self, silent: Silent, sees_all_processes: bool, limit: usize, now: &Moment) {
        let gpu_count = self.gpus.iter().filter(|gpu| gpu.unsaved.workloads.is_some()).count();
        let room = Room::new(limit, gpu_count);
        for gpu in &mut self.gpus {
            let Some(workloads) = &gpu.unsaved.workloads else { continue };
            let change = gpu.ledger.follow(&workloads.listed, silent, self.page, room, now);
            self.needs_saving |= change == Change::Major;
            self.has_minor_changes |= change == Change::Minor;
            if !silent.processes {
                let has_process =
                    workloads.omitted > 0 || workloads.listed.iter().any(|each| each.usage != Usage::default());
                // A Radeon's desktop may belong to a user whose processes are closed to us.
                gpu.unsaved.has_no_process = sees_all_processes && !has_process && gpu.card.is_instinct;
            }
        }
    }
}
