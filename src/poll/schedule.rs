//! Which sources are to be read, which are being read, and what each last reported. No thread or clock is used here.

use std::time::{Duration, Instant};

use crate::{
    model::{Fault, Finding, Groups, Lifetime, Readings, SourceStatus},
    source::{Description, Source, Status, When},
};

/// One scrape's or timer's wish for readings.
#[derive(Clone, Copy)]
pub struct Request {
    pub groups: Groups,
    pub started: Instant,
    /// A report that ended at this time or later will do.
    pub fresh_from: Instant,
    /// From this time on, the sources that are left are read side by side.
    pub slow_from: Instant,
    /// How long the scrape is expected to wait.
    pub patience: Duration,
    /// Always `--collect.timeout` after the start, so that one client's haste costs the others nothing.
    pub deadline: Instant,
}

pub struct Report {
    pub groups: Groups,
    pub status: Status,
    pub found: Vec<Finding>,
    pub started: Instant,
    pub ended: Instant,
}

pub struct Entry {
    pub description: Description,
    /// A worker takes it out while it reads.
    pub source: Option<Box<dyn Source>>,
    pub running: Option<Request>,
    /// When to read it without a scrape, and how often after that.
    pub timer: Option<(Instant, Duration)>,
    queued: Option<Request>,
    last: Option<Report>,
    /// Set by a read that missed its deadline, to those of its groups that can be slow. Only a read that covers them
    /// shows that the source has recovered.
    late_for: Option<Groups>,
}

#[derive(Default)]
pub struct Schedule(pub Vec<Entry>);

impl Entry {
    pub fn new(source: Box<dyn Source>) -> Self {
        Self {
            description: source.describe(),
            source: Some(source),
            running: Default::default(),
            timer: Default::default(),
            queued: Default::default(),
            last: Default::default(),
            late_for: None,
        }
    }

    pub fn is_watcher(&self) -> bool {
        matches!(self.description.when, When::Watching { .. })
    }

    pub fn has_reported(&self) -> bool {
        self.last.is_some()
    }

    /// A read that is under way is shared if it covers the request. One that hangs gets no more work.
    pub fn enqueue(&mut self, request: Request) {
        let is_shared = self.running.is_some_and(|running| running.groups.covers(request.groups));
        if self.is_wanted(&request) && !is_shared && !self.has_answered(&request) && !self.is_overdue(request.started) {
            let groups = self.queued.map_or(request.groups, |queued| queued.groups | request.groups);
            let groups = if groups.has_any(self.description.reads_all_for) { Groups::ALL } else { groups };
            self.queued = Some(Request { groups, ..request });
        }
    }

    fn is_wanted(&self, request: &Request) -> bool {
        self.description.groups.is_empty() || request.groups.has_any(self.description.groups)
    }

    fn is_overdue(&self, now: Instant) -> bool {
        self.running.is_some_and(|running| now >= running.deadline)
    }

    fn has_answered(&self, request: &Request) -> bool {
        self.last.as_ref().is_some_and(|last| last.ended >= request.fresh_from && last.groups.covers(request.groups))
    }

    /// A watcher's report stands until the next, unless its thread has gone silent.
    fn report_for(&self, request: &Request, now: Instant) -> Option<&Report> {
        self.last
            .as_ref()
            .filter(|_| if self.is_watcher() { !self.is_overdue(now) } else { self.has_answered(request) })
    }
}

impl Schedule {
    pub fn enqueue(&mut self, request: Request, when: When) {
        for entry in self.0.iter_mut().filter(|entry| entry.description.when == when) {
            entry.enqueue(request);
        }
    }

    /// Such a read's report will replace one that covers `groups`.
    pub fn has_narrower_read(&self, groups: Groups) -> bool {
        let pending = self.0.iter().filter(|entry| !entry.is_watcher()).flat_map(|entry| [entry.running, entry.queued]);
        pending.flatten().any(|other| !other.groups.covers(groups))
    }

    /// The request of the source that [`Self::take`] would give.
    pub fn next_request(&self) -> Option<Request> {
        self.0.iter().find_map(|entry| entry.queued.filter(|_| entry.source.is_some()))
    }

    pub fn take(&mut self) -> Option<(usize, Box<dyn Source>, Request)> {
        let index = self.0.iter().position(|entry| entry.queued.is_some() && entry.source.is_some())?;
        let entry = &mut self.0[index];
        entry.running = entry.queued.take();
        Some((index, entry.source.take()?, entry.running?))
    }

