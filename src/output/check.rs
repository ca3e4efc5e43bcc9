//! What `check` prints: whether the node's GPUs are fit for work, and if not, which, why and what to do.

use serde::Serialize;
use serde_json::json;

use crate::{
    config::CheckFormat,
    model::Action,
    summary::{GpuSummary, NodeSummary, NodeVerdict, SymptomSummary, Topic, Unseen},
};

/// node-problem-detector keeps this many bytes.
const LONGEST_FIRST_LINE: usize = 80;
/// What a verdict rests on.
const TOPICS: &[Topic] = &[
    Topic::Health,
    Topic::Gpus,
    Topic::LeftOut,
    Topic::History,
    Topic::Saving,
    Topic::Gpu,
    Topic::KernelLog,
    Topic::NetworkCard,
];

pub enum NodeCheck {
    Judged {
        node: Box<NodeSummary>,
        /// Set if the command itself has judged, and no server.
        why_alone: Option<String>,
        /// The flags that were given and that the server's own settings have overruled.
        unused_flags: Vec<&'static str>,
    },
    /// With the reason.
    CannotTell(String),
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
enum Outcome {
    Fit,
    Warning,
    Unknown,
    Unfit,
}

impl NodeCheck {
    pub fn exit_code(&self, format: CheckFormat) -> u8 {
        match (format, self.outcome()) {
            (_, Outcome::Fit) => 0,
            (CheckFormat::Nagios, Outcome::Warning) => 1,
            (CheckFormat::Nagios, Outcome::Unfit) if self.needs_nobody() => 1,
            (CheckFormat::Nagios, Outcome::Unfit) => 2,
            (CheckFormat::Nagios, Outcome::Unknown) => 3,
            // To node-problem-detector, Nagios's warning would be a problem, and its critical state unknown.
            (_, Outcome::Warning) => 0,
            (_, Outcome::Unfit) => 1,
            (_, Outcome::Unknown) => 2,
        }
    }

    pub fn print(&self, format: CheckFormat) -> String {
        let word = match (format, self.outcome()) {
            (CheckFormat::Json, _) => return self.json(),
            (_, Outcome::Fit) => "OK",
            (_, Outcome::Warning) => "WARNING",
            (_, Outcome::Unknown) => "UNKNOWN",
            (CheckFormat::Nagios, Outcome::Unfit) if self.needs_nobody() => "WARNING",
            (CheckFormat::Nagios, Outcome::Unfit) => "CRITICAL",
            (CheckFormat::Text, Outcome::Unfit) => "UNFIT",
        };
        let first = format!("{word}: {}", self.headline());
        let mut lines = if first.len() > LONGEST_FIRST_LINE {
            let start = &first[..first.floor_char_boundary(LONGEST_FIRST_LINE - "...".len())];
            vec![format!("{start}..."), self.headline().into()]
        } else {
            vec![first]
        };
        lines.extend(self.gpus().iter().flat_map(symptoms));
        if let Some(why) = self.why_alone() {
            lines.push(format!("Judged alone, since {why}."));
        }
        if !self.unused_flags().is_empty() {
            let flags = self.unused_flags().join(", --");
            lines.push(format!("The running exporter has judged by its own settings, and not by this --{flags}."));
        }
        if self.node().is_some_and(|node| node.simulated) {
            lines.push("These GPUs are simulated.".into());
        }
        lines.extend(self.unseen().iter().map(|unseen| format!("Not seen: {unseen}")));
        // To Nagios, what follows a bar is performance data.
        lines.iter().map(|line| line.replace(|c: char| c.is_control() || c == '|', " ") + "\n").collect()
    }

    fn json(&self) -> String {
        let gpu = |gpu: &GpuSummary| {
            json!({
                "device": gpu.device,
                "pci_address": gpu.pci_address,
                "serial": gpu.serial,
                "answers": gpu.state.answers(),
                "health": gpu.health,
            })
        };
        let all = json!({
            "outcome": self.outcome(),
            "summary": self.headline(),
            "gpus": self.gpus().iter().map(gpu).collect::<Vec<_>>(),
            "gpus_never_seen": self.node().map_or(0, |node| node.gpus_never_seen),
            "judged_alone": self.why_alone().is_some(),
            "unused_flags": self.unused_flags(),
            "unseen": self.unseen(),
        });
        format!("{all}\n")
    }

    fn outcome(&self) -> Outcome {
        let Some(node) = self.node() else { return Outcome::Unknown };
        match node.verdict {
            NodeVerdict::Fit if node.has_warnings => Outcome::Warning,
            NodeVerdict::Fit => Outcome::Fit,
            NodeVerdict::Unfit => Outcome::Unfit,
            NodeVerdict::Unknown => Outcome::Unknown,
        }
    }

    /// For a node that is unfit: whether waiting is all that its problems call for.
    fn needs_nobody(&self) -> bool {
        let mut unfit = self.gpus().iter().flat_map(|gpu| &gpu.health).filter(|health| !health.problems.is_empty());
        let lacks_gpus = self.node().is_some_and(|node| node.gpus_never_seen > 0);
        !lacks_gpus && unfit.all(|health| health.action.as_deref() == Some(Action::Wait.name()))
    }

    fn headline(&self) -> &str {
        match self {
            Self::Judged { node, .. } => &node.headline,
            Self::CannotTell(why) => why,
        }
    }

    fn node(&self) -> Option<&NodeSummary> {
        if let Self::Judged { node, .. } = self { Some(node) } else { None }
    }

    fn why_alone(&self) -> Option<&str> {
        if let Self::Judged { why_alone, .. } = self { why_alone.as_deref() } else { None }
    }

    fn unused_flags(&self) -> &[&'static str] {
        if let Self::Judged { unused_flags, .. } = self { unused_flags } else { &[] }
    }

    fn gpus(&self) -> &[GpuSummary] {
        self.node().map_or(&[], |node| &node.gpus)
    }

    fn unseen(&self) -> Vec<&Unseen> {
        self.node().into_iter().flat_map(|node| node.unseen_of(TOPICS)).collect()
    }
}

fn symptoms(gpu: &GpuSummary) -> impl Iterator<Item = String> {
    let serial = gpu.serial.as_ref().map(|serial| format!(", serial {serial}")).unwrap_or_default();
    let name = format!("GPU {} ({}){serial}", gpu.device, gpu.pci_address);
    let all = gpu.health.iter().flat_map(|health| health.problems.iter().chain(&health.warnings));
    all.map(move |SymptomSummary { check, seen, remedy }| format!("{name}: {check}: {seen}; {remedy}"))
}
