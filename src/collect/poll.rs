//! One poll under way: workers post what they find, and each scrape takes what is there at its deadline.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use tokio::sync::watch;

use super::{lock, ownership::Topology, seat::Seat};
use crate::{
    model::{Allocation, CpuReading, GpuReading, Group, Groups, Readings, SocketReading, SourceStatus, Text, Use},
    source::amdsmi::LibraryUse,
};

pub const SCAN_HUNG: &str = "listing the driver's devices and KFD's topology missed its deadline";

/// A poll is slow after this time, or a tenth of its own if that is less.
const SLOW: Duration = Duration::from_millis(10);

pub struct Poll {
    pub groups: Groups,
    pub started: Instant,
    /// From when its sources are read side by side.
    pub slow_at: Instant,
    pub deadline: Instant,
    board: Mutex<Board>,
    /// Closed when the last ticket is dropped.
    open: watch::Receiver<()>,
}

#[derive(Default)]
struct Board {
    seats: Vec<Arc<Seat>>,
    why_no_gpus: Option<Text>,
    scan: Option<Duration>,
    gpus: BTreeMap<u16, GpuReport>,
    cpu: Option<Arc<CpuReading>>,
    sockets: Vec<SocketReading>,
    topology: Option<Arc<Topology>>,
    allocations: Vec<Allocation>,
    uses: Vec<Use>,
    /// Other than those of the GPUs.
    sources: BTreeMap<&'static str, SourceStatus>,
}

pub struct GpuReport {
    pub reading: Arc<GpuReading>,
    pub library: LibraryUse,
    pub duration: Duration,
}

/// Held by each job of a poll. However a job ends, or if it never runs, dropping this tells the scrapes.
#[derive(Clone)]
pub struct Ticket {
    pub poll: Arc<Poll>,
    _open: watch::Sender<()>,
}

impl Poll {
    pub fn start(groups: Groups, deadline: Instant, previous: Option<&Self>) -> (Arc<Self>, Ticket) {
        // If the scan for devices should hang, the known ones are reported as down.
        let seats = previous.map(|previous| lock(&previous.board).seats.clone()).unwrap_or_default();
        let (_open, open) = watch::channel(());
        let board = Mutex::new(Board { seats, ..Board::default() });
        let started = Instant::now();
        let slow_at = started + SLOW.min(deadline.saturating_duration_since(started) / 10);
        let poll = Arc::new(Self { groups, started, slow_at, deadline, board, open });
        (poll.clone(), Ticket { poll, _open })
    }

    pub fn is_running(&self) -> bool {
        self.open.has_changed().is_ok() && Instant::now() < self.deadline
    }

    /// Whether the poll has ended.
    pub async fn wait(&self, until: Instant) -> bool {
        tokio::time::timeout_at(until.into(), self.open.clone().changed()).await.is_ok()
    }

    pub fn has_scanned(&self) -> bool {
        lock(&self.board).scan.is_some()
    }

    pub fn readings(&self) -> Readings {
        let board = lock(&self.board);
        let reading = |seat: &Seat| board.gpus.get(&seat.number).map(|report| report.reading.clone());
        let reports = board.gpus.values();

        let slowest = reports.clone().map(|report| report.duration).max().unwrap_or_default();
        let duration = board.scan.map(|scan| scan + slowest);
        let mut sources = vec![SourceStatus { name: "sysfs", up: board.scan.is_some(), duration }];
        if let Some(up) = reports.clone().filter_map(|report| report.library.running).min() {
            let duration = Some(reports.map(|report| report.library.duration).sum());
            sources.push(SourceStatus { name: "amdsmi", up, duration });
        }
        sources.extend(board.sources.values());
        let with_health = self.groups.has(Group::Health);
        let mut gpus: Vec<_> = board.seats.iter().map(|seat| seat.report(reading(seat), with_health)).collect();
        board.topology.iter().for_each(|topology| topology.assign(&mut gpus, &board.allocations, &board.uses));
        Readings {
            gpus,
            why_no_gpus: board
                .why_no_gpus
                .clone()
                .or((board.scan.is_none() && board.seats.is_empty()).then(|| SCAN_HUNG.into())),
            cpu: board.cpu.clone(),
            sockets: board.sockets.clone(),
            sources,
            ..Readings::default()
        }
    }
}

impl Ticket {
    pub fn post_seats(&self, seats: Vec<Arc<Seat>>, why_no_gpus: Option<Text>, duration: Duration) {
        let mut board = lock(&self.poll.board);
        (board.seats, board.why_no_gpus, board.scan) = (seats, why_no_gpus, Some(duration));
    }

    pub fn post_gpu(&self, number: u16, report: GpuReport) {
        lock(&self.poll.board).gpus.insert(number, report);
    }

    pub fn post_cpu(&self, reading: Option<CpuReading>) {
        lock(&self.poll.board).cpu = reading.map(Arc::new);
    }

    pub fn post_sockets(&self, sockets: Vec<SocketReading>) {
        lock(&self.poll.board).sockets = sockets;
    }

    pub fn post_topology(&self, topology: Arc<Topology>) {
        lock(&self.poll.board).topology = Some(topology);
    }

    pub fn post_allocations(&self, allocations: Vec<Allocation>) {
        lock(&self.poll.board).allocations.extend(allocations);
    }

    pub fn post_uses(&self, uses: Vec<Use>) {
        lock(&self.poll.board).uses = uses;
    }

    /// The source is down unless it posts in time.
    pub fn await_source(&self, name: &'static str) {
        lock(&self.poll.board).sources.insert(name, SourceStatus { name, up: false, duration: None });
    }

    /// `None` withdraws a source that turns out not to be in use.
    pub fn post_source(&self, name: &'static str, up: impl Into<Option<bool>>, started: Instant) {
        let sources = &mut lock(&self.poll.board).sources;
        match up.into() {
            Some(up) => sources.insert(name, SourceStatus { name, up, duration: Some(started.elapsed()) }),
            None => sources.remove(name),
        };
    }
}
