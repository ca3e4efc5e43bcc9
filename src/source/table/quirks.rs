//! Correcting a table for its chip, so that each field means what its name says.

use super::{Field::*, Revision, Table};
use crate::model::{Chip, GpuReading, Quirk};

/// A running package draws more milliwatts than this, and fewer watts.
const MOST_PACKAGE_WATTS: u64 = 500;
const HOTSPOT_BIT: u64 = 1 << 36;
/// The firmware begins to slow down a little below the limit.
const HOTSPOT_MARGIN_CELSIUS: f64 = 5.0;
/// No card's is lower.
const LOWEST_HOTSPOT_LIMIT_CELSIUS: f64 = 100.0;

pub fn correct(table: &mut Table, chip: &Chip) {
    for quirk in chip.quirks {
        match quirk {
            Quirk::GfxClockIsTarget => table.clear(&[GfxClock]),
            Quirk::MemoryClockIsFabricClock => {
                table.change(MemoryClock, table.value(FabricClock));
                table.change(AverageMemoryClock, table.value(AverageFabricClock));
            }
            Quirk::FabricClockIsCopy => table.clear(&[FabricClock, AverageFabricClock]),
            Quirk::AverageMemoryClockIsDoubled => table.clear(&[AverageMemoryClock]),
            Quirk::SecondVideoClockIsCopy => {
                for field in [VideoClock, DecoderClock] {
                    table.change(field, table.value(field));
                }
            }
            Quirk::PowerMayBeWatts => {
                let milliwatts = |power| if power < MOST_PACKAGE_WATTS { power * 1000 } else { power };
                table.change(Power, table.value(Power).map(milliwatts));
            }
            Quirk::PowerOverflows => table.clear(&[Power]),
            Quirk::ResidenciesMayBeStuck => clear_stuck_residencies(table),
            // These set a unit, or need more than the table.
            Quirk::BusyInHundredths | Quirk::CountsBusyTime | Quirk::HotspotBitIsEarly => {}
        }
    }
}

/// A GPU may be held at one limit since it started, but not at two, so a single one is doubted only in table 1.6.
fn clear_stuck_residencies(table: &mut Table) {
    let Some(cycles) = table.value(Cycles).filter(|&cycles| cycles > 0) else { return };
    let mut stuck = vec![PowerResidency, SocketThermalResidency, HbmThermalResidency, VrThermalResidency];
    stuck.retain(|&field| table.value(field).is_some_and(|count| count.abs_diff(cycles) <= (cycles / 1000).min(1000)));
    if stuck.len() > 1 || table.revision == Revision(1, 6) {
        table.clear(&stuck);
    }
}

/// The portable mask of throttling. `reading` has the temperatures and their limits.
pub fn throttle_mask(table: &Table, chip: &Chip, reading: &GpuReading) -> Option<u64> {
    let limit = reading.limits.critical_temperatures.get("junction").unwrap_or(LOWEST_HOTSPOT_LIMIT_CELSIUS);
    let is_hot = reading.temperatures.get("junction").is_some_and(|celsius| celsius >= limit - HOTSPOT_MARGIN_CELSIUS);
    let false_bits = if chip.has(Quirk::HotspotBitIsEarly) && !is_hot { HOTSPOT_BIT } else { 0 };
    Some(table.value(PortableThrottleStatus)? & !false_bits)
}
