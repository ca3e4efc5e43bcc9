//! A GPU's own strings. None of these files wakes it.

use smol_str::{ToSmolStr, format_smolstr};

use super::{Site, partitions, product_name::product_name};
use crate::{
    model::{Identity, Text},
    source::{file, folder::Folder},
};

pub fn read(device: &mut Folder, site: &Site, compute_mode: Option<Text>, memory_mode: Option<Text>) -> Identity {
    let device_id = device_id(device);
    let revision = device.parse("revision", |text| u8::try_from(file::hex(text)?).ok());
    let first_node = site.kfd_nodes.first();
    let unique_id = device.parse("unique_id", |text| if text.is_empty() { Some(0) } else { file::hex(text) });
    let unique_id = unique_id.filter(is_unique).or(first_node.and_then(|node| node.unique_id).filter(is_unique));
    let mut identity = Identity {
        device_id,
        unique_id,
        uuid: uuid(unique_id, device_id, 0),
        serial: device.label("serial_number"),
        product_name: device.label("product_name").or_else(|| Some(product_name(device_id?, revision))),
        model_number: device.label("product_number"),
        fru_id: device.label("fru_id"),
        vendor: device.label("manufacturer").or(Some("AMD".into())),
        vram_vendor: device.label("mem_info_vram_vendor").filter(|vendor| vendor != "unknown"),
        gfx_target: first_node.and_then(|node| gfx_target(node.gfx_version?)),
        vbios_version: device.label("vbios_version"),
        driver_version: site.driver_version.clone(),
        compute_partition: compute_mode,
        memory_partition: memory_mode,
        numa_node: device.number::<i32>("numa_node").filter(|&node| node >= 0).map(|node| node.to_smolstr()),
        firmware: firmware(site),
        partitions: Vec::new(),
    };
    identity.partitions = partitions::list(&identity, site);
    identity
}

fn device_id(device: &mut Folder) -> Option<u16> {
    let id = |text: &str| u16::try_from(file::hex(text)?).ok();
    let from_uevent = device.parse("uevent", |text| id(file::property(text, "PCI_ID")?.split_once(':')?.1));
    from_uevent.or_else(|| device.parse("device", id))
}

/// Virtual functions have no id of their own, and say so with zeros or ones.
pub fn is_unique(id: &u64) -> bool {
    !matches!(*id, 0 | u64::MAX)
}

/// As libamd_smi 26.4 and later write it. Earlier releases put `ff` for the partition.
pub fn uuid(unique_id: Option<u64>, device_id: Option<u16>, partition: usize) -> Option<Text> {
    let (id, device_id) = (unique_id?, device_id?);
    let (first, second, rest) = (id >> 56, id >> 48 & 0xff, id & 0xffff_ffff_ffff);
    Some(format_smolstr!("{first:02x}{partition:02x}{device_id:04x}-0000-1000-80{second:02x}-{rest:012x}"))
}

/// KFD's 90010 is gfx90a.
fn gfx_target(version: u64) -> Option<Text> {
    (version > 0).then(|| format_smolstr!("gfx{}{:x}{:x}", version / 10_000, version / 100 % 100, version % 100))
}

/// Older kernels list every component, with version 0 for those that the chip lacks.
fn firmware(site: &Site) -> Vec<(Text, Text)> {
    let folder = site.folder.join("fw_version");
    let version = |name: &str| {
        let component = file::label(name.strip_suffix("_fw_version")?)?;
        let version =
            file::hex(&file::text(&folder.join(name))?).filter(|version| (1..0xffff_ffff).contains(version))?;
        Some((component, format_smolstr!("{version:#010x}")))
    };
    file::names_in(&folder).iter().filter_map(|name| version(name)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn uuids_and_targets_are_spelled_as_amd_smi_spells_them() {
        let id = Some(0xa1b2_c3d4_e5f6_0710);
        assert_eq!(uuid(id, Some(0x74a1), 0).unwrap(), "a10074a1-0000-1000-80b2-c3d4e5f60710");
        assert_eq!(uuid(Some(0x10), Some(0x740f), 3).unwrap(), "0003740f-0000-1000-8000-000000000010");
        assert_eq!([90010, 90402, 110501].map(|version| gfx_target(version).unwrap()), ["gfx90a", "gfx942", "gfx1151"]);
    }
}
