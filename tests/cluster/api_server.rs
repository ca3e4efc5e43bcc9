//! The features that use the API server, and the pod under the taints of AMD's operator.

use std::{
    process::Command,
    time::{Duration, Instant},
};

use serde_json::{Value, json};

use crate::{
    cluster::{GpuPod, kubectl, machine, object, with_file},
    release::{ITS_OBJECTS, NAME, Release, inside, python, scrape, warnings},
    support::{
        Load, Machine, Run, assert_close, eventually, exporter,
        service::{Service, free_address, query},
    },
};

/// With every feature that uses the API server, and the health socket.
fn install(release: &Release) -> Value {
    let values = json!({
        "features": {"podInfo": true, "nodeCondition": true, "podEvents": true, "healthSocket": true},
        "config": {"kubernetes": {"pod-labels": ["team", "app.kubernetes.io/name"]}, "collect": {"slow-interval": 0}},
        "hostPaths": {"dme": release.0.root().join("dme")},
    });
    release.apply("exporter", values)
}

fn condition() -> Value {
    let conditions = object(&["node", "node1"])["status"]["conditions"].take();
    conditions.as_array().unwrap().iter().find(|each| each["type"] == "AmdGpuUnfit").cloned().unwrap_or_default()
}

/// The verdict follows the scrapes.
#[track_caller]
fn await_condition(pod: &Value, status: &str, reason: &str) -> Value {
    eventually(&format!("the condition is {status}, {reason}"), || {
        scrape(pod);
        Some(condition()).filter(|found| found["status"] == status && found["reason"] == reason)
    })
}

fn template(labels: Value) -> Value {
    let resources = json!({"limits": {"amd.com/gpu": 1}});
    let container =
        json!({"name": "main", "image": "localhost/pause:1", "imagePullPolicy": "Never", "resources": resources});
    json!({"metadata": {"labels": labels}, "spec": {"containers": [container], "terminationGracePeriodSeconds": 1}})
}

fn create(api_version: &str, kind: &str, name: &str, mut object: Value) {
    object["apiVersion"] = api_version.into();
    object["kind"] = kind.into();
    object["metadata"]["name"] = name.into();
    with_file("kubectl", &["create"], &object).succeeded();
}

/// Two pods each of an Indexed Job, a Deployment and a JobSet, in the namespace `ml`.
fn start_workloads() {
    kubectl(&["create", "namespace", "ml"]);
    eventually("it has an account", || object(&["serviceaccounts", "-n", "ml"])["items"].get(0).cloned());
    let in_ml = json!({"namespace": "ml"});
    let of_job_set = json!({"team": "vision", "jobset.sigs.k8s.io/jobset-name": "llm"});
    for (name, labels) in [("sweep", json!({"team": "vision"})), ("llm-workers-0", of_job_set)] {
        let mut template = template(labels);
        template["spec"]["restartPolicy"] = "Never".into();
        let spec = json!({"completionMode": "Indexed", "completions": 2, "parallelism": 2, "template": template});
        create("batch/v1", "Job", name, json!({"metadata": in_ml, "spec": spec}));
    }
    let labels = json!({"team": "search", "app.kubernetes.io/name": "chat", "private": "x"});
    let spec = json!({"replicas": 2, "selector": {"matchLabels": labels}, "template": template(labels.clone())});
    create("apps/v1", "Deployment", "chat", json!({"metadata": in_ml, "spec": spec}));
}

fn prometheus(machine: &Machine, pod: &Value) -> (Service, String) {
    let target = format!("{}:9450", pod["status"]["podIP"].as_str().unwrap());
    let job = json!({"job_name": "amd", "scrape_interval": "1s", "static_configs": [{"targets": [target]}]});
    machine.write("prometheus.yml", &json!({"scrape_configs": [job]}).to_string());
    let (address, mut command) = (free_address(), Command::new("prometheus"));
    command.args(["--config.file=prometheus.yml", &format!("--web.listen-address={address}")]);
    (Service::start(command.current_dir(machine.root()), &address), address)
}

