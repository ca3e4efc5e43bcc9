//! The arguments of `report`.

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, ensure};
use clap::{Arg, ArgAction, ArgGroup, ArgMatches, value_parser};
use jiff::{Timestamp, civil::DateTime, tz::TimeZone};

use super::selector::Selector;
use crate::{
    host::clock,
    model::{Period, Text, words},
};

pub struct ReportRequest {
    pub subject: Subject,
    /// It ends now at the latest.
    pub period: Period,
    pub ends_now: bool,
    /// `--to` lies in the future.
    pub is_unfinished: bool,
    pub format: ReportFormat,
    /// Even for a job of several nodes.
    pub lists_gpus: bool,
    pub server: Option<QueryServer>,
}

#[derive(Clone, Debug)]
pub enum Subject {
    /// A job's id, or an array's task as `squeue` prints it.
    Job(Text),
    Pod {
        namespace: Text,
        name: Text,
    },
    /// The pods that work in step.
    Group {
        namespace: Text,
        name: Text,
    },
    Totals(Vec<Grouping>),
}

#[derive(Clone, Debug, PartialEq, strum::EnumString, strum::Display)]
#[strum(ascii_case_insensitive, serialize_all = "lowercase")]
pub enum Grouping {
    User,
    Namespace,
    Account,
    Job,
    Pod,
    Node,
    /// Slurm's.
    Partition,
    Controller,
    /// A pod's label, by its key as it was typed.
    #[strum(to_string = "label:{0}")]
    Label(Text),
}

impl Subject {
    pub fn includes_pods(&self) -> bool {
        match self {
            Self::Job(_) => false,
            Self::Pod { .. } | Self::Group { .. } => true,
            Self::Totals(keys) => keys.iter().any(|key| key.is_of_pods()) || !keys.iter().any(|key| key.is_of_jobs()),
        }
    }

    pub fn needs_pod_details(&self) -> bool {
        match self {
            Self::Group { .. } => true,
            Self::Totals(keys) => keys.iter().any(Grouping::is_pod_detail),
            Self::Job(_) | Self::Pod { .. } => false,
        }
    }

    pub fn includes_jobs(&self) -> bool {
        match self {
            Self::Job(_) => true,
            Self::Pod { .. } | Self::Group { .. } => false,
            Self::Totals(keys) => keys.iter().any(|key| key.is_of_jobs()) || !keys.iter().any(|key| key.is_of_pods()),
        }
    }
}

impl Grouping {
    pub fn is_pod_detail(&self) -> bool {
        matches!(self, Self::Controller | Self::Label(_))
    }

    fn is_of_pods(&self) -> bool {
        matches!(self, Self::Namespace | Self::Pod) || self.is_pod_detail()
    }

