//! The arguments of `check`.

use std::path::PathBuf;

use clap::{Arg, ArgMatches, value_parser};

use super::table;

pub struct CheckRequest {
    pub format: CheckFormat,
    /// Set if another exporter than this node's is to be asked.
    pub remote: Option<Remote>,
    /// The flags among those given that count only when the command judges alone.
    pub judging_flags: Vec<&'static str>,
}

#[derive(Clone, Copy, PartialEq, strum::EnumString)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum CheckFormat {
    Text,
    Nagios,
    Json,
}

pub struct Remote {
    pub url: String,
    pub basic_auth_file: Option<PathBuf>,
    pub ca_file: Option<PathBuf>,
    pub cert_file: Option<PathBuf>,
    pub key_file: Option<PathBuf>,
}

pub(super) fn grammar() -> clap::Command {
    let flag = |name: &'static str, value, help| Arg::new(name).long(name).value_name(value).help(help);
    let file = |name, help| flag(name, "FILE", help).value_parser(value_parser!(PathBuf)).requires("url");
    clap::Command::new("check").about("Exit 0 if the GPUs are fit for work, 1 if not, and 2 if that is unknown").args([
        flag("format", "FORMAT", "With nagios, the exit codes are Nagios's too")
            .value_parser(["text", "nagios", "json"])
            .ignore_case(true)
            .default_value("text"),
        flag("url", "URL", "Ask the exporter at this address, such as http://node7:9450, and never judge alone"),
        file("basic-auth-file", "A file with USER:PASSWORD for it"),
        file("ca-file", "PEM certificates to trust in place of the system's"),
        file("cert-file", "A PEM client certificate").requires("key-file"),
        file("key-file", "The client certificate's PEM key").requires("cert-file"),
    ])
}

pub(super) fn request(arguments: &ArgMatches) -> Option<CheckRequest> {
    let remote = |url: &String| Remote {
        url: url.trim().into(),
        basic_auth_file: arguments.get_one("basic-auth-file").cloned(),
        ca_file: arguments.get_one("ca-file").cloned(),
        cert_file: arguments.get_one("cert-file").cloned(),
        key_file: arguments.get_one("key-file").cloned(),
    };
    let format = arguments.get_one::<String>("format")?.parse().ok()?;
    let names = table::settings().map(|setting| setting.name);
    let judging = names.filter(|&name| name == "devices" || name.starts_with("health."));
    let judging_flags = judging.filter(|name| arguments.contains_id(name)).collect();
    Some(CheckRequest { format, remote: arguments.get_one("url").map(remote), judging_flags })
}
