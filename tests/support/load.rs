//! A simulated MI300X that works at known watts, step by step.

use std::{fs::File, io::Write};

use super::Machine;

pub struct Load<'a> {
    machine: &'a Machine,
    gpu: usize,
    seconds: f64,
    pub joules: f64,
    /// For each XCC.
    busy_seconds: [f64; 8],
    pub hot_seconds: f64,
}

impl<'a> Load<'a> {
    pub fn new(machine: &'a Machine, gpu: usize) -> Self {
        let load = Self { machine, gpu, seconds: 9000.0, joules: 1e6, busy_seconds: [0.0; 8], hot_seconds: 0.0 };
        load.write();
        load
    }

    /// The table's own clocks move by `seconds`.
    pub fn run(&mut self, seconds: f64, watts: f64, busy: f64) {
        self.run_xccs(seconds, watts, [busy; 8]);
    }

    pub fn run_xccs(&mut self, seconds: f64, watts: f64, busy: [f64; 8]) {
        self.seconds += seconds;
        self.joules += seconds * watts;
        self.busy_seconds.iter_mut().zip(busy).for_each(|(total, ratio)| *total += seconds * ratio);
        self.write();
    }

    /// In one write, so that no reader finds the file empty.
    fn write(&self) {
        let gpu = &self.machine.node.gpus[self.gpu];
        let (mut values, count) = (gpu.values(0.0), |seconds: f64| (seconds * 1e5) as u64);
        values
            .set("system_clock_counter", (self.seconds * 1e9) as u64)
            .set("firmware_timestamp", (self.seconds * 1e8) as u64)
            .set("accumulation_counter", (self.seconds * 1e3) as u64)
            .set("energy_accumulator", (self.joules * 65536.0) as u64)
            .set("socket_thm_residency_acc", (self.hot_seconds * 1e3) as u64)
            .set("gfx_activity_acc", count(self.busy_seconds.iter().sum::<f64>() / 8.0))
            .set_all("gfx_busy_acc", self.busy_seconds.map(count));
        let mut table = File::options().write(true).open(self.machine.file(self.gpu, "gpu_metrics")).unwrap();
        table.write_all(&gpu.table(&values)).unwrap();
    }
}
