//! `--dme.config`, and the file of the health socket. tests/grpcio.rs speaks to that socket.

use std::{
    fs,
    os::unix::{fs::PermissionsExt, net::UnixListener},
};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{
    DME_SOCKET, Machine, Run, Sdk, get,
    service::{Service, free_address},
};

fn config(machine: &Machine, text: &str) -> String {
    machine.write("config.json", text);
    format!("--dme.config={}", machine.root().join("config.json").display())
}

fn run(machine: &Machine, json: Value, flags: &[&str]) -> Run {
    machine.run(&[&["once", &config(machine, &json.to_string())], flags].concat())
}

#[test]
fn a_file_chooses_prefix_gpus_fields_and_labels_however_it_was_saved() {
    let machine = Machine::mi300x(2, (1, 9), 2);
    let json = json!({"CommonConfig": {"MetricsFieldPrefix": "x_"}, "GPUConfig": {"Selector": "1-2",
        "Fields": ["GPU_HEALTH", "gpu_nodes_total"], "Labels": ["CARD_VENDOR", "POD"],
        "CustomLabels": {"Rack": "a\"1", "CLUSTER_NAME": "lab"}}});
    let clean = serde_json::to_string_pretty(&json).unwrap();
    for text in [format!("\u{feff}{}\r\n", clean.replace('\n', "\r\n")), clean.replace("GPUConfig", "gpuconfig"), clean]
    {
        let run = machine.run(&["once", &config(&machine, &text)]);
        let scrape = run.scrape();
        assert_eq!(Vec::from_iter(scrape.names()), ["x_gpu_health", "x_gpu_nodes_total"]);
        let chosen = r#"x_gpu_health{rack="a\"1",cluster_name="lab",card_vendor="AMD",driver_version=""}"#;
        assert_eq!(scrape.labels(chosen, "gpu_id"), ["1", "2"]);
        scrape.expect(r#"x_gpu_nodes_total{rack="a\"1"} 4"#);
        assert!(!run.log.contains("warn"), "{}", run.log);
    }
    let scrape = run(&machine, json, &["--dme.prefix", "y_", "--names", "native,dme"]).scrape();
    assert_eq!([scrape.count("y_gpu_health"), scrape.count("amd_gpu_up")], [2, 2]);
}

#[test]
fn each_key_that_is_not_honoured_gets_one_warning_by_name() {
    let json = json!({"NICConfig": {"Fields": []}, "IFOEConfig": {},
        "CommonConfig": {"MetricsFieldPrefix": "1-", "Logging": {"Level": "INFO"}, "HealthService": {"PollingRate": "1d"}},
        "GPUConfig": {"Fields": ["GPU_HEALTH", "PCIE_RX"], "Labels": ["POD_UUID"], "ExtraPodLabels": {"a": "b"},
            "CustomLabels": {"gpu_id": "7", "my-rack": "1"}, "HealthThresholds": {"GPU_CPER_MAX_AGE": "1h"},
            "ProfilerConfig": {"PtlDelay": 1}}});
    let run = run(&Machine::mi300x(1, (1, 9), 1), json, &[]);
    run.scrape().expect(r#"gpu_health{gpu_id="0"} 1"#);
    let names = "NICConfig IFOEConfig MetricsFieldPrefix CommonConfig.Logging PollingRate PCIE_RX POD_UUID ExtraPodLabels \
                 CustomLabels.gpu_id my-rack GPU_CPER_MAX_AGE PtlDelay";
    names.split(' ').for_each(|name| assert_eq!(run.log.matches(name).count(), 1, "{name}: {}", run.log));
    assert_eq!(run.log.matches("level=warn").count(), names.split(' ').count());
}

#[test]
fn what_is_broken_is_refused_with_its_line_or_key() {
    let machine = Machine::with([]);
    let many = Value::from_iter((0..11).map(|n| (format!("a{n}"), "b")));
    for (text, cause) in [
        ("\n{\n  \"ServerPort\": 5000,\n}".into(), "line 4"),
        (json!({"ServerPort": 70_000}).to_string(), "ServerPort"),
        (json!({"GPUConfig": []}).to_string(), "GPUConfig must be an object"),
        (json!({"GPUConfig": {"Fields": "all"}}).to_string(), "GPUConfig.Fields"),
        (json!({"GPUConfig": {"Selector": "3-1"}}).to_string(), "Selector"),
        (json!({"GPUConfig": {"CustomLabels": many}}).to_string(), "limit of 10"),
        (" ".repeat(2 << 20), "limit of 1048576"),
    ] {
        machine.run(&["once", &config(&machine, &text)]).expect_refusal(&["config.json", cause]);
    }
}

#[test]
fn each_block_has_its_own_threshold() {
    let machine = Machine::mi300x(4, (1, 9), 1);
    for (gpu, block, count) in [(0, "umc", 2), (0, "pcie_bif", 1), (1, "umc", 3), (2, "gfx", 1)] {
        machine.put(gpu, &format!("ras/{block}_err_count"), format!("ue: {count}\nce: 0\n"));
    }
    let json = json!({"GPUConfig": {"HealthThresholds": {"GPU_ECC_UNCORRECT_UMC": 2, "GPU_ECC_UNCORRECT_BIF": 1}}});
    assert_eq!(run(&machine, json, &[]).scrape().values("amd_gpu_health"), [1.0, 0.0, 0.0, 1.0]);
    let native = machine.run(&["once", "--health.max-uncorrectable", "1, UMC = 2"]).scrape();
    assert_eq!(native.values("amd_gpu_healthy"), [1.0, 0.0, 1.0, 1.0]);
}

#[test]
fn the_profiler_switch_of_this_host_wins() {
    let machine = Machine::mi300x(1, (1, 9), 1);
    let sdk = Sdk::new(&machine);
    for (switches, count) in
        [(json!({"all": true}), 1), (json!({"all": true, "n1": false}), 0), (json!({"n1": true}), 1)]
    {
        let flag = config(&machine, &json!({"GPUConfig": {"ProfilerMetrics": switches}}).to_string());
        let mut command = sdk.command(&machine, &["once", &flag]);
        command.env_remove("AMD_EXPORTER_COUNTERS").envs([("DS_NODE_NAME", "n1"), ("NODE_NAME", "n2")]);
        assert_eq!(Run::of(&mut command).scrape().count("amd_gpu_prof_sq_waves"), count, "{switches}");
    }
}

/// The file's port is on every interface, so it is shown by a refusal and never opened.
#[test]
fn the_files_port_is_used_unless_a_flag_says_otherwise() {
    let (machine, address) = (Machine::mi300x(1, (1, 9), 1), free_address());
    let busy = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = busy.local_addr().unwrap().port();
    let flag = config(&machine, &json!({"ServerPort": port}).to_string());
    machine.run(&[&flag]).expect_refusal(&[&format!(":{port}")]);
    let _server = Service::start(&mut machine.command(&[&flag, "--web.listen-address", &address]), &address);
    assert!(get(&format!("http://{address}/metrics"), &[]).unwrap().text().contains("amd_gpu_health{"));
}

#[test]
fn the_socket_is_private_takes_the_place_of_a_dead_one_only_and_goes_with_the_server() {
    let machine = Machine::mi300x(1, (1, 9), 1);
    let path = machine.root().join(DME_SOCKET);
    drop(machine.serve(&["--names", "dme"]));
    assert!(!path.parent().unwrap().exists());
    machine.run(&["--dme.health", "--metrics", "temp"]).expect_refusal(&["needs the group health"]);

    fs::create_dir_all(path.parent().unwrap()).unwrap();
    let other = UnixListener::bind(&path).unwrap();
    machine.run(&["--dme.health", "--web.listen-address", "none"]).expect_refusal(&["another program serves it"]);
    drop(other);
    let mut server = machine.serve(&[&config(&machine, r#"{"CommonConfig": {"HealthService": {"Enable": true}}}"#)]);
    assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
    assert!(server.stop(Signal::TERM).success() && !path.exists());
}

#[test]
fn a_socket_that_another_program_has_taken_over_is_left_to_it() {
    let machine = Machine::mi300x(1, (1, 9), 1);
    let (path, mut server) = (machine.root().join(DME_SOCKET), machine.serve(&["--dme.health"]));
    fs::remove_file(&path).unwrap();
    let _other = UnixListener::bind(&path).unwrap();
    assert!(server.stop(Signal::TERM).success() && path.exists());
}

#[test]
fn null_is_nothing_wherever_it_stands() {
    let json = json!({"ServerPort": null, "CommonConfig": null, "GPUConfig": {"Fields": [null, "GPU_HEALTH"],
        "CustomLabels": {"rack": null}, "ProfilerMetrics": {"all": null}}});
    let scrape = run(&Machine::mi300x(1, (1, 9), 1), json, &[]).scrape();
    assert_eq!(Vec::from_iter(scrape.names()), ["amd_gpu_health"]);
}
