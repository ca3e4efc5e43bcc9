//! The ways in which a GPU can be unhealthy.

use strum::{IntoStaticStr, VariantArray};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum Check {
    EccUncorrectable,
    PendingPages,
    RetiredPages,
    PcieWidth,
    XgmiLink,
    Temperature,
    Unresponsive,
    Vanished,
}

impl Check {
    pub fn name(self) -> &'static str {
        self.into()
    }
}

/// A check that fails, and what was seen, for people.
pub type Problem = (Check, String);
