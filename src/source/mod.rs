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
pub mod table;
pub mod tap;
pub mod workload;
