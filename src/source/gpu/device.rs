//! One poll of one GPU: what amd-smi answers, completed from the driver's files.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    time::{Duration, Instant},
};

use rustix::io::Errno;

use crate::{
    config::Settings,
    host::clock,
    model::{Backend, Fault, GpuReading, Group, Groups, Identity, PciAddress, Text, Update, is_virtual},
    source::{
        Context, Description, Source, Status, When,
        amdsmi::{self, Library},
        logged_faults::LoggedFaults,
        sysfs::{self, DeviceFiles, LatestScan, Location, Preamble, SCAN, SlowFiles},
        table::{self, Field, Table},
    },
};

/// DME's percentages cover the last minute, which takes a reading in each.
const THROTTLING_WINDOW: Duration = Duration::from_secs(60);
/// A reset clears the firmware's counts, so a job loses what was counted since the last reading.
const LONGEST_GAP_IN_A_JOB: Duration = Duration::from_secs(60);
/// Two scrapes can fall in two resets. Reads at this pace tell that from a GPU that stays silent.
const GAP_WHILE_REFUSED: Duration = Duration::from_secs(10);
const ENGINE_GROUPS: &[Group] = &[Group::Busy, Group::VcnActivity, Group::JpegActivity, Group::Throttle];
const OTHER_TABLE_GROUPS: &[Group] = &[Group::Temp, Group::Power, Group::Clock, Group::Fan, Group::Pcie, Group::Xgmi];

pub fn wants_table(groups: Groups) -> bool {
    groups.has_any(ENGINE_GROUPS) || groups.has_any(OTHER_TABLE_GROUPS)
}

/// What every GPU's source is given.
#[derive(Clone)]
pub struct Options {
    /// Whether DME's percentages of throttling are served.
    has_percentages: bool,
    slow_interval: Duration,
    sustain: Duration,
    logged_faults: LoggedFaults,
}

impl Options {
    pub fn new(settings: &Settings, logged_faults: &LoggedFaults) -> Self {
        let has_percentages = settings.names.dme && settings.groups.has(Group::Throttle);
        Self {
            has_percentages,
            slow_interval: settings.collect.slow_interval,
            sustain: settings.health.sustain,
            logged_faults: logged_faults.clone(),
        }
    }
}

pub struct GpuSource {
    address: PciAddress,
    options: Options,
    scan: LatestScan,
    /// Absent while the driver does not have the GPU.
    files: Option<DeviceFiles>,
    slow_files: SlowFiles,
    signs: Signs,
    library: Option<amdsmi::Client>,
    refused_since: Option<Instant>,
    /// What the last reading with values has called for.
    usual_gap: Option<Duration>,
}

/// What tells that the slow files may have changed.
#[derive(Default)]
struct Signs {
    event_state: Option<Text>,
    has_table: bool,
    /// The firmware's clock, or else its count of energy. It falls at a reset.
    age: Option<u64>,
    /// RDNA3 and RDNA4 have no `age`, and older kernels no `event_state`.
    logged_faults: u64,
}

impl Source for GpuSource {
    fn describe(&self) -> Description {
        let description = Description::new(SCAN, "the GPU", &[], When::After(SCAN));
        Description { gpu: Some(self.address), reads_all_for: Group::OF_FIRMWARE, ..description }
    }

