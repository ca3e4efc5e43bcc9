//! A kernel log as people save it: from `dmesg` with any options, `journalctl` in any language, syslog or `/dev/kmsg`.

use std::io::{self, BufRead, Read};

use anstream::adapter::strip_str;

use super::{
    decoder::{Decoder, Line},
    message::Message,
    record,
};
use crate::{
    host::file,
    model::{Logged, Sighting},
};

/// The kernel's own limit is an eighth of this. The rest of a longer line is passed over.
const LONGEST_LINE: u64 = 8 << 10;
const DAY: f64 = 86_400.0;

/// Gives each fault to `found`, in order, and returns how many lines were amdgpu's, or `None` if those are all in an
/// unknown form. Memory does not grow with the log.
pub fn read(mut log: impl BufRead, mut found: impl FnMut(Sighting) -> io::Result<()>) -> io::Result<Option<u64>> {
    let (mut decoder, mut clock, mut bytes) = (Decoder::default(), Clock::default(), Vec::new());
    let mut hand_over = |decoder: &mut Decoder, now| {
        std::iter::from_fn(|| decoder.take(now)).try_for_each(|(_, logged)| match logged {
            Logged::Fault(fault) => found(*fault),
            Logged::Started(_) => Ok(()),
        })
    };
    let (mut of_amdgpu, mut last_had_time, mut is_understood, mut has_gpus_lines) = (0, false, false, false);
    while (&mut log).take(LONGEST_LINE).read_until(b'\n', &mut bytes)? > 0 {
        if !bytes.ends_with(b"\n") {
            log.skip_until(b'\n')?;
        }
        let line = String::from_utf8_lossy(&bytes);
        let line = if line.contains('\x1b') { strip_str(&line).to_string().into() } else { line };
        // A log that was pasted into a web page has these for spaces.
        let line = if line.contains('\u{a0}') { line.replace('\u{a0}', " ").into() } else { line };
        let (record, plain) = (record::of_kmsg(file::trim(&line)), file::trim(&line));
        let time = record.as_ref().map(|record| format!("{:.6}", record.position.0 as f64 / 1e6));
        let (stamp, text) = record.as_ref().map_or_else(|| split(plain), |record| (time.as_deref(), &*record.text));
        // `dmesg` and `journalctl` indent a record's further lines, which a process's name can forge.
        let is_continuation = last_had_time && stamp.is_none() && line.starts_with(' ');
        last_had_time = stamp.is_some() || is_continuation;
        let seconds = clock.advance(stamp);
        if !is_continuation && ["amdgpu", "[drm", "pci", "AER"].iter().any(|word| text.contains(word)) {
            of_amdgpu += u64::from(text.contains("amdgpu"));
            is_understood = is_understood || Message::parse(text).is_some();
            has_gpus_lines = has_gpus_lines || text.contains("amdgpu 0000:");
            hand_over(&mut decoder, seconds)?;
            decoder.read(text, || Line { position: (0, 0), seconds, stamp: stamp.and_then(file::printable) });
        }
        bytes.clear();
    }
    hand_over(&mut decoder, f64::INFINITY).map(|()| Some(of_amdgpu).filter(|_| is_understood || !has_gpus_lines))
}

/// A line's time, and the kernel's message. Another program's line keeps its tag, and so matches no message.
fn split(line: &str) -> (Option<&str>, &str) {
    let (mut stamp, mut rest) = (None, without_level(without_quoting(line)));
    if let Some((header, after)) =
        rest.split_once(": ").filter(|(header, _)| header.rsplit(' ').next() == Some("kernel"))
    {
        // The last word is the tag, and the one before it the host, if there is one.
        let header = header.trim_end_matches("kernel").trim_end();
        let without_host =
            header.rsplit_once(' ').filter(|(_, last)| time_of_day(last).is_none() && !last.ends_with(']'));
        let time = without_host.map_or(header, |(time, _)| time).trim_matches(['[', ']', ' ']);
        (stamp, rest) = (Some(time).filter(|time| time.contains(|c: char| c.is_ascii_digit())), after);
    } else if let Some((iso, after)) = rest.split_once(' ').filter(|(word, _)| time_of_day(word).is_some()) {
        (stamp, rest) = (Some(iso), after);
    }
    while let Some((inside, after)) =
        rest.strip_prefix('[').filter(|it| !it.starts_with("drm")).and_then(|it| it.split_once(']'))
    {
        (stamp, rest) = (stamp.or(Some(inside.trim())), after.trim_start());
    }
    (stamp, rest)
}

