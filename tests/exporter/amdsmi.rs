//! The amd-smi back end against a stand-in. The `rocm` tests run the real library.

use std::{fs, path::Path};

use rustix::process::{Pid, Signal, kill_process};

use crate::support::{Gpu, Machine, Model, Run, Scrape, Server, StandIn, eventually};

const NEWEST: (u32, u32) = (27, 1);

fn backends(scrape: &Scrape) -> String {
    scrape.labels("amd_gpu_backend_info", "backend").join(" ")
}

fn pair() -> (Machine, StandIn) {
    let machine = Machine::mi300x(2, (1, 8), 1);
    let library = StandIn::new(&machine, NEWEST, &[]);
    (machine, library)
}

/// The library reports other values than the driver's table holds, so these can only have come through its struct.
#[track_caller]
fn assert_decoded(machine: &Machine, release: (u32, u32)) {
    let library = StandIn::new(machine, release, &[]);
    let gpu = &machine.node.gpus[0];
    let mut values = gpu.values(0.0);
    let from_driver = ["temperature_hbm", "temperature_aid", "temperature_xcd", "pcie_lc_perf_other_end_recovery"];
    let too_narrow = ["gfx_activity_acc", "mem_activity_acc", "pcie_nak_sent_count_acc", "pcie_nak_rcvd_count_acc"];
    for (name, numbers) in &mut values.0 {
        let is_left_to_driver =
            from_driver.contains(name) || gpu.revision == (1, 9) && release.0 < 27 && too_narrow.contains(name);
        if !is_left_to_driver && *name != "num_partition" {
            numbers.iter_mut().filter(|number| **number != u64::MAX).for_each(|number| *number ^= 1);
        }
    }
    library.report(gpu, &values);
    let through_library = Run::of(&mut library.command(machine, "amdsmi", &["once"])).scrape();
    assert_eq!(backends(&through_library), "amdsmi", "{release:?}");
    machine.put(0, "gpu_metrics", gpu.table(&values));
    assert_eq!(through_library.gpu_differences(&machine.once()), [""; 0], "{release:?}");
}

#[test]
fn every_release_is_decoded_by_its_own_layout() {
    let releases_and_newest_tables = [
        ((24, 5), 5),
        ((24, 6), 5),
        ((24, 7), 6),
        ((25, 3), 7),
        ((25, 4), 7),
        ((25, 5), 7),
        ((26, 0), 8),
        ((26, 1), 8),
        ((26, 2), 8),
        ((26, 4), 9),
        ((26, 5), 8),
        ((27, 1), 8),
        ((27, 1), 9),
    ];
    for (release, content) in releases_and_newest_tables {
        assert_decoded(&Machine::mi300x(1, (1, content), if content < 9 { 2 } else { 1 }), release);
    }
    assert_decoded(&Machine::one(Model::Radeon), (24, 5));
    assert_decoded(&Machine::one(Model::Radeon), NEWEST);
}

#[test]
fn the_cheap_calls_and_the_present_power_are_the_librarys() {
    let (machine, library) = pair();
    let gpu = &machine.node.gpus[1];
    let mut values = gpu.values(0.0);
    values.set("average_socket_power", 0xffff).set("curr_socket_power", 717);
    values.set("vram_used", 12345).set("gtt_used", 678);
    library.report(gpu, &values);
    let run = Run::of(&mut library.command(&machine, "auto", &["once"]));
    run.scrape().expect(
        r#"amd_gpu_power_watts{device="1"} 717
        amd_gpu_memory_used_bytes{device="1",pool="vram"} 12345
        amd_gpu_memory_used_bytes{device="1",pool="gtt"} 678
        amd_exporter_source_up{source="amdsmi"} 1"#,
    );
    assert_eq!(library.calls("table"), 2, "one for each GPU");
    assert!(!run.log.contains("stderr"), "what the library prints goes nowhere");
}

