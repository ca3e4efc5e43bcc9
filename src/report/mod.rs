//! `report`: accounts from this node's ledger or from Prometheus, summed up for people.

mod advice;
mod client;
mod nodes;
mod prometheus;
mod spans;
mod totals;
mod workload;

use std::{fmt, io::Write, time::Duration};

pub use prometheus::fetch;
use tabwriter::TabWriter;

use crate::{
    config::{Grouping, ReportFormat, ReportRequest, Subject},
    model::{Account, POOLS, PciAddress, Text},
    summary::AccountSummary,
};

const JOULES_PER_KWH: f64 = 3.6e6;

/// One account, and where it was.
#[derive(Clone, Default)]
pub struct Row {
    node: Text,
    device: Option<u16>,
    address: PciAddress,
    account: Account,
    /// Of VRAM and of GTT.
    size_bytes: [Option<u64>; 2],
    shares_host_memory: bool,
}

#[derive(Default)]
pub struct Found {
    pub rows: Vec<Row>,
    /// Where they are from, as in "no job 7 in this node's ledger".
    pub place: String,
    /// For totals: the share of their time for which there is any data.
    pub data_ratio: Option<f64>,
    /// What the reader must know to trust the figures.
    pub notes: Vec<String>,
}

impl Row {
    pub fn of_node(subject: &Subject, node: &str, accounts: Vec<AccountSummary>) -> Vec<Self> {
        let row = |summary: AccountSummary| Self {
            node: node.into(),
            device: Some(summary.device),
            address: summary.pci_address,
            size_bytes: [summary.vram_size_bytes, summary.gtt_size_bytes],
            shares_host_memory: summary.shares_host_memory,
            account: summary.into_account(),
        };
        accounts.into_iter().map(row).filter(|row| includes(subject, &row.account)).collect()
    }

    /// Its node, GPU and partition.
    fn gpu(&self) -> (Text, PciAddress, Option<u16>) {
        (self.node.clone(), self.address, self.account.partition.map(|(number, _)| number))
    }

    fn start(&self) -> f64 {
        self.account.started as f64
    }

    /// In Unix seconds: its end, or how far its figures go.
    pub fn last_known(&self) -> f64 {
        self.account.ended.unwrap_or(self.start() + self.account.charges.held_seconds)
    }

    /// Its peak of memory, the pool of that, and the pool's size. On an APU both pools count, and elsewhere the fuller.
    fn memory(&self) -> Option<(u64, &'static str, Option<u64>)> {
        let (peaks, [vram_size, gtt_size]) = (self.account.peak_bytes, self.size_bytes);
        if self.shares_host_memory {
            let size = vram_size.zip(gtt_size).map(|(vram, gtt)| vram.saturating_add(gtt));
            return Some((peaks.into_iter().flatten().reduce(u64::saturating_add)?, "shared", size));
        }
        let of_pool = |pool: usize| Some((peaks[pool]?, POOLS[pool], self.size_bytes[pool]));
        [1, 0].into_iter().filter_map(of_pool).max_by_key(|(bytes, ..)| *bytes)
    }

    fn busy_ratio(&self) -> Option<f64> {
        let charges = self.account.charges;
        charges.busy_seconds.filter(|_| charges.gpu_seconds > 0.0).map(|busy| (busy / charges.held_seconds).min(1.0))
    }
}

fn includes(subject: &Subject, Account { owner, job, .. }: &Account) -> bool {
    match subject {
        Subject::Job(id) => [&owner.job_id, &job.array_task].into_iter().flatten().any(|own| own == id),
        Subject::Pod { namespace, name } => {
            owner.pod.as_ref().is_some_and(|pod| (&pod.namespace, &pod.name) == (namespace, name))
        }
        Subject::Totals(Grouping::Namespace) => owner.pod.is_some(),
        Subject::Totals(_) => owner.job_id.is_some(),
    }
}

/// It fails if nothing was found, since zeros would be taken for figures.
pub fn write(request: &ReportRequest, found: Found) -> anyhow::Result<String> {
    let wanted = match &request.subject {
        Subject::Job(id) => format!("job {id}"),
        Subject::Pod { namespace, name } => format!("pod {namespace}/{name}"),
        Subject::Totals(Grouping::Namespace) => "pod".into(),
        Subject::Totals(_) => "job".into(),
    };
    let notes = String::from_iter(found.notes.iter().map(|note| format!(" {note}")));
    anyhow::ensure!(!found.rows.is_empty(), "no {wanted} in {}.{notes}", found.place);
    match (&request.subject, request.format) {
        (Subject::Totals(by), format) => totals::Totals::new(*by, request.since, found).write(format),
        (_, ReportFormat::Json) => Ok(serde_json::to_string(&workload::Report::new(wanted, found))? + "\n"),
        _ => workload::Report::new(wanted, found).text(),
    }
}

/// `None` if no figure is known.
fn sum_of_known(figures: impl Iterator<Item = Option<f64>>) -> Option<f64> {
    figures.flatten().reduce(|sum, figure| sum + figure)
}

fn table(lines: &[Vec<String>]) -> anyhow::Result<String> {
    let mut out = TabWriter::new(Vec::new());
    lines.iter().try_for_each(|cells| writeln!(out, "{}", cells.join("\t")))?;
    Ok(String::from_utf8(out.into_inner()?)?)
}

fn or_dash(figure: Option<impl fmt::Display>) -> String {
    figure.map_or("-".into(), |figure| figure.to_string())
}

/// With three digits, however small it is.
/// Such as `30 days` or `12h`.
fn in_words(duration: Duration) -> String {
    let text = humantime::format_duration(duration).to_string();
    ["year", "month", "day"].iter().fold(text, |text, unit| text.replace(unit, &format!(" {unit}")))
}

fn amount(value: f64) -> String {
    let decimals = if value > 0.0 { (2.0 - value.log10().floor()).clamp(0.0, 6.0) } else { 0.0 };
    format!("{value:.0$}", decimals as usize)
}

fn percent(ratio: f64) -> String {
    format!("{:.0} %", 100.0 * ratio)
}
