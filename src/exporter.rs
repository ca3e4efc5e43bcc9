//! What scrapes and pushes share: the way from a poll to a snapshot.

use std::{
    fmt,
    sync::{
        Mutex, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use crate::{
    catalogue,
    collect::Collector,
    config::Settings,
    model::{Groups, LabelNames, PushCounts, Readings, Snapshot},
    output::{prometheus::Format, template::Pages},
};

pub struct Exporter {
    pub groups: Groups,
    pub timeout: Duration,
    pages: Pages,
    collector: Collector,
    label_names: LabelNames,
    has_polled: AtomicBool,
    pushes: Mutex<Option<PushCounts>>,
}

impl Exporter {
    pub fn new(collector: Collector, settings: &Settings) -> Self {
        let Settings { groups, timeout, label_names, .. } = *settings;
        let pushes = Mutex::new(settings.otlp.is_some().then(PushCounts::default));
        Self { groups, timeout, pages: Pages::default(), collector, label_names, has_polled: false.into(), pushes }
    }

    pub async fn snapshot(&self, groups: Groups, timeout: Duration) -> Snapshot {
        catalogue::snapshot(&self.poll(groups, timeout).await, groups, self.label_names)
    }

    pub async fn page(&self, groups: Groups, timeout: Duration, format: Format) -> Result<String, fmt::Error> {
        let (readings, names) = (self.poll(groups, timeout).await, self.label_names);
        let snapshot = || catalogue::snapshot(&readings, groups, names);
        self.pages.encode(catalogue::outline(&readings, groups, names), snapshot, format)
    }

    async fn poll(&self, groups: Groups, timeout: Duration) -> Readings {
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
