//! The page at `/`. It is whole without its script, which only fetches it again and draws the history.

use std::{fmt::Display, sync::LazyLock};

use aws_lc_rs::digest::{SHA256, digest};
use base64::{Engine, prelude::BASE64_STANDARD};
use html_escape::encode_text;

use crate::{
    model::{EventLevel, EventSummary},
    summary::{GpuSummary, HealthSummary, NodeSummary, OwnerSummary, Share, SourceSummary, SymptomSummary},
};

const STYLE: &str = include_str!("style.css");
const SCRIPT: &str = include_str!("live.js");
const OWNERS_SHOWN: usize = 8;
const EVENTS_SHOWN: usize = 20;
const GIB: f64 = (1 << 30) as f64;
const HOT_CELSIUS: f64 = 100.0;

/// No script but its own can run, and it loads nothing but itself.
pub static CONTENT_SECURITY_POLICY: LazyLock<String> = LazyLock::new(|| {
    let hash = BASE64_STANDARD.encode(digest(&SHA256, SCRIPT.as_bytes()));
    format!("default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{hash}'; connect-src 'self'")
});

pub fn html(node: &NodeSummary) -> String {
    let version = &node.version;
    let host = text(&node.host);
    let simulated = node.simulated.then(|| "<strong>These GPUs and CPUs are simulated.</strong>".into());
    let never_seen = (node.gpus_never_seen > 0)
        .then(|| format!("<strong>Expected GPUs that were never seen: {}.</strong>", node.gpus_never_seen));
    let remarks = list([simulated, never_seen].into_iter().flatten());
    let gpus: String = node.gpus.iter().map(gpu).collect();
    let all_events = node.events.as_deref().unwrap_or_default();
    let omitted = all_events.len().saturating_sub(EVENTS_SHOWN);
    let older = (omitted > 0).then(|| format!("and {omitted} older, which <code>amd-exporter events</code> lists"));
    let events = section("Recent events", all_events.iter().rev().take(EVENTS_SHOWN).map(event).chain(older));
    let notes = section("What is not shown", node.unseen.iter().map(text));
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
    let GpuSummary { device: number, pci_address: address, .. } = gpu;
    let name = gpu.product_name.iter().map(|name| format!(" · {}", text(name))).collect::<String>();
    let state =
        if gpu.state.answers() { gpu.state.words().into() } else { format!("<strong>{}</strong>", gpu.state.words()) };
    let partitions = (gpu.partitions.len() > 1).then(|| format!("{} partitions", gpu.partitions.len()));
    let counters = gpu.counters.iter().map(|status| format!("counters: {status}"));
    let facts = [address.to_string(), state, gpu.backend.to_string()].into_iter().chain(partitions).chain(counters);
    let all_owners = gpu.owners.as_deref().unwrap_or_default();
    let more = all_owners.len().saturating_sub(OWNERS_SHOWN) + gpu.owners_omitted;
    let owners = all_owners.iter().take(OWNERS_SHOWN).map(owner).chain((more > 0).then(|| format!("and {more} more")));
    let is_unfit = gpu.health.as_ref().is_some_and(|health| !health.problems.is_empty());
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
    let busy = Share { used: gpu.busy_ratio, limit: Some(1.0) };
    let heat =
        Share { used: gpu.temperature.as_ref().map(|temperature| temperature.celsius), limit: Some(HOT_CELSIUS) };
    let (memory, pools) = match &gpu.shared_pools {
        Some(pools) => {
            let apart = |(name, pool)| Some(format!("<br><small>{name} {}</small>", share(pool, GIB, 1, "GiB")?));
            (
                "Shared memory",
                [("VRAM", &pools.vram_bytes), ("GTT", &pools.gtt_bytes)].into_iter().filter_map(apart).collect(),
            )
        }
        None => ("Memory", String::new()),
    };
    let all = [
        ("Busy", &busy, gpu.busy_ratio.map(|ratio| format!("{:.0} %", ratio * 100.0))),
        (memory, &gpu.memory_bytes, share(&gpu.memory_bytes, GIB, 1, "GiB").map(|sum| sum + &pools)),
        ("Power", &gpu.power_watts, share(&gpu.power_watts, 1.0, 0, "W")),
        ("Temperature", &heat, gpu.temperature.as_ref().map(|at| format!("{:.0} °C {}", at.celsius, at.sensor))),
    ];
    let reading = |(title, Share { used, limit }, words): (_, &Share, Option<String>)| {
        let (address, value, most, words) = (gpu.pci_address, (*used)?, limit.unwrap_or(0.0), words?);
        Some(format!(
            "<div data-key='{address} {title}' data-value={value} data-most={most}><dt>{title}<dd>{words}</dd></div>\n"
        ))
    };
    all.into_iter().filter_map(reading).collect()
}

fn health(health: &HealthSummary) -> Vec<String> {
    let advice = health.action.as_ref().map(|action| format!(" What to do: {action}.")).unwrap_or_default();
    let head = if health.problems.is_empty() {
        format!("Healthy.{advice}")
    } else {
        format!("<strong>Unfit for work.{advice}</strong>")
    };
    let symptom = |tag, SymptomSummary { check, seen, remedy }: &SymptomSummary| {
        format!("<{tag}>{check}</{tag}>: {}; {}.", text(seen), text(remedy))
    };
    let problems = health.problems.iter().map(|problem| symptom("strong", problem));
    let warnings = health.warnings.iter().map(|warning| symptom("em", warning));
    [head].into_iter().chain(problems).chain(warnings).collect()
}

fn owner(OwnerSummary { name, programs, memory_bytes, .. }: &OwnerSummary) -> String {
    let memory = memory_bytes.map(|bytes| format!(", {:.1} GiB", bytes as f64 / GIB)).unwrap_or_default();
    match Vec::from_iter(programs.iter().map(text)).join(", ") {
        programs if programs.is_empty() => format!("{}{memory}", text(name)),
        programs if name.starts_with("program ") => format!("{programs}{memory}"),
        programs => format!("{programs}{memory} <small>in {}</small>", text(name)),
    }
}

fn event(event: &EventSummary) -> String {
    let kind = &event.facts.kind;
    let tag = if event.kind().is_some_and(|kind| kind.row().level == EventLevel::Error) { "strong" } else { "em" };
    let line = text(event).replacen(kind.as_str(), &format!("<{tag}>{kind}</{tag}>"), 1);
    format!("<small>{}</small> {line}", text(event.time.as_deref().unwrap_or_default()))
}

fn source(SourceSummary { name, up, duration_seconds }: &SourceSummary) -> String {
    let took = duration_seconds.map(|took| format!(" <small>{:.1} ms</small>", took * 1e3)).unwrap_or_default();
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
