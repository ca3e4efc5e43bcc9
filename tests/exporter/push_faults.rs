//! Collectors that are down, slow, throttling or rejecting.

use std::net::TcpListener;

use rustix::process::Signal;

use crate::support::{Behaviour, Machine, Model, PROTOCOLS, Pki, Receiver, Server, assert_close, eventually};

const FAILURES: &str = "amd_exporter_otlp_push_failures_total";

fn await_failures(server: &Server, more: f64) {
    let target = server.scrape().value(FAILURES) + more;
    eventually("pushes fail", || (server.scrape().value(FAILURES) >= target).then_some(()));
}

#[test]
fn each_fault_is_logged_once_with_its_cause_and_no_increase_is_lost() {
    for protocol in PROTOCOLS {
        for (fault, cause) in [
            (None, "Connection refused"),
            (Some(Behaviour::Hang), "no answer within 1s"),
            (Some(Behaviour::Throttle), "slow down"),
            (Some(Behaviour::Refuse), "bad token <hidden>"),
            (Some(Behaviour::SignIn), "Please sign in"),
            (Some(Behaviour::RejectPart), "rejected 7 points: too old"),
        ] {
            let (machine, receiver) = (Machine::one(Model::Mi300x), Receiver::start());
            let url = receiver.url.clone();
            let mut command = machine.pushing(&url, &["--otlp.protocol", protocol, "--log.level", "debug"]);
            command
                .env("OTEL_EXPORTER_OTLP_HEADERS", "authorization=Bearer hunter22\\/x")
                .env("OTEL_EXPORTER_OTLP_TIMEOUT", "1000");
            let server = Server::start(&mut command);
            let before = receiver.next().points().value("amd.gpu.energy");

            fault.inspect(|&fault| receiver.behave(fault));
            let receiver = fault.and(Some(receiver));
            await_failures(&server, 1.0);
            machine.node.advance(machine.root(), 67.0).unwrap();
            await_failures(&server, 2.0);
            assert_eq!(server.times_logged(cause), 1, "{protocol}: {}", server.log());

            let receiver = receiver.unwrap_or_else(|| Receiver::on(url.trim_start_matches("http://")));
            receiver.behave(Behaviour::Accept);
            let after = receiver.fresh().points();
            assert_close(after.value("amd.gpu.energy") - before, 644.0 * 67.0);
            assert!(after.value("amd.exporter.otlp_push_failures") >= 3.0);
            assert!(server.times_cleared("OTLP pushes") >= 1);
            let pages = ["/", "/metrics"].map(|path| server.get(path, &[]).text().to_owned());
            assert!(!(server.log() + &pages.concat()).contains("hunter22"));
        }
    }
}

#[test]
fn a_collector_that_never_answers_holds_up_neither_scrapes_nor_the_end() {
    for protocol in PROTOCOLS {
        let (machine, receiver) = (Machine::one(Model::Mi300x), Receiver::start());
        receiver.behave(Behaviour::Hang);
        let flags = ["--otlp.protocol", protocol, "--otlp.timeout", "1h", "--otlp.push-timeout", "1h"];
        let mut server = Server::start(&mut machine.pushing(&receiver.url, &flags));
        for watts in [300, 400] {
            machine.set(0, &[("curr_socket_power", watts)]);
            server.scrape().expect(&format!("amd_gpu_power_watts {watts} \n amd_exporter_otlp_pushes_total 0"));
        }
        assert!(server.stop(Signal::TERM).success());
    }
}

#[test]
fn failed_pushes_leave_no_connections_or_threads_behind() {
    let (machine, receiver, pki) = (Machine::with([]), Receiver::start(), Pki::new());
    receiver.behave(Behaviour::Hang);
    // The kernel accepts for it, and no TLS handshake ever ends.
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    for url in [receiver.url.clone(), format!("https://{}", silent.local_addr().unwrap())] {
        for protocol in PROTOCOLS {
            let mut command = machine.pushing(&url, &["--otlp.protocol", protocol, "--otlp.timeout", "50ms"]);
            let server = Server::start(command.env("SSL_CERT_FILE", pki.file("ca.pem")));
            await_failures(&server, 2.0);
            let (descriptors, threads) = (server.count("fd"), server.count("task"));
            await_failures(&server, 20.0);
            assert!(server.count("fd") <= descriptors + 4 && server.count("task") == threads, "{protocol} {url}");
        }
    }
}

