//! Boots, probes and upgrades drain no sound node for long, and excuse no fault.

use std::{fs, thread::sleep, time::Duration};

use crate::{
    support::{Gpu, Machine, Model, State, eventually},
    verdicts::{SUSTAIN, actions, await_verdict, events, node, verdict},
};

#[test]
fn a_driver_that_is_starting_is_waited_for_and_one_that_has_passed_a_gpu_over_is_not() {
    let machine = node(2);
    machine.set_module_state("coming");
    machine.unbind(0, None);
    let server = machine.serve(&[]);
    assert_eq!(verdict(&server.scrape()), "no_driver//wait");
    let [text, nagios] = ["text", "nagios"].map(|format| machine.run(&["check", "--format", format]));
    assert_eq!([text.status.code(), nagios.status.code()], [Some(1), Some(1)]);
    assert!(text.output.starts_with("UNFIT: GPU 0 (0000:05:00.0) no_driver: wait\n"), "{}", text.output);
    assert!(nagios.output.starts_with("WARNING") && !text.output.contains("load amdgpu"), "{}", nagios.output);
    assert_eq!(server.times_logged("level=warn"), 0, "{}", server.log());

    machine.set_module_state("live");
    assert_eq!(verdict(&server.scrape()), "no_driver//reboot");
    assert_eq!(machine.run(&["check", "--format", "nagios"]).status.code(), Some(2));
}

#[test]
fn an_upgrade_is_waited_for_and_counts_no_fault() {
    let machine = node(2);
    let server = machine.serve(&[]);
    let load = machine.unload();
    let during = server.scrape();
    assert_eq!((actions(&during).as_str(), during.values("amd_gpu_healthy")), ("wait wait", vec![0.0; 2]));
    load();
    let after = server.scrape();
    assert_eq!((after.values("amd_gpu_healthy"), events(&after, "driver_lost")), (vec![1.0; 2], 0.0));
}

#[test]
fn waiting_has_an_end_that_no_restart_puts_off() {
    let (machine, state) = (node(1), State::new());
    let flags = ["--health.wait-limit", "1s"];
    let server = state.serve(&machine, &flags);
    let _load = machine.unload();
    server.scrape();
    drop(server);
    sleep(Duration::from_secs(1));
    assert_eq!(verdict(&state.serve(&machine, &flags).scrape()), "vanished//reboot");
}

#[test]
fn a_logged_failure_and_a_gpu_that_leaves_the_bus_are_never_waited_for() {
    let machine = node(3);
    let server = machine.serve(&[]);
    machine.set_module_state("coming");
    machine.unbind(0, None);
    machine.unplug(1);
    machine.unbind(2, None);
    machine.log(0, &["Fatal error during GPU init", "finishing device."]);
    eventually("the actions", || (actions(&server.scrape()) == "reboot reboot wait").then_some(()));
}

#[test]
fn one_gpu_that_is_unbound_in_good_order_is_waited_for() {
    let machine = node(2);
    let server = machine.serve(&[]);
    machine.log(0, &["finishing device."]);
    machine.unbind(0, None);
    await_verdict(&server, "vanished//wait");
}

#[test]
fn buses_that_are_numbered_anew_lose_no_device_while_the_driver_loads() {
    let state = State::new();
    let first = node(2);
    first.boot(1);
    state.scrape(&first);
    let machine = Machine::with([0, 1].map(|index| Gpu { bus: 0x45 + index as u8, ..Gpu::new(index, Model::Mi300x) }));
    machine.boot(2);
    let load = machine.unload();
    let server = state.serve(&machine, &[]);
    assert_eq!(actions(&server.scrape()), "wait wait wait wait");
    load();
    let scrape = server.scrape();
    assert_eq!((scrape.values("amd_gpu_healthy"), events(&scrape, "device_lost")), (vec![1.0; 2], 0.0));
}

