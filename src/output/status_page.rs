//! The page at `/`.

use std::collections::BTreeSet;

use html_escape::encode_text;

use crate::model::{Label, Snapshot, Text};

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
use Line::{Alarming, Plain};

/// A title and a row's lines under it, of which an unknown reading has none.
type Column<Row> = (&'static str, fn(&Row) -> Vec<Line>);

pub fn html(snapshot: &Snapshot) -> String {
    let host = Subject { snapshot, device: None };
    let mut page = format!("{HEAD}<h1>amd-exporter {}</h1>\n", env!("CARGO_PKG_VERSION"));
    page += "<p><a href=metrics>Metrics</a></p>\n";
    if host.labels("amd_exporter_build_info", "simulated").next().is_some() {
        page += "<p><strong>These GPUs and CPUs are simulated.</strong></p>\n";
    }
    page += "<h2>GPUs</h2>\n";
    page += &match &snapshot.why_no_gpus {
        Some(why) => format!("<p>No GPU metrics: {}.</p>\n", encode_text(why.as_str())),
        None => gpu_table(snapshot),
    };
    page + "<h2>Sources</h2>\n" + &source_table(&host)
}

fn gpu_table(snapshot: &Snapshot) -> String {
    let gpus = Vec::from_iter((0..snapshot.devices.len()).map(|index| Subject { snapshot, device: Some(index) }));
    let columns: [Column<Subject>; _] = [
        ("Device", |gpu| plain(gpu.own_label(0))),
        ("PCI address", |gpu| plain(gpu.own_label(1))),
        ("Product", |gpu| plain(gpu.labels("amd_gpu_info", "product_name"))),
        ("State", state),
        ("Health", health),
        ("Busy", |gpu| plain(gpu.value_where("amd_gpu_busy_ratio", "block", "gfx").map(percent))),
        ("Temperature", |gpu| plain(temperature(gpu))),
        ("Power", |gpu| plain(share(gpu.value("amd_gpu_power_watts"), gpu.value("amd_gpu_power_cap_watts"), 0, "W"))),
        ("VRAM", |gpu| plain(vram(gpu))),
        ("Used by", owners),
        ("Counters", |gpu| plain(BTreeSet::from_iter(gpu.labels("amd_gpu_pmc_status", "reason")))),
        ("Back end", |gpu| plain(gpu.labels("amd_gpu_backend_info", "backend"))),
    ];
    table(&columns, &gpus)
}

fn source_table(host: &Subject) -> String {
    let source = |(labels, up)| {
        let name = label(labels, "source")?;
        let seconds = host.value_where("amd_exporter_source_duration_seconds", "source", &name);
        Some((name, up == 1.0, seconds))
    };
    let columns: [Column<(Text, bool, Option<f64>)>; _] = [
        ("Source", |(name, ..)| plain([name])),
        ("State", |&(_, up, _)| {
            vec![if up { Plain("working".into()) } else { Alarming("failing; see the log".into()) }]
        }),
        ("Took", |(.., seconds)| plain(seconds.map(|seconds| format!("{:.1} ms", seconds * 1e3)))),
    ];
    table(&columns, &Vec::from_iter(host.samples("amd_exporter_source_up").filter_map(source)))
}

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

fn state(gpu: &Subject) -> Vec<Line> {
    match (gpu.value("amd_gpu_up"), gpu.value("amd_gpu_suspended")) {
        (Some(1.0), Some(1.0)) => plain(["asleep"]),
        (Some(1.0), _) => plain(["up"]),
        _ => vec![Alarming("not answering".into())],
    }
}

fn health(gpu: &Subject) -> Vec<Line> {
    match gpu.value("amd_gpu_healthy") {
        Some(1.0) => plain(["healthy"]),
        _ => gpu.labels("amd_gpu_health_problem", "check").map(|check| Alarming(check.into())).collect(),
    }
}

fn temperature(gpu: &Subject) -> Option<String> {
    ["junction", "edge"].iter().find_map(|sensor| {
        Some(format!("{:.0} °C {sensor}", gpu.value_where("amd_gpu_temperature_celsius", "sensor", sensor)?))
    })
}

fn vram(gpu: &Subject) -> Option<String> {
    let gib = |metric| gpu.value_where(metric, "pool", "vram").map(|bytes| bytes / GIB);
    share(gib("amd_gpu_memory_used_bytes"), gib("amd_gpu_memory_size_bytes"), 1, "GiB")
}

fn owners(gpu: &Subject) -> Vec<Line> {
    // One owner may hold several partitions.
    let names = BTreeSet::from_iter(gpu.samples("amd_gpu_workload_info").map(|(labels, _)| owner(labels)));
    let more =
        names.len().saturating_sub(OWNERS_SHOWN) + gpu.value("amd_gpu_workloads_omitted").unwrap_or(0.0) as usize;
    plain(names.into_iter().take(OWNERS_SHOWN).chain((more > 0).then(|| format!("and {more} more"))))
}

fn owner(labels: &[Label]) -> String {
    let get = |name| label(labels, name);
    let name = match (get("namespace").zip(get("pod")), get("job_id"), get("job_user")) {
        (Some((namespace, pod)), ..) => format!("{namespace}/{pod}"),
        (_, Some(job), Some(user)) => format!("{job} of {user}"),
        _ => ["job_id", "container_id", "unit", "program"].into_iter().find_map(get).unwrap_or_default().into(),
    };
    format!("{} {name}", get("kind").unwrap_or_default())
}

fn percent(ratio: f64) -> String {
    format!("{:.0} %", ratio * 100.0)
}

fn share(part: Option<f64>, whole: Option<f64>, decimals: usize, unit: &str) -> Option<String> {
    let of_whole = whole.map(|whole| format!(" of {whole:.decimals$}")).unwrap_or_default();
    Some(format!("{:.decimals$}{of_whole} {unit}", part?))
}

fn plain(lines: impl IntoIterator<Item = impl ToString>) -> Vec<Line> {
    lines.into_iter().map(|line| Plain(line.to_string())).collect()
}

fn label(labels: &[Label], name: &str) -> Option<Text> {
    labels.iter().find(|label| label.name == name).map(Label::text)
}

/// One GPU's samples, or those of no GPU.
struct Subject<'a> {
    snapshot: &'a Snapshot,
    device: Option<usize>,
}

impl Subject<'_> {
    fn samples(&self, metric: &str) -> impl Iterator<Item = (&[Label], f64)> {
        self.snapshot.family(metric).into_iter().flat_map(|family| {
            let own = family.samples.iter().filter(|sample| sample.device.map(usize::from) == self.device);
            own.map(|sample| (family.labels_of(sample), sample.value))
        })
    }

    fn value(&self, metric: &str) -> Option<f64> {
        self.samples(metric).next().map(|(_, value)| value)
    }

    fn value_where(&self, metric: &str, name: &str, text: &str) -> Option<f64> {
        let matches = |labels| label(labels, name).is_some_and(|found| found == text);
        self.samples(metric).find_map(|(labels, value)| matches(labels).then_some(value))
    }

    fn labels(&self, metric: &str, name: &str) -> impl Iterator<Item = Text> {
        self.samples(metric).filter_map(move |(labels, _)| label(labels, name))
    }

    fn own_label(&self, index: usize) -> Option<Text> {
        Some(self.snapshot.devices[self.device?].labels[index].text())
    }
}
