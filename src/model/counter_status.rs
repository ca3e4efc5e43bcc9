//! Whether a GPU's hardware counters are being counted, and if not, why.

use serde::{Deserialize, Serialize};
use strum::{IntoStaticStr, VariantArray};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, VariantArray, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum CounterStatus {
    Ok,
    Starting,
    Paused,
    Asleep,
    OtherGpuAsleep,
    GpuDown,
    Resetting,
    NoSdk,
    NoAccess,
    NoCapability,
    NoAgent,
    Unsupported,
    OldFirmware,
    DriverLacksLock,
    LockRefused,
    PerformanceLevel,
    Saturated,
    BadWindow,
    DoesNotFit,
    UnknownCounter,
    TooManySeries,
    Failed,
    Stopped,
    Stalled,
}

impl CounterStatus {
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// False if counting is only held off.
    pub fn is_fault(self) -> bool {
        !matches!(
            self,
            Self::Ok | Self::Starting | Self::Paused | Self::Asleep | Self::OtherGpuAsleep | Self::Resetting
        )
    }

    /// With the remedy, for the log and the reference.
    pub fn meaning(self) -> &'static str {
        match self {
            Self::Ok => "nothing keeps the chosen counters that the GPU has from being counted in their turn",
            Self::Starting => "no cycle has ended since the start or the last pause",
            Self::Paused => "the pause marker exists",
            Self::Asleep => "the GPU is asleep, and is not woken",
            Self::OtherGpuAsleep => "another GPU is asleep, and loading the SDK would wake it",
            Self::GpuDown => "the GPU did not answer the last poll",
            Self::Resetting => "the driver refuses /dev/kfd, as it does while any GPU is in a reset",
            Self::NoSdk => "no usable rocprofiler-sdk was found; install ROCm 6.4 or later, or set --counters.library",
            Self::NoAccess => "/dev/kfd cannot be opened; pass the device in, or join its group",
            Self::NoCapability => "the process lacks CAP_PERFMON, without which counters read zero; grant it",
            Self::NoAgent => "the SDK does not see this GPU; its KFD node and render node must be accessible",
            Self::Unsupported => "the SDK has none of the chosen counters for this GPU",
            Self::OldFirmware => "counting can reset an MI300 whose CP firmware is older than 186; update the firmware",
            Self::DriverLacksLock => {
                "the driver has no profiler lock that this SDK can take, so counters would read zero; use the driver \
                 and SDK of one ROCm release"
            }
            Self::LockRefused => {
                "the GPU's profiler lock was not obtained; another profiler holds it, or CAP_PERFMON is only that of \
                 a user namespace"
            }
            Self::PerformanceLevel => {
                "most of a Radeon's counters read zero unless power_dpm_force_performance_level is profile_standard, \
                 so those are left out"
            }
            Self::Saturated => {
                "a 32-bit counter filled up, so its window was discarded; set --counters.window below 20ms"
            }
            Self::BadWindow => "a window lacked records or had impossible values, and was discarded",
            Self::DoesNotFit => {
                "the SDK refuses a chosen counter, or the inputs of a ratio together; the rest is counted"
            }
            Self::UnknownCounter => "--counters names a counter that no GPU has; the others are counted",
            Self::TooManySeries => "the selection is past --counters.max-series, so nothing is counted",
            Self::Failed => "the SDK hung, crashed or gave an error; it is tried again",
            Self::Stopped => "the SDK failed three times; restart the exporter to try again",
            Self::Stalled => "the thread that counts is stuck in a read of the driver's files",
        }
    }
}
