//! Ended accounts outlast restarts, reboots and `forget`, wait for their scrapes, and cost the disk little.

use std::{fs, thread::sleep, time::Duration};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::{
    accounts::settle,
    reports::{give, json_of},
    support::{Load, Machine, Server, State, eventually},
};

const ENERGY: &str = "amd_gpu_workload_energy_joules_total";

fn node() -> Machine {
    let machine = Machine::mi300x(2, (1, 9), 1);
    fs::create_dir_all(machine.root().join("run/amd-exporter/jobs")).unwrap();
    machine.log(0, &[]);
    machine.boot(1);
    machine
}

fn epilog(machine: &Machine, job: u32) {
    fs::remove_file(machine.root().join(format!("run/amd-exporter/jobs/{job}"))).unwrap();
}

/// A job of 5,000 J on GPU 0.
fn run_job(machine: &Machine, load: &mut Load, job: u32, details: &str) {
    settle(machine, 0, || give(machine, job, "0", details));
    load.run(10.0, 500.0, 1.0);
    settle(machine, 0, || epilog(machine, job));
}

fn report(state: &State, machine: &Machine, arguments: &[&str]) -> Value {
    json_of(&state.run(machine, &[&["report", "--json"], arguments].concat()))
}

fn names(report: &Value) -> Vec<&str> {
    let mut names: Vec<_> =
        report["totals"].as_array().unwrap().iter().map(|total| total["name"].as_str().unwrap()).collect();
    names.sort_unstable();
    names
}

fn journal(state: &State) -> String {
    fs::read_to_string(state.folder().join("journal/000000.jsonl")).unwrap_or_default()
}

