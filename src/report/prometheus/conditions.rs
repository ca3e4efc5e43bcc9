//! How each of a job's GPUs ran, from the series of the GPUs themselves.

use std::collections::BTreeMap;

use super::{
    accounts::{Accounts, Key, number},
    client::{Labels, any_of},
    nodes::NodeId,
    stored::Query,
};
use crate::{
    model::{EventKind, PciAddress, Period, Text},
    report::row::{Conditions, Row},
};

pub type Rows = BTreeMap<Key, Row>;

/// Around an account's ends, within which its events are noticed.
const SLACK_SECONDS: f64 = 120.0;

struct Figure {
    function: &'static str,
    metric: &'static str,
    matchers: &'static str,
    take: fn(&mut Conditions, &Labels, f64),
}

#[rustfmt::skip]
const FIGURES: &[Figure] = &[
    Figure { function: "avg_over_time", metric: "amd_gpu_clock_hertz", matchers: "block=\"gfx\"",
        take: |own, _, hertz| own.mean_hertz = Some(hertz) },
    Figure { function: "min_over_time", metric: "amd_gpu_power_cap_watts", matchers: "",
        take: |own, _, watts| own.least_power_cap = Some(watts).filter(|watts| *watts > 0.0) },
    Figure { function: "avg_over_time", metric: "amd_gpu_throttle_active", matchers: "reason=\"node_power\"",
        take: |own, _, share| own.at_node_limit = Some(share) },
    Figure { function: "last_over_time", metric: "amd_gpu_performance_level_info", matchers: "level!=\"auto\"",
        take: |own, labels, _| own.performance_level = labels.get("level").cloned() },
    Figure { function: "last_over_time", metric: "amd_gpu_info", matchers: "",
        take: |own, labels, _| own.model = labels.get("pci_device_id").cloned() },
];

/// Of a requeued job, only the last run is compared, since the others had other GPUs at other times.
pub async fn add(query: &mut Query, period: Period, rows: &mut Rows) -> anyhow::Result<()> {
    let last_start = rows.values().map(Row::start).fold(0.0, f64::max);
    let is_of_last_run = |row: &Row| row.last_known() > last_start;
    let first_end = rows.values().filter(|row| is_of_last_run(row)).map(Row::last_known).fold(f64::INFINITY, f64::min);
    let mut names = query.accounts.nodes.names_of(&rows.keys().map(|key| key.node).collect());
    // Pushed data may have no instance.
    names.push(Text::default());
    let scope = format!("{}instance=~{}", query.matchers, any_of(&names));
    let labels = format!("{}, pci_address, level, pci_device_id", query.accounts.nodes.labels.list());

    if first_end.is_finite() {
        for Figure { function, metric, matchers, take } in FIGURES {
            let expression =
                |range: &str| format!("avg by ({labels}) ({function}({metric}{{{scope},{matchers}}}{range}))");
            let each = |_: &mut Accounts, node, labels: &Labels, value| {
                let Some(address) = number(labels, "pci_address") else { return };
                for (_, row) in on_gpu(rows, node, address).filter(|(_, row)| is_of_last_run(row)) {
                    take(&mut row.conditions, labels, value);
                }
            };
            query.each(expression, Period { from: last_start, to: first_end }, each).await?;
        }
    }

    let take_evicted = |_: &mut Accounts, node, labels: &Labels, seconds: f64| {
        let Some(address) = number(labels, "pci_address") else { return };
        if let Some((_, row)) = on_gpu(rows, node, address).last() {
            row.conditions.evicted_seconds = Some(seconds.max(row.conditions.evicted_seconds.unwrap_or(0.0)));
        }
    };
    query.each(query.expression("max_over_time", "evicted_seconds_total"), period, take_evicted).await?;
    add_event_times(query, &scope, period, rows).await
}

async fn add_event_times(query: &mut Query, scope: &str, period: Period, rows: &mut Rows) -> anyhow::Result<()> {
    let mut hit: Vec<_> = rows.iter_mut().filter(|(_, row)| !row.account.events.is_empty()).collect();
    if hit.is_empty() {
        return Ok(());
    }
    let take = |_: &mut Accounts, node, labels: &Labels, time: f64| {
        let Some(kind) = event_kind(labels) else { return };
        let address: Option<PciAddress> = number(labels, "pci_address");
        for (key, row) in &mut hit {
            let is_its_gpu = key.node == node && address.is_none_or(|address| address == key.address);
            if is_its_gpu && (row.start() - SLACK_SECONDS..=row.last_known() + SLACK_SECONDS).contains(&time) {
                let known = row.conditions.event_times.entry(kind).or_insert(time);
                *known = known.max(time);
            }
        }
    };
    query
        .each(|range| format!("max_over_time(amd_gpu_recent_event_time_seconds{{{scope}}}{range})"), period, take)
        .await?;
    Ok(())
}

pub fn event_kind(labels: &Labels) -> Option<EventKind> {
    serde_json::from_value(labels.get("event")?.as_str().into()).ok()
}

pub fn on_gpu(rows: &mut Rows, node: NodeId, address: PciAddress) -> impl Iterator<Item = (&Key, &mut Row)> {
    let first = Key { node, address, partition: None, owner: 0, started: 0 };
    rows.range_mut(first..).take_while(move |(key, _)| (key.node, key.address) == (node, address))
}
