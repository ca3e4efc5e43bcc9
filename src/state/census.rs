//! Which GPUs the node shows and misses, and the faults that follow from the state alone.

use super::{
    devices,
    gpu::GpuRecord,
    node_state::{NodeState, Origin},
};
use crate::{
    config::Settings,
    model::{Action, BusGpu, Check, Driver, Fault, Symptom, Text, Verdict},
};

impl NodeState {
    pub(super) fn chosen<'a>(&'a self, settings: &'a Settings) -> impl Iterator<Item = &'a GpuRecord> {
        self.gpus.iter().filter(|gpu| gpu.is_chosen(&settings.devices))
    }

    /// `None` if there is a GPU to show.
    pub(super) fn why_no_gpus(&self, settings: &Settings) -> Option<Text> {
        if self.chosen(settings).next().is_some() {
            return None;
        }
        let Some(bus) = &self.bus else { return Some(Text::new_static("the list of GPUs could not be read")) };
        let shown = self.shown();
        match &bus.why_no_gpus {
            Some(why) if shown.is_empty() => Some(why.clone()),
            _ => Some(format!("--devices chooses no GPU; this machine has {}", devices::describe(&shown)).into()),
        }
    }

    pub(super) fn gpus_of_other_drivers(&self) -> impl Iterator<Item = &BusGpu> {
        self.bus.iter().flat_map(|bus| &bus.gpus).filter(|gpu| matches!(gpu.driver, Driver::Other(_)))
    }

    /// The shortfall from `--health.expected-gpus`.
    pub(super) fn gpus_never_seen(&self, settings: &Settings) -> usize {
        // A console chip can have another driver too, and must not stand in for a GPU.
        let is_gpu = |gpu: &&BusGpu| gpu.is_instinct || self.gpus.iter().any(|known| known.address == gpu.address);
        let known =
            self.gpus.iter().filter(|gpu| gpu.is_shown()).count() + self.gpus_of_other_drivers().filter(is_gpu).count();
        settings.health.expected_gpus.saturating_sub(known)
    }

    pub(super) fn faults(&self, settings: &Settings) -> Vec<Fault> {
        let mut faults: Vec<_> = self.chosen(settings).flat_map(health_faults).collect();
        if self.origin == Origin::Discarded {
            let cause = "it is of other GPUs, or of another node that shares the folder";
            faults.push(Fault::note("the saved state is not used", cause).of_source("history"));
        }
        if self.has_lost_history {
            let fault =
                Fault::note("the node may have had a GPU that was missing or unfit", "its saved state was damaged")
                    .remedy("look at its GPUs and at state.json.broken, and then run `amd-exporter forget history`");
            faults.push(fault.of_source("history"));
        }
        if self.bus.is_none() {
            return faults;
        }
        if let Some(why) = self.why_no_gpus(settings) {
            faults.push(Fault::note("no GPU metrics", why));
        }
        let shown = self.shown();
        if let Some(name) = settings.devices.unmatched(&shown).filter(|_| !shown.is_empty()) {
            let subject = format!("--devices names {name}, but there is no such GPU");
            let cause = format!("this machine has {}", devices::describe(&shown));
            faults.push(Fault::new(subject, cause).of_source("devices"));
        }
        let expected = settings.health.expected_gpus;
        let never_seen = self.gpus_never_seen(settings);
        if never_seen > 0 {
            let cause = format!("{} are known, and --health.expected-gpus is {expected}", expected - never_seen);
            faults.push(Fault::new("the node has too few GPUs", cause).remedy("see lspci and dmesg"));
        }
        faults
    }
}

fn health_faults(gpu: &GpuRecord) -> impl Iterator<Item = Fault> {
    let verdict = gpu.unsaved.verdict.as_ref();
    let next_step = verdict.and_then(|verdict| verdict.next_step);
    let is_waiting = verdict.is_some_and(|verdict| verdict.action == Some(Action::Wait));
    verdict.into_iter().flat_map(Verdict::symptoms).filter_map(move |Symptom { check, seen }| {
        let row = Check::named(check)?;
        let state = match (row.is_problem, is_waiting) {
            (true, true) => "is not ready",
            (true, false) => "is unhealthy",
            (false, _) => "has a warning",
        };
        let subject = format!("device {} {state} ({check})", gpu.number);
        let remedy = next_step.filter(|_| row.is_problem).unwrap_or(row.remedy);
        let fault = Fault::new(subject, seen).on(gpu.address).remedy(remedy);
        Some(Fault { is_note: row.is_problem && is_waiting, ..fault })
    })
}
