//! The self-describing table format: a count, then packed entries that each state their id, type and length.

use super::{Field, Table, number};

/// The kernel's `amdgpu_metrics_attr_id`.
#[rustfmt::skip]
const IDS: &[(u64, Field)] = {
    use Field::*;
    &[
        (0, TemperatureHotspot), (1, TemperatureMemory), (2, TemperatureVrSoc), (3, Power), (4, GfxActivity),
        (5, UmcActivity), (7, Energy), (8, SystemClock), (9, Cycles), (10, ProchotResidency), (11, PowerResidency),
        (12, SocketThermalResidency), (13, VrThermalResidency), (14, HbmThermalResidency), (16, PcieWidth),
        (17, PcieSpeed), (18, XgmiWidth), (19, XgmiSpeed), (20, GfxActivityAcc), (21, UmcActivityAcc),
        (24, PcieRecoveries), (25, PcieReplays), (26, PcieReplayRollovers), (27, PcieNaksSent), (28, PcieNaksReceived),
        (29, XgmiRead), (30, XgmiWrite), (31, XgmiStatus), (32, FirmwareClock), (33, GfxClock), (34, SocClock),
        (35, VideoClock), (36, DecoderClock), (37, MemoryClock), (39, PcieOtherEndRecoveries), (40, XccBusy),
        (41, JpegBusy), (42, VcnBusy), (43, XccBusyAcc), (44, XccPowerResidency), (45, XccThermalResidency),
        (48, TemperatureHbm), (49, TemperatureMid), (50, TemperatureAid), (51, TemperatureXcd),
        (6, MaxMemoryBandwidth), (22, PcieTrafficSum), (23, PcieTraffic),
    ]
};

pub fn decode(bytes: &[u8], table: &mut Table) -> Result<(), &'static str> {
    const CUT_SHORT: &str = "the table's entries run past its end";
    let (count, mut rest) = bytes.get(4..).and_then(<[u8]>::split_first_chunk).ok_or(CUT_SHORT)?;
    for _ in 0..u32::from_ne_bytes(*count) {
        let (descriptor, after) = rest.split_first_chunk().ok_or(CUT_SHORT)?;
        let descriptor = u64::from_ne_bytes(*descriptor);
        let length = descriptor as usize & 0x3ff;
        let id = descriptor >> 10 & 0x3ff;
        let kind = descriptor >> 20 & 0xf;
        if kind > 7 {
            break; // Its width is unknown, and with it the start of the next entry.
        }
        let width = 1 << (kind / 2);
        let signed = kind % 2 == 1;
        let values;
        (values, rest) = after.split_at_checked(width * length).ok_or(CUT_SHORT)?;
        if let Some(&(_, field)) = IDS.iter().find(|&&(known, _)| known == id) {
            // None of our fields can be negative.
            let value = |bytes| number(bytes, width).filter(|value| !signed || value >> (8 * width - 1) == 0);
            table.set(field, width, values.chunks(width).map(value));
        }
    }
    Ok(())
}