    fn is_of_jobs(&self) -> bool {
        matches!(self, Self::User | Self::Account | Self::Job | Self::Partition)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum ReportFormat {
    Text,
    Line,
    Json,
    Csv,
}

pub struct QueryServer {
    pub url: String,
    pub bearer_token_file: Option<PathBuf>,
    pub basic_auth_file: Option<PathBuf>,
    pub tenant: Option<String>,
    pub selector: Selector,
}

const LONGEST_SINCE: Duration = Duration::from_secs(10 * 366 * 86_400);

pub(super) fn grammar() -> clap::Command {
    let flag = |name: &'static str, value, help| Arg::new(name).long(name).value_name(value).help(help);
    let file = |name, help| flag(name, "FILE", help).value_parser(value_parser!(PathBuf)).requires("prometheus");
    let switch = |name: &'static str, help| Arg::new(name).long(name).action(ArgAction::SetTrue).help(help);
    clap::Command::new("report")
        .about("Show what a job or pod has used, or totals by user, account, namespace and more")
        .args([
            flag("job", "ID", "A job, an array's task such as 3_1, or a component such as 3+1").value_parser(job),
            flag("pod", "NAMESPACE/NAME", "A pod").value_parser(pod),
            flag("group", "NAMESPACE/NAME", "The pods of one job, such as a JobSet's").value_parser(group),
            flag(
                "by",
                "KEYS",
                "Totals by any of user, account, partition, job, namespace, pod, controller, label:NAME, node",
            )
            .value_parser(totals),
            flag("from", "DATE", "The first day, such as 2026-11-01, or a time as in RFC 3339").value_parser(moment),
            flag("to", "DATE", "The first day or moment that is left out").value_parser(moment),
            flag("since", "TIME", "How far to look back from the end")
                .value_parser(since)
                .default_value("30d")
                .conflicts_with("from"),
            switch("line", "Print a job's or pod's report as one line").conflicts_with_all(["json", "csv", "by"]),
            switch("gpus", "List each GPU of a job that had several nodes").conflicts_with_all(["by", "line"]),
            switch("json", "Print JSON"),
            switch("csv", "Print the totals as CSV").conflicts_with_all(["json", "job", "pod", "group"]),
            flag("prometheus", "URL", "Ask this Prometheus or VictoriaMetrics about all nodes, instead of this node"),
            flag("selector", "MATCHERS", "Only the nodes with these labels, such as cluster=east")
                .value_parser(str::parse::<Selector>)
                .requires("prometheus"),
            file("bearer-token-file", "A file with its token").conflicts_with("basic-auth-file"),
            file("basic-auth-file", "A file with USER:PASSWORD for it"),
            flag("tenant", "ID", "The header X-Scope-OrgID, for a gateway in front of it").requires("prometheus"),
        ])
        .group(ArgGroup::new("subject").args(["job", "pod", "group", "by"]).required(true))
}

pub(super) fn request(arguments: &ArgMatches) -> anyhow::Result<ReportRequest> {
    let server = |url: &String| QueryServer {
        url: url.trim().into(),
        bearer_token_file: arguments.get_one("bearer-token-file").cloned(),
        basic_auth_file: arguments.get_one("basic-auth-file").cloned(),
        tenant: arguments.get_one("tenant").cloned(),
        selector: arguments.get_one("selector").cloned().unwrap_or_default(),
    };
    let now = (clock::unix_seconds() * 1e3).ceil() / 1e3;
    let asked_end: f64 = arguments.get_one("to").copied().unwrap_or(now);
    let since: &Duration = arguments.get_one("since").context("report needs --since")?;
    let from = arguments.get_one("from").copied().unwrap_or(asked_end - since.as_secs_f64());
    ensure!(from < now, "the period has not begun yet");
    ensure!(from < asked_end, "--from must be before --to, which is the first moment that is left out");
    ensure!(now - from <= LONGEST_SINCE.as_secs_f64(), "the period must begin within the last 10 years");

    let formats = [("json", ReportFormat::Json), ("csv", ReportFormat::Csv), ("line", ReportFormat::Line)];
    let format = formats.into_iter().find(|(name, _)| arguments.get_flag(name));
    let subject = ["job", "pod", "group", "by"].into_iter().find_map(|name| arguments.get_one(name));
    Ok(ReportRequest {
        subject: subject.cloned().context("report needs a subject")?,
        period: Period { from, to: asked_end.min(now) },
        ends_now: asked_end >= now,
        is_unfinished: asked_end > now,
        format: format.map_or(ReportFormat::Text, |(_, format)| format),
        lists_gpus: arguments.get_flag("gpus"),
        server: arguments.get_one("prometheus").map(server),
    })
}

fn job(text: &str) -> Result<Subject, &'static str> {
    // Flux shows its ids with ƒ, and names its units with f.
    let id = text.trim().replace('ƒ', "f");
    if id.is_empty() { Err("it is empty") } else { Ok(Subject::Job(id.into())) }
}

/// Kubernetes has no capitals in its names.
fn pod(text: &str) -> Result<Subject, &'static str> {
    namespaced(&text.to_lowercase()).map(|(namespace, name)| Subject::Pod { namespace, name })
}

fn group(text: &str) -> Result<Subject, &'static str> {
    namespaced(text).map(|(namespace, name)| Subject::Group { namespace, name })
}

fn namespaced(text: &str) -> Result<(Text, Text), &'static str> {
    let names = text.split_once('/').map(|(namespace, name)| (namespace.trim(), name.trim()));
    let (namespace, name) =
        names.filter(|(namespace, name)| !namespace.is_empty() && !name.is_empty()).ok_or("give NAMESPACE/NAME")?;
    Ok((namespace.to_lowercase().into(), name.into()))
}

fn totals(text: &str) -> Result<Subject, &'static str> {
    const CHOICES: &str = "choose from user, account, partition, job, namespace, pod, controller, label:NAME, node";
    let mut keys = Vec::new();
    for word in words(text) {
        let key = match word.split_once(':') {
            Some((kind, name)) if kind.eq_ignore_ascii_case("label") && !name.is_empty() => {
                Grouping::Label(name.into())
            }
            Some(_) => return Err(CHOICES),
            None => word.parse().map_err(|_| CHOICES)?,
        };
        if !keys.contains(&key) {
            keys.push(key);
        }
    }
    if keys.is_empty() { Err(CHOICES) } else { Ok(Subject::Totals(keys)) }
}

/// In Unix seconds. Without an offset, it is in the local time zone.
fn moment(text: &str) -> Result<f64, String> {
    let text = text.trim();
    let in_local_zone = || -> Result<Timestamp, String> {
        let civil: DateTime =
            text.parse().map_err(|_| "give a date such as 2026-11-01, or a time such as 2026-11-01T08:00:00Z")?;
        let zone =
            TimeZone::try_system().map_err(|_| "the local time zone is unknown; set TZ, or end the time in Z")?;
        zone.to_timestamp(civil).map_err(|error| error.to_string())
    };
    let moment = text.parse::<Timestamp>().or_else(|_| in_local_zone())?;
    Ok(moment.as_millisecond() as f64 / 1e3)
}

fn since(text: &str) -> Result<Duration, &'static str> {
    // A capital M is a month.
    let time =
        humantime::parse_duration(text.trim()).or_else(|_| humantime::parse_duration(&text.trim().to_lowercase()));
    let allowed = Duration::from_secs(1)..=LONGEST_SINCE;
    time.ok().filter(|time| allowed.contains(time)).ok_or("give a time from 1s to 10years, such as 12h or 7d")
}
