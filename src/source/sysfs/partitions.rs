//! Compute partitions: which exist, their own tables, and which engines each one has.

use std::{collections::BTreeMap, path::PathBuf};

use super::{
    Location,
    uuid::{is_unique, uuid},
};
use crate::{
    host::{folder::Folder, recorder},
    model::{DimensionKind, GpuReading, Identity, Part, Partition},
    source::table::{Field, Revision, Table},
};

pub const MOST_PARTITIONS: usize = 8;

/// `None` for one partition on each XCC of a chip that has an unknown number of them.
fn count_by_mode(identity: &Identity) -> Option<usize> {
    match identity.compute_partition.as_deref() {
        Some("DPX") => Some(2),
        Some("TPX") => Some(3),
        Some("QPX") => Some(4),
        Some("CPX") => identity.chip().xccs,
        _ => Some(1),
    }
}

/// Empty for a GPU that is whole.
pub fn list(identity: &Identity, location: &Location) -> Vec<Partition> {
    let by_mode = count_by_mode(identity);
    // Number, render minor, unique id and memory.
    let found: Vec<_> = if location.kfd_nodes.is_empty() {
        by_render_order(location, by_mode.unwrap_or(MOST_PARTITIONS))
            .into_iter()
            .map(|(number, minor)| (number, minor, None, None))
            .collect()
    } else {
        location
            .kfd_nodes
            .iter()
            .map(|node| (node.partition, node.render_minor, node.unique_id, node.memory_bytes))
            .collect()
    };
    let count = found.last().map_or(0, |&(last, ..)| last + 1).max(by_mode.unwrap_or(0));
    let partition = |(number, render_minor, unique_id, memory_bytes): (_, Option<u32>, Option<u64>, _)| Partition {
        position: DimensionKind::Partition.at(number, count),
        uuid: uuid(unique_id.filter(is_unique).or(identity.unique_id), identity.device_id, number),
        render_minor,
        platform_device: render_minor
            .and_then(|minor| Some(location.partition_devices.get(&minor)?.file_name()?.to_str()?.into())),
        memory_bytes,
    };
    found.into_iter().filter(|_| count > 1).map(partition).collect()
}

/// A GPU takes its own render minor and then one for each further partition that it could have.
fn by_render_order(location: &Location, by_mode: usize) -> Vec<(usize, Option<u32>)> {
    let Some(first) = location.render_minor else { return (0..by_mode).map(|number| (number, None)).collect() };
    let has_table = |folder: &PathBuf| recorder::exists(&folder.join("xcp/xcp_metrics"));
    let kernel_tells = has_table(&location.folder);
    let further = (1..MOST_PARTITIONS).map_while(|number| {
        let minor = first.checked_add(number as u32)?;
        let device = location.partition_devices.get(&minor)?;
        (if kernel_tells { has_table(device) } else { number < by_mode }).then_some((number, Some(minor)))
    });
    [(0, Some(first))].into_iter().chain(further).collect()
}

/// The partitions' `xcp` folders. Each read asks the firmware, so they are read only for what the GPU's table lacks.
#[derive(Default)]
pub struct Tables(pub BTreeMap<PathBuf, Folder>);

impl Tables {
    pub fn complete(&mut self, table: &mut Option<Table>, identity: &Identity, location: &Location) {
        let is_complete = |table: &Table| {
            let busy = table.array(Field::XccBusy);
            busy.len() >= table.array(Field::GfxClock).len().max(1) && !busy.contains(&None)
        };
        let can_split = identity.compute_partition.is_some() || !identity.partitions.is_empty();
        if !can_split || table.as_ref().is_some_and(is_complete) {
            return;
        }
        let count = identity.partitions.first().map_or(1, |first| first.position.dimension.size.into());
        let further = identity.partitions.iter().filter_map(|partition| {
            Some((partition.position.index.into(), location.partition_devices.get(&partition.render_minor?)?))
        });
        for (number, device) in [(0, &location.folder)].into_iter().chain(further) {
            let folder = self.0.entry(device.clone()).or_insert_with(|| Folder::new(device.join("xcp")));
            folder.refresh();
            if let Some(own) = folder.decode("xcp_metrics", Table::of_partition) {
                table.get_or_insert_with(|| Table::new(Revision(1, 9))).add_partition(number, count, &own);
            }
        }
    }
}

/// Marks each engine with the partition that has it. The driver deals them out in order and in equal shares.
pub fn assign_engines(identity: &Identity, table: &Table, reading: &mut GpuReading) {
    let Some(first) = identity.partitions.first() else { return };
    let count = usize::from(first.position.dimension.size);
    let video_is_shared = table.array(Field::VideoClock).len() < count;
    let xccs = table.array(Field::GfxClock).len();
    let assign = |part: &mut Part| {
        let Some(position) = part.position else { return };
        let size = usize::from(position.dimension.size);
        let engines = match part.name {
            _ if position.dimension.kind == DimensionKind::Xcc => size.max(xccs),
            "vcn" | "vcn_decoder" | "jpeg" if !video_is_shared => size,
            _ => return,
        };
        part.partition =
            Some(DimensionKind::Partition.at(usize::from(position.index) / engines.div_ceil(count), count));
    };
    let gauges = [&mut reading.engine_busy, &mut reading.clocks, &mut reading.temperatures];
    for (part, _) in gauges.into_iter().flat_map(|parts| &mut parts.0) {
        assign(part);
    }
    for accumulator in &mut reading.accumulators {
        assign(&mut accumulator.part);
    }
}
