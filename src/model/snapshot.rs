//! The finished samples of one poll: all that an output sees.

use std::ops::Range;

use strum::{EnumIter, IntoStaticStr};

use super::{Position, Text};

#[derive(Debug, Default)]
pub struct Snapshot {
    pub devices: Vec<Device>,
    /// Only families that have samples.
    pub families: Vec<Family>,
}

/// A snapshot without its text.
#[derive(Default)]
pub struct Outline {
    /// A hash of its series' names and labels. While that stays the same, so does the page but for the values.
    pub series: u64,
    pub values: Vec<f64>,
}

#[derive(Debug)]
pub struct Device {
    pub number: u16,
    /// The labels on each of this GPU's series.
    pub labels: [Label; 2],
}

#[derive(Debug)]
pub struct Family {
    /// As Prometheus shows it, with its unit and `_total`.
    pub name: &'static str,
    pub kind: Kind,
    pub unit: Unit,
    pub help: &'static str,
    pub samples: Vec<Sample>,
    /// The samples' own labels, end to end, to save an allocation for each.
    pub labels: Vec<Label>,
}

#[derive(Debug)]
pub struct Sample {
    /// An index into [`Snapshot::devices`].
    pub device: Option<u16>,
    pub labels: Range<u32>,
    pub value: f64,
}

#[derive(Clone, Debug)]
pub struct Label {
    pub name: &'static str,
    pub value: LabelValue,
}

#[derive(Clone, Debug)]
pub enum LabelValue {
    Text(Text),
    Position(Position),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Kind {
    Gauge,
    Counter,
    /// Always 1; its labels are the content.
    Info,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumIter, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Unit {
    None,
    Ratio,
    Seconds,
    Celsius,
    Watts,
    Joules,
    Volts,
    Bytes,
    Hertz,
    Rpm,
    TransfersPerSecond,
    BytesPerSecond,
    OperationsPerSecond,
}

impl Snapshot {
    pub fn family(&self, name: &str) -> Option<&Family> {
        self.families.iter().find(|family| family.name == name)
    }

    pub fn device_of(&self, sample: &Sample) -> Option<&Device> {
        sample.device.map(|index| &self.devices[usize::from(index)])
    }
}

impl Family {
    /// A sample's labels other than its device's.
    pub fn labels_of(&self, sample: &Sample) -> &[Label] {
        &self.labels[sample.labels.start as usize..sample.labels.end as usize]
    }
}

impl Label {
    pub fn new(name: &'static str, value: impl Into<Text>) -> Self {
        Self { name, value: LabelValue::Text(value.into()) }
    }

    pub fn text(&self) -> Text {
        match &self.value {
            LabelValue::Text(text) => text.clone(),
            LabelValue::Position(position) => itoa::Buffer::new().format(position.index).into(),
        }
    }
}

impl Kind {
    pub fn name(self) -> &'static str {
        self.into()
    }
}

impl Unit {
    /// The word that ends the name of a metric in this unit.
    pub fn suffix(self) -> Option<&'static str> {
        (self != Self::None).then(|| self.into())
    }
}
