//! A kernel log as people save it. Whatever might be a fault and cannot be read as one is counted, so that such a log
//! is never called clean. Memory does not grow with the log.

mod clock;
mod doubt;
mod entry;
mod hosts;
mod label;
mod lines;
mod prefix;
mod records;
mod wrapping;

use std::{
    collections::VecDeque,
    io::{self, BufRead},
};

use entry::{Entry, unquoted};
pub use hosts::Found;
use hosts::{Hosts, Sink};
use prefix::Author;
use records::{Item, Items};

use super::message::{self, Message};
use crate::{host::file, model::Text};

/// A wrapped line is put together from at most this many further lines.
const MOST_FOLLOWERS: usize = 6;

/// How much of a log was understood.
#[derive(Default)]
pub struct Coverage {
    /// The first line that is not empty.
    pub first_line: Option<Text>,
    pub has_kernel_line: bool,
    pub lines_of_amdgpu: u64,
    /// The lines that may be a fault's and could not be taken apart, and the first of them.
    pub doubtful_lines: u64,
    pub first_doubtful: Option<QuotedLine>,
    /// The first line that stands in the place of a log.
    pub first_failure: Option<QuotedLine>,
    pub runs_backwards: bool,
    /// The lines with a fault's wording that a program wrote.
    pub lines_of_programs: u64,
}

pub struct QuotedLine {
    pub number: u64,
    pub text: Text,
}

/// Gives each host's faults to `sink`, in order.
pub fn read(log: impl BufRead, sink: &mut Sink) -> io::Result<Coverage> {
    let mut items = Items::new(log)?;
    let mut reader =
        Reader { sink, hosts: Hosts::default(), coverage: Coverage::default(), waiting: VecDeque::new(), above: None };
    while let Some((number, item)) = items.next()? {
        match item {
            Item::Text(text) => reader.add_line(number, text)?,
            Item::Record(record) => {
                reader.take_waiting_lines(0)?;
                reader.take_entry(number, &record.entry())?;
            }
        }
    }
    reader.take_waiting_lines(0)?;
    reader.coverage.runs_backwards = reader.hosts.runs_backwards();
    reader.hosts.finish(reader.sink)?;
    Ok(reader.coverage)
}

struct Reader<'a, 'b> {
    sink: &'a mut Sink<'b>,
    hosts: Hosts,
    coverage: Coverage,
    /// A line waits, with its number, for those that may be the rest of it. Only the first can have a time.
    waiting: VecDeque<(u64, String)>,
    /// The last line with a time, while only lines without one have followed it.
    above: Option<Above>,
}

#[derive(Clone, Copy)]
struct Above {
    indent: usize,
    author: Author,
}

impl Reader<'_, '_> {
    fn add_line(&mut self, number: u64, line: String) -> io::Result<()> {
        if unquoted(&line).is_empty() {
            self.take_waiting_lines(0)?;
            self.above = None;
            return Ok(());
        }
        self.coverage.first_line.get_or_insert_with(|| excerpt(&line));
        let may_follow = !self.waiting.is_empty() && !Entry::of_line(&line).has_time();
        self.take_waiting_lines(if may_follow { MOST_FOLLOWERS } else { 0 })?;
        self.waiting.push_back((number, line));
        Ok(())
    }

    fn take_waiting_lines(&mut self, left_waiting: usize) -> io::Result<()> {
        while self.waiting.len() > left_waiting
            && let Some((number, mut line)) = self.waiting.pop_front()
        {
            let followers: Vec<_> = self.waiting.iter().map(|(_, follower)| follower.as_str()).collect();
            if let Some(host) = label::in_heading(&line, followers.first().copied()) {
                self.hosts.of_section = file::printable(host);
            } else if line.starts_with("-- Boot ") || line.starts_with("-- Reboot --") {
                self.hosts.reboot_all(self.sink)?;
            } else if !followers.is_empty()
                && let Some((whole, count)) = wrapping::rejoin(&line, &followers)
            {
                line = whole;
                self.waiting.drain(..count);
            }
            self.take_line(number, &line)?;
        }
        Ok(())
    }

