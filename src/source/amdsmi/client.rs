//! One GPU's use of the library: whether to ask, what to ask, and which answers to believe.

use std::{array, sync::Arc, time::Instant};

use super::{
    Library, layouts,
    library::{Outcome, Refusal},
    protocol::{Answer, POOLS, Request},
};
use crate::{
    host::backoff::Backoff,
    model::{Fault, GpuReading, Identity, PciAddress},
    source::table::{Revision, Table},
};

/// The library lists GPUs only as it starts, and misses one whose probe or device file comes a moment later.
const RESTARTS_FOR_UNLISTED_GPU: u8 = 3;

pub struct Task<'a> {
    pub identity: &'a Identity,
    pub wants_table: bool,
    pub deadline: Instant,
}

/// The driver's files must serve this poll.
pub struct Declined;

pub struct Client {
    library: Arc<Library>,
    address: PciAddress,
    /// Whether the last poll that wanted a table had to do without the library. Narrower polls follow it.
    declined: bool,
    backoff: Backoff,
    restarts_left: u8,
    /// Why the library cannot serve this GPU, though it runs.
    pub fault: Option<Fault>,
    outcome: Option<Outcome>,
}

impl Client {
    pub fn new(library: Arc<Library>, address: PciAddress) -> Self {
        Self {
            library,
            address,
            declined: false,
            backoff: Backoff::default(),
            restarts_left: RESTARTS_FOR_UNLISTED_GPU,
            fault: None,
            outcome: None,
        }
    }

    /// `None` if the library was not asked since the last call.
    pub fn take_outcome(&mut self) -> Option<Outcome> {
        self.outcome.take()
    }

    /// Puts the library's values in `table`, which holds the driver's, and in `reading`.
    ///
    /// When the library cannot read a table it still succeeds: 27.1 with the last one, and 24.5 with another GPU's.
    /// So its table counts only if the driver's could be read both before and after. That also keeps a GPU that hangs
    /// from taking the child with it.
    pub fn read(
        &mut self,
        task: &Task,
        table: &mut Option<Table>,
        read_again: impl FnOnce() -> Option<Table>,
        reading: &mut GpuReading,
    ) -> Result<(), Declined> {
        if task.identity.unique_id.is_none() && self.library.needs_unique_id() || self.declined && !task.wants_table {
            return Err(Declined);
        }
        if !task.wants_table {
            believe(&self.ask(task, reading)?.0, reading);
            return Ok(());
        }
        self.declined = true;
        table.as_ref().filter(|table| !table.revision.is_apu()).ok_or(Declined)?;
        let (answer, layout) = self.ask(task, reading)?;
        *table = read_again();
        let own = table.as_mut().ok_or(Declined)?;
        match &answer.table {
            Some(Ok(bytes)) if Revision::of(bytes) == Some(own.revision) => layout.overlay(bytes, own),
            Some(Err(why)) => return Err(self.decline(&format!("{why} (the driver's table is {})", own.revision))),
            _ => return Err(self.decline("its table is not of the driver's revision")),
        }
        believe(&answer, reading);
        self.declined = false;
        self.fault = None;
        self.restarts_left = RESTARTS_FOR_UNLISTED_GPU;
        Ok(())
    }

    fn ask(&mut self, task: &Task, reading: &GpuReading) -> Result<(Answer, &'static layouts::Known), Declined> {
        let may_ask = self.backoff.is_due();
        let request = if may_ask { request(task, reading) } else { Request::default() };
        match self.library.ask((self.address, task.identity.unique_id), request, task.deadline, &mut self.outcome) {
            Ok(answered) if may_ask => Ok(answered),
            Err(Refusal::UnknownGpu) if self.restarts_left > 0 => Err(self.ask_for_restart()),
            Err(Refusal::UnknownGpu) => Err(self.decline("it does not list this GPU")),
            _ => Err(Declined),
        }
    }

    fn ask_for_restart(&mut self) -> Declined {
        if self.backoff.is_due() {
            self.backoff.fail();
            self.restarts_left -= 1;
            self.library.restart_soon();
        }
        Declined
    }

    fn decline(&mut self, why: &str) -> Declined {
        if self.backoff.is_due() {
            self.backoff.fail();
        }
        let fault =
            Fault::new("reading the driver's files, since amd-smi cannot serve this GPU", why).of_source("amdsmi");
        self.fault =
            Some(fault.remedy("install a libamd_smi that is no older than the driver, or use --backend sysfs"));
        Declined
    }
}

fn request(task: &Task, reading: &GpuReading) -> Request {
    // Asked about a pool that the driver does not manage, the library forks and opens /dev/kfd. Asked about a split
    // GPU, it may answer for one partition.
    let has_pool = |pool| {
        reading.memory_size.get(pool).and(reading.memory_used.get(pool)).is_some()
            && task.identity.partitions.is_empty()
    };
    Request { gpu: 0, table: task.wants_table, pools: array::from_fn(|index| has_pool(POOLS[index].0)) }
}

/// The library reports some failures as a successful 0 or all ones. Those are left for the driver's files to settle.
fn believe(answer: &Answer, reading: &mut GpuReading) {
    let real =
        |value: Option<u64>| value.filter(|&value| !matches!(value, 0 | 0xffff_ffff | u64::MAX)).map(|v| v as f64);
    for ((pool, _), used) in POOLS.into_iter().zip(answer.used_bytes) {
        if let Some(used) = real(used) {
            reading.memory_used.replace(pool, used);
        }
    }
}
