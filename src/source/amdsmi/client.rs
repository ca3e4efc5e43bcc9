//! One GPU's use of the library: whether to ask, what to ask, and which answers to believe.

use std::{array, sync::Arc, time::Instant};

use super::{
    Library, LibraryUse, layouts,
    library::Refusal,
    protocol::{Answer, POOLS, Request, SENSORS},
};
use crate::{
    helper::Backoff,
    model::{GpuReading, Group, Groups, Identity, PciAddress},
    source::{
        gpu::OwnTable,
        table::{Field, Revision, Table},
    },
};

pub struct Task<'a> {
    pub identity: &'a Identity,
    pub groups: Groups,
    pub wants_table: bool,
    pub deadline: Instant,
}

/// The driver's files must serve this poll.
pub struct Declined;

pub struct Client {
    library: Arc<Library>,
    address: PciAddress,
    /// A table read from the driver. Having one also shows that the GPU answers, before it can hang the child.
    shape: Option<Table>,
    retry_at: Instant,
    backoff: Backoff,
    logged: bool,
}

impl Client {
    pub fn new(library: Arc<Library>, address: PciAddress) -> Self {
        Self { library, address, shape: None, retry_at: Instant::now(), backoff: Backoff::default(), logged: false }
    }

    /// Adds the cheap calls' answers to `reading`, and returns the table if `task` wants one.
    pub fn read(
        &mut self,
        task: &Task,
        own: &mut OwnTable,
        reading: &mut GpuReading,
        usage: &mut LibraryUse,
    ) -> Result<Option<Table>, Declined> {
        // Put back only on success, so that after any trouble the driver's table is looked at first.
        let shape = self.shape.take().or_else(|| own.get().cloned()).ok_or(Declined)?;
        let can_match = task.identity.unique_id.is_some() || !self.library.needs_unique_id();
        if shape.revision.is_apu() || !can_match {
            return Err(Declined);
        }
        let may_ask = Instant::now() >= self.retry_at;
        let request = if may_ask { request(task, reading) } else { Request::default() };
        let (answer, layout) =
            match self.library.ask((self.address, task.identity.unique_id), request, task.deadline, usage) {
                Ok(answered) if may_ask => answered,
                Err(Refusal::UnknownGpu) => return Err(self.decline("it does not list this GPU")),
                _ => return Err(Declined),
            };
        let table = match &answer.table {
            None => None,
            Some(Ok(bytes)) if Revision::of(bytes) == Some(shape.revision) => {
                Some(complete(layout.decode(bytes, &shape), &shape, own))
            }
            Some(Ok(_)) => return Err(self.decline("its table is not of the driver's revision")),
            Some(Err(why)) => return Err(self.decline(&format!("{why} (the driver's table is {})", shape.revision))),
        };
        believe(&answer, reading);
        self.shape = Some(own.if_read().cloned().unwrap_or(shape));
        Ok(table)
    }

    fn decline(&mut self, why: &str) -> Declined {
        if Instant::now() >= self.retry_at {
            self.retry_at = Instant::now() + self.backoff.next_delay();
        }
        if !std::mem::replace(&mut self.logged, true) {
            tracing::warn!(gpu = %self.address, "reading the driver's files, since amd-smi cannot serve this GPU: {why}");
        }
        Declined
    }
}

fn request(task: &Task, reading: &GpuReading) -> Request {
    // Asked about a pool that the driver does not manage, the library forks and opens /dev/kfd. Asked about a split
    // GPU, it may answer for one partition.
    let has_pool = |pool| reading.memory_size.get(pool).is_some() && task.identity.partitions.is_empty();
    Request {
        gpu: 0,
        table: task.wants_table,
        pools: array::from_fn(|index| has_pool(POOLS[index].0)),
        temperature_limits: task.groups.has(Group::Temp),
        power_cap: task.groups.has(Group::Power),
    }
}

/// Takes from the driver's table what the library's struct has no room for.
fn complete(mut table: Table, shape: &Table, own: &mut OwnTable) -> Table {
    for field in shape.fields() {
        if layouts::lacks(&table, shape, field) {
            // This one is needed only on the first poll, which reads the driver's table anyway.
            match if field == Field::FirmwareClock { own.if_read() } else { own.get() } {
                Some(own) => table.copy(field, own),
                None => table.set(field, 0, []),
            }
        }
    }
    table
}

/// The library reports some failures as a successful 0 or all ones. Those are left for the driver's files to settle.
fn believe(answer: &Answer, reading: &mut GpuReading) {
    let real =
        |value: Option<u64>| value.filter(|&value| !matches!(value, 0 | 0xffff_ffff | u64::MAX)).map(|v| v as f64);
    for ((pool, _), used) in POOLS.into_iter().zip(answer.used_bytes) {
        reading.memory_used.fill(pool, || real(used));
    }
    for (index, sensor) in SENSORS.into_iter().enumerate() {
        let limit = |limits: [_; SENSORS.len()]| real(limits[index]).filter(|&celsius| celsius < 255.0);
        reading.critical_temperatures.fill(sensor, || limit(answer.critical_celsius));
        reading.emergency_temperatures.fill(sensor, || limit(answer.emergency_celsius));
    }
    reading.power_cap =
        real(answer.cap_microwatts).map(|micro| micro / 1e6).filter(|watts| (1.0..65535.0).contains(watts));
}
