//! Plain data that the other layers pass to each other. Nothing here does I/O.

mod account;
mod address;
mod afid;
mod bus;
mod checks;
mod chip;
mod counter_status;
mod counters;
mod cpu;
mod device_choice;
mod dimension;
mod event;
mod event_kind;
mod event_summary;
mod fading;
mod fault;
mod group;
mod health;
mod identity;
mod nic;
pub mod pcie;
mod period;
mod phase;
mod pod;
mod poll;
mod reading;
mod recent;
mod scale;
mod snapshot;
mod update;
mod words;
mod workload;

pub use account::{Account, AccountKey, AccountPage, AccountQuery, Accounts, Charges, KeptAccount, POOLS};
pub use address::PciAddress;
pub use afid::{ErrorRecord, ErrorSeverity, HardwareError, afid_meaning};
pub use bus::{Bus, BusGpu, Driver, Module, Slots};
pub use checks::{CHECKS, Check, Evidence, Judge, Seen, Timing};
pub use chip::{Chip, ChipFamily, Quirk, UmcRead, has_two_dies, is_for_amdgpu, is_virtual};
pub use counter_status::CounterStatus;
pub use counters::{
    Block, BlockSource, Blocks, CounterInfo, CounterReading, CounterReport, CounterValues, Counts, Derived, Place,
    Quantity,
};
pub use cpu::{Cpu, CpuReading, HostSettings, SocketEnergy, SocketReading};
pub use device_choice::DeviceChoice;
pub use dimension::{Dimension, DimensionKind, LabelNames, Position};
pub use event::{
    Event, EventContext, EventCounts, Happening, LogPosition, Logged, LostRecords, ProcessName, Sighting, Span, Traces,
    Witness, date,
};
pub use event_kind::{Cause, EventKind, EventLevel};
pub use event_summary::EventSummary;
pub use fading::FadingCount;
pub use fault::Fault;
pub use group::{Group, Groups};
pub use health::{
    Action, ErrorRise, HealthHistory, HealthLimits, Presence, Silence, Symptom, Tally, Traits, Verdict,
    has_no_page_limit,
};
pub use identity::{Backend, Identity, Partition, XgmiPeer};
pub use nic::{Lanes, Nic, NicHealth, Nics, PortReading, Traffic};
pub use pcie::LinkShortfall;
pub use period::Period;
pub use phase::{Phase, Reset};
pub use pod::{Controller, PodDetails, PodName, Pods, metric_label};
pub use poll::{ChosenGpu, Gpu, GpuCount, Lifetime, PushCounts, Readings, SourceStatus};
pub use reading::{Accumulator, Counted, EccCounts, Fabric, GpuReading, Limits, NodePower, Part, Parts, TableClock};
pub use recent::{Hits, Outage, RecentEvents};
pub use scale::Scale;
pub use snapshot::{Device, Family, Kind, Label, LabelValue, Outline, Sample, Snapshot, Unit};
pub use update::{Finding, Findings, Moment, Update};
pub use words::words;
pub use workload::{
    Allocation, DeviceName, GresOrder, JobDetails, Owner, Pod, Silent, Slot, Usage, Use, Workload, Workloads,
};

/// Text that is cheap to clone: names, label values and device strings.
pub type Text = smol_str::SmolStr;
