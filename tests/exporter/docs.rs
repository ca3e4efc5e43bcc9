//! The docs agree with the program.

use std::{collections::BTreeSet, env, fs, path::Path};

use crate::support::{Machine, Receiver, Run, Server, eventually, exporter, manual};

const METRICS: &str = include_str!("../../docs/metrics.md");
const CONFIGURATION: &str = include_str!("../../docs/configuration.md");

/// `UPDATE=1 cargo test generated` writes them anew.
#[test]
fn generated_files_are_current() {
    let output = |command| Run::of(&mut exporter(&[command])).succeeded().to_owned();
    let path = |name| Path::new(env!("CARGO_MANIFEST_DIR")).join(name);
    // Only the property `config` of the chart's schema is generated.
    let (start, end) = ("\n    \"config\": ", "\n    }");
    let schema = fs::read_to_string(path("helm/values.schema.json")).unwrap();
    let (before, rest) = schema.split_once(start).unwrap();
    let config = output("chart-schema").trim_end().replace('\n', "\n    ");
    for (name, generated) in [
        ("docs/metrics.md", output("reference")),
        ("docs/dme-names.md", output("dme-reference")),
        ("packaging/deb/config.toml", output("sample-config")),
        ("helm/values.schema.json", [before, start, &config, rest.split_once(end).unwrap().1].concat()),
    ] {
        if env::var_os("UPDATE").is_some() {
            fs::write(path(name), &generated).unwrap();
        }
        assert!(
            fs::read_to_string(path(name)).unwrap() == generated,
            "{name} is stale: run `UPDATE=1 cargo test generated`"
        );
    }
}

#[test]
fn every_documented_metric_is_served_by_some_machine() {
    let receiver = Receiver::start();
    let scrapes = ["--demo=mi300x-cpx", "--demo=radeon", "--demo=apu"]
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
    let machine = Machine::mi300x(2, (1, 9), 1);
    machine.unbind(0, Some("vfio-pci"));
    machine.set(1, &[("pcie_link_width", 8)]);
    for (file, text) in
        [("board/node_power", "3492"), ("board/cur_node_power_limit", "8000"), ("ualink/accel_state", "active")]
    {
        fs::create_dir_all(machine.file(1, file).parent().unwrap()).unwrap();
        machine.put(1, file, text);
    }
    machine.allocate(0, 7);
    let server = machine.serve(&[]);
    server.scrape();
    fs::remove_file(machine.root().join("run/exporter/0")).unwrap();
    let passed_through = server.scrape();
    let served: BTreeSet<_> = scrapes.iter().chain([&passed_through]).flat_map(|scrape| scrape.names()).collect();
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
    let pages: String = manual::pages().iter().map(|page| manual::text_of(page)).collect();
    flags.iter().for_each(|flag| assert!(pages.contains(&format!("| `--{flag}`")), "{flag}"));

    let machine = Machine::mi300x(1, (1, 9), 1);
    let path = machine.root().join("example.toml");
    fs::write(&path, CONFIGURATION.split_once("```toml\n").unwrap().1.split_once("```").unwrap().0).unwrap();
    let scrape = machine.run(&["once", "--config.file", path.to_str().unwrap()]).scrape();
    assert_eq!([scrape.count("amd_gpu_power_watts"), scrape.count("amd_cpu_info")], [1, 0]);
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let anchor = |heading: &str| {
        let kept = heading.trim().chars().filter(|each| each.is_alphanumeric() || "-_ ".contains(*each));
        String::from_iter(kept).to_lowercase().replace(' ', "-")
    };
    let mut broken = Vec::new();
    for page in manual::pages().into_iter().chain(["CHANGELOG.md".into()]) {
        let (text, path) = (manual::text_of(&page), Path::new(manual::CHECKOUT).join(&page));
        for link in
            text.split("](").skip(1).filter_map(|rest| rest.split(')').next()).filter(|link| !link.contains("://"))
        {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            let has_heading = |text: String| {
                text.lines().any(|line| line.starts_with('#') && anchor(line.trim_start_matches('#')) == heading)
            };
            if !target.exists() || !heading.is_empty() && !fs::read_to_string(target).is_ok_and(has_heading) {
                broken.push(format!("{page}: {link}"));
            }
        }
    }
    assert_eq!(broken, [""; 0]);
}

#[test]
fn every_example_of_a_config_file_is_accepted() {
    let machine = Machine::mi300x(4, (1, 9), 1);
    let blocks = manual::pages().into_iter().flat_map(|page| manual::blocks(&page));
    for block in blocks.filter(|block| block.language == "toml") {
        machine.write("example.toml", &block.text);
        machine.run(&["list", "--config.file", machine.root().join("example.toml").to_str().unwrap()]).succeeded();
    }
}