#[test]
fn a_probe_that_hangs_is_not_fit() {
    let machine = Machine::with([]);
    machine.add_pci_device("0000:03:00.0", 0x74a1, 0x12_0000, Some("amdgpu"));
    let driver = machine.root().join("sys/bus/pci/drivers/amdgpu");
    fs::create_dir_all(&driver).unwrap();
    std::os::unix::fs::symlink("../../devices/0000:03:00.0", driver.join("0000:03:00.0")).unwrap();
    assert_eq!(verdict(&machine.once()), "not_started//wait");
    await_verdict(&machine.serve(&["--health.wait-limit", "200ms"]), "not_started//reboot");
}

#[test]
fn a_probe_that_is_watched_as_it_fails_leaves_no_driver_and_loses_none() {
    let machine = node(1);
    machine.set_module_state("coming");
    let _restore = machine.refuse(0);
    let server = machine.serve(&[]);
    await_verdict(&server, "not_started//wait");
    machine.unbind(0, None);
    machine.set_module_state("live");
    await_verdict(&server, "no_driver//reboot");
    assert_eq!(events(&server.scrape(), "driver_lost"), 0.0);
}

#[test]
fn a_probe_that_has_logged_its_failure_is_not_cured_by_the_binding_that_it_still_has() {
    const GPU: &str = "0000:03:00.0";
    let machine = Machine::with([]);
    machine.write("dev/kmsg", "");
    machine.add_pci_device(GPU, 0x74a1, 0x12_0000, None);
    let server = machine.serve(&[]);
    server.scrape();
    machine.log_with_priority(3, [format!("amdgpu {GPU}: amdgpu: Fatal error during GPU init")]);
    let problems = || verdict(&server.scrape());
    eventually("the failure", || problems().contains("init_failed").then_some(()));

    machine.add_pci_device(GPU, 0x74a1, 0x12_0000, Some("amdgpu"));
    let driver = machine.root().join("sys/bus/pci/drivers/amdgpu");
    fs::create_dir_all(&driver).unwrap();
    std::os::unix::fs::symlink(format!("../../devices/{GPU}"), driver.join(GPU)).unwrap();
    let bound = eventually("the binding", || Some(problems()).filter(|found| found.contains("not_started")));
    assert!(bound.contains("init_failed"), "{bound}");
}

#[test]
fn a_reload_that_no_poll_has_seen_keeps_the_failure_of_its_probe() {
    let machine = node(1);
    let server = machine.serve(&[]);
    assert_eq!(verdict(&server.scrape()), "//");
    machine.log(0, &["Fatal error during GPU init"]);
    await_verdict(&server, "init_failed//reboot");

    machine.remove(0, &["drm"]);
    let binding = machine.root().join("sys/bus/pci/drivers/amdgpu").join(machine.node.gpus[0].address());
    let new_binding = machine.root().join("new binding");
    std::os::unix::fs::symlink(fs::read_link(&binding).unwrap(), &new_binding).unwrap();
    fs::rename(new_binding, binding).unwrap();
    await_verdict(&server, "init_failed not_started//reboot");
}

#[test]
fn a_hive_that_resets_as_it_starts_is_not_unresponsive() {
    let machine = node(1);
    machine.set_module_state("coming");
    let restore = machine.refuse(0);
    machine.log(0, &["GPU recovery disabled."]);
    let server = machine.serve(&SUSTAIN);
    sleep(Duration::from_millis(300));
    assert_eq!(verdict(&server.scrape()), "not_started//wait");
    restore();
    await_verdict(&server, "//");
}

