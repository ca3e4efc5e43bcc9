//! The files that cost firmware messages are read rarely, at once when they may have changed, and never hold up the rest.

use std::{fs, thread, time::Duration};

use crate::support::{Gpu, Machine, Model, Server, StandIn, eventually};

const UNCORRECTABLE: &str = r#"amd_gpu_ecc_errors_total{block="umc",severity="uncorrectable"}"#;
const HELD: [&str; 5] = [
    "amd_gpu_ecc_errors_total",
    "amd_gpu_retired_pages",
    "amd_gpu_power_cap_watts",
    "amd_gpu_temperature_limit_celsius",
    "amd_gpu_clock_max_hertz",
];

fn holding(machine: &Machine) -> Server {
    machine.serve(&["--collect.slow-interval", "1h", "--collect.timeout", "2s"])
}

#[test]
fn on_either_back_end_a_steady_scrape_asks_the_firmware_only_for_the_table_and_the_clock_that_it_lacks() {
    for backend in ["sysfs", "amdsmi"] {
        let machine = Machine::one(Model::Mi300x);
        let library = StandIn::new(&machine, (27, 1), &[]);
        let server = Server::start(&mut library.command(&machine, backend, &["--collect.slow-interval", "1h"]));
        let (first, watch) = (server.scrape(), machine.watch(0, &["", "hwmon/", "ras"]));
        let second = server.scrape();
        let mut read = watch.touched();
        let from_memory = ["mem_info_", "aer_dev_", "event_state", "power_dpm_force_performance_level"];
        read.retain(|name| !from_memory.iter().any(|start| name.starts_with(start)));
        assert_eq!(Vec::from_iter(read), ["gpu_metrics", "pp_dpm_fclk"], "{backend}");
        assert!(HELD.iter().all(|name| second.count(name) > 0 && second.values(name) == first.values(name)));
    }
}

#[test]
fn a_held_value_is_read_again_after_the_interval() {
    let machine = Machine::one(Model::Mi300x);
    let server = machine.serve(&["--collect.slow-interval", "300ms"]);
    machine.put(0, "hwmon/power1_cap", "500000000\n");
    thread::sleep(Duration::from_millis(300));
    server.scrape().expect("amd_gpu_power_cap_watts 500");
}

#[test]
fn an_event_a_reset_or_a_reload_shows_in_the_next_scrape() {
    let machine = Machine::one(Model::Mi300x);
    let server = holding(&machine);
    let signs: [&dyn Fn(); 3] = [
        &|| machine.put(0, "ras/event_state", "current seqno: 1\n"),
        &|| machine.set(0, &[("firmware_timestamp", 100_000_000)]),
        &|| machine.write("sys/class/kfd/kfd/topology/generation_id", "77\n"),
    ];
    for (count, sign) in (1..).zip(signs) {
        machine.put(0, "ras/umc_err_count", format!("ue: {count}\nce: 0\n"));
        assert_eq!(server.scrape().value(UNCORRECTABLE), f64::from(count - 1));
        sign();
        assert_eq!(server.scrape().value(UNCORRECTABLE), f64::from(count));
    }
}

#[test]
fn held_values_go_when_the_gpu_stops_answering_and_come_back_fresh() {
    let machine = Machine::one(Model::Mi300x);
    let server = holding(&machine);
    for (count, hangs) in [(1, false), (2, true)] {
        let restore: Box<dyn FnOnce()> =
            if hangs { Box::new(machine.hang(0, "gpu_metrics")) } else { Box::new(machine.refuse(0)) };
        let scrape = server.scrape();
        assert_eq!((scrape.value("amd_gpu_up"), HELD.map(|name| scrape.count(name))), (0.0, [0; 5]));
        machine.put(0, "ras/umc_err_count", format!("ue: {count}\nce: 0\n"));
        restore();
        assert_eq!(eventually("it is back", || server.scrape().values(UNCORRECTABLE).pop()), f64::from(count));
    }
}

