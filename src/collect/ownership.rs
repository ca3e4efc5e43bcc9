//! Joining what schedulers have handed out and what processes use into each GPU's workloads.

use std::{cmp::Reverse, collections::HashMap};

use crate::{
    model::{Allocation, DeviceName, Gpu, JobDetails, Owner, Position, Slot, Usage, Use, Workload, Workloads},
    source::{sysfs::Inventory, workload::Slots},
};

pub struct Claims<'a> {
    pub inventory: &'a Inventory,
    pub slots: &'a Slots,
    pub allocations: &'a [Allocation],
    pub uses: &'a [Use],
}

impl Claims<'_> {
    /// Past `limit`, those that use the least are left out, and last of all those that a scheduler named.
    pub fn assign(&self, gpus: &mut [Gpu], limit: usize) {
        let mut found: Vec<(usize, Workload, bool)> = Vec::new();
        for Use { slot, owner, job, usage } in self.uses {
            if let Some((gpu, partition)) = locate(gpus, *slot) {
                found.push((
                    gpu,
                    Workload { partition, owner: owner.clone(), job: job.clone(), usage: usage.clone() },
                    false,
                ));
            }
        }
        for Allocation { device, owner, job } in self.allocations {
            let Some((gpu, partition)) = self.slot_of(*device, gpus).and_then(|slot| locate(gpus, slot)) else {
                continue;
            };
            let is_same = |(other, used, _): &&mut (usize, Workload, bool)| {
                *other == gpu && used.partition == partition && covers(owner, &used.owner)
            };
            if found.iter_mut().filter(is_same).map(|(.., allocated)| *allocated = true).count() == 0 {
                found.push((
                    gpu,
                    Workload { partition, owner: owner.clone(), job: job.clone(), usage: Usage::default() },
                    true,
                ));
            }
        }
        let details: HashMap<_, _> =
            self.allocations.iter().filter_map(|each| Some((each.owner.job_id.as_ref()?, &each.job))).collect();
        if found.len() > limit {
            found.sort_by_key(|(_, workload, allocated)| Reverse((*allocated, workload.usage.vram_bytes)));
        }

        gpus.iter_mut().for_each(|gpu| gpu.workloads = Some(Workloads::default()));
        for (rank, (gpu, mut workload, _)) in found.into_iter().enumerate() {
            if let Some(&of_prolog) = workload.owner.job_id.as_ref().and_then(|id| details.get(id)) {
                workload.job = JobDetails { user: of_prolog.user.clone().or(workload.job.user), ..of_prolog.clone() };
            }
            let workloads = gpus[gpu].workloads.get_or_insert_default();
            if rank < limit { workloads.listed.push(workload) } else { workloads.omitted += 1 }
        }
    }

    fn slot_of(&self, device: DeviceName, gpus: &[Gpu]) -> Option<Slot> {
        match device {
            DeviceName::Address(address) => Some((address, Some(0))),
            DeviceName::PlatformDevice(number) => self.slots.by_platform_device.get(&number).copied(),
            DeviceName::RenderMinor(minor) => self.slots.by_render_minor.get(&minor).copied(),
            DeviceName::Index(index) => {
                let count = |gpu: &Gpu| Some(gpu.identity.as_ref()?.partitions.len());
                let mut all = self.inventory.sites.iter().flat_map(|site| {
                    let own = gpus.iter().find(|gpu| gpu.address == site.address).and_then(count);
                    // A GPU that is neither chosen nor shown by KFD is taken to be split as the others are.
                    let known = own
                        .or(Some(site.kfd_nodes.len()).filter(|&nodes| nodes > 0))
                        .or_else(|| gpus.iter().find_map(count));
                    (0..known.unwrap_or(1).max(1) as u16).map(|number| (site.address, Some(number)))
                });
                all.nth(index)
            }
        }
    }
}

/// The GPU's place among `gpus`, and its partition if it is split. `None` if there is no such partition.
fn locate(gpus: &[Gpu], (address, number): Slot) -> Option<(usize, Option<Position>)> {
    let index = gpus.iter().position(|gpu| gpu.address == address)?;
    let partitions = gpus[index].identity.as_ref().map_or(&[][..], |identity| &identity.partitions);
    let position =
        partitions.iter().map(|partition| partition.position).find(|position| Some(position.index) == number);
    let exists = position.is_some() || number.is_none() || partitions.is_empty() && number == Some(0);
    exists.then_some((index, position))
}

/// Whether a process of `user` belongs to the pod or job that is `holder`.
fn covers(holder: &Owner, user: &Owner) -> bool {
    holder.pod.is_some() && holder.pod == user.pod || holder.job_id.is_some() && holder.job_id == user.job_id
}
