//! GPU-hours and energy, added up by any keys.

use std::collections::BTreeMap;

use serde::{Serialize, Serializer, ser::SerializeMap};

use super::{
    Found, JOULES_PER_KWH, NEEDS_POD_WATCH, Row,
    coverage::Gap,
    words::{self, amount, or_dash, table},
};
use crate::{
    config::{Grouping, ReportFormat, ReportRequest},
    model::{Text, metric_label},
};

const UNKNOWN: &str = "(unknown)";
/// Sums are whole numbers of billionths, so that they do not depend on the order in which a server lists its series.
const BILLION: f64 = 1e9;

#[derive(Serialize)]
pub struct Totals<'a> {
    by: String,
    #[serde(skip)]
    keys: &'a [Grouping],
    from: String,
    to: String,
    since_seconds: u64,
    data_ratio: Option<f64>,
    gaps: Vec<Gap>,
    #[serde(skip)]
    gaps_in_words: Vec<String>,
    /// The largest first.
    totals: Vec<Total<'a>>,
    notes: Vec<String>,
}

struct Total<'a> {
    keys: &'a [Grouping],
    /// One for each key.
    names: Vec<Option<Text>>,
    sums: Sums,
}

#[derive(Default)]
struct Sums {
    gpu_seconds: i128,
    idle_gpu_seconds: Option<i128>,
    joules: Option<i128>,
}

impl<'a> Totals<'a> {
    pub fn new(keys: &'a [Grouping], request: &ReportRequest, Found { rows, coverage, mut notes, .. }: Found) -> Self {
        let mut groups = BTreeMap::<_, Sums>::new();
        let mut lacks_figures = false;
        let mut lacks_details = false;
        for row in rows {
            let names: Vec<_> = keys.iter().map(|key| name(key, &row)).collect();
            // An id that returns under another user, or in another cluster, is another job.
            let job = &row.account.job;
            let whose = keys.contains(&Grouping::Job).then(|| Box::new((job.user.clone(), job.cluster.clone())));
            groups.entry((names, whose)).or_default().add(&row);
            lacks_figures |= row.account.charges.joules.and(row.account.charges.busy_seconds).is_none();
            lacks_details |= row.account.owner.pod.is_some() && row.account.pod.is_none();
        }
        let mut totals: Vec<_> = groups.into_iter().map(|((names, _), sums)| Total { keys, names, sums }).collect();
        totals.sort_by_key(|total| -total.sums.gpu_seconds);
        if lacks_figures {
            notes.push("Some GPUs do not count energy or busy time, and add nothing to those columns.".into());
        }
        if lacks_details && request.subject.needs_pod_details() {
            notes.push(format!(
                "Some pods count as {UNKNOWN}, since the API server never told of them. {NEEDS_POD_WATCH}"
            ));
        }
        for (index, key) in keys.iter().enumerate() {
            if let Grouping::Label(label) = key
                && totals.iter().all(|total| total.names[index].is_none())
            {
                notes.push(format!("No pod has the label {label}, or it is not in --kubernetes.pod-labels."));
            }
        }
        if request.is_unfinished {
            notes.push("The period is not over, so these figures will grow.".into());
        }
        Self {
            by: keys.iter().map(Grouping::to_string).collect::<Vec<_>>().join(","),
            keys,
            from: words::time(request.period.from),
            to: words::time(request.period.to),
            since_seconds: request.period.seconds().round() as u64,
            data_ratio: coverage.as_ref().and_then(|coverage| coverage.ratio()),
            gaps: coverage.iter().flat_map(|coverage| coverage.gaps()).collect(),
            gaps_in_words: coverage.iter().flat_map(|coverage| coverage.lines()).collect(),
            totals,
            notes,
        }
    }

    pub fn write(&self, format: ReportFormat) -> anyhow::Result<String> {
        let share = match self.data_ratio {
            Some(ratio) => format!("There is data for {} of that time.", words::share_with_data(ratio)),
            None => "Nothing tells for how much of that time there is data.".into(),
        };
        let mut remarks = format!("From {} to {}. {share}\n", self.from, self.to);
        for line in self.gaps_in_words.iter().chain(&self.notes) {
            remarks += &format!("{line}\n");
        }
        match format {
            ReportFormat::Json => Ok(serde_json::to_string(self)? + "\n"),
            ReportFormat::Csv => {
                eprint!("{remarks}");
                self.csv()
            }
            ReportFormat::Text | ReportFormat::Line => {
                let head = self.head(["GPU-hours", "idle GPU-hours", "kWh"]).collect();
                let line = |total: &Total| {
                    let figures = total.sums.figures().map(|figure| or_dash(figure.map(amount)));
                    total.cells().map(Into::into).chain(figures).collect()
                };
                let lines: Vec<_> = [head].into_iter().chain(self.totals.iter().map(line)).collect();
                Ok(format!("{}\n{remarks}", table(&lines)?))
            }
        }
    }

