//! What is known of the node across polls and restarts. It changes only by plain functions of an update and a time.

mod devices;
mod faults;
mod gpu;
mod health;
mod node;
mod node_state;
mod ownership;
mod store;
mod throttling;
mod totals;
mod view;

pub use faults::FaultLog;
pub use node::Node;
pub use store::{Store, forget};
