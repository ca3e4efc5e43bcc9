//! From a process to its owner: a pod, a job, a container, a unit or a program.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

use super::{
    cgroup::{self, Clues},
    process::{self, Status},
    schedulers::{self, Job},
};
use crate::{
    host::{file, recorder},
    model::{Fault, Owner, Pod, Text},
};

const CONTAINER_LOGS: &str = "var/log/containers";
/// As `docker ps` shows an id.
const SHORT_ID: usize = 12;
const MOST_ANCESTORS: usize = 64;

/// What a process's own files say of its owner.
pub struct Evidence {
    pub status: Status,
    clues: Clues,
    job_id: Option<Text>,
}

pub struct Naming {
    root: PathBuf,
    /// By the start of the container's id. Listed at most once in a poll.
    pods: Option<HashMap<Text, Pod>>,
    pub fault: Option<Fault>,
}

impl Naming {
    pub fn new(root: &Path) -> Self {
        Self { root: root.into(), pods: None, fault: None }
    }

    pub fn start_poll(&mut self) {
        self.pods = None;
    }

    pub fn owner(&mut self, Evidence { status, clues, job_id }: &Evidence) -> Owner {
        let pod = clues.container_ids.iter().find_map(|id| self.pod(id, clues.in_pod));
        let container_id = clues.container_ids.last().map(|id| id[..SHORT_ID].into());
        match (container_id.or(clues.system_container.clone()), clues.unit.clone()) {
            _ if pod.is_some() || job_id.is_some() => Owner { pod, job_id: job_id.clone(), ..Owner::default() },
            (container_id @ Some(_), _) => Owner { container_id, ..Owner::default() },
            (None, Some(unit)) if unit.ends_with(".service") => Owner { unit: Some(unit), ..Owner::default() },
            // A scope, such as a login session, says little without the program.
            (None, unit) => Owner { unit, program: status.name.clone(), ..Owner::default() },
        }
    }

    fn pod(&mut self, container_id: &str, is_expected: bool) -> Option<Pod> {
        let folder = self.root.join(CONTAINER_LOGS);
        let pods = self
            .pods
            .get_or_insert_with(|| file::names_in(&folder).iter().filter_map(|name| pod_of_log(name)).collect());
        if is_expected {
            self.fault = pods.is_empty().then(|| {
                let fault = Fault::new(
                    "processes of pods are named by container id",
                    format!("{} lists nothing", folder.display()),
                );
                fault.remedy("that folder of the host must be mounted and readable")
            });
        }
        let pod = pods.get(&container_id[..SHORT_ID])?;
        recorder::present(|| {
            folder.join(format!("{}_{}_{}-{container_id}.log", pod.name, pod.namespace, pod.container))
        });
        Some(pod.clone())
    }
}

impl Evidence {
    /// `None` if `proc` does not show the process.
    pub fn read(proc: &Path, pid: u32) -> Option<Self> {
        let folder = proc.join(pid.to_string());
        let status = process::status(&folder)?;
        let mut clues = cgroup::parse(&file::text(&folder.join("cgroup")).unwrap_or_default());
        let job_id = clues.job.take().and_then(|job| match job {
            Job::Id(id) => Some(id),
            Job::Sluid(sluid) => Some(job_of_step(proc, &status).unwrap_or(sluid)),
            Job::OfFlux { id, manager } => {
                schedulers::is_flux_user(manager, || file::unrecorded_text(&proc.with_file_name("etc/passwd")))
                    .then_some(id)
            }
        });
        Some(Self { status, clues, job_id })
    }

    pub fn job_uid(&self) -> Option<u32> {
        self.job_id.as_ref().and(self.clues.uid.or(self.status.uid))
    }
}

/// From the title of the step's daemon, `slurmstepd: [JOB.STEP]`. A user can give a process any title, but not root's uid.
fn job_of_step(proc: &Path, of_process: &Status) -> Option<Text> {
    let mut parent = of_process.parent;
    for _ in 0..MOST_ANCESTORS {
        let folder = proc.join(parent?.to_string());
        let status = process::status(&folder)?;
        if status.name.as_deref() == Some("slurmstepd") && status.uid == Some(0) {
            let title = file::text(&folder.join("cmdline"))?;
            return schedulers::job_number(title.strip_prefix("slurmstepd: [")?.split_once('.')?.0);
        }
        parent = status.parent;
    }
    None
}

/// `POD_NAMESPACE_CONTAINER-ID.log`. The kubelet cuts a long name short, and the id with it.
pub(super) fn pod_of_log(name: &str) -> Option<(Text, Pod)> {
    let (names, id) = name.strip_suffix(".log")?.rsplit_once('-')?;
    let mut names = names.splitn(3, '_').map(file::label);
    let pod = Pod { name: names.next()??, namespace: names.next()??, container: names.next()?? };
    Some((id.get(..SHORT_ID)?.into(), pod))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::mutations;

    #[test]
    fn a_logs_name_is_taken_apart_whole_or_not_at_all() {
        let valid = "train-0_ml-team_side-car-0123456789abcdef.log";
        let (id, pod) = pod_of_log(valid).unwrap();
        assert_eq!([id, pod.name, pod.namespace, pod.container], ["0123456789ab", "train-0", "ml-team", "side-car"]);
        for bytes in mutations(valid.as_bytes()) {
            let name = String::from_utf8_lossy(&bytes);
            let is_whole = |(id, pod): (Text, Pod)| {
                name.starts_with(&format!("{}_{}_{}-{id}", pod.name, pod.namespace, pod.container))
            };
            assert!(pod_of_log(&name).is_none_or(is_whole), "{name}");
        }
    }
}
