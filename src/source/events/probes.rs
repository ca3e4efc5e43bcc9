//! What the other lines of a GPU's probe say about a failure in it.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::{PciAddress, Text};

/// A probe that lacks a firmware file fails within this time, even if the kernel first waits for a helper to load it.
const PROBE_SECONDS: f64 = 120.0;

#[derive(Default)]
pub struct Probes {
    excuses: BTreeMap<PciAddress, Excuse>,
    /// GPUs whose probe has announced a reset of their hive.
    resetting: BTreeSet<PciAddress>,
    /// The same, with those whose probe has ended. Up to Linux 6.12 the reset comes only afterwards.
    of_hive: BTreeSet<PciAddress>,
    /// GPUs whose probe will report success, though it has logged a failure that leaves them useless.
    failed: BTreeSet<PciAddress>,
}

/// A reason for a failed start that is not the hardware.
struct Excuse {
    text: Text,
    seconds: f64,
}

impl Probes {
    pub fn add_excuse(&mut self, gpu: PciAddress, text: Text, seconds: f64) {
        self.excuses.insert(gpu, Excuse { text, seconds });
    }

    pub fn excuse(&self, gpu: PciAddress, now: f64) -> Option<&Text> {
        let excuse = self.excuses.get(&gpu)?;
        ((now - excuse.seconds).abs() < PROBE_SECONDS).then_some(&excuse.text)
    }

    pub fn begin_hive_reset(&mut self, gpu: PciAddress) {
        self.failed.remove(&gpu);
        self.resetting.insert(gpu);
        self.of_hive.insert(gpu);
    }

    pub fn take_hive(&mut self) -> BTreeSet<PciAddress> {
        std::mem::take(&mut self.of_hive)
    }

    pub fn is_resetting(&self, gpu: PciAddress) -> bool {
        self.resetting.contains(&gpu)
    }

    pub fn fail(&mut self, gpu: PciAddress) {
        self.failed.insert(gpu);
    }

    /// A probe that fails logs this before its last failure, so the excuse stays.
    pub fn let_go(&mut self, gpu: PciAddress) {
        self.of_hive.remove(&gpu);
        self.resetting.remove(&gpu);
        self.failed.remove(&gpu);
    }

    /// For the line by which a probe reports success. Returns whether that is true.
    pub fn end(&mut self, gpu: PciAddress) -> bool {
        self.excuses.remove(&gpu);
        self.resetting.remove(&gpu);
        !self.failed.remove(&gpu)
    }
}
