//! Accounts as Prometheus has stored them.
//!
//! Each account is series of its own that start at 0 and never fall, so its figures are their highest values. `increase()`
//! would miss all that came before a job's first scrape.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{
    Found, Row,
    client::{Client, Labels},
    nodes::Nodes,
};
use crate::{
    config::{Grouping, QueryServer, ReportRequest, Subject},
    host::clock,
    model::{Account, Chip, JobDetails, Owner, POOLS, PciAddress, Pod, Text},
};

/// Where the value of a series goes, by its labels.
type Field = for<'a> fn(&'a mut Figures, &Labels) -> Option<&'a mut Option<f64>>;

/// The first makes the accounts. Totals need only the first four.
const METRICS: [(&str, Field); 7] = [
    ("held_seconds_total", |figures, _| Some(&mut figures.held)),
    ("charged_seconds_total", |figures, _| Some(&mut figures.charged)),
    ("energy_joules_total", |figures, _| Some(&mut figures.joules)),
    ("busy_seconds_total", |figures, _| Some(&mut figures.busy)),
    ("end_time_seconds", |figures, _| Some(&mut figures.ended)),
    ("throttled_seconds_total", |figures, labels| {
        Some(&mut figures.throttled[usize::from(labels.get("reason")? != "power")])
    }),
    ("memory_peak_bytes", |figures, labels| Some(&mut figures.peak[pool(labels)?])),
];
/// The longest that a series goes without a sample while its exporter runs.
const LOOK_BACK_SECONDS: u64 = 600;
const COVERAGE_STEPS: u64 = 200;

#[derive(Default)]
struct Figures {
    /// Of the series that lasted longest. A job's details can be completed after its start.
    labels: Labels,
    held: Option<f64>,
    charged: Option<f64>,
    joules: Option<f64>,
    busy: Option<f64>,
    ended: Option<f64>,
    throttled: [Option<f64>; 2],
    peak: [Option<f64>; 2],
}

/// Its node, and the labels that tell it from the node's other accounts.
type Key = (Text, [Option<Text>; 7]);

pub async fn fetch(request: &ReportRequest, server: &QueryServer) -> anyhow::Result<Found> {
    let (mut client, now, range) = (Client::new(server)?, clock::unix_seconds(), request.since.as_secs());
    let (selector, is_totals) = (selector(&request.subject), matches!(request.subject, Subject::Totals(_)));
    let (mut accounts, mut nodes) = (BTreeMap::<Key, Figures>::new(), Nodes::default());
    for (index, (name, field)) in METRICS.into_iter().enumerate().take(if is_totals { 4 } else { METRICS.len() }) {
        let series = format!("amd_gpu_workload_{name}{{{selector}}}");
        let highest = client.query(&format!("max_over_time({series}[{range}s])"), now).await?;
        if index == 0 {
            nodes = Nodes::of(&highest, &mut client, now, range).await?;
        }
        for (labels, value) in highest {
            let key = key(&labels, &nodes);
            let figures = if index == 0 { Some(accounts.entry(key).or_default()) } else { accounts.get_mut(&key) };
            let Some(figures) = figures else { continue };
            let Some(known) = field(figures, &labels).filter(|known| **known <= Some(value)) else { continue };
            *known = Some(value);
            if index == 0 {
                figures.labels = labels;
            }
        }
        if is_totals {
            for (key, earlier) in before_range(&mut client, &nodes, &series, now, range).await? {
                let known = accounts.get_mut(&key).and_then(|figures| field(figures, &Labels::new())?.as_mut());
                known.into_iter().for_each(|known| *known = (*known - earlier).max(0.0));
            }
        }
    }
    let mut rows = Vec::from_iter(accounts.into_iter().filter_map(|((node, _), figures)| row(node, figures)));
    let mut notes = Vec::new();
    let data_ratio = if is_totals { Some(coverage(&mut client, now, range).await?) } else { None };
    if rows.is_empty() {
        notes.push("Prometheus keeps 15 days by default, and --since says how far back to look.".into());
    } else if !is_totals {
        add_events(&mut client, &nodes, &selector, now, range, &mut rows).await?;
        add_sizes(&mut client, &nodes, &mut rows).await?;
    }
    notes.extend(
        client.warnings.iter().map(|warning| format!("The server warns, so figures may be missing: {warning}")),
    );
    let place = format!("the last {} of {}", super::in_words(request.since), server.url);
    Ok(Found { rows, place, data_ratio, notes })
}

/// A JSON string is a valid one in PromQL.
fn selector(subject: &Subject) -> String {
    let quoted = |text: &Text| Value::from(text.as_str());
    match subject {
        Subject::Job(id) if id.contains('_') => format!("job_array_task={}", quoted(id)),
        Subject::Job(id) => format!("job_id={}", quoted(id)),
        Subject::Pod { namespace, name } => {
            format!("kind=\"pod\",namespace={},pod={}", quoted(namespace), quoted(name))
        }
        Subject::Totals(Grouping::Namespace) => "kind=\"pod\"".into(),
        Subject::Totals(_) => "job_id!=\"\"".into(),
    }
}

/// What the accounts that began before the range had at its start, or else in their first sample.
async fn before_range(
    client: &mut Client,
    nodes: &Nodes,
    series: &str,
    now: f64,
    range: u64,
) -> anyhow::Result<BTreeMap<Key, f64>> {
    let (start, mut earlier) = (now - range as f64, BTreeMap::<Key, f64>::new());
    for (labels, value) in client.query(&format!("min_over_time({series}[{range}s])"), now).await? {
        if number::<f64>(&labels, "started").is_some_and(|started| started < start - LOOK_BACK_SECONDS as f64) {
            earlier.entry(key(&labels, nodes)).and_modify(|least| *least = least.min(value)).or_insert(value);
        }
    }
    let mut at_start = client.query(&format!("max_over_time({series}[{LOOK_BACK_SECONDS}s])"), start).await?;
    at_start.sort_by(|one, other| one.1.total_cmp(&other.1));
    earlier.extend(at_start.iter().map(|(labels, value)| (key(labels, nodes), *value)));
    Ok(earlier)
}

