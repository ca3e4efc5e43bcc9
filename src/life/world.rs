//! One node's time: while it passes, the exporter is scraped, hears the log and is restarted, and a fault may strike.

use std::{ops::Range, time::Duration};

use fastrand::Rng;

use super::{
    exporter::Exporter,
    faults::{Fault, Within},
    kernel::{Kernel, Kind, Version},
};
use crate::{
    host::clock::{self, simulated},
    model::{Action, Cause, EventKind, Gpu, Readings},
};

const SUSTAIN: f64 = 60.0;
const WAIT_LIMIT: f64 = 1800.0;
/// The log's watcher rests this long while it has work, and longer while the log is quiet.
const BUSY_PACE: f64 = 0.2;
const QUIET_PACE: f64 = 0.5;

/// Why a node's life ends early.
#[derive(Debug)]
pub enum End {
    Found { seconds: f64 },
    Wrong(#[expect(dead_code, reason = "it is read by people, through Debug")] String),
}

/// All times are in seconds since boot.
pub struct World {
    pub random: Rng,
    pub kernel: Kernel,
    /// The module parameter `gpu_recovery=0`.
    pub has_recovery_off: bool,
    pub happenings: Vec<&'static str>,
    pub polls: usize,
    /// Whether to print each line and poll.
    pub is_told: bool,
    fault: Option<&'static Fault>,
    is_hurrying: bool,
    scrape_interval: f64,
    next_scrape: f64,
    next_hearing: Option<f64>,
    exporter: Process,
    /// The time in earlier boots.
    earlier_seconds: f64,
}

enum Process {
    Running(Box<Exporter>),
    Stopped { state_file: Option<String>, starts_at: f64 },
}

impl World {
    pub fn new(seed: u64, fault: Option<&'static Fault>) -> Self {
        let mut random = Rng::with_seed(seed);
        let any_kind = random.choice([Kind::Server, Kind::Server, Kind::Desktop, Kind::Guest]).unwrap();
        let kind = fault.and_then(|fault| fault.kind_of_node).unwrap_or(any_kind);
        let gpus = match kind {
            Kind::Server if random.u8(..20) == 0 => 8,
            Kind::Server => random.usize(2..=3),
            Kind::Desktop | Kind::Guest => random.usize(1..=2),
        };
        let version = random.choice([Version::Linux6_1, Version::Linux6_12, Version::Linux7_3]).unwrap();
        let shows_log = random.u8(..4) > 0 || fault.is_some_and(|fault| fault.needs_log);
        simulated::boot();
        Self {
            kernel: Kernel::new(kind, gpus, version, shows_log),
            has_recovery_off: random.u8(..10) == 0,
            happenings: Vec::new(),
            polls: 0,
            is_told: false,
            fault,
            is_hurrying: false,
            scrape_interval: random.choice([15.0, 30.0, 60.0]).unwrap(),
            next_scrape: 0.0,
            next_hearing: None,
            exporter: Process::Stopped { state_file: None, starts_at: 0.0 },
            earlier_seconds: 0.0,
            random,
        }
    }

    /// In seconds.
    pub fn age(&self) -> f64 {
        self.earlier_seconds + now()
    }

    pub fn any_gpu(&mut self) -> usize {
        self.random.usize(self.kernel.gpus())
    }

    pub fn begin(&mut self, happening: &'static str) {
        self.happenings.push(happening);
        let Kernel { kind, version, shows_log, .. } = self.kernel;
        self.tell(|| format!("== {happening} ({kind:?}, {version:?}, with log: {shows_log})"));
    }

    pub fn power_cycle(&mut self) {
        self.stop_exporter();
        self.earlier_seconds += now();
        simulated::boot();
        self.kernel.power_on();
        self.next_scrape = self.between(0.0..self.scrape_interval);
        self.start_exporter_within(60.0);
    }

    pub fn suspend(&mut self, seconds: Range<f64>) {
        let seconds = self.between(seconds);
        simulated::suspend(Duration::from_secs_f64(seconds));
        self.next_scrape += seconds;
    }

    /// A third of the stops are crashes.
    pub fn stop_exporter(&mut self) {
        let stopped = Process::Stopped { state_file: None, starts_at: f64::INFINITY };
        let state_file = match std::mem::replace(&mut self.exporter, stopped) {
            Process::Running(exporter) => exporter.stop(self.random.u8(..3) == 0),
            Process::Stopped { state_file, .. } => state_file,
        };
        self.exporter = Process::Stopped { state_file, starts_at: f64::INFINITY };
        self.next_hearing = None;
        self.tell(|| "the exporter stops".into());
    }

    pub fn restart_exporter(&mut self) {
        self.stop_exporter();
        self.start_exporter_within(60.0);
    }

