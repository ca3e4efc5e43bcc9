//! Taking a line apart. The driver's text is found by its own look, behind whatever stands before it. That prefix is
//! then searched for a host, a time, and signs of who wrote the line.

use std::borrow::Cow;

use super::clock::time_of_day;
use crate::{model::PciAddress, source::events::record};

const LEVELS: [&str; 13] = [
    "emerg", "alert", "crit", "err", "error", "warn", "warning", "notice", "info", "debug", "kern", "stdout", "stderr",
];
/// Those of programs, as `dmesg -x` prints them.
const FACILITIES: [&str; 7] = ["user", "daemon", "syslog", "auth", "authpriv", "cron", "mail"];
/// More words than this after the kernel's own stamp are a message, which may only quote the driver.
const MOST_WORDS_AFTER_STAMP: usize = 2;
/// In a line without the driver's text, a time is looked for only this far.
const MOST_PIECES: usize = 10;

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

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Author {
    Kernel,
    Program,
    /// A program, in a line that has the kernel's stamp. It may be passing the kernel's log on.
    Relay,
    #[default]
    Unknown,
}

impl<'a> Entry<'a> {
    pub fn of_line(line: &'a str) -> Self {
        let line = unquoted(line).trim_end();
        let start = start_of_drivers_text(line);
        let (label, rest) = split_label(&line[..start.unwrap_or(line.len())]);
        let after_label = &line[start.unwrap_or(line.len()) - rest.len()..];
        let mut entry =
            Self::of_kmsg(after_label).unwrap_or_else(|| Self::of_pieces(after_label, rest, start.is_some()));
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

    /// `prefix` is the part of `line` before the driver's text, or all of it if there is none.
    fn of_pieces(line: &'a str, prefix: &'a str, has_drivers_text: bool) -> Self {
        let (author, start) = priority(prefix);
        let mut scan =
            Scan { prefix, start, text_from: start, entry: Self { author, ..Self::default() }, ..Scan::default() };
        let most_pieces = if has_drivers_text { usize::MAX } else { MOST_PIECES };
        let mut is_quoted = false;
        for (at, piece) in pieces(prefix, start).take(most_pieces) {
            scan.take(at, piece);
            is_quoted = scan.has_kernels_mark && scan.words > MOST_WORDS_AFTER_STAMP;
            if is_quoted {
                break;
            }
        }
        let mut entry = scan.entry;
        entry.is_of_driver = has_drivers_text && !is_quoted;
        entry.text = line[if entry.is_of_driver { prefix.len() } else { scan.text_from }..].trim_start().into();
        // A shell's error message can start with `amdgpu: ` too, but it has no time.
        let is_like_error = entry.text.starts_with("amdgpu: ") && !entry.has_time();
        if entry.is_of_driver && entry.author == Author::Unknown && !is_like_error {
            entry.author = Author::Kernel;
        }
        entry
    }
}

/// What the pieces of a prefix have shown so far.
#[derive(Default)]
struct Scan<'a> {
    prefix: &'a str,
    /// Where the first piece starts.
    start: usize,
    entry: Entry<'a>,
    /// Where the last piece that is surely of the prefix ends.
    text_from: usize,
    /// The plain words since then, and the last of them with its place.
    words: usize,
    last_word: Option<(usize, &'a str)>,
    /// It has had the kernel's stamp or tag.
    has_kernels_mark: bool,
    has_programs_tag: bool,
}

impl<'a> Scan<'a> {
    fn take(&mut self, at: usize, piece: &'a str) {
        let end = at + piece.len();
        let is_known = if let Some(inside) = piece.strip_prefix('[') {
            self.take_bracket(inside.trim_end_matches([']', ':']).trim())
        } else if self.is_tag(piece) {
            self.take_tag(at, piece);
            true
        } else if self.entry.stamp.is_none() && time_of_day(piece).is_some() && !is_address(piece) {
            self.entry.stamp = Some(self.prefix[self.start..end].trim());
            // Only `dmesg --time-format iso` puts a comma before six digits.
            let is_of_dmesg = piece.split_once(',').is_some_and(|(_, fraction)| leading_digits(fraction) == 6);
            self.mark_author_if(is_of_dmesg, Author::Kernel);
            true
        } else if is_level(piece) || !piece.contains(char::is_alphanumeric) {
            return;
        } else {
            false
        };
        if is_known {
            (self.text_from, self.words, self.last_word) = (end, 0, None);
        } else {
            self.words += 1;
            self.last_word = Some((at, piece));
        }
    }