    fn head(&self, figures: [&'static str; 3]) -> impl Iterator<Item = String> {
        self.keys.iter().map(Grouping::to_string).chain(figures.map(String::from))
    }

    fn csv(&self) -> anyhow::Result<String> {
        let mut out = csv::Writer::from_writer(Vec::new());
        out.write_record(self.head(Sums::NAMES))?;
        for total in &self.totals {
            let figures =
                total.sums.figures().map(|figure| figure.map(|figure| format!("{figure:.6}")).unwrap_or_default());
            out.write_record(total.cells().map(as_spreadsheet_text).chain(figures))?;
        }
        Ok(String::from_utf8(out.into_inner()?)?)
    }
}

fn name(key: &Grouping, row: &Row) -> Option<Text> {
    let owner = &row.account.owner;
    let job = &row.account.job;
    match key {
        Grouping::User => job.user.clone(),
        Grouping::Account => job.account.clone(),
        Grouping::Partition => job.partition.clone(),
        // As `sacct` prints it.
        Grouping::Job => job.array_task.clone().or(owner.job_id.clone()),
        Grouping::Namespace => owner.pod.as_ref().map(|pod| pod.namespace.clone()),
        Grouping::Pod => owner.pod.as_ref().map(|pod| format!("{}/{}", pod.namespace, pod.name).into()),
        Grouping::Controller => {
            let pod = owner.pod.as_ref()?;
            Some(match &row.account.pod.as_ref()?.controller {
                Some(controller) => format!("{}/{}/{}", pod.namespace, controller.kind, controller.name).into(),
                None => format!("{}/Pod/{}", pod.namespace, pod.name).into(),
            })
        }
        Grouping::Label(key) => row.account.pod.as_ref()?.labels.get(&metric_label(key)).cloned(),
        Grouping::Node => Some(row.node.clone()),
    }
}

impl Total<'_> {
    fn cells(&self) -> impl Iterator<Item = &str> {
        self.names.iter().map(|name| name.as_deref().unwrap_or(UNKNOWN))
    }
}

impl Serialize for Total<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut object = serializer.serialize_map(None)?;
        match &self.names[..] {
            [only] => object.serialize_entry("name", only)?,
            _ => object.serialize_entry("name", &self.cells().collect::<Vec<_>>().join(","))?,
        }
        for (key, name) in self.keys.iter().zip(&self.names) {
            object.serialize_entry(&key.to_string(), name)?;
        }
        for (key, figure) in Sums::NAMES.into_iter().zip(self.sums.figures()) {
            object.serialize_entry(key, &figure)?;
        }
        object.end()
    }
}

impl Sums {
    const NAMES: [&str; 3] = ["gpu_hours", "idle_gpu_hours", "kwh"];

    fn add(&mut self, row: &Row) {
        // No true figure comes near this bound, which keeps a false one from overflowing a sum.
        let whole = |figure: f64| (figure.min(1e18) * BILLION).round() as i128;
        let charges = row.account.charges;
        self.gpu_seconds += whole(charges.gpu_seconds);
        if let Some(busy) = row.busy_ratio() {
            *self.idle_gpu_seconds.get_or_insert(0) += whole((1.0 - busy) * charges.gpu_seconds);
        }
        if let Some(joules) = charges.joules {
            *self.joules.get_or_insert(0) += whole(joules);
        }
    }

    /// In the order of [`Self::NAMES`].
    fn figures(&self) -> [Option<f64>; 3] {
        let hours = |seconds: i128| seconds as f64 / BILLION / 3600.0;
        let kwh = |joules: i128| joules as f64 / BILLION / JOULES_PER_KWH;
        [Some(hours(self.gpu_seconds)), self.idle_gpu_seconds.map(hours), self.joules.map(kwh)]
    }
}

/// A spreadsheet would run such a cell as a formula. Some split cells at semicolons, too.
fn as_spreadsheet_text(text: &str) -> String {
    let safe = |part: &str| {
        let is_formula = part.trim_start().starts_with(['=', '+', '-', '@']);
        if is_formula { format!("'{part}") } else { part.to_owned() }
    };
    text.split(';').map(safe).collect::<Vec<_>>().join(";")
}
