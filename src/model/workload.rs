//! Who holds or uses a GPU, and how much of it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{PciAddress, Position, Text};

/// A container of a pod.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Pod {
    pub namespace: Text,
    pub name: Text,
    pub container: Text,
}

/// What tells one workload from another. Only what names it is set, so that all its processes have one owner.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub struct Owner {
    pub pod: Option<Pod>,
    pub job_id: Option<Text>,
    pub container_id: Option<Text>,
    pub unit: Option<Text>,
    pub program: Option<Text>,
    pub pid: Option<u32>,
}

impl Owner {
    pub fn kind(&self) -> &'static str {
        let kinds = [
            (self.pod.is_some(), "pod"),
            (self.job_id.is_some(), "job"),
            (self.container_id.is_some(), "container"),
            (self.unit.is_some(), "unit"),
            (self.program.is_some(), "program"),
        ];
        kinds.into_iter().find(|&(is_set, _)| is_set).map_or("unknown", |(_, kind)| kind)
    }

    pub fn is_scheduled(&self) -> bool {
        self.pod.is_some() || self.job_id.is_some()
    }

    /// Under `--workload.pids` each process is an owner, but a pod's or job's processes have one account.
    pub fn without_process(&self) -> Self {
        Self { pid: None, program: self.program.clone().filter(|_| !self.is_scheduled()), ..self.clone() }
    }

    pub fn is_account_of(&self, other: &Self) -> bool {
        if other.pid.is_some() { *self == other.without_process() } else { self == other }
    }

    /// For people, such as `job 4711 of ada`.
    pub fn name(&self, job: &JobDetails) -> String {
        let Self { pod, job_id, container_id, unit, program, .. } = self;
        let name = match (pod, job_id, &job.user) {
            (Some(pod), ..) => format!("{}/{}", pod.namespace, pod.name),
            (_, Some(job), Some(user)) => format!("{job} of {user}"),
            _ => [job_id, container_id, unit, program].into_iter().find_map(Clone::clone).unwrap_or_default().into(),
        };
        format!("{} {name}", self.kind())
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub struct JobDetails {
    pub user: Option<Text>,
    pub partition: Option<Text>,
    pub cluster: Option<Text>,
    pub account: Option<Text>,
    pub name: Option<Text>,
    /// As `squeue` prints it, such as `3_1`, or `3+1` for a component of a heterogeneous job.
    pub array_task: Option<Text>,
}

impl JobDetails {
    /// Whether a job's id has come back for somebody else, as after Slurm has lost its state.
    pub fn is_other_than(&self, other: &Self) -> bool {
        let differ = |one: Option<&Text>, other: Option<&Text>| one.zip(other).is_some_and(|(one, other)| one != other);
        let [own_user, other_user] = [self, other].map(|job| job.user.as_ref().filter(|user| !is_stand_in(user)));
        differ(own_user, other_user) || differ(self.cluster.as_ref(), other.cluster.as_ref())
    }

    /// Root, who runs Slurm's own processes, and a bare uid give way to a better name.
    pub fn fill_gaps(&mut self, other: &Self) {
        let Self { user, partition, cluster, account, name, array_task } = other.clone();
        self.user.take_if(|own| is_stand_in(own) && user.as_ref().is_some_and(|user| user != "root" && user != "0"));
        let own = [&mut self.user, &mut self.partition, &mut self.cluster, &mut self.account, &mut self.name];
        for (own, other) in
            own.into_iter().chain([&mut self.array_task]).zip([user, partition, cluster, account, name, array_task])
        {
            *own = own.take().or(other);
        }
    }
}

fn is_stand_in(user: &Text) -> bool {
    user == "root" || user.parse::<u32>().is_ok()
}

/// A figure is absent if it is unknown for any of the processes that it would add up.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Usage {
    pub vram_bytes: Option<u64>,
    pub gtt_bytes: Option<u64>,
    pub engine_seconds: BTreeMap<&'static str, f64>,
    /// The time for which its ROCm queues were off the GPU.
    pub evicted_seconds: Option<f64>,
    pub compute_units: Option<u64>,
    /// The names of its first few programs.
    pub programs: Vec<Text>,
}

/// A GPU and the number of a partition. A whole GPU is its own partition 0.
pub type Slot = (PciAddress, u16);

#[derive(Clone, Debug)]
pub struct Use {
    pub slot: Slot,
    pub owner: Owner,
    pub job: JobDetails,
    pub usage: Usage,
    /// Empty if its processes have ended. Then only its engine time is known.
    pub pids: Vec<u32>,
}

/// What a scheduler has handed out, whether or not it is used.
#[derive(Clone, Debug, PartialEq)]
pub struct Allocation {
    pub device: DeviceName,
    pub owner: Owner,
    pub job: JobDetails,
    /// In Unix seconds. Only a prolog's file tells it.
    pub given_at: Option<f64>,
}

/// The ways in which schedulers name a GPU or partition.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
pub enum DeviceName {
    /// A whole GPU, or its first partition.
    #[strum(to_string = "{0}")]
    Address(PciAddress),
    #[strum(to_string = "amdgpu_xcp_{0}")]
    PlatformDevice(u32),
    #[strum(to_string = "renderD{0}")]
    RenderMinor(u32),
    /// Over all GPUs and partitions in PCI order, as amd-smi counts.
    #[strum(to_string = "index {0}")]
    Index(usize),
    /// Over whole GPUs in PCI order. It does not tell the partition.
    #[strum(to_string = "GPU {0}")]
    Gpu(usize),
    /// One that the exporter has worked out for a job.
    #[strum(to_string = "partition {1} of {0}")]
    Slot(PciAddress, u16),
    #[strum(to_string = "{0}")]
    Unknown(Text),
}

impl DeviceName {
    /// Render minors start at 128.
    pub fn bare(number: u32) -> Self {
        if number < 128 { Self::Index(number as usize) } else { Self::RenderMinor(number) }
    }
}

/// The render minor for each of Slurm's GPU numbers, as gres.conf has them.
pub struct GresOrder(pub Vec<u32>);

/// The sources that told nothing in a poll, which is no sign that their owners have gone.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Silent {
    pub kubelet: bool,
    pub prolog: bool,
    /// Some of the prolog's files cannot be read. The others still count.
    pub part_of_prolog: bool,
    pub processes: bool,
}

#[derive(Clone, Debug)]
pub struct Workload {
    pub partition: Option<Position>,
    pub owner: Owner,
    pub job: JobDetails,
    pub usage: Usage,
    pub pids: Vec<u32>,
    /// A scheduler has given it the GPU or partition.
    pub is_allocated: bool,
    /// As in [`Allocation`].
    pub given_at: Option<f64>,
}

#[derive(Clone, Debug, Default)]
pub struct Workloads {
    pub listed: Vec<Workload>,
    /// Those whose processes have lately ended, for their engine time.
    pub ended: Vec<Workload>,
    /// Those past the limit.
    pub omitted: usize,
}
