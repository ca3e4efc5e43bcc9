//! A snapshot in Prometheus's text format or in OpenMetrics.

use std::fmt::{self, Write};

use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, EncodeLabelSet, LabelSetEncoder, MetricEncoder, NoLabelSet, prometheus_text, text},
    metrics::MetricType,
    registry::{Registry, Unit},
};

use crate::model::{Family, Kind, Label, LabelValue, Snapshot};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    Text,
    OpenMetrics,
}

impl Format {
    pub fn content_type(self) -> &'static str {
        match self {
            Self::Text => prometheus_text::CONTENT_TYPE,
            Self::OpenMetrics => "application/openmetrics-text; version=1.0.0; charset=utf-8",
        }
    }
}

pub fn encode(snapshot: Snapshot, format: Format) -> Result<String, fmt::Error> {
    const USUAL_LINE: usize = 128;
    let lines: usize = snapshot.families.iter().map(|family| family.samples.len() + 3).sum();
    let mut page = String::with_capacity(lines * USUAL_LINE);
    let mut registry = Registry::default();
    registry.register_collector(Box::new(Exposed(snapshot)));
    match format {
        Format::Text => prometheus_text::encode(&mut page, &registry)?,
        Format::OpenMetrics => text::encode(&mut page, &registry)?,
    }
    Ok(page)
}

#[derive(Debug)]
struct Exposed(Snapshot);

impl Collector for Exposed {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        for family in &self.0.families {
            // An info is a gauge in both formats, so that its family has one name.
            let kind = if family.kind == Kind::Counter { MetricType::Counter } else { MetricType::Gauge };
            let unit = family.unit.suffix().map(|suffix| Unit::Other(suffix.into()));
            let mut encoder = encoder.encode_descriptor(stem(family), family.help, unit.as_ref(), kind)?;
            for sample in &family.samples {
                let device = self.0.device_of(sample).map_or(&[][..], |device| &device.labels);
                encode_value(
                    encoder.encode_family(&Labels([device, family.labels_of(sample)]))?,
                    family.kind,
                    sample.value,
                )?;
            }
        }
        Ok(())
    }
}

/// The encoder appends the unit and `_total` itself.
fn stem(family: &Family) -> &'static str {
    let name = family.name.strip_suffix("_total").filter(|_| family.kind == Kind::Counter).unwrap_or(family.name);
    family.unit.suffix().and_then(|suffix| name.strip_suffix(suffix)?.strip_suffix('_')).unwrap_or(name)
}

/// Whole numbers are quicker to write, and lose the `.0`.
pub(super) fn whole(value: f64) -> Option<u64> {
    Some(value as u64).filter(|&whole| whole as f64 == value)
}

fn encode_value(mut encoder: MetricEncoder, kind: Kind, value: f64) -> fmt::Result {
    match (kind, whole(value)) {
        (Kind::Counter, Some(whole)) => encoder.encode_counter::<NoLabelSet, _, u64>(&whole, None),
        (Kind::Counter, None) => encoder.encode_counter::<NoLabelSet, _, u64>(&value, None),
        (_, Some(whole)) => encoder.encode_gauge(&whole),
        (_, None) => encoder.encode_gauge(&value),
    }
}

struct Labels<'a>([&'a [Label]; 2]);

impl EncodeLabelSet for Labels<'_> {
    fn encode(&self, encoder: &mut LabelSetEncoder) -> fmt::Result {
        for label in self.0.into_iter().flatten() {
            let mut encoder = encoder.encode_label();
            let mut key = encoder.encode_label_key()?;
            key.write_str(label.name)?;
            let mut value = key.encode_label_value()?;
            match &label.value {
                LabelValue::Text(text) => value.write_str(text)?,
                LabelValue::Position(position) => value.write_str(itoa::Buffer::new().format(position.index))?,
            }
            value.finish()?;
        }
        Ok(())
    }
}
