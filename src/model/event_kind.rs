//! The kinds of event, one row each. The metrics, the reference and the kernel log's patterns all follow from the rows.

use serde::{Deserialize, Serialize};
use strum::{IntoStaticStr, VariantArray};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, IntoStaticStr, VariantArray)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum EventKind {
    PageFault,
    IllegalCommand,
    ShaderError,
    RingTimeout,
    QueueReset,
    Hang,
    DisplayHang,
    PreemptionFailed,
    FirmwareTimeout,
    Unresponsive,
    GpuReset,
    ResetFailed,
    RecoveryDisabled,
    InitFailed,
    DriverLost,
    DeviceLost,
    NodeDown,
    FatalInterrupt,
    EccUncorrectable,
    EccDeferred,
    EccCorrectable,
    PoisonConsumed,
    PageRetired,
    BadPageWarning,
    BadPageLimit,
    PcieError,
    ThermalThrottle,
    ThermalShutdown,
    NicDown,
    NicFlapping,
    NicSlow,
}

/// Who is at fault.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Cause {
    Application,
    Hardware,
    Operator,
    /// The driver, the firmware, or the aftermath of another event.
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum EventLevel {
    Info,
    Warning,
    Error,
}

pub struct KindRow {
    /// Unless the evidence says otherwise.
    pub cause: Cause,
    pub level: EventLevel,
    /// A report that follows the last within this many seconds is of the same happening.
    pub repeats_within: f64,
    pub meaning: &'static str,
    pub advice: &'static str,
    /// How the kernel's message starts, once its prefixes are off. `*` stands for any text.
    pub wordings: &'static [&'static str],
}

impl EventKind {
    /// These end a job, so each workload's counts of them start at 0.
    pub const ENDING_JOBS: [Self; 6] = [
        Self::PageFault,
        Self::RingTimeout,
        Self::QueueReset,
        Self::GpuReset,
        Self::EccUncorrectable,
        Self::PoisonConsumed,
    ];

    /// Even if one program has caused it.
    pub fn harms_all_owners(self) -> bool {
        self == Self::GpuReset
    }

    /// False for what only the site's operators need to know, since it has cost the workload nothing.
    pub fn concerns_owner(self) -> bool {
        use EventKind::*;
        !matches!(self, EccCorrectable | EccDeferred | PageRetired | BadPageWarning)
    }

    /// After these the GPU cannot work or be read, so the time that follows says nothing of a job.
    pub fn stops_gpu(self) -> bool {
        use EventKind::*;
        matches!(self, Unresponsive | ResetFailed | RecoveryDisabled | DriverLost | DeviceLost | FatalInterrupt)
    }

    /// The driver answers these with a reset of its own, unless it is set not to.
    pub fn may_cause_reset(self) -> bool {
        use EventKind::*;
        let is_hang =
            matches!(self, RingTimeout | QueueReset | Hang | PreemptionFailed | FirmwareTimeout | IllegalCommand);
        is_hang || matches!(self, FatalInterrupt | EccUncorrectable | PoisonConsumed | BadPageLimit)
    }

    pub fn named(name: &str) -> Option<Self> {
        <Self as strum::VariantArray>::VARIANTS.iter().copied().find(|kind| kind.name() == name)
    }