#[test]
fn a_slow_file_costs_only_its_own_readings_and_one_thread() {
    let hawaii = Gpu { device_id: 0x67b0, ..Gpu::new(0, Model::Radeon) };
    for (gpu, file, metric) in [
        (hawaii, "hwmon/power1_average", "amd_gpu_power_watts"),
        (Gpu::new(0, Model::Mi300x), "ras/gpu_vram_bad_pages", "amd_gpu_retired_pages"),
        (Gpu::new(0, Model::Mi300x), "ras/gfx_err_count", "amd_gpu_ecc_errors_total"),
        (Gpu::new(0, Model::Mi300x), "pp_dpm_socclk", "amd_gpu_clock_max_hertz"),
    ] {
        let machine = Machine::with([gpu]);
        if metric == "amd_gpu_power_watts" {
            machine.remove(0, &["gpu_metrics"]);
        }
        let release = machine.hang(0, file);
        let server = machine.serve(&["--collect.timeout", "1s"]);
        for scrape in [0; 3].map(|_| server.scrape()) {
            scrape.expect(&format!("amd_gpu_up 1 \n {metric} absent"));
            assert_eq!(scrape.count(r#"amd_gpu_busy_ratio{block="gfx"}"#), 1);
        }
        assert_eq!(server.thread_names().iter().filter(|name| name.trim() == "slow").count(), 1);
        assert_eq!(server.times_logged("no fresh reading"), 1);
        release();
        eventually("it is back", || server.scrape().values(metric).pop());
    }
}

#[test]
fn no_bad_pages_after_a_long_wait_is_unknown() {
    let machine = Machine::one(Model::Mi300x);
    let _never_released = machine.hang(0, "ras/gpu_vram_bad_pages");
    let pipe = machine.file(0, "ras/gpu_vram_bad_pages");
    thread::spawn(move || {
        let _opens_once_it_is_read = fs::File::create(pipe);
        thread::sleep(Duration::from_millis(1500));
    });
    let run = machine.run(&["once", "--collect.timeout", "1m"]);
    run.scrape().expect("amd_gpu_up 1 \n amd_gpu_retired_pages absent");
    assert!(run.log.contains("came empty after a long wait"), "{}", run.log);
}

#[test]
fn any_other_file_that_blocks_costs_only_its_own_reading() {
    for file in ["hwmon/pwm1", "mem_info_gtt_used", "power_dpm_force_performance_level", "vbios_version"] {
        let machine = Machine::one(Model::Radeon);
        let server = machine.serve(&["--collect.slow-interval", "1h"]);
        let _never_released = machine.hang(0, file);
        for scrape in [0; 3].map(|_| server.scrape()) {
            assert_eq!((scrape.value("amd_gpu_up"), scrape.count("amd_gpu_temperature_celsius")), (1.0, 4), "{file}");
        }
        assert!(server.thread_names().iter().filter(|name| name.trim() == "trial").count() <= 1);
    }
}

#[test]
fn counts_that_are_refused_during_a_recovery_are_asked_for_again_at_once() {
    let machine = Machine::one(Model::Mi300x);
    let server = holding(&machine);
    machine.put(0, "ras/umc_err_count", "Query currently inaccessible\n");
    machine.put(0, "ras/event_state", "current seqno: 1\n");
    assert_eq!(server.scrape().count(UNCORRECTABLE), 0);
    machine.put(0, "ras/umc_err_count", "ue: 1\nce: 0\n");
    assert_eq!(eventually("it is read again", || server.scrape().values(UNCORRECTABLE).pop()), 1.0);
}

#[test]
fn a_reset_that_only_the_kernel_log_tells_of_drops_the_held_values() {
    let machine = Machine::with([Gpu { device_id: 0x744c, ..Gpu::new(0, Model::Radeon) }]);
    machine.log(0, &[]);
    let server = holding(&machine);
    machine.put(0, "hwmon/power1_cap", "123000000\n");
    assert_ne!(server.scrape().value("amd_gpu_power_cap_watts"), 123.0);
    machine.log(0, &["GPU reset(1) succeeded!"]);
    eventually("it is read again", || (server.scrape().value("amd_gpu_power_cap_watts") == 123.0).then_some(()));
}
