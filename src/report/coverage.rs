//! For how much of a period there is data, node by node.

use std::collections::BTreeMap;

use serde::Serialize;

use super::words;
use crate::model::{Period, Text};

const GAPS_IN_TEXT: usize = 10;

pub struct Coverage {
    period: Period,
    /// Every node that should have data is a key.
    gaps: BTreeMap<Text, Vec<Period>>,
}

#[derive(Serialize)]
pub struct Gap {
    node: Text,
    from: String,
    to: String,
}

impl Coverage {
    pub fn new(period: Period, gaps: impl IntoIterator<Item = (Text, Vec<Period>)>) -> Self {
        Self { period, gaps: gaps.into_iter().collect() }
    }

    /// `None` if no node is known.
    pub fn ratio(&self) -> Option<f64> {
        let missing: f64 = self.gaps.values().flatten().map(|gap| gap.seconds()).sum();
        (!self.gaps.is_empty()).then(|| (1.0 - missing / (self.gaps.len() as f64 * self.period.seconds())).max(0.0))
    }

    pub fn seconds_missing(&self, node: &str, period: Period) -> f64 {
        self.gaps.get(node).into_iter().flatten().filter_map(|gap| gap.within(period)).map(Period::seconds).sum()
    }

    pub fn gaps(&self) -> Vec<Gap> {
        let gap = |(node, gap): (&Text, &Period)| Gap {
            node: node.clone(),
            from: words::time(gap.from),
            to: words::time(gap.to),
        };
        self.each().map(gap).collect()
    }

    /// A line for each of the longest gaps.
    pub fn lines(&self) -> Vec<String> {
        let mut gaps: Vec<_> = self.each().collect();
        gaps.sort_by(|one, other| other.1.seconds().total_cmp(&one.1.seconds()));
        let line = |(node, gap): &(&Text, &Period)| {
            format!("No data for {node} from {} to {}.", words::time(gap.from), words::time(gap.to))
        };
        let mut lines: Vec<_> = gaps.iter().take(GAPS_IN_TEXT).map(line).collect();
        if gaps.len() > GAPS_IN_TEXT {
            lines.push(format!("--json also lists the {} shorter gaps.", gaps.len() - GAPS_IN_TEXT));
        }
        lines
    }

    fn each(&self) -> impl Iterator<Item = (&Text, &Period)> {
        self.gaps.iter().flat_map(|(node, gaps)| gaps.iter().map(move |gap| (node, gap)))
    }
}
