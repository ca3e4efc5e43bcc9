//! One poll's findings, joined with the state into what the outputs see.

use super::{
    devices,
    faults::FaultLog,
    gpu::GpuRecord,
    node_state::{GpuAnswer, NodeState, Origin},
    ownership::Topology,
};
use crate::{
    config::Settings,
    model::{
        BusGpu, CHECKS, CounterReading, CounterReport, CounterStatus, Driver, Fault, Gpu, GpuCount, Group, Groups,
        Problem, Readings, Text,
    },
};

/// Completes `readings`, which has the sources' findings and states. Reports the faults that show only here.
pub fn complete(readings: &mut Readings, state: &NodeState, settings: &Settings, groups: Groups, log: &FaultLog) {
    let bus = state.bus.clone().unwrap_or_default();
    let indices = devices::indices(&state.gpus, &bus);
    let is_chosen = |gpu: &GpuRecord| gpu.is_shown() && settings.devices.includes(gpu.number, gpu.address);
    let view = |(record, &(first_index, _)): (&GpuRecord, _)| {
        let GpuRecord { number, address, .. } = *record;
        let answer = readings.found.all().find(|GpuAnswer(of, _)| *of == address && record.is_bound());
        Gpu {
            number,
            address,
            first_index,
            presence: record.health.presence,
            identity: record.identity(),
            backend: record.unsaved.backend,
            reading: answer.map(|GpuAnswer(_, reading)| reading.clone()),
            problems: record.unsaved.problems.clone().filter(|_| groups.has(Group::Health)),
            ..Gpu::default()
        }
    };
    readings.gpus = state.gpus.iter().zip(&indices).filter(|(gpu, _)| is_chosen(gpu)).map(view).collect();
    if settings.counts() && groups.has(Group::Counters) {
        add_counters(readings);
    }
    if groups.has(Group::Workload) && state.bus.is_some() {
        let topology =
            Topology { slots: &bus.slots, indices: state.gpus.iter().map(|gpu| gpu.address).zip(indices).collect() };
        log.report("owners", None, topology.assign(&mut readings.gpus, &readings.found, settings.workload.limit));
    }

    let mut faults = Vec::from_iter(state.gpus.iter().filter(|gpu| is_chosen(gpu)).flat_map(health_faults));
    let shown = state.shown();
    let describe = || devices::describe(&shown);
    if state.origin == Origin::Discarded {
        faults.push(Fault::note(
            "the saved state is not used",
            "it is of other GPUs, or of another node that shares the folder",
        ));
    }
    readings.why_no_gpus = readings.gpus.is_empty().then(|| match &bus.why_no_gpus {
        _ if state.bus.is_none() => Text::new_static("the list of GPUs could not be read in time"),
        Some(why) if shown.is_empty() => why.clone(),
        _ => format!("--devices chooses no GPU; this machine has {}", describe()).into(),
    });
    if state.bus.is_some() {
        faults.extend(readings.why_no_gpus.iter().map(|why| Fault::note("no GPU metrics", why)));
        if let Some(name) = settings.devices.unmatched(&shown).filter(|_| !shown.is_empty()) {
            let subject = format!("--devices names {name}, but there is no such GPU");
            faults.push(Fault::new(subject, format!("this machine has {}", describe())));
        }
        let of_other_drivers = bus.gpus.iter().filter(|gpu| matches!(gpu.driver, Driver::Other(_)));
        readings.released =
            of_other_drivers.clone().map(|gpu| gpu.address).chain(state.forgotten.iter().copied()).collect();
        // A console chip can have another driver too, and must not stand in for a GPU.
        let is_gpu = |gpu: &&BusGpu| gpu.is_instinct || state.gpus.iter().any(|known| known.address == gpu.address);
        let known = shown.len() + of_other_drivers.filter(is_gpu).count();
        let never_seen = settings.health.expected_gpus.saturating_sub(known);
        if never_seen > 0 {
            let cause = format!("{known} are known, and --health.expected-gpus is {}", settings.health.expected_gpus);
            faults.push(Fault::new("the node has too few GPUs", cause).remedy("see lspci and dmesg"));
        }
        let lost = state.gpus.iter().filter(|gpu| is_chosen(gpu) && !gpu.is_bound()).count();
        let count = GpuCount { expected: readings.gpus.len() + never_seen, missing: lost + never_seen };
        // If this poll could not list the GPUs, the count is that of an earlier one.
        readings.gpu_count = Some(count).filter(|count| readings.has_listed_gpus() && count.expected > 0);
    }
    log.report("gpus", None, faults);
    readings.faults = log.current();
}

fn health_faults(gpu: &GpuRecord) -> impl Iterator<Item = Fault> {
    gpu.unsaved.problems.iter().flatten().map(|Problem { check, seen }| {
        let remedy = CHECKS.iter().find(|row| row.name == check).map(|row| row.remedy);
        Fault::new(format!("device {} is unhealthy ({check})", gpu.number), seen).on(gpu.address).remedy(remedy)
    })
}

fn add_counters(readings: &mut Readings) {
    let report = readings.found.all::<CounterReport>().next();
    // The poller withdraws the report of a source that has gone silent, and calls the source down.
    let without_report = readings.source("counters").map_or(CounterStatus::Starting, |_| CounterStatus::Stalled);
    for gpu in &mut readings.gpus {
        let known = report.and_then(|report| report.gpus.get(&gpu.address));
        let nothing = |why| CounterReading::nothing(known.and_then(|known| known.blocks.clone()), why);
        gpu.counters = Some(match known {
            _ if !gpu.is_up() => nothing(CounterStatus::GpuDown),
            _ if gpu.is_asleep() => nothing(CounterStatus::Asleep),
            Some(known) => known.clone(),
            None => nothing(report.map_or(without_report, |report| report.otherwise)),
        });
    }
}
