//! The GPUs: a source that lists them, and one for each that reads it.

mod device;
mod list;

pub use device::wants_table;
pub use list::{BeforePoll, GpuList};