    /// Returns whether it is surely of the prefix.
    fn take_bracket(&mut self, inside: &'a str) -> bool {
        // `dmesg -d` adds the time since the line before.
        let number = inside.split('<').next().unwrap_or_default().trim();
        let seconds = number.parse::<f64>().ok().filter(|_| number.contains('.'));
        let is_date = time_of_day(&format!("{inside}:00")).is_some() && !is_address(inside);
        if seconds.is_none() && !is_date {
            // Such as the `[ T123]` that names the kernel's thread.
            return self.has_kernels_mark
                && self.words == 0
                && inside.ends_with(|c: char| c.is_ascii_digit())
                && inside.starts_with(['T', 'C']);
        }
        self.entry.stamp.get_or_insert(inside);
        if let Some(seconds) = seconds {
            // `dmesg -H` gives the time since the line before.
            self.entry.uptime = Some(seconds).filter(|seconds| seconds.is_finite() && !number.starts_with('+'));
            self.has_kernels_mark = true;
            if self.has_programs_tag {
                self.entry.author = Author::Relay;
            }
        }
        // Other programs' logs have times in brackets too, but neither six decimals nor `dmesg -T`'s whole seconds.
        let has_microseconds = number.split_once('.').is_some_and(|(_, fraction)| fraction.len() == 6);
        let has_fraction = inside.rsplit(':').next().is_some_and(|seconds| seconds.contains('.'));
        let is_of_dmesg = if is_date {
            inside.contains(' ') && !has_fraction && !inside.contains(['-', '/'])
        } else {
            has_microseconds
        };
        self.mark_author_if(is_of_dmesg, Author::Kernel);
        true
    }

    /// `kernel:`, `sshd[7]:`, or whatever else follows syslog's time and host.
    fn is_tag(&self, piece: &str) -> bool {
        let has_pid = piece
            .strip_suffix("]:")
            .and_then(|rest| rest.split_once('['))
            .is_some_and(|(_, pid)| pid.parse::<u32>().is_ok());
        let follows_host = self.entry.stamp.is_some() && !self.has_kernels_mark && self.words == 1;
        let is_syslogs = follows_host && (piece == "kernel" || piece.ends_with(':') && !is_level(piece));
        piece == "kernel:" || has_pid || is_syslogs && self.entry.author == Author::Unknown
    }

    fn take_tag(&mut self, at: usize, tag: &str) {
        if self.has_programs_tag {
            return;
        }
        if !matches!(tag, "kernel" | "kernel:" | "kernel[0]:") {
            // The kernel's own stamp also stands before what a program writes to its log.
            self.entry.author = Author::Program;
            self.has_programs_tag = true;
            return;
        }
        // A time zone can stand in the host's place.
        let is_zone = |word: &str| word.len() <= 5 && word.bytes().all(|byte| byte.is_ascii_uppercase());
        let host = self.last_word.filter(|(_, word)| !is_zone(word) && word.parse::<f64>().is_err());
        let header = self.prefix[self.start..host.map_or(at, |(at, _)| at)].trim();
        if self.entry.stamp.is_none() && header.contains(|c: char| c.is_ascii_digit()) {
            self.entry.stamp = Some(header);
        }
        self.entry.host = self.entry.host.or(host.map(|(_, word)| word));
        self.mark_author_if(true, Author::Kernel);
        self.has_kernels_mark = true;
    }

