//! What the kubelet and Slurm's prolog have handed out.

use std::fs;

use tonic::Status;

use crate::support::{Gpu, Kubelet, Machine, Model, Run, Scrape};

/// The device and partition of each series that `labels` select.
fn places(scrape: &Scrape, labels: &str) -> Vec<String> {
    let series = scrape.select(&format!("amd_gpu_workload_info{{{labels}}}"));
    let mut places: Vec<_> = series
        .iter()
        .map(|(labels, _)| format!("{}.{}", labels["device"], labels.get("partition").map_or("", |own| own)))
        .collect();
    places.sort();
    places
}

/// GPU 1 has four partitions.
fn machine() -> Machine {
    Machine::with(
        [1, 4, 1]
            .into_iter()
            .enumerate()
            .map(|(index, partitions)| Gpu { partitions, ..Gpu::new(index, Model::Mi300x) }),
    )
}

#[test]
fn every_way_of_naming_a_gpu_or_partition_is_understood_with_or_without_kfd() {
    let machine = machine();
    let kubelet = Kubelet::start(machine.root());
    kubelet.allocate(&[
        ("whole", "amd.com/gpu", &["0000:05:00.0", "0000:25:00.0"]),
        ("split", "amd.com/cpx_nps1", &["0000:15:00.0", "AMDGPU_XCP_8"]),
        ("claim", "gpu.amd.com", &["gpu-12-139", "gpu-1-128"]),
        ("bare", "amd.com/gpu", &["5", "137"]),
        ("other", "nvidia.com/gpu", &["0"]),
        ("other", "amd.com/vnic", &["0"]),
        ("other", "gpu.intel.com", &["gpu-1-128"]),
        ("other", "amd.com/gpu", &["0000:99:00.0", "amdgpu_xcp_0", "amdgpu_xcp_12", "6", "?"]),
    ]);
    for _ in 0..2 {
        let scrape = machine.once();
        let of = |pod| places(&scrape, &format!(r#"kind="pod",namespace="team",pod="{pod}",container="main""#));
        assert_eq!(
            ["whole", "split", "claim", "bare"].map(of),
            [["0.", "2."], ["1.0", "1.2"], ["0.", "1.3"], ["1.1", "2."]]
        );
        scrape.expect(
            r#"amd_gpu_workload_info{pod="other"} absent
            amd_gpu_workload_memory_bytes absent
            amd_exporter_source_up{source="kubelet"} 1"#,
        );
        let _ = fs::remove_dir_all(machine.root().join("sys/class/kfd/kfd/topology/nodes"));
    }
}

#[test]
fn pods_that_share_a_gpu_are_each_listed_once_with_their_own_use() {
    let machine = machine();
    let kubelet = Kubelet::start(machine.root());
    kubelet.allocate(&["a", "b", "idle"].map(|pod| (pod, "amd.com/gpu", &["0000:05:00.0"][..])));
    for (pid, pod) in [(10, "a"), (11, "b")] {
        let id = pid.to_string().repeat(32);
        machine.write(&format!("var/log/containers/{pod}_team_main-{id}.log"), "");
        machine.start_rocm(pid, &format!("/kubepods/pod{}/{id}", "0".repeat(32)), &[(0, 0, u64::from(pid) << 20)]);
    }
    let scrape = machine.once();
    assert_eq!(places(&scrape, r#"container="main""#), ["0."; 3]);
    assert_eq!(scrape.values(r#"amd_gpu_workload_memory_bytes{pool="vram"}"#), [10_485_760.0, 11_534_336.0]);

    fs::remove_dir_all(machine.root().join("var/log")).unwrap();
    let run = machine.run(&["once"]);
    assert_eq!(run.scrape().labels("amd_gpu_workload_memory_bytes", "container_id"), ["101010101010", "111111111111"]);
    assert_eq!(run.log.matches("var/log/containers").count(), 1, "{}", run.log);
}

#[test]
fn a_kubelet_that_hangs_fails_or_restarts_costs_only_its_pods() {
    let machine = machine();
    machine.write("run/exporter/0", r#"{"SLURM_JOB_ID": "9"}"#);
    let start = || {
        let kubelet = Kubelet::start(machine.root());
        kubelet.allocate(&[("a", "amd.com/gpu", &["0000:05:00.0"])]);
        kubelet
    };
    let kubelet = start();
    let server = machine.serve(&[]);
    let expect = |up: u8| {
        let scrape = server.scrape();
        assert_eq!(scrape.value(r#"amd_exporter_source_up{source="kubelet"}"#), f64::from(up));
        assert_eq!([r#"pod="a""#, r#"job_id="9""#].map(|owner| places(&scrape, owner).len()), [up.into(), 1]);
        assert_eq!([scrape.values("amd_gpu_up"), scrape.values("amd_gpu_healthy")], [[1.0; 3]; 2]);
    };
    expect(1);
    for reply in [None, Some(Err(Status::resource_exhausted("rate limit"))), Some(Ok(vec![0xff; 9]))] {
        kubelet.answer(reply);
        expect(0);
    }
    drop(kubelet);
    expect(0);
    let _kubelet = start();
    expect(1);
    assert_eq!([server.times_logged("level=warn"), server.times_cleared("kubelet")], [4, 1], "a line for each cause");
}

#[test]
fn claims_that_a_feature_gate_hides_are_a_fault() {
    let machine = Machine::one(Model::Mi300x);
    let kubelet = Kubelet::start(machine.root());
    let prepare = |name: &str| {
        let path = format!("run/cdi/k8s.gpu.amd.com-gpu_{name}.yaml");
        machine.write(&path, "");
        std::fs::File::open(machine.root().join(path)).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    };
    let names_gate = || machine.run(&["once"]).log.contains("KubeletPodResourcesDynamicResources");
    prepare("common");
    assert!(!names_gate());
    prepare("c1a10001");
    assert!(names_gate());
    kubelet.allocate(&[("train", "gpu.amd.com", &["gpu-0-128"])]);
    assert!(!names_gate());
}

#[test]
fn a_kubelet_that_is_expected_and_missing_is_down() {
    let machine = machine();
    let mut in_pod = machine.command(&["once"]);
    in_pod.env("KUBERNETES_SERVICE_HOST", "10.96.0.1");
    for run in [Run::of(&mut in_pod), machine.run(&["once", "--workload.kubelet-socket", "unix:///nowhere.sock"])] {
        run.scrape().expect(r#"amd_exporter_source_up{source="kubelet"} 0"#);
        assert!(run.log.contains("must be mounted"), "{}", run.log);
    }
    let without = Run::of(in_pod.args(["--workload.kubelet-socket", "None"]));
    without.scrape().expect(r#"amd_exporter_source_up{source="kubelet"} absent"#);
}

#[test]
fn a_job_is_one_series_whether_its_prolog_or_its_processes_show_it() {
    let machine = machine();
    let fields = r#"{"SLURM_JOB_ID": "4711", "SLURM_JOB_USER": "grad", "SLURM_JOB_PARTITION": "gpu", "SLURM_CLUSTER_NAME": "north"}"#;
    ["0", "2", "5", "6"].iter().for_each(|index| machine.write(&format!("run/exporter/{index}"), fields));
    machine.start_rocm(10, "/slurm/uid_1001/job_4711/step_0", &[(1, 1, 4096)]);
    let labels = r#"kind="job",job_id="4711",job_user="grad",job_partition="gpu",job_cluster="north""#;
    let scrape = machine.once();
    assert_eq!(
        (places(&scrape, labels), scrape.count("amd_gpu_workload_info")),
        (["0.", "1.1", "2."].map(String::from).into(), 3)
    );
    scrape.expect(&format!(r#"amd_gpu_workload_memory_bytes{{{labels},pool="vram"}} 4096"#));
    assert_eq!(places(&machine.run(&["once", "--devices", "2"]).scrape(), labels), ["2."]);
}

#[test]
fn a_broken_prolog_file_is_skipped_and_logged_once() {
    let machine = machine();
    for (name, text) in
        [("0", r#"{"SLURM_JOB_ID": "1"}"#), ("1", r#"{"SLURM_JOB_ID": "#), ("2", "{}"), ("3", ""), ("notes", "?")]
    {
        machine.write(&format!("run/exporter/{name}"), text);
    }
    machine.write("run/exporter/4", &" ".repeat(1 << 20));
    let server = machine.serve(&[]);
    for _ in 0..2 {
        server.scrape().expect("amd_gpu_workload_info 1\namd_exporter_source_up{source=\"slurm_prolog\"} 0");
    }
    assert_eq!(
        ["no JSON object", "no SLURM_JOB_ID", "limit", "level=warn"].map(|text| server.times_logged(text)),
        [1, 1, 1, 3]
    );
    (0..5).for_each(|index| fs::remove_file(machine.root().join(format!("run/exporter/{index}"))).unwrap());
    server.scrape().expect("amd_gpu_workload_info absent\namd_exporter_source_up{source=\"slurm_prolog\"} 1");
}

#[test]
fn jobs_stay_on_their_gpus_when_another_vanishes_and_a_file_for_no_gpu_is_logged() {
    let machine = machine();
    for (name, job) in [("5", 1), ("137", 2), ("99", 3)] {
        machine.write(&format!("run/exporter/{name}"), &format!(r#"{{"SLURM_JOB_ID": "{job}"}}"#));
    }
    let server = machine.serve(&[]);
    assert_eq!(server.times_logged("gres.conf"), 1);
    fs::remove_file(machine.root().join("sys/bus/pci/drivers/amdgpu/0000:05:00.0")).unwrap();
    let scrape = server.scrape();
    assert_eq!([places(&scrape, r#"job_id="1""#), places(&scrape, r#"job_id="2""#)], [["2."], ["1.1"]]);
}

#[test]
fn partitions_and_their_pods_are_known_in_a_container_whose_reads_of_kfd_give_eperm() {
    let machine = machine();
    let kubelet = Kubelet::start(machine.root());
    kubelet.allocate(&[("split", "amd.com/gpu", &["amdgpu_xcp_8"]), ("claim", "gpu.amd.com", &["gpu-12-139"])]);
    let scrape = Run::of(machine.command(&["once"]).env("LD_PRELOAD", machine.shim("device_cgroup.c"))).scrape();
    assert_eq!([places(&scrape, r#"pod="split""#), places(&scrape, r#"pod="claim""#)], [["1.2"], ["1.3"]]);
    // Only KFD tells the target, so this shows that the errors were injected.
    assert_eq!((scrape.count("amd_gpu_partition_info"), scrape.labels("amd_gpu_info", "gfx_target").len()), (4, 0));
    assert_eq!(scrape.labels(r#"amd_gpu_engine_busy_ratio{device="1",xcc="7"}"#, "partition"), ["3"]);
}

#[test]
fn a_claim_that_names_a_whole_gpu_and_its_mode_is_placed_and_any_other_id_is_logged_once() {
    let machine = machine();
    let kubelet = Kubelet::start(machine.root());
    kubelet.allocate(&[
        ("claim", "gpu.amd.com", &["gpu-1-cpx-nps4", "gpu-2-spx-nps1"]),
        ("other", "gpu.amd.com", &["gpu-7-cpx-nps4", "mystery\"1"]),
    ]);
    let server = machine.serve(&[]);
    for scrape in [0; 3].map(|_| server.scrape()) {
        assert_eq!(places(&scrape, r#"kind="pod""#), ["1.", "2."]);
    }
    assert_eq!(["GPU 7", "mystery", "level=warn"].map(|text| server.times_logged(text)), [1, 1, 2]);
}
