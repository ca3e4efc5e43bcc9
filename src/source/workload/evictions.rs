//! Each owner's time off a GPU. Its processes are evicted together, so their times are not added up.

use std::collections::BTreeMap;

use crate::model::{Owner, Slot};

#[derive(Default)]
pub struct Evictions(BTreeMap<(Slot, Owner), OfOwner>);

/// Times are milliseconds.
#[derive(Default)]
struct OfOwner {
    /// Up to the last poll.
    total: u64,
    largest_rise: u64,
    /// Each process's own count, by its id.
    before: BTreeMap<u32, u64>,
    now: BTreeMap<u32, u64>,
}

impl Evictions {
    /// Returns the owner's seconds so far. With `from_zero`, what a process has when it is found is left out.
    pub fn add(&mut self, slot: Slot, owner: &Owner, pid: u32, milliseconds: u64, from_zero: bool) -> f64 {
        let own = self.0.entry((slot, owner.clone())).or_default();
        let before = own.before.get(&pid).copied().unwrap_or(if from_zero { milliseconds } else { 0 });
        own.largest_rise = own.largest_rise.max(milliseconds.saturating_sub(before));
        own.now.insert(pid, milliseconds);
        own.total.saturating_add(own.largest_rise) as f64 / 1e3
    }

    pub fn close_poll(&mut self) {
        self.0.retain(|_, own| !own.now.is_empty());
        for own in self.0.values_mut() {
            own.total = own.total.saturating_add(std::mem::take(&mut own.largest_rise));
            own.before = std::mem::take(&mut own.now);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_eviction_of_several_processes_counts_once_and_outlasts_a_process() {
        let mut evictions = Evictions::default();
        let mut poll = |counts: &[(u32, u64)]| {
            let totals =
                counts.iter().map(|&(pid, count)| evictions.add(Slot::default(), &Owner::default(), pid, count, false));
            let total = totals.fold(0.0, f64::max);
            evictions.close_poll();
            total
        };
        assert_eq!([poll(&[(1, 500), (2, 500)]), poll(&[(1, 2500), (2, 1500)]), poll(&[(2, 2000)])], [0.5, 2.5, 3.0]);
    }
}
