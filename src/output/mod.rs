//! Snapshots for programs and for people. Nothing here reads hardware.

pub mod check;
pub mod counter_listing;
pub mod event_listing;
pub mod listing;
pub mod otlp;
pub mod prometheus;
pub mod reference;
pub mod status_page;
pub mod template;
