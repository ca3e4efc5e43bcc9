//! OpenTelemetry's `hw.*` and `system.cpu.*` conventions, for the readings that have one.

use opentelemetry::KeyValue;

use super::{
    Instrument::{self, Counter, Gauge, UpDownCounter},
    Point, Stream,
    names::{self, attribute},
};
use crate::model::{Chip, Family, Label, LabelValue, Sample, Snapshot, Text};

/// These conventions are still in development, so their version is stated.
pub const SCHEMA_URL: &str = "https://opentelemetry.io/schemas/1.44.0";

struct Convention {
    family: &'static str,
    /// The label and value of the samples that it covers, if not all.
    only: Option<(&'static str, &'static str)>,
    name: &'static str,
    unit: &'static str,
    instrument: Instrument,
    subject: Subject,
    fixed: &'static [(&'static str, &'static str)],
}

/// What `hw.id` names.
#[derive(Clone, Copy)]
enum Subject {
    Gpu,
    /// A sensor of this kind, whose parent is the GPU.
    Sensor(&'static str),
    Cpu,
}

const fn convention(
    (family, only): (&'static str, Option<(&'static str, &'static str)>),
    (name, unit, instrument): (&'static str, &'static str, Instrument),
    subject: Subject,
    fixed: &'static [(&'static str, &'static str)],
) -> Convention {
    Convention { family, only, name, unit, instrument, subject, fixed }
}

const VRAM: Option<(&str, &str)> = Some(("pool", "vram"));
const OF_GPU: &[(&str, &str)] = &[("hw.type", "gpu")];

#[rustfmt::skip]
const CONVENTIONS: &[Convention] = {
    use Subject::*;
    &[
        convention(("amd_gpu_busy_ratio", Some(("block", "gfx"))), ("hw.gpu.utilization", "1", Gauge), Gpu,
            &[("hw.gpu.task", "general")]),
        convention(("amd_gpu_memory_used_bytes", VRAM), ("hw.gpu.memory.usage", "By", UpDownCounter), Gpu, &[]),
        convention(("amd_gpu_memory_size_bytes", VRAM), ("hw.gpu.memory.limit", "By", UpDownCounter), Gpu, &[]),
        convention(("amd_gpu_power_watts", None), ("hw.power", "W", Gauge), Gpu, OF_GPU),
        convention(("amd_gpu_energy_joules_total", None), ("hw.energy", "J", Counter), Gpu, OF_GPU),
        convention(("amd_gpu_ecc_errors_total", None), ("hw.errors", "{error}", Counter), Gpu, OF_GPU),
        convention(("amd_gpu_temperature_celsius", None), ("hw.temperature", "Cel", Gauge), Sensor("temperature"), &[]),
        convention(("amd_gpu_temperature_limit_celsius", None), ("hw.temperature.limit", "Cel", Gauge),
            Sensor("temperature"), &[]),
        convention(("amd_gpu_voltage_volts", None), ("hw.voltage", "V", Gauge), Sensor("voltage"), &[]),
        convention(("amd_gpu_fan_rpm", None), ("hw.fan.speed", "rpm", Gauge), Sensor("fan"), &[]),
        convention(("amd_gpu_fan_max_rpm", None), ("hw.fan.speed.limit", "rpm", Gauge), Sensor("fan"),
            &[("hw.limit_type", "max")]),
        convention(("amd_cpu_frequency_hertz", None), ("system.cpu.frequency", "Hz", Gauge), Cpu, &[]),
    ]
};

/// The labels of `amd_gpu_info` that describe a GPU.
const GPU_ATTRIBUTES: [(&str, &str); 6] = [
    ("product_name", "hw.name"),
    ("product_name", "hw.model"),
    ("vendor", "hw.vendor"),
    ("serial", "hw.serial_number"),
    ("driver_version", "hw.driver_version"),
    ("vbios_version", "hw.firmware_version"),
];

impl Convention {
    fn covers(&self, family: &Family, sample: &Sample) -> bool {
        self.family == family.name && self.only.is_none_or(|(name, value)| has(family, sample, name, value))
    }
}

/// What no convention covers keeps our own name.
pub fn streams(snapshot: &Snapshot) -> Vec<Stream> {
    let gpus: Vec<_> = (0..snapshot.devices.len()).map(|index| describe_gpu(snapshot, index)).collect();
    let stream = |convention: &Convention| {
        let family = snapshot.family(convention.family)?;
        let point = |sample: &Sample| {
            let gpu = sample.device.map_or(&[][..], |index| &gpus[usize::from(index)]);
            let shared = if convention.only == VRAM { shared_memory(snapshot, family, sample)? } else { 0.0 };
            Some(Point {
                attributes: attributes(convention, gpu, family.labels_of(sample)),
                value: sample.value + shared,
            })
        };
        let points =
            family.samples.iter().filter(|sample| convention.covers(family, sample)).filter_map(point).collect();
        let Convention { name, unit, instrument, .. } = *convention;
        Some(Stream { name: name.into(), unit, description: family.help, instrument, points })
    };
    let own = names::streams(snapshot, |family, sample| !CONVENTIONS.iter().any(|each| each.covers(family, sample)));
    CONVENTIONS.iter().filter_map(stream).chain(own).collect()
}

fn has(family: &Family, sample: &Sample, name: &str, value: &str) -> bool {
    family.labels_of(sample).iter().any(|label| label.name == name && label.text() == value)
}

/// What to add to a sample of VRAM: on an APU its GTT, if that is known, and elsewhere nothing.
fn shared_memory(snapshot: &Snapshot, family: &Family, vram: &Sample) -> Option<f64> {
    let index = usize::from(vram.device?);
    if !Chip::of_info(|name| info(snapshot, index, name)).shares_host_memory() {
        return Some(0.0);
    }
    Some(family.samples.iter().find(|each| each.device == vram.device && has(family, each, "pool", "gtt"))?.value)
}

/// A label of the GPU's `amd_gpu_info`.
fn info(snapshot: &Snapshot, index: usize, name: &str) -> Option<Text> {
    let family = snapshot.family("amd_gpu_info")?;
    let sample = family.samples.iter().find(|sample| sample.device == Some(index as u16))?;
    Some(family.labels_of(sample).iter().find(|label| label.name == name)?.text())
}

/// With `hw.id` first.
fn describe_gpu(snapshot: &Snapshot, index: usize) -> Vec<KeyValue> {
    let [_, address] = &snapshot.devices[index].labels;
    let string = |&(name, key): &(_, _)| Some(attribute(key, &info(snapshot, index, name)?));
    [attribute("hw.id", &address.text())].into_iter().chain(GPU_ATTRIBUTES.iter().filter_map(string)).collect()
}

fn attributes(convention: &Convention, gpu: &[KeyValue], labels: &[Label]) -> Vec<KeyValue> {
    let mut attributes: Vec<_> = convention.fixed.iter().map(|&(key, value)| KeyValue::new(key, value)).collect();
    // A sensor's name and which copy it is, such as `hbm` and `3`.
    let mut location = Vec::new();
    for label in labels.iter().filter(|label| convention.only.is_none_or(|(name, _)| name != label.name)) {
        let text = label.text();
        match (label.name, text.as_str(), &label.value) {
            ("cpu", _, LabelValue::Position(cpu)) => {
                attributes.push(KeyValue::new("cpu.logical_number", i64::from(cpu.index)))
            }
            ("severity", "correctable", _) => attributes.push(KeyValue::new("error.type", "corrected")),
            ("severity", "uncorrectable", _) => attributes.push(KeyValue::new("error.type", "uncorrected")),
            ("severity", other, _) => attributes.push(attribute("error.type", other)),
            // At our critical limit a GPU slows down, and at the emergency limit it shuts down.
            ("limit", "critical", _) => attributes.push(KeyValue::new("hw.limit_type", "high.degraded")),
            ("limit", ..) => attributes.push(KeyValue::new("hw.limit_type", "high.critical")),
            ("block", block, _) => attributes.push(attribute("amd.gpu.block", block)),
            ("partition", partition, _) => attributes.push(attribute("amd.gpu.partition", partition)),
            _ => location.push(text),
        }
    }
    match (convention.subject, gpu) {
        (Subject::Sensor(kind), [id, ..]) => {
            let location = location.join("_");
            let own_id = format!("{}/{kind}/{location}", id.value);
            attributes.push(attribute("hw.id", own_id.trim_end_matches('/')));
            attributes.push(KeyValue::new("hw.parent", id.value.clone()));
            attributes.extend((!location.is_empty()).then(|| attribute("hw.sensor_location", &location)));
        }
        _ => attributes.extend_from_slice(gpu),
    }
    attributes
}
