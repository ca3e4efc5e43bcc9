//! Asking what each GPU can count: the SDK, or without it the thunk.

use std::{collections::BTreeMap, sync::Arc};

use super::{Agent, CounterError, Profiler, offer::Offer};
use crate::{
    model::{BlockSource, Blocks, CounterStatus, PciAddress, Position},
    source::sysfs::{DeviceFiles, Location},
};

/// One GPU as the SDK sees it. Its partitions are alike, so the first speaks for all.
pub struct Surveyed {
    /// Each with its partition, on a split GPU. Never empty.
    pub agents: Vec<(Option<Position>, Agent)>,
    pub offer: Offer,
}

impl Surveyed {
    pub fn agent(&self) -> &Agent {
        &self.agents[0].1
    }

    pub fn blocks(&self) -> Blocks {
        Blocks { source: BlockSource::Sdk, blocks: self.offer.blocks() }
    }
}

type Found<T> = Result<(Surveyed, T), CounterError>;

/// In the order of `locations`. `further` may ask more of the SDK before the session ends.
pub fn with_sdk<T>(
    profiler: &mut dyn Profiler,
    locations: &[Arc<Location>],
    mut further: impl FnMut(&mut dyn Profiler, &Surveyed) -> Result<T, CounterError>,
) -> Result<Vec<Found<T>>, CounterError> {
    // Files can block, so they are read while no child runs.
    let nodes: Vec<_> = locations.iter().map(nodes_of).collect();
    profiler.session(&[], |profiler, agents| {
        let survey = |nodes: &Vec<_>| {
            let join = |&(partition, id): &(_, u64)| {
                Some((partition, agents.iter().find(|agent| agent.kfd_id == id)?.clone()))
            };
            let agents: Vec<_> = nodes.iter().filter_map(join).collect();
            let Some((_, first)) = agents.first() else { return Ok(Err(CounterStatus::NoAgent.into())) };
            match profiler.counters(first.kfd_id)? {
                Ok(counters) => {
                    let surveyed = Surveyed { agents, offer: Offer::new(counters) };
                    further(profiler, &surveyed).map(|more| Ok((surveyed, more)))
                }
                Err(fault) => Ok(Err(fault)),
            }
        };
        nodes.iter().map(survey).collect()
    })
}

/// Partition and KFD id. A GPU is split if its mode says so, even where a container sees only one partition.
fn nodes_of(location: &Arc<Location>) -> Vec<(Option<Position>, u64)> {
    let Some(preamble) = DeviceFiles::new(location.clone()).begin_poll() else { return Vec::new() };
    let positions = preamble.identity.partitions.iter().map(|partition| partition.position);
    let position = |number| positions.clone().find(|position| usize::from(position.index) == number);
    location.kfd_nodes.iter().filter_map(|node| Some((position(node.partition), node.id?))).collect()
}

pub fn with_thunk(
    profiler: &mut dyn Profiler,
    locations: &[Arc<Location>],
) -> Result<BTreeMap<PciAddress, Blocks>, CounterError> {
    let minor = |location: &Arc<Location>| Some((location.kfd_nodes.first()?.render_minor?, location.address));
    let addresses: BTreeMap<_, _> = locations.iter().filter_map(minor).collect();
    let listed = profiler.thunk_blocks(&addresses.keys().copied().collect::<Vec<_>>())?;
    let of_gpu = |(minor, blocks)| Some((*addresses.get(&minor)?, Blocks { source: BlockSource::Thunk, blocks }));
    Ok(listed.into_iter().filter_map(of_gpu).collect())
}
