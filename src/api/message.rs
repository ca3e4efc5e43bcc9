//! What is asked and answered. On the socket, each side sends one JSON value and then closes its half.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{host::folder_id::FolderId, model::AccountQuery};

pub const SUMMARY_PATH: &str = "/api/v1/node";
/// node-problem-detector and NHC give `check` 5 s.
pub(super) const TIME_LIMIT: Duration = Duration::from_millis(4300);
pub(super) const MOST_REPLY_BYTES: usize = 64 << 20;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    /// Its value is a `NodeSummary`.
    Summary,
    /// Its value is an `AccountPage`.
    Accounts(AccountQuery),
    /// Its value says what was done. It is `None`, and nothing is done, if the server does not hold `state_folder`.
    Forget { names: String, state_folder: Option<FolderId> },
}

/// What a server sends.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reply<T> {
    Value(T),
    Refused(String),
}

/// What a command gets.
pub enum Answer<T> {
    Value(T),
    /// With the server's reason.
    Refused(String),
    Unreachable(Unreachable),
}

pub enum Unreachable {
    /// Nothing listens wherever these settings put the socket, as far as this user can look.
    NoServer,
    /// A server may be running, and gave no answer. With the cause.
    Failed(String),
}

impl<T> Answer<T> {
    pub(super) fn failed(cause: impl Into<String>) -> Self {
        Self::Unreachable(Unreachable::Failed(cause.into()))
    }

    /// `None` only if there is no server. A command must not take a server's silence or refusal for its absence.
    pub fn unless_no_server(self) -> anyhow::Result<Option<T>> {
        match self {
            Self::Value(value) => Ok(Some(value)),
            Self::Unreachable(Unreachable::NoServer) => Ok(None),
            Self::Refused(why) | Self::Unreachable(Unreachable::Failed(why)) => Err(anyhow::Error::msg(why)),
        }
    }
}
