//! The page at `/`. It is whole without its script, which only fetches it again and draws the history.

mod events;
mod gpus;
mod oddities;
mod owners;
mod standing;
mod verdict;
mod words;

use std::sync::LazyLock;

use aws_lc_rs::digest::{SHA256, digest};
use base64::{Engine, prelude::BASE64_STANDARD};
use maud::{DOCTYPE, Markup, PreEscaped, html};

use crate::summary::NodeSummary;

const STYLE: &str = include_str!("style.css");
const SCRIPT: &str = concat!(include_str!("patch.js"), include_str!("charts.js"), include_str!("live.js"));

/// No script but its own can run, and it loads nothing but itself.
pub static CONTENT_SECURITY_POLICY: LazyLock<String> = LazyLock::new(|| {
    let hash = BASE64_STANDARD.encode(digest(&SHA256, SCRIPT.as_bytes()));
    format!("default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{hash}'; connect-src 'self'")
});

pub fn html(node: &NodeSummary) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width";
                title { (verdict::heading(node)) " · " (node.host) }
                style { (PreEscaped(STYLE)) }
            }
            body {
                p #notice role="alert" {}
                p #announcement .unseen-by-eye role="alert" {}
                (main(node))
                script { (PreEscaped(SCRIPT)) }
            }
        }
    };
    page.into_string()
}

fn main(node: &NodeSummary) -> Markup {
    html! {
        main #node {
            header {
                h1 { (node.host) }
                p { @if node.simulated { b { "Simulated GPUs" } " · " } "As of " span #as-of { (words::time(&node.time)) } }
            }
            (verdict::lead(node))
            (gpus::table(node))
            (verdict::further_troubles(node))
            (owners::partitions(node))
            section #history hidden {}
            (events::list(node))
            (unseen(node))
            (footer(node))
        }
    }
}

fn unseen(node: &NodeSummary) -> Markup {
    html! {
        @if !node.unseen.is_empty() {
            section #unseen {
                h2 { "What is not shown" }
                ul { @for each in &node.unseen { li { (words::sentence(&each.to_string())) } } }
            }
        }
    }
}

fn footer(node: &NodeSummary) -> Markup {
    html! {
        footer #about {
            "amd-exporter " (node.version) " · " a href="metrics" { "Metrics" } " · " a href="api/v1/node" { "JSON" } " · Reads "
            @for (index, source) in node.sources.iter().enumerate() {
                @if index > 0 { ", " }
                @if source.up { (source.name) } @else { b.bad { (source.name) " (failing)" } }
            }
        }
    }
}
