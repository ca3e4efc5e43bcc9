//! A GPU's work over time. Each accumulator is the integral of its gauge, so rates and ratios agree.

use std::f64::consts::TAU;

use super::{Condition, Gpu, Model};

/// The node has been up this long at time 0.
const UPTIME_SECONDS: f64 = 7200.0;

/// A level that swings around its mean.
#[derive(Clone, Copy)]
pub struct Wave {
    mean: f64,
    swing: f64,
    period: f64,
    /// Seconds since boot.
    pub age: f64,
}

impl Wave {
    /// How busy a GPU is, from 0 to 1.
    pub fn busy(gpu: &Gpu, seconds: f64) -> Self {
        let (mean, swing) = match gpu.model {
            _ if gpu.condition == Condition::Idle => (0.0, 0.0),
            _ if gpu.condition == Condition::Straggler => (0.97, 0.02),
            Model::Mi300x => (0.84 - 0.02 * (gpu.index % 8) as f64, 0.12),
            Model::Radeon => (0.55, 0.35),
            Model::Apu => (0.25, 0.2),
        };
        Self { mean, swing, period: 67.0 + 14.0 * gpu.index as f64, age: UPTIME_SECONDS + seconds }
    }

    pub fn of_socket(socket: usize, seconds: f64) -> Self {
        Self { mean: 0.4, swing: 0.15, period: 83.0 + 20.0 * socket as f64, age: UPTIME_SECONDS + seconds }
    }

    /// A quantity that is `idle` without work and `full` at full load.
    pub fn between(self, idle: f64, full: f64) -> Self {
        Self { mean: idle + (full - idle) * self.mean, swing: (full - idle) * self.swing, ..self }
    }

    pub fn now(self) -> u64 {
        (self.mean + self.swing * (TAU * self.age / self.period).sin()).round() as u64
    }

    /// The integral since boot, for a counter that gains the level `per_second` times a second.
    pub fn accumulated(self, per_second: f64) -> u64 {
        let swung = self.swing * self.period / TAU * (1.0 - (TAU * self.age / self.period).cos());
        ((self.mean * self.age + swung) * per_second) as u64
    }
}