#[test]
fn a_probe_that_reports_success_after_a_failed_hive_reset_or_without_kfd_has_not_started_the_gpu() {
    const STARTED: &str = "[drm] Initialized amdgpu 3.64.0 for 0000:05:00.0 on minor 1";
    let refused_by_kfd = |machine: &Machine| {
        fs::remove_dir_all(machine.kfd_node(0, 0)).unwrap();
        let id = machine.node.gpus[0].device_id;
        machine.log_with_priority(3, [format!("kfd kfd: amdgpu: device 1002:{id:x} NOT added due to errors")]);
        machine.log(0, &[STARTED, "GPU reset begin!", "GPU reset(1) succeeded!"]);
    };
    let machine = node(2);
    machine.log(0, &["Pending hive reset.", "ASIC reset failed with error, -62 for drm dev, 0000:05:00.0", STARTED]);
    assert_eq!(verdict(&machine.once()), "reset_failed//reboot");
    machine.log(0, &["finishing device.", "Pending hive reset.", STARTED]);
    assert_eq!(verdict(&machine.once()), "//");
    refused_by_kfd(&machine);
    assert_eq!(
        (verdict(&machine.once()).as_str(), actions(&machine.once()).as_str()),
        ("init_failed//reboot", "reboot")
    );

    let hive = node(2);
    hive.log(0, &["Pending hive reset.", STARTED]);
    hive.log(1, &["Pending hive reset."]);
    let _restore = hive.refuse(0);
    assert_eq!(verdict(&hive.once()), "not_started//wait");
    hive.log_with_priority(
        3,
        ["[drm:amdgpu_drv_delayed_reset_work_handler [amdgpu]] *ERROR* reinit gpus failure".into()],
    );
    assert_eq!(actions(&hive.once()), "reboot reboot");

    let desktop = Machine::one(Model::Radeon);
    refused_by_kfd(&desktop);
    assert_eq!(verdict(&desktop.once()), "//");
}

#[test]
fn a_gpu_on_its_way_back_from_a_guest_is_waited_for() {
    let machine = node(2);
    machine.unbind(0, Some("vfio-pci"));
    let server = machine.serve(&[]);
    server.scrape();
    fs::remove_file(machine.root().join("sys/bus/pci/devices/0000:05:00.0/driver")).unwrap();
    assert_eq!(actions(&server.scrape()), "wait");
}

#[test]
fn bad_pages_that_a_probe_logs_go_to_the_card_that_is_now_in_the_slot() {
    let (machine, state) = (node(2), State::new());
    machine.boot(1);
    state.scrape(&machine);
    machine.boot(2);
    let ids = [0, 1].map(|gpu| fs::read(machine.file(gpu, "unique_id")).unwrap());
    machine.put(0, "unique_id", &ids[1]);
    machine.put(1, "unique_id", &ids[0]);
    let load = machine.unload();
    machine.log(1, &["RAS records:144 exceed threshold:128"]);
    let server = state.serve(&machine, &[]);
    server.scrape();
    load();
    assert_eq!(server.scrape().labels("amd_gpu_health_problem", "pci_address"), ["0000:15:00.0"]);
}

#[test]
fn a_cpus_graphics_that_never_started_count_only_on_a_machine_without_other_gpus() {
    for (gpus, exit_code) in [(2, 0), (0, 1)] {
        let machine = Machine::mi300x(gpus, (1, 9), 1);
        machine.add_pci_device("0000:f1:00.0", 0x164e, 0x03_0000, None);
        machine.log_with_priority(3, ["amdgpu 0000:f1:00.0: probe with driver amdgpu failed with error -22".into()]);
        assert_eq!(machine.run(&["check"]).status.code(), Some(exit_code));
    }
}

#[test]
fn a_guest_may_come_back_on_another_function_or_without_sensors() {
    let state = State::new();
    let guest = |boot, bus| {
        let machine = Machine::with([Gpu { device_id: 0x74b5, bus, ..Gpu::new(0, Model::Mi300x) }]);
        machine.remove(0, &["unique_id"]);
        machine.boot(boot);
        machine
    };
    state.scrape(&guest(1, 0x05));
    let moved = state.scrape(&guest(2, 0x45));
    assert_eq!((verdict(&moved).as_str(), moved.count("amd_gpu_up")), ("//", 1));
    assert_eq!(moved.labels("amd_node_gpu_released", "pci_address"), ["0000:05:00.0"]);

    let bare = guest(3, 0x45);
    let _restore = bare.refuse(0);
    for entry in fs::read_dir(bare.file(0, "")).unwrap().flatten() {
        let name = entry.file_name().into_string().unwrap();
        if ["gpu_", "pp_dpm", "hwmon", "xcp", "mem_busy"].iter().any(|start| name.starts_with(start)) {
            bare.remove(0, &[&name]);
        }
    }
    let server = state.serve(&bare, &SUSTAIN);
    sleep(Duration::from_millis(300));
    assert_eq!(verdict(&server.scrape()), "//");
}
