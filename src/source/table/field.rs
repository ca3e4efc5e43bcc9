//! The table fields that the exporter uses. Their units depend on the revision and the chip.

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumCount, strum::VariantArray)]
pub enum Field {
    TemperatureEdge,
    TemperatureHotspot,
    TemperatureMemory,
    TemperatureVrGfx,
    TemperatureVrSoc,
    TemperatureVrMemory,
    TemperatureHbm,
    TemperatureMid,
    TemperatureAid,
    TemperatureXcd,
    TemperatureSoc,
    TemperatureCore,
    TemperatureL3,
    TemperatureSkin,
    GfxActivity,
    UmcActivity,
    VideoActivity,
    GfxActivityAcc,
    UmcActivityAcc,
    XccBusy,
    XccBusyAcc,
    VcnBusy,
    JpegBusy,
    Power,
    Energy,
    VoltageGfx,
    VoltageSoc,
    VoltageMemory,
    VoltageCpu,
    GfxClock,
    SocClock,
    MemoryClock,
    FabricClock,
    VideoClock,
    DecoderClock,
    AverageGfxClock,
    AverageSocClock,
    AverageMemoryClock,
    AverageFabricClock,
    AverageVideoClock,
    MaxMemoryBandwidth,
    FanSpeed,
    ThrottleStatus,
    PortableThrottleStatus,
    ProchotResidency,
    PowerResidency,
    SocketThermalResidency,
    VrThermalResidency,
    HbmThermalResidency,
    XccPowerResidency,
    XccThermalResidency,
    PcieWidth,
    PcieSpeed,
    PcieTraffic,
    PcieTrafficSum,
    PcieRecoveries,
    PcieOtherEndRecoveries,
    PcieReplays,
    PcieReplayRollovers,
    PcieNaksSent,
    PcieNaksReceived,
    XgmiWidth,
    XgmiSpeed,
    XgmiRead,
    XgmiWrite,
    XgmiStatus,
    SystemClock,
    FirmwareClock,
    Cycles,
    PartitionCount,
}

impl Field {
    /// Whether a partition's table holds just that partition's share of the array.
    pub fn is_per_partition(self) -> bool {
        use Field::*;
        matches!(self, GfxClock | XccBusy | XccBusyAcc | XccPowerResidency | XccThermalResidency | VcnBusy | JpegBusy)
    }

    pub fn is_video(self) -> bool {
        matches!(self, Self::VcnBusy | Self::JpegBusy)
    }
}
