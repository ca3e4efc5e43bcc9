//! `doctor`: tries each source alone, and says what is missing, why, and what to do.

mod comparison;
mod gpus;
mod report;

use std::sync::Arc;

use anyhow::ensure;
use report::{Report, Verdict};

use super::{Started, list, print};
use crate::{
    config::{BackendChoice, Listed, Settings},
    model::{CounterReport, CounterStatus, Group, Groups, Lifetime, Nics, PortReading, Readings, SourceStatus},
    source::{amdsmi, gpu::wants_table, sysfs::SCAN},
    summary::GpuSummary,
};

const HOST_GROUPS: [Group; 2] = [Group::Cpu, Group::CpuPower];

struct Doctor {
    settings: Settings,
    report: Report,
}

pub async fn doctor(mut settings: Settings) -> anyhow::Result<()> {
    settings.look_for_state_of_package();
    let mut report = Report::default();
    for warning in &settings.warnings {
        report.add(Verdict::Problem, "settings", warning);
    }
    let mut doctor = Doctor { settings, report };
    if doctor.gpus().await? {
        doctor.print()?;
        doctor.library().await?;
        doctor.print()?;
        doctor.workloads().await?;
        doctor.print()?;
        doctor.counters().await?;
    }
    doctor.print()?;
    doctor.network().await?;
    doctor.host().await?;
    doctor.print()?;
    let problems = doctor.report.problems.len();
    ensure!(problems == 0, "found {problems} problem{}", if problems == 1 { "" } else { "s" });
    Ok(())
}

impl Doctor {
    fn print(&mut self) -> anyhow::Result<()> {
        print(&std::mem::take(&mut self.report.lines))
    }

    /// The user's settings, narrowed for one trial.
    fn narrowed(&self, backend: BackendChoice, groups: Groups) -> Settings {
        let mut settings = self.settings.clone();
        settings.backend = backend;
        settings.groups = groups.within(settings.groups);
        settings
    }

    fn start(&self, backend: BackendChoice, groups: Groups) -> anyhow::Result<Started> {
        Started::new(&self.narrowed(backend, groups), Lifetime::OnePoll, Arc::default())
    }

    async fn poll_files(&self, groups: &[Group]) -> anyhow::Result<Readings> {
        Ok(self.start(BackendChoice::Sysfs, Groups::of(groups))?.poll().await)
    }

    async fn library(&mut self) -> anyhow::Result<()> {
        if self.settings.backend == BackendChoice::Sysfs {
            self.report.add(Verdict::Note, "amd-smi", "not used, since the back end is sysfs");
            return Ok(());
        }
        if self.settings.pause_marker().is_set() {
            let marker = self.settings.pause_marker().path;
            self.report.add(Verdict::Note, "amd-smi", format!("not tried while {} is set", marker.display()));
            return Ok(());
        }
        if !wants_table(self.settings.groups) {
            self.report.add(Verdict::Note, "amd-smi", "not tried, since --metrics asks for nothing of the table");
            return Ok(());
        }
        let library = match self.start(self.settings.backend, reading_groups()) {
            Ok(library) => library,
            Err(error) => {
                self.report.add(Verdict::Problem, "amd-smi", error);
                self.report.advise("amd-smi", amdsmi::REMEDY);
                return Ok(());
            }
        };
        // A child that is slow to start either comes up or is given up with a fault.
        let readings = loop {
            let readings = library.poll().await;
            let has_failed = readings.faults.iter().any(|fault| !fault.is_note && self.report.is_new(fault));
            if has_failed || readings.source("amdsmi").is_none_or(|source| source.up) {
                break readings;
            }
            tokio::time::sleep(comparison::BETWEEN_POLLS).await;
        };
        let faults = self.report.add_faults("amd-smi", &readings.faults);
        if let Some(loaded) = readings.source("amdsmi").and_then(|source| source.detail.as_ref()) {
            self.report.add(Verdict::Note, "amd-smi", format!("loaded {loaded}"));
            comparison::compare(&self.start(BackendChoice::Sysfs, reading_groups())?, &library, &mut self.report).await;
        } else if faults == 0 {
            let text = "not tried: it serves only GPUs that are awake, give a table, are no APU and, with \
                        --path.rootfs, have a unique id";
            self.report.add(Verdict::Note, "amd-smi", text);
        } else if !self.report.problems.contains(&"amd-smi") {
            let text = "no reading is lost without it; to use it, install ROCm's amd-smi-lib or set --amdsmi.library";
            self.report.add(Verdict::Note, "amd-smi", text);
        }
        Ok(())
    }

