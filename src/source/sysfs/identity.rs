//! A GPU's own strings. None of these files wakes it.

use smol_str::{ToSmolStr, format_smolstr};

use super::{
    Location, partitions,
    product_name::product_name,
    uuid::{is_unique, uuid},
};
use crate::{
    host::{file, folder::Folder},
    model::{Identity, Text},
};

pub fn read(
    device: &mut Folder,
    location: &Location,
    compute_mode: Option<Text>,
    memory_mode: Option<Text>,
) -> Identity {
    let device_id = device_id(device);
    let revision = device.parse("revision", |text| u8::try_from(file::hex(text)?).ok());
    let first_node = location.kfd_nodes.first();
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
        driver_version: location.driver_version.clone(),
        compute_partition: compute_mode,
        memory_partition: memory_mode,
        numa_node: device.number::<i32>("numa_node").filter(|&node| node >= 0).map(|node| node.to_smolstr()),
        firmware: firmware(location),
        partitions: Vec::new(),
    };
    identity.partitions = partitions::list(&identity, location);
    identity
}

fn device_id(device: &mut Folder) -> Option<u16> {
    let id = |text: &str| u16::try_from(file::hex(text)?).ok();
    let from_uevent = device.parse("uevent", |text| id(file::property(text, "PCI_ID")?.split_once(':')?.1));
    from_uevent.or_else(|| device.parse("device", id))
}

/// KFD's 90010 is gfx90a.
fn gfx_target(version: u64) -> Option<Text> {
    (version > 0).then(|| format_smolstr!("gfx{}{:x}{:x}", version / 10_000, version / 100 % 100, version % 100))
}

/// Older kernels list every component, with version 0 for those that the chip lacks.
fn firmware(location: &Location) -> Vec<(Text, Text)> {
    let folder = location.folder.join("fw_version");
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
