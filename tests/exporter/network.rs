//! RDMA cards: one set of names, the nearest GPUs, and files and ports that fail.

use std::{collections::BTreeSet, fs, os::unix::fs::symlink, path::PathBuf, thread, time::Duration};

use crate::support::{Machine, Model, Node, Preset, Scrape, State, Watch, eventually};

const BYTES: &str = "amd_rdma_port_bytes_total";
const SENT: &str = r#"amd_rdma_port_bytes_total{direction="transmit"}"#;

/// A card on a root port of its own, whose port 1 is up. Returns that port's folder.
fn card(machine: &Machine, name: &str, bus: u8, ids: (u16, u16), files: &[(&str, &str)]) -> PathBuf {
    let function = format!("sys/devices/pci0000:{:02x}/0000:{0:02x}:01.0/0000:{bus:02x}:00.0", bus - 1);
    let card = format!("{function}/infiniband/{name}");
    for (file, value) in [("vendor", ids.0), ("device", ids.1)] {
        machine.write(&format!("{function}/{file}"), &format!("{value:#06x}\n"));
    }
    let usual = [("state", "4: ACTIVE"), ("link_layer", "Ethernet"), ("rate", "400 Gb/sec (4X NDR)")];
    usual.iter().chain(files).for_each(|(file, text)| machine.write(&format!("{card}/ports/1/{file}"), text));
    let [function, card, class] = [&function, &card, "sys/class/infiniband"].map(|path| machine.root().join(path));
    fs::create_dir_all(&class).unwrap();
    symlink(function, card.join("device")).unwrap();
    symlink(&card, class.join(name)).unwrap();
    card.join("ports/1")
}

fn with_cards(gpus: usize) -> Machine {
    let machine = Machine::mi300x(gpus, (1, 9), 1);
    machine.node.write_nics(machine.root()).unwrap();
    machine
}

fn put(machine: &Machine, gpu: usize, file: &str, text: &str) {
    machine.write(&format!("{}/{file}", machine.node.gpus[gpu].nic_port()), text);
}

fn warnings(scrape: &Scrape) -> Vec<String> {
    assert!(!scrape.values("amd_gpu_healthy").contains(&0.0));
    let warnings = scrape.select("amd_gpu_health_warning").into_iter();
    Vec::from_iter(BTreeSet::from_iter(warnings.map(|(labels, _)| format!("{} {}", labels["device"], labels["check"]))))
}

