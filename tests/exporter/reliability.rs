//! What the weekly review reads: outages, recent events, and a node that went down under a job.

use rustix::process::Signal;

use crate::support::{Machine, Scrape, Server, State, eventually};

const STARTS: &str = "amd_gpu_outage_start_time_seconds";
const COUNTS: &str = "ras/umc_err_count";

fn node() -> Machine {
    let machine = Machine::mi300x(2, (1, 9), 1);
    machine.boot(1);
    machine.write("dev/kmsg", "");
    machine
}

fn await_scrape(server: &Server, selector: &str, count: usize) -> Scrape {
    eventually(selector, || Some(server.scrape()).filter(|scrape| scrape.count(selector) == count))
}

#[test]
fn an_outage_keeps_its_start_and_card_across_a_restart_and_stands_still_after_the_repair() {
    let (machine, state) = (node(), State::new());
    let flags = ["--collect.slow-interval", "0"];
    let mut server = state.serve(&machine, &flags);
    assert_eq!(server.scrape().count(STARTS), 0);
    for gpu in 0..2 {
        machine.put(gpu, COUNTS, "ue: 1\nce: 0\n");
    }
    let broken = await_scrape(&server, STARTS, 2);
    assert_eq!(broken.labels(STARTS, "serial"), ["SIMULATED000", "SIMULATED001"]);
    assert_eq!(broken.count(&format!(r#"{STARTS}{{check="ecc_uncorrectable",blames="card"}}"#)), 2);
    let incidents = broken.select(STARTS).into_iter().map(|(labels, _)| &labels["incident"]).collect::<Vec<_>>();
    assert_eq!(incidents[0], incidents[1], "two GPUs that fail together are one failure");

    server.stop(Signal::TERM);
    let server = state.serve(&machine, &flags);
    assert_eq!(server.scrape().select(STARTS), broken.select(STARTS));

    machine.put(0, COUNTS, "ue: 0\nce: 0\n");
    let repaired = await_scrape(&server, "amd_gpu_health_action", 1).values("amd_gpu_outage_duration_seconds");
    let later = eventually("the open outage grows", || {
        Some(server.scrape().values("amd_gpu_outage_duration_seconds")).filter(|later| later[1] > repaired[1])
    });
    assert_eq!(later[0], repaired[0]);
}

#[test]
fn a_driver_upgrade_is_no_outage() {
    let machine = node();
    let server = machine.serve(&[]);
    server.scrape();
    let load_again = machine.unload();
    await_scrape(&server, r#"amd_gpu_health_action{action="wait"}"#, 2);
    load_again();
    assert_eq!(await_scrape(&server, "amd_gpu_health_action", 0).count(STARTS), 0);
}

#[test]
fn events_have_series_only_once_they_have_come_and_name_the_job_that_they_hit() {
    let machine = node();
    machine.allocate(1, 12);
    let server = machine.serve(&[]);
    assert_eq!(server.scrape().count("amd_gpu_recent_events"), 0);
    machine.log(1, &["device lost from bus!"]);
    let scrape = await_scrape(&server, "amd_gpu_workload_recent_events", 1);
    scrape.expect(
        r#"amd_gpu_recent_events{device="1",serial="SIMULATED001",event="device_lost",cause="hardware"} 1
        amd_gpu_workload_recent_events{device="1",job_id="12",event="device_lost"} 1"#,
    );
    let time = scrape.value("amd_gpu_recent_event_time_seconds");
    assert_eq!(scrape.labels("amd_gpu_workload_recent_events", "at"), [time.to_string()]);
}

#[test]
fn only_a_node_that_goes_down_unannounced_under_a_job_has_failed() {
    for (signal, has_job, reboots, expected) in [
        (Signal::KILL, true, true, 1),
        (Signal::TERM, true, true, 0),
        (Signal::KILL, false, true, 0),
        (Signal::KILL, true, false, 0),
    ] {
        let (machine, state) = (node(), State::new());
        if has_job {
            machine.allocate(0, 12);
        }
        let mut server = state.serve(&machine, &[]);
        server.scrape();
        server.scrape();
        let saved = if has_job { r#""job_id":"12""# } else { "SIMULATED000" };
        eventually("the state is saved", || state.text().contains(saved).then_some(()));
        server.stop(signal);

        let rebooted = node();
        rebooted.boot(2);
        let scrape = state.scrape(if reboots { &rebooted } else { &machine });
        let hits = scrape.select(r#"amd_gpu_workload_recent_events{event="node_down",job_id="12"}"#);
        let crashes = scrape.count(r#"amd_gpu_recent_events{event="node_down"}"#);
        assert_eq!([crashes, hits.len()], [expected; 2], "{signal:?} {has_job} {reboots}");
        let of_account = scrape.count(r#"amd_gpu_workload_events_total{event="node_down",job_id="12"}"#);
        assert_eq!(of_account, expected);
        assert_eq!(scrape.count("amd_gpu_workload_end_time_seconds"), usize::from(has_job && reboots));
        assert!(hits.iter().all(|(labels, _)| labels.contains_key("incident")));
    }
}
