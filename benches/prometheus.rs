//! What a Prometheus on the PATH spends on fleets of simulated 8 x MI300X nodes. One exporter stands for them all.

#[path = "../tests/support/mod.rs"]
mod support;

use std::{fs, process::Command, thread::sleep, time::Duration};

use serde_json::json;
use support::{
    Machine, Node, Preset, Scrape, get,
    service::{Service, free_address},
};

const INTERVAL: Duration = Duration::from_secs(30);
const SCRAPES_TO_SETTLE: u32 = 3;
const SCRAPES_MEASURED: u32 = 4;

fn main() {
    let machine = Machine::of(Node::demo(Preset::Mi300x));
    machine.node.write_tenants(machine.root()).unwrap();
    let server = machine.serve(&[]);
    let fleets = [1, 100, 1000].map(|nodes| {
        let target = |node| json!({"targets": [server.address], "labels": {"instance": format!("node{node}")}});
        let job = json!({"job_name": "amd", "static_configs": Vec::from_iter((0..nodes).map(target))});
        let config = json!({"global": {"scrape_interval": format!("{INTERVAL:?}")}, "scrape_configs": [job]});
        let (address, folder) = (free_address(), machine.root().join(nodes.to_string()));
        fs::create_dir(&folder).and_then(|()| fs::write(folder.join("prometheus.yml"), config.to_string())).unwrap();
        let mut command = Command::new("prometheus");
        command.args([
            "--config.file=prometheus.yml",
            "--storage.tsdb.path=data",
            &format!("--web.listen-address={address}"),
        ]);
        (nodes, Service::start(command.current_dir(folder), &address), address)
    });
    let measure = || {
        fleets
            .each_ref()
            .map(|(.., address)| Scrape::parse(get(&format!("http://{address}/metrics"), &[]).unwrap().text()))
    };
    sleep(INTERVAL * SCRAPES_TO_SETTLE);
    let before = measure();
    sleep(INTERVAL * SCRAPES_MEASURED);

    println!("{:>5} {:>9} {:>10} {:>7} {:>10}", "nodes", "series", "samples/s", "cores", "memory");
    for (((nodes, ..), before), after) in fleets.iter().zip(before).zip(measure()) {
        let rate = |name| (after.value(name) - before.value(name)) / (INTERVAL * SCRAPES_MEASURED).as_secs_f64();
        let (samples, cores) =
            (rate(r#"prometheus_tsdb_head_samples_appended_total{type="float"}"#), rate("process_cpu_seconds_total"));
        let (series, bytes) =
            (after.value("prometheus_tsdb_head_series"), after.value("process_resident_memory_bytes"));
        println!("{nodes:>5} {series:>9} {samples:>10.0} {cores:>7.3} {:>7.0} MB", bytes / 1e6);
    }
}
