//! A saved file's lines, as plain text.

use std::io::{self, BufRead, Read};

use anstream::adapter::strip_str;
use html_escape::decode_html_entities;

/// The kernel's own limit is 1 kB, but a record of the journal is longer. The rest of a line counts as further lines.
pub const LONGEST_LINE: usize = 1 << 20;

/// The first bytes of files that are mistaken for a log, and what to do.
const NO_TEXT: [(&[u8], &str); 7] = [
    (b"\x1f\x8b", "it is compressed with gzip; pipe it through zcat to --kernel-log -"),
    (b"\xfd7zXZ", "it is compressed with xz; pipe it through xzcat to --kernel-log -"),
    (b"\x28\xb5\x2f\xfd", "it is compressed with zstd; pipe it through zstdcat to --kernel-log -"),
    (b"BZh", "it is compressed with bzip2; pipe it through bzcat to --kernel-log -"),
    (b"\x04\x22\x4d\x18", "it is compressed with lz4; pipe it through lz4cat to --kernel-log -"),
    (b"PK\x03\x04", "it is a zip archive; unpack it, and name the log in it"),
    (b"LPKSHHRH", "it is a binary journal; pipe `journalctl -k --file FILE` to --kernel-log -"),
];

pub struct Lines<R> {
    log: R,
    bytes: Vec<u8>,
    /// So that the LF of a CRLF ends no second line.
    is_after_cr: bool,
    /// Of the last line, from 1.
    pub number: u64,
}

impl<R: BufRead> Lines<R> {
    pub fn new(mut log: R) -> io::Result<Self> {
        let start = log.fill_buf()?;
        match NO_TEXT.iter().find(|(magic, _)| start.starts_with(magic)) {
            Some((_, why)) => Err(io::Error::other(*why)),
            None => Ok(Self { log, bytes: Vec::new(), is_after_cr: false, number: 0 }),
        }
    }

    /// A line ends with LF, CRLF or CR.
    pub fn next(&mut self) -> io::Result<Option<String>> {
        loop {
            let Some(end) = self.read_to_end_of_line()? else { return Ok(None) };
            // `cat kern.log*` puts compressed files after a plain one.
            if !self.bytes.is_ascii() {
                let is_within =
                    |magic: &[u8]| !magic.is_ascii() && self.bytes.windows(magic.len()).any(|bytes| bytes == magic);
                if let Some((_, why)) = NO_TEXT.iter().find(|(magic, _)| is_within(magic)) {
                    return Err(io::Error::other(format!("from line {} on, {why}", self.number + 1)));
                }
            }
            // A crash leaves runs of NULs in a log. In UTF-16, every other byte of the kernel's text is one.
            if self.bytes.contains(&0) {
                self.bytes.retain(|&byte| byte != 0);
            }
            let was_after_cr = std::mem::replace(&mut self.is_after_cr, end == b'\r');
            if !(was_after_cr && end == b'\n' && self.bytes.is_empty()) {
                self.number += 1;
                return Ok(Some(plain(&self.bytes)));
            }
        }
    }

    /// A value of the journal's export format that is no plain text: its length, its bytes and a newline.
    pub fn binary_value(&mut self) -> io::Result<String> {
        let mut length = [0; 8];
        self.log.read_exact(&mut length)?;
        let mut value = self.log.by_ref().take(u64::from_le_bytes(length).saturating_add(1));
        self.bytes.clear();
        value.by_ref().take(LONGEST_LINE as u64).read_to_end(&mut self.bytes)?;
        io::copy(&mut value, &mut io::sink())?;
        if value.limit() > 0 {
            return Err(io::Error::other(format!("the journal's field at line {} is cut short", self.number)));
        }
        Ok(String::from_utf8_lossy(&self.bytes).into_owned())
    }

    /// Returns the byte that ended the line, or `None` at the end of the file.
    fn read_to_end_of_line(&mut self) -> io::Result<Option<u8>> {
        self.bytes.clear();
        while self.bytes.len() < LONGEST_LINE {
            let buffer = self.log.fill_buf()?;
            if buffer.is_empty() {
                return Ok((!self.bytes.is_empty()).then_some(0));
            }
            let end = buffer.iter().position(|&byte| byte == b'\n' || byte == b'\r');
            let length = end.unwrap_or(buffer.len());
            self.bytes.extend_from_slice(&buffer[..length]);
            let last = end.map(|end| buffer[end]);
            self.log.consume(length + usize::from(last.is_some()));
            if last.is_some() {
                return Ok(last);
            }
        }
        Ok(Some(0))
    }
}

/// Without a byte order mark, a terminal's colours, or what a web page makes of spaces and apostrophes.
fn plain(bytes: &[u8]) -> String {
    let text = String::from_utf8_lossy(bytes);
    let text = text.trim_start_matches(['\u{feff}', char::REPLACEMENT_CHARACTER]);
    let text = if text.contains('\x1b') { strip_str(text).to_string() } else { text.to_owned() };
    let text = if text.contains('&') { decode_html_entities(&text).into_owned() } else { text };
    if text.is_ascii() { text } else { text.replace('\u{a0}', " ").replace('’', "'") }
}
