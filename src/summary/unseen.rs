//! What the summary could not see.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::gpu::GpuState;
use crate::{
    config::{KernelLogChoice, Settings},
    model::{Fault, Group, LostRecords, PciAddress, Readings, Text},
};

#[derive(Serialize, Deserialize)]
pub struct Unseen {
    pub what: Topic,
    /// Set if it concerns one GPU.
    pub pci_address: Option<PciAddress>,
    /// What is missing, for people.
    pub subject: Text,
    pub cause: Text,
    pub remedy: Option<Text>,
}

/// The gravest is first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Topic {
    Health,
    Gpus,
    LeftOut,
    History,
    Saving,
    Gpu,
    KernelLog,
    NetworkCard,
    Owners,
    /// Any that no verdict rests on, such as the CPUs'.
    #[serde(other)]
    Readings,
}

impl Topic {
    /// `None` for a fault that hides nothing, such as a failed push, or that the summary tells in other words.
    pub(super) fn of(fault: &Fault) -> Option<Self> {
        Some(match fault.source {
            "sysfs" if fault.gpu.is_some() => Self::Gpu,
            "sysfs" | "devices" => Self::Gpus,
            "history" => Self::History,
            "state" | "saving" => Self::Saving,
            "kernel_log" => Self::KernelLog,
            "rdma" => Self::NetworkCard,
            "processes" | "slurm_prolog" | "kubelet" | "owners" => Self::Owners,
            "cpu" | "hsmp" | "powercap" | "counters" => Self::Readings,
            _ => return None,
        })
    }
}

pub(super) fn all(readings: &Readings, settings: &Settings) -> Vec<Unseen> {
    let mut unseen = silent_gpus(readings);
    for gpu in readings.gpus.iter().filter(|gpu| gpu.is_up()) {
        for check in &gpu.suspicions {
            let subject = format!("GPU {} may have the problem {check}", gpu.number);
            let fault =
                Fault::note(subject, "that check fails now, and counts once it has failed for --health.sustain");
            unseen.push(Unseen::new(Topic::Gpu, fault.on(gpu.address)));
        }
    }
    for fault in &readings.faults {
        // Every file of a GPU that does not answer has a fault too.
        let is_told =
            fault.gpu.is_some_and(|gpu| readings.gpus.iter().any(|each| each.address == gpu && !each.is_up()));
        if let Some(topic) = Topic::of(fault).filter(|_| !is_told) {
            unseen.push(Unseen::new(topic, fault.clone()));
        }
    }
    if let Some(why) = &readings.why_no_gpus {
        unseen.push(Unseen::new(Topic::Gpus, Fault::note("no GPU metrics", why)));
    } else {
        unseen.extend(switched_off(settings));
        if readings.gpus_left_out > 0 {
            let subject = format!("{} of the node's GPUs", readings.gpus_left_out);
            unseen.push(Unseen::new(Topic::LeftOut, Fault::note(subject, "--devices leaves them out")));
        }
        if !unseen.iter().any(|each| each.what == Topic::KernelLog) {
            unseen.extend(gap_in_kernel_log(readings, settings).map(|fault| Unseen::new(Topic::KernelLog, fault)));
        }
    }
    for address in &readings.unidentified {
        let fault = Fault::new(format!("the device at {address} may be a GPU"), "its ids could not be read");
        unseen.push(Unseen::new(Topic::Gpus, fault));
    }
    // A source that is late for this poll has no fault until it has missed its own deadline.
    for source in readings.sources.iter().filter(|source| !source.up) {
        let fault = Fault::new(format!("no readings from the source {}", source.name), "it failed, or was late");
        let topic = Topic::of(&fault.clone().of_source(source.name));
        if let Some(topic) = topic.filter(|&topic| unseen.iter().all(|each| each.what != topic)) {
            unseen.push(Unseen::new(topic, fault));
        }
    }
    unseen.sort_by_key(|each| each.what);
    unseen
}

fn silent_gpus(readings: &Readings) -> Vec<Unseen> {
    let silent = readings.gpus.iter().filter(|gpu| GpuState::of(gpu) == GpuState::NotAnswering);
    let unseen = silent.map(|gpu| {
        let cause = match gpu.reading {
            Some(_) => "it gives only errors",
            None if readings.has_listed_gpus() => "it did not answer in time",
            None => "the list of GPUs could not be read",
        };
        let fault = Fault::new(format!("no readings from GPU {}", gpu.number), cause);
        Unseen::new(Topic::Gpu, fault.on(gpu.address).remedy("see dmesg"))
    });
    unseen.collect()
}

fn switched_off(settings: &Settings) -> Vec<Unseen> {
    let mut unseen = Vec::new();
    if !settings.groups.has(Group::Health) {
        unseen.push(Unseen::new(Topic::Health, Fault::note("no GPU is judged", "--metrics leaves out health")));
    }
    if !settings.groups.has(Group::Rdma) {
        unseen
            .push(Unseen::new(Topic::NetworkCard, Fault::note("no network card is read", "--metrics leaves out rdma")));
    }
    if !settings.groups.has(Group::Workload) || !settings.workload.processes {
        let fault = Fault::note("the programs on each GPU are not shown", "the exporter does not look at processes")
            .remedy("switch on --workload.processes and the group workload, or set the chart's features.processes");
        unseen.push(Unseen::new(Topic::Owners, fault));
    }
    unseen
}

/// For a log that has no fault of its own to tell why.
fn gap_in_kernel_log(readings: &Readings, settings: &Settings) -> Option<Fault> {
    if readings.source("kernel_log").is_some() {
        let lost = readings.found.all().map(|LostRecords(lost)| *lost).find(|&lost| lost > 0)?;
        return Some(Fault::note(
            "a part of the kernel log was missed",
            format!("{lost} or more records were overwritten"),
        ));
    }
    let cause = if settings.events.kernel_log == KernelLogChoice::None {
        "--events.kernel-log is none"
    } else if !settings.groups.has_any(&[Group::Events, Group::Health]) {
        "--metrics leaves out events and health"
    } else {
        "it is not there, or has not been read yet"
    };
    Some(Fault::note("the kernel log was not read", cause))
}

impl Unseen {
    fn new(what: Topic, fault: Fault) -> Self {
        let remedy = fault.remedy.map(Text::new_static);
        Self { what, pci_address: fault.gpu, subject: fault.subject, cause: fault.cause, remedy }
    }
}

impl fmt::Display for Unseen {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.subject)?;
        if let Some(address) = self.pci_address {
            write!(out, " ({address})")?;
        }
        write!(out, ": {}", self.cause)?;
        if let Some(remedy) = &self.remedy {
            write!(out, "; {remedy}")?;
        }
        Ok(())
    }
}
