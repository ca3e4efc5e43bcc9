//! `report`, from the node's ledger and from servers that misbehave. tests/fleet.rs has a real Prometheus.

use std::{
    io::{Read, Write},
    net::TcpListener,
    thread,
};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::{
    accounts::settle,
    support::{Load, Machine, Model, Run, State, exporter},
};

pub fn give(machine: &Machine, job: u32, gpus: &str, details: &str) {
    machine.write(
        &format!("run/amd-exporter/jobs/{job}"),
        &format!("SLURM_JOB_ID={job}\nSLURM_JOB_GPUS={gpus}\n{details}"),
    );
}

pub fn json_of(run: &Run) -> Value {
    serde_json::from_str(run.succeeded()).unwrap()
}

#[test]
fn a_job_gets_its_figures_and_advice_from_the_server_and_after_that_has_stopped() {
    let (machine, state) = (Machine::mi300x(3, (1, 9), 1), State::new());
    let mut loads = [0, 1, 2].map(|gpu| Load::new(&machine, gpu));
    machine.log(0, &[]);
    give(&machine, 4, "0,1,2", "SLURM_JOB_USER=ada\nSLURM_ARRAY_JOB_ID=3\nSLURM_ARRAY_TASK_ID=1\nSLURM_JOB_NAME=fold");
    machine.start_rocm(10, "/slurm/uid_1001/job_4/step_0", &[(0, 0, 96 << 30)]);
    let mut server = state.serve(&machine, &[]);
    loads
        .iter_mut()
        .zip([(720.0, 1.0), (180.0, 0.0), (180.0, 0.0)])
        .for_each(|(load, (watts, busy))| load.run(1000.0, watts, busy));
    machine.log(0, &["[gfxhub0] no-retry page fault (src_id:0 ring:40 vmid:3 pasid:32770)"]);
    crate::support::eventually("the fault", || (server.times_logged("event=page_fault") > 0).then_some(()));
    machine.end(10);
    std::fs::remove_file(machine.root().join("run/amd-exporter/jobs/4")).unwrap();

    let text = state.run(&machine, &["report", "--job", " 3_1"]);
    for part in [
        "job 3_1, fold, user ada",
        "96.0 of 192.0 GiB",
        "0.200",
        "0.300",
        "1 page_fault",
        "2 of 3 GPUs were never used",
    ] {
        assert!(text.succeeded().contains(part), "{}", text.output);
    }
    let report = json_of(&state.run(&machine, &["report", "--job", "4", "--json"]));
    assert_eq!(
        (report["energy_joules"].as_f64().unwrap().round(), &report["is_running"]),
        (1_080_000.0, &json!(false))
    );
    state.run(&machine, &["report", "--job", "3"]).expect_refusal(&["no job 3 in this node's ledger"]);

    server.stop(Signal::TERM);
    let saved = json_of(&state.run(&machine, &["report", "--job", "4", "--json"]));
    assert_eq!((&saved["energy_joules"], &saved["gpu_seconds"]), (&report["energy_joules"], &report["gpu_seconds"]));
}

#[test]
fn totals_are_safe_in_a_spreadsheet() {
    let (machine, state) = (Machine::mi300x(2, (1, 9), 1), State::new());
    let mut load = Load::new(&machine, 0);
    let _server = state.serve(&machine, &[]);
    settle(&machine, 0, || give(&machine, 1, "0", "SLURM_JOB_ACCOUNT==cmd|\"a\",b;+1"));
    load.run(7200.0, 500.0, 1.0);
    let run = state.run(&machine, &["report", "--by", "Account", "--since", "7d", "--csv"]);
    let (head, line) = run.succeeded().trim().split_once('\n').unwrap();
    assert_eq!(head, "account,gpu_hours,idle_gpu_hours,kwh");
    assert!(line.starts_with(r#""'=cmd|""a"",b;'+1","#) && line.ends_with(",1.000000"), "{line}");
}

#[test]
fn a_wrong_argument_is_refused_with_its_cause() {
    let machine = Machine::one(Model::Mi300x);
    for (arguments, cause) in [
        (&[][..], "--job"),
        (&["--job", " "], "it is empty"),
        (&["--pod", "train"], "NAMESPACE/NAME"),
        (&["--by", "team"], "user, account, partition"),
        (&["--by", "user", "--since", "soon"], "such as 12h or 7d"),
        (&["--by", "user", "--from", "November"], "such as 2026-11-01"),
        (&["--by", "user", "--from", "2026-11-02", "--to", "2026-11-01"], "--from must be before --to"),
        (&["--by", "user", "--month", "11"], "choose from --job, --pod, --group, --by"),
        (&["--job", "1", "--prometheus", "127.0.0.1:1", "--selector", "east"], "such as cluster="),
        (&["--job", "1", "--prometheus", "http://ada:secret@127.0.0.1:1"], "--basic-auth-file"),
        (&["--job", "1", "--prometheus", "127.0.0.1:1", "--bearer-token-file", "/no/token"], "/no/token"),
    ] {
        machine.run(&[&["report"], arguments].concat()).expect_refusal(&[cause]);
    }
}

/// Runs `report` against a server that gives one reply to everything, and returns the last request too.
fn against(status: u16, body: &str, arguments: &[&str]) -> (Run, String) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/prefix/", listener.local_addr().unwrap());
    let reply = format!("HTTP/1.1 {status} X\r\ncontent-length: {}\r\nconnection: close\r\n\r\n{body}", body.len());
    let (send, requests) = std::sync::mpsc::channel();
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let mut request = String::new();
            while !request.contains("latency_offset") {
                let mut bytes = [0; 4096];
                let length = stream.read(&mut bytes).unwrap();
                request += &String::from_utf8_lossy(&bytes[..length]);
            }
            send.send(request).unwrap();
            stream.write_all(reply.as_bytes()).unwrap();
        }
    });
    (Run::of(exporter(&["report", "--prometheus", &url]).args(arguments)), requests.try_iter().last().unwrap())
}

#[test]
fn what_a_server_says_in_place_of_figures_is_named_and_never_shown_as_zero() {
    let empty = r#"{"status": "success", "data": {"result": []}"#;
    for (status, body, cause) in [
        (200, "<!DOCTYPE html><title>Sign in</title>".into(), "an HTML page"),
        (502, "<html>Bad Gateway</html>".into(), "502"),
        (401, "Unauthorized".into(), "--bearer-token-file"),
        (422, r#"{"status": "error", "error": "too many samples"}"#.into(), "too many samples"),
        (200, format!("{empty}}}"), "no job 7 in http"),
        (200, format!(r#"{empty}, "warnings": ["a store is down"]}}"#), "a store is down"),
    ] {
        against(status, &body, &["--job", "7"]).0.expect_refusal(&[cause]);
    }
}

#[test]
fn credentials_come_from_files_however_they_were_saved_and_an_id_stays_text_in_the_query() {
    let machine = Machine::with([]);
    machine.write("secret", "\u{feff}ada:pw \r\n");
    let file = machine.root().join("secret").display().to_string();
    for (flag, header) in [("--bearer-token-file", "Bearer ada:pw\r"), ("--basic-auth-file", "Basic YWRhOnB3\r")] {
        let (_, request) = against(500, "", &["--job", r#"7"} or up{a=""#, flag, &file, "--tenant", "lab"]);
        let request = percent_encoding::percent_decode_str(&request).decode_utf8().unwrap();
        for part in ["POST /prefix/api/v1/query ", header, "x-scope-orgid: lab", r#"{job_id="7\"} or up{a=\""}"#] {
            assert!(request.contains(part), "{request}");
        }
    }
}
