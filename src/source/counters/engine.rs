//! What is to be counted on each GPU, and whether that may be done now.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Instant,
};

use super::{
    CounterError, Profiler,
    cycle::{self, AgentRun, WaitUntil},
    failures::Suspect,
    plan::{self, Plan},
    survey::{self, Surveyed},
    totals::AgentTotals,
};
use crate::{
    config::{CounterSettings, Settings},
    model::{Blocks, CounterReading, CounterReport, CounterStatus, Fault, Lifetime, PciAddress},
    source::sysfs::{Inventory, Location, Scanner},
};

/// Further passes wait for the next cycle, so that a large selection costs a job no more than a small one.
const PASSES_PER_CYCLE: usize = 4;
/// Until something that must be installed or granted is looked for again.
pub const CYCLES_TO_RETRY: u32 = 10;

pub struct Engine {
    settings: CounterSettings,
    lifetime: Lifetime,
    profiler: Box<dyn Profiler>,
    scanner: Scanner,
    /// What `targets` were made from. They are made anew when that changes.
    surveyed: Option<(Arc<Inventory>, Vec<PciAddress>)>,
    cycles_since_survey: u32,
    targets: BTreeMap<PciAddress, Target>,
    blocks: BTreeMap<PciAddress, Arc<Blocks>>,
    asleep: BTreeSet<PciAddress>,
    suspect: Suspect,
    unknown_names: Option<String>,
    too_many_series: Option<String>,
}

struct Target {
    location: Arc<Location>,
    /// Or why this GPU is never counted.
    plan: Result<Plan, CounterError>,
    agents: Vec<AgentTotals>,
}

impl Target {
    /// Whether another survey could find what the last did not, as a render node whose permissions came late.
    fn may_appear(&self) -> bool {
        let is_passing = |fault: &CounterError| matches!(fault.status, CounterStatus::Failed | CounterStatus::NoAgent);
        self.plan.as_ref().is_err_and(is_passing) && !self.location.kfd_nodes.is_empty()
    }
}

impl Engine {
    pub fn new(settings: &Settings, lifetime: Lifetime, profiler: Box<dyn Profiler>) -> Self {
        Self {
            settings: settings.counters.clone(),
            lifetime,
            profiler,
            scanner: Scanner::new(&settings.path.rootfs),
            surveyed: None,
            cycles_since_survey: 0,
            targets: BTreeMap::new(),
            blocks: BTreeMap::new(),
            asleep: BTreeSet::new(),
            suspect: Suspect::default(),
            unknown_names: None,
            too_many_series: None,
        }
    }

    pub fn is_stuck(&mut self) -> bool {
        self.profiler.is_stuck()
    }

    /// Returns whether the error of a cycle is one GPU's alone, so that the others may go on.
    pub fn blame_one_gpu(&mut self, error: &CounterError) -> bool {
        self.targets.len() > 1 && self.suspect.take_blame(error, self.settings.interval)
    }

