//! Devices that sleep, hang or give nonsense.

use std::fs;

use rustix::process::Signal;

use crate::support::{Lease, Machine, Model, Scrape, Server, StandIn, eventually};

fn lost_families(before: &Scrape, after: &Scrape) -> String {
    let lost =
        before.0.keys().filter(|key| !after.0.contains_key(key)).map(|(name, _)| name.trim_start_matches("amd_gpu_"));
    let mut lost: Vec<_> = lost.collect();
    lost.dedup();
    lost.join(" ")
}

#[test]
fn a_garbled_cut_or_missing_file_loses_only_its_own_readings_and_is_logged_once() {
    let faults: [Option<&[u8]>; 4] = [Some(b"\xff\x00 7 junk\n"), Some(b""), Some(&[b'1'; 100_000]), None];
    for fault in faults {
        let machine = Machine::mi300x(2, (1, 9), 1);
        let server = machine.serve(&[]);
        let whole = server.scrape();
        for (file, families) in [
            ("mem_info_vram_used", "memory_used_bytes"),
            ("hwmon/power1_cap", "power_cap_watts"),
            ("power_dpm_force_performance_level", "performance_level_info"),
            ("aer_dev_fatal", "pcie_errors_total"),
            ("power/runtime_status", "suspended"),
            ("ras/gfx_err_count", "ecc_errors_total"),
        ] {
            let good = fs::read(machine.file(0, file)).unwrap();
            fault.map_or_else(|| machine.remove(0, &[file]), |bytes| machine.put(0, file, bytes));
            server.scrape();
            let damaged = server.scrape();
            assert_eq!(lost_families(&whole, &damaged), families, "{file}");
            assert!(damaged.gpu_differences(&whole).len() <= 2, "{file}");
            assert_eq!(server.times_logged(machine.file(0, file).to_str().unwrap()), 1, "{file}: {}", server.log());
            machine.put(0, file, good);
        }
        assert_eq!(server.scrape().gpu_differences(&whole), [""; 0]);
    }
}

#[test]
fn a_table_that_cannot_be_decoded_is_said_once_and_hwmon_and_memory_stay() {
    let good = fs::read(Machine::mi300x(1, (1, 5), 1).file(0, "gpu_metrics")).unwrap();
    let with_revision = |format, content| [&good[..2], &[format, content], &good[4..]].concat();
    for (table, why) in [
        (with_revision(1, 42), "table revision 1.42 is unknown"),
        (with_revision(1, 4), "has 288 bytes, not 360"),
        (good[..100].to_vec(), "cut short: 100 of 360 bytes"),
    ] {
        let machine = Machine::mi300x(1, (1, 5), 1);
        machine.put(0, "gpu_metrics", table);
        machine.put(0, "hwmon/power1_input", "321000000\n");
        let server = machine.serve(&[]);
        let scrape = server.scrape();
        scrape.expect("amd_gpu_up 1 \n amd_gpu_power_watts 321 \n amd_gpu_energy_joules_total absent");
        assert_eq!([scrape.count("amd_gpu_temperature_celsius"), scrape.count("amd_gpu_memory_used_bytes")], [2, 2]);
        assert_eq!([server.times_logged("level=warn"), server.times_logged(why)], [1, 1], "{}", server.log());
    }
}

