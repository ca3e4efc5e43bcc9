//! A count of the resets and uncorrectable errors that the kernel has logged, from the log's watcher to the GPUs' sources.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::Relaxed},
};

/// Of all GPUs together, since those of a hive are reset as one.
#[derive(Clone, Default)]
pub struct LoggedFaults(Arc<AtomicU64>);

impl LoggedFaults {
    pub fn add(&self, count: usize) {
        self.0.fetch_add(count as u64, Relaxed);
    }

    pub fn count(&self) -> u64 {
        self.0.load(Relaxed)
    }
}
