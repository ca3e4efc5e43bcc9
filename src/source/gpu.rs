//! One poll of one GPU: what amd-smi answers, completed from the driver's files.

use std::{sync::Arc, time::Instant};

use super::{
    amdsmi::{self, Library, LibraryUse},
    sysfs::{self, DeviceFiles, Location, Presence},
    table,
};
use crate::model::{Backend, Chip, GpuReading, Group, Groups};

const ENGINE_GROUPS: &[Group] = &[Group::Busy, Group::VcnActivity, Group::JpegActivity, Group::Throttle];
const OTHER_TABLE_GROUPS: &[Group] = &[Group::Temp, Group::Power, Group::Clock, Group::Fan, Group::Pcie, Group::Xgmi];

pub fn wants_table(groups: Groups) -> bool {
    groups.has_any(ENGINE_GROUPS) || groups.has_any(OTHER_TABLE_GROUPS)
}

pub struct GpuSource {
    files: DeviceFiles,
    library: Option<amdsmi::Client>,
}

impl GpuSource {
    pub fn new(location: Arc<Location>, library: Option<Arc<Library>>) -> Self {
        let library = library.map(|library| amdsmi::Client::new(library, location.address));
        Self { files: DeviceFiles::new(location), library }
    }

    pub fn visit(&mut self, location: &Arc<Location>) -> Option<Presence> {
        self.files.visit(location)
    }

    /// The library is given until `library_deadline`, which leaves time to read the files in its place.
    pub fn read(&mut self, presence: &Presence, groups: Groups, library_deadline: Instant) -> (GpuReading, LibraryUse) {
        let Presence { identity, suspended } = presence;
        let mut reading = GpuReading { suspended: *suspended, ..GpuReading::default() };
        let mut library_use = LibraryUse::default();
        let chip = Chip::of(identity.device_id);
        if groups.has(Group::MemUsage) {
            self.files.fill_memory(chip, &mut reading);
        }
        if *suspended == Some(true) {
            return (reading, library_use);
        }

        let wants_table = wants_table(groups);
        let mut table = wants_table.then(|| self.files.table(chip)).flatten();
        if let Some(library) = self.library.as_mut().filter(|_| wants_table || groups.has(Group::MemUsage)) {
            let task = amdsmi::Task { identity, groups, wants_table, deadline: library_deadline };
            let served = library.read(&task, &mut table, || self.files.table(chip), &mut reading, &mut library_use);
            reading.backend = Some(if served.is_ok() { Backend::Amdsmi } else { Backend::Sysfs });
        }

        // The driver refuses during a reset, but has no such guard on the partitions' tables.
        let refused = wants_table && self.files.table_refused;
        if groups.has_any(ENGINE_GROUPS) && !refused {
            self.files.complete_engines(&mut table, identity);
        }
        if let Some(table) = &table {
            reading.table_revision = Some((table.revision.0, table.revision.1));
            table::interpret(table, chip, &mut reading);
            sysfs::assign_engines(identity, table, &mut reading);
        }
        self.files.fill(groups, chip, table.as_ref(), &mut reading);
        if refused && !reading.has_live_value() {
            // It may just have fallen asleep.
            reading.suspended = self.files.is_asleep();
            reading.refused = reading.suspended != Some(true);
        }
        (reading, library_use)
    }
}
