//! The node's events: merging sightings into a history, and finding events in a GPU's readings.

mod baseline;
mod history;

pub use baseline::Baseline;
pub use history::History;
