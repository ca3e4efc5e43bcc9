//! The recent events. One happening is one event, however many sources saw it and however often.

use std::{collections::VecDeque, sync::Arc};

use serde::{Deserialize, Serialize};

use crate::model::{Cause, ErrorSeverity, Event, EventContext, EventKind, Happening, Sighting, Witness};

const MOST_EVENTS: usize = 500;
/// Two witnesses see one happening at most this many seconds apart.
const BETWEEN_WITNESSES: f64 = 60.0;
const LONGEST_RESET: f64 = 300.0;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct History {
    /// The oldest first.
    pub events: Arc<VecDeque<Event>>,
    pub last_number: u64,
}

impl History {
    /// Returns whether the happening is new. `unix_at_boot` turns the sighting's time into a date.
    pub fn record(&mut self, sighting: Sighting, unix_at_boot: f64) -> bool {
        let events = Arc::make_mut(&mut self.events);
        if let Some(known) = events.iter_mut().rfind(|event| is_same(event, &sighting)) {
            merge(known, sighting);
            return false;
        }
        if events.len() >= MOST_EVENTS {
            events.remove(least_needed(events));
        }
        let Sighting { what, witness, when, stamp } = sighting;
        self.last_number += 1;
        let number = self.last_number;
        let unix_seconds = unix_at_boot + when.latest;
        let witnesses = vec![witness];
        events.push_back(Event {
            number,
            what,
            unix_seconds,
            stamp,
            when: Some(when),
            witnesses,
            repeats: 0,
            context: None,
        });
        true
    }

    /// For an event whose owners are known already, and that no other witness can have seen.
    pub fn record_blamed(&mut self, sighting: Sighting, unix_at_boot: f64, context: EventContext) -> Event {
        self.record(sighting, unix_at_boot);
        let events = Arc::make_mut(&mut self.events);
        let last = events.len() - 1;
        events[last].context = Some(context);
        events[last].clone()
    }

    /// For a reader that prints events as it goes: the oldest, once the history is full.
    pub fn take_if_full(&mut self) -> Option<Event> {
        let is_full = self.events.len() >= MOST_EVENTS;
        Arc::make_mut(&mut self.events).pop_front_if(|_| is_full)
    }

    pub fn rebooted(&mut self) {
        for event in Arc::make_mut(&mut self.events) {
            event.when = None;
        }
    }
}

/// A program that faults in a loop must not push the hardware's record out.
fn least_needed(events: &VecDeque<Event>) -> usize {
    let minor_of_older_half = events.iter().take(MOST_EVENTS / 2).position(|event| event.what.is_minor());
    let other_than_hardware =
        || events.iter().position(|event| event.what.is_minor() || event.what.cause != Cause::Hardware);
    minor_of_older_half.or_else(other_than_hardware).unwrap_or(0)
}

fn is_same(event: &Event, Sighting { what, witness, when, .. }: &Sighting) -> bool {
    use EventKind::*;
    let known = &event.what;
    let is_corrected = |what: &Happening| what.severity == Some(ErrorSeverity::Corrected);
    // A crash dump or a uevent does not say what kind of hang it was.
    let is_its_hang =
        what.kind == Hang && matches!(known.kind, RingTimeout | QueueReset | PreemptionFailed | GpuReset | ResetFailed);
    let Some(then) = event.when.filter(|_| known.kind == what.kind || is_its_hang) else { return false };
    if what.kind == PcieError
        && what.severity.and(known.severity).is_some()
        && is_corrected(what) != is_corrected(known)
    {
        return false;
    }
    if !event.witnesses.contains(witness) {
        let is_its_end = matches!(witness, Witness::LoggedSuccess | Witness::LoggedFailure)
            && event.witnesses.contains(&Witness::Log);
        return (known.gpu == what.gpu || known.gpu.and(what.gpu).is_none())
            && then.distance_to(*when) <= if is_its_end { LONGEST_RESET } else { BETWEEN_WITNESSES };
    }
    // A count that rises again tells of another error, unless all of a hive's GPUs show that count, or errors are routine.
    let counts = matches!(witness, Witness::Reading | Witness::Cper | Witness::RootPort);
    let may_repeat = !counts || what.gpu.is_none() || is_corrected(what);
    let pids = [known, what].map(|each| each.process.as_ref().map(|process| process.pid));
    may_repeat
        && (known.gpu == what.gpu || counts && what.gpu.is_none())
        && (pids[0] == pids[1] || pids.contains(&None))
        && (when.latest - then.latest).abs() < what.kind.row().repeats_within
}

