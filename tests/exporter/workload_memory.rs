//! A workload's memory is in the right pool and on the right GPU, and counts once.

use std::fs;

use crate::support::{Client, Machine, Model, Process};

const GIB: u64 = 1 << 30;
const VRAM: &str = r#"amd_gpu_workload_memory_bytes{pool="vram"}"#;

fn hide_topology(machine: &Machine) {
    fs::remove_dir_all(machine.root().join("sys/class/kfd/kfd/topology/nodes")).unwrap();
}

/// It has 9 GiB on `gpu`, which its `peers` map too.
fn rank(machine: &Machine, pid: u32, gpu: usize, peers: &[usize]) -> Process {
    let mut process = machine.node.rocm_process(pid, "python3", &format!("/{pid}.service"), &[(gpu, 0, 9 * GIB)]);
    peers.iter().for_each(|&peer| process.clients[peer].vram_bytes += 9 * GIB);
    process
}

#[test]
fn on_an_apu_rocms_memory_is_gtt_with_or_without_the_topology_and_descriptors() {
    let machine = Machine::one(Model::Apu);
    let mut process = machine.node.rocm_process(10, "llama", "/", &[(0, 0, 20 * GIB)]);
    process.clients = vec![Client { id: 1, vram_bytes: 4096, gtt_bytes: 21 * GIB, ..Client::default() }];
    machine.start(&process);
    let pools = || ["vram", "gtt"].map(|pool| machine.once().values(&VRAM.replace("vram", pool)));
    assert_eq!(pools(), [[4096.0], [(21 * GIB) as f64]]);
    hide_topology(&machine);
    assert_eq!(pools(), [[4096.0], [(21 * GIB) as f64]]);
    fs::remove_dir_all(machine.root().join("proc/10/fd")).unwrap();
    assert_eq!(pools(), [vec![], vec![(20 * GIB) as f64]]);
}

#[test]
fn on_an_apu_whose_kernel_gives_rocm_the_carve_out_it_is_vram() {
    let machine = Machine::one(Model::Apu);
    let size = fs::read_to_string(machine.file(0, "mem_info_vram_total")).unwrap();
    fs::write(machine.kfd_node(0, 0).join("mem_banks/0/properties"), format!("size_in_bytes {size}")).unwrap();
    machine.start_rocm(10, "/", &[(0, 0, 1 << 28)]);
    assert_eq!(machine.once().values(VRAM), [268_435_456.0]);
}

#[test]
fn evicted_memory_is_not_also_gtt_and_a_process_that_draws_too_has_all_of_its_own() {
    let machine = Machine::one(Model::Radeon);
    let client = |id, vram, gtt, gfx_nanoseconds| Client {
        id,
        vram_bytes: vram * GIB,
        gtt_bytes: gtt * GIB,
        gfx_nanoseconds,
        ..Client::default()
    };
    for (pid, name, clients) in [
        (10, "evicted", vec![client(1, 0, 5, 0)]),
        (11, "blender", vec![client(2, 6, 0, 1)]),
        (12, "decoder", vec![client(3, 40, 0, 0), client(4, 1, 0, 1)]),
    ] {
        machine.start(&Process { clients, ..machine.node.rocm_process(pid, name, "/", &[(0, 0, 4 * GIB)]) });
    }
    machine.once().expect(
        r#"amd_gpu_workload_memory_bytes{program="evicted",pool="vram"} 4294967296
        amd_gpu_workload_memory_bytes{program="evicted",pool="gtt"} 1073741824
        amd_gpu_workload_memory_bytes{program="blender",pool="vram"} 6442450944
        amd_gpu_workload_memory_bytes{program="decoder",pool="vram"} 5368709120"#,
    );
}

#[test]
fn without_the_topology_memory_that_peers_map_is_placed_only_once_one_gpu_is_left() {
    let machine = Machine::mi300x(3, (1, 9), 1);
    hide_topology(&machine);
    machine.start(&rank(&machine, 10, 0, &[1, 2]));
    let run = machine.run(&["once"]);
    assert!(run.scrape().count(VRAM) == 0 && run.log.contains("KFD hides its GPU"), "{}", run.log);

    machine.start(&rank(&machine, 11, 1, &[2]));
    machine.start(&rank(&machine, 12, 2, &[]));
    let scrape = machine.once();
    assert_eq!(scrape.values(VRAM), [(9 * GIB) as f64; 3]);
    for gpu in 0..3 {
        scrape.expect(&format!(r#"amd_gpu_workload_info{{device="{gpu}",unit="1{gpu}.service"}} 1"#));
    }
}

#[test]
fn orphans_hold_their_parents_memory_on_its_gpu_and_not_on_its_peers() {
    let machine = Machine::mi300x(3, (1, 9), 1);
    let parent = rank(&machine, 10, 1, &[0, 2]);
    machine.start(&parent);
    machine.start(&Process { pid: 11, kfd_vram: Vec::new(), ..parent });
    fs::remove_dir_all(machine.root().join("proc/10")).unwrap();
    let scrape = machine.once();
    assert_eq!((scrape.labels(VRAM, "device"), scrape.labels(VRAM, "kind")), (vec!["1"], vec!["unit"]));
}

#[test]
fn without_the_topology_a_job_on_every_gpu_of_a_hive_still_owns_them() {
    let machine = Machine::mi300x(3, (1, 9), 1);
    hide_topology(&machine);
    let start = |gpu: usize, bytes| {
        let mut process = machine.node.rocm_process(10 + gpu as u32, "python3", "/train.service", &[(gpu, 0, bytes)]);
        process.clients.iter_mut().for_each(|client| client.vram_bytes = bytes);
        machine.start(&process);
    };
    (0..3).for_each(|gpu| start(gpu, 9 * GIB));
    assert_eq!(machine.once().values(VRAM), [(9 * GIB) as f64; 3]);

    machine.end(12);
    start(2, 10 * GIB);
    let scrape = machine.once();
    assert_eq!((scrape.count(r#"amd_gpu_workload_info{unit="train.service"}"#), scrape.count(VRAM)), (3, 0));
}

#[test]
fn memory_that_is_freed_between_the_two_reads_does_not_make_the_rest_count_twice() {
    let machine = Machine::one(Model::Mi300x);
    let clients = vec![Client { id: 1, gtt_bytes: 30 * GIB - (2 << 20), ..Client::default() }];
    machine.start(&Process { clients, ..machine.node.rocm_process(10, "python3", "/", &[(0, 0, 30 * GIB)]) });
    machine.once().expect(r#"amd_gpu_workload_memory_bytes{pool="gtt"} 0"#);
}
