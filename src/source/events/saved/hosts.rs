//! Keeping the hosts and boots of one log apart, so that no incident is made of several machines' lines.

use std::{collections::BTreeMap, io};

use super::{clock::Clock, entry::Entry};
use crate::{
    host::file,
    model::{Logged, Sighting, Text},
    source::events::decoder::{Decoder, Line},
};

const MOST_HOSTS: usize = 20_000;
/// The kernel's records can be this far out of order.
const LONGEST_STEP_BACK_SECONDS: f64 = 1.0;
/// A step back of more than this is a reboot, and says nothing of the log's direction.
const LONGEST_STEP_IN_REVERSE_SECONDS: f64 = 60.0;

/// What a log tells of one host.
pub enum Found {
    Fault(Sighting),
    /// What follows is of another boot.
    Reboot,
}

/// Takes what is found, with its host if the log names that.
pub type Sink<'a> = dyn FnMut(Option<&Text>, Found) -> io::Result<()> + 'a;

#[derive(Default)]
pub struct Hosts {
    all: BTreeMap<Option<Text>, Host>,
    /// Named by a heading, for the lines below it.
    pub of_section: Option<Text>,
    steps_forward: u64,
    steps_back: u64,
}

#[derive(Default)]
struct Host {
    name: Option<Text>,
    decoder: Decoder,
    clock: Clock,
    uptime: Option<f64>,
    boot_id: Option<Text>,
}

impl Hosts {
    /// `entry` is the kernel's, as far as can be told.
    pub fn take(&mut self, entry: &Entry, sink: &mut Sink) -> io::Result<()> {
        let name = entry.host.and_then(file::printable).or_else(|| self.of_section.clone());
        if self.all.len() >= MOST_HOSTS && !self.all.contains_key(&name) {
            return Err(io::Error::other(format!("it names over {MOST_HOSTS} hosts; split it")));
        }
        let host = self.all.entry(name.clone()).or_insert_with(|| Host { name, ..Host::default() });
        let seconds_before = host.clock.seconds;
        if host.starts_boot(entry) {
            host.reboot(sink)?;
        }
        host.uptime = entry.uptime.or(host.uptime);
        if let Some(boot_id) = entry.boot_id {
            host.boot_id = Some(boot_id.into());
        }
        match (entry.stamp, entry.uptime) {
            (Some(stamp), _) => host.clock.advance(stamp),
            (None, Some(uptime)) => host.clock.seconds = uptime,
            (None, None) => {}
        }
        let step = host.clock.seconds - seconds_before;
        self.steps_forward += u64::from(step > 0.0 && seconds_before > 0.0);
        self.steps_back += u64::from(step < 0.0 && -step < LONGEST_STEP_IN_REVERSE_SECONDS);
        if entry.is_of_driver {
            host.decode(entry, sink)?;
        }
        Ok(())
    }

    /// As from `journalctl -r`. An incident's lines are then joined wrongly.
    pub fn runs_backwards(&self) -> bool {
        self.steps_back > self.steps_forward.max(1)
    }

    /// For the line by which `journalctl` parts two boots.
    pub fn reboot_all(&mut self, sink: &mut Sink) -> io::Result<()> {
        self.all.values_mut().try_for_each(|host| host.reboot(sink))
    }

    pub fn finish(mut self, sink: &mut Sink) -> io::Result<()> {
        self.all.values_mut().try_for_each(|host| host.hand_over(f64::INFINITY, sink))
    }
}

impl Host {
    fn starts_boot(&self, entry: &Entry) -> bool {
        let has_stepped_back =
            entry.uptime.zip(self.uptime).is_some_and(|(now, before)| now < before - LONGEST_STEP_BACK_SECONDS);
        let has_other_id = entry.boot_id.zip(self.boot_id.as_deref()).is_some_and(|(now, before)| now != before);
        has_stepped_back || has_other_id || entry.text.starts_with("Linux version ")
    }

    fn reboot(&mut self, sink: &mut Sink) -> io::Result<()> {
        self.hand_over(f64::INFINITY, sink)?;
        *self = Self { name: self.name.take(), ..Self::default() };
        sink(self.name.as_ref(), Found::Reboot)
    }

    fn decode(&mut self, entry: &Entry, sink: &mut Sink) -> io::Result<()> {
        let seconds = self.clock.seconds;
        self.hand_over(seconds, sink)?;
        self.decoder.read(&entry.text, || {
            let stamp = entry.stamp.and_then(file::printable).or_else(|| Some(format!("{:.6}", entry.uptime?).into()));
            Line { position: (0, 0), seconds, stamp }
        });
        Ok(())
    }

    fn hand_over(&mut self, now: f64, sink: &mut Sink) -> io::Result<()> {
        if now.is_infinite() {
            self.decoder.end_log();
        }
        while let Some((_, logged)) = self.decoder.take(now) {
            if let Logged::Fault(fault) = logged {
                sink(self.name.as_ref(), Found::Fault(*fault))?;
            }
        }
        Ok(())
    }
}
