//! Each GPU's blocks and hardware counters, as `list --blocks` and `list --counters` show them.

use std::io::Write;

use serde::Serialize;
use tabwriter::TabWriter;

use super::listing::{devices_text, dimensions_text};
use crate::{
    model::{Block, Blocks, CounterInfo, DimensionKind, Gpu, LabelNames, Text},
    source::counters::offer::{self, Fold, Offer},
};

#[derive(Default, Serialize)]
pub struct CounterListing {
    pub devices: Vec<GpuEntry>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub why_no_gpus: Option<Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub why_no_sdk: Option<String>,
}

#[derive(Serialize)]
pub struct GpuEntry {
    pub device: u16,
    pci_address: String,
    /// The dimensions are those of one.
    partitions: u16,
    source: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub why_no_blocks: Option<String>,
    blocks: Vec<BlockEntry>,
    #[serde(skip_serializing_if = "Option::is_none")]
    counters: Option<Vec<CounterEntry>>,
}

#[derive(Serialize)]
struct BlockEntry {
    #[serde(flatten)]
    block: Block,
    counter_count: usize,
    /// In the order of the ids.
    #[serde(skip_serializing_if = "Option::is_none")]
    counter_names: Option<Vec<Text>>,
}

#[derive(Serialize)]
struct CounterEntry {
    name: Text,
    id: u64,
    block: Option<Text>,
    fold: Option<&'static str>,
    dimensions: Vec<(Text, u16)>,
    description: String,
    expression: Option<String>,
}

impl GpuEntry {
    pub fn unlisted(gpu: &Gpu, why: String) -> Self {
        let first = gpu.identity.as_ref().and_then(|identity| identity.partitions.first());
        Self {
            device: gpu.number,
            pci_address: gpu.address.to_string(),
            partitions: first.map_or(1, |first| first.position.dimension.size),
            source: None,
            why_no_blocks: Some(why),
            blocks: Vec::new(),
            counters: None,
        }
    }

    pub fn new(gpu: &Gpu, Blocks { source, blocks }: Blocks) -> Self {
        let entry = |block: Block| BlockEntry { counter_count: block.counter_ids.len(), block, counter_names: None };
        let why_no_blocks = blocks.is_empty().then(|| format!("{} has no counters for it", source.name()));
        let blocks = blocks.into_iter().map(entry).collect();
        Self { source: Some(source.name()), why_no_blocks, blocks, ..Self::unlisted(gpu, String::new()) }
    }

    /// Adds what only the SDK knows.
    pub fn with_names(mut self, offer: &Offer, shown: Option<Vec<&CounterInfo>>, names: LabelNames) -> Self {
        for BlockEntry { block, counter_names, .. } in &mut self.blocks {
            let own = offer.iter().filter(|counter| counter.block.as_ref() == Some(&block.name));
            *counter_names = Some(own.map(|counter| counter.name.clone()).collect());
        }
        self.counters = shown.map(|mut counters| {
            counters.sort_by_key(|counter| (counter.block.is_none(), &counter.block));
            counters.into_iter().map(|counter| CounterEntry::new(counter, names)).collect()
        });
        self
    }

    /// Without what tells one GPU from its like.
    fn text(&self) -> anyhow::Result<String> {
        let mut out = TabWriter::new(Vec::new());
        if let Some(why) = &self.why_no_blocks {
            return Ok(format!("nothing to list, since {why}.\n"));
        }
        let split =
            if self.partitions > 1 { format!(", for each of {} partitions", self.partitions) } else { "".into() };
        writeln!(out, "from {}{split}\n\nBLOCK\tCOUNTERS\tSLOTS\tPRIVILEGED", self.source.unwrap_or_default())?;
        for BlockEntry { block, counter_count, .. } in &self.blocks {
            let slots = block.slots.map_or("-".into(), |slots| slots.to_string());
            let privileged = block.privileged.map_or("-", |privileged| if privileged { "yes" } else { "no" });
            writeln!(out, "{}\t{counter_count}\t{slots}\t{privileged}", plain(&block.name))?;
        }
        if let Some(counters) = &self.counters {
            writeln!(out, "\nCOUNTER\tBLOCK\tFOLD\tDIMENSIONS\tDESCRIPTION")?;
            for CounterEntry { name, block, fold, dimensions, description, expression, .. } in counters {
                let expression = expression.as_ref().map_or("".into(), |expression| format!(" = {expression}"));
                let dimensions = dimensions_text(dimensions.iter().map(|(name, size)| (name.as_str(), *size)));
                let cells = [
                    name.as_str(),
                    block.as_deref().unwrap_or("derived"),
                    fold.unwrap_or("-"),
                    &dimensions,
                    &format!("{description}{expression}"),
                ];
                writeln!(out, "{}", cells.map(plain).join("\t"))?;
            }
        }
        Ok(String::from_utf8(out.into_inner()?)?)
    }
}

impl CounterEntry {
    fn new(counter: &CounterInfo, names: LabelNames) -> Self {
        let CounterInfo { id, name, description, block, expression, mut dimensions } = counter.clone();
        dimensions.sort_by_key(|(name, _)| DimensionKind::of_counter(name));
        for (name, _) in &mut dimensions {
            *name = DimensionKind::of_counter(name).map_or(name.clone(), |kind| names.of(kind).into());
        }
        let fold = block.as_ref().map(|_| if offer::fold(&name) == Fold::Max { "max" } else { "sum" });
        Self { name, id, block, fold, dimensions, description, expression }
    }
}

impl CounterListing {
    /// GPUs that are alike share one table.
    pub fn text(&self) -> anyhow::Result<String> {
        let mut tables: Vec<(Vec<u16>, String)> = Vec::new();
        for gpu in &self.devices {
            let text = gpu.text()?;
            match tables.iter_mut().find(|(_, other)| *other == text) {
                Some((devices, _)) => devices.push(gpu.device),
                None => tables.push((vec![gpu.device], text)),
            }
        }
        let no_gpus = self.why_no_gpus.iter().map(|why| format!("No GPU counters: {why}.\n"));
        let no_sdk = self.why_no_sdk.iter().map(|why| {
            format!("Counting and the counters' names need rocprofiler-sdk: {}.\nlibhsakmt only lists blocks, and overstates their slots.\n", plain(why))
        });
        let tables = tables.iter().map(|(devices, text)| format!("On {}: {text}", devices_text(devices)));
        Ok(no_gpus.chain(no_sdk).chain(tables).collect::<Vec<_>>().join("\n"))
    }
}

/// A library's text, on one line.
fn plain(text: &str) -> String {
    text.split(|c: char| c.is_whitespace() || c.is_control())
        .filter(|word| !word.is_empty())
        .collect::<Vec<_>>()
        .join(" ")
}
