//! DME's health socket, read by Python's grpcio. Needs `tests/tools/install grpcio`.

mod support;

use std::process::Command;

use serde_json::{Value, json};
use support::{DME_SOCKET, Kubelet, Machine, Run, eventually, tools};

fn run(machine: &Machine, call: &[&str]) -> Run {
    let mut python = Command::new("python3");
    python.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/support/health_client.py"));
    Run::of(python.arg(machine.root().join(DME_SOCKET)).args(call).env("PYTHONPATH", tools().join("python")))
}

fn states(machine: &Machine, call: &[&str]) -> Vec<Value> {
    run(machine, call).succeeded().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn column(states: &[Value], field: &str) -> String {
    Vec::from_iter(states.iter().map(|state| state[field].as_str().unwrap())).join(" ")
}

#[test]
fn a_gpu_and_its_partitions_turn_unhealthy_and_recover() {
    let machine = Machine::mi300x(2, (1, 9), 2);
    let kubelet = Kubelet::start(machine.root());
    kubelet.allocate(&[("train", "amd.com/gpu", &["amdgpu_xcp_7"])]);
    machine.write("run/exporter/3", r#"{"SLURM_JOB_ID": "47", "SLURM_JOB_USER": "ada", "SLURM_JOB_PARTITION": "gpu"}"#);
    let _server = machine.serve(&["--dme.health"]);
    let all = states(&machine, &["List"]);
    assert_eq!(column(&all, "Device"), "0000:05:00.0 amdgpu_xcp_0 0000:15:00.0 amdgpu_xcp_7");
    let workloads = ["Pod: train, Namespace: team, Container: main", "Job: 47, User: ada, Partition: gpu, Cluster: "];
    let mut last = states(&machine, &["GetGPUState", "3", "99"]);
    last[0]["AssociatedWorkload"].as_array_mut().unwrap().sort_by_key(|text| text.to_string().contains("Job"));
    let expected = json!({"ID": "3", "UUID": "5e0174a1-0000-1000-80ed-000000000a01", "Health": "healthy",
        "AssociatedWorkload": workloads, "Device": "amdgpu_xcp_7"});
    assert_eq!(last, [expected]);

    for (count, health) in [(1, "healthy healthy unhealthy unhealthy"), (0, "healthy healthy healthy healthy")] {
        machine.put(1, "ras/umc_err_count", format!("ue: {count}\nce: 0\n"));
        eventually(health, || (column(&states(&machine, &["List"]), "Health") == health).then_some(()));
    }
    assert!(run(&machine, &["SetError"]).log.contains("UNIMPLEMENTED"));
}

#[test]
fn a_gpu_that_has_never_answered_has_no_state_and_makes_no_other_unhealthy() {
    let machine = Machine::mi300x(2, (1, 9), 1);
    let _hung = machine.hang(0, "gpu_metrics");
    let _server = machine.serve(&["--dme.health", "--collect.timeout", "1s"]);
    let all = states(&machine, &["List"]);
    assert_eq!([column(&all, "ID"), column(&all, "Health")], ["1", "healthy"]);
}
