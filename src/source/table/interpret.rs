//! What a table's raw values mean: their units, and the values that only look like readings.

use super::{
    Field::{self, *},
    Revision, Table, quirks,
};
use crate::model::{
    Accumulator, Chip, ChipFamily, Counted,
    DimensionKind::{self, Aid, Instance, Link, Xcc},
    GpuReading, Part, Parts, Quirk, Scale, TableClock, pcie,
};

const TEMPERATURES: &[(Field, &str, Option<DimensionKind>)] = &[
    (TemperatureEdge, "edge", None),
    (TemperatureHotspot, "junction", None),
    (TemperatureMemory, "memory", None),
    (TemperatureVrGfx, "vr_gfx", None),
    (TemperatureVrSoc, "vr_soc", None),
    (TemperatureVrMemory, "vr_memory", None),
    (TemperatureHbm, "hbm", Some(Instance)),
    (TemperatureMid, "mid", Some(Instance)),
    (TemperatureAid, "aid", Some(Aid)),
    (TemperatureXcd, "xcd", Some(Xcc)),
    (TemperatureSoc, "soc", None),
    (TemperatureCore, "cpu_core", Some(Instance)),
    (TemperatureL3, "cpu_l3", Some(Instance)),
    (TemperatureSkin, "skin", None),
];

const VOLTAGES: &[(Field, &str)] =
    &[(VoltageGfx, "gfx"), (VoltageSoc, "soc"), (VoltageMemory, "memory"), (VoltageCpu, "cpu")];

/// The block, its present clock, the average that stands in where that is not filled, and its dimension.
const CLOCKS: &[(&str, Field, Option<Field>, DimensionKind)] = &[
    ("gfx", GfxClock, Some(AverageGfxClock), Xcc),
    ("umc", MemoryClock, Some(AverageMemoryClock), Instance),
    ("soc", SocClock, Some(AverageSocClock), Instance),
    ("df", FabricClock, Some(AverageFabricClock), Instance),
    ("vcn", VideoClock, Some(AverageVideoClock), Instance),
    ("vcn_decoder", DecoderClock, None, Instance),
];

const PERCENT: Scale = Scale::Time { per_cycle: 100.0 };
const FLAG: Scale = Scale::Time { per_cycle: 1.0 };

const TIMES: &[(Field, Counted, &str, Option<DimensionKind>, Scale)] = &[
    (GfxActivityAcc, Counted::Busy, "gfx", None, PERCENT),
    (UmcActivityAcc, Counted::Busy, "umc", None, PERCENT),
    (XccBusyAcc, Counted::EngineBusy, "gfx", Some(Xcc), PERCENT),
    (PowerResidency, Counted::Throttled, "power", None, FLAG),
    (SocketThermalResidency, Counted::Throttled, "thermal", None, FLAG),
    (HbmThermalResidency, Counted::Throttled, "memory_thermal", None, FLAG),
    (VrThermalResidency, Counted::Throttled, "vr_thermal", None, FLAG),
    (ProchotResidency, Counted::Throttled, "prochot", None, FLAG),
    (XccPowerResidency, Counted::EngineThrottled, "power", Some(Xcc), FLAG),
    (XccThermalResidency, Counted::EngineThrottled, "thermal", Some(Xcc), FLAG),
];

const PCIE_EVENTS: &[(Field, Counted, &str)] = &[
    (PcieReplays, Counted::PcieReplays, ""),
    (PcieReplayRollovers, Counted::PcieReplayRollovers, ""),
    (PcieRecoveries, Counted::PcieRecoveries, "local"),
    (PcieOtherEndRecoveries, Counted::PcieRecoveries, "remote"),
    (PcieNaksSent, Counted::PcieNaks, "sent"),
    (PcieNaksReceived, Counted::PcieNaks, "received"),
];

/// In the table's order.
const APU_THROTTLERS: [&str; 7] =
    ["prochot", "sustained_power", "fast_power", "slow_power", "cpu_thermal", "gfx_thermal", "soc_thermal"];

/// The bits of the portable throttle mask, by the kernel's `SMU_THROTTLER_*_BIT`.
const THROTTLE_BITS: &[(&str, u64)] = &[
    ("power", 0xff),
    ("current", 0xff << 16),
    ("thermal", 0b11 << 32 | 0b111 << 35 | 0b11 << 42),
    ("memory_thermal", 1 << 34),
    ("vr_thermal", 0b1111 << 38 | 0b11 << 44),
    ("prochot", 0b11 << 46),
    ("other", 0b11 << 56),
];