#[test]
fn successes_of_all_ones_or_zero_are_no_samples() {
    let (machine, library) = pair();
    let gpu = &machine.node.gpus[0];
    let mut values = gpu.values(0.0);
    values
        .set("energy_accumulator", u64::MAX)
        .set("pcie_nak_sent_count_acc", 0xffff_ffff)
        .set("ppt_residency_acc", 0xffff_ffff);
    values.set("vram_used", 0).set("gtt_used", u64::MAX).set("pcie_replay_count_acc", 65535);
    library.report(gpu, &values);
    machine.put(0, "mem_info_vram_used", "4096\n");
    Run::of(&mut library.command(&machine, "amdsmi", &["once", "--devices", "0"])).scrape().expect(
        r#"amd_gpu_backend_info{backend="amdsmi"} 1
        amd_gpu_energy_joules_total absent
        amd_gpu_pcie_naks_total{direction="sent"} absent
        amd_gpu_throttled_seconds_total{reason="power"} absent
        amd_gpu_memory_used_bytes{pool="vram"} 4096
        amd_gpu_memory_used_bytes{pool="gtt"} 20971520
        amd_gpu_voltage_volts absent
        amd_gpu_pcie_replays_total 65535"#,
    );
}

#[test]
fn a_group_that_is_off_costs_no_calls() {
    let (machine, library) = pair();
    let calls = |groups| {
        Run::of(&mut library.command(&machine, "auto", &["once", "--metrics", groups])).succeeded();
        ["init", "table", "memory"].map(|call| library.calls(call))
    };
    assert_eq!(calls("cpu"), [0; 3]);
    assert_eq!(calls("mem_usage"), [1, 0, 4]);
    assert_eq!(calls("busy"), [2, 2, 4]);
}

#[test]
fn a_missing_symbol_costs_nothing_else() {
    let machine = Machine::mi300x(1, (1, 5), 1);
    let library = StandIn::new(&machine, (24, 5), &["-DWITHOUT_MEMORY_USAGE"]);
    let scrape = Run::of(&mut library.command(&machine, "amdsmi", &["once"])).scrape();
    assert_eq!((backends(&scrape), scrape.gpu_differences(&machine.once())), ("amdsmi".into(), vec![]));
}

#[test]
fn an_unknown_release_is_not_used() {
    for (major, minor) in [(24, 4), (26, 3), (27, 2), (28, 0)] {
        let machine = Machine::one(Model::Mi300x);
        let library = StandIn::new(&machine, (major, minor), &[]);
        let why = format!("is release {major}.{minor}, unknown");
        let run = Run::of(&mut library.command(&machine, "auto", &["once"]));
        assert!(backends(&run.scrape()) == "sysfs" && run.log.contains(&why), "{}", run.log);
        Run::of(&mut library.command(&machine, "amdsmi", &["once"])).expect_refusal(&[&why]);
        assert_eq!(library.calls("table"), 0);
    }
}

#[test]
fn a_library_that_is_required_and_unusable_is_an_error_that_says_where_it_looked() {
    let (machine, library) = pair();
    let at = |path: &Path| Run::of(library.command(&machine, "amdsmi", &["once", "--amdsmi.library"]).arg(path));
    assert_eq!(backends(&at(&library.library).scrape()), "amdsmi");
    assert_eq!(backends(&at(library.library.parent().unwrap()).scrape()), "amdsmi");
    at(Path::new("/no/such.so")).expect_refusal(&["no usable libamd_smi in /no/such.so"]);
    at(&machine.file(0, "uevent")).expect_refusal(&["uevent does not load"]);

    library.put("fault", "init-fails");
    let folder = library.library.parent().unwrap().to_str().unwrap();
    let run = Run::of(&mut library.command(&machine, "amdsmi", &["once"]));
    run.expect_refusal(&["status 34", folder, "/opt/rocm*/lib", "libamd_smi.so.27"]);
    library.put("fault", "init-aborts");
    at(&library.library).expect_refusal(&["SIGABRT"]);
}

#[test]
fn auto_leaves_the_library_unloaded_where_a_gpu_may_sleep() {
    for (file, content) in [("power/control", "auto\n"), ("power/runtime_status", "suspended\n")] {
        let (machine, library) = pair();
        machine.put(1, file, content);
        let run = Run::of(&mut library.command(&machine, "auto", &["once", "--devices", "0"]));
        assert_eq!((backends(&run.scrape()), library.calls("init")), ("sysfs".into(), 0));
        assert!(run.log.contains("would wake the GPU at 0000:15:00.0"), "{}", run.log);
    }
}

