//! The node API, by which `check`, `events`, `report` and `forget` ask a running exporter. docs/api.md describes it.

mod message;
mod place;
mod remote;
mod socket;

pub use message::{Reply, Request, SUMMARY_PATH};
pub use place::Place;
pub use remote::ask_remote;
pub use socket::ask;
