//! `doctor`: tries each source alone, and says what is missing, why, and what to do.

mod comparison;
mod report;

use std::path::Path;

use anyhow::ensure;
use report::{Report, Verdict};
use rustix::{
    fs::{Access, access},
    io::Errno,
};

use super::{Started, list, print};
use crate::{
    collect::Lifetime,
    config::{BackendChoice, Listed, Settings},
    logging::Recording,
    model::{CounterStatus, Gpu, Group, Groups, Readings},
    source::sysfs::Scanner,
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
    if doctor.gpus().await? {
        doctor.device_files();
        doctor.library().await?;
        doctor.workloads().await?;
        doctor.counters().await?;
    }
    doctor.host().await?;
    print(&doctor.report.text())?;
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
        started.collector.collect(self.settings.groups, self.settings.timeout).await
    }

    async fn poll_files(&mut self, groups: Groups) -> anyhow::Result<Readings> {
        let started = self.start(BackendChoice::Sysfs, groups)?;
        Ok(self.poll(&started).await)
    }

    /// Whether there are any.
    async fn gpus(&mut self) -> anyhow::Result<bool> {
        let readings = self.poll_files(reading_groups() | Groups::of(&[Group::Health])).await?;
        if readings.simulated {
            self.report.add(Verdict::Note, "settings", "with --demo, all GPUs and CPUs are simulated");
        }
        if let Some(why) = &readings.why_no_gpus {
            self.report.forget_logged();
            self.report.add(Verdict::Problem, "driver", why);
            self.report.advise(
                "Load amdgpu, and see dmesg if it takes no GPU. In a container, mount the host's /sys and set --path.rootfs.",
            );
            return Ok(false);
        }
        let version = readings.gpus.iter().find_map(|gpu| gpu.identity.as_ref()?.driver_version.clone());
        self.report.add(Verdict::Ok, "driver", format!("amdgpu {}", version.unwrap_or("of an unknown version".into())));
        for gpu in &readings.gpus {
            let (verdict, state) = state_of(gpu);
            let name = gpu.identity.as_ref().and_then(|identity| identity.product_name.clone()).unwrap_or("GPU".into());
            self.report.add(verdict, "gpu", format!("device {}, {name} at {}: {state}", gpu.number, gpu.address));
        }
        self.report.add_logged("gpu");
        self.report.advise(
            "See dmesg for a GPU that is unhealthy or does not answer. A file that is denied needs root or a wider \
             mount; a table that is unknown needs a newer amd-exporter.",
        );
        Ok(true)
    }

    /// Without opening them, which would wake a GPU.
    fn device_files(&mut self) {
        if self.settings.demo.is_some() {
            return;
        }
        let inventory = Scanner::new(&self.settings.root).scan();
        let render_nodes = inventory.sites.iter().filter_map(|site| Some(format!("dri/renderD{}", site.render_minor?)));
        // AMD's libraries know nothing of --path.rootfs.
        let (verdict, text) = access_to(Path::new("/dev"), ["kfd".into()].into_iter().chain(render_nodes));
        self.report.add(verdict, "permissions", text);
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
        let remedy = "Install libamd_smi of ROCm 6.1 or later, or set --amdsmi.library. Or use --backend sysfs, which \
                      has every reading.";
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
            self.report.add(Verdict::Note, "amd-smi", "not tried, since no GPU gave a table that it could serve");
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
        let mut readings = collector.collect(self.settings.groups, self.settings.timeout).await;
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
            Ok(listing) => listing.why_no_sdk.map(|why| format!("{why}; {}", CounterStatus::NoSdk.meaning())),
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

/// Why a GPU is down or unhealthy is in the log, and counts as a problem there.
fn state_of(gpu: &Gpu) -> (Verdict, String) {
    let Some(reading) = gpu.reading.as_ref().filter(|_| gpu.is_up()) else {
        return (Verdict::Note, "does not answer".into());
    };
    let is_sick = gpu.problems.as_ref().is_some_and(|problems| !problems.is_empty());
    match reading.table_revision {
        _ if reading.suspended == Some(true) => (Verdict::Note, "asleep; try again while it is in use".into()),
        Some((format, content)) if is_sick => (Verdict::Note, format!("unhealthy, metrics table {format}.{content}")),
        Some((format, content)) => (Verdict::Ok, format!("metrics table {format}.{content}")),
        None => (Verdict::Note, "no metrics table was read, so it has fewer readings".into()),
    }
}

fn access_to(folder: &Path, names: impl Iterator<Item = String>) -> (Verdict, String) {
    let refusal = |name| {
        let path = folder.join(name);
        access(&path, Access::READ_OK | Access::WRITE_OK).err().map(|errno| (path, errno))
    };
    let Some((path, errno)) = names.into_iter().find_map(refusal) else {
        return (Verdict::Ok, "/dev/kfd and the render nodes are open to this user".into());
    };
    let fault = match errno {
        Errno::NOENT => "is missing; in a container, pass /dev/kfd and /dev/dri in",
        _ => "is closed to this user; join its group, usually render",
    };
    (Verdict::Note, format!("{} {fault}. Only amd-smi and hardware counters need it.", path.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_device_file_that_is_missing_is_named() {
        let folder = tempfile::TempDir::new().unwrap();
        std::fs::write(folder.path().join("kfd"), "").unwrap();
        let check = |names: &[&str]| access_to(folder.path(), names.iter().map(|&name| name.into()));
        assert_eq!(check(&["kfd"]).0, Verdict::Ok);
        assert!(check(&["kfd", "dri/renderD128"]).1.contains("dri/renderD128 is missing"));
    }
}
