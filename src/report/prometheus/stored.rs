//! Asking for the accounts' figures within one stretch of time.

use serde_json::Value;

use super::{
    accounts::{Accounts, Key, Stored},
    client::{Client, Labels, any_of},
    nodes::{NodeId, Nodes},
    pods::StoredPods,
};
use crate::{
    config::Subject,
    model::{Period, Text},
    report::usage::Usage,
};

type Field = fn(&mut Usage) -> &mut Option<f64>;

const HELD: &str = "held_seconds_total";
const FURTHER_FIGURES: [(&str, Field); 3] = [
    ("charged_seconds_total", |usage| &mut usage.gpu_seconds),
    ("energy_joules_total", |usage| &mut usage.joules),
    ("busy_seconds_total", |usage| &mut usage.busy_seconds),
];

pub struct Query {
    pub client: Client,
    /// Those of `--selector`, each with a comma after it.
    pub matchers: String,
    /// A series is the subject's if it has any of these lists of matchers.
    alternatives: Vec<String>,
    pub accounts: Accounts,
}

/// Which of an account's figures a stretch of time gives.
#[derive(Clone, Copy, PartialEq)]
pub enum Wanted {
    Before,
    First,
    Last,
    After,
}

impl Query {
    pub fn new(client: Client, subject: &Subject, matchers: String) -> Self {
        Self { client, matchers, alternatives: alternatives(subject), accounts: Accounts::default() }
    }

    /// `function` over the subject's series of `amd_gpu_workload_NAME`, given the range.
    pub fn expression(&self, function: &'static str, name: &'static str) -> impl Fn(&str) -> String + use<> {
        let selectors: Vec<_> = self.alternatives.iter().map(|own| format!("{{{}{own}}}", self.matchers)).collect();
        move |range| {
            let each = selectors.iter().map(|selector| format!("{function}(amd_gpu_workload_{name}{selector}{range})"));
            each.collect::<Vec<_>>().join(" or ")
        }
    }

    pub async fn has_any(&mut self, period: Period) -> anyhow::Result<bool> {
        let any = self.expression("count_over_time", HELD);
        let mut has_any = false;
        self.client.query_over(|range| format!("count({})", any(range)), period, |_, _| has_any = true).await?;
        Ok(has_any)
    }

    pub async fn load_nodes(&mut self, period: Period) -> anyhow::Result<()> {
        self.accounts.nodes = Nodes::load(&mut self.client, &self.matchers, period).await?;
        Ok(())
    }

    /// Call after [`Self::load_nodes`]. Later queries for a group ask only for its pods.
    pub async fn load_pods(&mut self, subject: &Subject, period: Period) -> anyhow::Result<()> {
        if subject.needs_pod_details() {
            self.accounts.pods =
                StoredPods::load(&mut self.client, &self.accounts.nodes, &self.matchers, period).await?;
        }
        if let Subject::Group { namespace, name } = subject {
            self.alternatives = of_pods(namespace, &any_of(&self.accounts.pods.members(namespace, name)));
        }
        Ok(())
    }

    /// Gives `take` each series of `expression`, with its node.
    pub async fn each(
        &mut self,
        expression: impl Fn(&str) -> String,
        window: Period,
        mut take: impl FnMut(&mut Accounts, NodeId, &Labels, f64),
    ) -> anyhow::Result<()> {
        for part in self.accounts.nodes.cut_at_handovers(window) {
            let with_node = |labels: &Labels, value| {
                let node = self.accounts.nodes.node_of(labels, part.from);
                take(&mut self.accounts, node, labels, value);
            };
            self.client.query_over(&expression, part, with_node).await?;
        }
        Ok(())
    }

