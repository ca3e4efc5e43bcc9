//! Every metric, one row each. The scrape, `list` and docs/metrics.md all follow from these tables.

mod accounts;
mod activity;
mod counters;
pub mod dme;
mod events;
mod health;
mod host;
mod identity;
mod links;
mod network;
mod recent;
mod samples;
mod sensors;
mod sockets;
mod workloads;

use std::sync::LazyLock;

use samples::{Samples, Sink};
use smol_str::ToSmolStr;
use strum::IntoEnumIterator;

use crate::model::{
    CounterReading, Device, Gpu, GpuReading, Group, Groups, Identity, Kind, Label, LabelNames, Outline, Readings,
    Snapshot, Unit,
};

pub const DEVICE_LABELS: [&str; 2] = ["device", "pci_address"];

pub struct Metric {
    /// Its ending gives the kind and the unit.
    pub name: &'static str,
    /// Served if any of these is on; always, if there are none.
    pub groups: &'static [Group],
    /// Those that its series may have, besides [`DEVICE_LABELS`].
    pub labels: &'static [&'static str],
    pub help: &'static str,
    values: Values,
}

const fn metric(
    name: &'static str,
    groups: &'static [Group],
    labels: &'static [&'static str],
    help: &'static str,
    values: Values,
) -> Metric {
    Metric { name, groups, labels, help, values }
}

impl Metric {
    pub fn kind(&self) -> Kind {
        match self.name.rsplit('_').next() {
            Some("total") => Kind::Counter,
            Some("info") => Kind::Info,
            _ => Kind::Gauge,
        }
    }

    pub fn unit(&self) -> Unit {
        let ends_name =
            |unit: &Unit| unit.suffix().is_some_and(|word| self.name.trim_end_matches("_total").ends_with(word));
        Unit::iter().find(ends_name).unwrap_or(Unit::None)
    }
}

/// What a metric's samples come from.
enum Values {
    /// Each GPU, even one that is down.
    Gpu(fn(&Gpu, &mut Samples)),
    Identity(fn(&Identity, &mut Samples)),
    Reading(fn(&GpuReading, &mut Samples)),
    Counters(fn(&CounterReading, &mut Samples)),
    /// The whole poll. A source's own model type is among its findings.
    Node(fn(&Readings, &mut Samples)),
}

/// With a title for the reference.
pub static SECTIONS: LazyLock<Vec<(&str, &[Metric])>> = LazyLock::new(|| {
    vec![
        ("GPU identity and state", identity::METRICS),
        ("Activity, clocks and throttling", activity::METRICS),
        ("Sensors and memory", sensors::METRICS),
        ("PCIe and XGMI", links::METRICS),
        ("RDMA cards", network::METRICS),
        ("Health", &health::METRICS),
        ("Events", events::METRICS),
        ("Recent events and outages", recent::METRICS),
        ("Workloads", workloads::METRICS),
        ("Accounts", accounts::METRICS),
        ("Hardware counters", counters::METRICS),
        ("EPYC sockets", sockets::METRICS),
        ("CPU and exporter", host::METRICS),
    ]
});

pub fn metrics() -> impl Iterator<Item = &'static Metric> {
    SECTIONS.iter().flat_map(|(_, metrics)| *metrics)
}

pub fn snapshot(readings: &Readings, groups: Groups, names: LabelNames) -> Snapshot {
    let device = |gpu: &Gpu| {
        let [number, address] = DEVICE_LABELS;
        let labels = [Label::new(number, gpu.number.to_smolstr()), Label::new(address, gpu.address.to_smolstr())];
        Device { number: gpu.number, labels }
    };
    let families =
        served(groups).filter_map(|metric| fill(Sink::family(metric), metric, readings, groups, names).into_family());
    Snapshot {
        devices: readings.gpus.iter().map(device).collect(),
        families: families.filter(|family| !family.samples.is_empty()).collect(),
    }
}

/// Much cheaper than the [`snapshot`] that it stands for, since no label is kept.
pub fn outline(readings: &Readings, groups: Groups, names: LabelNames) -> Outline {
    let devices: Vec<_> = readings.gpus.iter().map(|gpu| (gpu.number, gpu.address)).collect();
    let sink = served(groups).fold(Sink::outline(devices), |sink, metric| fill(sink, metric, readings, groups, names));
    sink.into_outline().unwrap_or_default()
}

fn served(groups: Groups) -> impl Iterator<Item = &'static Metric> {
    metrics().filter(move |metric| metric.groups.is_empty() || groups.has_any(metric.groups))
}

fn fill(sink: Sink, metric: &Metric, readings: &Readings, groups: Groups, names: LabelNames) -> Sink {
    let mut out = Samples::new(sink, metric, groups, names, readings.simulated);
    let mut for_each_gpu = |values: &dyn Fn(&Gpu, &mut Samples)| {
        for (index, gpu) in readings.gpus.iter().enumerate() {
            out.start_device(index, readings.gpus.len());
            values(gpu, &mut out);
        }
    };
    match metric.values {
        Values::Gpu(values) => for_each_gpu(&values),
        Values::Identity(values) => for_each_gpu(&|gpu, out| {
            if let Some(identity) = &gpu.identity {
                values(identity, out);
            }
        }),
        Values::Reading(values) => for_each_gpu(&|gpu, out| {
            if let Some(reading) = &gpu.reading {
                values(reading, out);
            }
        }),
        Values::Counters(values) => for_each_gpu(&|gpu, out| {
            if let Some(counters) = &gpu.counters {
                values(counters, out);
            }
        }),
        Values::Node(values) => values(readings, &mut out),
    }
    out.finish()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// prometheus-client checks none of this.
    #[test]
    fn names_are_valid_and_distinct() {
        let mut seen = std::collections::HashSet::new();
        for Metric { name, help, .. } in metrics() {
            assert!(
                name.starts_with("amd_") && name.bytes().all(|c| matches!(c, b'a'..=b'z' | b'0'..=b'9' | b'_')),
                "{name}"
            );
            assert!(seen.insert(name.trim_end_matches("_total")), "{name}");
            assert!(help.ends_with('.') && !help.contains(['\\', '"', '\n', '|']), "{name}");
        }
    }
}
