//! Faults as they happen: what a source saw, and the event that all sightings of one happening make.

use std::{
    collections::BTreeMap,
    time::{Duration, SystemTime},
};

use serde::{Deserialize, Serialize};

use super::{Cause, ErrorSeverity, EventKind, EventLevel, JobDetails, Owner, PciAddress, Text};

/// The year 2500, so that a damaged file cannot hold a time that cannot be printed.
const LAST_DATE: f64 = 16_725_225_600.0;

/// What happened. It is part of the state file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Happening {
    pub kind: EventKind,
    /// Absent if the evidence blames no one GPU.
    pub gpu: Option<PciAddress>,
    pub cause: Cause,
    pub process: Option<ProcessName>,
    pub severity: Option<ErrorSeverity>,
    /// The number by which AMD's support knows a hardware error.
    pub afid: Option<u8>,
    /// The kernel's words, or what was counted.
    pub detail: Text,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProcessName {
    pub program: Text,
    /// The host's.
    pub pid: u32,
}

/// The ways of seeing a happening. Each sees it at most once, apart from repeats.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Witness {
    Log,
    /// The line that ends a reset. Every GPU of a hive logs one, but only one GPU logs the beginning.
    LoggedSuccess,
    LoggedFailure,
    LoggedRegisters,
    Cper,
    /// The GPU's own files.
    Reading,
    RootPort,
    Uevent,
    Coredump,
}

/// When something happened, as closely as is known, in seconds since boot.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Span {
    pub earliest: f64,
    pub latest: f64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Sighting {
    pub what: Happening,
    pub witness: Witness,
    pub when: Span,
    /// The time as a saved log gives it.
    pub stamp: Option<Text>,
}

/// Microseconds since boot, and the record's number.
pub type LogPosition = (u64, u64);

/// What the kernel log has to tell.
#[derive(Clone, Debug, PartialEq)]
pub enum Logged {
    Fault(Box<Sighting>),
    /// The driver has started this GPU.
    Started(PciAddress),
    /// Its probe has announced a reset of the hive, at these seconds since boot.
    AwaitingHive(PciAddress, f64),
    /// The driver is letting go of this GPU in good order.
    Stopping(PciAddress),
}

/// It is part of the state file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Event {
    /// Rises with each event of the node.
    pub number: u64,
    #[serde(flatten)]
    pub what: Happening,
    pub unix_seconds: f64,
    #[serde(skip)]
    pub stamp: Option<Text>,
    /// Absent for an event of an earlier boot.
    pub when: Option<Span>,
    pub witnesses: Vec<Witness>,
    /// How often one witness reported it again.
    pub repeats: u64,
    /// The GPU's number and serial, and who held it then. Absent until the owners have next been polled.
    pub context: Option<EventContext>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct EventContext {
    pub device: Option<u16>,
    pub serial: Option<Text>,
    pub owners: Vec<(Owner, JobDetails)>,
}

pub type EventCounts = BTreeMap<EventKind, u64>;

/// The kernel log's records that were overwritten before we read them.
pub struct LostRecords(pub u64);

/// What shows of a GPU's trouble in files that are not the driver's, and so even without one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Traces {
    /// The name of the crash dump that the kernel holds for it.
    pub coredump: Option<Text>,
    /// The fatal and the other uncorrectable errors that its root port has received.
    pub root_port_errors: Option<[u64; 2]>,
    /// No other device is below that port.
    pub has_own_root_port: bool,
}

pub fn date(unix_seconds: f64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::try_from_secs_f64(unix_seconds.min(LAST_DATE)).unwrap_or_default()
}

impl EventContext {
    /// Keeps the state file small.
    pub const MOST_OWNERS: usize = 16;
}

impl Span {
    pub fn at(time: f64) -> Self {
        Self { earliest: time, latest: time }
    }

    /// In seconds; 0 if they overlap.
    pub fn distance_to(self, other: Self) -> f64 {
        (self.earliest - other.latest).max(other.earliest - self.latest).max(0.0)
    }
}

impl Sighting {
    pub fn new(
        kind: EventKind,
        gpu: Option<PciAddress>,
        witness: Witness,
        when: Span,
        detail: impl Into<Text>,
    ) -> Self {
        let cause = kind.row().cause;
        let detail = detail.into();
        let what = Happening { kind, gpu, cause, process: None, severity: None, afid: None, detail };
        Self { what, witness, when, stamp: None }
    }

    pub fn with_severity(mut self, severity: ErrorSeverity) -> Self {
        self.what.severity = Some(severity);
        self
    }
}

impl Event {
    pub fn system_time(&self) -> SystemTime {
        date(self.unix_seconds)
    }
}

impl Happening {
    /// A program that faults in a loop makes many of these, and none bears on the GPU's health.
    pub fn is_minor(&self) -> bool {
        self.cause == Cause::Application || self.kind.row().level == EventLevel::Info
    }

    /// KFD, the compute driver, has not taken a GPU. Its line names only the model.
    pub fn is_refusal_by_kfd(&self) -> bool {
        self.kind == EventKind::InitFailed && self.detail.ends_with("NOT added due to errors")
    }
}