    pub fn finish(&mut self, index: usize, report: Report) {
        let entry = &mut self.0[index];
        let Some(request) = entry.running.take() else { return };
        // A late report may hold values from before the read hung.
        let is_late = report.ended > request.deadline && !entry.is_watcher();
        if is_late {
            entry.late_for = Some(request.groups.within(Groups::of(entry.description.reads_all_for)));
        } else {
            entry.late_for.take_if(|slow_groups| request.groups.covers(*slow_groups));
        }
        entry.queued.take_if(|queued| queued.deadline <= report.ended);
        if is_late || report.status == Status::Unchanged {
            return;
        }
        let fresh_from = entry.last.insert(report).ended;
        if let Description { name, gpu: None, card: None, .. } = entry.description {
            // The sources that follow this one are read anew, so that their reports are never older than its own.
            self.enqueue(Request { fresh_from, ..request }, When::After(name));
        }
    }

    /// The latest deadline of the reads that `request` still waits for; `None` if there are none.
    pub fn awaited_until(&self, request: &Request, now: Instant) -> Option<Instant> {
        let is_awaited = |entry: &&Entry| {
            !entry.is_watcher() && entry.is_wanted(request) && !entry.has_answered(request) && !entry.is_overdue(now)
        };
        let deadlines =
            self.0.iter().filter(is_awaited).filter_map(|entry| Some(entry.queued.or(entry.running)?.deadline));
        deadlines.filter(|&deadline| deadline > now).max()
    }

    /// The same for the first report of each watcher.
    pub fn watchers_awaited_until(&self, lifetime: Lifetime, now: Instant) -> Option<Instant> {
        let is_awaited =
            |when| matches!(when, When::Watching { is_awaited, .. } if is_awaited || lifetime == Lifetime::OnePoll);
        let first_reads = self.0.iter().filter(|entry| is_awaited(entry.description.when) && !entry.has_reported());
        first_reads.filter_map(|entry| Some(entry.running?.deadline)).filter(|&deadline| deadline > now).max()
    }

    /// What the sources have reported for `request`.
    pub fn readings(&self, request: &Request, now: Instant) -> Readings {
        let mut readings = Readings::default();
        for entry in self.0.iter().filter(|entry| entry.is_wanted(request)) {
            let Description { name, when, .. } = entry.description;
            let report = entry.report_for(request, now);
            readings.found.0.extend(report.iter().flat_map(|report| report.found.iter().cloned()));
            let was_asked = match when {
                When::EachPoll => true,
                When::After(first) => readings.source(first).is_some_and(|first| first.duration.is_some()),
                When::Watching { .. } => entry.is_overdue(now),
            };
            let duration = report.map(|report| report.ended - report.started);
            let up = report.map(|report| report.status == Status::Working);
            if !entry.description.is_part() && report.map_or(was_asked, |report| report.status != Status::Unused) {
                readings.sources.push(SourceStatus { name, up: up == Some(true), duration, detail: None });
            }
        }
        self.add_parts(&mut readings, request, now);
        readings
    }

    /// A source that is split by device takes as long as its slowest part. A library that several sources use is up if it
    /// worked for all, and takes the sum of their times.
    fn add_parts(&self, readings: &mut Readings, request: &Request, now: Instant) {
        for source in &mut readings.sources {
            let parts =
                self.0.iter().filter(|entry| entry.description.name == source.name && entry.description.is_part());
            // A GPU that is down has a metric of its own.
            source.up &=
                parts.clone().all(|part| part.description.card.is_none() || part.report_for(request, now).is_some());
            let slowest =
                parts.filter_map(|part| part.report_for(request, now)).map(|part| part.ended - part.started).max();
            source.duration = source.duration.map(|own| own + slowest.unwrap_or_default());
        }
        for part in readings.found.all::<SourceStatus>() {
            match readings.sources.iter_mut().find(|source| source.name == part.name) {
                Some(source) => {
                    source.up &= part.up;
                    source.duration = source.duration.zip(part.duration).map(|(sum, more)| sum + more);
                }
                None => readings.sources.push(part.clone()),
            }
        }
    }

    pub fn missed_deadlines(&self, now: Instant) -> Vec<Fault> {
        let late = self.0.iter().filter(|entry| entry.late_for.is_some() || entry.is_overdue(now));
        let fault = |Description { name, title, gpu, card, .. }| {
            let card = card.map(|card| format!(" {card}")).unwrap_or_default();
            let remedy = "see dmesg for a driver that is stuck, or raise --collect.timeout";
            Fault::new(format!("no readings from {title}{card}"), "it missed its deadline")
                .on(gpu)
                .remedy(remedy)
                .of_source(name)
        };
        late.map(|entry| fault(entry.description)).collect()
    }
}
