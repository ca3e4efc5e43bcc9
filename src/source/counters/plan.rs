//! Packing the chosen counters into passes: sets that the hardware can count at once.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    Agent, CounterError,
    formulas::{self, CYCLES, Formula},
    offer::{self, Offer},
};
use crate::model::Text;

/// The SDK's own check lets through sets that make it abort. AMD's exporter stops at this size too.
const MOST_PER_PASS: usize = 10;
/// For a block whose slots we do not know.
const FEWEST_SLOTS: u32 = 2;

#[derive(Debug, Default)]
pub struct Plan {
    pub passes: Vec<Pass>,
    /// Each counter that the SDK refuses even alone, and each ratio whose inputs it refuses together.
    pub unfit: Vec<String>,
}

#[derive(Debug, Default)]
pub struct Pass {
    pub counters: Vec<Planned>,
    pub formulas: Vec<&'static Formula>,
}

#[derive(Debug)]
pub struct Planned {
    pub name: Text,
    pub block: Option<Text>,
    /// A counter that several passes need is exported from the first alone, so that the totals of that pass cover
    /// the same time.
    pub exported: bool,
    pub narrow: bool,
    pub works_at_any_level: bool,
}

/// `fits` asks the SDK, and only about sets that are within our own limits.
pub fn plan(
    agent: &Agent,
    offer: &Offer,
    chosen: &BTreeSet<Text>,
    mut fits: impl FnMut(&[Text]) -> Result<bool, CounterError>,
) -> Result<Plan, CounterError> {
    let mut sets: Vec<(BTreeSet<Text>, Vec<&Formula>)> = Vec::new();
    let mut unfit = Vec::new();
    let formulas = formulas::for_gpu(agent).filter(|formula| formula.inputs().all(|name| chosen.contains(name)));
    let ratios = formulas.map(|formula| (formula.inputs().map(Text::new_static).collect(), Some(formula)));
    for (group, formula) in ratios.chain(chosen.iter().map(|name| (with_watched_inputs(offer, name), None))) {
        // The first pass that has room, or else a new one.
        let is_placed = |(set, _): &(BTreeSet<_>, _)| set.is_superset(&group);
        let mut home = sets.iter().position(is_placed);
        for (index, set) in sets.iter().map(|(set, _)| set).chain([&BTreeSet::new()]).enumerate() {
            let names: Vec<_> = set.union(&group).cloned().collect();
            if home.is_none() && is_within_limits(offer, &names) && fits(&names)? {
                home = Some(index);
            }
        }
        let Some(home) = home else {
            // A formula that does not fit is left out, and its inputs then come alone.
            unfit.push(group.iter().map(Text::as_str).collect::<Vec<_>>().join(" with "));
            continue;
        };
        sets.resize(sets.len().max(home + 1), Default::default());
        sets[home].0.extend(group);
        sets[home].1.extend(formula);
    }
    // The clock shows whether a window counted at all, so it is read wherever it fits.
    for (set, _) in sets.iter_mut().filter(|(set, _)| !set.contains(CYCLES) && offer.get(CYCLES).is_some()) {
        let names: Vec<_> = set.iter().cloned().chain([CYCLES.into()]).collect();
        if is_within_limits(offer, &names) && fits(&names)? {
            set.insert(CYCLES.into());
        }
    }

    let mut waiting = chosen.clone();
    let mut planned = |name: Text| {
        let inputs = offer.needs([name.as_str()]).counters;
        Planned {
            block: offer.get(&name).and_then(|counter| counter.block.clone()),
            exported: waiting.remove(&name),
            narrow: inputs.values().any(|input| offer::is_narrow(&input.dimensions)),
            works_at_any_level: inputs.keys().all(|input| offer::works_at_any_level(input)),
            name,
        }
    };
    let passes = sets
        .into_iter()
        .map(|(set, formulas)| Pass { counters: set.into_iter().map(&mut planned).collect(), formulas });
    Ok(Plan { passes: passes.collect(), unfit })
}

/// A value that the SDK derives does not show that an input stuck at 32 bits, so those are read beside it.
fn with_watched_inputs(offer: &Offer, name: &Text) -> BTreeSet<Text> {
    let narrow =
        offer.needs([name.as_str()]).counters.into_values().filter(|input| offer::is_narrow(&input.dimensions));
    narrow.map(|input| input.name.clone()).chain([name.clone()]).collect()
}

fn is_within_limits(offer: &Offer, names: &[Text]) -> bool {
    let needs = offer.needs(names.iter().map(Text::as_str));
    let blocks = needs.counters.values().filter_map(|counter| counter.block.as_deref()).map(offer::slot_owner);
    let mut taken: BTreeMap<&str, u32> = BTreeMap::new();
    for block in blocks.chain(needs.accumulators.iter().map(|_| "sq")) {
        *taken.entry(block).or_default() += 1;
    }
    let for_the_clock = usize::from(!needs.counters.contains_key(CYCLES));
    taken.values().sum::<u32>() as usize + for_the_clock <= MOST_PER_PASS
        && taken.iter().all(|(block, &taken)| taken <= offer::slots(block).unwrap_or(FEWEST_SLOTS))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::CounterInfo;

    #[test]
    fn any_selection_is_exported_once_within_the_slots_and_with_each_ratio_whole() {
        let agent = Agent {
            kfd_id: 1,
            runtime_index: 0,
            gfx_version: 90402,
            xccs: 8,
            compute_units: 304,
            simds: 1216,
            cp_firmware: 190,
        };
        let inputs = formulas::for_gpu(&agent).flat_map(Formula::inputs).map(Text::from);
        let others = ["SQ", "SQC", "TCC", "TA", "NEW"]
            .into_iter()
            .flat_map(|block| (0..12).map(move |n| Text::from(format!("{block}_{n}"))));
        let counter = |name: Text| CounterInfo {
            block: name.split('_').next().map(|block| block.to_lowercase().into()),
            name,
            ..CounterInfo::default()
        };
        let offer = Offer::new(inputs.chain(others).map(counter).collect());
        let mut random = fastrand::Rng::with_seed(5);
        for _ in 0..100 {
            let share = random.f32();
            let sdk_limit = random.usize(3..12);
            let chosen: BTreeSet<_> =
                offer.iter().map(|counter| counter.name.clone()).filter(|_| random.f32() < share).collect();
            let Plan { passes, unfit } = plan(&agent, &offer, &chosen, |names| Ok(names.len() <= sdk_limit)).unwrap();
            let mut exported: Vec<_> = passes
                .iter()
                .flat_map(|pass| &pass.counters)
                .filter(|each| each.exported)
                .map(|each| &each.name)
                .collect();
            exported.sort_unstable();
            assert_eq!((exported, unfit), (chosen.iter().collect(), vec![]));
            for Pass { counters, formulas } in &passes {
                let of = |prefix| counters.iter().filter(|counter| counter.name.starts_with(prefix)).count();
                assert!(
                    of("") <= sdk_limit.min(10) && of("SQ") <= 8 && of("TCC") <= 4 && of("TA") <= 2 && of("NEW") <= 2
                );
                assert!(
                    formulas
                        .iter()
                        .flat_map(|formula| formula.inputs())
                        .all(|input| counters.iter().any(|counter| counter.name == input))
                );
            }
        }
    }
}
