//! The amdgpu driver's files. Only files named in this folder are ever opened: some others harm when read.

mod board;
mod bus;
mod cper;
mod dpm;
mod hwmon;
mod identity;
mod inventory;
mod kfd;
mod partitions;
mod pci_files;
mod pcie;
mod product_name;
mod ras;
mod scan;
mod slots;
mod slow;
mod uuid;
mod xgmi;

use std::sync::Arc;

use rustix::io::Errno;

use super::table::Table;
use crate::{
    host::folder::Folder,
    model::{
        Chip, ChipFamily, DimensionKind, Fabric, Fault, GpuReading, Group, Groups, Identity, Part, Text, is_virtual,
    },
};

pub use bus::BusScanner;
pub use cper::raw_records as cper_records;
pub use inventory::{Inventory, Location, Scanner, cper_ring, gpu_that_may_sleep};
pub use partitions::assign_engines;
pub use ras::{doubt_failed_pages, hive_events};
pub use scan::{LatestScan, SCAN, Scan};
pub use slots::platform_number;
pub use slow::SlowFiles;

/// The pool, and its files of bytes used and of size.
const POOLS: [(&str, &str, &str); 2] =
    [("vram", "mem_info_vram_used", "mem_info_vram_total"), ("gtt", "mem_info_gtt_used", "mem_info_gtt_total")];

/// One GPU's files, for as long as the driver's devices and KFD's topology stay the same.
pub struct DeviceFiles {
    pub location: Arc<Location>,
    identity: Option<Arc<Identity>>,
    device: Folder,
    /// Of the [`POOLS`]. The driver fixes them as it starts.
    pool_sizes: [Option<f64>; 2],
    power: Folder,
    hwmon: hwmon::Hwmon,
    ras: Folder,
    ualink: Folder,
    link: pcie::Link,
    xgmi: xgmi::Ports,
    partition_tables: partitions::Tables,
}

/// What is learned of a GPU before any of its readings.
pub struct Preamble {
    pub identity: Arc<Identity>,
    pub suspended: Option<bool>,
}

impl DeviceFiles {
    pub fn new(location: Arc<Location>) -> Self {
        let mut device = Folder::inner(location.folder.clone());
        let mut hwmon = hwmon::Hwmon::new(&location.folder);
        device.isolate_all_but(&["gpu_metrics", "gpu_busy_percent", "uevent", "unique_id"]);
        hwmon.folder.isolate_all_but(&["temp1_input"]);
        Self {
            identity: None,
            device,
            pool_sizes: [None; 2],
            power: Folder::inner(location.folder.join("power")),
            hwmon,
            ras: Folder::inner(location.folder.join("ras")),
            ualink: Folder::new(location.folder.join("ualink")),
            link: pcie::Link::new(&location.folder),
            xgmi: xgmi::Ports::default(),
            partition_tables: partitions::Tables::default(),
            location,
        }
    }

    pub fn faults(&self) -> impl Iterator<Item = Fault> {
        let own = [&self.device, &self.power, &self.hwmon.folder, &self.ras, &self.ualink].into_iter();
        own.chain(&self.link.bridge).chain(self.partition_tables.0.values()).flat_map(Folder::faults)
    }

    /// `EACCES` follows a fatal error, and any other a reset.
    pub fn table_refusal(&self) -> Option<Errno> {
        self.device.refusal("gpu_metrics")
    }

    /// For a GPU without a table. Old chips always refuse one of these files, so both must have been asked.
    pub fn sensors_were_refused(&self, groups: Groups) -> bool {
        groups.covers(Groups::of(&[Group::Busy, Group::Temp]))
            && self.device.refusal("gpu_busy_percent").or(self.hwmon.folder.refusal("temp1_input")).is_some()
    }

    /// `None` if the device has gone.
    pub fn begin_poll(&mut self) -> Option<Preamble> {
        let relisted = self.device.refresh();
        if !self.device.exists() {
            return None;
        }
        if relisted {
            self.power.expire();
            self.hwmon.folder.expire();
            self.ras.expire();
            self.pool_sizes = [None; 2];
            self.expect_pools();
        }
        let suspended = self.is_asleep();

        // Linux 6.12 reads a register for these even in mid-reset, and then warns with a backtrace. So they are kept
        // until KFD's topology changes, as it does when they do.
        let known = self.identity.as_deref();
        let before = known.map(|known| [known.compute_partition.clone(), known.memory_partition.clone()]);
        let mut modes = before.clone().unwrap_or_default();
        for (mode, name) in modes.iter_mut().zip(["current_compute_partition", "current_memory_partition"]) {
            if mode.is_none() && suspended != Some(true) {
                *mode = self.device.label(name).filter(|mode| mode != "UNKNOWN");
            }
        }
        if relisted || before.as_ref() != Some(&modes) {
            let [compute, memory] = modes;
            self.identity = Some(Arc::new(identity::read(&mut self.device, &self.location, compute, memory)));
            self.xgmi = xgmi::Ports::default();
            self.link.forget_maxima();
        }
        Some(Preamble { identity: self.identity.clone()?, suspended })
    }

    pub fn is_asleep(&mut self) -> Option<bool> {
        self.power.refresh();
        self.power.parse("runtime_status", inventory::is_asleep)
    }

    pub fn table(&mut self, chip: &Chip) -> Option<Table> {
        if chip.family != ChipFamily::Other {
            self.device.expect("gpu_metrics");
        }
        self.device.decode("gpu_metrics", Table::of_device)
    }

    /// Completes the per-engine values of `table` from the partitions' own tables, if it needs that.
    pub fn complete_engines(&mut self, table: &mut Option<Table>, identity: &Identity) {
        self.partition_tables.complete(table, identity, &self.location);
    }

