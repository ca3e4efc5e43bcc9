//! One job's or pod's whole accounts, with their faults and the sizes of their GPUs.

use super::{
    accounts::{Accounts, Key, number},
    client::Labels,
    conditions::{self, Rows, event_kind, on_gpu},
    gaps,
    stored::{Query, Wanted},
};
use crate::{
    config::{ReportRequest, Subject},
    host::clock,
    model::{Account, Chip, POOLS, Period},
    report::{
        coverage::Coverage,
        found::Found,
        row::{self, Row},
        spans,
    },
};

/// The longest that a series goes without a sample while its exporter runs.
const LOOK_BACK_SECONDS: f64 = 600.0;

type Take = fn(&mut Account, &Labels, f64);

const FURTHER_FIGURES: [(&str, Take); 3] = [
    ("end_time_seconds", |account, _, time| raise(&mut account.ended, time)),
    ("throttled_seconds_total", |account, labels, seconds| match labels.get("reason").map(|reason| reason.as_str()) {
        Some("power") => raise(&mut account.charges.power_throttled_seconds, seconds),
        _ => raise(&mut account.charges.thermal_throttled_seconds, seconds),
    }),
    ("memory_peak_bytes", |account, labels, bytes| {
        if let Some(pool) = pool(labels) {
            raise(&mut account.peak_bytes[pool], bytes as u64);
        }
    }),
];

pub async fn fetch(query: &mut Query, request: &ReportRequest) -> anyhow::Result<Found> {
    let period = request.period;
    if !query.has_any(period).await? {
        return Ok(Found::default());
    }
    query.load_nodes(period).await?;
    query.load_pods(&request.subject, period).await?;
    query.load(Wanted::Last, period, |_| true).await?;
    let names = query.accounts.nodes.names();
    let row = |(key, stored)| (Key::clone(key), query.accounts.row(key, stored, stored.last, &names));
    let mut rows: Rows = query.accounts.all.iter().map(row).collect();
    if let Subject::Group { .. } = request.subject {
        // One of its pods' names may have been another group's too.
        rows.retain(|_, row| row::includes(&request.subject, &row.account));
    }
    if rows.is_empty() {
        return Ok(Found::default());
    }

    for (name, take) in FURTHER_FIGURES {
        let each = |accounts: &mut Accounts, node, labels: &Labels, value| {
            if let Some(row) = accounts.key(node, labels).and_then(|key| rows.get_mut(&key)) {
                take(&mut row.account, labels, value);
            }
        };
        query.each(query.expression("max_over_time", name), period, each).await?;
    }
    for Row { account, .. } in rows.values_mut() {
        // A job that is requeued at once goes on in its account, past an earlier end.
        account.ended.take_if(|ended| *ended + 1.0 < account.started as f64 + account.charges.held_seconds);
    }
    let start = rows.values().map(Row::start).fold(f64::INFINITY, f64::min);
    let lifetime = Period { from: start, to: rows.values().map(Row::last_known).fold(start, f64::max) };
    add_events(query, period, &mut rows).await?;
    add_sizes(query, lifetime.to, &mut rows).await?;
    conditions::add(query, period, &mut rows).await?;

    let rows: Vec<_> = rows.into_values().collect();
    let mut coverage = None;
    if spans::has_pause(&rows) {
        let nodes = &mut query.accounts.nodes;
        let gaps = gaps::load(&mut query.client, nodes, &query.matchers, lifetime, &request.subject).await?;
        let names = nodes.names();
        coverage =
            Some(Coverage::new(lifetime, gaps.into_iter().map(|(node, gaps)| (names[node as usize].clone(), gaps))));
    }
    Ok(Found { rows: Box::new(rows.into_iter()), coverage, ..Found::default() })
}

/// The series of events lack the label `started`, so they go to the owner's last account on that GPU.
async fn add_events(query: &mut Query, period: Period, rows: &mut Rows) -> anyhow::Result<()> {
    let counts = query.expression("max_over_time", "events_total");
    let users: Vec<_> = rows.values().map(|row| row.account.job.user.clone()).collect();
    let has_several_users = users.iter().any(|user| *user != users[0]);
    let take = |accounts: &mut Accounts, node, labels: &Labels, count: f64| {
        let (Some(kind), Some(address)) = (event_kind(labels), number(labels, "pci_address")) else { return };
        let first = Key {
            node,
            address,
            partition: number(labels, "partition"),
            owner: accounts.owner_number(labels),
            started: 0,
        };
        let mut own =
            rows.range_mut(first.clone()..=Key { started: u64::MAX, ..first }).map(|(_, row)| &mut row.account);
        if let Some(account) =
            own.rfind(|account| !has_several_users || account.job.user.as_ref() == labels.get("job_user"))
        {
            let known = account.events.entry(kind).or_default();
            *known = (count as u64).max(*known);
        }
    };
    query.each(|range| format!("({}) > 0", counts(range)), period, take).await
}

async fn add_sizes(query: &mut Query, end: f64, rows: &mut Rows) -> anyhow::Result<()> {
    let time = (end + LOOK_BACK_SECONDS / 2.0).min(clock::unix_seconds());
    for name in ["amd_gpu_memory_size_bytes", "amd_gpu_partition_memory_size_bytes", "amd_gpu_info"] {
        let expression = format!("max_over_time({name}{{{}}}[{LOOK_BACK_SECONDS}s])", query.matchers);
        for (labels, value) in query.client.query(&expression, time).await? {
            let Some(address) = number(&labels, "pci_address") else { continue };
            let node = query.accounts.nodes.node_of(&labels, end);
            for (key, row) in on_gpu(rows, node, address) {
                match pool(&labels) {
                    None => {
                        row.shares_host_memory |= Chip::of_info(|name| labels.get(name).cloned()).shares_host_memory()
                    }
                    // GTT is the whole GPU's.
                    Some(pool) if key.partition == number(&labels, "partition") || POOLS[pool] == "gtt" => {
                        row.size_bytes[pool] = Some(value as u64);
                    }
                    Some(_) => {}
                }
            }
        }
    }
    Ok(())
}

fn pool(labels: &Labels) -> Option<usize> {
    POOLS.iter().position(|pool| labels.get("pool").is_some_and(|label| label == pool))
}

fn raise<T: PartialOrd + Copy>(known: &mut Option<T>, value: T) {
    if *known < Some(value) {
        *known = Some(value);
    }
}
