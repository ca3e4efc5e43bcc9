//! What has just happened. It is served for a few minutes only, so that a query over weeks has few samples to read.

use serde::{Deserialize, Serialize};

use super::{Cause, EventKind, Owner, PciAddress, Text};

/// Events that are alike, and came at about one time. It is part of the state file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RecentEvents {
    pub gpu: Option<PciAddress>,
    pub device: Option<u16>,
    pub serial: Option<Text>,
    pub kind: EventKind,
    pub cause: Cause,
    /// Of the first. It tells these events from all others of their GPU and kind.
    pub unix_seconds: u64,
    pub count: u64,
    pub hits: Vec<Hits>,
    /// Set if they are a failure of the node by themselves.
    pub incident: Option<u64>,
}

/// How many of some events have hit one owner.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Hits {
    pub owner: Owner,
    pub user: Option<Text>,
    pub count: u64,
}

/// A time for which a GPU was unfit and needed a person. It is part of the state file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Outage {
    pub gpu: PciAddress,
    pub device: u16,
    pub serial: Option<Text>,
    /// The first that blamed this card, or else the first.
    pub check: Text,
    pub blames_card: bool,
    /// The Unix time at which the node's failure began. Absent if nothing says that the hardware has failed.
    pub incident: Option<u64>,
    pub unix_seconds: u64,
    pub seconds: f64,
}
