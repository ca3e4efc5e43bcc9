//! What each command does with its settings.

mod push;
mod serve;

use std::{
    io::{self, Write},
    time::Instant,
};

use anyhow::Context;
pub use serve::serve;
use tempfile::TempDir;

use crate::{
    catalogue,
    collect::{Collector, Lifetime},
    config::Settings,
    model::Readings,
    output::{
        listing::Listing,
        prometheus::{self, Format},
    },
    simulate::Node,
};

pub async fn once(mut settings: Settings) -> anyhow::Result<()> {
    let readings = poll_once(&mut settings).await?;
    print(&prometheus::encode(catalogue::snapshot(&readings, settings.groups, settings.label_names), Format::Text)?)
}

pub async fn list(mut settings: Settings, json: bool) -> anyhow::Result<()> {
    let readings = poll_once(&mut settings).await?;
    let listing = Listing::new(settings.groups, |groups| catalogue::snapshot(&readings, groups, settings.label_names));
    print(&if json { serde_json::to_string_pretty(&listing)? + "\n" } else { listing.text()? })
}

/// A reader that has seen enough, such as `head`, is no error.
pub fn print(text: &str) -> anyhow::Result<()> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write to standard output"),
    }
}

async fn poll_once(settings: &mut Settings) -> anyhow::Result<Readings> {
    let (collector, _demo) = start(settings, Lifetime::OnePoll)?;
    Ok(collector.collect(settings.groups, settings.timeout).await)
}

/// With the demo's folder, which is removed when dropped.
fn start(settings: &mut Settings, lifetime: Lifetime) -> anyhow::Result<(Collector, Option<TempDir>)> {
    let Some(preset) = settings.demo else { return Ok((Collector::new(settings, lifetime, None)?, None)) };
    let folder = tempfile::Builder::new().prefix("amd-exporter-demo-").tempdir();
    let folder = folder.context("cannot make a folder for --demo; set TMPDIR to a writable one")?;
    let (node, root, started) = (Node::preset(preset), folder.path().to_owned(), Instant::now());
    node.write(&root).context("cannot write the files of --demo")?;
    tracing::warn!(folder = %root.display(), "demo: all GPU and CPU values are simulated");
    settings.root = root.clone();
    let advance = move || {
        if let Err(error) = node.advance(&root, started.elapsed().as_secs_f64()) {
            tracing::debug!("cannot update the files of --demo: {error}");
        }
    };
    Ok((Collector::new(settings, lifetime, Some(Box::new(advance)))?, Some(folder)))
}
