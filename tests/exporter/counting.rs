//! Hardware counters from a stand-in for the SDK: labels, passes, folding and partitions.

use std::fs;

use crate::support::{
    Chip, Gpu, Machine, Model, Run, Sdk, eventually,
    sdk::{ROCM_6_4, ROCM_7_0, ROCM_7_2},
};

const EVENTS: &str = "amd_gpu_pmc_events_total";

fn node(gpus: usize) -> Machine {
    Machine::mi300x(gpus, (1, 9), 1)
}

#[test]
fn nothing_is_loaded_unless_counters_are_chosen() {
    let machine = node(1);
    let sdk = Sdk::new(&machine);
    for arguments in [["--counters", "off"], ["--counters", ""], ["--metrics", "temp"], ["--devices", "none"]] {
        assert!(!sdk.once(&machine, &arguments).names().iter().any(|name| name.contains("pmc")), "{arguments:?}");
    }
    assert!(sdk.run(&machine, &["once", "--metrics", "temp"]).log.contains("--metrics leaves out the group counters"));
    assert_eq!(sdk.calls("load").len(), 0);
}

#[test]
fn every_dimension_is_a_label_with_every_release_and_whatever_the_handles() {
    let machine = node(3);
    for (version, switches) in [(ROCM_6_4, ""), (ROCM_7_0, "wrong_sizes"), (ROCM_7_2, "changed_handles")] {
        let sdk = Sdk::build(&machine, version, &[], |_| Chip::mi300x());
        let scrape =
            sdk.switch(switches).once(&machine, &["--counters", "tcc_hit; SQ_WAVES", "--counters", "TA_TA_BUSY"]);
        scrape.expect(
            r#"amd_gpu_pmc_events_total{device="0",block="tcc",counter="TCC_HIT",xcc="0",block_instance="0",partition=""} 1000
            amd_gpu_pmc_events_total{device="2",block="tcc",counter="TCC_HIT",xcc="7",block_instance="3"} 21115
            amd_gpu_pmc_events_total{device="1",block="sq",counter="SQ_WAVES",xcc="2",shader_engine="3",block_instance="0"} 11011
            amd_gpu_pmc_events_total{device="0",block="ta",xcc="1",shader_engine="2",block_instance="10"} 1076
            amd_gpu_pmc_status{device="1",reason="ok"} 1
            amd_gpu_pmc_block_counters{device="2",block="tcc",source="rocprofiler-sdk",privileged=""} 8
            amd_gpu_pmc_block_slots{device="2",block="tcc"} 4
            amd_exporter_source_up{source="counters"} 1"#,
        );
        assert_eq!([scrape.count(EVENTS), scrape.count("amd_gpu_pmc_seconds_total")], [3 * (128 + 32 + 352), 9]);
        assert_eq!([sdk.calls("load").len(), sdk.calls("exit").len()], [2, 2]);
    }
}

#[test]
fn more_records_than_expected_and_a_dimension_of_a_later_sdk_are_kept() {
    let machine = node(1);
    let sdk = Sdk::of(
        &machine,
        Chip { blocks: vec![("NEW", "CHANNEL=20,INSTANCE=32,AGENT=1", "A".into())], ..Chip::mi300x() },
    );
    let scrape = sdk.switch("wrong_sizes").once(&machine, &["--counters", "NEW_A"]);
    assert_eq!(scrape.count(EVENTS), 20 * 32 * 8);
    scrape.expect(
        r#"amd_gpu_pmc_events_total{block="new",dimension_channel="19",block_instance="31",xcc="7",dimension_agent=""} 6119
        amd_gpu_pmc_block_slots absent"#,
    );
}

