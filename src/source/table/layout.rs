//! A description of a C struct as rows of offsets, and its decoder.

use super::{Field, Table, number};

const PARTITION_BLOCKS: usize = 8;

#[derive(Clone, Copy)]
pub struct Slot {
    pub field: Field,
    offset: usize,
    pub width: usize,
    count: usize,
    stride: usize,
}

pub const fn one(field: Field, offset: usize, width: usize) -> Slot {
    array(field, offset, width, 1)
}

pub const fn array(field: Field, offset: usize, width: usize, count: usize) -> Slot {
    Slot { field, offset, width, count, stride: width }
}

impl Slot {
    /// For values that lie `stride` bytes apart.
    pub const fn every(self, stride: usize) -> Self {
        Self { stride, ..self }
    }

    fn values(self, bytes: &[u8], base: usize, narrowest: usize) -> impl Iterator<Item = Option<u64>> {
        (0..self.count).map(move |index| {
            let start = base + self.offset + index * self.stride;
            number(bytes.get(start..start + self.width)?, narrowest)
        })
    }
}

/// One block of per-engine arrays for each partition.
#[derive(Clone, Copy)]
pub struct PartitionBlocks {
    pub offset: usize,
    pub size: usize,
    pub slots: &'static [Slot],
}

pub struct Layout {
    pub slots: &'static [&'static [Slot]],
    pub partitions: Option<PartitionBlocks>,
}

impl Layout {
    /// `driver_width` gives a slot's width in the driver's own table, or `None` to skip the slot.
    pub fn decode(&self, bytes: &[u8], table: &mut Table, driver_width: impl Fn(&Slot) -> Option<usize>) {
        for slot in self.slots.iter().copied().flatten() {
            if let Some(width) = driver_width(slot) {
                table.set(slot.field, width, slot.values(bytes, 0, width));
            }
        }
        let Some(blocks) = self.partitions else { return };
        let stated = table.value(Field::PartitionCount).map(|count| count as usize);
        let partitions = stated.filter(|count| (1..=PARTITION_BLOCKS).contains(count));
        let mut values = Vec::new();
        for slot in blocks.slots {
            let Some(width) = driver_width(slot) else { continue };
            values.clear();
            for partition in 0..partitions.unwrap_or(PARTITION_BLOCKS) {
                values.extend(slot.values(bytes, blocks.offset + partition * blocks.size, width));
            }
            // Partitions are alike, so the fullest block tells how many engines each has.
            let rows = values.chunks(slot.count);
            let each = rows.clone().filter_map(|row| row.iter().rposition(Option::is_some)).max();
            let each = each.map_or(0, |last| last + 1);
            let used = rows.clone().rposition(|row| row.iter().any(Option::is_some)).map_or(1, |last| last + 1);
            for (partition, row) in rows.take(used).enumerate() {
                table.place(slot.field, width, partition, partitions.unwrap_or(used), &row[..each]);
            }
        }
    }
}
