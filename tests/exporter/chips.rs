//! Each chip's quirks, and values that no chip can have.

use crate::support::{Gpu, Machine, Model};

/// With only its table to go by.
fn chip(model: Model, device_id: u16, revision: (u8, u8), fields: &[(&'static str, u64)]) -> Machine {
    let machine = Machine::with([Gpu { device_id, revision, ..Gpu::new(0, model) }]);
    machine.remove(0, &["hwmon", "gpu_busy_percent", "pp_dpm_sclk", "pp_dpm_mclk"]);
    machine.set(0, fields);
    machine
}

#[test]
fn power_is_right_whether_the_firmware_counts_watts_or_milliwatts() {
    for (device_id, revision) in [(0x13c0, (2, 1)), (0x164e, (2, 1)), (0x1636, (2, 2)), (0x1638, (2, 2))] {
        for raw in [31, 31_000] {
            let machine = chip(Model::Apu, device_id, revision, &[("average_socket_power", raw)]);
            machine.write(&format!("{}/power1_input", machine.node.gpus[0].hwmon_folder()), &format!("{raw}000\n"));
            machine.once().expect("amd_gpu_power_watts 31");
        }
    }
}

#[test]
fn a_bc_250s_power_is_the_drivers_since_its_tables_overflows() {
    let machine = Machine::with([Gpu { device_id: 0x13fe, revision: (2, 2), ..Gpu::new(0, Model::Apu) }]);
    machine.set(0, &[("average_socket_power", 120_000 % 65_536)]);
    machine.put(0, "hwmon/power1_input", "120000000\n");
    machine.once().expect("amd_gpu_power_watts 120");
}

#[test]
fn a_clock_is_taken_from_the_field_that_really_holds_it() {
    let memory_and_fabric = [("current_uclk", 6), ("current_fclk", 1333)];
    chip(Model::Apu, 0x1638, (2, 2), &memory_and_fabric).once().expect(r#"amd_gpu_clock_hertz{block="umc"} 1333e6"#);
    chip(Model::Apu, 0x15bf, (2, 1), &[("current_uclk", 800), ("current_fclk", 800)])
        .once()
        .expect("amd_gpu_clock_hertz{block=\"umc\"} 800e6 \n amd_gpu_clock_hertz{block=\"df\"} absent");
    for device_id in [0x66af, 0x731f, 0x73ff, 0x744c, 0x7550] {
        let target_and_reached = [("current_gfxclk", 2500), ("average_gfxclk_frequency", 12)];
        let scrape = chip(Model::Radeon, device_id, (1, 3), &target_and_reached).once();
        scrape.expect(r#"amd_gpu_clock_hertz{block="gfx"} 12e6"#);
    }
    let scrape = chip(Model::Radeon, 0x7550, (1, 3), &[("current_uclk", 0), ("average_uclk_frequency", 2516)]).once();
    scrape.expect("amd_gpu_clock_hertz{block=\"umc\"} absent \n amd_gpu_clock_hertz{block=\"vcn\"} 555e6");
}

#[test]
fn a_clock_line_without_a_level_costs_nothing() {
    let machine = chip(Model::Apu, 0x1638, (2, 2), &[]);
    machine.remove(0, &["gpu_metrics"]);
    machine.put(0, "pp_dpm_mclk", "2: 400Mhz \nodd\n3: 1467Mhz \n   1466Mhz *\n");
    machine.once().expect("amd_gpu_clock_hertz{block=\"umc\"} 1466e6\namd_gpu_clock_max_hertz{block=\"umc\"} 1467e6");
}

#[test]
fn an_impossible_value_is_no_sample_on_any_chip() {
    let fields =
        [("average_socket_power", 31), ("current_uclk", 6), ("current_socclk", 60_000), ("current_gfxclk", 1040)];
    chip(Model::Apu, 0x163f, (2, 2), &fields).once().expect(
        r#"amd_gpu_power_watts absent
        amd_gpu_clock_hertz{block="umc"} absent
        amd_gpu_clock_hertz{block="soc"} absent
        amd_gpu_clock_hertz{block="gfx"} 1040e6"#,
    );
    let fields = [("temperature_edge", 511), ("voltage_gfx", 60_000), ("current_fan_speed", 65_000)];
    chip(Model::Radeon, 0x73bf, (1, 3), &fields).once().expect(
        r#"amd_gpu_temperature_celsius{sensor="edge"} absent
        amd_gpu_voltage_volts{rail="gfx"} absent
        amd_gpu_fan_rpm absent"#,
    );
}

#[test]
fn the_hotspot_bit_counts_only_near_the_cards_own_limit() {
    let machine = Machine::with([Gpu { device_id: 0x744c, ..Gpu::new(0, Model::Radeon) }]);
    machine.put(0, "hwmon/temp2_crit", "110000\n");
    for (celsius, is_throttled) in [(54, 0), (93, 0), (104, 0), (108, 1)] {
        machine.set(0, &[("indep_throttle_status", 1 << 36 | 1), ("temperature_hotspot", celsius)]);
        machine.once().expect(&format!(
            r#"amd_gpu_throttle_active{{reason="thermal"}} {is_throttled}
            amd_gpu_throttle_active{{reason="power"}} 1
            amd_gpu_throttle_active{{reason="current"}} 0"#
        ));
    }
}

#[test]
fn residencies_that_count_every_cycle_since_boot_are_no_throttling() {
    let stuck = ["accumulation_counter", "ppt_residency_acc", "socket_thm_residency_acc", "hbm_thm_residency_acc"];
    for content in [6, 8] {
        let scrape = chip(Model::Mi300x, 0x74a1, (1, content), &stuck.map(|field| (field, 9_000_000))).once();
        assert_eq!(scrape.labels("amd_gpu_throttled_seconds_total", "reason"), ["prochot", "vr_thermal"]);
    }
    let capped = [("accumulation_counter", 9_000_000), ("ppt_residency_acc", 8_900_000)];
    chip(Model::Mi300x, 0x74a1, (1, 6), &capped)
        .once()
        .expect(r#"amd_gpu_throttled_seconds_total{reason="power"} 8900"#);
}

#[test]
fn a_virtual_function_says_nothing_of_its_links() {
    for (device_id, links) in [(0x74b5, 0), (0x75b0, 0), (0x74a1, 8)] {
        let machine = chip(Model::Mi300x, device_id, (1, 7), &[]);
        machine.edit(0, |values| _ = values.set_all("xgmi_link_status", [0; 8]));
        assert_eq!(machine.once().count("amd_gpu_xgmi_link_up"), links);
    }
}

#[test]
fn a_new_product_of_a_known_family_has_its_familys_readings() {
    for device_id in [0x75a8, 0x7fff] {
        let machine = chip(Model::Mi300x, device_id, (1, 9), &[("energy_accumulator", 1234 << 16)]);
        machine.once().expect("amd_gpu_energy_joules_total 1234");
    }
}

#[test]
fn an_mi300a_has_kfds_memory_size_and_no_use_of_zero() {
    let machine = Machine::with([Gpu { device_id: 0x74a0, ..Gpu::new(0, Model::Mi300x) }]);
    ["mem_info_vram_total", "mem_info_vram_used"].iter().for_each(|name| machine.put(0, name, "0\n"));
    machine.start_rocm(10, "/", &[(0, 0, 30 << 30)]);
    machine.once().expect(
        r#"amd_gpu_memory_size_bytes{pool="vram"} 206141652992
        amd_gpu_memory_used_bytes{pool="vram"} absent
        amd_gpu_workload_memory_bytes{pool="vram"} 32212254720"#,
    );
}

#[test]
fn an_instincts_link_is_the_one_above_its_own_switch() {
    let machine = Machine::one(Model::Mi300x);
    machine.put(0, "../../aer_dev_correctable", "RxErr 77\nTOTAL_ERR_COR 77\n");
    machine.put(0, "../../../aer_dev_correctable", "RxErr 5\nTOTAL_ERR_COR 5\n");
    machine.put(0, "../../../max_link_speed", "16.0 GT/s PCIe\n");
    machine.once().expect(
        r#"amd_gpu_pcie_errors_total{severity="correctable"} 77
        amd_gpu_pcie_link_max_speed_transfers_per_second 16e9"#,
    );
}

#[test]
fn a_vega_10s_link_is_the_one_above_its_own_switch() {
    let machine = Machine::one(Model::Mi300x);
    machine.put(0, "../vendor", "0x1022\n");
    machine.put(0, "../../aer_dev_correctable", "RxErr 77\nTOTAL_ERR_COR 77\n");
    for (bridge, errors) in [("0x1471", 77.0), ("0x43f5", 0.0)] {
        machine.put(0, "../device", bridge);
        assert_eq!(machine.once().value(r#"amd_gpu_pcie_errors_total{severity="correctable"}"#), errors);
    }
}

#[test]
fn an_impossible_limit_or_amount_of_memory_is_no_sample() {
    let machine = Machine::one(Model::Radeon);
    machine.put(0, "pp_dpm_sclk", "0: 500Mhz *\n1: 60000Mhz\n");
    machine.put(0, "hwmon/power1_cap", "31000\n");
    machine.put(0, "mem_info_vram_used", "18446744073709547520\n");
    machine.once().expect(
        r#"amd_gpu_clock_max_hertz{block="gfx"} absent
        amd_gpu_power_cap_watts absent
        amd_gpu_memory_used_bytes{pool="vram"} absent"#,
    );
}

#[test]
fn a_strix_has_its_graphics_power_npu_memory_traffic_and_throttle_counts() {
    let machine = chip(Model::Apu, 0x1586, (3, 0), &[]);
    machine.edit(0, |values| {
        values.set("average_gfx_power", 81_500).set("average_ipu_power", 1500);
        values.set("average_dram_reads", 48_000).set("average_dram_writes", 700);
        values.set_all("average_ipu_activity", 10..18).set_all("throttle_residency", 1..8);
    });
    machine.once().expect(
        r#"amd_gpu_block_power_watts{block="gfx"} 81.5
        amd_gpu_block_power_watts{block="npu"} 1.5
        amd_gpu_memory_traffic_floor_bytes_per_second{direction="read"} 48e9
        amd_gpu_memory_traffic_floor_bytes_per_second{direction="write"} 7e8
        amd_gpu_engine_busy_ratio{block="npu",block_instance="7"} 0.17
        amd_gpu_throttle_ticks_total{reason="sustained_power"} 2
        amd_gpu_throttle_ticks_total{reason="gfx_thermal"} 6"#,
    );
}
