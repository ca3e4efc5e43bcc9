//! The node in one value, which the API serves and the page and the commands show.
//!
//! Its JSON is a stable format, which docs/api.md describes. A key that is added needs `#[serde(default)]`, so that a
//! command can still read the answer of an older server.

mod account;
mod disclosure;
mod gpu;
mod network;
mod unseen;
mod verdict;

pub use account::AccountSummary;
pub use disclosure::{Audience, Disclosure, Withheld};
pub use gpu::{GpuState, GpuSummary, OwnerSummary, Share, SymptomSummary};
pub use network::NicSummary;
use serde::{Deserialize, Serialize};
pub use unseen::{Topic, Unseen};
pub use verdict::{NodeVerdict, judge};

use crate::{
    config::Settings,
    host::clock,
    model::{self, EventSummary, Group, KeptAccount, Readings, Text},
};

#[derive(Serialize, Deserialize)]
pub struct NodeSummary {
    pub verdict: NodeVerdict,
    /// The gravest thing about the node, in one line.
    pub headline: String,
    /// A GPU that is fit has a warning, or did not answer this poll.
    pub has_warnings: bool,
    /// A saved history exists that could not be read at all, so `events` and `accounts` lack the past.
    pub lacks_history: bool,
    pub unseen: Vec<Unseen>,
    pub withheld: Vec<Withheld>,
    pub host: Text,
    pub time: Text,
    /// The exporter's.
    pub version: Text,
    pub simulated: bool,
    pub gpus: Vec<GpuSummary>,
    /// Expected GPUs that are not among `gpus`.
    pub gpus_never_seen: usize,
    pub network_cards: Vec<NicSummary>,
    /// `None` if they are not kept, or are withheld.
    pub accounts: Option<Vec<AccountSummary>>,
    /// The oldest first. `None` if they are not kept, or are withheld.
    pub events: Option<Vec<EventSummary>>,
    pub sources: Vec<SourceSummary>,
}

#[derive(Serialize, Deserialize)]
pub struct SourceSummary {
    pub name: Text,
    pub up: bool,
    pub duration_seconds: Option<f64>,
}

impl NodeSummary {
    /// `readings` are those of a poll of all the groups in `settings`.
    pub fn new(
        mut readings: Readings,
        mut accounts: Vec<KeptAccount>,
        settings: &Settings,
        audience: Audience,
    ) -> Self {
        let disclosure = Disclosure::new(audience, settings);
        disclosure.apply(&mut readings);
        disclosure.apply_to_accounts(&mut accounts);

        let judgement = verdict::judge(&readings, settings);
        let has_accounts = settings.groups.has(Group::Workload) && disclosure.owners;
        let has_events = settings.groups.has(Group::Events) && disclosure.events;
        let sources = readings.sources.iter().map(|source| SourceSummary {
            name: source.name.into(),
            up: source.up,
            duration_seconds: source.duration.map(|duration| duration.as_secs_f64()),
        });
        Self {
            verdict: judgement.verdict,
            headline: judgement.headline,
            has_warnings: judgement.has_warnings,
            lacks_history: readings.lacks_history,
            unseen: unseen::all(&readings, settings),
            withheld: disclosure.withheld(),
            host: readings.host_name.clone(),
            time: humantime::format_rfc3339_seconds(model::date(clock::unix_seconds())).to_string().into(),
            version: env!("CARGO_PKG_VERSION").into(),
            simulated: readings.simulated,
            gpus: readings.gpus.iter().map(|gpu| GpuSummary::new(gpu, &readings.outages)).collect(),
            gpus_never_seen: readings.gpus_never_seen(),
            network_cards: NicSummary::all(&readings),
            accounts: has_accounts.then(|| accounts.into_iter().map(AccountSummary::new).collect()),
            events: has_events.then(|| readings.events.iter().map(EventSummary::of_node).collect()),
            sources: sources.collect(),
        }
    }

    pub fn unseen_of(&self, topics: &[Topic]) -> impl Iterator<Item = &Unseen> {
        self.unseen.iter().filter(|unseen| topics.contains(&unseen.what))
    }
}
