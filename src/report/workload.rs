//! The report on one job or pod.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{
    Found, JOULES_PER_KWH, Row,
    advice::{self, Figures},
    finding,
    row::sum_of_known,
    spans,
    words::{self, amount, or_dash, percent, table, time},
};
use crate::{
    config::ReportRequest,
    host::clock,
    model::{EventCounts, JobDetails, PciAddress, Text},
};

/// A workload whose figures are older than this, and that has no end, is not known to be running.
const FRESH_SECONDS: f64 = 300.0;

#[derive(Serialize)]
pub struct Report {
    subject: String,
    #[serde(flatten)]
    job: JobDetails,
    start: String,
    /// Or how far the figures go.
    end: String,
    is_running: bool,
    /// The share of its time, over all its GPUs, that the figures cover.
    data_ratio: f64,
    #[serde(flatten)]
    total: Figures,
    /// Empty unless Prometheus was asked, since a node sees only its own part of a job.
    finding: Vec<String>,
    nodes: Vec<NodePart>,
    gpus: Vec<GpuPart>,
    #[serde(skip)]
    lists_gpus: bool,
    advice: Vec<String>,
    notes: Vec<String>,
}

#[derive(Serialize)]
struct GpuPart {
    node: Text,
    device: Option<u16>,
    pci_address: PciAddress,
    partition: Option<u16>,
    #[serde(flatten)]
    figures: Figures,
}

#[derive(Serialize)]
struct NodePart {
    node: Text,
    gpu_count: usize,
    #[serde(flatten)]
    figures: Figures,
}

impl Report {
    pub fn new(subject: String, request: &ReportRequest, Found { rows, coverage, mut notes, .. }: Found) -> Self {
        let rows = spans::join_containers(of_last_job(rows.collect(), &mut notes));
        let mut by_gpu = BTreeMap::<_, Vec<&Row>>::new();
        let mut job = JobDetails::default();
        for row in &rows {
            by_gpu.entry(row.gpu()).or_default().push(row);
            job.fill_gaps(&row.account.job);
        }
        // The rows are in the order of their GPUs.
        let node_part = |rows: &[Row]| NodePart {
            node: rows[0].node.clone(),
            gpu_count: rows.chunk_by(|one, next| one.gpu() == next.gpu()).count(),
            figures: figures(&rows.iter().collect::<Vec<_>>()),
        };
        let nodes: Vec<_> = rows.chunk_by(|one, next| one.node == next.node).map(node_part).collect();
        let part = |((node, pci_address, partition), rows): (_, Vec<&Row>)| GpuPart {
            node,
            device: rows[0].device,
            pci_address,
            partition,
            figures: figures(&rows),
        };
        let gpus: Vec<_> = by_gpu.into_iter().map(part).collect();
        let total = figures(&Vec::from_iter(&rows));
        let start = rows.iter().map(|row| row.account.started).min();
        let start = start.unwrap_or(0) as f64;
        let end = rows.iter().map(Row::last_known).fold(0.0, f64::max);
        let data_ratio = spans::data_ratio(&rows, coverage.as_ref());

        let open: Vec<_> = rows.iter().filter(|row| row.account.ended.is_none()).collect();
        let is_fresh = |row: &&Row| clock::unix_seconds() - row.last_known() < FRESH_SECONDS;
        if let Some(row) = open.iter().find(|row| !is_fresh(row)) {
            let node = &row.node;
            let time = time(row.last_known());
            notes.push(format!(
                "The data from {node} stops at {time}, and its end was not seen, so the figures may be low."
            ));
        }
        if total.energy_joules.is_some() && gpus.iter().any(|gpu| gpu.figures.energy_joules.is_none()) {
            notes.push("Some of its GPUs do not count energy, and are left out of that total.".into());
        }
        let advice = advice::of(&total, &gpus.iter().map(|gpu| &gpu.figures).collect::<Vec<_>>());
        let start = time(start);
        let end = time(end);
        let is_running = open.iter().any(is_fresh);
        let finding = if request.server.is_some() { finding::lines(&rows, is_running) } else { Vec::new() };
        let lists_gpus = request.lists_gpus || nodes.len() == 1;
        Self {
            subject,
            job,
            start,
            end,
            is_running,
            data_ratio,
            total,
            finding,
            nodes,
            gpus,
            lists_gpus,
            advice,
            notes,
        }
    }

    /// For one of a job's many nodes.
    pub fn line(&self) -> String {
        let Figures { gpu_seconds, busy_ratio, energy_joules, .. } = self.total;
        let nodes: Vec<_> = self.nodes.iter().map(|part| part.node.as_str()).collect();
        let mut parts = vec![format!("{} GPU-hours on {} GPUs", amount(gpu_seconds / 3600.0), self.gpus.len())];
        parts.extend(busy_ratio.map(|ratio| format!("{} busy", percent(ratio))));
        parts.extend(energy_joules.map(|joules| format!("{} kWh", amount(joules / JOULES_PER_KWH))));
        parts.extend(self.total.events.iter().map(|(kind, count)| format!("{count} {}", kind.name())));
        parts.extend(
            (self.data_ratio < 1.0)
                .then(|| format!("data for {} of its time", words::share_with_data(self.data_ratio))),
        );
        format!("GPU report for {} on {}: {}\n", self.subject, nodes.join(","), parts.join(", "))
    }