    fn mark_author_if(&mut self, is_shown: bool, author: Author) {
        if is_shown && self.entry.author == Author::Unknown {
            self.entry.author = author;
        }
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

enum Label<'a> {
    /// As from pdsh, clush or `kubectl logs --prefix`.
    Host(&'a str),
    /// As from a grep of several files.
    File(&'a str),
}

/// What a tool that gathers many logs has put first, and the rest.
fn split_label(prefix: &str) -> (Option<Label<'_>>, &str) {
    let bracketed = prefix.strip_prefix('[');
    let text = bracketed.unwrap_or(prefix);
    let length = text.find(|c: char| !c.is_alphanumeric() && !"._-/@".contains(c)).unwrap_or(text.len());
    let (name, rest) = text.split_at(length);
    let starts_time = time_of_day(text).is_some_and(|(before, _)| before.len() + 2 == length);
    if name.is_empty() || starts_time || is_level(name) || name == "kernel" || FACILITIES.contains(&name) {
        return (None, prefix);
    }
    let is_number = name.parse::<f64>().is_ok();
    let host = Some(Label::Host(name));
    if bracketed.is_some() {
        return rest.strip_prefix("] ").filter(|_| !is_number).map_or((None, prefix), |rest| (host, rest));
    }
    match rest.strip_prefix(':') {
        Some(rest) if rest.starts_with([' ', '\t']) => (host, rest.trim_start()),
        // `grep -n` puts the line's number first, or after the file's name.
        Some(rest) if is_number => (None, rest),
        Some(rest) => {
            (Some(Label::File(name)), rest.split_at(leading_digits(rest)).1.strip_prefix(':').unwrap_or(rest))
        }
        None if !is_number && rest.trim_start().starts_with(['|', '[']) && !rest.starts_with('[') => {
            (host, rest.trim_start_matches([' ', '\t', '|']))
        }
        None => (None, prefix),
    }
}

/// The author by the `<3>` of `dmesg -r` or the `kern  :err   :` of `dmesg -x`, and where the rest starts.
fn priority(prefix: &str) -> (Author, usize) {
    if let Some((number, rest)) = prefix.strip_prefix('<').and_then(|rest| rest.split_once('>'))
        && let Ok(priority) = number.parse::<u32>()
    {
        let author = if priority < 8 { Author::Kernel } else { Author::Program };
        return (author, prefix.len() - rest.len());
    }
    let mut parts = prefix.splitn(3, ':');
    match (parts.next().map(str::trim), parts.next().filter(|level| is_level(level.trim())), parts.next()) {
        (Some("kern"), Some(_), Some(rest)) => (Author::Kernel, prefix.len() - rest.len()),
        (Some(facility), Some(_), Some(rest)) if FACILITIES.contains(&facility) => {
            (Author::Program, prefix.len() - rest.len())
        }
        _ => (Author::Unknown, 0),
    }
}

/// The words of `prefix` from `start` on, each with its place. What stands in brackets is one word.
fn pieces(prefix: &str, mut start: usize) -> impl Iterator<Item = (usize, &str)> {
    let is_separator = |c: char| c.is_whitespace() || c == '"' || c == '|';
    std::iter::from_fn(move || {
        let rest = prefix[start..].trim_start_matches(is_separator);
        let at = prefix.len() - rest.len();
        let end_of_bracket = rest.starts_with('[').then(|| rest.find(']')).flatten().map(|bracket| bracket + 1);
        let length = end_of_bracket.or_else(|| rest.find(is_separator)).unwrap_or(rest.len());
        start = at + length;
        (length > 0).then_some((at, &rest[..length]))
    })
}

/// Such as `err`, `WARN:` or `kern.err`.
fn is_level(word: &str) -> bool {
    let word = word.trim_end_matches(':');
    let word = word.strip_prefix("kern.").filter(|&rest| rest != "log").unwrap_or(word);
    LEVELS.iter().any(|level| level.eq_ignore_ascii_case(word))
}

/// An address has digits and colons as a time has. One that wrapping has cut short is known by the colon after it.
fn is_address(word: &str) -> bool {
    (word.len() >= 12 || word.ends_with(':')) && word.trim_matches([':', ',', '(', ')']).parse::<PciAddress>().is_ok()
}

fn leading_digits(text: &str) -> usize {
    text.bytes().take_while(u8::is_ascii_digit).count()
}
