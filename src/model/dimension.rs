//! The one model of "which copy of a thing", and the one place where a position becomes a label.

use super::{Label, LabelValue};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum DimensionKind {
    Partition,
    Xcc,
    Aid,
    Instance,
    Link,
    Cpu,
}

/// An axis along which hardware repeats. Its name comes from [`LabelNames`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Dimension {
    pub kind: DimensionKind,
    pub size: u16,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    pub dimension: Dimension,
    pub index: u16,
}

impl DimensionKind {
    pub fn at(self, index: usize, size: usize) -> Position {
        Position { dimension: Dimension { kind: self, size: size as u16 }, index: index as u16 }
    }
}

/// How dimensions are spelled as labels.
#[derive(Clone, Copy, Debug)]
pub struct LabelNames {
    pub instance: &'static str,
}

impl LabelNames {
    /// Not plain `instance`, which Prometheus sets on every target.
    pub const DEFAULT: Self = Self { instance: "block_instance" };

    pub fn of(self, kind: DimensionKind) -> &'static str {
        match kind {
            DimensionKind::Partition => "partition",
            DimensionKind::Xcc => "xcc",
            DimensionKind::Aid => "aid",
            DimensionKind::Instance => self.instance,
            DimensionKind::Link => "link",
            DimensionKind::Cpu => "cpu",
        }
    }

    pub fn label(self, position: Position) -> Label {
        Label { name: self.of(position.dimension.kind), value: LabelValue::Position(position) }
    }
}