    pub fn name(self) -> &'static str {
        self.into()
    }

    #[rustfmt::skip]
    pub const fn row(self) -> KindRow {
        use {Cause::*, EventLevel::*};
        match self {
            Self::PageFault => KindRow { cause: Application, level: Warning, repeats_within: 5.0,
                meaning: "A program used GPU memory that it does not have, as in a segmentation fault.",
                advice: "Debug the program. Suspect the GPU only if many programs fail on this one alone.",
                wordings: &["[*] page fault (", "[*] retry page fault (", "[*] no-retry page fault (", "GPU fault detected:"] },
            Self::IllegalCommand => KindRow { cause: Application, level: Warning, repeats_within: 5.0,
                meaning: "A program sent the GPU a command that is not allowed.",
                advice: "Update the program, or the ROCm or Mesa that it uses.",
                wordings: &["Illegal * in command stream", "Illegal * in SDMA command stream"] },
            Self::ShaderError => KindRow { cause: Application, level: Warning, repeats_within: 5.0,
                meaning: "A GPU kernel hit a bad instruction or access, or a compute unit had an error.",
                advice: "Debug the program. If the cause is the hardware and it returns, have the GPU tested.",
                wordings: &["sq_intr: error"] },
            Self::RingTimeout => KindRow { cause: Application, level: Warning, repeats_within: 5.0,
                meaning: "Graphics, video or copy work did not finish in time.",
                advice: "Update the program and Mesa. If many programs hang, remove any overclock and check the power supply.",
                wordings: &["ring * timeout, signaled", "ring * timeout, but soft recovered", "IB test failed on comp",
                    "IB test failed on sdma", "IB test failed on vc", "IB test failed on uvd", "IB test failed on jpeg",
                    "IB test failed on page", "IB test failed on gfx_0.1", "IB test failed on gfx_1", "IB test failed on gfx_low",
                    "IB test failed on gfx_high"] },
            Self::QueueReset => KindRow { cause: Application, level: Warning, repeats_within: 1.0,
                meaning: "The driver reset one program's queue. Other programs were not harmed.",
                advice: "Look for an endless loop or a page fault in that program.",
                wordings: &["Ring * reset succeeded", "queue id * is reset", "Queues reset on process"] },
            Self::Hang => KindRow { cause: Unknown, level: Warning, repeats_within: 5.0,
                meaning: "The GPU hung, and the driver reset a queue or the whole GPU. The kernel log would say which.",
                advice: "See dmesg for the program.",
                wordings: &["GFX Watchdog Timeout"] },
            Self::DisplayHang => KindRow { cause: Unknown, level: Warning, repeats_within: 60.0,
                meaning: "The display stopped taking new pictures. Programs on the GPU go on.",
                advice: "Update the kernel and the firmware. Until then, suspending or replugging the display may free it.",
                wordings: &["flip_done timed out", "[CRTC:*] flip_done timed out", "[CRTC:*] commit wait timed out"] },
            Self::PreemptionFailed => KindRow { cause: Unknown, level: Warning, repeats_within: 30.0,
                meaning: "The GPU did not give up a compute queue when asked. A reset usually follows.",
                advice: "Look for a runaway GPU kernel. If it happens with many programs, update the driver and firmware.",
                wordings: &["qcm fence wait loop timeout", "The cp might be in an unrecoverable state", "Queue preemption failed",
                    "XCC *: Queue preemption failed", "cp queue preemption time out", "cp queue pipe * preemption failed",
                    "failed to remove hardware queue from MES", "MES might be in unrecoverable",
                    "HIQ MQD's * Queue preemption time out"] },
            Self::FirmwareTimeout => KindRow { cause: Unknown, level: Error, repeats_within: 120.0,
                meaning: "The GPU's firmware did not answer the driver.",
                advice: "Reboot if the GPU does not recover. If it returns, update the driver and firmware.",
                wordings: &["MES failed to respon", "MES(*) failed to respon", "SMU: I'm not done", "SMU: No response",
                    "SMU is in hanged state", "SMU: response:0xFFFFFFFF", "Failed to send message *, response 0x0",
                    "psp gfx command * failed and response status is (0x0)",
                    "psp command (*) failed and response status is (0x0)", "failed send message: * response 0xffffffc2",
                    "No response from smu"] },
            Self::Unresponsive => KindRow { cause: Unknown, level: Error, repeats_within: 60.0,
                meaning: "The GPU stopped answering, and no other fault says why.",
                advice: "See dmesg, reset the GPU or reboot, and run its jobs again.",
                wordings: &[] },
            Self::GpuReset => KindRow { cause: Unknown, level: Error, repeats_within: 0.0,
                meaning: "The whole GPU was reset, which ends every job on it. The GPUs of an XGMI hive are reset together.",
                advice: "The event before it is usually the cause. Run the jobs again.",
                wordings: &["GPU reset begin!", "GPU reset(*) succeeded"] },
            Self::ResetFailed => KindRow { cause: Hardware, level: Error, repeats_within: 60.0,
                meaning: "A reset did not bring the GPU back.",
                advice: "Reboot the node. If that does not help, cycle its power.",
                wordings: &["GPU reset(*) failed", "GPU reset end with ret =", "ASIC reset failed", "GPU Recovery Failed",
                    "VF is in an unrecoverable state", "PCIe error recovery failed", "GPU jobs stop begin!"] },
            Self::RecoveryDisabled => KindRow { cause: Unknown, level: Error, repeats_within: 120.0,
                meaning: "The GPU hung, and the driver is set not to reset it.",
                advice: "Reboot the node. The module parameter amdgpu.gpu_recovery=1 turns resets on.",
                wordings: &["GPU recovery disabled."] },
            Self::InitFailed => KindRow { cause: Hardware, level: Error, repeats_within: 60.0,
                meaning: "The driver could not start the GPU, or wake it.",
                advice: "The lines before it in dmesg say why. Check the firmware files and Above 4G Decoding, then cycle the power.",
                wordings: &["Fatal error during GPU init", "amdgpu_device_ip_resume failed", "probe of * failed",
                    "probe with driver amdgpu failed", "xgmi reset on init: *reset failed", "IB test failed on gfx",
                    "late_init of IP block * failed", "resume of IP block * failed", "asic atom init failed", "reinit gpus failure",
                    "device 1002:* NOT added due to errors"] },
            Self::DriverLost => KindRow { cause: Unknown, level: Error, repeats_within: 0.0,
                meaning: "The driver let go of the GPU, which is still on the bus.",
                advice: "Unless you are reloading amdgpu, see dmesg and reboot.",
                wordings: &[] },
            Self::DeviceLost => KindRow { cause: Hardware, level: Error, repeats_within: 600.0,
                meaning: "The GPU fell off the PCIe bus, or could not be woken.",
                advice: "Cycle the node's power. If it returns, check the GPU's seating and power cables.",
                wordings: &["device lost from bus!", "pci_channel_io_perm_failure", "not ready *ms after *; giving up",
                    "Unable to change power state from *, device inaccessible", "can't change power state from * (config space inaccessible)"] },
            Self::NodeDown => KindRow { cause: Unknown, level: Error, repeats_within: 0.0,
                meaning: "The node went down under a job, without a clean shutdown. It is told at the next start.",
                advice: "See the last boot's kernel log and the BMC's log.",
                wordings: &[] },
            Self::FatalInterrupt => KindRow { cause: Hardware, level: Error, repeats_within: 10.0,
                meaning: "A fatal hardware error stopped a GPU or its whole hive. The GPU that reports it may be sound.",
                advice: "An ecc_uncorrectable event names the GPU at fault. Reboot if no reset follows.",
                wordings: &["uncorrectable hardware error(ERREVENT_ATHUB", "Uncorrectable hardware error(ERREVENT_ATHUB"] },
            Self::EccUncorrectable => KindRow { cause: Hardware, level: Error, repeats_within: 5.0,
                meaning: "The GPU had an error that it could not correct, so results may be wrong.",
                advice: "Run its jobs again, and reset the GPU. If it returns, give AMD's support the AFID.",
                wordings: &["uncorrectable hardware errors detected in", "new uncorrectable hardware errors detected in",
                    "Uncorrectable error detected in UMC"] },
            Self::EccDeferred => KindRow { cause: Hardware, level: Warning, repeats_within: 5.0,
                meaning: "Bad memory was found before anything used it.",
                advice: "Nothing for now: the driver retires the page.",
                wordings: &["deferred hardware errors detected in", "new deferred hardware errors detected in",
                    "Poison is created", "RAS poison is created"] },
            Self::EccCorrectable => KindRow { cause: Hardware, level: Info, repeats_within: 60.0,
                meaning: "The GPU corrected an error. In the block xgmi_wafl it is a link's, and not the memory's.",
                advice: "Nothing, unless there are thousands.",
                wordings: &["correctable hardware errors detected in", "new correctable hardware errors detected in"] },
            Self::PoisonConsumed => KindRow { cause: Hardware, level: Error, repeats_within: 10.0,
                meaning: "A program read data that was known to be bad, and was killed. The bad memory may be a peer's.",
                advice: "Run the job again. It is not at fault.",
                wordings: &["poison is consumed", "* RAS poison consumption is issued", "RAS poison consumption, "] },
            Self::PageRetired => KindRow { cause: Hardware, level: Warning, repeats_within: 0.0,
                meaning: "The driver took more bad memory pages out of use.",
                advice: "Nothing, unless the number keeps growing.",
                wordings: &[] },
            Self::BadPageWarning => KindRow { cause: Hardware, level: Warning, repeats_within: 600.0,
                meaning: "The GPU has nine tenths of the bad pages that the driver allows.",
                advice: "Plan to replace the GPU.",
                wordings: &["RAS records:* exceeds 90% of threshold"] },
            Self::BadPageLimit => KindRow { cause: Hardware, level: Error, repeats_within: 600.0,
                meaning: "The GPU has reached the driver's limit of bad pages. By default it keeps running.",
                advice: "Replace the GPU.",
                wordings: &["Saved bad pages* reaches threshold", "RAS records:* exceed threshold",
                    "Exceeding the bad_page_threshold parameter"] },
            Self::PcieError => KindRow { cause: Hardware, level: Warning, repeats_within: 60.0,
                meaning: "The PCIe link had an error.",
                advice: "A few corrected ones are harmless. Otherwise reseat the GPU and its riser.",
                wordings: &["PCIe Bus Error: severity=", "aer_status:", "PCI error: detected callback"] },
            Self::ThermalThrottle => KindRow { cause: Hardware, level: Warning, repeats_within: 150.0,
                meaning: "The GPU slowed down because it is hot.",
                advice: "Check its cooling.",
                wordings: &["WARN: GPU thermal throttling temperature reached", "WARN: GPU is throttled"] },
            Self::ThermalShutdown => KindRow { cause: Hardware, level: Error, repeats_within: 60.0,
                meaning: "The GPU overheated, and the kernel powered the node off.",
                advice: "Mend its cooling before you run anything on it.",
                wordings: &["ERROR: System is going to shutdown due to GPU", "ERROR: GPU over temperature range(SW CTF)",
                    "ERROR: GPU HW Critical Temperature Fault"] },
            Self::NicDown => KindRow { cause: Hardware, level: Warning, repeats_within: 0.0,
                meaning: "A port of an RDMA card has gone down, or the card has disappeared.",
                advice: "Check its cable, its transceiver and the switch's port.",
                wordings: &[] },
            Self::NicFlapping => KindRow { cause: Hardware, level: Warning, repeats_within: 0.0,
                meaning: "A port of an RDMA card keeps going down.",
                advice: "Clean or replace its cable or transceiver.",
                wordings: &[] },
            Self::NicSlow => KindRow { cause: Hardware, level: Warning, repeats_within: 0.0,
                meaning: "A port of an RDMA card runs below its siblings' rate, or the card lacks PCIe lanes.",
                advice: "Check its cable and the speed that the switch's port is set to, or reseat the card.",
                wordings: &[] },
        }
    }
}