#[test]
fn every_maker_has_one_set_of_names_under_any_name_of_udevs() {
    let machine = Machine::with([]);
    let cards: [(_, &[(&str, &str)]); _] = [
        (
            (0x15b3, 0x1021),
            &[
                ("counters/port_xmit_data", "250"),
                ("hw_counters/local_ack_timeout_err", "7"),
                ("hw_counters/rp_cnp_handled", "2"),
                ("hw_counters/rp_cnp_ignored", "1"),
            ],
        ),
        (
            (0x14e4, 0x1760),
            &[("hw_counters/tx_bytes", "1000"), ("hw_counters/to_retransmits", "7"), ("hw_counters/rx_cnp_pkts", "3")],
        ),
        (
            (0x14e4, 0x1750),
            &[
                ("hw_counters/tx_bytes", "0"),
                ("hw_counters/tx_roce_only_bytes", "1000"),
                ("hw_counters/local_ack_timeout_err", "7"),
                ("hw_counters/rp_cnp_handled", "3"),
                ("counters/link_downed", "0"),
            ],
        ),
        (
            (0x1dd8, 0x1002),
            &[
                ("hw_counters/tx_rdma_ucast_bytes", "990"),
                ("hw_counters/tx_rdma_mcast_bytes", "10"),
                ("hw_counters/tx_rdma_ack_timeout", "7"),
                ("hw_counters/rx_rdma_cnp_pkts", "3"),
            ],
        ),
        ((0x8086, 0x24f0), &[("counters/port_xmit_data", "250")]),
    ];
    (0x10..)
        .step_by(2)
        .zip(cards)
        .for_each(|(bus, (ids, files))| _ = card(&machine, &format!("rocep{bus}s0"), bus, ids, files));
    for (file, text) in
        [("properties/link", "1"), ("properties/speed", "400000"), ("telemetry/hni_sts_tx_ok_octets", "1000@17.5")]
    {
        machine.write(&format!("sys/class/cxi/cxi0/device/{file}"), text);
    }
    let scrape = machine.once();
    assert_eq!(scrape.values(SENT), [1000.0; 6]);
    assert_eq!(scrape.values("amd_rdma_port_speed_bytes_per_second"), [50e9; 6]);
    assert_eq!(scrape.values(r#"amd_rdma_port_errors_total{kind="ack_timeout"}"#), [7.0; 4]);
    assert_eq!(scrape.values(r#"amd_rdma_port_congestion_total{kind="cnp_received"}"#), [3.0; 4]);
    assert_eq!(scrape.labels("amd_rdma_nic_info", "vendor"), ["0x8086", "AMD Pensando", "Broadcom", "HPE", "NVIDIA"]);
    scrape.expect("amd_rdma_port_flaps_total absent");
}

#[test]
fn without_a_card_it_is_silent() {
    let run = Machine::one(Model::Mi300x).run(&["once"]);
    assert!(run.scrape().count(r#"amd_exporter_source_up{source="rdma"}"#) == 0 && !run.log.contains("RDMA"));
}

#[test]
fn a_count_that_is_stuck_unfilled_or_unreadable_is_unknown_and_costs_only_itself() {
    let machine = Machine::with([]);
    let files = [
        ("link_layer", "InfiniBand"),
        ("counters/port_xmit_data", "N/A (no PMA)"),
        ("counters/port_rcv_data", "5"),
        ("counters/symbol_error", "65535"),
        ("counters/link_downed", "255"),
        ("counters/port_rcv_errors", "255"),
        ("counters/port_xmit_wait/unreadable", ""),
    ];
    card(&machine, "mlx5_0", 0x11, (0x15b3, 0x1021), &files);
    let down = [("state", "1: DOWN"), ("rate", "2.5 Gb/sec (1X SDR)"), ("counters/symbol_error", "0")];
    card(&machine, "mlx5_1", 0x21, (0x15b3, 0x1021), &down);
    let scrape = machine.once();
    assert_eq!(
        [BYTES, "amd_rdma_port_errors_total", "amd_rdma_port_up"].map(|name| scrape.values(name)),
        [vec![20.0], vec![255.0], vec![1.0, 0.0]]
    );
    scrape.expect("amd_rdma_port_flaps_total absent \n amd_rdma_port_speed_bytes_per_second 50e9");
}

#[test]
fn only_served_files_are_read_and_one_that_fails_is_left_alone() {
    let machine = Machine::with([]);
    let files = [("counters/port_xmit_data", "1"), ("counters/port_rcv_data", "junk"), ("counters/VL15_dropped", "0")];
    let watch = Watch::new([card(&machine, "mlx5_0", 0x11, (0x15b3, 0x1021), &files).join("counters")]);
    let server = machine.serve(&[]);
    assert_eq!(Vec::from_iter(watch.touched()), ["port_rcv_data", "port_xmit_data"]);
    server.scrape();
    assert_eq!(
        (Vec::from_iter(watch.touched()), server.times_logged("port_rcv_data")),
        (vec!["port_xmit_data".into()], 1)
    );
    drop(server);
    machine.run(&["once", "--metrics", "health,cpu"]).succeeded();
    assert_eq!(watch.touched().len(), 0);
}

#[test]
fn a_card_that_hangs_costs_only_its_own_series_and_one_thread() {
    let machine = with_cards(3);
    let server = machine.serve(&["--collect.timeout", "1s"]);
    let release = Machine::hang_at(machine.root().join(machine.node.gpus[1].nic_port()).join("state"));
    let threads = server.count("task");
    for scrape in [0; 3].map(|_| server.scrape()) {
        assert_eq!(
            (scrape.labels(SENT, "nic"), scrape.values("amd_gpu_up")),
            (vec!["ionic_0", "ionic_2"], vec![1.0; 3])
        );
        scrape.expect(r#"amd_exporter_source_up{source="rdma"} 0"#);
    }
    assert!(server.count("task") <= threads && server.times_logged("the RDMA card ionic_1") == 1, "{}", server.log());
    release();
    eventually("it is back", || (server.scrape().count(SENT) == 3).then_some(()));
}

#[test]
fn a_gpus_cards_share_its_switch_or_else_its_numa_node_and_ties_are_kept() {
    let machine = Machine::of(Node::preset(Preset::Mi300x));
    machine.node.write_nics(machine.root()).unwrap();
    let pairs = |gpu: usize| machine.once().labels(&format!(r#"amd_gpu_nic_info{{device="{gpu}"}}"#), "nic").join(" ");
    assert_eq!([pairs(0), pairs(7)], ["ionic_0", "ionic_7"]);
    fs::remove_file(machine.root().join("sys/class/infiniband/ionic_7")).unwrap();
    machine.write("sys/class/infiniband/rxe0/ports/1/state", "4: ACTIVE");
    assert_eq!(pairs(7), "ionic_4 ionic_5 ionic_6");
}

#[test]
fn a_port_that_goes_down_slows_or_flaps_warns_on_its_gpu_and_one_that_was_never_cabled_does_not() {
    let (machine, state) = (with_cards(4), State::new());
    put(&machine, 3, "state", "1: DOWN");
    let server = state.serve(&machine, &[]);
    assert_eq!(warnings(&server.scrape()), [""; 0]);
    put(&machine, 0, "rate", "200 Gb/sec (2X NDR)");
    put(&machine, 1, "../../../../net/benic1/carrier_down_count", "4");
    assert_eq!(warnings(&server.scrape()), ["0 nic_slow", "1 nic_flapping"]);
    put(&machine, 0, "rate", "400 Gb/sec (4X NDR)");
    put(&machine, 2, "state", "1: DOWN");
    assert_eq!(warnings(&server.scrape()), ["1 nic_flapping", "2 nic_down"]);
    drop(server);

    let scrape = state.scrape(&machine);
    assert_eq!(warnings(&scrape), ["1 nic_flapping", "2 nic_down"]);
    assert_eq!(scrape.values("amd_gpu_events_total").iter().sum::<f64>(), 3.0);
    machine.boot(2);
    let server = state.serve(&machine, &["--health.sustain", "200ms"]);
    thread::sleep(Duration::from_millis(200));
    assert_eq!(warnings(&server.scrape()), ["2 nic_down"]);
    state.run(&machine, &["forget", "ionic_2"]).succeeded();
    assert_eq!(warnings(&server.scrape()), [""; 0]);
}

#[test]
fn the_page_names_a_dead_card_that_serves_no_gpu() {
    let machine = with_cards(1);
    let port = card(&machine, "mlx5_0", 0xe1, (0x15b3, 0x1021), &[]);
    let server = machine.serve(&["--health.sustain", "50ms"]);
    server.scrape();
    fs::write(port.join("state"), "1: DOWN").unwrap();
    let remark = || Some(server.get("/", &[]).text().split_once("Network: ")?.1.split_once("</p>")?.0.to_owned());
    assert!(eventually("the remark", remark).contains("mlx5_0"));
    assert!(warnings(&server.scrape()).is_empty());
}

#[test]
fn a_card_and_its_gpu_are_forgotten_apart() {
    let (machine, state) = (with_cards(3), State::new());
    machine.log(0, &["Saved bad pages 144 reaches threshold value 128"]);
    let down = |scrape: &Scrape| scrape.labels(r#"amd_gpu_health_warning{check="nic_down"}"#, "device").join(" ");
    let server = state.serve(&machine, &[]);
    (0..3).for_each(|gpu| put(&machine, gpu, "state", "1: DOWN"));
    assert_eq!(down(&server.scrape()), "0 1 2");
    state.run(&machine, &["forget", "ionic_0", "mlx5_9"]).expect_refusal(&["mlx5_9", "ionic_0 (0000:09:00.0)"]);
    state.run(&machine, &["forget", "IONIC_0", "1"]).succeeded();
    let scrape = server.scrape();
    assert_eq!(down(&scrape), "1 2");
    scrape.expect(r#"amd_gpu_health_problem{device="0",check="bad_page_limit"} 1"#);
    drop(server);

    assert!(state.run(&machine, &["forget", "19:00.0"]).succeeded().contains("ionic_1"));
    assert_eq!(down(&state.scrape(&machine)), "2");
}

#[test]
fn a_scrape_of_the_health_alone_sees_a_port_go_down() {
    let machine = with_cards(1);
    let server = machine.serve(&[]);
    put(&machine, 0, "state", "1: DOWN");
    let scrape = server.scrape_with("/metrics?collect[]=health", &[]);
    assert_eq!((warnings(&scrape), scrape.count(SENT)), (vec!["0 nic_down".into()], 0));
}

#[test]
fn a_card_that_disappears_is_down_unless_a_pod_has_it() {
    let machine = with_cards(3);
    let server = machine.serve(&["--health.sustain", "200ms"]);
    for gpu in [0, 1] {
        let class = machine.root().join(format!("sys/class/infiniband/ionic_{gpu}"));
        let (card, function) = (class.canonicalize().unwrap(), class.join("device").canonicalize().unwrap());
        // The bus lists the function in either case.
        _ = symlink(&function, machine.root().join("sys/bus/pci/devices").join(function.file_name().unwrap()));
        fs::remove_dir_all(if gpu == 0 { &card } else { card.parent().unwrap() }).unwrap();
        fs::remove_file(class).unwrap();
    }
    let scrape = eventually("a warning", || Some(server.scrape()).filter(|scrape| !warnings(scrape).is_empty()));
    assert_eq!(
        (warnings(&scrape), scrape.values("amd_gpu_events_total").iter().sum::<f64>()),
        (vec!["1 nic_down".into()], 1.0)
    );
}

#[test]
fn a_bond_loses_no_card() {
    let machine = with_cards(1);
    let first = machine.root().join(machine.node.gpus[0].nic_function());
    let second = format!("{}1", machine.node.gpus[0].nic_function().strip_suffix('0').unwrap());
    machine.write(&format!("{second}/infiniband/ionic_9/ports/1/state"), "4: ACTIVE");
    let (second, class) = (machine.root().join(second), machine.root().join("sys/class/infiniband"));
    symlink(&second, second.join("infiniband/ionic_9/device")).unwrap();
    symlink(second.join("infiniband/ionic_9"), class.join("ionic_9")).unwrap();
    symlink("../../drivers/ionic", second.join("driver")).unwrap();
    let server = machine.serve(&[]);
    assert_eq!(server.scrape().count("amd_rdma_port_up"), 2);

    fs::remove_file(class.join("ionic_9")).unwrap();
    fs::remove_dir_all(second.join("infiniband")).unwrap();
    fs::remove_file(class.join("ionic_0")).unwrap();
    symlink(first.join("infiniband/ionic_0"), class.join("bond_0")).unwrap();
    assert_eq!(warnings(&server.scrape()), [""; 0]);
}

#[test]
fn a_card_of_another_link_layer_or_board_is_no_sibling() {
    for (file, text) in [("link_layer", "InfiniBand"), ("../../board_id", "MT_0000000894")] {
        let machine = with_cards(4);
        put(&machine, 0, "rate", "200 Gb/sec (4X HDR)");
        assert_eq!(warnings(&machine.once()), ["0 nic_slow"]);
        put(&machine, 0, file, text);
        assert_eq!(warnings(&machine.once()), [""; 0]);
    }
}

#[test]
fn an_interface_that_goes_to_a_pod_and_back_is_no_bad_cable() {
    let machine = with_cards(1);
    let server = machine.serve(&[]);
    let set = |file: &str, text| put(&machine, 0, &format!("../../../../net/benic0/{file}"), text);
    fs::remove_dir_all(machine.root().join(machine.node.gpus[0].nic_function()).join("net/benic0")).unwrap();
    put(&machine, 0, "state", "1: DOWN");
    assert_eq!(warnings(&server.scrape()), [""; 0]);
    set("flags", "0x1002");
    set("carrier_down_count", "5");
    assert_eq!(warnings(&server.scrape()), [""; 0]);
    set("flags", "0x1003");
    put(&machine, 0, "state", "4: ACTIVE");
    assert_eq!(warnings(&server.scrape()), [""; 0]);
    put(&machine, 0, "state", "1: DOWN");
    assert_eq!(warnings(&server.scrape()), ["0 nic_down"]);
}

#[test]
fn a_card_on_half_its_lanes_is_slow_unless_its_slot_has_no_more() {
    let machine = with_cards(2);
    for (gpu, of_slot) in [(0, "16"), (1, "8")] {
        for (file, lanes) in [("current_link_width", "8"), ("max_link_width", "16"), ("../max_link_width", of_slot)] {
            machine.write(&format!("{}/{file}", machine.node.gpus[gpu].nic_function()), lanes);
        }
    }
    assert_eq!(warnings(&machine.once()), ["0 nic_slow"]);
}

#[test]
fn a_card_is_known_by_its_guid_when_the_buses_are_numbered_anew() {
    let state = State::new();
    for (boot, bus) in [(1, 0x71), (2, 0x81)] {
        let machine = Machine::one(Model::Mi300x);
        machine.boot(boot);
        card(&machine, "mlx5_0", bus, (0x15b3, 0x1021), &[("../../node_guid", "a088:c203:0012:3456")]);
        let server = state.serve(&machine, &["--health.sustain", "50ms"]);
        thread::sleep(Duration::from_millis(100));
        assert_eq!(warnings(&server.scrape()), [""; 0]);
    }
    assert_eq!(state.text().matches("a088:").count(), 1);
}

#[test]
fn flaps_are_still_counted_after_udev_has_renamed_the_interface() {
    let machine = with_cards(1);
    let server = machine.serve(&[]);
    let net = machine.root().join("sys/class/infiniband/ionic_0/device/net");
    fs::rename(net.join("benic0"), net.join("ens1")).unwrap();
    fs::write(net.join("ens1/carrier_down_count"), "9").unwrap();
    assert_eq!(server.scrape().values("amd_rdma_port_flaps_total"), [9.0]);
}

#[test]
fn dmes_names_are_served_for_pollara_cards() {
    let machine = with_cards(1);
    [("tx_rdma_cnp_pkts", "5"), ("req_rx_dup_response", "34")]
        .iter()
        .for_each(|(file, count)| put(&machine, 0, &format!("hw_counters/{file}"), count));
    machine.run(&["once", "--names", "dme", "--dme.prefix", "none"]).scrape().expect(
        r#"rdma_tx_cnp_pkts{rdma_dev_name="ionic_0",pcie_bus_id="0000:09:00.0",eth_intf_name="benic0"} 5
        rdma_req_rx_dup_resp 34"#,
    );
}

#[test]
fn the_doctor_names_each_card_and_a_capture_replays_them() {
    let machine = with_cards(2);
    machine.write("run/amd-exporter/jobs/4", "SLURM_JOB_ID=4\nSLURM_JOB_GPUS=1\nSLURM_JOB_NAME=zyxwv\nOTHER=zyxwv\n");
    let doctor = machine.run(&["doctor"]).output;
    assert!(doctor.contains("ionic_1, AMD Pensando: 1 of 1 ports up, nearest to GPU 1"), "{doctor}");

    let folder = tempfile::TempDir::new().unwrap();
    machine.run(&["capture", folder.path().join("a.tar.gz").to_str().unwrap()]).succeeded();
    crate::support::Run::of(std::process::Command::new("tar").args(["-xzf", "a.tar.gz"]).current_dir(folder.path()))
        .succeeded();
    let root = folder.path().join("amd-exporter-capture");
    let replay = machine.run(&["once", "--path.rootfs", root.to_str().unwrap()]);
    let of_cards = |page: &str| Vec::from_iter(page.lines().filter(|line| line.contains("nic=")).map(str::to_owned));
    assert_eq!(of_cards(replay.succeeded()), of_cards(machine.run(&["once"]).succeeded()));
    replay.scrape().expect(r#"amd_gpu_workload_info{device="1",job_id="4"} 1"#);
    assert!(!fs::read_to_string(root.join("run/amd-exporter/jobs/4")).unwrap().contains("zyx"));
}

#[test]
fn slingshots_flaps_are_counted_from_their_times_and_a_time_that_was_unreadable_is_not_new() {
    const FLAPS: &str = "amd_rdma_port_flaps_total";
    let machine = Machine::with([]);
    let write = |file: &str, text: &str| machine.write(&format!("sys/class/cxi/cxi0/device/{file}"), text);
    write("properties/link", "1");
    (0..10).for_each(|slot| write(&format!("link_restarts/time_{slot}"), if slot == 0 { "1700000000" } else { "0" }));
    let server = machine.serve(&[]);
    assert_eq!(server.scrape().values(FLAPS), [0.0]);
    write("link_restarts/time_1", "1700000100");
    eventually("the flap", || (server.scrape().values(FLAPS) == [1.0]).then_some(()));

    let file = machine.root().join("sys/class/cxi/cxi0/device/link_restarts/time_0");
    fs::remove_file(&file).and_then(|()| fs::create_dir(&file)).unwrap();
    eventually("the count is unknown", || server.scrape().values(FLAPS).is_empty().then_some(()));
    fs::remove_dir(&file).and_then(|()| fs::write(&file, "1700000000")).unwrap();
    assert_eq!(eventually("the count is back", || server.scrape().values(FLAPS).pop()), 1.0);
}

#[test]
fn the_ports_that_stand_for_virtual_functions_in_switchdev_mode_are_left_alone() {
    let machine = Machine::with([]);
    let uplink = card(&machine, "mlx5_0", 0x40, (0x15b3, 0x1021), &[]);
    let second = uplink.with_file_name("2");
    fs::create_dir_all(second.join("gids")).unwrap();
    fs::write(second.join("state"), "1: DOWN\n").unwrap();
    assert_eq!(machine.once().labels("amd_rdma_port_up", "port"), ["1"]);
    fs::write(second.join("gids/0"), "fe80:0000:0000:0000:0000:0000:0000:0001\n").unwrap();
    assert_eq!(machine.once().labels("amd_rdma_port_up", "port"), ["1", "2"]);
}

#[test]
fn virtual_functions_crowd_no_card_out_and_a_guests_may_go() {
    let machine = Machine::with([]);
    for number in 0..130 {
        card(&machine, &format!("mlx5_{number}"), 2 + number, (0x15b3, 0x101e), &[]);
    }
    card(&machine, "rocep200s0", 200, (0x15b3, 0x1021), &[]);
    let server = machine.serve(&[]);
    assert!(server.scrape().labels("amd_rdma_port_up", "nic").contains(&"rocep200s0"));
    fs::remove_file(machine.root().join("sys/class/infiniband/mlx5_0")).unwrap();
    assert!(!server.scrape().labels("amd_rdma_port_up", "nic").contains(&"mlx5_0"));
    assert_eq!(server.times_logged("nic_down"), 0, "{}", server.log());
}