    fn expect_pools(&mut self) {
        for (_, used, size) in POOLS {
            if self.device.has(used) || self.device.has(size) {
                self.device.expect(used);
                self.device.expect(size);
            }
        }
    }

    /// Safe on a sleeping GPU.
    pub fn fill_memory(&mut self, identity: &Identity, reading: &mut GpuReading) {
        for ((pool, used, size), known_size) in POOLS.into_iter().zip(&mut self.pool_sizes) {
            *known_size = known_size.or_else(|| bytes(&mut self.device, size));
            let size = *known_size;
            reading.memory_size.fill(pool, || size.filter(|&size| size > 0.0));
            // The driver says 0 for both where it does not manage the pool.
            reading.memory_used.fill(pool, || bytes(&mut self.device, used).filter(|_| size != Some(0.0)));
        }
        let nodes = &self.location.kfd_nodes;
        if identity.chip().family == ChipFamily::InstinctApu && nodes.len() == identity.partitions.len().max(1) {
            reading.memory_size.fill("vram", || nodes.iter().map(|node| Some(node.memory_bytes? as f64)).sum());
        }
        reading.drop_impossible();
    }

    /// It changes with each fatal error and each poisoned page, and costs the firmware nothing.
    pub fn event_state(&mut self) -> Option<Text> {
        self.ras.refresh();
        self.ras.parse("event_state", |text| Some(text.into()))
    }

    /// Reads the live values that `groups` need and `reading` does not have yet. Would wake a sleeping GPU.
    pub fn fill(&mut self, groups: Groups, identity: &Identity, table: Option<&Table>, reading: &mut GpuReading) {
        let chip = identity.chip();
        let apu = table.is_some_and(|table| table.revision.is_apu());
        // The scale of an APU's activity depends on its firmware, which only the driver knows.
        if groups.has(Group::Busy) {
            if apu && let Some(ratio) = percent(&mut self.device, "gpu_busy_percent") {
                reading.busy.replace("gfx", ratio);
            }
            reading.busy.fill("gfx", || percent(&mut self.device, "gpu_busy_percent"));
            reading.busy.fill("umc", || percent(&mut self.device, "mem_busy_percent"));
        }
        if groups.has(Group::VcnActivity)
            && (apu || reading.engine_busy.get("vcn").is_none())
            && let Some(ratio) = percent(&mut self.device, "vcn_busy_percent")
        {
            reading.engine_busy.0.retain(|(part, _)| part.name != "vcn");
            reading.engine_busy.push(Part::at("vcn", DimensionKind::Instance.at(0, 1)), ratio);
        }
        if groups.has_any(&[Group::Temp, Group::Power, Group::Clock, Group::Fan]) {
            self.hwmon.fill(groups, chip, table.is_some(), reading);
        }
        if groups.has(Group::Clock) {
            dpm::fill(&mut self.device, reading);
        }
        if groups.has(Group::Pcie) {
            self.link.fill(&mut self.device, chip, table, reading);
        }
        reading.xgmi_is_hosts = is_virtual(identity.device_id) || self.device.has("physfn");
        if reading.xgmi_is_hosts {
            // Its table calls them all down.
            reading.xgmi_up.clear();
        } else if groups.has(Group::Health) && !apu && chip.family != ChipFamily::InstinctApu {
            self.link.fill_shortfalls(&mut self.device, chip, reading);
        }
        if groups.has(Group::Xgmi) {
            reading.xgmi_peers = self.xgmi.peers(&mut self.device, table);
        }
        // The driver holds these two. The folders beside them program the fabric, and must be left alone.
        if groups.has_any(&[Group::Xgmi, Group::Health]) && self.device.has("ualink") {
            self.ualink.refresh();
            let link_type = self.ualink.label("link_type");
            reading.fabric = self.ualink.label("accel_state").map(|state| Fabric { state, link_type });
        }
        reading.drop_impossible();
    }
}

fn bytes(device: &mut Folder, name: &str) -> Option<f64> {
    device.number::<u64>(name).filter(|&bytes| bytes != u64::MAX).map(|bytes| bytes as f64)
}

/// The driver passes on the firmware's sentinels and small negative numbers.
fn percent(device: &mut Folder, name: &str) -> Option<f64> {
    device.number::<i64>(name).filter(|percent| (0..=100).contains(percent)).map(|percent| percent as f64 / 100.0)
}

#[cfg(any(test, fuzzing))]
pub const PARSERS: &[crate::testing::Parser] = {
    use crate::testing::Parser::{Bytes, Text};
    &[
        Bytes(|| vec![crate::simulate::Cper::FATAL_HBM.bytes()], |bytes| _ = cper::parse(bytes)),
        Text("Fatal Error: count:1, last_seqno:3\nPoison Consumption: count:2, last_seqno:4", |text| {
            _ = hive_events(text)
        }),
        Text("S: 95Mhz *\n0: 500Mhz \n1: 2100Mhz", |text| _ = dpm::parse(text)),
        Text("simd_count 152\nlocation_id 1283\ndomain 0\ndrm_render_minor 131\nunique_id 7", |text| {
            _ = kfd::parse(text, &[crate::model::PciAddress::new(0, 1280)])
        }),
        Text("ue: 12\nce: 345\nde: 6", |text| _ = ras::parse_counts("umc".into(), text)),
        Text("0x1 : 0x1000 : R\n0x2 : 0x1000 : P", |text| _ = ras::parse_bad_pages(text)),
        Text("01:03 ->  02:07", |text| _ = xgmi::parse(text)),
        Text("32.0 GT/s PCIe", |text| _ = pcie::parse_speed(text)),
    ]
};
