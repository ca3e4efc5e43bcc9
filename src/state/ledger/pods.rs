//! Giving accounts what the API server knows of their pods.

use super::{Ledger, PageClock};
use crate::model::Pods;

impl Ledger {
    /// An ended account keeps what it has, since a new pod may have its name. Returns whether any account has changed.
    pub fn describe_pods(&mut self, pods: &Pods, page: PageClock) -> bool {
        let mut has_changed = false;
        for entry in &mut self.entries {
            let Some(pod) = &entry.account.owner.pod else { continue };
            let Some(details) = pods.get(&pod.without_container()) else { continue };
            let known = entry.account.pod.as_ref();
            if known == Some(details) || entry.is_sealed {
                continue;
            }
            if known.is_some_and(|known| known.uid != details.uid) {
                // The new pod gets an account of its own, even if no poll saw the GPU free in between.
                if entry.ended.is_none() {
                    entry.close(self.at, page);
                }
                entry.is_sealed = true;
                has_changed = true;
            } else if entry.ended.is_none() || known.is_none() {
                entry.account.pod = Some(details.clone());
                has_changed = true;
            }
        }
        has_changed
    }
}
