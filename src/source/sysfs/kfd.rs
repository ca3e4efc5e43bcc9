//! The compute driver's topology, which has one node for each GPU or partition.

use std::{collections::BTreeMap, path::Path};

use crate::{
    host::file,
    model::{Fault, PciAddress},
};

pub const TOPOLOGY: &str = "sys/class/kfd/kfd/topology";

pub type Nodes = BTreeMap<PciAddress, Vec<Node>>;

#[derive(Debug, PartialEq)]
pub struct Node {
    pub partition: usize,
    /// The `gpu_id` by which KFD's other files and AMD's libraries name it.
    pub id: Option<u64>,
    pub render_minor: Option<u32>,
    pub gfx_version: Option<u64>,
    pub unique_id: Option<u64>,
    pub memory_bytes: Option<u64>,
}

#[derive(Default)]
pub struct Topology {
    pub nodes: Nodes,
    pub garbled: Vec<Fault>,
}

/// Nodes that cannot be read are left out: a container's device cgroup hides some. A node's files can block.
pub fn read(root: &Path, gpus: &[PciAddress]) -> Topology {
    let mut garbled = Vec::new();
    let folder = root.join(TOPOLOGY).join("nodes");
    let mut found: BTreeMap<_, Vec<Node>> = BTreeMap::new();
    for name in file::names_in(&folder) {
        let read = |file| file::text(&folder.join(&name).join(file));
        let Some(properties) = read("properties") else { continue };
        if ["simd_count", "location_id"].iter().any(|key| file::property(&properties, key).is_none()) {
            let subject = format!("ignoring {}", folder.join(&name).join("properties").display());
            garbled.push(Fault::new(subject, "it is a garbled KFD node"));
        }
        let Some((gpu, mut node)) = parse(&properties, gpus) else { continue };
        node.memory_bytes = read("mem_banks/0/properties").and_then(|text| number(&text, "size_in_bytes"));
        node.id = read("gpu_id").and_then(|text| text.parse().ok());
        found.entry(gpu).or_default().push(node);
    }
    for nodes in found.values_mut() {
        nodes.sort_by_key(|node| node.partition);
        nodes.dedup_by_key(|node| node.partition);
    }
    Topology { nodes: found, garbled }
}

/// KFD writes 0 for what it does not know.
fn number(properties: &str, key: &str) -> Option<u64> {
    file::property(properties, key)?.parse().ok().filter(|&number| number > 0)
}

pub(super) fn parse(properties: &str, gpus: &[PciAddress]) -> Option<(PciAddress, Node)> {
    number(properties, "simd_count")?;
    let domain = file::property(properties, "domain").map_or(Ok(0), str::parse).ok()?;
    let location = PciAddress::new(domain, file::property(properties, "location_id")?.parse().ok()?);
    // A partition's number is put in the function bits, which a virtual function needs for itself.
    let (gpu, partition) = if gpus.contains(&location) { (location, 0) } else { location.split_function() };
    let node = Node {
        partition: partition.into(),
        id: None,
        render_minor: number(properties, "drm_render_minor").and_then(|minor| minor.try_into().ok()),
        gfx_version: number(properties, "gfx_target_version"),
        unique_id: number(properties, "unique_id"),
        memory_bytes: None,
    };
    gpus.contains(&gpu).then_some((gpu, node))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::mutations;

    const NODE: &str = "simd_count 152\nlocation_id 1283\ndomain 1\ndrm_render_minor 131\nunique_id 0";

    #[test]
    fn function_bits_are_a_partition_unless_a_gpu_has_that_function() {
        let [whole, function] = ["0001:05:00.0", "0001:05:00.3"].map(|address| address.parse().unwrap());
        let node = |partition| Node {
            partition,
            id: None,
            render_minor: Some(131),
            gfx_version: None,
            unique_id: None,
            memory_bytes: None,
        };
        assert_eq!(parse(NODE, &[whole]), Some((whole, node(3))));
        assert_eq!(parse(NODE, &[whole, function]), Some((function, node(0))));
        assert_eq!(parse(&NODE.replace("152", "0"), &[whole]), None);
    }

    #[test]
    fn damaged_properties_name_no_gpu_or_partition_that_cannot_exist() {
        let gpus = ["0001:05:00.0".parse().unwrap()];
        for bytes in mutations(NODE.as_bytes()) {
            let parsed = parse(&String::from_utf8_lossy(&bytes), &gpus);
            assert!(parsed.is_none_or(|(gpu, node)| gpu == gpus[0] && node.partition < 8));
        }
    }
}
