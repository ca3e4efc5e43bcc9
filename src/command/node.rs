//! The one way in which a command gets the node's summary: from the running exporter, or else by looking alone.

use std::{
    fmt,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::Context;

use super::Started;
use crate::{
    api::{self, Request},
    config::{BackendChoice, Settings},
    model::{AccountPage, AccountQuery, Gpu, GpuReading, Group, Groups, Lifetime, Readings},
    state::{self, Node},
    summary::{Audience, NodeSummary, Topic, Withheld},
};

/// Alone, there is no time to wait for `--health.sustain`. A GPU that is silent, frozen or has an XGMI link down for
/// this long is unfit.
const PATIENCE: Duration = Duration::from_secs(3);
const BETWEEN_POLLS: Duration = Duration::from_millis(100);

/// The part of the summary that a command shows.
#[derive(Clone, Copy)]
pub enum Need {
    Verdict,
    Events,
    Accounts,
}

pub struct Found {
    pub summary: NodeSummary,
    /// Set if the summary is not a server's.
    pub alone: Option<WhyAlone>,
    asked: Asked,
}

enum Asked {
    Server(Box<Settings>),
    OwnNode(Arc<Node>),
}

impl Found {
    /// From wherever the summary came.
    pub fn account_page(&self, query: &AccountQuery) -> anyhow::Result<AccountPage> {
        match &self.asked {
            Asked::OwnNode(node) => state::account_page(node, query).context("cannot read the node's journal"),
            Asked::Server(settings) => {
                let page = api::ask(settings, &Request::Accounts(query.clone())).unless_no_server()?;
                page.context("the exporter has stopped meanwhile")
            }
        }
    }
}

#[derive(Clone, Copy)]
pub enum WhyAlone {
    NoServer,
    GroupIsOff(Group),
}

/// A server that is silent, or that withholds what is needed, is an error: looking alone would only see less.
pub async fn summary(mut settings: Settings, need: Need) -> anyhow::Result<Found> {
    settings.look_for_state_of_package();
    let why_alone = match api::ask::<NodeSummary>(&settings, &Request::Summary).unless_no_server()? {
        None => WhyAlone::NoServer,
        Some(summary) => match need.group_that_is_off(&summary)? {
            Some(group) => WhyAlone::GroupIsOff(group),
            None => return Ok(Found { summary, alone: None, asked: Asked::Server(settings.into()) }),
        },
    };
    look_alone(settings, need, why_alone).await
}

impl Need {
    fn group_that_is_off(self, summary: &NodeSummary) -> anyhow::Result<Option<Group>> {
        let (is_there, group, withheld) = match self {
            Self::Verdict => (summary.unseen_of(&[Topic::Health]).next().is_none(), Group::Health, None),
            Self::Events => (summary.events.is_some(), Group::Events, Some(Withheld::Events)),
            Self::Accounts => (summary.accounts.is_some(), Group::Workload, Some(Withheld::Owners)),
        };
        let is_withheld = withheld.is_some_and(|withheld| summary.withheld.contains(&withheld));
        anyhow::ensure!(!is_withheld, "the running exporter shows this only to root and to its own user");
        Ok((!is_there).then_some(group))
    }
}

async fn look_alone(mut settings: Settings, need: Need, why: WhyAlone) -> anyhow::Result<Found> {
    settings.backend = BackendChoice::Sysfs;
    settings.groups = match need {
        Need::Verdict => Groups::of(&[Group::Health]) | Groups::of(&[Group::Rdma]).within(settings.groups),
        Need::Events => Groups::of(&[Group::Events, Group::Workload]),
        Need::Accounts => Groups::of(&[Group::Workload]),
    };
    if let Need::Verdict = need {
        settings.collect.timeout = settings.collect.timeout.min(PATIENCE / 3);
        settings.health.patience = Some(settings.health.sustain.min(PATIENCE));
    }
    let started = Started::new(&settings, Lifetime::OnePoll, Arc::default())?;
    let node = started.poller.node();
    let readings = match need {
        Need::Verdict => poll_until_sure(&started).await,
        Need::Events => started.poll().await,
        // A poll would open accounts that nobody has metered.
        Need::Accounts => node.view_as_saved(),
    };
    let summary = NodeSummary::new(readings, node.accounts(), &node.settings, Audience::Administrator);
    Ok(Found { summary, alone: Some(why), asked: Asked::OwnNode(node.clone()) })
}

async fn poll_until_sure(started: &Started) -> Readings {
    // A listing that is slow delays the first question to a GPU.
    let deadline = Instant::now() + started.settings().collect.timeout + PATIENCE;
    // It takes two readings to see whether the firmware runs.
    started.poll().await;
    loop {
        tokio::time::sleep(BETWEEN_POLLS).await;
        let mut readings = started.poll().await;
        if Instant::now() >= deadline || !readings.gpus.iter().any(is_in_doubt) {
            // A verdict that was saved is no evidence for a GPU that has been silent since.
            for gpu in readings.gpus.iter_mut().filter(|gpu| !gpu.is_up() && is_in_doubt(gpu)) {
                gpu.health = None;
            }
            // Nor is a GPU fit that shows a problem which only a server could watch for long enough.
            for gpu in readings.gpus.iter_mut().filter(|gpu| !gpu.suspicions.is_empty()) {
                gpu.health.take_if(|verdict| verdict.is_fit());
            }
            return readings;
        }
    }
}

fn is_in_doubt(gpu: &Gpu) -> bool {
    let looks_stuck = |reading: &GpuReading| reading.still_for > 0.0 || reading.xgmi_up.iter().any(|(_, up)| !up);
    let may_be_stuck = !gpu.is_up() || gpu.reading.as_deref().is_some_and(looks_stuck);
    may_be_stuck && gpu.health.as_ref().is_none_or(|verdict| verdict.is_fit())
}

impl fmt::Display for WhyAlone {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::NoServer => out.write_str("no exporter was reached"),
            Self::GroupIsOff(group) => write!(out, "the running exporter's --metrics leaves out {}", group.name()),
        }
    }
}
