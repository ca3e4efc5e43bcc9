//! The updates that end a poll. They hold what only several sources together can tell.

use crate::model::{Group, Groups, Nics, Readings, Silent, Update};

/// The cards come before the owners, so that their events are blamed in the same poll.
pub fn updates(readings: &Readings, groups: Groups) -> Vec<Update> {
    let has_listed_gpus = readings.has_listed_gpus();
    let mut updates = Vec::new();
    if readings.found.all::<Nics>().next().is_some() {
        updates.push(Update::Nics(readings.found.clone()));
    }
    if groups.has(Group::Workload) {
        updates.push(Update::Owners {
            found: readings.found.clone(),
            silent: silent_sources(readings),
            sees_all_processes: readings.source("processes").is_some_and(|source| source.up),
            has_listed_gpus,
        });
    }
    updates.push(Update::PollEnded { has_listed_gpus });
    updates
}

fn silent_sources(readings: &Readings) -> Silent {
    let is_late = |name| readings.source(name).is_some_and(|source| source.duration.is_none());
    let has_failed = |name| readings.source(name).is_some_and(|source| !source.up);
    Silent {
        kubelet: has_failed("kubelet"),
        part_of_prolog: has_failed("slurm_prolog"),
        // These two fail for a single file or process, and still tell the rest.
        prolog: is_late("slurm_prolog"),
        processes: is_late("processes"),
    }
}
