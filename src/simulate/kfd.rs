//! The compute driver's topology of a simulated node.

use std::io;

use super::{Gpu, Model, Node, Tree};

const KFD: &str = "sys/devices/virtual/kfd/kfd";
const PCIE_LINK: u64 = 2;
const XGMI_LINK: u64 = 11;

pub fn write(tree: &Tree, node: &Node) -> io::Result<()> {
    tree.link("sys/class/kfd/kfd", KFD)?;
    tree.folder(&format!("{KFD}/proc"))?;
    tree.files(
        &format!("{KFD}/topology"),
        &[("generation_id", &1), ("system_properties", &"platform_oem 0\nplatform_id 0\nplatform_rev 0")],
    )?;
    // CPUs first. As on real machines, the GPUs' order is not the bus's.
    let mut gpus: Vec<_> = node.gpus.iter().collect();
    gpus.rotate_left(node.gpus.len() / 2);
    let partitions: Vec<_> =
        gpus.iter().flat_map(|&gpu| (0..gpu.partitions).map(move |number| (gpu, number))).collect();
    for socket in 0..node.sockets {
        write_node(
            tree,
            socket,
            0,
            &[("cpu_cores_count", node.cores_per_socket as u64), ("simd_count", 0), ("location_id", 0), ("domain", 0)],
            64 << 30,
            &[],
        )?;
    }
    for (index, &(gpu, partition)) in partitions.iter().enumerate() {
        let is_peer = |other: &Gpu, number| {
            gpu.model == Model::Mi300x && other.model == gpu.model && other.index != gpu.index && number == 0
        };
        let peers = partitions.iter().enumerate().filter(|&(_, &(other, number))| is_peer(other, number));
        let links: Vec<_> =
            [(0, PCIE_LINK)].into_iter().chain(peers.map(|(peer, _)| (node.sockets + peer, XGMI_LINK))).collect();
        let gpu_id = gpu.kfd_id(partition);
        let memory = gpu.compute_bytes() / gpu.partitions as u64;
        write_node(tree, node.sockets + index, gpu_id, &gpu_properties(gpu, partition), memory, &links)?;
    }
    Ok(())
}

fn gpu_properties(gpu: &Gpu, partition: usize) -> Vec<(&'static str, u64)> {
    vec![
        ("cpu_cores_count", 0),
        ("simd_count", gpu.simds_per_partition().into()),
        ("array_count", 32 / gpu.partitions as u64),
        ("simd_arrays_per_engine", 1),
        ("cu_per_simd_array", 10),
        ("simd_per_cu", gpu.simds_per_cu().into()),
        ("gfx_target_version", gpu.gfx_version().into()),
        ("vendor_id", 0x1002),
        ("device_id", gpu.device_id.into()),
        ("location_id", u64::from(gpu.bus) << 8 | partition as u64),
        ("domain", 0),
        ("drm_render_minor", (gpu.render_minor() + partition) as u64),
        ("hive_id", u64::from(gpu.model == Model::Mi300x)),
        ("unique_id", if gpu.model == Model::Apu { 0 } else { gpu.unique_id() }),
        ("num_xcc", gpu.xccs_per_partition() as u64),
    ]
}

fn write_node(
    tree: &Tree,
    number: usize,
    gpu_id: usize,
    properties: &[(&str, u64)],
    memory_bytes: u64,
    links: &[(usize, u64)],
) -> io::Result<()> {
    let folder = format!("{KFD}/topology/nodes/{number}");
    let counts = [("mem_banks_count", 1), ("io_links_count", links.len() as u64)];
    tree.files(
        &folder,
        &[("gpu_id", &gpu_id), ("name", &"ip discovery"), ("properties", &lines(&[properties, &counts].concat()))],
    )?;
    let bank = lines(&[("heap_type", u64::from(gpu_id > 0)), ("size_in_bytes", memory_bytes)]);
    tree.files(&folder, &[("mem_banks/0/properties", &bank)])?;
    tree.folder(&format!("{folder}/io_links"))?;
    links.iter().enumerate().try_for_each(|(index, &(to, kind))| {
        let ends = [("type", kind), ("node_from", number as u64), ("node_to", to as u64)];
        let cost = [("weight", 15), ("min_bandwidth", 64_000), ("max_bandwidth", 64_000), ("flags", 1)];
        tree.files(&folder, &[(&format!("io_links/{index}/properties"), &lines(&[&ends[..], &cost].concat()))])
    })
}

fn lines(properties: &[(&str, u64)]) -> String {
    properties.iter().map(|(key, value)| format!("{key} {value}")).collect::<Vec<_>>().join("\n")
}
