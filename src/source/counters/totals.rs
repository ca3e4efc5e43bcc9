//! One agent's windows: checked, folded and added up.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::{
    Agent, CounterError, Records, Window,
    failures::Failures,
    formulas::CYCLES,
    offer::{self, Offer},
    plan::{Pass, Plan, Planned},
};
use crate::{
    config::KeptDimensions,
    model::{CounterStatus, CounterValues, Counts, Derived, Dimension, DimensionKind, Place, Position, Text},
};

pub struct AgentTotals {
    pub agent: Agent,
    pub next_pass: usize,
    pub failures: Failures,
    pub changed_limiter: bool,
    partition: Option<Position>,
    kept: KeptDimensions,
    /// These outlast faults, so that a total never falls.
    values: BTreeMap<Text, Arc<CounterValues>>,
    /// How each pass went when it last ran. Only a good one has samples.
    outcomes: BTreeMap<usize, Result<Vec<Derived>, CounterStatus>>,
    /// Why no pass has samples.
    hidden: Option<CounterError>,
    restricted: bool,
}

/// Where a label's index comes from.
struct Axis {
    dimension: Dimension,
    /// The place among the SDK's dimensions, if it has this one.
    source: Option<usize>,
    offset: u16,
}

impl AgentTotals {
    /// Goes on from the totals of the same partition in `earlier`.
    pub fn new(agent: Agent, partition: Option<Position>, kept: KeptDimensions, earlier: &mut [Self]) -> Self {
        let same = earlier.iter_mut().find(|totals| totals.partition == partition);
        let (values, failures) =
            same.map(|totals| (std::mem::take(&mut totals.values), totals.failures)).unwrap_or_default();
        Self {
            agent,
            next_pass: Default::default(),
            failures,
            changed_limiter: Default::default(),
            partition,
            kept,
            values,
            outcomes: Default::default(),
            hidden: Default::default(),
            restricted: Default::default(),
        }
    }

    pub fn series(&self, plan: &Plan, offer: &Offer) -> usize {
        let of_counter = |counter: &Planned| {
            let dimensions = offer.get(&counter.name).map_or(&[][..], |info| &info.dimensions);
            let sources = self.axes(counter, dimensions).into_iter().filter_map(|axis| axis.source);
            let places = sources.fold(1_u32, |places, source| places.saturating_mul(dimensions[source].1.into()));
            places as usize + usize::from(counter.block.is_some())
        };
        let exported = plan.passes.iter().flat_map(|pass| &pass.counters).filter(|counter| counter.exported);
        exported.map(of_counter).sum()
    }

    pub fn is_counted(&self) -> bool {
        self.hidden.is_none()
    }

    pub fn hide(&mut self, why: CounterError) {
        self.outcomes.clear();
        self.hidden = Some(why);
    }

    pub fn resume(&mut self, plan: &Plan, restricted: bool) {
        let restricted =
            restricted && plan.passes.iter().flat_map(|pass| &pass.counters).any(|counter| !counter.works_at_any_level);
        if std::mem::replace(&mut self.restricted, restricted) != restricted {
            self.outcomes.clear();
        }
        self.hidden = None;
    }

    pub fn record(&mut self, plan: &Plan, index: usize, mut window: Window) {
        let pass = &plan.passes[index];
        // The level may have changed while the window was open.
        window.counters.retain(|records| self.counted(pass).any(|counter| counter.name == records.name));
        let outcome = self.check(pass, &window).map(|()| {
            for counter in self.counted(pass).filter(|counter| counter.exported) {
                if let Some(records) = window.records(&counter.name) {
                    self.add(counter, records, window.seconds);
                }
            }
            pass.formulas.iter().filter_map(|formula| formula.evaluate(&self.agent, &window)).collect()
        });
        self.outcomes.insert(index, outcome);
    }

    pub fn counts(&self, plan: &Plan, lasting: impl Iterator<Item = CounterStatus>) -> Counts {
        let mut statuses: BTreeSet<_> = lasting.chain(self.statuses()).collect();
        if statuses.is_empty() {
            statuses.insert(CounterStatus::Ok);
        }
        let partition = self.partition;
        let compute_units = self.is_counted().then_some(self.agent.compute_units);
        let mut counts = Counts { partition, compute_units, statuses, ..Counts::default() };
        for (&index, outcome) in &self.outcomes {
            let Ok(derived) = outcome else { continue };
            let exported = self.counted(&plan.passes[index]).filter(|counter| counter.exported);
            counts.counters.extend(exported.filter_map(|counter| self.values.get(&counter.name).cloned()));
            counts.derived.extend(derived);
        }
        counts
    }

