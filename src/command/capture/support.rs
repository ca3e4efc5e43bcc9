//! `capture --for-support`: what a vendor asks for before it replaces one GPU. It names no user, job or program.

use std::{collections::BTreeMap, path::Path, sync::Arc, time::Instant};

use anyhow::{Context, anyhow, ensure};
use serde_json::{Value, json};

use super::{archive::Archive, tree::Entry};
use crate::{
    command::{
        Started,
        node::{self, Need},
    },
    config::{BackendChoice, Settings},
    host::{blocking::Blocking, file},
    model::{Cause, DeviceChoice, ErrorRecord, EventSummary, Gpu, Lifetime, afid_meaning, date},
    source::sysfs,
    summary::Topic,
};

const TOP: &str = "amd-gpu-support";
const BAD_PAGES_LIMIT: usize = 4 << 20;

/// What is kept as the driver has it.
#[derive(Default)]
struct RawFiles {
    bad_pages: Option<Vec<u8>>,
    cper: Option<Vec<Vec<u8>>>,
}

pub async fn capture_for_support(mut settings: Settings, wanted: &str, output: &Path) -> anyhow::Result<()> {
    let mut archive = Archive::new(output, TOP)?;
    let choice: DeviceChoice = wanted.parse().map_err(|why| anyhow!("--for-support: {why}"))?;
    // A running exporter has the verdict, the numbers and the events from before a reboot.
    let node = node::summary(settings.clone(), Need::Events).await?.summary;
    let node::Found { summary: judged, alone, .. } = node::summary(settings.clone(), Need::Verdict).await?;
    let chosen: Vec<_> = judged.gpus.iter().filter(|gpu| choice.includes(gpu.device, gpu.pci_address)).collect();
    ensure!(
        chosen.len() == 1,
        "--for-support takes one GPU, and {wanted:?} names {}; see `amd-exporter list`",
        chosen.len()
    );
    let known = chosen[0];

    settings.backend = BackendChoice::Sysfs;
    settings.look_for_state_of_package();
    let started = Started::new(&settings, Lifetime::OnePoll, Arc::default())?;
    let readings = started.poll().await;
    let gpu = readings.gpus.iter().find(|gpu| gpu.address == known.pci_address).context("the GPU has just gone")?;
    let raw = raw_files(started.settings(), gpu);

    let is_its_own = |event: &&EventSummary| match (&event.facts.serial, &known.serial) {
        (Some(serial), Some(own)) => serial == own,
        _ => event.facts.pci_address.is_none_or(|address| address == known.pci_address),
    };
    let is_of_program = |event: &&EventSummary| event.facts.cause == <&str>::from(Cause::Application);
    let events: Vec<_> = node
        .events
        .iter()
        .flatten()
        .filter(is_its_own)
        .filter(|event| !is_of_program(event))
        .map(without_owners)
        .collect();
    let mut missing: Vec<String> =
        judged.unseen.iter().filter(|each| each.what < Topic::NetworkCard).map(ToString::to_string).collect();
    if let Some(why) = alone {
        missing.push(format!("{why}, so its GPU numbers may differ: compare the serial with that from `check`"));
    }
    missing.extend(raw.bad_pages.is_none().then(|| "the list of bad pages could not be read".into()));
    missing.extend(raw.cper.is_none().then(|| "no CPER records: they need an MI300 or later, root and debugfs".into()));

    let identity = gpu.identity.clone().unwrap_or_default();
    let reading = gpu.reading.clone().unwrap_or_default();
    let summary = json!({
        "exporter_version": env!("CARGO_PKG_VERSION"),
        "simulated": node.simulated,
        "time": node.time,
        "pci_address": known.pci_address,
        "serial": known.serial,
        "identity": identity.strings().into_iter().filter_map(|(name, text)| Some((name, text?))).collect::<BTreeMap<_, _>>(),
        "firmware": identity.firmware.iter().cloned().collect::<BTreeMap<_, _>>(),
        "health": known.health,
        "ecc": reading.ecc,
        "bad_pages": reading.retired_pages.0.iter().map(|(state, count)| (state.name, *count as u64)).collect::<BTreeMap<_, _>>(),
        "afids": gpu.error_records.iter().flat_map(afids).collect::<Vec<_>>(),
        "events": events,
        "missing": missing,
    });
    archive.add_json("gpu.json", &summary)?;
    if let Some(list) = raw.bad_pages {
        archive.add("bad_pages.txt", &Entry::File(list))?;
    }
    for (number, record) in raw.cper.into_iter().flatten().enumerate() {
        archive.add(format!("cper/{number:03}.cper"), &Entry::File(record))?;
    }
    let serial = known.serial.as_deref().unwrap_or("unknown");
    let lacks: String = missing.iter().map(|line| format!("Missing: {line}\n")).collect();
    archive.finish(&format!(
        "Wrote {} for GPU {} ({}), serial {serial}.\n{lacks}",
        output.display(),
        known.device,
        known.pci_address
    ))
}

/// A GPU that is asleep or does not answer is left alone.
fn raw_files(settings: &Settings, gpu: &Gpu) -> RawFiles {
    let root = settings.path.rootfs.clone();
    let address = gpu.address;
    let may_ask = gpu.is_up() && !gpu.is_asleep();
    let mut read = Blocking::new("support");
    read.start(move || {
        let device = root.join(format!("sys/bus/pci/devices/{address}"));
        RawFiles {
            bad_pages: may_ask
                .then(|| file::read(&device.join("ras/gpu_vram_bad_pages"), BAD_PAGES_LIMIT).ok())
                .flatten(),
            cper: sysfs::cper_ring(&root, &device).and_then(|ring| sysfs::cper_records(&ring)),
        }
    });
    read.wait(Instant::now() + settings.collect.timeout).map(|answer| answer.value).unwrap_or_default()
}

fn afids(record: &ErrorRecord) -> impl Iterator<Item = Value> {
    let time = humantime::format_rfc3339_seconds(date(record.unix_seconds)).to_string();
    record.errors.iter().map(move |&(_, afid)| json!({"time": time, "severity": record.severity, "afid": afid, "meaning": afid_meaning(afid)}))
}

/// The kernel's words are left out where they name a process.
fn without_owners(event: &EventSummary) -> Value {
    let facts = &event.facts;
    let detail = Some(&event.detail).filter(|detail| facts.pid.is_none() && !detail.to_lowercase().contains("process"));
    json!({"time": event.time, "kind": facts.kind, "cause": facts.cause, "severity": facts.severity, "afid": facts.afid, "detail": detail})
}
