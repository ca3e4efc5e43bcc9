//! What `check` prints: whether the node's GPUs are fit for work, and if not, which, why and what to do.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::summary::{GpuState, NodeSummary};
use crate::model::{Action, Check, PciAddress, Symptom, Text, Verdict};

/// node-problem-detector keeps this many bytes.
const LONGEST_HEADLINE: usize = 80;

#[derive(Clone, Copy, PartialEq, strum::EnumString)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum CheckFormat {
    Text,
    Nagios,
    Json,
}

/// The gravest is last.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Fit,
    Warning,
    Unknown,
    Unfit,
}

/// A server sends this to `check`.
#[derive(Default, Serialize, Deserialize)]
pub struct NodeCheck {
    gpus: Vec<GpuCheck>,
    gpus_never_seen: usize,
    /// Why there is nothing to judge.
    obstacle: Option<Text>,
}

#[derive(Serialize, Deserialize)]
struct GpuCheck {
    device: u16,
    pci_address: PciAddress,
    serial: Option<Text>,
    answers: bool,
    health: Option<Verdict>,
}

impl Outcome {
    /// To node-problem-detector, Nagios's warning would be a problem, and its critical state unknown.
    pub fn exit_code(self, format: CheckFormat) -> u8 {
        let (usual, of_nagios) = match self {
            Self::Fit => (0, 0),
            Self::Warning => (0, 1),
            Self::Unfit => (1, 2),
            Self::Unknown => (2, 3),
        };
        if format == CheckFormat::Nagios { of_nagios } else { usual }
    }
}

impl NodeCheck {
    pub fn new(node: NodeSummary) -> Self {
        let gpus = node.gpus.into_iter().map(|gpu| GpuCheck {
            device: gpu.number,
            pci_address: gpu.address,
            serial: gpu.serial,
            answers: matches!(gpu.state, GpuState::Up | GpuState::Asleep),
            health: gpu.health,
        });
        Self { gpus: gpus.collect(), gpus_never_seen: node.gpus_never_seen, obstacle: node.why_no_gpus }
    }

    pub fn cannot_tell(why: impl Into<Text>) -> Self {
        Self { obstacle: Some(why.into()), ..Self::default() }
    }

    pub fn outcome(&self) -> Outcome {
        self.headline().0
    }

    pub fn print(&self, format: CheckFormat) -> String {
        let (outcome, headline) = self.headline();
        let word = match (format, outcome) {
            (CheckFormat::Json, _) => {
                let Self { gpus, gpus_never_seen, .. } = self;
                let all =
                    json!({"outcome": outcome, "summary": headline, "gpus": gpus, "gpus_never_seen": gpus_never_seen});
                return format!("{all}\n");
            }
            (_, Outcome::Fit) => "OK",
            (_, Outcome::Warning) => "WARNING",
            (_, Outcome::Unknown) => "UNKNOWN",
            (CheckFormat::Nagios, Outcome::Unfit) => "CRITICAL",
            (CheckFormat::Text, Outcome::Unfit) => "UNFIT",
        };
        // To Nagios, what follows a bar is performance data.
        let plain = |line: String| line.replace(|c: char| c.is_control() || c == '|', " ") + "\n";
        let whole = format!("{word}: {headline}");
        let first = whole[..whole.floor_char_boundary(LONGEST_HEADLINE)].to_owned();
        [first]
            .into_iter()
            .chain((whole.len() > LONGEST_HEADLINE).then_some(headline))
            .chain(self.gpus.iter().flat_map(GpuCheck::details))
            .map(plain)
            .collect()
    }

    fn headline(&self) -> (Outcome, String) {
        let Some(worst) = self.gpus.iter().min_by_key(|gpu| Reverse((gpu.outcome(), gpu.action(), gpu.is_to_blame())))
        else {
            return self.shortfall().unwrap_or((Outcome::Unknown, self.obstacle.as_deref().unwrap_or("no GPU").into()));
        };
        let (outcome, name) = (worst.outcome(), worst.name());
        let others = match self.gpus.iter().filter(|gpu| gpu.outcome() == outcome).count() - 1 {
            0 => String::new(),
            count => format!(" (and {count} more)"),
        };
        let line = match (worst.health.iter().flat_map(Verdict::symptoms).next(), worst.action()) {
            (Some(symptom), Some(action)) => format!("{name} {}: {}{others}", symptom.check, action.name()),
            _ if outcome == Outcome::Fit => format!("{0} of {0} GPUs are fit for work", self.gpus.len()),
            _ => format!("{name} does not answer: watch{others}"),
        };
        self.shortfall().filter(|_| outcome < Outcome::Unfit).unwrap_or((outcome, line))
    }

    fn shortfall(&self) -> Option<(Outcome, String)> {
        let (missing, expected) = (self.gpus_never_seen, self.gpus_never_seen + self.gpus.len());
        (missing > 0).then(|| (Outcome::Unfit, format!("{missing} of {expected} expected GPUs missing: reboot")))
    }
}

impl GpuCheck {
    fn name(&self) -> String {
        format!("GPU {} ({})", self.device, self.pci_address)
    }

    fn action(&self) -> Option<Action> {
        self.health.as_ref()?.action
    }

    fn is_to_blame(&self) -> bool {
        self.health
            .iter()
            .flat_map(Verdict::symptoms)
            .filter_map(|each| Check::named(&each.check))
            .any(Check::blames_gpu)
    }

    fn outcome(&self) -> Outcome {
        match &self.health {
            None => Outcome::Unknown,
            Some(verdict) if !verdict.is_fit() => Outcome::Unfit,
            Some(verdict) if !verdict.warnings.is_empty() || !self.answers => Outcome::Warning,
            Some(_) => Outcome::Fit,
        }
    }

    fn details(&self) -> impl Iterator<Item = String> {
        let serial = self.serial.as_ref().map(|serial| format!(", serial {serial}")).unwrap_or_default();
        self.health.iter().flat_map(Verdict::symptoms).map(move |Symptom { check, seen }| {
            let remedy = Check::named(check).map(|row| format!("; {}", row.remedy)).unwrap_or_default();
            format!("{}{serial}: {check}: {seen}{remedy}", self.name())
        })
    }
}