    pub fn text(&self) -> anyhow::Result<String> {
        let Self { subject, job, start, end, .. } = self;
        // One task of an array has the array's own id as its job id, and is not the whole array.
        let task = job.array_task.clone().filter(|task| !subject.ends_with(task.as_str()));
        let details = [("array task ", &task), ("", &job.name), ("user ", &job.user), ("account ", &job.account)];
        let details: String =
            details.iter().filter_map(|(word, text)| Some(format!(", {word}{}", text.as_ref()?))).collect();
        let end = if self.is_running { "now (still running)" } else { end };
        let head = [
            "node",
            if self.lists_gpus { "GPU" } else { "GPUs" },
            "time",
            "busy",
            "peak memory",
            "kWh",
            "throttled",
            "faults",
        ];
        let mut lines = vec![head.map(Into::into).into()];
        if self.lists_gpus {
            for gpu in &self.gpus {
                let partition = gpu.partition.map(|number| format!(".{number}")).unwrap_or_default();
                lines.push(line(&gpu.node, format!("{}{partition}", or_dash(gpu.device)), &gpu.figures));
            }
        } else {
            lines.extend(self.nodes.iter().map(|part| line(&part.node, part.gpu_count.to_string(), &part.figures)));
        }
        lines.extend((self.gpus.len() > 1).then(|| line("in all", self.gpus.len().to_string(), &self.total)));
        let finding =
            if self.finding.is_empty() { String::new() } else { format!("\n{}\n\n", self.finding.join("\n")) };
        let hours = amount(self.total.gpu_seconds / 3600.0);
        let share = words::share_with_data(self.data_ratio);
        let remarks: String = self.advice.iter().chain(&self.notes).map(|remark| format!("- {remark}\n")).collect();
        Ok(format!(
            "GPU report for {subject}{details}\n{finding}From {start} to {end}: {hours} GPU-hours. There is data for {share} of its time.\n\n{}{}{remarks}",
            table(&lines)?,
            if remarks.is_empty() { "" } else { "\n" }
        ))
    }
}

/// An id can return under another user, or be another cluster's too. That is another job.
fn of_last_job(mut rows: Vec<Row>, notes: &mut Vec<String>) -> Vec<Row> {
    let last = rows.iter().max_by_key(|row| row.account.started).map(|row| row.account.job.clone()).unwrap_or_default();
    let count = rows.len();
    rows.retain(|row| !row.account.job.is_other_than(&last));
    if rows.len() < count {
        notes.push(
            "Another user or cluster had this id earlier, and that job is left out. --to or --selector chooses it."
                .into(),
        );
    }
    rows
}

fn figures(rows: &[&Row]) -> Figures {
    let sum = |figure: fn(&Row) -> Option<f64>| sum_of_known(rows.iter().map(|row| figure(row)));
    let busy = sum(|row| Some(row.busy_ratio()? * row.account.charges.gpu_seconds));
    let of_known_busy = sum(|row| row.busy_ratio().and(Some(row.account.charges.gpu_seconds)));
    let peak = rows.iter().filter_map(|row| row.memory()).max_by_key(|(bytes, ..)| *bytes);
    let mut events = EventCounts::new();
    for (&kind, count) in
        rows.iter().flat_map(|row| &row.account.events).filter(|(kind, count)| **count > 0 && kind.concerns_owner())
    {
        *events.entry(kind).or_default() += count;
    }
    Figures {
        held_seconds: rows.iter().map(|row| row.account.charges.held_seconds).sum(),
        gpu_seconds: rows.iter().map(|row| row.account.charges.gpu_seconds).sum(),
        energy_joules: sum(|row| row.account.charges.joules),
        busy_ratio: busy.zip(of_known_busy).map(|(busy, seconds)| busy / seconds),
        memory_peak_bytes: peak.map(|(bytes, ..)| bytes),
        memory_pool: peak.map(|(_, pool, _)| pool),
        memory_size_bytes: peak.and_then(|(.., size)| size),
        power_throttled_seconds: sum(|row| row.account.charges.power_throttled_seconds),
        thermal_throttled_seconds: sum(|row| row.account.charges.thermal_throttled_seconds),
        events,
    }
}

fn line(node: &str, gpu: String, figures: &Figures) -> Vec<String> {
    let gibibytes = |bytes: u64| format!("{:.1}", bytes as f64 / f64::from(1 << 30));
    let size = figures.memory_size_bytes.map(|bytes| format!(" of {}", gibibytes(bytes))).unwrap_or_default();
    let throttled = [("power", figures.power_throttled_seconds), ("heat", figures.thermal_throttled_seconds)];
    let shares = throttled.iter().filter_map(|(reason, seconds)| Some((reason, (*seconds)? / figures.held_seconds)));
    let reasons = shares
        .clone()
        .filter(|(_, share)| *share >= 0.005)
        .map(|(reason, share)| format!("{} {reason}", percent(share)));
    let list = |items: Vec<String>| if items.is_empty() { "none".into() } else { items.join(", ") };
    vec![
        node.into(),
        gpu,
        words::duration(figures.held_seconds),
        or_dash(figures.busy_ratio.map(percent)),
        or_dash(figures.memory_peak_bytes.map(|bytes| format!("{}{size} GiB", gibibytes(bytes)))),
        or_dash(figures.energy_joules.map(|joules| amount(joules / JOULES_PER_KWH))),
        or_dash((shares.count() > 0).then(|| list(reasons.collect()))),
        list(figures.events.iter().map(|(kind, count)| format!("{count} {}", kind.name())).collect()),
    ]
}
