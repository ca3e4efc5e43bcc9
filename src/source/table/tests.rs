use super::*;
use crate::{
    model::{Chip, GpuReading},
    testing::mutations,
};

fn attribute_table(entries: &[(u64, u64, &[u8])]) -> Vec<u8> {
    let mut bytes = [[0, 0, 1, 9], (entries.len() as u32).to_ne_bytes()].concat();
    for &(id, kind, values) in entries {
        let count = values.len() as u64 >> (kind / 2 % 4);
        bytes.extend((kind << 20 | id << 10 | count).to_ne_bytes().iter().chain(values));
    }
    let size = bytes.len() as u16;
    bytes[..2].copy_from_slice(&size.to_ne_bytes());
    bytes
}

#[test]
fn attributes_come_in_any_order_and_width_and_unknown_ones_are_skipped() {
    let table = Table::of_device(&attribute_table(&[
        (25, 6, &65535_u64.to_ne_bytes()),
        (900, 4, &[1; 12]),
        (3, 4, &717_u32.to_ne_bytes()),
        (0, 3, &(-5_i16).to_ne_bytes()),
        (33, 0, &[7, 0xff, 9, 0xff]),
        (4, 9, &[]),
        (5, 2, &30_u16.to_ne_bytes()),
    ]))
    .unwrap();
    assert_eq!(table.value(Field::PcieReplays), Some(65535));
    assert_eq!(table.value(Field::Power), Some(717));
    assert_eq!(table.value(Field::TemperatureHotspot), None);
    assert_eq!(table.array(Field::GfxClock), [Some(7), None, Some(9)]);
    assert_eq!(table.value(Field::UmcActivity), None, "nothing after an unknown type can be found");
}

#[test]
fn a_table_cut_short_anywhere_is_refused_and_padding_is_ignored() {
    for mut bytes in every_table() {
        assert!((0..bytes.len()).all(|length| Table::of_device(&bytes[..length]).is_err()));
        let whole = Table::of_device(&bytes).unwrap();
        bytes.resize(4096, 0);
        assert_eq!(Table::of_device(&bytes).unwrap().values, whole.values);
    }
}

#[test]
fn damaged_tables_give_no_sentinel_and_no_ratio_over_one() {
    for bytes in every_table().flat_map(|valid| mutations(&valid).take(400).collect::<Vec<_>>()) {
        for mut table in [Table::of_device(&bytes), Table::of_partition(&bytes)].into_iter().flatten() {
            for field in table.fields() {
                let sentinel = u64::MAX >> (64 - 8 * table.width(field).unwrap());
                assert!(!table.array(field).contains(&Some(sentinel)));
            }
            let mut reading = GpuReading::default();
            interpret(&mut table, Chip::of(None, Some("gfx90a")), &mut reading);
            assert!(reading.busy.0.iter().chain(&reading.engine_busy.0).all(|(_, ratio)| *ratio <= 1.0));
        }
    }
}
