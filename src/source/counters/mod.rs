//! Hardware counters: rocprofiler-sdk in a child process, and what to ask of it.

mod abi;
pub mod child;
mod client;
mod cycle;
mod engine;
mod failures;
mod formulas;
mod lock;
pub mod offer;
mod plan;
mod protocol;
mod sdk;
mod selection;
mod session;
pub mod survey;
mod thunk;
mod totals;
mod watcher;

use std::collections::BTreeMap;

pub use client::ChildProfiler;
pub use protocol::{Agent, CounterError, Records, Window};
pub use watcher::CounterSource;

use crate::model::{Block, CounterInfo, Text};

/// The outer error ends the session. The inner one concerns one agent.
pub type Answer<T> = Result<Result<T, CounterError>, CounterError>;

/// One session with the SDK at a time, from `open` to `close`. Agents are named by their KFD id.
pub trait Profiler: Send {
    /// Only the agents in `counted` can be started. With none, all can be described, and no lock is taken.
    fn open(&mut self, counted: &[Agent]) -> Result<Vec<Agent>, CounterError>;
    fn counters(&mut self, agent: u64) -> Answer<Vec<CounterInfo>>;
    fn fits(&mut self, agent: u64, names: &[Text]) -> Result<bool, CounterError>;
    fn start(&mut self, agent: u64, names: &[Text]) -> Answer<()>;
    fn finish(&mut self, agent: u64) -> Answer<Window>;
    /// Stops whatever still counts. After this, nothing holds /dev/kfd.
    fn close(&mut self) -> Result<(), CounterError>;
    /// A session of its own. The blocks of the GPUs with these render minors.
    fn thunk_blocks(&mut self, render_minors: &[u32]) -> Result<BTreeMap<u32, Vec<Block>>, CounterError>;
    /// Whether this process may take the profiler lock.
    fn has_capability(&self) -> bool;
    /// Whether a child that was killed is still stuck in the kernel.
    fn is_stuck(&mut self) -> bool;
}

impl dyn Profiler + '_ {
    /// Closes the session however `work` ends.
    pub fn session<T>(
        &mut self,
        counted: &[Agent],
        work: impl FnOnce(&mut dyn Profiler, Vec<Agent>) -> Result<T, CounterError>,
    ) -> Result<T, CounterError> {
        let agents = self.open(counted)?;
        let result = work(self, agents);
        self.close().and(result)
    }
}

#[cfg(any(test, fuzzing))]
pub const PARSERS: &[crate::testing::Parser] = {
    use crate::testing::Parser::Bytes;
    &[
        Bytes(
            || vec![b"\0\x01\x01\0\x01\x08\x01\x01\x01".into()],
            |bytes| _ = postcard::from_bytes::<Result<Vec<Agent>, CounterError>>(bytes),
        ),
        Bytes(
            || vec![b"\0\0\0\0\0\0\0\xf0\x3f\x01\x01A\x01\x01x\x02\0".into()],
            |bytes| _ = postcard::from_bytes::<Result<Window, CounterError>>(bytes),
        ),
        Bytes(
            || vec![b"\x01\x01A\x01\x01\x01B\x01\x01x\x02\0\0".into()],
            |bytes| {
                let Ok(offer) = postcard::from_bytes(bytes).map(offer::Offer::new) else { return };
                _ = (offer.blocks(), offer.needs(offer.iter().map(|counter| counter.name.as_str())));
            },
        ),
    ]
};
