//! The command and its flags.

use std::{collections::BTreeMap, ffi::OsString, path::PathBuf};

use anyhow::{Context, anyhow, ensure};
use clap::{
    Arg, ArgAction, ValueHint,
    error::{ContextKind, ErrorKind},
    value_parser,
};
use clap_complete::Shell;

use super::{
    check::{self, CheckRequest},
    kind::Kind,
    manual, packaging,
    report::{self, ReportRequest},
    table::{self, SECTIONS, Setting},
};
use crate::helper::{AMDSMI_COMMAND, COUNTERS_COMMAND};

pub enum Command {
    Serve,
    Once,
    List {
        listed: Listed,
        json: bool,
    },
    Doctor,
    Check(CheckRequest),
    Events {
        saved_log: Option<PathBuf>,
        json: bool,
    },
    Report(ReportRequest),
    Capture {
        file: PathBuf,
        /// As `--devices` spells it.
        gpu_for_support: Option<String>,
    },
    /// Network cards, and GPUs as `--devices` spells them.
    Forget(String),
    Reference,
    DmeReference,
    AmdsmiHelper,
    CountersHelper,
    /// The text of `--help`, `--version`, the man page or completions.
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
A flag wins over its variable, which wins over the file.
The variable of --log.level is AMD_EXPORTER_LOG_LEVEL, and so on.
OpenTelemetry's OTEL_* variables rank between ours and the file.

Examples:
  amd-exporter                            serve on port 9450
  amd-exporter --demo                     serve a simulated node
  amd-exporter once --metrics temp,power  print one scrape
  amd-exporter doctor                     find out why a reading is missing
  amd-exporter capture                    save the files behind a wrong one
  amd-exporter check                      say whether the GPUs are fit for work
  amd-exporter events --kernel-log FILE   explain the faults in a saved dmesg
  amd-exporter report --job 4711          show what a job has used
  amd-exporter --counters default         add hardware counters
  amd-exporter --names native,dme         add the names of AMD's own exporter
  amd-exporter --otlp.endpoint URL        also push over OTLP";

/// These add up when they are given more than once.
const REPEATABLE: [&str; 8] = [
    "metrics",
    "names",
    "devices",
    "counters",
    "counters.dimensions",
    "health.ignore",
    "kubernetes.pod-labels",
    "kubernetes.group-labels",
];

fn flag(section: &'static str, setting: &Setting) -> Arg {
    let flag = Arg::new(setting.name)
        .long(setting.name)
        .value_name(setting.kind.placeholder())
        .action(if REPEATABLE.contains(&setting.name) { ArgAction::Append } else { ArgAction::Set })
        .global(true)
        .value_hint(match setting.kind.placeholder() {
            "FILE" | "PATH" => ValueHint::FilePath,
            "FOLDER" => ValueHint::DirPath,
            _ => ValueHint::Other,
        })
        .help_heading(section);
    // `list --counters` takes no value.
    let flag = if setting.name == "counters" { flag.num_args(0..=1) } else { flag };
    match (setting.kind, setting.default) {
        (Kind::Switch | Kind::SwitchOr(_), _) => {
            flag.num_args(0..=1).require_equals(true).default_missing_value("true").help(setting.help)
        }
        (_, "") => flag.help(setting.help),
        (_, default) => flag.help(format!("{} [default: {default}]", setting.help)),
    }
}

/// Without the hidden commands, which completions would offer.
fn public_grammar() -> clap::Command {
    let shell = Arg::new("shell")
        .value_name("SHELL")
        .required(true)
        .ignore_case(true)
        .value_parser(value_parser!(Shell))
        .help("The shell, such as bash, zsh or fish");
    let file = Arg::new("file")
        .value_name("FILE")
        .value_parser(value_parser!(PathBuf))
        .default_value("amd-exporter-capture.tar.gz")
        .help("The archive to write, or - for standard output");
    let capture =
        clap::Command::new("capture").about("Archive the files that two polls read, for a report of a wrong value");
    let for_support = Arg::new("for-support")
        .long("for-support")
        .value_name("GPU")
        .help("Instead, archive what a vendor needs to replace this GPU, by number or PCI address");
    let devices = Arg::new("devices-to-forget")
        .value_name("DEVICES")
        .required(true)
        .num_args(1..)
        .help("GPUs by number or PCI address, network cards by name, history after a damaged state file, or all");
    let forget = clap::Command::new("forget")
        .about("Drop what is remembered of a GPU or network card that was removed or repaired");
    let json = Arg::new("json").long("json").action(ArgAction::SetTrue).help("Print JSON");
    let saved_log = Arg::new("kernel-log")
        .long("kernel-log")
        .value_name("FILE")
        .value_parser(value_parser!(PathBuf))
        .help("Explain this saved log instead, or - for standard input");
    let events = clap::Command::new("events").about("Show this node's recent GPU faults, and what to do about them");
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
        .args(SECTIONS.iter().flat_map(|(section, settings)| settings.iter().map(|setting| flag(section, setting))))
        .subcommand(clap::Command::new("once").about("Print one scrape and exit"))
        .subcommand(list.arg(json.clone()).arg(blocks))
        .subcommand(check::grammar())
        .subcommand(events.arg(saved_log).arg(json))
        .subcommand(report::grammar())
        .subcommand(clap::Command::new("doctor").about("Try each source, and say what is missing and how to fix it"))
        .subcommand(capture.arg(file).arg(for_support))
        .subcommand(forget.arg(devices))
        .subcommand(clap::Command::new("completions").about("Print a shell's completion script").arg(shell))
}

fn grammar() -> clap::Command {
    let hidden =
        ["reference", "dme-reference", "man", "sample-config", "chart-schema", AMDSMI_COMMAND, COUNTERS_COMMAND];
    public_grammar().subcommands(hidden.map(|name| clap::Command::new(name).hide(true)))
}

pub fn parse(arguments: impl Iterator<Item = OsString>) -> anyhow::Result<(Command, Flags)> {
    let arguments: Vec<_> = arguments.collect();
    let matches = match grammar().try_get_matches_from(&arguments) {
        Ok(matches) => matches,
        Err(error) if !error.use_stderr() => return Ok((Command::Print(error.to_string()), Flags::new())),
        Err(error) => return Err(anyhow!(one_line(&error, arguments.iter().any(|word| word == "report")))),
    };
    let counters: Option<Vec<&String>> = matches.get_many("counters").map(Iterator::collect);
    let command = match matches.subcommand() {
        None => Command::Serve,
        Some(("once", _)) => Command::Once,
        Some(("list", list)) => {
            let listed = match &counters {
                Some(names) if names.is_empty() => Listed::AllCounters,
                _ if list.get_flag("blocks") => Listed::Blocks,
                Some(names) if !names.iter().any(|name| name.eq_ignore_ascii_case("off")) => Listed::ChosenCounters,
                _ => Listed::Metrics,
            };
            Command::List { listed, json: list.get_flag("json") }
        }
        Some(("doctor", _)) => Command::Doctor,
        Some(("check", arguments)) => Command::Check(check::request(arguments).context("check needs a format")?),
        Some(("events", arguments)) => {
            Command::Events { saved_log: arguments.get_one("kernel-log").cloned(), json: arguments.get_flag("json") }
        }
        Some(("report", arguments)) => Command::Report(report::request(arguments)?),
        Some(("capture", arguments)) => Command::Capture {
            file: arguments.get_one("file").cloned().unwrap_or_default(),
            gpu_for_support: arguments.get_one("for-support").cloned(),
        },
        Some(("forget", arguments)) => Command::Forget(
            arguments
                .get_many::<String>("devices-to-forget")
                .into_iter()
                .flatten()
                .cloned()
                .collect::<Vec<_>>()
                .join(","),
        ),
        Some(("completions", arguments)) => {
            let shell = arguments.get_one("shell").context("completions needs a shell")?;
            Command::Print(manual::completions(public_grammar(), *shell)?)
        }
        Some(("man", _)) => Command::Print(manual::man_page(public_grammar())?),
        Some(("sample-config", _)) => Command::Print(packaging::sample_file()),
        Some(("chart-schema", _)) => Command::Print(packaging::chart_schema()),
        Some(("reference", _)) => Command::Reference,
        Some(("dme-reference", _)) => Command::DmeReference,
        Some((COUNTERS_COMMAND, _)) => Command::CountersHelper,
        Some(_) => Command::AmdsmiHelper,
    };
    ensure!(
        matches!(command, Command::List { .. }) || counters.is_none_or(|names| !names.is_empty()),
        "--counters needs a value: off, default, or names from `list --counters`"
    );
    let given = |setting: &Setting| {
        Some((setting.name, matches.get_many::<String>(setting.name)?.cloned().collect::<Vec<_>>().join(",")))
    };
    Ok((command, table::settings().filter_map(given).collect()))
}

fn one_line(error: &clap::Error, is_of_report: bool) -> String {
    let context = |kind| error.get(kind).map(ToString::to_string).unwrap_or_default();
    match error.kind() {
        ErrorKind::UnknownArgument if is_of_report => {
            let flags: Vec<_> = report::grammar().get_arguments().map(|flag| format!("--{}", flag.get_id())).collect();
            let argument = context(ContextKind::InvalidArg);
            format!("unknown argument {argument:?}; choose from {}; see report --help", flags.join(", "))
        }
        ErrorKind::UnknownArgument => {
            let flags: Vec<_> = table::settings()
                .map(|setting| format!("--{}{}", setting.name, if setting.name == "demo" { "[=NODE]" } else { "" }))
                .collect();
            format!("unknown argument {:?}; choose from {}", context(ContextKind::InvalidArg), flags.join(", "))
        }
        ErrorKind::InvalidSubcommand => {
            format!(
                "unknown command {:?}; choose from once, list, check, events, report, doctor, capture, forget, completions, or none to serve",
                context(ContextKind::InvalidSubcommand)
            )
        }
        _ => {
            let text = error.to_string();
            let first_paragraph: Vec<_> = text.lines().take_while(|line| !line.is_empty()).map(str::trim).collect();
            let help = if is_of_report { "report --help" } else { "--help" };
            format!("{}; see {help}", first_paragraph.join(" ").trim_start_matches("error: "))
        }
    }
}