fn merge(event: &mut Event, Sighting { what, witness, when, .. }: Sighting) {
    // The other GPUs of a hive are about to show the same count.
    let goes_on = event.witnesses.contains(&witness) || witness == Witness::Reading && what.gpu.is_none();
    if goes_on && let Some(then) = &mut event.when {
        then.latest = when.latest;
    }
    if event.witnesses.contains(&witness) {
        event.repeats += 1;
    } else {
        event.witnesses.push(witness);
    }
    let known = &mut event.what;
    known.gpu = known.gpu.or(what.gpu);
    known.afid = known.afid.or(what.afid);
    known.severity = known.severity.or(what.severity);
    known.process = known.process.take().or(what.process);
    if known.cause == Cause::Unknown && known.kind == EventKind::GpuReset {
        known.cause = what.cause;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{PciAddress, Span};

    #[test]
    fn each_reset_is_one_event_whoever_sees_it_in_whatever_order() {
        let mut random = fastrand::Rng::with_seed(3);
        let mut history = History::default();
        let mut now = 0.0;
        for count in 1..=2000 {
            let gpu = Some(PciAddress::new(0, random.u16(..2)));
            let before = now;
            now += f64::from(random.u16(400..900));
            let mut witnesses = [Witness::Log, Witness::LoggedSuccess, Witness::Reading];
            random.shuffle(&mut witnesses);
            for &witness in &witnesses[..random.usize(1..=3)] {
                let earliest = if witness == Witness::Reading { (now - 15.0).max(before) } else { now };
                let when = Span { earliest, latest: earliest.max(now + random.f64() * 15.0) };
                history.record(Sighting::new(EventKind::GpuReset, gpu, witness, when, ""), 0.0);
            }
            assert!(history.last_number == count && history.events.len() <= MOST_EVENTS, "reset {count}");
        }
    }

    #[test]
    fn a_storm_pushes_out_the_hardwares_faults_last() {
        let mut history = History::default();
        let kinds = [(EventKind::DeviceLost, 400), (EventKind::GpuReset, 300), (EventKind::PageFault, 300)];
        for (index, kind) in kinds.into_iter().flat_map(|(kind, count)| [kind].repeat(count)).enumerate() {
            let mut sighting = Sighting::new(kind, None, Witness::Log, Span::at(1e5 * index as f64), "");
            sighting.what.cause = if index < 400 { Cause::Hardware } else { sighting.what.cause };
            history.record(sighting, 0.0);
        }
        assert_eq!(history.events.iter().filter(|event| event.what.cause == Cause::Hardware).count(), 400);
    }

    #[test]
    fn a_count_that_all_of_a_hive_shows_a_scrape_later_is_the_logged_event() {
        for (kind, gpu) in [(EventKind::FatalInterrupt, None), (EventKind::PoisonConsumed, Some(PciAddress::new(0, 2)))]
        {
            let mut history = History::default();
            history.record(Sighting::new(kind, gpu, Witness::Log, Span::at(100.0), ""), 0.0);
            for _ in 0..8 {
                history.record(
                    Sighting::new(kind, None, Witness::Reading, Span { earliest: 98.0, latest: 128.0 }, ""),
                    0.0,
                );
            }
            assert_eq!(history.last_number, 1);
        }
    }
}
