//! What `forget` does to the state.

use std::collections::BTreeSet;

use super::{devices, gpu::GpuRecord, nics::NicRecord, node_state::NodeState};
use crate::model::{DeviceChoice, PciAddress, Presence, words};

/// The name by which a person accepts that a damaged file has cost history.
const LOST_HISTORY: &str = "history";
const STILL_THERE: &str =
    "A GPU that is still on the bus starts a new record, in which its errors count anew. --devices leaves one out.";

impl NodeState {
    /// `names` has network cards, GPUs as `--devices` spells them, and the word for lost history. Returns what was
    /// done, for people. If any name is unknown, nothing is done.
    pub fn forget(&mut self, names: &str) -> Result<String, String> {
        let is_nic = |word: &&str| self.nics.iter().any(|nic| nic.is_called(word));
        let (history, devices): (Vec<_>, Vec<_>) =
            words(names).partition(|word| word.eq_ignore_ascii_case(LOST_HISTORY));
        let (nics, gpus): (Vec<_>, Vec<_>) = devices.into_iter().partition(is_nic);
        let mut done = String::new();
        let mut is_all = false;
        if !gpus.is_empty() {
            let gpus = gpus.join(" ");
            let choice = gpus.parse::<DeviceChoice>().map_err(|_| self.not_remembered(&gpus))?;
            done = self.forget_gpus(&choice, &gpus)?;
            is_all = choice == DeviceChoice::All;
        }
        let is_named = |nic: &mut NicRecord| is_all || nics.iter().any(|word| nic.is_called(word));
        for nic in self.nics.extract_if(.., is_named) {
            done += &format!("Forgot the network card {}. A port of it counts again once it is up.\n", nic.describe());
        }
        if self.has_lost_history && (is_all || !history.is_empty()) {
            self.has_lost_history = false;
            done += "The history that was lost no longer keeps the verdict unknown.\n";
        } else if !history.is_empty() {
            done += "No history was lost, so there is none to forget.\n";
        }
        self.needs_saving = true;
        Ok(done)
    }

    fn forget_gpus(&mut self, choice: &DeviceChoice, as_typed: &str) -> Result<String, String> {
        let known = self.numbers_and_addresses();
        let chosen: Vec<_> =
            known.iter().copied().filter(|&(number, address)| choice.includes(number, address)).collect();
        // An alert can outlast a record, so an address need not be remembered.
        let addresses: BTreeSet<_> = chosen.iter().map(|&(_, address)| address).chain(choice.addresses()).collect();
        let without_number = addresses.iter().map(|&address| (u16::MAX, address));
        let acceptable: Vec<_> = known.iter().copied().chain(without_number).collect();
        if choice.unmatched(&acceptable).is_some() || addresses.is_empty() {
            return Err(self.not_remembered(as_typed));
        }

        self.expect_no_gpu_at(addresses);
        self.needs_numbers |= *choice == DeviceChoice::All;
        // An empty record keeps the number and the accounts of a GPU that is still there.
        for gpu in self.gpus.iter_mut().filter(|gpu| chosen.contains(&(gpu.number, gpu.address))) {
            let ledger = std::mem::take(&mut gpu.ledger);
            let health = std::mem::take(&mut gpu.health).only_cured_errors();
            *gpu = GpuRecord { ledger, health, ..GpuRecord::new(gpu.number, gpu.address) };
            gpu.health.presence = Presence::Released;
        }
        if let Some(bus) = self.bus.clone() {
            self.follow_bus(bus);
        }
        if chosen.is_empty() {
            return Ok(format!("No GPU was remembered at {as_typed}, and none is missed there now.\n"));
        }
        Ok(format!("Forgot device {}.\n{STILL_THERE}\n", devices::describe(&chosen)))
    }

    fn numbers_and_addresses(&self) -> Vec<(u16, PciAddress)> {
        self.gpus.iter().map(|gpu| (gpu.number, gpu.address)).collect()
    }

    fn not_remembered(&self, as_typed: &str) -> String {
        let gpus = devices::describe(&self.numbers_and_addresses());
        let mut refusal = format!("{as_typed:?} is not among the GPUs that are remembered: {gpus}");
        if !self.nics.is_empty() {
            let nics: Vec<_> = self.nics.iter().map(NicRecord::describe).collect();
            refusal += &format!("; nor among the network cards: {}", nics.join(", "));
        }
        refusal
    }
}
