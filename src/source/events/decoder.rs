//! From the kernel's messages to sightings. A fault is told over several lines, among those of other GPUs, so each
//! sighting waits a moment for the lines that complete it.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use super::{lost_in_reset::LostInReset, message::Message, probes::Probes};
use crate::{
    host::file,
    model::{
        Bus, Cause, EventKind, EventKind::*, HardwareError, LogPosition, Logged, PciAddress, Sighting, Span, Text,
        Witness, afid_meaning,
    },
};

/// The lines of one incident come within this many seconds.
const INCIDENT_SECONDS: f64 = 3.0;
/// For this long after a fatal error or the start of a reset, a program's fault may be only the aftermath.
const AFTERMATH_SECONDS: f64 = 30.0;
const MOST_WAITING: usize = 64;
/// No log, however damaged, makes us remember more addresses or counts.
const MOST_REMEMBERED: usize = 1024;

#[derive(Default)]
pub struct Decoder {
    waiting: VecDeque<Waiting>,
    /// The node's GPUs or, for a saved log, those that it has named so far.
    gpus: BTreeSet<PciAddress>,
    /// Each bridge above a GPU, with that GPU unless there are several.
    bridges: BTreeMap<PciAddress, Option<PciAddress>>,
    /// Each GPU's STATUS register, until its IPID follows.
    statuses: BTreeMap<PciAddress, u64>,
    /// Older chips log their running total again whenever it is read.
    totals: BTreeMap<(Option<PciAddress>, Text), u64>,
    /// When each GPU's reset began, and under `None` when the last fatal error stopped them all.
    upsets: BTreeMap<Option<PciAddress>, f64>,
    probes: Probes,
    /// When a fault that calls for a reset was last logged, for any GPU.
    last_hang: Option<f64>,
    lost_in_reset: LostInReset,
    /// That of the last fault's line.
    last_position: LogPosition,
}

struct Waiting {
    logged: Logged,
    line: Line,
    /// The address of a PCIe error that is not known to concern a GPU.
    stranger: Option<PciAddress>,
}

/// Where and when a message was logged.
#[derive(Clone)]
pub struct Line {
    pub position: LogPosition,
    pub seconds: f64,
    pub stamp: Option<Text>,
}

impl Decoder {
    pub fn follow_bus(&mut self, bus: &Bus) {
        self.gpus = bus.gpus.iter().map(|gpu| gpu.address).collect();
        self.bridges = BTreeMap::new();
        for (gpu, &bridge) in bus.gpus.iter().flat_map(|gpu| gpu.bridges.iter().map(|bridge| (gpu.address, bridge))) {
            self.bridges.entry(bridge).and_modify(|only| *only = None).or_insert(Some(gpu));
        }
    }

    pub fn is_waiting(&self) -> bool {
        !self.waiting.is_empty()
    }

    pub fn read(&mut self, text: &str, line: impl FnOnce() -> Line) {
        let Some(message) = Message::parse(text) else { return };
        let has_room = self.gpus.len() < MOST_REMEMBERED;
        self.gpus.extend(message.address.filter(|_| message.is_amdgpus && has_room));
        if let Some(kind) = message.kind() {
            let line = line();
            let hive = if message.is_failure_of_hive() { self.probes.take_hive() } else { BTreeSet::new() };
            if hive.is_empty() {
                self.add_fault(kind, &message, line.clone());
            }
            for gpu in hive {
                self.add_fault(kind, &Message { address: Some(gpu), ..message }, line.clone());
            }
        } else if let Some((gpu, register)) = message.address.zip(message.register()).filter(|_| has_room) {
            self.add_register(gpu, register, line());
        } else if message.is_only_process() {
            let is_its_fault = |fault: &&mut Sighting| fault.what.gpu == message.address;
            let fault =
                self.faults().rfind(is_its_fault).filter(|fault| matches!(fault.what.kind, PageFault | RingTimeout));
            if let Some(fault) = fault.filter(|fault| fault.what.process.is_none()) {
                fault.what.process = message.split_process().1;
                if message.names_the_kernel() {
                    fault.what.cause = Cause::Unknown;
                }
            }
        } else if message.names_part_of_gpu() {
            for waiting in &mut self.waiting {
                _ = waiting.stranger.take_if(|it| Some(*it) == message.address);
            }
        } else if message.is_frozen_link() {
            self.lost_in_reset.begin_reset(line().seconds);
        } else if has_room {
            self.follow_probe(&message, line);
        }
    }

