//! Faults become events: once each, on the right GPU, and charged to whoever held it.

use std::{fs, os::unix::fs::symlink, time::Duration};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{Behaviour, Cper, Labels, Machine, Model, Receiver, Scrape, Server, State, eventually};

const GIB: u64 = 1 << 30;
const PAGE_FAULT: &str = "[gfxhub0] no-retry page fault (src_id:0 ring:40 vmid:3 pasid:32770)";
const RESET: [&str; 2] = ["GPU reset begin!", "GPU reset(1) succeeded!"];

/// With an empty kernel log.
fn node(gpus: usize) -> Machine {
    let machine = Machine::mi300x(gpus, (1, 9), 1);
    machine.log(0, &[]);
    machine
}

fn job(id: u32) -> String {
    format!("/slurm/uid_1001/job_{id}/step_0")
}

fn fault_in(machine: &Machine, gpu: usize, pid: u32) {
    machine.log(gpu, &[PAGE_FAULT, &format!(" for process python3 pid {pid} thread python3 pid {pid})")]);
}

/// Each count that is not 0, as `device kind count`.
fn counts(scrape: &Scrape) -> Vec<String> {
    let all = ["amd_gpu_events_total", "amd_driver_events_total"].into_iter().flat_map(|name| scrape.select(name));
    let device = |labels: &Labels| labels.get("device").map_or("-".into(), String::clone);
    all.filter(|(_, count)| *count > 0.0)
        .map(|(labels, count)| format!("{} {} {count}", device(labels), labels["kind"]))
        .collect()
}

/// Waits for those, and then for long enough that the slowest source would have added any other.
#[track_caller]
fn expect_counts(server: &Server, expected: &[&str]) {
    eventually(&expected.join(", "), || (counts(&server.scrape()).len() >= expected.len()).then_some(()));
    std::thread::sleep(Duration::from_millis(1800));
    assert_eq!(counts(&server.scrape()), expected);
}

