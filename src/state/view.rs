//! One poll's findings, joined with the state into what the outputs see. Nothing here changes the state.

use super::{
    devices,
    gpu::GpuRecord,
    nics::NicRecord,
    node_state::{GpuAnswer, NodeState},
};
use crate::{
    config::Settings,
    model::{
        CounterReading, CounterReport, CounterStatus, Findings, Gpu, GpuCount, Group, Groups, Lifetime, Nics, Phase,
        Readings,
    },
};

/// Completes `readings`, which has what the sources found in a poll of `groups`.
pub fn complete(readings: &mut Readings, state: &NodeState, settings: &Settings, groups: Groups, lifetime: Lifetime) {
    readings.simulated = settings.demo.is_some();
    readings.host_name = settings.host_name.clone();
    readings.lacks_history = state.lacks_history;
    readings.has_lost_history = state.has_lost_history;
    readings.why_no_gpus = state.why_no_gpus(settings);
    readings.troubled_nics = state.nics.iter().filter_map(NicRecord::health).collect();

    let all_indices = devices::indices(&state.gpus, &state.bus.clone().unwrap_or_default());
    for (record, indices) in state.gpus.iter().zip(all_indices) {
        let first_index = indices.first;
        if record.is_chosen(&settings.devices) {
            readings.gpus.push(Gpu { first_index, ..gpu(record, &readings.found, settings, groups, lifetime) });
        }
    }
    let is_at_node_limit = readings.node_power().is_at_limit();
    for gpu in &mut readings.gpus {
        gpu.is_at_node_limit = is_at_node_limit;
    }
    // A single poll has no past of its own to tell of.
    if lifetime == Lifetime::Server {
        let is_chosen = |device: u16, address| settings.devices.includes(device, address);
        readings.outages = state.recent.outages();
        readings.outages.retain(|outage| is_chosen(outage.device, outage.gpu));
        readings.recent_events = state.recent.events();
        readings
            .recent_events
            .retain(|events| events.device.zip(events.gpu).is_none_or(|(device, gpu)| is_chosen(device, gpu)));
    }
    if settings.counts() && groups.has(Group::Counters) {
        add_counters(readings);
    }
    if groups.has(Group::Events) {
        readings.events = state.history.events.clone();
        readings.event_counts = (!readings.gpus.is_empty()).then(|| state.event_counts.clone());
    }
    add_census(readings, state, settings);
}

fn gpu(record: &GpuRecord, found: &Findings, settings: &Settings, groups: Groups, lifetime: Lifetime) -> Gpu {
    let address = record.address;
    let answer = found.all().find(|GpuAnswer(of, _)| *of == address && record.is_bound());
    let nics = found.all::<Nics>().flat_map(|nics| &nics.listed).filter(|nic| nic.gpus.contains(&address));
    Gpu {
        number: record.number,
        address,
        presence: record.health.presence,
        is_resetting: record.health.phase == Phase::Resetting,
        identity: record.identity(),
        backend: record.unsaved.backend,
        reading: answer.map(|GpuAnswer(_, reading)| reading.clone()),
        workloads: record.unsaved.workloads.clone().filter(|_| groups.has(Group::Workload)),
        accounts: record.ledger.served(lifetime == Lifetime::Server),
        nics: nics.map(|nic| nic.name.clone()).collect(),
        health: record.unsaved.verdict.clone().filter(|_| groups.has(Group::Health)),
        suspicions: if groups.has(Group::Health) { record.health.suspicions(&settings.health) } else { Vec::new() },
        event_counts: record.event_counts.clone(),
        error_records: record.unsaved.cper.clone().unwrap_or_else(|| record.logged_errors.as_slice().into()),
        ..Gpu::default()
    }
}

fn add_census(readings: &mut Readings, state: &NodeState, settings: &Settings) {
    let Some(bus) = &state.bus else { return };
    let of_other_drivers = state.gpus_of_other_drivers().map(|gpu| gpu.address);
    readings.released = of_other_drivers.chain(state.forgotten.iter().copied()).collect();
    readings.unidentified.clone_from(&bus.unidentified);
    readings.gpus_left_out = state.shown().len() - readings.gpus.len();

    let never_seen = state.gpus_never_seen(settings);
    let lost = state.chosen(settings).filter(|gpu| !gpu.is_bound()).count();
    let count = GpuCount { expected: readings.gpus.len() + never_seen, missing: lost + never_seen };
    // If this poll could not list the GPUs, the count is that of an earlier one.
    if readings.has_listed_gpus() && count.expected > 0 {
        readings.gpu_count = Some(count);
    }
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
