//! Joining what schedulers have handed out and what processes use into each GPU's workloads.

use std::{cmp::Reverse, collections::HashMap, sync::Arc};

use super::devices::Indices;
use crate::model::{
    Allocation, DeviceName, Fault, Findings, Identity, JobDetails, Owner, PciAddress, Position, Slot, Slots, Text,
    Usage, Use, Workload, Workloads,
};

/// What it takes to find the GPU that a scheduler or the kernel means.
pub struct Topology<'a> {
    pub slots: &'a Slots,
    pub indices: Vec<Indices>,
}

/// A GPU that is to be given its workloads.
pub struct Assignee {
    pub address: PciAddress,
    pub identity: Option<Arc<Identity>>,
    pub workloads: Workloads,
}

impl Topology<'_> {
    /// Past the limit, those that use the least are left out, and pods and jobs last of all.
    pub fn assign(
        &self,
        gpus: &mut [Assignee],
        allocations: &[Allocation],
        findings: &Findings,
        limit: usize,
    ) -> Vec<Fault> {
        let mut faults = Vec::new();
        let mut found = Vec::<(usize, Workload)>::new();
        let mut ended = Vec::new();
        for Use { slot, owner, job, usage, pids } in findings.items().cloned() {
            let Some((gpu, partition)) = locate(gpus, slot) else { continue };
            let list = if pids.is_empty() { &mut ended } else { &mut found };
            list.push((gpu, Workload { partition, owner, job, usage, pids, is_allocated: false, given_at: None }));
        }
        for &Allocation { ref device, ref owner, ref job, given_at } in allocations {
            let Some(slot) = self.slot_of(device) else {
                faults.push(unplaced(device, owner));
                continue;
            };
            let Some((gpu, partition)) = locate(gpus, slot) else { continue };
            let partition = partition.filter(|_| !matches!(device, DeviceName::Gpu(_)));
            let is_its_own = |(other, used): &&mut (usize, Workload)| {
                *other == gpu && (partition.is_none() || used.partition == partition) && covers(owner, &used.owner)
            };
            let mut is_in_use = false;
            for (_, used) in found.iter_mut().filter(is_its_own) {
                used.is_allocated = true;
                used.given_at = given_at;
                is_in_use = true;
            }
            if !is_in_use {
                let owner = owner.clone();
                let job = job.clone();
                let usage = Usage::default();
                found.push((
                    gpu,
                    Workload { partition, owner, job, usage, pids: Vec::new(), is_allocated: true, given_at },
                ));
            }
        }
        if found.len() > limit {
            // An owner that holds a GPU and runs nothing has no memory figure, and ranks first.
            found.sort_by_key(|(_, each)| {
                Reverse((each.owner.is_scheduled(), each.usage.vram_bytes.unwrap_or(u64::MAX)))
            });
        }
        let details = details_by_job(findings);
        let present = found.len();
        for (rank, (gpu, mut workload)) in found.into_iter().chain(ended).enumerate() {
            workload.job = workload.owner.job_id.as_ref().and_then(|id| details.get(id)).cloned().unwrap_or_default();
            let workloads = &mut gpus[gpu].workloads;
            match (rank < present, rank < limit) {
                (true, true) => workloads.listed.push(workload),
                (true, false) => workloads.omitted += 1,
                (false, true) => workloads.ended.push(workload),
                (false, false) => {}
            }
        }
        faults
    }

    /// Whether the GPU has that partition now.
    pub fn has(&self, (address, partition): Slot) -> bool {
        self.indices.iter().any(|gpu| gpu.address == address && partition < gpu.count)
    }

    /// `None` if the node lacks that GPU.
    pub fn slot_of(&self, device: &DeviceName) -> Option<Slot> {
        let slot = match *device {
            DeviceName::Slot(address, partition) => Some((address, partition)),
            DeviceName::Address(address) => Some((address, 0)),
            DeviceName::PlatformDevice(number) => self.slots.by_platform_device.get(&number).copied(),
            DeviceName::RenderMinor(minor) => self.slots.by_render_minor.get(&minor).copied(),
            DeviceName::Index(index) => self.indices.iter().find_map(|gpu| {
                let partition = u16::try_from(index).ok()?.checked_sub(gpu.first)?;
                (partition < gpu.count).then_some((gpu.address, partition))
            }),
            DeviceName::Gpu(number) => self.indices.get(number).map(|gpu| (gpu.address, 0)),
            DeviceName::Unknown(_) => None,
        };
        slot.filter(|(address, _)| self.indices.iter().any(|gpu| gpu.address == *address))
    }
}

fn unplaced(device: &DeviceName, owner: &Owner) -> Fault {
    let subject = format!("cannot show who holds {device}");
    match &owner.job_id {
        Some(job) => Fault::new(subject, format!("a prolog file gives it to job {job}, but this node lacks it"))
            .remedy("compare gres.conf with `amd-exporter list`"),
        None => Fault::new(subject, "the kubelet gives it to a pod, but it names no GPU that amdgpu has here"),
    }
}

/// All of a job's series get the same details: the prolog's, or else those of a process that is not root's.
fn details_by_job(findings: &Findings) -> HashMap<&Text, JobDetails> {
    let allocations = findings.items::<Allocation>();
    let uses = findings.items::<Use>();
    let mut details: HashMap<_, JobDetails> = HashMap::new();
    for (owner, job) in
        allocations.map(|each| (&each.owner, &each.job)).chain(uses.map(|each| (&each.owner, &each.job)))
    {
        let Some(id) = &owner.job_id else { continue };
        details.entry(id).or_default().fill_gaps(job);
    }
    details
}

/// The GPU's place among `gpus`, and its partition if it is split. `None` if there is no such partition.
fn locate(gpus: &[Assignee], (address, number): Slot) -> Option<(usize, Option<Position>)> {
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
