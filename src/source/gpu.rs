//! One poll of one GPU: what amd-smi answers, completed from the driver's files.

use std::{sync::Arc, time::Instant};

use super::{
    amdsmi::{self, Library, LibraryUse},
    sysfs::{self, Chip, DeviceFiles, Presence, Site},
    table::{self, Table},
};
use crate::model::{Backend, GpuReading, Group, Groups};

const ENGINE_GROUPS: &[Group] = &[Group::Busy, Group::VcnActivity, Group::JpegActivity, Group::Throttle];
const OTHER_TABLE_GROUPS: &[Group] = &[Group::Temp, Group::Power, Group::Clock, Group::Fan, Group::Pcie, Group::Xgmi];

pub struct GpuSource {
    files: DeviceFiles,
    library: Option<amdsmi::Client>,
}

impl GpuSource {
    pub fn new(site: Arc<Site>, library: Option<Arc<Library>>) -> Self {
        let library = library.map(|library| amdsmi::Client::new(library, site.address));
        Self { files: DeviceFiles::new(site), library }
    }

    pub fn visit(&mut self, site: &Arc<Site>) -> Option<Presence> {
        self.files.visit(site)
    }

    /// The library is given until `library_deadline`, which leaves time to read the files in its place.
    pub fn read(&mut self, presence: &Presence, groups: Groups, library_deadline: Instant) -> (GpuReading, LibraryUse) {
        let Presence { identity, suspended } = presence;
        let mut reading = GpuReading { suspended: *suspended, ..GpuReading::default() };
        let mut library_use = LibraryUse::default();
        let wants_memory = groups.has(Group::MemUsage);
        let wants_table = groups.has_any(ENGINE_GROUPS) || groups.has_any(OTHER_TABLE_GROUPS);
        if wants_memory {
            self.files.fill_memory_sizes(&mut reading);
        }

        if *suspended != Some(true) {
            let chip = Chip::of(identity.device_id);
            let has_table = self.files.has_table();
            let mut own_table = OwnTable { files: &mut self.files, chip, read: None };
            let mut table = None;
            if let Some(library) = self.library.as_mut().filter(|_| wants_table || wants_memory) {
                let task = amdsmi::Task { identity, groups, wants_table, deadline: library_deadline };
                let served = has_table.then(|| library.read(&task, &mut own_table, &mut reading, &mut library_use));
                reading.backend = Some(if matches!(served, Some(Ok(_))) { Backend::Amdsmi } else { Backend::Sysfs });
                table = served.and_then(|served| served.ok()?);
            }
            if wants_table && table.is_none() {
                own_table.get();
                table = own_table.read.flatten();
            }
            if groups.has_any(ENGINE_GROUPS) {
                self.files.complete_engines(&mut table, identity);
            }
            if let Some(table) = &table {
                table::interpret(table, chip, &mut reading);
                sysfs::assign_engines(identity, table, &mut reading);
            }
            self.files.fill(groups, chip, table.as_ref(), &mut reading);
        }

        if wants_memory {
            self.files.fill_memory_use(&mut reading);
        }
        (reading, library_use)
    }
}

/// The driver's table, read at most once in a poll and only if it is needed.
pub struct OwnTable<'a> {
    files: &'a mut DeviceFiles,
    chip: Chip,
    read: Option<Option<Table>>,
}

impl OwnTable<'_> {
    pub fn get(&mut self) -> Option<&Table> {
        self.read.get_or_insert_with(|| self.files.table(self.chip)).as_ref()
    }

    pub fn if_read(&self) -> Option<&Table> {
        self.read.as_ref()?.as_ref()
    }
}
