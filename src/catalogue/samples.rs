//! What a catalogue row writes its samples to. An unknown value makes no sample, and an unknown label no label.

use std::{
    collections::BTreeSet,
    hash::{BuildHasher, Hash, Hasher},
    sync::{LazyLock, Mutex},
};

use foldhash::quality::{FoldHasher, RandomState};

use super::Metric;
use crate::{
    model::{
        Counted, Family, GpuReading, Groups, Label, LabelNames, LabelValue, Outline, Part, Parts, Position, Sample,
        Text,
    },
    sync::lock,
};

/// Random, so that nobody can choose a pod's name to give another's hash.
static SEED: LazyLock<RandomState> = LazyLock::new(RandomState::default);

pub struct Samples {
    sink: Sink,
    declared: &'static [&'static str],
    device: Option<u16>,
    names: LabelNames,
    pub groups: Groups,
    simulated: bool,
}

pub(super) enum Sink {
    Family(Family),
    /// Hashes the names and labels, and keeps only the values.
    Outline(FoldHasher<'static>, Vec<f64>),
}

impl Sink {
    pub fn family(metric: &Metric) -> Self {
        let name = metric.name;
        let kind = metric.kind();
        let unit = metric.unit();
        let help = metric.help;
        Self::Family(Family { name, kind, unit, help, samples: Vec::new(), labels: Vec::new() })
    }

    pub fn outline(devices: impl Hash) -> Self {
        let mut series = SEED.build_hasher();
        devices.hash(&mut series);
        Self::Outline(series, Vec::with_capacity(2048))
    }

    pub fn into_family(self) -> Option<Family> {
        if let Self::Family(family) = self { Some(family) } else { None }
    }

    pub fn into_outline(self) -> Option<Outline> {
        if let Self::Outline(series, values) = self { Some(Outline { series: series.finish(), values }) } else { None }
    }
}

impl Samples {
    pub(super) fn new(mut sink: Sink, metric: &Metric, groups: Groups, names: LabelNames, simulated: bool) -> Self {
        if let Sink::Outline(series, _) = &mut sink {
            address(metric.name).hash(series);
        }
        Self { sink, declared: metric.labels, device: None, names, groups, simulated }
    }

    pub(super) fn start_device(&mut self, index: usize, count: usize) {
        self.device = Some(index as u16);
        if let (1, Sink::Family(Family { samples, labels, .. })) = (index, &mut self.sink) {
            // The GPUs of a node are usually alike.
            samples.reserve_exact(samples.len() * (count - 1));
            labels.reserve_exact(labels.len() * (count - 1));
        }
    }

    pub(super) fn finish(self) -> Sink {
        self.sink
    }

    /// Adds a label to the next sample.
    pub fn label(&mut self, name: &'static str, value: impl AsRef<str>) -> &mut Self {
        debug_assert!(self.declared.contains(&name), "{name} is not among {:?}", self.declared);
        self.any_label(name, value)
    }

    /// For a label whose name the user has chosen. There are few of those, so each name is kept for good.
    pub fn chosen_label(&mut self, name: &str, value: &str) -> &mut Self {
        static NAMES: Mutex<BTreeSet<&'static str>> = Mutex::new(BTreeSet::new());
        let mut names = lock(&NAMES);
        let name = names.get(name).copied().unwrap_or_else(|| name.to_owned().leak());
        names.insert(name);
        self.any_label(name, value)
    }

    fn any_label(&mut self, name: &'static str, value: impl AsRef<str>) -> &mut Self {
        match &mut self.sink {
            Sink::Family(family) => family.labels.push(Label::new(name, value.as_ref())),
            Sink::Outline(series, _) => (address(name), value.as_ref()).hash(series),
        }
        self
    }

    pub fn known(&mut self, name: &'static str, value: &Option<Text>) -> &mut Self {
        match value {
            Some(value) => self.label(name, value),
            None => self,
        }
    }

    pub fn at(&mut self, position: impl Into<Option<Position>>) -> &mut Self {
        let Some(position @ Position { dimension, index }) = position.into() else { return self };
        let is_declared = |name: &str| self.declared.contains(&name) || name.starts_with("dimension_");
        debug_assert!(
            is_declared(LabelNames::DEFAULT.of(dimension.kind)),
            "{position:?} is not among {:?}",
            self.declared
        );
        match &mut self.sink {
            Sink::Family(family) => {
                family.labels.push(Label { name: self.names.of(dimension.kind), value: LabelValue::Position(position) })
            }
            Sink::Outline(series, _) => (dimension.kind, index).hash(series),
        }
        self
    }

    pub fn mark_if_simulated(&mut self) -> &mut Self {
        self.known("simulated", &self.simulated.then(|| "true".into()))
    }

    /// The part's name goes in the label `name`.
    pub fn part(&mut self, name: &'static str, part: &Part) -> &mut Self {
        match &mut self.sink {
            _ if part.name.is_empty() => {}
            Sink::Outline(series, _) => (address(name), address(part.name)).hash(series),
            Sink::Family(_) => _ = self.label(name, part.name),
        }
        self.at(part.position).at(part.partition)
    }

    /// Ends a sample.
    pub fn value(&mut self, value: impl Into<Option<f64>>) {
        match (&mut self.sink, value.into()) {
            (Sink::Outline(series, values), value) => {
                (self.device.unwrap_or(u16::MAX), value.is_some()).hash(series);
                values.extend(value);
            }
            (Sink::Family(Family { samples, labels, .. }), value) => {
                let start = samples.last().map_or(0, |sample| sample.labels.end);
                match value {
                    Some(value) => {
                        samples.push(Sample { device: self.device, labels: start..labels.len() as u32, value })
                    }
                    None => labels.truncate(start as usize),
                }
            }
        }
    }

    pub fn info(&mut self) {
        self.value(1.0);
    }

    pub fn parts(&mut self, name: &'static str, parts: &Parts) {
        for (part, value) in &parts.0 {
            self.part(name, part).value(*value);
        }
    }

    pub fn totals(&mut self, name: &'static str, reading: &GpuReading, counted: Counted) {
        for (part, total) in reading.totals(counted) {
            self.part(name, part).value(total);
        }
    }

    /// For what is counted once for a GPU.
    pub fn total(&mut self, reading: &GpuReading, counted: Counted) {
        self.value(reading.totals(counted).next().map(|(_, total)| total));
    }
}

/// Stands for a constant in a hash, so that its text need not be fetched.
fn address(text: &'static str) -> *const str {
    text
}
