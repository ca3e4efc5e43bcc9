//! Each kind of GPU gives the right values in base units, and no sample for what it does not know.

use std::fs;

use crate::support::{Gpu, Machine, Model};

const NOT_AVAILABLE: u64 = u64::MAX;

#[test]
fn every_instinct_table_gives_the_same_readings() {
    for content in 4..=9 {
        let machine = Machine::mi300x(2, (1, content), 1);
        machine.remove(0, &["gpu_busy_percent", "hwmon/power1_input"]);
        machine.edit(0, |values| {
            values.set("curr_socket_power", 612).set("temperature_hotspot", 71).set("temperature_mem", 58);
            values.set("temperature_vrsoc", 47).set("average_gfx_activity", 83).set("average_umc_activity", 41);
            values.set_all("current_gfxclk", 2000..2008).set_all("vcn_busy", [4, 5, 6, 7]).set_all("jpeg_busy", 10..42);
            values.set_all("gfx_busy_inst", 70..78).set_all("gfx_busy_acc", (0..8).map(|xcc| 100_000 * xcc));
            values
                .set("energy_accumulator", 1234 << 16)
                .set("gfx_activity_acc", 250_000)
                .set("mem_activity_acc", 50_000);
            values.set_all("xgmi_read_data_acc", 0..8).set_all("xgmi_write_data_acc", (0..8).map(|link| 10 * link));
            values.set("ppt_residency_acc", 1500).set_all("xgmi_link_status", [NOT_AVAILABLE, 1, 0, 2]);
            values.set_all("gfx_below_host_limit_ppt_acc", 500..508);
        });
        let since = |first: u8, value: &'static str| if content >= first { value } else { "absent" };
        let scrape = machine.run(&["once", "--devices", "0"]).scrape();
        scrape.expect(&format!(
            r#"
            amd_gpu_power_watts{{device="0",pci_address="0000:05:00.0"}} 612
            amd_gpu_power_cap_watts 750
            amd_gpu_energy_joules_total 1234
            amd_gpu_temperature_celsius{{sensor="junction"}} 71
            amd_gpu_temperature_celsius{{sensor="memory"}} 58
            amd_gpu_temperature_celsius{{sensor="vr_soc"}} 47
            amd_gpu_temperature_celsius{{sensor="edge"}} absent
            amd_gpu_temperature_limit_celsius{{sensor="junction",limit="critical"}} 100
            amd_gpu_temperature_limit_celsius{{sensor="memory",limit="emergency"}} 115
            amd_gpu_busy_ratio{{block="gfx"}} 0.83
            amd_gpu_busy_ratio{{block="umc"}} 0.41
            amd_gpu_busy_seconds_total{{block="gfx"}} 2.5
            amd_gpu_busy_seconds_total{{block="umc"}} 0.5
            amd_gpu_engine_busy_ratio{{block="vcn",block_instance="3"}} 0.07
            amd_gpu_engine_busy_ratio{{block="jpeg",block_instance="31"}} {}
            amd_gpu_engine_busy_ratio{{block="gfx",xcc="7"}} {}
            amd_gpu_engine_busy_seconds_total{{xcc="3"}} {}
            amd_gpu_clock_hertz{{block="gfx",xcc="7"}} 2007e6
            amd_gpu_clock_hertz{{block="umc",block_instance=""}} 1300e6
            amd_gpu_clock_hertz{{block="soc",block_instance="3"}} 1143e6
            amd_gpu_clock_hertz{{block="vcn",block_instance="1"}} 915e6
            amd_gpu_clock_hertz{{block="vcn_decoder",block_instance="2"}} 713e6
            amd_gpu_clock_hertz{{block="df"}} 1800e6
            amd_gpu_clock_max_hertz{{block="gfx"}} 2100e6
            amd_gpu_performance_level_info{{level="auto"}} 1
            amd_gpu_throttled_seconds_total{{reason="power"}} {}
            amd_gpu_throttled_seconds_total{{reason="thermal"}} {}
            amd_gpu_throttled_seconds_total{{reason="memory_thermal"}} {}
            amd_gpu_throttled_seconds_total{{reason="vr_thermal"}} {}
            amd_gpu_engine_throttled_seconds_total{{reason="power",xcc="2"}} {}
            amd_gpu_throttle_active absent
            amd_gpu_fan_rpm absent
            amd_gpu_voltage_volts absent
            amd_gpu_memory_size_bytes{{pool="vram"}} 206141652992
            amd_gpu_memory_used_bytes{{pool="gtt"}} 20971520
            amd_gpu_pcie_link_width 16
            amd_gpu_pcie_link_speed_transfers_per_second 32e9
            amd_gpu_pcie_replays_total 7
            amd_gpu_pcie_replay_rollovers_total 2
            amd_gpu_pcie_recoveries_total{{end="local"}} 1
            amd_gpu_pcie_recoveries_total{{end="remote"}} {}
            amd_gpu_pcie_naks_total{{direction="sent"}} {}
            amd_gpu_pcie_naks_total{{direction="received"}} {}
            amd_gpu_xgmi_bytes_total{{link="2",direction="read"}} 2048
            amd_gpu_xgmi_bytes_total{{link="2",direction="write"}} 20480
            amd_gpu_xgmi_link_width 16
            amd_gpu_xgmi_link_speed_transfers_per_second 32e9
            amd_gpu_xgmi_link_up{{link="0"}} absent
            amd_gpu_xgmi_link_up{{link="1"}} {}
            amd_gpu_xgmi_link_up{{link="2"}} {}
            amd_gpu_xgmi_link_up{{link="3"}} absent"#,
            since(5, "0.41"),
            since(6, "0.77"),
            since(6, "3"),
            since(6, "1.5"),
            since(6, "0.03"),
            since(6, "0.02"),
            since(6, "0.01"),
            since(8, "0.502"),
            since(6, "5"),
            since(5, "3"),
            since(5, "4"),
            since(7, "1"),
            since(7, "0"),
        ));
        assert_eq!(scrape.count(r#"amd_gpu_temperature_celsius{sensor="xcd"}"#), if content == 9 { 8 } else { 0 });
        // The peer is on port 1, which older tables count as their third link. Table 1.7 could count either way.
        let link = scrape.labels(r#"amd_gpu_xgmi_link_info{peer_pci_address="0000:15:00.0"}"#, "link");
        assert_eq!(link.concat(), ["2", "2", "2", "", "1", "1"][usize::from(content) - 4]);
    }
}

#[test]
fn every_radeon_table_gives_the_same_readings() {
    for content in 0..=3 {
        let machine = Machine::with([Gpu { revision: (1, content), ..Gpu::new(0, Model::Radeon) }]);
        machine.remove(0, &["hwmon", "gpu_busy_percent", "pp_dpm_sclk", "pp_dpm_mclk"]);

        machine.set(
            0,
            &[
                ("temperature_edge", 51),
                ("temperature_hotspot", 62),
                ("temperature_mem", 54),
                ("temperature_vrgfx", 45),
                ("temperature_vrsoc", 0),
                ("average_gfx_activity", 64),
                ("average_umc_activity", 12),
                ("average_mm_activity", 9),
                ("average_socket_power", 133),
                ("average_gfxclk_frequency", 2165),
                ("current_fan_speed", 0),
                ("pcie_link_width", 1),
                ("pcie_link_speed", 25),
                ("voltage_gfx", 1025),
            ],
        );
        machine.once().expect(&format!(
            r#"
            amd_gpu_temperature_celsius{{sensor="edge"}} 51
            amd_gpu_temperature_celsius{{sensor="junction"}} 62
            amd_gpu_temperature_celsius{{sensor="memory"}} 54
            amd_gpu_temperature_celsius{{sensor="vr_gfx"}} 45
            amd_gpu_temperature_celsius{{sensor="vr_soc"}} absent
            amd_gpu_busy_ratio{{block="gfx"}} 0.64
            amd_gpu_busy_ratio{{block="umc"}} 0.12
            amd_gpu_engine_busy_ratio{{block="vcn",block_instance="0"}} 0.09
            amd_gpu_busy_seconds_total absent
            amd_gpu_throttled_seconds_total absent
            amd_gpu_throttle_active{{reason="{}"}} 0
            amd_gpu_power_watts 133
            amd_gpu_voltage_volts{{rail="gfx"}} {}
            amd_gpu_clock_hertz{{block="gfx",xcc=""}} 2165e6
            amd_gpu_clock_hertz{{block="umc"}} 1000e6
            amd_gpu_clock_hertz{{block="vcn",block_instance="1"}} 556e6
            amd_gpu_clock_hertz{{block="vcn_decoder",block_instance="0"}} 477e6
            amd_gpu_fan_rpm 0
            amd_gpu_pcie_link_width 1
            amd_gpu_pcie_link_speed_transfers_per_second 2.5e9
            amd_gpu_pcie_replays_total absent"#,
            if content == 3 { "thermal" } else { "unspecified" },
            if content == 3 { "1.025" } else { "absent" },
        ));
    }
}

fn apu(revision: (u8, u8), device_id: u16) -> Machine {
    let machine = Machine::with([Gpu { revision, device_id, ..Gpu::new(0, Model::Apu) }]);
    machine.remove(0, &["hwmon", "gpu_busy_percent"]);
    machine
}

#[test]
fn every_apu_table_gives_the_same_readings() {
    for revision in [(2, 0), (2, 1), (2, 2), (2, 3), (2, 4), (3, 0)] {
        let machine = apu(revision, 0x150e);
        let busy = if revision < (2, 2) { 3700 } else { 37 };
        machine.set(
            0,
            &[
                ("temperature_gfx", 6125),
                ("temperature_soc", 5550),
                ("temperature_core", 7000),
                ("temperature_skin", 0),
                ("average_gfx_activity", busy),
                ("average_socket_power", 18844),
                ("average_gfxclk_frequency", 1040),
            ],
        );
        machine.once().expect(&format!(
            r#"
            amd_gpu_temperature_celsius{{sensor="edge"}} 61.25
            amd_gpu_temperature_celsius{{sensor="soc"}} 55.5
            amd_gpu_temperature_celsius{{sensor="cpu_core",block_instance="0"}} 70
            amd_gpu_temperature_celsius{{sensor="skin"}} absent
            amd_gpu_busy_ratio 0.37
            amd_gpu_power_watts 18.844
            amd_gpu_power_cap_watts absent
            amd_gpu_energy_joules_total absent
            amd_gpu_throttled_seconds_total absent
            amd_gpu_voltage_volts{{rail="gfx"}} {}
            amd_gpu_clock_hertz{{block="gfx"}} 1040e6
            amd_gpu_clock_hertz{{block="umc"}} 937e6
            amd_gpu_clock_hertz{{block="df"}} 1960e6"#,
            if revision == (2, 4) { "0.85" } else { "absent" },
        ));
    }
}

#[test]
fn the_driver_settles_the_scales_that_an_apu_table_leaves_open() {
    let renoir = apu((2, 2), 0x1636);
    renoir.set(0, &[("average_gfx_activity", 79)]);
    renoir.once().expect("amd_gpu_busy_ratio 0.0079");

    let machine = Machine::one(Model::Apu);
    machine.put(0, "gpu_busy_percent", "3\n");
    machine.put(0, "vcn_busy_percent", "7\n");
    machine.once().expect("amd_gpu_busy_ratio 0.03 \n amd_gpu_engine_busy_ratio{block=\"vcn\"} 0.07");
}

#[test]
fn a_card_without_a_table_is_read_from_hwmon() {
    let machine = Machine::with([Gpu { device_id: 0x67df, ..Gpu::new(0, Model::Radeon) }]);
    machine.remove(0, &["gpu_metrics", "hwmon/temp1_label"]);
    fs::remove_dir_all(machine.kfd_node(0, 0)).unwrap();
    for (name, value) in [
        ("gpu_busy_percent", 11),
        ("pcie_replay_count", 9),
        ("mem_busy_percent", 2),
        ("vcn_busy_percent", 5),
        ("hwmon/temp1_input", 44_500),
        ("hwmon/temp3_input", 0),
        ("hwmon/temp1_emergency", -273_150),
        ("hwmon/power1_average", 41_045_000),
        ("hwmon/in0_input", 975),
        ("hwmon/fan1_input", 595),
        ("hwmon/pwm1", 51),
        ("hwmon/freq1_input", 798_080_000),
    ] {
        machine.put(0, name, format!("{value}\n"));
    }
    let run = machine.run(&["once"]);
    run.scrape().expect(
        r#"
        amd_gpu_busy_ratio{block="gfx"} 0.11
        amd_gpu_busy_ratio{block="umc"} 0.02
        amd_gpu_engine_busy_ratio{block="vcn"} 0.05
        amd_gpu_temperature_celsius{sensor="edge"} 44.5
        amd_gpu_temperature_celsius{sensor="memory"} absent
        amd_gpu_temperature_limit_celsius{sensor="edge"} 100
        amd_gpu_power_watts 41.045
        amd_gpu_power_cap_watts 289
        amd_gpu_voltage_volts{rail="gfx"} 0.975
        amd_gpu_fan_rpm 595
        amd_gpu_fan_max_rpm 3400
        amd_gpu_pcie_replays_total 9
        amd_gpu_fan_duty_ratio 0.2
        amd_gpu_clock_hertz{block="gfx"} 798080000
        amd_gpu_pcie_link_speed_transfers_per_second 16e9"#,
    );
    assert!(!run.log.contains("level=warn"), "{}", run.log);

    fs::rename(machine.file(0, "hwmon/power1_average"), machine.file(0, "hwmon/power1_input")).unwrap();
    machine.once().expect("amd_gpu_power_watts 41.045");
}

#[test]
fn a_sentinel_is_no_sample_even_after_the_driver_has_scaled_it() {
    let machine = apu((2, 2), 0x163f);
    machine.set(0, &[("average_gfx_activity", 0xffff)]);
    machine.once().expect("amd_gpu_busy_ratio absent");
    machine.put(0, "gpu_busy_percent", "655\n");
    machine.once().expect("amd_gpu_busy_ratio absent");

    let machine = Machine::one(Model::Radeon);
    machine.edit(0, |values| values.0.clear());
    machine.put(0, "hwmon/power1_average", "65535000000\n");
    machine.put(0, "hwmon/temp1_input", "65535000\n");
    machine.put(0, "hwmon/fan1_input", "65535\n");
    machine.once().expect(
        r#"amd_gpu_power_watts absent
        amd_gpu_temperature_celsius{sensor="edge"} absent
        amd_gpu_fan_rpm absent
        amd_gpu_energy_joules_total absent
        amd_gpu_throttle_active absent"#,
    );
}

#[test]
fn all_ones_of_a_narrower_width_are_a_reading() {
    let machine = Machine::one(Model::Mi300x);
    machine.set(
        0,
        &[("curr_socket_power", 255), ("pcie_replay_count_acc", 65535), ("pcie_l0_to_recov_count_acc", 0xffff_ffff)],
    );
    machine.once().expect(
        r#"amd_gpu_power_watts 255
        amd_gpu_pcie_replays_total 65535
        amd_gpu_pcie_recoveries_total{end="local"} 4294967295"#,
    );
}

#[test]
fn the_second_die_of_an_mi250_has_no_power_energy_or_fan() {
    let machine = Machine::with([Gpu { device_id: 0x740c, ..Gpu::new(0, Model::Radeon) }]);
    machine.remove(0, &["hwmon/power1_average", "hwmon/fan1_input"]);
    machine.set(
        0,
        &[
            ("average_socket_power", 0),
            ("energy_accumulator", 0),
            ("current_fan_speed", 0),
            ("gfx_activity_acc", 300_000),
        ],
    );
    machine.once().expect(
        r#"amd_gpu_power_watts absent
        amd_gpu_energy_joules_total absent
        amd_gpu_fan_rpm absent
        amd_gpu_busy_seconds_total{block="gfx"} 3"#,
    );
}

#[test]
fn a_sleeping_rdna3_clock_is_zero_whatever_its_table_repeats() {
    let machine = Machine::with([Gpu { device_id: 0x7480, ..Gpu::new(0, Model::Radeon) }]);
    machine.put(0, "hwmon/freq1_input", "0\n");
    machine.once().expect(r#"amd_gpu_clock_hertz{block="gfx"} 0"#);
}

#[test]
fn one_busy_xcc_does_not_stand_for_the_gpu() {
    let machine = Machine::one(Model::Mi300x);
    machine.edit(0, |values| {
        _ = values.set("average_gfx_activity", 0).set_all("gfx_busy_inst", [13, 0, 0, 0, 0, 0, 0, 0])
    });
    machine.once().expect("amd_gpu_busy_ratio{block=\"gfx\"} 0 \n amd_gpu_engine_busy_ratio{xcc=\"0\"} 0.13");
}

#[test]
fn ecc_counts_and_retired_pages() {
    let machine = Machine::one(Model::Mi300x);
    machine.put(0, "ras/umc_err_count", "ue: 1\nce: 20\nde: 3\n");
    machine.put(0, "ras/aca_vcn", "ue: 4\nce: 5\nde: 6\n");
    machine.put(0, "ras/aca_umc", "ue: 1\nce: 20\nde: 3\n");
    machine.put(
        0,
        "ras/gpu_vram_bad_pages",
        "0x00012345 : 0x00001000 : R\n".repeat(500) + "0x00000001 : 0x00001000 : P\n",
    );
    machine.once().expect(
        r#"
        amd_gpu_ecc_errors_total{block="umc",severity="uncorrectable"} 1
        amd_gpu_ecc_errors_total{block="umc",severity="correctable"} 20
        amd_gpu_ecc_errors_total{block="umc",severity="deferred"} 3
        amd_gpu_ecc_errors_total{block="gfx",severity="deferred"} absent
        amd_gpu_ecc_errors_total{block="vcn",severity="correctable"} 5
        amd_gpu_retired_pages{state="reserved"} 500
        amd_gpu_retired_pages{state="pending"} 1
        amd_gpu_retired_pages{state="failed"} 0"#,
    );
    machine.put(0, "ras/gpu_vram_bad_pages", "0x00012345 : 0x00001000 : F\n".repeat(101));
    machine.once().expect(r#"amd_gpu_retired_pages{state="failed"} 101"#);
    machine.write("sys/module/amdgpu/version", "6.1.0-37-amd64\n");
    machine.once().expect(
        r#"amd_gpu_retired_pages{state="unknown"} 101
        amd_gpu_retired_pages{state="failed"} absent
        amd_gpu_health_problem{check="retired_pages"} 1"#,
    );
}

#[test]
fn the_pcie_link_is_the_one_to_the_slot_and_not_to_the_cards_own_bridge() {
    let machine = Machine::one(Model::Radeon);
    // Linux 6.1 puts a generation's number in the table of a Navi 31.
    machine.set(0, &[("pcie_link_width", NOT_AVAILABLE), ("pcie_link_speed", 4)]);
    machine.put(0, "../../current_link_width", "4\n");
    machine.put(0, "../../current_link_speed", "8.0 GT/s PCIe\n");
    machine.put(0, "../../../max_link_width", "8\n");
    machine.put(0, "../../aer_dev_correctable", "RxErr 5\nTOTAL_ERR_COR 5\n");
    machine.put(0, "aer_dev_correctable", "RxErr 1\nTOTAL_ERR_COR 1\n");
    machine.once().expect(
        r#"amd_gpu_pcie_link_width 4
        amd_gpu_pcie_link_speed_transfers_per_second 8e9
        amd_gpu_pcie_link_max_width 8
        amd_gpu_pcie_link_max_speed_transfers_per_second 16e9
        amd_gpu_pcie_errors_total{severity="correctable"} 6
        amd_gpu_pcie_errors_total{severity="fatal"} 0"#,
    );
}
