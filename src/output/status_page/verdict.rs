//! The node's verdict, and what is wrong with each GPU.

use std::cmp::Reverse;

use maud::{Markup, html};

use super::{events, oddities, words};
use crate::{
    model::{Action, EventKind, date},
    summary::{GpuSummary, NodeSummary, NodeVerdict, SymptomSummary},
};

/// The gravest is last.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Standing {
    Fit,
    Warning,
    /// It does not answer, or has no verdict.
    InDoubt,
    Waiting,
    Unfit,
}

impl Standing {
    pub fn of(gpu: &GpuSummary) -> Self {
        let Some(health) = &gpu.health else { return Self::InDoubt };
        if !health.problems.is_empty() {
            if action(gpu) == Some(Action::Wait) { Self::Waiting } else { Self::Unfit }
        } else if !gpu.state.answers() {
            Self::InDoubt
        } else if !health.warnings.is_empty() {
            Self::Warning
        } else {
            Self::Fit
        }
    }

    /// The class that gives it its colour.
    pub fn tone(self) -> &'static str {
        match self {
            Self::Fit => "good",
            Self::Unfit => "bad",
            _ => "warn",
        }
    }
}

fn action(gpu: &GpuSummary) -> Option<Action> {
    gpu.health.as_ref()?.action.as_ref()?.parse().ok()
}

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
        let others = match troubled(node).len() - 1 {
            0 => String::new(),
            1 => ", and one more needs a look".into(),
            count => format!(", and {count} more need a look"),
        };
        return gpu_heading(gpu) + &others;
    }
    match (node.verdict, node.gpus.len()) {
        (NodeVerdict::Unfit, _) => "GPUs are missing".into(),
        (NodeVerdict::Unknown, _) => "Cannot tell whether this machine is fit".into(),
        (NodeVerdict::Fit, _) if node.has_warnings => "Fit for work, as far as can be seen".into(),
        (NodeVerdict::Fit, 1) => "The GPU is fit for work".into(),
        (NodeVerdict::Fit, count) => format!("All {count} GPUs are fit for work"),
    }
}

fn gpu_heading(gpu: &GpuSummary) -> String {
    let state = match Standing::of(gpu) {
        Standing::Unfit => "is unfit for work",
        Standing::Waiting => "is not ready yet",
        Standing::InDoubt if gpu.state.answers() => "has not been judged yet",
        Standing::InDoubt => "does not answer",
        Standing::Warning => "is fit for work, but has a warning",
        Standing::Fit => "is fit for work",
    };
    format!("GPU {} {state}", gpu.device)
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
    let leading = subject(node).map(|gpu| gpu.pci_address);
    html! {
        @for gpu in troubled(node).into_iter().filter(|gpu| Some(gpu.pci_address) != leading) {
            section id={ "trouble" (gpu.device) } .card.(Standing::of(gpu).tone()) {
                h2 { (gpu_heading(gpu)) }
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
            dt { "Card" }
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
