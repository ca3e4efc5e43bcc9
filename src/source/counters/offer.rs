//! The counters that one GPU offers, and what the SDK does not say of them: their slots, folding and quirks.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::{Block, CounterInfo, Text};

/// How many of a block's counters count at once. The SDK has no query for it, and the thunk's figures are too high.
const SLOTS: [(&str, u32); 10] = [
    ("sq", 8),
    ("spi", 6),
    ("tcc", 4),
    ("gl2c", 4),
    ("tcp", 4),
    ("grbm", 2),
    ("ta", 2),
    ("td", 2),
    ("cpc", 2),
    ("cpf", 2),
];
const WORKING_AT_ANY_LEVEL: [&str; 4] = ["GRBM_COUNT", "GRBM_GUI_ACTIVE", "SQ_WAVES", "SQ_BUSY_CYCLES"];
const WORDS_OF_CYCLE_COUNTS: [&str; 8] = ["CYCLE", "CYCLES", "BUSY", "IDLE", "STALL", "STALLED", "GATE", "ALWAYS"];

/// The block whose slots `block` uses.
pub fn slot_owner(block: &str) -> &str {
    if block == "sqc" { "sq" } else { block }
}

pub fn slots(block: &str) -> Option<u32> {
    SLOTS.iter().find(|&&(name, _)| name == slot_owner(block)).map(|&(_, slots)| slots)
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fold {
    Sum,
    Max,
}

impl Fold {
    pub fn function(self) -> fn(f64, f64) -> f64 {
        match self {
            Self::Sum => |a, b| a + b,
            Self::Max => f64::max,
        }
    }
}

/// Copies of a block live through the same cycles, so those do not add up.
pub fn fold(name: &str) -> Fold {
    let counts_cycles = match name.split('_').next() {
        Some("GRBM") => true,
        // The SQ's other "cycles" are those of each wave, CU or SIMD, which are amounts of work.
        Some("SQ") => matches!(name, "SQ_CYCLES" | "SQ_BUSY_CYCLES"),
        _ => name.split('_').any(|word| WORDS_OF_CYCLE_COUNTS.contains(&word)),
    };
    if counts_cycles { Fold::Max } else { Fold::Sum }
}

/// Counters of a WGP have 32 bits, and stick at their highest value.
pub fn is_narrow(dimensions: &[(Text, u16)]) -> bool {
    dimensions.iter().any(|(name, _)| name == "wgp")
}

/// On a Radeon, the others read zero unless its performance level is `profile_standard`.
pub fn works_at_any_level(name: &str) -> bool {
    WORKING_AT_ANY_LEVEL.contains(&name)
}

pub struct Offer(BTreeMap<Text, CounterInfo>);

/// What counting one counter takes of the hardware.
#[derive(Default)]
pub struct Needs<'a> {
    pub counters: BTreeMap<&'a str, &'a CounterInfo>,
    /// Each `accumulate()` takes a slot of the SQ's besides its input's.
    pub accumulators: BTreeSet<&'a str>,
}

impl Offer {
    pub fn new(counters: Vec<CounterInfo>) -> Self {
        Self(counters.into_iter().map(|counter| (counter.name.clone(), counter)).collect())
    }

    pub fn get(&self, name: &str) -> Option<&CounterInfo> {
        self.0.get(name)
    }

    /// In order of name.
    pub fn iter(&self) -> impl Iterator<Item = &CounterInfo> {
        self.0.values()
    }

    /// Follows derived counters to the hardware counters in their expressions.
    pub fn needs<'a>(&'a self, names: impl IntoIterator<Item = &'a str>) -> Needs<'a> {
        let mut needs = Needs::default();
        let mut seen = BTreeSet::new();
        let mut waiting = Vec::from_iter(names);
        while let Some(name) = waiting.pop() {
            let Some(counter) = self.get(name).filter(|_| seen.insert(name)) else { continue };
            if counter.block.is_some() {
                needs.counters.insert(name, counter);
            } else if let Some(expression) = &counter.expression {
                waiting.extend(expression.split(|c: char| !c.is_ascii_alphanumeric() && c != '_'));
                needs
                    .accumulators
                    .extend(expression.split("accumulate").skip(1).filter_map(|call| call.split(')').next()));
            }
        }
        needs
    }

    pub fn blocks(&self) -> Vec<Block> {
        let mut ids: BTreeMap<&Text, Vec<u64>> = BTreeMap::new();
        for counter in self.iter() {
            if let Some(block) = &counter.block {
                ids.entry(block).or_default().push(counter.id);
            }
        }
        // A Radeon's TCP has fewer, by how many depends on the chip.
        let is_radeon = ids.keys().any(|&name| name == "gl2c");
        let slots = |name: &str| slots(name).filter(|_| !(is_radeon && name == "tcp"));
        let block = |(name, counter_ids): (&Text, _)| Block {
            name: name.clone(),
            counter_ids,
            slots: slots(name),
            privileged: None,
        };
        ids.into_iter().map(block).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::mutations;

    #[test]
    fn cycles_of_a_block_fold_by_maximum_and_work_by_sum() {
        let cycles =
            "GRBM_COUNT GRBM_GUI_ACTIVE SQ_BUSY_CYCLES TCC_CYCLE TA_TA_BUSY CPC_CPC_STAT_IDLE TCC_EA0_WRREQ_STALL";
        for name in cycles.split(' ') {
            assert_eq!(fold(name), Fold::Max, "{name}");
        }
        let work = "SQ_WAVES SQ_WAVE_CYCLES SQ_BUSY_CU_CYCLES SQ_VALU_MFMA_BUSY_CYCLES TCC_HIT TCC_BUBBLE GL2C_MISS";
        for name in work.split(' ') {
            assert_eq!(fold(name), Fold::Sum, "{name}");
        }
    }

    #[test]
    fn any_expression_leads_only_to_hardware_counters_that_it_names() {
        let raw = |name: &str| CounterInfo { name: name.into(), block: Some("sq".into()), ..CounterInfo::default() };
        let derived = |name: &str, text: &str| CounterInfo {
            name: name.into(),
            expression: Some(text.into()),
            ..CounterInfo::default()
        };
        let offer = |text: &str| {
            Offer::new(vec![raw("SQ_A"), raw("SQ_B"), raw("SQ_C"), derived("X", text), derived("Y", "SQ_B*X")])
        };
        let expression = "reduce(accumulate(SQ_A, HIGH_RES),sum)/Y/CU_NUM";
        let whole = offer(expression);
        let needs = whole.needs(["X"]);
        assert_eq!((Vec::from_iter(needs.counters.into_keys()), needs.accumulators.len()), (vec!["SQ_A", "SQ_B"], 1));
        for bytes in mutations(expression.as_bytes()) {
            let text = String::from_utf8_lossy(&bytes);
            assert!(offer(&text).needs(["X"]).counters.keys().all(|&name| text.contains(name) || name == "SQ_B"));
        }
    }
}
