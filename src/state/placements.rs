//! Which GPUs each job has. Its prolog's file gives Slurm's numbers, and three witnesses say what those stand for:
//! gres.conf, the GPUs on which earlier jobs ran, and the job's own processes. Without any, they count in PCI order.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::ownership::Topology;
use crate::model::{Allocation, DeviceName, Fault, Findings, GresOrder, PciAddress, Silent, Slot, Text, Use};

/// A process that only opens a GPU takes less of its memory.
const LEAST_BYTES_OF_WORK: u64 = 64 << 20;
/// One user's program may stray to the same GPU in each job, so that user alone needs more.
const AGREEING_USERS: usize = 2;
const AGREEING_JOBS: usize = 3;
const REMEDY: &str = "let the prolog find gres.conf, so that idle jobs are charged rightly too; \
                      or keep jobs on their own GPUs with ConstrainDevices=yes";

/// What is known of the jobs' GPUs. A reboot clears it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Placements {
    /// By job id.
    jobs: BTreeMap<Text, Placement>,
    /// By Slurm's number.
    votes: BTreeMap<usize, Votes>,
    /// How many partitions each GPU had when the votes were cast.
    layout: Vec<(PciAddress, u16)>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Placement {
    /// What the file says, by which a new one is noticed.
    given: Text,
    /// What that meant when the job began. A later change of another GPU's partitions does not move it.
    named: Vec<Slot>,
    /// Where its processes run, if that outweighs the file.
    seen: Vec<Slot>,
    has_run: bool,
}

/// The latest jobs that were given one number, and all ran on one GPU.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Votes {
    slot: Slot,
    users: Vec<Option<Text>>,
}

impl Placements {
    /// Returns all allocations, those of jobs by their slots. `is_settled` says that every GPU's partitions are known.
    pub fn place(
        &mut self,
        found: &Findings,
        topology: &Topology,
        silent: Silent,
        is_settled: bool,
    ) -> (Vec<Allocation>, Vec<Fault>) {
        let layout: Vec<_> = topology.indices.iter().map(|gpu| (gpu.address, gpu.count)).collect();
        if layout != self.layout {
            self.votes.clear();
            self.layout = layout;
        }
        let mut allocations = Vec::new();
        let mut by_job = BTreeMap::<&Text, Vec<&Allocation>>::new();
        for allocation in found.items::<Allocation>() {
            match &allocation.owner.job_id {
                Some(id) => by_job.entry(id).or_default().push(allocation),
                None => allocations.push(allocation.clone()),
            }
        }
        self.jobs.retain(|id, _| silent.prolog || by_job.contains_key(id));

        let mut faults = Vec::new();
        let gres = found.all::<GresOrder>().next().map(|order| slots_of_gres(order, topology));
        let gres = gres.transpose().unwrap_or_else(|fault| {
            faults.push(fault);
            None
        });
        let mut placed = Vec::new();
        for (id, mut given) in by_job {
            given.sort_by_key(|allocation| &allocation.device);
            let Some(mut placement) = self.named(id, &given, gres.as_deref(), topology) else {
                // The GPU that the node lacks gets its fault later.
                allocations.extend(given.into_iter().cloned());
                continue;
            };
            let used = slots_used_by(id, found);
            if !used.is_empty() && !placement.has_run {
                placement.has_run = true;
                self.vote(&given, &used);
            }
            placement.weigh(&used, gres.is_some());
            faults.extend(placement.disagreement(id));
            placed.push((given[0], placement.clone()));
            if is_settled {
                self.jobs.insert(id.clone(), placement);
            }
        }
        allocations.extend(by_slot(&placed));
        (allocations, faults)
    }

    /// `None` if the file names a GPU that the node lacks.
    fn named(&self, id: &Text, given: &[&Allocation], gres: Option<&[Slot]>, topology: &Topology) -> Option<Placement> {
        let in_words: Vec<_> = given.iter().map(|allocation| allocation.device.to_string()).collect();
        let in_words = Text::from(in_words.join(", "));
        let still_holds = |known: &&Placement| {
            known.given == in_words
                && known.named.len() == given.len()
                && known.named.iter().all(|&slot| topology.has(slot))
        };
        let mut placement = match self.jobs.get(id).filter(still_holds) {
            Some(known) => known.clone(),
            None => {
                let slot = |allocation: &&Allocation| match (&allocation.device, gres) {
                    (DeviceName::Index(index), Some(gres)) => gres.get(*index).copied(),
                    (device, _) => topology.slot_of(device),
                };
                Placement {
                    given: in_words,
                    named: given.iter().map(slot).collect::<Option<_>>()?,
                    ..Placement::default()
                }
            }
        };
        if gres.is_none() && !placement.has_run {
            for (slot, allocation) in placement.named.iter_mut().zip(given) {
                *slot = self.learned(&allocation.device).unwrap_or(*slot);
            }
        }
        Some(placement)
    }

