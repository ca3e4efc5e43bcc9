//! Names for cards that carry none of their own: all but Instinct.

use smol_str::format_smolstr;

use crate::model::Text;

const NAMES: &str = include_str!("product_names.tsv");

pub fn product_name(device_id: u16, revision: Option<u8>) -> Text {
    let find = |revision: &str| {
        let key = format!("{device_id:04x}\t{revision}\t");
        NAMES.lines().find_map(|line| line.strip_prefix(&key))
    };
    match revision.and_then(|revision| find(&format!("{revision:02x}"))).or_else(|| find("*")) {
        Some(name) => format_smolstr!("AMD {name}"),
        None => format_smolstr!("AMD GPU {device_id:#06x}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_revision_picks_the_model_and_anything_less_still_reads_well() {
        assert_eq!(product_name(0x73bf, Some(0xc0)), "AMD Radeon RX 6900 XT");
        assert_eq!(product_name(0x73bf, None), "AMD Radeon RX 6800/6800 XT / 6900 XT");
        assert_eq!(product_name(0x0bad, Some(1)), "AMD GPU 0x0bad");
    }
}
