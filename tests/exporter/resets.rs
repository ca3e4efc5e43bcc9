//! Resets are waited for, and end only the errors that came before them.

use std::{thread::sleep, time::Duration};

use crate::{
    support::{State, eventually},
    verdicts::{SUSTAIN, actions, await_verdict, events, node, verdict},
};

const DELIBERATE_RESET: [&str; 2] = ["GPU reset begin!. Source:  5", "GPU reset(1) succeeded!"];

#[test]
fn a_long_reset_is_waited_for_on_all_of_a_hive_until_it_fails() {
    let machine = node(2);
    let server = machine.serve(&SUSTAIN);
    machine.log(0, &["GPU reset begin!. Source:  5", "device lost from bus!"]);
    let _restores = [0, 1].map(|gpu| machine.refuse(gpu));
    eventually("the wait", || (actions(&server.scrape()) == "wait wait").then_some(()));
    assert_eq!(events(&server.scrape(), "device_lost"), 0.0);
    machine.log(0, &["GPU reset end with ret = -19"]);
    await_verdict(&server, "device_lost reset_failed unresponsive//reboot");
    assert_eq!(actions(&server.scrape()), "reboot reset");

    let check = machine.run(&["check"]).output;
    let of_first = check.lines().filter(|line| line.starts_with("GPU 0"));
    assert_eq!(of_first.filter(|line| line.ends_with("; reboot the node")).count(), 3, "{check}");
}

#[test]
fn resets_between_jobs_are_the_operators_and_no_warning() {
    let machine = node(2);
    let server = machine.serve(&[]);
    for _ in 0..3 {
        machine.log(0, &["GPU reset begin!. Source:  5", "device lost from bus!", "GPU reset(1) succeeded!"]);
        machine.log(1, &["GPU reset begin!", "GPU reset(1) succeeded!"]);
    }
    let scrape = eventually("the resets", || Some(server.scrape()).filter(|scrape| events(scrape, "gpu_reset") == 6.0));
    assert_eq!((actions(&scrape).as_str(), events(&scrape, "device_lost")), ("", 0.0));
    assert_eq!(machine.run(&["events"]).succeeded().matches("cause: operator").count(), 6);
}

#[test]
fn the_advised_reset_ends_an_error_and_after_a_second_one_the_advice_moves_on() {
    let machine = node(1);
    let [server, unforgiving] = [&[][..], &["--health.error-age", "never"]].map(|flags| machine.serve(flags));
    machine.put(0, "ras/umc_err_count", "ue: 1\nce: 0\n");
    assert_eq!([&server, &unforgiving].map(|server| verdict(&server.scrape())), ["ecc_uncorrectable//reset"; 2]);
    machine.log(0, &DELIBERATE_RESET);
    await_verdict(&server, "//");

    eventually("the reset", || (events(&unforgiving.scrape(), "gpu_reset") == 1.0).then_some(()));
    assert_eq!(verdict(&unforgiving.scrape()), "ecc_uncorrectable//reset");

    machine.put(0, "ras/umc_err_count", "ue: 2\nce: 0\n");
    assert_eq!(verdict(&server.scrape()), "ecc_uncorrectable//reboot");
    machine.log(0, &DELIBERATE_RESET);
    let scrape = eventually("the reset", || Some(server.scrape()).filter(|scrape| events(scrape, "gpu_reset") == 2.0));
    assert_eq!(verdict(&scrape), "ecc_uncorrectable//reboot");
}

#[test]
fn forget_does_not_bring_back_an_error_that_a_reset_has_ended() {
    let (machine, state) = (node(1), State::new());
    let server = state.serve(&machine, &[]);
    machine.put(0, "ras/umc_err_count", "ue: 1\nce: 0\n");
    await_verdict(&server, "ecc_uncorrectable//reset");
    machine.log(0, &DELIBERATE_RESET);
    await_verdict(&server, "//");
    state.run(&machine, &["forget", "0"]).succeeded();
    assert_eq!(verdict(&server.scrape()), "//");
}

