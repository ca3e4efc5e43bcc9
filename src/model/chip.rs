//! The chips, one row each, with the ways in which their metrics tables mislead. docs/maintainers/driver-notes.md has the evidence.

use std::ops::RangeInclusive;

use ChipFamily::*;
use Quirk::*;

use super::{Scale, Text};

#[derive(Debug)]
pub struct Chip {
    device_ids: &'static [RangeInclusive<u16>],
    /// The starts of its `gfx_target`s, by which a product that is not among `device_ids` is recognised.
    targets: &'static [&'static str],
    pub family: ChipFamily,
    pub quirks: &'static [Quirk],
    /// Absent if its count of energy has no known unit.
    pub energy: Option<Scale>,
    /// How many XCCs it has, where that is known.
    pub xccs: Option<usize>,
    pub umc_read: UmcRead,
}

/// On some chips, a read of the memory's error count clears the hardware's record of an error. In poison mode the driver
/// looks that record up only when the bad memory is used, and then finds no page to retire.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum UmcRead {
    Harmless,
    HarmsWithOldFirmware,
    HarmsInPoisonMode,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ChipFamily {
    /// MI100 and MI200.
    EarlyInstinct,
    /// MI300 and later.
    Instinct,
    /// An Instinct that is also the host's CPU. It has no slot, and no memory of its own.
    InstinctApu,
    Rdna,
    Apu,
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, strum::VariantArray)]
pub enum Quirk {
    /// The present graphics clock is the one asked for, or an old average. The driver gives the one reached.
    GfxClockIsTarget,
    /// The memory clock's field holds no clock. The memory runs at the fabric's.
    MemoryClockIsFabricClock,
    /// The fabric clock's field is a copy of the memory clock.
    FabricClockIsCopy,
    /// The average memory clock is twice the real one.
    AverageMemoryClockIsDoubled,
    /// It has one video engine, whose clocks are given twice.
    SecondVideoClockIsCopy,
    /// Activity is in hundredths of a percent, whatever the table's revision.
    BusyInHundredths,
    /// Power is in watts or in milliwatts, by the firmware's version.
    PowerMayBeWatts,
    /// Power is cut to 16 bits of milliwatts, though the chip draws more than 65 W.
    PowerOverflows,
    /// The hotspot's throttle bit is set at any temperature.
    HotspotBitIsEarly,
    /// Some firmware counts every cycle as throttled.
    ResidenciesMayBeStuck,
    /// Its table is older than 1.4, and yet has accumulators of busy time.
    CountsBusyTime,
}

/// The watts are well above what any card of the family can draw.
const fn joules(step: f64, most_watts: f64, wraps_at: Option<u64>) -> Option<Scale> {
    Some(Scale::Amount { step, most_per_second: most_watts, wraps_at })
}

const OTHER: Chip = Chip {
    device_ids: &[],
    targets: &[],
    family: Other,
    quirks: &[],
    energy: None,
    xccs: None,
    umc_read: UmcRead::Harmless,
};
const RDNA: Chip = Chip { family: Rdna, quirks: &[GfxClockIsTarget], ..OTHER };
const APU: Chip = Chip { family: Apu, ..OTHER };
const INSTINCT: Chip =
    Chip { family: Instinct, quirks: &[ResidenciesMayBeStuck], energy: joules(1.0 / 65536.0, 5e3, None), ..OTHER };

/// The first row that matches counts.
#[rustfmt::skip]
const CHIPS: &[Chip] = &[
    // MI100
    Chip { device_ids: &[0x7388..=0x7390], targets: &["gfx908"], family: EarlyInstinct,
        energy: joules(1.0, 600.0, Some(Scale::WRAP)), ..OTHER },
    // MI200
    Chip { device_ids: &[0x7408..=0x7410], targets: &["gfx90a"], family: EarlyInstinct,
        quirks: &[CountsBusyTime], umc_read: UmcRead::HarmsWithOldFirmware, energy: joules(1.0 / 65536.0, 1e3, None), ..OTHER },
    // MI300A
    Chip { device_ids: &[0x74a0..=0x74a0, 0x74b4..=0x74b4], family: InstinctApu, xccs: Some(6), ..INSTINCT },
    // MI308X
    Chip { device_ids: &[0x74a2..=0x74a2, 0x74a8..=0x74a8, 0x74b6..=0x74b6, 0x74bc..=0x74bc], xccs: Some(4), ..INSTINCT },
    // MI300X, MI325X, MI350X and MI355X
    Chip { device_ids: &[0x74a1..=0x74bf, 0x75a0..=0x75a3, 0x75b0..=0x75b3], xccs: Some(8), ..INSTINCT },
    // The MI350P, and any other product of these families
    Chip { device_ids: &[0x75a0..=0x75bf], targets: &["gfx94", "gfx95", "gfx125"], ..INSTINCT },

    // Carrizo and Stoney; Raven and Picasso
    Chip { device_ids: &[0x9870..=0x9877, 0x98e4..=0x98e4, 0x15d8..=0x15d8, 0x15dd..=0x15dd],
        targets: &["gfx801", "gfx810", "gfx902", "gfx909"], ..APU },
    // Renoir, Lucienne, Cezanne and Barcelo
    Chip { device_ids: &[0x15e7..=0x15e7, 0x1636..=0x1638, 0x164c..=0x164c], targets: &["gfx90c"],
        quirks: &[MemoryClockIsFabricClock, BusyInHundredths, PowerMayBeWatts], ..APU },
    // Raphael and Granite Ridge, in desktop Ryzens
    Chip { device_ids: &[0x13c0..=0x13c0, 0x164e..=0x164e], targets: &["gfx1036"],
        quirks: &[FabricClockIsCopy, PowerMayBeWatts], ..APU },
    // Cyan Skillfish, the BC-250
    Chip { device_ids: &[0x13db..=0x13db, 0x13f9..=0x13fe, 0x143f..=0x143f], targets: &["gfx1013"],
        quirks: &[FabricClockIsCopy, PowerOverflows], ..APU },
    // Van Gogh; Mendocino and Rembrandt; Phoenix and Hawk Point
    Chip { device_ids: &[0x1435..=0x1435, 0x163f..=0x163f, 0x1506..=0x1506, 0x164d..=0x164d, 0x1681..=0x1681,
        0x15bf..=0x15bf, 0x15c8..=0x15c8, 0x1900..=0x1901], targets: &["gfx1033", "gfx1035", "gfx1037", "gfx1103"],
        quirks: &[FabricClockIsCopy], ..APU },
    // Strix and later
    Chip { device_ids: &[0x1114..=0x1114, 0x150e..=0x150e, 0x1586..=0x1586, 0x1902..=0x1902],
        targets: &["gfx115", "gfx117"], ..APU },

    // Vega 20
    Chip { device_ids: &[0x66a0..=0x66af], targets: &["gfx906"], quirks: &[GfxClockIsTarget], ..OTHER },
    // RDNA1
    Chip { device_ids: &[0x7310..=0x7362], targets: &["gfx101"], ..RDNA },
    // RDNA2
    Chip { device_ids: &[0x73a0..=0x73ff, 0x7420..=0x743f], targets: &["gfx103"],
        energy: joules(1e-3, 600.0, Some(Scale::WRAP)), ..RDNA },
    // RDNA3
    Chip { device_ids: &[0x7440..=0x749f], targets: &["gfx11"],
        quirks: &[GfxClockIsTarget, AverageMemoryClockIsDoubled, HotspotBitIsEarly], umc_read: UmcRead::HarmsInPoisonMode, ..RDNA },
    // RDNA4
    Chip { device_ids: &[0x7550..=0x759f], targets: &["gfx12"],
        quirks: &[GfxClockIsTarget, AverageMemoryClockIsDoubled, HotspotBitIsEarly, SecondVideoClockIsCopy], ..RDNA },
];

