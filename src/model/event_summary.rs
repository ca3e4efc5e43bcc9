//! An event as people and programs see it: in the log, in OTLP, in the node API and in `events`.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Event, EventKind, PciAddress, Text};

/// Its keys are a stable format. A fact that is unknown has no key.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct EventSummary {
    /// In UTC or, for a saved log, as that has it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time: Option<Text>,
    /// Only for a saved log that names its hosts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<Text>,
    #[serde(flatten)]
    pub facts: EventFacts,
    pub repeats: u64,
    pub detail: Text,
}

/// These are also the attributes of an OTLP log record. Kinds are text, since a later release may know more of them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct EventFacts {
    pub kind: Text,
    pub cause: Text,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pci_address: Option<PciAddress>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub device: Option<u16>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub serial: Option<Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub program: Option<Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pid: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub severity: Option<Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub afid: Option<u8>,
    /// The names of all that it hit. The keys below are set only if that was one owner.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owners: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod: Option<Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job_id: Option<Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job_user: Option<Text>,
}

impl EventSummary {
    pub fn of_node(event: &Event) -> Self {
        let time = humantime::format_rfc3339_seconds(event.system_time());
        Self { time: Some(time.to_string().into()), ..Self::of_saved_log(event, None) }
    }

    pub fn of_saved_log(event: &Event, host: Option<Text>) -> Self {
        let facts = EventFacts::new(event);
        Self { time: event.stamp.clone(), host, facts, repeats: event.repeats, detail: event.what.detail.clone() }
    }

    /// `None` for a kind that only a later release knows.
    pub fn kind(&self) -> Option<EventKind> {
        EventKind::named(&self.facts.kind)
    }
}

impl EventFacts {
    fn new(Event { what, context, .. }: &Event) -> Self {
        let mut facts = Self {
            kind: what.kind.name().into(),
            cause: <&str>::from(what.cause).into(),
            pci_address: what.gpu,
            program: what.process.as_ref().map(|process| process.program.clone()),
            pid: what.process.as_ref().map(|process| process.pid),
            severity: what.severity.map(|severity| <&str>::from(severity).into()),
            afid: what.afid,
            ..Self::default()
        };
        let Some(context) = context else { return facts };
        facts.device = context.device;
        facts.serial = context.serial.clone();
        if !context.owners.is_empty() {
            let names: Vec<_> = context.owners.iter().map(|(owner, job)| owner.name(job)).collect();
            facts.owners = Some(names.join(", "));
        }
        if let [(owner, job)] = &context.owners[..] {
            facts.namespace = owner.pod.as_ref().map(|pod| pod.namespace.clone());
            facts.pod = owner.pod.as_ref().map(|pod| pod.name.clone());
            facts.job_id = owner.job_id.clone();
            facts.job_user = job.user.clone();
        }
        facts
    }
}

/// One line for people, without the time.
impl fmt::Display for EventSummary {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let facts = &self.facts;
        out.write_str(&facts.kind)?;
        match (facts.pci_address, facts.device) {
            (Some(address), Some(number)) => write!(out, " on GPU {number} ({address})")?,
            (Some(address), None) => write!(out, " on {address}")?,
            (None, _) => {}
        }
        write!(out, ", cause: {}", facts.cause)?;
        if let (Some(program), Some(pid)) = (&facts.program, facts.pid) {
            write!(out, ", in {program} (pid {pid})")?;
        }
        if let Some(owners) = &facts.owners {
            write!(out, ", {owners}")?;
        }
        if let Some(afid) = facts.afid {
            write!(out, ", AFID {afid}")?;
        }
        write!(out, ": {}", self.detail)
    }
}
