//! The GPUs that this process has seen: their numbers, and the worker that polls each.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
    time::Instant,
};

use super::{
    Lifetime, lock,
    poll::{GpuReport, Ticket},
    totals::Totals,
    worker::Worker,
};
use crate::{
    config::{DeviceChoice, Settings},
    model::{Backend, Gpu, GpuReading, Identity, PciAddress, Text},
    source::{
        amdsmi::Library,
        gpu::GpuSource,
        sysfs::{Inventory, Scanner, Site},
    },
};

/// Runs before each poll of the GPUs: the demo moves its values here.
pub type BeforePoll = Box<dyn FnMut() + Send>;

pub struct Roster {
    scanner: Scanner,
    inventory: Option<Arc<Inventory>>,
    choice: DeviceChoice,
    lifetime: Lifetime,
    library: Option<Arc<Library>>,
    before_poll: Option<BeforePoll>,
    /// A GPU's number is its place here. Nothing is removed, so that a GPU that vanishes shows as down.
    addresses: Vec<PciAddress>,
    chosen: BTreeMap<u16, (Arc<Seat>, Worker<GpuPoller>)>,
}

/// What stays known of a GPU while it does not answer.
pub struct Seat {
    pub number: u16,
    address: PciAddress,
    known: Mutex<Known>,
}

#[derive(Default)]
struct Known {
    identity: Option<Arc<Identity>>,
    backend: Backend,
    down: bool,
}

struct GpuPoller {
    source: GpuSource,
    totals: Option<Totals>,
}

impl Roster {
    pub fn new(
        settings: &Settings,
        lifetime: Lifetime,
        library: Option<Arc<Library>>,
        before_poll: Option<BeforePoll>,
    ) -> Self {
        let (scanner, choice) = (Scanner::new(&settings.root), settings.devices.clone());
        let (inventory, addresses, chosen) = Default::default();
        Self { scanner, inventory, choice, lifetime, library, before_poll, addresses, chosen }
    }

    pub fn poll(&mut self, ticket: &Ticket) {
        if let Some(before_poll) = &mut self.before_poll {
            before_poll();
        }
        let started = Instant::now();
        let inventory = self.scanner.scan();
        if self.inventory.as_ref().is_none_or(|known| !Arc::ptr_eq(known, &inventory)) {
            self.adopt(&inventory);
        }
        let seats = self.chosen.values().map(|(seat, _)| seat.clone()).collect();
        ticket.post_seats(seats, self.why_no_gpus(&inventory), started.elapsed());

        for (seat, worker) in self.chosen.values() {
            if let Some(site) = inventory.sites.iter().find(|site| site.address == seat.address) {
                let (seat, site, ticket) = (seat.clone(), site.clone(), ticket.clone());
                worker.submit(ticket.poll.deadline, move |poller| poller.poll(&seat, &site, &ticket));
            }
        }
    }

    fn adopt(&mut self, inventory: &Arc<Inventory>) {
        let previous = self.inventory.replace(inventory.clone());
        if let Some(library) = self.library.as_ref().filter(|_| previous.is_some()) {
            library.restart_soon();
        }
        let seen_before = self.addresses.len();
        for site in &inventory.sites {
            if !self.addresses.contains(&site.address) {
                self.enrol(site);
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

    fn enrol(&mut self, site: &Arc<Site>) {
        let (number, address) = (self.addresses.len() as u16, site.address);
        self.addresses.push(address);
        if !self.choice.includes(number, address) {
            return;
        }
        let source = GpuSource::new(site.clone(), self.library.clone());
        let totals = (self.lifetime == Lifetime::Server).then(Totals::default);
        match Worker::spawn(format!("gpu{number}"), GpuPoller { source, totals }) {
            Ok(worker) => {
                self.chosen.insert(number, (Arc::new(Seat { number, address, known: Mutex::default() }), worker));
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

impl GpuPoller {
    fn poll(&mut self, seat: &Seat, site: &Arc<Site>, ticket: &Ticket) {
        let (poll, started) = (&ticket.poll, Instant::now());
        let Some(presence) = self.source.visit(site) else { return };
        lock(&seat.known).identity = Some(presence.identity.clone());

        let halfway = poll.started + (poll.deadline - poll.started) / 2;
        let (mut reading, library) = self.source.read(&presence, poll.groups, halfway);
        if let Some(totals) = &mut self.totals {
            totals.update(&mut reading, Instant::now());
        }
        if let Some(backend) = reading.backend {
            lock(&seat.known).backend = backend;
        }
        ticket.post_gpu(seat.number, GpuReport { reading: Arc::new(reading), library, duration: started.elapsed() });
    }
}

impl Seat {
    pub fn report(&self, reading: Option<Arc<GpuReading>>) -> Gpu {
        let Self { number, address, .. } = *self;
        let mut known = lock(&self.known);
        let gpu =
            Gpu { number, address, identity: known.identity.clone(), backend: known.backend, reading, counters: None };
        match (std::mem::replace(&mut known.down, !gpu.is_up()), known.down) {
            (false, true) => {
                tracing::warn!(device = number, gpu = %address, "the GPU missed its deadline, gives only errors or has vanished")
            }
            (true, false) => tracing::info!(device = number, gpu = %address, "the GPU answers again"),
            _ => {}
        }
        gpu
    }
}
