//! The docs agree with the program.

use std::{collections::BTreeSet, fs};

use crate::support::{Machine, Receiver, Run, Server, eventually, exporter};

const METRICS: &str = include_str!("../../docs/metrics.md");
const COUNTERS: &str = include_str!("../../docs/counters.md");
const DME: &str = include_str!("../../docs/dme.md");
const HEALTH: &str = include_str!("../../docs/health.md");
const WORKLOADS: &str = include_str!("../../docs/workloads.md");
const OTLP: &str = include_str!("../../docs/otlp.md");
const CONFIGURATION: &str = include_str!("../../docs/configuration.md");

#[test]
fn the_reference_is_current() {
    let generated = Run::of(&mut exporter(&["reference"]));
    assert!(
        generated.succeeded() == METRICS,
        "docs/metrics.md is stale: run `cargo run -- reference > docs/metrics.md`"
    );
}

#[test]
fn every_documented_metric_is_served_by_some_demo() {
    let receiver = Receiver::start();
    let scrapes = ["--demo=mi300x-cpx", "--demo=radeon"]
        .map(|demo| {
            Server::start(&mut exporter(&[
                demo,
                "--otlp.endpoint",
                &receiver.url,
                "--counters",
                "default,GPU_UTIL",
                "--workload.occupancy",
            ]))
        })
        .map(|server| {
            eventually("a cycle", || Some(server.scrape()).filter(|scrape| scrape.reasons(0) != ["starting"]))
        });
    let served: BTreeSet<_> = scrapes.iter().flat_map(|scrape| scrape.names()).collect();
    assert_eq!(
        METRICS.lines().filter_map(|line| line.strip_prefix("| `")?.split('`').next()).collect::<BTreeSet<_>>(),
        served
    );
}

#[test]
fn every_flag_is_documented_and_the_example_file_is_accepted() {
    let help = Run::of(&mut exporter(&["--help"]));
    let flags: Vec<_> =
        help.succeeded().lines().filter_map(|line| line.trim().strip_prefix("--")?.split([' ', '[']).next()).collect();
    assert!(flags.len() > 10);
    flags.iter().for_each(|flag| {
        assert!(
            [CONFIGURATION, COUNTERS, DME, HEALTH, OTLP, WORKLOADS].concat().contains(&format!("| `--{flag}`")),
            "{flag}"
        )
    });

    let machine = Machine::mi300x(1, (1, 9), 1);
    let path = machine.root().join("example.toml");
    fs::write(&path, CONFIGURATION.split_once("```toml\n").unwrap().1.split_once("```").unwrap().0).unwrap();
    let scrape = machine.run(&["once", "--config.file", path.to_str().unwrap()]).scrape();
    assert_eq!([scrape.count("amd_gpu_power_watts"), scrape.count("amd_cpu_info")], [1, 0]);
}
