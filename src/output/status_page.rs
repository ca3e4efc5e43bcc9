//! The page at `/`.

use Line::{Alarming, Plain};
use html_escape::encode_text;

use super::summary::{GpuState, GpuSummary, NodeSummary, Share};
use crate::model::{Action, Event, EventLevel, SourceStatus};

/// The page has no script and loads nothing.
pub const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'";

const HEAD: &str = "<!doctype html>
<html lang=en><meta charset=utf-8><meta name=viewport content='width=device-width'><title>amd-exporter</title>
<style>
:root{color-scheme:light dark}
body{font:14px/1.4 system-ui,sans-serif;margin:2em}
table{border-collapse:collapse}
td,th{padding:.4em 1.4em .4em 0;border-bottom:1px solid #8884;text-align:left;vertical-align:top;white-space:nowrap}
strong{color:#e5383b}
</style>
";
const OWNERS_SHOWN: usize = 8;
const GIB: f64 = (1 << 30) as f64;

/// One line of a cell. It is escaped when the table is written.
enum Line {
    Plain(String),
    Alarming(String),
}

/// A title, and the lines of a row's cell. An unknown reading has no lines.
type Column<Row> = (&'static str, fn(&Row) -> Vec<Line>);

pub fn html(node: &NodeSummary) -> String {
    let mut page = format!("{HEAD}<h1>amd-exporter {}</h1>\n", env!("CARGO_PKG_VERSION"));
    page += "<p><a href=metrics>Metrics</a></p>\n";
    if node.is_simulated {
        page += "<p><strong>These GPUs and CPUs are simulated.</strong></p>\n";
    }
    page += "<h2>GPUs</h2>\n";
    if node.gpus_never_seen > 0 {
        page += &format!("<p><strong>Expected GPUs that were never seen: {}.</strong></p>\n", node.gpus_never_seen);
    }
    page += &match &node.why_no_gpus {
        Some(why) => format!("<p>No GPU metrics: {}.</p>\n", encode_text(why.as_str())),
        None => table(GPU_COLUMNS, &node.gpus),
    };
    if !node.events.is_empty() {
        page += &format!("<h2>Recent events</h2>\n{}", table(EVENT_COLUMNS, &node.events));
    }
    page + "<h2>Sources</h2>\n" + &table(SOURCE_COLUMNS, &node.sources)
}

const GPU_COLUMNS: &[Column<GpuSummary>] = &[
    ("Device", |gpu| plain([gpu.number])),
    ("PCI address", |gpu| plain([gpu.address])),
    ("Product", |gpu| plain(&gpu.product_name)),
    ("State", |gpu| match gpu.state {
        GpuState::Up | GpuState::Asleep => plain([gpu.state.words()]),
        _ => vec![Alarming(gpu.state.words().into())],
    }),
    ("Health", |gpu| {
        let Some(verdict) = &gpu.health else { return Vec::new() };
        let problems = verdict.problems.iter().map(|problem| Alarming(problem.check.to_string()));
        let warnings = verdict.warnings.iter().map(|warning| Plain(format!("warning: {}", warning.check)));
        verdict.is_fit().then(|| Plain("healthy".into())).into_iter().chain(problems).chain(warnings).collect()
    }),
    ("Action", |gpu| plain(gpu.health.iter().flat_map(|verdict| verdict.action).map(Action::name))),
    ("Busy", |gpu| plain(gpu.busy.map(|ratio| format!("{:.0} %", ratio * 100.0)))),
    ("Temperature", |gpu| plain(gpu.temperature.map(|(sensor, celsius)| format!("{celsius:.0} °C {sensor}")))),
    ("Power", |gpu| plain(share(&gpu.power, 1.0, 0, "W"))),
    ("VRAM", |gpu| plain(share(&gpu.vram, GIB, 1, "GiB"))),
    ("Used by", |gpu| {
        let more = gpu.owners.len().saturating_sub(OWNERS_SHOWN) + gpu.owners_omitted;
        plain(gpu.owners.iter().take(OWNERS_SHOWN).cloned().chain((more > 0).then(|| format!("and {more} more"))))
    }),
    ("Counters", |gpu| plain(gpu.counters.iter().map(|status| status.name()))),
    ("Back end", |gpu| plain([gpu.backend.name()])),
];

const EVENT_COLUMNS: &[Column<Event>] = &[
    ("Time", |event| plain(event.time())),
    ("Event", |event| match event.what.kind {
        kind if kind.row().level == EventLevel::Error => vec![Alarming(kind.name().into())],
        kind => plain([kind.name()]),
    }),
    ("Device", |event| plain(event.context.iter().flat_map(|context| context.device))),
    ("Cause", |event| plain([<&str>::from(event.what.cause)])),
    ("Program", |event| plain(event.what.process.iter().map(|process| &process.program))),
    ("Owner", |event| plain(event.owner_names())),
    ("AFID", |event| plain(event.what.afid)),
    ("Detail", |event| plain([&event.what.detail])),
];

const SOURCE_COLUMNS: &[Column<SourceStatus>] = &[
    ("Source", |source| plain([source.name])),
    ("State", |source| if source.up { plain(["working"]) } else { vec![Alarming("failing; see the log".into())] }),
    ("Took", |source| plain(source.duration.map(|took| format!("{:.1} ms", took.as_secs_f64() * 1e3)))),
];

/// Leaves out the columns that no row has anything in.
fn table<Row>(columns: &[Column<Row>], rows: &[Row]) -> String {
    let columns = Vec::from_iter(columns.iter().filter(|(_, cell)| rows.iter().any(|row| !cell(row).is_empty())));
    let markup = |line: &Line| match line {
        Plain(text) => encode_text(text).into_owned(),
        Alarming(text) => format!("<strong>{}</strong>", encode_text(text)),
    };
    let mut table = String::from("<table>\n<tr>");
    table.extend(columns.iter().map(|(title, _)| format!("<th>{title}")));
    for row in rows {
        table += "\n<tr>";
        for (_, cell) in &columns {
            table += &format!("<td>{}", Vec::from_iter(cell(row).iter().map(markup)).join("<br>"));
        }
    }
    table + "\n</table>\n"
}

fn share(Share { used, limit }: &Share, per_unit: f64, decimals: usize, unit: &str) -> Option<String> {
    let of_limit = limit.map(|limit| format!(" of {:.decimals$}", limit / per_unit)).unwrap_or_default();
    used.map(|used| format!("{:.decimals$}{of_limit} {unit}", used / per_unit))
}

fn plain(lines: impl IntoIterator<Item = impl ToString>) -> Vec<Line> {
    lines.into_iter().map(|line| Plain(line.to_string())).collect()
}
