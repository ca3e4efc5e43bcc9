//! kubectl, helm, and a pod that holds GPUs.

use std::{fs, process::Command};

use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::support::{Gpu, Machine, Model, Run};

const BUSES: [u8; 8] = [0x05, 0x26, 0x46, 0x65, 0x85, 0xa6, 0xc6, 0xe5];
pub const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/helm");

/// With the GPUs that the device plugin offers.
pub fn machine() -> Machine {
    let context = kubectl(&["config", "current-context"]);
    assert_eq!(context.trim(), "lab", "these tests create pods, so they run only in the lab's cluster");
    Machine::with(BUSES.into_iter().enumerate().map(|(index, bus)| Gpu { bus, ..Gpu::new(index, Model::Mi300x) }))
}

#[track_caller]
pub fn kubectl(arguments: &[&str]) -> String {
    Run::of(Command::new("kubectl").args(arguments)).succeeded().into()
}

pub fn object(arguments: &[&str]) -> Value {
    serde_json::from_str(&kubectl(&[&["get", "-o", "json"], arguments].concat())).unwrap()
}

/// Runs `program` with `content` in a file after `-f`.
pub fn with_file(program: &str, arguments: &[&str], content: &Value) -> Run {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, content.to_string()).unwrap();
    Run::of(Command::new(program).args(arguments).arg("-f").arg(file.path()))
}

/// The pod `two-gpus`, until this is dropped.
pub struct GpuPod(Value);

impl GpuPod {
    pub fn start() -> Self {
        let resources = json!({"limits": {"amd.com/gpu": 2}});
        let container =
            json!({"name": "main", "image": "localhost/pause:1", "imagePullPolicy": "Never", "resources": resources});
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "two-gpus"}, "spec": {"containers": [container]}});
        with_file("kubectl", &["create"], &pod).succeeded();
        kubectl(&["wait", "--for=condition=Ready", "pod/two-gpus", "--timeout=120s"]);
        Self(object(&["pod", "two-gpus"]))
    }

    /// Its addresses, by the kubelet's own checkpoint.
    pub fn gpus(&self) -> Vec<String> {
        let checkpoint = fs::read("/var/lib/kubelet/device-plugins/kubelet_internal_checkpoint").unwrap();
        let checkpoint: Value = serde_json::from_slice(&checkpoint).unwrap();
        let mut entries = checkpoint["Data"]["PodDeviceEntries"].as_array().unwrap().iter();
        let by_numa_node = entries.find(|entry| entry["PodUID"] == self.0["metadata"]["uid"]).unwrap()["DeviceIDs"]
            .as_object()
            .unwrap();
        let mut ids: Vec<String> =
            by_numa_node.values().flat_map(|ids| serde_json::from_value::<Vec<_>>(ids.clone()).unwrap()).collect();
        ids.sort();
        assert_eq!(ids.len(), 2);
        ids
    }

    /// Has KFD list its process on its first GPU, and returns that folder. The process and its cgroup are real.
    pub fn use_vram(&self, machine: &Machine, bytes: u64) -> String {
        let id = self.0["status"]["containerStatuses"][0]["containerID"].as_str().unwrap();
        let is_in_it = |pid: &String| {
            fs::read_to_string(format!("/proc/{pid}/cgroup")).is_ok_and(|groups| groups.contains(&id[id.len() - 64..]))
        };
        let pid = fs::read_dir("/proc")
            .unwrap()
            .filter_map(|entry| entry.unwrap().file_name().into_string().ok())
            .find(is_in_it)
            .unwrap();
        let gpu = machine.node.gpus.iter().find(|gpu| gpu.address() == self.gpus()[0]).unwrap();
        let folder = format!("sys/class/kfd/kfd/proc/{pid}");
        machine.write(&format!("{folder}/vram_{}", gpu.kfd_id(0)), &bytes.to_string());
        folder
    }
}

impl Drop for GpuPod {
    fn drop(&mut self) {
        kubectl(&["delete", "pod", "two-gpus", "--grace-period=1"]);
    }
}