    fn follow_probe(&mut self, message: &Message, line: impl FnOnce() -> Line) {
        let logged = if let Some((gpu, excuse)) = message.address.zip(message.excuse_for_probe()) {
            return self.probes.add_excuse(gpu, excuse, line().seconds);
        } else if let Some(gpu) = message.gpu_awaiting_hive_reset() {
            // The probe's last line comes even if this reset fails, so earlier failures end here.
            self.probes.begin_hive_reset(gpu);
            let line = line();
            return self.waiting.push_back(Waiting {
                logged: Logged::AwaitingHive(gpu, line.seconds),
                line,
                stranger: None,
            });
        } else if let Some(gpu) = message.started_gpu() {
            self.totals.retain(|(own, _), _| own.is_some_and(|own| own != gpu));
            if !self.probes.end(gpu) {
                return;
            }
            Logged::Started(gpu)
        } else if let Some(gpu) = message.stopping_gpu() {
            self.probes.let_go(gpu);
            Logged::Stopping(gpu)
        } else {
            return;
        };
        self.waiting.push_back(Waiting { logged, line: line(), stranger: None });
    }

    /// For a saved log, in which no later line can tell how a reset has ended.
    pub fn end_log(&mut self) {
        let losses = self.lost_in_reset.take_all();
        self.add_losses(losses);
    }

    /// The next sighting that no line from the time `now` on can add to. An infinite `now` gives them all.
    pub fn take(&mut self, now: f64) -> Option<(LogPosition, Logged)> {
        // A pause in a live log is too short to tell that a GPU will not come back.
        if now.is_finite() {
            let losses = self.lost_in_reset.take_overdue(now);
            self.add_losses(losses);
        }
        loop {
            let is_full = self.waiting.len() > MOST_WAITING;
            let is_done = |first: &mut Waiting| is_full || (now - first.line.seconds).abs() > INCIDENT_SECONDS;
            let Waiting { mut logged, line, stranger } = self.waiting.pop_front_if(is_done)?;
            if let Logged::Fault(fault) = &mut logged
                && self.gpus.len() == 1
                && !matches!(fault.what.kind, FatalInterrupt | PcieError)
                && !fault.what.is_refusal_by_kfd()
            {
                fault.what.gpu = fault.what.gpu.or(self.gpus.first().copied());
            }
            if stranger.is_none() {
                return Some((line.position, logged));
            }
        }
    }

    fn faults(&mut self) -> impl DoubleEndedIterator<Item = &mut Sighting> {
        self.waiting.iter_mut().filter_map(|waiting| match &mut waiting.logged {
            Logged::Fault(fault) => Some(&mut **fault),
            _ => None,
        })
    }

    fn add_fault(&mut self, kind: EventKind, message: &Message, line: Line) {
        // With gpu_recovery=0, each probe logs that too.
        let follows_hang = self.last_hang.is_some_and(|at| (line.seconds - at).abs() < AFTERMATH_SECONDS);
        if !self.has_risen(message) || kind == RecoveryDisabled && !follows_hang {
            return;
        }
        // A reset has a last line of its own, and may succeed at a second try.
        if message.is_failed_step() && self.lost_in_reset.is_resetting(line.seconds) {
            return;
        }
        self.last_position = line.position;
        if kind.may_cause_reset() {
            self.last_hang = Some(line.seconds);
        }
        // The first GPU to take a fatal interrupt reports it, and may be sound.
        let gpu = message.address.filter(|_| kind != FatalInterrupt);
        if let Some(gpu) = gpu
            && matches!(kind, InitFailed | ResetFailed)
            && self.probes.is_resetting(gpu)
        {
            self.probes.fail(gpu);
        }
        let (detail, process) = message.split_process();
        let mut fault =
            Sighting::new(kind, gpu, Witness::Log, Span::at(line.seconds), file::printable(detail).unwrap_or_default());
        fault.what.cause = message.cause(kind);
        fault.what.process = process;
        fault.what.severity = message.pcie_severity();
        if fault.what.cause == Cause::Application && kind != GpuReset && self.is_aftermath(gpu, line.seconds) {
            fault.what.cause = Cause::Unknown;
        }
        if kind == InitFailed
            && let Some(excuse) = gpu.and_then(|gpu| self.probes.excuse(gpu, line.seconds))
        {
            // Some files are optional, so this clears the hardware of blame without proving the cause.
            fault.what.cause = Cause::Unknown;
            fault.what.detail = format!("{}; {excuse}", fault.what.detail).into();
        }
        self.lend_address(kind, gpu, line.seconds);
        fault.stamp.clone_from(&line.stamp);
        let Some(mut fault) = self.follow_reset(fault, message, &line) else { return };

        let mut stranger = None;
        if message.text.starts_with("GPU reset(") {
            self.upsets.retain(|upset, _| upset.is_some() && *upset != gpu);
            let witness = if kind == GpuReset { Witness::LoggedSuccess } else { Witness::LoggedFailure };
            self.wait(Sighting::new(GpuReset, gpu, witness, fault.when, fault.what.detail.clone()), line.clone(), None);
            if kind == GpuReset {
                return;
            }
        } else if matches!(kind, GpuReset | FatalInterrupt) && self.upsets.len() < MOST_REMEMBERED {
            // A reset for a hardware error takes the whole hive.
            self.upsets.insert(gpu.filter(|_| fault.what.cause != Cause::Hardware), line.seconds);
        } else if let Some(device) = gpu.filter(|_| !message.is_amdgpus) {
            // A card's sound function shares its link.
            let own = Some(device.split_function().0).filter(|card| self.gpus.contains(card));
            fault.what.gpu = own.or(self.bridges.get(&device).copied().flatten());
            fault.what.detail = format!("at {device}: {}", fault.what.detail).into();
            stranger = (own.is_none() && !self.bridges.contains_key(&device)).then_some(device);
        }
        self.wait(fault, line, stranger);
    }

