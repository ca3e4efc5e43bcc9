//! `report`: accounts from this node or from Prometheus, summed up for people.

mod advice;
mod coverage;
mod finding;
mod found;
mod prometheus;
mod row;
mod spans;
mod totals;
mod usage;
mod words;
mod workload;

pub use coverage::Coverage;
pub use found::Found;
pub use prometheus::fetch;
pub use row::Row;
pub use words::time;

use crate::config::{ReportFormat, ReportRequest, Subject};

const JOULES_PER_KWH: f64 = 3.6e6;
const NEEDS_POD_WATCH: &str =
    "A pod's group, controller and labels are known only with --kubernetes.pods (chart: features.podInfo).";

/// It fails if nothing was found, since zeros would be taken for figures.
pub fn write(request: &ReportRequest, mut found: Found) -> anyhow::Result<String> {
    let wanted = match &request.subject {
        Subject::Job(id) => format!("job {id}"),
        Subject::Pod { namespace, name } => format!("pod {namespace}/{name}"),
        Subject::Group { namespace, name } => format!("group {namespace}/{name}"),
        totals if !totals.includes_jobs() => "pod".into(),
        totals if !totals.includes_pods() => "job".into(),
        _ => "job or pod".into(),
    };
    let Some(first) = found.rows.next() else {
        let from = time(request.period.from);
        let to = time(request.period.to);
        if let Subject::Group { .. } = request.subject {
            found.notes.push(NEEDS_POD_WATCH.into());
        }
        found.notes.push(found.hint.into());
        anyhow::bail!("no {wanted} in {} from {from} to {to}. {}", found.place, found.notes.join(" "));
    };
    found.rows = Box::new([first].into_iter().chain(found.rows));
    match (&request.subject, request.format) {
        (Subject::Totals(by), format) => totals::Totals::new(by, request, found).write(format),
        (_, ReportFormat::Json) => Ok(serde_json::to_string(&workload::Report::new(wanted, request, found))? + "\n"),
        (_, ReportFormat::Line) => Ok(workload::Report::new(wanted, request, found).line()),
        _ => workload::Report::new(wanted, request, found).text(),
    }
}
