//! The routes, formats and lifetime of the server.

use std::{
    fs,
    io::{Read, Write},
    net::TcpStream,
    thread,
};

use flate2::read::GzDecoder;
use rustix::process::Signal;

use crate::support::{Machine, Model, Scrape, Server, eventually};

#[test]
fn both_formats_and_gzip_hold_the_same_samples() {
    let machine = Machine::one(Model::Mi300x);
    let server = machine.serve(&[]);
    let text = server.get("/metrics", &[]);
    assert_eq!(text.headers["content-type"], "text/plain; version=0.0.4; charset=utf-8");
    assert!(text.text().contains("# TYPE amd_gpu_energy_joules_total counter\n") && !text.text().contains("# EOF"));

    let open = server.get("/metrics", &[("accept", "application/openmetrics-text;version=1.0.0")]);
    assert_eq!(open.headers["content-type"], "application/openmetrics-text; version=1.0.0; charset=utf-8");
    assert!(open.text().contains("# UNIT amd_gpu_energy_joules joules\n") && open.text().ends_with("# EOF\n"));

    let (packed, mut unpacked) = (server.get("/metrics", &[("accept-encoding", "gzip")]), String::new());
    assert_eq!(packed.headers["content-encoding"], "gzip");
    GzDecoder::new(packed.body.as_slice()).read_to_string(&mut unpacked).unwrap();

    let refused = server.get("/metrics", &[("accept-encoding", "gzip;q=0")]);
    for page in [open.text(), &unpacked, refused.text()] {
        assert_eq!(Scrape::parse(page).gpu_differences(&Scrape::parse(text.text())), [""; 0]);
    }
}

#[test]
fn the_other_routes() {
    let machine = Machine::one(Model::Radeon);
    let server = machine.serve(&[]);
    assert_eq!(
        ["/-/healthy", "/-/ready", "/", "/metric"].map(|path| server.get(path, &[]).status),
        [200, 200, 200, 404]
    );
}

#[test]
fn each_scrape_polls_afresh_and_nothing_is_read_between_them() {
    let machine = Machine::one(Model::Mi300x);
    let server = machine.serve(&[]);
    for watts in [300, 400] {
        machine.set(0, &[("curr_socket_power", watts)]);
        assert_eq!(server.scrape().value("amd_gpu_power_watts"), watts as f64);
    }
    let watch = machine.watch(0, &["", "power"]);
    server.get("/-/healthy", &[]);
    server.get("/-/ready", &[]);
    assert!(watch.touched().is_empty());
}

#[test]
fn a_client_that_gives_up_on_a_slow_gpu_does_not_make_it_look_down_to_the_next() {
    let machine = Machine::mi300x(2, (1, 9), 1);
    let (path, table) = (machine.file(0, "gpu_metrics"), fs::read(machine.file(0, "gpu_metrics")).unwrap());
    let _never_released = machine.hang(0, "gpu_metrics");
    let server = Server::start_without_waiting(&mut machine.command(&["--collect.timeout", "10m"]));
    assert_eq!([server.get("/-/healthy", &[]).status, server.get("/-/ready", &[]).status], [200, 503]);
    for watts in [300, 400] {
        machine.set(1, &[("curr_socket_power", watts)]);
        let hasty = server.scrape_with("/metrics", &[("x-prometheus-scrape-timeout-seconds", "1")]);
        assert_eq!(
            [hasty.values("amd_gpu_up"), hasty.values("amd_gpu_power_watts")],
            [vec![0.0, 1.0], vec![watts as f64]]
        );
    }

    // The pipe answers once, so the patient client must share the read that is under way.
    let watch = machine.watch(1, &[""]);
    thread::scope(|scope| {
        let patient = scope.spawn(|| server.scrape());
        eventually("its poll begins", || watch.touched().contains("gpu_metrics").then_some(()));
        fs::write(path, table).unwrap();
        assert_eq!(patient.join().unwrap().values("amd_gpu_up"), [1.0, 1.0]);
    });
    assert_eq!(server.times_logged("level=warn"), 0);
}

#[test]
fn a_signal_ends_it_cleanly_even_with_a_hung_gpu_and_a_silent_client() {
    for signal in [Signal::TERM, Signal::INT] {
        let machine = Machine::one(Model::Mi300x);
        let _hung = machine.hang(0, "gpu_metrics");
        let mut server = machine.serve(&["--collect.timeout", "100ms"]);
        let mut silent = TcpStream::connect(&server.address).unwrap();
        silent.write_all(b"GET /metr").unwrap();
        assert_eq!(server.stop(signal).code(), Some(0));
    }
}

#[test]
fn logs_are_logfmt_or_json_and_have_a_level() {
    let machine = Machine::one(Model::Apu);
    assert!(machine.run(&["once"]).log.contains(r#"level=info message="found GPUs" found=1"#));
    assert_eq!(machine.run(&["once", "--log.level", "WARN"]).log, "");
    let line: serde_json::Value = serde_json::from_str(&machine.run(&["once", "--log.format", "json"]).log).unwrap();
    assert_eq!((line["message"].as_str(), line["found"].as_u64()), (Some("found GPUs"), Some(1)));
}

#[test]
fn a_whole_scrape_shares_the_slow_read_that_a_narrow_one_began() {
    let machine = Machine::one(Model::Mi300x);
    let server = machine.serve(&["--collect.timeout", "20s"]);
    let (path, table) = (machine.file(0, "gpu_metrics"), fs::read(machine.file(0, "gpu_metrics")).unwrap());
    let (_never_released, watch) = (machine.hang(0, "gpu_metrics"), machine.watch(0, &["power"]));
    thread::scope(|scope| {
        scope.spawn(|| server.scrape_with("/metrics?collect[]=temp", &[]));
        eventually("the poll begins", || watch.touched().pop_first());
        let whole = scope.spawn(|| server.scrape());
        thread::sleep(std::time::Duration::from_millis(500));
        // The pipe answers once, so a second read would hang.
        fs::write(path, table).unwrap();
        let whole = whole.join().unwrap();
        whole.expect("amd_gpu_up 1 \n amd_gpu_power_cap_watts 750 \n amd_gpu_healthy 1");
        assert_eq!(whole.count("amd_gpu_memory_used_bytes"), 2);
    });
}

#[test]
fn an_impatient_scrape_does_not_cut_short_one_that_shares_its_poll() {
    let machine = Machine::one(Model::Mi300x);
    let server = machine.serve(&["--collect.timeout", "10m"]);
    let (release, watch) = (machine.hang(0, "gpu_metrics"), machine.watch(0, &["power"]));
    thread::scope(|scope| {
        let impatient =
            scope.spawn(|| server.scrape_with("/metrics", &[("x-prometheus-scrape-timeout-seconds", "2.5")]));
        eventually("the poll begins", || watch.touched().pop_first());
        let patient = scope.spawn(|| server.scrape());
        assert_eq!(impatient.join().unwrap().value("amd_gpu_up"), 0.0);
        release();
        assert_eq!(patient.join().unwrap().value("amd_gpu_up"), 1.0);
    });
}

#[test]
fn the_table_of_descriptors_is_grown_before_a_poll_would_stall_on_it() {
    let machine = Machine::one(Model::Apu);
    let server = machine.serve(&[]);
    assert!(server.count("fd") < 256 && server.descriptor_slots() >= 1024);
}
