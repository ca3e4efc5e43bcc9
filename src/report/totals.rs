//! GPU-hours and energy for each user, namespace or account.

use std::{collections::BTreeMap, time::Duration};

use serde::Serialize;

use super::{Found, JOULES_PER_KWH, Row, amount, or_dash, percent, sum_of_known, table};
use crate::{
    config::{Grouping, ReportFormat},
    model::Text,
};

const UNKNOWN: &str = "(unknown)";

#[derive(Serialize)]
pub struct Totals {
    by: &'static str,
    since_seconds: u64,
    data_ratio: Option<f64>,
    /// The largest first.
    totals: Vec<Total>,
    notes: Vec<String>,
}

#[derive(Serialize)]
struct Total {
    name: Option<Text>,
    gpu_hours: f64,
    idle_gpu_hours: Option<f64>,
    kwh: Option<f64>,
}

impl Totals {
    pub fn new(by: Grouping, since: Duration, Found { rows, data_ratio, mut notes, .. }: Found) -> Self {
        let mut groups = BTreeMap::<_, Vec<&Row>>::new();
        for row in &rows {
            let name = match by {
                Grouping::User => row.account.job.user.clone(),
                Grouping::Account => row.account.job.account.clone(),
                Grouping::Namespace => row.account.owner.pod.as_ref().map(|pod| pod.namespace.clone()),
            };
            groups.entry(name).or_default().push(row);
        }
        let hours = |row: &Row| row.account.charges.gpu_seconds / 3600.0;
        let total = |(name, rows): (_, Vec<&Row>)| Total {
            name,
            gpu_hours: rows.iter().map(|row| hours(row)).sum(),
            idle_gpu_hours: sum_of_known(rows.iter().map(|row| Some((1.0 - row.busy_ratio()?) * hours(row)))),
            kwh: sum_of_known(rows.iter().map(|row| Some(row.account.charges.joules? / JOULES_PER_KWH))),
        };
        let mut totals = Vec::from_iter(groups.into_iter().map(total));
        totals.sort_by(|one, other| other.gpu_hours.total_cmp(&one.gpu_hours));
        if rows.iter().any(|row| row.account.charges.joules.and(row.account.charges.busy_seconds).is_none()) {
            notes.push("Some GPUs do not count energy or busy time, and add nothing to those columns.".into());
        }
        Self { by: by.into(), since_seconds: since.as_secs(), data_ratio, totals, notes }
    }

    pub fn write(&self, format: ReportFormat) -> anyhow::Result<String> {
        let share = self.data_ratio.map(|ratio| format!("There is data for {} of that time.", percent(ratio)));
        let remarks = String::from_iter(share.iter().chain(&self.notes).map(|remark| format!("{remark}\n")));
        match format {
            ReportFormat::Json => Ok(serde_json::to_string(self)? + "\n"),
            ReportFormat::Csv => {
                eprint!("{remarks}");
                self.csv()
            }
            ReportFormat::Text => {
                let line = |Total { name, gpu_hours, idle_gpu_hours, kwh }: &Total| {
                    let figures = [Some(*gpu_hours), *idle_gpu_hours, *kwh].map(|figure| or_dash(figure.map(amount)));
                    [name.as_deref().unwrap_or(UNKNOWN).into()].into_iter().chain(figures).collect()
                };
                let head = [self.by, "GPU-hours", "idle GPU-hours", "kWh"].map(Into::into).into();
                let lines = Vec::from_iter([head].into_iter().chain(self.totals.iter().map(line)));
                let since = super::in_words(Duration::from_secs(self.since_seconds));
                Ok(format!("{}\nOver the last {since}. {}\n", table(&lines)?, remarks.trim_end()))
            }
        }
    }

    fn csv(&self) -> anyhow::Result<String> {
        let mut out = csv::Writer::from_writer(Vec::new());
        out.write_record([self.by, "gpu_hours", "idle_gpu_hours", "kwh"])?;
        for Total { name, gpu_hours, idle_gpu_hours, kwh } in &self.totals {
            let figures =
                [Some(*gpu_hours), *idle_gpu_hours, *kwh].map(|figure| figure.map(|figure| format!("{figure:.6}")));
            out.serialize((as_spreadsheet_text(name.as_deref().unwrap_or(UNKNOWN)), figures))?;
        }
        Ok(String::from_utf8(out.into_inner()?)?)
    }
}

/// A spreadsheet would run such a cell as a formula. Some split cells at semicolons, too.
fn as_spreadsheet_text(text: &str) -> String {
    let safe =
        |part: &str| format!("{}{part}", if part.trim_start().starts_with(['=', '+', '-', '@']) { "'" } else { "" });
    Vec::from_iter(text.split(';').map(safe)).join(";")
}
