//! Where a GPU is in its life. The checks judge within that.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Phase {
    /// The driver is not loaded yet, or has yet to finish with this GPU.
    Starting,
    #[default]
    Running,
    Resetting,
    /// The driver has let go of it in good order.
    Unloaded,
    /// It has left the bus, or lacks its driver for no ordinary reason.
    Gone,
}

/// A reset that the kernel log has told of. Times are seconds since boot.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reset {
    pub began: f64,
    pub ended: Option<f64>,
    /// A person or a script has asked for it.
    pub is_deliberate: bool,
}

impl Phase {
    /// Whether it ends by itself on a sound node.
    pub fn is_passing(self) -> bool {
        matches!(self, Self::Starting | Self::Resetting | Self::Unloaded)
    }

    /// What was read before these phases says nothing of the GPU that the driver is about to start.
    pub fn is_between_drivers(self) -> bool {
        matches!(self, Self::Starting | Self::Unloaded)
    }
}
