//! What each command does with its settings.

mod capture;
mod check;
mod demo;
mod doctor;
mod events;
mod forget;
mod list;
mod node;
mod push;
mod report;
mod saved_log;
mod serve;

use std::{
    io::{self, Write},
    sync::Arc,
};

use anyhow::Context;
use demo::Demo;

use crate::{
    config::{CounterSettings, Settings},
    exporter::PageWriter,
    model::{CounterReport, Lifetime, Readings, Update},
    output::prometheus::Format,
    poll::Poller,
    source::{
        counters::{ChildProfiler, Profiler},
        list::sources,
    },
    state::{FaultLog, Node, Store},
};

pub use capture::{capture, capture_for_support};
pub use check::{check, conclude};
pub use doctor::doctor;
pub use events::events;
pub use forget::forget;
pub use list::list;
pub use report::report;
pub use saved_log::explain_log;
pub use serve::serve;

pub async fn once(settings: Settings) -> anyhow::Result<()> {
    let readings = poll_once(&settings).await?;
    print(&PageWriter::new(&settings).page(&readings, settings.groups, Format::Text)?)
}

pub fn runtime() -> io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()
}

pub fn print(text: &str) -> anyhow::Result<()> {
    unless_reader_left(io::stdout().write_all(text.as_bytes())).context("cannot write to standard output")
}

/// A reader that has seen enough, such as `head`, is no error.
fn unless_reader_left(written: io::Result<()>) -> io::Result<()> {
    written.or_else(|error| if error.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(error) })
}

async fn poll_once(settings: &Settings) -> anyhow::Result<Readings> {
    let readings = Started::new(settings, Lifetime::OnePoll, Arc::default())?.poll().await;
    let refusal = readings.found.all::<CounterReport>().find_map(|report| report.refusal.clone());
    refusal.map_or(Ok(readings), |refusal| Err(anyhow::Error::msg(refusal)))
}

/// The sources that some settings call for, ready to be polled.
struct Started {
    poller: Poller,
    /// Its files last until it is dropped.
    demo: Option<Demo>,
    store: Option<Store>,
}

impl Started {
    fn new(settings: &Settings, lifetime: Lifetime, faults: Arc<FaultLog>) -> anyhow::Result<Self> {
        let mut settings = settings.clone();
        let demo = settings.demo.map(Demo::new).transpose()?;
        if let Some(demo) = &demo {
            settings.path.rootfs = demo.folder.path().into();
        }
        let profiler = settings.counts().then(|| profiler(&settings, demo.as_ref()));
        let sources = sources(&settings, lifetime, demo.as_ref().map(Demo::before_poll), profiler)?;
        let node = Arc::new(Node::new(settings, lifetime, faults));
        let store = Store::open(&node);
        if demo.is_some() {
            node.apply(Update::Pods(Demo::pods().into()));
        }
        Ok(Self { store, poller: Poller::new(node, sources)?, demo })
    }

    /// With the demo's own root.
    fn settings(&self) -> &Settings {
        &self.poller.node().settings
    }

    async fn poll(&self) -> Readings {
        self.poller.poll(self.settings().groups, self.settings().collect.timeout).await
    }
}

fn profiler(settings: &Settings, demo: Option<&Demo>) -> Box<dyn Profiler> {
    let CounterSettings { library, timeout, window, .. } = settings.counters.clone();
    demo.map_or_else(|| Box::new(ChildProfiler::new(library, timeout, window)) as _, Demo::profiler)
}
