//! Every source, one line each.

use super::{
    Source,
    counters::{CounterSource, Profiler},
    cpu::CpuSource,
    epyc::{EpycSource, Powercap},
    events::EventWatcher,
    gpu::{BeforePoll, GpuList},
    resets::LoggedResets,
    sysfs::LatestScan,
    workload::{Kubelet, Processes, Prolog},
};
use crate::{config::Settings, model::Lifetime};

/// `profiler` is absent while hardware counters are off.
pub fn sources(
    settings: &Settings,
    lifetime: Lifetime,
    before_poll: Option<BeforePoll>,
    profiler: Option<Box<dyn Profiler>>,
) -> anyhow::Result<Vec<Box<dyn Source>>> {
    let (root, scan, resets) = (&settings.path.rootfs, LatestScan::default(), LoggedResets::default());
    // It must come before any source that starts a thread.
    let events = EventWatcher::new(settings, &scan, &resets, lifetime);
    let sources = [
        Some(boxed(GpuList::new(settings, &scan, &resets, before_poll)?)),
        Processes::new(settings, &scan, lifetime).map(boxed),
        Some(boxed(Prolog::new(root))),
        Kubelet::new(settings).map(boxed),
        Some(boxed(CpuSource::new(root))),
        Some(boxed(EpycSource::new(root))),
        Some(boxed(Powercap::new(root))),
        events.map(boxed),
        profiler.map(|profiler| boxed(CounterSource::new(settings, lifetime, profiler))),
    ];
    Ok(sources.into_iter().flatten().collect())
}

fn boxed(source: impl Source + 'static) -> Box<dyn Source> {
    Box::new(source)
}
