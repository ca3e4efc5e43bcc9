//! The doctor's findings. Sources explain their faults in the log, so that is where most come from.

use std::collections::HashSet;

use tracing::Level;

use crate::logging::{Recorded, Recording};

/// Every trial says these again.
const ROUTINE: [&str; 2] = ["found GPUs", "no GPU metrics"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    Ok,
    /// Costs nothing that the settings ask for.
    Note,
    Problem,
}

struct Finding {
    verdict: Verdict,
    subject: &'static str,
    text: String,
    advice: Option<&'static str>,
}

pub struct Report {
    findings: Vec<Finding>,
    printed: usize,
    log: Recording,
    /// A GPU's fault is logged in each trial, and belongs to the first.
    seen: HashSet<String>,
}

impl Report {
    pub fn new(log: Recording) -> Self {
        Self { findings: Vec::new(), printed: 0, log, seen: HashSet::new() }
    }

    pub fn add(&mut self, verdict: Verdict, subject: &'static str, text: impl ToString) {
        let text = text.to_string().replace(char::is_control, " ");
        self.findings.push(Finding { verdict, subject, text, advice: None });
    }

    /// Adds what is new in the log, and tells how much that was.
    pub fn add_logged(&mut self, subject: &'static str) -> usize {
        let (before, events) = (self.findings.len(), std::mem::take(&mut *self.log.events()));
        for Recorded { level, text } in events {
            if !ROUTINE.iter().any(|start| text.starts_with(start)) && self.seen.insert(text.clone()) {
                self.add(if level <= Level::WARN { Verdict::Problem } else { Verdict::Note }, subject, text);
            }
        }
        self.findings.len() - before
    }

    pub fn has_new_warning(&self) -> bool {
        self.log.events().iter().any(|event| event.level <= Level::WARN && !self.seen.contains(&event.text))
    }

    pub fn forget_logged(&mut self) {
        self.seen.extend(self.log.events().drain(..).map(|event| event.text));
    }

    /// Is shown only if the latest subject has a problem.
    pub fn advise(&mut self, advice: &'static str) {
        let applies = self.findings.last().is_some_and(|last| self.has_problem(last.subject));
        if let Some(last) = self.findings.last_mut().filter(|_| applies) {
            last.advice = Some(advice);
        }
    }

    pub fn has_problem(&self, subject: &str) -> bool {
        self.findings.iter().any(|finding| finding.subject == subject && finding.verdict == Verdict::Problem)
    }

    pub fn problems(&self) -> usize {
        self.findings.iter().filter(|finding| finding.verdict == Verdict::Problem).count()
    }

    /// The findings since the last call.
    pub fn news(&mut self) -> String {
        let lines = |Finding { verdict, subject, text, advice }: &Finding| {
            let verdict = match verdict {
                Verdict::Ok => "ok",
                Verdict::Note => "note",
                Verdict::Problem => "PROBLEM",
            };
            let advice = advice.map(|advice| format!("{:9}{subject:13}{advice}\n", "to do")).unwrap_or_default();
            format!("{verdict:9}{subject:13}{text}\n{advice}")
        };
        self.findings[std::mem::replace(&mut self.printed, self.findings.len())..].iter().map(lines).collect()
    }
}
