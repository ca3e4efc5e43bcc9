//! `report`: from Prometheus, the running server, or what the last server saved.

use anyhow::ensure;

use super::{
    node::{self, Need},
    print,
};
use crate::{
    config::{Grouping, ReportRequest, Settings, Subject},
    host::clock,
    report::{self, Found, Row},
    summary::{Topic, Withheld},
};

const KEPT: &str = "A node keeps an account for a day at most, and until a reboot; --prometheus URL reaches further.";

pub async fn report(settings: Settings, request: ReportRequest) -> anyhow::Result<()> {
    let found = match &request.server {
        Some(server) => report::fetch(&request, server).await?,
        None => of_node(settings, &request).await?,
    };
    print(&report::write(&request, found)?)
}

async fn of_node(settings: Settings, request: &ReportRequest) -> anyhow::Result<Found> {
    let node::Found { mut summary, alone } = node::summary(settings, Need::Accounts).await?;
    let needs_names = matches!(request.subject, Subject::Totals(Grouping::User | Grouping::Account));
    ensure!(
        !needs_names || !summary.withheld.contains(&Withheld::JobNames),
        "the running exporter shows jobs' users and accounts only to root and to its own user"
    );

    let accounts = summary.accounts.take().unwrap_or_default();
    let rows = Row::of_node(&request.subject, &summary.host, accounts);
    let mut found = Found { rows, place: "this node's ledger".into(), ..Found::default() };
    let topics: &[Topic] = match alone {
        Some(why) => {
            found.notes.push(format!("This is only what the state folder has, since {why}."));
            &[Topic::History]
        }
        None => &[Topic::History, Topic::Gpus, Topic::Gpu, Topic::Owners],
    };
    for unseen in summary.unseen_of(topics) {
        found.notes.push(format!("Not seen: {unseen}.").replace(char::is_control, " "));
    }
    ensure!(
        !summary.lacks_history || !found.rows.is_empty(),
        "the node's accounts could not be read. {}",
        found.notes.join(" ")
    );
    found.rows.retain(|row| row.last_known() >= clock::unix_seconds() - request.since.as_secs_f64());
    if matches!(request.subject, Subject::Totals(_)) {
        found.notes.push("These are the whole accounts of this node alone.".into());
    }
    if found.rows.is_empty() || matches!(request.subject, Subject::Totals(_)) {
        found.notes.push(KEPT.into());
    }
    Ok(found)
}
