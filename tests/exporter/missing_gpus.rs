//! Which GPUs the node has, across failed probes, restarts, reboots and repairs.

use std::{collections::BTreeMap, fs};

use crate::support::{Gpu, Machine, Model, Run, Scrape, Server, State, eventually};

fn node(count: usize) -> Machine {
    let machine = Machine::mi300x(count, (1, 8), 1);
    machine.boot(1);
    machine
}

/// The next boot, with these cards, each given by its index and its bus.
fn rebooted(cards: &[(usize, u8)]) -> Machine {
    let machine = Machine::with(cards.iter().map(|&(index, bus)| Gpu { bus, ..Gpu::new(index, Model::Mi300x) }));
    machine.boot(2);
    machine
}

/// Each GPU as `NUMBER@BUS`, followed by its failing checks.
fn gpus(scrape: &Scrape) -> String {
    let describe = |(labels, up): (&BTreeMap<String, String>, f64)| {
        let checks = scrape.labels(&format!(r#"amd_gpu_health_problem{{device="{}"}}"#, labels["device"]), "check");
        assert_eq!(up == 0.0, checks.contains(&"vanished") || checks.contains(&"no_driver"), "{labels:?}");
        [vec![format!("{}@{}", labels["device"], &labels["pci_address"][5..7]).as_str()], checks].concat().join(":")
    };
    Vec::from_iter(scrape.select("amd_gpu_up").into_iter().map(describe)).join(" ")
}

#[test]
fn a_gpu_whose_probe_failed_before_the_first_start_is_down_and_keeps_its_number() {
    let machine = node(4);
    machine.unbind(2, None);
    let server = machine.serve(&[]);
    let scrape = server.scrape();
    assert_eq!(gpus(&scrape), "0@05 1@15 2@25:no_driver 3@35");
    scrape.expect(
        r#"amd_gpu_healthy{device="2"} 0
        amd_gpu_info{device="2",pci_device_id="0x74a1"} 1
        amd_node_gpus_expected 4
        amd_node_gpus_missing 1"#,
    );
    assert_eq!(server.times_logged("load amdgpu"), 1);
    assert!(server.get("/", &[]).text().contains("<small>has no driver</small>"));
    assert_eq!(gpus(&machine.run(&["once", "--devices", "3"]).scrape()), "3@35");
    assert_eq!(
        machine.run(&["once", "--names", "dme"]).scrape().labels("amd_gpu_power_usage", "gpu_id"),
        ["0", "1", "3"]
    );
}

#[test]
fn a_lost_gpu_moves_no_job_and_is_missed_after_restarts_and_reboots_until_it_returns() {
    let (machine, state) = (node(4), State::new());
    machine.allocate(3, 4711);
    let job = |scrape: &Scrape| scrape.labels(r#"amd_gpu_workload_info{job_id="4711"}"#, "pci_address").concat();
    let server = state.serve(&machine, &[]);
    machine.unbind(1, None);
    machine.unplug(2);
    let before = server.scrape();
    drop(server);
    let after = state.scrape(&machine);
    machine.boot(2);
    let (rebooted, once) = (state.scrape(&machine), state.run(&machine, &["once"]).scrape());

    assert_eq!([&before, &after].map(gpus), ["0@05 1@15:vanished 2@25:vanished 3@35"; 2]);
    assert_eq!([&rebooted, &once].map(gpus), ["0@05 1@15:no_driver 2@25:vanished 3@35"; 2]);
    assert_eq!([&before, &after, &rebooted, &once].map(job), ["0000:35:00.0"; 4]);
    rebooted.expect(
        r#"amd_gpu_info{device="2",serial="SIMULATED002"} 1
        amd_node_gpus_missing 2"#,
    );
    assert_eq!(gpus(&state.scrape(&node(4))), "0@05 1@15 2@25 3@35");
}

#[test]
fn a_lost_gpu_keeps_the_indices_of_all_its_partitions() {
    let (machine, state) = (Machine::mi300x(2, (1, 9), 4), State::new());
    machine.allocate(5, 4711);
    state.scrape(&machine);
    machine.unplug(0);
    state.scrape(&machine).expect(r#"amd_gpu_workload_info{job_id="4711",device="1",partition="1"} 1"#);
}

#[test]
fn a_card_of_another_driver_an_old_console_chip_and_a_waiting_virtual_function_are_not_missed() {
    let (machine, state) = (node(4), State::new());
    machine.add_pci_device("0000:02:03.0", 0x515e, 0x03_0000, None);
    machine.add_pci_device("0000:05:00.1", 0xab28, 0x04_0300, None);
    machine.add_pci_device("0000:05:02.0", 0x74b5, 0x12_0000, None);
    machine.write("sys/bus/pci/devices/0000:05:02.0/physfn/vendor", "0x1002\n");
    machine.allocate(3, 4711);
    let server = state.serve(&machine, &[]);
    machine.unbind(1, Some("vfio-pci"));
    machine.unbind(2, None);
    assert_eq!(gpus(&server.scrape()), "0@05 2@25:vanished 3@35");
    machine.write("sys/bus/pci/devices/0000:25:00.0/driver_override", "vfio-pci\n");
    let scrape = server.scrape();
    assert_eq!(gpus(&scrape), "0@05 3@35");
    assert_eq!(scrape.labels("amd_node_gpu_released", "pci_address"), ["0000:15:00.0", "0000:25:00.0"]);
    scrape.expect("amd_node_gpus_missing 0 \n amd_gpu_workload_info{device=\"3\"} 1");
    drop(server);
    machine.boot(2);
    let scrape = state.run(&machine, &["once", "--health.expected-gpus", "4"]).scrape();
    assert_eq!(gpus(&scrape), "0@05 3@35");
    scrape.expect("amd_node_gpus_missing 0 \n amd_gpu_workload_info{device=\"3\"} 1");

    // The later of the two returns to amdgpu first.
    state.scrape(&machine);
    let returned = rebooted(&[(0, 0x05), (1, 0x15), (2, 0x25), (3, 0x35)]);
    returned.unbind(1, Some("vfio-pci"));
    assert_eq!(gpus(&state.scrape(&returned)), "0@05 2@25 3@35");
}

#[test]
fn an_unplugged_radeon_is_missed_only_until_a_restart() {
    let (machine, state) = (Machine::with([Gpu::new(0, Model::Radeon), Gpu::new(1, Model::Apu)]), State::new());
    let server = state.serve(&machine, &[]);
    machine.unplug(0);
    assert_eq!(gpus(&server.scrape()), "0@05:vanished 1@15");
    drop(server);
    assert_eq!(gpus(&state.scrape(&machine)), "1@15");

    // Its alert lasts a day, unless it is forgotten.
    machine.boot(2);
    state.scrape(&machine);
    assert!(state.run(&machine, &["forget", "05:00.0"]).succeeded().starts_with("No GPU was remembered"));
    assert_eq!(state.scrape(&machine).labels("amd_node_gpu_released", "pci_address"), ["0000:05:00.0"]);
}

#[test]
fn a_new_card_in_an_old_slot_starts_with_a_clean_record() {
    let (machine, state) = (node(2), State::new());
    machine.put(1, "ras/gpu_vram_bad_pages", "0x1 : 0x1000 : P\n");
    let server = state.serve(&machine, &[]);
    machine.node.advance(machine.root(), 10.0).unwrap();
    assert_eq!(gpus(&server.scrape()), "0@05 1@15:pending_pages");
    drop(server);
    // The new card's pages cannot be read, so the old one's would still count.
    machine.put(1, "unique_id", "0123456789abcdef\n");
    machine.put(1, "ras/gpu_vram_bad_pages", "garbled\n");
    let scrape = state.scrape(&machine);
    assert_eq!(gpus(&scrape), "0@05 1@15");
    assert!(matches!(scrape.values("amd_gpu_energy_joules_total")[..], [kept, 0.0] if kept > 0.0));
}

#[test]
fn a_card_is_known_by_its_unique_id_when_the_buses_are_numbered_anew_or_cards_are_swapped() {
    for (cards, expected) in [
        (&[(0, 0x15), (1, 0x25), (2, 0x35)][..], "0@15 1@25 2@35"),
        (&[(0, 0x25), (1, 0x15), (2, 0x05)], "0@05 1@15 2@25"),
        (&[(0, 0x05), (2, 0x15)], "0@05 1@25:vanished 2@15"),
        (&[(1, 0x05), (2, 0x15)], "0@25:vanished 1@05 2@15"),
        (&[(0, 0x05), (1, 0x15), (2, 0x25), (3, 0x0a)], "0@05 1@15 2@25 3@0a"),
    ] {
        let state = State::new();
        state.scrape(&node(3));
        assert_eq!(gpus(&state.scrape(&rebooted(cards))), expected);
    }
}

#[test]
fn a_start_before_the_driver_has_loaded_changes_no_outcome() {
    for (cards, host, expected, released) in [
        (&[(0, 0x45), (1, 0x55)][..], "", "0@45 1@55", 2),
        (&[(2, 0x45), (3, 0x55)], "", "0@45 1@55", 0),
        (&[(1, 0x15)], "renamed", "0@05:vanished 1@15", 0),
    ] {
        let (state, machine) = (State::new(), rebooted(cards));
        state.scrape(&node(2));
        let bind = Vec::from_iter((0..cards.len()).map(|gpu| machine.delay_probe(gpu)));
        let server = Server::start(state.command(&machine, &[]).env("NODE_NAME", host));
        assert_eq!(gpus(&server.scrape()).matches("no_driver").count(), cards.len());
        bind.into_iter().for_each(|bind| bind());
        let scrape = server.scrape();
        assert_eq!((gpus(&scrape).as_str(), scrape.count("amd_node_gpu_released")), (expected, released));
    }
}

#[test]
fn expected_gpus_covers_one_that_was_gone_before_the_first_start() {
    let machine = node(3);
    let run = machine.run(&["once", "--health.expected-gpus", "4"]);
    run.scrape().expect("amd_node_gpus_expected 4 \n amd_node_gpus_missing 1");
    assert!(run.log.contains("too few GPUs"), "{}", run.log);
    machine
        .run(&["once", "--health.expected-gpus", "2"])
        .scrape()
        .expect("amd_node_gpus_expected 3 \n amd_node_gpus_missing 0");
    Machine::with([]).once().expect("amd_node_gpus_missing absent");
    Machine::with([]).run(&["once", "--health.expected-gpus", "8"]).scrape().expect("amd_node_gpus_missing 8");
}

#[test]
fn forget_drops_a_gpu_whether_or_not_a_server_runs_and_only_all_numbers_them_anew() {
    let (machine, state) = (node(4), State::new());
    state.run(&machine, &["forget", "1"]).expect_refusal(&["no state in", "--state.folder"]);
    state.scrape(&machine);
    (0..2).for_each(|gpu| machine.unplug(gpu));
    assert!(state.run(&machine, &["forget", " 05:00.0"]).succeeded().starts_with("Forgot device 0 (0000:05:00.0).\n"));

    let server = state.serve(&machine, &[]);
    assert_eq!(gpus(&server.scrape()), "1@15:vanished 2@25 3@35");
    state.run(&machine, &["forget", "7"]).expect_refusal(&["\"7\"", "1 (0000:15:00.0), 2 (0000:25:00.0)"]);
    state.run(&machine, &["forget", ""]).expect_refusal(&["number or PCI address"]);
    state.run(&machine, &["forget", "1", "3"]).succeeded();
    assert_eq!(gpus(&server.scrape()), "2@25 3@35");
    drop(server);

    let server = state.serve(&machine, &[]);
    assert_eq!(gpus(&server.scrape()), "2@25 3@35");
    assert_eq!(server.scrape().labels("amd_node_gpu_released", "pci_address"), ["0000:05:00.0", "0000:15:00.0"]);
    state.run(&machine, &["forget", "All"]).succeeded();
    assert_eq!(gpus(&server.scrape()), "0@25 1@35");
}

#[test]
fn forgetting_all_keeps_the_accounts_with_or_without_a_server() {
    let (machine, state) = (node(3), State::new());
    machine.allocate(2, 12);
    let server = state.serve(&machine, &[]);
    server.scrape();
    machine.node.advance(machine.root(), 10.0).unwrap();
    server.scrape();
    let joules = || {
        let report = state.run(&machine, &["report", "--job", "12", "--json"]);
        serde_json::from_str::<serde_json::Value>(report.succeeded()).unwrap()["energy_joules"].as_f64().unwrap()
    };
    let before = joules();
    state.run(&machine, &["forget", "all"]).succeeded();
    assert!(before > 0.0 && joules() == before, "{before} and {}", joules());

    drop(server);
    machine.unplug(0);
    state.run(&machine, &["forget", "all"]).succeeded();
    assert_eq!(gpus(&state.scrape(&machine)), "0@15 1@25");
    assert_eq!(joules(), before);
}

#[test]
fn the_state_of_another_node_brings_no_gpu_of_its_own() {
    let (ours, state) = (node(1), State::new());
    state.scrape(&node(3));
    let theirs = state.text();
    ours.put(0, "unique_id", "0123456789abcdef\n");
    let server = state.serve(&ours, &[]);
    assert_eq!((gpus(&server.scrape()).as_str(), server.times_logged("another node")), ("0@05", 1));
    drop(server);

    // With no GPU to compare, only the host's name tells a login node from one that has lost them all.
    for (name, expected) in [("login", 0), ("", 3)] {
        fs::write(state.file(), &theirs).unwrap();
        let scrape = Run::of(state.command(&rebooted(&[]), &["once"]).env("NODE_NAME", name)).scrape();
        assert_eq!(scrape.count("amd_gpu_up"), expected);
    }
}

#[test]
fn while_the_gpus_cannot_be_listed_good_health_lapses_and_bad_health_stands() {
    let machine = node(2);
    machine.put(1, "ras/umc_err_count", "ue: 1\nce: 0\n");
    let server = machine.serve(&["--collect.timeout", "1s", "--health.sustain", "50ms"]);
    assert_eq!(server.scrape().values("amd_gpu_healthy"), [1.0, 0.0]);
    let release = machine.break_list();
    server.scrape().expect("amd_gpu_healthy{device=\"0\"} absent \n amd_gpu_healthy{device=\"1\"} 0");
    release();
    eventually("it is known again", || (server.scrape().values("amd_gpu_healthy") == [1.0, 0.0]).then_some(()));
}
