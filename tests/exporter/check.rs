//! `check`, with and without a server.

use std::{thread, time::Duration};

use rustix::process::Signal;
use serde_json::Value;

use crate::support::{Machine, Model, State, eventually};

/// The exit code and the first line.
fn check(machine: &Machine, flags: &[&str]) -> (i32, String) {
    let run = machine.run(&[&["check"], flags].concat());
    (run.status.code().unwrap(), run.output.lines().next().unwrap().into())
}

#[test]
fn it_judges_the_gpus_and_nothing_else_in_each_format() {
    let machine = Machine::mi300x(3, (1, 9), 1);
    machine.write("run/exporter/0", r#"{"SLURM_JOB_"#);
    let both = |flags: &[&str]| {
        let (usual, of_nagios) = (check(&machine, flags), check(&machine, &[flags, &["--format", "Nagios"]].concat()));
        assert!(usual.1.len() <= 80 && of_nagios.1.len() <= 80, "{of_nagios:?}");
        (usual.0, of_nagios.0, usual.1)
    };
    assert_eq!(both(&[]), (0, 0, "OK: 3 of 3 GPUs are fit for work".into()));
    machine.set(0, &[("pcie_link_width", 8)]);
    assert_eq!(both(&[]), (0, 1, "WARNING: GPU 0 (0000:05:00.0) pcie_width: inspect".into()));
    assert_eq!(both(&["--health.expected-gpus", "4"]), (1, 2, "UNFIT: 1 of 4 expected GPUs missing: reboot".into()));
    machine.put(1, "ras/umc_err_count", "ue: 1\nce: 0\n");
    machine.unbind(2, None);
    assert_eq!(both(&[]), (1, 2, "UNFIT: GPU 2 (0000:25:00.0) no_driver: reboot (and 1 more)".into()));
    let json: Value = serde_json::from_str(&check(&machine, &["--format", "json"]).1).unwrap();
    assert_eq!(
        [&json["outcome"], &json["gpus"][1]["health"]["action"], &json["gpus"][1]["serial"]],
        ["unfit", "reset", "SIMULATED001"]
    );
}

#[test]
fn a_mistake_of_its_own_never_says_unfit() {
    let machine = Machine::one(Model::Mi300x);
    for flags in [
        &["--no-such-flag"][..],
        &["--collect.timeout", "soon"],
        &["--config.file", "/no/such.toml"],
        &["--devices", "none"],
    ] {
        let (code, line) = check(&machine, flags);
        assert!(code == 2 && line.len() <= 80 && line.starts_with("UNKNOWN: "), "{line}");
        assert_eq!(check(&machine, &[flags, &["--format=nagios"]].concat()).0, 3);
    }
    assert_eq!(check(&Machine::with([]), &[]).0, 2);
}

#[test]
fn alone_it_finds_a_hung_gpu_frozen_firmware_and_what_the_log_says() {
    let machine = Machine::mi300x(2, (1, 9), 1);
    let release = machine.hang(1, "gpu_metrics");
    assert_eq!(
        check(&machine, &["--health.sustain", "1s"]),
        (1, "UNFIT: GPU 1 (0000:15:00.0) unresponsive: reset".into())
    );
    release();
    thread::scope(|scope| {
        let frozen = scope.spawn(|| check(&machine, &[]));
        for seconds in (7200..).take_while(|_| !frozen.is_finished()) {
            let mut values = machine.node.gpus[0].values(0.0);
            values.set("system_clock_counter", seconds * 1_000_000_000);
            let mut table = std::fs::File::options().write(true).open(machine.file(0, "gpu_metrics")).unwrap();
            std::io::Write::write_all(&mut table, &machine.node.gpus[0].table(&values)).unwrap();
            thread::sleep(Duration::from_millis(20));
        }
        assert_eq!(frozen.join().unwrap(), (1, "UNFIT: GPU 0 (0000:05:00.0) frozen_firmware: reset".into()));
    });
    machine.log(0, &["GPU reset(1) failed"]);
    assert_eq!(check(&machine, &[]), (1, "UNFIT: GPU 0 (0000:05:00.0) reset_failed: reboot".into()));
}

#[test]
fn it_agrees_with_the_running_server_whatever_its_passwords_and_cannot_tell_if_that_is_stuck() {
    let (machine, state) = (Machine::one(Model::Mi300x), State::new());
    machine.write("web.yml", &format!("basic_auth_users: {{ada: '{}'}}", bcrypt::hash("a", 4).unwrap()));
    machine.set(0, &[("temperature_hotspot", 100)]);
    assert_eq!(check(&machine, &[]).0, 2);
    let config = format!("--web.config.file={}", machine.root().join("web.yml").display());
    for (of_server, of_check) in
        [(state.flag(), state.flag()), ("--state.folder=none".into(), "--web.listen-address=:0".into())]
    {
        let server = machine.serve(&[&of_server, &config, "--health.sustain", "100ms"]);
        eventually("the server's verdict", || (check(&machine, &[&of_check]).0 == 1).then_some(()));
        server.signal(Signal::STOP);
        let stuck = check(&machine, &[&of_check]);
        server.signal(Signal::CONT);
        assert_eq!(stuck.0, 2, "{}", stuck.1);
    }
}

#[test]
fn with_no_server_and_no_flags_it_has_the_packages_history() {
    let machine = Machine::mi300x(2, (1, 9), 1);
    let folder = machine.root().join("var/lib/amd-exporter");
    drop(machine.serve(&["--state.folder", folder.to_str().unwrap()]));
    machine.unplug(1);
    assert_eq!(check(&machine, &[]), (1, "UNFIT: GPU 1 (0000:15:00.0) vanished: reboot".into()));
    // As under the unit of a monitor that has a state folder of its own.
    assert_eq!(State::new().run(&machine, &["check"]).status.code(), Some(1));
}
