//! A Prometheus and OpenTelemetry exporter for AMD GPUs and CPUs. The program is the product: its one public item runs it.

mod api;
mod catalogue;
mod command;
mod config;
mod exporter;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
mod heap;
mod helper;
mod host;
mod http_client;
mod kubernetes;
#[cfg(test)]
mod life;
mod logging;
mod model;
mod output;
mod poll;
mod report;
mod server;
mod simulate;
#[cfg(test)]
mod soak;
mod source;
mod state;
mod summary;
mod sync;
#[cfg(any(test, fuzzing))]
mod testing;

use std::{env, process::ExitCode};

use config::{CheckFormat, Command, Flags, Settings};
use output::check::NodeCheck;

/// Runs the command that this process's arguments name.
///
/// The calling program must do nothing else first: the exporter changes its environment, and starts it again as its
/// helper process.
pub fn main() -> ExitCode {
    let arguments: Vec<_> = env::args_os().collect();
    let has_format = |format: &str| {
        let mut words = arguments.iter().map(|argument| argument.to_string_lossy().to_lowercase());
        words.any(|word| word.trim_start_matches("--format=") == format)
    };
    let error = match config::parse_command_line(arguments.iter().cloned()) {
        Ok((command, flags)) => match run(command, flags) {
            Ok(code) => return code,
            Err(error) => error,
        },
        // Exit code 1 would make a scheduler drain the node for a mistyped flag.
        Err(error) if arguments.iter().any(|argument| argument == "check") => {
            let format = if has_format("nagios") {
                CheckFormat::Nagios
            } else if has_format("json") {
                CheckFormat::Json
            } else {
                CheckFormat::Text
            };
            return command::conclude(&NodeCheck::CannotTell(error.to_string()), format).into();
        }
        Err(error) => error,
    };
    eprintln!("amd-exporter: {}", format!("{error:#}").replace(char::is_control, " "));
    ExitCode::FAILURE
}

fn run(command: Command, flags: Flags) -> anyhow::Result<ExitCode> {
    let runtime = command::runtime;
    match command {
        Command::Serve => runtime()?.block_on(command::serve(prepare(flags)?)),
        Command::Once => runtime()?.block_on(command::once(prepare(flags)?)),
        Command::List { listed, json } => runtime()?.block_on(command::list(prepare(flags)?, listed, json)),
        Command::Doctor => runtime()?.block_on(command::doctor(load(flags)?)),
        Command::Check(request) => return Ok(command::check(|| load(flags), request)),
        Command::Events { saved_log: Some(path), json } => command::explain_log(&path, json),
        Command::Events { json, .. } => runtime()?.block_on(command::events(load(flags)?, json)),
        Command::Report(request) => runtime()?.block_on(command::report(load(flags)?, request)),
        Command::Capture { file, gpu_for_support: Some(gpu) } => {
            runtime()?.block_on(command::capture_for_support(load(flags)?, &gpu, &file))
        }
        Command::Capture { file, .. } => runtime()?.block_on(command::capture(prepare(flags)?, &file)),
        Command::Forget(names) => command::forget(load(flags)?, &names),
        Command::Reference => command::print(&output::reference::metrics()),
        Command::DmeReference => command::print(&output::reference::dme_names()),
        Command::AmdsmiHelper => Ok(source::amdsmi::child::run()?),
        Command::CountersHelper => Ok(source::counters::child::run()?),
        Command::Print(text) => command::print(&text),
    }
    .map(|()| ExitCode::SUCCESS)
}

fn prepare(flags: Flags) -> anyhow::Result<Settings> {
    let settings = load(flags)?;
    logging::start(&settings);
    for warning in &settings.warnings {
        tracing::warn!("{warning}");
    }
    Ok(settings)
}

/// The commands that look at a node have no log, and print what matters.
fn load(flags: Flags) -> anyhow::Result<Settings> {
    let settings = config::load(flags, env::vars_os())?;
    config::remove_otel_variables();
    heap::tune();
    host::descriptors::raise_limit();
    Ok(settings)
}
