//! The hwmon folder: limits, and the sensors of GPUs whose table lacks them.

use std::path::{Path, PathBuf};

use crate::{
    host::{file, folder::Folder},
    model::{Chip, GpuReading, Group, Groups, Limits, Quirk},
};

struct Channel {
    label: &'static str,
    input: &'static str,
    /// What the channel is on kernels that give no labels.
    usual: &'static str,
}

const TEMPERATURES: [(Channel, &str, &str); 3] = [
    (Channel { label: "temp1_label", input: "temp1_input", usual: "edge" }, "temp1_crit", "temp1_emergency"),
    (Channel { label: "temp2_label", input: "temp2_input", usual: "junction" }, "temp2_crit", "temp2_emergency"),
    (Channel { label: "temp3_label", input: "temp3_input", usual: "memory" }, "temp3_crit", "temp3_emergency"),
];

const VOLTAGES: [Channel; 3] = [
    Channel { label: "in0_label", input: "in0_input", usual: "gfx" },
    Channel { label: "in1_label", input: "in1_input", usual: "soc" },
    Channel { label: "in2_label", input: "in2_input", usual: "board" },
];

/// The driver's labels, and our names for them.
const LABELS: [(&str, &str); 6] = [
    ("edge", "edge"),
    ("junction", "junction"),
    ("mem", "memory"),
    ("vddgfx", "gfx"),
    ("vddnb", "soc"),
    ("vddboard", "board"),
];

/// The firmware's "not available", which the driver scales like a reading.
const SENTINEL: f64 = 65535.0;

pub struct Hwmon {
    parent: PathBuf,
    pub folder: Folder,
    sensors: [Option<&'static str>; 3],
    rails: [Option<&'static str>; 3],
}

impl Hwmon {
    pub fn new(device: &Path) -> Self {
        let parent = device.join("hwmon");
        Self { folder: Folder::inner(parent.join("hwmon0")), parent, sensors: [None; 3], rails: [None; 3] }
    }

    /// The live values that the table lacks, or has wrong. Without a table, power is among the slow files.
    pub fn fill(&mut self, groups: Groups, chip: &Chip, has_table: bool, reading: &mut GpuReading) {
        self.refresh();
        if groups.has(Group::Temp) {
            for (index, (channel, ..)) in TEMPERATURES.iter().enumerate() {
                let Some(sensor) = self.sensor(index) else { continue };
                reading.temperatures.fill(sensor, || celsius(&mut self.folder, channel.input));
            }
        }
        if groups.has(Group::Power) {
            reading.power = reading.power.or_else(|| has_table.then(|| self.power())?);
            self.voltages(reading);
        }
        if groups.has(Group::Clock) {
            if chip.has(Quirk::GfxClockIsTarget)
                && let Some(hertz) = self.hertz("freq1_input")
            {
                reading.clocks.replace("gfx", hertz);
            }
            reading.clocks.fill("gfx", || self.hertz("freq1_input"));
            reading.clocks.fill("umc", || self.hertz("freq2_input").filter(|&hertz| hertz > 0.0));
        }
        if groups.has(Group::Fan) {
            reading.fan_rpm = reading.fan_rpm.or_else(|| value(&mut self.folder, "fan1_input", 1.0));
            reading.fan_duty = value(&mut self.folder, "pwm1", 255.0).filter(|&duty| duty <= 1.0);
        }
    }

    pub fn fill_limits(&mut self, groups: Groups, limits: &mut Limits) {
        if groups.has(Group::Temp) {
            for (index, (_, critical, emergency)) in TEMPERATURES.iter().enumerate() {
                let Some(sensor) = self.sensor(index) else { continue };
                limits.critical_temperatures.fill(sensor, || celsius(&mut self.folder, critical));
                limits.emergency_temperatures.fill(sensor, || celsius(&mut self.folder, emergency));
            }
        }
        if groups.has(Group::Power) {
            if self.folder.has("power1_cap_max") {
                self.folder.expect("power1_cap");
            }
            [limits.power_cap, limits.default_power_cap, limits.max_power_cap] =
                ["power1_cap", "power1_cap_default", "power1_cap_max"]
                    .map(|name| positive(&mut self.folder, name, 1e6));
        }
        if groups.has(Group::Fan) {
            limits.fan_rpm = positive(&mut self.folder, "fan1_max", 1.0);
        }
    }

    pub fn power(&mut self) -> Option<f64> {
        positive(&mut self.folder, "power1_average", 1e6).or_else(|| positive(&mut self.folder, "power1_input", 1e6))
    }

    /// For a reader that does not follow the GPU's own folder.
    pub fn list_anew(&mut self) -> &mut Self {
        self.folder.expire();
        self.refresh();
        self
    }

    fn refresh(&mut self) {
        let mut changed = self.folder.refresh();
        // The folder's number changes when the driver is reloaded.
        if !self.folder.exists()
            && let Some(name) = file::names_in(&self.parent).first()
        {
            self.folder.move_to(self.parent.join(name));
            changed |= self.folder.refresh();
        }
        if changed {
            self.sensors = [None; 3];
            self.rails = [None; 3];
        }
    }

    fn sensor(&mut self, index: usize) -> Option<&'static str> {
        self.sensors[index] = self.sensors[index].or_else(|| self.name(&TEMPERATURES[index].0));
        self.sensors[index]
    }

    fn voltages(&mut self, reading: &mut GpuReading) {
        for (index, channel) in VOLTAGES.iter().enumerate() {
            self.rails[index] = self.rails[index].or_else(|| self.name(channel));
            if let Some(rail) = self.rails[index] {
                reading.voltages.fill(rail, || positive(&mut self.folder, channel.input, 1e3));
            }
        }
    }

    fn name(&mut self, channel: &Channel) -> Option<&'static str> {
        if !self.folder.has(channel.label) {
            return Some(channel.usual);
        }
        self.folder.expect(channel.input);
        self.folder.parse(channel.label, |text| LABELS.iter().find(|(label, _)| *label == text).map(|&(_, name)| name))
    }

    fn hertz(&mut self, name: &str) -> Option<f64> {
        self.folder.number::<u64>(name).map(|hertz| hertz as f64).filter(|&hertz| hertz < SENTINEL * 1e6)
    }
}

fn celsius(folder: &mut Folder, name: &str) -> Option<f64> {
    let millidegrees = folder.number::<i64>(name)?;
    // Missing sensors read 0, and unset limits absolute zero.
    (millidegrees != 0 && (-200_000..255_000).contains(&millidegrees)).then(|| millidegrees as f64 / 1e3)
}

fn value(folder: &mut Folder, name: &str, per_unit: f64) -> Option<f64> {
    let raw = folder.number::<i64>(name).filter(|&raw| raw >= 0 && raw != i64::from(u32::MAX))?;
    Some(raw as f64 / per_unit).filter(|&value| value < SENTINEL)
}

/// For quantities that cannot be 0 on a running GPU.
fn positive(folder: &mut Folder, name: &str, per_unit: f64) -> Option<f64> {
    value(folder, name, per_unit).filter(|&value| value > 0.0)
}
