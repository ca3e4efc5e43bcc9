//! The exporter as a process of the node, beside its kubelet.

use std::{fs, os::unix::fs::symlink};

use crate::{
    cluster::{GpuPod, machine},
    support::eventually,
};

const OF_POD: &str = r#"amd_gpu_workload_info{kind="pod",namespace="default",pod="two-gpus",container="main"}"#;

#[test]
fn a_pod_appears_on_exactly_its_gpus_with_its_processes_memory_until_it_is_deleted() {
    let machine = machine();
    fs::remove_dir_all(machine.root().join("proc")).unwrap();
    ["proc", "var"].iter().for_each(|name| symlink(format!("/{name}"), machine.root().join(name)).unwrap());
    let server = machine.serve(&[]);
    server.scrape().expect("amd_exporter_source_up{source=\"kubelet\"} 1\namd_gpu_workload_info absent");

    let pod = GpuPod::start();
    assert_eq!(server.scrape().labels(OF_POD, "pci_address"), pod.gpus());
    let of_kfd = pod.use_vram(&machine, 4096);
    let scrape = server.scrape();
    scrape.expect(&format!(r#"amd_gpu_workload_memory_bytes{{pci_address="{}",pod="two-gpus"}} 4096"#, pod.gpus()[0]));
    assert_eq!(scrape.count("amd_gpu_workload_info"), 2);

    fs::remove_dir_all(machine.root().join(of_kfd)).unwrap();
    drop(pod);
    eventually("the pod has gone", || (server.scrape().count("amd_gpu_workload_info") == 0).then_some(()));
    assert_eq!(server.times_logged("level=warn"), 0, "{}", server.log());
}
