//! How a workload's accounts lie in time: containers that ran side by side, and the runs of a requeued job.

use std::collections::BTreeMap;

use super::{
    coverage::Coverage,
    row::{Row, sum_of_known},
};
use crate::model::{Period, Text};

/// A start is known to the second, and each GPU's owner is noticed apart.
const SLACK_SECONDS: f64 = 2.0;

/// Makes one row of a pod's containers that had the same GPU at the same time, so that the time counts once.
pub fn join_containers(mut rows: Vec<Row>) -> Vec<Row> {
    rows.sort_by_key(|row| (row.gpu(), row.account.started));
    rows.dedup_by(|later, row| {
        let is_beside = later.gpu() == row.gpu()
            && later.account.owner.pod != row.account.owner.pod
            && later.start() + SLACK_SECONDS < row.last_known();
        if is_beside {
            add(row, later);
        }
        is_beside
    });
    rows
}

/// The times held, busy and throttled are the GPU's own, so those of the container that ran longer stand for both.
fn add(row: &mut Row, other: &Row) {
    let ended = row.account.ended.zip(other.account.ended).map(|(own, other)| own.max(other));
    let own = &mut row.account;
    let other = &other.account;
    let gpu_seconds = own.charges.gpu_seconds + other.charges.gpu_seconds;
    let joules = sum_of_known([own.charges.joules, other.charges.joules].into_iter());
    if other.charges.held_seconds > own.charges.held_seconds {
        own.charges = other.charges;
    }
    own.charges.gpu_seconds = gpu_seconds;
    own.charges.joules = joules;
    own.ended = ended;
    own.peak_bytes =
        [0, 1].map(|pool| own.peak_bytes[pool].into_iter().chain(other.peak_bytes[pool]).reduce(u64::saturating_add));
    for (&kind, count) in &other.events {
        *own.events.entry(kind).or_default() += count;
    }
}

/// The share of a workload's time, over all its GPUs, that the rows cover. The wait between two runs is not its time,
/// unless the node could not see its owners then.
pub fn data_ratio(rows: &[Row], coverage: Option<&Coverage>) -> f64 {
    let held: f64 = rows.iter().map(|row| row.account.charges.held_seconds).sum();
    let unseen = |pause: Pause| {
        coverage.map_or(0.0, |coverage| coverage.seconds_missing(&pause.node, pause.within).min(pause.seconds))
    };
    let unseen: f64 = pauses(rows).map(unseen).sum();
    ratio_of_runs(rows).min(if unseen > 0.0 { held / (held + unseen) } else { 1.0 })
}

/// Whether the workload has left a GPU and come back.
pub fn has_pause(rows: &[Row]) -> bool {
    pauses(rows).next().is_some()
}

/// The time for which a workload did not hold one GPU, between its first and its last moment there.
struct Pause {
    node: Text,
    within: Period,
    seconds: f64,
}

fn pauses(rows: &[Row]) -> impl Iterator<Item = Pause> {
    let mut by_gpu = BTreeMap::new();
    for row in rows {
        let (within, held) =
            by_gpu.entry(row.gpu()).or_insert((Period { from: row.start(), to: row.last_known() }, 0.0));
        *within = Period { from: within.from.min(row.start()), to: within.to.max(row.last_known()) };
        *held += row.account.charges.held_seconds;
    }
    let all =
        by_gpu.into_iter().map(|((node, ..), (within, held))| Pause { node, within, seconds: within.seconds() - held });
    all.filter(|pause| pause.seconds > SLACK_SECONDS)
}

fn ratio_of_runs(rows: &[Row]) -> f64 {
    let mut rows = Vec::from_iter(rows);
    rows.sort_by_key(|row| row.account.started);
    let mut covered = 0.0;
    let mut in_all = 0.0;
    let mut rest = &rows[..];
    while !rest.is_empty() {
        let run;
        (run, rest) = rest.split_at(length_of_run(rest));
        let seconds = (run.iter().map(|row| row.last_known()).fold(0.0, f64::max) - run[0].start()).max(SLACK_SECONDS);
        let mut by_gpu = BTreeMap::new();
        for row in run.iter() {
            *by_gpu.entry(row.gpu()).or_insert(SLACK_SECONDS) += row.last_known() - row.start();
        }
        covered += by_gpu.values().map(|known| known.min(seconds)).sum::<f64>();
        in_all += seconds * by_gpu.len() as f64;
    }
    covered / in_all
}

/// How many of the rows, which are in order of their start, come before all are known to have ended.
fn length_of_run(rows: &[&Row]) -> usize {
    let mut end = f64::MIN;
    let is_last = |pair: &[&Row]| {
        end = end.max(pair[0].account.ended.unwrap_or(f64::MAX));
        end < pair[1].start()
    };
    rows.windows(2).position(is_last).map_or(rows.len(), |last| last + 1)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Charges, Pod};

    fn row(node: &str, container: &str, started: u64, seconds: f64, has_ended: bool) -> Row {
        let mut row = Row { node: node.into(), ..Row::default() };
        let account = &mut row.account;
        account.owner.pod = Some(Pod { namespace: "a".into(), name: "b".into(), container: container.into() });
        account.started = started;
        account.ended = has_ended.then_some(started as f64 + seconds);
        account.charges =
            Charges { held_seconds: seconds, gpu_seconds: seconds / 2.0, joules: Some(10.0), ..Charges::default() };
        account.peak_bytes[0] = Some(3);
        row
    }

    #[test]
    fn a_wait_in_the_queue_is_no_gap_in_the_data_but_a_lost_end_or_a_late_start_is() {
        for (rows, expected) in [
            ([row("a", "", 0, 100.0, true), row("b", "", 900, 100.0, true)], 1.0),
            ([row("a", "", 0, 98.0, false), row("a", "", 900, 100.0, true)], 0.2),
            ([row("a", "", 0, 1000.0, true), row("b", "", 502, 498.0, true)], 0.75),
        ] {
            assert_eq!(data_ratio(&rows, None), expected);
        }
        let rows = [row("a", "", 0, 300.0, true), row("a", "", 700, 300.0, true)];
        let silent_kubelet = Period { from: 300.0, to: 700.0 };
        let coverage = Coverage::new(Period { from: 0.0, to: 1000.0 }, [("a".into(), vec![silent_kubelet])]);
        assert_eq!([None, Some(&coverage)].map(|coverage| data_ratio(&rows, coverage)), [1.0, 0.6]);
    }

    #[test]
    fn containers_side_by_side_count_their_time_once_and_add_up_the_rest() {
        let rows = vec![row("a", "x", 0, 90.0, true), row("a", "y", 1, 100.0, true), row("a", "z", 101, 10.0, true)];
        let figures = |Row { account, .. }| {
            (account.charges.held_seconds, account.charges.gpu_seconds, account.charges.joules, account.peak_bytes[0])
        };
        let joined: Vec<_> = join_containers(rows).into_iter().map(figures).collect();
        assert_eq!(joined, [(100.0, 95.0, Some(20.0), Some(6)), (10.0, 5.0, Some(10.0), Some(3))]);
    }
}
