//! Searching what stands before a message for a host, a time, and signs of who wrote the line.

use super::clock::time_of_day;
use crate::model::PciAddress;

const LEVELS: [&str; 13] = [
    "emerg", "alert", "crit", "err", "error", "warn", "warning", "notice", "info", "debug", "kern", "stdout", "stderr",
];
/// Those of programs, as `dmesg -x` prints them.
const FACILITIES: [&str; 7] = ["user", "daemon", "syslog", "auth", "authpriv", "cron", "mail"];
/// More words than this after the kernel's own stamp are a message, which may only quote the driver.
const MOST_WORDS_AFTER_STAMP: usize = 2;
/// In a line without the driver's text, a time is looked for only this far.
const MOST_PIECES: usize = 10;

#[derive(Default)]
pub struct Prefix<'a> {
    pub host: Option<&'a str>,
    pub stamp: Option<&'a str>,
    pub uptime: Option<f64>,
    pub author: Author,
    /// Where the last piece that is surely of the prefix ends.
    pub length: usize,
    /// The driver's text stands within another of the kernel's messages.
    pub quotes_driver: bool,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Author {
    Kernel,
    Program,
    /// Perhaps a program, in a line that looks like the kernel's. It may be passing the kernel's log on.
    Relay,
    #[default]
    Unknown,
}

impl<'a> Prefix<'a> {
    /// For a line without the driver's text, in which the prefix has no known end.
    pub fn of_other_line(line: &'a str) -> Self {
        let Scan { mut found, .. } = Scan::of(line, MOST_PIECES);
        if line[found.length..].trim_start().starts_with("Linux version ") && found.author == Author::Unknown {
            found.author = Author::Kernel;
        }
        // A script's `kernel: 6.8.0` is no line of a log.
        if line.starts_with("kernel: ") && found.stamp.is_none() {
            found.author = Author::Unknown;
        }
        found
    }

    pub fn before_drivers_text(prefix: &'a str, text: &str) -> Self {
        let Scan { mut found, words, has_stray_tag, has_kernels_mark, end_of_programs_tag, .. } =
            Scan::of(prefix, usize::MAX);
        let has_address = !text.starts_with("amdgpu: ") && !text.starts_with("[drm");
        if let Some(after_tag) = end_of_programs_tag.map(|end| prefix[end..].trim_end()) {
            // On a serial console, the kernel's line can also start in the midst of a program's.
            if after_tag.ends_with(']') || time_of_day(after_tag).is_some() {
                found.author = Author::Relay;
            }
        } else if has_stray_tag && has_address && found.author != Author::Program {
            found.author = Author::Relay;
        } else if found.author == Author::Unknown {
            // Xorg logs `[drm]` too, and Mesa and the shell `amdgpu: `, but not straight after the kernel's stamp.
            let is_plain = words == 0 && (has_kernels_mark || text.starts_with("[drm"));
            if has_address || is_plain {
                found.author = Author::Kernel;
            }
        }
        found
    }
}

/// What the pieces of a prefix have shown so far.
#[derive(Default)]
struct Scan<'a> {
    prefix: &'a str,
    /// Where the first piece starts.
    start: usize,
    found: Prefix<'a>,
    /// The plain words since the last piece that is surely of the prefix, and the last of them with its place.
    words: usize,
    last_word: Option<(usize, &'a str)>,
    /// One of those words follows a time, and ends with a colon as a program's name does.
    has_stray_tag: bool,
    /// It has had the kernel's stamp or tag.
    has_kernels_mark: bool,
    end_of_programs_tag: Option<usize>,
}

impl<'a> Scan<'a> {
    fn of(prefix: &'a str, most_pieces: usize) -> Self {
        let (author, start) = priority(prefix);
        let found = Prefix { author, length: start, ..Prefix::default() };
        let mut scan = Self { prefix, start, found, ..Self::default() };
        // What rsyslog says of repeats is no part of the message.
        let before_repeats = prefix.split_once("message repeated ").map_or(prefix, |(before, _)| before);
        for (at, piece) in pieces(before_repeats, start.min(before_repeats.len())).take(most_pieces) {
            scan.take(at, piece);
            if scan.has_kernels_mark && scan.words > MOST_WORDS_AFTER_STAMP {
                scan.found.quotes_driver = true;
                break;
            }
        }
        scan
    }

    fn take(&mut self, at: usize, piece: &'a str) {
        if is_level(piece) || !piece.contains(char::is_alphanumeric) {
            return;
        }
        let is_known = match piece.strip_prefix('[') {
            Some(inside) => self.take_bracket(inside.trim_end_matches([']', ':']).trim()),
            None => self.take_tag(at, piece) || self.take_time(at, piece),
        };
        if is_known {
            self.found.length = at + piece.len();
            self.words = 0;
            self.last_word = None;
            self.has_stray_tag = false;
        } else {
            self.words += 1;
            self.last_word = Some((at, piece));
            self.has_stray_tag |= self.found.stamp.is_some() && piece.ends_with(':');
        }
    }

    /// Each `take_` returns whether the piece is of its kind.
    fn take_time(&mut self, at: usize, piece: &str) -> bool {
        if self.found.stamp.is_some() || time_of_day(piece).is_none() || is_address(piece) {
            return false;
        }
        // An ISO time is whole by itself. Any other has its date in the words before it.
        let start = if piece.contains('-') { at } else { self.start };
        self.found.stamp = Some(self.prefix[start..at + piece.len()].trim());
        // Only `dmesg --time-format iso` puts a comma before six digits.
        if piece.split_once(',').is_some_and(|(_, fraction)| leading_digits(fraction) == 6) {
            self.mark_as_kernels();
        }
        true
    }

