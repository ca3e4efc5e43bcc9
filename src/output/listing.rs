//! What a machine offers, as `amd-exporter list` shows it.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::Write,
};

use serde::Serialize;
use tabwriter::TabWriter;

use crate::{
    catalogue::{self, Metric},
    model::{Gpu, Group, Groups, LabelNames, LabelValue, Readings, Snapshot},
};

const ALWAYS: &str = "always";

#[derive(Serialize)]
pub struct Listing {
    devices: Vec<DeviceEntry>,
    #[serde(skip_serializing_if = "Option::is_none")]
    why_no_gpus: Option<String>,
    groups: Vec<GroupEntry>,
    metrics: Vec<MetricEntry>,
    strings: Vec<StringEntry>,
}

#[derive(Serialize)]
struct DeviceEntry {
    device: u16,
    pci_address: String,
    asleep: bool,
}

#[derive(Serialize)]
struct GroupEntry {
    name: &'static str,
    available: bool,
    devices: BTreeSet<u16>,
}

/// A metric that is in several groups has an entry for each.
#[derive(Serialize)]
struct MetricEntry {
    name: &'static str,
    group: &'static str,
    #[serde(rename = "type")]
    kind: &'static str,
    unit: Option<&'static str>,
    help: &'static str,
    devices: BTreeSet<u16>,
    dimensions: BTreeSet<(&'static str, u16)>,
}

#[derive(Serialize)]
struct StringEntry {
    name: String,
    value: String,
    devices: Vec<u16>,
}

impl Listing {
    pub fn new(readings: &Readings, groups: Groups, names: LabelNames) -> Self {
        let snapshot_of = |groups| catalogue::snapshot(readings, groups, names);
        let mut metrics = entries(&snapshot_of(Groups::NONE), None);
        let group_entry = |group: Group| {
            let entries = entries(&snapshot_of(Groups::of(&[group])), Some(group));
            let devices = entries.iter().flat_map(|entry| entry.devices.iter().copied()).collect();
            let available = !entries.is_empty();
            metrics.extend(entries);
            GroupEntry { name: group.name(), available, devices }
        };
        let groups = groups.iter().map(group_entry).collect();
        let device_entry = |gpu: &Gpu| DeviceEntry {
            device: gpu.number,
            pci_address: gpu.address.to_string(),
            asleep: gpu.is_asleep(),
        };
        Self {
            devices: readings.gpus.iter().map(device_entry).collect(),
            why_no_gpus: readings.why_no_gpus.as_deref().map(Into::into),
            groups,
            metrics,
            strings: strings(readings),
        }
    }

    pub fn text(&self) -> anyhow::Result<String> {
        let mut out = TabWriter::new(Vec::new());
        if let Some(why) = &self.why_no_gpus {
            writeln!(out, "No GPU metrics: {why}.\n")?;
        }
        for DeviceEntry { device, .. } in self.devices.iter().filter(|device| device.asleep) {
            writeln!(out, "Device {device} is asleep and was not woken. It has more metrics when it is awake.\n")?;
        }
        writeln!(out, "GROUP\tAVAILABLE\tON")?;
        for group in &self.groups {
            let available = if group.available { "yes" } else { "no" };
            writeln!(out, "{}\t{available}\t{}", group.name, devices_text(&group.devices))?;
        }
        writeln!(out, "\nMETRIC\tGROUP\tUNIT\tON\tDIMENSIONS")?;
        for metric in &self.metrics {
            let dimensions = dimensions_text(metric.dimensions.iter().copied());
            let unit = metric.unit.unwrap_or("-");
            let devices = devices_text(&metric.devices);
            writeln!(out, "{}\t{}\t{unit}\t{devices}\t{dimensions}", metric.name, metric.group)?;
        }
        if !self.strings.is_empty() {
            writeln!(out, "\nSTRING\tON\tVALUE")?;
        }
        for string in &self.strings {
            writeln!(out, "{}\t{}\t{}", string.name, devices_text(&string.devices), string.value)?;
        }
        Ok(String::from_utf8(out.into_inner()?)?)
    }
}

pub fn dimensions_text<'a>(dimensions: impl Iterator<Item = (&'a str, u16)>) -> String {
    let each: Vec<_> = dimensions.map(|(name, size)| format!("[{name}, {size}]")).collect();
    if each.is_empty() { "-".into() } else { each.join(" ") }
}

pub fn devices_text<'a>(devices: impl IntoIterator<Item = &'a u16>) -> String {
    let numbers: Vec<_> = devices.into_iter().map(u16::to_string).collect();
    match numbers.as_slice() {
        [] => "-".into(),
        [only] => format!("device {only}"),
        _ => format!("devices {}", numbers.join(",")),
    }
}

/// The metrics of `group` that have samples.
fn entries(snapshot: &Snapshot, group: Option<Group>) -> Vec<MetricEntry> {
    let entry = |metric: &Metric| {
        let family = snapshot.family(metric.name)?;
        let dimensions = family.labels.iter().filter_map(|label| match label.value {
            LabelValue::Position(position) => Some((label.name, position.dimension.size)),
            LabelValue::Text(_) => None,
        });
        Some(MetricEntry {
            name: metric.name,
            group: group.map_or(ALWAYS, Group::name),
            kind: metric.kind().name(),
            unit: metric.unit().suffix(),
            help: metric.help,
            devices: family.samples.iter().filter_map(|sample| Some(snapshot.device_of(sample)?.number)).collect(),
            dimensions: dimensions.collect(),
        })
    };
    let is_in_group = |metric: &&Metric| group.map_or(metric.groups.is_empty(), |group| metric.groups.contains(&group));
    catalogue::metrics().filter(is_in_group).filter_map(entry).collect()
}

/// Devices that agree on a string share an entry.
fn strings(readings: &Readings) -> Vec<StringEntry> {
    let mut by_name: BTreeMap<String, Vec<StringEntry>> = BTreeMap::new();
    let mut add = |name: String, value: &str, device: u16| {
        let entries = by_name.entry(name.clone()).or_default();
        match entries.iter_mut().find(|entry| entry.value == value) {
            Some(entry) => entry.devices.push(device),
            None => entries.push(StringEntry { name, value: value.into(), devices: vec![device] }),
        }
    };
    for gpu in &readings.gpus {
        let mut add = |name: &str, value: Option<&str>| {
            if let Some(value) = value {
                add(name.into(), value, gpu.number);
            }
        };
        add("pci_address", Some(&gpu.address.to_string()));
        add("backend", Some(gpu.backend.name()));
        let Some(identity) = &gpu.identity else { continue };
        for (name, value) in identity.strings() {
            add(name, value);
        }
        add("pci_device_id", identity.pci_device_id().as_deref());
        add("simulated", readings.simulated.then_some("true"));
        for (component, version) in &identity.firmware {
            add(&format!("firmware.{component}"), Some(version));
        }
    }
    by_name.into_values().flatten().collect()
}