#[test]
fn pods_get_their_controllers_groups_and_labels_and_a_team_its_bill() {
    let machine = machine();
    let mut loads: Vec<_> = (0..8).map(|gpu| Load::new(&machine, gpu)).collect();
    let release = Release(&machine);
    let pod = install(&release);
    let (_prometheus, address) = prometheus(&machine, &pod);
    start_workloads();
    eventually("six pods", || (scrape(&pod).count("amd_workload_pod_info") == 6).then_some(()));
    let page = scrape(&pod);
    for labels in [
        r#"controller_kind="Job",controller="sweep",label_team="vision""#,
        r#"controller_kind="JobSet",controller="llm",group="llm",label_team="vision""#,
        r#"controller_kind="Deployment",controller="chat",label_team="search",label_app_kubernetes_io_name="chat""#,
    ] {
        let found = page.select(&format!("amd_workload_pod_info{{{labels}}}"));
        assert_eq!(found.len(), 2, "{labels}");
        assert_eq!(found[0].0.len(), labels.split(',').count() + 2, "{found:?}");
    }

    // Each pod uses 0.5 kWh.
    for load in &mut loads {
        load.run(3600.0, 500.0, 1.0);
    }
    scrape(&pod);
    kubectl(&["delete", "jobs,deployments", "--all", "-n", "ml", "--cascade=foreground"]);
    eventually("all have ended", || (query(&address, "amd_gpu_workload_end_time_seconds").len() == 6).then_some(()));
    assert_eq!(scrape(&pod).count("amd_workload_pod_info"), 6);

    let here = |flags: &str| inside(&pod, &format!("amd-exporter report --json {flags}"));
    let stored = |flags: &str| {
        Run::of(exporter(&["report", "--json", "--prometheus", &address]).args(flags.split(' '))).succeeded().to_owned()
    };
    for report in [&here as &dyn Fn(&str) -> String, &stored] {
        let report = |flags| serde_json::from_str::<Value>(&report(flags)).unwrap();
        for (keys, expected) in [
            ("--by label:team", &[("vision", 2.0), ("search", 1.0)][..]),
            ("--by controller", &[("ml/Job/sweep", 1.0), ("ml/JobSet/llm", 1.0), ("ml/Deployment/chat", 1.0)]),
        ] {
            let totals = report(keys)["totals"].take();
            assert_eq!(totals.as_array().unwrap().len(), expected.len(), "{totals}");
            for (name, kwh) in expected {
                let total = totals.as_array().unwrap().iter().find(|total| total["name"] == *name);
                assert_close(total.unwrap()["kwh"].as_f64().unwrap(), *kwh);
            }
        }
        let group = report("--group ml/llm");
        assert_close(group["energy_joules"].as_f64().unwrap(), 3.6e6);
        assert_eq!(group["gpus"].as_array().unwrap().len(), 2);
    }
    assert_eq!(warnings(&pod), [""; 0]);
    kubectl(&["delete", "namespace", "ml", "--wait=false"]);
}

#[test]
fn a_broken_gpu_shows_in_the_condition_its_pods_events_and_the_health_socket_until_its_repair() {
    let machine = machine();
    let (release, owner) = (Release(&machine), GpuPod::start());
    let pod = install(&release);
    let address = owner.gpus().remove(0);
    let gpu = machine.node.gpus.iter().position(|gpu| gpu.address() == address).unwrap();
    let unhealthy = || -> Vec<String> {
        let socket = machine.root().join("dme/amdgpu_device_metrics_exporter_grpc.socket");
        let listed = Run::of(python("health_client.py").arg(socket).arg("List"));
        let states = listed.succeeded().lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        states
            .filter(|state| state["Health"] != "healthy")
            .map(|state| state["Device"].as_str().unwrap().into())
            .collect()
    };
    let await_event = |words: &str| {
        eventually(words, || kubectl(&["describe", "pod", "two-gpus"]).contains(words).then_some(()));
    };
    assert_eq!(await_condition(&pod, "False", "Fit")["message"], "OK: 8 of 8 GPUs are fit for work");
    assert_eq!(scrape(&pod).count("amd_gpu_health"), 0, "DME's names are off");

    machine.put(gpu, "ras/umc_err_count", "ue: 1\nce: 0\n");
    let first_line = inside(&pod, "amd-exporter check | head -n 1");
    assert_eq!(await_condition(&pod, "True", "Unfit")["message"], first_line.trim());
    await_event(&format!("ecc_uncorrectable on GPU {gpu} ({address})"));
    await_event("AmdGpuUnfit");
    assert_eq!(unhealthy(), [address.as_str()]);

    machine.put(gpu, "ras/umc_err_count", "ue: 0\nce: 0\n");
    await_condition(&pod, "False", "Fit");
    await_event(&format!("GPU {gpu} ({address}) is fit for work again"));
    assert_eq!(unhealthy(), [""; 0]);

    let load_again = machine.unload();
    await_condition(&pod, "False", "Waiting");
    load_again();
    await_condition(&pod, "False", "Fit");
    let mend = machine.break_list();
    await_condition(&pod, "Unknown", "CannotTell");
    mend();
    await_condition(&pod, "False", "Fit");

    kubectl(&["delete", "daemonset", NAME, "--cascade=foreground"]);
    assert_eq!([&condition()["status"], &condition()["reason"]], ["Unknown", "ExporterStopped"]);

    let manual = include_str!("../../docs/kubernetes-api.md");
    let removal = manual.lines().find(|line| line.starts_with("kubectl patch node")).unwrap();
    Run::of(Command::new("sh").args(["-c", &removal.replace("NODE", "node1")])).succeeded();
    assert_eq!(condition(), Value::Null);
}

