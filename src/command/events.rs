//! `events`: this node's recent events.

use std::io;

use anyhow::{Context, bail, ensure};

use super::{
    node::{self, Found, Need},
    unless_reader_left,
};
use crate::{
    config::Settings,
    model::EventSummary,
    output::event_listing::EventListing,
    summary::{Topic, Withheld},
};

/// Where events come from.
const TOPICS: &[Topic] = &[Topic::Gpus, Topic::History, Topic::Gpu, Topic::KernelLog];

pub async fn events(settings: Settings, is_json: bool) -> anyhow::Result<()> {
    let devices = settings.devices.clone();
    let Found { summary, alone, .. } = node::summary(settings, Need::Events).await?;
    let of_events = summary.events.iter().flatten().filter_map(|event| event.facts.device.zip(event.facts.pci_address));
    let known: Vec<_> = summary.gpus.iter().map(|gpu| (gpu.device, gpu.pci_address)).chain(of_events).collect();
    if let Some(name) = devices.unmatched(&known) {
        bail!("--devices names {name}, but the exporter shows no such GPU");
    }
    let is_chosen = |event: &&EventSummary| match (event.facts.device, event.facts.pci_address) {
        (Some(number), Some(address)) => devices.includes(number, address),
        _ => true,
    };
    let events: Vec<_> = summary.events.iter().flatten().filter(is_chosen).collect();
    let has_seen_all = summary.unseen_of(TOPICS).next().is_none();

    let mut listing = EventListing::new(io::stdout().lock(), is_json);
    let if_none = if has_seen_all { "No events." } else { "No events in what could be read." };
    let printed = events.iter().try_for_each(|event| listing.add(event)).and_then(|()| listing.finish(Some(if_none)));
    unless_reader_left(printed).context("cannot write to standard output")?;

    if let Some(why) = alone {
        eprintln!("amd-exporter: looked alone, since {why}");
    }
    if summary.withheld.contains(&Withheld::Programs) && !events.is_empty() {
        eprintln!("amd-exporter: programs and pids are shown only to root and to the exporter's own user");
    }
    for unseen in summary.unseen_of(TOPICS) {
        eprintln!("amd-exporter: not seen: {}", unseen.to_string().replace(char::is_control, " "));
    }
    ensure!(!summary.lacks_history, "the node's history could not be read, so events may be missing");
    Ok(())
}
