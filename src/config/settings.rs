//! The settings as the program uses them. The structs are laid out as the TOML file is.

use std::{path::PathBuf, time::Duration};

use serde::Deserialize;
use tracing::level_filters::LevelFilter;

use super::{
    counters::CounterSettings,
    dme::DmeSettings,
    health::HealthSettings,
    kubernetes::KubernetesSettings,
    otlp::OtlpSettings,
    state::StateSettings,
    values::{self, ListenAddress, Names, PathChoice, parsed},
};
use crate::{
    host::pause::PauseMarker,
    model::{DeviceChoice, Group, Groups, HealthLimits, LabelNames, Text},
    simulate::Preset,
};

const DME_SOCKET: &str = "var/lib/amd-metrics-exporter/amdgpu_device_metrics_exporter_grpc.socket";

#[derive(Clone, Deserialize)]
pub struct Settings {
    pub web: Web,
    pub path: Paths,
    pub state: StateSettings,
    pub backend: BackendChoice,
    pub amdsmi: Amdsmi,
    #[serde(rename = "metrics", deserialize_with = "parsed")]
    pub groups: Groups,
    #[serde(deserialize_with = "parsed")]
    pub devices: DeviceChoice,
    pub collect: Collect,
    pub labels: Labels,
    #[serde(deserialize_with = "parsed")]
    pub names: Names,
    #[serde(deserialize_with = "values::demo")]
    pub demo: Option<Preset>,
    pub log: Log,
    pub(super) pause: File,
    pub workload: WorkloadSettings,
    #[serde(with = "HealthSettings")]
    pub health: HealthLimits,
    pub events: Events,
    pub kubernetes: KubernetesSettings,
    pub counters: CounterSettings,
    /// `None` while pushing is off.
    pub otlp: Option<OtlpSettings>,
    /// The same for events, which go as log records.
    #[serde(skip)]
    pub otlp_logs: Option<OtlpSettings>,
    pub dme: DmeSettings,
    /// In a pod, the node's.
    #[serde(skip)]
    pub host_name: Text,
    /// For the log, once it has started.
    #[serde(skip)]
    pub warnings: Vec<String>,
}

impl Settings {
    pub fn pause_marker(&self) -> PauseMarker {
        PauseMarker::new(self.pause.file.as_deref(), &self.path.rootfs)
    }

    /// For a command that looks at a node which a server may be serving.
    pub fn look_for_state_of_package(&mut self) {
        if self.demo.is_none() {
            self.state.fall_back_on_package(&self.path.rootfs);
        }
    }

    pub fn counts(&self) -> bool {
        !self.counters.selection.is_off() && self.groups.has(Group::Counters)
    }

    pub fn health_socket(&self) -> Option<PathBuf> {
        self.dme.health_socket.clone().or_else(|| self.dme.health.then(|| self.path.rootfs.join(DME_SOCKET)))
    }
}

#[derive(Clone, Deserialize)]
pub struct Events {
    #[serde(rename = "kernel-log")]
    pub kernel_log: KernelLogChoice,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum KernelLogChoice {
    Auto,
    Syslog,
    None,
}

#[derive(Clone, Deserialize)]
pub struct Web {
    /// `None` is the word `none`.
    #[serde(rename = "listen-address", deserialize_with = "values::listen")]
    pub listen_address: Option<ListenAddress>,
    pub config: File,
    #[serde(rename = "job-names")]
    pub job_names: bool,
}

#[derive(Clone, Deserialize)]
pub struct File {
    pub file: Option<PathBuf>,
}

#[derive(Clone, Deserialize)]
pub struct Paths {
    #[serde(deserialize_with = "values::folder")]
    pub rootfs: PathBuf,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum BackendChoice {
    Auto,
    Amdsmi,
    Sysfs,
}

#[derive(Clone, Deserialize)]
pub struct Amdsmi {
    pub library: Option<PathBuf>,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Collect {
    pub timeout: Duration,
    pub slow_interval: Duration,
}

#[derive(Clone, Deserialize)]
pub struct Labels {
    #[serde(rename = "instance", deserialize_with = "values::instance_label")]
    pub names: LabelNames,
}

#[derive(Clone, Deserialize)]
pub struct Log {
    #[serde(deserialize_with = "parsed")]
    pub level: LevelFilter,
    pub format: LogFormat,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LogFormat {
    Logfmt,
    Json,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct WorkloadSettings {
    pub processes: bool,
    pub pids: bool,
    pub occupancy: bool,
    pub limit: usize,
    pub scan_interval: Duration,
    #[serde(deserialize_with = "parsed")]
    pub kubelet_socket: PathChoice,
}