#[test]
fn sigterm_makes_a_last_push_from_a_fresh_poll() {
    for protocol in PROTOCOLS {
        let (machine, receiver) = (Machine::one(Model::Mi300x), Receiver::start());
        let mut server =
            Server::start(&mut machine.pushing(&receiver.url, &["--otlp.protocol", protocol, "--otlp.interval", "1h"]));
        receiver.next();
        machine.set(0, &[("curr_socket_power", 123)]);
        std::thread::sleep(std::time::Duration::from_millis(60));
        assert!(server.stop(Signal::TERM).success());
        assert_eq!(
            receiver.take_all().iter().map(|push| push.points().value("amd.gpu.power")).collect::<Vec<_>>(),
            [123.0]
        );
    }
}

#[test]
fn a_push_and_a_scrape_share_a_read_that_is_under_way() {
    let (machine, receiver) = (Machine::mi300x(2, (1, 9), 1), Receiver::start());
    let (path, table) = (machine.file(0, "gpu_metrics"), std::fs::read(machine.file(0, "gpu_metrics")).unwrap());
    let (_never_released, watch) = (machine.hang(0, "gpu_metrics"), machine.watch(1, &["ras"]));
    let flags = ["--otlp.interval", "1h", "--collect.timeout", "10m"];
    let server = Server::start_without_waiting(&mut machine.pushing(&receiver.url, &flags));
    eventually("the push's poll begins", || watch.touched().pop_first());
    std::thread::sleep(std::time::Duration::from_millis(200));
    watch.touched();
    std::thread::scope(|scope| {
        let scrape = scope.spawn(|| server.scrape());
        eventually("the scrape's poll begins", || watch.touched().pop_first());
        // The pipe answers only once.
        std::fs::write(path, table).unwrap();
        assert_eq!(scrape.join().unwrap().values("amd_gpu_up"), [1.0; 2]);
    });
    assert_eq!(receiver.next().points().values("amd.gpu.up"), [1.0; 2]);
}

#[test]
fn a_key_in_the_endpoints_query_stays_out_of_the_log_even_if_it_is_echoed_decoded() {
    let (machine, receiver) = (Machine::with([]), Receiver::start());
    receiver.behave(Behaviour::Refuse);
    let url = format!("{}?tenant=7&api-key=k3y%2F0urs", receiver.url);
    let server = Server::start(&mut machine.pushing(&url, &["--log.level", "debug"]));
    await_failures(&server, 1.0);
    drop(receiver);
    await_failures(&server, 2.0);
    let log = server.log();
    assert!(log.contains("401 Unauthorized: bad token <hidden>") && !log.contains("k3y"), "{log}");
}

#[test]
fn a_failed_delta_is_added_to_the_next_even_if_its_series_has_gone() {
    for protocol in PROTOCOLS {
        let (machine, receiver) = (Machine::one(Model::Mi300x), Receiver::start());
        let flags = ["--otlp.protocol", protocol, "--otlp.temporality", "delta"];
        let server = Server::start(&mut machine.pushing(&receiver.url, &flags));
        receiver.next();
        receiver.behave(Behaviour::Refuse);
        for count in [3, 10] {
            machine.put(0, "ras/umc_err_count", format!("ue: 0\nce: {count}\n"));
            await_failures(&server, 2.0);
        }
        machine.remove(0, &["ras/umc_err_count"]);
        await_failures(&server, 2.0);
        receiver.take_all();
        receiver.behave(Behaviour::Accept);
        let errors = r#"amd.gpu.ecc_errors{block="umc",severity="correctable"}"#;
        assert_eq!([0; 2].map(|_| receiver.next().points().values(errors)), [vec![10.0], vec![]]);
    }
}
