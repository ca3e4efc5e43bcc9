//! One GPU across polls: what stays known of it, and the thread's work that reads it.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, Mutex},
    time::Instant,
};

use super::{
    health::Health,
    lock,
    poll::{GpuReport, Poll, Ticket},
    totals::Totals,
};
use crate::{
    config::HealthSettings,
    model::{Backend, Check, Gpu, GpuReading, Group, Identity, PciAddress},
    source::{amdsmi::LibraryUse, gpu::GpuSource, sysfs::Location},
};

/// What stays known of a GPU while it does not answer.
pub struct Seat {
    pub number: u16,
    pub address: PciAddress,
    health_settings: Arc<HealthSettings>,
    known: Mutex<Known>,
}

#[derive(Default)]
struct Known {
    identity: Option<Arc<Identity>>,
    backend: Backend,
    down: bool,
    health: Health,
    /// As last logged.
    failing: Vec<Check>,
}

pub struct GpuPoller {
    pub source: GpuSource,
    pub totals: Option<Totals>,
}

impl GpuPoller {
    pub fn poll(&mut self, seat: &Seat, location: &Arc<Location>, ticket: &Ticket) {
        let started = Instant::now();
        lock(&seat.known).health.begin_poll(started);
        // A panic is no fault of the GPU's.
        let read = catch_unwind(AssertUnwindSafe(|| self.read(seat, location, &ticket.poll))).unwrap_or_default();
        let judged = read.as_ref().map(|(reading, _)| reading).filter(|_| ticket.poll.groups.has(Group::Health));
        lock(&seat.known).health.end_poll(judged, &seat.health_settings, Instant::now());
        if let Some((reading, library)) = read {
            ticket
                .post_gpu(seat.number, GpuReport { reading: Arc::new(reading), library, duration: started.elapsed() });
        }
    }

    fn read(&mut self, seat: &Seat, location: &Arc<Location>, poll: &Poll) -> Option<(GpuReading, LibraryUse)> {
        let presence = self.source.visit(location)?;
        lock(&seat.known).identity = Some(presence.identity.clone());

        let halfway = poll.started + (poll.deadline - poll.started) / 2;
        let (mut reading, library) = self.source.read(&presence, poll.groups.to_read(), halfway);
        if let Some(totals) = &mut self.totals {
            totals.update(&mut reading, Instant::now());
        }
        if let Some(backend) = reading.backend {
            lock(&seat.known).backend = backend;
        }
        Some((reading, library))
    }
}

impl Seat {
    pub fn new(number: u16, address: PciAddress, health_settings: Arc<HealthSettings>) -> Self {
        Self { number, address, health_settings, known: Mutex::default() }
    }

    pub fn set_vanished(&self, vanished: bool) {
        lock(&self.known).health.vanished = vanished;
    }

    pub fn report(&self, reading: Option<Arc<GpuReading>>, with_health: bool) -> Gpu {
        let Self { number, address, .. } = *self;
        let mut known = lock(&self.known);
        let problems = with_health.then(|| known.health.problems(&self.health_settings, Instant::now())).flatten();
        if let Some(problems) =
            problems.as_ref().filter(|problems| !problems.iter().map(|(check, _)| check).eq(&known.failing))
        {
            known.failing = problems.iter().map(|&(check, _)| check).collect();
            match Vec::from_iter(problems.iter().map(|(_, seen)| seen.as_str())).join("; ") {
                seen if seen.is_empty() => tracing::info!(device = number, gpu = %address, "the GPU is healthy again"),
                seen => tracing::warn!(device = number, gpu = %address, "the GPU is unhealthy: {seen}"),
            }
        }
        let (identity, backend) = (known.identity.clone(), known.backend);
        let gpu = Gpu { number, address, identity, backend, reading, counters: None, workloads: None, problems };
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
