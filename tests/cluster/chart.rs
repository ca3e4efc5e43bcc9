//! The chart, installed with the images that tests/ship/images builds.

use std::{
    env, fs,
    os::unix::{fs::symlink, net::UnixStream},
    process::Command,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use crate::{
    cluster::{GpuPod, kubectl, machine, object, with_file},
    release::{ITS_OBJECTS, KINDS, NAME, Release, inside, scrape, warnings},
    support::{
        Load, Machine, Pki, Run, eventually,
        service::{Service, free_address, query},
        tools,
    },
};

/// Configured as the Prometheus operator would for the monitor: its own target labels first, then the monitor's rules.
fn prometheus(machine: &Machine, role: &str, endpoint: &Value) -> (Service, String) {
    let copy = |(from, to)| json!({"source_labels": [format!("__meta_kubernetes_{from}")], "target_label": to});
    let keep = json!({"action": "keep", "source_labels": ["__meta_kubernetes_pod_container_port_name"], "regex": endpoint["port"]});
    let of_operator = [
        ("namespace", "namespace"),
        ("pod_name", "pod"),
        ("pod_container_name", "container"),
        ("service_name", "service"),
    ];
    let own = endpoint["relabelings"]
        .to_string()
        .replace("sourceLabels", "source_labels")
        .replace("targetLabel", "target_label");
    let rules = [vec![keep], of_operator.map(copy).into(), serde_json::from_str(&own).unwrap()].concat();
    let discovery = json!({"role": role, "kubeconfig_file": env::var("KUBECONFIG").unwrap()});
    let job = json!({"job_name": NAME, "honor_labels": endpoint["honorLabels"], "kubernetes_sd_configs": [discovery], "relabel_configs": rules});
    machine.write("prometheus.yml", &json!({"global": {"scrape_interval": "1s"}, "scrape_configs": [job]}).to_string());
    let (address, mut command) = (free_address(), Command::new("prometheus"));
    command.args([
        "--config.file=prometheus.yml",
        &format!("--storage.tsdb.path={role}"),
        &format!("--web.listen-address={address}"),
    ]);
    (Service::start(command.current_dir(machine.root()), &address), address)
}

#[test]
fn the_default_pod_is_confined_and_prometheus_sees_the_node_and_a_gpus_owner() {
    let machine = machine();
    machine.node.write_nics(machine.root()).unwrap();
    let (release, owner) = (Release(&machine), GpuPod::start());
    let on = json!({"enabled": true});
    for (monitor, key, role) in
        [("serviceMonitor", "endpoints", "endpointslice"), ("podMonitor", "podMetricsEndpoints", "pod")]
    {
        let pod = release
            .apply("exporter", json!({monitor: on, "prometheusRule": on, "dashboards": on, "networkPolicy": on}));
        assert_eq!(
            scrape(&pod)
                .gpu_differences(&machine.once())
                .iter()
                .find(|series| !series.starts_with("amd_gpu_workload_info") && !series.contains("_total")),
            None
        );
        assert_eq!((warnings(&pod), scrape(&pod).count("amd_rdma_port_bytes_total")), (vec![], 16));
        let probe = "grep -E 'CapEff|NoNewPrivs' /proc/1/status; for path in / /host/sys/*; do test -w $path && echo $path; done; ls /run/secrets; true";
        assert_eq!(inside(&pod, probe), "CapEff:\t0000000000000000\nNoNewPrivs:\t1\n");
        assert_eq!(
            inside(&pod, "echo /host/sys/*"),
            "/host/sys/bus /host/sys/class /host/sys/devices /host/sys/module\n"
        );

        let (_prometheus, address) =
            prometheus(&machine, role, &object(&[&monitor.to_lowercase(), NAME])["spec"][key][0]);
        let owners =
            eventually("a scrape", || Some(query(&address, "amd_gpu_workload_info")).filter(|found| !found.is_empty()));
        let mut gpus: Vec<_> = owners.iter().map(|(labels, _)| labels["pci_address"].as_str().unwrap()).collect();
        gpus.sort_unstable();
        assert_eq!(gpus, owner.gpus());
        let labels = ["instance", "namespace", "pod", "container"].map(|name| &owners[0].0[name]);
        assert_eq!(labels, ["node1", "default", "two-gpus", "main"]);
        assert_eq!(
            query(&address, r#"amd_gpu_up{instance="node1",pod="",namespace="",container="",service=""}"#).len(),
            8
        );
    }
    let source = fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/alerts/rules.yml")).unwrap();
    assert_eq!(object(&["prometheusrule", NAME])["spec"], serde_saphyr::from_str::<Value>(&source).unwrap());
    let fleet = object(&["configmap", "amd-exporter-fleet"])["data"]["amd-exporter-fleet.json"].take();
    assert_eq!(fleet, fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/dashboards/fleet.json")).unwrap());
    drop(release);
    assert_eq!(object(&[KINDS, ITS_OBJECTS])["items"], json!([]));
}

#[test]
fn changed_settings_roll_the_pod_and_each_feature_has_the_access_that_it_needs() {
    let machine = machine();
    let (release, owner) = (Release(&machine), GpuPod::start());
    let without_pods = |metrics| json!({"features": {"pods": false}, "config": {"metrics": metrics}});
    let (first, second) =
        (release.apply("exporter", without_pods("all")), release.apply("exporter", without_pods("power,workload")));
    assert_ne!(first["metadata"]["uid"], second["metadata"]["uid"]);
    assert_eq!((inside(&second, "id -u").trim(), warnings(&second)), ("65534", vec![]));
    assert_eq!(
        ["amd_gpu_power_watts", "amd_gpu_healthy", "amd_gpu_workload_info"].map(|name| scrape(&second).count(name)),
        [8, 0, 0]
    );

    owner.use_vram(&machine, 4096);
    let pod = release.apply("exporter", json!({"features": {"processes": true}}));
    scrape(&pod)
        .expect("amd_gpu_workload_memory_bytes{pod=\"two-gpus\"} 4096\namd_exporter_source_up{source=\"processes\"} 1");
    assert!(!kubectl(&["logs", pod["metadata"]["name"].as_str().unwrap()]).contains("CAP_SYS_PTRACE"));

    let pod = release.apply("exporter", json!({"config": {"demo": true, "counters": {"select": ["GRBM_COUNT"]}}}));
    assert_eq!(scrape(&pod).count(r#"amd_gpu_info{simulated="true"}"#), 8);
}

#[test]
fn a_new_pod_misses_the_gpu_that_its_predecessor_knew_as_root_and_as_another_user() {
    for is_root in [true, false] {
        let machine = machine();
        let release = Release(&machine);
        let values = |limit: u32| json!({"features": {"pods": is_root}, "config": {"workload": {"limit": limit}}});
        release.apply("exporter", values(1));
        machine.unplug(2);
        let pod = release.apply("exporter", values(2));
        scrape(&pod).expect(r#"amd_gpu_health_problem{device="2",pci_address="0000:46:00.0",check="vanished"} 1"#);
        let logged = warnings(&pod);
        assert!(
            logged.len() == 2 && logged[0].contains("vanished") && logged[1].contains("event=device_lost"),
            "{logged:?}"
        );
        for command in ["amd-exporter check", "amd-exporter check --url localhost"] {
            let said = inside(&pod, &format!("{command} || true"));
            assert!(said.starts_with("UNFIT: GPU 2 (0000:46:00.0) vanished") && !said.contains("alone"), "{said}");
        }
        assert!(inside(&pod, "amd-exporter forget 2").starts_with("Forgot device 2 (0000:46:00.0).\n"));
        scrape(&pod).expect("amd_node_gpus_expected 7 \n amd_node_gpus_missing 0");
    }
}

#[test]
fn probes_pass_with_tls_client_certificates_and_passwords() {
    let (machine, pki) = (machine(), Pki::new());
    let config = "tls_server_config: {cert_file: server.pem, key_file: server.key, client_ca_file: ca.pem, \
                  client_auth_type: RequireAndVerifyClientCert}\nbasic_auth_users:\n  prometheus: ";
    fs::write(pki.file("web.yml"), format!("{config}{}", bcrypt::hash("right", 4).unwrap())).unwrap();
    let data = ["web.yml", "server.pem", "server.key", "ca.pem"]
        .map(|name| (name, BASE64_STANDARD.encode(fs::read(pki.file(name)).unwrap())));
    let secret =
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "web"}, "data": Value::from_iter(data)});
    with_file("kubectl", &["apply"], &secret).succeeded();
    let release = Release(&machine);
    let pod = release.apply("exporter", json!({"secrets": {"web": "web"}, "tls": true}));
    let mut curl = Command::new("curl");
    curl.args([
        "--silent",
        "--insecure",
        "--noproxy",
        "*",
        &format!("https://{}:9450/metrics", pod["status"]["podIP"].as_str().unwrap()),
    ]);
    assert_eq!(Run::of(&mut curl).succeeded(), "A client certificate is needed.\n");
    curl.args(["--user", "prometheus:right", "--cert"])
        .arg(pki.file("client.pem"))
        .arg("--key")
        .arg(pki.file("client.key"));
    assert_eq!(Run::of(&mut curl).scrape().count("amd_gpu_up"), 8);
}

#[test]
fn with_the_amdsmi_switch_that_image_serves_through_amds_library() {
    let machine = machine();
    // The kernel's side of the devices, as in tests/tools/on-node.
    for entry in fs::read_dir(machine.root().join("sys/class/drm")).unwrap().map(Result::unwrap) {
        let minor: u64 =
            fs::read_to_string(entry.path().join("dev")).unwrap().trim().split_once(':').unwrap().1.parse().unwrap();
        let device = format!("dev/dri/{}", entry.file_name().display());
        machine.write(&device, "");
        fs::File::create(machine.root().join(device)).unwrap().set_len(0x414d << 24 | 226 << 12 | minor).unwrap();
    }
    ["fs/cgroup", "class/net", "class/scsi_host"]
        .iter()
        .for_each(|folder| fs::create_dir_all(machine.root().join("sys").join(folder)).unwrap());
    let (headers, shim) = (tools().join("runtime/usr/include/libdrm"), machine.root().join("shim.so"));
    symlink(&headers, machine.root().join("drm")).unwrap();
    let mut compiler = Command::new("cc");
    compiler.args(["-shared", "-fPIC", concat!(env!("CARGO_MANIFEST_DIR"), "/tests/tools/shim.c"), "-o"]).arg(&shim);
    Run::of(compiler.arg("-I").arg(headers).arg("-I").arg(machine.root())).succeeded();

    let release = Release(&machine);
    let pod = release.apply(
        "amdsmi",
        json!({
            "features": {"amdsmi": true},
            "hostPaths": {"dev": machine.root().join("dev")},
            "extraEnv": [{"name": "LD_PRELOAD", "value": "/shim.so"}],
            "extraVolumes": [{"name": "shim", "hostPath": {"path": shim}}],
            "extraVolumeMounts": [{"name": "shim", "mountPath": "/shim.so"}],
        }),
    );
    let by_library = r#"amd_gpu_backend_info{backend="amdsmi"}"#;
    eventually("the library has loaded", || {
        (scrape(&pod).count(by_library) == 8 || !warnings(&pod).is_empty()).then_some(())
    });
    assert_eq!(warnings(&pod), [""; 0]);
    assert_eq!(scrape(&pod).values("amd_gpu_power_watts"), machine.once().values("amd_gpu_power_watts"));
}

#[test]
fn with_counters_a_pod_that_starts_before_the_driver_gets_kfd_when_it_appears() {
    let machine = machine();
    ["dev/dri/other", "sys/fs/cgroup/other"].iter().for_each(|path| machine.write(path, ""));
    let release = Release(&machine);
    let values = json!({"features": {"counters": true}, "hostPaths": {"dev": machine.root().join("dev")}});
    let pod = release.apply("exporter", values);
    assert_eq!(inside(&pod, "cat /dev/kfd; true"), "");
    machine.write("dev/kfd", "the host's");
    assert_eq!(inside(&pod, "cat /dev/kfd"), "the host's");
}

#[test]
fn one_switch_serves_dmes_names_port_and_socket() {
    let machine = machine();
    let (release, owner, folder) = (Release(&machine), GpuPod::start(), machine.root().join("dme"));
    let dme = json!({"enabled": true, "config": {"GPUConfig": {"CustomLabels": {"cluster_name": "lab"}}}});
    let pod = release.apply("exporter", json!({"dme": dme, "hostPaths": {"dme": folder}}));
    assert_eq!(object(&["service", NAME])["spec"]["ports"][0]["port"], 5000);
    let scrape = scrape(&pod);
    let owned =
        scrape.count(r#"amd_gpu_health{hostname="node1",cluster_name="lab",pod="two-gpus",namespace="default"}"#);
    assert_eq!((owned, scrape.count("amd_gpu_up"), warnings(&pod)), (owner.gpus().len(), 8, Vec::new()));
    UnixStream::connect(folder.join("amdgpu_device_metrics_exporter_grpc.socket")).unwrap();
}

#[test]
fn a_pod_gets_its_report() {
    let machine = machine();
    let mut loads = Vec::from_iter((0..8).map(|gpu| Load::new(&machine, gpu)));
    let release = Release(&machine);
    let (pod, owner) = (release.apply("exporter", json!({})), GpuPod::start());
    let report = || -> Value {
        serde_json::from_str(&inside(&pod, "amd-exporter report --pod default/two-gpus --json")).unwrap()
    };
    assert_eq!(report()["is_running"], true);
    loads.iter_mut().for_each(|load| load.run(100.0, 500.0, 1.0));
    drop(owner);
    let report = eventually("it has ended", || Some(report()).filter(|report| report["is_running"] == false));
    assert_eq!(
        (report["energy_joules"].as_f64().unwrap().round(), report["gpus"].as_array().unwrap().len()),
        (100_000.0, 2)
    );
}
