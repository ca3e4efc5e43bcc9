//! Accounts as Prometheus has stored them.
//!
//! Each account is series of its own that start at 0 and never fall, so its figures are their highest values. `increase()`
//! would miss all that came before a job's first scrape.

mod accounts;
mod client;
mod conditions;
mod gaps;
mod nodes;
mod pods;
mod presence;
mod progress;
mod source;
mod stored;
mod totals;
mod workload;

use client::Client;
use stored::Query;

use super::Found;
use crate::config::{QueryServer, ReportRequest, Subject};

pub async fn fetch(request: &ReportRequest, server: &QueryServer) -> anyhow::Result<Found> {
    let mut query = Query::new(Client::new(server)?, &request.subject, server.selector.to_string());
    let mut found = match request.subject {
        Subject::Totals(_) => totals::fetch(&mut query, request).await?,
        _ => workload::fetch(&mut query, request).await?,
    };
    for warning in &query.client.warnings {
        found.notes.push(format!("The server warns, so figures may be missing: {warning}"));
    }
    found.place.clone_from(&server.url);
    found.hint = "Prometheus keeps 15 days by default, and --since or --from says how far back to look.";
    Ok(found)
}