    async fn workloads(&mut self) -> anyhow::Result<()> {
        if !self.settings.groups.has(Group::Workload) {
            return Ok(());
        }
        let readings = self.poll_files(&[Group::Workload]).await?;
        self.sources(&readings, "workloads");
        if readings.source("kubelet").is_none() {
            let how = "on Kubernetes, mount its pod-resources folder or set --workload.kubelet-socket";
            self.report.add(Verdict::Note, "workloads", format!("no kubelet is asked; {how}"));
        }
        Ok(())
    }

    async fn counters(&mut self) -> anyhow::Result<()> {
        if !self.settings.counts() {
            return self.unused_counters().await;
        }
        let readings = self.poll_files(&[Group::Counters]).await?;
        for refusal in readings.found.all::<CounterReport>().flat_map(|report| &report.refusal) {
            self.report.add(Verdict::Problem, "counters", refusal);
        }
        let is_counted = |gpu: &GpuSummary| gpu.counters.iter().eq([CounterStatus::Ok.name()]);
        let counted =
            readings.gpus.iter().map(|gpu| GpuSummary::new(gpu, &readings.outages)).filter(is_counted).count();
        let all = readings.gpus.len();
        let verdict = if counted == all { Verdict::Ok } else { Verdict::Note };
        self.report.add(verdict, "counters", format!("counted without fault on {counted} of {all} GPUs"));
        self.report.add_faults("counters", &readings.faults);
        Ok(())
    }

    /// What turning them on would need. Nothing is counted.
    async fn unused_counters(&mut self) -> anyhow::Result<()> {
        let obstacle = match list::counters(self.narrowed(BackendChoice::Sysfs, Groups::NONE), Listed::Blocks).await {
            Ok(listing) => match listing.why_no_sdk {
                Some(why) => Some(format!("{why}; {}", CounterStatus::NoSdk.meaning())),
                None => listing.why_no_gpus.map(String::from).or_else(|| {
                    listing
                        .devices
                        .iter()
                        .find_map(|gpu| Some(format!("device {}: {}", gpu.device, gpu.why_no_blocks.as_ref()?)))
                }),
            },
            Err(error) => Some(error.to_string()),
        };

        let text = match obstacle {
            Some(why) => format!("off, and not ready: {why}"),
            None => "off; rocprofiler-sdk loads, and `doctor --counters default` tries counting".into(),
        };
        self.report.add(Verdict::Note, "counters", text);
        Ok(())
    }

    async fn network(&mut self) -> anyhow::Result<()> {
        let readings = self.poll_files(&[Group::Rdma]).await?;
        for nic in readings.found.all::<Nics>().flat_map(|nics| &nics.listed) {
            let ports: Vec<_> = readings.found.items::<PortReading>().filter(|port| port.nic == *nic).collect();
            let up = ports.iter().filter(|port| port.is_up == Some(true)).count();
            let gpus: Vec<_> = readings
                .gpus
                .iter()
                .filter(|gpu| gpu.nics.contains(&nic.name))
                .map(|gpu| gpu.number.to_string())
                .collect();
            let gpus = if gpus.is_empty() { "no GPU".into() } else { format!("GPU {}", gpus.join(", ")) };
            let name = &nic.name;
            let vendor = nic.vendor.as_deref().unwrap_or("in software");
            let verdict = if up > 0 { Verdict::Ok } else { Verdict::Note };
            self.report.add(
                verdict,
                "rdma",
                format!("{name}, {vendor}: {up} of {} ports up, nearest to {gpus}", ports.len()),
            );
        }
        self.sources(&readings, "rdma");
        Ok(())
    }

    async fn host(&mut self) -> anyhow::Result<()> {
        let readings = self.poll_files(&HOST_GROUPS).await?;
        self.sources(&readings, "cpu");
        Ok(())
    }

    /// Each source of a trial but the list of GPUs, which had a trial of its own.
    fn sources(&mut self, readings: &Readings, topic: &'static str) {
        self.report.add_faults(topic, &readings.faults);
        for SourceStatus { name, up, .. } in readings.sources.iter().filter(|source| source.name != SCAN) {
            if *up {
                self.report.add(Verdict::Ok, topic, format!("the source {name} works"));
            } else if !self.report.problems.contains(&topic) {
                self.report.add(Verdict::Problem, topic, format!("the source {name} failed"));
            }
        }
    }
}

/// Those that a back end serves.
fn reading_groups() -> Groups {
    let others = Groups::of(&HOST_GROUPS)
        | Groups::of(&[Group::Counters, Group::Workload, Group::Health, Group::Events, Group::Rdma]);
    Groups::of(&Groups::ALL.iter().filter(|&group| !others.has(group)).collect::<Vec<_>>())
}
