//! Events and outages as series of their own, which exist only for a few minutes.

use smol_str::ToSmolStr;

use super::{Metric, Samples, Values, metric, workloads};
use crate::model::{Group, JobDetails, Outage, RecentEvents};

const OF_EVENTS: &[&str] = &["device", "pci_address", "serial", "event", "cause", "at", "incident"];
const OF_OUTAGE: &[&str] = &["device", "pci_address", "serial", "check", "blames", "at", "incident"];

#[rustfmt::skip]
pub const METRICS: &[Metric] = &[
    metric("amd_gpu_recent_events", &[Group::Events], OF_EVENTS,
        "How many events of one kind came within a minute of the Unix time in the label at, or within ten minutes for \
         those of programs. It stays for five minutes of scrapes, so its highest value in a range is exact and cheap to find.",
        Values::Node(|poll, out| {
            for each in &poll.recent_events {
                events(out, each).value(each.count as f64);
            }
        })),
    metric("amd_gpu_recent_event_time_seconds", &[Group::Events], OF_EVENTS,
        "The Unix time of the first of those events.",
        Values::Node(|poll, out| {
            for each in &poll.recent_events {
                events(out, each).value(each.unix_seconds as f64);
            }
        })),
    metric("amd_gpu_workload_recent_events", &[Group::Events],
        &["device", "pci_address", "serial", "event", "cause", "at", "incident", "kind", "namespace", "pod", "job_id",
            "job_user", "container_id", "unit", "program"],
        "How many of those events hit each workload.",
        Values::Node(|poll, out| {
            for each in &poll.recent_events {
                for hits in &each.hits {
                    let job = JobDetails { user: hits.user.clone(), ..JobDetails::default() };
                    workloads::labels(events(out, each), None, &hits.owner, &job).value(hits.count as f64);
                }
            }
        })),
    metric("amd_gpu_outage_start_time_seconds", &[Group::Health], OF_OUTAGE,
        "The Unix time since which a GPU has been unfit and has needed a person. It stays for five minutes of scrapes after \
         the repair. A failure of the hardware has the label incident, which all that fails on a node within an hour shares. \
         The label blames is card if the evidence is against this one.",
        Values::Node(|poll, out| {
            for each in &poll.outages {
                outage(out, each).value(each.unix_seconds as f64);
            }
        })),
    metric("amd_gpu_outage_duration_seconds", &[Group::Health], OF_OUTAGE,
        "How long that outage has lasted, with any time for which the node was off.",
        Values::Node(|poll, out| {
            for each in &poll.outages {
                outage(out, each).value(each.seconds);
            }
        })),
];

fn events<'a>(out: &'a mut Samples, events: &RecentEvents) -> &'a mut Samples {
    out.known("device", &events.device.map(|number| number.to_smolstr()))
        .known("pci_address", &events.gpu.map(|address| address.to_smolstr()))
        .known("serial", &events.serial)
        .label("event", events.kind.name())
        .label("cause", <&str>::from(events.cause))
        .label("at", events.unix_seconds.to_smolstr())
        .known("incident", &events.incident.map(|time| time.to_smolstr()))
}

fn outage<'a>(out: &'a mut Samples, outage: &Outage) -> &'a mut Samples {
    out.label("device", outage.device.to_smolstr())
        .label("pci_address", outage.gpu.to_smolstr())
        .known("serial", &outage.serial)
        .label("check", &outage.check)
        .known("blames", &outage.blames_card.then(|| "card".into()))
        .label("at", outage.unix_seconds.to_smolstr())
        .known("incident", &outage.incident.map(|time| time.to_smolstr()))
}
