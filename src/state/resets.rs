//! Telling a reset that somebody has asked for from one that the driver needed.

use super::node_state::NodeState;
use crate::model::{Cause, ErrorSeverity, EventKind, HealthLimits, Reset, Sighting, Span, Witness};

/// A reading shows a logged reset at most this many seconds from its end.
const BETWEEN_WITNESSES: f64 = 60.0;

impl NodeState {
    /// Takes every sighting. Returns whether it is of a deliberate reset.
    pub(super) fn follow_resets(&mut self, sighting: &Sighting, limits: &HealthLimits) -> bool {
        let Sighting { what, witness, when, .. } = sighting;
        let is_link_failure = what.kind == EventKind::PcieError && what.severity != Some(ErrorSeverity::Corrected);
        if what.kind.may_cause_reset() || is_link_failure {
            self.last_fault_at = Some(when.latest);
        }
        let reset = match (what.kind, witness) {
            (EventKind::GpuReset, Witness::Log) => {
                let is_deliberate = match what.cause {
                    Cause::Unknown if !what.detail.contains("Source:") => self.had_no_fault_before(*when, limits),
                    cause => cause == Cause::Operator,
                };
                Reset { began: when.latest, ended: None, is_deliberate }
            }
            (EventKind::GpuReset, Witness::Reading) => {
                // A reset that fails can restart the firmware too, so this ends none.
                let logged = self.logged_reset(sighting);
                return logged.map_or_else(|| self.had_no_fault_before(*when, limits), |reset| reset.is_deliberate);
            }
            (EventKind::GpuReset | EventKind::ResetFailed, _) => {
                let is_deliberate = self.had_no_fault_before(*when, limits);
                let reset =
                    self.logged_reset(sighting).unwrap_or(Reset { began: when.latest, ended: None, is_deliberate });
                Reset { ended: Some(when.latest), ..reset }
            }
            _ => return false,
        };
        if let Some(gpu) = what.gpu.and_then(|address| self.gpu(address)) {
            gpu.health.reset = Some(reset);
        }
        reset.is_deliberate && what.kind == EventKind::GpuReset
    }

    /// The driver resets at once. So a reset that comes after a problem has stood for a while is somebody's answer.
    fn had_no_fault_before(&self, reset: Span, limits: &HealthLimits) -> bool {
        self.last_fault_at.is_none_or(|fault| reset.earliest - fault >= limits.sustain.as_secs_f64())
    }

    /// The reset that the sighting is of: its own GPU's, or else the one that a peer in its hive has begun.
    fn logged_reset(&self, sighting: &Sighting) -> Option<Reset> {
        let is_current =
            |reset: &Reset| reset.ended.is_none_or(|end| Span::at(end).distance_to(sighting.when) <= BETWEEN_WITNESSES);
        let own = self.gpus.iter().find(|gpu| Some(gpu.address) == sighting.what.gpu)?;
        let hive =
            self.gpus.iter().filter(|gpu| gpu.address == own.address || gpu.card.is_instinct && own.card.is_instinct);
        let own_open = own.health.reset.filter(|reset| reset.ended.is_none());
        let resets = hive.filter_map(|gpu| gpu.health.reset).filter(is_current);
        own_open.or_else(|| resets.max_by(|one, other| one.began.total_cmp(&other.began)))
    }
}
