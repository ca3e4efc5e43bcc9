//! What scrapes and pushes share: the way from a poll to a snapshot.

use std::{
    fmt,
    sync::{
        Arc, Mutex, OnceLock,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use crate::{
    catalogue::{self, dme::Dme},
    config::{Names, Settings},
    model::{Group, Groups, LabelNames, PushCounts, Readings, Snapshot, Update},
    output::{
        prometheus::{self, Format},
        template::Templates,
    },
    poll::Poller,
    summary::{Audience, Disclosure, NodeSummary},
    sync::lock,
};

/// It leaves `check` time to answer within the 5 s that its callers allow.
const LONGEST_POLL_FOR_SUMMARY: Duration = Duration::from_secs(3);

pub struct Exporter {
    pub groups: Groups,
    pub timeout: Duration,
    pub writer: PageWriter,
    pub poller: Poller,
    has_polled: AtomicBool,
    pushes: Mutex<Option<PushCounts>>,
    after_poll: OnceLock<AfterPoll>,
}

type AfterPoll = Box<dyn Fn(&mut Readings, Groups) + Send + Sync>;

impl Exporter {
    pub fn new(poller: Poller) -> Self {
        let settings = &poller.node().settings;
        let groups = settings.groups;
        let timeout = settings.collect.timeout;
        let lost_events = settings.otlp_logs.as_ref().and(Some(0)).filter(|_| groups.has(Group::Events));
        let pushes = Mutex::new(settings.otlp.is_some().then(|| PushCounts { lost_events, ..PushCounts::default() }));
        Self {
            groups,
            timeout,
            writer: PageWriter::new(settings),
            poller,
            has_polled: false.into(),
            pushes,
            after_poll: OnceLock::new(),
        }
    }

    pub async fn snapshot(&self, groups: Groups, timeout: Duration) -> Snapshot {
        catalogue::snapshot(&self.poll(groups, timeout).await, groups, self.writer.label_names)
    }

    /// With what the page's names need besides, and without what the port must not tell.
    pub async fn poll_for_page(&self, groups: Groups, timeout: Duration) -> Readings {
        let polled = if self.writer.names.dme { groups | Groups::of(&Dme::ALWAYS_READ) } else { groups };
        let mut readings = self.poll(polled.within(self.groups), timeout).await;
        Disclosure::new(Audience::Scraper, &self.poller.node().settings).apply_to_metrics(&mut readings);
        if groups.has(Group::Workload) {
            self.poller.node().apply(Update::Collected);
        }
        readings
    }

    pub async fn poll_for_summary(&self) -> Readings {
        self.poll(self.groups, self.timeout.min(LONGEST_POLL_FOR_SUMMARY)).await
    }

    pub fn summary(&self, readings: Readings, audience: Audience) -> NodeSummary {
        let node = self.poller.node();
        NodeSummary::new(readings, node.accounts(), &node.settings, audience)
    }

    pub async fn poll(&self, groups: Groups, timeout: Duration) -> Readings {
        let mut readings = self.poller.poll(groups, timeout).await;
        self.has_polled.store(true, Ordering::Relaxed);
        readings.found.0.extend(lock(&self.pushes).map(|counts| Arc::new(counts) as _));
        if let Some(after_poll) = self.after_poll.get() {
            after_poll(&mut readings, groups);
        }
        readings
    }

    /// So that whoever needs readings now and then can use those of scrapes. `look` must not block.
    pub fn after_each_poll(&self, look: impl Fn(&mut Readings, Groups) + Send + Sync + 'static) {
        let _ = self.after_poll.set(Box::new(look));
    }

    pub fn set_lost_events(&self, count: u64) {
        if let Some(counts) = &mut *lock(&self.pushes) {
            counts.lost_events = Some(count);
        }
    }

    pub fn has_polled(&self) -> bool {
        self.has_polled.load(Ordering::Relaxed)
    }

    pub fn count_push(&self, succeeded: bool) {
        if succeeded {
            self.poller.node().apply(Update::Collected);
        }
        if let Some(counts) = &mut *lock(&self.pushes) {
            counts.all += 1;
            if !succeeded {
                counts.failed += 1;
            }
        }
    }
}

/// From readings to a page, under the chosen names.
pub struct PageWriter {
    pub dme: Arc<Dme>,
    pub names: Names,
    label_names: LabelNames,
    pages: Templates,
}

impl PageWriter {
    pub fn new(settings: &Settings) -> Self {
        Self {
            dme: settings.dme.table.clone(),
            names: settings.names,
            label_names: settings.labels.names,
            pages: Templates::default(),
        }
    }

    pub fn page(&self, readings: &Readings, groups: Groups, format: Format) -> Result<String, fmt::Error> {
        let native = || catalogue::snapshot(readings, groups, self.label_names);
        if !self.names.dme {
            return self.pages.encode(catalogue::outline(readings, groups, self.label_names), native, format);
        }
        let mut snapshot = self.names.native.then(native).unwrap_or_default();
        snapshot.families.extend(self.dme.families(readings, groups));
        prometheus::encode(snapshot, format)
    }
}
