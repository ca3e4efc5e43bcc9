//! Readers of hardware. They return typed readings and know no metric names.

pub mod amdsmi;
pub mod cpu;
pub mod file;
mod folder;
pub mod gpu;
pub mod sysfs;
mod table;