#[test]
fn accounts_outlive_a_crash_a_reboot_and_forget_and_wait_for_their_scrape() {
    let (machine, state) = (node(), State::new());
    let mut load = Load::new(&machine, 0);
    let mut server = state.serve(&machine, &[]);
    run_job(&machine, &mut load, 7, "");
    give(&machine, 8, "1", "");
    eventually("both are saved", || {
        (state.text().contains(r#""job_id":"8""#) && !state.text().contains(r#""job_id":"7""#)).then_some(())
    });
    server.stop(Signal::KILL);
    machine.boot(2);
    epilog(&machine, 8);

    let server = state.serve(&machine, &[]);
    state.run(&machine, &["forget", "all"]).succeeded();
    assert_eq!(server.scrape().value(&format!(r#"{ENERGY}{{job_id="7"}}"#)).round(), 5000.0);
    assert_eq!(names(&report(&state, &machine, &["--by", "job"])), ["7", "8"]);
    drop(server);
    assert_eq!(report(&state, &machine, &["--job", "7"])["energy_joules"].as_f64().unwrap().round(), 5000.0);
}

#[test]
fn many_short_jobs_lose_no_user_and_a_report_says_since_when_it_is_complete() {
    let (machine, state) = (node(), State::new());
    let server = state.serve(&machine, &["--workload.limit", "2"]);
    for job in 1..=15 {
        give(&machine, job, "0", if job == 1 { "SLURM_JOB_USER=early" } else { "SLURM_JOB_USER=late" });
        server.scrape();
        epilog(&machine, job);
    }
    assert!(server.scrape().values("amd_gpu_workload_accounts_dropped_total")[0] > 0.0);
    let totals = report(&state, &machine, &["--by", "user"]);
    assert_eq!(names(&totals), ["early", "late"]);
    assert!(
        totals["data_ratio"].as_f64().unwrap() < 0.01 && totals["notes"].to_string().contains("complete since"),
        "{totals}"
    );
}

#[test]
fn an_id_that_returns_under_another_user_is_another_job() {
    let (machine, state) = (node(), State::new());
    let mut load = Load::new(&machine, 0);
    let _server = state.serve(&machine, &[]);
    run_job(&machine, &mut load, 5, "SLURM_JOB_USER=ada\nSLURM_JOB_ACCOUNT=physics");
    run_job(&machine, &mut load, 5, "SLURM_JOB_USER=bob\nSLURM_JOB_ACCOUNT=chemistry");
    assert_eq!(names(&report(&state, &machine, &["--by", "job, Account"])), ["5,chemistry", "5,physics"]);
    let last = report(&state, &machine, &["--job", "5"]);
    assert_eq!((&last["user"], last["energy_joules"].as_f64().unwrap().round()), (&json!("bob"), 5000.0));
}

#[test]
fn half_a_line_in_the_journal_costs_only_itself_and_is_told() {
    let (machine, state) = (node(), State::new());
    let mut load = Load::new(&machine, 0);
    let _server = state.serve(&machine, &[]);
    run_job(&machine, &mut load, 1, "");
    let whole = eventually("it is in the journal", || Some(journal(&state)).filter(|text| text.ends_with('\n')));
    fs::write(state.folder().join("journal/000000.jsonl"), format!("{whole}{}", &whole[..50])).unwrap();
    run_job(&machine, &mut load, 2, "");
    eventually("the next is too", || journal(&state).contains(r#""job_id":"2""#).then_some(()));
    let totals = report(&state, &machine, &["--by", "job"]);
    assert!(
        names(&totals) == ["1", "2"] && totals["notes"].to_string().contains("1 lines of the journal are damaged"),
        "{totals}"
    );
}

#[test]
fn a_journal_that_was_removed_is_missed_for_good() {
    let (machine, state) = (node(), State::new());
    let mut load = Load::new(&machine, 0);
    let server = state.serve(&machine, &[]);
    run_job(&machine, &mut load, 1, "");
    drop(server);
    let from = humantime::format_rfc3339_millis(std::time::SystemTime::now()).to_string();
    fs::remove_dir_all(state.folder().join("journal")).unwrap();
    for job in [2, 3] {
        let _server = state.serve(&machine, &[]);
        run_job(&machine, &mut load, job, "");
        let totals = report(&state, &machine, &["--by", "job", "--from", &from]);
        assert!(totals["notes"].to_string().contains("complete since"), "{totals}");
    }
}

#[test]
fn the_accounts_of_an_earlier_releases_state_move_to_the_journal() {
    let (machine, state) = (node(), State::new());
    let saved = include_str!("state-1-accounts.json");
    let account =
        serde_json::from_str::<Value>(saved).unwrap()["node"]["gpus"][0]["ledger"]["entries"][0]["account"].take();
    fs::write(state.file(), saved).unwrap();
    state.scrape(&machine);
    let line: Value = serde_json::from_str(journal(&state).lines().next().unwrap()).unwrap();
    assert_eq!([&line["account"]["owner"], &line["account"]["charges"]], [&account["owner"], &account["charges"]]);
}

#[test]
fn a_corrected_error_alarms_no_user() {
    let (machine, state) = (node(), State::new());
    give(&machine, 1, "0", "");
    let server = state.serve(&machine, &["--collect.slow-interval", "0"]);
    server.scrape();
    machine.put(0, "ras/umc_err_count", "ue: 0\nce: 1\n");
    eventually("the event", || {
        server.scrape().values(r#"amd_gpu_workload_events_total{event="ecc_correctable"}"#).pop()
    });
    assert!(!state.run(&machine, &["report", "--job", "1"]).succeeded().contains("ecc_correctable"));
}

fn fill_history(machine: &Machine, server: &Server) {
    let fault = |pid| format!("[gfxhub] page fault (pasid:9, for process solver pid {pid} thread solver pid {pid})");
    let faults: Vec<_> = (1000..1600).map(fault).collect();
    machine.log(1, &faults.iter().map(String::as_str).collect::<Vec<_>>());
    eventually("the history is full", || {
        (server.scrape().value(r#"amd_gpu_events_total{device="1",kind="page_fault"}"#) == 600.0).then_some(())
    });
}

#[test]
fn a_job_costs_the_disk_little_however_long_the_history_is_and_a_crash_loses_none_of_that() {
    let (machine, state) = (node(), State::new());
    let mut load = Load::new(&machine, 0);
    let mut server = state.serve(&machine, &[]);
    fill_history(&machine, &server);
    run_job(&machine, &mut load, 1, "");
    eventually("the events are saved", || state.text().contains("archived_events").then_some(()));
    sleep(Duration::from_millis(500));
    let before = server.bytes_written();
    run_job(&machine, &mut load, 2, "");
    eventually("it is in the journal", || journal(&state).contains(r#""job_id":"2""#).then_some(()));
    let written = server.bytes_written() - before;
    assert!(written < 100_000, "{written}");

    server.stop(Signal::KILL);
    machine.boot(2);
    assert_eq!(state.run(&machine, &["events", "--json"]).succeeded().lines().count(), 500);
}