    fn read(&mut self, context: &mut dyn Context) -> Status {
        let Some(location) = self.scan.location_if_chosen(self.address) else {
            self.files = None;
            self.refused_since = None;
            self.set_pace(context);
            return Status::Unused;
        };
        context.send(Update::GpuAsked(self.address));
        // A panic is no fault of the GPU's, and must not look like a read that hangs.
        let reading = catch_unwind(AssertUnwindSafe(|| self.read_at(&location, context))).unwrap_or_default();
        // A read that leaves the firmware alone cannot tell whether the GPU answers.
        if context.groups().has_any(Group::OF_FIRMWARE) {
            let is_refused = reading.as_ref().is_some_and(|reading| reading.refused);
            self.refused_since = is_refused.then(|| self.refused_since.unwrap_or_else(clock::instant));
        }
        if reading.as_ref().is_none_or(|reading| reading.refused || reading.suspended == Some(true)) {
            self.slow_files.forget();
        }
        let gap = reading.as_ref().and_then(|reading| self.longest_gap(reading, context));
        self.usual_gap = gap.or(self.usual_gap);
        // A read that leaves the firmware alone must not put the next full one off.
        if gap.is_some() || context.groups().has_any(Group::OF_FIRMWARE) {
            self.set_pace(context);
        }
        context.send(Update::GpuAnswered(self.address, reading.map(Box::new), context.groups()));
        Status::Working
    }

    fn faults(&self) -> Vec<Fault> {
        let refusal = || Fault::new("no readings from the GPU", "it gives only errors").remedy("see dmesg for a reset");
        let of_library = self.library.iter().flat_map(|library| library.fault.clone());
        let of_files = self.files.iter().flat_map(|files| files.faults().chain(self.slow_files.faults()));
        of_files.chain(of_library).chain(self.refused_since.map(|_| refusal())).collect()
    }
}

impl GpuSource {
    pub fn new(address: PciAddress, options: Options, scan: &LatestScan, library: Option<Arc<Library>>) -> Self {
        Self {
            address,
            scan: scan.clone(),
            files: None,
            slow_files: SlowFiles::new(options.slow_interval),
            options,
            signs: Signs::default(),
            library: library.map(|library| amdsmi::Client::new(library, address)),
            refused_since: None,
            usual_gap: None,
        }
    }

    fn read_at(&mut self, location: &Arc<Location>, context: &mut dyn Context) -> Option<GpuReading> {
        self.files.take_if(|files| !Arc::ptr_eq(&files.location, location));
        let files = self.files.get_or_insert_with(|| {
            self.slow_files.open(location);
            DeviceFiles::new(location.clone())
        });
        let Preamble { identity, suspended } = files.begin_poll()?;
        context.send(Update::GpuIdentity(self.address, identity.clone()));
        let groups = context.groups().to_read();
        let mut reading = GpuReading { suspended, ..GpuReading::default() };
        if groups.has(Group::MemUsage) {
            files.fill_memory(&identity, &mut reading);
        }
        if suspended == Some(true) {
            return Some(reading);
        }

        // The library gets half of the time, which leaves the other half for reading the files in its place.
        let table = read_live(files, self.library.as_mut(), &identity, groups, context.deadline_at(0.5), &mut reading);
        if let Some(outcome) = self.library.as_mut().and_then(amdsmi::Client::take_outcome) {
            if let Some(status) = outcome.status {
                context.send(Update::other(status));
            }
            context.send_faults_of("amdsmi", outcome.faults);
        }
        let event_state = groups.has(Group::Ecc).then(|| files.event_state()).flatten();
        reading.hive_events = event_state.as_deref().and_then(sysfs::hive_events);
        if reading.refused && !is_virtual(identity.device_id) {
            // The driver has the records in memory, and they say why the GPU is refused.
            self.slow_files.fill(
                groups.within(Groups::of(&[Group::Events])),
                true,
                context.deadline_at(0.75),
                &mut reading,
            );
        } else if groups.has_any(Group::OF_FIRMWARE) && !reading.refused && reading.suspended != Some(true) {
            let signs = Signs::new(event_state, table.as_ref(), self.options.logged_faults.count());
            let has_hung = Instant::now() > context.deadline_at(1.0);
            if std::mem::replace(&mut self.signs, signs).differ_from(&self.signs) || has_hung {
                self.slow_files.forget();
            }
            self.slow_files.fill(groups, table.is_some(), context.deadline_at(0.75), &mut reading);
            sysfs::doubt_failed_pages(location.driver_version.as_deref(), &mut reading.retired_pages);
        }
        table.inspect(|table| table::throttling(table, identity.chip(), &mut reading));
        Some(reading)
    }

