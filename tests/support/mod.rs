//! What the test programs share: simulated machines, the real binary, and its pages.

#![allow(dead_code, unused_imports, reason = "each test program uses its own part")]

mod kubelet;
mod lease;
mod load;
mod machine;
pub mod manual;
mod node;
mod pki;
mod program;
mod receiver;
mod scrape;
pub mod sdk;
pub mod service;
#[path = "../../src/simulate/mod.rs"]
pub mod simulate;
mod stand_in;
mod state;

pub use kubelet::Kubelet;
pub use lease::Lease;
pub use load::Load;
pub use machine::{Machine, USUAL_SLOW_INTERVAL, Watch};
pub use node::{THUNK_FAMILIES, THUNKS, on_node, thunk_blocks, thunk_machine, tools};
pub use pki::Pki;
pub use program::{BINARY, Reply, Run, Server, eventually, exporter, get};
pub use receiver::{Behaviour, PROTOCOLS, Receiver};
pub use scrape::{Labels, Scrape};
pub use sdk::{Chip, Sdk};
pub use simulate::{Client, Cper, Gpu, Model, Node, Preset, Process, Values};
pub use stand_in::{STAND_IN_SOURCE, StandIn};
pub use state::State;

pub const DME_SOCKET: &str = "var/lib/amd-metrics-exporter/amdgpu_device_metrics_exporter_grpc.socket";

pub fn assert_close(actual: f64, expected: f64) {
    assert!((actual - expected).abs() <= 1e-6 * expected.abs().max(1.0), "{actual} is not {expected}");
}
