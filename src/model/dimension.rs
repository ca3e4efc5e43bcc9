//! Which copy of a thing: the axes along which hardware repeats, and their names as labels.

use std::sync::OnceLock;

use super::Text;

/// The names of dimensions that only rocprofiler-sdk knows. They are kept here so that a position stays small.
static OTHER_NAMES: [OnceLock<Text>; 8] = [const { OnceLock::new() }; 8];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum DimensionKind {
    Partition,
    Xcc,
    Aid,
    ShaderEngine,
    ShaderArray,
    Wgp,
    Instance,
    Link,
    Cpu,
    Socket,
    Other(u8),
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
    pub const OF_COUNTERS: [Self; 6] =
        [Self::Xcc, Self::Aid, Self::ShaderEngine, Self::ShaderArray, Self::Wgp, Self::Instance];

    /// The kind that the SDK calls `name`, given in lower case and without its prefix. `None` if it can be no label.
    pub fn of_counter(name: &str) -> Option<Self> {
        let known = Self::OF_COUNTERS.into_iter().find(|&kind| LabelNames::OF_SDK.of(kind) == name);
        let is_fit = name.len() <= 64 && name.bytes().all(|c| c.is_ascii_alphanumeric() || c == b'_');
        known.or_else(|| {
            // With its prefix, a new name cannot be that of another label.
            let label = is_fit.then(|| Text::from(format!("dimension_{name}")))?;
            let slot = OTHER_NAMES.iter().position(|slot| *slot.get_or_init(|| label.clone()) == label)?;
            Some(Self::Other(slot as u8))
        })
    }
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
    pub const OF_SDK: Self = Self { instance: "instance" };

    pub fn of(self, kind: DimensionKind) -> &'static str {
        match kind {
            DimensionKind::Partition => "partition",
            DimensionKind::Xcc => "xcc",
            DimensionKind::Aid => "aid",
            DimensionKind::ShaderEngine => "shader_engine",
            DimensionKind::ShaderArray => "shader_array",
            DimensionKind::Wgp => "wgp",
            DimensionKind::Instance => self.instance,
            DimensionKind::Link => "link",
            DimensionKind::Cpu => "cpu",
            DimensionKind::Socket => "socket",
            DimensionKind::Other(slot) => OTHER_NAMES[usize::from(slot)].wait(),
        }
    }
}
