//! `check`: whether the GPUs are fit for work, for a scheduler or a monitor.

use std::{
    process::{self, ExitCode},
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use super::{Started, print};
use crate::{
    config::{BackendChoice, Settings},
    model::{Gpu, Group, Groups, Lifetime},
    output::{
        check::{CheckFormat, NodeCheck},
        summary::NodeSummary,
    },
    server::control::{self, Question},
};

/// node-problem-detector and NHC wait 5 s.
const TIME_LIMIT: Duration = Duration::from_millis(4700);
/// Without a server there is no history to go by. A GPU that is silent or frozen for this long is unfit.
const PATIENCE: Duration = Duration::from_secs(3);
const BETWEEN_POLLS: Duration = Duration::from_millis(100);

/// Whatever goes wrong, even with the settings, the answer is "cannot tell" and never "unfit".
pub fn check(settings: impl FnOnce() -> anyhow::Result<Settings>, format: CheckFormat) -> ExitCode {
    let started = Instant::now();
    // A thread cannot start before the settings are loaded, but files that may hang are read only afterwards.
    let judged = settings().and_then(|settings| {
        thread::Builder::new().spawn(move || {
            thread::sleep(TIME_LIMIT.saturating_sub(started.elapsed()));
            process::exit(conclude(&NodeCheck::cannot_tell("the GPUs could not be judged in time"), format).into());
        })?;
        match control::ask(&settings, &Question::Check)? {
            Some(of_server) => Ok(of_server),
            None => super::runtime()?.block_on(judge_alone(settings)),
        }
    });
    conclude(&judged.unwrap_or_else(|error| NodeCheck::cannot_tell(format!("{error:#}"))), format).into()
}

pub fn conclude(node: &NodeCheck, format: CheckFormat) -> u8 {
    let _ = print(&node.print(format));
    node.outcome().exit_code(format)
}

async fn judge_alone(mut settings: Settings) -> anyhow::Result<NodeCheck> {
    (settings.backend, settings.groups) = (BackendChoice::Sysfs, Groups::of(&[Group::Health]));
    settings.collect.timeout = settings.collect.timeout.min(PATIENCE / 3);
    settings.health.patience = Some(settings.health.sustain.min(PATIENCE));
    let started = Started::new(&settings, Lifetime::OnePoll, Arc::default())?;
    let deadline = Instant::now() + PATIENCE + 3 * BETWEEN_POLLS;
    // It takes two readings to see whether the firmware runs.
    started.poll().await;
    loop {
        tokio::time::sleep(BETWEEN_POLLS).await;
        let readings = started.poll().await;
        let is_in_doubt = |gpu: &Gpu| {
            let may_be_stuck = !gpu.is_up() || gpu.reading.as_ref().is_some_and(|reading| reading.still_for > 0.0);
            may_be_stuck && gpu.health.as_ref().is_none_or(|verdict| verdict.is_fit())
        };
        if Instant::now() >= deadline || !readings.gpus.iter().any(is_in_doubt) {
            return Ok(NodeCheck::new(NodeSummary::new(&readings)));
        }
    }
}
