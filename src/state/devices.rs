//! Which GPUs the node has: the remembered ones, matched with those on the bus.

use std::collections::BTreeSet;

use super::gpu::{Card, GpuRecord};
use crate::model::{Bus, BusGpu, Chip, ChipFamily, Driver, EventKind, PciAddress, Phase, Presence, Text, is_virtual};

/// Keeps the state file small on a machine whose GPUs come back at ever new addresses.
pub const MOST_GPUS: usize = 256;

/// Leaves `records` in order of number. A GPU keeps its number whatever happens to the others.
pub fn follow_bus(records: &mut Vec<GpuRecord>, bus: &Bus) {
    follow_moved_cards(records, bus);
    follow_moved_guests(records, bus);
    for record in records.iter_mut() {
        match bus.gpus.iter().find(|gpu| gpu.address == record.address) {
            Some(gpu) => see(record, gpu, bus),
            None if bus.unidentified.contains(&record.address) => {
                if record.is_shown() {
                    let had_driver = record.binding.is_some();
                    record.health.presence = if had_driver { Presence::LostDriver } else { Presence::NoDriver };
                }
            }
            None if record.card.is_instinct || record.unsaved.was_on_bus && record.is_shown() => {
                record.health.presence = Presence::LeftBus;
            }
            // This may be an external GPU that was unplugged on purpose while the exporter was stopped.
            None => record.health.presence = Presence::Released,
        }
    }
    // One that is not shown keeps its number and its prolog index while it is on the bus, or else until the next boot.
    records.retain(|record| record.is_shown() || record.binding.is_some() || bus.has(record.address));

    for gpu in bus.gpus.iter().filter(|gpu| is_expected(gpu, bus)) {
        if records.iter().all(|record| record.address != gpu.address) {
            if records.len() >= MOST_GPUS {
                records.retain(|record| record.health.presence != Presence::LeftBus);
            }
            let lowest_free = (0..).find(|&number| records.iter().all(|record| record.number != number));
            see(records.push_mut(GpuRecord::new(lowest_free.unwrap_or_default(), gpu.address)), gpu, bus);
        }
    }
    records.sort_by_key(|record| record.number);
}

/// As at the first start.
pub fn number_anew(records: &mut Vec<GpuRecord>) {
    records.retain(GpuRecord::is_shown);
    records.sort_by_key(|record| record.address);
    for (record, number) in records.iter_mut().zip(0..) {
        record.number = number;
    }
}

/// Whether amdgpu has the GPU, or ought to.
fn is_expected(gpu: &BusGpu, bus: &Bus) -> bool {
    match gpu.driver {
        Driver::Amdgpu { .. } => true,
        Driver::Missing { is_for_amdgpu } => is_for_amdgpu && !is_console(gpu, bus),
        Driver::Other(_) => false,
    }
}

/// Beside other GPUs, a CPU's own graphics need not start.
fn is_console(gpu: &BusGpu, bus: &Bus) -> bool {
    let is_integrated = |gpu: &BusGpu| Chip::of(gpu.device_id, None).family == ChipFamily::Apu;
    is_integrated(gpu) && !bus.gpus.iter().all(is_integrated)
}

fn see(record: &mut GpuRecord, gpu: &BusGpu, bus: &Bus) {
    let card = Card::on_bus(gpu);
    if record.card.is_other_than(&card) {
        *record = GpuRecord::new(record.number, record.address);
    }
    record.card.fill_gaps(card);
    record.unsaved.was_on_bus = true;
    let was_probing = record.is_bound() && record.health.phase == Phase::Starting;
    record.health.presence = match gpu.driver {
        Driver::Amdgpu { binding } => {
            if record.binding.replace(binding).is_some_and(|before| before != binding) {
                follow_new_binding(record, gpu);
            } else if !record.is_bound() && gpu.has_render_node {
                record.health.has_recovered();
            }
            Presence::Bound
        }
        Driver::Other(_) => Presence::Released,
        // A probe that fails has had a binding for a moment.
        Driver::Missing { .. } if is_console(gpu, bus) && !record.health.has_answered => Presence::Released,
        Driver::Missing { .. } if was_probing && is_expected(gpu, bus) => {
            record.binding = None;
            Presence::NoDriver
        }
        Driver::Missing { .. } if record.binding.is_some() => Presence::LostDriver,
        Driver::Missing { .. } if is_expected(gpu, bus) => Presence::NoDriver,
        Driver::Missing { .. } => Presence::Released,
    };
}

/// A probe logs its failure while it still has its binding, but by then it has no render node.
fn follow_new_binding(record: &mut GpuRecord, gpu: &BusGpu) {
    const FAILURE: EventKind = EventKind::InitFailed;
    let logged_failure = record.health.standing.remove(&FAILURE).filter(|_| !gpu.has_render_node);
    let is_without_blame = record.health.without_blame.contains(&FAILURE);
    record.driver_restarted();
    if let Some(seen) = logged_failure {
        record.health.standing.insert(FAILURE, seen);
        record.health.without_blame.extend(is_without_blame.then_some(FAILURE));
    }
}

