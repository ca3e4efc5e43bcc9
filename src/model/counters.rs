//! Hardware counters: which a GPU has, and what they have counted.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde::{Deserialize, Serialize};

use super::{CounterStatus, Dimension, PciAddress, Position, Text};

/// A counter as the SDK describes it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CounterInfo {
    /// Valid only in the process that listed it.
    pub id: u64,
    pub name: Text,
    pub description: String,
    /// In lower case. Absent for a constant, and for a value that the SDK derives.
    pub block: Option<Text>,
    pub expression: Option<String>,
    /// Name, in lower case and without its prefix, and size.
    pub dimensions: Vec<(Text, u16)>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Block {
    pub name: Text,
    pub counter_ids: Vec<u64>,
    /// How many of its counters can count at once.
    pub slots: Option<u32>,
    /// Only the thunk tells.
    pub privileged: Option<bool>,
}

#[derive(Debug)]
pub struct Blocks {
    pub source: BlockSource,
    pub blocks: Vec<Block>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum BlockSource {
    Sdk,
    Thunk,
}

impl BlockSource {
    pub fn name(self) -> &'static str {
        match self {
            Self::Sdk => "rocprofiler-sdk",
            Self::Thunk => "libhsakmt",
        }
    }
}

/// The outcome of the latest cycle of counting.
#[derive(Debug)]
pub struct CounterReport {
    pub gpus: BTreeMap<PciAddress, Arc<CounterReading>>,
    /// The status of a GPU that is not in `gpus`.
    pub otherwise: CounterStatus,
    /// What is wrong with the selection.
    pub refusal: Option<String>,
}

#[derive(Debug)]
pub struct CounterReading {
    pub blocks: Option<Arc<Blocks>>,
    /// Of the whole GPU, or of each partition.
    pub counts: Vec<Counts>,
}

impl CounterReading {
    pub fn nothing(blocks: Option<Arc<Blocks>>, why: CounterStatus) -> Arc<Self> {
        Arc::new(Self { blocks, counts: vec![Counts { statuses: [why].into(), ..Counts::default() }] })
    }
}

#[derive(Debug, Default)]
pub struct Counts {
    pub partition: Option<Position>,
    pub compute_units: Option<u32>,
    pub statuses: BTreeSet<CounterStatus>,
    pub counters: Vec<Arc<CounterValues>>,
    /// From the latest window that had their inputs.
    pub derived: Vec<Derived>,
}

/// An index along each dimension of a counter. The SDK defines six.
pub type Place = [u16; 6];

#[derive(Clone, Debug, PartialEq)]
pub struct CounterValues {
    pub name: Text,
    /// With a block, these are running totals. Without, they are what the SDK derived from the latest window.
    pub block: Option<Text>,
    pub seconds: f64,
    pub dimensions: Vec<Dimension>,
    pub values: BTreeMap<Place, f64>,
    /// The sum of all records of the latest window, and that window's seconds.
    pub latest: (f64, f64),
}

impl CounterValues {
    pub fn positions(&self, place: &Place) -> impl Iterator<Item = Position> {
        self.dimensions.iter().zip(place).map(|(&dimension, &index)| Position { dimension, index })
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Derived {
    pub quantity: Quantity,
    /// The precision or direction, where there are several.
    pub variant: &'static str,
    pub value: f64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Quantity {
    EngineActive,
    CuActive,
    Occupancy,
    MatrixActive,
    MatrixOperations,
    MemoryBytes,
    L2Hits,
}
