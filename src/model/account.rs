//! What one owner has been charged on one GPU or partition.

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Serialize};

use super::{DimensionKind, EventKind, JobDetails, Owner, PciAddress, Period, PodDetails, Position, Text};

/// It is part of the state file.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Account {
    /// Its number, and how many the GPU has.
    pub partition: Option<(u16, u16)>,
    pub owner: Owner,
    pub job: JobDetails,
    /// Absent unless the API server has told of its pod.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod: Option<Arc<PodDetails>>,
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
    /// Those that a crash has just ended. Scrapes have had later figures than these, so only their ends and events count.
    pub cut_short: Vec<Account>,
    /// False in a single poll, which has no time to charge for.
    pub is_metered: bool,
    pub unattributed_joules: Option<f64>,
    pub dropped: u64,
}

/// An account, with what a report needs to know of its GPU. It is a line of the journal.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct KeptAccount {
    pub host: Text,
    pub uuid: Option<Text>,
    pub device: u16,
    pub address: PciAddress,
    /// Of its VRAM, or its partition's, and of GTT.
    pub size_bytes: [Option<u64>; 2],
    pub shares_host_memory: bool,
    pub account: Account,
    /// The page's clock at its end. Absent if it is not to be served again after a restart.
    pub ended_on_page: Option<f64>,
    /// For an account that is open: the Unix time of its figures.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub as_of: Option<f64>,
}

/// What tells one of a node's accounts from every other.
pub type AccountKey = (PciAddress, Option<(u16, u16)>, Owner, u64);

/// Which of a node's accounts a report wants.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct AccountQuery {
    /// In Unix seconds. Accounts that have ended earlier may be left out.
    pub from: f64,
    /// Accounts that lack this id or name may be left out.
    pub containing: Option<Text>,
    /// From the last [`AccountPage::next`].
    pub position: u64,
}

/// Some of the accounts of a node's pods and jobs. One may come several times, with its figures at several moments.
#[derive(Default, Serialize, Deserialize)]
pub struct AccountPage {
    pub accounts: Vec<KeptAccount>,
    pub next: Option<u64>,
    /// In Unix seconds. Accounts that ended earlier were never kept, or have been dropped.
    pub complete_since: Option<f64>,
    /// When the node's owners were not watched.
    pub gaps: Vec<Period>,
    pub damaged_lines: usize,
    /// Accounts that are left out, since another node has written them.
    pub of_other_nodes: usize,
}

impl KeptAccount {
    pub fn key(&self) -> AccountKey {
        (self.address, self.account.partition, self.account.owner.clone(), self.account.started)
    }

    /// The Unix time up to which its figures go.
    pub fn time(&self) -> f64 {
        self.account.ended.or(self.as_of).unwrap_or(self.account.started as f64)
    }
}

pub const POOLS: [&str; 2] = ["vram", "gtt"];

impl Account {
    pub fn position(&self) -> Option<Position> {
        self.partition.map(|(number, count)| DimensionKind::Partition.at(number.into(), count.into()))
    }
}
