//! Each socket's energy.

use std::{
    collections::BTreeMap,
    io::ErrorKind,
    path::{Path, PathBuf},
};

use super::processor::Search;
use crate::{
    host::file,
    model::{Accumulator, Counted, Fault, Group, Part, Scale, SocketEnergy, Update},
    source::{Context, Description, Source, Status, When},
};

/// Well above any socket. The count wraps at about 65 kJ, so at this power it lasts half a minute.
const MOST_WATTS: f64 = 2e3;

pub struct Powercap {
    search: Search,
    /// By socket: the file of microjoules, and where they wrap.
    meters: BTreeMap<u16, (PathBuf, u64)>,
    fault: Option<Fault>,
}

impl Powercap {
    pub fn new(root: &Path) -> Self {
        Self { search: Search::new(root), meters: BTreeMap::new(), fault: None }
    }
}

impl Source for Powercap {
    fn describe(&self) -> Description {
        Description::new("powercap", "the CPU sockets' meters", &[Group::CpuPower], When::EachPoll)
    }

    fn read(&mut self, context: &mut dyn Context) -> Status {
        if let Some((_, root, true)) = self.search.epyc() {
            self.meters = meters(root);
            let is_denied =
                |path: &Path| file::read(path, 64).is_err_and(|error| error.kind() == ErrorKind::PermissionDenied);
            let denied = self.meters.extract_if(.., |_, (path, _)| is_denied(path)).count();
            self.fault =
                (denied > 0).then(|| Fault::note("no energy of the CPU sockets", "it can be read only by root"));
        }
        let scale = |range| Scale::Amount { step: 1e-6, most_per_second: MOST_WATTS, wraps_at: Some(range) };
        if let Some(gap) = self.meters.values().filter_map(|&(_, range)| scale(range).longest_gap()).min() {
            context.read_again_within(gap);
        }
        let read = |(&socket, (path, range)): (&u16, &(PathBuf, u64))| {
            let count = number(path).filter(|count| count <= range)?;
            Some(SocketEnergy {
                socket,
                energy: Accumulator::new(Counted::Energy, Part::default(), count, scale(*range)),
            })
        };
        let sockets: Vec<_> = self.meters.iter().filter_map(read).collect();
        let status = if self.meters.is_empty() { Status::Unused } else { (sockets.len() == self.meters.len()).into() };
        context.send(Update::SocketEnergy(sockets));
        status
    }

    fn faults(&self) -> Vec<Fault> {
        self.fault.iter().cloned().collect()
    }
}

fn meters(root: &Path) -> BTreeMap<u16, (PathBuf, u64)> {
    let class = root.join("sys/class/powercap");
    let meter = |zone: PathBuf| {
        let socket = file::text(&zone.join("name"))?.strip_prefix("package-")?.parse().ok()?;
        // A range under a kilojoule is garbage, and would have us read without pause.
        let range = number(&zone.join("max_energy_range_uj")).filter(|&range| range >= 1_000_000_000)?;
        Some((socket, (zone.join("energy_uj"), range)))
    };
    let zones = file::names_in(&class).into_iter().filter(|name| name.starts_with("intel-rapl:"));
    zones.filter_map(|name| meter(class.join(name))).collect()
}

fn number(path: &Path) -> Option<u64> {
    file::text(path)?.parse().ok()
}
