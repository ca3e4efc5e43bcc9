//! Which events and outages are on the page. Like an ended account, each waits until it has been collected.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::ledger::PageClock;
use crate::model::{Cause, Event, EventKind, Hits, JobDetails, Outage, Owner, PciAddress, RecentEvents, Text};

/// Events that are alike share their series for this many seconds, which bounds the series of a storm.
const SHARED_SECONDS: u64 = 60;
const SHARED_SECONDS_OF_MINOR: u64 = 600;
/// What fails on a node within this many seconds of a first failure is one incident, as a hive's GPUs are.
const INCIDENT_SECONDS: u64 = 3600;
const MOST_EVENTS: usize = 128;
const MOST_HITS: usize = 64;
const MOST_OUTAGES: usize = 128;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Recent {
    events: Vec<OnPage<RecentEvents>>,
    open_outages: Vec<Outage>,
    ended_outages: Vec<OnPage<Outage>>,
    last_incident: Option<u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct OnPage<T> {
    item: T,
    /// The page's clock at its last change.
    changed_at: f64,
}

/// What a GPU that needs a person has now.
pub struct Trouble {
    pub device: u16,
    pub serial: Option<Text>,
    pub check: Text,
    pub blames_card: bool,
    pub is_failure: bool,
}

impl Recent {
    /// For an event that has been blamed on its owners.
    pub fn add_event(&mut self, event: &Event, page: PageClock) {
        let what = &event.what;
        let context = event.context.clone().unwrap_or_default();
        let time = event.unix_seconds as u64;
        let shared = if what.is_minor() { SHARED_SECONDS_OF_MINOR } else { SHARED_SECONDS };
        let is_alike = |known: &OnPage<RecentEvents>| {
            let known = &known.item;
            (known.gpu, known.kind, known.cause) == (what.gpu, what.kind, what.cause)
                && time.abs_diff(known.unix_seconds) < shared
        };
        let index = self.events.iter().rposition(is_alike).unwrap_or_else(|| {
            let item = RecentEvents {
                gpu: what.gpu,
                device: context.device,
                serial: context.serial,
                kind: what.kind,
                cause: what.cause,
                unix_seconds: time,
                count: 0,
                hits: Vec::new(),
                incident: (what.kind == EventKind::NodeDown).then(|| self.incident(time)),
            };
            self.events.push(OnPage { item, changed_at: 0.0 });
            self.events.len() - 1
        });
        let events = &mut self.events[index];
        events.changed_at = page.seconds;
        events.item.count += 1;
        add_hits(&mut events.item, &context.owners);
        if self.events.len() > MOST_EVENTS {
            let least_needed = self.events.iter().position(|each| each.item.cause == Cause::Application);
            self.events.remove(least_needed.unwrap_or(0));
        }
    }

    /// A fatal interrupt names no GPU, and only later shows whom it has stopped.
    pub fn add_hits_of_fatal_error(&mut self, owners: &[(Owner, JobDetails)], page: PageClock) {
        if let Some(events) = self.events.iter_mut().rfind(|events| events.item.kind == EventKind::FatalInterrupt) {
            let is_new = |(owner, _): &&(Owner, JobDetails)| events.item.hits.iter().all(|hits| hits.owner != *owner);
            let new: Vec<_> = owners.iter().filter(is_new).cloned().collect();
            add_hits(&mut events.item, &new);
            events.changed_at = page.seconds;
        }
    }

    /// Begins the GPU's outage, or completes its cause. Returns whether that has changed anything.
    pub fn see_trouble(&mut self, gpu: PciAddress, trouble: Trouble, now: f64) -> bool {
        let Trouble { device, serial, check, blames_card, is_failure } = trouble;
        let known = self.open_outages.iter().position(|outage| outage.gpu == gpu);
        let mut outage = match known.map(|index| &self.open_outages[index]) {
            Some(known) if (known.blames_card, known.incident.is_some()) >= (blames_card, is_failure) => return false,
            Some(known) => Outage { check, blames_card, ..known.clone() },
            None => Outage {
                gpu,
                device,
                serial,
                check,
                blames_card,
                incident: None,
                unix_seconds: now as u64,
                seconds: 0.0,
            },
        };
        outage.incident = outage.incident.or_else(|| is_failure.then(|| self.incident(now as u64)));
        self.open_outages.retain(|known| known.gpu != gpu);
        self.open_outages.push(outage);
        true
    }

    /// Brings the outages up to `now`, and ends those that are over. Returns whether any has ended.
    pub fn follow_outages(&mut self, is_over: impl Fn(&Outage) -> bool, page: PageClock, now: f64) -> bool {
        for outage in &mut self.open_outages {
            outage.seconds = outage.seconds.max(now - outage.unix_seconds as f64);
        }
        self.events.retain(|events| !page.has_served(events.changed_at));
        self.ended_outages.retain(|outage| !page.has_served(outage.changed_at));
        let ended: Vec<_> = self.open_outages.extract_if(.., |outage| is_over(outage)).collect();
        let has_any = !ended.is_empty();
        self.ended_outages.extend(ended.into_iter().map(|item| OnPage { item, changed_at: page.seconds }));
        self.ended_outages.drain(..self.ended_outages.len().saturating_sub(MOST_OUTAGES));
        has_any
    }

    pub fn events(&self) -> Vec<RecentEvents> {
        self.events.iter().map(|events| events.item.clone()).collect()
    }

    /// An outage that ended in the second in which the next began has the same series, and is left out.
    pub fn outages(&self) -> Vec<Outage> {
        let all = self.ended_outages.iter().map(|outage| &outage.item).chain(&self.open_outages);
        let distinct: BTreeMap<_, _> = all.map(|outage| ((outage.gpu, outage.unix_seconds), outage)).collect();
        distinct.into_values().cloned().collect()
    }

    fn incident(&mut self, time: u64) -> u64 {
        let begun = self.last_incident.filter(|begun| time.abs_diff(*begun) < INCIDENT_SECONDS);
        *self.last_incident.insert(begun.unwrap_or(time))
    }
}

/// A pod is hit once, however many of its containers are.
fn add_hits(events: &mut RecentEvents, owners: &[(Owner, JobDetails)]) {
    let mut counted = Vec::new();
    for (owner, job) in owners {
        let mut owner = Owner { pid: None, ..owner.clone() };
        if let Some(pod) = &mut owner.pod {
            pod.container = Text::default();
        }
        if counted.contains(&owner) {
            continue;
        }
        counted.push(owner.clone());
        let has_room = events.hits.len() < MOST_HITS;
        match events.hits.iter_mut().find(|hits| hits.owner == owner) {
            Some(hits) => hits.count += 1,
            None if has_room => events.hits.push(Hits { owner, user: job.user.clone(), count: 1 }),
            None => {}
        }
    }
}
