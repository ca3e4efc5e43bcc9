//! One child's counting: a few passes on one agent of each GPU.

use std::time::{Duration, Instant};

use super::{board::Board, tally::Tally};
use crate::{
    model::{CounterStatus, Text},
    source::{
        counters::{
            Fault, Profiler, Window,
            formulas::Formula,
            plan::{Pass, Plan},
        },
        sysfs::Location,
    },
};

/// A WGP that is full of waves at 3 GHz fills 32 bits in 22 ms.
const LONGEST_NARROW_WINDOW: Duration = Duration::from_millis(20);

/// The error by which [`count`] asks for another survey.
pub const AGENTS_CHANGED: CounterStatus = CounterStatus::Starting;

pub struct Member<'a> {
    location: &'a Location,
    plan: &'a Plan,
    tally: &'a mut Tally,
    /// A Radeon at a level where most counters read zero.
    restricted: bool,
    peak_limiter: Option<String>,
    turns: Vec<Turn>,
    /// Ends this agent's part in the cycle.
    fault: Option<Fault>,
}

struct Turn {
    pass: usize,
    names: Vec<Text>,
    narrow: bool,
    window: Option<Window>,
}

impl<'a> Member<'a> {
    /// Files can block, so they are read only before and after the child runs.
    pub fn new(location: &'a Location, plan: &'a Plan, tally: &'a mut Tally, most_passes: usize) -> Self {
        let restricted = is_restricted(location, tally);
        let turn = |pass: usize| {
            let Pass { counters, formulas } = &plan.passes[pass];
            let counters: Vec<_> =
                counters.iter().filter(|counter| !restricted || counter.works_at_any_level).collect();
            let is_whole =
                |formula: &&Formula| formula.inputs().all(|input| counters.iter().any(|counter| counter.name == input));
            let is_useful = counters.iter().any(|counter| counter.exported) || formulas.iter().any(is_whole);
            let names = counters.iter().map(|counter| counter.name.clone()).collect();
            is_useful.then(|| Turn { pass, names, narrow: counters.iter().any(|counter| counter.narrow), window: None })
        };
        let in_rotation = (tally.next_pass..plan.passes.len()).chain(0..tally.next_pass);
        let turns = in_rotation.filter_map(turn).take(most_passes).collect();
        Self { location, plan, tally, restricted, peak_limiter: location.peak_limiter(), turns, fault: None }
    }

    fn blame(&self, fault: Fault) -> Fault {
        Fault::new(fault.status, format!("on {}, {}", self.location.address, fault.detail))
    }

    fn settle(self) {
        let Self { location, plan, tally, turns, mut fault, .. } = self;
        if self.peak_limiter.is_some()
            && location.peak_limiter() != self.peak_limiter
            && !std::mem::replace(&mut tally.limiter_reported, true)
        {
            tracing::warn!(gpu = %location.address, "counting has left the peak-TOPS limiter changed; see ptl/ptl_enable");
        }
        // One GPU's errors must not end the counting on the others.
        tally.failures.note(fault.as_mut());
        if let Some(fault) = fault {
            return tally.hide(fault);
        }
        tally.resume(plan, self.restricted || is_restricted(location, tally));
        for Turn { pass, window, .. } in turns {
            window.into_iter().for_each(|window| tally.record(plan, pass, window));
            tally.next_pass = pass + 1;
        }
    }
}

fn is_restricted(location: &Location, tally: &Tally) -> bool {
    tally.agent.is_radeon() && location.performance_level().as_deref() != Some("profile_standard")
}

pub fn count(
    profiler: &mut (dyn Profiler + 'static),
    mut members: Vec<Member>,
    window: Duration,
    board: &Board,
) -> Result<(), Fault> {
    let mut busy: Vec<_> = members.iter_mut().filter(|member| !member.turns.is_empty()).collect();
    let agents: Vec<_> = busy.iter().map(|member| member.tally.agent.clone()).collect();
    let steps = busy.iter().map(|member| member.turns.len()).max().unwrap_or(0);
    if steps > 0 {
        profiler.session(&agents, |profiler, listed| {
            // When a render node comes or goes, HSA numbers the others anew.
            if !agents.iter().all(|agent| listed.contains(agent)) {
                return Err(AGENTS_CHANGED.into());
            }
            for step in 0..steps {
                let due = busy
                    .iter_mut()
                    .map(|member| &mut **member)
                    .filter(|member| member.fault.is_none() && step < member.turns.len());
                let (narrow, wide): (Vec<_>, Vec<_>) = due.partition(|member| member.turns[step].narrow);
                count_together(profiler, wide, step, window, board)?;
                // Starting another GPU takes as long as such a window may last.
                for member in narrow {
                    count_together(profiler, vec![member], step, window.min(LONGEST_NARROW_WINDOW), board)?;
                }
            }
            Ok(())
        })?;
    }
    members.into_iter().for_each(Member::settle);
    Ok(())
}

fn count_together(
    profiler: &mut dyn Profiler,
    members: Vec<&mut Member>,
    step: usize,
    window: Duration,
    board: &Board,
) -> Result<(), Fault> {
    let mut started = Vec::new();
    for member in members {
        board.proceed_at(Instant::now())?;
        match profiler
            .start(member.tally.agent.kfd_id, &member.turns[step].names)
            .map_err(|fault| member.blame(fault))?
        {
            Ok(()) => started.push((member, Instant::now() + window)),
            Err(fault) => member.fault = Some(fault),
        }
    }
    for (member, end) in started {
        board.proceed_at(end)?;
        match profiler.finish(member.tally.agent.kfd_id).map_err(|fault| member.blame(fault))? {
            Ok(window) => member.turns[step].window = Some(window),
            Err(fault) => member.fault = Some(fault),
        }
    }
    Ok(())
}
