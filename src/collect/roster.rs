//! The GPUs that this process has seen: their numbers, and the worker that polls each.

use std::{collections::BTreeMap, io, sync::Arc, time::Instant};

use super::{
    Lifetime,
    crew::{Crew, Worker},
    poll::Ticket,
    seat::{GpuPoller, Seat},
    totals::Totals,
    workloads::WorkloadWorkers,
};
use crate::{
    config::{HealthSettings, Settings},
    model::{DeviceChoice, Group, PciAddress, Text},
    source::{
        amdsmi::Library,
        gpu::GpuSource,
        sysfs::{Inventory, Location, Scanner},
    },
};

/// Runs before each poll of the GPUs: the demo moves its values here.
pub type BeforePoll = Box<dyn FnMut() + Send>;

pub struct Roster {
    crew: Crew,
    scanner: Scanner,
    inventory: Option<Arc<Inventory>>,
    choice: DeviceChoice,
    lifetime: Lifetime,
    library: Option<Arc<Library>>,
    before_poll: Option<BeforePoll>,
    workloads: Option<WorkloadWorkers>,
    health: Arc<HealthSettings>,
    /// A GPU's number is its place here. Nothing is removed, so that a GPU that vanishes shows as down.
    addresses: Vec<PciAddress>,
    chosen: BTreeMap<u16, (Arc<Seat>, Worker<GpuPoller>)>,
}

impl Roster {
    pub fn new(
        crew: &Crew,
        settings: &Settings,
        lifetime: Lifetime,
        library: Option<Arc<Library>>,
        before_poll: Option<BeforePoll>,
    ) -> io::Result<Self> {
        let workloads = settings
            .groups
            .has(Group::Workload)
            .then(|| WorkloadWorkers::hire(crew, settings, lifetime))
            .transpose()?;
        let health = Arc::new(settings.health.clone());
        let (scanner, choice) = (Scanner::new(&settings.path.rootfs), settings.devices.clone());
        let (inventory, addresses, chosen) = Default::default();
        Ok(Self {
            crew: crew.clone(),
            scanner,
            inventory,
            choice,
            lifetime,
            library,
            before_poll,
            workloads,
            health,
            addresses,
            chosen,
        })
    }

    pub fn poll(&mut self, ticket: &Ticket) {
        if let Some(before_poll) = &mut self.before_poll {
            before_poll();
        }
        let started = Instant::now();
        let inventory = self.scanner.scan_within(ticket.poll.deadline.saturating_duration_since(started) / 3);
        if self.inventory.as_ref().is_none_or(|known| !Arc::ptr_eq(known, &inventory)) {
            self.adopt(&inventory);
        }
        let seats = self.chosen.values().map(|(seat, _)| seat.clone()).collect();
        ticket.post_seats(seats, self.why_no_gpus(&inventory), started.elapsed());

        for (seat, worker) in self.chosen.values() {
            let location = inventory.locations.iter().find(|location| location.address == seat.address);
            seat.set_vanished(location.is_none() && self.scanner.has_lost(seat.address));
            if let Some(location) = location {
                let (seat, location) = (seat.clone(), location.clone());
                worker.submit(ticket, move |poller, ticket| poller.poll(&seat, &location, ticket));
            }
        }
        if let Some(workloads) =
            self.workloads.as_mut().filter(|_| ticket.poll.groups.has(Group::Workload) && !self.chosen.is_empty())
        {
            workloads.poll(
                &inventory,
                &self.addresses,
                self.chosen.values().map(|(seat, _)| seat.address).collect(),
                ticket,
            );
        }
    }

    fn adopt(&mut self, inventory: &Arc<Inventory>) {
        let previous = self.inventory.replace(inventory.clone());
        if let Some(library) = self.library.as_ref().filter(|_| previous.is_some()) {
            library.restart_soon();
        }
        let seen_before = self.addresses.len();
        for location in &inventory.locations {
            if !self.addresses.contains(&location.address) {
                self.enrol(location);
            }
        }
        let is_news = previous.is_none() || self.addresses.len() > seen_before;
        if !is_news {
            return;
        }
        match &inventory.why_no_gpus {
            Some(why) => tracing::info!("no GPU metrics: {why}"),
            None => {
                tracing::info!(found = self.addresses.len(), chosen = self.chosen.len(), "found GPUs");
                if let Some(missing) = self.choice.unmatched(&self.addresses) {
                    tracing::warn!("--devices names {missing}, but there is no such GPU; {}", self.describe());
                }
            }
        }
    }

    fn enrol(&mut self, location: &Arc<Location>) {
        let (number, address) = (self.addresses.len() as u16, location.address);
        self.addresses.push(address);
        if !self.choice.includes(number, address) {
            return;
        }
        let source = GpuSource::new(location.clone(), self.library.clone());
        let totals = (self.lifetime == Lifetime::Server).then(Totals::default);
        match self.crew.hire(GpuPoller { source, totals }) {
            Ok(worker) => {
                let seat = Seat::new(number, address, self.health.clone());
                self.chosen.insert(number, (Arc::new(seat), worker));
            }
            Err(error) => tracing::error!(gpu = %address, "cannot start this GPU's thread: {error}"),
        }
    }

    fn why_no_gpus(&self, inventory: &Inventory) -> Option<Text> {
        let none_chosen = || format!("--devices chooses no GPU; {}", self.describe()).into();
        self.chosen.is_empty().then(|| inventory.why_no_gpus.clone().unwrap_or_else(none_chosen))
    }

    fn describe(&self) -> String {
        let gpus: Vec<_> = self.addresses.iter().enumerate().map(|(number, at)| format!("{number} ({at})")).collect();
        format!("this machine has {}", gpus.join(", "))
    }
}
