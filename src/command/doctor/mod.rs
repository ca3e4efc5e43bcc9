//! `doctor`: tries each source alone, and says what is missing, why, and what to do.

mod comparison;
mod gpus;
mod report;

use anyhow::ensure;
use report::{Report, Verdict};

use super::{Started, list, print};
use crate::{
    collect::Lifetime,
    config::{BackendChoice, Listed, Settings},
    logging::Recording,
    model::{CounterStatus, Gpu, Group, Groups, Readings},
    source::gpu::wants_table,
};

const HOST_GROUPS: [Group; 2] = [Group::Cpu, Group::CpuPower];

struct Doctor {
    settings: Settings,
    /// As the user set them. Each trial narrows those in `settings`.
    groups: Groups,
    backend: BackendChoice,
    report: Report,
}

pub async fn doctor(settings: Settings, log: Recording) -> anyhow::Result<()> {
    let mut doctor = Doctor { groups: settings.groups, backend: settings.backend, settings, report: Report::new(log) };
    doctor.report.add_logged("settings");
    let has_gpus = doctor.gpus().await?;
    print(&doctor.report.news())?;
    if has_gpus {
        doctor.library().await?;
        print(&doctor.report.news())?;
        doctor.workloads().await?;
        print(&doctor.report.news())?;
        doctor.counters().await?;
        print(&doctor.report.news())?;
    }
    doctor.host().await?;
    print(&doctor.report.news())?;
    let problems = doctor.report.problems();
    ensure!(problems == 0, "found {problems} problem{}", if problems == 1 { "" } else { "s" });
    Ok(())
}

impl Doctor {
    fn start(&mut self, backend: BackendChoice, groups: Groups) -> anyhow::Result<Started> {
        (self.settings.backend, self.settings.groups) = (backend, groups.within(self.groups));
        let started = super::start(&mut self.settings, Lifetime::OnePoll)?;
        if started.demo.is_some() {
            self.report.forget_logged();
        }
        Ok(started)
    }

    async fn poll(&self, started: &Started) -> Readings {
        started.collector.collect(self.settings.groups, self.settings.collect.timeout).await
    }

    async fn poll_files(&mut self, groups: Groups) -> anyhow::Result<Readings> {
        let started = self.start(BackendChoice::Sysfs, groups)?;
        Ok(self.poll(&started).await)
    }

    async fn library(&mut self) -> anyhow::Result<()> {
        if self.backend == BackendChoice::Sysfs {
            self.report.add(Verdict::Note, "amd-smi", "not used, since the back end is sysfs");
            return Ok(());
        }
        if self.settings.pause_marker().is_set() {
            let marker = self.settings.pause_marker().path;
            self.report.add(Verdict::Note, "amd-smi", format!("not tried while {} is set", marker.display()));
            return Ok(());
        }
        if !wants_table(self.groups) {
            self.report.add(Verdict::Note, "amd-smi", "not tried, since --metrics asks for nothing of the table");
            return Ok(());
        }
        let remedy = "Install a libamd_smi that is no older than the driver (ROCm 6.1 at least), or name it in \
                      --amdsmi.library. Or use --backend sysfs, which has every reading.";
        let library = match self.start(self.backend, reading_groups()) {
            Ok(library) => library,
            Err(error) => {
                self.report.add(Verdict::Problem, "amd-smi", error);
                self.report.advise(remedy);
                return Ok(());
            }
        };
        // A child that is slow to start either comes up or is given up with a warning.
        let is_up = loop {
            let up = source(&self.poll(&library).await, "amdsmi");
            if up != Some(false) || self.report.has_new_warning() {
                break up == Some(true);
            }
            tokio::time::sleep(comparison::BETWEEN_POLLS).await;
        };
        if self.report.add_logged("amd-smi") == 0 && !is_up {
            let text = "not tried: it serves only GPUs that are awake, give a table, are no APU and, with \
                        --path.rootfs, have a unique id";
            self.report.add(Verdict::Note, "amd-smi", text);
        } else if !is_up && !self.report.has_problem("amd-smi") {
            let text = "no reading is lost without it; to use it, install ROCm's amd-smi-lib or set --amdsmi.library";
            self.report.add(Verdict::Note, "amd-smi", text);
        }
        self.report.advise(remedy);
        if is_up {
            let files = self.start(BackendChoice::Sysfs, reading_groups())?;
            comparison::compare(&files.collector, &library.collector, &self.settings, &mut self.report).await;
        }
        Ok(())
    }

