//! The node's verdict, and what is wrong with each GPU.

use std::cmp::Reverse;

use maud::{Markup, html};

use super::{
    events, oddities,
    standing::{Standing, action},
    words,
};
use crate::{
    model::{EventKind, date},
    summary::{GpuSummary, NodeSummary, NodeVerdict, SymptomSummary},
};

/// The gravest first.
fn troubled(node: &NodeSummary) -> Vec<&GpuSummary> {
    let mut gpus: Vec<_> = node.gpus.iter().filter(|gpu| Standing::of(gpu) != Standing::Fit).collect();
    gpus.sort_by_key(|gpu| Reverse((Standing::of(gpu), action(gpu))));
    gpus
}

/// The GPU that the verdict is about, unless something about the whole node outweighs it.
fn subject(node: &NodeSummary) -> Option<&GpuSummary> {
    troubled(node).into_iter().next().filter(|gpu| match node.verdict {
        NodeVerdict::Unfit => Standing::of(gpu) == Standing::Unfit || node.gpus_never_seen == 0,
        NodeVerdict::Fit => true,
        NodeVerdict::Unknown => false,
    })
}

pub fn heading(node: &NodeSummary) -> String {
    if let Some(gpu) = subject(node) {
        let alike = alike(node, gpu);
        let others = match troubled(node).len() - alike.len() {
            0 => String::new(),
            1 => ", and one more needs a look".into(),
            count => format!(", and {count} more need a look"),
        };
        return heading_of(node, &alike) + &others;
    }
    match (node.verdict, node.gpus.len()) {
        (NodeVerdict::Unfit, _) => "GPUs are missing".into(),
        (NodeVerdict::Unknown, _) => "Cannot tell whether this machine is fit".into(),
        (NodeVerdict::Fit, _) if node.has_warnings => "Fit for work, as far as can be seen".into(),
        (NodeVerdict::Fit, 1) => "The GPU is fit for work".into(),
        (NodeVerdict::Fit, count) => format!("All {count} GPUs are fit for work"),
    }
}

/// The GPUs of this one's standing, itself among them.
fn alike<'a>(node: &'a NodeSummary, gpu: &GpuSummary) -> Vec<&'a GpuSummary> {
    node.gpus.iter().filter(|other| state_in_words(other) == state_in_words(gpu)).collect()
}

/// `gpus` are alike, and at least one.
fn heading_of(node: &NodeSummary, gpus: &[&GpuSummary]) -> String {
    let Verb { singular, plural } = state_in_words(gpus[0]);
    let numbers: Vec<_> = gpus.iter().map(|gpu| gpu.device.to_string()).collect();
    match gpus.len() {
        1 => format!("GPU {} {singular}", numbers[0]),
        count if count == node.gpus.len() => format!("All {count} GPUs {plural}"),
        _ => format!("GPUs {} {plural}", numbers.join(", ")),
    }
}

#[derive(PartialEq)]
struct Verb {
    singular: &'static str,
    plural: &'static str,
}

fn state_in_words(gpu: &GpuSummary) -> Verb {
    let (singular, plural) = match Standing::of(gpu) {
        Standing::Unfit => ("is unfit for work", "are unfit for work"),
        Standing::Waiting => ("is not ready yet", "are not ready yet"),
        Standing::InDoubt if gpu.state.answers() => ("has not been judged", "have not been judged"),
        Standing::InDoubt => ("does not answer", "do not answer"),
        Standing::Warning => ("is fit for work, but has a warning", "are fit for work, but have warnings"),
        Standing::Fit => ("is fit for work", "are fit for work"),
    };
    Verb { singular, plural }
}

pub fn lead(node: &NodeSummary) -> Markup {
    let subject = subject(node);
    let is_all_well = node.verdict == NodeVerdict::Fit && !node.has_warnings;
    let tone = match subject {
        Some(gpu) => Standing::of(gpu).tone(),
        None if node.verdict == NodeVerdict::Unfit => "bad",
        None if is_all_well => "good",
        None => "warn",
    };
    html! {
        section #verdict .card.(tone) {
            h2 { (heading(node)) }
            @if let Some(gpu) = subject {
                (facts(node, gpu))
            } @else if !is_all_well {
                p { (words::sentence(&node.headline)) }
            }
            @if subject.is_some() && node.gpus_never_seen > 0 {
                p { "Expected GPUs that were never seen: " (node.gpus_never_seen) "." }
            }
            (oddities::summary(node))
            @if !node.unseen.is_empty() {
                p.quiet { "Not everything can be seen from here. See " a href="#unseen" { "what is not shown" } "." }
            }
        }
    }
}

pub fn further_troubles(node: &NodeSummary) -> Markup {
    let leading = subject(node);
    // GPUs that wait for their driver, or have no verdict, have nothing of their own to tell.
    let is_told = |gpu: &GpuSummary| {
        let has_own_story = matches!(Standing::of(gpu), Standing::Unfit | Standing::Warning);
        leading.is_some_and(|leading| {
            leading.device == gpu.device || !has_own_story && state_in_words(gpu) == state_in_words(leading)
        })
    };
    html! {
        @for gpu in troubled(node).into_iter().filter(|gpu| !is_told(gpu)) {
            section id={ "trouble" (gpu.device) } .card.(Standing::of(gpu).tone()) {
                h2 { (heading_of(node, &[gpu])) }
                (facts(node, gpu))
            }
        }
    }
}

fn facts(node: &NodeSummary, gpu: &GpuSummary) -> Markup {
    let symptoms: Vec<_> =
        gpu.health.iter().flat_map(|health| health.problems.iter().chain(&health.warnings)).collect();
    let hit = events::owners_hit(node, gpu);
    html! {
        dl {
            @if let Some((first, rest)) = symptoms.split_first() {
                dt { "Why" }
                dd {
                    (reason(first))
                    @if !rest.is_empty() {
                        details { summary { "and " (rest.len()) " more" } @for symptom in rest { p { (reason(symptom)) } } }
                    }
                }
                dt { "Next step" }
                dd { b { (words::sentence(&first.remedy)) } }
            }
            @if let Some(since) = gpu.unfit_since {
                dt { "Since" }
                dd {
                    (words::time(&humantime::format_rfc3339_seconds(date(since as f64)).to_string()))
                    @if hit.is_empty() { ". No job or program is known to have been hit." } @else { ". It hit " (hit.join(", ")) "." }
                }
            }
            dt { "GPU " (gpu.device) }
            dd {
                @if let Some(name) = &gpu.product_name { (name) ", " }
                @if let Some(serial) = &gpu.serial { "serial " (serial) ", " }
                "at " (gpu.pci_address)
            }
        }
    }
}

/// What was seen may be the kernel's own words, so a check that has an event's name says first what that means.
fn reason(SymptomSummary { check, seen, .. }: &SymptomSummary) -> Markup {
    html! {
        @if let Some(kind) = EventKind::named(check) {
            (words::meaning(kind)) " " span.quiet { (words::sentence(seen)) }
        } @else {
            (words::sentence(seen))
        }
        " " code.quiet { (check) }
    }
}
