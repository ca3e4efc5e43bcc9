//! One poll of one GPU: what amd-smi answers, completed from the driver's files.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    time::{Duration, Instant},
};

use crate::{
    model::{Backend, Chip, Fault, GpuReading, Group, Groups, PciAddress, Update},
    source::{
        Context, Description, Source, Status, When,
        amdsmi::{self, Library},
        sysfs::{self, DeviceFiles, LatestScan, Location, Preamble, SCAN},
        table,
    },
};

/// DME's percentages cover the last minute, which takes a reading in each.
const THROTTLING_WINDOW: Duration = Duration::from_secs(60);
const ENGINE_GROUPS: &[Group] = &[Group::Busy, Group::VcnActivity, Group::JpegActivity, Group::Throttle];
const OTHER_TABLE_GROUPS: &[Group] = &[Group::Temp, Group::Power, Group::Clock, Group::Fan, Group::Pcie, Group::Xgmi];
const FIRMWARE_GROUPS: &[Group] = {
    use Group::*;
    &[Busy, VcnActivity, JpegActivity, Throttle, Temp, Power, Clock, Fan, Pcie, Xgmi, Ecc, Health]
};

pub fn wants_table(groups: Groups) -> bool {
    groups.has_any(ENGINE_GROUPS) || groups.has_any(OTHER_TABLE_GROUPS)
}

pub struct GpuSource {
    address: PciAddress,
    scan: LatestScan,
    /// Absent while the driver does not have the GPU.
    files: Option<DeviceFiles>,
    library: Option<amdsmi::Client>,
    /// Whether DME's percentages of throttling are served.
    has_percentages: bool,
    is_refused: bool,
}

impl Source for GpuSource {
    fn describe(&self) -> Description {
        let description = Description::new(SCAN, "the GPU", &[], When::After(SCAN));
        Description { gpu: Some(self.address), reads_all_for: FIRMWARE_GROUPS, ..description }
    }

    fn read(&mut self, context: &mut dyn Context) -> Status {
        let Some(location) = self.scan.location_if_chosen(self.address) else {
            (self.files, self.is_refused) = (None, false);
            return Status::Unused;
        };
        context.send(Update::GpuAsked(self.address));
        // A panic is no fault of the GPU's, and must not look like a read that hangs.
        let reading = catch_unwind(AssertUnwindSafe(|| self.read_at(&location, context))).unwrap_or_default();
        self.is_refused = reading.as_ref().is_some_and(|reading| reading.refused);
        if let Some(gap) = reading.as_ref().and_then(|reading| self.longest_gap(reading, context.groups())) {
            context.read_again_within(gap);
        }
        context.send(Update::GpuAnswered(self.address, reading.map(Box::new), context.groups()));
        Status::Working
    }

    fn faults(&self) -> Vec<Fault> {
        let refusal = || Fault::new("no readings from the GPU", "it gives only errors").remedy("see dmesg for a reset");
        let of_library = self.library.iter().flat_map(|library| library.fault.clone());
        self.files.iter().flat_map(DeviceFiles::faults).chain(of_library).chain(self.is_refused.then(refusal)).collect()
    }
}

impl GpuSource {
    pub fn new(address: PciAddress, scan: &LatestScan, library: Option<Arc<Library>>, has_percentages: bool) -> Self {
        let library = library.map(|library| amdsmi::Client::new(library, address));
        Self { address, scan: scan.clone(), files: None, library, has_percentages, is_refused: false }
    }

    fn read_at(&mut self, location: &Arc<Location>, context: &mut dyn Context) -> Option<GpuReading> {
        self.files.take_if(|files| !Arc::ptr_eq(&files.location, location));
        let files = self.files.get_or_insert_with(|| DeviceFiles::new(location.clone()));
        let preamble = files.begin_poll()?;
        context.send(Update::GpuIdentity(self.address, preamble.identity.clone()));
        // The library gets half of the time, which leaves the other half for reading the files in its place.
        let reading =
            read(files, self.library.as_mut(), &preamble, context.groups().to_read(), context.deadline_at(0.5));
        if let Some((status, fault)) = self.library.as_mut().and_then(amdsmi::Client::take_outcome) {
            status.into_iter().for_each(|status| context.send(Update::other(status)));
            context.send_faults_of("amdsmi", fault.into_iter().collect());
        }
        Some(reading)
    }

    /// How soon to read the table again if nobody scrapes: before a count can wrap unseen, with room for a failed read.
    fn longest_gap(&self, reading: &GpuReading, groups: Groups) -> Option<Duration> {
        if self.has_percentages && reading.clock.cycles.is_some() {
            return groups.has(Group::Throttle).then_some(THROTTLING_WINDOW);
        }
        Some(reading.accumulators.iter().filter_map(|each| each.scale.longest_gap()).min()? / 4)
    }
}

fn read(
    files: &mut DeviceFiles,
    library: Option<&mut amdsmi::Client>,
    preamble: &Preamble,
    groups: Groups,
    library_deadline: Instant,
) -> GpuReading {
    let Preamble { identity, suspended } = preamble;
    let mut reading = GpuReading { suspended: *suspended, ..GpuReading::default() };
    let chip = Chip::of(identity.device_id);
    if groups.has(Group::MemUsage) {
        files.fill_memory(chip, &mut reading);
    }
    if *suspended == Some(true) {
        return reading;
    }

    let wants_table = wants_table(groups);
    let mut table = wants_table.then(|| files.table(chip)).flatten();
    if let Some(library) = library.filter(|_| wants_table || groups.has(Group::MemUsage)) {
        let task = amdsmi::Task { identity, groups, wants_table, deadline: library_deadline };
        let served = library.read(&task, &mut table, || files.table(chip), &mut reading);
        reading.backend = Some(if served.is_ok() { Backend::Amdsmi } else { Backend::Sysfs });
    }

    // The driver refuses during a reset, but has no such guard on the partitions' tables.
    let refused = wants_table && files.table_was_refused();
    if groups.has_any(ENGINE_GROUPS) && !refused {
        files.complete_engines(&mut table, identity);
    }
    if let Some(table) = &table {
        reading.table_revision = Some((table.revision.0, table.revision.1));
        table::interpret(table, chip, &mut reading);
        sysfs::assign_engines(identity, table, &mut reading);
    }
    files.fill(groups, chip, table.as_ref(), &mut reading);
    if (refused || files.sensors_were_refused(groups)) && !reading.has_live_value() {
        // It may just have fallen asleep.
        reading.suspended = files.is_asleep();
        reading.refused = reading.suspended != Some(true);
    }
    reading
}