pub fn interpret(table: &mut Table, chip: &'static Chip, reading: &mut GpuReading) {
    let chip = if table.revision.is_of_instinct() { chip.or_instinct() } else { chip };
    quirks::correct(table, chip);
    // Room for an MI300: growing step by step costs more than filling.
    reading.engine_busy.0.reserve([XccBusy, VcnBusy, JpegBusy].map(|field| table.array(field).len()).iter().sum());
    reading.accumulators.reserve(64);
    reading.clocks.0.reserve(24);
    activity(table, chip, reading);
    sensors(table, chip, reading);
    clocks(table, &mut reading.clocks);
    accumulators(table, chip, reading);
    links(table, reading);
    reading.drop_impossible();
}

/// The values of a field that are there, each with the piece of hardware that it describes.
fn parts(
    table: &Table,
    field: Field,
    name: &'static str,
    kind: Option<DimensionKind>,
) -> impl Iterator<Item = (Part, u64)> {
    let values = table.array(field);
    let values = if kind.is_some() { values } else { &values[..values.len().min(1)] };
    values.iter().enumerate().filter_map(move |(index, value)| {
        Some((Part { position: kind.map(|kind| kind.at(index, values.len())), ..Part::named(name) }, (*value)?))
    })
}

/// For quantities that cannot be 0 on a running GPU: firmware writes that for sensors it lacks.
fn nonzero(table: &Table, field: Field) -> Option<f64> {
    table.value(field).filter(|&value| value > 0).map(|value| value as f64)
}

fn activity(table: &Table, chip: &Chip, reading: &mut GpuReading) {
    let in_hundredths = matches!(table.revision, Revision(2, ..2)) || chip.has(Quirk::BusyInHundredths);
    let full = if in_hundredths { 10_000 } else { 100 };
    let ratios = |field, block, kind| {
        let sane = parts(table, field, block, kind).filter(move |&(_, value)| value <= full);
        sane.map(move |(part, value)| (part, value as f64 / full as f64))
    };
    reading.busy.0.extend(ratios(GfxActivity, "gfx", None).chain(ratios(UmcActivity, "umc", None)));
    let engines = [
        (XccBusy, "gfx", Xcc),
        (VcnBusy, "vcn", Instance),
        (VideoActivity, "vcn", Instance),
        (JpegBusy, "jpeg", Instance),
        (NpuBusy, "npu", Instance),
    ];
    for (field, block, kind) in engines {
        reading.engine_busy.0.extend(ratios(field, block, Some(kind)));
    }
}

fn sensors(table: &Table, chip: &Chip, reading: &mut GpuReading) {
    let apu = table.revision.is_apu();
    for &(field, sensor, kind) in TEMPERATURES {
        for (part, value) in parts(table, field, sensor, kind).filter(|&(_, value)| value > 0) {
            reading.temperatures.push(part, value as f64 / if apu { 100.0 } else { 1.0 });
        }
    }
    for &(field, rail) in VOLTAGES {
        reading.voltages.fill(rail, || Some(nonzero(table, field)? / 1e3));
    }
    reading.power = nonzero(table, Power).map(|power| power / if apu { 1e3 } else { 1.0 });
    for (field, block) in [(GfxPower, "gfx"), (NpuPower, "npu")] {
        reading.block_power.fill(block, || Some(table.value(field)? as f64 / 1e3));
    }
    for (field, direction) in [(MemoryReads, "read"), (MemoryWrites, "write")] {
        reading.least_memory_traffic.fill(direction, || Some(table.value(field)? as f64 * 1e6));
    }
    reading.max_memory_bandwidth = nonzero(table, MaxMemoryBandwidth).map(|giga| giga * 1e9);
    // A Radeon's fan may stand still; a passively cooled card reports 0 too.
    reading.fan_rpm =
        table.value(FanSpeed).filter(|&rpm| rpm > 0 || chip.family == ChipFamily::Rdna).map(|rpm| rpm as f64);
}

