//! One poll's findings, joined with the state into what the outputs see.

use super::{
    devices,
    faults::FaultLog,
    gpu::GpuRecord,
    ledger::Silent,
    node_state::{GpuAnswer, NodeState, Origin},
    ownership::Topology,
};
use crate::{
    config::Settings,
    model::{
        BusGpu, Check, CounterReading, CounterReport, CounterStatus, Driver, Event, Fault, Gpu, GpuCount, GpuReading,
        Group, Groups, Lifetime, Moment, Nics, Readings, Symptom, Text, Usage,
    },
};

/// Keeps the state file small, whatever `--workload.limit` is.
const MOST_ENDED_ACCOUNTS: usize = 10_000;
const IDLE: f64 = 0.05;
/// The driver itself uses far less of an Instinct's VRAM.
const UNOWNED_SHARE: f64 = 0.05;

/// Completes `readings`, which has the sources' findings and states. Reports the faults that show only here, and returns
/// the events that are new.
pub fn complete(
    readings: &mut Readings,
    state: &mut NodeState,
    settings: &Settings,
    groups: Groups,
    lifetime: Lifetime,
    now: &Moment,
    log: &FaultLog,
) -> Vec<Event> {
    state.follow_boot(now);
    add_gpus(readings, state, settings, groups, log);
    follow_owners(readings, state, settings, now);
    follow_cards(readings, state, settings, now);
    let new_events = state.complete_events();
    state.judge(now, &settings.health, readings.has_listed_gpus());
    for gpu in &mut readings.gpus {
        let Some(record) = state.gpu(gpu.address) else { continue };
        gpu.health = record.unsaved.verdict.clone().filter(|_| groups.has(Group::Health));
        (gpu.event_counts, gpu.accounts) =
            (record.event_counts.clone(), record.ledger.served(lifetime == Lifetime::Server));
        gpu.error_records = record.unsaved.cper.clone().unwrap_or_else(|| record.logged_errors.as_slice().into());
    }
    if groups.has(Group::Events) {
        readings.events = state.history.events.clone();
        readings.event_counts = (!readings.gpus.is_empty()).then(|| state.event_counts.clone());
    }
    add_node(readings, state, settings, log);
    new_events
}

fn is_chosen(gpu: &GpuRecord, settings: &Settings) -> bool {
    gpu.is_shown() && settings.devices.includes(gpu.number, gpu.address)
}

fn add_gpus(readings: &mut Readings, state: &NodeState, settings: &Settings, groups: Groups, log: &FaultLog) {
    let bus = state.bus.clone().unwrap_or_default();
    let indices = devices::indices(&state.gpus, &bus);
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
            ..Gpu::default()
        }
    };
    readings.gpus = state.gpus.iter().zip(&indices).filter(|(gpu, _)| is_chosen(gpu, settings)).map(view).collect();
    if settings.counts() && groups.has(Group::Counters) {
        add_counters(readings);
    }
    if groups.has(Group::Workload) && state.bus.is_some() {
        let topology =
            Topology { slots: &bus.slots, indices: state.gpus.iter().map(|gpu| gpu.address).zip(indices).collect() };
        log.report("owners", None, topology.assign(&mut readings.gpus, &readings.found, settings.workload.limit));
    }
}

fn follow_owners(readings: &Readings, state: &mut NodeState, settings: &Settings, now: &Moment) {
    let most_ended = (settings.workload.limit.min(MOST_ENDED_ACCOUNTS) / readings.gpus.len().max(1)).max(1);
    let (silent, mut needs_saving) = (Silent::in_poll(readings), false);
    let sees_all_processes = readings.source("processes").is_some_and(|source| source.up);
    for gpu in readings.gpus.iter().filter(|_| readings.has_listed_gpus()) {
        let (Some(workloads), Some(record)) = (&gpu.workloads, state.gpu(gpu.address)) else { continue };
        needs_saving |= record.ledger.follow(&workloads.listed, silent, most_ended, now);
        // A Radeon's desktop may belong to a user whose processes are closed to us.
        let has_process = workloads.omitted > 0 || workloads.listed.iter().any(|each| each.usage != Usage::default());
        let may_be_unowned = sees_all_processes && !has_process && record.card.is_instinct;
        let figures = |reading: &GpuReading| {
            Some((reading.busy.get("gfx")?, reading.memory_used.get("vram")?, reading.memory_size.get("vram")?))
        };
        record.health.unowned_vram = match gpu.reading.as_deref().and_then(figures) {
            Some((busy, used, size)) => (busy < IDLE && used > UNOWNED_SHARE * size).then_some(used),
            None => record.health.unowned_vram,
        }
        .filter(|_| may_be_unowned);
    }
    state.needs_saving |= needs_saving;
}

fn follow_cards(readings: &mut Readings, state: &mut NodeState, settings: &Settings, now: &Moment) {
    let Some(nics) = readings.found.all::<Nics>().next() else { return };
    let (sightings, has_changed) =
        state.ports.follow(nics, &readings.found, settings.health.sustain.as_secs_f64(), now.seconds_since_boot);
    state.needs_saving |= has_changed;
    sightings.into_iter().for_each(|sighting| state.see(sighting, now));
    state.gpus.iter_mut().for_each(|gpu| gpu.health.of_nics = state.ports.troubles_of(gpu.address).collect());
    let of_gpu = |address| nics.listed.iter().filter(move |nic| nic.gpus.contains(&address));
    readings.gpus.iter_mut().for_each(|gpu| gpu.nics = of_gpu(gpu.address).map(|nic| nic.name.clone()).collect());
}

fn add_node(readings: &mut Readings, state: &NodeState, settings: &Settings, log: &FaultLog) {
    let (bus, is_chosen) = (state.bus.clone().unwrap_or_default(), |gpu| is_chosen(gpu, settings));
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
    let symptoms = gpu.unsaved.verdict.iter().flat_map(|verdict| verdict.symptoms());
    symptoms.filter_map(|Symptom { check, seen }| {
        let row = Check::named(check)?;
        let subject = format!(
            "device {} {} ({check})",
            gpu.number,
            if row.is_problem { "is unhealthy" } else { "has a warning" }
        );
        Some(Fault::new(subject, seen).on(gpu.address).remedy(row.remedy))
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