    /// Lets a random time pass.
    pub fn pass(&mut self, seconds: Range<f64>) -> Result<(), End> {
        let end = now() + self.between(seconds);
        let moment = self.between(now()..end);
        let gpu = self.any_gpu();
        // A fault needs a node that the exporter has once seen whole.
        let has_history = self.happenings.len() > 1;
        let fault = self.fault.filter(|fault| has_history && (fault.is_possible)(&self.kernel, gpu));
        match (self.random.u8(..100), fault) {
            (0..2, _) => {
                self.run_until(moment)?;
                self.restart_exporter();
            }
            // Slurm's health check, a second Prometheus or a person may ask at any moment.
            (2..25, _) => {
                self.run_until(moment)?;
                self.scrape().map_or(Ok(()), |readings| self.expect_nothing_but_waiting(&readings, None))?;
            }
            (25..50, Some(fault)) => {
                self.run_until(moment)?;
                return Err(self.strike(fault, gpu));
            }
            _ => {}
        }
        self.run_until(end)
    }

    /// The same for a step that no sound node takes long over. A fault that stops the node in it may spread.
    pub fn hurry(&mut self, seconds: Range<f64>) -> Result<(), End> {
        self.is_hurrying = true;
        self.pass(seconds)?;
        self.is_hurrying = false;
        Ok(())
    }

    /// Once a happening is over, every GPU must be fit at the next scrape.
    pub fn expect_fit(&mut self) -> Result<(), End> {
        let readings = self.await_scrape();
        self.expect_nothing_but_waiting(&readings, None)?;
        let fit = readings.gpus.iter().filter(|gpu| gpu.health.as_ref().is_some_and(|verdict| verdict.is_fit()));
        if fit.count() != self.kernel.cards.len() || readings.gpus.len() != self.kernel.cards.len() {
            return Err(self.wrong(format!("not fit afterwards: {}", describe(&readings))));
        }
        Ok(())
    }

    fn strike(&mut self, fault: &Fault, victim: usize) -> End {
        self.tell(|| format!("== GPU {victim}: {}", fault.name));
        (fault.strike)(&mut self.kernel, victim);
        let address = self.kernel.address(victim);
        let since = match self.exporter {
            Process::Running(_) => now(),
            Process::Stopped { starts_at, .. } => starts_at,
        };
        let limit = match fault.within {
            Within::NextScrape => 1.0 + self.scrape_interval,
            Within::Sustain => SUSTAIN + 2.0 * self.scrape_interval,
            Within::WaitLimit => WAIT_LIMIT + 2.0 * self.scrape_interval,
        };
        let is_in_unseen_reset = self.kernel.is_resetting && !self.kernel.shows_log;
        let may_spread = fault.within == Within::WaitLimit || self.is_hurrying || is_in_unseen_reset;
        loop {
            let readings = self.await_scrape();
            let seconds = now() - since;
            if seconds > limit + 1e-3 {
                return self.wrong(format!("not found at {address} within {limit} s: {}", describe(&readings)));
            }
            if !may_spread && let Err(wrong) = self.expect_nothing_but_waiting(&readings, Some(&address)) {
                return wrong;
            }
            let gpu = readings.gpus.iter().find(|gpu| gpu.address.to_string() == address);
            let verdict =
                gpu.and_then(|gpu| gpu.health.as_ref()).filter(|verdict| verdict.action != Some(Action::Wait));
            if verdict.is_some_and(|verdict| verdict.symptoms().any(|seen| fault.checks.contains(&&*seen.check))) {
                return End::Found { seconds };
            }
        }
    }

    fn expect_nothing_but_waiting(&self, readings: &Readings, victim: Option<&str>) -> Result<(), End> {
        let is_victim = |address: String| Some(address.as_str()) == victim;
        let is_blamed = |gpu: &Gpu| {
            let verdict = gpu.health.as_ref().filter(|_| !is_victim(gpu.address.to_string()));
            verdict.is_some_and(|verdict| {
                !verdict.warnings.is_empty() || verdict.action.is_some_and(|action| action != Action::Wait)
            })
        };
        if readings.gpus.iter().any(is_blamed) || victim.is_none() && !readings.troubled_nics.is_empty() {
            return Err(self.wrong(format!("a sound device is blamed: {}", describe(readings))));
        }
        for event in readings.events.iter().map(|event| &event.what) {
            let has_happened = |happening| self.happenings.contains(&happening);
            let is_true = match event.kind {
                EventKind::PageFault => has_happened("program's page fault"),
                EventKind::GpuReset => has_happened("resets between jobs"),
                _ => false,
            };
            let is_of_victim = event.gpu.is_some_and(|gpu| is_victim(gpu.to_string()));
            if !is_of_victim && (!is_true || event.cause == Cause::Hardware) {
                return Err(self.wrong(format!("an event that did not happen: {:?}, {}", event.kind, event.detail)));
            }
        }
        Ok(())
    }

