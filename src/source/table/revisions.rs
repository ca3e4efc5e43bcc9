//! Where each field lies in the tables of fixed layout, by the kernel's `kgd_pp_interface.h`.
//!
//! Fields that a revision never fills, or fills in a unit that cannot be known, are left out.

use super::{
    Field::*,
    Revision,
    layout::{Layout, PartitionBlocks, Slot, array, one},
};

pub struct Fixed {
    pub revision: Revision,
    pub size: usize,
    pub layout: Layout,
}

const fn plain(format: u8, content: u8, size: usize, slots: &'static [&'static [Slot]]) -> Fixed {
    Fixed { revision: Revision(format, content), size, layout: Layout { slots, partitions: None } }
}

const fn grouped(content: u8, size: usize, slots: &'static [&'static [Slot]], blocks: PartitionBlocks) -> Fixed {
    Fixed { revision: Revision(1, content), size, layout: Layout { slots, partitions: Some(blocks) } }
}

/// Fields move between revisions, so one that is not listed is never decoded as its neighbour.
pub const DEVICE: &[Fixed] = &[
    plain(1, 0, 80, &[V1_0]),
    plain(1, 1, 96, &[V1_1]),
    plain(1, 2, 104, &[V1_1, V1_2]),
    plain(1, 3, 120, &[V1_1, V1_2, V1_3]),
    plain(1, 4, 288, &[MI300_HEAD, V1_4]),
    plain(1, 5, 360, &[MI300_HEAD, V1_5]),
    grouped(6, 1664, &[MI300_HEAD, V1_6], PartitionBlocks { offset: 312, size: 168, slots: BLOCK_V1_6 }),
    grouped(7, 2208, &[MI300_HEAD, V1_7, &[one(PcieOtherEndRecoveries, 2200, 4)]], BLOCKS_V1_7),
    grouped(8, 3872, &[MI300_HEAD, V1_7, &[one(PcieOtherEndRecoveries, 3864, 4)]], BLOCKS_V1_8),
    plain(2, 0, 120, &[V2_0]),
    plain(2, 1, 120, &[V2_1]),
    plain(2, 2, 128, &[V2_1, V2_2]),
    plain(2, 3, 152, &[V2_1, V2_2]),
    plain(2, 4, 168, &[V2_1, V2_2, V2_4]),
    plain(3, 0, 264, &[V3_0]),
];

pub const PARTITION: &[Fixed] = &[plain(1, 0, 488, &[PARTITION_V1_0])];

const BLOCKS_V1_7: PartitionBlocks = PartitionBlocks { offset: 344, size: 232, slots: BLOCK_V1_6 };
const BLOCKS_V1_8: PartitionBlocks = PartitionBlocks { offset: 344, size: 440, slots: BLOCK_V1_8 };

#[rustfmt::skip]
const V1_0: &[Slot] = &[
    one(SystemClock, 8, 8), one(TemperatureEdge, 16, 2), one(TemperatureHotspot, 18, 2),
    one(TemperatureMemory, 20, 2), one(TemperatureVrGfx, 22, 2), one(TemperatureVrSoc, 24, 2),
    one(TemperatureVrMemory, 26, 2), one(GfxActivity, 28, 2), one(UmcActivity, 30, 2), one(VideoActivity, 32, 2),
    one(Power, 34, 2), one(AverageGfxClock, 40, 2), one(AverageSocClock, 42, 2), one(AverageMemoryClock, 44, 2),
    one(GfxClock, 54, 2), one(SocClock, 56, 2), one(MemoryClock, 58, 2), array(VideoClock, 60, 2, 2).every(4),
    array(DecoderClock, 62, 2, 2).every(4), one(ThrottleStatus, 68, 4), one(FanSpeed, 72, 2), one(PcieWidth, 74, 1),
    one(PcieSpeed, 75, 1),
];

#[rustfmt::skip]
const V1_1: &[Slot] = &[
    one(TemperatureEdge, 4, 2), one(TemperatureHotspot, 6, 2), one(TemperatureMemory, 8, 2),
    one(TemperatureVrGfx, 10, 2), one(TemperatureVrSoc, 12, 2), one(TemperatureVrMemory, 14, 2),
    one(GfxActivity, 16, 2), one(UmcActivity, 18, 2), one(VideoActivity, 20, 2), one(Power, 22, 2),
    one(Energy, 24, 8), one(SystemClock, 32, 8), one(AverageGfxClock, 40, 2), one(AverageSocClock, 42, 2),
    one(AverageMemoryClock, 44, 2), one(GfxClock, 54, 2), one(SocClock, 56, 2), one(MemoryClock, 58, 2),
    array(VideoClock, 60, 2, 2).every(4), array(DecoderClock, 62, 2, 2).every(4), one(ThrottleStatus, 68, 4),
    one(FanSpeed, 72, 2), one(PcieWidth, 74, 2), one(PcieSpeed, 76, 2), one(GfxActivityAcc, 80, 4),
    one(UmcActivityAcc, 84, 4), array(TemperatureHbm, 88, 2, 4),
];

