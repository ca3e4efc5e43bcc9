//! Settings from flags, the environment and a TOML file, validated once.

mod check;
mod command_line;
mod counters;
mod dme;
mod environment;
mod health;
mod kind;
mod kubernetes;
mod layers;
mod manual;
pub mod otlp;
mod packaging;
mod proxy;
mod report;
mod selector;
mod settings;
mod state;
mod table;
mod values;

use std::{ffi::OsString, path::PathBuf};

use anyhow::{Context, anyhow, ensure};
use figment::Figment;
use layers::{Layer, Variables};

use crate::model::{Group, Text};

pub use check::{CheckFormat, CheckRequest, Remote};
pub use command_line::{Command, Flags, Listed, parse as parse_command_line};
pub use counters::{CounterSettings, KeptDimensions, Selection};
pub use environment::remove_otel_variables;
pub use kubernetes::KubernetesSettings;
pub use proxy::Proxy;
pub use report::{Grouping, QueryServer, ReportFormat, ReportRequest, Subject};
pub use settings::{BackendChoice, KernelLogChoice, LogFormat, Settings, WorkloadSettings};
pub use state::{FILE_NAME as STATE_FILE_NAME, FolderOrigin};
pub use values::{ListenAddress, Names, PathChoice};

/// The demo has no job to disturb, and should be seen to move.
const DEMO_DEFAULTS: [(&str, &str); 2] = [("counters.interval", "1s"), ("counters.window", "20ms")];

/// `flags` holds the settings that the command line gave.
pub fn load(flags: Flags, environment: impl Iterator<Item = (OsString, OsString)>) -> anyhow::Result<Settings> {
    let variables = Variables::new(environment);
    let mut warnings: Vec<_> = variables.misspelled().collect();
    let flags = Layer::of(|setting| Some((flags.get(setting.name)?, format!("--{}", setting.name))));
    let own = Layer::of(|setting| Some((variables.0.get(&setting.variable())?, setting.variable())));
    let path = |merged: &Figment, key| merged.extract_inner::<PathBuf>(key).ok();

    // Each `join` adds a layer that is weaker than those before it.
    let mut merged = Figment::from(&flags).join(&own);
    let read = |path: PathBuf| Layer::of_file(&path).with_context(|| format!("config file {}", path.display()));
    let file = path(&merged, "config.file").map(read).transpose()?.unwrap_or_default();
    let pushes = otlp::is_on(&variables, &flags, &own, &file);
    // Unless we push, OpenTelemetry's variables are meant for other programs.
    let standard = if pushes { otlp::standard_layer(&variables, &merged, &mut warnings)? } else { Layer::default() };
    merged = merged.join(&standard).join(&file);
    let node_name = ["DS_NODE_NAME", "NODE_NAME"].iter().find_map(|name| variables.get(name).map(Text::from));
    let host_name = node_name.unwrap_or_else(|| rustix::system::uname().nodename().to_string_lossy().into());
    let of_dme = dme::read(path(&merged, "dme.config"), host_name.clone(), &mut warnings)?;
    merged = merged.join(&of_dme.settings);
    let is_demo = merged.extract_inner::<String>("demo").is_ok_and(|demo| !matches!(&*demo, "false" | "0"));
    let defaults = Layer::of(|setting| {
        let of_demo = DEMO_DEFAULTS.iter().find(|(name, _)| is_demo && *name == setting.name);
        Some((of_demo.map_or(setting.default, |(_, text)| text), setting.name.into()))
    });
    merged = merged.join(defaults);

    let mut settings = Settings { warnings, host_name, ..layers::extract(&merged)? };
    if !is_demo {
        settings.state.choose_folder(&settings.path.rootfs, &variables);
    }
    if let Some(otlp) = &mut settings.otlp {
        otlp.complete(&merged, &[&file, &standard, &own, &flags], &variables)?;
    }
    settings.otlp.take_if(|_| !pushes);
    settings.otlp_logs = settings
        .otlp
        .as_ref()
        .map(|otlp| otlp.for_logs(&merged, &variables, &mut settings.warnings))
        .transpose()?
        .flatten();
    for otlp in settings.otlp.iter_mut().chain(&mut settings.otlp_logs) {
        otlp.proxy = Proxy::for_endpoint(&otlp.endpoint, otlp.protocol == otlp::Protocol::Grpc, &variables)?;
    }
    settings.dme.complete(of_dme, settings.names);
    settings.counters.selection.add_if_offered(settings.dme.table.counters());
    let dimensions = settings.counters.parse_dimensions(settings.labels.names);
    dimensions.map_err(|why| anyhow!("{}: {why}", layers::origin(&merged, "counters.dimensions")))?;
    check_combination(settings)
}

fn check_combination(mut settings: Settings) -> anyhow::Result<Settings> {
    let has_health = settings.health_socket().is_none() || settings.groups.has(Group::Health);
    ensure!(has_health, "the health socket needs the group health; add it to --metrics");
    let kubernetes = &settings.kubernetes;
    for (is_on, flag, group) in [
        (kubernetes.watches_pods(), "pods", Group::Workload),
        (kubernetes.node_condition, "node-condition", Group::Health),
        (kubernetes.events, "events", Group::Health),
        (kubernetes.events, "events", Group::Events),
    ] {
        ensure!(
            !is_on || settings.groups.has(group),
            "--kubernetes.{flag} needs the group {}; add it to --metrics",
            group.name()
        );
    }
    let has_labels = !kubernetes.pod_labels.is_empty() || !kubernetes.group_labels.is_empty();
    ensure!(!has_labels || kubernetes.watches_pods(), "the labels of pods are read only with --kubernetes.pods");
    ensure!(
        settings.demo.is_none() || !kubernetes.is_on(),
        "the simulated faults of --demo must not reach a real cluster; leave out --demo or the --kubernetes flags"
    );
    ensure!(
        settings.web.job_names || !settings.workload.pids,
        "--workload.pids serves the programs of the jobs whose names --web.job-names=false hides; choose one"
    );
    if !settings.counters.selection.is_off() && !settings.counts() {
        settings.warnings.push("nothing is counted, since --metrics leaves out the group counters".into());
    }
    if settings.demo.is_some() {
        ensure!(settings.path.rootfs == *"/", "--demo brings its own files; leave out --path.rootfs or --demo");
        ensure!(
            settings.backend != BackendChoice::Amdsmi,
            "amd-smi cannot read the files of --demo; leave out --backend amdsmi or --demo"
        );
        settings.backend = BackendChoice::Sysfs;
    }
    Ok(settings)
}
