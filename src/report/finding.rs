//! What a reader wants to know first of a job: what ended it, what was slowest, and why.

use std::collections::BTreeMap;

use super::{
    row::Row,
    words::{percent, time},
};
use crate::model::{Cause, EventKind, EventLevel};

/// A job dies within this many seconds of the fault that kills it, or of the timeout in which its other ranks wait.
const DYING_SECONDS: f64 = 900.0;
/// A GPU that has less to do has a low clock for that reason.
const LEAST_BUSY: f64 = 0.5;
/// Sound GPUs differ by a few percent.
const LEAST_LAG: f64 = 0.07;
/// The fastest of many GPUs is further from the rest than their median is.
const LEAST_LAG_BEHIND_FASTEST: f64 = 0.15;
const MORE_HEAT: f64 = 0.1;
const MUCH_OF_THE_TIME: f64 = 0.25;
const LOWER_CAP: f64 = 0.95;
const MUCH_EVICTION: f64 = 0.02;

pub fn lines(rows: &[Row], is_running: bool) -> Vec<String> {
    let mut lines = vec![ending(rows, is_running)];
    lines.extend(slowest(rows));
    lines.extend(node_limit(rows));
    lines.extend(evictions(rows));
    lines
}

fn ending(rows: &[Row], is_running: bool) -> String {
    let end = rows.iter().map(Row::last_known).fold(0.0, f64::max);
    let faults = rows.iter().flat_map(|row| {
        let counted = row.account.events.iter().filter(|(kind, count)| **count > 0 && can_end_job(**kind));
        counted.map(move |(&kind, _)| (row, kind, row.conditions.event_times.get(&kind).copied()))
    });
    let has_ended_with = |row: &Row, at: Option<f64>| {
        (!is_running || row.account.ended.is_some()) && at.is_none_or(|at| row.last_known() - at < DYING_SECONDS)
    };
    // A reset follows the fault that tells more.
    let weight = |kind: EventKind| {
        (kind.row().cause == Cause::Hardware, kind != EventKind::GpuReset, kind.row().level == EventLevel::Error)
    };
    let Some((row, kind, at)) = faults.max_by_key(|&(row, kind, at)| (has_ended_with(row, at), weight(kind))) else {
        return match rows.iter().find(|row| row.account.ended.is_none()).filter(|_| !is_running) {
            Some(row) => {
                format!("The data from {} stops before its end, so that node may have gone down under it.", row.node)
            }
            None => "No fault that ends a job was recorded on its GPUs.".into(),
        };
    };
    let place = if kind == EventKind::NodeDown { row.node.to_string() } else { gpu(row) };
    let when = at.map(|at| format!(" at {}", time(at))).unwrap_or_default();
    let fault = format!("{} on {place}{when}", kind.name());
    let went_on = is_running || end - row.last_known() >= DYING_SECONDS;
    let opening = match at {
        _ if !has_ended_with(row, at) => format!("It ran on after {fault}."),
        _ if rows.iter().any(|later| later.start() > row.last_known()) => {
            format!("One run of it probably died of {fault}, and it was started again.")
        }
        _ if went_on => format!("Its part on {} probably died of {fault}, while the rest kept its GPUs.", row.node),
        Some(_) => format!("It probably died of {fault}."),
        None => format!("It may have died of {fault}."),
    };
    let blame = match kind.row().cause {
        Cause::Hardware => " That is the hardware's fault.",
        Cause::Application => " That is usually the program's own fault.",
        Cause::Operator | Cause::Unknown => "",
    };
    opening + blame
}

fn can_end_job(kind: EventKind) -> bool {
    use EventKind::*;
    kind.concerns_owner() && !matches!(kind, ThermalThrottle | NicSlow | PcieError | DisplayHang)
}

fn slowest(rows: &[Row]) -> Option<String> {
    let is_judged = |row: &&Row| row.conditions.mean_hertz.is_some() && row.busy_ratio() >= Some(LEAST_BUSY);
    // The partitions of a GPU share its clock.
    let by_gpu: BTreeMap<_, _> = rows.iter().filter(is_judged).map(|row| ((&row.node, row.address), row)).collect();
    let judged: Vec<&Row> = by_gpu.into_values().collect();
    if judged.len() < 2 {
        return (rows.len() > 1)
            .then(|| "Too few of its GPUs were busy and have a stored clock to compare them.".into());
    }
    // Where most GPUs are slow, so is the median.
    let highest = |rows: &[&Row]| rows.iter().filter_map(|row| row.conditions.mean_hertz).reduce(f64::max);
    let lagging = lag_behind(&judged, |rows| median(rows, |row| row.conditions.mean_hertz), LEAST_LAG, "the others'");
    let alike = || format!("Its GPUs ran alike: no clock was over {} below their median.", percent(LEAST_LAG));
    Some(
        lagging.or_else(|| lag_behind(&judged, highest, LEAST_LAG_BEHIND_FASTEST, "the fastest")).unwrap_or_else(alike),
    )
}