#[test]
fn without_a_server_the_advice_for_an_error_that_no_line_dates_moves_on_after_a_reset() {
    let machine = node(1);
    machine.put(0, "ras/umc_err_count", "ue: 1\nce: 0\n");
    assert_eq!(verdict(&machine.once()), "ecc_uncorrectable//reset");
    // The reset was in the first second of this boot.
    let record = |(number, text)| format!("6,{number},1000,-;amdgpu 0000:05:00.0: {text}\n");
    machine.write("dev/kmsg", &DELIBERATE_RESET.iter().enumerate().map(record).collect::<String>());
    assert!(machine.run(&["check"]).output.contains("ecc_uncorrectable: reboot"));
}

#[test]
fn a_reset_is_no_warning_and_no_old_fatal_error_comes_back_in_it() {
    let machine = node(1);
    machine.log(0, &["uncorrectable hardware error(ERREVENT_ATHUB_INTERRUPT) detected!"]);
    machine.log(0, &["GPU reset begin!. Source:  2", "GPU reset(1) succeeded!"]);
    let server = machine.serve(&[]);
    server.scrape();
    machine.log(0, &DELIBERATE_RESET[..1]);
    eventually("the reset", || (events(&server.scrape(), "gpu_reset") == 2.0).then_some(()));
    let _restore = machine.refuse(0);
    machine.run(&["check", "--format", "nagios"]).succeeded();
    assert!(!machine.once().labels("amd_gpu_health_problem", "check").contains(&"fatal_error"));
}

#[test]
fn a_reset_ends_a_logged_error_that_is_counted_only_afterwards() {
    let machine = node(1);
    let server = machine.serve(&[]);
    machine.log(0, &[&["1 new uncorrectable hardware errors detected in umc block"], &DELIBERATE_RESET[..]].concat());
    eventually("the reset", || (events(&server.scrape(), "gpu_reset") == 1.0).then_some(()));
    machine.put(0, "ras/umc_err_count", "ue: 1\nce: 0\n");
    assert_eq!(verdict(&server.scrape()), "//");
    drop(server);
    for _ in 0..5 {
        machine.run(&["check"]).succeeded();
    }
}

#[test]
fn a_reset_whose_source_is_the_driver_ends_no_error() {
    let machine = node(1);
    machine.put(0, "ras/umc_err_count", "ue: 1\nce: 0\n");
    let server = machine.serve(&[]);
    machine.log(0, &["GPU reset begin!. Source:  3", "GPU reset(1) succeeded!"]);
    eventually("the reset", || (events(&server.scrape(), "gpu_reset") == 1.0).then_some(()));
    assert_eq!(verdict(&server.scrape()), "ecc_uncorrectable//reset");
}

#[test]
fn a_hive_whose_gpus_come_back_one_by_one_has_lost_none() {
    let machine = node(2);
    let server = machine.serve(&[]);
    machine.log(0, &["GPU reset begin!. Source:  5", "device lost from bus!"]);
    machine.log(1, &["device lost from bus!"]);
    for gpu in [0, 1] {
        machine.log(gpu, &["GPU reset(1) succeeded!"]);
        sleep(Duration::from_secs(1));
    }
    let scrape = eventually("the resets", || Some(server.scrape()).filter(|scrape| events(scrape, "gpu_reset") == 2.0));
    assert_eq!(events(&scrape, "device_lost"), 0.0);
}

#[test]
fn where_the_kernel_names_no_source_only_a_reset_that_comes_later_ends_an_error() {
    let machine = node(1);
    let server = machine.serve(&["--health.sustain", "3s"]);
    let reset = ["GPU reset begin!", "GPU reset(1) succeeded!"];
    machine.log(0, &[&["1 new uncorrectable hardware errors detected in umc block"], &reset[..]].concat());
    eventually("the reset", || (events(&server.scrape(), "gpu_reset") == 1.0).then_some(()));
    sleep(Duration::from_secs(3));
    assert_eq!(verdict(&server.scrape()), "ecc_uncorrectable//reset");
    machine.log(0, &reset);
    await_verdict(&server, "//");
}
