//! Which cards are nearest to a GPU, much as RCCL chooses them.

use crate::model::PciAddress;

/// Where a PCI function is.
#[derive(Default)]
pub struct Place {
    /// The bridges above it.
    pub bridges: Vec<PciAddress>,
    pub numa_node: Option<u32>,
}

/// The indices of those that share the most bridges with it or, if none does, are in its NUMA node.
pub fn nearest(gpu: &Place, cards: &[Option<Place>]) -> Vec<usize> {
    let nearness = |card: &Option<Place>| {
        let card = card.as_ref()?;
        let shared = card.bridges.iter().filter(|bridge| gpu.bridges.contains(bridge)).count();
        (shared > 0 || card.numa_node == gpu.numa_node).then_some(shared)
    };
    let best = cards.iter().filter_map(nearness).max();
    (0..cards.len()).filter(|&index| best.is_some() && nearness(&cards[index]) == best).collect()
}
