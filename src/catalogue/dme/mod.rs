//! The names of AMD's device-metrics-exporter (DME), over the same readings as our own.

pub mod fields;

pub mod labels;
pub mod processor;
mod profiler;
pub mod rdma;
mod values;

use fields::Field;
use labels::Labels;
use processor::Processor;
pub use values::severity_name;

use crate::model::{DeviceChoice, Family, Group, Groups, Kind, Label, Readings, Sample, Unit};

#[derive(Default)]
pub struct Dme {
    /// Each with its full name.
    pub fields: Vec<(&'static str, &'static Field)>,
    /// Each full name with its file.
    pub rdma: Vec<(&'static str, &'static str)>,
    pub labels: Labels,
    /// By `gpu_id`.
    pub selector: DeviceChoice,
    /// The window to which counts are scaled.
    pub window_seconds: f64,
}

impl Dme {
    /// Every series says who has its GPU, whichever groups a scrape asks for.
    pub const ALWAYS_READ: [Group; 1] = [Group::Workload];

    pub fn families(&self, readings: &Readings, groups: Groups) -> Vec<Family> {
        let all = Processor::all(readings, self.window_seconds);
        let chosen = all.iter().filter(|processor| self.selects(processor));
        let chosen: Vec<_> =
            chosen.map(|processor| (processor, self.labels.of(processor, readings.simulated))).collect();

        let family = |&(name, field): &(&'static str, &Field)| {
            let mut family = Family {
                name,
                kind: Kind::Gauge,
                unit: Unit::None,
                help: field.unit,
                samples: Vec::new(),
                labels: Vec::new(),
            };
            let mut add = |shared: &[Label], own: &[Label], value| {
                let start = family.labels.len() as u32;
                family.labels.extend(shared.iter().chain(own).cloned());
                family.samples.push(Sample { device: None, labels: start..family.labels.len() as u32, value });
            };
            if field.is_of_node() {
                add(&self.labels.of_node(), &[], all.len() as f64);
            }
            for (processor, labels) in &chosen {
                field.read(processor, &mut |own, value| add(labels, own, value));
            }
            family
        };
        let served = self.fields.iter().filter(|(_, field)| field.group.is_none_or(|group| groups.has(group)));
        let of_cards = self
            .rdma
            .iter()
            .filter(|_| groups.has(Group::Rdma))
            .map(|&each| rdma::family(each, readings, &self.labels));
        served.map(family).chain(of_cards).filter(|family| !family.samples.is_empty()).collect()
    }

    /// The hardware counters behind the chosen fields.
    pub fn counters(&self) -> impl Iterator<Item = &'static str> {
        self.fields.iter().flat_map(|(_, field)| field.counters())
    }

    pub fn selects(&self, processor: &Processor) -> bool {
        self.selector.includes(processor.id, processor.gpu.address)
    }
}
