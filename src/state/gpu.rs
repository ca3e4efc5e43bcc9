//! What is remembered of one GPU.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{
    events::Baseline,
    ledger::{Ledger, PageClock},
    throttling::Throttling,
    totals::Totals,
};
use crate::model::{
    Account, Backend, BusGpu, Chip, DeviceChoice, ErrorRecord, EventCounts, GpuReading, HealthHistory, Identity,
    KeptAccount, POOLS, PciAddress, Presence, Span, Text, Verdict, Workloads,
};

const IDLE: f64 = 0.05;
/// The driver itself uses far less of an Instinct's VRAM.
const UNOWNED_SHARE: f64 = 0.05;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct GpuRecord {
    pub number: u16,
    pub address: PciAddress,
    #[serde(default)]
    pub card: Card,
    /// The driver's binding, once it has had the GPU in this boot.
    pub binding: Option<u64>,
    /// As last seen in this boot.
    pub partitions: Option<u16>,
    #[serde(default)]
    pub health: HealthHistory,
    #[serde(default)]
    pub totals: Totals,
    #[serde(default)]
    pub baseline: Baseline,
    #[serde(default)]
    pub event_counts: EventCounts,
    /// The hardware errors whose registers the kernel has logged since the driver started.
    #[serde(default)]
    pub logged_errors: Vec<ErrorRecord>,
    #[serde(default)]
    pub ledger: Ledger,
    #[serde(skip)]
    pub unsaved: Unsaved,
}

/// What tells one card from another, and names it while it is missing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Card {
    pub device_id: Option<u16>,
    /// In hex, since many readers of JSON round a number this large.
    pub unique_id: Option<Text>,
    pub uuid: Option<Text>,
    pub serial: Option<Text>,
    pub product_name: Option<Text>,
    pub is_instinct: bool,
    /// A capture may lack every render node, and then one that is missing says nothing.
    pub has_had_render_node: bool,
}

/// What lasts only as long as this process.
#[derive(Clone, Debug, Default)]
pub struct Unsaved {
    pub was_on_bus: bool,
    pub identity: Option<Arc<Identity>>,
    pub backend: Backend,
    /// When the read that is under way began.
    pub asked_at: Option<f64>,
    /// The last read ended with a reading.
    pub has_returned: bool,
    /// The last read that asked the firmware got only errors.
    pub is_refused: bool,
    /// The last read that asked the firmware found none of the files that a probe makes.
    pub has_no_files: bool,
    pub loss: Option<Loss>,
    pub throttling: Throttling,
    /// As last judged.
    pub verdict: Option<Verdict>,
    /// By that verdict it has stopped answering, and neither another fault nor its phase says why.
    pub is_silent: Option<bool>,
    /// As last assigned. Absent if the GPU is not chosen.
    pub workloads: Option<Arc<Workloads>>,
    pub has_no_process: bool,
    /// The bytes in use, if the GPU is idle and they are more than the driver's own.
    pub idle_vram: Option<f64>,
    pub has_energy_meter: bool,
    /// Of VRAM and of GTT, as last read.
    pub size_bytes: [Option<u64>; 2],
    /// As last read.
    pub cper: Option<Arc<[ErrorRecord]>>,
}

/// A GPU that the driver has lost, and for which there has been no event yet.
#[derive(Clone, Copy, Debug)]
pub struct Loss {
    pub when: Span,
    /// False if it was last the driver's in an earlier boot.
    pub in_this_boot: bool,
}

impl GpuRecord {
    pub fn new(number: u16, address: PciAddress) -> Self {
        Self { number, address, ..Self::default() }
    }

    pub fn is_shown(&self) -> bool {
        self.health.presence != Presence::Released
    }

    pub fn is_chosen(&self, devices: &DeviceChoice) -> bool {
        self.is_shown() && devices.includes(self.number, self.address)
    }

    /// A reading that lacks any of the figures changes nothing.
    pub fn follow_idle_vram(&mut self, reading: &GpuReading) {
        if let Some(busy) = reading.busy.get("gfx")
            && let Some(used) = reading.memory_used.get("vram")
            && let Some(size) = reading.memory_size.get("vram")
        {
            self.unsaved.idle_vram = (busy < IDLE && used > UNOWNED_SHARE * size).then_some(used);
        }
    }

    pub fn is_bound(&self) -> bool {
        self.health.presence == Presence::Bound
    }