#[test]
fn a_pod_that_has_its_predecessors_name_is_told_of_its_own_faults() {
    let machine = machine();
    let release = Release(&machine);
    let pod = install(&release);
    for errors in 1..=2 {
        let owner = GpuPod::start();
        let uid = object(&["pod", "two-gpus"])["metadata"]["uid"].take();
        let running = || scrape(&pod).count("amd_gpu_workload_held_seconds_total") == 2 * errors;
        eventually("it has accounts of its own", || running().then_some(()));
        let address = owner.gpus().remove(0);
        let gpu = machine.node.gpus.iter().position(|gpu| gpu.address() == address).unwrap();
        machine.put(gpu, "ras/umc_err_count", format!("ue: {errors}\nce: 0\n"));
        let its_own =
            format!("--field-selector=reason=AmdGpuHardwareFault,involvedObject.uid={}", uid.as_str().unwrap());
        eventually("it is told", || {
            scrape(&pod);
            object(&["events", &its_own])["items"].get(0).cloned()
        });
    }
}

#[test]
fn a_pods_token_writes_only_its_own_nodes_condition_and_its_own_pods_events() {
    let machine = machine();
    let (release, _owner) = (Release(&machine), GpuPod::start());
    let pod = install(&release);
    let token = inside(&pod, "cat /run/secrets/kubernetes.io/serviceaccount/token");
    create("v1", "Node", "node2", json!({}));
    let mut elsewhere = template(json!({}));
    elsewhere["spec"]["nodeName"] = "node2".into();
    create("v1", "Pod", "elsewhere", elsewhere);

    let patch = |node: &str, patch: Value| {
        let (path, body) = (format!("https://127.0.0.1/api/v1/nodes/{node}/status?dryRun=All"), patch.to_string());
        let mut curl = Command::new("curl");
        curl.args(["-sk", "--noproxy", "*", "-X", "PATCH", "--oauth2-bearer", &token, "--data", &body, &path]);
        let reply = Run::of(curl.args(["-H", "Content-Type: application/strategic-merge-patch+json"]));
        serde_json::from_str::<Value>(reply.succeeded()).unwrap()["message"].as_str().unwrap_or("allowed").to_owned()
    };
    let set = |kind| json!({"status": {"conditions": [{"type": kind, "status": "Unknown", "reason": "Test"}]}});
    let event = |pod: &str, host: &str| {
        let target = json!({"kind": "Pod", "namespace": "default", "name": pod, "uid": object(&["pod", pod])["metadata"]["uid"]});
        let event = json!({
            "apiVersion": "v1", "kind": "Event", "involvedObject": target, "source": {"component": "amd-exporter", "host": host},
            "metadata": {"name": "test", "labels": {"app.kubernetes.io/managed-by": "amd-exporter"}},
        });
        let run = with_file("kubectl", &["--token", &token, "create", "--dry-run=server"], &event);
        if run.status.success() { "allowed".into() } else { run.log }
    };
    let expect = |words: &str, attempt: &dyn Fn() -> String| {
        // A new policy takes a moment to hold.
        eventually(words, || attempt().contains(words).then_some(()));
    };
    expect("only to its own node", &|| patch("node2", set("AmdGpuUnfit")));
    expect("only the condition", &|| patch("node1", set("Ready")));
    expect("only the condition", &|| patch("node1", json!({"metadata": {"labels": {"pool": "other"}}})));
    expect("only the condition", &|| patch("node1", json!({"status": {"allocatable": {"amd.com/gpu": "0"}}})));
    expect("that of its own node", &|| event("two-gpus", "node2"));
    expect("pods of its own node", &|| event("elsewhere", "node1"));
    assert_eq!([patch("node1", set("AmdGpuUnfit")), event("two-gpus", "node1")], ["allowed"; 2]);
    kubectl(&["delete", "pod/elsewhere", "node/node2", "--force"]);
}

