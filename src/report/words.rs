//! Figures and times, as a report prints them.

use std::{fmt, io::Write};

use tabwriter::TabWriter;

use crate::model::date;

pub fn table(lines: &[Vec<String>]) -> anyhow::Result<String> {
    let mut out = TabWriter::new(Vec::new());
    for cells in lines {
        writeln!(out, "{}", cells.join("\t"))?;
    }
    Ok(String::from_utf8(out.into_inner()?)?)
}

pub fn or_dash(figure: Option<impl fmt::Display>) -> String {
    figure.map_or("-".into(), |figure| figure.to_string())
}

/// With at least three digits, however small it is.
pub fn amount(value: f64) -> String {
    let decimals = if value > 0.0 { (2.0 - value.log10().floor()).clamp(0.0, 6.0) } else { 0.0 };
    format!("{value:.0$}", decimals as usize)
}

pub fn percent(ratio: f64) -> String {
    format!("{:.0} %", 100.0 * ratio)
}

/// It is never rounded up to 100 %.
pub fn share_with_data(ratio: f64) -> String {
    if (0.99..1.0 - 1e-9).contains(&ratio) { format!("{:.1} %", (1e3 * ratio).floor() / 10.0) } else { percent(ratio) }
}

/// Such as `52h 5m`. A bill knows no days.
pub fn duration(seconds: f64) -> String {
    let seconds = seconds.round() as u64;
    let parts = [(seconds / 3600, 'h'), (seconds / 60 % 60, 'm'), (seconds % 60, 's')];
    let words: Vec<_> =
        parts.iter().filter(|(count, _)| *count > 0).map(|(count, unit)| format!("{count}{unit}")).collect();
    if words.is_empty() { "0s".into() } else { words.join(" ") }
}

pub fn time(unix_seconds: f64) -> String {
    humantime::format_rfc3339_seconds(date(unix_seconds)).to_string()
}
