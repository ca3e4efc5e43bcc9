//! `check`: whether the GPUs are fit for work, for a scheduler or a monitor.

use std::{
    process::{self, ExitCode},
    thread,
    time::{Duration, Instant},
};

use anyhow::Context;

use super::{
    node::{self, Need},
    print,
};
use crate::{
    api,
    config::{CheckFormat, CheckRequest, Remote, Settings},
    output::check::NodeCheck,
    summary::NodeSummary,
};

/// node-problem-detector and NHC wait 5 s.
const TIME_LIMIT: Duration = Duration::from_millis(4700);

/// Whatever goes wrong, even with the settings, the answer is "cannot tell" and never "unfit".
pub fn check(
    settings: impl FnOnce() -> anyhow::Result<Settings>,
    CheckRequest { format, remote, judging_flags }: CheckRequest,
) -> ExitCode {
    let deadline = Instant::now() + TIME_LIMIT;
    let judge = || match remote {
        Some(remote) => {
            give_up_at(deadline, format)?;
            Ok(NodeCheck::Judged { node: ask_remote(&remote)?.into(), why_alone: None, unused_flags: judging_flags })
        }
        None => {
            // Loading the settings changes the environment, which is safe only while there is one thread.
            let settings = settings()?;
            give_up_at(deadline, format)?;
            let found = super::runtime()?.block_on(node::summary(settings, Need::Verdict))?;
            let why_alone = found.alone.map(|why| why.to_string());
            let unused_flags = if why_alone.is_some() { Vec::new() } else { judging_flags };
            Ok(NodeCheck::Judged { node: found.summary.into(), why_alone, unused_flags })
        }
    };
    let judged: anyhow::Result<NodeCheck> = judge();
    conclude(&judged.unwrap_or_else(|error| NodeCheck::CannotTell(format!("{error:#}"))), format).into()
}

pub fn conclude(check: &NodeCheck, format: CheckFormat) -> u8 {
    let _ = print(&check.print(format));
    check.exit_code(format)
}

fn ask_remote(remote: &Remote) -> anyhow::Result<NodeSummary> {
    let runtime = super::runtime()?;
    let answer = runtime.block_on(api::ask_remote(remote));
    // A look-up of the host's name may still hang.
    runtime.shutdown_background();
    answer?.unless_no_server()?.context("no exporter was reached")
}

fn give_up_at(deadline: Instant, format: CheckFormat) -> anyhow::Result<()> {
    thread::Builder::new().spawn(move || {
        thread::sleep(deadline.saturating_duration_since(Instant::now()));
        let cannot_tell = NodeCheck::CannotTell("the GPUs could not be judged in time".into());
        process::exit(conclude(&cannot_tell, format).into());
    })?;
    Ok(())
}
