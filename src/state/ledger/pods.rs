//! Giving accounts what the API server knows of their pods.

use super::Ledger;
use crate::model::Pods;

impl Ledger {
    /// An ended account keeps what it has, since a new pod may have its name. Returns whether any account has changed.
    pub fn describe_pods(&mut self, pods: &Pods) -> bool {
        let mut has_changed = false;
        for entry in &mut self.entries {
            let Some(pod) = &entry.account.owner.pod else { continue };
            let Some(details) = pods.get(&pod.without_container()) else { continue };
            let known = &mut entry.account.pod;
            if known.as_ref() == Some(details) {
                continue;
            }
            if entry.ended.is_none() || known.is_none() && !entry.is_sealed {
                *known = Some(details.clone());
                has_changed = true;
            } else if known.as_ref().is_some_and(|known| known.uid != details.uid) {
                // The new pod gets an account of its own.
                entry.is_sealed = true;
            }
        }
        has_changed
    }
}
