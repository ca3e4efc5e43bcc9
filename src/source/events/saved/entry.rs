//! Taking a line apart. The driver's text is found by its own look, behind whatever stands before it.

use std::borrow::Cow;

use super::{
    label::{self, Label},
    prefix::{Author, Prefix, is_address},
};
use crate::source::events::{message, record};

/// One message of a log.
#[derive(Default)]
pub struct Entry<'a> {
    pub host: Option<&'a str>,
    /// The time as the log gives it.
    pub stamp: Option<&'a str>,
    /// In seconds.
    pub uptime: Option<f64>,
    pub boot_id: Option<&'a str>,
    pub author: Author,
    /// What follows the prefix.
    pub text: Cow<'a, str>,
    /// The text starts as a driver's message does.
    pub is_of_driver: bool,
}

impl<'a> Entry<'a> {
    pub fn of_line(line: &'a str) -> Self {
        let line = unquoted(line).trim_end();
        let start = start_of_drivers_text(line);
        let end_of_prefix = start.unwrap_or(line.len());
        let (label, prefix) = label::split(&line[..end_of_prefix]);
        let after_label = &line[end_of_prefix - prefix.len()..];
        let mut entry = match (Self::of_kmsg(after_label), start) {
            (Some(entry), _) => entry,
            (None, Some(_)) => Self::with_drivers_text(after_label, prefix),
            (None, None) => Self::new(after_label, Prefix::of_other_line(after_label)),
        };
        entry.host = match label {
            Some(Label::Host(host)) => Some(host),
            Some(Label::File(file)) => entry.host.or(Some(file)),
            None => entry.host,
        };
        entry
    }

    pub fn has_time(&self) -> bool {
        self.stamp.is_some() || self.uptime.is_some()
    }

    fn of_kmsg(line: &'a str) -> Option<Self> {
        let record = line.starts_with(|c: char| c.is_ascii_digit()).then(|| record::of_kmsg(line))??;
        Some(Self {
            uptime: Some(record.position.0 as f64 / 1e6),
            author: if record.text.is_empty() { Author::Program } else { Author::Kernel },
            is_of_driver: start_of_drivers_text(&record.text) == Some(0),
            text: record.text,
            ..Self::default()
        })
    }

    fn new(line: &'a str, prefix: Prefix<'a>) -> Self {
        let Prefix { host, stamp, uptime, author, length, .. } = prefix;
        Self { host, stamp, uptime, author, text: line[length..].trim_start().into(), ..Self::default() }
    }

    /// `before` is the part of `line` before the driver's text.
    fn with_drivers_text(line: &'a str, before: &'a str) -> Self {
        let text = &line[before.len()..];
        let prefix = Prefix::before_drivers_text(before, text);
        if prefix.quotes_driver {
            return Self::new(line, prefix);
        }
        let mut entry =
            Self { text: without_closing(before, text).into(), is_of_driver: true, ..Self::new(line, prefix) };
        if before.contains(['{', '=']) {
            entry.host = entry.host.or_else(|| label::in_fields(line));
        }
        entry
    }
}

/// Without the `>` of a mail.
pub fn unquoted(line: &str) -> &str {
    line.trim_start_matches(['>', ' ', '\t'])
}

/// Where `DRIVER ADDRESS: `, `amdgpu: ` or `[drm` starts.
fn start_of_drivers_text(line: &str) -> Option<usize> {
    let of_device = line.match_indices(": ").find_map(|(colon, _)| {
        // An address ends in a dot and its function.
        let before = Some(&line[..colon]).filter(|before| before.as_bytes().iter().nth_back(1) == Some(&b'.'))?;
        let (driver, _) = before.rsplit_once(' ').filter(|(_, address)| is_address(address))?;
        let name = driver.trim_end_matches(|c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-');
        let start = driver.strip_suffix("amdgpu").unwrap_or(name).len();
        Some(start).filter(|&start| start < driver.len())
    });
    if of_device.is_some_and(|start| line[start..].starts_with("amdgpu ")) {
        return of_device;
    }
    let without_address = ["amdgpu: ", "[drm"].into_iter().filter(|start| line.contains(start));
    without_address.filter_map(|start| line.find(start)).chain(of_device).min()
}

/// Without the end of what `prefix` has opened: a string of JSON's, or rsyslog's note on repeats.
fn without_closing<'a>(prefix: &str, text: &'a str) -> &'a str {
    if prefix.matches('"').count() % 2 == 1 {
        let closing = text.match_indices('"').find(|(at, _)| !text[..*at].ends_with('\\'));
        let (inside, outside) = text.split_at(closing.map_or(text.len(), |(at, _)| at));
        let is_repeated = message::has_wording(inside) && outside.contains(inside);
        let has_further_fault = message::has_wording(outside) && !is_repeated;
        if has_further_fault { text } else { inside.strip_suffix("\\n").unwrap_or(inside) }
    } else if prefix.ends_with(" times: [ ") {
        text.strip_suffix(']').unwrap_or(text)
    } else {
        text
    }
}
