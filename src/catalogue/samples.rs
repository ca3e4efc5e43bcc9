//! What a catalogue row writes its samples to. An unknown value makes no sample, and an unknown label no label.

use super::Metric;
use crate::model::{Counted, Family, GpuReading, Groups, Label, LabelNames, Part, Parts, Position, Sample, Text};

pub struct Samples {
    family: Family,
    declared: &'static [&'static str],
    device: Option<u16>,
    names: LabelNames,
    pub groups: Groups,
    simulated: bool,
}

impl Samples {
    pub(super) fn new(metric: &Metric, groups: Groups, names: LabelNames, simulated: bool) -> Self {
        let Metric { name, kind, unit, help, labels: declared, .. } = *metric;
        let family = Family { name, kind, unit, help, samples: Vec::new(), labels: Vec::new() };
        Self { family, declared, device: None, names, groups, simulated }
    }

    pub(super) fn start_device(&mut self, index: usize, count: usize) {
        self.device = Some(index as u16);
        if index == 1 {
            // The GPUs of a node are usually alike.
            self.family.samples.reserve_exact(self.family.samples.len() * (count - 1));
            self.family.labels.reserve_exact(self.family.labels.len() * (count - 1));
        }
    }

    pub(super) fn finish(self) -> Family {
        self.family
    }

    /// Adds a label to the next sample.
    pub fn label(&mut self, name: &'static str, value: impl Into<Text>) -> &mut Self {
        debug_assert!(self.declared.contains(&name), "{} does not declare {name}", self.family.name);
        self.family.labels.push(Label::new(name, value));
        self
    }

    pub fn known(&mut self, name: &'static str, value: &Option<Text>) -> &mut Self {
        match value {
            Some(value) => self.label(name, value.clone()),
            None => self,
        }
    }

    pub fn at(&mut self, position: impl Into<Option<Position>>) -> &mut Self {
        if let Some(position) = position.into() {
            let name = LabelNames::DEFAULT.of(position.dimension.kind);
            let is_known = self.declared.contains(&name) || name.starts_with("dimension_");
            debug_assert!(is_known, "{} does not declare {name}", self.family.name);
            self.family.labels.push(self.names.label(position));
        }
        self
    }

    pub fn mark_if_simulated(&mut self) -> &mut Self {
        self.known("simulated", &self.simulated.then(|| "true".into()))
    }

    /// The part's name goes in the label `name`.
    pub fn part(&mut self, name: &'static str, part: &Part) -> &mut Self {
        if !part.name.is_empty() {
            self.label(name, part.name.clone());
        }
        self.at(part.position).at(part.partition)
    }

    /// Ends a sample.
    pub fn value(&mut self, value: impl Into<Option<f64>>) {
        let Family { samples, labels, .. } = &mut self.family;
        let start = samples.last().map_or(0, |sample| sample.labels.end);
        match value.into() {
            Some(value) => samples.push(Sample { device: self.device, labels: start..labels.len() as u32, value }),
            None => labels.truncate(start as usize),
        }
    }

    pub fn info(&mut self) {
        self.value(1.0);
    }

    pub fn parts(&mut self, name: &'static str, parts: &Parts) {
        parts.0.iter().for_each(|(part, value)| self.part(name, part).value(*value));
    }

    pub fn totals(&mut self, name: &'static str, reading: &GpuReading, counted: Counted) {
        reading.totals(counted).for_each(|(part, total)| self.part(name, part).value(total));
    }

    /// For what is counted once for a GPU.
    pub fn total(&mut self, reading: &GpuReading, counted: Counted) {
        self.value(reading.totals(counted).next().map(|(_, total)| total));
    }
}
