//! Problems, warnings and the one action for each GPU, and what it takes to end them.

use std::{fs, thread::sleep, time::Duration};

use rustix::process::Signal;

use crate::support::{Gpu, Machine, Model, Run, Scrape, Server, State, eventually};

pub const SUSTAIN: [&str; 2] = ["--health.sustain", "200ms"];

/// GPU 0's problems, its warnings and its action.
#[track_caller]
pub fn verdict(scrape: &Scrape) -> String {
    let of = |name: &str, label| scrape.labels(&format!(r#"amd_gpu_health_{name}{{device="0"}}"#), label).join(" ");
    assert_eq!(scrape.value(r#"amd_gpu_healthy{device="0"}"#), f64::from(of("problem", "check").is_empty()));
    [of("problem", "check"), of("warning", "check"), of("action", "action")].join("/")
}

#[track_caller]
pub fn await_verdict(server: &Server, expected: &str) {
    eventually(expected, || (verdict(&server.scrape()) == expected).then_some(()));
}

pub fn events(scrape: &Scrape, kind: &str) -> f64 {
    scrape.values(&format!(r#"amd_gpu_events_total{{kind="{kind}"}}"#)).iter().sum()
}

/// In the order of the GPUs.
pub fn actions(scrape: &Scrape) -> String {
    let each: Vec<_> =
        scrape.select("amd_gpu_health_action").iter().map(|(labels, _)| labels["action"].as_str()).collect();
    each.join(" ")
}

pub fn node(gpus: usize) -> Machine {
    let machine = Machine::mi300x(gpus, (1, 9), 1);
    machine.log(0, &[]);
    machine
}

#[test]
fn each_warning_is_on_its_gpu_alone_and_leaves_it_fit() {
    type Change = fn(&Machine);
    let changes: [(&str, Change); _] = [
        ("/pcie_speed/inspect", |machine| machine.set(0, &[("pcie_link_speed", 25)])),
        ("/pcie_width/inspect", |machine| machine.set(0, &[("pcie_link_width", 8)])),
        ("/xgmi_width/inspect", |machine| machine.set(0, &[("xgmi_link_width", 4)])),
        ("/xgmi_speed/inspect", |machine| machine.set(0, &[("xgmi_link_speed", 16)])),
        ("/pcie_replays/watch", |machine| machine.set(0, &[("pcie_replay_count_acc", 7500)])),
        ("/pcie_errors/watch", |machine| machine.put(0, "aer_dev_fatal", "TOTAL_ERR_FATAL 2\n")),
        ("/pcie_errors/watch", |machine| machine.put(0, "../../aer_dev_correctable", "TOTAL_ERR_COR 500\n")),
        ("/ecc_correctable/watch", |machine| machine.put(0, "ras/umc_err_count", "ue: 0\nce: 2000000\n")),
        ("/ecc_deferred/watch", |machine| machine.put(0, "ras/umc_err_count", "ue: 0\nce: 0\nde: 1\n")),
        ("/repeated_resets/watch", |machine| {
            machine.log(0, &["ring gfx timeout, signaled", "GPU reset begin!", "GPU reset(1) succeeded!"].repeat(3))
        }),
        ("/bad_page_warning/watch", |machine| machine.log(0, &["RAS records:120 exceeds 90% of threshold:128"])),
        ("/power_cap/watch", |machine| machine.put(0, "hwmon/power1_cap", "500000000\n")),
        ("/firmware/watch", |machine| {
            machine.put(0, "fw_version/smc_fw_version", "0x00550000\n");
            machine.put(0, "reloaded", "");
        }),
        ("/unowned_memory/reset", |machine| machine.set(0, &[("average_gfx_activity", 0)])),
    ];
    for (expected, change) in changes {
        let machine = node(3);
        let server = machine.serve(&SUSTAIN);
        assert_eq!(verdict(&server.scrape()), "//");
        change(&machine);
        await_verdict(&server, expected);
        assert_eq!(server.scrape().labels("amd_gpu_health_action", "device"), ["0"]);
    }
}

#[test]
fn what_is_normal_is_no_warning() {
    let radeon = Machine::one(Model::Radeon);
    radeon.set(0, &[("pcie_link_speed", 25), ("average_gfx_activity", 0)]);
    let in_a_slow_slot = Machine::one(Model::Mi300x);
    in_a_slow_slot.put(0, "../../../max_link_speed", "16.0 GT/s PCIe\n");
    in_a_slow_slot.set(0, &[("pcie_link_speed", 160)]);
    let guest = Machine::with([Gpu { device_id: 0x74b5, ..Gpu::new(0, Model::Mi300x) }]);
    guest.set(0, &[("xgmi_link_width", 4), ("pcie_link_speed", 25)]);
    let waiting_job = node(2);
    waiting_job.set(0, &[("average_gfx_activity", 0)]);
    waiting_job.start_rocm(10, "/", &[(0, 0, 100 << 30)]);
    waiting_job.put(0, "hwmon/power1_cap", "500000000\n");
    for machine in [radeon, in_a_slow_slot, guest, waiting_job] {
        let server = machine.serve(&SUSTAIN);
        sleep(Duration::from_millis(200));
        assert_eq!(verdict(&server.scrape()), "//");
    }
}

#[test]
fn one_hot_reading_is_no_problem() {
    let machine = node(1);
    machine.set(0, &[("temperature_hotspot", 100)]);
    assert_eq!(verdict(&machine.serve(&[]).scrape()), "//");
    await_verdict(&machine.serve(&SUSTAIN), "temperature//inspect");
}

#[test]
fn while_an_instincts_table_is_refused_its_sensors_zeros_are_not_served() {
    let machine = node(1);
    let server = machine.serve(&[]);
    machine.remove(0, &["gpu_metrics"]);
    fs::create_dir(machine.file(0, "gpu_metrics")).unwrap();
    machine.put(0, "gpu_busy_percent", "0\n");
    server
        .scrape()
        .expect("amd_gpu_up 0 \n amd_gpu_busy_ratio absent \n amd_gpu_temperature_celsius absent \n amd_gpu_healthy 1");
    machine.log(0, &["{1}uncorrectable hardware error(ERREVENT_ATHUB_INTERRUPT) detected!"]);
    await_verdict(&server, "fatal_error//reboot");
    machine.remove(0, &["gpu_metrics"]);
    machine.set(0, &[]);
    await_verdict(&server, "//");
}

#[test]
fn a_table_that_opens_but_gives_eacces_is_a_fatal_error_at_once() {
    let machine = node(1);
    let scrape = Run::of(machine.command(&["once"]).env("LD_PRELOAD", machine.shim("fatal_error.c"))).scrape();
    assert_eq!((verdict(&scrape).as_str(), scrape.count("amd_gpu_power_watts")), ("fatal_error//reboot", 0));
}

#[test]
fn frozen_firmware_gives_no_readings_and_is_a_problem_until_it_runs() {
    let machine = node(1);
    let server = machine.serve(&[]);
    for (seconds, expected) in [(7215, "//"), (7275, "frozen_firmware//reset")] {
        machine.set(0, &[("system_clock_counter", seconds * 1_000_000_000)]);
        let scrape = server.scrape();
        assert_eq!(verdict(&scrape), expected);
        let of_table = [
            "busy_ratio",
            "power_watts",
            "energy_joules_total",
            "clock_hertz",
            "temperature_celsius",
            "pcie_link_width",
        ];
        assert_eq!(
            (of_table.map(|name| scrape.count(&format!("amd_gpu_{name}"))), scrape.count("amd_gpu_memory_used_bytes")),
            ([0; 6], 2)
        );
    }
    machine.node.advance(machine.root(), 90.0).unwrap();
    assert_eq!(verdict(&server.scrape()), "//");
}

#[test]
fn a_logged_problem_ends_only_when_the_driver_says_that_the_gpu_works() {
    let machine = node(1);
    let server = machine.serve(&["--health.ignore", "repeated_resets"]);
    for (message, expected, recovery) in [
        ("GPU reset(1) failed", "reset_failed//reboot", "GPU reset(2) succeeded!"),
        ("GPU recovery disabled.", "recovery_disabled//reboot", "GPU reset(3) succeeded!"),
        ("device lost from bus!", "device_lost//reboot", "[drm] Initialized amdgpu 3.57.0 for 0000:05:00.0 on minor 1"),
        (
            "Fatal error during GPU init",
            "init_failed//reboot",
            "[drm] Initialized amdgpu 3.57.0 for 0000:05:00.0 on minor 1",
        ),
    ] {
        machine.log(0, &["SMU: No response", message]);
        await_verdict(&server, expected);
        machine.log(0, &[recovery]);
        await_verdict(&server, "//");
    }
}

#[test]
fn an_uncorrectable_error_grows_old_only_after_a_reset() {
    let machine = node(1);
    let server = machine.serve(&["--health.error-age", "100ms"]);
    machine.put(0, "ras/umc_err_count", "ue: 1\nce: 0\n");
    server.scrape();
    sleep(Duration::from_millis(200));
    assert_eq!(verdict(&server.scrape()), "ecc_uncorrectable//reset");
    machine.log(0, &["GPU reset begin!. Source:  2", "GPU reset(1) succeeded!"]);
    await_verdict(&server, "//");
}

#[test]
fn advice_escalates_with_each_boot_in_which_a_fault_returns_until_the_gpu_is_forgotten() {
    let (machine, state) = (node(1), State::new());
    for (boot, action) in (1..).zip(["reboot", "reboot", "inspect", "replace"]) {
        machine.boot(boot);
        let mut server = state.serve(&machine, &[]);
        assert_eq!(verdict(&server.scrape()), "//");
        machine.log(0, &["GPU reset begin!", "GPU reset(1) failed"]);
        await_verdict(&server, &format!("reset_failed//{action}"));
        server.stop(Signal::TERM);
        assert_eq!(verdict(&state.serve(&machine, &[]).scrape()), format!("reset_failed//{action}"));
    }
    machine.run(&["forget", "0", &state.flag()]).succeeded();
    let server = state.serve(&machine, &[]);
    assert_eq!(verdict(&server.scrape()), "//");
    machine.log(0, &["GPU reset(2) failed"]);
    await_verdict(&server, "reset_failed//reboot");
}

#[test]
fn the_bad_page_limit_outlasts_a_reboot_and_follows_the_card_to_another_slot() {
    let (machine, state) = (node(2), State::new());
    machine.boot(1);
    machine.log(1, &["Saved bad pages 128 reaches threshold value 128"]);
    assert_eq!(state.serve(&machine, &[]).scrape().values("amd_gpu_healthy"), [1.0, 0.0]);
    machine.boot(2);
    let ids = [0, 1].map(|gpu| fs::read(machine.file(gpu, "unique_id")).unwrap());
    (0..2).for_each(|gpu| machine.put(gpu, "unique_id", &ids[1 - gpu]));
    let scrape = state.serve(&machine, &[]).scrape();
    assert_eq!(
        (verdict(&scrape).as_str(), scrape.values("amd_gpu_healthy")),
        ("bad_page_limit//replace", vec![0.0, 1.0])
    );
}

#[test]
fn only_the_gpu_that_stops_its_hive_is_named_and_escalated_and_every_job_is_told() {
    let (machine, state) = (node(3), State::new());
    for boot in 1..=4 {
        machine.boot(boot);
        let job = 10 + u32::from(boot);
        machine.allocate(0, job);
        let server = state.serve(&machine, &[]);
        machine.log(0, &["{1}uncorrectable hardware error(ERREVENT_ATHUB_INTERRUPT) detected!"]);
        machine.log(2, &["{1}1 new uncorrectable hardware errors detected in umc block"]);
        machine.log(0, &["GPU reset end with ret = -19"]);
        let restores = [0, 1, 2].map(|gpu| machine.refuse(gpu));
        await_verdict(&server, "fatal_error reset_failed//reboot");
        server
            .scrape()
            .expect(&format!(r#"amd_gpu_workload_events_total{{job_id="{job}",event="fatal_interrupt"}} 1"#));
        let advice = if boot == 4 { "ecc_uncorrectable: replace" } else { "" };
        let check = state.run(&machine, &["check"]).output;
        assert!(check.starts_with(&format!("UNFIT: GPU 2 (0000:25:00.0) {advice}")), "{check}");
        restores.into_iter().for_each(|restore| restore());
    }
}

#[test]
fn a_driver_that_is_reloaded_in_each_boot_counts_against_no_card() {
    let (machine, state) = (node(1), State::new());
    for boot in 1..=4 {
        machine.boot(boot);
        let server = state.serve(&machine, &[]);
        let link = machine.root().join("sys/bus/pci/drivers/amdgpu/0000:05:00.0");
        let (target, driver) = (fs::read_link(&link).unwrap(), machine.file(0, "driver"));
        fs::remove_file(&link).unwrap();
        let _ = fs::remove_file(driver);
        await_verdict(&server, "vanished//reboot");
        std::os::unix::fs::symlink(target, link).unwrap();
    }
}

#[test]
fn a_logged_error_counts_until_a_reload_and_by_its_blocks_limit() {
    let error = "1 new uncorrectable hardware errors detected in umc block";
    let machine = node(1);
    machine.log(0, &[error]);
    assert_eq!(verdict(&machine.once()), "ecc_uncorrectable//reset");
    assert_eq!(verdict(&machine.run(&["once", "--health.max-uncorrectable", "umc=4"]).scrape()), "//");
    machine.log(0, &["[drm] Initialized amdgpu 3.57.0 for 0000:05:00.0 on minor 1"]);
    assert_eq!(verdict(&machine.once()), "//");
}