#[test]
fn folding_takes_the_maximum_of_cycles_and_the_sum_of_events() {
    let machine = node(1);
    let sdk = Sdk::new(&machine);
    let folded = |kept| {
        let counters = "GRBM_COUNT,TCC_CYCLE,TCC_HIT,SQ_BUSY_CU_CYCLES";
        sdk.once(&machine, &["--counters", counters, "--counters.dimensions", kept, "--labels.instance", "unit"])
    };
    folded("none").expect(
        r#"amd_gpu_pmc_events_total{counter="GRBM_COUNT"} 1007
        amd_gpu_pmc_events_total{counter="TCC_CYCLE"} 1127
        amd_gpu_pmc_events_total{counter="TCC_HIT",xcc="",unit=""} 136128
        amd_gpu_pmc_events_total{counter="SQ_BUSY_CU_CYCLES"} 32496"#,
    );
    folded("XCC").expect(
        r#"amd_gpu_pmc_events_total{counter="TCC_HIT",xcc="1"} 16376
        amd_gpu_pmc_events_total{counter="TCC_CYCLE",xcc="1"} 1031"#,
    );
    for spelling in ["unit", "instance", "block_instance", "DIMENSION_INSTANCE"] {
        folded(spelling).expect(r#"amd_gpu_pmc_events_total{counter="TCC_HIT",unit="2"} 8464"#);
    }
    let ratio = |kept| folded(kept).value("amd_gpu_pmc_cu_active_ratio");
    assert_eq!(ratio("none"), ratio("all"));
}

#[test]
fn the_default_set_takes_two_passes_and_each_ratio_has_one_window() {
    let machine = node(1);
    let sdk = Sdk::new(&machine);
    let scrape = sdk.once(&machine, &[]);
    let passes = sdk.calls("start");
    assert_eq!((passes.len(), scrape.labels(EVENTS, "counter").len(), scrape.count(EVENTS)), (2, 18, 1200));
    let seconds = |name| scrape.value(&format!(r#"amd_gpu_pmc_seconds_total{{counter="{name}"}}"#));
    for (one, other) in [("GRBM_COUNT", "SQ_BUSY_CU_CYCLES"), ("GRBM_COUNT", "SQ_WAVE_CYCLES"), ("TCC_HIT", "TCC_MISS")]
    {
        assert!(passes.iter().any(|pass| pass.contains(one) && pass.contains(other)), "{passes:?}");
        assert_eq!(seconds(one), seconds(other));
    }
}

#[test]
fn a_set_that_does_not_fit_is_split_and_a_counter_that_never_fits_is_reported() {
    let machine = node(1);
    let sdk = Sdk::new(&machine);
    let scrape = sdk.switch("three_tcc_slots").once(&machine, &[]);
    assert_eq!((sdk.calls("start").len(), scrape.reasons(0), scrape.count(EVENTS)), (3, vec!["ok"], 1200));
    assert_eq!(scrape.count("amd_gpu_pmc_l2_hit_ratio"), 1);

    let run = sdk.switch("refuse:TCC_MISS").run(&machine, &["once"]);
    let scrape = run.scrape();
    assert_eq!(
        (scrape.reasons(0), scrape.count(EVENTS), scrape.count("amd_gpu_pmc_l2_hit_ratio")),
        (vec!["does_not_fit"], 1072, 0)
    );
    assert!(run.log.contains("TCC_MISS"), "{}", run.log);
}

#[test]
fn a_server_rotates_many_passes_and_once_runs_them_all() {
    let machine = node(1);
    let names: Vec<_> = (0..48).map(|number| format!("C{number}")).collect();
    let sdk = Sdk::of(&machine, Chip { blocks: vec![("SQ", "INSTANCE=1", names.join(" "))], ..Chip::mi200() });
    let chosen = format!("SQ_{}", names.join(",SQ_"));
    assert_eq!(sdk.once(&machine, &["--counters", &chosen]).values(EVENTS), [1000.0; 48]);
    fs::remove_file(sdk.path("calls")).unwrap();

    let server = sdk.serve(&machine, &["--counters", &chosen]);
    let totals = eventually("three rounds", || {
        Some(server.scrape().values(EVENTS)).filter(|all| all.len() == 48 && all.iter().all(|&total| total >= 3000.0))
    });
    assert!(totals.iter().all(|total| (total - totals[0]).abs() <= 1000.0), "{totals:?}");
    drop(server);
    assert!(sdk.calls("start").len() <= 4 * (sdk.calls("load").len() - 1));
}

#[test]
fn seconds_leave_out_the_time_that_starting_and_stopping_take() {
    let machine = node(2);
    let sdk = Sdk::of(&machine, Chip { totals: vec![("GRBM_COUNT", 1e9)], ..Chip::mi200() });
    let scrape = sdk
        .switch("per_second slow:start slow:stop")
        .once(&machine, &["--counters", "GRBM_COUNT", "--counters.window", "500ms"]);
    for device in [r#"{device="0"}"#, r#"{device="1"}"#] {
        let hertz =
            scrape.value(&format!("{EVENTS}{device}")) / scrape.value(&format!("amd_gpu_pmc_seconds_total{device}"));
        // With either delay counted in, it would be under 0.63e9.
        assert!((0.8e9..1.2e9).contains(&hertz), "{hertz}");
    }
}

#[test]
fn a_scrape_reads_totals_and_never_counts() {
    let machine = node(1);
    let sdk = Sdk::new(&machine);
    let server = sdk.serve(&machine, &["--counters.interval", "1h"]);
    let first = server.await_reason("ok");
    assert_eq!(first.gpu_differences(&server.scrape()), [""; 0]);
    assert_eq!((sdk.calls("load").len(), sdk.holds_kfd(), server.children()), (2, false, vec![]));
}

#[test]
fn partitions_are_counted_one_at_a_time_and_their_xccs_numbered_over_the_gpu() {
    let gpu = |(index, partitions)| Gpu { partitions, ..Gpu::new(index, Model::Mi300x) };
    let machine = Machine::with([(0, 8), (1, 2), (2, 1)].map(gpu));
    for version in [ROCM_6_4, ROCM_7_2] {
        let sdk = Sdk::build(&machine, version, &[], |_| Chip::mi300x());
        let scrape = sdk.once(&machine, &[]);
        scrape.expect(
            r#"amd_gpu_pmc_events_total{device="0",counter="TCC_HIT",partition="5",xcc="5",block_instance="2"} 501002
            amd_gpu_pmc_events_total{device="1",counter="TCC_HIT",partition="1",xcc="6",block_instance="0"} 111032
            amd_gpu_pmc_events_total{device="2",counter="TCC_HIT",partition="",xcc="6",block_instance="0"} 21096"#,
        );
        assert_eq!([scrape.count(EVENTS), scrape.count(r#"amd_gpu_pmc_status{reason="ok"}"#)], [3 * 1200, 11]);
        assert_eq!(scrape.count(r#"amd_gpu_pmc_block_counters{block="sq"}"#), 3);
        // 4 shader engines over 38 CUs.
        scrape.expect(&format!(r#"amd_gpu_pmc_cu_active_ratio{{device="0",partition="0"}} {}"#, 4006.0 / 38_000.0));
    }
}

#[test]
fn a_partition_is_still_one_where_the_others_are_hidden() {
    let machine = Machine::mi300x(1, (1, 9), 8);
    (1..8).for_each(|partition| fs::remove_dir_all(machine.kfd_node(0, partition)).unwrap());
    assert_eq!(Sdk::new(&machine).once(&machine, &[]).labels(EVENTS, "partition"), ["0"]);
}

#[test]
fn a_repartition_is_followed() {
    let mut machine = node(2);
    let sdk = Sdk::new(&machine);
    let server = sdk.serve(&machine, &["--counters", "GRBM_COUNT"]);
    let of_other = r#"amd_gpu_pmc_events_total{device="1",xcc="0"}"#;
    eventually("three cycles", || server.scrape().values(of_other).first().copied().filter(|&total| total >= 33_000.0));
    machine.pause();
    server.await_reason("paused");

    machine.node.gpus[0].partitions = 2;
    let split = Machine::of(machine.node.clone());
    let nodes = "sys/class/kfd/kfd/topology/nodes";
    fs::remove_dir_all(machine.root().join(nodes)).unwrap();
    fs::rename(split.root().join(nodes), machine.root().join(nodes)).unwrap();
    machine.put(0, "current_compute_partition", "DPX\n");
    fs::write(machine.root().join("sys/class/kfd/kfd/topology/generation_id"), "2\n").unwrap();
    sdk.describe(&machine, |_| Chip::mi300x());
    machine.resume();
    let scrape = server.await_reason("ok");
    assert_eq!(scrape.labels(r#"amd_gpu_pmc_events_total{device="0",xcc="4"}"#, "partition"), ["1"]);
    assert!(scrape.value(of_other) >= 44_000.0);
}

#[test]
fn only_the_chosen_gpus_get_a_queue_whatever_the_callers_environment() {
    let machine = node(4);
    let sdk = Sdk::new(&machine);
    let mut command = sdk.switch("no_render_node@40024").command(&machine, &["once", "--devices", "1,3"]);
    let scrape = Run::of(command.env("ROCR_VISIBLE_DEVICES", "0")).scrape();
    assert_eq!((scrape.labels(EVENTS, "device"), sdk.calls("queue")), (vec!["1"], vec!["40008".to_owned()]));
    scrape.expect_uncounted(3, "no_agent");
}

#[test]
fn a_counter_that_only_some_gpus_have_is_counted_on_those() {
    let machine = node(3);
    let chips = [Chip::mi200(), Chip::mi300x(), Chip { blocks: Vec::new(), ..Chip::mi200() }];
    let scrape = Sdk::build(&machine, ROCM_7_2, &[], |gpu| chips[gpu].clone())
        .once(&machine, &["--counters", "TCC_BUBBLE,TCC_HIT"]);
    let counted = |device| scrape.labels(&format!(r#"{EVENTS}{{device="{device}"}}"#), "counter");
    assert_eq!(
        (counted(0), counted(1), scrape.reasons(0)),
        (vec!["TCC_HIT"], vec!["TCC_BUBBLE", "TCC_HIT"], vec!["ok"])
    );
    scrape.expect_uncounted(2, "unsupported");
}

#[test]
fn an_unknown_name_gets_the_nearest_ones() {
    let machine = node(1);
    let sdk = Sdk::new(&machine);
    sdk.run(&machine, &["once", "--counters", "TCC_HITS,occupancy"])
        .expect_refusal_last(&["TCC_HITS (nearest: TCC_HIT,", "(nearest: OccupancyPercent"]);
    assert_eq!(sdk.calls("start").len(), 0);

    let server = sdk.serve(&machine, &["--counters", "SQ_WAVE,TCC_HIT"]);
    assert_eq!(server.await_reason("unknown_counter").labels(EVENTS, "counter"), ["TCC_HIT"]);
    eventually("more cycles", || (sdk.calls("start").len() > 3).then_some(()));
    assert_eq!(server.times_logged("SQ_WAVE (nearest: SQ_WAVES,"), 1);
}

#[test]
fn a_selection_past_the_series_limit_is_refused_with_its_count() {
    let machine = node(8);
    let sdk = Sdk::new(&machine);
    let large = ["--counters", "default,TA_TA_BUSY,TA_TOTAL_WAVEFRONTS", "--counters.max-series"];
    let scrape = sdk.once(&machine, &[&large[..], &["15392"]].concat());
    assert_eq!(scrape.count(EVENTS) + scrape.count("amd_gpu_pmc_seconds_total"), 15_392);
    fs::remove_file(sdk.path("calls")).unwrap();

    let refused = [&large[..], &["15391"]].concat();
    sdk.run(&machine, &[&["once"], &refused[..]].concat()).expect_refusal_last(&[
        "15392 series",
        "15391",
        "--counters.dimensions",
    ]);
    let server = sdk.serve(&machine, &refused);
    server.await_reason("too_many_series").expect_uncounted(7, "too_many_series");
    assert_eq!((server.times_logged("15392 series"), sdk.calls("start").len()), (1, 0));
    assert_eq!(
        sdk.once(&machine, &[&refused[..], &["--counters.dimensions", "xcc"]].concat()).count(EVENTS),
        8 * 20 * 8
    );
}

#[test]
fn the_settings_are_checked_and_can_be_in_a_file() {
    let machine = node(1);
    let sdk = Sdk::new(&machine);
    for (arguments, cause) in [
        (&["--counters", "TCC_HIT{x}"][..], "no counter's name"),
        (&["--counters", "off,default"], "cannot be combined"),
        (&["--counters"], "needs a value"),
        (&["--counters", "once"], "no counter's name"),
        (&["--counters.dimensions", "se"], "shader_engine"),
        (&["--counters.max-series", "0"], "from 1 to"),
        (&["--counters.window", "1m"], "to 10s"),
        (&["--labels.instance", "wgp"], "is taken"),
    ] {
        sdk.run(&machine, &[&["once"], arguments].concat()).expect_refusal(&[cause]);
    }
    let path = sdk.path("settings.toml");
    for text in ["[counters]\nselect = [\"TCC_HIT\"]\ndimensions = []\nmax-series = 200", "counters = \"TCC_HIT\""] {
        fs::write(&path, text).unwrap();
        let mut command = sdk.command(&machine, &["once", "--config.file", path.to_str().unwrap()]);
        let scrape = Run::of(command.env_remove("AMD_EXPORTER_COUNTERS")).scrape();
        assert_eq!(scrape.labels(EVENTS, "counter"), ["TCC_HIT"]);
    }
}
