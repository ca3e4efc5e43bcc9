//! `report`: from Prometheus, the running server, or what the last server saved.

use std::collections::BTreeMap;

use anyhow::ensure;

use super::{
    node::{self, Need},
    print,
};
use crate::{
    config::{Grouping, ReportRequest, Settings, Subject},
    model::{AccountKey, AccountPage, AccountQuery, KeptAccount, Period, Text},
    report::{self, Coverage, Found, Row},
    summary::{Topic, Withheld},
};

pub async fn report(settings: Settings, request: ReportRequest) -> anyhow::Result<()> {
    let found = match &request.server {
        Some(server) => report::fetch(&request, server).await?,
        None => of_node(settings, &request).await?,
    };
    print(&report::write(&request, found)?)
}

async fn of_node(settings: Settings, request: &ReportRequest) -> anyhow::Result<Found> {
    let node = node::summary(settings, Need::Accounts).await?;
    let summary = &node.summary;
    let is_a_name = |key: &Grouping| matches!(key, Grouping::User | Grouping::Account);
    let needs_names = matches!(&request.subject, Subject::Totals(keys) if keys.iter().any(is_a_name));
    ensure!(
        !needs_names || !summary.withheld.contains(&Withheld::JobNames),
        "the running exporter shows jobs' users and accounts only to root and to its own user"
    );

    let mut notes = Vec::new();
    let topics: &[Topic] = match node.alone {
        Some(why) => {
            notes.push(format!("This is only what the state folder has, since {why}."));
            &[Topic::History]
        }
        None => &[Topic::History, Topic::Gpus, Topic::Gpu, Topic::Owners],
    };
    for unseen in summary.unseen_of(topics) {
        notes.push(format!("Not seen: {unseen}.").replace(char::is_control, " "));
    }
    let all = all_pages(&node, request);
    let has_rows = all.as_ref().is_ok_and(|all| !all.accounts.is_empty());
    ensure!(!summary.lacks_history || has_rows, "the node's accounts could not be read. {}", notes.join(" "));
    let all = all?;
    let mut histories = BTreeMap::<AccountKey, Vec<KeptAccount>>::new();
    for kept in all.accounts {
        histories.entry(kept.key()).or_default().push(kept);
    }
    // The figures are a moment newer than the request.
    let billed = Period { to: if request.ends_now { f64::INFINITY } else { request.period.to }, ..request.period };
    let row = |history| Row::of_node(&summary.host, history, &request.subject, billed);
    let rows: Vec<_> = histories.into_values().filter_map(row).collect();

    let period = request.period;
    let before_records = Period { from: period.from, to: all.complete_since.unwrap_or(period.to) }.within(period);
    if let Subject::Totals(_) = request.subject {
        notes.push("These are this node's accounts alone.".into());
    }
    if let Some(since) = all.complete_since.filter(|_| before_records.is_some())
        && (rows.is_empty() || matches!(request.subject, Subject::Totals(_)))
    {
        notes.push(format!("The node's accounts are complete since {}.", report::time(since)));
    }
    if all.damaged_lines > 0 {
        notes.push(format!("{} lines of the journal are damaged, so the figures may be low.", all.damaged_lines));
    }
    if all.of_other_nodes > 0 {
        notes.push(format!("{} accounts in the journal are another node's, and are left out.", all.of_other_nodes));
    }
    let watched = period.without(all.gaps.into_iter().chain(before_records));
    Ok(Found {
        rows: Box::new(rows.into_iter()),
        place: "this node's ledger".into(),
        coverage: Some(Coverage::new(period, [(summary.host.clone(), period.without(watched))])),
        notes,
        hint: "--prometheus URL reaches the other nodes.",
    })
}

/// As one page.
fn all_pages(node: &node::Found, request: &ReportRequest) -> anyhow::Result<AccountPage> {
    let containing = match &request.subject {
        Subject::Job(word) | Subject::Pod { name: word, .. } => Some(Text::clone(word)),
        Subject::Group { namespace, .. } => Some(namespace.clone()),
        Subject::Totals(_) => None,
    };
    let mut query = AccountQuery { from: request.period.from, containing, position: 0 };
    let mut all = AccountPage::default();
    loop {
        let page = node.account_page(&query)?;
        all.accounts.extend(page.accounts);
        all.complete_since = all.complete_since.into_iter().chain(page.complete_since).reduce(f64::max);
        all.gaps.extend(page.gaps);
        all.damaged_lines += page.damaged_lines;
        all.of_other_nodes += page.of_other_nodes;
        match page.next {
            Some(next) => query.position = next,
            None => return Ok(all),
        }
    }
}
