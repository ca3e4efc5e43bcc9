//! The two sources that find out who uses the GPUs. Either may hang, and costs only its own part.

use std::{
    io,
    sync::{Arc, Once},
    time::{Duration, Instant},
};

use super::{
    Lifetime,
    crew::{Crew, Worker},
    ownership::Topology,
    poll::Ticket,
};
use crate::{
    config::{PathChoice, Settings},
    model::PciAddress,
    source::{
        sysfs::Inventory,
        workload::{Processes, Slots, kubelet::Kubelet, prolog::Prolog},
    },
};

/// A kubelet that hangs holds up each scrape for this long.
const KUBELET_LIMIT: Duration = Duration::from_secs(1);

pub struct WorkloadWorkers {
    processes: Option<Worker<Processes>>,
    schedulers: Worker<(Prolog, Option<Kubelet>)>,
    limit: usize,
    topology: Option<Arc<Topology>>,
}

impl WorkloadWorkers {
    pub fn hire(crew: &Crew, settings: &Settings, lifetime: Lifetime) -> io::Result<Self> {
        let (root, workloads) = (&settings.path.rootfs, &settings.workload);
        let processes =
            workloads.processes.then(|| Processes::new(root, workloads.clone(), lifetime == Lifetime::Server));
        let kubelet = match &workloads.kubelet_socket {
            PathChoice::Off => None,
            PathChoice::Default => Some(Kubelet::new(None, root)),
            PathChoice::Given(path) => Some(Kubelet::new(Some(path), root)),
        };
        let schedulers = (Prolog::new(root), kubelet);
        Ok(Self {
            processes: processes.map(|processes| crew.hire(processes)).transpose()?,
            schedulers: crew.hire(schedulers)?,
            limit: workloads.limit,
            topology: None,
        })
    }

    /// `ever_seen` are the addresses of all GPUs, chosen or not.
    pub fn poll(
        &mut self,
        inventory: &Arc<Inventory>,
        ever_seen: &[PciAddress],
        chosen: Vec<PciAddress>,
        ticket: &Ticket,
    ) {
        self.topology.take_if(|known| !Arc::ptr_eq(&known.inventory, inventory));
        let topology = self.topology.get_or_insert_with(|| {
            let (mut addresses, slots) = (ever_seen.to_vec(), Slots::new(inventory));
            addresses.sort_unstable();
            Arc::new(Topology {
                inventory: inventory.clone(),
                slots,
                addresses,
                limit: self.limit,
                said_unmatched: Once::new(),
            })
        });
        let topology = topology.clone();
        ticket.post_topology(topology.clone());

        if let Some(worker) = &self.processes {
            ticket.await_source("processes");
            worker.submit(ticket, move |processes, ticket| {
                let started = Instant::now();
                let (uses, up) = processes.read(&topology.inventory, &topology.slots, &chosen);
                ticket.post_uses(uses);
                ticket.post_source("processes", up, started);
            });
        }
        self.schedulers.submit(ticket, |(prolog, kubelet), ticket| {
            let (started, deadline) = (Instant::now(), ticket.poll.deadline);
            if let Some((allocations, up)) = prolog.read() {
                ticket.post_allocations(allocations);
                ticket.post_source("slurm_prolog", up, started);
            }
            if let Some(kubelet) = kubelet
                && kubelet.is_expected()
            {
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
