//! `list`: what this machine offers.

use std::sync::Arc;

use anyhow::{bail, ensure};

use super::{Started, print};
use crate::{
    config::{Listed, Selection, Settings},
    model::{CounterStatus, Gpu, Groups, Lifetime},
    output::{
        counter_listing::{CounterListing, GpuEntry},
        listing::Listing,
    },
    source::{
        counters::{CounterError, survey},
        sysfs::Scanner,
    },
};

pub async fn list(settings: Settings, listed: Listed, json: bool) -> anyhow::Result<()> {
    if listed == Listed::Metrics {
        let readings = super::poll_once(&settings).await?;
        let listing = Listing::new(&readings, settings.groups, settings.labels.names);
        return print(&if json { serde_json::to_string_pretty(&listing)? + "\n" } else { listing.text()? });
    }
    let listing = counters(settings, listed).await?;
    print(&if json { serde_json::to_string_pretty(&listing)? + "\n" } else { listing.text()? })
}

pub(super) async fn counters(mut settings: Settings, listed: Listed) -> anyhow::Result<CounterListing> {
    // With no selection, nothing is counted.
    let selection = std::mem::take(&mut settings.counters.selection);
    settings.groups = Groups::NONE;
    let started = Started::new(&settings, Lifetime::OnePoll, Arc::default())?;
    let settings = started.settings();
    let readings = started.poll().await;
    let mut listing = CounterListing { why_no_gpus: readings.why_no_gpus, ..CounterListing::default() };
    if readings.gpus.is_empty() {
        return Ok(listing);
    }
    let marker = settings.pause_marker();
    let inventory = Scanner::new(&settings.path.rootfs).scan();
    ensure!(!marker.is_set(), "listing would open /dev/kfd, but the pause marker {} is set", marker.path.display());
    if let Some(location) = inventory.locations.iter().find(|location| location.is_asleep()) {
        bail!("the GPU at {} is asleep, and listing would wake it; try while it is in use", location.address);
    }
    let location = |address| inventory.locations.iter().find(|location| location.address == address).cloned();
    // The files of a GPU that does not answer would hang the survey too.
    let (up, down): (Vec<_>, Vec<_>) = readings.gpus.iter().partition(|gpu| gpu.is_up());
    let (gpus, locations): (Vec<_>, Vec<_>) =
        up.into_iter().filter_map(|gpu| Some((gpu, location(gpu.address)?))).unzip();

    let mut profiler = super::profiler(settings, started.demo.as_ref());
    match survey::with_sdk(&mut *profiler, &locations, |_, _| Ok(())) {
        Ok(found) => {
            let offers = found.iter().flatten().map(|(gpu, ())| &gpu.offer);
            let selection = if listed == Listed::ChosenCounters { selection } else { Selection::default() };
            if let Some(why) = selection.unknown(offers) {
                bail!("--counters: {why}");
            }
            for (gpu, found) in gpus.into_iter().zip(found) {
                listing.devices.push(match found {
                    Ok((found, ())) => {
                        let chosen = selection.on(found.agent(), &found.offer);
                        let shown =
                            found.offer.iter().filter(|counter| selection.is_off() || chosen.contains(&counter.name));
                        let counters = (listed != Listed::Blocks).then(|| shown.collect());
                        GpuEntry::new(gpu, found.blocks()).with_names(&found.offer, counters, settings.labels.names)
                    }
                    Err(fault) => GpuEntry::unlisted(gpu, fault.to_string()),
                });
            }
        }
        Err(CounterError { status: CounterStatus::NoSdk, detail, .. }) => {
            let mut found = match survey::with_thunk(&mut *profiler, &locations) {
                Ok(found) => found,
                Err(fault) => bail!("{detail}; {}; install ROCm 6.4 or later, or set --counters.library", fault.detail),
            };
            let entry = |gpu: &Gpu| match found.remove(&gpu.address) {
                Some(blocks) => GpuEntry::new(gpu, blocks),
                None => GpuEntry::unlisted(gpu, "libhsakmt has no table for it; rocprofiler-sdk may know it".into()),
            };
            listing.devices = gpus.into_iter().map(entry).collect();
            listing.why_no_sdk = Some(detail);
        }
        Err(fault) if fault.status == CounterStatus::Failed => bail!("cannot list counters: {}", fault.detail),
        Err(fault) => bail!("cannot list counters: {fault}"),
    }
    listing.devices.extend(down.into_iter().map(|gpu| GpuEntry::unlisted(gpu, "it does not answer".into())));
    listing.devices.sort_by_key(|entry| entry.device);
    Ok(listing)
}
