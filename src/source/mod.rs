//! Readers of hardware. They return typed readings and know no metric names.

pub mod amdsmi;
pub mod counters;
pub mod cpu;
pub mod epyc;
pub mod file;
mod folder;
pub mod gpu;
mod loader;
pub mod pause;
pub mod pem;
mod search;
pub mod sysfs;
mod table;
pub mod workload;
