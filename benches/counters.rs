//! The exporter's CPU time for one scrape with hardware counters, beside that for one without.

#[path = "../tests/support/mod.rs"]
mod support;

use support::{Machine, Node, Preset, Sdk};

fn main() {
    let machine = Machine::of(Node::preset(Preset::Mi300x));
    let sdk = Sdk::new(&machine);
    println!("{:<44} {:>14} {:>10} {:>10}", "counters", "counter series", "all series", "scrape");
    for (counters, dimensions) in [("off", "all"), ("default", "xcc"), ("default,SQ_WAVES,SQ_BUSY_CYCLES", "all")] {
        let arguments = ["--metrics", "all", "--counters", counters, "--counters.dimensions", dimensions];
        let server = sdk
            .serve(&machine, &[&arguments[..], &["--counters.interval", "1h", support::USUAL_SLOW_INTERVAL]].concat());
        let scrape = if counters == "off" { server.scrape() } else { server.await_reason("ok") };
        let (events, all) = (scrape.count("amd_gpu_pmc_events_total"), scrape.0.len());
        let cost = server.cpu_milliseconds_of(|| drop(server.scrape()));
        println!("{:<44} {events:>14} {all:>10} {cost:>7.1} ms", format!("{counters} ({dimensions})"));
    }
}