    /// `gpus` are the chosen ones, each with whether it answered the last poll.
    pub fn cycle(&mut self, gpus: &BTreeMap<PciAddress, bool>, wait_until: WaitUntil) -> Result<(), CounterError> {
        let inventory = self.scanner.scan();
        let locations: Vec<_> =
            inventory.locations.iter().filter(|location| gpus.contains_key(&location.address)).cloned().collect();
        let addresses: Vec<_> = locations.iter().map(|location| location.address).collect();
        let is_current = self
            .surveyed
            .as_ref()
            .is_some_and(|(known, chosen)| Arc::ptr_eq(known, &inventory) && *chosen == addresses);
        self.cycles_since_survey = self.cycles_since_survey.saturating_add(1);
        if !is_current || self.cycles_since_survey >= CYCLES_TO_RETRY && self.targets.values().any(Target::may_appear) {
            if !locations.is_empty() {
                self.may_load(&inventory, wait_until)?;
            }
            self.survey(&locations)?;
            self.surveyed = Some((inventory.clone(), addresses));
            self.cycles_since_survey = 0;
        }
        if let Some(why) = &self.too_many_series {
            return Err(CounterError::new(CounterStatus::TooManySeries, why));
        }
        if let Some(why) = self.unknown_names.as_ref().filter(|_| self.lifetime == Lifetime::OnePoll) {
            return Err(CounterError::new(CounterStatus::UnknownCounter, why));
        }
        // The lock is one for a whole GPU, and old releases keep it until exit. So each partition needs its own child.
        let rounds = self.targets.values().map(|target| target.agents.len()).max().unwrap_or(0);
        if rounds > 0 && !self.profiler.has_capability() {
            return Err(CounterStatus::NoCapability.into());
        }
        let most_passes = if self.lifetime == Lifetime::Server { PASSES_PER_CYCLE } else { usize::MAX };
        let mut counted = BTreeSet::new();
        for round in 0..rounds {
            self.may_load(&inventory, wait_until)?;
            let mut runs = Vec::new();
            for Target { location, plan, agents } in self.targets.values_mut() {
                let (Ok(plan), Some(totals)) = (plan, agents.get_mut(round)) else { continue };
                let address = location.address;
                let status = if gpus[&address] { totals.failures.admit() } else { Err(CounterStatus::GpuDown) };
                match status.map_err(CounterError::from).and_then(|()| self.suspect.admit(address)) {
                    Ok(()) => {
                        counted.insert(address);
                        runs.push(AgentRun::new(location, plan, totals, most_passes));
                    }
                    Err(why) => totals.hide(why),
                }
            }
            cycle::count(&mut *self.profiler, runs, &self.settings, wait_until).inspect_err(|fault| {
                self.surveyed.take_if(|_| fault.status == cycle::AGENTS_CHANGED);
            })?;
        }
        for gpu in counted {
            self.suspect.note_good_cycle(gpu, self.settings.interval);
        }
        Ok(())
    }

    /// The SDK opens every render node, chosen or not, and that wakes a GPU.
    fn may_load(&mut self, inventory: &Inventory, wait_until: WaitUntil) -> Result<(), CounterError> {
        self.asleep = inventory
            .locations
            .iter()
            .filter(|location| location.is_asleep())
            .map(|location| location.address)
            .collect();
        match self.asleep.first() {
            None => Ok(wait_until(Instant::now())?),
            Some(_) if self.asleep.len() == inventory.locations.len() => Err(CounterStatus::Asleep.into()),
            Some(first) => Err(CounterError::new(CounterStatus::OtherGpuAsleep, first.to_string())),
        }
    }

    fn survey(&mut self, locations: &[Arc<Location>]) -> Result<(), CounterError> {
        let CounterSettings { selection, dimensions, max_series, .. } = &self.settings;
        let plan = |profiler: &mut dyn Profiler, gpu: &Surveyed| {
            let agent = gpu.agent();
            let chosen = selection.on(gpu.agent(), &gpu.offer);
            if agent.firmware_is_unsafe() {
                Ok(Err(CounterError::new(CounterStatus::OldFirmware, format!("it is {}", agent.cp_firmware))))
            } else if chosen.is_empty() {
                Ok(Err(CounterStatus::Unsupported.into()))
            } else {
                plan::plan(agent, &gpu.offer, &chosen, |names| profiler.fits(agent.kfd_id, names)).map(Ok)
            }
        };
        let found = match locations {
            [] => Vec::new(),
            _ => survey::with_sdk(&mut *self.profiler, locations, plan).inspect_err(|fault| {
                if fault.status == CounterStatus::NoSdk && self.blocks.len() < locations.len() {
                    let listed = survey::with_thunk(&mut *self.profiler, locations).unwrap_or_default();
                    self.blocks = listed.into_iter().map(|(address, blocks)| (address, Arc::new(blocks))).collect();
                }
            })?,
        };
        self.unknown_names = selection.unknown(found.iter().flatten().map(|(gpu, _)| &gpu.offer));
        self.blocks.clear();

        let mut before = std::mem::take(&mut self.targets);
        let mut series = 0;
        for (location, found) in locations.iter().zip(found) {
            let mut earlier = before.remove(&location.address).map(|target| target.agents).unwrap_or_default();
            let mut agents = Vec::new();
            let plan = found.and_then(|(gpu, plan)| {
                self.blocks.insert(location.address, Arc::new(gpu.blocks()));
                let plan = plan?;
                for (partition, agent) in gpu.agents {
                    let totals = AgentTotals::new(agent, partition, dimensions.clone(), &mut earlier);
                    series += totals.series(&plan, &gpu.offer);
                    agents.push(totals);
                }
                Ok(plan)
            });
            self.targets.insert(location.address, Target { location: location.clone(), plan, agents });
        }
        self.too_many_series = (series > *max_series).then(|| {
            format!(
                "these counters would make {series} series, and the limit is {max_series}; choose fewer, fold dimensions \
                 (as with --counters.dimensions xcc), or raise --counters.max-series"
            )
        });
        Ok(())
    }

