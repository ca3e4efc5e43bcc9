//! The firmware's metrics table, decoded to one form whichever revision or library it came from.

mod attributes;
mod field;
mod interpret;
pub mod layout;
mod quirks;
mod revisions;
#[cfg(test)]
mod tests;

use std::fmt;

use strum::{EnumCount, VariantArray};

pub use field::Field;
pub use interpret::{interpret, throttling};

/// Format and content revision.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Revision(pub u8, pub u8);

impl Revision {
    pub fn of(bytes: &[u8]) -> Option<Self> {
        Some(Self(*bytes.get(2)?, *bytes.get(3)?))
    }

    pub fn is_apu(self) -> bool {
        self.0 > 1
    }

    /// MI300 and later.
    fn is_of_instinct(self) -> bool {
        matches!(self, Self(1, 4..))
    }
}

impl fmt::Display for Revision {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}.{}", self.0, self.1)
    }
}

/// Raw values, with sentinels as `None`, and arrays that run over the whole GPU.
#[derive(Clone, Debug)]
pub struct Table {
    pub revision: Revision,
    columns: [Column; Field::COUNT],
    values: Vec<Option<u64>>,
}

#[derive(Clone, Copy, Debug, Default)]
struct Column {
    start: usize,
    length: usize,
    /// Bytes of one value in the driver's table; 0 if that table has no such field.
    width: usize,
}

impl Table {
    pub fn new(revision: Revision) -> Self {
        Self { revision, columns: [Column::default(); Field::COUNT], values: Vec::with_capacity(256) }
    }

    /// Decodes a GPU's `gpu_metrics` file.
    pub fn of_device(file: &[u8]) -> Result<Self, String> {
        Self::decode(file, Revision(1, 9), revisions::DEVICE)
    }

    /// Decodes a partition's `xcp_metrics` file, whose revisions are numbered like the oldest of `gpu_metrics`.
    pub fn of_partition(file: &[u8]) -> Result<Self, String> {
        Self::decode(file, Revision(1, 1), revisions::PARTITION)
    }

    fn decode(file: &[u8], with_attributes: Revision, fixed: &[revisions::Fixed]) -> Result<Self, String> {
        let revision = Revision::of(file).ok_or("the table is cut short in its header")?;
        let size = usize::from(u16::from_ne_bytes([file[0], file[1]]));
        let known = fixed.iter().find(|known| known.revision == revision);
        if known.is_none() && revision != with_attributes {
            return Err(format!("table revision {revision} is unknown to this release of amd-exporter"));
        }
        let bytes =
            file.get(..size).ok_or_else(|| format!("the table is cut short: {} of {size} bytes", file.len()))?;
        let mut table = Self::new(revision);
        match known {
            Some(known) if known.size != size => {
                return Err(format!("a table of revision {revision} has {} bytes, not {size}", known.size));
            }
            Some(known) => known.layout.decode(bytes, &mut table, |slot| Some(slot.width)),
            None => attributes::decode(bytes, &mut table)?,
        }
        Ok(table)
    }

    /// The values up to the last one that is there: slots beyond the real hardware are all sentinels.
    pub fn array(&self, field: Field) -> &[Option<u64>] {
        let Column { start, length, .. } = self.columns[field as usize];
        &self.values[start..start + length]
    }

    pub fn value(&self, field: Field) -> Option<u64> {
        *self.array(field).first()?
    }

    pub fn width(&self, field: Field) -> Option<usize> {
        Some(self.columns[field as usize].width).filter(|&width| width > 0)
    }

    /// Whether it came from the GPU's own file, rather than from its partitions' alone.
    pub fn is_of_device(&self) -> bool {
        self.width(Field::SystemClock).is_some()
    }

    /// The fields that this table's revision has, filled or not.
    pub fn fields(&self) -> impl Iterator<Item = Field> {
        Field::VARIANTS.iter().copied().filter(|&field| self.width(field).is_some())
    }

    pub fn set(&mut self, field: Field, width: usize, values: impl IntoIterator<Item = Option<u64>>) {
        let start = self.values.len();
        self.values.extend(values);
        let length = self.values[start..].iter().rposition(Option::is_some).map_or(0, |last| last + 1);
        self.values.truncate(start + length);
        self.columns[field as usize] = Column { start, length, width };
    }

    pub fn copy(&mut self, field: Field, from: &Self) {
        self.set(field, from.width(field).unwrap_or(0), from.array(field).iter().copied());
    }

    /// Gives a field one value, or none.
    fn change(&mut self, field: Field, value: Option<u64>) {
        self.set(field, self.width(field).unwrap_or(0), [value]);
    }

    fn clear(&mut self, fields: &[Field]) {
        for &field in fields.iter() {
            self.change(field, None);
        }
    }

    /// Puts one partition's values at their places in the whole GPU's array, where that has none.
    pub fn place(&mut self, field: Field, width: usize, partition: usize, partitions: usize, values: &[Option<u64>]) {
        // With more partitions than video engines, neighbours share an engine and each of them reports it.
        let sharing = partitions.checked_div(self.array(Field::VideoClock).len()).filter(|_| field.is_video());
        let start = partition / sharing.unwrap_or(1).max(1) * values.len();
        let mut whole = self.array(field).to_vec();
        whole.resize(whole.len().max(start + values.len()), None);
        for (slot, value) in whole[start..].iter_mut().zip(values) {
            *slot = slot.or(*value);
        }
        self.set(field, width, whole);
    }

    /// Fills this device table's gaps from the table of one of its partitions.
    pub fn add_partition(&mut self, partition: usize, partitions: usize, from: &Self) {
        let can_place_video = partitions == 1 || !self.array(Field::VideoClock).is_empty();
        for field in from.fields().filter(|field| field.is_per_partition() && (can_place_video || !field.is_video())) {
            self.place(field, from.width(field).unwrap_or(0), partition, partitions, from.array(field));
        }
    }
}

/// An unsigned number in host byte order, unless it is all ones at its own width or at `narrowest`.
fn number(bytes: &[u8], narrowest: usize) -> Option<u64> {
    let value = match *bytes {
        [a] => a.into(),
        [a, b] => u16::from_ne_bytes([a, b]).into(),
        [a, b, c, d] => u32::from_ne_bytes([a, b, c, d]).into(),
        _ => u64::from_ne_bytes(bytes.try_into().ok()?),
    };
    let all_ones = |width: usize| u64::MAX >> (64 - 8 * width);
    (value != all_ones(bytes.len()) && value != all_ones(narrowest)).then_some(value)
}

/// A simulated table of each revision.
#[cfg(any(test, fuzzing))]
pub fn every_table() -> impl Iterator<Item = Vec<u8>> {
    use crate::simulate::{Gpu, Model};
    let revisions = revisions::DEVICE.iter().map(|known| known.revision).chain([Revision(1, 9)]);
    revisions.map(|Revision(format, content)| {
        let model = match (format, content) {
            (1, ..4) => Model::Radeon,
            (1, _) => Model::Mi300x,
            _ => Model::Apu,
        };
        let gpu = Gpu { revision: (format, content), partitions: 4, ..Gpu::new(0, model) };
        gpu.table(&gpu.values(0.0))
    })
}
