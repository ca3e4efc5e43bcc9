//! From a hardware error's registers to its AFID, the number by which AMD's support knows it.

use serde::{Deserialize, Serialize};

use super::EventKind;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum ErrorSeverity {
    Corrected,
    Uncorrected,
    Fatal,
}

/// One error, as a CPER section or the kernel log gives it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum HardwareError {
    Bank { status: u64, ipid: u64 },
    BadPageLimit,
}

/// A CPER record, or one logged error. It is part of the state file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ErrorRecord {
    pub unix_seconds: f64,
    pub severity: ErrorSeverity,
    pub errors: Vec<(EventKind, u8)>,
}

const POISON: u64 = 1 << 43;
const DEFERRED: u64 = 1 << 44;
const TASK_CORRUPT: u64 = 1 << 55;
const CONTEXT_CORRUPT: u64 = 1 << 57;
const UNCORRECTED: u64 = 1 << 61;
const UNDECODABLE: u8 = 33;

impl HardwareError {
    /// `None` for bits that contradict each other.
    pub fn severity(self) -> Option<ErrorSeverity> {
        let Self::Bank { status, .. } = self else { return Some(ErrorSeverity::Fatal) };
        let has = |bits| status & bits == bits;
        match () {
            () if has(POISON) => Some(ErrorSeverity::Uncorrected),
            () if has(CONTEXT_CORRUPT) || has(UNCORRECTED | TASK_CORRUPT) => Some(ErrorSeverity::Fatal),
            () if has(UNCORRECTED) => Some(ErrorSeverity::Uncorrected),
            () if has(TASK_CORRUPT) => None,
            () if has(DEFERRED) => Some(ErrorSeverity::Uncorrected),
            () => Some(ErrorSeverity::Corrected),
        }
    }

    /// A GPU whose bank is poisoned may only have read a peer's bad memory, so it is not blamed for the error.
    pub fn kind(self) -> EventKind {
        match (self, self.severity()) {
            (Self::BadPageLimit, _) => EventKind::BadPageLimit,
            (Self::Bank { status, .. }, _) if status & POISON != 0 => EventKind::PoisonConsumed,
            (_, Some(ErrorSeverity::Corrected) | None) => EventKind::EccCorrectable,
            (Self::Bank { status, .. }, Some(ErrorSeverity::Uncorrected)) if status & UNCORRECTED == 0 => {
                EventKind::EccDeferred
            }
            _ => EventKind::EccUncorrectable,
        }
    }

    pub fn afid(self) -> u8 {
        let Self::Bank { status, ipid } = self else { return 19 };
        let Some(severity) = self.severity() else { return UNDECODABLE };
        // By the hardware's id, its bank's type and the error's code: corrected, uncorrected and fatal.
        let afids = match (ipid >> 32 & 0xfff, ipid >> 48, status >> 16 & 0x3f) {
            (0x96, 0, 0) => [24, 22, 20],
            (0x96, 0, 11 | 15) => [24, 23, 21],
            (0x96, 0, 1 | 4 | 5 | 9) => [24, 34, 25],
            (0x50, 0, _) => [17, 34, 18],
            (0x267, 0, _) | (0xff, 1, 63) => [15, 34, 16],
            (0x2e, 2, 17) | (0x2e, 1, 0) => [34, 34, 26],
            (0x2e, 1, 5) => [34, 34, 27],
            (0x259, 0, 0..=3) => [34; 3],
            (0x259, 0, _) => [UNDECODABLE; 3],
            _ => [29, 28, 30],
        };
        afids[severity as usize]
    }
}

pub fn afid_meaning(afid: u8) -> &'static str {
    match afid {
        15 | 16 => "an error on a WAFL link between GPUs",
        17 | 18 => "an error on an XGMI link",
        19 => "too many bad pages",
        20 | 22 => "an ECC error inside the HBM",
        21 | 23 => "a CRC error on the way to the HBM",
        24 => "a corrected HBM error",
        25 => "another HBM error",
        26 => "a hardware assertion",
        27 => "a watchdog's timeout",
        28..=30 => "an error inside the GPU",
        _ => "an error that cannot be decoded",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bank_from_a_public_report_is_poison_inside_the_gpu() {
        let error = HardwareError::Bank { status: 0x9800_0800_003e_0000, ipid: 0x0001_2001_3643_0401 };
        assert_eq!((error.afid(), error.kind()), (28, EventKind::PoisonConsumed));
    }
}