    /// Takes the figures of the accounts that `is_wanted`. Those that are new in `window` are opened, unless it lies before
    /// the period. Returns those whose figures of this kind were unknown until now.
    pub async fn load(
        &mut self,
        wanted: Wanted,
        window: Period,
        is_wanted: impl Fn(&Key) -> bool,
    ) -> anyhow::Result<Vec<Key>> {
        let is_highest = matches!(wanted, Wanted::Before | Wanted::Last);
        let function = if is_highest { "max_over_time" } else { "min_over_time" };
        let is_better = |known: Option<f64>, value| {
            known.is_none_or(|known| if is_highest { value > known } else { value < known })
        };

        let mut new = Vec::new();
        let mut has_any = false;
        let take_held = |accounts: &mut Accounts, node, labels: &Labels, held: f64| {
            let Some(key) = accounts.key(node, labels).filter(&is_wanted) else { return };
            let known = match accounts.all.get_mut(&key) {
                Some(stored) => stored.figures(wanted).held_seconds,
                None if matches!(wanted, Wanted::Last | Wanted::After) => None,
                None => return,
            };
            has_any |= known.is_none() || wanted == Wanted::Last;
            if is_better(known, held) {
                let is_newest = wanted == Wanted::Last || !accounts.all.contains_key(&key);
                let stored = if is_newest { Some(accounts.describe(&key, labels)) } else { accounts.all.get_mut(&key) };
                if let Some(stored) = stored {
                    stored.figures(wanted).held_seconds = Some(held);
                }
            }
            new.extend(known.is_none().then_some(key));
        };
        self.each(self.expression(function, HELD), window, take_held).await?;
        if !has_any {
            return Ok(new);
        }

        for (name, field) in FURTHER_FIGURES {
            let take = |accounts: &mut Accounts, node, labels: &Labels, value: f64| {
                let key = accounts.key(node, labels).filter(&is_wanted);
                let Some(stored) = key.and_then(|key| accounts.all.get_mut(&key)) else { return };
                let figure = field(stored.figures(wanted));
                if is_better(*figure, value) {
                    *figure = Some(value);
                }
            };
            self.each(self.expression(function, name), window, take).await?;
        }
        Ok(new)
    }
}

impl Stored {
    fn figures(&mut self, wanted: Wanted) -> &mut Usage {
        match wanted {
            Wanted::Last => &mut self.last,
            Wanted::Before => &mut self.edges.get_or_insert_default().before,
            Wanted::First => &mut self.edges.get_or_insert_default().first,
            Wanted::After => &mut self.edges.get_or_insert_default().after,
        }
    }
}

/// A JSON string is a valid one in PromQL.
fn alternatives(subject: &Subject) -> Vec<String> {
    let quoted = |text: &Text| Value::from(text.as_str());
    match subject {
        Subject::Job(id) if id.parse::<u32>().is_ok() => {
            vec![format!("job_id={}", quoted(id)), format!("job_array_task=~\"{id}[+].+\"")]
        }
        Subject::Job(id) if id.contains(['_', '+']) => vec![format!("job_array_task={}", quoted(id))],
        Subject::Job(id) => vec![format!("job_id={}", quoted(id))],
        Subject::Pod { namespace, name } => of_pods(namespace, &any_of([name])),
        Subject::Group { namespace, .. } => of_pods(namespace, "\".+\""),
        _ if !subject.includes_jobs() => vec!["kind=\"pod\"".into()],
        _ if !subject.includes_pods() => vec!["job_id!=\"\"".into()],
        _ => vec!["kind=~\"pod|job\"".into()],
    }
}

/// `names` is a quoted pattern. Either label may have got a prefix.
fn of_pods(namespace: &str, names: &str) -> Vec<String> {
    let namespace = Value::from(namespace);
    vec![
        format!("kind=\"pod\",exported_namespace=\"\",exported_pod=\"\",namespace={namespace},pod=~{names}"),
        format!("kind=\"pod\",exported_namespace={namespace},exported_pod=\"\",pod=~{names}"),
        format!("kind=\"pod\",exported_namespace={namespace},exported_pod=~{names}"),
    ]
}
