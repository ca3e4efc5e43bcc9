//! The arguments of `report`.

use std::{path::PathBuf, time::Duration};

use clap::{Arg, ArgAction, ArgGroup, ArgMatches, value_parser};

use crate::model::Text;

pub struct ReportRequest {
    pub subject: Subject,
    pub since: Duration,
    pub format: ReportFormat,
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
    Totals(Grouping),
}

#[derive(Clone, Copy, Debug, strum::EnumString, strum::IntoStaticStr)]
#[strum(ascii_case_insensitive, serialize_all = "lowercase")]
pub enum Grouping {
    User,
    Namespace,
    Account,
}

#[derive(Clone, Copy, PartialEq)]
pub enum ReportFormat {
    Text,
    Json,
    Csv,
}

pub struct QueryServer {
    pub url: String,
    pub bearer_token_file: Option<PathBuf>,
    pub basic_auth_file: Option<PathBuf>,
    pub tenant: Option<String>,
}

const LONGEST_SINCE: Duration = Duration::from_secs(10 * 366 * 86_400);

pub(super) fn grammar() -> clap::Command {
    let flag = |name: &'static str, value, help| Arg::new(name).long(name).value_name(value).help(help);
    let file = |name, help| flag(name, "FILE", help).value_parser(value_parser!(PathBuf)).requires("prometheus");
    let switch = |name: &'static str, help| Arg::new(name).long(name).action(ArgAction::SetTrue).help(help);
    clap::Command::new("report")
        .about("Show what a job or pod has used, or the totals of each user, namespace or account")
        .args([
            flag("job", "ID", "A Slurm job, or an array's task such as 3_1").value_parser(job),
            flag("pod", "NAMESPACE/NAME", "A pod").value_parser(pod),
            flag("by", "WHOM", "Totals by user, namespace or account").value_parser(totals),
            flag("since", "TIME", "How far back to look").value_parser(since).default_value("30d"),
            switch("json", "Print JSON"),
            switch("csv", "Print the totals as CSV").conflicts_with_all(["json", "job", "pod"]),
            flag("prometheus", "URL", "Ask this Prometheus or VictoriaMetrics about all nodes, instead of this node"),
            file("bearer-token-file", "A file with its token").conflicts_with("basic-auth-file"),
            file("basic-auth-file", "A file with USER:PASSWORD for it"),
            flag("tenant", "ID", "The header X-Scope-OrgID, for a gateway in front of it").requires("prometheus"),
        ])
        .group(ArgGroup::new("subject").args(["job", "pod", "by"]).required(true))
}

pub(super) fn request(arguments: &ArgMatches) -> Option<ReportRequest> {
    let server = |url: &String| QueryServer {
        url: url.trim().into(),
        bearer_token_file: arguments.get_one("bearer-token-file").cloned(),
        basic_auth_file: arguments.get_one("basic-auth-file").cloned(),
        tenant: arguments.get_one("tenant").cloned(),
    };
    let formats = [("json", ReportFormat::Json), ("csv", ReportFormat::Csv)];
    Some(ReportRequest {
        subject: ["job", "pod", "by"].into_iter().find_map(|name| arguments.get_one(name)).cloned()?,
        since: *arguments.get_one("since")?,
        format: formats
            .into_iter()
            .find(|(name, _)| arguments.get_flag(name))
            .map_or(ReportFormat::Text, |found| found.1),
        server: arguments.get_one("prometheus").map(server),
    })
}

fn job(text: &str) -> Result<Subject, &'static str> {
    Some(text.trim()).filter(|id| !id.is_empty()).map(|id| Subject::Job(id.into())).ok_or("it is empty")
}

/// Kubernetes has no capitals in its names.
fn pod(text: &str) -> Result<Subject, &'static str> {
    let text = text.to_lowercase();
    let names = text.split_once('/').map(|(namespace, name)| [namespace, name].map(|it| Text::from(it.trim())));
    let [namespace, name] = names.filter(|names| !names.contains(&"".into())).ok_or("give NAMESPACE/NAME")?;
    Ok(Subject::Pod { namespace, name })
}

fn totals(text: &str) -> Result<Subject, &'static str> {
    text.trim().parse().map(Subject::Totals).map_err(|_| "choose from user, namespace, account")
}

fn since(text: &str) -> Result<Duration, &'static str> {
    // A capital M is a month.
    let time =
        humantime::parse_duration(text.trim()).or_else(|_| humantime::parse_duration(&text.trim().to_lowercase()));
    let allowed = Duration::from_secs(1)..=LONGEST_SINCE;
    time.ok().filter(|time| allowed.contains(time)).ok_or("give a time from 1s to 10years, such as 12h or 7d")
}
