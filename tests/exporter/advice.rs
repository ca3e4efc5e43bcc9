//! For every check: doing what its advice says makes the GPU fit again.

use std::collections::BTreeSet;

use crate::{
    support::{Machine, Server, State, eventually},
    verdicts::{await_verdict, node, verdict},
};

const FLAGS: [&str; 4] = ["--health.sustain", "200ms", "--health.wait-limit", "200ms"];
const COUNTS: &str = "ras/umc_err_count";
const PAGES: &str = "ras/gpu_vram_bad_pages";

struct Case {
    check: &'static str,
    cause: fn(&Machine),
    action: &'static str,
    remedy: Remedy,
}

enum Remedy {
    /// A deliberate reset, and what it changes in the GPU's files.
    Reset(fn(&Machine)),
    /// Work on the running node.
    Mend(fn(&Machine)),
    /// The same cards come back sound, as also after reseating them or updating their firmware.
    Reboot,
    Replace,
    Forget(&'static str),
}

fn put_port(machine: &Machine, file: &str, text: &str) {
    machine.write(&format!("{}/{file}", machine.node.gpus[0].nic_port()), text);
}

#[rustfmt::skip]
const CASES: &[Case] = {
    use Remedy::*;
    const fn case(check: &'static str, action: &'static str, cause: fn(&Machine), remedy: Remedy) -> Case {
        Case { check, cause, action, remedy }
    }
    &[
        case("ecc_uncorrectable", "reset", |machine| machine.put(0, COUNTS, "ue: 1\nce: 0\n"), Reset(|_| ())),
        case("pending_pages", "reset", |machine| machine.put(0, PAGES, "0x00012345 : 0x00001000 : P\n"),
            Reset(|machine| machine.put(0, PAGES, "0x00012345 : 0x00001000 : R\n"))),
        case("retired_pages", "replace", |machine| machine.put(0, PAGES, "0x00012345 : 0x00001000 : R\n".repeat(101)), Replace),
        case("bad_page_limit", "replace", |machine| machine.log(0, &["RAS records:144 exceed threshold:128"]), Replace),
        case("fatal_error", "reboot", |machine| {
            machine.log(0, &["uncorrectable hardware error(ERREVENT_ATHUB_INTERRUPT) detected!"]);
            drop(machine.refuse(0));
        }, Reboot),
        case("frozen_firmware", "reset", |machine| machine.set(0, &[("system_clock_counter", 7_275_000_000_000)]),
            Reset(|machine| machine.set(0, &[("system_clock_counter", 7_290_000_000_000), ("firmware_timestamp", 500_000_000)]))),
        case("reset_failed", "reboot", |machine| machine.log(0, &["GPU reset(1) failed"]), Reboot),
        case("recovery_disabled", "reboot", |machine| machine.log(0, &["SMU: No response", "GPU recovery disabled."]), Reboot),
        case("init_failed", "reboot", |machine| machine.log(0, &["amdgpu_device_ip_resume failed (-62)."]), Reboot),
        case("device_lost", "reboot", |machine| machine.log(0, &["device lost from bus!"]), Reboot),
        case("xgmi_link", "reboot", |machine| machine.edit(0, |values| _ = values.set_all("xgmi_link_status", [0; 8])), Reboot),
        case("fabric", "reboot", |machine| {
            std::fs::create_dir_all(machine.file(0, "ualink")).unwrap();
            machine.put(0, "ualink/accel_state", "error\n");
        }, Reboot),
        case("temperature", "inspect", |machine| machine.set(0, &[("temperature_hotspot", 104)]), Mend(|machine| machine.set(0, &[]))),
        case("unresponsive", "reset", |machine| drop(machine.refuse(0)), Reboot),
        case("not_started", "reboot", |machine| {
            machine.remove(0, &["drm"]);
            machine.set_module_state("coming");
        }, Reboot),
        case("vanished", "reboot", |machine| machine.unplug(0), Reboot),
        case("vanished", "reboot", |machine| machine.unplug(0), Forget("0000:05:00.0")),
        case("pcie_width", "inspect", |machine| machine.set(0, &[("pcie_link_width", 8)]), Reboot),
        case("pcie_speed", "inspect", |machine| machine.set(0, &[("pcie_link_speed", 25)]), Reboot),
        case("pcie_replays", "watch", |machine| machine.set(0, &[("pcie_replay_count_acc", 7500)]), Reboot),
        case("pcie_errors", "watch", |machine| machine.put(0, "aer_dev_fatal", "TOTAL_ERR_FATAL 2\n"), Reboot),
        case("xgmi_width", "inspect", |machine| machine.set(0, &[("xgmi_link_width", 4)]), Reboot),
        case("xgmi_speed", "inspect", |machine| machine.set(0, &[("xgmi_link_speed", 16)]), Reboot),
        case("ecc_correctable", "watch", |machine| machine.put(0, COUNTS, "ue: 0\nce: 2000000\n"), Reboot),
        case("ecc_deferred", "watch", |machine| machine.put(0, COUNTS, "ue: 0\nce: 0\nde: 1\n"), Reboot),
        case("bad_page_warning", "watch", |machine| machine.log(0, &["RAS records:120 exceeds 90% of threshold:128"]), Replace),
        case("repeated_resets", "watch", |machine| {
            machine.log(0, &["ring gfx timeout, signaled", "GPU reset begin!", "GPU reset(1) succeeded!"].repeat(3));
        }, Reboot),
        case("power_cap", "watch", |machine| machine.put(0, "hwmon/power1_cap", "500000000\n"),
            Mend(|machine| machine.put(0, "hwmon/power1_cap", "750000000\n"))),
        case("firmware", "watch", |machine| {
            machine.put(0, "fw_version/smc_fw_version", "0x00550000\n");
            machine.put(0, "reloaded", "");
        }, Reboot),
        case("unowned_memory", "reset", |machine| machine.set(0, &[("average_gfx_activity", 0)]),
            Reset(|machine| machine.put(0, "mem_info_vram_used", "300000000\n"))),
        case("nic_down", "inspect", |machine| put_port(machine, "state", "1: DOWN"), Mend(|machine| put_port(machine, "state", "4: ACTIVE"))),
        case("nic_down", "inspect", |machine| put_port(machine, "state", "1: DOWN"), Forget("ionic_0")),
        case("nic_flapping", "inspect", |machine| {
            machine.write(&format!("{}/net/benic0/carrier_down_count", machine.node.gpus[0].nic_function()), "5\n");
        }, Reboot),
        case("nic_slow", "inspect", |machine| put_port(machine, "rate", "100 Gb/sec (4X EDR)"),
            Mend(|machine| put_port(machine, "rate", "400 Gb/sec (4X NDR)"))),
    ]
};

fn booted(boot: u8) -> Machine {
    let machine = node(3);
    machine.node.write_nics(machine.root()).unwrap();
    machine.boot(boot);
    machine
}

fn await_all_fit(server: &Server, check: &str) {
    eventually(&format!("{check} ends"), || {
        let scrape = server.scrape();
        let are_judged = scrape.count("amd_gpu_healthy") == scrape.count("amd_gpu_up");
        (are_judged && scrape.count("amd_gpu_health_action") == 0).then_some(())
    });
}

fn follow(case: &Case) {
    let (machine, state) = (booted(1), State::new());
    let server = state.serve(&machine, &FLAGS);
    assert_eq!(verdict(&server.scrape()), "//");
    (case.cause)(&machine);
    eventually(case.check, || {
        let scrape = server.scrape();
        let checks = ["problem", "warning"].map(|kind| scrape.labels(&format!("amd_gpu_health_{kind}"), "check"));
        let is_advised = scrape.labels("amd_gpu_health_action", "action") == [case.action];
        (is_advised && checks.concat().contains(&case.check)).then_some(())
    });

    match case.remedy {
        Remedy::Reset(change) => {
            change(&machine);
            machine.log(0, &["GPU reset begin!. Source:  5", "GPU reset(1) succeeded!"]);
        }
        Remedy::Mend(mend) => mend(&machine),
        Remedy::Forget(name) => _ = state.run(&machine, &["forget", name]).succeeded(),
        Remedy::Reboot | Remedy::Replace => {
            drop(server);
            let machine = booted(2);
            if let Remedy::Replace = case.remedy {
                machine.put(0, "unique_id", "0123456789abcdef\n");
                machine.put(0, "serial_number", "NEW\n");
            }
            let server = state.serve(&machine, &FLAGS);
            await_verdict(&server, "//");
            return await_all_fit(&server, case.check);
        }
    }
    await_all_fit(&server, case.check);
}

#[test]
fn following_the_advice_of_each_check_ends_it() {
    let reference = include_str!("../../docs/metrics.md");
    let (_, section) = reference.split_once("## Health checks").unwrap();
    let rows = section.split("\n## ").next().unwrap().lines().filter_map(|line| line.strip_prefix("| "));
    let documented: BTreeSet<_> =
        rows.filter_map(|row| row.split(' ').next()).filter(|name| *name != "check").collect();
    assert_eq!(CASES.iter().map(|case| case.check).chain(["no_driver"]).collect::<BTreeSet<_>>(), documented);
    for case in CASES {
        follow(case);
    }
}

#[test]
fn loading_the_driver_ends_no_driver() {
    let machine = booted(1);
    let load = machine.unload();
    let server = machine.serve(&FLAGS);
    await_verdict(&server, "no_driver//reboot");
    load();
    await_all_fit(&server, "no_driver");
}
