//! The node API: its summary over HTTP, its socket file, and what each says that it cannot see. tests/users.rs has
//! the cases that need other users.

use std::{
    collections::BTreeSet,
    fs,
    io::{Read, Write},
    net::{Shutdown, TcpListener},
    os::unix::{
        fs::PermissionsExt,
        net::{UnixListener, UnixStream},
    },
    path::PathBuf,
    thread,
};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{Machine, Model, Pki, Run, Server, State, eventually, exporter, manual::text_of};

const FOLDER: &str = "run/amd-exporter/api";
const JOB: &str = "/system.slice/slurmstepd.scope/job_12/step_0";

fn summary(server: &Server) -> Value {
    server.scrape();
    serde_json::from_str(server.get("/api/v1/node", &[]).text()).unwrap()
}

fn unseen(summary: &Value) -> Vec<&str> {
    summary["unseen"].as_array().unwrap().iter().map(|each| each["what"].as_str().unwrap()).collect()
}

fn socket(machine: &Machine) -> PathBuf {
    machine.root().join(FOLDER).join("socket")
}

/// Only its server knows that it lacks a GPU.
fn serve_unfit(machine: &Machine, flags: &[&str]) -> Server {
    machine.serve(&[&["--health.expected-gpus", "9"], flags].concat())
}

fn is_answered_by_server(machine: &Machine, flags: &[&str]) -> bool {
    let run = machine.run(&[&["check"], flags].concat());
    assert_eq!(run.status.code() == Some(1), !run.output.contains("Judged alone"), "{}", run.output);
    run.status.code() == Some(1)
}

fn start_secret_job(machine: &Machine) {
    let file =
        "SLURM_JOB_ID=12\nSLURM_JOB_GPUS=0\nSLURM_JOB_USER=ada\nSLURM_JOB_ACCOUNT=physics\nSLURM_JOB_NAME=patent";
    machine.write("run/amd-exporter/jobs/12", file);
    machine.start(&machine.node.rocm_process(424_242, "secret_solver", JOB, &[(0, 0, 1 << 30)]));
    let process = " for process secret_solver pid 424242 thread secret_solver pid 424242)";
    machine.log(0, &["[gfxhub0] no-retry page fault (src_id:0 ring:24 vmid:8 pasid:32770)", process]);
}

#[test]
fn the_summary_has_the_verdict_partitions_cards_accounts_and_events() {
    let machine = Machine::mi300x(2, (1, 9), 8);
    machine.node.write_nics(machine.root()).unwrap();
    machine.start_rocm(100, JOB, &[(1, 3, 1 << 30)]);
    machine.log(1, &[]);
    let server = machine.serve(&[]);
    let sound = summary(&server);
    assert_eq!((&sound["verdict"], unseen(&sound)), (&json!("fit"), vec![]), "{sound}");

    machine.log(1, &["GPU reset(1) failed"]);
    machine.write(&format!("{}/state", machine.node.gpus[0].nic_port()), "1: DOWN");
    let node = eventually("the verdict", || Some(summary(&server)).filter(|node| node["verdict"] == "unfit"));
    for (pointer, expected) in [
        ("/headline", json!("GPU 1 (0000:15:00.0) reset_failed: reboot")),
        ("/gpus/1/health/problems/0/remedy", json!("reboot the node")),
        ("/gpus/1/partitions/3/owners/0/job_id", json!("12")),
        ("/gpus/1/partitions/2/owners", json!([])),
        ("/network_cards/0/ports/0/up", json!(false)),
        ("/network_cards/0/warnings/0/check", json!("nic_down")),
        ("/accounts/0/partition", json!(3)),
        ("/accounts/0/events/reset_failed", json!(1)),
    ] {
        assert_eq!(node.pointer(pointer), Some(&expected), "{pointer}");
    }
    let is_the_failure = |event: &Value| event["kind"] == "reset_failed" && event["job_id"] == "12";
    assert!(node["events"].as_array().unwrap().iter().any(is_the_failure), "{node}");
}

#[test]
fn the_manual_describes_every_key_of_the_summary() {
    fn keys(value: &Value, found: &mut BTreeSet<String>) {
        value.as_array().into_iter().flatten().for_each(|item| keys(item, found));
        for (key, item) in value.as_object().into_iter().flatten() {
            found.insert(key.clone());
            // These objects have kinds of event, or reasons for throttling, as their keys.
            if !["events", "throttled_ratios"].contains(&key.as_str()) || item.is_array() {
                keys(item, found);
            }
        }
    }
    let mut found = BTreeSet::new();
    for demo in ["--demo", "--demo=apu", "--demo=mi300x-cpx"] {
        keys(&summary(&Server::start(&mut exporter(&[demo, "--workload.pids"]))), &mut found);
    }
    let manual = text_of("docs/api.md");
    let missing: Vec<_> = found.iter().filter(|key| !manual.contains(&format!("`{key}`"))).collect();
    assert!(found.len() > 80 && missing.is_empty(), "{missing:?} of {}", found.len());
}