/// Freezes the API server of the lab's own process namespace, until this is dropped.
struct Frozen;

fn signal_api_server(signal: &str) {
    Run::of(Command::new("pkill").args([signal, "--exact", "kube-apiserver"])).succeeded();
}

impl Frozen {
    fn start() -> Self {
        signal_api_server("-STOP");
        Self
    }
}

impl Drop for Frozen {
    fn drop(&mut self) {
        signal_api_server("-CONT");
    }
}

#[test]
fn a_stopped_api_server_costs_no_scrape_and_no_account_and_learns_of_a_fault_afterwards() {
    let machine = machine();
    let mut loads: Vec<_> = (0..8).map(|gpu| Load::new(&machine, gpu)).collect();
    let (release, _owner) = (Release(&machine), GpuPod::start());
    let pod = install(&release);
    await_condition(&pod, "False", "Fit");
    let source = r#"amd_exporter_source_up{source="kubernetes"}"#;

    let frozen = Frozen::start();
    machine.put(7, "ras/umc_err_count", "ue: 1\nce: 0\n");
    for load in &mut loads {
        load.run(100.0, 500.0, 1.0);
    }
    let page = eventually("a write has timed out", || {
        let started = Instant::now();
        let page = scrape(&pod);
        // Far below the 10 s for which a request to the server waits.
        assert!(started.elapsed() < Duration::from_secs(5));
        assert_eq!([page.count("amd_gpu_power_watts"), page.count("amd_workload_pod_info")], [8, 1]);
        Some(page).filter(|page| page.value(source) == 0.0)
    });
    assert_close(page.values("amd_gpu_workload_energy_joules_total").iter().sum(), 100_000.0);
    drop(frozen);
    await_condition(&pod, "True", "Unfit");
    eventually("it has recovered", || (scrape(&pod).value(source) == 1.0).then_some(()));
}

#[test]
fn the_pod_stays_and_comes_back_under_each_of_the_operators_taints() {
    let machine = machine();
    let release = Release(&machine);
    let first = release.apply("exporter", json!({"tolerations": []}));
    let taints =
        ["amd-gpu-unhealthy=AmdGpuUnfit:NoSchedule", "amd-dcm=up:NoExecute", "amd-gpu-driver-upgrade=true:NoSchedule"];
    kubectl(&[&["taint", "node", "node1"][..], &taints].concat());
    let all_pods = || object(&["pods", ITS_OBJECTS])["items"].take();
    let outcome = std::panic::catch_unwind(|| {
        // The controller evicts within a moment.
        std::thread::sleep(Duration::from_secs(3));
        let metadata = all_pods()[0]["metadata"].take();
        assert_eq!((&metadata["uid"], &metadata["deletionTimestamp"]), (&first["metadata"]["uid"], &Value::Null));
        kubectl(&["delete", "pods", ITS_OBJECTS]);
        eventually("it is back", || (all_pods()[0]["status"]["containerStatuses"][0]["ready"] == true).then_some(()));
    });
    kubectl(&["taint", "node", "node1", "amd-gpu-unhealthy-", "amd-dcm-", "amd-gpu-driver-upgrade-"]);
    outcome.unwrap();
}
