//! Our own metrics in OpenTelemetry's form, such that the standard translation gives back the names of /metrics.

use std::sync::Arc;

use opentelemetry::{KeyValue, StringValue};

use super::{Instrument, Point, Stream};
use crate::model::{Family, Kind, Label, Sample, Snapshot, Unit};

/// The unit, and what the translation appends for it.
fn unit(unit: Unit) -> (&'static str, &'static str) {
    match unit {
        // Not "1", for which a gauge would gain `_ratio`.
        Unit::None => ("", ""),
        // The name keeps the word, which tells it from the counter of seconds. The translation does not repeat it.
        Unit::Ratio => ("1", ""),
        Unit::Seconds => ("s", "_seconds"),
        Unit::Celsius => ("Cel", "_celsius"),
        Unit::Watts => ("W", "_watts"),
        Unit::Joules => ("J", "_joules"),
        Unit::Volts => ("V", "_volts"),
        Unit::Bytes => ("By", "_bytes"),
        Unit::Hertz => ("Hz", "_hertz"),
        Unit::Rpm => ("rpm", "_rpm"),
        Unit::TransfersPerSecond => ("{transfer}/s", "_per_second"),
        Unit::BytesPerSecond => ("By/s", "_bytes_per_second"),
        Unit::OperationsPerSecond => ("{operation}/s", "_per_second"),
    }
}

/// `amd_gpu_power_cap_watts` is `amd.gpu.power_cap`.
fn name(prometheus: &str, in_unit: Unit) -> String {
    let stem = prometheus.trim_end_matches("_total");
    stem.strip_suffix(unit(in_unit).1).unwrap_or(stem).replacen('_', ".", 2)
}

/// Shared text, since the SDK clones each attribute several times.
pub fn attribute(key: &'static str, text: &str) -> KeyValue {
    KeyValue::new(key, StringValue::from(Arc::<str>::from(text)))
}

/// The samples that `wanted` picks, with their labels as attributes.
pub fn streams(snapshot: &Snapshot, wanted: impl Fn(&Family, &Sample) -> bool) -> Vec<Stream> {
    let of_label = |label: &Label| attribute(label.name, &label.text());
    let devices: Vec<_> = snapshot.devices.iter().map(|device| device.labels.each_ref().map(of_label)).collect();
    let stream = |family: &Family| {
        let point = |sample: &Sample| {
            let device = sample.device.map_or(&[][..], |index| &devices[usize::from(index)]);
            let attributes = device.iter().cloned().chain(family.labels_of(sample).iter().map(of_label));
            Point { attributes: attributes.collect(), value: sample.value }
        };
        Stream {
            name: name(family.name, family.unit),
            unit: unit(family.unit).0,
            description: family.help,
            instrument: if family.kind == Kind::Counter { Instrument::Counter } else { Instrument::Gauge },
            points: family.samples.iter().filter(|sample| wanted(family, sample)).map(point).collect(),
        }
    };
    snapshot.families.iter().map(stream).collect()
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;
    use crate::catalogue;

    /// The translation drops a `total` or `ratio` in mid-name, and adds no unit whose word is anywhere in the name.
    #[test]
    fn every_name_is_distinct_and_has_no_word_that_the_translation_would_move() {
        let mut seen = HashSet::new();
        for metric in catalogue::metrics() {
            let name = name(metric.name, metric.unit());
            let own_unit = unit(metric.unit()).1.trim_start_matches('_');
            let mut words = name.trim_end_matches("_ratio").split(['.', '_']);
            assert!(words.all(|word| ![own_unit, "total", "ratio"].contains(&word)), "{name}");
            assert!(seen.insert(name), "{}", metric.name);
        }
    }
}
