//! The kinds of value that a setting can have. Each error names the cause and the choices.

use std::{path, time::Duration};

use humantime::parse_duration;
use serde_json::{Value, json};

const SWITCHES: [&str; 4] = ["true", "false", "1", "0"];

/// A string in a variant is the placeholder that `--help` shows.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// Parsed by the field that takes it, as are `List` and `Groups`.
    Text(&'static str),
    List(&'static str),
    Groups,
    Path(&'static str),
    Switch,
    SwitchOr(&'static [&'static str]),
    Choice(&'static [&'static str]),
    /// The least and the most.
    Number(u64, u64),
    Duration(&'static str, &'static str),
    DurationOrNever,
}

impl Kind {
    pub fn placeholder(self) -> &'static str {
        match self {
            Self::Text(word) | Self::List(word) | Self::Path(word) => word,
            Self::Groups => "GROUPS",
            Self::Switch => "BOOL",
            Self::Choice(_) | Self::SwitchOr(_) => "NAME",
            Self::Number(..) => "NUMBER",
            Self::Duration(..) | Self::DurationOrNever => "DURATION",
        }
    }

    /// Only the kind decides the type: figment's own guess would read the variable `0123` as a number.
    pub fn value(self, text: &str) -> Result<Value, String> {
        Ok(match self {
            Self::Text(_) | Self::List(_) | Self::Groups => text.into(),
            Self::Path(_) if text.is_empty() => Value::Null,
            // Absolute, since the loader would search its own path for a library's bare name.
            Self::Path(_) => path::absolute(text).map_err(|why| format!("{text:?}: {why}"))?.to_string_lossy().into(),
            Self::Switch => matches!(choose(text, &SWITCHES)?, "true" | "1").into(),
            Self::SwitchOr(choices) => choose(text, &[choices, &SWITCHES].concat())?.into(),
            Self::Choice(choices) => choose(text, choices)?.into(),
            Self::Number(least, most) => number(text, least, most)?.into(),
            Self::Duration(shortest, longest) => duration(text, shortest, longest)?,
            Self::DurationOrNever if text.eq_ignore_ascii_case("never") => Value::Null,
            Self::DurationOrNever => duration(text, "50ms", "1year").map_err(|why| why + ", or never")?,
        })
    }
}

pub fn choose<'a>(text: &str, choices: &[&'a str]) -> Result<&'a str, String> {
    let chosen = choices.iter().copied().find(|name| name.eq_ignore_ascii_case(text));
    chosen.ok_or_else(|| format!("unknown value {text:?}; choose from {}", choices.join(", ")))
}

pub fn number(text: &str, least: u64, most: u64) -> Result<u64, String> {
    let number = text.parse().ok().filter(|number| (least..=most).contains(number));
    number.ok_or_else(|| format!("{text:?} is no whole number from {least} to {most}"))
}

fn duration(text: &str, shortest: &str, longest: &str) -> Result<Value, String> {
    let [least, most] = [shortest, longest].map(|limit| parse_duration(limit).ok());
    let is_in_range = |&time: &Duration| (least..=most).contains(&Some(time));
    let time = parse_duration(&text.to_lowercase()).ok().filter(is_in_range);
    time.map(|time| json!(time)).ok_or_else(|| {
        format!("{text:?} is no duration from {shortest} to {longest}; write it with its unit, such as 3s or 500ms")
    })
}
