//! The state file: where it is, when it is written, and what a bad folder or file costs.

use std::{
    fs,
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::Path,
    process::Stdio,
    thread,
    time::{Duration, Instant},
};

use rustix::{
    process::Signal,
    time::{ClockId, clock_gettime},
};
use serde_json::Value;

use crate::support::{Machine, Model, Server, State, Watch, assert_close, eventually, exporter};

const ENERGY: &str = r#"amd_gpu_energy_joules_total{device="0"}"#;

fn names_in(folder: &Path) -> Vec<String> {
    let mut names =
        Vec::from_iter(fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap()));
    names.sort();
    names
}

/// A machine and the state of a clean stop, at which its energy was above zero.
fn stopped() -> (Machine, State) {
    let (machine, state) = (Machine::mi300x(2, (1, 8), 1), State::new());
    let server = state.serve(&machine, &[]);
    machine.node.advance(machine.root(), 10.0).unwrap();
    assert!(server.scrape().value(ENERGY) > 0.0);
    (machine, state)
}

/// The exporter serves, from zero, and says why in one line.
#[track_caller]
fn expect_only_history_lost(server: &Server, why: &str) {
    expect_health(server, &[1.0; 2], why);
}

/// The file may hold a problem, so no GPU is called healthy.
#[track_caller]
fn expect_no_verdict(server: &Server, why: &str) {
    expect_health(server, &[], why);
}

#[track_caller]
fn expect_health(server: &Server, health: &[f64], why: &str) {
    for scrape in [0; 2].map(|_| server.scrape()) {
        assert_eq!((scrape.values("amd_gpu_healthy"), scrape.value(ENERGY)), (health.to_vec(), 0.0));
    }
    eventually(why, || (server.times_logged(why) > 0).then_some(()));
    assert_eq!([server.times_logged("level=warn"), server.times_logged(why)], [1, 1], "{}", server.log());
}

