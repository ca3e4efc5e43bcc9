//! A GPU's unique id, and the UUID that amd-smi makes of it.

use smol_str::format_smolstr;

use crate::model::Text;

/// Virtual functions have no id of their own, and say so with zeros or ones.
pub fn is_unique(id: &u64) -> bool {
    !matches!(*id, 0 | u64::MAX)
}

/// As libamd_smi 26.4 and later write it. Earlier releases put `ff` for the partition.
pub fn uuid(unique_id: Option<u64>, device_id: Option<u16>, partition: usize) -> Option<Text> {
    let id = unique_id?;
    let device_id = device_id?;
    let first = id >> 56;
    let second = id >> 48 & 0xff;
    let rest = id & 0xffff_ffff_ffff;
    Some(format_smolstr!("{first:02x}{partition:02x}{device_id:04x}-0000-1000-80{second:02x}-{rest:012x}"))
}
