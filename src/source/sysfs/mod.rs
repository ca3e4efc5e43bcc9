//! The amdgpu driver's files. Only files named in this folder are ever opened: some others harm when read.

mod chip;
mod dpm;
mod hwmon;
mod identity;
mod inventory;
mod kfd;
mod partitions;
pub mod pcie;
mod product_name;
mod ras;
mod xgmi;

use std::sync::Arc;

pub use chip::Chip;
pub use inventory::{Inventory, Scanner, Site, gpu_that_may_sleep};
pub use partitions::assign_engines;

use super::{folder::Folder, table::Table};
use crate::model::{DimensionKind, GpuReading, Group, Groups, Identity, Part};

/// The pool, and its files of bytes used and of size.
const POOLS: [(&str, &str, &str); 2] =
    [("vram", "mem_info_vram_used", "mem_info_vram_total"), ("gtt", "mem_info_gtt_used", "mem_info_gtt_total")];

/// One GPU's files.
pub struct DeviceFiles {
    site: Arc<Site>,
    identity: Option<Arc<Identity>>,
    device: Folder,
    power: Folder,
    hwmon: hwmon::Hwmon,
    ras: Folder,
    link: pcie::Link,
    xgmi: xgmi::Ports,
    partition_tables: partitions::Tables,
}

/// What is learned of a GPU before any of its readings.
pub struct Presence {
    pub identity: Arc<Identity>,
    pub suspended: Option<bool>,
}

impl DeviceFiles {
    pub fn new(site: Arc<Site>) -> Self {
        Self {
            identity: None,
            device: Folder::new(site.folder.clone()),
            power: Folder::new(site.folder.join("power")),
            hwmon: hwmon::Hwmon::new(&site.folder),
            ras: Folder::new(site.folder.join("ras")),
            link: pcie::Link::new(&site.folder),
            xgmi: xgmi::Ports::default(),
            partition_tables: partitions::Tables::default(),
            site,
        }
    }

    /// Starts a poll. `None` if the device has gone.
    pub fn visit(&mut self, site: &Arc<Site>) -> Option<Presence> {
        if site.folder != self.site.folder {
            *self = Self::new(site.clone());
        }
        let mut changed = self.device.refresh() || !Arc::ptr_eq(site, &self.site);
        self.site = site.clone();
        if !self.device.exists() {
            return None;
        }
        self.power.refresh();
        let suspended = self.power.parse("runtime_status", inventory::is_asleep);

        // These two ask the hardware, and fail during a reset: then the modes are as they were.
        let known = self.identity.as_deref();
        let mut mode = |name| if suspended == Some(true) { None } else { self.device.label(name) };
        let compute = mode("current_compute_partition").or_else(|| known?.compute_partition.clone());
        changed |= known.is_none_or(|known| known.compute_partition != compute);
        if changed {
            let memory = mode("current_memory_partition").or_else(|| known?.memory_partition.clone());
            self.identity = Some(Arc::new(identity::read(&mut self.device, site, compute, memory)));
            self.xgmi = xgmi::Ports::default();
        }
        Some(Presence { identity: self.identity.clone()?, suspended })
    }

    pub fn has_table(&self) -> bool {
        self.device.has("gpu_metrics")
    }

    pub fn table(&mut self, chip: Chip) -> Option<Table> {
        if chip.always_has_table() {
            self.device.expect("gpu_metrics");
        }
        self.device.decode("gpu_metrics", Table::of_device)
    }

    /// Completes the per-engine values of `table` from the partitions' own tables, if it needs that.
    pub fn complete_engines(&mut self, table: &mut Option<Table>, identity: &Identity) {
        self.partition_tables.complete(table, identity, &self.site);
    }

    /// Safe on a sleeping GPU.
    pub fn fill_memory_sizes(&mut self, reading: &mut GpuReading) {
        for (pool, used, size) in POOLS {
            if self.device.has(used) {
                self.device.expect(size);
            }
            reading.memory_size.fill(pool, || bytes(&mut self.device, size).filter(|&size| size > 0.0));
        }
    }

    /// Safe on a sleeping GPU.
    pub fn fill_memory_use(&mut self, reading: &mut GpuReading) {
        for (pool, used, size) in POOLS {
            if self.device.has(size) {
                self.device.expect(used);
            }
            reading.memory_used.fill(pool, || bytes(&mut self.device, used));
        }
    }

    /// Reads what `groups` need and `reading` does not have yet. Would wake a sleeping GPU.
    pub fn fill(&mut self, groups: Groups, chip: Chip, table: Option<&Table>, reading: &mut GpuReading) {
        let apu = table.is_some_and(|table| table.revision.is_apu());
        if groups.has(Group::Busy) {
            // The scale of an APU's table depends on its firmware, which only the driver knows.
            if apu && let Some(ratio) = percent(&mut self.device, "gpu_busy_percent") {
                reading.busy.replace("gfx", ratio);
            }
            reading.busy.fill("gfx", || percent(&mut self.device, "gpu_busy_percent"));
            reading.busy.fill("umc", || percent(&mut self.device, "mem_busy_percent"));
        }
        if groups.has(Group::VcnActivity)
            && reading.engine_busy.get("vcn").is_none()
            && let Some(ratio) = percent(&mut self.device, "vcn_busy_percent")
        {
            reading.engine_busy.push(Part::at("vcn", DimensionKind::Instance.at(0, 1)), ratio);
        }
        if groups.has_any(&[Group::Temp, Group::Power, Group::Clock, Group::Fan]) {
            self.hwmon.fill(groups, chip, apu, reading);
        }
        if groups.has(Group::Clock) {
            dpm::fill(&mut self.device, reading);
        }
        if groups.has(Group::Pcie) {
            self.link.fill(&mut self.device, table, reading);
        }
        if groups.has(Group::Xgmi) {
            reading.xgmi_peers = self.xgmi.peers(&mut self.device, table);
        }
        if groups.has(Group::Ecc) {
            ras::fill(&mut self.ras, reading);
        }
    }
}

fn bytes(device: &mut Folder, name: &str) -> Option<f64> {
    device.number::<u64>(name).filter(|&bytes| bytes != u64::MAX).map(|bytes| bytes as f64)
}

/// The driver passes on the firmware's sentinels and small negative numbers.
fn percent(device: &mut Folder, name: &str) -> Option<f64> {
    device.number::<i64>(name).filter(|percent| (0..=100).contains(percent)).map(|percent| percent as f64 / 100.0)
}
