//! An account in the summary. Its keys are named as the metrics' labels are, and owe nothing to the state file's.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::model::{Account, KeptAccount, PciAddress, Text};

#[derive(Serialize, Deserialize)]
pub struct AccountSummary {
    pub device: u16,
    pub pci_address: PciAddress,
    pub partition: Option<u16>,
    /// How many partitions the GPU had.
    pub partitions: Option<u16>,

    /// Its owner's, for people.
    #[serde(default)]
    pub name: String,
    pub kind: Text,
    pub namespace: Option<Text>,
    pub pod: Option<Text>,
    pub container: Option<Text>,
    pub job_id: Option<Text>,
    pub job_user: Option<Text>,
    pub job_partition: Option<Text>,
    pub job_cluster: Option<Text>,
    pub job_account: Option<Text>,
    pub job_name: Option<Text>,
    pub job_array_task: Option<Text>,
    pub container_id: Option<Text>,
    pub unit: Option<Text>,
    pub program: Option<Text>,

    /// In Unix seconds.
    pub started: u64,
    pub ended: Option<f64>,
    pub held_seconds: f64,
    pub charged_seconds: f64,
    pub energy_joules: Option<f64>,
    pub busy_seconds: Option<f64>,
    pub power_throttled_seconds: Option<f64>,
    pub thermal_throttled_seconds: Option<f64>,
    pub vram_peak_bytes: Option<u64>,
    pub gtt_peak_bytes: Option<u64>,
    pub vram_size_bytes: Option<u64>,
    pub gtt_size_bytes: Option<u64>,
    pub shares_host_memory: bool,
    /// By kind.
    pub events: BTreeMap<Text, u64>,
}

impl AccountSummary {
    pub(super) fn new(kept: KeptAccount) -> Self {
        let KeptAccount {
            device,
            address,
            size_bytes: [vram_size_bytes, gtt_size_bytes],
            shares_host_memory,
            account,
            ..
        } = kept;
        let Account { partition, owner, job, started, ended, charges, peak_bytes, events, .. } = account;
        let [vram_peak_bytes, gtt_peak_bytes] = peak_bytes;
        Self {
            device,
            pci_address: address,
            partition: partition.map(|(number, _)| number),
            partitions: partition.map(|(_, count)| count),
            name: owner.name(&job),
            kind: owner.kind().into(),
            namespace: owner.pod.as_ref().map(|pod| pod.namespace.clone()),
            pod: owner.pod.as_ref().map(|pod| pod.name.clone()),
            container: owner.pod.map(|pod| pod.container),
            job_id: owner.job_id,
            job_user: job.user,
            job_partition: job.partition,
            job_cluster: job.cluster,
            job_account: job.account,
            job_name: job.name,
            job_array_task: job.array_task,
            container_id: owner.container_id,
            unit: owner.unit,
            program: owner.program,
            started,
            ended,
            held_seconds: charges.held_seconds,
            charged_seconds: charges.gpu_seconds,
            energy_joules: charges.joules,
            busy_seconds: charges.busy_seconds,
            power_throttled_seconds: charges.power_throttled_seconds,
            thermal_throttled_seconds: charges.thermal_throttled_seconds,
            vram_peak_bytes,
            gtt_peak_bytes,
            vram_size_bytes,
            gtt_size_bytes,
            shares_host_memory,
            events: events.into_iter().map(|(kind, count)| (kind.name().into(), count)).collect(),
        }
    }
}
