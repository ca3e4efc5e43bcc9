//! The labels that DME puts on every series. One that is unknown is there too, and empty.

use smol_str::{ToSmolStr, format_smolstr};

use super::processor::Processor;
use crate::model::{Identity, Label, Text, Workload, is_virtual};

/// That of DME's chart. Its dashboards show nothing without one.
const DEFAULT_CLUSTER: &str = "amdgpu-k8s-metrics-exporter";
pub const CLUSTER: &str = "cluster_name";
pub const HOSTNAME: &str = "hostname";
pub const UUID: &str = "gpu_uuid";

type Row = (&'static str, fn(&Processor) -> Option<Text>);

/// With [`HOSTNAME`], [`CLUSTER`] and [`UUID`]. DME has the last two on request only, but its dashboards need them.
pub const ALWAYS: &[Row] = &[
    ("gpu_id", |of| Some(of.id.to_smolstr())),
    ("card_model", |of| string(of, |gpu| &gpu.model_number).or_else(|| string(of, |gpu| &gpu.product_name))),
    ("serial_number", |of| string(of, |gpu| &gpu.serial)),
    ("gpu_partition_id", |of| {
        let can_split = of.partition.is_some() || string(of, |gpu| &gpu.compute_partition).is_some();
        Some(if can_split { of.number().to_smolstr() } else { "NA".into() })
    }),
    ("gpu_compute_partition_type", |of| mode(of, |gpu| &gpu.compute_partition)),
    ("gpu_memory_partition_type", |of| mode(of, |gpu| &gpu.memory_partition)),
    ("deployment_mode", |of| Some(if is_virtual(of.identity()?.device_id) { "vm_vf" } else { "baremetal" }.into())),
    ("pod", |of| Some(pod(of)?.owner.pod.clone()?.name)),
    ("namespace", |of| Some(pod(of)?.owner.pod.clone()?.namespace)),
    ("container", |of| Some(pod(of)?.owner.pod.clone()?.container)),
    ("job_id", |of| job(of)?.owner.job_id.clone()),
    ("job_user", |of| job(of)?.job.user.clone()),
    ("job_partition", |of| job(of)?.job.partition.clone()),
];

pub const OPTIONAL: &[Row] = &[
    ("card_series", |of| string(of, |gpu| &gpu.product_name)),
    ("card_vendor", |of| string(of, |gpu| &gpu.vendor)),
    ("driver_version", |of| string(of, |gpu| &gpu.driver_version)),
    ("vbios_version", |of| string(of, |gpu| &gpu.vbios_version)),
];

#[derive(Default)]
pub struct Labels {
    pub hostname: Text,
    pub optional: Vec<&'static Row>,
    pub cluster: Option<Text>,
    pub custom: Vec<Label>,
}

impl Labels {
    pub fn of_node(&self) -> Vec<Label> {
        self.with_cluster(None).collect()
    }

    pub fn of(&self, processor: &Processor, simulated: bool) -> Vec<Label> {
        let rows = ALWAYS.iter().chain(self.optional.iter().copied());
        let own = rows.map(|(name, value)| Label::new(name, value(processor).unwrap_or_default()));
        let shared = self.with_cluster(job(processor).and_then(|job| job.job.cluster.clone()));
        // Dashboards tell GPUs apart by this alone, and APUs and virtual functions have none.
        let place = || format_smolstr!("{}/{}/{}", self.hostname, processor.gpu.address, processor.number());
        let uuid = Label::new(UUID, processor.uuid().map_or_else(place, Into::into));
        own.chain([uuid]).chain(shared).chain(simulated.then(|| Label::new("simulated", "true"))).collect()
    }

    fn with_cluster(&self, of_slurm: Option<Text>) -> impl Iterator<Item = Label> {
        let cluster = self.cluster.clone().or(of_slurm).unwrap_or_else(|| Text::new_static(DEFAULT_CLUSTER));
        [Label::new(HOSTNAME, self.hostname.clone()), Label::new(CLUSTER, cluster)]
            .into_iter()
            .chain(self.custom.clone())
    }
}

fn string(of: &Processor, field: fn(&Identity) -> &Option<Text>) -> Option<Text> {
    field(of.identity()?).clone()
}

fn mode(of: &Processor, field: fn(&Identity) -> &Option<Text>) -> Option<Text> {
    Some(string(of, field).map_or("none".into(), |mode| mode.to_lowercase().into()))
}

/// A series has room for one. The first by name does not change from scrape to scrape.
fn pod<'a>(of: &Processor<'a>) -> Option<&'a Workload> {
    of.workloads().filter(|workload| workload.owner.pod.is_some()).min_by_key(|workload| &workload.owner.pod)
}

fn job<'a>(of: &Processor<'a>) -> Option<&'a Workload> {
    of.workloads().filter(|workload| workload.owner.job_id.is_some()).min_by_key(|workload| &workload.owner.job_id)
}
