//! The exporter and its chart on a real one-node Kubernetes, whose device plugin offers the simulated node's GPUs.
//! They share the cluster, so they must run one at a time. See docs/maintainers/testing.md.

mod api_server;
mod chart;
mod cluster;
mod kubelet;
mod release;
mod rendering;
mod rights;
#[path = "../support/mod.rs"]
mod support;
mod walk_through;
