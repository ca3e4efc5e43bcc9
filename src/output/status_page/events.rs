//! The recent events, and those behind a standing problem.

use std::time::UNIX_EPOCH;

use maud::{Markup, html};

use super::words;
use crate::{
    model::{Cause, EventKind, EventLevel, EventSummary},
    summary::{AccountSummary, GpuSummary, NodeSummary},
};

const SHOWN: usize = 6;
const MOST_FOLDED: usize = 100;
/// One fault's events come within this many seconds of each other.
const TOGETHER_SECONDS: u64 = 120;

fn unix_seconds(event: &EventSummary) -> Option<u64> {
    Some(humantime::parse_rfc3339(event.time.as_ref()?).ok()?.duration_since(UNIX_EPOCH).ok()?.as_secs())
}

fn is_of_program(event: &EventSummary) -> bool {
    event.facts.cause == <&str>::from(Cause::Application)
}

fn tells_of_problem(event: &EventSummary, gpu: &GpuSummary) -> bool {
    let check = match event.kind() {
        Some(EventKind::DeviceLost | EventKind::DriverLost) => "vanished",
        Some(EventKind::FatalInterrupt) => "fatal_error",
        _ => &event.facts.kind,
    };
    let mut problems = gpu.health.iter().flat_map(|health| &health.problems);
    problems.any(|problem| problem.check == check || problem.check == event.facts.kind)
}

/// The events that made the GPU unfit, however many have come since.
fn behind_problem<'a>(node: &'a NodeSummary, gpu: &GpuSummary) -> Vec<&'a EventSummary> {
    let Some(since) = gpu.unfit_since else { return Vec::new() };
    let is_its_own = |event: &&EventSummary| {
        let is_same_card = event.facts.serial.is_none() || event.facts.serial == gpu.serial;
        event.facts.pci_address.is_none_or(|address| address == gpu.pci_address)
            && is_same_card
            && !is_of_program(event)
    };
    let own = node.events.iter().flatten().filter(is_its_own);
    // An outage begins with the first poll after its event, which can be much later.
    let telling = own.clone().filter(|event| tells_of_problem(event, gpu));
    let start =
        telling.filter_map(unix_seconds).filter(|time| *time <= since + TOGETHER_SECONDS).max().unwrap_or(since);
    own.filter(|event| unix_seconds(event).is_some_and(|time| time.abs_diff(start) <= TOGETHER_SECONDS)).collect()
}

/// Those that the problem's own events name, or else those that held the GPU when it became unfit.
pub fn owners_hit<'a>(node: &'a NodeSummary, gpu: &GpuSummary) -> Vec<&'a str> {
    let telling = behind_problem(node, gpu).into_iter().filter(|event| tells_of_problem(event, gpu));
    let named = telling.filter_map(|event| event.facts.owners.as_deref());
    let mut owners: Vec<_> = named.flat_map(|names| names.split(", ")).collect();
    if let Some(since) = gpu.unfit_since.filter(|_| owners.is_empty()) {
        let own = node.accounts.iter().flatten().filter(|account| account.pci_address == gpu.pci_address);
        let was_there = |account: &&AccountSummary| {
            account.started < since && account.ended.is_none_or(|ended| ended >= since as f64)
        };
        owners.extend(own.filter(was_there).map(|account| account.name.as_str()));
    }
    owners.sort_unstable();
    owners.dedup();
    owners
}

pub fn list(node: &NodeSummary) -> Markup {
    let standing: Vec<_> = node.gpus.iter().flat_map(|gpu| behind_problem(node, gpu)).collect();
    let mut shown = Vec::new();
    let mut folded = Vec::new();
    for (index, event) in node.events.iter().flatten().rev().enumerate() {
        let stays = index < SHOWN || standing.iter().any(|other| std::ptr::eq(*other, event));
        if stays { shown.push(event) } else { folded.push(event) }
    }
    html! {
        @if !shown.is_empty() {
            section #events {
                h2 { "Recent events" }
                ul { @for event in shown { (entry(event)) } }
                @if !folded.is_empty() {
                    details {
                        summary { "and " (folded.len()) " older" }
                        ul { @for event in folded.iter().take(MOST_FOLDED) { (entry(event)) } }
                        @if folded.len() > MOST_FOLDED { p { code { "amd-exporter events" } " lists them all." } }
                    }
                }
            }
        }
    }
}

fn entry(event: &EventSummary) -> Markup {
    let facts = &event.facts;
    let row = event.kind().map(|kind| kind.row());
    let time = event.time.as_deref().unwrap_or_default();
    let is_grave = !is_of_program(event) && row.as_ref().is_some_and(|row| row.level == EventLevel::Error);
    let place =
        facts.device.map(|number| format!("GPU {number}")).or(facts.pci_address.map(|address| address.to_string()));
    html! {
        li data-key={ (time) " " (facts.kind) " " (place.as_deref().unwrap_or_default()) } {
            (words::time(time))
            div {
                p.what {
                    b.bad[is_grave] {
                        @if let Some(place) = &place { (place) ": " }
                        (event.kind().map_or(html! { (facts.kind) }, words::meaning))
                    }
                    @if let Some(owners) = &facts.owners { " It hit " (owners) "." }
                    @if let Some(program) = &facts.program {
                        " It came from " (program) @if let Some(pid) = facts.pid { ", pid " (pid) } "."
                    }
                }
                @if let Some(row) = &row { p { (words::sentence(row.advice)) } }
                small {
                    code { (facts.kind) } " · cause: " (facts.cause)
                    @if let Some(afid) = facts.afid { " · AFID " (afid) }
                    @if event.repeats > 0 { " · seen " (event.repeats + 1) " times" }
                    " · " (event.detail)
                }
            }
        }
    }
}