/// The share of the range in which any exporter has a sample.
async fn coverage(client: &mut Client, now: f64, range: u64) -> anyhow::Result<f64> {
    let step = (range / COVERAGE_STEPS).max(120).min(range);
    let expression =
        format!("count_over_time(count(count_over_time(amd_exporter_build_info[{step}s]))[{range}s:{step}s])");
    let steps = client.query(&expression, now).await?.first().map_or(0.0, |(_, steps)| *steps);
    Ok((steps / (range / step) as f64).min(1.0))
}

async fn add_events(
    client: &mut Client,
    nodes: &Nodes,
    selector: &str,
    now: f64,
    range: u64,
    rows: &mut [Row],
) -> anyhow::Result<()> {
    let expression = format!("max_over_time(amd_gpu_workload_events_total{{{selector}}}[{range}s]) > 0");
    for (labels, count) in client.query(&expression, now).await? {
        let kind = labels.get("event").and_then(|name| serde_json::from_value(name.as_str().into()).ok());
        let is_its_own = |row: &&mut Row| {
            is_on(row, nodes, &labels, true)
                && number(&labels, "started") == Some(row.account.started)
                && labels.get("container") == row.account.owner.pod.as_ref().map(|pod| &pod.container)
        };
        if let Some((row, kind)) = rows.iter_mut().find(is_its_own).zip(kind) {
            let known = row.account.events.entry(kind).or_default();
            *known = (count as u64).max(*known);
        }
    }
    Ok(())
}

async fn add_sizes(client: &mut Client, nodes: &Nodes, rows: &mut [Row]) -> anyhow::Result<()> {
    let end = rows.iter().map(Row::last_known).fold(0.0, f64::max) + LOOK_BACK_SECONDS as f64 / 2.0;
    let end = end.min(clock::unix_seconds());
    for (name, of_partition) in [("amd_gpu_memory_size_bytes", false), ("amd_gpu_partition_memory_size_bytes", true)] {
        let expression = format!("max_over_time({name}[{LOOK_BACK_SECONDS}s])");
        for (labels, bytes) in client.query(&expression, end).await? {
            let Some(pool) = pool(&labels) else { continue };
            let fits = |row: &&mut Row| is_on(row, nodes, &labels, of_partition || pool == 0);
            rows.iter_mut().filter(fits).for_each(|row| row.size_bytes[pool] = Some(bytes as u64));
        }
    }
    for (labels, _) in client.query(&format!("max_over_time(amd_gpu_info[{LOOK_BACK_SECONDS}s])"), end).await? {
        let is_shared = Chip::of_info(|name| labels.get(name).cloned()).shares_host_memory();
        rows.iter_mut()
            .filter(|row| is_on(row, nodes, &labels, false))
            .for_each(|row| row.shares_host_memory |= is_shared);
    }
    Ok(())
}

fn is_on(row: &Row, nodes: &Nodes, labels: &Labels, by_partition: bool) -> bool {
    let is_same_partition = row.account.partition.map(|(number, _)| number) == number(labels, "partition");
    row.node == nodes.name(labels)
        && number(labels, "pci_address") == Some(row.address)
        && (is_same_partition || !by_partition)
}

fn row(node: Text, Figures { labels, held, charged, joules, busy, ended, throttled, peak }: Figures) -> Option<Row> {
    let label = |name: &str| labels.get(name).cloned();
    let pod = || {
        Some(Pod {
            namespace: label("namespace")?,
            name: label("pod")?,
            container: label("container").unwrap_or_default(),
        })
    };
    let mut account = Account {
        partition: number(&labels, "partition").map(|number| (number, 0)),
        owner: Owner { pod: pod(), job_id: label("job_id"), ..Owner::default() },
        job: JobDetails {
            user: label("job_user"),
            partition: label("job_partition"),
            cluster: label("job_cluster"),
            account: label("job_account"),
            name: label("job_name"),
            array_task: label("job_array_task"),
        },
        started: number(&labels, "started")?,
        peak_bytes: peak.map(|bytes| bytes.map(|bytes| bytes as u64)),
        ..Account::default()
    };
    let charges = &mut account.charges;
    (charges.held_seconds, charges.gpu_seconds, charges.joules, charges.busy_seconds) = (held?, charged?, joules, busy);
    [charges.power_throttled_seconds, charges.thermal_throttled_seconds] = throttled;
    // A job that is requeued goes on in its account, past an earlier end.
    account.ended = ended.filter(|ended| *ended + 1.0 >= account.started as f64 + held.unwrap_or(0.0));
    let address: PciAddress = number(&labels, "pci_address")?;
    Some(Row { node, device: number(&labels, "device"), address, account, ..Row::default() })
}

fn key(labels: &Labels, nodes: &Nodes) -> Key {
    let names = ["pci_address", "partition", "started", "job_id", "namespace", "pod", "container"];
    (nodes.name(labels), names.map(|name| labels.get(name).cloned()))
}

fn pool(labels: &Labels) -> Option<usize> {
    POOLS.iter().position(|pool| labels.get("pool").is_some_and(|label| label == pool))
}

fn number<T: std::str::FromStr>(labels: &Labels, name: &str) -> Option<T> {
    labels.get(name)?.parse().ok()
}
