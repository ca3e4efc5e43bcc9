//! When each node has no data.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::{
    client::{Client, Labels},
    nodes::{NodeId, Nodes},
    presence,
    source::Source,
};
use crate::{config::Subject, host::clock, model::Period};

const DAY: f64 = 86_400.0;
/// A node that has data within this many seconds on both sides of a period was there in it.
const AROUND: f64 = 7.0 * DAY;
const SHORTEST_GAP: f64 = 60.0;
/// Prometheus itself takes a series for gone after this many seconds without a sample.
const LONGEST_PAUSE: f64 = 300.0;

/// Every node that should have data is a key, even if it has no gap.
pub type Gaps = BTreeMap<NodeId, Vec<Period>>;

pub async fn load(
    client: &mut Client,
    nodes: &mut Nodes,
    matchers: &str,
    period: Period,
    subject: &Subject,
) -> anyhow::Result<Gaps> {
    let pause = usual_pause(client, matchers, period).await?;
    let by_source = nodes.labels.list();
    // A pause shows only once it has lasted.
    let watched = Period { to: (period.to + pause).min(clock::unix_seconds().max(period.to)), ..period };
    let exporters = |offset: &str| {
        format!("group by ({by_source}) (count_over_time(amd_exporter_build_info{{{matchers}}}[{pause}s]{offset}))")
    };
    let mut covered = BTreeMap::<NodeId, Vec<Period>>::new();
    for (labels, periods) in presence::periods(client, exporters, watched).await? {
        let periods = periods.into_iter().map(|period| Period { to: period.to - pause, ..period });
        add(&mut covered, nodes, &nodes.labels.source(&labels), periods.collect());
    }
    for source in never_answered(client, nodes, matchers, period).await? {
        covered.entry(nodes.node_at(source, period.from)).or_default();
    }

    let witnesses = match (subject.includes_pods(), subject.includes_jobs()) {
        (true, false) => "kubelet",
        (false, true) => "slurm_prolog",
        _ => "kubelet|slurm_prolog",
    };
    // Owners go on paying for two minutes after their source has fallen silent.
    let silent = |offset: &str| {
        let samples =
            format!("amd_exporter_source_up{{{matchers}source=~\"{witnesses}\"}}[{}s]{offset}", pause.max(120.0));
        format!("group by ({by_source}) (max_over_time({samples}) == 0)")
    };
    let mut blind = BTreeMap::new();
    for (labels, periods) in presence::periods(client, silent, watched).await? {
        add(&mut blind, nodes, &nodes.labels.source(&labels), periods);
    }

    let gaps = covered.into_iter().map(|(node, covered)| {
        let blind = blind.remove(&node).unwrap_or_default();
        let seen = covered.into_iter().flat_map(|covered| covered.without(blind.iter().copied()));
        let mut gaps = period.without(seen);
        // A node may change its name between two scrapes.
        let is_at_edge = |gap: &Period| gap.from == period.from || gap.to == period.to;
        gaps.retain(|gap| gap.seconds() >= if is_at_edge(gap) { SHORTEST_GAP.min(period.seconds()) } else { pause });
        (node, gaps)
    });
    Ok(gaps.collect())
}

/// How long a node may go without a sample before that is a gap: two intervals of the slowest route, in seconds.
async fn usual_pause(client: &mut Client, matchers: &str, period: Period) -> anyhow::Result<f64> {
    const WINDOW: f64 = 1800.0;
    let samples = format!("min(max by (job) (count_over_time(amd_exporter_build_info{{{matchers}}}[{WINDOW}s])))");
    let mut fewest = None;
    for time in [period.from, period.from.midpoint(period.to), period.to] {
        for (_, count) in client.query(&samples, time).await? {
            fewest = Some(count.min(fewest.unwrap_or(count)));
        }
    }
    let Some(count) = fewest else { return Ok(LONGEST_PAUSE) };
    let whole_minutes = ((2.0 * WINDOW / count + 10.0) / 60.0).ceil();
    Ok((60.0 * whole_minutes).min(LONGEST_PAUSE))
}

/// An exporter on a node without GPUs has no stay, and so is not missed.
fn add(by_node: &mut BTreeMap<NodeId, Vec<Period>>, nodes: &Nodes, source: &Source, periods: Vec<Period>) {
    for (node, stay) in nodes.stays_of(source) {
        let mut own = periods.iter().filter_map(|period| period.within(stay)).peekable();
        if own.peek().is_some() {
            by_node.entry(node).or_default().extend(own);
        }
    }
}

/// Targets on the exporters' routes whose every scrape failed, and exporters with data only outside the period.
async fn never_answered(
    client: &mut Client,
    nodes: &Nodes,
    matchers: &str,
    period: Period,
) -> anyhow::Result<BTreeSet<Source>> {
    let routes = nodes.routes();
    let exporters = format!("amd_exporter_build_info{{{matchers}}}");
    let mut sources = async |selector: &str, period| {
        let mut sources = BTreeSet::new();
        client
            .series(selector, period, |labels: &Labels| _ = sources.insert(nodes.labels.source(labels)))
            .await
            .map(|()| sources)
    };
    let answering = sources(&exporters, period).await?;
    let mut expected = BTreeSet::new();
    for route in &routes {
        let route = Value::from(route.as_str());
        expected.extend(sources(&format!("up{{{matchers}job={route}}}"), period).await?);
    }
    let with_gpus = format!("amd_gpu_info{{{matchers}}}");
    let before = sources(&with_gpus, Period { from: period.from - AROUND, to: period.from }).await?;
    let after = sources(&with_gpus, Period { from: period.to, to: period.to + AROUND }).await?;

    let mut silent: BTreeSet<_> = before.intersection(&after).cloned().collect();
    // A node that left just before the period may have dropped out of service discovery, with jobs running.
    silent.extend(sources(&with_gpus, Period { from: period.from - DAY, to: period.from }).await?);
    let candidates: BTreeSet<_> = expected.difference(&answering).collect();
    if !candidates.is_empty() {
        // One job may scrape other programs too, and those answer.
        let routes: Vec<_> = routes.iter().map(|route| Value::from(route.as_str())).collect();
        let failing = |range: &str| {
            let by_route: Vec<_> =
                routes.iter().map(|route| format!("max_over_time(up{{{matchers}job={route}}}{range}) == 0")).collect();
            by_route.join(" or ")
        };
        let add = |labels: &Labels, _| {
            silent.extend(Some(nodes.labels.source(labels)).filter(|source| candidates.contains(source)))
        };
        client.query_over(failing, period, add).await?;
    }
    Ok(silent)
}
