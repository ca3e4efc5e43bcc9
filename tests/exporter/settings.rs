//! Where settings come from, and how wrong ones are refused.

use std::{fs, net::TcpListener, process::Command};

use crate::support::{Machine, Run, exporter};

fn with_file(machine: &Machine, content: impl AsRef<[u8]>) -> Command {
    let path = machine.root().join("exporter.toml");
    fs::write(&path, content).unwrap();
    machine.command(&["once", "--config.file", path.to_str().unwrap()])
}

fn devices(command: &mut Command) -> String {
    Run::of(command).scrape().labels("amd_gpu_up", "device").concat()
}

#[test]
fn a_flag_wins_over_a_variable_which_wins_over_the_file() {
    let machine = Machine::mi300x(3, (1, 9), 1);
    let mut command = with_file(&machine, "devices = 0\n");
    assert_eq!(devices(&mut command), "0");
    assert_eq!(devices(command.env("AMD_EXPORTER_DEVICES", "01")), "1");
    assert_eq!(devices(command.env("AMD_EXPORTER_DEVICES", "")), "012");
    assert_eq!(devices(command.arg("--devices=2")), "2");
    assert_eq!(devices(command.arg("--devices=0")), "02", "a list may be given in parts");
    assert_eq!(devices(&mut machine.command(&["--devices", "1", "once"])), "1");
    let file = machine.root().join("exporter.toml");
    assert_eq!(devices(machine.command(&["once"]).env("AMD_EXPORTER_CONFIG_FILE", file)), "0");
}

#[test]
fn a_wrong_value_is_refused_only_if_nothing_overrides_it() {
    let machine = Machine::mi300x(1, (1, 9), 1);
    let mut command = with_file(&machine, "collect.timeout = 3\n");
    Run::of(&mut command).expect_refusal(&["collect.timeout in", "exporter.toml", "unit"]);
    assert_eq!(devices(command.env("AMD_EXPORTER_COLLECT_TIMEOUT", "3s")), "0");
    Run::of(command.arg("--collect.timeout=soon")).expect_refusal(&["--collect.timeout", "soon"]);
}

#[test]
fn a_file_means_the_same_however_it_was_saved_or_spelled() {
    let machine = Machine::mi300x(3, (1, 9), 1);
    let clean = "metrics = \"vcn_activity\"\ndevices = \"0,2\"\n[labels]\ninstance = \"copy\"\n[web]\nlisten-address = \":1\"\n";
    let listed = "metrics = [\"VCN_activity \"]\ndevices = [0, \"25:00.0\"]\nlabels.instance = \"copy\"\nWeb.listen_address = \":1\"";
    for content in [clean.into(), format!("\u{feff}{}", clean.replace('\n', " \r\n")), listed.into()] {
        let scrape = Run::of(&mut with_file(&machine, &content)).scrape();
        assert_eq!(scrape.labels(r#"amd_gpu_engine_busy_ratio{copy="3"}"#, "device"), ["0", "2"], "{content}");
        scrape.expect("amd_gpu_power_watts absent");
    }
}

#[test]
fn a_wrong_argument_is_refused_in_one_line_with_the_choices() {
    for (arguments, words) in [
        ("--metrics busy,tmp", &["--metrics", "\"tmp\"", "mem_usage, vcn_activity"][..]),
        ("--metrcs busy", &["--metrcs", "--metrics, --devices"]),
        ("--metrics", &["--metrics", "value is required"]),
        ("--devices 5-2", &["--devices", "5-2", "write 2-5"]),
        ("--devices 0,x", &["\"x\"", "ranges (2-5)"]),
        ("--devices 0-99999999999", &["0-99999999999", "ranges (2-5)"]),
        ("--backend rocm", &["\"rocm\"", "auto, amdsmi, sysfs"]),
        ("--collect.timeout 3", &["--collect.timeout", "such as 3s"]),
        ("--collect.timeout 0s", &["50ms to 10m"]),
        ("--web.listen-address 9450", &["\"9450\"", ":PORT"]),
        ("--labels.instance a-b", &["\"a-b\"", "letters"]),
        ("--labels.instance xcc", &["\"xcc\" is taken"]),
        ("--log.level loud", &["error, warn, info, debug"]),
        ("--path.rootfs /no/such/folder", &["--path.rootfs", "/no/such/folder", "No such file"]),
        ("--config.file /no/such.toml", &["/no/such.toml", "No such file"]),
        ("--config.file /dev/zero", &["limit of 1048576 bytes"]),
        ("--demo --backend amdsmi", &["--demo", "--backend amdsmi"]),
        ("--demo=mi400", &["mi300x, mi300x-cpx, radeon, apu"]),
    ] {
        Run::of(exporter(&["once"]).args(arguments.split(' '))).expect_refusal(words);
    }
    Run::of(&mut exporter(&["lsit"])).expect_refusal(&["\"lsit\"", "once, list"]);
    Run::of(exporter(&["once"]).env("AMD_EXPORTER_METRICS", "a\nb")).expect_refusal(&["AMD_EXPORTER_METRICS", "\"a\""]);
}

#[test]
fn a_wrong_file_is_refused_in_one_line_that_names_it() {
    let machine = Machine::with([]);
    for (content, words) in [
        (&b"[web]\nport = 1\n"[..], &["\"web.port\"", "web.listen-address"][..]),
        (b"metrics = \"busy\"\ndevices = 0,1\n", &["line 2"]),
        (b"[web]\nlisten-address =", &["line 2: the file ends"]),
        (b"# a\x01\n", &["line 1: unexpected character '\\u{1}'"]),
        (b"metrics = [\"tmp\"]\n", &["metrics in", "\"tmp\""]),
        (b"\"log.level\" = \"warn\"\nlog.level = \"info\"\n", &["log.level is set twice"]),
        (b"\xff\xfem\0e\0", &["not UTF-8"]),
    ] {
        Run::of(&mut with_file(&machine, content)).expect_refusal(&[words, &["exporter.toml"]].concat());
    }
}

#[test]
fn a_busy_port_is_refused() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap().to_string();
    Machine::with([]).run(&["--web.listen-address", &address]).expect_refusal(&[
        &address,
        "in use",
        "--web.listen-address",
    ]);
}

#[test]
fn the_variables_of_a_kubernetes_service_are_ignored_and_a_typo_is_pointed_out() {
    let machine = Machine::with([]);
    let run = Run::of(machine.command(&["once"]).envs([
        ("AMD_EXPORTER_PORT", "tcp://127.0.0.1:9450"),
        ("AMD_EXPORTER_PORT_9450_TCP_ADDR", "127.0.0.1"),
        ("AMD_EXPORTER_SERVICE_HOST", "127.0.0.1"),
        ("AMD_EXPORTER_METRICS_SERVICE_PORT", "9450"),
        ("AMD_EXPORTER_METRIC", "busy"),
    ]));
    run.succeeded();
    let warnings: Vec<_> = run.log.lines().filter(|line| line.contains("level=warn")).collect();
    assert!(matches!(warnings[..], [only] if only.contains("ignoring AMD_EXPORTER_METRIC,")), "{}", run.log);
}
