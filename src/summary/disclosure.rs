//! Who may see what. Facts are removed from the readings themselves, so that nothing made from them can leak one.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::unseen::Topic;
use crate::{
    config::Settings,
    model::{Event, Gpu, Group, JobDetails, KeptAccount, Readings, Text},
};

#[derive(Clone, Copy, PartialEq)]
pub enum Audience {
    /// Root or the server's own user, on the socket.
    Administrator,
    /// Whoever can read /metrics.
    Scraper,
    /// A local user who may be unable to read /metrics.
    Stranger,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Withheld {
    Programs,
    JobNames,
    Owners,
    Events,
    /// A later release's.
    #[serde(other)]
    Other,
}

/// What may be shown.
pub struct Disclosure {
    /// The programs and pids inside pods, jobs, containers and services.
    programs: bool,
    job_names: bool,
    pub owners: bool,
    pub(super) events: bool,
    /// Those of the sources of owners can name a pid or a job.
    causes_of_faults: bool,
}

impl Audience {
    pub fn of_local_user(is_administrator: bool, settings: &Settings) -> Self {
        let is_port_open = settings.web.listen_address.is_some() && settings.web.config.file.is_none();
        if is_administrator {
            Self::Administrator
        } else if is_port_open {
            Self::Scraper
        } else {
            Self::Stranger
        }
    }
}

impl Disclosure {
    pub fn new(audience: Audience, settings: &Settings) -> Self {
        let serves_owners = settings.groups.has(Group::Workload);
        match audience {
            Audience::Administrator => {
                Self { programs: true, job_names: true, owners: true, events: true, causes_of_faults: true }
            }
            Audience::Scraper => Self {
                programs: serves_owners && settings.workload.processes && settings.workload.pids,
                job_names: settings.web.job_names,
                owners: serves_owners,
                events: true,
                causes_of_faults: false,
            },
            Audience::Stranger => {
                Self { programs: false, job_names: false, owners: false, events: false, causes_of_faults: false }
            }
        }
    }

    /// The catalogue serves no programs unless `--workload.pids` asks for them, so only names need to go.
    pub fn apply_to_metrics(&self, readings: &mut Readings) {
        if !self.job_names {
            self.apply(readings);
        }
    }

    pub(super) fn apply(&self, readings: &mut Readings) {
        for gpu in &mut readings.gpus {
            self.apply_to_gpu(gpu);
        }
        for hits in readings.recent_events.iter_mut().flat_map(|events| &mut events.hits) {
            hits.user.take_if(|_| !self.job_names);
        }
        if !self.programs || !self.job_names {
            for event in Arc::make_mut(&mut readings.events) {
                self.apply_to_event(event);
            }
        }
        if !self.owners {
            readings.faults.retain(|fault| Topic::of(fault) != Some(Topic::Owners));
        }
        for fault in readings.faults.iter_mut().filter(|fault| Topic::of(fault) == Some(Topic::Owners)) {
            if !self.causes_of_faults && !fault.is_note {
                fault.cause = Text::new_static("the exporter's log has the cause");
            }
        }
    }

    pub fn apply_to_accounts(&self, accounts: &mut [KeptAccount]) {
        for kept in accounts {
            self.apply_to_job(&mut kept.account.job);
        }
    }

    pub(super) fn withheld(&self) -> Vec<Withheld> {
        let all = [
            (Withheld::Programs, self.programs),
            (Withheld::JobNames, self.job_names),
            (Withheld::Owners, self.owners),
            (Withheld::Events, self.events),
        ];
        all.into_iter().filter(|(_, is_shown)| !is_shown).map(|(withheld, _)| withheld).collect()
    }

    fn apply_to_gpu(&self, gpu: &mut Gpu) {
        for account in gpu.accounts.recent.iter_mut().chain(&mut gpu.accounts.cut_short) {
            self.apply_to_job(&mut account.job);
        }
        if !self.owners {
            gpu.workloads = None;
        }
        let Some(workloads) = gpu.workloads.as_mut().map(Arc::make_mut) else { return };
        for workload in workloads.listed.iter_mut().chain(&mut workloads.ended) {
            self.apply_to_job(&mut workload.job);
            if !self.programs {
                // A program that is an owner by itself is a label of /metrics.
                workload.usage.programs.retain(|program| workload.owner.program.as_ref() == Some(program));
            }
        }
    }

    fn apply_to_event(&self, event: &mut Event) {
        if !self.programs {
            event.what.process = None;
        }
        let Some(context) = &mut event.context else { return };
        if !self.owners {
            context.owners.clear();
        }
        for (_, job) in &mut context.owners {
            self.apply_to_job(job);
        }
    }

    fn apply_to_job(&self, job: &mut JobDetails) {
        if !self.job_names {
            job.user = None;
            job.account = None;
            job.name = None;
        }
    }
}