fn clocks(table: &Table, clocks: &mut Parts) {
    for &(block, present, average, kind) in CLOCKS {
        // Only the graphics clock really stops.
        let is_reading = |megahertz: u64| megahertz > 0 || block == "gfx";
        let kind = (table.array(present).len() > 1).then_some(kind);
        for (part, megahertz) in parts(table, present, block, kind).filter(|&(_, value)| is_reading(value)) {
            clocks.push(part, megahertz as f64 * 1e6);
        }
        clocks.fill(block, || Some(table.value(average?).filter(|&value| is_reading(value))? as f64 * 1e6));
    }
}

/// Call once `reading` has its temperatures and their limits.
pub fn throttling(table: &Table, chip: &Chip, reading: &mut GpuReading) {
    for (reason, ticks) in APU_THROTTLERS.into_iter().zip(table.array(ThrottleTicks)) {
        reading.throttle_ticks.fill(reason, || ticks.map(|ticks| ticks as f64));
    }
    if let Some(mask) = quirks::throttle_mask(table, chip, reading) {
        for &(reason, bits) in THROTTLE_BITS {
            reading.throttling.push(Part::named(reason), f64::from(mask & bits != 0));
        }
    } else if table.width(PortableThrottleStatus).is_none() {
        // The older mask's bits differ from chip to chip.
        reading.throttling.fill("unspecified", || Some(f64::from(table.value(ThrottleStatus)? != 0)));
    }
}

fn accumulators(table: &Table, chip: &Chip, reading: &mut GpuReading) {
    reading.clock = TableClock {
        driver: table.value(SystemClock).map(|nanoseconds| nanoseconds as f64 / 1e9),
        firmware: nonzero(table, FirmwareClock).map(|tens_of_nanoseconds| tens_of_nanoseconds / 1e8),
        cycles: table.value(Cycles),
    };
    let mut add = |field, counted, name, kind, scale| {
        let counts = parts(table, field, name, kind);
        reading.accumulators.extend(counts.map(|(part, count)| Accumulator::new(counted, part, count, scale)));
    };
    // The second die of an MI250 reports 0: the first counts for both.
    if let Some(scale) = chip.energy.filter(|_| nonzero(table, Energy).is_some()) {
        add(Energy, Counted::Energy, "", None, scale);
    }
    for &(field, counted, name, kind, scale) in TIMES {
        let filled = match counted {
            Counted::Busy | Counted::EngineBusy => table.revision.is_of_instinct() || chip.has(Quirk::CountsBusyTime),
            _ => table.value(Cycles).is_some(),
        };
        if filled {
            add(field, counted, name, kind, scale);
        }
    }
    for &(field, counted, name) in PCIE_EVENTS {
        add(field, counted, name, None, Scale::Events);
    }
}

fn links(table: &Table, reading: &mut GpuReading) {
    reading.pcie_width = table.value(PcieWidth).and_then(pcie::width);
    reading.pcie_speed = table.value(PcieSpeed).and_then(pcie::speed);
    [reading.pcie_traffic, reading.pcie_traffic_sum] =
        [PcieTraffic, PcieTrafficSum].map(|field| Some(table.value(field)? as f64));
    reading.xgmi_width = nonzero(table, XgmiWidth);
    reading.xgmi_speed = nonzero(table, XgmiSpeed).map(|giga| giga * 1e9);

    let states = table.array(XgmiStatus);
    for (link, state) in states.iter().enumerate() {
        // 2 is a virtual function's "cannot tell".
        if let Some(state @ (0 | 1)) = state {
            reading.xgmi_up.push((Link.at(link, states.len()), *state == 1));
        }
    }
    let kibibytes = Scale::Amount { step: 1024.0, most_per_second: 4e12, wraps_at: None };
    let is_unwired = |link: u16| !states.is_empty() && states.get(usize::from(link)).is_none_or(Option::is_none);
    for (field, direction) in [(XgmiRead, "read"), (XgmiWrite, "write")] {
        // Some chips give one figure for all links.
        let kind = (table.array(field).len() > 1).then_some(Link);
        for (part, count) in parts(table, field, direction, kind) {
            if count > 0 || !part.position.is_some_and(|link| is_unwired(link.index)) {
                reading.accumulators.push(Accumulator::new(Counted::XgmiBytes, part, count, kibibytes));
            }
        }
    }
}