/// Finds cards by their unique id after they were swapped, or the firmware numbered the buses anew.
fn follow_moved_cards(records: &mut Vec<GpuRecord>, bus: &Bus) {
    let mut moved = Vec::new();
    for gpu in &bus.gpus {
        // Virtual functions can share an id.
        let is_unique = bus.gpus.iter().filter(|other| other.unique_id == gpu.unique_id).count() == 1;
        let Some(id) = Card::on_bus(gpu).unique_id.filter(|_| is_unique) else { continue };
        let has_id = |record: &GpuRecord| record.card.unique_id.as_ref() == Some(&id);
        let is_in_place = records.iter().any(|record| has_id(record) && record.address == gpu.address);
        let Some(found) = records.iter_mut().find(|record| !is_in_place && has_id(record)) else { continue };
        let number = found.number;
        let vacated = std::mem::replace(&mut found.address, gpu.address);
        let is_displaced = |record: &GpuRecord| record.address == gpu.address && record.number != number;
        // A record without an id was made for this very card, before the driver had it.
        records.retain(|record| !is_displaced(record) || record.card.unique_id.is_some());
        // Any other takes the vacated address, so that no two share one.
        if let Some(displaced) = records.iter_mut().find(|record| is_displaced(record)) {
            displaced.address = vacated;
            moved.push(displaced.number);
        }
        moved.push(number);
    }
    // The cards that moved share their numbers out in PCI order again, so a swap leaves each slot its number.
    let mut cards: Vec<_> =
        records.iter_mut().filter(|record| moved.contains(&record.number) && bus.has(record.address)).collect();
    cards.sort_by_key(|record| record.address);
    let numbers: BTreeSet<_> = cards.iter().map(|record| record.number).collect();
    for (record, number) in cards.into_iter().zip(numbers) {
        record.number = number;
        record.totals = Default::default();
        record.unsaved = Default::default();
    }
}

/// A share of a GPU has no unique id, and a virtual machine that is stopped and started may get it at another address.
fn follow_moved_guests(records: &mut [GpuRecord], bus: &Bus) {
    for gpu in bus.gpus.iter().filter(|gpu| is_virtual(gpu.device_id) && is_expected(gpu, bus)) {
        if records.iter().any(|record| record.address == gpu.address) {
            continue;
        }
        let is_of_earlier_boot = |record: &&mut GpuRecord| record.binding.is_none() && !bus.has(record.address);
        let mut absent = records.iter_mut().filter(is_of_earlier_boot);
        // It may be another card's share, so only the number carries over.
        if let Some(record) = absent.find(|record| record.card.device_id == gpu.device_id) {
            *record = GpuRecord::new(record.number, gpu.address);
        }
    }
}

/// The indices of a GPU's partitions among all those of the node.
#[derive(Clone, Copy)]
pub struct Indices {
    pub address: PciAddress,
    pub first: u16,
    pub count: u16,
}

/// One for each record. Slurm's prolog and DME count as amd-smi does, over all GPUs and partitions in PCI order.
/// A GPU that is missing keeps its place.
pub fn indices(records: &[GpuRecord], bus: &Bus) -> Vec<Indices> {
    let known = |record: &GpuRecord| {
        let by_kfd = bus.gpus.iter().find(|gpu| gpu.address == record.address && gpu.kfd_nodes > 0);
        let own = record.partitions.filter(|_| record.unsaved.identity.is_some());
        own.or(by_kfd.map(|gpu| gpu.kfd_nodes as u16)).or(record.partitions)
    };
    // A GPU that tells nothing is taken to be split as the others are.
    let usual = records.iter().find_map(known).unwrap_or(1);
    let counts: Vec<_> = records.iter().map(|record| (record.address, known(record).unwrap_or(usual))).collect();
    let before =
        |address| counts.iter().filter(|other| other.0 < address).fold(0, |sum, other| other.1.saturating_add(sum));
    counts.iter().map(|&(address, count)| Indices { address, first: before(address), count }).collect()
}

/// Whether a state with these unique ids is this machine's. `None` while a card that may tell waits for its driver.
pub fn is_own_state(saved_ids: &[Text], is_same_host: bool, bus: &Bus) -> Option<bool> {
    let ids: Vec<_> = bus.gpus.iter().filter_map(|gpu| Card::on_bus(gpu).unique_id).collect();
    let is_waiting = bus.gpus.iter().any(|gpu| matches!(gpu.driver, Driver::Missing { is_for_amdgpu: true }));
    if saved_ids.is_empty() {
        Some(is_same_host)
    } else if ids.iter().any(|id| saved_ids.contains(id)) {
        Some(true)
    } else if !ids.is_empty() && (!is_same_host || ids.len() == bus.gpus.len()) {
        Some(false)
    } else {
        (!is_waiting).then_some(is_same_host)
    }
}

pub fn describe(gpus: &[(u16, PciAddress)]) -> String {
    let each: Vec<_> = gpus.iter().map(|(number, address)| format!("{number} ({address})")).collect();
    if each.is_empty() { "none".into() } else { each.join(", ") }
}
