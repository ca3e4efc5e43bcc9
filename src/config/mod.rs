//! Settings from flags, the environment and a TOML file, validated once.

mod command_line;
mod counters;
pub mod dme;
mod environment;
mod health;
pub mod layers;
mod manual;
pub mod otlp;
pub mod table;
pub mod values;
mod workloads;

use std::{ffi::OsString, path::PathBuf, sync::Arc, time::Duration};

use anyhow::{bail, ensure};
use layers::Layers;
use tracing::level_filters::LevelFilter;

use crate::{
    host::pause::PauseMarker,
    model::{DeviceChoice, Group, Groups, LabelNames},
    simulate::Preset,
};

pub use command_line::{Command, Flags, Listed, parse as parse_command_line};
pub use counters::{CounterSettings, KeptDimensions};

pub use environment::remove_otel_variables;
pub use health::HealthSettings;
pub use values::{BackendChoice, ListenAddress, LogFormat, SHORTEST_TIMEOUT};

pub struct Settings {
    /// `None` is the word `none`.
    pub listen: Option<ListenAddress>,
    pub web_config: Option<PathBuf>,
    pub root: PathBuf,
    pub backend: BackendChoice,
    pub amdsmi_library: Option<PathBuf>,
    pub groups: Groups,
    pub devices: DeviceChoice,
    pub timeout: Duration,
    pub label_names: LabelNames,
    pub demo: Option<Preset>,
    pub log_level: LevelFilter,
    pub log_format: LogFormat,
    pause_file: Option<PathBuf>,
    pub workloads: workloads::WorkloadSettings,
    pub health: HealthSettings,
    pub counters: CounterSettings,
    pub otlp: Option<otlp::OtlpSettings>,
    pub dme: Arc<dme::DmeSettings>,
    /// For the log, once it has started.
    pub warnings: Vec<String>,
}

impl Settings {
    pub fn pause_marker(&self) -> PauseMarker {
        PauseMarker::new(self.pause_file.as_deref(), &self.root)
    }

    pub fn counts(&self) -> bool {
        !self.counters.selection.is_off() && self.groups.has(Group::Counters)
    }
}

/// `flags` holds the settings that the command line gave.
pub fn load(flags: Flags, environment: impl Iterator<Item = (OsString, OsString)>) -> anyhow::Result<Settings> {
    let mut layers = Layers::read(flags, environment)?;
    let dme = Arc::new(dme::load(&mut layers)?);
    let label_names = layers.get(&table::INSTANCE_LABEL, values::label_names)?;
    let demo = layers.get(&table::DEMO, |text| values::choose(text, values::DEMOS))?;
    let mut settings = Settings {
        listen: layers.get(&table::LISTEN_ADDRESS, values::listen_address)?,
        web_config: layers.get(&table::WEB_CONFIG_FILE, values::optional_path)?,
        root: layers.get(&table::ROOTFS, values::folder)?,
        backend: layers.get(&table::BACKEND, |text| values::choose(text, values::BACKENDS))?,
        amdsmi_library: layers.get(&table::AMDSMI_LIBRARY, values::optional_path)?,
        groups: layers.get(&table::METRICS, str::parse)?,
        devices: layers.get(&table::DEVICES, str::parse)?,
        timeout: layers.get(&table::TIMEOUT, values::timeout)?,
        label_names,
        demo,
        log_level: layers.get(&table::LOG_LEVEL, |text| values::choose(text, values::LOG_LEVELS))?,
        log_format: layers.get(&table::LOG_FORMAT, |text| values::choose(text, values::LOG_FORMATS))?,
        pause_file: layers.get(&table::PAUSE_FILE, values::optional_path)?,
        workloads: workloads::load(&layers)?,
        health: health::load(&layers)?,
        counters: counters::load(&layers, label_names, demo.is_some())?,
        otlp: otlp::load(&mut layers)?,
        dme,
        warnings: layers.warnings(),
    };
    settings.counters.selection.add_if_offered(settings.dme.layer.counters());
    let has_health = settings.dme.socket(&settings.root).is_none() || settings.groups.has(Group::Health);
    ensure!(has_health, "the health socket needs the group health; add it to --metrics");
    if !settings.counters.selection.is_off() && !settings.counts() {
        settings.warnings.push("nothing is counted, since --metrics leaves out the group counters".into());
    }
    if settings.demo.is_some() {
        ensure!(settings.root.as_os_str() == "/", "--demo brings its own files; leave out --path.rootfs or --demo");
        if settings.backend == BackendChoice::Amdsmi {
            bail!("amd-smi cannot read the files of --demo; leave out --backend amdsmi or --demo");
        }
        settings.backend = BackendChoice::Sysfs;
    }
    Ok(settings)
}
