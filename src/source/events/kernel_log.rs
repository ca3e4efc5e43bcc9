//! Following the running kernel's log, through `/dev/kmsg` or `syslog(2)`.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, ErrorKind, Read},
    os::unix::fs::OpenOptionsExt,
    path::Path,
    time::{Duration, Instant},
};

use super::{
    record::{self, Record},
    syslog,
};

/// The kernel loses a record that does not fit the reader's buffer.
const RECORD_BYTES: usize = 16 << 10;
const RECORDS_AT_ONCE: usize = 64;
/// `syslog(2)` goes through the whole ring each time, so a large ring is read less often.
const SYSLOG_REST: (Duration, u32, Duration) = (Duration::from_secs(1), 500, Duration::from_secs(10));

pub struct KernelLog {
    way: Way,
    /// Records that were overwritten before we read them. `syslog(2)` has no numbers, so there each gap counts as one.
    pub lost: u64,
}

enum Way {
    /// A plain file of records can stand for the device, and may end in the midst of a line.
    Kmsg {
        file: BufReader<File>,
        line: Vec<u8>,
        next_number: Option<u64>,
    },
    Syslog {
        last_time: Option<u64>,
        next_read: Instant,
    },
}

impl KernelLog {
    pub fn kmsg(path: &Path) -> io::Result<Self> {
        let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)?;
        let file = BufReader::with_capacity(RECORD_BYTES, file);
        Ok(Self { way: Way::Kmsg { file, line: Vec::new(), next_number: None }, lost: 0 })
    }

    pub fn syslog() -> io::Result<Self> {
        let newest = syslog::read(Some(RECORD_BYTES))?;
        if !newest.is_empty() && record::of_syslog(&newest).next().is_none() {
            return Err(io::Error::other("its lines have no times; set the kernel's printk.time=1"));
        }
        Ok(Self { way: Way::Syslog { last_time: None, next_read: Instant::now() }, lost: 0 })
    }

    pub fn needs_capability(&self) -> bool {
        matches!(self.way, Way::Syslog { .. })
    }

    /// Gives some of the new records to `each`, and returns whether there may be more.
    pub fn read(&mut self, mut each: impl FnMut(Record)) -> io::Result<bool> {
        match &mut self.way {
            Way::Kmsg { file, line, next_number } => {
                for _ in 0..RECORDS_AT_ONCE {
                    match file.take(RECORD_BYTES as u64).read_until(b'\n', line).map_err(|error| (error.kind(), error))
                    {
                        Ok(0) | Err((ErrorKind::WouldBlock, _)) => return Ok(false),
                        // The next record's number tells how many were overwritten.
                        Err((ErrorKind::BrokenPipe, _)) => continue,
                        Err((_, error)) => return Err(error),
                        Ok(_) if !line.ends_with(b"\n") && line.len() < RECORD_BYTES => continue,
                        Ok(_) => {}
                    }
                    if let Some(record) = record::of_kmsg(&String::from_utf8_lossy(line)) {
                        let (_, number) = record.position;
                        let expected = next_number.replace(number.saturating_add(1)).unwrap_or(number);
                        self.lost = self.lost.saturating_add(number.saturating_sub(expected));
                        each(record);
                    }
                    line.clear();
                }
                Ok(true)
            }
            Way::Syslog { next_read, .. } if Instant::now() < *next_read => Ok(false),
            Way::Syslog { last_time, next_read } => {
                let started = Instant::now();
                let last = *last_time;
                let has_last = |ring: &str| record::of_syslog(ring).any(|record| Some(record.position.0) <= last);
                let ring = Some(syslog::read(Some(RECORD_BYTES))?).filter(|newest| has_last(newest));
                let ring = ring.map_or_else(|| syslog::read(None), Ok)?;
                if last.is_some() && !ring.is_empty() && !has_last(&ring) {
                    self.lost += 1;
                }
                for record in record::of_syslog(&ring).filter(|record| Some(record.position.0) > last) {
                    *last_time = Some(record.position.0).max(*last_time);
                    each(record);
                }
                let (least, factor, most) = SYSLOG_REST;
                *next_read = started + (factor * started.elapsed()).clamp(least, most);
                Ok(false)
            }
        }
    }
}
