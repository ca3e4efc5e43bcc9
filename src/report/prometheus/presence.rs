//! When each series of an expression was there, to the minute.

use std::collections::BTreeMap;

use super::client::{Client, Labels};
use crate::model::Period;

const STEP_SECONDS: f64 = 60.0;
const DAY_SECONDS: f64 = 86_400.0;

/// `expression` must give the value 1. Its argument is an `offset` for each of its selectors, or empty.
///
/// A month of a fleet has too many minutes to fetch, so the server is asked only for those in which something changed.
pub async fn periods(
    client: &mut Client,
    expression: impl Fn(&str) -> String,
    within: Period,
) -> anyhow::Result<BTreeMap<Labels, Vec<Period>>> {
    // The steps are counted back from the end, so that the newest sample counts.
    let first_step = within.to - (within.seconds() / STEP_SECONDS).ceil() * STEP_SECONDS;
    let now = expression("");
    let before = expression(" offset 1m");
    let mut found = BTreeMap::<Labels, Vec<Period>>::new();
    for (labels, _) in client.query(&now, first_step).await? {
        found.insert(labels, vec![Period { from: first_step, to: f64::INFINITY }]);
    }

    let changes = format!("(({now}) unless ({before})) or 0 * (({before}) unless ({now}))");
    for day in (Period { from: first_step, to: within.to }).pieces(DAY_SECONDS) {
        let steps = Period { from: day.to.min(day.from + STEP_SECONDS), to: day.to };
        let follow = |labels: &Labels, time: f64, is_there: f64| {
            let periods = found.entry(labels.clone()).or_default();
            match periods.last_mut().filter(|last| last.to == f64::INFINITY) {
                Some(open) if is_there == 0.0 => open.to = time,
                None if is_there > 0.0 => periods.push(Period { from: time, to: f64::INFINITY }),
                _ => {}
            }
        };
        client.query_range(&changes, steps, STEP_SECONDS, follow).await?;
    }
    Ok(found)
}
