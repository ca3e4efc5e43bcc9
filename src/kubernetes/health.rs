//! The node's latest verdict. It is taken from scrapes, and the GPUs are read for it only if nobody scrapes or a fault comes.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use tokio::time::sleep;

use crate::{
    config::Settings,
    exporter::Exporter,
    model::{Action, Gpu, Group, Groups, PciAddress, Readings},
    summary::{self, NodeVerdict},
    sync::lock,
};

pub const TICK: Duration = Duration::from_secs(1);
/// A little over the chart's scrape interval.
const LONGEST_AGE: Duration = Duration::from_secs(35);
/// A storm of faults must not become a storm of reads.
const AGE_AFTER_FAULT: Duration = Duration::from_secs(3);

pub struct Health {
    pub verdict: NodeVerdict,
    pub headline: String,
    pub has_warnings: bool,
    /// The node has no AMD GPU, and should have none.
    pub has_no_gpus: bool,
    pub lacks_expected_gpus: bool,
    /// Without those that have no verdict.
    pub gpus: BTreeMap<PciAddress, GpuHealth>,
    judged_at: Instant,
}

pub struct GpuHealth {
    pub number: u16,
    pub fitness: Fitness,
}

#[derive(PartialEq)]
pub enum Fitness {
    Fit,
    Waiting,
    /// With the check and the action.
    NeedsPerson(String),
}

#[derive(Default)]
pub struct LatestHealth(Mutex<Option<Arc<Health>>>);

impl LatestHealth {
    pub fn get(&self) -> Option<Arc<Health>> {
        lock(&self.0).clone()
    }

    pub fn take(&self, readings: &Readings, settings: &Settings) {
        let judgement = summary::judge(readings, settings);
        let of_gpu = |gpu: &Gpu| Some((gpu.address, GpuHealth { number: gpu.number, fitness: fitness(gpu)? }));
        *lock(&self.0) = Some(Arc::new(Health {
            verdict: judgement.verdict,
            headline: judgement.headline,
            has_warnings: judgement.has_warnings,
            has_no_gpus: readings.has_listed_gpus() && readings.gpus.is_empty() && readings.gpus_never_seen() == 0,
            lacks_expected_gpus: readings.gpus_never_seen() > 0,
            gpus: readings.gpus.iter().filter_map(of_gpu).collect(),
            judged_at: Instant::now(),
        }));
    }

    /// Never returns.
    pub async fn keep_fresh(&self, exporter: &Exporter) {
        let mut last_event = 0;
        let mut has_new_fault = false;
        loop {
            sleep(TICK).await;
            for event in exporter.poller.node().events_after(last_event) {
                last_event = event.number;
                has_new_fault |= !event.what.is_minor();
            }
            let longest_age = if has_new_fault { AGE_AFTER_FAULT } else { LONGEST_AGE };
            if self.get().is_none_or(|health| health.judged_at.elapsed() >= longest_age) {
                has_new_fault = false;
                exporter.poll(Groups::of(&[Group::Health]), exporter.timeout).await;
            }
        }
    }
}

fn fitness(gpu: &Gpu) -> Option<Fitness> {
    let verdict = gpu.health.as_ref()?;
    Some(match (verdict.problems.first(), verdict.action) {
        (None, _) => Fitness::Fit,
        (_, Some(Action::Wait)) => Fitness::Waiting,
        (Some(problem), action) => Fitness::NeedsPerson(format!("{}: {}", problem.check, action?.name())),
    })
}
