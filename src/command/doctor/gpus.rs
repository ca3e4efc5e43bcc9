//! The first trial: the driver, each GPU's files, KFD's topology and the device files.

use std::path::Path;

use rustix::{
    fs::{Access, access},
    io::Errno,
};

use super::{Doctor, reading_groups, report::Verdict};
use crate::{
    config::BackendChoice,
    model::{DeviceChoice, Gpu, Group, Groups, Presence, Readings},
    source::{
        gpu::wants_table,
        sysfs::{Inventory, SCAN, Scanner},
    },
    summary::GpuState,
};

impl Doctor {
    /// Whether there are any.
    pub(super) async fn gpus(&mut self) -> anyhow::Result<bool> {
        let started =
            self.start(BackendChoice::Sysfs, reading_groups() | Groups::of(&[Group::Health, Group::Events]))?;
        let readings = started.poll().await;
        let root = &started.settings().path.rootfs;
        if readings.simulated {
            self.report.add(Verdict::Note, "settings", "with --demo, all GPUs and CPUs are simulated");
        }
        if let Some(why) = &readings.why_no_gpus {
            self.report.pass_over(&readings.faults);
            self.explain_absence(why, &readings, root);
            return Ok(false);
        }
        let version = readings.gpus.iter().find_map(|gpu| gpu.identity.as_ref()?.driver_version.clone());
        if readings.gpus.iter().any(|gpu| gpu.presence == Presence::Bound) {
            self.report.add(
                Verdict::Ok,
                "driver",
                format!("amdgpu {}", version.unwrap_or("of an unknown version".into())),
            );
        }
        for gpu in &readings.gpus {
            let (verdict, state) = state_of(gpu, self.settings.groups);
            let name = gpu.identity.as_ref().and_then(|identity| identity.product_name.clone()).unwrap_or("GPU".into());
            self.report.add(verdict, "gpu", format!("device {}, {name} at {}: {state}", gpu.number, gpu.address));
        }
        let inventory = Scanner::new(root).scan();
        self.report.add_faults("gpu", &readings.faults);
        if readings.source("kernel_log").is_some_and(|source| source.up) {
            self.report.add(Verdict::Ok, "events", "the kernel log can be read");
        }
        self.topology(&inventory, &readings.gpus);
        if !readings.simulated {
            self.device_files(&inventory);
        }
        Ok(true)
    }

    fn explain_absence(&mut self, why: &str, readings: &Readings, root: &Path) {
        let (verdict, subject, advice) = if self.settings.devices == DeviceChoice::Some(Vec::new()) {
            (Verdict::Note, "settings", "")
        } else if readings.source(SCAN).is_some_and(|scan| !scan.up) {
            (Verdict::Problem, "driver", "See dmesg: the driver may be stuck in loading or in a reset.")
        } else if Scanner::new(root).scan().locations.is_empty() {
            let advice = "Load amdgpu, and see dmesg if it takes no GPU. In a container, mount the host's /sys and set \
                          --path.rootfs.";
            (Verdict::Problem, "driver", advice)
        } else {
            (Verdict::Problem, "settings", "Give --devices one of these numbers or addresses, or leave it out.")
        };
        self.report.add(verdict, subject, why);
        if verdict == Verdict::Problem {
            self.report.advise(subject, advice);
        }
    }

    fn topology(&mut self, inventory: &Inventory, gpus: &[Gpu]) {
        let is_unlisted = |gpu: &&Gpu| {
            inventory.locations.iter().any(|location| location.address == gpu.address && location.kfd_nodes.is_empty())
        };
        let unlisted: Vec<_> = gpus.iter().filter(is_unlisted).map(|gpu| gpu.number.to_string()).collect();
        if inventory.locations.is_empty() {
            return;
        }
        if unlisted.is_empty() {
            return self.report.add(Verdict::Ok, "kfd", "its topology lists every GPU");
        }
        let text = format!(
            "its topology does not list device {}, which costs gfx_target, partitions' UUIDs and hardware counters. In \
             a container, allow the GPU's render nodes; otherwise see dmesg for why KFD did not take it.",
            unlisted.join(", ")
        );
        self.report.add(Verdict::Note, "kfd", text);
    }

    /// Without opening them, which would wake a GPU.
    fn device_files(&mut self, inventory: &Inventory) {
        let render_nodes =
            inventory.locations.iter().filter_map(|location| Some(format!("dri/renderD{}", location.render_minor?)));
        // AMD's libraries know nothing of --path.rootfs.
        let (verdict, text) = access_to(Path::new("/dev"), ["kfd".into()].into_iter().chain(render_nodes));
        self.report.add(verdict, "permissions", text);
    }
}

/// Why a GPU is down or unhealthy is a fault, and counts as a problem there.
fn state_of(gpu: &Gpu, groups: Groups) -> (Verdict, String) {
    let Some(reading) = gpu.reading.as_ref().filter(|_| gpu.is_up()) else {
        return (Verdict::Note, GpuState::of(gpu).words().into());
    };
    let is_sick = gpu.health.as_ref().is_some_and(|verdict| !verdict.is_fit());
    match reading.table_revision {
        _ if reading.suspended == Some(true) => (Verdict::Note, "asleep; try again while it is in use".into()),
        Some((format, content)) if is_sick => (Verdict::Note, format!("unhealthy, metrics table {format}.{content}")),
        Some((format, content)) => (Verdict::Ok, format!("metrics table {format}.{content}")),
        None if !wants_table(groups) => (Verdict::Ok, "answers; --metrics asks for nothing of its table".into()),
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