    fn take_line(&mut self, number: u64, line: &str) -> io::Result<()> {
        let mut entry = Entry::of_line(line);
        let indent = line.len() - line.trim_start().len();
        if entry.has_time() {
            self.above = Some(Above { indent, author: entry.author });
        } else if let Some(above) = self.above.filter(|above| indent > above.indent) {
            // `dmesg` and `journalctl` indent a record's further lines, which a process's name can forge.
            entry.author = if above.author == Author::Program { Author::Program } else { Author::Relay };
        }
        if !entry.has_time() && doubt::tells_of_failure(line) {
            self.coverage.first_failure.get_or_insert_with(|| QuotedLine { number, text: excerpt(line) });
        }
        self.take_entry(number, &entry)
    }

    fn take_entry(&mut self, number: u64, entry: &Entry) -> io::Result<()> {
        let text = &*entry.text;
        self.coverage.first_line.get_or_insert_with(|| excerpt(text));
        // An error message can start with `amdgpu: ` too, but not with a fault's wording after it.
        let is_fault =
            || entry.is_of_driver && Message::parse(text).is_some_and(|message| message.starts_with_wording());
        let is_kernels = entry.author == Author::Kernel || entry.author == Author::Unknown && is_fault();
        self.coverage.has_kernel_line |= is_kernels;
        let is_doubtful = match entry.author {
            Author::Program => {
                if text.contains("amdgpu") && message::has_wording(text) {
                    self.coverage.lines_of_programs += 1;
                }
                false
            }
            Author::Relay => message::has_wording(text),
            Author::Kernel | Author::Unknown => {
                if text.contains("amdgpu") {
                    self.coverage.lines_of_amdgpu += 1;
                }
                if entry.is_of_driver || entry.author == Author::Kernel || entry.uptime.is_some() {
                    self.hosts.take(entry, self.sink)?;
                }
                doubt::may_hide_fault(entry)
            }
        };
        if is_doubtful {
            self.coverage.doubtful_lines += 1;
            self.coverage.first_doubtful.get_or_insert_with(|| QuotedLine { number, text: excerpt(text) });
        }
        Ok(())
    }
}

fn excerpt(line: &str) -> Text {
    const LENGTH: usize = 100;
    let line = line.trim();
    file::printable(&line[..line.floor_char_boundary(LENGTH)]).unwrap_or_default()
}

