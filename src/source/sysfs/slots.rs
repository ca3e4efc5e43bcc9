//! From the numbers by which the kernel names a GPU or partition to its address.

use super::{inventory::Inventory, partitions::MOST_PARTITIONS};
use crate::model::Slots;

pub fn slots(inventory: &Inventory) -> Slots {
    let mut slots = Slots::default();
    for location in &inventory.locations {
        // A GPU takes its own render minor, and then one for each further partition that it could have.
        let is_own = |&(minor, number): &(u32, u16)| number == 0 || location.partition_devices.contains_key(&minor);
        let in_order = location.render_minor.into_iter().flat_map(|first| (first..).zip(0..MOST_PARTITIONS as u16));
        slots
            .by_render_minor
            .extend(in_order.take_while(is_own).map(|(minor, number)| (minor, (location.address, number))));
    }
    for (location, node) in
        inventory.locations.iter().flat_map(|location| location.kfd_nodes.iter().map(move |node| (location, node)))
    {
        let slot = (location.address, node.partition as u16);
        slots.by_kfd_id.extend(node.id.map(|id| (id, slot)));
        slots.by_render_minor.extend(node.render_minor.map(|minor| (minor, slot)));
    }
    for (minor, folder) in inventory.locations.iter().take(1).flat_map(|location| location.partition_devices.iter()) {
        let number = folder.file_name().and_then(|name| platform_number(name.to_str()?));
        slots.by_platform_device.extend(number.zip(slots.by_render_minor.get(minor).copied()));
    }
    slots
}

/// Old drivers put a dot before the number.
pub fn platform_number(name: &str) -> Option<u32> {
    name.strip_prefix("amdgpu_xcp")?.strip_prefix(['_', '.'])?.parse().ok()
}
