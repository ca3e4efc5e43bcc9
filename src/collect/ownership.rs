//! Joining what schedulers have handed out and what processes use into each GPU's workloads.

use std::{
    cmp::Reverse,
    collections::HashMap,
    sync::{Arc, Once},
};

use crate::{
    model::{
        Allocation, DeviceName, Gpu, JobDetails, Owner, PciAddress, Position, Slot, Text, Usage, Use, Workload,
        Workloads,
    },
    source::{sysfs::Inventory, workload::Slots},
};

/// What it takes to find the GPU that a scheduler or the kernel means.
pub struct Topology {
    pub inventory: Arc<Inventory>,
    pub slots: Slots,
    /// In PCI order. A GPU that has vanished keeps its place, as it does with the scheduler.
    pub addresses: Vec<PciAddress>,
    pub limit: usize,
    pub said_unmatched: Once,
}

impl Topology {
    /// Past the limit, those that use the least are left out, and pods and jobs last of all.
    pub fn assign(&self, gpus: &mut [Gpu], allocations: &[Allocation], uses: &[Use]) {
        let mut found: Vec<(usize, Workload)> = Vec::new();
        for Use { slot, owner, job, usage } in uses {
            if let Some((gpu, partition)) = locate(gpus, *slot) {
                found.push((gpu, Workload { partition, owner: owner.clone(), job: job.clone(), usage: usage.clone() }));
            }
        }
        for Allocation { device, owner, job } in allocations {
            let slot = self.slot_of(*device, gpus);
            if let (None, Some(job)) = (slot, &owner.job_id) {
                self.said_unmatched.call_once(
                    || tracing::warn!(%job, ?device, "a prolog file names a GPU that this node lacks; see gres.conf"),
                );
            }
            let Some((gpu, partition)) = slot.and_then(|slot| locate(gpus, slot)) else { continue };
            if !found
                .iter()
                .any(|(other, used)| *other == gpu && used.partition == partition && covers(owner, &used.owner))
            {
                found.push((
                    gpu,
                    Workload { partition, owner: owner.clone(), job: job.clone(), usage: Usage::default() },
                ));
            }
        }
        if found.len() > self.limit {
            let is_scheduled = |owner: &Owner| owner.pod.is_some() || owner.job_id.is_some();
            // One that only holds a GPU has no figure, and comes before all that have.
            found.sort_by_key(|(_, each)| {
                Reverse((is_scheduled(&each.owner), each.usage.vram_bytes.unwrap_or(u64::MAX)))
            });
        }
        let details = details_by_job(allocations, uses);
        gpus.iter_mut().for_each(|gpu| gpu.workloads = Some(Workloads::default()));
        for (rank, (gpu, mut workload)) in found.into_iter().enumerate() {
            workload.job = workload.owner.job_id.as_ref().and_then(|id| details.get(id)).cloned().unwrap_or_default();
            let workloads = gpus[gpu].workloads.get_or_insert_default();
            if rank < self.limit { workloads.listed.push(workload) } else { workloads.omitted += 1 }
        }
    }

    fn slot_of(&self, device: DeviceName, gpus: &[Gpu]) -> Option<Slot> {
        match device {
            DeviceName::Address(address) => Some((address, 0)),
            DeviceName::PlatformDevice(number) => self.slots.by_platform_device.get(&number).copied(),
            DeviceName::RenderMinor(minor) => self.slots.by_render_minor.get(&minor).copied(),
            DeviceName::Index(index) => {
                let count = |gpu: &Gpu| Some(gpu.identity.as_ref()?.partitions.len());
                let mut all = self.addresses.iter().flat_map(|&address| {
                    let own = gpus.iter().find(|gpu| gpu.address == address).and_then(count);
                    let location = self.inventory.locations.iter().find(|location| location.address == address);
                    let by_kfd = location.map(|location| location.kfd_nodes.len()).filter(|&nodes| nodes > 0);
                    // A GPU that is neither chosen nor shown by KFD is taken to be split as the others are.
                    let partitions = own.or(by_kfd).or_else(|| gpus.iter().find_map(count)).unwrap_or(1).max(1);
                    (0..partitions as u16).map(move |number| (address, number))
                });
                all.nth(index)
            }
        }
    }
}

/// One answer for all of a job's series: the prolog's, or else its processes', of which some may be root's.
fn details_by_job<'a>(allocations: &'a [Allocation], uses: &'a [Use]) -> HashMap<&'a Text, JobDetails> {
    let mut details: HashMap<_, JobDetails> = HashMap::new();
    for (owner, job) in
        allocations.iter().map(|each| (&each.owner, &each.job)).chain(uses.iter().map(|each| (&each.owner, &each.job)))
    {
        let Some(id) = &owner.job_id else { continue };
        let known = details.entry(id).or_insert_with(|| job.clone());
        if job.user.is_some() && matches!(known.user.as_deref(), None | Some("root" | "0")) {
            known.user = job.user.clone();
        }
    }
    details
}

/// The GPU's place among `gpus`, and its partition if it is split. `None` if there is no such partition.
fn locate(gpus: &[Gpu], (address, number): Slot) -> Option<(usize, Option<Position>)> {
    let index = gpus.iter().position(|gpu| gpu.address == address)?;
    let partitions = gpus[index].identity.as_ref().map_or(&[][..], |identity| &identity.partitions);
    let position = partitions.iter().map(|partition| partition.position).find(|position| position.index == number);
    let exists = position.is_some() || partitions.is_empty() && number == 0;
    exists.then_some((index, position))
}

/// Whether a process of `user` belongs to the pod or job that is `holder`.
fn covers(holder: &Owner, user: &Owner) -> bool {
    holder.pod.is_some() && holder.pod == user.pod || holder.job_id.is_some() && holder.job_id == user.job_id
}