/// Without the `> ` of a mail, the `812:` of `grep -n` or the `node7: ` of pdsh before a line of `dmesg`.
fn without_quoting(line: &str) -> &str {
    let is_tag = |tag: &str| tag.ends_with([':', '>']) && !tag.contains(' ') && tag != "amdgpu:";
    line.find('[')
        .filter(|&start| is_tag(line[..start].trim_end()) && !line.starts_with('<'))
        .map_or(line, |start| &line[start..])
}

/// Without the `<3>` of `dmesg -r`, or the `kern :err :` of `dmesg -x`.
fn without_level(line: &str) -> &str {
    let of_raw =
        || line.strip_prefix('<')?.split_once('>').filter(|(priority, _)| priority.len() == 1 && *priority < "8");
    let of_decoded = || line.strip_prefix("kern ")?.trim_start().strip_prefix(':')?.split_once(": ");
    of_raw().or_else(of_decoded).map_or(line, |(_, rest)| rest)
}

/// The text before `HH:MM:SS`, and that time in seconds.
fn time_of_day(stamp: &str) -> Option<(&str, f64)> {
    stamp.match_indices(':').find_map(|(colon, _)| {
        let (date, time) = stamp.split_at_checked(colon.checked_sub(2)?)?;
        let mut numbers = time.get(..8)?.split(':').map(|number| number.parse::<u8>().ok().map(f64::from));
        Some((date, numbers.next()?? * 3600.0 + numbers.next()?? * 60.0 + numbers.next()??))
    })
}

/// Tells how far apart lines are, without knowing any language's months.
#[derive(Default)]
struct Clock {
    date: String,
    days: f64,
    seconds: f64,
}

impl Clock {
    fn advance(&mut self, stamp: Option<&str>) -> f64 {
        let stamp = stamp.unwrap_or_default();
        // `dmesg -d` adds the time since the line before, and `dmesg -H` leaves out the seconds.
        let (number, with_seconds) = (stamp.split('<').next().unwrap_or_default().trim(), || format!("{stamp}:00"));
        if let Some(seconds) = number.parse::<f64>().ok().filter(|seconds| seconds.is_finite()) {
            // `dmesg -H` gives the time since the line before.
            self.seconds = seconds + if stamp.starts_with('+') { self.seconds } else { 0.0 };
        } else if let Some((date, time)) = stamp.contains(':').then(with_seconds).as_deref().and_then(time_of_day) {
            if date != self.date {
                (self.date, self.days) = (date.into(), self.days + 1.0);
            }
            self.seconds = self.days * DAY + time;
        }
        self.seconds
    }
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
";

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::mutations;

    #[test]
    fn a_damaged_log_gives_no_more_faults_than_it_has_room_for_and_only_printable_text() {
        let faults = |bytes: &[u8]| {
            let mut all = Vec::new();
            let keep = |fault| {
                all.push(fault);
                Ok(())
            };
            read(bytes, keep).unwrap();
            all
        };
        assert_eq!(faults(SAMPLE.as_bytes()).len(), 7);
        for bytes in mutations(SAMPLE.as_bytes()) {
            let found = faults(&bytes);
            assert!(found.len() <= 2 * bytes.split(|&byte| byte == b'\n').count());
            for Sighting { what, when, stamp, .. } in found {
                let texts = [Some(what.detail), what.process.map(|process| process.program), stamp];
                assert!(when.latest.is_finite() && !texts.iter().flatten().any(|text| text.contains(char::is_control)));
            }
        }
    }
}
