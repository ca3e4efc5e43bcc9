//! What the fields need of earlier polls.

use std::{collections::BTreeMap, sync::Arc};

use crate::model::{Accumulator, Gpu, GpuReading, PciAddress, Readings};

#[derive(Default)]
pub struct History(BTreeMap<PciAddress, Past>);

#[derive(Default)]
pub struct Past {
    /// The most that have had ECC counts at once. A total of fewer would fall.
    pub ecc_blocks: usize,
    /// The last two readings whose firmware cycles differ.
    latest: Option<Arc<GpuReading>>,
    earlier: Option<Arc<GpuReading>>,
}

impl History {
    pub fn follow(&mut self, readings: &Readings) {
        for (gpu, reading) in readings.gpus.iter().filter_map(|gpu| Some((gpu, gpu.reading.as_ref()?))) {
            let past = self.0.entry(gpu.address).or_default();
            past.ecc_blocks = past.ecc_blocks.max(reading.ecc.len());
            let cycles = reading.clock.cycles;
            if cycles.is_some() && cycles != past.latest.as_ref().and_then(|latest| latest.clock.cycles) {
                past.earlier = past.latest.replace(reading.clone());
            }
        }
    }

    pub fn of(&self, gpu: &Gpu) -> Option<&Past> {
        self.0.get(&gpu.address)
    }
}

impl Past {
    /// The share of firmware cycles since the scrape before in which `now` counted. `None` across a wrap or a reset.
    pub fn percent(&self, now: &Accumulator) -> Option<f64> {
        let (latest, earlier) = self.latest.as_ref().zip(self.earlier.as_ref())?;
        let before =
            earlier.accumulators.iter().find(|other| other.counted == now.counted && other.part == now.part)?;
        let cycles = latest.clock.cycles?.checked_sub(earlier.clock.cycles?)?;
        Some((100.0 * now.count.checked_sub(before.count)? as f64 / cycles as f64).floor().min(100.0))
    }
}
