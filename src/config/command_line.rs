//! The command and its flags.

use std::{collections::BTreeMap, ffi::OsString};

use anyhow::{anyhow, ensure};
use clap::{
    Arg, ArgAction,
    error::{ContextKind, ErrorKind},
};

use super::table::{COUNTERS, COUNTERS_DIMENSIONS, DEMO, DEVICES, HEALTH_IGNORE, METRICS, SETTINGS, SWITCH, Setting};
use crate::source::{amdsmi, counters};

pub enum Command {
    Serve,
    Once,
    List {
        listed: Listed,
        json: bool,
    },
    Reference,
    AmdsmiHelper,
    CountersHelper,
    /// The text of `--help` or `--version`.
    Print(String),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Listed {
    Metrics,
    Blocks,
    AllCounters,
    ChosenCounters,
}

/// By setting name.
pub type Flags = BTreeMap<&'static str, String>;

const AFTER_HELP: &str = "\
A flag wins over its variable (--web.listen-address is AMD_EXPORTER_WEB_LISTEN_ADDRESS), which wins over the file.
OpenTelemetry's standard OTEL_* variables rank between those last two.

Examples:
  amd-exporter                            serve on port 9450
  amd-exporter --demo                     serve a simulated node
  amd-exporter once --metrics temp,power  print one scrape
  amd-exporter --counters default         also count what the compute units, matrix cores and L2 do";

fn flag(setting: &Setting) -> Arg {
    let is_list = [METRICS.name, DEVICES.name, COUNTERS.name, COUNTERS_DIMENSIONS.name, HEALTH_IGNORE.name]
        .contains(&setting.name);
    let action = if is_list { ArgAction::Append } else { ArgAction::Set };
    let flag = Arg::new(setting.name)
        .long(setting.name)
        .value_name(setting.placeholder)
        .action(action)
        .global(true)
        .help_heading(match setting.name.split('.').next() {
            Some("otlp") => "OTLP",
            Some("workload") => "Workloads",
            Some("health") => "Health",
            Some("counters") => "Hardware counters",
            _ => "Options",
        });
    // `list --counters` takes no value.
    let flag = if setting.name == COUNTERS.name { flag.num_args(0..=1) } else { flag };
    match setting.default {
        _ if setting.name == DEMO.name || setting.placeholder == SWITCH => {
            flag.num_args(0..=1).require_equals(true).default_missing_value("true").help(setting.help)
        }
        "" => flag.help(setting.help),
        default => flag.help(format!("{} [default: {default}]", setting.help)),
    }
}

fn grammar() -> clap::Command {
    let json = Arg::new("json").long("json").action(ArgAction::SetTrue).help("Print JSON");
    let blocks = Arg::new("blocks")
        .long("blocks")
        .action(ArgAction::SetTrue)
        .help("Show the blocks that have hardware counters");
    let list = clap::Command::new("list")
        .about("Show this machine's metrics and strings; with --counters, its hardware counters");
    clap::Command::new(env!("CARGO_PKG_NAME"))
        .version(env!("CARGO_PKG_VERSION"))
        .about("Prometheus and OTLP exporter for AMD GPUs and CPUs. Without a command, it serves /metrics.")
        .after_help(AFTER_HELP)
        .args_override_self(true)
        .args(SETTINGS.iter().map(flag))
        .subcommand(clap::Command::new("once").about("Print one scrape and exit"))
        .subcommand(list.arg(json).arg(blocks))
        .subcommand(clap::Command::new("reference").hide(true))
        .subcommand(clap::Command::new(amdsmi::child::COMMAND).hide(true))
        .subcommand(clap::Command::new(counters::child::COMMAND).hide(true))
}

pub fn parse(arguments: impl Iterator<Item = OsString>) -> anyhow::Result<(Command, Flags)> {
    let matches = match grammar().try_get_matches_from(arguments) {
        Ok(matches) => matches,
        Err(error) if !error.use_stderr() => return Ok((Command::Print(error.to_string()), Flags::new())),
        Err(error) => return Err(anyhow!(one_line(&error))),
    };
    let counters: Option<Vec<&String>> = matches.get_many(COUNTERS.name).map(Iterator::collect);
    let command = match matches.subcommand() {
        None => Command::Serve,
        Some(("once", _)) => Command::Once,
        Some(("list", list)) => {
            let listed = match &counters {
                Some(names) if names.is_empty() => Listed::AllCounters,
                _ if list.get_flag("blocks") => Listed::Blocks,
                Some(names) if !names.iter().any(|name| name.eq_ignore_ascii_case(COUNTERS.default)) => {
                    Listed::ChosenCounters
                }
                _ => Listed::Metrics,
            };
            Command::List { listed, json: list.get_flag("json") }
        }
        Some(("reference", _)) => Command::Reference,
        Some((counters::child::COMMAND, _)) => Command::CountersHelper,
        Some(_) => Command::AmdsmiHelper,
    };
    ensure!(
        matches!(command, Command::List { .. }) || counters.is_none_or(|names| !names.is_empty()),
        "--counters needs a value: off, default, or names from `list --counters`"
    );
    let given = |setting: &Setting| {
        Some((setting.name, matches.get_many::<String>(setting.name)?.cloned().collect::<Vec<_>>().join(",")))
    };
    Ok((command, SETTINGS.iter().filter_map(given).collect()))
}

fn one_line(error: &clap::Error) -> String {
    let context = |kind| error.get(kind).map(ToString::to_string).unwrap_or_default();
    match error.kind() {
        ErrorKind::UnknownArgument => {
            let flags: Vec<_> = SETTINGS
                .iter()
                .map(|setting| format!("--{}{}", setting.name, if setting.name == DEMO.name { "[=NODE]" } else { "" }))
                .collect();
            format!("unknown argument {:?}; choose from {}", context(ContextKind::InvalidArg), flags.join(", "))
        }
        ErrorKind::InvalidSubcommand => {
            format!(
                "unknown command {:?}; choose from once, list, or none to serve",
                context(ContextKind::InvalidSubcommand)
            )
        }
        _ => format!(
            "{}; see --help",
            error.to_string().lines().next().unwrap_or_default().trim_start_matches("error: ")
        ),
    }
}
