//! Whether a GPU is healthy, and why not.

use std::{fs, thread::sleep, time::Duration};

use rustix::process::Signal;

use crate::support::{Gpu, Machine, Model, Scrape, Server, State, eventually};

/// GPU 0's problems, which must agree with its `amd_gpu_healthy`, and its warnings.
#[track_caller]
fn problems(scrape: &Scrape) -> String {
    let checks = scrape.labels(r#"amd_gpu_health_problem{device="0"}"#, "check");
    assert_eq!(scrape.value(r#"amd_gpu_healthy{device="0"}"#), f64::from(checks.is_empty()));
    [checks, scrape.labels(r#"amd_gpu_health_warning{device="0"}"#, "check")].concat().join(" ")
}

fn once(machine: &Machine, arguments: &[&str]) -> String {
    problems(&machine.run(&[&["once", "--metrics", "health"], arguments].concat()).scrape())
}

fn await_problems(server: &Server, expected: &str) {
    eventually(expected, || (problems(&server.scrape()) == expected).then_some(()));
}

/// One of the driver's own.
const RESET: [&str; 2] = ["GPU reset begin!. Source:  2", "GPU reset(1) succeeded!"];

fn pages(states: &str) -> String {
    states.chars().map(|state| format!("0x00012345 : 0x00001000 : {state}\n")).collect()
}

#[test]
fn each_problem_comes_and_goes_with_its_cause_and_on_its_gpu_alone() {
    let machine = Machine::mi300x(2, (1, 9), 1);
    let server = machine.serve(&["--metrics", "health"]);
    let faults: [(&str, &dyn Fn()); 3] = [
        ("ecc_uncorrectable", &|| machine.put(0, "ras/gfx_err_count", "ue: 1\nce: 0\n")),
        ("pending_pages", &|| machine.put(0, "ras/gpu_vram_bad_pages", pages("RP"))),
        ("retired_pages", &|| machine.put(0, "ras/gpu_vram_bad_pages", pages(&("R".repeat(60) + &"F".repeat(41))))),
    ];
    for (check, cause) in faults {
        cause();
        let scrape = server.scrape();
        assert_eq!((problems(&scrape).as_str(), scrape.values("amd_gpu_healthy")), (check, vec![0.0, 1.0]));
        machine.put(0, "ras/gfx_err_count", "ue: 0\nce: 900\n");
        machine.put(0, "ras/gpu_vram_bad_pages", pages(&"R".repeat(100)));
        machine.set(0, &[("temperature_mem", 104)]);
        assert_eq!(problems(&server.scrape()), "");
    }
    assert_eq!([server.times_logged("is unhealthy"), server.times_cleared("is unhealthy")], [3, 3]);
}

#[test]
fn an_xgmi_link_is_a_problem_only_if_it_stays_down() {
    let machine = Machine::mi300x(2, (1, 9), 1);
    machine.edit(0, |values| _ = values.set_all("xgmi_link_status", [0xffff, 1, 0, 1, 1, 1, 1, 1]));
    let alone = machine.run(&["check"]);
    assert!(alone.output.starts_with("UNFIT: GPU 0 (0000:05:00.0) xgmi_link"), "{}", alone.output);
    assert_eq!(problems(&machine.serve(&[]).scrape()), "");
    let server = machine.serve(&["--health.sustain", "200ms"]);
    await_problems(&server, "xgmi_link");
    assert_eq!((server.scrape().values("amd_gpu_healthy"), server.times_logged("links down: 2")), (vec![0.0, 1.0], 1));
    machine.set(0, &[]);
    assert_eq!(problems(&server.scrape()), "");
}

#[test]
fn thresholds_are_settings_and_checks_can_be_left_out() {
    let machine = Machine::one(Model::Mi300x);
    machine.put(0, "ras/umc_err_count", "ue: 1\nce: 0\n");
    machine.put(0, "ras/gfx_err_count", "ue: 2\nce: 0\n");
    machine.put(0, "ras/gpu_vram_bad_pages", pages("RRP"));
    machine.set(0, &[("temperature_hotspot", 95)]);
    assert_eq!(once(&machine, &["--health.max-uncorrectable", "2"]), "ecc_uncorrectable pending_pages");
    assert_eq!(once(&machine, &["--health.max-uncorrectable", "3", "--health.max-pending-pages", "1"]), "");
    let strict = ["--health.max-retired-pages", "1", "--health.temperature-margin", "5"];
    let others = ["--health.ignore", "ECC_uncorrectable; pending_pages", "--health.sustain", "50ms"];
    await_problems(&machine.serve(&[strict, others].concat()), "retired_pages temperature");
    machine
        .run(&["once", "--health.ignore", "ecc"])
        .expect_refusal(&["--health.ignore", "ecc_uncorrectable, pending_pages"]);
    machine.run(&["once", "--health.error-age", "forever"]).expect_refusal(&["or never"]);
}

#[test]
fn an_old_error_stops_counting_and_a_new_one_counts_again() {
    let machine = Machine::one(Model::Mi300x);
    machine.put(0, "ras/umc_err_count", "ue: 4\nce: 0\n");
    machine.log(0, &RESET);
    let [forgetful, lasting] = ["300ms", "Never"].map(|age| machine.serve(&["--health.error-age", age]));
    await_problems(&forgetful, "");
    // A count that cannot be read for a moment is neither a reload nor a cure.
    for counts in ["Query currently inaccessible\n", "ue: 4\nce: 0\n"] {
        machine.put(0, "ras/umc_err_count", counts);
        assert_eq!([problems(&forgetful.scrape()), problems(&lasting.scrape())], ["", "ecc_uncorrectable"]);
    }
    machine.put(0, "ras/umc_err_count", "ue: 5\nce: 0\n");
    assert_eq!(problems(&forgetful.scrape()), "ecc_uncorrectable");
}

#[test]
fn a_radeons_narrow_link_counts_only_under_sustained_load_or_if_it_never_saves_power() {
    let machine = Machine::one(Model::Radeon);
    let link = |lanes, busy| machine.set(0, &[("pcie_link_width", lanes), ("average_gfx_activity", busy)]);
    machine.put(0, "pp_dpm_pcie", "0: 2.5GT/s, x1 310Mhz *\n1: 16.0GT/s, x16 619Mhz \n");
    link(1, 3);
    let server = machine.serve(&["--health.sustain", "200ms"]);
    sleep(Duration::from_millis(300));
    assert_eq!(problems(&server.scrape()), "");
    link(4, 99);
    assert_eq!(problems(&server.scrape()), "");
    await_problems(&server, "pcie_width");
    link(16, 99);
    assert_eq!(problems(&server.scrape()), "");

    link(8, 0);
    machine.put(0, "pp_dpm_pcie", "0: 2.5GT/s, x16 250Mhz \n1: 16.0GT/s, x16 1143Mhz *\n");
    assert_eq!(once(&machine, &[]), "pcie_width");
    // The slot, above the card's two bridges, has no more.
    machine.put(0, "../../../max_link_width", "8\n");
    assert_eq!(once(&machine, &[]), "");
    // Or a port further up has no more.
    machine.put(0, "../../../max_link_width", "16\n");
    machine.put(0, "../../../../max_link_width", "8\n");
    assert_eq!(once(&machine, &[]), "");
}

#[test]
fn the_link_is_judged_at_the_cards_edge_and_never_on_an_apu_or_a_virtual_function() {
    let machine = Machine::one(Model::Radeon);
    machine.set(0, &[("pcie_link_width", 0xffff)]);
    machine.put(0, "pp_dpm_pcie", "0: 2.5GT/s, x16 \n");
    machine.put(0, "../../current_link_width", "4\n");
    assert_eq!(once(&machine, &[]), "pcie_width");

    for gpu in [
        Gpu::new(0, Model::Apu),
        Gpu { device_id: 0x74a0, ..Gpu::new(0, Model::Mi300x) },
        Gpu { device_id: 0x74b5, ..Gpu::new(0, Model::Mi300x) },
    ] {
        let machine = Machine::with([gpu]);
        machine.set(0, &[("pcie_link_width", 1)]);
        machine.put(0, "current_link_width", "1\n");
        machine.put(0, "pp_dpm_pcie", "0: 2.5GT/s, x16 \n");
        assert_eq!(once(&machine, &[]), "");
    }
}

#[test]
fn a_missed_poll_changes_no_verdict() {
    let machine = Machine::mi300x(2, (1, 9), 1);
    machine.put(1, "ras/gpu_vram_bad_pages", pages("P"));
    let server = machine.serve(&["--collect.timeout", "500ms"]);
    let _releases = [0, 1].map(|gpu| machine.hang(gpu, "gpu_metrics"));
    for _ in 0..3 {
        let scrape = server.scrape();
        assert_eq!([scrape.values("amd_gpu_up"), scrape.values("amd_gpu_healthy")], [[0.0, 0.0], [1.0, 0.0]]);
    }
    // With no earlier answer, nothing is known.
    machine.run(&["once", "--collect.timeout", "200ms"]).scrape().expect("amd_gpu_healthy absent");
}

#[test]
fn a_gpu_that_hangs_or_refuses_for_long_is_unresponsive_until_it_answers() {
    let machine = Machine::one(Model::Mi300x);
    let server = machine.serve(&["--collect.timeout", "300ms", "--health.sustain", "1s"]);
    let release = machine.hang(0, "gpu_metrics");
    await_problems(&server, "unresponsive");
    release();
    await_problems(&server, "");

    let restore = machine.refuse(0);
    assert_eq!(problems(&server.scrape()), "");
    await_problems(&server, "unresponsive");
    restore();
    await_problems(&server, "");
}

#[test]
fn falling_silent_is_an_event_unless_a_logged_failure_explains_it() {
    let overheat: fn(&Machine) = |machine| machine.set(0, &[("temperature_hotspot", 104)]);
    let fail_reset: fn(&Machine) = |machine| machine.log(0, &["GPU reset(1) failed"]);
    for (problem, cause, expected) in [("temperature", overheat, 1.0), ("reset_failed", fail_reset, 0.0)] {
        let machine = Machine::one(Model::Mi300x);
        machine.write("dev/kmsg", "");
        let server = machine.serve(&["--health.sustain", "300ms"]);
        cause(&machine);
        await_problems(&server, problem);
        let _restore = machine.refuse(0);
        await_problems(&server, &format!("{problem} unresponsive"));
        let events: f64 = server.scrape().values(r#"amd_gpu_events_total{kind="unresponsive"}"#).iter().sum();
        assert_eq!(events, expected, "{problem}");
    }
}

#[test]
fn a_gpu_that_vanishes_is_unhealthy_until_it_returns() {
    let machine = Machine::mi300x(2, (1, 9), 1);
    let server = machine.serve(&[]);
    let (bound, aside) = (machine.root().join("sys/bus/pci/drivers/amdgpu/0000:05:00.0"), machine.root().join("aside"));
    fs::rename(&bound, &aside).unwrap();
    let scrape = server.scrape();
    assert_eq!((problems(&scrape).as_str(), scrape.values("amd_gpu_healthy")), ("vanished", vec![0.0, 1.0]));
    fs::rename(aside, bound).unwrap();
    assert_eq!(problems(&server.scrape()), "");
}

#[test]
fn sleep_and_failures_of_the_exporters_own_make_no_gpu_unhealthy() {
    let machine = Machine::one(Model::Radeon);
    let server = machine.serve(&["--collect.timeout", "300ms", "--health.sustain", "50ms"]);
    machine.put(0, "power/runtime_status", "suspended\n");
    (0..3).for_each(|_| assert_eq!(problems(&server.scrape()), ""));
    machine.put(0, "power/runtime_status", "active\n");

    // One descriptor is left, for the scrape itself.
    let restore = server.limit_descriptors(1);
    let scrapes = [0; 4].map(|_| server.scrape());
    let is_blamed = |scrape: &Scrape| scrape.values("amd_gpu_healthy") == [0.0];
    assert!(scrapes[0].value("amd_gpu_up") == 0.0 && !scrapes.iter().any(is_blamed));
    restore();
    let _release = machine.break_list();
    assert!(![0; 3].map(|_| server.scrape()).iter().any(is_blamed));
}

#[test]
fn a_virtual_functions_xgmi_links_are_not_judged() {
    let machine = Machine::with([Gpu { device_id: 0x74b5, ..Gpu::new(0, Model::Mi300x) }]);
    machine.edit(0, |values| _ = values.set_all("xgmi_link_status", [0; 8]));
    assert_eq!(once(&machine, &[]), "");
}

#[test]
fn a_gpu_without_a_table_whose_readings_all_end_is_unresponsive() {
    let machine = Machine::with([Gpu { device_id: 0x67df, ..Gpu::new(0, Model::Mi300x) }]);
    let server = machine.serve(&["--health.sustain", "100ms"]);
    let _restore = machine.refuse(0);
    machine.remove(0, &["gpu_metrics", "xcp"]);
    await_problems(&server, "unresponsive");
}

#[test]
fn a_gpu_without_a_table_that_was_dead_before_the_start_is_unresponsive_too() {
    let machine = Machine::with([Gpu { device_id: 0x687f, ..Gpu::new(0, Model::Mi300x) }]);
    let _restore = machine.refuse(0);
    machine.remove(0, &["gpu_metrics", "xcp"]);
    let server = machine.serve(&["--health.sustain", "100ms"]);
    eventually("the verdict", || (server.scrape().values("amd_gpu_healthy") == [0.0]).then_some(()));
    server.scrape().expect("amd_gpu_up 0 \n amd_gpu_health_problem{check=\"unresponsive\"} 1");
}

#[test]
fn neither_a_restart_nor_a_crash_heals_a_gpu_that_hangs() {
    let (machine, state) = (Machine::one(Model::Mi300x), State::new());
    let flags = ["--collect.timeout", "300ms", "--health.sustain", "2s"];
    let mut server = state.serve(&machine, &flags);
    let release = machine.hang(0, "gpu_metrics");
    await_problems(&server, "unresponsive");
    eventually("the verdict is saved", || state.text().contains(r#""silence":["#).then_some(()));
    for signal in [Signal::KILL, Signal::TERM] {
        server.stop(signal);
        server = state.serve(&machine, &flags);
        assert_eq!(problems(&server.scrape()), "unresponsive");
    }
    release();
    await_problems(&server, "");
}

#[test]
fn a_restart_does_not_renew_an_old_error_but_one_after_a_reload_or_a_reboot_is_new() {
    let (machine, state) = (Machine::one(Model::Mi300x), State::new());
    let serve = || state.serve(&machine, &["--health.error-age", "3s"]);
    let link = machine.root().join("sys/bus/pci/drivers/amdgpu/0000:05:00.0");
    let reload = || {
        std::os::unix::fs::symlink(machine.file(0, ""), link.with_extension("new")).unwrap();
        fs::rename(link.with_extension("new"), &link).unwrap();
    };
    machine.boot(1);
    machine.put(0, "ras/umc_err_count", "ue: 1\nce: 0\n");
    for start_counting_again in [&reload as &dyn Fn(), &|| machine.boot(2)] {
        machine.log(0, &RESET);
        await_problems(&serve(), "");
        assert_eq!(problems(&serve().scrape()), "");
        start_counting_again();
        assert_eq!(problems(&serve().scrape()), "ecc_uncorrectable");
    }
}

#[test]
fn a_fault_that_keeps_returning_is_logged_three_times() {
    let machine = Machine::one(Model::Mi300x);
    let server = machine.serve(&[]);
    for states in ["P", "R"].repeat(6) {
        machine.put(0, "ras/gpu_vram_bad_pages", pages(states));
        assert_eq!(problems(&server.scrape()).is_empty(), states == "R");
    }
    assert_eq!(
        [server.times_logged("unhealthy"), server.times_cleared("unhealthy"), server.times_cleared("keeps returning")],
        [3, 3, 1]
    );
}
