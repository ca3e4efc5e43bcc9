//! What one owner has been charged on one GPU or partition.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{DimensionKind, EventKind, JobDetails, Owner, PciAddress, Position};

/// It is part of the state file.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Account {
    /// Its number, and how many the GPU has.
    pub partition: Option<(u16, u16)>,
    pub owner: Owner,
    pub job: JobDetails,
    /// In Unix seconds. It tells this account from any other of the same owner.
    pub started: u64,
    /// In Unix seconds.
    pub ended: Option<f64>,
    pub charges: Charges,
    /// Of VRAM and of GTT.
    pub peak_bytes: [Option<u64>; 2],
    pub events: BTreeMap<EventKind, u64>,
}

/// A figure is absent if the GPU does not count it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Charges {
    pub held_seconds: f64,
    /// The time held, times the share of the whole GPU that the owner paid for.
    pub gpu_seconds: f64,
    pub joules: Option<f64>,
    pub busy_seconds: Option<f64>,
    pub power_throttled_seconds: Option<f64>,
    pub thermal_throttled_seconds: Option<f64>,
}

/// What scrapes see of a GPU's ledger.
#[derive(Clone, Debug, Default)]
pub struct Accounts {
    /// Those that are open, or have just ended.
    pub recent: Vec<Account>,
    /// False in a single poll, which has no time to charge for.
    pub is_metered: bool,
    pub unattributed_joules: Option<f64>,
    pub dropped: u64,
}

/// An account in a GPU's ledger, which may have left the page.
pub struct KeptAccount {
    pub device: u16,
    pub address: PciAddress,
    pub shares_host_memory: bool,
    pub account: Account,
}

pub const POOLS: [&str; 2] = ["vram", "gtt"];

impl Account {
    pub fn position(&self) -> Option<Position> {
        self.partition.map(|(number, count)| DimensionKind::Partition.at(number.into(), count.into()))
    }
}