    async fn workloads(&mut self) -> anyhow::Result<()> {
        if !self.groups.has(Group::Workload) {
            return Ok(());
        }
        let readings = self.poll_files(Groups::of(&[Group::Workload])).await?;
        self.report.add_logged("workloads");
        self.sources(&readings, "workloads", &["processes", "slurm_prolog", "kubelet"]);
        if source(&readings, "kubelet").is_none() {
            let how = "on Kubernetes, mount its pod-resources folder or set --workload.kubelet-socket";
            self.report.add(Verdict::Note, "workloads", format!("no kubelet is asked; {how}"));
        }
        Ok(())
    }

    async fn counters(&mut self) -> anyhow::Result<()> {
        self.settings.groups = self.groups;
        if !self.settings.counts() {
            return self.unused_counters().await;
        }
        let Started { collector, demo: _demo } = self.start(BackendChoice::Sysfs, Groups::of(&[Group::Counters]))?;
        let mut readings = collector.collect(self.settings.groups, self.settings.collect.timeout).await;
        if let Some(counters) = &collector.counters {
            if let Err(refusal) = counters.finish() {
                self.report.add(Verdict::Problem, "counters", refusal);
            }
            counters.add_to(&mut readings);
        }
        let is_counted = |gpu: &&Gpu| {
            let mut counts = gpu.counters.iter().flat_map(|counters| &counters.counts).peekable();
            counts.peek().is_some() && counts.all(|counts| counts.statuses.contains(&CounterStatus::Ok))
        };
        let (counted, all) = (readings.gpus.iter().filter(is_counted).count(), readings.gpus.len());
        let verdict = if counted == all { Verdict::Ok } else { Verdict::Note };
        self.report.add(verdict, "counters", format!("counted without fault on {counted} of {all} GPUs"));
        self.report.add_logged("counters");
        Ok(())
    }

    /// What turning them on would need. Nothing is counted.
    async fn unused_counters(&mut self) -> anyhow::Result<()> {
        (self.settings.backend, self.settings.groups) = (BackendChoice::Sysfs, Groups::NONE);
        let obstacle = match list::counters(&mut self.settings, Listed::Blocks).await {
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
        self.report.forget_logged();
        let text = match obstacle {
            Some(why) => format!("off, and not ready: {why}"),
            None => "off; rocprofiler-sdk loads, and `doctor --counters default` tries counting".into(),
        };
        self.report.add(Verdict::Note, "counters", text);
        Ok(())
    }

    async fn host(&mut self) -> anyhow::Result<()> {
        let readings = self.poll_files(Groups::of(&HOST_GROUPS)).await?;
        self.report.add_logged("cpu");
        self.sources(&readings, "cpu", &["cpu", "hsmp"]);
        Ok(())
    }

    fn sources(&mut self, readings: &Readings, subject: &'static str, names: &[&str]) {
        for name in names {
            match source(readings, name) {
                Some(true) => self.report.add(Verdict::Ok, subject, format!("the source {name} works")),
                Some(false) if !self.report.has_problem(subject) => {
                    self.report.add(
                        Verdict::Problem,
                        subject,
                        format!("the source {name} failed or missed its deadline"),
                    );
                }
                _ => {}
            }
        }
    }
}

/// Those that a back end serves.
fn reading_groups() -> Groups {
    let others = Groups::of(&HOST_GROUPS) | Groups::of(&[Group::Counters, Group::Workload, Group::Health]);
    Groups::of(&Vec::from_iter(Groups::ALL.iter().filter(|&group| !others.has(group))))
}

fn source(readings: &Readings, name: &str) -> Option<bool> {
    readings.sources.iter().find(|source| source.name == name).map(|source| source.up)
}