    fn set_pace(&self, context: &mut dyn Context) {
        let is_in_doubt = self.refused_since.is_some_and(|since| clock::instant() - since < self.options.sustain);
        match is_in_doubt.then_some(GAP_WHILE_REFUSED).into_iter().chain(self.usual_gap).min() {
            Some(gap) => context.read_again_within(gap),
            None => context.read_only_for_scrapes(),
        }
    }

    /// How soon to read the table again if nobody scrapes.
    fn longest_gap(&self, reading: &GpuReading, context: &dyn Context) -> Option<Duration> {
        if self.options.has_percentages && reading.clock.cycles.is_some() {
            return context.groups().has(Group::Throttle).then_some(THROTTLING_WINDOW);
        }
        // A quarter of the time in which a count can wrap unseen leaves room for a failed read.
        let for_wraps =
            reading.accumulators.iter().filter_map(|each| each.scale.longest_gap()).min().map(|gap| gap / 4);
        let has_job = || context.chosen_gpus().iter().any(|gpu| gpu.address == self.address && gpu.may_have_job);
        let for_job = (!reading.accumulators.is_empty() && has_job()).then_some(LONGEST_GAP_IN_A_JOB);
        for_wraps.into_iter().chain(for_job).min()
    }
}

impl Signs {
    fn new(event_state: Option<Text>, table: Option<&Table>, logged_faults: u64) -> Self {
        let age = table.and_then(|table| table.value(Field::FirmwareClock).or(table.value(Field::Energy)));
        Self { event_state, has_table: table.is_some(), age, logged_faults }
    }

    fn differ_from(&self, later: &Self) -> bool {
        self.event_state != later.event_state
            || self.has_table != later.has_table
            || later.age < self.age
            || self.logged_faults != later.logged_faults
    }
}

/// The values that are read in every poll. Returns the table that most came from.
fn read_live(
    files: &mut DeviceFiles,
    library: Option<&mut amdsmi::Client>,
    identity: &Identity,
    groups: Groups,
    library_deadline: Instant,
    reading: &mut GpuReading,
) -> Option<Table> {
    let chip = identity.chip();
    let wants_table = wants_table(groups);
    let mut table = wants_table.then(|| files.table(chip)).flatten();
    if let Some(library) = library.filter(|_| wants_table || groups.has(Group::MemUsage)) {
        let task = amdsmi::Task { identity, wants_table, deadline: library_deadline };
        let served = library.read(&task, &mut table, || files.table(chip), reading);
        reading.backend = Some(if served.is_ok() { Backend::Amdsmi } else { Backend::Sysfs });
    }

    // The driver refuses during a reset, but has no such guard on the partitions' tables.
    let refusal = files.table_refusal().filter(|_| wants_table);
    let refused = refusal.is_some();
    reading.is_fatal = refusal == Some(Errno::ACCESS);
    if groups.has_any(ENGINE_GROUPS) && !refused {
        files.complete_engines(&mut table, identity);
    }
    if let Some(table) = &mut table {
        reading.table_revision = Some((table.revision.0, table.revision.1));
        table::interpret(table, chip, reading);
        sysfs::assign_engines(identity, table, reading);
    }
    // An Instinct's sensors come from the table. While that is refused, they succeed with 0 or with garbage.
    let has_no_sensors = reading.is_fatal || refused && chip.is_instinct();
    files.fill(
        if has_no_sensors { groups.within(Groups::of(&[Group::Pcie])) } else { groups },
        identity,
        table.as_ref(),
        reading,
    );
    if (refused || files.sensors_were_refused(groups)) && !reading.has_live_value() {
        // It may just have fallen asleep.
        reading.suspended = files.is_asleep();
        reading.refused = reading.suspended != Some(true);
    }
    table
}