    pub fn driver_restarted(&mut self) {
        self.health.driver_restarted();
        self.baseline.driver_restarted();
        self.totals.may_have_restarted();
        self.logged_errors.clear();
        self.unsaved.cper = None;
    }

    pub fn follow_memory_sizes(&mut self, reading: &GpuReading) {
        for (known, pool) in self.unsaved.size_bytes.iter_mut().zip(POOLS) {
            *known = reading.memory_size.get(pool).map(|bytes| bytes as u64).or(*known);
        }
    }

    /// One of its accounts, with what a report needs to know of the GPU.
    pub fn keep(&self, account: Account, host: &Text) -> KeptAccount {
        let identity = self.identity();
        let mut size_bytes = self.unsaved.size_bytes;
        if let Some(position) = account.position() {
            let mut partitions = identity.iter().flat_map(|identity| &identity.partitions);
            size_bytes[0] = partitions.find(|each| each.position == position).and_then(|own| own.memory_bytes);
        }
        KeptAccount {
            host: host.clone(),
            uuid: self.card.uuid.clone(),
            device: self.number,
            address: self.address,
            size_bytes,
            shares_host_memory: identity
                .map_or(Chip::of(self.card.device_id, None), |known| known.chip())
                .shares_host_memory(),
            account,
            ended_on_page: None,
            as_of: None,
        }
    }

    pub fn rebooted(&mut self, page: PageClock, now: f64) {
        self.binding = None;
        self.partitions = None;
        self.logged_errors.clear();
        self.ledger.rebooted(page, now);
        self.health.rebooted();
        self.baseline.rebooted();
        self.totals.rebooted();
    }

    /// Returns whether that changed what is saved.
    pub fn identify(&mut self, identity: Arc<Identity>) -> bool {
        if self.unsaved.identity.as_ref().is_some_and(|known| Arc::ptr_eq(known, &identity)) {
            return false;
        }
        let before = (self.card.clone(), self.partitions);
        if differ(&self.card.serial, &identity.serial) && self.card.unique_id.is_none() {
            self.health = HealthHistory::default();
            self.totals = Totals::default();
            self.baseline = Baseline::default();
            self.logged_errors.clear();
        }
        self.health.identify(&identity);
        let Card { uuid, serial, product_name, .. } = &mut self.card;
        for (known, new) in [(uuid, &identity.uuid), (serial, &identity.serial), (product_name, &identity.product_name)]
        {
            *known = new.clone().or(known.take());
        }
        self.partitions = Some(identity.partitions.len().max(1) as u16);
        self.unsaved.identity = Some(identity);
        before != (self.card.clone(), self.partitions)
    }

    /// For a GPU that the driver lacks, what is remembered stands in.
    pub fn identity(&self) -> Option<Arc<Identity>> {
        let remembered = || {
            let Card { device_id, uuid, serial, product_name, .. } = self.card.clone();
            Arc::new(Identity { device_id, uuid, serial, product_name, ..Identity::default() })
        };
        self.unsaved.identity.clone().or_else(|| (!self.is_bound()).then(remembered))
    }
}

impl Card {
    pub fn on_bus(gpu: &BusGpu) -> Self {
        let BusGpu { device_id, unique_id, product_name, is_instinct, has_render_node, .. } = gpu.clone();
        let unique_id = unique_id.map(|id| format!("{id:016x}").into());
        Self {
            device_id,
            unique_id,
            product_name,
            is_instinct,
            has_had_render_node: has_render_node,
            ..Self::default()
        }
    }

    /// Whether no driver has told anything of it. A share of a GPU never has a unique id.
    pub fn is_unknown(&self) -> bool {
        self.unique_id.is_none() && !self.has_had_render_node
    }

    pub fn is_other_than(&self, seen: &Self) -> bool {
        differ(&self.device_id, &seen.device_id) || differ(&self.unique_id, &seen.unique_id)
    }

    pub fn fill_gaps(&mut self, seen: Self) {
        self.device_id = self.device_id.or(seen.device_id);
        self.unique_id = self.unique_id.take().or(seen.unique_id);
        self.product_name = self.product_name.take().or(seen.product_name);
        self.is_instinct |= seen.is_instinct;
        self.has_had_render_node |= seen.has_had_render_node;
    }
}

/// What is unknown differs from nothing.
fn differ<T: PartialEq>(one: &Option<T>, other: &Option<T>) -> bool {
    one.is_some() && other.is_some() && one != other
}
