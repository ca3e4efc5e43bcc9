//! `amdsmi_gpu_metrics_t` in each release of the library. It changes even within one SONAME.

use super::protocol::Release;
use crate::source::table::{
    Field::*,
    Revision, Table,
    layout::{Layout, PartitionBlocks, Slot, array, one},
};

pub struct Known {
    major: u32,
    minors: &'static [u32],
    pub size: usize,
    layout: Layout,
}

/// A release that is not listed is not used.
const RELEASES: &[Known] = &[
    Known { major: 24, minors: &[5, 6], size: 424, layout: Layout { slots: &[HEAD, BODY_24], partitions: None } },
    Known {
        major: 24,
        minors: &[7],
        size: 1832,
        layout: Layout {
            slots: &[HEAD, BODY_24, RESIDENCIES_24, &[one(PcieOtherEndRecoveries, 1824, 4)]],
            partitions: Some(PartitionBlocks { offset: 480, size: 168, slots: BLOCK_24 }),
        },
    },
    Known {
        major: 25,
        minors: &[0, 1, 2, 3, 4, 5],
        size: 2368,
        layout: Layout {
            slots: &[
                HEAD,
                BODY_24,
                RESIDENCIES_24,
                &[one(PcieOtherEndRecoveries, 2336, 4), array(XgmiStatus, 2352, 2, 8)],
            ],
            partitions: Some(PartitionBlocks { offset: 480, size: 232, slots: BLOCK_24 }),
        },
    },
    Known {
        major: 26,
        minors: &[0, 1, 2],
        size: 4544,
        layout: Layout {
            slots: &[
                HEAD,
                BODY_24,
                RESIDENCIES_24,
                &[one(PcieOtherEndRecoveries, 4512, 4), array(XgmiStatus, 4528, 2, 8)],
            ],
            partitions: Some(PartitionBlocks { offset: 480, size: 504, slots: BLOCK_26 }),
        },
    },
    Known {
        major: 26,
        minors: &[4, 5],
        size: 4720,
        layout: Layout {
            slots: &[
                HEAD,
                BODY_24,
                RESIDENCIES_24,
                &[one(PcieOtherEndRecoveries, 4640, 4), array(XgmiStatus, 4656, 2, 8)],
            ],
            partitions: Some(PartitionBlocks { offset: 480, size: 520, slots: BLOCK_26 }),
        },
    },
    Known {
        major: 27,
        minors: &[1],
        size: 4736,
        layout: Layout {
            slots: &[HEAD, BODY_27],
            partitions: Some(PartitionBlocks { offset: 496, size: 520, slots: BLOCK_26 }),
        },
    },
];

#[rustfmt::skip]
const HEAD: &[Slot] = &[
    one(TemperatureEdge, 4, 2), one(TemperatureHotspot, 6, 2), one(TemperatureMemory, 8, 2),
    one(TemperatureVrGfx, 10, 2), one(TemperatureVrSoc, 12, 2), one(TemperatureVrMemory, 14, 2),
    one(GfxActivity, 16, 2), one(UmcActivity, 18, 2), one(VideoActivity, 20, 2), one(Energy, 24, 8),
    one(SystemClock, 32, 8), one(AverageGfxClock, 40, 2), one(AverageSocClock, 42, 2), one(AverageMemoryClock, 44, 2),
    one(MemoryClock, 58, 2), one(ThrottleStatus, 68, 4), one(FanSpeed, 72, 2), one(PcieWidth, 74, 2),
    one(PcieSpeed, 76, 2),
];

/// From tables before 1.4, the library puts these here and not in their later places.
#[rustfmt::skip]
const BEFORE_1_4: Layout = Layout { partitions: None, slots: &[&[
    one(Power, 22, 2), one(GfxClock, 54, 2), one(SocClock, 56, 2), array(VideoClock, 60, 2, 2).every(4),
    array(DecoderClock, 62, 2, 2).every(4),
]] };

#[rustfmt::skip]
const BODY_24: &[Slot] = &[
    one(GfxActivityAcc, 80, 4), one(UmcActivityAcc, 84, 4), array(TemperatureHbm, 88, 2, 4), one(VoltageSoc, 104, 2),
    one(VoltageGfx, 106, 2), one(VoltageMemory, 108, 2), one(PortableThrottleStatus, 112, 8), one(Power, 120, 2),
    array(VcnBusy, 122, 2, 4), one(XgmiWidth, 136, 2), one(XgmiSpeed, 138, 2), one(PcieRecoveries, 160, 8),
    one(PcieReplays, 168, 8), one(PcieReplayRollovers, 176, 8), array(XgmiRead, 184, 8, 8), array(XgmiWrite, 248, 8, 8),
    array(GfxClock, 312, 2, 8), array(SocClock, 328, 2, 4), array(VideoClock, 336, 2, 4), array(DecoderClock, 344, 2, 4),
    array(JpegBusy, 352, 2, 32), one(PcieNaksSent, 416, 4), one(PcieNaksReceived, 420, 4),
];