#[test]
fn a_sentence_in_place_of_ecc_counts_is_no_zero() {
    let machine = Machine::one(Model::Mi300x);
    let server = machine.serve(&[]);
    for (content, expected) in
        [("ue: 0\nce: 7\n", "7"), ("Query currently inaccessible\n", "absent"), ("ue: 0\nce: 8\n", "8")]
    {
        machine.put(0, "ras/umc_err_count", content);
        server
            .scrape()
            .expect(&format!(r#"amd_gpu_ecc_errors_total{{block="umc",severity="correctable"}} {expected}"#));
    }
}

#[test]
fn a_reading_appears_as_soon_as_it_is_there() {
    let machine = Machine::one(Model::Radeon);
    machine.set(0, &[("average_socket_power", 0), ("energy_accumulator", 0)]);
    fs::rename(machine.file(0, "hwmon"), machine.file(0, "later")).unwrap();
    let server = machine.serve(&[]);
    let names = [
        "amd_gpu_power_watts",
        "amd_gpu_energy_joules_total",
        "amd_gpu_power_cap_watts",
        r#"amd_gpu_busy_ratio{block="gfx"}"#,
    ];
    let scrape = server.scrape();
    assert_eq!(names.map(|name| scrape.count(name)), [0, 0, 0, 1]);

    machine.set(0, &[]);
    fs::rename(machine.file(0, "later"), machine.file(0, "hwmon")).unwrap();
    let scrape = server.scrape();
    assert_eq!(names.map(|name| scrape.count(name)), [1; 4]);
}

#[test]
fn a_sleeping_gpu_is_up_and_is_not_woken() {
    let machine = Machine::one(Model::Radeon);
    machine.put(0, "power/runtime_status", "suspended\n");
    let watch = machine.watch(0, &["", "hwmon/", "..", "../..", "../../.."]);
    let server = machine.serve(&[]);
    let scrape = server.scrape();
    scrape.expect("amd_gpu_suspended 1 \n amd_gpu_up 1 \n amd_gpu_info 1 \n amd_gpu_power_watts absent");
    assert_eq!(scrape.count("amd_gpu_memory_used_bytes"), 2);
    let safe = ["uevent", "vendor", "class", "device", "revision", "unique_id", "vbios_version", "numa_node"];
    let mut touched = watch.touched();
    touched.retain(|name| !name.starts_with("mem_info_") && !safe.contains(&name.as_str()));
    assert_eq!(touched, [].into());

    machine.put(0, "power/runtime_status", "active\n");
    assert_eq!(server.scrape().count("amd_gpu_power_watts"), 1);
}

#[test]
fn files_that_harm_when_read_are_never_opened() {
    let harmful = ["pcie_bw", "xgmi_error", "psp_vbflash", "usbc_pd_fw"];
    for machine in [Machine::one(Model::Mi300x), Machine::one(Model::Radeon)] {
        harmful.iter().for_each(|name| machine.put(0, name, "0\n"));
        let watch = machine.watch(0, &[""]);
        machine.once();
        machine.run(&["list"]).succeeded();
        let touched = watch.touched();
        assert!(touched.contains("gpu_metrics") && harmful.iter().all(|&name| !touched.contains(name)), "{touched:?}");
    }
}

#[test]
fn a_gpu_that_never_answers_is_down_alone_and_comes_back() {
    let machine = Machine::mi300x(3, (1, 9), 1);
    let server = machine.serve(&["--collect.timeout", "1500ms"]);
    let whole = server.scrape();
    let threads = server.count("task");
    let release = machine.hang(1, "gpu_metrics");

    for _ in 0..5 {
        let scrape = server.scrape();
        assert_eq!(scrape.values("amd_gpu_up"), [1.0, 0.0, 1.0]);
        scrape.expect("amd_gpu_info{device=\"1\"} 1 \n amd_gpu_power_watts{device=\"1\"} absent");
        assert!(scrape.gpu_differences(&whole).iter().all(|series| series.contains(r#""device": "1""#)));
    }
    assert_eq!((server.count("task"), server.times_logged("missed its deadline")), (threads, 1));

    release();
    eventually("the GPU is whole again", || server.scrape().gpu_differences(&whole).is_empty().then_some(()));
}

#[test]
fn once_ends_at_its_deadline_too() {
    let machine = Machine::mi300x(2, (1, 9), 1);
    let _hung = machine.hang(0, "gpu_metrics");
    let scrape = machine.run(&["once", "--collect.timeout", "1s"]).scrape();
    assert_eq!((scrape.values("amd_gpu_up"), scrape.count("amd_gpu_info")), (vec![0.0, 1.0], 2));
}

#[test]
fn descriptors_stay_flat_while_files_fail_and_return() {
    let machine = Machine::one(Model::Mi300x);
    let server = machine.serve(&[]);
    server.scrape();
    let descriptors = server.count("fd");
    for _ in 0..10 {
        machine.remove(0, &["mem_info_vram_used"]);
        fs::create_dir(machine.file(0, "mem_info_vram_used")).unwrap();
        server.scrape().expect(r#"amd_gpu_memory_used_bytes{pool="vram"} absent"#);
        machine.remove(0, &["mem_info_vram_used"]);
        machine.put(0, "mem_info_vram_used", "5\n");
        server.scrape().expect(r#"amd_gpu_memory_used_bytes{pool="vram"} 5"#);
    }
    eventually("the last connection closes", || (server.count("fd") <= descriptors).then_some(()));
}

#[test]
fn a_gpu_in_reset_is_down_and_its_unguarded_files_are_left_alone() {
    let machine = Machine::mi300x(1, (1, 9), 8);
    let server = machine.serve(&[]);
    // A folder in a file's place makes reading it fail with an error of the kernel.
    let refuse = |name: &str| {
        machine.remove(0, &[name]);
        fs::create_dir(machine.file(0, name)).unwrap();
    };
    let watch = machine.watch(0, &["", "xcp"]);
    refuse("gpu_metrics");
    server.scrape().expect("amd_gpu_up 0 \n amd_gpu_info{compute_partition=\"CPX\"} 1");
    let touched = watch.touched();
    assert!(!touched.contains("xcp_metrics") && !touched.contains("current_compute_partition"), "{touched:?}");
}

#[test]
fn a_list_of_gpus_that_fails_is_said_and_the_cpu_is_served() {
    let machine = Machine::one(Model::Mi300x);
    let _broken = machine.break_list();
    let run = machine.run(&["once"]);
    run.scrape().expect("amd_exporter_source_up{source=\"sysfs\"} 0 \n amd_cpu_sockets 1");
    assert!(run.log.contains("cannot list the GPUs"), "{}", run.log);
}

#[test]
fn no_file_that_the_list_of_gpus_reads_can_hide_them() {
    for file in ["sys/class/kfd/kfd/topology/generation_id", "sys/module/amdgpu/version"] {
        let machine = Machine::mi300x(2, (1, 9), 1);
        let _hung = Machine::hang_at(machine.root().join(file));
        assert_eq!(machine.once().values("amd_gpu_up"), [1.0, 1.0], "{file}");
    }
}

#[test]
fn a_gpu_that_hangs_in_unbinding_hides_no_other_and_costs_one_thread() {
    for file in ["driver_override", "vendor", "class", "device"] {
        let machine = Machine::mi300x(3, (1, 9), 1);
        let server = machine.serve(&[]);
        machine.unbind(1, None);
        let folder = format!("sys/bus/pci/devices/{}", machine.node.gpus[1].address());
        machine.write(&format!("{folder}/driver_override"), "(null)\n");
        let lock = Lease::take(&machine.root().join(folder).join(file));
        for _ in 0..3 {
            let scrape = server.scrape();
            assert_eq!(scrape.labels("amd_gpu_power_watts", "device"), ["0", "2"], "{file}");
            assert_eq!(scrape.values("amd_gpu_healthy"), [1.0, 0.0, 1.0], "{file}");
        }
        assert_eq!(server.thread_names().iter().filter(|name| name.trim() == "pci").count(), 1, "{file}");
        drop(lock);
        eventually("the file answers", || {
            server.scrape();
            (server.times_cleared(&format!("/{file}")) == 1).then_some(())
        });
    }
}

#[test]
fn on_either_back_end_a_gpu_may_hang_from_the_start_and_again_later() {
    for backend in ["sysfs", "amdsmi"] {
        let machine = Machine::mi300x(3, (1, 8), 1);
        let library = StandIn::new(&machine, (27, 1), &[]);
        let mut release = machine.hang(0, "gpu_metrics");
        let mut server = Server::start(&mut library.command(&machine, backend, &["--collect.timeout", "2s"]));
        let size = (server.count("task"), server.children().len());
        for _ in 0..2 {
            for scrape in [0; 3].map(|_| server.scrape()) {
                assert_eq!(scrape.values("amd_gpu_up"), [0.0, 1.0, 1.0]);
                scrape.expect(&format!(r#"amd_gpu_backend_info{{device="2",backend="{backend}"}} 1"#));
            }
            assert_eq!((server.count("task"), server.children().len()), size);
            release();
            eventually("it is back", || (server.scrape().count("amd_gpu_energy_joules_total") == 3).then_some(()));
            release = machine.hang(0, "gpu_metrics");
        }
        server.scrape();
        assert!(server.stop(Signal::TERM).success());
    }
}

#[test]
fn a_poll_of_the_workloads_does_not_clear_a_dead_gpus_fault() {
    let machine = Machine::one(Model::Mi300x);
    machine.log(0, &[]);
    let server = machine.serve(&[]);
    let _refused = machine.refuse(0);
    server.scrape().expect("amd_gpu_up 0");
    // The watcher of the log asks for a poll of the workloads, which logs the event.
    machine.log(0, &["[gfxhub0] no-retry page fault (src_id:0 ring:40 vmid:3 pasid:32770)"]);
    eventually("that poll", || (server.times_logged("page_fault") == 1).then_some(()));
    server.scrape_with("/metrics?collect[]=cpu", &[]);
    let fault = "no readings from the GPU";
    assert_eq!((server.times_logged(fault), server.times_cleared(fault)), (1, 0), "{}", server.log());
}