fn listed(machine: &Machine, flags: &[&str]) -> Vec<Value> {
    let run = machine.run(&[&["events", "--json", "--web.listen-address", "127.0.0.1:0"], flags].concat());
    run.succeeded().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn reset_firmware(machine: &Machine, gpu: usize) {
    machine.set(gpu, &[("system_clock_counter", 7_230_000_000_000), ("firmware_timestamp", 1_000_000_000)]);
}

#[test]
fn every_count_starts_at_zero_and_what_was_there_before_the_first_start_is_no_event() {
    let machine = node(8);
    machine.start_rocm(10, &job(12), &[(0, 0, GIB)]);
    let scrape = machine.serve(&[]).scrape();
    assert_eq!((scrape.values(r#"amd_gpu_events_total{kind="page_fault"}"#), counts(&scrape)), (vec![0.0; 8], vec![]));
    scrape.expect(
        r#"amd_driver_events_total{kind="fatal_interrupt"} 0
        amd_gpu_workload_events_total{job_id="12",event="page_fault"} 0
        amd_exporter_kernel_log_lost_records_total 0
        amd_exporter_source_up{source="kernel_log"} 1"#,
    );
}

#[test]
fn without_the_log_the_drivers_files_tell_of_faults() {
    let machine = Machine::mi300x(8, (1, 9), 1);
    let hive = |fatal| {
        (0..8)
            .for_each(|gpu| machine.put(gpu, "ras/event_state", format!("Fatal Error: count:{fatal}, last_seqno:1\n")))
    };
    let root_port = |gpu, fatal| {
        let port = machine.file(gpu, "../../..").canonicalize().unwrap();
        let _ = symlink(&port, machine.root().join("sys/bus/pci/devices").join(port.file_name().unwrap()));
        fs::write(port.join("aer_rootport_total_err_nonfatal"), "0\n").unwrap();
        fs::write(port.join("aer_rootport_total_err_fatal"), format!("{fatal}\n")).unwrap();
    };
    hive(0);
    root_port(5, 0);
    let server = machine.serve(&[]);
    reset_firmware(&machine, 0);
    machine.put(1, "ras/umc_err_count", "ue: 1\nce: 4\nde: 1\n");
    machine.put(2, "../../aer_dev_correctable", "TOTAL_ERR_COR 3\n");
    machine.put(3, "ras/gpu_vram_bad_pages", "0x00012345 : 0x00001000 : R\n");
    symlink("../../virtual/devcoredump/devcd1", machine.file(4, "devcoredump")).unwrap();
    hive(1);
    root_port(5, 1);
    machine.unbind(6, None);
    machine.unplug(7);
    let expected = [
        "0 gpu_reset 1",
        "1 ecc_correctable 1",
        "1 ecc_deferred 1",
        "1 ecc_uncorrectable 1",
        "2 pcie_error 1",
        "3 page_retired 1",
        "4 hang 1",
        "5 pcie_error 1",
        "6 driver_lost 1",
        "7 device_lost 1",
        "- fatal_interrupt 1",
    ];
    expect_counts(&server, &expected);
    assert_eq!(server.times_logged("event=gpu_reset"), 1);
}

#[test]
fn one_happening_is_one_event_however_many_sources_saw_it() {
    let machine = node(3);
    machine.node.gpus[1].write_cper_ring(machine.root(), &[]).unwrap();
    let server = machine.serve(&["--names", "native,dme"]);
    let Cper { status, ipid, .. } = Cper::FATAL_HBM;
    machine.log(0, &["{1}uncorrectable hardware error(ERREVENT_ATHUB_INTERRUPT) detected!"]);
    let bank = [format!("STATUS={status:#x}"), format!("IPID={ipid:#x}")]
        .map(|it| format!("{{1}}[Hardware Error]: aca entry[00].{it}"));
    machine.log(
        1,
        &[&bank[0], &bank[1], "{1}socket: 1, die: 0, 1 new uncorrectable hardware errors detected in umc block"],
    );
    machine.log(0, &RESET);
    (1..3).for_each(|gpu| machine.log(gpu, &RESET[1..]));
    symlink("devcd1", machine.file(0, "devcoredump")).unwrap();
    (0..3).for_each(|gpu| reset_firmware(&machine, gpu));
    machine.put(1, "ras/umc_err_count", "ue: 1\nce: 3\nde: 0\n");
    machine.node.gpus[1].write_cper_ring(machine.root(), &[Cper::FATAL_HBM.now()]).unwrap();
    expect_counts(
        &server,
        &["0 gpu_reset 1", "1 ecc_uncorrectable 1", "1 gpu_reset 1", "2 gpu_reset 1", "- fatal_interrupt 1"],
    );
    let error = listed(&machine, &[]).into_iter().find(|event| event["kind"] == "ecc_uncorrectable").unwrap();
    assert_eq!(
        [&error["afid"], &error["serial"], &error["cause"]],
        [&json!(20), &json!("SIMULATED001"), &json!("hardware")]
    );
    assert_eq!(server.scrape().values("amd_gpu_healthy"), [1.0, 0.0, 1.0]);
}

#[test]
fn amds_operator_gets_the_afids_from_debugfs_or_else_from_the_log() {
    let machine = node(2);
    let corrected = Cper { severity: 2, status: 0x9000 << 48, ipid: 0x50 << 32, ..Cper::FATAL_HBM };
    machine.node.gpus[0].write_cper_ring(machine.root(), &[Cper::FATAL_HBM, corrected]).unwrap();
    machine.log(
        1,
        &["[Hardware Error]: ACA[02/08].STATUS=0xb200000000000000", "[Hardware Error]: ACA[05/08].IPID=0x5000000000"],
    );
    let server = machine.serve(&["--names", "dme"]);
    server.scrape().expect(
        r#"amd_gpu_afid_errors{gpu_id="0",severity="non_fatal_corrected",afid_index="0"} 17
        amd_gpu_afid_errors{gpu_id="1",severity="fatal"} 18"#,
    );
    let reply: Value =
        serde_json::from_slice(&server.get("/inbandraserrors?severity=CPER_SEVERITY_FATAL", &[]).body).unwrap();
    let entry = json!({"AFId": [20], "Timestamp": "2026-03-09 07:12:05", "SeverityName": "CPER_SEVERITY_FATAL"});
    assert_eq!(
        [&reply["CPER"][0]["CPEREntry"], &reply["CPER"][1]["CPEREntry"][0]["AFId"]],
        [&json!([entry]), &json!([18])]
    );
    assert_eq!(server.get("/inbandraserrors?severity=bad", &[]).status, 400);
    assert_eq!(machine.serve(&[]).get("/inbandraserrors", &[]).status, 404);
}

#[test]
fn a_page_fault_is_its_own_jobs_even_if_that_has_gone_and_harms_no_gpus_health() {
    let machine = node(2);
    machine.start_rocm(700, &job(12), &[(1, 0, GIB)]);
    machine.start_rocm(701, &job(13), &[(1, 0, GIB)]);
    let server = machine.serve(&[]);
    machine.end(700);
    (0..3).for_each(|_| fault_in(&machine, 1, 700));
    fault_in(&machine, 0, 999);
    expect_counts(&server, &["0 page_fault 1", "1 page_fault 1"]);
    let scrape = server.scrape();
    assert_eq!(scrape.values(r#"amd_gpu_workload_events_total{event="page_fault"}"#), [1.0, 0.0]);
    assert_eq!((scrape.values("amd_gpu_healthy"), scrape.count("amd_gpu_health_action")), (vec![1.0; 2], 0));
    let facts = |event: &Value| ["pid", "job_id", "repeats", "cause"].map(|key| event[key].to_string()).join(" ");
    assert_eq!(
        Vec::from_iter(listed(&machine, &[]).iter().map(facts)),
        [r#"700 "12" 2 "application""#, r#"999 null 0 "application""#]
    );
    assert!(server.get("/", &[]).text().contains("It hit job 12 of 1001."));
}

#[test]
fn a_job_that_no_scrape_has_seen_is_found_when_it_faults() {
    let machine = node(1);
    let server = machine.serve(&[]);
    machine.start_rocm(700, &job(12), &[(0, 0, GIB)]);
    fault_in(&machine, 0, 700);
    eventually("it is logged", || (server.times_logged("job 12 of 1001") == 1).then_some(()));
}

#[test]
fn a_reset_is_charged_to_the_job_that_it_ended_and_not_to_the_next() {
    let machine = Machine::one(Model::Mi300x);
    machine.allocate(0, 12);
    let server = machine.serve(&["--metrics", "events,workload"]);
    server.scrape();
    reset_firmware(&machine, 0);
    machine.allocate(0, 13);
    server.scrape().expect(
        r#"amd_gpu_workload_events_total{job_id="12",event="gpu_reset"} 1
        amd_gpu_workload_events_total{job_id="13",event="gpu_reset"} 0"#,
    );
}

#[test]
fn only_the_kernel_is_believed_and_only_about_our_gpus() {
    let machine = node(1);
    let server = machine.serve(&[]);
    let error = "PCIe Bus Error: severity=Correctable, type=Data Link Layer";
    machine.log_with_priority(11, ["amdgpu 0000:05:00.0: device lost from bus!".into()]);
    let lines = [
        r"a[7]: segfault in x\x0aamdgpu 0000:05:00.0: device lost from bus!".into(),
        "[drm:i915_hang [i915]] *ERROR* ring rcs0 timeout, signaled".into(),
        format!("pcieport 0000:77:01.1: {error}"),
        format!("pcieport 0000:03:00.0: {error}"),
    ];
    machine.log_with_priority(3, lines);
    expect_counts(&server, &["0 pcie_error 1"]);
}

#[test]
fn events_outlast_restarts_and_reboots_and_none_counts_twice() {
    let (machine, state) = (node(1), State::new());
    machine.boot(1);
    let mut server = state.serve(&machine, &[]);
    machine.log(0, &RESET);
    expect_counts(&server, &["0 gpu_reset 1"]);
    server.stop(Signal::TERM);
    fault_in(&machine, 0, 7);
    let mut server = state.serve(&machine, &[]);
    expect_counts(&server, &["0 gpu_reset 1", "0 page_fault 1"]);
    server.stop(Signal::KILL);
    assert_eq!(counts(&state.serve(&machine, &[]).scrape()), [""; 0]);

    machine.boot(2);
    machine.put(0, "ras/gpu_vram_bad_pages", "0x00012345 : 0x00001000 : R\n");
    let kinds = Vec::from_iter(listed(&machine, &[&state.flag()]).iter().map(|event| event["kind"].clone()));
    assert_eq!(kinds, ["gpu_reset", "page_fault", "page_retired"]);
}

#[test]
fn a_storm_leaves_a_bounded_history_and_log_keeps_the_hardwares_events_and_counts_lost_records() {
    let machine = node(1);
    let server = machine.serve(&[]);
    machine.log(0, &["device lost from bus!"]);
    let storm = |pids: std::ops::Range<u32>| {
        let line =
            |pid| format!("amdgpu 0000:05:00.0: [gfxhub] page fault (pasid:9, for process a pid {pid} thread a pid 1)");
        machine.log_with_priority(3, pids.clone().map(line));
        let last = f64::from(pids.end - 1);
        eventually("all are read", || {
            (server.scrape().value(r#"amd_gpu_events_total{kind="page_fault"}"#) == last).then_some(())
        });
        server.peak_memory()
    };
    let (before, after) = (storm(1..5_000), storm(5_000..30_000));
    assert!(after < before + (4 << 20), "{before} became {after}");
    let events = listed(&machine, &[]);
    assert!(events.len() == 500 && events[0]["kind"] == "device_lost" && server.times_logged("event=") <= 120);

    let mut log = fs::File::options().append(true).open(machine.root().join("dev/kmsg")).unwrap();
    std::io::Write::write_all(&mut log, b"6,30123,1,-;after an overrun\n").unwrap();
    eventually("it is counted", || {
        (server.scrape().value("amd_exporter_kernel_log_lost_records_total") == 123.0).then_some(())
    });
}

#[test]
fn each_event_is_pushed_once_as_a_log_record_even_after_a_failure_and_a_restart() {
    let (machine, state, receiver) = (node(1), State::new(), Receiver::start());
    machine.start_rocm(700, &job(12), &[(0, 0, GIB)]);
    receiver.behave(Behaviour::RejectPart);
    let mut server = Server::start(&mut machine.pushing(&receiver.url, &[&state.flag()]));
    fault_in(&machine, 0, 700);
    eventually("it fails", || (server.times_logged("events are not pushed") == 1).then_some(()));
    receiver.behave(Behaviour::Accept);
    let event = eventually("it arrives", || receiver.events().pop());
    assert_eq!(
        ["kind", "pid", "job_id", "event.name"].map(|key| &event[key]),
        ["page_fault", "#700", "12", "amd.gpu.event"]
    );
    server.stop(Signal::TERM);
    for flags in [&[&*state.flag()][..], &["--otlp.logs-endpoint", "none"]] {
        let _server = Server::start(&mut machine.pushing(&receiver.url, flags));
        receiver.fresh();
        assert_eq!(receiver.events().len(), 1);
    }
}

#[test]
fn a_tree_without_a_log_never_takes_this_machines_and_doctor_says_what_a_closed_one_costs() {
    let machine = Machine::one(Model::Mi300x);
    machine.once().expect(r#"amd_exporter_source_up{source="kernel_log"} absent"#);
    fs::create_dir_all(machine.root().join("dev")).unwrap();
    drop(std::os::unix::net::UnixListener::bind(machine.root().join("dev/kmsg")).unwrap());
    let report = machine.run(&["doctor"]).output;
    assert!(report.contains("without the kernel log, page faults") && report.contains("features.events"), "{report}");
}

#[test]
fn an_event_is_blamed_on_the_same_owner_whichever_scrape_finds_it() {
    for scrape in ["/metrics", "/metrics?collect[]=ecc"] {
        let machine = Machine::one(Model::Mi300x);
        let server = machine.serve(&["--workload.scan-interval", "1h"]);
        machine.start_rocm(100, "/system.slice/slurmstepd.scope/job_77/step_0", &[(0, 0, 1 << 30)]);
        machine.put(0, "ras/umc_err_count", "ue: 1\nce: 0\n");
        server.scrape_with(scrape, &[]);
        let line =
            eventually("the event", || server.log().lines().find(|line| line.contains("event=")).map(str::to_owned));
        assert!(line.contains("job 77"), "{scrape}: {line}");
    }
}
