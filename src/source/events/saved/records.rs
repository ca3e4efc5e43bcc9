//! Logs that are lists of fields: `journalctl -o` json, json-pretty, json-seq, json-sse, verbose and export, and
//! `dmesg --json`.

use std::{
    collections::BTreeMap,
    io::{self, BufRead},
};

use serde_json::Value;

use super::{
    entry::Entry,
    lines::{LONGEST_LINE, Lines},
    prefix::Author,
};
use crate::model::date;

/// `dmesg` has the small ones.
const FIELDS: [&str; 11] = [
    "MESSAGE",
    "_TRANSPORT",
    "SYSLOG_FACILITY",
    "_HOSTNAME",
    "_BOOT_ID",
    "__REALTIME_TIMESTAMP",
    "_SOURCE_REALTIME_TIMESTAMP",
    "msg",
    "pri",
    "fac",
    "time",
];
const VERBOSE_INDENT: &str = "    ";

pub enum Item {
    Record(Record),
    /// A line of any other form.
    Text(String),
}

#[derive(Default)]
pub struct Record {
    fields: BTreeMap<&'static str, String>,
    stamp: Option<String>,
}

/// Takes lines and gives items, each with the number of its line.
pub struct Items<R> {
    lines: Lines<R>,
    /// Lines that were read in search of a record's end, and belong to what follows. The next is last.
    put_back: Vec<String>,
}

impl<R: BufRead> Items<R> {
    pub fn new(log: R) -> io::Result<Self> {
        Ok(Self { lines: Lines::new(log)?, put_back: Vec::new() })
    }

    pub fn next(&mut self) -> io::Result<Option<(u64, Item)>> {
        let Some(line) = self.next_line()? else { return Ok(None) };
        let number = self.lines.number.saturating_sub(self.put_back.len() as u64);
        let bare = line.trim_matches([' ', '\t', '\x1e']);
        let record = if bare == "{" || bare == "},{" {
            self.json_on_many_lines()?
        } else if let Some(json) = Some(bare.trim_start_matches("data: ")).filter(|json| json.starts_with('{')) {
            Record::of_json(json.trim_end_matches(','))
        } else if line.starts_with("__CURSOR=") || line.starts_with("__REALTIME_TIMESTAMP=") {
            Some(self.exported(&line)?)
        } else if line.ends_with(']')
            && let Some((time, _)) = line.split_once(" [s=")
        {
            Some(self.verbose(time)?)
        } else {
            None
        };
        Ok(Some((number, record.map_or(Item::Text(line), Item::Record))))
    }

    fn next_line(&mut self) -> io::Result<Option<String>> {
        match self.put_back.pop() {
            Some(line) => Ok(Some(line)),
            None => self.lines.next(),
        }
    }

    /// A record has no object within it. If the lines make no record, they are read again as text.
    fn json_on_many_lines(&mut self) -> io::Result<Option<Record>> {
        let mut inside = Vec::new();
        let mut bytes = 0;
        while bytes < LONGEST_LINE
            && let Some(line) = self.next_line()?
        {
            if line.trim_start().starts_with(['{', '}']) {
                self.put_back.push(line);
                break;
            }
            bytes += line.len() + 1;
            inside.push(line);
        }
        let record = Record::of_json(&format!("{{{}}}", inside.concat()));
        if record.is_none() {
            self.put_back.extend(inside.into_iter().rev());
        }
        Ok(record)
    }

    /// It ends with an empty line.
    fn exported(&mut self, first: &str) -> io::Result<Record> {
        let mut record = Record::default();
        record.set_pair(first);
        while let Some(line) = self.next_line()?.filter(|line| !line.is_empty()) {
            let is_name = |name: &str| name.bytes().all(|byte| matches!(byte, b'A'..=b'Z' | b'0'..=b'9' | b'_'));
            if is_name(&line) {
                record.set(&line, self.lines.binary_value()?);
            } else if line.split_once('=').is_some_and(|(name, _)| is_name(name) && name != "__CURSOR") {
                record.set_pair(&line);
            } else {
                self.put_back.push(line);
                break;
            }
        }
        Ok(record)
    }

    /// Its fields are indented, and a value's further lines are indented more.
    fn verbose(&mut self, time: &str) -> io::Result<Record> {
        let mut record = Record { stamp: Some(time.into()), ..Record::default() };
        while let Some(line) = self.next_line()? {
            let Some(pair) = line.strip_prefix(VERBOSE_INDENT) else {
                self.put_back.push(line);
                break;
            };
            record.set_pair(pair);
        }
        Ok(record)
    }
}

impl Record {
    /// `None` for JSON of any other kind.
    fn of_json(json: &str) -> Option<Self> {
        let object: BTreeMap<String, Value> = serde_json::from_str(json).ok()?;
        let mut record = Self::default();
        for (name, value) in object {
            let text = match value {
                Value::String(text) => text,
                // The journal gives the bytes of a value that is no plain text.
                Value::Array(_) => {
                    String::from_utf8_lossy(&serde_json::from_value::<Vec<u8>>(value).unwrap_or_default()).into()
                }
                other => other.to_string(),
            };
            record.set(&name, text);
        }
        let is_of_dmesg = record.has("msg") && (record.has("pri") || record.has("fac"));
        (record.has("MESSAGE") || is_of_dmesg).then_some(record)
    }

    fn set_pair(&mut self, pair: &str) {
        if let Some((name, value)) = pair.split_once('=') {
            self.set(name, value.into());
        }
    }

    fn set(&mut self, name: &str, value: String) {
        let Some(&name) = FIELDS.iter().find(|&&field| field == name) else { return };
        if name.ends_with("REALTIME_TIMESTAMP")
            && self.stamp.is_none()
            && let Ok(microseconds) = value.parse::<u64>()
        {
            self.stamp = Some(humantime::format_rfc3339_seconds(date(microseconds as f64 / 1e6)).to_string());
        }
        self.fields.insert(name, value);
    }

    fn has(&self, name: &str) -> bool {
        self.fields.contains_key(name)
    }

    fn get(&self, name: &str) -> Option<&str> {
        self.fields.get(name).map(String::as_str)
    }

    pub fn entry(&self) -> Entry<'_> {
        // A message's further lines are left out, since a process's name can forge them.
        let text =
            self.get("MESSAGE").or(self.get("msg")).and_then(|message| message.lines().next()).unwrap_or_default();
        let in_text = Entry::of_line(text);
        Entry {
            host: self.get("_HOSTNAME").filter(|&host| host != "localhost"),
            stamp: self.stamp.as_deref().or(self.get("time")),
            uptime: self.get("time").and_then(|seconds| seconds.parse().ok()),
            boot_id: self.get("_BOOT_ID"),
            author: match self.author() {
                Author::Program if in_text.uptime.is_some() => Author::Relay,
                Author::Unknown => in_text.author,
                author => author,
            },
            ..in_text
        }
    }

    /// A program can write to the kernel's log, but not with the kernel's facility.
    fn author(&self) -> Author {
        let priority = self.get("pri").and_then(|priority| priority.parse::<u32>().ok());
        let signs_of_kernel = [
            self.get("_TRANSPORT").map(|transport| transport == "kernel"),
            self.get("SYSLOG_FACILITY").map(|facility| facility == "0"),
            self.get("fac").map(|facility| facility == "kern"),
            priority.map(|priority| priority < 8),
        ];
        if signs_of_kernel.contains(&Some(false)) {
            Author::Program
        } else if signs_of_kernel.contains(&Some(true)) {
            Author::Kernel
        } else {
            Author::Unknown
        }
    }
}
