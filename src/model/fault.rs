//! Something that has gone wrong, as a value.

use std::fmt::{self, Display};

use smol_str::ToSmolStr;

use super::{PciAddress, Text};

#[derive(Clone, Debug, PartialEq)]
pub struct Fault {
    /// What is lost or wrong. With `gpu`, it identifies the fault while its cause changes.
    pub subject: Text,
    pub gpu: Option<PciAddress>,
    pub cause: Text,
    pub remedy: Option<&'static str>,
    /// A note costs nothing that the settings ask for.
    pub is_note: bool,
    /// The name of the source, or the part of the exporter, that has it. The log of faults fills it in.
    pub source: &'static str,
}

impl Fault {
    pub fn new(subject: impl Display, cause: impl Display) -> Self {
        Self {
            subject: subject.to_smolstr(),
            gpu: None,
            cause: cause.to_smolstr(),
            remedy: None,
            is_note: false,
            source: "",
        }
    }

    pub fn note(subject: impl Display, cause: impl Display) -> Self {
        Self { is_note: true, ..Self::new(subject, cause) }
    }

    pub fn on(self, gpu: impl Into<Option<PciAddress>>) -> Self {
        Self { gpu: gpu.into(), ..self }
    }

    /// Keeps a source that is already set.
    pub fn of_source(self, source: &'static str) -> Self {
        if self.source.is_empty() { Self { source, ..self } } else { self }
    }

    pub fn remedy(self, remedy: impl Into<Option<&'static str>>) -> Self {
        Self { remedy: remedy.into(), ..self }
    }

    pub fn is_same(&self, other: &Self) -> bool {
        self.subject == other.subject && self.gpu == other.gpu
    }
}

impl Display for Fault {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}: {}", self.subject, self.cause)?;
        self.remedy.iter().try_for_each(|remedy| write!(out, "; {remedy}"))
    }
}
