//! What the server and the counting child say to each other.

use std::{fmt, time::Duration};

use serde::{Deserialize, Serialize};

use crate::{
    helper::search::Search,
    model::{CounterStatus, Fault, PciAddress, Text},
};

/// The first message.
#[derive(Serialize, Deserialize)]
pub enum Job {
    Sdk {
        search: Search,
        counted: Vec<u64>,
        /// The child gives up on a server that is silent for this long.
        patience: Duration,
    },
    Thunk {
        search: Search,
        render_minors: Vec<u32>,
    },
}

/// Each stands for the method of [`super::Profiler`] with its name.
#[derive(Serialize, Deserialize)]
pub enum Request {
    Counters(u64),
    Fits(u64, Vec<Text>),
    Start(u64, Vec<Text>),
    Finish(u64),
    Close,
}

/// A whole GPU or one partition.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Agent {
    pub kfd_id: u64,
    /// Its number in `ROCR_VISIBLE_DEVICES`.
    pub runtime_index: usize,
    /// As KFD writes it: 90402 is gfx942.
    pub gfx_version: u32,
    pub xccs: u16,
    pub compute_units: u32,
    pub simds: u32,
    pub cp_firmware: u32,
}

impl Agent {
    pub fn firmware_is_unsafe(&self) -> bool {
        (90400..=90402).contains(&self.gfx_version) && self.cp_firmware < 186
    }

    /// RDNA 1 to 4.
    pub fn is_radeon(&self) -> bool {
        (100_000..120_500).contains(&self.gfx_version)
    }
}

/// What one pass counted, from its start to its sample.
#[derive(Debug, Serialize, Deserialize)]
pub struct Window {
    pub seconds: f64,
    pub counters: Vec<Records>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Records {
    pub name: Text,
    /// Through ROCm 7.0 the sizes may be those of another GPU of the same architecture.
    pub dimensions: Vec<(Text, u16)>,
    /// An index along each dimension, and the value there.
    pub values: Vec<(Vec<u16>, f64)>,
}

impl Window {
    pub fn records(&self, name: &str) -> Option<&Records> {
        self.counters.iter().find(|records| records.name == name)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct CounterError {
    pub status: CounterStatus,
    pub detail: String,
    /// The GPU that the child was counting on when it hung or crashed.
    pub culprit: Option<PciAddress>,
}

impl CounterError {
    pub fn new(status: CounterStatus, detail: impl Into<String>) -> Self {
        Self { status, detail: detail.into(), culprit: None }
    }

    pub fn failed(detail: impl Into<String>) -> Self {
        Self::new(CounterStatus::Failed, detail)
    }

    pub fn as_fault(&self, subject: impl fmt::Display) -> Fault {
        let (cause, remedy) = self.status.meaning().split_once("; ").unzip();
        let cause = [cause.unwrap_or(self.status.meaning()), &self.detail].join(": ");
        Fault { is_note: !self.status.is_fault(), ..Fault::new(subject, cause.trim_end_matches(": ")).remedy(remedy) }
    }

    pub fn not_found(library: &str, search: &Search, complaints: Vec<String>) -> Self {
        let looked = format!("found no usable {library} in {}", search.places);
        Self::new(CounterStatus::NoSdk, [vec![looked], complaints].concat().join("; "))
    }
}

impl From<CounterStatus> for CounterError {
    fn from(status: CounterStatus) -> Self {
        Self::new(status, "")
    }
}

impl fmt::Display for CounterError {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(self.status.meaning())?;
        if self.detail.is_empty() { Ok(()) } else { write!(out, ": {}", self.detail) }
    }
}
