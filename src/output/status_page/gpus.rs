//! All GPUs side by side.

use maud::{Markup, html};

use super::{oddities, owners, standing::Standing, words};
use crate::summary::{GpuState, GpuSummary, NicSummary, NodeSummary, Share};

struct Column {
    title: &'static str,
    is_figure: bool,
    /// `None` if the reading is unknown. A column that no GPU has is left out.
    cell: fn(&NodeSummary, &GpuSummary) -> Option<Markup>,
}

const COLUMNS: &[Column] = &[
    Column { title: "Status", is_figure: false, cell: status },
    Column { title: "Busy", is_figure: true, cell: busy },
    Column { title: "Clock", is_figure: true, cell: clock },
    Column { title: "Power", is_figure: true, cell: power },
    Column { title: "Temperature", is_figure: true, cell: temperature },
    Column { title: "Memory", is_figure: true, cell: memory },
    Column { title: "Throttled", is_figure: true, cell: throttled },
    Column { title: "Network", is_figure: false, cell: network },
    Column { title: "Used by", is_figure: false, cell: owners::of_gpu },
];

pub fn table(node: &NodeSummary) -> Markup {
    let has_data = |column: &&Column| node.gpus.iter().any(|gpu| (column.cell)(node, gpu).is_some());
    let columns: Vec<_> = COLUMNS.iter().filter(has_data).collect();
    let model = node.gpus.first().and_then(|gpu| gpu.product_name.as_ref());
    let shared_model = model.filter(|_| node.gpus.iter().all(|gpu| gpu.product_name.as_ref() == model));
    html! {
        @if !node.gpus.is_empty() {
            table #gpus {
                @if let Some(model) = shared_model {
                    caption { @if node.gpus.len() > 1 { (node.gpus.len()) " × " } (model) }
                }
                thead { tr { th { "GPU" } @for column in &columns { th.figure[column.is_figure] { (column.title) } } } }
                tbody { @for gpu in &node.gpus { (row(node, gpu, &columns, shared_model.is_none())) } }
            }
        }
    }
}

fn row(node: &NodeSummary, gpu: &GpuSummary, columns: &[&Column], names_model: bool) -> Markup {
    html! {
        tr id={ "gpu" (gpu.device) } data-gpu=(gpu.pci_address) data-name={ "GPU " (gpu.device) } {
            th scope="row" {
                "GPU " (gpu.device)
                small { @if let Some(name) = gpu.product_name.as_ref().filter(|_| names_model) { (name) " " } (gpu.pci_address) }
            }
            @for column in columns {
                td.figure[column.is_figure] data-title=(column.title) {
                    @match (column.cell)(node, gpu) {
                        Some(cell) => (cell),
                        None => span.quiet title="Not reported" { "–" },
                    }
                }
            }
        }
    }
}

fn status(_: &NodeSummary, gpu: &GpuSummary) -> Option<Markup> {
    let standing = Standing::of(gpu);
    let word = match standing {
        Standing::Fit => "Fit",
        Standing::Warning => "Warning",
        Standing::InDoubt => "Unknown",
        Standing::Waiting => "Not ready",
        Standing::Unfit => "Unfit",
    };
    let action = gpu.health.as_ref().and_then(|health| health.action.as_deref());
    Some(html! {
        b.(standing.tone()) { (word) }
        @if gpu.state != GpuState::Up { small { (gpu.state.words()) } }
        @if let Some(action) = action { small { (action) } }
        @for status in &gpu.counters { small { "counters: " (status) } }
    })
}

/// The script draws a chart of each `data` element.
fn figure(value: f64, limit: Option<f64>, text: &str) -> Markup {
    html! { data value=(value) data-limit=[limit] { (text) } }
}

fn bar(&Share { used, limit }: &Share) -> Markup {
    let part = used.zip(limit.filter(|limit| *limit > 0.0)).map(|(used, limit)| (used / limit).min(1.0));
    html! { @if let Some(part) = part { span.bar style=(format!("--part: {:.0}%", 100.0 * part)) {} } }
}