    /// Returns the fault, unless it must wait for the outcome of a reset.
    fn follow_reset(&mut self, fault: Sighting, message: &Message, line: &Line) -> Option<Sighting> {
        match fault.what.kind {
            DeviceLost if message.text.starts_with("device lost") => return self.lost_in_reset.hold(fault),
            GpuReset if message.text.starts_with("GPU reset begin") => self.lost_in_reset.begin_reset(line.seconds),
            GpuReset => self.lost_in_reset.recover(fault.what.gpu, line.seconds),
            ResetFailed => {
                let losses = self.lost_in_reset.take_all();
                self.add_losses(losses);
            }
            _ => {}
        }
        Some(fault)
    }

    /// They count from the last line that was read, so that a restart does not take them for ones that it knows.
    fn add_losses(&mut self, losses: Vec<Sighting>) {
        for loss in losses {
            let line = Line { position: self.last_position, seconds: loss.when.latest, stamp: loss.stamp.clone() };
            self.wait(loss, line, None);
        }
    }

    fn add_register(&mut self, gpu: PciAddress, (name, value): (&str, u64), line: Line) {
        if name == "STATUS" {
            self.statuses.insert(gpu, value);
        } else if name == "IPID"
            && let Some(status) = self.statuses.remove(&gpu)
        {
            let error = HardwareError::Bank { status, ipid: value };
            let when = Span::at(line.seconds);
            let mut fault =
                Sighting::new(error.kind(), Some(gpu), Witness::LoggedRegisters, when, afid_meaning(error.afid()));
            fault.what.afid = Some(error.afid());
            fault.what.severity = error.severity();
            self.wait(fault, line, None);
        }
    }

    fn wait(&mut self, fault: Sighting, line: Line, stranger: Option<PciAddress>) {
        let logged = Logged::Fault(Box::new(Sighting { stamp: line.stamp.clone(), ..fault }));
        self.waiting.push_back(Waiting { logged, line, stranger });
    }

    /// False for a running total that has been logged before.
    fn has_risen(&mut self, message: &Message) -> bool {
        let Some((total, what)) = message.count().filter(|(_, what)| !what.starts_with("new ")) else { return true };
        if self.totals.len() >= MOST_REMEMBERED {
            self.totals.clear();
        }
        self.totals.insert((message.address, what.into()), total) != Some(total)
    }

    fn is_aftermath(&self, gpu: Option<PciAddress>, now: f64) -> bool {
        [None, gpu]
            .iter()
            .filter_map(|upset| self.upsets.get(upset))
            .any(|since| (now - since).abs() < AFTERMATH_SECONDS)
    }

    /// Old kernels give a hang no address, but the recovery that follows has one. After a fatal error all of a hive's
    /// GPUs hang at once, so that proves nothing.
    fn lend_address(&mut self, kind: EventKind, gpu: Option<PciAddress>, now: f64) {
        let is_hang = |kind| matches!(kind, RingTimeout | FirmwareTimeout | PreemptionFailed | ResetFailed);
        let is_recovery = is_hang(kind) || matches!(kind, GpuReset | QueueReset | RecoveryDisabled | InitFailed);
        if is_recovery && !self.is_aftermath(None, now) {
            let hangs = self.faults().filter(|fault| is_hang(fault.what.kind));
            for hang in hangs {
                hang.what.gpu = hang.what.gpu.or(gpu);
            }
        }
    }
}
