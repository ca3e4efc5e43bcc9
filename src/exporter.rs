//! What scrapes and pushes share: the way from a poll to a snapshot.

use std::{
    fmt,
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use crate::{
    catalogue::{self, dme::Dme},
    collect::Collector,
    config::{Names, Settings},
    model::{Groups, LabelNames, PushCounts, Readings, Snapshot},
    output::{
        prometheus::{self, Format},
        template::Pages,
    },
};

pub struct Exporter {
    pub groups: Groups,
    pub timeout: Duration,
    pub writer: PageWriter,
    collector: Collector,
    has_polled: AtomicBool,
    pushes: Mutex<Option<PushCounts>>,
}

impl Exporter {
    pub fn new(collector: Collector, settings: &Settings) -> Self {
        let (groups, timeout) = (settings.groups, settings.collect.timeout);
        let pushes = Mutex::new(settings.otlp.is_some().then(PushCounts::default));
        Self { groups, timeout, writer: PageWriter::new(settings), collector, has_polled: false.into(), pushes }
    }

    pub async fn snapshot(&self, groups: Groups, timeout: Duration) -> Snapshot {
        catalogue::snapshot(&self.poll(groups, timeout).await, groups, self.writer.label_names)
    }

    pub async fn page(&self, groups: Groups, timeout: Duration, format: Format) -> Result<String, fmt::Error> {
        let polled = if self.writer.names.dme { groups | Groups::of(&Dme::ALWAYS_READ) } else { groups };
        self.writer.page(&self.poll(polled.within(self.groups), timeout).await, groups, format)
    }

    pub async fn poll(&self, groups: Groups, timeout: Duration) -> Readings {
        let readings = self.collector.collect(groups, timeout).await;
        self.has_polled.store(true, Ordering::Relaxed);
        let pushes = *self.pushes.lock().unwrap_or_else(PoisonError::into_inner);
        Readings { pushes, ..readings }
    }

    pub fn has_polled(&self) -> bool {
        self.has_polled.load(Ordering::Relaxed)
    }

    pub fn count_push(&self, succeeded: bool) {
        if let Some(counts) = &mut *self.pushes.lock().unwrap_or_else(PoisonError::into_inner) {
            counts.all += 1;
            counts.failed += u64::from(!succeeded);
        }
    }
}

/// From readings to a page, under the chosen names.
pub struct PageWriter {
    pub dme: Arc<Dme>,
    names: Names,
    label_names: LabelNames,
    pages: Pages,
}

impl PageWriter {
    pub fn new(settings: &Settings) -> Self {
        Self {
            dme: settings.dme.table.clone(),
            names: settings.names,
            label_names: settings.labels.names,
            pages: Pages::default(),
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
