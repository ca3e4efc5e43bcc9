//! What each command does with its settings.

mod capture;
mod demo;
mod doctor;
mod list;
mod push;
mod serve;

use std::io::{self, Write};

use anyhow::Context;
pub use capture::capture;
use demo::Demo;
pub use doctor::doctor;
pub use list::list;
pub use serve::serve;

use crate::{
    collect::{Collector, Lifetime},
    config::{CounterSettings, Settings},
    exporter::PageWriter,
    model::Readings,
    output::prometheus::Format,
    source::counters::{ChildProfiler, Profiler},
};

pub async fn once(mut settings: Settings) -> anyhow::Result<()> {
    let readings = poll_once(&mut settings).await?;
    print(&PageWriter::new(&settings).page(&readings, settings.groups, Format::Text)?)
}

/// A reader that has seen enough, such as `head`, is no error.
pub fn print(text: &str) -> anyhow::Result<()> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write to standard output"),
    }
}

async fn poll_once(settings: &mut Settings) -> anyhow::Result<Readings> {
    let Started { collector, demo: _demo } = start(settings, Lifetime::OnePoll)?;
    let mut readings = collector.collect(settings.groups, settings.collect.timeout).await;
    if let Some(counters) = &collector.counters {
        counters.finish().map_err(anyhow::Error::msg)?;
        counters.add_to(&mut readings);
    }
    Ok(readings)
}

struct Started {
    collector: Collector,
    /// Must outlive the collector's use.
    demo: Option<Demo>,
}

fn start(settings: &mut Settings, lifetime: Lifetime) -> anyhow::Result<Started> {
    let demo = settings.demo.map(Demo::new).transpose()?;
    if let Some(demo) = &demo {
        settings.path.rootfs = demo.folder.path().into();
    }
    let profiler = settings.counts().then(|| profiler(settings, demo.as_ref()));
    let collector = Collector::new(settings, lifetime, demo.as_ref().map(Demo::before_poll), profiler)?;
    Ok(Started { collector, demo })
}

fn profiler(settings: &Settings, demo: Option<&Demo>) -> Box<dyn Profiler> {
    let CounterSettings { library, timeout, window, .. } = settings.counters.clone();
    demo.map_or_else(|| Box::new(ChildProfiler::new(library, timeout, window)) as _, Demo::profiler)
}
