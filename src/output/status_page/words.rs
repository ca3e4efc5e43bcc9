//! Figures, times and sentences as the page writes them.

use maud::{Markup, html};

use crate::{model::EventKind, summary::Share};

const MIB: f64 = (1 << 20) as f64;
const GIB: f64 = (1 << 30) as f64;

pub fn percent(ratio: f64) -> String {
    format!("{:.0} %", 100.0 * ratio)
}

pub fn bytes(bytes: f64) -> String {
    match bytes {
        GIB.. => format!("{:.1} GiB", bytes / GIB),
        MIB.. | 0.0 => format!("{:.0} MiB", bytes / MIB),
        _ => "under 1 MiB".into(),
    }
}

/// Such as `9.0 of 192.0 GiB`, or `13 MiB of 16.0 GiB`.
pub fn memory(&Share { used, limit }: &Share) -> Option<String> {
    let used = bytes(used?);
    Some(match limit.map(bytes) {
        Some(limit) => format!("{} of {limit}", used.trim_end_matches(" GiB")),
        None => used,
    })
}

/// The reference has the further sentences.
pub fn meaning(kind: EventKind) -> Markup {
    sentence(kind.row().meaning.split(". ").next().unwrap_or_default())
}

pub fn duration(seconds: f64) -> String {
    let minutes = (seconds / 60.0) as u64;
    match minutes {
        0 => format!("{} s", seconds as u64),
        1..60 => format!("{minutes} min"),
        _ => format!("{} h {} min", minutes / 60, minutes % 60),
    }
}

pub fn energy(joules: f64) -> String {
    let watt_hours = joules / 3600.0;
    if watt_hours < 1000.0 { format!("{watt_hours:.1} Wh") } else { format!("{:.1} kWh", watt_hours / 1000.0) }
}

/// Takes RFC 3339 in UTC. The script turns every such time into the reader's own.
pub fn time(stamp: &str) -> Markup {
    html! { time datetime=(stamp) { (stamp.replace('T', " ").replace('Z', " UTC")) } }
}

/// A message of the exporter's, with a capital, a full stop, and its backticks as code.
pub fn sentence(message: &str) -> Markup {
    let starts_with_name =
        message.split([' ', ':']).next().is_some_and(|word| word.contains(['_', '-', '/']) || word == "amdgpu");
    let mut text = message.trim_end_matches('.').to_owned() + ".";
    if let Some(first) = text.get_mut(..1).filter(|_| !starts_with_name) {
        first.make_ascii_uppercase();
    }
    html! {
        @for (index, part) in text.split('`').enumerate() {
            @if index % 2 == 1 { code { (part) } } @else { (part) }
        }
    }
}