#[rustfmt::skip]
const RESIDENCIES_24: &[Slot] = &[
    one(Cycles, 424, 8), one(ProchotResidency, 432, 8), one(PowerResidency, 440, 8), one(SocketThermalResidency, 448, 8),
    one(VrThermalResidency, 456, 8), one(HbmThermalResidency, 464, 8), one(PartitionCount, 472, 2),
];

#[rustfmt::skip]
const BODY_27: &[Slot] = &[
    one(GfxActivityAcc, 80, 8), one(UmcActivityAcc, 88, 8), array(TemperatureHbm, 96, 2, 4), one(VoltageSoc, 112, 2),
    one(VoltageGfx, 114, 2), one(VoltageMemory, 116, 2), one(PortableThrottleStatus, 120, 8), one(Power, 128, 2),
    array(VcnBusy, 130, 2, 4), one(XgmiWidth, 144, 2), one(XgmiSpeed, 146, 2), one(PcieRecoveries, 168, 8),
    one(PcieReplays, 176, 8), one(PcieReplayRollovers, 184, 8), array(XgmiRead, 192, 8, 8), array(XgmiWrite, 256, 8, 8),
    array(GfxClock, 320, 2, 8), array(SocClock, 336, 2, 4), array(VideoClock, 344, 2, 4), array(DecoderClock, 352, 2, 4),
    array(JpegBusy, 360, 2, 32), one(PcieNaksSent, 424, 8), one(PcieNaksReceived, 432, 8), one(Cycles, 440, 8),
    one(ProchotResidency, 448, 8), one(PowerResidency, 456, 8), one(SocketThermalResidency, 464, 8),
    one(VrThermalResidency, 472, 8), one(HbmThermalResidency, 480, 8), one(PartitionCount, 488, 2),
    one(PcieOtherEndRecoveries, 4656, 8), array(XgmiStatus, 4672, 2, 8),
];

const BLOCK_24: &[Slot] =
    &[array(XccBusy, 0, 4, 8), array(JpegBusy, 32, 2, 32), array(VcnBusy, 96, 2, 4), array(XccBusyAcc, 104, 8, 8)];

#[rustfmt::skip]
const BLOCK_26: &[Slot] = &[
    array(XccBusy, 0, 4, 8), array(JpegBusy, 32, 2, 40), array(VcnBusy, 112, 2, 4), array(XccBusyAcc, 120, 8, 8),
    array(XccPowerResidency, 248, 8, 8), array(XccThermalResidency, 312, 8, 8),
];

pub fn known(release: Release) -> Option<&'static Known> {
    RELEASES.iter().find(|known| known.major == release.major && known.minors.contains(&release.minor))
}

impl Known {
    /// Replaces the values of the driver's table with the library's, wherever the library's struct has room for them.
    ///
    /// The library makes up zeros for fields that the driver's revision lacks, and widens sentinels, so only the
    /// driver's fields are taken, at the driver's widths.
    pub fn overlay(&self, bytes: &[u8], own: &mut Table) {
        let width = |slot: &Slot| own.width(slot.field).filter(|_| is_faithful(slot, own.revision));
        let mut theirs = Table::new(own.revision);
        self.layout.decode(bytes, &mut theirs, width);
        if own.revision < Revision(1, 4) {
            BEFORE_1_4.decode(bytes, &mut theirs, width);
        }
        for field in theirs.fields() {
            let length = own.array(field).len();
            if length <= 1 || theirs.array(field).len() == length {
                own.copy(field, &theirs);
            }
        }
    }
}

fn is_faithful(slot: &Slot, revision: Revision) -> bool {
    match slot.field {
        PcieOtherEndRecoveries => revision != Revision(1, 8), // Comes out as 0.
        TemperatureHbm => revision < Revision(1, 4),
        // 1.9 may count these in 64 bits.
        GfxActivityAcc | UmcActivityAcc | PcieNaksSent | PcieNaksReceived => {
            revision < Revision(1, 9) || slot.width == 8
        }
        _ => true,
    }
}
