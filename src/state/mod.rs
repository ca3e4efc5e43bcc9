//! What is known of the node across polls and restarts. It changes only by plain functions of an update and a time.

mod accounts;
mod census;
mod devices;
mod event_log;
mod events;
mod faults;
mod forgetting;
mod gpu;
mod health;
mod intake;
mod judging;
mod ledger;
mod listing;
mod metering;
mod nics;
mod node;
mod node_state;
mod outages;
mod owners;
mod ownership;
mod phases;
mod placements;
mod recent;
mod recording;
mod resets;
mod store;
mod throttling;
mod totals;
mod verdict;
mod view;
mod watch;

pub use events::History;
pub use faults::FaultLog;
pub use node::Node;
pub use store::{Store, account_page, forget_in_file};