#[cfg(any(test, fuzzing))]
pub const SAMPLE: &str = "\
[  12.000001] amdgpu 0000:05:00.0: amdgpu: [gfxhub] page fault (src_id:0 ring:24 vmid:8 pasid:9)
Mär 09 07:12:05 node7 kernel: amdgpu 0000:05:00.0:  Process a pid 7 thread b pid 8
[Mon Mar  9 07:12:06 2026] [drm:amdgpu_job_timedout [amdgpu]] *ERROR* ring gfx timeout, signaled seq=1
6,18,799,-;amdgpu 0000:15:00.0: {1} socket: 6, die: 1, 3 new correctable hardware errors detected in umc block
<3>[13.0] amdgpu 0000:15:00.0: {1}[Hardware Error]: ACA[02/08].STATUS=0xb200000000000000
amdgpu 0000:15:00.0: {1}[Hardware Error]: ACA[05/08].IPID=0x0000009600000000
2026-03-09T07:12:07,000000+00:00 pcieport 0000:03:00.0: PCIe Bus Error: severity=Corrected, type=x
kern  :err   : pcieport 0000:03:00.0:   device [1002:1478] error
amdgpu 0000:05:00.0: GPU reset(1) failed
node2: [ 14.0] amdgpu 0000:05:00.0: device lost
from bus!
{\"_HOSTNAME\":\"node3\",\"MESSAGE\":\"amdgpu 0000:05:00.0: GFX Watchdog Timeout\"}
Mon 2026-03-09 07:12:05.000000 UTC [s=1]
    MESSAGE=amdgpu 0000:05:00.0: SMU: No response
__CURSOR=s=1
MESSAGE=amdgpu 0000:05:00.0: poison is consumed
";

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{model::Sighting, testing::mutations};

    fn faults(bytes: &[u8]) -> io::Result<(Vec<Sighting>, Coverage)> {
        let mut all = Vec::new();
        let coverage = read(bytes, &mut |_, found| {
            if let Found::Fault(fault) = found {
                all.push(fault);
            }
            Ok(())
        })?;
        Ok((all, coverage))
    }

    #[test]
    fn a_damaged_log_gives_no_more_faults_than_it_has_room_for_and_only_printable_text() {
        assert_eq!(faults(SAMPLE.as_bytes()).unwrap().0.len(), 11);
        for bytes in mutations(SAMPLE.as_bytes()) {
            let Ok((found, _)) = faults(&bytes) else { continue };
            assert!(found.len() <= 2 * bytes.split(|byte| b"\r\n".contains(byte)).count());
            for Sighting { what, when, stamp, .. } in found {
                let texts = [Some(what.detail), what.process.map(|process| process.program), stamp];
                assert!(when.latest.is_finite() && !texts.iter().flatten().any(|text| text.contains(char::is_control)));
            }
        }
    }

    #[test]
    fn behind_any_prefix_a_fault_is_found_or_counted() {
        let mut random = fastrand::Rng::with_seed(22);
        let pieces = [
            "> ",
            "node7",
            ":",
            ": ",
            " ",
            "|",
            "[",
            "]",
            "[ 812.400000]",
            "Mar  9 07:12:05",
            "kernel:",
            "<3>",
            "kern  :err   :",
            "2026-03-09T07:12:05Z",
            "\"",
            "=",
            ",",
            ";",
            "12",
            "ж",
            "\t",
            "{",
            "[drm] ",
            "pci 0000:00:01.0: ",
        ];
        for _ in 0..20_000 {
            let prefix: String = (0..random.usize(..8)).map(|_| random.choice(pieces).unwrap()).collect();
            let log =
                format!("[ 1.000000] Linux version 6\n{prefix}amdgpu 0000:05:00.0: amdgpu: device lost from bus!\n");
            let (found, coverage) = faults(log.as_bytes()).unwrap();
            assert_eq!(found.len() as u64 + coverage.doubtful_lines + coverage.lines_of_programs, 1, "{prefix}");
        }
    }

    #[test]
    fn a_line_that_is_wrapped_at_any_width_reads_the_same() {
        let lines = [
            "Mar  9 07:12:05 node7 kernel: [ 812.400000] amdgpu 0000:65:00.0: amdgpu: GPU reset(1) failed",
            "[ 812.400000] amdgpu 0000:65:00.0: amdgpu: [gfxhub] page fault (src_id:0 ring:24 vmid:8 pasid:9, for process game pid 7 thread b pid 8)",
            "[ 812.400000] amdgpu 0000:65:00.0: amdgpu: WARN: GPU is throttled, expect performance decrease. PPT.",
            "[ 812.400000] amdgpu 0000:65:00.0: amdgpu: 7 correctable hardware errors detected in total in umc block",
        ];
        let facts = |log: &str| {
            let (found, coverage) = faults(log.as_bytes()).unwrap();
            let facts = found.into_iter().map(|Sighting { what, .. }| (what.kind, what.gpu, what.cause, what.process));
            (facts.collect::<Vec<_>>(), coverage.doubtful_lines)
        };
        for line in lines {
            for width in 45..line.len() {
                let mut as_mail = vec![String::from(">")];
                for word in line.split(' ') {
                    if as_mail.last().unwrap().len() + word.len() >= width {
                        as_mail.push(">".into());
                    }
                    *as_mail.last_mut().unwrap() += &format!(" {word}");
                }
                let as_terminal: Vec<_> = line.as_bytes().chunks(width).map(String::from_utf8_lossy).collect();
                for log in [as_mail.join("\n"), as_terminal.join("\n")] {
                    assert_eq!(facts(&log), facts(line), "{log}");
                }
            }
        }
    }
}
