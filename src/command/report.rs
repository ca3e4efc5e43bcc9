//! `report`: from Prometheus, the running server, or what the last server saved.

use std::sync::Arc;

use super::{Started, print};
use crate::{
    config::{BackendChoice, ReportRequest, Settings, Subject},
    host::clock,
    model::{Groups, Lifetime, Readings},
    report::{self, Found, Row},
    server::control::{self, Question},
};

const NO_SERVER: &str = "No exporter has answered, so this is only what the state folder has. With a web config file, \
                         the exporter answers only root and its own user.";
const KEPT: &str = "A node keeps an account for a day at most, and until a reboot; --prometheus URL reaches further.";

pub async fn report(settings: Settings, request: ReportRequest) -> anyhow::Result<()> {
    let found = match &request.server {
        Some(server) => report::fetch(&request, server).await?,
        None => of_node(settings, &request)?,
    };
    print(&report::write(&request, found)?)
}

fn of_node(mut settings: Settings, request: &ReportRequest) -> anyhow::Result<Found> {
    let mut found = Found { place: "this node's ledger".into(), ..Found::default() };
    found.rows = match control::ask(&settings, &Question::Accounts(request.subject.clone()))? {
        Some(of_server) => of_server,
        None => {
            found.notes.push(NO_SERVER.into());
            (settings.backend, settings.groups) = (BackendChoice::Sysfs, Groups::NONE);
            let accounts = Started::new(&settings, Lifetime::OnePoll, Arc::default())?.poller.node().accounts();
            Row::of_node(&request.subject, &settings.host_name, accounts, &Readings::default())
        }
    };
    found.rows.retain(|row| row.last_known() >= clock::unix_seconds() - request.since.as_secs_f64());
    if matches!(request.subject, Subject::Totals(_)) {
        found.notes.push("These are the whole accounts of this node alone.".into());
    }
    if found.rows.is_empty() || matches!(request.subject, Subject::Totals(_)) {
        found.notes.push(KEPT.into());
    }
    Ok(found)
}
