//! A Prometheus and OpenTelemetry exporter for AMD GPUs and CPUs. The program is the product: its one public item runs it.

mod catalogue;

mod command;
mod config;

mod exporter;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
mod heap;
mod helper;
mod host;
mod logging;
mod model;
mod output;
mod poll;
mod server;
mod simulate;
#[cfg(test)]
mod soak;
mod source;
mod state;
mod sync;
#[cfg(any(test, fuzzing))]
mod testing;

use std::{env, process::ExitCode};

use config::{Command, Flags, Settings};

/// Runs the command that this process's arguments name.
///
/// The calling program must do nothing else first: the exporter changes its environment, and starts it again as its
/// helper process.
pub fn main() -> ExitCode {
    match config::parse_command_line(env::args_os()).and_then(|(command, flags)| run(command, flags)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("amd-exporter: {}", format!("{error:#}").replace(char::is_control, " "));
            ExitCode::FAILURE
        }
    }
}

fn run(command: Command, flags: Flags) -> anyhow::Result<()> {
    let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build();
    match command {
        Command::Serve => runtime()?.block_on(command::serve(prepare(flags, true)?)),
        Command::Once => runtime()?.block_on(command::once(prepare(flags, true)?)),
        Command::List { listed, json } => runtime()?.block_on(command::list(prepare(flags, true)?, listed, json)),
        Command::Doctor => runtime()?.block_on(command::doctor(prepare(flags, false)?)),
        Command::Capture(output) => runtime()?.block_on(command::capture(prepare(flags, true)?, &output)),
        Command::Forget(gpus) => command::forget(&prepare(flags, true)?, &gpus),
        Command::Reference => command::print(&output::reference::metrics()),
        Command::DmeReference => command::print(&output::reference::dme_names()),
        Command::AmdsmiHelper => Ok(source::amdsmi::child::run()?),
        Command::CountersHelper => Ok(source::counters::child::run()?),
        Command::Print(text) => command::print(&text),
    }
}

/// `doctor` has no log, since it prints the same faults itself.
fn prepare(flags: Flags, has_log: bool) -> anyhow::Result<Settings> {
    let settings = config::load(flags, env::vars_os())?;
    config::remove_otel_variables();
    heap::tune();
    if has_log {
        logging::start(&settings);
    }
    settings.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    host::descriptors::raise_limit();
    Ok(settings)
}
