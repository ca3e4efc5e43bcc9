//! Working out each GPU's phase, from the bus, the module's state, the kernel log and the GPU's own answers.

use super::{
    gpu::{GpuRecord, Loss},
    node_state::NodeState,
};
use crate::model::{Bus, Driver, EventKind, HealthLimits, Module, Moment, Phase, Presence, Sighting, Witness};

/// The kernel removes a GPU's link to its driver first. We hear that it lets go in good order within this many seconds.
const UNTIL_LOG_TELLS: f64 = 2.0;

/// A hive that announces a reset as it starts has done it within this many seconds.
const LONGEST_RESET_AT_START: f64 = 300.0;

/// What the rest of the node says about one GPU.
struct Surroundings<'a> {
    bus: &'a Bus,
    /// Only one GPU of a hive logs the beginning of their reset.
    is_hive_resetting: bool,
    /// GPUs on the bus that no driver has had at their address, and that may be ones that were at other addresses before.
    strangers: usize,
    hears_log: bool,
    now: f64,
}

impl NodeState {
    pub(super) fn follow_phases(&mut self, limits: &HealthLimits, moment: &Moment) {
        let Some(bus) = self.bus.clone() else { return };
        let is_stranger = |gpu: &&GpuRecord| gpu.card.is_unknown() && gpu.is_shown() && bus.has(gpu.address);
        let mut around = Surroundings {
            bus: &bus,
            is_hive_resetting: self.gpus.iter().any(|gpu| gpu.card.is_instinct && gpu.is_resetting()),
            strangers: self.gpus.iter().filter(is_stranger).count(),
            hears_log: self.log_position.is_some(),
            now: moment.seconds_since_boot,
        };
        let mut losses = Vec::new();
        for gpu in &mut self.gpus {
            let phase = gpu.phase(&around);
            if phase == Phase::Starting && gpu.health.presence == Presence::LeftBus {
                around.strangers -= 1;
            }
            self.needs_saving |= gpu.enter(phase, bus.module, moment.seconds_since_boot);
            if !phase.is_between_drivers() {
                losses.extend(gpu.take_loss());
            }
        }
        // `see` keeps a sighting waiting again if its slot still has no driver.
        for sighting in losses.into_iter().chain(std::mem::take(&mut self.of_unknown_cards)) {
            self.see(sighting, limits, moment);
        }
    }
}

impl GpuRecord {
    fn phase(&self, around: &Surroundings) -> Phase {
        let is_loading = matches!(around.bus.module, Module::Absent | Module::Coming);
        let is_module_live = around.bus.module == Module::Live;
        let is_just_lost = self.unsaved.loss.is_some_and(|loss| around.now - loss.when.latest < UNTIL_LOG_TELLS);
        match self.health.presence {
            Presence::Bound => self.phase_with_driver(around),
            _ if self.health.has_logged_failure() => Phase::Gone,
            Presence::NoDriver if !is_module_live => Phase::Starting,
            Presence::LostDriver if around.bus.module == Module::Coming => Phase::Starting,
            Presence::LostDriver if !is_module_live => Phase::Unloaded,
            Presence::NoDriver | Presence::LostDriver if self.health.was_let_go => Phase::Unloaded,
            Presence::LostDriver if is_just_lost && around.hears_log => Phase::Unloaded,
            // The firmware may have numbered the buses anew, and only the driver can read a card's id.
            Presence::LeftBus if self.binding.is_none() && is_loading && around.strangers > 0 => Phase::Starting,
            _ => Phase::Gone,
        }
    }

    fn phase_with_driver(&self, around: &Surroundings) -> Phase {
        let on_bus = around.bus.gpus.iter().find(|gpu| gpu.address == self.address);
        let lacks_render_node =
            on_bus.is_some_and(|gpu| matches!(gpu.driver, Driver::Amdgpu { .. }) && !gpu.has_render_node);
        let awaits_render_node = self.card.has_had_render_node
            || around.bus.module == Module::Coming
            || self.unsaved.has_no_files && !self.health.had_live_values;
        let is_probing = lacks_render_node && awaits_render_node;
        // A hive that resets as it starts refuses every reading until its last GPU is probed.
        let is_announced = self.health.hive_reset_announced.is_some_and(|at| around.now - at < LONGEST_RESET_AT_START);
        let awaits_hive = (around.bus.module == Module::Coming || is_announced)
            && self.unsaved.is_refused
            && !self.health.had_live_values;
        let is_reset_with_hive = around.is_hive_resetting && self.card.is_instinct && self.health.silence.is_some();
        if is_probing || awaits_hive {
            Phase::Starting
        } else if self.is_resetting() || is_reset_with_hive {
            Phase::Resetting
        } else {
            Phase::Running
        }
    }

    fn is_resetting(&self) -> bool {
        self.is_bound() && self.health.reset.is_some_and(|reset| reset.ended.is_none())
    }

    /// Returns whether that changed what a restart must not lose.
    fn enter(&mut self, phase: Phase, module: Module, now: f64) -> bool {
        let health = &mut self.health;
        let waited_before = health.waiting_since;
        health.phase = phase;
        let began = health.reset.filter(|reset| reset.ended.is_none()).map_or(now, |reset| reset.began);
        health.waiting_since = phase.is_passing().then(|| waited_before.unwrap_or(began));
        if phase == Phase::Starting {
            // A GPU has its full time to answer once it has started.
            health.silence = None;
        }
        if module != Module::Live {
            // A GPU that the next module leaves without a driver has failed.
            health.was_let_go = false;
        }
        health.waiting_since != waited_before
    }

    fn take_loss(&mut self) -> Option<Sighting> {
        let Loss { when, in_this_boot } = self.unsaved.loss.take()?;
        let (kind, detail) = match self.health.presence {
            Presence::LostDriver => (EventKind::DriverLost, "the driver no longer has it"),
            Presence::LeftBus if in_this_boot => (EventKind::DeviceLost, "it has left the PCI bus"),
            Presence::LeftBus => (EventKind::DeviceLost, "it is not on the PCI bus in this boot"),
            _ => return None,
        };
        Some(Sighting::new(kind, Some(self.address), Witness::Reading, when, detail))
    }
}
