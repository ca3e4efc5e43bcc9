//! `events`: this node's recent events, or those of a saved kernel log.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, BufWriter},
    path::Path,
    sync::Arc,
};

use anyhow::{Context, ensure};

use super::{Started, unless_reader_left};
use crate::{
    config::{BackendChoice, Settings},
    model::{Event, Group, Groups, Lifetime},
    output::event_listing::EventListing,
    server::control::{self, Question},
    source::events::read_saved_log,
    state::History,
};

/// The first bytes of files that are mistaken for a log, and what to do.
const NO_TEXT: [(&[u8], &str); 3] = [
    (b"\x1f\x8b", "it is compressed; pipe it through zcat to --kernel-log -"),
    (b"\xff\xfe", "it is UTF-16; pipe it through `iconv -f UTF-16` to --kernel-log -"),
    (b"LPKSHHRH", "it is a binary journal; pipe `journalctl -k --file FILE` to --kernel-log -"),
];

pub async fn events(mut settings: Settings, is_json: bool) -> anyhow::Result<()> {
    let events: Vec<Event> = match control::ask(&settings, &Question::Events)? {
        Some(of_server) => of_server,
        None => {
            (settings.backend, settings.groups) = (BackendChoice::Sysfs, Groups::of(&[Group::Events, Group::Workload]));
            let readings = Started::new(&settings, Lifetime::OnePoll, Arc::default())?.poll().await;
            if readings.source("kernel_log").is_none_or(|source| !source.up) {
                eprintln!(
                    "amd-exporter: no exporter answers, and the kernel log cannot be read, so events may be missing; try as root"
                );
            }
            readings.events.iter().cloned().collect()
        }
    };
    let is_chosen = |event: &&Event| {
        let gpu = event.context.as_ref().and_then(|context| context.device).zip(event.what.gpu);
        gpu.is_none_or(|(number, address)| settings.devices.includes(number, address))
    };
    let mut listing = EventListing::new(io::stdout().lock(), is_json);
    let printed = events.iter().filter(is_chosen).try_for_each(|event| listing.add(event));
    unless_reader_left(printed.and_then(|()| listing.finish("No events."))).context("cannot write to standard output")
}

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
            history.take_if_full().iter().try_for_each(|event| listing.add(event))
        });
        Ok(unless_reader_left(lines.and_then(|lines| {
            history.events.iter().try_for_each(|event| listing.add(event))?;
            let clean = |lines| format!("No GPU fault in this log, of which {lines} lines mention amdgpu.");
            if lines.is_none() {
                eprintln!("amd-exporter: no line on amdgpu is in a known form; save plain `dmesg` or `journalctl -k`");
            }
            listing.finish(&lines.map_or("This log was not understood.".into(), clean))
        }))?)
    };
    explain().with_context(|| format!("kernel log {}", path.display()))
}