    /// Of the scrapes in a spell in which nothing changes, only the first and the last are made.
    fn run_until(&mut self, end: f64) -> Result<(), End> {
        let mut has_scraped = false;
        while self.next_scrape <= end {
            if has_scraped && matches!(self.exporter, Process::Running(_)) {
                self.next_scrape += ((end - self.next_scrape) / self.scrape_interval).floor() * self.scrape_interval;
            }
            if let Some(readings) = self.scrape_on_time() {
                has_scraped = true;
                self.expect_nothing_but_waiting(&readings, None)?;
            }
        }
        self.work_until(end);
        Ok(())
    }

    fn await_scrape(&mut self) -> Readings {
        loop {
            if let Some(readings) = self.scrape_on_time() {
                return readings;
            }
        }
    }

    fn scrape_on_time(&mut self) -> Option<Readings> {
        self.work_until(self.next_scrape);
        self.next_scrape += self.scrape_interval;
        self.scrape()
    }

    /// `None` while the exporter is stopped.
    fn scrape(&mut self) -> Option<Readings> {
        let Process::Running(exporter) = &mut self.exporter else { return None };
        // The watcher has also looked at the log every half second while nothing was logged.
        if self.next_hearing.is_none() {
            exporter.hear_log();
        }
        self.kernel.write_tables();
        let readings = exporter.scrape();
        self.polls += 1;
        self.tell(|| format!("scrape: {}", describe(&readings)));
        Some(readings)
    }

    /// Lets the exporter do what it does between scrapes.
    fn work_until(&mut self, end: f64) {
        for line in self.kernel.take_new_lines() {
            self.tell(|| format!("log: {line}"));
            if self.next_hearing.is_none() && self.kernel.shows_log {
                self.next_hearing = Some(now() + self.between(0.0..QUIET_PACE));
            }
        }
        if let Process::Stopped { state_file, starts_at } = &mut self.exporter
            && *starts_at <= end
        {
            advance_to(*starts_at);
            self.kernel.write_tables();
            let mut exporter = Exporter::start(&self.kernel.root(), state_file.take());
            // A server polls once as it starts.
            exporter.scrape();
            self.exporter = Process::Running(exporter.into());
            self.next_hearing = Some(now() + BUSY_PACE);
            self.tell(|| "the exporter starts".into());
        }
        while let Process::Running(exporter) = &mut self.exporter {
            let due = [self.next_hearing, exporter.next_timer()].into_iter().flatten().reduce(f64::min);
            let Some(due) = due.filter(|&due| due <= end) else { break };
            advance_to(due);
            if self.next_hearing == Some(due) {
                self.next_hearing = exporter.hear_log().then(|| now() + BUSY_PACE);
            } else {
                self.kernel.write_tables();
                exporter.run_timers();
            }
        }
        advance_to(end);
    }

    fn start_exporter_within(&mut self, seconds: f64) {
        let time = now() + self.between(0.0..seconds);
        if let Process::Stopped { starts_at, .. } = &mut self.exporter {
            *starts_at = time;
        }
    }

    fn between(&mut self, range: Range<f64>) -> f64 {
        range.start + self.random.f64() * (range.end - range.start)
    }

    fn wrong(&self, what: String) -> End {
        End::Wrong(format!("in \"{}\": {what}", self.happenings.last().unwrap()))
    }

    fn tell(&self, text: impl FnOnce() -> String) {
        if self.is_told {
            println!("{:>10.1} {}", now(), text());
        }
    }
}

fn now() -> f64 {
    clock::seconds_since_boot()
}

/// Rounds up, so that what is due at `time` is due afterwards.
fn advance_to(time: f64) {
    if time > now() {
        simulated::advance(Duration::from_secs_f64(time - now()) + Duration::from_micros(1));
    }
}

fn describe(readings: &Readings) -> String {
    let of_gpu = |gpu: &Gpu| {
        let Some(verdict) = &gpu.health else { return format!("{} unknown", gpu.address) };
        let checks: Vec<_> = verdict.symptoms().map(|symptom| symptom.check.as_str()).collect();
        format!("{} {} {}", gpu.address, verdict.action.map_or("fit", Action::name), checks.join("+"))
    };
    let of_nics = readings.troubled_nics.iter().flat_map(|nic| &nic.troubles).map(|(_, seen)| seen.to_string());
    readings.gpus.iter().map(of_gpu).chain(of_nics).collect::<Vec<_>>().join("; ")
}
