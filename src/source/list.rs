//! Every source, one line each.

use super::{
    Source,
    counters::{CounterSource, Profiler},
    cpu::CpuSource,
    epyc::{EpycSource, Powercap},
    events::EventWatcher,
    gpu::{BeforePoll, GpuList},
    host_settings::HostSettingsSource,
    logged_faults::LoggedFaults,
    rdma::RdmaCards,
    sysfs::LatestScan,
    workload::{Kubelet, OwnerWatcher, Processes, Prolog},
};
use crate::{
    config::Settings,
    model::{Group, Lifetime},
};

/// `profiler` is absent while hardware counters are off.
pub fn sources(
    settings: &Settings,
    lifetime: Lifetime,
    before_poll: Option<BeforePoll>,
    profiler: Option<Box<dyn Profiler>>,
) -> anyhow::Result<Vec<Box<dyn Source>>> {
    let root = &settings.path.rootfs;
    let scan = LatestScan::default();
    let logged_faults = LoggedFaults::default();
    // It must come before any source that starts a thread.
    let events = EventWatcher::new(settings, &scan, &logged_faults, lifetime);
    let watches_owners = lifetime == Lifetime::Server && settings.groups.has(Group::Workload);
    let sources = [
        Some(boxed(GpuList::new(settings, lifetime, &scan, &logged_faults, before_poll)?)),
        Processes::new(settings, &scan, lifetime).map(boxed),
        Some(boxed(Prolog::new(settings))),
        Kubelet::new(settings).map(boxed),
        watches_owners.then(|| boxed(OwnerWatcher::of_files(settings))),
        OwnerWatcher::of_kubelet(settings).filter(|_| watches_owners).map(boxed),
        Some(boxed(CpuSource::new(root))),
        Some(boxed(HostSettingsSource::new(root.clone()))),
        Some(boxed(EpycSource::new(root))),
        Some(boxed(Powercap::new(root))),
        Some(boxed(RdmaCards::new(settings, &scan))),
        events.map(boxed),
        profiler.map(|profiler| boxed(CounterSource::new(settings, lifetime, profiler))),
    ];
    Ok(sources.into_iter().flatten().collect())
}

fn boxed(source: impl Source + 'static) -> Box<dyn Source> {
    Box::new(source)
}
