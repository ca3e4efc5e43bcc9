//! `--demo`.

use std::fs;

use rustix::process::Signal;

use crate::support::{Run, Server, exporter};

#[test]
fn the_demo_is_eight_marked_gpus_that_move_and_it_leaves_nothing_behind() {
    let temporary = tempfile::tempdir().unwrap();
    let mut server = Server::start(exporter(&["--demo"]).env("TMPDIR", temporary.path()));
    let (before, after) = (server.scrape(), server.scrape());
    assert_eq!(after.count(r#"amd_gpu_info{simulated="true",product_name="AMD Instinct MI300X OAM"}"#), 8);
    assert_eq!(after.count(r#"amd_gpu_backend_info{backend="sysfs"}"#), 8);
    after.expect(r#"amd_exporter_build_info{simulated="true"} 1"#);
    assert_eq!(["simulated", "unhealthy", "has a warning"].map(|text| server.times_logged(text)), [1, 3, 0]);
    after.expect(
        r#"amd_gpu_health_action{device="6",action="replace"} 1
        amd_gpu_events_total{device="6",kind="ecc_uncorrectable"} 1
        amd_gpu_events_total{device="6",kind="gpu_reset"} 1"#,
    );
    assert!(after.value(r#"amd_gpu_workload_events_total{device="5",job_id="4711",event="page_fault"}"#) >= 1.0);
    assert!(server.get("/", &[]).text().contains("Simulated GPUs"));

    for device in 0..7 {
        let rise = |name: &str, block: &str| {
            let selector = format!(r#"{name}{{device="{device}",block="{block}"}}"#);
            after.value(&selector) - before.value(&selector)
        };
        let joules_per_busy_second =
            rise("amd_gpu_energy_joules_total", "") / rise("amd_gpu_busy_seconds_total", "gfx");
        assert!((700.0..900.0).contains(&joules_per_busy_second), "{joules_per_busy_second}");
    }
    server.stop(Signal::TERM);
    assert_eq!(fs::read_dir(temporary.path()).unwrap().count(), 0);
}

#[test]
fn the_demo_has_pods_and_jobs_an_idle_allocation_and_one_sick_gpu() {
    let scrape = Run::of(&mut exporter(&["once", "--demo"])).scrape();
    assert_eq!(scrape.labels(r#"amd_gpu_workload_info{device="4"}"#, "pod"), ["embeddings-0", "reranker-0"]);
    assert_eq!(scrape.labels(r#"amd_gpu_workload_memory_bytes{job_id="4711"}"#, "device"), ["5", "6"]);
    assert_eq!(scrape.labels("amd_gpu_health_problem", "device"), ["6"]);
    scrape.expect(
        r#"amd_gpu_workload_info{device="7",job_id="4712"} 1
        amd_gpu_workload_memory_bytes{device="7"} absent
        amd_gpu_busy_ratio{device="7",block="gfx"} 0"#,
    );
}

#[test]
fn the_other_demo_nodes() {
    let demo = |node: &str| Run::of(exporter(&["once"]).env("AMD_EXPORTER_DEMO", node)).scrape();
    assert_eq!(demo("mi300x-cpx").count("amd_gpu_partition_info"), 64);
    assert_eq!(demo("Radeon").count("amd_gpu_fan_rpm"), 1);
    assert_eq!(demo("apu").labels("amd_gpu_info", "gfx_target"), ["gfx1150"]);
}
