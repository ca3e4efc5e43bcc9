//! What sources tell the node's state, and when.

use std::{any::Any, sync::Arc};

use super::{
    Bus, GpuReading, Groups, Identity, LogPosition, Logged, PciAddress, Pods, Sighting, Silent, SocketEnergy, Text,
    Traces,
};

/// A time that still means something after a restart.
#[derive(Clone, Debug)]
pub struct Moment {
    pub boot_id: Text,
    pub seconds_since_boot: f64,
    /// Only for showing when something happened, and for what outlasts a boot.
    pub unix_seconds: f64,
}

impl Moment {
    pub fn unix_at_boot(&self) -> f64 {
        self.unix_seconds - self.seconds_since_boot
    }

    /// Another moment of this boot.
    pub fn earlier(&self, seconds_since_boot: f64) -> Self {
        Self { seconds_since_boot, unix_seconds: self.unix_at_boot() + seconds_since_boot, ..self.clone() }
    }
}

pub enum Update {
    Bus(Arc<Bus>),
    /// A read of this GPU has begun, and may hang.
    GpuAsked(PciAddress),
    GpuIdentity(PciAddress, Arc<Identity>),
    /// That read has ended. It has no reading if the GPU has gone, or the exporter itself failed.
    GpuAnswered(PciAddress, Option<Box<GpuReading>>, Groups),
    SocketEnergy(Vec<SocketEnergy>),
    /// `is_backlog` says that these were logged before this process began to listen.
    KernelLog {
        found: Vec<(LogPosition, Logged)>,
        is_backlog: bool,
    },
    Sighting(Box<Sighting>),
    Traces(PciAddress, Traces),
    /// What one poll's sources of owners have found. They come together, since each alone tells only a part.
    Owners {
        found: Findings,
        silent: Silent,
        sees_all_processes: bool,
        has_listed_gpus: bool,
    },
    /// The RDMA cards and their ports, from one poll. They come together, since a port is compared with its siblings.
    Nics(Findings),
    /// The time has come to judge, since time alone can change a verdict.
    PollEnded {
        has_listed_gpus: bool,
    },
    /// A scrape or a push has taken the accounts.
    Collected,
    /// Whether a saved history exists that could not be read.
    HistoryUnread(bool),
    /// From the API server. It is empty while that cannot be asked.
    Pods(Arc<Pods>),
    /// Needs no history, and goes straight to the scrapes.
    Other(Finding),
}

impl Update {
    pub fn other(value: impl Any + Send + Sync) -> Self {
        Self::Other(Arc::new(value))
    }
}

/// A value of any type of the model. Views ask for it by that type, so the layers between need not know it.
pub type Finding = Arc<dyn Any + Send + Sync>;

#[derive(Clone, Debug, Default)]
pub struct Findings(pub Vec<Finding>);

impl Findings {
    pub fn all<T: Any>(&self) -> impl Iterator<Item = &T> + Clone {
        self.0.iter().filter_map(|finding| finding.downcast_ref())
    }

    /// The items of every list of `T`.
    pub fn items<T: Any>(&self) -> impl Iterator<Item = &T> + Clone {
        self.all::<Vec<T>>().flatten()
    }
}