    /// Only a job of one GPU shows what one number stands for.
    fn vote(&mut self, given: &[&Allocation], used: &BTreeSet<Slot>) {
        let [Allocation { device: DeviceName::Index(index), job, .. }] = given else { return };
        let Some(&slot) = used.first().filter(|_| used.len() == 1) else { return };
        let votes = self.votes.entry(*index).or_insert(Votes { slot, users: Vec::new() });
        if votes.slot != slot {
            *votes = Votes { slot, users: Vec::new() };
        }
        if votes.users.len() < AGREEING_JOBS {
            votes.users.push(job.user.clone());
        }
    }

    fn learned(&self, device: &DeviceName) -> Option<Slot> {
        let DeviceName::Index(index) = device else { return None };
        let Votes { slot, users } = self.votes.get(index)?;
        let is_agreed = users.len() >= AGREEING_JOBS || users.iter().collect::<BTreeSet<_>>().len() >= AGREEING_USERS;
        // Programs that ignore their number all run on the first GPU.
        let is_contested = self.votes.iter().any(|(other, votes)| other != index && votes.slot == *slot);
        (is_agreed && !is_contested).then_some(*slot)
    }
}

impl Placement {
    /// `used` is where the job's processes run now. `is_confirmed` says that gres.conf stands behind the file.
    fn weigh(&mut self, used: &BTreeSet<Slot>, is_confirmed: bool) {
        let named_in_use = self.named.iter().filter(|slot| used.contains(slot)).count();
        let is_all_new = named_in_use == 0 && used.iter().all(|slot| !self.seen.contains(slot));
        if used.is_empty() {
            // What was seen stands between the job's steps.
        } else if named_in_use == used.len() || named_in_use == self.named.len() || named_in_use > 0 && is_confirmed {
            // The job works where its file says, so any process elsewhere is a stray.
            self.seen.clear();
        } else if is_all_new && self.seen.len() >= self.named.len() || used.len() == self.named.len() {
            self.seen = used.iter().copied().take(self.named.len()).collect();
        } else if named_in_use == 0 || !self.seen.is_empty() {
            // A job may start on its GPUs one after another.
            let further: Vec<_> = used.iter().copied().filter(|slot| !self.seen.contains(slot)).collect();
            self.seen.extend(further);
            self.seen.truncate(self.named.len());
        }
    }

    fn slots(&self) -> &[Slot] {
        if self.seen.is_empty() { &self.named } else { &self.seen }
    }

    fn disagreement(&self, id: &Text) -> Option<Fault> {
        let in_words = |slots: &[Slot]| {
            let word = |&(address, partition): &Slot| match partition {
                0 => address.to_string(),
                _ => DeviceName::Slot(address, partition).to_string(),
            };
            slots.iter().map(word).collect::<Vec<_>>().join(", ")
        };
        (!self.seen.is_empty()).then(|| {
            let seen = in_words(&self.seen);
            let named = in_words(&self.named);
            let cause =
                format!("job {id} runs on {seen}, and is charged there; its {} was taken for {named}", self.given);
            Fault::new("a job does not run on the GPUs that its prolog's file names", cause).remedy(REMEDY)
        })
    }
}

/// A job holds as many GPUs as its file names, even if its processes show fewer. It is taken to hold its rest among
/// those that files name and nobody is on, its own first.
fn by_slot(placed: &[(&Allocation, Placement)]) -> Vec<Allocation> {
    let mut taken: BTreeSet<Slot> = placed.iter().flat_map(|(_, placement)| placement.slots()).copied().collect();
    let mut allocations = Vec::new();
    for (given, placement) in placed {
        let mut slots = placement.slots().to_vec();
        let all_named = placed.iter().flat_map(|(_, other)| &other.named);
        for &slot in placement.named.iter().chain(all_named) {
            if slots.len() < placement.named.len() && taken.insert(slot) {
                slots.push(slot);
            }
        }
        for (address, partition) in slots {
            allocations.push(Allocation { device: DeviceName::Slot(address, partition), ..Allocation::clone(given) });
        }
    }
    allocations
}

fn slots_used_by(id: &Text, found: &Findings) -> BTreeSet<Slot> {
    let is_at_work = |used: &&Use| {
        !used.pids.is_empty() && used.usage.vram_bytes.max(used.usage.gtt_bytes) >= Some(LEAST_BYTES_OF_WORK)
    };
    found
        .items::<Use>()
        .filter(|used| used.owner.job_id.as_ref() == Some(id))
        .filter(is_at_work)
        .map(|used| used.slot)
        .collect()
}

/// A gres.conf that names a device which is no GPU here is of another node, or of other partitions.
fn slots_of_gres(GresOrder(minors): &GresOrder, topology: &Topology) -> Result<Vec<Slot>, Fault> {
    let slot = |&minor: &u32| {
        let device = DeviceName::RenderMinor(minor);
        topology.slot_of(&device).filter(|&slot| topology.has(slot)).ok_or_else(|| {
            let cause = format!("it names {device}, which is no GPU or partition here");
            Fault::new("gres.conf is not used, and Slurm's GPU numbers are taken in PCI order", cause)
                .remedy("compare gres.conf with `amd-exporter list`")
        })
    };
    minors.iter().map(slot).collect()
}
