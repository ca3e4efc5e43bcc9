//! The source that lists the GPUs, and adds a source for each one that is chosen.

use std::{collections::BTreeSet, sync::Arc};

use anyhow::anyhow;

use super::device::{GpuSource, Options};
use crate::{
    config::{BackendChoice, Settings},
    model::{Fault, Lifetime, PciAddress, Update},
    source::{
        Context, Description, Source, Status, When,
        amdsmi::Library,
        logged_faults::LoggedFaults,
        sysfs::{BusScanner, LatestScan, SCAN, Scan, Scanner},
    },
};

/// The demo moves its values here.
pub type BeforePoll = Box<dyn FnMut() + Send>;

pub struct GpuList {
    scanner: Scanner,
    bus: BusScanner,
    latest: LatestScan,
    library: Option<Arc<Library>>,
    before_poll: Option<BeforePoll>,
    options: Options,
    with_source: BTreeSet<PciAddress>,
    fault: Option<Fault>,
}

impl GpuList {
    pub fn new(
        settings: &Settings,
        lifetime: Lifetime,
        latest: &LatestScan,
        logged_faults: &LoggedFaults,
        before_poll: Option<BeforePoll>,
    ) -> anyhow::Result<Self> {
        let library = (settings.backend != BackendChoice::Sysfs).then(|| Arc::new(Library::new(settings, lifetime)));
        if let Some(library) = library.as_ref().filter(|_| settings.backend == BackendChoice::Amdsmi) {
            library
                .require()
                .map_err(|why| anyhow!("--backend amdsmi: {why}; try --amdsmi.library or --backend sysfs"))?;
        }
        Ok(Self {
            scanner: Scanner::new(&settings.path.rootfs),
            bus: BusScanner::new(&settings.path.rootfs),
            latest: latest.clone(),
            library,
            before_poll,
            options: Options::new(settings, logged_faults),
            with_source: BTreeSet::new(),
            fault: None,
        })
    }
}

impl Source for GpuList {
    fn describe(&self) -> Description {
        Description::new(SCAN, "the list of GPUs", &[], When::EachPoll)
    }

    fn read(&mut self, context: &mut dyn Context) -> Status {
        if let Some(before_poll) = &mut self.before_poll {
            before_poll();
        }
        let inventory = self.scanner.scan_until(context.deadline_at(1.0 / 3.0));
        // A failure of our own, such as a lack of descriptors, must not be taken for lost GPUs.
        let bus = self.bus.scan(&inventory, context.deadline_at(0.5));
        self.fault = bus.as_ref().err().map(|error| Fault::new("cannot list the GPUs", error));
        let Ok(bus) = bus else {
            self.latest.replace(Scan::default());
            return Status::Failing;
        };
        context.send(Update::Bus(bus.clone()));

        let chosen: Vec<_> = context.chosen_gpus().iter().map(|gpu| gpu.address).collect();
        let before = self.with_source.len();
        for &address in chosen.iter().filter(|&&address| self.with_source.insert(address)) {
            context.add_source(Box::new(GpuSource::new(
                address,
                self.options.clone(),
                &self.latest,
                self.library.clone(),
            )));
        }
        if self.with_source.len() > before {
            tracing::info!(found = inventory.locations.len(), chosen = chosen.len(), "found GPUs");
        }
        let earlier = self.latest.replace(Scan { inventory: inventory.clone(), bus, chosen });
        if let Some(library) =
            self.library.as_ref().filter(|_| before > 0 && !Arc::ptr_eq(&earlier.inventory, &inventory))
        {
            library.restart_soon();
        }
        Status::Working
    }

    fn faults(&self) -> Vec<Fault> {
        self.scanner.faults().chain(self.bus.faults()).chain(self.fault.clone()).collect()
    }
}
