//! The faults that hold now. This is the one place that logs their coming and going.

use std::{
    sync::Mutex,
    time::{Duration, Instant},
};

use tracing::field::display;

use crate::{
    model::{Fault, PciAddress, Text},
    sync::lock,
};

/// A fault that flaps is logged this often, and then not until it has stayed away for `QUIET`.
const MOST_RETURNS: u32 = 3;
const QUIET: Duration = Duration::from_secs(3600);
/// A peer that words each refusal anew cannot fill the log.
const MOST_CAUSES: usize = 5;
const MOST_FAULTS: usize = 1000;

#[derive(Default)]
pub struct FaultLog(Mutex<Vec<Entry>>);

struct Entry {
    reporter: (&'static str, Option<PciAddress>),
    fault: Fault,
    cleared: Option<Instant>,
    times: u32,
    /// Those logged since it last came, without their digits.
    causes: Vec<Text>,
}

impl FaultLog {
    /// `faults` are all that `source` has now, or all that it has for `gpu`. Any others of its own have cleared.
    pub fn report(&self, source: &'static str, gpu: Option<PciAddress>, faults: impl IntoIterator<Item = Fault>) {
        let complete = |fault: Fault| Fault { gpu: fault.gpu.or(gpu), ..fault.of_source(source) };
        let faults: Vec<_> = faults.into_iter().take(MOST_FAULTS).map(complete).collect();
        let reporter = (source, gpu);
        let mut entries = lock(&self.0);
        entries.retain(|entry| entry.cleared.is_none_or(|at| at.elapsed() < QUIET));
        for entry in entries.iter_mut().filter(|entry| entry.reporter == reporter && entry.cleared.is_none()) {
            if !faults.iter().any(|fault| fault.is_same(&entry.fault)) {
                entry.clear();
            }
        }
        for fault in faults {
            let has_room = entries.len() < MOST_FAULTS;
            match entries.iter_mut().find(|entry| entry.reporter == reporter && entry.fault.is_same(&fault)) {
                Some(entry) if entry.cleared.is_none() && entry.fault == fault => {}
                Some(entry) => entry.raise(fault),
                None if has_room => {
                    let entry = Entry { reporter, fault: fault.clone(), cleared: None, times: 1, causes: Vec::new() };
                    entries.push_mut(entry).raise(fault);
                }
                None => {}
            }
        }
    }

    pub fn current(&self) -> Vec<Fault> {
        lock(&self.0).iter().filter(|entry| entry.cleared.is_none()).map(|entry| entry.fault.clone()).collect()
    }
}

impl Entry {
    fn raise(&mut self, fault: Fault) {
        self.times = self.times.saturating_add(self.cleared.take().is_some().into());
        let cause: Text = fault.cause.chars().filter(|c| !c.is_ascii_digit()).collect();
        if self.times <= MOST_RETURNS && self.causes.len() < MOST_CAUSES && !self.causes.contains(&cause) {
            self.causes.push(cause);
            let gpu = fault.gpu.map(display);
            if fault.is_note { tracing::info!(gpu, "{fault}") } else { tracing::warn!(gpu, "{fault}") }
        }
        self.fault = fault;
    }

    fn clear(&mut self) {
        self.cleared = Some(Instant::now());
        self.causes = Vec::new();
        let gpu = self.fault.gpu.map(display);
        let subject = &self.fault.subject;
        match self.times {
            ..MOST_RETURNS => tracing::info!(gpu, "cleared: {subject}"),
            MOST_RETURNS => tracing::info!(gpu, "cleared, and not logged again while it keeps returning: {subject}"),
            _ => {}
        }
    }
}
