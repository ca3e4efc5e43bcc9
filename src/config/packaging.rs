//! The package's sample file and the chart's schema for `config`, made from the table of settings.

use serde_json::{Value, json};

use super::{
    kind::Kind,
    table::{self, SECTIONS, Setting},
};
use crate::model::{Group, Groups};

const PREFACE: &str = "\
# Settings of amd-exporter. Each shows its default, unless it is called an example.
# After a change: systemctl restart amd-exporter
# The reference is in /usr/share/doc/amd-exporter/docs/, starting at configuration.md.
#
# The user amd-exporter must be able to read every file that is named here.
# Everyone can read this file, so put AMD_EXPORTER_OTLP_HEADERS=... in /etc/amd-exporter/environment, with mode 600.
# Hardware counters slow jobs a little, and need /usr/share/doc/amd-exporter/examples/counters.conf.
# For dme.health, the unit needs StateDirectory=amd-metrics-exporter. The kubelet's socket takes only uid 0.
";

pub fn sample_file() -> String {
    let entry = |setting @ Setting { help, default, example, .. }: &Setting| {
        let (label, text) = if example.is_empty() { ("", default) } else { ("An example. ", example) };
        let value = serde_json::from_str(text).unwrap_or_else(|_| Value::from(*text));
        format!("\n# {label}{help}.\n#{} = {value}\n", setting.key())
    };
    let section = |(title, settings): &(&str, &[Setting])| {
        let entries = settings.iter().filter(|setting| setting.name != "config.file").map(entry);
        format!("\n## {title}\n{}", String::from_iter(entries))
    };
    PREFACE.to_owned() + &SECTIONS.iter().map(section).collect::<String>()
}

pub fn chart_schema() -> String {
    let mut schema = json!({"type": ["object", "null"], "additionalProperties": false});
    for setting in table::settings().filter(|setting| setting.in_chart) {
        let mut parent = &mut schema;
        for part in setting.key().split('.') {
            if parent.is_null() {
                *parent = json!({"type": "object", "additionalProperties": false});
            }
            parent = &mut parent["properties"][part];
        }
        *parent = schema_of(setting.kind);
    }
    format!("{schema:#}\n")
}

fn schema_of(kind: Kind) -> Value {
    const DURATION: &str = "^([0-9.]+ ?[A-Za-z]+ ?)+$";
    match kind {
        Kind::Text(_) | Kind::Path(_) => json!({"type": "string"}),
        Kind::List(_) => json!({"type": ["string", "integer", "array"]}),
        Kind::Groups => {
            let names = Groups::ALL.iter().map(Group::name).collect::<Vec<_>>().join("|");
            let words = json!({"type": "string", "pattern": format!("^((all|none|{names})([,; ]+|$))*$")});
            json!({"anyOf": [words, {"type": "array", "items": words}]})
        }
        Kind::Switch => json!({"type": "boolean"}),
        Kind::SwitchOr(choices) => json!({"anyOf": [{"type": "boolean"}, {"enum": choices}]}),
        Kind::Choice(choices) => json!({"enum": choices}),
        Kind::Number(least, most) => json!({"type": "integer", "minimum": least, "maximum": most}),
        Kind::Duration("0", _) => json!({"anyOf": [{"enum": [0, "0"]}, {"type": "string", "pattern": DURATION}]}),
        Kind::Duration(..) => json!({"type": "string", "pattern": DURATION}),
        Kind::DurationOrNever => json!({"type": "string", "pattern": format!("{DURATION}|^never$")}),
    }
}