impl Chip {
    pub fn of(device_id: Option<u16>, gfx_target: Option<&str>) -> &'static Self {
        let by_id = |id| CHIPS.iter().find(|chip| chip.device_ids.iter().any(|ids| ids.contains(&id)));
        let by_target =
            |target: &str| CHIPS.iter().find(|chip| chip.targets.iter().any(|start| target.starts_with(start)));
        device_id.and_then(by_id).or_else(|| by_target(gfx_target?)).unwrap_or(&OTHER)
    }

    /// By the labels of `amd_gpu_info`.
    pub fn of_info(label: impl Fn(&str) -> Option<Text>) -> &'static Self {
        let device_id = label("pci_device_id").and_then(|id| u16::from_str_radix(id.strip_prefix("0x")?, 16).ok());
        Self::of(device_id, label("gfx_target").as_deref())
    }

    /// Whether its memory is VRAM and GTT together. An MI300A's is all served as VRAM.
    pub fn shares_host_memory(&self) -> bool {
        self.family == Apu
    }

    /// Only Instincts have tables from 1.4 on, and the kernel's header gives their units.
    pub fn or_instinct(&'static self) -> &'static Self {
        if self.family == Other { &INSTINCT } else { self }
    }

    pub fn has(&self, quirk: Quirk) -> bool {
        self.quirks.contains(&quirk)
    }

    pub fn is_instinct(&self) -> bool {
        matches!(self.family, EarlyInstinct | Instinct | InstinctApu)
    }
}

/// In a guest, nothing but its id tells a virtual function.
pub fn is_virtual(device_id: Option<u16>) -> bool {
    matches!(device_id, Some(0x686c | 0x7362 | 0x73ae | 0x7410 | 0x7461 | 0x74b4..=0x74bf | 0x75b0..=0x75bf))
}

/// The MI250X and MI250.
pub fn has_two_dies(device_id: Option<u16>) -> bool {
    matches!(device_id, Some(0x7408 | 0x740c))
}

/// Tonga, Carrizo and all that came later. Older chips, such as a server's ATI console, belong to other drivers.
pub fn is_for_amdgpu(device_id: u16) -> bool {
    let is_apu = matches!(device_id, 0x1100..=0x11ff | 0x1380..=0x19ff | 0x9870..=0x9877 | 0x98e4);
    let is_gcn = matches!(device_id, 0x66a0..=0x66af | 0x67c0..=0x67ff | 0x6860..=0x687f | 0x6900..=0x69ff | 0x6fdf);
    is_apu || is_gcn || matches!(device_id, 0x7300..=0x77ff)
}

#[cfg(test)]
mod tests {
    use strum::VariantArray;

    use super::*;

    #[test]
    fn a_new_product_is_known_by_its_neighbours_or_its_target() {
        let family = |id, target| Chip::of(Some(id), target).family;
        assert_eq!([family(0x75a8, None), family(0x7700, Some("gfx950"))], [Instinct; 2]);
        assert_eq!([family(0x1999, Some("gfx1153")), family(0x7700, Some("gfx1201"))], [Apu, Rdna]);
        assert_eq!([family(0x7700, None), family(0x67df, Some("gfx803"))], [Other; 2]);
    }

    #[test]
    fn each_quirk_has_a_chip_and_a_row_in_the_docs() {
        for quirk in Quirk::VARIANTS {
            assert!(CHIPS.iter().any(|chip| chip.has(*quirk)), "{quirk:?}");
            assert!(include_str!("../../docs/readings.md").contains(&format!("| `{quirk:?}` |")), "{quirk:?}");
        }
    }
}
