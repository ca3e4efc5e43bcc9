//! `events --kernel-log`: the events of a saved kernel log.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, BufReader, BufWriter, Read, Write},
    path::Path,
};

use anyhow::{Context, bail};

use crate::{
    model::{EventSummary, Text},
    output::event_listing::EventListing,
    source::events::saved::{self, Coverage, Found, QuotedLine},
    state::History,
};

pub fn explain_log(path: &Path, is_json: bool) -> anyhow::Result<()> {
    explain(path, is_json).with_context(|| format!("kernel log {}", path.display()))
}

fn explain(path: &Path, is_json: bool) -> anyhow::Result<()> {
    let log: Box<dyn Read> = if path == "-" { Box::new(io::stdin().lock()) } else { Box::new(File::open(path)?) };
    let listing = EventListing::new(BufWriter::new(io::stdout().lock()), is_json);
    let coverage = match list_events(log, listing) {
        // A reader that has seen enough, such as `head`, is no error.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => return Ok(()),
        listed => listed?,
    };
    if coverage.lines_of_programs > 0 {
        let count = coverage.lines_of_programs;
        eprintln!("amd-exporter: lines that have a fault's wording, but are a program's and not the kernel's: {count}");
    }
    match why_incomplete(&coverage) {
        Some(why) => bail!(why),
        None => Ok(()),
    }
}

fn list_events(log: impl Read, mut listing: EventListing<impl Write>) -> io::Result<Coverage> {
    let mut histories = BTreeMap::<Option<Text>, History>::new();
    let coverage = saved::read(BufReader::new(log), &mut |host, found| {
        let history = histories.entry(host.cloned()).or_default();
        match found {
            Found::Reboot => history.rebooted(),
            Found::Fault(sighting) => _ = history.record(sighting, 0.0),
        }
        match history.take_if_full() {
            Some(oldest) => listing.add(&EventSummary::of_saved_log(&oldest, host.cloned())),
            None => Ok(()),
        }
    })?;
    for (host, history) in histories {
        for event in history.events.iter() {
            listing.add(&EventSummary::of_saved_log(event, host.clone()))?;
        }
    }
    let clean = format!("No GPU fault in this log, of which {} lines mention amdgpu.", coverage.lines_of_amdgpu);
    listing.finish(why_incomplete(&coverage).is_none().then_some(&clean))?;
    Ok(coverage)
}

/// `None` if the log can be taken to have no fault but those that were found.
fn why_incomplete(coverage: &Coverage) -> Option<String> {
    const ADVICE: &str = "save the output of `dmesg` or `journalctl -k` to a file, as root, and leave it as it is";
    if let Some(QuotedLine { number, text }) = &coverage.first_failure {
        return Some(format!("line {number} shows that some of the log is missing or encoded: {text:?}; {ADVICE}"));
    }
    if let Some(QuotedLine { number, text }) = &coverage.first_doubtful {
        let others = match coverage.doubtful_lines - 1 {
            0 => String::new(),
            count => format!(" (and {count} more)"),
        };
        return Some(format!(
            "line {number}{others} may tell of a fault, but is cut short or in an unknown form: {text:?}; {ADVICE}"
        ));
    }
    if coverage.runs_backwards {
        return Some("its times run backwards, so events may be wrong or missing; pipe it through tac".into());
    }
    match &coverage.first_line {
        _ if coverage.has_kernel_line => None,
        Some(first) => {
            Some(format!("no line in it is known to be the kernel's, and it starts with {first:?}; {ADVICE}"))
        }
        None => Some(format!("it is empty; {ADVICE}")),
    }
}