    /// With whether the SDK worked, if it was needed. After a cycle that did not reach its end,
    /// no GPU has samples until it is counted again.
    pub fn report(&mut self, outcome: Result<(), CounterStatus>) -> (CounterReport, Option<bool>) {
        use CounterStatus::{Asleep, DoesNotFit, OtherGpuAsleep, Starting, UnknownCounter};
        let refusal =
            self.too_many_series.clone().or(self.unknown_names.clone()).map(|why| format!("--counters: {why}"));
        let up = match outcome {
            Ok(()) if self.targets.is_empty() => None,
            Ok(()) => Some(self.targets.values().flat_map(|target| &target.agents).any(AgentTotals::is_counted)),
            Err(status) => status.is_fault().then_some(false),
        };
        let mut gpus = BTreeMap::new();
        if let Err(status) = outcome {
            for totals in self.targets.values_mut().flat_map(|target| &mut target.agents) {
                totals.hide(status.into());
            }
            let asleep = self.asleep.iter().filter(|_| status == OtherGpuAsleep).map(|address| (address, Asleep));
            for (&address, status) in self.blocks.keys().map(|address| (address, status)).chain(asleep) {
                gpus.insert(address, CounterReading::nothing(self.blocks.get(&address).cloned(), status));
            }
        } else {
            for (&address, Target { plan, agents, .. }) in &self.targets {
                let blocks = self.blocks.get(&address).cloned();
                let reading = match plan {
                    Ok(plan) => {
                        let lasting =
                            [(self.unknown_names.is_some(), UnknownCounter), (!plan.unfit.is_empty(), DoesNotFit)];
                        let lasting = lasting.into_iter().filter_map(|(holds, status)| holds.then_some(status));
                        let counts = agents.iter().map(|totals| totals.counts(plan, lasting.clone())).collect();
                        Arc::new(CounterReading { blocks, counts })
                    }
                    Err(fault) => CounterReading::nothing(blocks, fault.status),
                };
                gpus.insert(address, reading);
            }
        }
        (CounterReport { gpus, refusal, otherwise: outcome.err().unwrap_or(Starting) }, up)
    }

    /// What keeps some counters from being counted. GPUs with the same error share one fault.
    pub fn faults(&self) -> Vec<Fault> {
        let mut gpus_by_fault: BTreeMap<CounterError, BTreeSet<String>> = BTreeMap::new();
        for (address, Target { plan, agents, .. }) in &self.targets {
            let lasting = match plan {
                Ok(Plan { unfit, .. }) => {
                    (!unfit.is_empty()).then(|| CounterError::new(CounterStatus::DoesNotFit, unfit.join(", ")))
                }
                Err(fault) => Some(fault.clone()),
            };
            for fault in lasting.into_iter().chain(agents.iter().flat_map(AgentTotals::faults)) {
                gpus_by_fault.entry(fault).or_default().insert(address.to_string());
            }
        }
        let of_gpus = gpus_by_fault.into_iter().map(|(error, gpus)| {
            let gpus: Vec<_> = gpus.into_iter().collect();
            error.as_fault(format!("hardware counters on {} ({})", gpus.join(","), error.status.name()))
        });
        let unknown = self
            .unknown_names
            .iter()
            .map(|why| CounterError::new(CounterStatus::UnknownCounter, why).as_fault("--counters"));
        let limiters =
            self.targets.iter().filter(|(_, target)| target.agents.iter().any(|totals| totals.changed_limiter)).map(
                |(&gpu, _)| {
                    Fault::new("the peak-TOPS limiter has changed", "counting left it so")
                        .on(gpu)
                        .remedy("see ptl/ptl_enable")
                },
            );
        unknown.chain(of_gpus).chain(limiters).collect()
    }
}
