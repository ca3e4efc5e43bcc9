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
    assert_eq!([server.times_logged("level=warn"), server.times_logged("simulated")], [1, 1]);
    assert!(server.get("/", &[]).text().contains("simulated"));

    for device in 0..8 {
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
fn the_other_demo_nodes() {
    let demo = |node: &str| Run::of(exporter(&["once"]).env("AMD_EXPORTER_DEMO", node)).scrape();
    assert_eq!(demo("mi300x-cpx").count("amd_gpu_partition_info"), 64);
    assert_eq!(demo("Radeon").count("amd_gpu_fan_rpm"), 1);
    assert_eq!(demo("apu").labels("amd_gpu_info", "gfx_target"), ["gfx1150"]);
}