#[test]
fn it_is_one_private_file_that_is_written_on_a_change_and_not_on_a_scrape() {
    let (machine, state) = (Machine::one(Model::Mi300x), State::new());
    let server = state.serve(&machine, &[]);
    eventually("the first poll is saved", || state.text().contains(r#""has_answered":true"#).then_some(()));
    thread::sleep(Duration::from_millis(300));
    let watch = Watch::new([state.folder().into()]);
    for seconds in 1..10 {
        machine.node.advance(machine.root(), seconds.into()).unwrap();
        server.scrape();
    }
    assert_eq!(watch.touched(), [].into());
    machine.put(0, "ras/umc_err_count", "ue: 1\nce: 0\n");
    server.scrape();
    eventually("the error is saved", || state.text().contains(r#""errors":{"umc""#).then_some(()));
    drop(server);
    let status = fs::metadata(state.file()).unwrap();
    assert_eq!((names_in(state.folder()), status.permissions().mode() & 0o777), (vec!["state.json".into()], 0o600));
    assert!(status.size() < 20_000, "{}", status.size());
}

#[test]
fn only_a_server_writes_and_the_folder_has_its_defaults() {
    let (machine, state) = (Machine::one(Model::Mi300x), State::new());
    let base = state.folder().to_str().unwrap();
    let serve =
        |variable, value: &str, flags: &[&str]| drop(Server::start(machine.command(flags).env(variable, value)));
    ["once", "list", "doctor"].into_iter().for_each(|command| _ = state.run(&machine, &[command]).succeeded());
    drop(Server::start(exporter(&["--demo"]).env("STATE_DIRECTORY", base)));
    serve("STATE_DIRECTORY", base, &["--state.folder", "None"]);
    serve("XDG_STATE_HOME", base, &[]);
    assert_eq!(names_in(state.folder()), [""; 0]);

    serve("STATE_DIRECTORY", &format!("{base}/other:{base}/amd-exporter"), &[]);
    serve("STATE_DIRECTORY", base, &["--state.folder", &format!("{base}/flag")]);
    // Nothing is asked of this machine's own GPUs.
    let of_user = ["--backend", "sysfs", "--devices", "none", "--metrics", "none"];
    drop(Server::start(exporter(&of_user).env("XDG_STATE_HOME", format!("{base}/xdg")).env("HOME", base)));
    drop(Server::start(exporter(&of_user).env("HOME", base)));
    for folder in ["amd-exporter", "flag", "xdg/amd-exporter", ".local/state/amd-exporter"] {
        assert_eq!(names_in(&state.folder().join(folder)), ["state.json"], "{folder}");
    }
}

#[test]
fn a_broken_file_is_set_aside_and_a_new_one_is_made() {
    let (machine, state) = stopped();
    let whole = state.text();
    for broken in [&whole[..37], "", "[]", &whole.replace(r#""number":1"#, r#""number":0"#)] {
        fs::write(state.file(), broken).unwrap();
        expect_only_history_lost(&state.serve(&machine, &[]), "is broken");
        assert_eq!(fs::read_to_string(state.folder().join("state.json.broken")).unwrap(), broken);
        assert!(state.text().starts_with(r#"{"format":1,"#));
    }
}

#[test]
fn damage_that_may_hide_a_missing_gpu_keeps_the_verdict_unknown_until_a_person_accepts_it() {
    let (machine, state) = stopped();
    let whole = state.text();
    machine.unplug(1);
    let with_wrong = |pointer: &str| {
        let mut saved: Value = serde_json::from_str(&whole).unwrap();
        *saved.pointer_mut(pointer).unwrap() = Value::Array(vec![Value::Null]);
        saved.to_string()
    };
    let check = || state.run(&machine, &["check"]).status.code();
    for damaged in [whole[..37].into(), with_wrong("/node/gpus/1/address"), with_wrong("/node/gpus/1/card/is_instinct")]
    {
        fs::write(state.file(), &damaged).unwrap();
        assert_eq!(check(), Some(2), "{damaged}");
        drop(state.serve(&machine, &[]));
        let _restarted = state.serve(&machine, &[]);
        assert_eq!(check(), Some(2), "{damaged}");
        state.run(&machine, &["forget", "History"]).succeeded();
        assert_eq!(check(), Some(0), "{damaged}");
    }

    let damaged = with_wrong("/node/boot_id");
    fs::write(state.file(), &damaged).unwrap();
    state.run(&machine, &["forget", "history"]).succeeded();
    assert_eq!(check(), Some(1));
    assert_eq!(fs::read_to_string(state.folder().join("state.json.broken")).unwrap(), damaged);
}

#[test]
fn check_and_forget_say_that_the_state_is_not_saved() {
    let (machine, state) = stopped();
    fs::create_dir(state.folder().join("state.json.new")).unwrap();
    let _server = state.serve(&machine, &[]);
    for words in [&["check"][..], &["forget", "0"]] {
        assert!(state.run(&machine, words).succeeded().contains("the state is not saved in"), "{words:?}");
    }
}

#[test]
fn a_file_of_a_later_release_is_left_as_it_is() {
    let (machine, state) = stopped();
    let later = r#"{"format": 2, "all": "different"}"#;
    fs::write(state.file(), later).unwrap();
    expect_no_verdict(&state.serve(&machine, &[]), "later release");
    state.run(&machine, &["forget", "0"]).expect_refusal(&["later release"]);
    assert_eq!(state.text(), later);
}

#[test]
fn a_history_that_was_not_read_is_never_overwritten_and_deleting_it_ends_the_doubt() {
    let (machine, state) = stopped();
    let whole = state.text();
    fs::write(state.file(), r#"{"format": 2}"#).unwrap();
    let mut server = state.serve(&machine, &[]);
    fs::write(state.file(), &whole).unwrap();
    machine.unplug(1);
    assert_eq!(server.scrape().values("amd_gpu_healthy"), [0.0]);
    server.stop(Signal::TERM);
    assert_eq!(state.text(), whole);

    fs::write(state.file(), r#"{"format": 2}"#).unwrap();
    let server = state.serve(&machine, &[]);
    fs::remove_file(state.file()).unwrap();
    eventually("a verdict", || (server.scrape().values("amd_gpu_healthy") == [1.0]).then_some(()));
}

#[test]
fn an_unknown_kind_of_event_or_one_bad_account_costs_only_itself() {
    let (machine, state) = (Machine::mi300x(3, (1, 9), 1), State::new());
    machine.allocate(0, 7);
    machine.allocate(1, 8);
    machine.log(0, &["Saved bad pages 144 reaches threshold value 128", "WARN: GPU is throttled"]);
    let server = state.serve(&machine, &[]);
    machine.unplug(2);
    server.scrape();
    drop(server);
    let mut saved: Value = serde_json::from_str(&state.text().replace("thermal_throttle\"", "next_year\"")).unwrap();
    saved["node"]["gpus"][1]["ledger"]["entries"][0]["account"]["charges"]["held_seconds"] = "long".into();
    fs::write(state.file(), saved.to_string()).unwrap();

    state.run(&machine, &["report", "--job", "7"]).succeeded();
    state.run(&machine, &["report", "--job", "8"]).expect_refusal(&["no job 8"]);
    let server = state.serve(&machine, &[]);
    assert_eq!(server.scrape().labels("amd_gpu_health_problem", "check"), ["bad_page_limit", "vanished"]);
    let events = state.run(&machine, &["events", "--json"]);
    assert_eq!(events.succeeded().lines().count(), 2, "{}", events.output);
    assert_eq!(server.times_logged("a part of the history"), 1, "{}", server.log());
    assert_eq!(fs::read_to_string(state.folder().join("state.json.broken")).unwrap(), saved.to_string());
}

#[test]
fn a_folder_that_takes_no_writes_still_tells_which_gpus_the_node_has_but_no_totals() {
    let (machine, state) = stopped();
    let before = state.text();
    // This stops root too, as a full or read-only disk does.
    fs::create_dir(state.folder().join("state.json.new")).unwrap();
    expect_only_history_lost(&state.serve(&machine, &[]), "the state is not saved");
    machine.unplug(1);
    assert_eq!((state.scrape(&machine).values("amd_gpu_up"), state.text()), (vec![1.0, 0.0], before));
    // Totals from zero have been served since, so the file's must not return with the free space.
    fs::remove_dir(state.folder().join("state.json.new")).unwrap();
    assert_eq!(state.scrape(&machine).value(ENERGY), 0.0);

    let (machine, _) = stopped();
    expect_only_history_lost(&machine.serve(&["--state.folder", "/dev/null/state"]), "Not a directory");
}

#[test]
fn a_folder_that_hangs_holds_up_neither_scrapes_nor_the_stop() {
    let (machine, state) = stopped();
    let _never_released = Machine::hang_at(state.file());
    let mut server = state.serve(&machine, &[]);
    expect_no_verdict(&server, "did not answer in time");
    assert!(server.stop(Signal::TERM).success());
}

#[test]
fn a_second_exporter_in_the_folder_reads_it_and_leaves_it_to_the_first() {
    let (machine, state) = stopped();
    let first = state.serve(&machine, &[]);
    let energy = first.scrape().value(ENERGY);
    expect_only_history_lost(&state.serve(&machine, &[]), "another exporter uses it");
    assert!(!state.text().contains(r#""is_lost":false"#));
    drop(first);
    assert!(energy > 0.0 && state.scrape(&machine).value(ENERGY) == energy);
}

#[test]
fn a_second_exporter_takes_the_folder_over_when_the_first_has_gone() {
    let (machine, state) = stopped();
    let (first, second) = (state.serve(&machine, &[]), state.serve(&machine, &[]));
    drop(first);
    machine.unplug(1);
    second.scrape();
    eventually("it saves", || state.text().contains("left_bus").then_some(()));
    eventually("it has the socket", || state.run(&machine, &["forget", "1"]).status.success().then_some(()));
    assert_eq!(second.scrape().values("amd_gpu_up"), [1.0]);
}

#[test]
fn a_saved_verdict_of_good_health_is_not_served_while_the_gpus_cannot_be_listed() {
    let (machine, state) = stopped();
    let _broken = machine.break_list();
    let scrape = state.scrape(&machine);
    assert_eq!((scrape.values("amd_gpu_up"), scrape.count("amd_gpu_healthy")), (vec![0.0; 2], 0));
}

#[test]
fn the_count_of_missing_gpus_is_not_served_from_an_earlier_list() {
    let (machine, state) = stopped();
    let server = state.serve(&machine, &[]);
    server.scrape().expect("amd_node_gpus_missing 0");
    let _broken = machine.break_list();
    server.scrape().expect("amd_node_gpus_missing absent \n amd_node_gpus_expected absent");
}

#[test]
fn a_server_that_is_killed_while_it_saves_always_leaves_a_whole_state() {
    let (machine, state, mut random) = (Machine::mi300x(3, (1, 8), 1), State::new(), fastrand::Rng::with_seed(9));
    state.scrape(&machine);
    machine.unplug(1);
    let mut kills_in_mid_save = 0;
    for round in 0.. {
        let mut server = state.serve(&machine, &[]);
        assert_eq!(server.scrape().values("amd_gpu_up"), [1.0, 0.0, 1.0]);
        assert_eq!(server.times_logged("no history"), 0, "{}", server.log());
        if round >= 20 && kills_in_mid_save >= 3 {
            break;
        }
        // Each `forget` makes it save, and the kill comes at once or a moment after the save begins.
        let watch = Watch::new([state.folder().into()]);
        let mut forget =
            state.command(&machine, &["forget", "0"]).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        let started = Instant::now();
        while !watch.touched().contains("state.json.new") {
            assert!(started.elapsed() < Duration::from_secs(60), "it never saves");
        }
        let pause = Duration::from_micros(random.u64(..2000) >> random.u32(..10));
        let seen = Instant::now();
        while seen.elapsed() < pause {}
        server.stop(Signal::KILL);
        forget.wait().unwrap();
        kills_in_mid_save += usize::from(state.folder().join("state.json.new").exists());
        assert!(serde_json::from_str::<Value>(&state.text()).is_ok() && round < 1000, "{}", state.text());
    }
}

/// The fixture was written by the first release that had a state file. Never change it: add one for each new format.
#[test]
fn a_file_of_format_1_opens_whole() {
    let (machine, state) = (Machine::mi300x(3, (1, 8), 1), State::new());
    machine.boot(1);
    machine.unplug(1);
    // The driver has held GPU 0 throughout, and its link's inode is what says so.
    let binding = fs::symlink_metadata(machine.root().join("sys/bus/pci/drivers/amdgpu/0000:05:00.0")).unwrap().ino();
    let mut saved: Value = serde_json::from_str(include_str!("state-1.json")).unwrap();
    saved["node"]["gpus"][0]["binding"] = binding.into();
    // An editor on Windows would save it so.
    fs::write(state.file(), format!("\u{feff}{saved:#}").replace('\n', "\r\n")).unwrap();
    let _hung = machine.hang(0, "gpu_metrics");
    let flags = ["--health.error-age", "never", "--collect.timeout", "1s"];
    state.run(&machine, &[&["once"], &flags[..]].concat()).scrape().expect(
        r#"amd_gpu_health_problem{device="0",check="ecc_uncorrectable"} 1
           amd_gpu_health_problem{device="0",check="pending_pages"} 1
           amd_gpu_health_problem{device="0",check="temperature"} 1
           amd_gpu_health_problem{device="1",check="vanished"} 1
           amd_gpu_info{device="1",pci_address="0000:15:00.0",serial="SIMULATED001"} 1
           amd_gpu_healthy{device="2"} 1"#,
    );
    // Two whole swings of GPU 2's load, at a mean of 80 %: one before the stop, and one after.
    machine.put(2, "gpu_metrics", machine.node.gpus[2].table(&machine.node.gpus[2].values(190.0)));
    let scrape = state.serve(&machine, &flags).scrape();
    assert_close(scrape.value(r#"amd_gpu_energy_joules_total{device="2"}"#), (140.0 + 600.0 * 0.8) * 190.0);
    assert_close(scrape.value(r#"amd_gpu_busy_seconds_total{device="2",block="gfx"}"#), 0.8 * 190.0);
}

/// Like `state-1.json`, this fixture must never change.
#[test]
fn the_accounts_events_and_ports_of_format_1_open_whole() {
    let (machine, state) = (Machine::mi300x(1, (1, 9), 1), State::new());
    machine.boot(1);
    machine.node.write_nics(machine.root()).unwrap();
    let mut saved: Value = serde_json::from_str(include_str!("state-1-accounts.json")).unwrap();
    // An old account would be dropped, so the job is made to have ended just now.
    let ledger = &mut saved["node"]["gpus"][0]["ledger"];
    let [since_boot, unix] = [ClockId::Boottime, ClockId::Realtime].map(|clock| clock_gettime(clock).tv_sec);
    (ledger["at"], ledger["entries"][0]["ended"]) = (since_boot.into(), since_boot.into());
    ledger["entries"][0]["account"]["ended"] = unix.into();
    fs::write(state.file(), saved.to_string()).unwrap();
    machine.write(&format!("{}/state", machine.node.gpus[0].nic_port()), "1: DOWN");

    let server = state.serve(&machine, &[]);
    server.scrape().expect(r#"amd_gpu_health_warning{check="nic_down"} 1"#);
    let report = state.run(&machine, &["report", "--job", "4", "--json"]);
    let report: Value = serde_json::from_str(report.succeeded()).unwrap();
    assert_close(report["energy_joules"].as_f64().unwrap(), 36_000.0);
    assert_eq!((&report["account"], &report["events"]["page_fault"]), (&"physics".into(), &1.into()));
    assert!(state.run(&machine, &["events"]).succeeded().contains("job 4 of ada"));
}
