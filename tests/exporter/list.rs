//! `amd-exporter list`.

use serde_json::{Value, json};

use crate::support::{Gpu, Machine, Model};

fn mixed_machine() -> Machine {
    Machine::with([Gpu::new(0, Model::Mi300x), Gpu::new(1, Model::Mi300x), Gpu::new(2, Model::Radeon)])
}

#[track_caller]
fn assert_lines(machine: &Machine, expected: &[&str]) {
    let run = machine.run(&["list"]);
    let lines: Vec<_> =
        run.succeeded().lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    expected.iter().for_each(|line| assert!(lines.iter().any(|own| own == line), "no {line:?} in\n{}", run.output));
}

#[test]
fn metrics_show_their_devices_and_dimensions_and_equal_strings_collapse() {
    assert_lines(
        &mixed_machine(),
        &[
            "jpeg_activity yes devices 0,1",
            "fan yes device 2",
            "amd_gpu_power_watts power watts devices 0,1,2 -",
            "amd_gpu_engine_busy_ratio busy ratio devices 0,1 [xcc, 8]",
            "amd_gpu_engine_busy_ratio jpeg_activity ratio devices 0,1 [block_instance, 40]",
            "amd_cpu_frequency_hertz cpu hertz - [cpu, 2]",
            "product_name devices 0,1 AMD Instinct MI300X OAM",
            "product_name device 2 AMD Radeon RX 6900 XT",
            "serial device 1 SIMULATED001",
            "driver_version devices 0,1,2 6.16.13",
            "firmware.smc devices 0,1,2 0x00557f00",
        ],
    );
}

#[test]
fn a_group_is_available_only_if_a_device_has_it() {
    assert_lines(&Machine::one(Model::Radeon), &["vcn_activity yes device 0", "jpeg_activity no -", "xgmi no -"]);
    assert_lines(
        &Machine::with([]),
        &["No GPU metrics: the amdgpu driver is loaded but has no device.", "busy no -", "cpu yes -"],
    );
}

#[test]
fn json_says_the_same() {
    let listing: Value = serde_json::from_str(mixed_machine().run(&["list", "--json"]).succeeded()).unwrap();
    let find = |list: &str, key: &str, value: &str| {
        listing[list].as_array().unwrap().iter().find(|entry| entry[key] == value).unwrap().clone()
    };
    assert_eq!(listing["devices"][2], json!({"device": 2, "pci_address": "0000:25:00.0", "asleep": false}));
    assert_eq!(find("groups", "name", "fan"), json!({"name": "fan", "available": true, "devices": [2]}));
    let traffic = find("metrics", "name", "amd_gpu_xgmi_bytes_total");
    assert_eq!(
        json!([traffic["group"], traffic["type"], traffic["unit"], traffic["devices"], traffic["dimensions"]]),
        json!(["xgmi", "counter", "bytes", [0, 1], [["link", 8]]])
    );
    assert_eq!(find("strings", "value", "gfx942"), json!({"name": "gfx_target", "value": "gfx942", "devices": [0, 1]}));
}

#[test]
fn a_sleeping_gpu_is_not_passed_off_as_one_without_sensors() {
    let machine = Machine::one(Model::Radeon);
    machine.put(0, "power/runtime_status", "suspended\n");
    assert_lines(&machine, &["Device 0 is asleep and was not woken. It has more metrics when it is awake."]);
}
