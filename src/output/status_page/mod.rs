//! The page at `/`. It is whole without its script, which only fetches it again and draws the history.

use std::{fmt::Display, sync::LazyLock};

use aws_lc_rs::digest::{SHA256, digest};
use base64::{Engine, prelude::BASE64_STANDARD};
use html_escape::encode_text;

use super::summary::{GpuState, GpuSummary, NodeSummary, OwnerSummary, Share};
use crate::model::{Check, Event, EventLevel, SourceStatus, Symptom, Verdict};

const STYLE: &str = include_str!("style.css");
const SCRIPT: &str = include_str!("live.js");
const OWNERS_SHOWN: usize = 8;
const GIB: f64 = (1 << 30) as f64;
const HOT_CELSIUS: f64 = 100.0;

/// No script but its own can run, and it loads nothing but itself.
pub static CONTENT_SECURITY_POLICY: LazyLock<String> = LazyLock::new(|| {
    let hash = BASE64_STANDARD.encode(digest(&SHA256, SCRIPT.as_bytes()));
    format!("default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{hash}'; connect-src 'self'")
});

pub fn html(node: &NodeSummary) -> String {
    let (version, host) = (env!("CARGO_PKG_VERSION"), text(&node.host_name));
    let simulated = node.is_simulated.then(|| "<strong>These GPUs and CPUs are simulated.</strong>".into());
    let never_seen = (node.gpus_never_seen > 0)
        .then(|| format!("<strong>Expected GPUs that were never seen: {}.</strong>", node.gpus_never_seen));
    let no_gpus = node.why_no_gpus.as_ref().map(|why| format!("No GPU metrics: {}.", text(why)));
    let remarks = list([simulated, never_seen, no_gpus].into_iter().flatten());
    let gpus = String::from_iter(node.gpus.iter().map(gpu));
    let older = (node.events_omitted > 0)
        .then(|| format!("and {} older, which <code>amd-exporter events</code> lists", node.events_omitted));
    let events = section("Recent events", node.events.iter().map(event).chain(older));
    let notes = section("What is not shown", node.gaps.iter().map(text));
    let sources = Vec::from_iter(node.sources.iter().map(source)).join(", ");
    format!(
        "<!doctype html>\n<html lang=en><meta charset=utf-8><meta name=viewport content='width=device-width'>\n\
         <title>{host} · amd-exporter</title><style>{STYLE}</style>\n\
         <h1>{host} <small>amd-exporter {version} · <a href=metrics>Metrics</a><span id=span></span></small></h1>\n\
         <p id=gone role=alert hidden></p>\n\
         <main id=node>\n{remarks}<h2>GPUs</h2>\n<div class=gpus>\n{gpus}</div>\n{events}{notes}\
         <h2>Sources</h2>\n<p>{sources}</p>\n</main>\n<script>{SCRIPT}</script>\n"
    )
}

fn gpu(gpu: &GpuSummary) -> String {
    let GpuSummary { number, address, .. } = gpu;
    let name = gpu.product_name.iter().map(|name| format!(" · {}", text(name))).collect::<String>();
    let state = match gpu.state {
        GpuState::Up | GpuState::Asleep => gpu.state.words().into(),
        _ => format!("<strong>{}</strong>", gpu.state.words()),
    };
    let partitions = (gpu.partitions > 1).then(|| format!("{} partitions", gpu.partitions));
    let counters = gpu.counters.iter().map(|status| format!("counters: {}", status.name()));
    let facts = [address.to_string(), state, gpu.backend.name().into()].into_iter().chain(partitions).chain(counters);
    let more = gpu.owners.len().saturating_sub(OWNERS_SHOWN) + gpu.owners_omitted;
    let owners = gpu.owners.iter().take(OWNERS_SHOWN).map(owner).chain((more > 0).then(|| format!("and {more} more")));
    let is_unfit = gpu.health.as_ref().is_some_and(|verdict| !verdict.is_fit());
    format!(
        "<section id=gpu{number}{}><h3>GPU {number}{name}</h3>\n<p><small>{}</small></p>\n{}<dl>\n{}</dl>\n{}</section>\n",
        if is_unfit { " class=unfit" } else { "" },
        Vec::from_iter(facts).join(" · "),
        list(gpu.health.iter().flat_map(health)),
        readings(gpu),
        list(owners),
    )
}

