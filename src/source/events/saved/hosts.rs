//! Keeping the hosts and boots of one log apart, so that no incident is made of several machines' lines.

use std::{collections::BTreeMap, io};

use super::{clock::Clock, prefix::Entry};
use crate::{
    host::file,
    model::{Logged, Sighting, Text},
    source::events::decoder::{Decoder, Line},
};

const MOST_HOSTS: usize = 20_000;
/// The kernel's records can be this far out of order.
const LONGEST_STEP_BACK_SECONDS: f64 = 1.0;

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
        if entry.is_of_driver {
            host.decode(entry, sink)?;
        }
        Ok(())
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
        while let Some((_, logged)) = self.decoder.take(now) {
            if let Logged::Fault(fault) = logged {
                sink(self.name.as_ref(), Found::Fault(*fault))?;
            }
        }
        Ok(())
    }
}

/// The host or file in a heading of `tail` or Ansible, or in one of `dshbak`, which stands above a line of dashes.
pub fn heading<'a>(line: &'a str, next: Option<&str>) -> Option<&'a str> {
    let of_tail = line.strip_prefix("==> ").and_then(|rest| rest.strip_suffix(" <=="));
    let of_ansible = || line.strip_suffix(" >>")?.split_once(" | ").map(|(host, _)| host);
    let is_rule = |line: &str| line.len() >= 15 && line.bytes().all(|byte| byte == b'-');
    let of_dshbak = || line.split(' ').next().filter(|_| next.is_some_and(is_rule) && line.split(' ').count() <= 2);
    of_tail.or_else(of_ansible).or_else(of_dshbak).filter(|name| !name.is_empty())
}