#[rustfmt::skip]
const V1_2: &[Slot] = &[
    one(FirmwareClock, 96, 8),
];

#[rustfmt::skip]
const V1_3: &[Slot] = &[
    one(VoltageSoc, 104, 2), one(VoltageGfx, 106, 2), one(VoltageMemory, 108, 2),
    one(PortableThrottleStatus, 112, 8),
];

#[rustfmt::skip]
const MI300_HEAD: &[Slot] = &[
    one(TemperatureHotspot, 4, 2), one(TemperatureMemory, 6, 2), one(TemperatureVrSoc, 8, 2), one(Power, 10, 2),
    one(GfxActivity, 12, 2), one(UmcActivity, 14, 2),
];

/// The throttle status of 1.4 and 1.5 is hard-wired to 0.
#[rustfmt::skip]
const V1_4: &[Slot] = &[
    array(VcnBusy, 16, 2, 4), one(Energy, 24, 8), one(SystemClock, 32, 8), one(PcieWidth, 48, 2),
    one(PcieSpeed, 50, 2), one(XgmiWidth, 52, 2), one(XgmiSpeed, 54, 2), one(GfxActivityAcc, 56, 4),
    one(UmcActivityAcc, 60, 4), one(PcieRecoveries, 80, 8), one(PcieReplays, 88, 8),
    one(PcieReplayRollovers, 96, 8), array(XgmiRead, 104, 8, 8), array(XgmiWrite, 168, 8, 8),
    one(FirmwareClock, 232, 8), array(GfxClock, 240, 2, 8), array(SocClock, 256, 2, 4),
    array(VideoClock, 264, 2, 4), array(DecoderClock, 272, 2, 4), one(MemoryClock, 280, 2),
    one(PcieTrafficSum, 64, 8), one(PcieTraffic, 72, 8),
];

#[rustfmt::skip]
const V1_5: &[Slot] = &[
    array(VcnBusy, 16, 2, 4), array(JpegBusy, 24, 2, 32), one(Energy, 88, 8), one(SystemClock, 96, 8),
    one(PcieWidth, 112, 2), one(PcieSpeed, 114, 2), one(XgmiWidth, 116, 2), one(XgmiSpeed, 118, 2),
    one(GfxActivityAcc, 120, 4), one(UmcActivityAcc, 124, 4), one(PcieRecoveries, 144, 8), one(PcieReplays, 152, 8),
    one(PcieReplayRollovers, 160, 8), one(PcieNaksSent, 168, 4), one(PcieNaksReceived, 172, 4),
    array(XgmiRead, 176, 8, 8), array(XgmiWrite, 240, 8, 8), one(FirmwareClock, 304, 8), array(GfxClock, 312, 2, 8),
    array(SocClock, 328, 2, 4), array(VideoClock, 336, 2, 4), array(DecoderClock, 344, 2, 4),
    one(MemoryClock, 352, 2), one(PcieTrafficSum, 128, 8), one(PcieTraffic, 136, 8),
];

#[rustfmt::skip]
const V1_6: &[Slot] = &[
    one(Energy, 16, 8), one(SystemClock, 24, 8), one(Cycles, 32, 4), one(ProchotResidency, 36, 4),
    one(PowerResidency, 40, 4), one(SocketThermalResidency, 44, 4), one(VrThermalResidency, 48, 4),
    one(HbmThermalResidency, 52, 4), one(PcieWidth, 60, 2), one(PcieSpeed, 62, 2), one(XgmiWidth, 64, 2),
    one(XgmiSpeed, 66, 2), one(GfxActivityAcc, 68, 4), one(UmcActivityAcc, 72, 4), one(PcieRecoveries, 96, 8),
    one(PcieReplays, 104, 8), one(PcieReplayRollovers, 112, 8), one(PcieNaksSent, 120, 4),
    one(PcieNaksReceived, 124, 4), array(XgmiRead, 128, 8, 8), array(XgmiWrite, 192, 8, 8),
    one(FirmwareClock, 256, 8), array(GfxClock, 264, 2, 8), array(SocClock, 280, 2, 4),
    array(VideoClock, 288, 2, 4), array(DecoderClock, 296, 2, 4), one(MemoryClock, 304, 2),
    one(PartitionCount, 306, 2), one(PcieOtherEndRecoveries, 1656, 4), one(PcieTrafficSum, 80, 8),
    one(PcieTraffic, 88, 8),
];