#[test]
fn what_cannot_be_read_is_listed_and_only_the_gpus_and_the_history_make_the_verdict_unknown() {
    let judged = |server: &Server| {
        let node = summary(server);
        format!("{} {}", node["verdict"].as_str().unwrap(), unseen(&node).join(" "))
    };
    let machine = Machine::mi300x(2, (1, 9), 1);
    machine.node.write_nics(machine.root()).unwrap();
    assert_eq!(judged(&machine.serve(&[])), "fit kernel_log");
    machine.log(0, &[]);
    assert_eq!(judged(&machine.serve(&["--events.kernel-log", "none"])), "fit kernel_log");
    assert_eq!(judged(&machine.serve(&["--metrics", "events,workload,rdma"])), "unknown health");

    let state = State::new();
    fs::write(state.file(), r#"{"format": 2}"#).unwrap();
    assert_eq!(judged(&state.serve(&machine, &[])), "unknown history");

    let server = machine.serve(&["--collect.timeout", "1s"]);
    let mend = machine.break_list();
    assert!(judged(&server).starts_with("unknown gpus"));
    mend();
    let release = Machine::hang_at(machine.root().join(machine.node.gpus[0].nic_port()).join("state"));
    assert_eq!(judged(&server), "fit network_card");
    release();
    let _hung = machine.hang(1, "gpu_metrics");
    assert_eq!(judged(&machine.serve(&["--collect.timeout", "1s"])), "unknown gpu");
}

#[test]
fn the_port_tells_no_more_than_the_metrics_and_root_is_told_all() {
    let machine = Machine::one(Model::Mi300x);
    start_secret_job(&machine);
    let told = |flags: &[&str]| {
        let server = machine.serve(flags);
        let events = machine.run(&["events"]);
        assert!(
            events.succeeded().contains("in secret_solver (pid 424242)") && events.log.is_empty(),
            "{}",
            events.log
        );
        ["/metrics", "/", "/api/v1/node"].map(|route| {
            let text = server.get(route, &[]).text().to_owned();
            let words: BTreeSet<_> = text.split(|c: char| !c.is_alphanumeric() && c != '_').collect();
            let secrets = ["secret_solver", "424242", "ada", "physics", "patent"];
            secrets.into_iter().filter(|secret| words.contains(secret)).collect::<Vec<_>>().join(" ")
        })
    };
    assert_eq!(told(&[]), ["ada physics patent", "ada", "ada physics patent"]);
    assert_eq!(told(&["--web.job-names=false", "--names", "native,dme"]), [""; 3]);
    assert_eq!(told(&["--metrics", "health,events"]), [""; 3]);
    assert!(told(&["--workload.pids"]).iter().all(|told| told.starts_with("secret_solver 424242")));

    let _server = machine.serve(&["--web.job-names=false"]);
    assert!(machine.run(&["report", "--by", "account"]).succeeded().contains("physics"));
    machine.run(&["--web.job-names=false", "--workload.pids"]).expect_refusal(&["choose one"]);
}

#[test]
fn check_asks_a_url_through_its_tls_and_passwords_and_never_judges_alone() {
    let (machine, pki) = (Machine::one(Model::Mi300x), Pki::new());
    let check = |url: &str, flags: &[&str]| {
        let run = Run::of(machine.command(&["check", "--url", url]).args(flags).current_dir(pki.file("")));
        (run.status.code().unwrap(), run.output)
    };
    let server = serve_unfit(&machine, &[]);
    for url in [server.address.clone(), format!(" HTTP://{}/metrics ", server.address)] {
        assert!(check(&url, &[]).1.starts_with("UNFIT: 8 of 9 expected GPUs missing"), "{url}");
    }
    let address = server.address.clone();
    drop(server);
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    for url in [address, silent.local_addr().unwrap().to_string(), String::new()] {
        assert_eq!(check(&url, &[]).0, 2, "{url}");
    }

    let tls = "cert_file: server.pem, key_file: server.key, client_ca_file: ca.pem, client_auth_type: RequireAndVerifyClientCert";
    let config =
        format!("tls_server_config: {{{tls}}}\nbasic_auth_users: {{ada: '{}'}}", bcrypt::hash("a", 4).unwrap());
    fs::write(pki.file("web.yml"), config).unwrap();
    fs::write(pki.file("login"), "\u{feff}ada:a\r\n").unwrap();
    let server = Server::start_without_waiting(machine.command(&["--web.config.file"]).arg(pki.file("web.yml")));
    let url = format!("https://{}", server.address);
    let flags = ["--ca-file=ca.pem", "--cert-file=client.pem", "--key-file=client.key", "--basic-auth-file=login"];
    for (given, code, words) in
        [(0, 2, "certificate"), (1, 2, "--cert-file"), (3, 2, "--basic-auth-file"), (4, 0, "OK")]
    {
        let (actual, output) = check(&url, &flags[..given]);
        assert!(actual == code && output.contains(words), "{output}");
    }
}

#[test]
fn alone_each_command_says_so_and_names_what_it_could_not_read() {
    let (machine, state) = (Machine::one(Model::Mi300x), State::new());
    let alone = state.run(&machine, &["check"]);
    assert!(alone.succeeded().contains("\nJudged alone, since no exporter was reached.\nNot seen: the kernel log"));
    assert_eq!(state.run(&machine, &["events"]).succeeded(), "No events in what could be read.\n");

    for unreadable in ["{", r#"{"format": 2}"#] {
        fs::write(state.file(), unreadable).unwrap();
        let [check, events, report] =
            [&["check"][..], &["events"], &["report", "--job", "4"]].map(|words| state.run(&machine, words));
        assert_eq!([&check, &events, &report].map(|run| run.status.code().unwrap()), [2, 1, 1]);
        for said in [check.output, events.log, report.log] {
            assert!(said.contains("state.json cannot be read"), "{said}");
        }
    }
    machine.log(0, &["GPU reset(1) failed"]);
    assert_eq!(state.run(&machine, &["check"]).status.code(), Some(1));
}

#[test]
fn check_sees_a_dead_port_without_a_scrape_and_without_a_server() {
    let (machine, state) = (Machine::one(Model::Mi300x), State::new());
    machine.node.write_nics(machine.root()).unwrap();
    let set = |state| machine.write(&format!("{}/state", machine.node.gpus[0].nic_port()), state);
    let warns = || state.run(&machine, &["check"]).output.starts_with("WARNING: GPU 0 (0000:05:00.0) nic_down");
    let server = state.serve(&machine, &[]);
    set("1: DOWN");
    eventually("the server's warning", || warns().then_some(()));
    set("4: ACTIVE");
    server.scrape();
    drop(server);
    set("1: DOWN");
    assert!(warns());
    machine.boot(2);
    assert!(warns());
}

#[test]
fn a_gpu_that_does_not_give_its_ecc_counts_is_a_warning() {
    let machine = Machine::one(Model::Mi300x);
    let _hung = machine.hang(0, "ras/umc_err_count");
    let check = machine.run(&["check", "--format", "nagios"]);
    assert!(check.output.starts_with("WARNING: GPU 0 (0000:05:00.0) does not give its ECC"), "{}", check.output);
}

#[test]
fn alone_a_gpu_that_was_fit_and_has_hung_in_every_file_is_not_called_fit() {
    let (machine, state) = (Machine::mi300x(2, (1, 9), 1), State::new());
    state.scrape(&machine);
    let _hung = ["gpu_metrics", "unique_id", "class", "device", "revision"].map(|file| machine.hang(1, file));
    let check = state.run(&machine, &["check"]);
    assert!(matches!(check.status.code(), Some(1 | 2)), "{}", check.output);
}

#[test]
fn a_flag_that_had_no_effect_or_names_nothing_is_pointed_out() {
    let machine = Machine::mi300x(2, (1, 9), 1);
    let mistyped = machine.run(&["check", "--state.folder", "/no/such/folder"]);
    assert!(mistyped.succeeded().contains("Not seen: no history from /no/such/folder"), "{}", mistyped.output);
    assert!(machine.run(&["check", "--format", "json", "--bogus"]).output.starts_with('{'));

    let _server = machine.serve(&["--devices", "0"]);
    let check = machine.run(&["check", "--health.expected-gpus", "9"]);
    for said in ["and not by this --health.expected-gpus.", "Not seen: 1 of the node's GPUs: --devices"] {
        assert!(check.succeeded().contains(said), "{}", check.output);
    }
    machine.run(&["events", "--devices", "1"]).expect_refusal(&["no such GPU"]);
}

#[test]
fn a_server_that_judges_nothing_leaves_check_to_judge_alone() {
    let machine = Machine::one(Model::Mi300x);
    let _server = machine.serve(&["--metrics", "temp"]);
    assert!(
        machine
            .run(&["check"])
            .succeeded()
            .contains("Judged alone, since the running exporter's --metrics leaves out health")
    );
}

#[test]
fn every_command_gives_up_on_a_server_that_is_stuck_and_nothing_is_forgotten_later() {
    let machine = Machine::one(Model::Mi300x);
    machine.log(0, &["GPU reset(1) failed"]);
    let server = machine.serve(&[]);
    server.scrape();
    server.signal(Signal::STOP);
    let runs = thread::scope(|scope| {
        let commands = [&["events"][..], &["report", "--job", "4"], &["forget", "0"]];
        commands.map(|words| scope.spawn(|| machine.run(words))).map(|command| command.join().unwrap())
    });
    server.signal(Signal::CONT);
    runs.iter().for_each(|run| run.expect_refusal(&["does not answer"]));
    assert_eq!(machine.run(&["check"]).status.code(), Some(1));
}

#[test]
fn a_bind_that_fails_is_a_fault_and_a_file_that_is_lost_or_left_behind_is_made_again() {
    let machine = Machine::one(Model::Mi300x);
    fs::create_dir_all(socket(&machine)).unwrap();
    let mut server = serve_unfit(&machine, &[]);
    assert_eq!(server.times_logged("commands may not find this exporter's socket"), 1, "{}", server.log());
    fs::remove_dir(socket(&machine)).unwrap();
    eventually("the socket", || is_answered_by_server(&machine, &[]).then_some(()));
    eventually("the fault clears", || (server.times_cleared("socket") == 1).then_some(()));
    fs::remove_dir_all(machine.root().join("run")).unwrap();
    eventually("the socket again", || is_answered_by_server(&machine, &[]).then_some(()));

    server.stop(Signal::KILL);
    assert!(socket(&machine).exists() && !is_answered_by_server(&machine, &[]));
    let server = serve_unfit(&machine, &[]);
    assert!(is_answered_by_server(&machine, &[]));
    drop(server);
    assert!(!socket(&machine).exists());
}

#[test]
fn a_second_exporter_is_found_by_its_settings_and_forget_reaches_only_the_one_that_is_meant() {
    let (machine, state) = (Machine::mi300x(2, (1, 9), 1), State::new());
    // The kernel takes no path of this length for a socket.
    let flag = format!("{}/{}", state.flag(), "long".repeat(30));
    let first = machine.serve(&[]);
    let second = serve_unfit(&machine, &[&flag]);
    assert_eq!(
        [&[][..], &[flag.as_str()]].map(|flags| machine.run(&[&["check"], flags].concat()).status.code()),
        [Some(0), Some(1)]
    );

    machine.unplug(1);
    assert_eq!([&first, &second].map(|server| server.scrape().values("amd_gpu_up")), [[1.0, 0.0]; 2]);
    drop(second);
    assert!(machine.run(&["forget", "1", &flag]).succeeded().contains("changed the saved state"));
    assert_eq!(first.scrape().values("amd_gpu_up"), [1.0, 0.0]);
    machine.run(&["forget", "1"]).succeeded();
    assert_eq!(first.scrape().values("amd_gpu_up"), [1.0]);
}

#[test]
fn a_socket_in_a_folder_that_anybody_can_write_is_not_asked() {
    let machine = Machine::one(Model::Mi300x);
    fs::create_dir_all(machine.root().join(FOLDER)).unwrap();
    fs::set_permissions(machine.root().join(FOLDER), fs::Permissions::from_mode(0o1777)).unwrap();
    let impostor = UnixListener::bind(socket(&machine)).unwrap();
    impostor.set_nonblocking(true).unwrap();
    assert!(!is_answered_by_server(&machine, &[]) && impostor.accept().is_err());
}

#[test]
fn idle_clients_a_burst_of_commands_and_nonsense_cost_nobody_an_answer() {
    let machine = Machine::one(Model::Mi300x);
    let server = serve_unfit(&machine, &[]);
    let descriptors = server.count("fd");
    let _idle: Vec<_> = (0..300).map(|_| UnixStream::connect(socket(&machine)).unwrap()).collect();
    thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| assert!(is_answered_by_server(&machine, &[])));
        }
    });
    assert!(server.count("fd") < descriptors + 100);

    let mut stream = UnixStream::connect(socket(&machine)).unwrap();
    stream.write_all(b"hello").and_then(|()| stream.shutdown(Shutdown::Write)).unwrap();
    let mut reply = String::new();
    stream.read_to_string(&mut reply).unwrap();
    assert!(reply.starts_with(r#"{"refused":"#), "{reply}");
}