fn busy(_: &NodeSummary, gpu: &GpuSummary) -> Option<Markup> {
    let ratio = gpu.busy_ratio?;
    Some(
        html! { (figure(ratio, Some(1.0), &words::percent(ratio))) (bar(&Share { used: Some(ratio), limit: Some(1.0) })) },
    )
}

fn clock(node: &NodeSummary, gpu: &GpuSummary) -> Option<Markup> {
    let hertz = gpu.clock_hertz?;
    let lag = oddities::clock_lag(node, gpu);
    Some(html! {
        span.odd[lag.is_some()] { (figure(hertz, None, &format!("{:.2} GHz", hertz / 1e9))) }
        @if let Some(lag) = lag { small.warn { (words::percent(lag)) " slower" } }
    })
}

fn power(_: &NodeSummary, gpu: &GpuSummary) -> Option<Markup> {
    let Share { used, limit } = gpu.power_watts;
    let of_limit = limit.map(|limit| format!(" of {limit:.0}")).unwrap_or_default();
    Some(html! { (figure(used?, limit, &format!("{:.0}{of_limit} W", used?))) (bar(&gpu.power_watts)) })
}

fn temperature(_: &NodeSummary, gpu: &GpuSummary) -> Option<Markup> {
    let at = gpu.temperature.as_ref()?;
    let place = if at.sensor == "junction" { "hot spot" } else { &at.sensor };
    Some(html! { (figure(at.celsius, None, &format!("{:.0} °C", at.celsius))) small { (place) } })
}

fn memory(_: &NodeSummary, gpu: &GpuSummary) -> Option<Markup> {
    let all = &gpu.memory_bytes;
    Some(html! {
        (figure(all.used?, all.limit, &words::memory(all)?))
        (bar(all))
        @if let Some(pools) = &gpu.shared_pools {
            @for (name, pool) in [("Its own (VRAM): ", &pools.vram_bytes), ("Shared (GTT): ", &pools.gtt_bytes)] {
                @if let Some(text) = words::memory(pool) { small { (name) (text) } }
            }
        }
    })
}

fn throttled(_: &NodeSummary, gpu: &GpuSummary) -> Option<Markup> {
    let throttling = oddities::Throttling::of(gpu)?;
    let Some(cause) = throttling.cause else { return Some(html! { span.quiet { "no" } }) };
    let is_odd = throttling.is_odd();
    Some(html! {
        span.odd[is_odd] title=[throttling.share.map(|_| "Of about the last minute")] {
            (throttling.share.map_or("now".into(), words::percent))
        }
        small.warn[is_odd] { (cause) }
    })
}

fn network(node: &NodeSummary, gpu: &GpuSummary) -> Option<Markup> {
    let cards: Vec<_> = node.network_cards.iter().filter(|card| card.gpus.contains(&gpu.pci_address)).collect();
    let are_all_down = oddities::lacks_network(node, gpu);
    (!cards.is_empty()).then(|| html! { @for card in cards { (network_card(card, are_all_down)) } })
}

fn network_card(card: &NicSummary, are_all_down: bool) -> Markup {
    let working = card.ports.iter().filter(|port| port.up == Some(true));
    let speed: Option<f64> = working.clone().map(|port| port.speed_bytes_per_second).sum();
    let state = match speed {
        _ if card.ports.iter().all(|port| port.up.is_none()) => "does not answer".into(),
        _ if working.count() == 0 => "down".into(),
        Some(bytes) => format!("{:.0} Gb/s", bytes * 8.0 / 1e9),
        None => "up".into(),
    };
    let is_odd = are_all_down || !card.warnings.is_empty();
    html! { div.odd[is_odd] { (card.name.as_deref().unwrap_or("a card")) small.warn[is_odd] { (state) } } }
}