#[rustfmt::skip]
const V1_7: &[Slot] = &[
    one(Energy, 24, 8), one(SystemClock, 32, 8), one(Cycles, 40, 4), one(ProchotResidency, 44, 4),
    one(PowerResidency, 48, 4), one(SocketThermalResidency, 52, 4), one(VrThermalResidency, 56, 4),
    one(HbmThermalResidency, 60, 4), one(PcieWidth, 68, 2), one(PcieSpeed, 70, 2), one(XgmiWidth, 72, 2),
    one(XgmiSpeed, 74, 2), one(GfxActivityAcc, 76, 4), one(UmcActivityAcc, 80, 4), one(PcieRecoveries, 104, 8),
    one(PcieReplays, 112, 8), one(PcieReplayRollovers, 120, 8), one(PcieNaksSent, 128, 4),
    one(PcieNaksReceived, 132, 4), array(XgmiRead, 136, 8, 8), array(XgmiWrite, 200, 8, 8),
    array(XgmiStatus, 264, 2, 8), one(FirmwareClock, 288, 8), array(GfxClock, 296, 2, 8),
    array(SocClock, 312, 2, 4), array(VideoClock, 320, 2, 4), array(DecoderClock, 328, 2, 4),
    one(MemoryClock, 336, 2), one(PartitionCount, 338, 2), one(MaxMemoryBandwidth, 16, 8),
    one(PcieTrafficSum, 88, 8), one(PcieTraffic, 96, 8),
];

#[rustfmt::skip]
const BLOCK_V1_6: &[Slot] = &[
    array(XccBusy, 0, 4, 8), array(JpegBusy, 32, 2, 32), array(VcnBusy, 96, 2, 4), array(XccBusyAcc, 104, 8, 8),
];

#[rustfmt::skip]
const BLOCK_V1_8: &[Slot] = &[
    array(XccBusy, 0, 4, 8), array(JpegBusy, 32, 2, 40), array(VcnBusy, 112, 2, 4), array(XccBusyAcc, 120, 8, 8),
    array(XccPowerResidency, 184, 8, 8), array(XccThermalResidency, 248, 8, 8),
];

#[rustfmt::skip]
const PARTITION_V1_0: &[Slot] = &[
    array(GfxClock, 4, 2, 8), array(XccBusy, 48, 4, 8), array(JpegBusy, 80, 2, 40), array(VcnBusy, 160, 2, 4),
    array(XccBusyAcc, 168, 8, 8), array(XccPowerResidency, 232, 8, 8), array(XccThermalResidency, 296, 8, 8),
];

/// The video activity of 2.x has no known scale.
#[rustfmt::skip]
const V2_0: &[Slot] = &[
    one(SystemClock, 8, 8), one(TemperatureEdge, 16, 2), one(TemperatureSoc, 18, 2),
    array(TemperatureCore, 20, 2, 8), array(TemperatureL3, 36, 2, 2), one(GfxActivity, 40, 2), one(Power, 44, 2),
    one(AverageGfxClock, 68, 2), one(AverageSocClock, 70, 2), one(AverageMemoryClock, 72, 2),
    one(AverageFabricClock, 74, 2), one(AverageVideoClock, 76, 2), one(GfxClock, 80, 2), one(SocClock, 82, 2),
    one(MemoryClock, 84, 2), one(FabricClock, 86, 2), one(VideoClock, 88, 2), one(DecoderClock, 90, 2),
    one(ThrottleStatus, 112, 4),
];

#[rustfmt::skip]
const V2_1: &[Slot] = &[
    one(TemperatureEdge, 4, 2), one(TemperatureSoc, 6, 2), array(TemperatureCore, 8, 2, 8),
    array(TemperatureL3, 24, 2, 2), one(GfxActivity, 28, 2), one(SystemClock, 32, 8), one(Power, 40, 2),
    one(AverageGfxClock, 64, 2), one(AverageSocClock, 66, 2), one(AverageMemoryClock, 68, 2),
    one(AverageFabricClock, 70, 2), one(AverageVideoClock, 72, 2), one(GfxClock, 76, 2), one(SocClock, 78, 2),
    one(MemoryClock, 80, 2), one(FabricClock, 82, 2), one(VideoClock, 84, 2), one(DecoderClock, 86, 2),
    one(ThrottleStatus, 108, 4),
];

#[rustfmt::skip]
const V2_2: &[Slot] = &[
    one(PortableThrottleStatus, 120, 8),
];

#[rustfmt::skip]
const V2_4: &[Slot] = &[
    one(VoltageCpu, 152, 2), one(VoltageSoc, 154, 2), one(VoltageGfx, 156, 2),
];

#[rustfmt::skip]
const V3_0: &[Slot] = &[
    one(TemperatureEdge, 4, 2), one(TemperatureSoc, 6, 2), array(TemperatureCore, 8, 2, 16),
    one(TemperatureSkin, 40, 2), one(GfxActivity, 42, 2), one(VideoActivity, 44, 2), one(SystemClock, 104, 8),
    one(Power, 112, 4), one(AverageGfxClock, 174, 2), one(AverageSocClock, 176, 2), one(AverageFabricClock, 182, 2),
    one(AverageVideoClock, 184, 2), one(AverageMemoryClock, 186, 2), array(NpuBusy, 46, 2, 8),
    one(NpuPower, 116, 2), one(GfxPower, 124, 4), array(ThrottleTicks, 228, 4, 7),
    one(MemoryReads, 94, 2), one(MemoryWrites, 96, 2),
];