    /// Those of this agent's own.
    pub fn faults(&self) -> Vec<CounterError> {
        use CounterStatus::{DriverLacksLock, LockRefused, NoAgent};
        match &self.hidden {
            None => self.statuses().into_iter().map(CounterError::from).collect(),
            Some(fault)
                if !fault.detail.is_empty() || matches!(fault.status, DriverLacksLock | LockRefused | NoAgent) =>
            {
                vec![fault.clone()]
            }
            Some(_) => Vec::new(),
        }
    }

    fn statuses(&self) -> Vec<CounterStatus> {
        let of_windows = self.outcomes.values().filter_map(|outcome| outcome.as_ref().err().copied());
        match &self.hidden {
            Some(fault) => vec![fault.status],
            None => of_windows.chain(self.restricted.then_some(CounterStatus::PerformanceLevel)).collect(),
        }
    }

    fn counted<'a>(&self, pass: &'a Pass) -> impl Iterator<Item = &'a Planned> + use<'a> {
        let restricted = self.restricted;
        pass.counters.iter().filter(move |counter| !restricted || counter.works_at_any_level)
    }

    fn check(&self, pass: &Pass, window: &Window) -> Result<(), CounterStatus> {
        for counter in self.counted(pass) {
            let records = window.records(&counter.name).filter(|records| !records.values.is_empty());
            let records = records.ok_or(CounterStatus::BadWindow)?;
            let any = |test: fn(f64) -> bool| records.values.iter().any(|&(_, value)| test(value));
            if counter.block.is_none() {
                continue;
            }
            // A clock that stood still means that nothing was counting.
            if any(|value| !(0.0..u64::MAX as f64).contains(&value))
                || counter.name == CYCLES && !any(|value| value > 0.0)
            {
                return Err(CounterStatus::BadWindow);
            }
            if offer::is_narrow(&records.dimensions) && any(|value| value >= u32::MAX.into()) {
                return Err(CounterStatus::Saturated);
            }
        }
        Ok(())
    }

    fn add(&mut self, counter: &Planned, records: &Records, seconds: f64) {
        let axes = self.axes(counter, &records.dimensions);
        let fold = offer::fold(&counter.name).function();
        let mut values = BTreeMap::new();
        for (indices, value) in &records.values {
            let mut place = Place::default();
            for (index, axis) in place.iter_mut().zip(&axes) {
                *index = axis.source.and_then(|source| indices.get(source)).unwrap_or(&0).saturating_add(axis.offset);
            }
            // What the SDK derives may be a ratio, which cannot be folded.
            let merge = |sum: &mut f64| *sum = if counter.block.is_some() { fold(*sum, *value) } else { f64::NAN };
            values.entry(place).and_modify(merge).or_insert(*value);
        }
        values.retain(|_, value| value.is_finite());
        let dimensions = axes.iter().map(|axis| axis.dimension).collect();
        let latest = (records.values.iter().map(|(_, value)| value).sum(), seconds);
        let mut now = CounterValues {
            name: counter.name.clone(),
            block: counter.block.clone(),
            seconds,
            dimensions,
            values,
            latest,
        };

        // If the shape has changed, events and seconds start again together.
        let is_alike = |before: &&Arc<CounterValues>| {
            before.dimensions == now.dimensions && before.values.keys().eq(now.values.keys())
        };
        if let Some(before) = self.values.get(&counter.name).filter(is_alike).filter(|_| counter.block.is_some()) {
            now.seconds += before.seconds;
            for (value, total) in now.values.values_mut().zip(before.values.values()) {
                *value += total;
            }
        }
        self.values.insert(counter.name.clone(), Arc::new(now));
    }

    /// The dimensions that become labels, in the order of their kinds.
    fn axes(&self, counter: &Planned, dimensions: &[(Text, u16)]) -> Vec<Axis> {
        let axis = |(source, (name, size)): (usize, &(Text, u16))| {
            Some(Axis {
                dimension: Dimension { kind: DimensionKind::of_counter(name)?, size: *size },
                source: Some(source),
                offset: 0,
            })
        };
        let mut axes: Vec<_> = dimensions.iter().enumerate().filter_map(axis).collect();
        // The SDK numbers a partition's XCCs from 0, and leaves the dimension out if there is only one.
        if let Some(partition) = self.partition {
            let xccs = self.agent.xccs;
            let own =
                axes.iter().position(|axis| axis.dimension.kind == DimensionKind::Xcc).map(|index| axes.remove(index));
            if own.is_some() || xccs == 1 {
                let dimension = Dimension { kind: DimensionKind::Xcc, size: xccs * partition.dimension.size };
                let source = own.and_then(|own| own.source).filter(|_| xccs > 1);
                axes.push(Axis { dimension, source, offset: xccs * partition.index });
            }
        }
        axes.retain(|axis| counter.block.is_none() || self.kept.has(axis.dimension.kind));
        axes.sort_by_key(|axis| axis.dimension.kind);
        axes.dedup_by_key(|axis| axis.dimension.kind);
        axes.truncate(Place::default().len());
        axes
    }
}
