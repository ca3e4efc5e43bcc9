//! The part of every account that lies within a period.
//!
//! An account's figures at an end of the period follow from its samples on both sides of that end. So a gap there costs
//! nothing, and the bills of two periods that meet add up to the bill of both.

use super::{
    accounts::{Edges, Key, Stored},
    gaps::{self, Gaps},
    progress::Progress,
    stored::{Query, Wanted},
};
use crate::{
    config::ReportRequest,
    host::clock,
    model::Period,
    report::{coverage::Coverage, found::Found, usage::Usage, words},
};

const DAY: f64 = 86_400.0;
/// An account that is scraped has a sample within this many seconds of any moment.
const NEAR: f64 = 600.0;
/// How far beyond the period a sample is looked for.
const FAR: f64 = 7.0 * DAY;

pub async fn fetch(query: &mut Query, request: &ReportRequest) -> anyhow::Result<Found> {
    let period = request.period;
    let mut progress = Progress::new();
    let afterwards = Period { from: period.to, to: clock::unix_seconds().min(period.to + FAR) };
    query.load_nodes(Period { from: period.from - FAR, to: afterwards.to.max(period.to) }).await?;

    query.load_pods(&request.subject, Period { from: period.from, to: afterwards.to.max(period.to) }).await?;

    let is_older = |key: &Key| (key.started as f64) < period.from;
    let days: Vec<_> = period.pieces(DAY).collect();
    for (index, &day) in days.iter().enumerate() {
        progress.show(&format!("Reading day {} of {}", index + 1, days.len()));
        if query.load(Wanted::Last, day, |_| true).await?.iter().any(is_older) {
            query.load(Wanted::First, day, is_older).await?;
        }
    }

    progress.show("Looking for gaps in the data");
    let nodes = &mut query.accounts.nodes;
    let gaps = gaps::load(&mut query.client, nodes, &query.matchers, period, &request.subject).await?;
    let ends_in_gap = gaps.is_empty() || gaps.values().flatten().any(|gap| gap.to > period.to - NEAR);
    let near = Period { to: period.to + NEAR, ..afterwards };
    let far = afterwards.without([near]).into_iter().filter(|_| ends_in_gap).flat_map(|far| far.pieces(DAY));
    for window in near.within(afterwards).into_iter().chain(far) {
        query.load(Wanted::After, window, |key| (key.started as f64) < period.to).await?;
    }

    let near = Period { from: period.from - NEAR, to: period.from };
    let far = Period { from: period.from - FAR, to: near.from };
    for window in [near].into_iter().chain(far.pieces(DAY).rev()) {
        let lacks_sample = |(key, stored): (&Key, &Stored)| {
            (key.started as f64) < window.to
                && stored.edges.as_ref().is_none_or(|edges| edges.before.held_seconds.is_none())
        };
        if query.accounts.all.iter().any(lacks_sample) {
            query.load(Wanted::Before, window, is_older).await?;
        }
    }

    let mut accounts = std::mem::take(&mut query.accounts);
    let names = accounts.nodes.names();
    let notes = start_of_data(&gaps, period).into_iter().collect();
    let coverage = Coverage::new(period, gaps.into_iter().map(|(node, gaps)| (names[node as usize].clone(), gaps)));
    let rows = std::mem::take(&mut accounts.all).into_iter().filter_map(move |(key, stored)| {
        let usage = within(period, &key, &stored);
        (usage.held_seconds > Some(0.0)).then(|| accounts.row(&key, &stored, usage, &names))
    });
    Ok(Found { rows: Box::new(rows), coverage: Some(coverage), notes, ..Found::default() })
}

fn within(period: Period, key: &Key, stored: &Stored) -> Usage {
    let Some(Edges { before, first, after }) = stored.edges.as_deref() else { return stored.last };
    let known = |usage: &Usage| usage.held_seconds.map(|_| *usage);
    let started = key.started as f64;
    let at_start = Usage::at(period.from - started, *before, known(first).or(known(after)));
    let at_end = Usage::at(period.to - started, known(&stored.last).unwrap_or(*before), known(after));
    at_end.since(at_start)
}

/// A note, if no node at all has data at the start of the period.
fn start_of_data(gaps: &Gaps, period: Period) -> Option<String> {
    let first_data =
        |gaps: &Vec<Period>| gaps.first().filter(|gap| gap.from <= period.from).map_or(period.from, |gap| gap.to);
    let first = gaps.values().map(first_data).reduce(f64::min).filter(|&first| first > period.from + NEAR)?;
    Some(format!(
        "The server has no data for this period before {}. It may reach past the server's retention, which is 15 days by default.",
        words::time(first)
    ))
}
