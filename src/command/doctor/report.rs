//! The doctor's findings, as lines to print.

use std::fmt::{Display, Write};

use crate::model::Fault;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    Ok,
    /// Costs nothing that the settings ask for.
    Note,
    Problem,
}

#[derive(Default)]
pub struct Report {
    /// Those not yet printed.
    pub lines: String,
    /// The topic of each problem.
    pub problems: Vec<&'static str>,
    /// A GPU's fault shows in each trial, and belongs to the first.
    seen: Vec<Fault>,
}

impl Report {
    pub fn add(&mut self, verdict: Verdict, topic: &'static str, text: impl Display) {
        self.problems.extend((verdict == Verdict::Problem).then_some(topic));
        let word = match verdict {
            Verdict::Ok => "ok",
            Verdict::Note => "note",
            Verdict::Problem => "PROBLEM",
        };
        self.add_line(word, topic, text);
    }

    pub fn advise(&mut self, topic: &str, advice: &str) {
        self.add_line("to do", topic, advice);
    }

    /// Adds those that are new, and returns how many that were. Faults in a row that share a remedy get it once.
    pub fn add_faults(&mut self, topic: &'static str, faults: &[Fault]) -> usize {
        let new: Vec<_> = faults.iter().filter(|fault| self.is_new(fault)).collect();
        for alike in new.chunk_by(|one, next| one.remedy == next.remedy) {
            for Fault { subject, gpu, cause, is_note, .. } in alike {
                let verdict = if *is_note { Verdict::Note } else { Verdict::Problem };
                let place = gpu.map(|address| format!(" ({address})")).unwrap_or_default();
                self.add(verdict, topic, format!("{subject}{place}: {cause}"));
            }
            if let Some(remedy) = &alike[0].remedy {
                self.advise(topic, remedy);
            }
        }
        self.pass_over(faults);
        new.len()
    }

    pub fn is_new(&self, fault: &Fault) -> bool {
        !self.seen.iter().any(|seen| seen.is_same(fault))
    }

    /// For faults that have been explained in other words.
    pub fn pass_over(&mut self, faults: &[Fault]) {
        self.seen.extend_from_slice(faults);
    }

    fn add_line(&mut self, word: &str, topic: &str, text: impl Display) {
        let _ = writeln!(self.lines, "{word:9}{topic:13}{}", text.to_string().replace(char::is_control, " "));
    }
}
