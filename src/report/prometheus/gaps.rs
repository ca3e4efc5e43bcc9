//! When each node has no data.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::{
    client::{Client, Labels},
    nodes::{NodeId, Nodes, SOURCE_LABELS, Source},
    presence,
};
use crate::{
    host::clock,
    model::{Period, Text},
};

/// An ended account is served for this many seconds, so a shorter pause between samples loses nothing.
const LONGEST_PAUSE: f64 = 300.0;
/// A node that has data within this many seconds on both sides of a period was there in it.
const AROUND: f64 = 7.0 * 86_400.0;
const SHORTEST_GAP: f64 = 60.0;

/// Every node that should have data is a key, even if it has no gap.
pub type Gaps = BTreeMap<NodeId, Vec<Period>>;

pub async fn load(
    client: &mut Client,
    nodes: &mut Nodes,
    matchers: &str,
    period: Period,
    needs_kubelet: bool,
) -> anyhow::Result<Gaps> {
    // A pause shows only once it has lasted.
    let watched = Period { to: (period.to + LONGEST_PAUSE).min(clock::unix_seconds().max(period.to)), ..period };
    let exporters = |offset: &str| {
        let samples = format!("amd_exporter_build_info{{{matchers}}}[{LONGEST_PAUSE}s]{offset}");
        format!("group by ({SOURCE_LABELS}) (count_over_time({samples}))")
    };
    let mut covered = BTreeMap::<NodeId, Vec<Period>>::new();
    let mut routes = BTreeSet::new();
    for (labels, periods) in presence::periods(client, exporters, watched).await? {
        let source = Source::of(&labels);
        let periods = periods.into_iter().map(|period| Period { to: period.to - LONGEST_PAUSE, ..period });
        add(&mut covered, nodes, &source, periods.collect());
        routes.extend(source.route);
    }
    for source in never_answered(client, matchers, period, &routes).await? {
        covered.entry(nodes.node_at(source, period.from)).or_default();
    }

    let mut blind = BTreeMap::new();
    if needs_kubelet {
        // Pods go on paying for two minutes after the kubelet has fallen silent.
        let silent = |offset: &str| {
            let samples = format!("amd_exporter_source_up{{{matchers}source=\"kubelet\"}}[2m]{offset}");
            format!("group by ({SOURCE_LABELS}) (max_over_time({samples}) == 0)")
        };
        for (labels, periods) in presence::periods(client, silent, watched).await? {
            add(&mut blind, nodes, &Source::of(&labels), periods);
        }
    }

    let gaps = covered.into_iter().map(|(node, covered)| {
        let blind = blind.remove(&node).unwrap_or_default();
        let seen = covered.into_iter().flat_map(|covered| covered.without(blind.iter().copied()));
        let mut gaps = period.without(seen);
        gaps.retain(|gap| gap.seconds() >= SHORTEST_GAP.min(period.seconds()));
        (node, gaps)
    });
    Ok(gaps.collect())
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

/// Targets on the exporters' `routes` whose every scrape failed, and exporters with data only before and after.
async fn never_answered(
    client: &mut Client,
    matchers: &str,
    period: Period,
    routes: &BTreeSet<Text>,
) -> anyhow::Result<BTreeSet<Source>> {
    let exporters = format!("amd_exporter_build_info{{{matchers}}}");
    let mut sources = async |selector: &str, period| {
        let mut sources = BTreeSet::new();
        client
            .series(selector, period, |labels: &Labels| _ = sources.insert(Source::of(labels)))
            .await
            .map(|()| sources)
    };
    let answering = sources(&exporters, period).await?;
    let mut expected = BTreeSet::new();
    for route in routes {
        let route = Value::from(route.as_str());
        expected.extend(sources(&format!("up{{{matchers}job={route}}}"), period).await?);
    }
    let with_gpus = format!("amd_gpu_info{{{matchers}}}");
    let before = sources(&with_gpus, Period { from: period.from - AROUND, to: period.from }).await?;
    let after = sources(&with_gpus, Period { from: period.to, to: period.to + AROUND }).await?;

    let mut silent: BTreeSet<_> = before.intersection(&after).cloned().collect();
    let candidates: BTreeSet<_> = expected.difference(&answering).collect();
    if !candidates.is_empty() {
        // One job may scrape other programs too, and those answer.
        let routes: Vec<_> = routes.iter().map(|route| Value::from(route.as_str())).collect();
        let failing = |range: &str| {
            let by_route: Vec<_> =
                routes.iter().map(|route| format!("max_over_time(up{{{matchers}job={route}}}{range}) == 0")).collect();
            by_route.join(" or ")
        };
        let add =
            |labels: &Labels, _| silent.extend(Some(Source::of(labels)).filter(|source| candidates.contains(source)));
        client.query_over(failing, period, add).await?;
    }
    Ok(silent)
}
