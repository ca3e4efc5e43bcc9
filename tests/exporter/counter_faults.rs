//! Counting must not harm a job, and must not serve what it did not count.

use std::{fs, thread::sleep, time::Duration};

use rustix::process::{Pid, Signal, kill_process};

use crate::support::{
    Chip, Gpu, Machine, Model, Run, Scrape, Sdk, eventually,
    sdk::{ROCM_6_4, ROCM_7_2},
};

const HITS: &str = r#"amd_gpu_pmc_events_total{device="0",counter="TCC_HIT",xcc="0",block_instance="0"}"#;

fn node(gpus: usize) -> (Machine, Sdk) {
    let machine = Machine::mi300x(gpus, (1, 9), 1);
    let sdk = Sdk::new(&machine);
    (machine, sdk)
}

/// For several intervals, no further child starts.
#[track_caller]
fn assert_rests(sdk: &Sdk) {
    let loads = sdk.calls("load").len();
    sleep(Duration::from_secs(1));
    assert_eq!((sdk.calls("load").len(), sdk.holds_kfd()), (loads, false));
}

#[test]
fn a_child_that_hangs_or_aborts_anywhere_costs_only_the_counters() {
    let (machine, sdk) = node(1);
    for call in ["configure", "runtime", "list", "start", "sample", "stop", "exit"] {
        for (trap, timeout, logged) in [("hang", "500ms", "in time"), ("abort", "30s", "Check failed")] {
            let arguments = ["once", "--metrics", "counters,power", "--counters.timeout", timeout];
            let run = sdk.switch(&format!("{trap}:{call}")).run(&machine, &arguments);
            let scrape = run.scrape();
            scrape.expect_uncounted(0, "failed");
            scrape.expect(r#"amd_exporter_source_up{source="counters"} 0"#);
            assert_eq!(scrape.count("amd_gpu_power_watts"), 1);
            assert!(run.log.contains(logged) && !sdk.holds_kfd(), "{trap}:{call} {}", run.log);
        }
    }
}

#[test]
fn scrapes_go_on_while_the_child_hangs() {
    let (machine, sdk) = node(1);
    let server = sdk.switch("hang:sample").serve(&machine, &["--counters.timeout", "10m"]);
    eventually("the child hangs", || sdk.calls("hanging").pop());
    server.scrape().expect_uncounted(0, "starting");
    drop(server);
    eventually("the child has gone", || (!sdk.holds_kfd()).then_some(()));
}

#[test]
fn totals_go_on_after_a_failure_but_the_third_stops_counting_whatever_the_marker_does() {
    let (machine, sdk) = node(1);
    let server = sdk.serve(&machine, &["--counters.interval", "500ms"]);
    let before = server.await_reason("ok").value(HITS);
    sdk.switch("abort:sample");
    server.await_reason("failed").expect_uncounted(0, "failed");
    sdk.switch("");
    assert!(server.await_reason("ok").value(HITS) > before);

    sdk.switch("abort:sample");
    server.await_reason("stopped").expect_uncounted(0, "stopped");
    let logged = ["it is tried again", "failed three times", "on 0000:05:00.0"].map(|text| server.times_logged(text));
    assert_eq!(logged, [2, 1, 3]);
    sdk.switch("");
    machine.pause();
    server.await_reason("paused");
    machine.resume();
    server.await_reason("stopped");
    assert_rests(&sdk);
    assert_eq!(server.children(), [0; 0]);
}

#[test]
fn a_gpu_whose_counting_ends_the_child_is_given_up_alone_but_a_second_one_stops_all() {
    for trap in ["hang", "abort"] {
        let (machine, sdk) = node(3);
        let server = sdk.switch(&format!("{trap}:sample@40008")).serve(&machine, &["--counters.timeout", "3s"]);
        let await_reasons = |expected: [&str; 3]| {
            let has_them = |scrape: &Scrape| (0..3).all(|gpu| scrape.reasons(gpu) == [expected[gpu]]);
            eventually(&expected.join(" "), || Some(server.scrape()).filter(has_them))
        };
        await_reasons(["ok", "stopped", "ok"]).expect_uncounted(1, "stopped");
        assert_eq!(sdk.calls("start 40008").len(), 3);
        sdk.switch("abort:sample@40016");
        await_reasons(["stopped"; 3]);
        assert_rests(&sdk);
    }
}

#[test]
fn a_reset_costs_the_counters_only_the_cycles_that_fall_in_it() {
    let (machine, sdk) = node(2);
    let server = sdk.serve(&machine, &[]);
    let before = server.await_reason("ok").value(HITS);
    sdk.put("resetting", "");
    server.await_reason("resetting").expect_uncounted(0, "resetting");
    let refusals = || fs::read(sdk.path("resetting")).unwrap().len();
    eventually("more cycles than failures are allowed", || (refusals() > 4).then_some(()));
    fs::remove_file(sdk.path("resetting")).unwrap();
    assert!(server.await_reason("ok").value(HITS) > before);
    assert_eq!(server.times_logged("level=warn"), 0, "{}", server.log());
}

#[test]
fn one_gpus_errors_leave_the_others_counting() {
    let (machine, sdk) = node(2);
    for call in ["start", "sample", "list"] {
        let run = sdk.switch(&format!("fail:{call}@40000")).run(&machine, &["once"]);
        run.scrape().expect_uncounted(0, "failed");
        assert_eq!(run.scrape().reasons(1), ["ok"]);
        assert!(
            run.log.contains("counters on 0000:05:00.0 (failed)")
                && (call != "start" || run.log.contains("NO_PROFILE_QUEUE")),
            "{}",
            run.log
        );
    }
    sdk.switch("fail:start").once(&machine, &[]).expect(r#"amd_exporter_source_up{source="counters"} 0"#);
}

#[test]
fn a_partition_that_keeps_failing_is_given_up_alone() {
    let machine = Machine::with([Gpu::new(0, Model::Mi300x), Gpu { partitions: 2, ..Gpu::new(1, Model::Mi300x) }]);
    let sdk = Sdk::new(&machine);
    let server = sdk.switch("fail:sample@40009").serve(&machine, &[]);
    let scrape =
        eventually("it stops", || Some(server.scrape()).filter(|scrape| scrape.reasons(1) == ["ok", "stopped"]));
    assert_eq!((scrape.reasons(0), sdk.calls("start 40009").len()), (vec!["ok"], 3));
}

#[test]
fn a_gpu_that_the_sdk_could_not_describe_is_looked_for_again() {
    let (machine, sdk) = node(2);
    // GPU 1's node comes first, so that GPU 0's number in HSA changes with it.
    for (switch, reason) in [("no_render_node@40008", "no_agent"), ("fail:list@40008", "failed")] {
        let server = sdk.switch(switch).serve(&machine, &[]);
        server.await_reason("ok").expect_uncounted(1, reason);
        sdk.switch("");
        eventually("both count", || (server.scrape().count(r#"amd_gpu_pmc_status{reason="ok"}"#) == 2).then_some(()));
    }
}

#[test]
fn the_marker_ends_a_window_and_frees_the_gpu_and_totals_go_on_afterwards() {
    let (machine, sdk) = node(1);
    let server = sdk.serve(&machine, &["--counters", "TCC_HIT", "--counters.window", "2s"]);
    assert_eq!(server.await_reason("ok").value(HITS), 1000.0);
    eventually("the next window opens", || (sdk.calls("start").len() == 2).then_some(()));
    let of_job = machine.root().join("run/amd-exporter/pause.4711");
    machine.pause();
    fs::write(&of_job, "").unwrap();
    server.await_reason("paused").expect_uncounted(0, "paused");
    assert_eq!((sdk.holds_kfd(), sdk.calls("exit").len()), (false, 3));
    machine.resume();
    assert_rests(&sdk);

    fs::remove_file(of_job).unwrap();
    assert_eq!(server.await_reason("ok").value(HITS), 2000.0);
    assert_eq!(
        [server.times_logged("are paused"), server.times_cleared("are paused"), server.times_logged("level=warn")],
        [1, 1, 0]
    );
}

#[test]
fn a_marker_elsewhere_keeps_every_command_off_the_gpu() {
    let (machine, sdk) = node(1);
    let marker = sdk.path("switches");
    let marker = ["--pause.file", marker.to_str().unwrap()];
    sdk.once(&machine, &marker).expect_uncounted(0, "paused");
    sdk.run(&machine, &[&["list", "--blocks"], &marker[..]].concat()).expect_refusal_last(&["pause marker"]);
    // Not even root can list this folder.
    std::os::unix::fs::symlink("loop", sdk.path("loop")).unwrap();
    let run = sdk.run(&machine, &["once", "--pause.file", sdk.path("loop/pause").to_str().unwrap()]);
    run.scrape().expect_uncounted(0, "paused");
    assert!(run.log.contains("cannot be listed"), "{}", run.log);
    assert_eq!(sdk.calls("load").len(), 0);
}

#[test]
fn however_the_server_ends_its_child_stops_counting_first() {
    for signal in [Signal::TERM, Signal::HUP, Signal::KILL] {
        let (machine, sdk) = node(1);
        let mut server = sdk.serve(&machine, &["--counters.window", "10s"]);
        eventually("a window opens", || sdk.calls("start").pop());
        // As systemd and a terminal do.
        let of_child = if signal == Signal::KILL { Signal::INT } else { signal };
        kill_process(Pid::from_raw(server.children()[0]).unwrap(), of_child).unwrap();
        server.stop(signal);
        eventually("the child has gone", || (!sdk.holds_kfd()).then_some(()));
        assert_eq!(sdk.calls("exit").len(), 2);
    }
}

#[test]
fn a_lock_that_was_not_obtained_gives_no_samples_whenever_the_sdk_takes_it() {
    let machine = Machine::mi300x(3, (1, 9), 1);
    for version in [ROCM_6_4, ROCM_7_2] {
        let sdk = Sdk::build(&machine, version, &[], |_| Chip::mi300x());
        for warning in ["permission", "busy", "kernel", "other"] {
            let mut command = sdk.switch(&format!("lock:{warning}@40008")).command(&machine, &["once"]);
            let scrape =
                Run::of(command.env("ROCPROFILER_LOG_LEVEL", "fatal").env("ROCPROFILER_LOG_DIR", "logs")).scrape();
            scrape.expect_uncounted(1, if warning == "kernel" { "driver_lacks_lock" } else { "lock_refused" });
            assert_eq!([scrape.reasons(0), scrape.reasons(2)], [["ok"], ["ok"]]);
        }
    }
}

#[test]
fn another_profilers_counters_are_left_alone_and_its_lock_is_no_failure() {
    let (machine, sdk) = node(1);
    sdk.put("kfd", "18 86 40000");
    let server = sdk.serve(&machine, &[]);
    eventually("many cycles", || (sdk.calls("exit").len() > 6).then_some(()));
    server.scrape().expect_uncounted(0, "lock_refused");
    assert_eq!(sdk.calls("start").len(), 0);
    sdk.put("kfd", "18 86");
    server.await_reason("ok");
    assert_eq!(server.times_logged("level=warn"), 1);
}

#[test]
fn a_flood_of_output_blocks_nothing_and_cannot_hide_a_warning() {
    let (machine, sdk) = node(1);
    assert_eq!(sdk.switch("noise:sample").once(&machine, &[]).reasons(0), ["ok"]);
    sdk.switch("noise:start").once(&machine, &[]).expect_uncounted(0, "lock_refused");
}

#[test]
fn a_driver_without_a_lock_that_this_sdk_can_take_is_found_out() {
    let machine = Machine::one(Model::Mi300x);
    for (version, kfd, has_lock) in
        [(ROCM_7_2, "17 0", false), (ROCM_7_2, "23 28", false), (10_300, "23 28", true), (10_300, "18 86", true)]
    {
        let sdk = Sdk::build(&machine, version, &[], |_| Chip::mi300x());
        sdk.put("kfd", kfd);
        match has_lock {
            true => assert_eq!(sdk.once(&machine, &[]).reasons(0), ["ok"]),
            false => sdk.switch("silent_lock").once(&machine, &[]).expect_uncounted(0, "driver_lacks_lock"),
        }
    }
}

#[test]
fn what_is_missing_is_named() {
    let (machine, sdk) = node(1);
    let expect = |reason, arguments: &[&str], logged| {
        let run = sdk.run(&machine, &[&["once"], arguments].concat());
        run.scrape().expect_uncounted(0, reason);
        assert!(run.log.contains(logged), "{}", run.log);
    };
    expect("no_sdk", &["--counters.library", "/nowhere"], "no usable librocprofiler-sdk in /nowhere");
    expect(
        "no_sdk",
        &["--counters.library", sdk.path("kfd.so").to_str().unwrap()],
        "unusable: it lacks rocprofiler_force_configure",
    );
    sdk.put("status", "CapEff:\t000001bfffdfffff\n");
    expect("no_capability", &[], "CAP_PERFMON");
    assert_eq!(sdk.calls("queue").len(), 0);
    sdk.put("status", "CapEff:\t0000000000200000\n");
    assert_eq!(sdk.once(&machine, &[]).reasons(0), ["ok"]);
    fs::remove_file(sdk.path("kfd")).unwrap();
    expect("no_access", &[], "/dev/kfd cannot be opened");
    fs::remove_file(sdk.path("lib/libhsa-runtime64.so.1")).unwrap();
    expect("no_sdk", &[], "libhsa-runtime64.so.1");
}

#[test]
fn an_sdk_of_an_unknown_version_never_starts_the_runtime() {
    let machine = Machine::one(Model::Mi300x);
    for (version, spelled) in [(500, "version 0.5"), (20_000, "version 2.0")] {
        let sdk = Sdk::build(&machine, version, &[], |_| Chip::mi300x());
        let run = sdk.switch("abort:runtime").run(&machine, &["once"]);
        run.scrape().expect_uncounted(0, "no_sdk");
        assert!(run.log.contains(spelled), "{}", run.log);
    }
}

#[test]
fn an_mi300_with_old_firmware_is_left_alone() {
    let machine = Machine::mi300x(3, (1, 9), 1);
    let chips = [Chip { firmware: 185, ..Chip::mi300x() }, Chip::mi300x(), Chip { firmware: 90, ..Chip::mi200() }];
    let sdk = Sdk::build(&machine, ROCM_6_4, &[], |gpu| chips[gpu].clone());
    let scrape = sdk.once(&machine, &[]);
    scrape.expect_uncounted(0, "old_firmware");
    assert_eq!((scrape.reasons(1), scrape.reasons(2), sdk.calls("queue").len()), (vec!["ok"], vec!["ok"], 2));
}

#[test]
fn a_saturated_window_is_discarded_but_a_wide_counter_may_have_that_value() {
    let machine = Machine::one(Model::Radeon);
    machine.put(0, "power_dpm_force_performance_level", "profile_standard\n");
    let sdk = Sdk::of(&machine, Chip::rx7900());
    for counters in ["SQ_WAVE_CYCLES,GRBM_COUNT", "OccupancyPercent"] {
        sdk.switch("saturate:SQ_WAVE_CYCLES")
            .once(&machine, &["--counters", counters])
            .expect_uncounted(0, "saturated");
    }
    let scrape = sdk.switch("saturate:GL2C_HIT").once(&machine, &["--counters", "GL2C_HIT"]);
    scrape.expect(r#"amd_gpu_pmc_events_total{block_instance="1"} 4294967295"#);

    let scrape = sdk.switch("").once(&machine, &["--counters", "SQ_WAVE_CYCLES", "--counters.window", "10s"]);
    assert!(scrape.value("amd_gpu_pmc_seconds_total") < 10.0);
}

#[test]
fn a_window_that_lacks_records_or_whose_clock_stood_still_is_discarded() {
    let (machine, sdk) = node(1);
    for switch in ["omit:TCC_HIT", "zeros"] {
        sdk.switch(switch).once(&machine, &["--counters", "GRBM_COUNT,TCC_HIT"]).expect_uncounted(0, "bad_window");
    }
    for counters in ["default", "TCC_HIT"] {
        sdk.switch("zeros").once(&machine, &["--counters", counters]).expect_uncounted(0, "bad_window");
    }
    let scrape = sdk.switch("omit:TCC_HIT").once(&machine, &[]);
    assert_eq!([scrape.count("amd_gpu_pmc_occupancy_ratio"), scrape.count("amd_gpu_pmc_l2_hit_ratio")], [1, 0]);
    let impossible = Chip { totals: vec![("TCC_HIT", -1.0), ("TCC_MISS", f64::NAN)], ..Chip::mi300x() };
    sdk.switch("").describe(&machine, |_| impossible.clone());
    for counter in ["TCC_HIT", "TCC_MISS"] {
        sdk.once(&machine, &["--counters", counter]).expect_uncounted(0, "bad_window");
    }
}

#[test]
fn a_radeon_serves_only_what_counts_at_its_performance_level() {
    let machine = Machine::one(Model::Radeon);
    let sdk = Sdk::of(&machine, Chip::rx7900());
    let server = sdk.serve(&machine, &["--counters", "default,SQ_WAVES,OccupancyPercent"]);
    let expect_few = || {
        let scrape = server.await_reason("performance_level");
        assert_eq!(scrape.labels("amd_gpu_pmc_events_total", "counter"), ["GRBM_COUNT", "GRBM_GUI_ACTIVE", "SQ_WAVES"]);
        scrape.expect(
            "amd_gpu_pmc_engine_active_ratio 1\namd_gpu_pmc_occupancy_ratio absent\namd_gpu_pmc_sdk_derived absent",
        );
    };
    expect_few();
    machine.put(0, "power_dpm_force_performance_level", "profile_standard\n");
    assert!(!server.await_reason("ok").values("amd_gpu_pmc_events_total").contains(&0.0));
    machine.put(0, "power_dpm_force_performance_level", "auto\n");
    expect_few();
    sdk.once(&machine, &["--counters", "GL2C_HIT"]).expect_uncounted(0, "performance_level");
}

#[test]
fn the_sdk_is_not_loaded_while_any_gpu_sleeps() {
    let machine = Machine::with([Gpu::new(0, Model::Apu), Gpu::new(1, Model::Radeon)]);
    let sdk = Sdk::of(&machine, Chip::rx7900());
    machine.put(1, "power/runtime_status", "suspended\n");
    sdk.once(&machine, &["--devices", "0"]).expect_uncounted(0, "other_gpu_asleep");
    sdk.run(&machine, &["list", "--counters"]).expect_refusal_last(&["0000:15:00.0 is asleep"]);
    let server = sdk.serve(&machine, &["--counters", "GRBM_COUNT"]);
    server.await_reason("other_gpu_asleep").expect_uncounted(1, "asleep");
    assert_eq!(sdk.calls("load").len(), 0);

    machine.put(1, "power/runtime_status", "active\n");
    assert_eq!(server.await_reason("ok").reasons(1), ["ok"]);
    machine.put(1, "power/runtime_status", "suspended\n");
    server.await_reason("other_gpu_asleep").expect_uncounted(1, "asleep");
    assert_rests(&sdk);
    assert_eq!([server.times_logged("level=warn"), server.times_logged("would wake it: 0000:15:00.0")], [0, 2]);
}

#[test]
fn a_gpu_that_is_down_is_not_counted() {
    let (machine, sdk) = node(2);
    let _release = machine.hang(0, "gpu_metrics");
    let scrape = sdk.once(&machine, &["--metrics", "counters,temp", "--collect.timeout", "1s"]);
    scrape.expect_uncounted(0, "gpu_down");
    assert_eq!((scrape.reasons(1), sdk.calls("queue")), (vec!["ok"], vec!["40008".to_owned()]));
}

#[test]
fn totals_are_withdrawn_if_the_counting_thread_is_stuck_in_a_read() {
    let machine = Machine::one(Model::Radeon);
    let sdk = Sdk::of(&machine, Chip::rx7900());
    let server = sdk.serve(&machine, &["--counters", "GRBM_COUNT", "--counters.timeout", "2s"]);
    server.await_reason("ok");
    let release = machine.hang(0, "power_dpm_force_performance_level");
    server.await_reason("stalled").expect_uncounted(0, "stalled");
    assert!(!sdk.holds_kfd());
    release();
    server.await_reason("ok");
}

#[test]
fn a_peak_limiter_that_counting_left_changed_is_logged() {
    let (machine, sdk) = node(1);
    fs::create_dir(machine.file(0, "ptl")).unwrap();
    machine.put(0, "ptl/ptl_enable", "enabled\n");
    let server = sdk.serve(&machine, &["--counters", "TCC_HIT", "--counters.window", "2s"]);
    eventually("a window opens", || sdk.calls("start").pop());
    machine.put(0, "ptl/ptl_enable", "disabled\n");
    server.await_reason("ok");
    assert_eq!(server.times_logged("peak-TOPS limiter"), 1);
}
