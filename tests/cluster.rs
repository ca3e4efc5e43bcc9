//! Beside a real kubelet, with a device plugin that offers the simulated node's GPUs. See docs/testing.md.

mod support;

use std::{fs, os::unix::fs::symlink, process::Command};

use serde_json::{Value, json};
use support::{Gpu, Machine, Model, Run, eventually};

const BUSES: [u8; 8] = [0x05, 0x26, 0x46, 0x65, 0x85, 0xa6, 0xc6, 0xe5];
const OF_POD: &str = r#"amd_gpu_workload_info{kind="pod",namespace="default",pod="two-gpus",container="main"}"#;

fn kubectl(arguments: &[&str]) -> String {
    Run::of(Command::new("kubectl").args(arguments)).succeeded().into()
}

/// The addresses that the kubelet has given out, by its own checkpoint.
fn allocated() -> Vec<String> {
    let checkpoint = fs::read("/var/lib/kubelet/device-plugins/kubelet_internal_checkpoint").unwrap();
    let checkpoint: Value = serde_json::from_slice(&checkpoint).unwrap();
    let by_numa_node = checkpoint["Data"]["PodDeviceEntries"][0]["DeviceIDs"].as_object().unwrap();
    let mut ids: Vec<String> =
        by_numa_node.values().flat_map(|ids| serde_json::from_value::<Vec<_>>(ids.clone()).unwrap()).collect();
    ids.sort();
    ids
}

fn pid_of_container() -> u32 {
    let id = kubectl(&["get", "pod", "two-gpus", "-o", "jsonpath={.status.containerStatuses[0].containerID}"]);
    let is_in_it = |pid: &u32| {
        fs::read_to_string(format!("/proc/{pid}/cgroup")).is_ok_and(|groups| groups.contains(&id[id.len() - 64..]))
    };
    fs::read_dir("/proc")
        .unwrap()
        .filter_map(|entry| entry.unwrap().file_name().to_str()?.parse().ok())
        .find(is_in_it)
        .unwrap()
}

#[test]
fn a_pod_appears_on_exactly_its_gpus_with_its_processes_memory_until_it_is_deleted() {
    assert_eq!(
        kubectl(&["config", "current-context"]).trim(),
        "lab",
        "this test creates pods, so it runs only in the lab's cluster"
    );
    let machine =
        Machine::with(BUSES.into_iter().enumerate().map(|(index, bus)| Gpu { bus, ..Gpu::new(index, Model::Mi300x) }));
    fs::remove_dir_all(machine.root().join("proc")).unwrap();
    ["proc", "var"].iter().for_each(|name| symlink(format!("/{name}"), machine.root().join(name)).unwrap());
    let server = machine.serve(&[]);
    server.scrape().expect("amd_exporter_source_up{source=\"kubelet\"} 1\namd_gpu_workload_info absent");

    let container = json!({"name": "main", "image": "localhost/pause:1", "imagePullPolicy": "Never", "resources": {"limits": {"amd.com/gpu": 2}}});
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "two-gpus"}, "spec": {"containers": [container]}});
    machine.write("pod.json", &pod.to_string());
    kubectl(&["create", "-f", machine.root().join("pod.json").to_str().unwrap()]);
    kubectl(&["wait", "--for=condition=Ready", "pod/two-gpus", "--timeout=120s"]);
    let gpus = allocated();
    assert_eq!(
        (gpus.len(), server.scrape().labels(OF_POD, "pci_address")),
        (2, gpus.iter().map(String::as_str).collect())
    );

    // Only KFD's file is simulated: the process, its cgroup and its log's name are real.
    let gpu = machine.node.gpus.iter().find(|gpu| gpu.address() == gpus[0]).unwrap();
    let of_kfd = format!("sys/class/kfd/kfd/proc/{}", pid_of_container());
    machine.write(&format!("{of_kfd}/vram_{}", gpu.kfd_id(0)), "4096\n");
    let scrape = server.scrape();
    scrape.expect(&format!(
        r#"amd_gpu_workload_memory_bytes{{pci_address="{}",pod="two-gpus",container="main"}} 4096"#,
        gpus[0]
    ));
    assert_eq!(scrape.count("amd_gpu_workload_info"), 2);

    fs::remove_dir_all(machine.root().join(of_kfd)).unwrap();
    kubectl(&["delete", "pod", "two-gpus", "--grace-period=1"]);
    eventually("the pod has gone", || (server.scrape().count("amd_gpu_workload_info") == 0).then_some(()));
    assert_eq!(server.times_logged("level=warn"), 0, "{}", server.log());
}