/// Names the GPU or node that is furthest below the clock which `usual` gives for its model.
fn lag_behind(judged: &[&Row], usual: fn(&[&Row]) -> Option<f64>, least: f64, of_whom: &str) -> Option<String> {
    let mut by_model = BTreeMap::<_, Vec<&Row>>::new();
    for &row in judged {
        by_model.entry(&row.conditions.model).or_default().push(row);
    }
    let usual_clocks: BTreeMap<_, _> = by_model.iter().map(|(&model, rows)| (model, usual(rows))).collect();
    let lag = |row: &Row| {
        row.conditions.mean_hertz.zip(usual_clocks[&row.conditions.model]).map_or(0.0, |(own, usual)| 1.0 - own / usual)
    };
    let worst = *judged.iter().max_by(|one, other| lag(one).total_cmp(&lag(other))).filter(|row| lag(row) >= least)?;

    let on_its_node: Vec<_> = judged.iter().filter(|row| row.node == worst.node).collect();
    let is_whole_node = on_its_node.len() > 1 && on_its_node.iter().all(|row| lag(row) >= least);
    let (subject, named) =
        if is_whole_node { (format!("The node {}", worst.node), on_its_node.len()) } else { (gpu(worst), 1) };
    let others = match judged.iter().filter(|row| lag(row) >= least).count() - named {
        0 => String::new(),
        count => format!(" Further GPUs that lagged: {count}."),
    };
    let sound: Vec<_> = by_model[&worst.conditions.model].iter().copied().filter(|row| lag(row) < least).collect();
    let cause = cause_of_lag(worst, &sound);
    Some(format!("{subject} was slowest, with a clock {} below {of_whom}. {cause}{others}", percent(lag(worst))))
}

fn cause_of_lag(row: &Row, peers: &[&Row]) -> String {
    let heat = |row: &Row| Some(row.account.charges.thermal_throttled_seconds? / row.account.charges.held_seconds);
    let own = &row.conditions;
    let caps = own.least_power_cap.zip(median(peers, |row| row.conditions.least_power_cap));
    if let Some((cap, usual)) = caps.filter(|(cap, usual)| *cap < LOWER_CAP * usual) {
        format!("The likely cause is its power cap of {cap:.0} W, against their {usual:.0} W.")
    } else if let Some(share) = heat(row).filter(|share| *share > median(peers, heat).unwrap_or(0.0) + MORE_HEAT) {
        format!("The likely cause is heat, which throttled it for {} of the time.", percent(share))
    } else if own.at_node_limit >= Some(MUCH_OF_THE_TIME) {
        "The likely cause is its node's power limit.".into()
    } else if let Some(level) = &own.performance_level {
        format!("The likely cause is its performance level, {level}.")
    } else {
        "No cause was recorded. It may have had heavier work than they had.".into()
    }
}

fn node_limit(rows: &[Row]) -> Option<String> {
    let shares: BTreeMap<_, _> =
        rows.iter().filter_map(|row| Some((&row.node, row.conditions.at_node_limit?))).collect();
    let limited: Vec<_> = shares.into_iter().filter(|(_, share)| *share >= MUCH_OF_THE_TIME).collect();
    let (node, share) = limited.iter().max_by(|one, other| one.1.total_cmp(&other.1))?;
    let others =
        if limited.len() > 1 { format!(" Further nodes that were: {}.", limited.len() - 1) } else { String::new() };
    Some(format!("{node} was held at its node power limit for {} of the time.{others}", percent(*share)))
}

fn evictions(rows: &[Row]) -> Option<String> {
    let shares =
        rows.iter().filter_map(|row| Some((row, row.conditions.evicted_seconds? / row.account.charges.held_seconds)));
    let (row, share) =
        shares.filter(|(_, share)| *share >= MUCH_EVICTION).max_by(|one, other| one.1.total_cmp(&other.1))?;
    Some(format!(
        "Its work was taken off {} for {} of the time. NUMA balancing or too little memory can cause that.",
        gpu(row),
        percent(share.min(1.0))
    ))
}

/// Of an even number the upper one, so that one of two GPUs can lag.
fn median(rows: &[&Row], figure: impl Fn(&Row) -> Option<f64>) -> Option<f64> {
    let mut figures: Vec<_> = rows.iter().filter_map(|row| figure(row)).collect();
    figures.sort_by(f64::total_cmp);
    figures.get(figures.len() / 2).copied()
}

fn gpu(row: &Row) -> String {
    let number = row.device.map(|number| format!(" {number}")).unwrap_or_default();
    format!("GPU{number} ({}) of {}", row.address, row.node)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run(node: &str, from: u64, to: f64) -> Row {
        let mut row = Row { node: node.into(), ..Row::default() };
        row.account.started = from;
        row.account.ended = Some(to);
        row.account.charges.held_seconds = to - from as f64;
        row.account.charges.gpu_seconds = to - from as f64;
        row.account.charges.busy_seconds = Some(to - from as f64);
        row
    }

    #[test]
    fn a_fault_is_judged_by_the_end_of_the_run_and_node_that_it_hit() {
        let hit_at = |time| {
            let mut row = run("a", 0, 10_000.0);
            row.account.events.insert(EventKind::NodeDown, 1);
            row.conditions.event_times.insert(EventKind::NodeDown, time);
            row
        };
        for (rows, opening) in [
            ([hit_at(10_000.0), run("b", 0, 10_100.0)], "It probably died of node_down on a"),
            ([hit_at(10_000.0), run("b", 0, 12_000.0)], "Its part on a probably died"),
            ([hit_at(10_000.0), run("b", 11_000, 20_000.0)], "One run of it probably died"),
            ([hit_at(5_000.0), run("b", 0, 10_000.0)], "It ran on after"),
        ] {
            let line = ending(&rows, false);
            assert!(line.starts_with(opening), "{line}");
        }
    }

    #[test]
    fn slow_gpus_are_named_even_if_they_are_the_most() {
        let rows = [("a", 2.1e9, 750.0), ("b", 1.4e9, 550.0), ("c", 1.4e9, 550.0)].map(|(node, hertz, cap)| {
            let mut row = run(node, 0, 100.0);
            row.conditions.mean_hertz = Some(hertz);
            row.conditions.least_power_cap = Some(cap);
            row
        });
        let line = slowest(&rows).unwrap();
        assert!(line.contains("33 % below the fastest") && line.contains("550 W, against their 750 W"), "{line}");
    }
}
