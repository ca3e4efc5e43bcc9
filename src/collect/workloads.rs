//! The threads that find out who uses the GPUs. Either may hang, and costs only its own part.

use std::{
    io,
    sync::Arc,
    time::{Duration, Instant},
};

use super::{Lifetime, poll::Ticket, worker::Worker};
use crate::{
    config::Settings,
    model::PciAddress,
    source::{
        sysfs::Inventory,
        workload::{Processes, Slots, kubelet::Kubelet, prolog::Prolog},
    },
};

/// A kubelet that hangs holds up each scrape for this long.
const KUBELET_LIMIT: Duration = Duration::from_secs(1);

pub struct WorkloadWorkers {
    processes: Worker<Processes>,
    schedulers: Worker<(Prolog, Kubelet)>,
    limit: usize,
    topology: Option<(Arc<Inventory>, Arc<Slots>)>,
}

impl WorkloadWorkers {
    pub fn spawn(settings: &Settings, lifetime: Lifetime) -> io::Result<Self> {
        let Settings { root, workloads, .. } = settings;
        let processes = Processes::new(root, workloads.processes, lifetime == Lifetime::Server);
        let schedulers = (Prolog::new(root), Kubelet::new(workloads.kubelet_socket.as_deref(), root));
        Ok(Self {
            processes: Worker::spawn("processes".into(), processes)?,
            schedulers: Worker::spawn("schedulers".into(), schedulers)?,
            limit: workloads.limit,
            topology: None,
        })
    }

    pub fn poll(&mut self, inventory: &Arc<Inventory>, chosen: Vec<PciAddress>, ticket: &Ticket) {
        self.topology.take_if(|(known, _)| !Arc::ptr_eq(known, inventory));
        let (inventory, slots) =
            self.topology.get_or_insert_with(|| (inventory.clone(), Slots::new(inventory).into())).clone();
        ticket.post_topology(inventory.clone(), slots.clone(), self.limit);

        let (deadline, of_processes, of_schedulers) = (ticket.poll.deadline, ticket.clone(), ticket.clone());
        ticket.await_source("processes");
        self.processes.submit(deadline, move |processes| {
            let (ticket, started) = (of_processes, Instant::now());
            let (uses, up) = processes.read(&inventory, &slots, &chosen);
            ticket.post_uses(uses);
            ticket.post_source("processes", up, started);
        });
        self.schedulers.submit(deadline, move |(prolog, kubelet)| {
            let (ticket, started) = (of_schedulers, Instant::now());
            if let Some((allocations, up)) = prolog.read() {
                ticket.post_allocations(allocations);
                ticket.post_source("slurm_prolog", up, started);
            }
            if kubelet.is_expected() {
                ticket.await_source("kubelet");
                let started = Instant::now();
                let allocations =
                    kubelet.read(started + KUBELET_LIMIT.min(deadline.saturating_duration_since(started) * 3 / 4));
                let up = allocations.is_some();
                ticket.post_allocations(allocations.unwrap_or_default());
                ticket.post_source("kubelet", up, started);
            }
        });
    }
}
