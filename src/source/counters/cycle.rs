//! One child's counting: a few passes on one agent of each GPU.

use std::time::{Duration, Instant};

use super::{
    CounterError, Profiler, Window,
    formulas::Formula,
    plan::{Pass, Plan},
    totals::AgentTotals,
};
use crate::{
    config::CounterSettings,
    model::{CounterStatus, Text},
    source::sysfs::Location,
};

/// A WGP that is full of waves at 3 GHz fills 32 bits in 22 ms.
const LONGEST_NARROW_WINDOW: Duration = Duration::from_millis(20);

/// The error by which [`count`] asks for another survey.
pub const AGENTS_CHANGED: CounterStatus = CounterStatus::Starting;

/// Waits until a time. An error is why counting must end first.
pub type WaitUntil<'a> = &'a mut dyn FnMut(Instant) -> Result<(), CounterStatus>;

/// One agent's part in a cycle.
pub struct AgentRun<'a> {
    location: &'a Location,
    plan: &'a Plan,
    totals: &'a mut AgentTotals,
    /// A Radeon at a level where most counters read zero.
    restricted: bool,
    peak_limiter: Option<String>,
    steps: Vec<PassRun>,
    /// Ends this agent's part in the cycle.
    fault: Option<CounterError>,
}

struct PassRun {
    pass: usize,
    names: Vec<Text>,
    narrow: bool,
    window: Option<Window>,
}

impl<'a> AgentRun<'a> {
    /// Files can block, so they are read only before and after the child runs.
    pub fn new(location: &'a Location, plan: &'a Plan, totals: &'a mut AgentTotals, most_passes: usize) -> Self {
        let restricted = is_restricted(location, totals);
        let step = |pass: usize| {
            let Pass { counters, formulas } = &plan.passes[pass];
            let counters: Vec<_> =
                counters.iter().filter(|counter| !restricted || counter.works_at_any_level).collect();
            let is_whole =
                |formula: &&Formula| formula.inputs().all(|input| counters.iter().any(|counter| counter.name == input));
            let is_useful = counters.iter().any(|counter| counter.exported) || formulas.iter().any(is_whole);
            let names = counters.iter().map(|counter| counter.name.clone()).collect();
            is_useful.then(|| PassRun {
                pass,
                names,
                narrow: counters.iter().any(|counter| counter.narrow),
                window: None,
            })
        };
        let in_rotation = (totals.next_pass..plan.passes.len()).chain(0..totals.next_pass);
        let steps = in_rotation.filter_map(step).take(most_passes).collect();
        Self { location, plan, totals, restricted, peak_limiter: location.peak_limiter(), steps, fault: None }
    }

    fn blame(&self, fault: CounterError) -> CounterError {
        let address = self.location.address;
        CounterError { detail: format!("on {address}, {}", fault.detail), culprit: Some(address), ..fault }
    }

    fn settle(self, interval: Duration) {
        let Self { location, plan, totals, steps, mut fault, .. } = self;
        totals.changed_limiter |= self.peak_limiter.is_some() && location.peak_limiter() != self.peak_limiter;
        // One GPU's errors must not end the counting on the others.
        totals.failures.note(fault.as_mut(), interval);
        if let Some(fault) = fault {
            return totals.hide(fault);
        }
        totals.resume(plan, self.restricted || is_restricted(location, totals));
        for PassRun { pass, window, .. } in steps {
            if let Some(window) = window {
                totals.record(plan, pass, window);
            }
            totals.next_pass = pass + 1;
        }
    }
}

fn is_restricted(location: &Location, totals: &AgentTotals) -> bool {
    totals.agent.is_radeon() && location.performance_level().as_deref() != Some("profile_standard")
}

pub fn count(
    profiler: &mut (dyn Profiler + 'static),
    mut runs: Vec<AgentRun>,
    &CounterSettings { window, interval, .. }: &CounterSettings,
    wait_until: WaitUntil,
) -> Result<(), CounterError> {
    let mut busy: Vec<_> = runs.iter_mut().filter(|run| !run.steps.is_empty()).collect();
    let agents: Vec<_> = busy.iter().map(|run| run.totals.agent.clone()).collect();
    let steps = busy.iter().map(|run| run.steps.len()).max().unwrap_or(0);
    if steps > 0 {
        profiler.session(&agents, |profiler, listed| {
            // When a render node comes or goes, HSA numbers the others anew.
            if !agents.iter().all(|agent| listed.contains(agent)) {
                return Err(AGENTS_CHANGED.into());
            }
            for step in 0..steps {
                let due =
                    busy.iter_mut().map(|run| &mut **run).filter(|run| run.fault.is_none() && step < run.steps.len());
                let (narrow, wide): (Vec<_>, Vec<_>) = due.partition(|run| run.steps[step].narrow);
                count_together(profiler, wide, step, window, wait_until)?;
                // Starting another GPU takes as long as such a window may last.
                for run in narrow {
                    count_together(profiler, vec![run], step, window.min(LONGEST_NARROW_WINDOW), wait_until)?;
                }
            }
            Ok(())
        })?;
    }
    for run in runs {
        run.settle(interval);
    }
    Ok(())
}

fn count_together(
    profiler: &mut dyn Profiler,
    runs: Vec<&mut AgentRun>,
    step: usize,
    window: Duration,
    wait_until: WaitUntil,
) -> Result<(), CounterError> {
    let mut started = Vec::new();
    for run in runs {
        wait_until(Instant::now())?;
        match profiler.start(run.totals.agent.kfd_id, &run.steps[step].names).map_err(|fault| run.blame(fault))? {
            Ok(()) => started.push((run, Instant::now() + window)),
            Err(fault) => run.fault = Some(fault),
        }
    }
    for (run, end) in started {
        wait_until(end)?;
        match profiler.finish(run.totals.agent.kfd_id).map_err(|fault| run.blame(fault))? {
            Ok(window) => run.steps[step].window = Some(window),
            Err(fault) => run.fault = Some(fault),
        }
    }
    Ok(())
}
