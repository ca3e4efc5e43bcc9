//! `list --counters` and `list --blocks`. tests/rocprofiler.rs has them with the real thunk.

use serde_json::{Value, json};

use crate::support::{Chip, Machine, Run, Sdk, exporter, sdk::ROCM_7_2};

/// With single spaces between columns.
fn lines(run: &Run) -> Vec<String> {
    run.succeeded().lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect()
}

#[test]
fn gpus_that_are_alike_share_a_table_and_listing_counts_nothing() {
    let machine = Machine::mi300x(3, (1, 9), 1);
    let sdk = Sdk::build(&machine, ROCM_7_2, &[], |gpu| if gpu == 1 { Chip::rx7900() } else { Chip::mi300x() });
    sdk.put("status", "CapEff:\t0\n");
    let listed = lines(&sdk.run(&machine, &["list", "--counters"]));
    for line in [
        "On devices 0,2: from rocprofiler-sdk",
        "On device 1: from rocprofiler-sdk",
        "tcc 8 4 -",
        "TCC_HIT tcc sum [xcc, 8] [block_instance, 16] Counts things, as <b>AMD</b> has it.",
        "SQ_BUSY_CYCLES sq max [shader_engine, 6] [shader_array, 2] [wgp, 4] Counts things, as <b>AMD</b> has it.",
    ] {
        assert!(listed.iter().any(|listed| listed == line), "no {line:?} in {listed:#?}");
    }
    assert!(listed.iter().any(|line| line.starts_with("OccupancyPercent derived -") && line.contains("= 400*reduce(")));
    let blocks = lines(&sdk.run(&machine, &["list", "--blocks", "--devices", "1"]));
    assert_eq!(blocks[2..], ["BLOCK COUNTERS SLOTS PRIVILEGED", "gl2c 7 4 -", "grbm 2 2 -", "sq 3 8 -"]);
    assert_eq!([sdk.calls("start").len(), sdk.calls("queue").len()], [0, 0]);
}

#[test]
fn json_has_each_blocks_ids_and_a_selection_narrows_the_counters() {
    let machine = Machine::mi300x(1, (1, 9), 2);
    let sdk = Sdk::new(&machine);
    let gpu = |arguments: &[&str]| {
        let listed: Value =
            serde_json::from_str(sdk.run(&machine, &[&["list", "--json"], arguments].concat()).succeeded()).unwrap();
        listed["devices"][0].clone()
    };
    let listed = gpu(&["--blocks"]);
    assert_eq!(
        [&listed["source"], &listed["partitions"], &listed["counters"]],
        [&json!("rocprofiler-sdk"), &json!(2), &Value::Null]
    );
    assert_eq!(
        listed["blocks"][0],
        json!({"name": "grbm", "counter_count": 2, "counter_ids": [1024, 1025], "slots": 2, "privileged": null,
            "counter_names": ["GRBM_COUNT", "GRBM_GUI_ACTIVE"]})
    );
    let counters = &gpu(&["--counters", "tcc_hit"])["counters"];
    assert_eq!(
        (counters.as_array().unwrap().len(), &counters[0]["dimensions"]),
        (1, &json!([["xcc", 4], ["block_instance", 16]]))
    );
    assert_eq!(gpu(&["--counters", "default"])["counters"].as_array().unwrap().len(), 18);
    sdk.run(&machine, &["list", "--counters", "TCC_HITS"]).expect_refusal_last(&["nearest: TCC_HIT"]);
}

#[test]
fn it_says_why_there_is_nothing_to_list() {
    let machine = Machine::mi300x(1, (1, 9), 1);
    let without = machine.run(&["list", "--blocks", "--counters.library", "/nowhere"]);
    without.expect_refusal_last(&["librocprofiler-sdk in /nowhere", "libhsakmt in /nowhere"]);
    let sdk = Sdk::new(&machine);
    sdk.switch("hang:list")
        .run(&machine, &["list", "--counters", "--counters.timeout", "1s"])
        .expect_refusal_last(&["in time"]);
    assert!(
        lines(&sdk.switch("no_render_node").run(&machine, &["list", "--blocks"]))[0].contains("does not see this GPU")
    );
    assert!(lines(&Machine::with([]).run(&["list", "--counters"]))[0].starts_with("No GPU counters"));
}

#[test]
fn the_demo_has_counters_to_list() {
    let listed = lines(&Run::of(&mut exporter(&["list", "--demo", "--counters"])));
    assert_eq!(listed[0], "On devices 0,1,2,3,4,5,6,7: from rocprofiler-sdk");
    assert!(
        listed.iter().any(|line| line.starts_with("SQ_WAVES sq sum [xcc, 8] [shader_engine, 4] [block_instance, 1]"))
    );
}
