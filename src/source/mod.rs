//! Readers of hardware. They return typed readings and know no metric names.

pub mod amdsmi;
pub mod counters;
pub mod cpu;
pub mod epyc;
pub mod gpu;
pub mod sysfs;
pub mod table;
pub mod workload;