fn readings(gpu: &GpuSummary) -> String {
    let busy = Share { used: gpu.busy, limit: Some(1.0) };
    let heat = Share { used: gpu.temperature.map(|(_, celsius)| celsius), limit: Some(HOT_CELSIUS) };
    let (memory, pools) = match &gpu.shared_pools {
        Some(pools) => {
            let apart = |(name, pool)| Some(format!("<br><small>{name} {}</small>", share(pool, GIB, 1, "GiB")?));
            ("Shared memory", ["VRAM", "GTT"].into_iter().zip(pools).filter_map(apart).collect())
        }
        None => ("Memory", String::new()),
    };
    let all = [
        ("Busy", &busy, gpu.busy.map(|ratio| format!("{:.0} %", ratio * 100.0))),
        (memory, &gpu.memory, share(&gpu.memory, GIB, 1, "GiB").map(|sum| sum + &pools)),
        ("Power", &gpu.power, share(&gpu.power, 1.0, 0, "W")),
        ("Temperature", &heat, gpu.temperature.map(|(sensor, celsius)| format!("{celsius:.0} °C {sensor}"))),
    ];
    let reading = |(title, Share { used, limit }, words): (_, &Share, Option<String>)| {
        let (address, value, most, words) = (gpu.address, (*used)?, limit.unwrap_or(0.0), words?);
        Some(format!(
            "<div data-key='{address} {title}' data-value={value} data-most={most}><dt>{title}<dd>{words}</dd></div>\n"
        ))
    };
    all.into_iter().filter_map(reading).collect()
}

fn health(verdict: &Verdict) -> Vec<String> {
    let advice = verdict.action.map(|action| format!(" What to do: {}.", action.name())).unwrap_or_default();
    let head = if verdict.is_fit() {
        format!("Healthy.{advice}")
    } else {
        format!("<strong>Unfit for work.{advice}</strong>")
    };
    let symptom = |Symptom { check, seen }: &Symptom| {
        let row = Check::named(check)?;
        let tag = if row.is_problem { "strong" } else { "em" };
        Some(format!("<{tag}>{check}</{tag}>: {}; {}.", text(seen), text(row.remedy)))
    };
    [head].into_iter().chain(verdict.symptoms().filter_map(symptom)).collect()
}

fn owner(OwnerSummary { name, programs, bytes }: &OwnerSummary) -> String {
    let memory = bytes.map(|bytes| format!(", {:.1} GiB", bytes as f64 / GIB)).unwrap_or_default();
    match Vec::from_iter(programs.iter().map(text)).join(", ") {
        programs if programs.is_empty() => format!("{}{memory}", text(name)),
        programs if name.starts_with("program ") => format!("{programs}{memory}"),
        programs => format!("{programs}{memory} <small>in {}</small>", text(name)),
    }
}

fn event(event: &Event) -> String {
    let (line, kind) = (text(event), event.what.kind);
    let tag = if kind.row().level == EventLevel::Error { "strong" } else { "em" };
    let line = line.replacen(kind.name(), &format!("<{tag}>{}</{tag}>", kind.name()), 1);
    format!("<small>{}</small> {line}", text(event.time().unwrap_or_default()))
}

fn source(SourceStatus { name, up, duration, .. }: &SourceStatus) -> String {
    let took = duration.map(|took| format!(" <small>{:.1} ms</small>", took.as_secs_f64() * 1e3)).unwrap_or_default();
    if *up { format!("{name}{took}") } else { format!("<strong>{name} is failing</strong>") }
}

fn share(Share { used, limit }: &Share, per_unit: f64, decimals: usize, unit: &str) -> Option<String> {
    let of_limit = limit.map(|limit| format!(" of {:.decimals$}", limit / per_unit)).unwrap_or_default();
    used.map(|used| format!("{:.decimals$}{of_limit} {unit}", used / per_unit))
}

/// Nothing if there are no items. They are markup.
fn list(items: impl Iterator<Item = String>) -> String {
    let items = String::from_iter(items.map(|item| format!("<li>{item}\n")));
    if items.is_empty() { items } else { format!("<ul>\n{items}</ul>\n") }
}

fn section(title: &str, items: impl Iterator<Item = String>) -> String {
    Some(list(items))
        .filter(|list| !list.is_empty())
        .map(|list| format!("<h2>{title}</h2>\n{list}"))
        .unwrap_or_default()
}

/// All that comes from a device, a log or a user goes through here.
fn text(words: impl Display) -> String {
    encode_text(&words.to_string()).into_owned()
}
