//! The sockets of an EPYC: one source for HSMP and k10temp, and one for powercap.

mod hsmp;
mod k10temp;
mod mailbox;
mod powercap;
mod processor;

use std::path::Path;

use hsmp::Hsmp;
use k10temp::Sensors;
pub use powercap::Powercap;
use processor::Search;

use super::{Context, Description, Source, Status, When};
use crate::model::{Fault, Group, SocketReading, Update};

pub struct EpycSource {
    search: Search,
    hsmp: Option<Hsmp>,
    sensors: Sensors,
}

impl EpycSource {
    pub fn new(root: &Path) -> Self {
        Self { search: Search::new(root), hsmp: None, sensors: Sensors::default() }
    }
}

impl Source for EpycSource {
    fn describe(&self) -> Description {
        Description::new("hsmp", "the CPU sockets", &[Group::CpuPower], When::EachPoll)
    }

    fn read(&mut self, context: &mut dyn Context) -> Status {
        let Some((epyc, root, is_due)) = self.search.epyc() else { return Status::Unused };
        let hsmp = self.hsmp.get_or_insert_with(|| Hsmp::new(root, epyc.has_known_messages));
        if is_due {
            hsmp.search(&epyc.sockets);
            self.sensors = Sensors::search(root);
        }
        let reading =
            |&number| SocketReading { number, temperatures: self.sensors.read(number), ..SocketReading::default() };
        let mut readings: Vec<_> = epyc.sockets.iter().map(reading).collect();
        let works = hsmp.fill(&mut readings);
        context.send(Update::other(readings));
        works.map_or(Status::Unused, Status::from)
    }

    fn faults(&self) -> Vec<Fault> {
        self.hsmp.iter().flat_map(|hsmp| hsmp.fault.clone()).chain(self.sensors.faults()).collect()
    }
}
