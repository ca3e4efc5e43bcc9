//! `events --kernel-log`: the events of a saved kernel log.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, BufWriter},
    path::Path,
};

use anyhow::{Context, ensure};

use super::unless_reader_left;
use crate::{model::EventSummary, output::event_listing::EventListing, source::events::read_saved_log, state::History};

/// The first bytes of files that are mistaken for a log, and what to do.
const NO_TEXT: [(&[u8], &str); 3] = [
    (b"\x1f\x8b", "it is compressed; pipe it through zcat to --kernel-log -"),
    (b"\xff\xfe", "it is UTF-16; pipe it through `iconv -f UTF-16` to --kernel-log -"),
    (b"LPKSHHRH", "it is a binary journal; pipe `journalctl -k --file FILE` to --kernel-log -"),
];

pub fn explain_log(path: &Path, is_json: bool) -> anyhow::Result<()> {
    let explain = || {
        let file: Box<dyn io::Read> =
            if path == "-" { Box::new(io::stdin().lock()) } else { Box::new(File::open(path)?) };
        let mut log = BufReader::new(file);
        for (start, why) in NO_TEXT {
            ensure!(!log.fill_buf()?.starts_with(start), why);
        }
        let (mut listing, mut history) =
            (EventListing::new(BufWriter::new(io::stdout().lock()), is_json), History::default());
        let lines = read_saved_log(log, |sighting| {
            history.record(sighting, 0.0);
            history.take_if_full().iter().try_for_each(|event| listing.add(&EventSummary::of_saved_log(event, None)))
        });
        Ok(unless_reader_left(lines.and_then(|lines| {
            history.events.iter().try_for_each(|event| listing.add(&EventSummary::of_saved_log(event, None)))?;
            let clean = |lines| format!("No GPU fault in this log, of which {lines} lines mention amdgpu.");
            if lines.is_none() {
                eprintln!("amd-exporter: no line on amdgpu is in a known form; save plain `dmesg` or `journalctl -k`");
            }
            listing.finish(Some(&lines.map_or("This log was not understood.".into(), clean)))
        }))?)
    };
    explain().with_context(|| format!("kernel log {}", path.display()))
}
