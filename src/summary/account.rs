//! An account in the summary. Its keys are named as the metrics' labels are, and owe nothing to the state file's.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use strum::VariantArray;

use crate::model::{Account, Charges, EventKind, Gpu, JobDetails, KeptAccount, Owner, PciAddress, Pod, Readings, Text};

#[derive(Serialize, Deserialize)]
pub struct AccountSummary {
    pub device: u16,
    pub pci_address: PciAddress,
    pub partition: Option<u16>,
    /// How many partitions the GPU had.
    pub partitions: Option<u16>,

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
    pub(super) fn new(
        KeptAccount { device, address, shares_host_memory, account }: KeptAccount,
        readings: &Readings,
    ) -> Self {
        let gpu = readings.gpus.iter().find(|gpu| gpu.address == address);
        let vram_size_bytes = gpu.and_then(|gpu| vram_size(gpu, &account));
        let Account { partition, owner, job, started, ended, charges, peak_bytes, events } = account;
        let [vram_peak_bytes, gtt_peak_bytes] = peak_bytes;
        Self {
            device,
            pci_address: address,
            partition: partition.map(|(number, _)| number),
            partitions: partition.map(|(_, count)| count),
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
            gtt_size_bytes: gpu.and_then(|gpu| pool_size(gpu, "gtt")),
            shares_host_memory,
            events: events.into_iter().map(|(kind, count)| (kind.name().into(), count)).collect(),
        }
    }

    pub fn into_account(self) -> Account {
        let container = self.container.unwrap_or_default();
        let pod = self.namespace.zip(self.pod).map(|(namespace, name)| Pod { namespace, name, container });
        let events = EventKind::VARIANTS.iter().filter_map(|&kind| Some((kind, *self.events.get(kind.name())?)));
        Account {
            partition: self.partition.zip(self.partitions),
            owner: Owner {
                pod,
                job_id: self.job_id,
                container_id: self.container_id,
                unit: self.unit,
                program: self.program,
                pid: None,
            },
            job: JobDetails {
                user: self.job_user,
                partition: self.job_partition,
                cluster: self.job_cluster,
                account: self.job_account,
                name: self.job_name,
                array_task: self.job_array_task,
            },
            started: self.started,
            ended: self.ended,
            charges: Charges {
                held_seconds: self.held_seconds,
                gpu_seconds: self.charged_seconds,
                joules: self.energy_joules,
                busy_seconds: self.busy_seconds,
                power_throttled_seconds: self.power_throttled_seconds,
                thermal_throttled_seconds: self.thermal_throttled_seconds,
            },
            peak_bytes: [self.vram_peak_bytes, self.gtt_peak_bytes],
            events: events.collect(),
        }
    }
}

/// That of the account's partition, if it has one.
fn vram_size(gpu: &Gpu, account: &Account) -> Option<u64> {
    match account.position() {
        Some(position) => gpu.identity.as_ref()?.partitions.iter().find(|each| each.position == position)?.memory_bytes,
        None => pool_size(gpu, "vram"),
    }
}

fn pool_size(gpu: &Gpu, pool: &str) -> Option<u64> {
    gpu.reading.as_ref()?.memory_size.get(pool).map(|bytes| bytes as u64)
}