#[test]
fn each_gpu_that_the_library_cannot_serve_is_read_from_its_files() {
    let machine = Machine::with([Gpu::new(0, Model::Mi300x), Gpu::new(1, Model::Mi300x), Gpu::new(2, Model::Apu)]);
    let library = StandIn::new(&machine, NEWEST, &[]);
    // Under another root, the same address may be another card.
    machine.put(1, "unique_id", "0123456789abcdef\n");
    machine.put(2, "unique_id", "0000000000000007\n");
    let once = || Run::of(&mut library.command(&machine, "auto", &["once"])).scrape();
    assert_eq!(once().labels(r#"amd_gpu_backend_info{backend="amdsmi"}"#, "device"), ["0"]);
    assert_eq!(once().gpu_differences(&machine.once()), [""; 0]);

    library.put("fault", "table-fails");
    assert_eq!((backends(&once()), once().gpu_differences(&machine.once())), ("sysfs".into(), vec![]));
}

fn await_library(server: &Server) -> Scrape {
    eventually("amd-smi serves", || Some(server.scrape()).filter(|scrape| backends(scrape) == "amdsmi"))
}

#[test]
fn a_library_that_fails_in_a_call_costs_no_reading_and_returns() {
    for (fault, why) in
        [("table-aborts", "SIGABRT"), ("table-hangs", "did not answer in time"), ("table-garbles", "sent garbage")]
    {
        let (machine, library) = pair();
        let server = Server::start(&mut library.command(&machine, "auto", &[]));
        let before = await_library(&server);
        library.put("fault", fault);
        let during = server.scrape();
        assert_eq!((backends(&during), during.gpu_differences(&before)), ("sysfs".into(), vec![]));
        during.expect(r#"amd_exporter_source_up{source="amdsmi"} 0"#);
        assert_eq!((server.times_logged(why), server.children()), (1, vec![]), "{}", server.log());

        library.put("fault", "");
        assert_eq!(await_library(&server).gpu_differences(&before), [""; 0]);
    }
}

#[test]
fn a_library_that_blocks_or_aborts_as_it_starts_is_tried_again_with_back_off() {
    for fault in ["init-hangs", "init-aborts"] {
        let (machine, library) = pair();
        library.put("fault", fault);
        let server = Server::start(&mut library.command(&machine, "auto", &[]));
        for _ in 0..12 {
            let scrape = server.scrape();
            assert_eq!((backends(&scrape), scrape.count("amd_gpu_power_watts")), ("sysfs".into(), 2));
        }
        assert!(library.calls("init") < 6 && server.times_logged("level=warn") <= 1, "{}", server.log());
        library.put("fault", "");
        await_library(&server);
    }
}

#[test]
fn the_child_dumps_no_core_and_ends_with_the_server_even_if_it_is_stuck_and_stopped() {
    let (machine, library) = pair();
    library.put("fault", "init-hangs");
    let mut server = Server::start(&mut library.command(&machine, "auto", &["--collect.timeout", "1s"]));
    eventually("the library starts", || (library.calls("init") == 1).then_some(()));
    let [child] = server.children()[..] else { panic!("not one child") };
    let limits = fs::read_to_string(format!("/proc/{child}/limits")).unwrap();
    let core_bytes = limits.split_once("Max core file size").unwrap().1.split_whitespace().next();
    assert!(matches!(core_bytes, Some("0" | "1")));

    kill_process(Pid::from_raw(child).unwrap(), Signal::STOP).unwrap();
    server.stop(Signal::KILL);
    let has_ended = || fs::read_to_string(format!("/proc/{child}/stat")).map_or(true, |stat| stat.contains(") Z "));
    eventually("the child ends", || has_ended().then_some(()));
}

#[test]
fn a_child_that_is_stopped_or_killed_costs_no_reading_and_is_replaced() {
    for signal in [Signal::STOP, Signal::KILL] {
        let (machine, library) = pair();
        let server = Server::start(&mut library.command(&machine, "auto", &["--collect.timeout", "2s"]));
        let before = await_library(&server);
        kill_process(Pid::from_raw(server.children()[0]).unwrap(), signal).unwrap();
        let during = server.scrape();
        assert_eq!(
            (backends(&during), during.gpu_differences(&before), server.children()),
            ("sysfs".into(), vec![], vec![])
        );
        assert_eq!(await_library(&server).gpu_differences(&before), [""; 0]);
    }
}

#[test]
fn counters_rise_by_just_what_the_gpu_counted_while_the_child_dies_and_returns() {
    let (machine, library) = pair();
    let count = |step: u64| {
        machine.edit(0, |values| {
            values.set("energy_accumulator", (1000 + step) << 16).set("pcie_replay_count_acc", 7 + step);
            library.report(&machine.node.gpus[0], values);
        });
    };
    let totals = |scrape: Scrape| {
        ["amd_gpu_energy_joules_total", "amd_gpu_pcie_replays_total"].map(|name| scrape.values(name)[0])
    };
    count(0);
    let server = Server::start(&mut library.command(&machine, "auto", &[]));
    let [joules, replays] = totals(await_library(&server));
    count(1);
    kill_process(Pid::from_raw(server.children()[0]).unwrap(), Signal::KILL).unwrap();
    let during = server.scrape();
    assert_eq!((backends(&during), totals(during)), ("sysfs".into(), [joules + 1.0, replays + 1.0]));
    count(3);
    assert_eq!(totals(await_library(&server)), [joules + 3.0, replays + 3.0]);
}

#[test]
fn the_pause_marker_ends_the_child_without_a_scrape_and_keeps_it_away() {
    let (machine, library) = pair();
    let server = Server::start(&mut library.command(&machine, "amdsmi", &[]));
    let before = await_library(&server);
    machine.pause();
    eventually("the child has gone", || server.children().is_empty().then_some(()));
    for during in [server.scrape(), Run::of(&mut library.command(&machine, "amdsmi", &["once"])).scrape()] {
        assert_eq!((backends(&during), during.count("amd_gpu_power_watts")), ("sysfs".into(), 2));
        during.expect(r#"amd_exporter_source_up{source="amdsmi"} absent"#);
    }
    assert_eq!((library.calls("init"), server.times_logged("level=warn")), (1, 0));
    machine.resume();
    assert_eq!(await_library(&server).gpu_differences(&before), [""; 0]);
}

#[test]
fn the_pause_marker_also_ends_a_child_that_no_poll_asks() {
    for arguments in [["--metrics", "ecc"], ["--devices", "none"]] {
        let (machine, library) = pair();
        let server = Server::start(&mut library.command(&machine, "amdsmi", &arguments));
        assert_eq!(server.children().len(), 1);
        machine.pause();
        eventually("the child has gone", || server.children().is_empty().then_some(()));
    }
}

#[test]
fn a_release_that_holds_the_gpus_open_stays_loaded_only_on_request_and_that_is_told() {
    const WHY: &str = "release 25.5 keeps the GPUs open";
    let machine = Machine::mi300x(2, (1, 7), 1);
    let library = StandIn::new(&machine, (25, 5), &[]);
    let server = Server::start(&mut library.command(&machine, "auto", &[]));
    eventually("it tells why", || (backends(&server.scrape()) == "sysfs" && server.log().contains(WHY)).then_some(()));
    assert_eq!((server.children(), library.calls("table"), server.times_logged("level=warn")), (vec![], 0, 0));

    let server = Server::start(&mut library.command(&machine, "amdsmi", &[]));
    await_library(&server);
    assert_eq!((server.times_logged(WHY), server.times_logged("level=warn")), (1, 1), "{}", server.log());
    for (backend, told) in [("auto", "a server will read the driver's files"), ("amdsmi", "set the pause marker")] {
        let doctor = Run::of(&mut library.command(&machine, backend, &["doctor"]));
        let words = doctor.output.split_whitespace().collect::<Vec<_>>().join(" ");
        assert!(words.contains(WHY) && words.contains(told), "{}", doctor.output);
    }
}

#[test]
fn a_gpu_that_the_library_missed_as_it_started_is_looked_for_again() {
    let (machine, library) = pair();
    library.list(&machine, 1);
    let server = Server::start(&mut library.command(&machine, "amdsmi", &[]));
    library.list(&machine, 2);
    await_library(&server);
    assert_eq!(server.times_logged("level=warn"), 0, "{}", server.log());

    machine.unbind(1, None);
    assert_eq!(server.scrape().labels("amd_gpu_backend_info", "device"), ["0"]);
}
