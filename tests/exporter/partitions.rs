//! Split GPUs: every partition is listed, engines say whose they are, and whole-GPU values appear once.

use std::fs;

use crate::support::{Machine, Scrape};

const KFD: &str = "sys/class/kfd/kfd/topology";

/// Splitting a GPU adds `partition` labels and changes no engine's position or value.
#[track_caller]
fn assert_same_engines(split: &Scrape, whole: &Scrape) {
    for name in ["amd_gpu_engine_busy_ratio", "amd_gpu_engine_busy_seconds_total", "amd_gpu_clock_hertz"] {
        let without_partition = |scrape: &Scrape| {
            let series = scrape.select(name).into_iter().map(|(labels, value)| (labels.clone(), value.to_bits()));
            let mut series: Vec<_> = series.collect();
            series.iter_mut().for_each(|(labels, _)| _ = labels.remove("partition"));
            series.sort();
            series
        };
        assert_eq!(without_partition(split), without_partition(whole), "{name}");
    }
}

#[test]
fn every_mode_on_every_table() {
    for content in 5..=9 {
        let whole = Machine::mi300x(1, (1, content), 1).once();
        assert!(whole.0.keys().all(|(_, labels)| !labels.contains_key("partition")));
        for (count, mode) in [(2, "DPX"), (4, "QPX"), (8, "CPX")] {
            let scrape = Machine::mi300x(1, (1, content), count).once();
            assert_same_engines(&scrape, &whole);
            assert_eq!(scrape.labels("amd_gpu_info", "compute_partition"), [mode]);
            assert_eq!(scrape.count("amd_gpu_partition_info"), count);
            assert_eq!(scrape.count(r#"amd_gpu_power_watts{partition=""}"#), 1);
            assert_eq!(
                scrape.values("amd_gpu_partition_memory_size_bytes"),
                vec![206_141_652_992.0 / count as f64; count]
            );
            let owner = |selector| scrape.labels(selector, "partition").concat();
            assert_eq!(owner(r#"amd_gpu_clock_hertz{xcc="5"}"#), (5 * count / 8).to_string());
            let video_owner = if count == 8 { String::new() } else { (count - 1).to_string() };
            assert_eq!(owner(r#"amd_gpu_engine_busy_ratio{block="vcn",block_instance="3"}"#), video_owner);
            assert_eq!(owner(r#"amd_gpu_engine_busy_ratio{block="jpeg",block_instance="31"}"#), video_owner);
        }
    }
}

#[test]
fn a_node_that_is_one_partition_short_lists_the_other_63() {
    let machine = Machine::mi300x(8, (1, 8), 8);
    // KFD has one CPU node, and begins with the fifth GPU.
    fs::remove_dir_all(machine.root().join(KFD).join("nodes/32")).unwrap();
    let scrape = machine.once();
    assert_eq!(scrape.count("amd_gpu_partition_info"), 63);
    assert_eq!(scrape.count(r#"amd_gpu_partition_info{device="7"}"#), 7);
    assert_eq!([scrape.count("amd_gpu_info"), scrape.count("amd_gpu_energy_joules_total")], [8, 8]);
    scrape.expect(
        r#"amd_gpu_partition_info{device="2",partition="3",render_node="renderD147",uuid="5e0374a1-0000-1000-80ed-000000000a02"} 1
        amd_gpu_engine_busy_ratio{device="7",xcc="6",partition="5"} absent"#,
    );
}

#[test]
fn partition_tables_supply_what_the_gpus_table_lacks() {
    for (content, count) in [(8, 2), (8, 8), (9, 1), (9, 4), (9, 8)] {
        let machine = Machine::mi300x(1, (1, content), count);
        let watch = machine.watch(0, &["xcp"]);
        let complete = machine.once();
        assert!(watch.touched().is_empty(), "each read asks the firmware");
        machine.edit(0, |values| values.0.retain(|name, _| !name.starts_with("gfx_b") && !name.ends_with("_busy")));
        assert_eq!(machine.once().gpu_differences(&complete), [""; 0]);
    }
}

#[test]
fn without_kfd_partitions_are_found_by_their_render_nodes() {
    for (content, count) in [(5, 4), (5, 8), (9, 1), (9, 2), (9, 8)] {
        let machine = Machine::mi300x(2, (1, content), count);
        let with_kfd = machine.once();
        fs::remove_dir_all(machine.root().join(KFD).join("nodes")).unwrap();
        let without = machine.once();
        assert_eq!(without.select("amd_gpu_partition_info"), with_kfd.select("amd_gpu_partition_info"));
        assert_eq!(without.select("amd_gpu_engine_busy_ratio"), with_kfd.select("amd_gpu_engine_busy_ratio"));
    }
}

#[test]
fn a_repartition_is_followed_without_a_restart() {
    let (machine, split) = (Machine::mi300x(1, (1, 9), 1), Machine::mi300x(1, (1, 9), 4));
    let server = machine.serve(&[]);
    assert_eq!(server.scrape().count("amd_gpu_partition_info"), 0);

    fs::remove_dir_all(machine.root().join(KFD).join("nodes")).unwrap();
    fs::rename(split.root().join(KFD).join("nodes"), machine.root().join(KFD).join("nodes")).unwrap();
    fs::write(machine.root().join(KFD).join("generation_id"), "9\n").unwrap();
    machine.put(0, "current_compute_partition", "QPX\n");
    let scrape = server.scrape();
    assert_eq!(scrape.labels("amd_gpu_partition_info", "partition"), ["0", "1", "2", "3"]);
    assert_eq!(scrape.labels("amd_gpu_info", "compute_partition"), ["QPX"]);
}
