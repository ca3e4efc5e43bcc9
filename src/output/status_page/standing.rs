//! How well a GPU is, in the few grades that the page shows.

use crate::{model::Action, summary::GpuSummary};

/// The gravest is last.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Standing {
    Fit,
    Warning,
    /// It does not answer, or has no verdict.
    InDoubt,
    Waiting,
    Unfit,
}

impl Standing {
    pub fn of(gpu: &GpuSummary) -> Self {
        let Some(health) = &gpu.health else { return Self::InDoubt };
        if !health.problems.is_empty() {
            if action(gpu) == Some(Action::Wait) { Self::Waiting } else { Self::Unfit }
        } else if !gpu.state.answers() {
            Self::InDoubt
        } else if !health.warnings.is_empty() {
            Self::Warning
        } else {
            Self::Fit
        }
    }

    /// The class that gives it its colour.
    pub fn tone(self) -> &'static str {
        match self {
            Self::Fit => "good",
            Self::Unfit => "bad",
            _ => "warn",
        }
    }
}

pub fn action(gpu: &GpuSummary) -> Option<Action> {
    gpu.health.as_ref()?.action.as_ref()?.parse().ok()
}