    fn take_bracket(&mut self, inside: &'a str) -> bool {
        // `dmesg -d` adds the time since the line before.
        let number = inside.split('<').next().unwrap_or_default().trim();
        if let Some(seconds) = number.parse::<f64>().ok().filter(|seconds| number.contains('.') && seconds.is_finite())
        {
            self.take_seconds(inside, number, seconds);
            return true;
        }
        if time_of_day(&format!("{inside}:00")).is_some() && !is_address(inside) {
            self.found.stamp.get_or_insert(inside);
            // Other programs' logs have dates in brackets too, but not in `dmesg -T`'s words and whole seconds.
            let has_fraction = inside.rsplit(':').next().is_some_and(|seconds| seconds.contains('.'));
            if inside.contains(' ') && !has_fraction && !inside.contains(['-', '/']) {
                self.mark_as_kernels();
            }
            return true;
        }
        let names_thread = inside.strip_prefix(['T', 'C']).is_some_and(|id| id.parse::<u32>().is_ok());
        names_thread && self.has_kernels_mark && self.words == 0
    }

    fn take_seconds(&mut self, stamp: &'a str, number: &str, seconds: f64) {
        self.found.stamp.get_or_insert(stamp);
        // `dmesg -H` gives the time since the line before.
        self.found.uptime = (!number.starts_with('+')).then_some(seconds);
        self.has_kernels_mark = true;
        if self.end_of_programs_tag.is_some() {
            self.found.author = Author::Relay;
        }
        if let Some(host) = self.last_word.filter(|_| self.has_stray_tag).and_then(|(_, word)| word.strip_suffix(':')) {
            self.found.host.get_or_insert(host);
        }
        // Xorg's stamps have three decimals.
        if number.split_once('.').is_some_and(|(_, fraction)| fraction.len() == 6) {
            self.mark_as_kernels();
        }
    }

    /// A tag is `kernel:`, `sshd[7]:`, or whatever else follows syslog's time and host.
    fn take_tag(&mut self, at: usize, piece: &str) -> bool {
        if self.end_of_programs_tag.is_some() {
            return false;
        }
        let follows_host = self.found.stamp.is_some() && !self.has_kernels_mark && self.words == 1;
        if matches!(piece, "kernel:" | "kernel[0]:") || follows_host && piece == "kernel" {
            self.take_kernels_tag(at);
            return true;
        }
        let pid = piece.strip_suffix("]:").and_then(|rest| rest.split_once('[')).map(|(_, pid)| pid);
        // BusyBox gives the facility after the host, as in `user.notice`.
        let has_facility =
            piece.split_once('.').is_some_and(|(facility, level)| FACILITIES.contains(&facility) && is_level(level));
        let is_syslogs = follows_host && (has_facility || piece.ends_with(':')) && self.found.author == Author::Unknown;
        if !is_syslogs && pid.is_none_or(|pid| pid.parse::<u32>().is_err()) {
            return false;
        }
        // The kernel's own stamp also stands before what a program writes to its log.
        self.found.author = Author::Program;
        self.end_of_programs_tag = Some(at + piece.len());
        true
    }

    fn take_kernels_tag(&mut self, at: usize) {
        // A time zone or a time in seconds can stand in the host's place.
        let is_zone =
            |word: &str| word == "UTC" || word.len() <= 4 && word.ends_with('T') && !word.contains(char::is_lowercase);
        let host = self.last_word.filter(|(_, word)| !is_zone(word) && word.parse::<f64>().is_err());
        let header = self.prefix[self.start..host.map_or(at, |(at, _)| at)].trim();
        if self.found.stamp.is_none() && header.contains(|c: char| c.is_ascii_digit()) {
            self.found.stamp = Some(header);
        }
        // Many machines have that name.
        if let Some((_, host)) = host.filter(|(_, host)| *host != "localhost") {
            self.found.host.get_or_insert(host);
        }
        self.mark_as_kernels();
        self.has_kernels_mark = true;
    }

    fn mark_as_kernels(&mut self) {
        if self.found.author == Author::Unknown {
            self.found.author = Author::Kernel;
        }
    }
}

pub fn has_priority(prefix: &str) -> bool {
    priority(prefix).0 != Author::Unknown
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
    let is_separator = |c: char| c.is_whitespace() || matches!(c, '"' | '|' | '`');
    std::iter::from_fn(move || {
        let rest = prefix[start..].trim_start_matches(is_separator);
        let at = prefix.len() - rest.len();
        let end_of_bracket = rest.starts_with('[').then(|| rest.find(']')).flatten().map(|bracket| bracket + 1);
        let length = end_of_bracket.or_else(|| rest.find(is_separator)).unwrap_or(rest.len());
        start = at + length;
        (length > 0).then_some((at, &rest[..length]))
    })
}

/// Such as `err`, `WARN:` or `[kern.err]`.
pub fn is_level(word: &str) -> bool {
    let word = word.trim_matches([':', '[', ']', '<', '>']);
    let word = word.strip_prefix("kern.").filter(|&rest| rest != "log").unwrap_or(word);
    LEVELS.iter().any(|level| level.eq_ignore_ascii_case(word))
}

/// An address has digits and colons as a time has. One that wrapping has cut short is known by the colon after it.
pub fn is_address(word: &str) -> bool {
    (word.len() >= 12 || word.ends_with(':')) && word.trim_matches([':', ',', '(', ')']).parse::<PciAddress>().is_ok()
}

pub fn leading_digits(text: &str) -> usize {
    text.bytes().take_while(u8::is_ascii_digit).count()
}
