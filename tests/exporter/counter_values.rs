//! What is derived from hardware counters.

use crate::support::{Chip, Machine, Model, Run, Scrape, Sdk, Server, eventually, exporter};

fn count(chip: Chip, totals: &[(&'static str, f64)]) -> Scrape {
    let machine = Machine::one(Model::Mi300x);
    machine.put(0, "power_dpm_force_performance_level", "profile_standard\n");
    Sdk::of(&machine, Chip { totals: totals.into(), ..chip }).once(&machine, &[])
}

/// What a rate amounts to over the one window in which `counter` counted.
fn amount(scrape: &Scrape, rate: &str, counter: &str) -> f64 {
    (scrape.value(rate) * scrape.value(&format!(r#"amd_gpu_pmc_seconds_total{{counter="{counter}"}}"#))).round()
}

fn bytes(scrape: &Scrape, direction: &str, counter: &str) -> f64 {
    amount(scrape, &format!(r#"amd_gpu_pmc_memory_bytes_per_second{{direction="{direction}"}}"#), counter)
}

/// The counts are from rocprofiler-compute's recordings of a copy of 1,048,576 doubles.
#[test]
fn the_formulas_reproduce_recordings_of_real_gpus() {
    let mi300a = Chip { xccs: 6, compute_units: 228, ..Chip::mi300x() };
    for (chip, [cycles, busy, waves, reads, bubbles], expected) in [
        (Chip::mi200(), [29_465, 1_594_430, 10_620_646, 131_086, 0], [8_389_504.0, 0.5203, 0.4332]),
        (mi300a, [629_415, 2_099_335, 13_302_629, 65_585, 65_536], [8_391_744.0, 0.0878, 0.0695]),
        (Chip::mi300x(), [2_572_147, 5_304_706, 37_155_126, 65_775, 65_536], [8_403_904.0, 0.0543, 0.0475]),
    ] {
        let [read, small_read, write, large_write] = match chip.xccs {
            1 => ["TCC_EA_RDREQ", "TCC_EA_RDREQ_32B", "TCC_EA_WRREQ", "TCC_EA_WRREQ_64B"],
            _ => ["TCC_EA0_RDREQ", "TCC_EA0_RDREQ_32B", "TCC_EA0_WRREQ", "TCC_EA0_WRREQ_64B"],
        };
        let totals = [
            ("GRBM_COUNT", cycles),
            ("GRBM_GUI_ACTIVE", cycles),
            ("SQ_BUSY_CU_CYCLES", busy),
            ("SQ_WAVE_CYCLES", waves),
            ("TCC_BUBBLE", bubbles),
            (read, reads),
            (small_read, 0),
            (write, 131_072),
            (large_write, 131_072),
        ];
        let scrape = count(chip, &totals.map(|(name, total)| (name, f64::from(total))));
        let ratio = |name| (scrape.value(&format!("amd_gpu_pmc_{name}_ratio")) * 1e4).round() / 1e4;
        assert_eq!([bytes(&scrape, "read", read), ratio("cu_active"), ratio("occupancy")], expected);
        assert_eq!([bytes(&scrape, "write", write), ratio("engine_active")], [8_388_608.0, 1.0]);
    }
}

#[test]
fn each_request_size_has_its_weight() {
    let sizes = [("TCC_EA0_RDREQ_32B", 128.0), ("TCC_EA0_RDREQ_64B", 1280.0), ("TCC_EA0_RDREQ_128B", 12_800.0)];
    let others = [("TCC_EA0_RDREQ", 14_208.0), ("TCC_EA0_WRREQ", 1280.0), ("TCC_EA0_WRREQ_64B", 128.0)];
    let expected = 128.0 * 32.0 + 1280.0 * 64.0 + 12_800.0 * 128.0;
    for (chip, bubbles) in [(Chip::mi350(), 0.0), (Chip::mi300x(), 12_800.0)] {
        let scrape = count(chip, &[&sizes[..], &others, &[("TCC_BUBBLE", bubbles)]].concat());
        assert_eq!(bytes(&scrape, "read", "TCC_EA0_RDREQ_32B"), expected);
        assert_eq!(bytes(&scrape, "write", "TCC_EA0_WRREQ"), 128.0 * 64.0 + 1152.0 * 32.0);
    }
}

#[test]
fn matrix_work_is_told_by_precision_and_ratios_are_shares_of_all_cycles() {
    let scrape = count(
        Chip::mi350(),
        &[
            ("GRBM_COUNT", 8.0 * 4000.0),
            ("GRBM_GUI_ACTIVE", 8.0 * 2000.0),
            ("SQ_VALU_MFMA_BUSY_CYCLES", 1024.0 * 1000.0),
            ("SQ_BUSY_CU_CYCLES", 256.0 * 4001.0),
            ("SQ_INSTS_VALU_MFMA_MOPS_F8", 64.0),
            ("TCC_HIT", 384.0),
            ("TCC_MISS", 128.0),
        ],
    );
    scrape.expect(
        "amd_gpu_pmc_engine_active_ratio 0.5
        amd_gpu_pmc_matrix_active_ratio 0.25
        amd_gpu_pmc_cu_active_ratio 1
        amd_gpu_pmc_l2_hit_ratio 0.75",
    );
    let operations = "amd_gpu_pmc_matrix_operations_per_second";
    assert_eq!(scrape.labels(operations, "precision"), ["bf16", "f16", "f32", "f64", "f6f4", "f8", "i8", "xf32"]);
    assert_eq!(
        amount(&scrape, &format!(r#"{operations}{{precision="f8"}}"#), "SQ_INSTS_VALU_MFMA_MOPS_F8"),
        64.0 * 512.0
    );
}

#[test]
fn an_idle_gpu_has_ratios_of_zero_and_no_hit_ratio() {
    let idle = ["GRBM_GUI_ACTIVE", "SQ_WAVE_CYCLES", "TCC_HIT", "TCC_MISS"].map(|name| (name, 0.0));
    count(Chip::mi300x(), &idle).expect(
        r#"amd_gpu_pmc_occupancy_ratio 0
        amd_gpu_pmc_l2_hit_ratio absent
        amd_gpu_pmc_status{reason="ok"} 1"#,
    );
}

#[test]
fn a_radeon_has_what_the_catalogue_defines_for_it() {
    let reads =
        ["GL2C_EA_RDREQ_32B", "GL2C_EA_RDREQ_64B", "GL2C_EA_RDREQ_96B", "GL2C_EA_RDREQ_128B"].map(|name| (name, 32.0));
    let totals = [("GRBM_COUNT", 1000.0), ("SQ_WAVE_CYCLES", 96.0 * 8000.0), ("GL2C_HIT", 32.0), ("GL2C_MISS", 96.0)];
    for (gfx_version, sizes) in [(110_000, 320.0), (120_001, 224.0 + 2.0 * 256.0)] {
        let scrape = count(
            Chip { gfx_version, ..Chip::rx7900() },
            &[&reads[..], &totals, &[("GL2C_EA_RDREQ_256B", 64.0)]].concat(),
        );
        scrape.expect(
            r#"amd_gpu_pmc_occupancy_ratio 0.25
            amd_gpu_pmc_l2_hit_ratio 0.25
            amd_gpu_pmc_events_total{counter="SQ_WAVE_CYCLES",shader_engine="5",shader_array="1",wgp="3",xcc=""} 16000
            amd_gpu_pmc_cu_active_ratio absent
            amd_gpu_pmc_memory_bytes_per_second{direction="write"} absent"#,
        );
        assert_eq!(bytes(&scrape, "read", "GL2C_EA_RDREQ_32B"), 32.0 * sizes);
    }
}

#[test]
fn a_counter_that_the_sdk_derives_is_a_gauge() {
    let machine = Machine::one(Model::Mi300x);
    let sdk = Sdk::new(&machine);
    let server = sdk.serve(&machine, &["--counters", "OCCUPANCYPERCENT"]);
    eventually("three cycles", || (sdk.calls("exit").len() > 3).then_some(()));
    server.await_reason("ok").expect(
        r#"amd_gpu_pmc_sdk_derived{counter="OccupancyPercent",block=""} 42.5
        amd_gpu_pmc_events_total absent
        amd_gpu_pmc_seconds_total absent"#,
    );
}

#[test]
fn the_demo_counts_and_shows_a_slow_xcc_and_a_hot_channel() {
    let server = Server::start(&mut exporter(&["--demo", "--devices", "0-6", "--counters", "default"]));
    let waves = |scrape: &Scrape, xcc| {
        scrape.value(&format!(
            r#"amd_gpu_pmc_events_total{{device="2",counter="SQ_WAVE_CYCLES",xcc="{xcc}",shader_engine="0"}}"#
        ))
    };
    let before = server.await_reason("ok");
    let after =
        eventually("the next cycle", || Some(server.scrape()).filter(|after| waves(after, 0) > waves(&before, 0)));
    assert!(waves(&after, 5) < 0.7 * waves(&after, 4));
    let hits = |channel| {
        after.value(&format!(
            r#"amd_gpu_pmc_events_total{{device="0",counter="TCC_HIT",xcc="0",block_instance="{channel}"}}"#
        ))
    };
    assert!(hits(3) > 1.5 * hits(4));
    for ratio in ["engine_active", "cu_active", "occupancy", "matrix_active", "l2_hit"] {
        let [before, after] = [&before, &after].map(|scrape| scrape.values(&format!("amd_gpu_pmc_{ratio}_ratio")));
        assert!(
            after.len() == 7 && after.iter().all(|value| (0.2..1.0).contains(value)) && before != after,
            "{ratio}: {after:?}"
        );
    }
    let split = Run::of(&mut exporter(&["once", "--demo=mi300x-cpx", "--counters", "default"])).scrape();
    assert_eq!(split.count("amd_gpu_pmc_occupancy_ratio"), 64);
}
