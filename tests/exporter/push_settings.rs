//! How pushing is switched on and set up.

use std::{fs, process::Stdio};

use rustix::process::{Pid, Signal, kill_process};

use crate::support::{Machine, PROTOCOLS, Pki, Receiver, Run, Server};

#[test]
fn the_endpoint_comes_from_a_flag_a_variable_or_the_file_in_that_order() {
    let (machine, receiver) = (Machine::with([]), Receiver::start());
    let file = machine.root().join("exporter.toml");
    fs::write(&file, format!("[otlp]\nendpoint = \"{}/file\"\nheaders = [\"a=1\"]\n", receiver.url)).unwrap();
    let mut command = machine.command(&["--config.file", file.to_str().unwrap()]);
    for (variable, path, expected) in [
        ("OTEL_EXPORTER_OTLP_ENDPOINT", None, "/file/v1/metrics"),
        ("OTEL_EXPORTER_OTLP_ENDPOINT", Some("/all/"), "/all/v1/metrics"),
        ("OTEL_EXPORTER_OTLP_METRICS_ENDPOINT", Some("/exact"), "/exact"),
        ("AMD_EXPORTER_OTLP_ENDPOINT", Some("/own/v1/metrics"), "/own/v1/metrics"),
    ] {
        drop(Server::start(command.env(variable, path.map_or(String::new(), |path| receiver.url.clone() + path))));
        let push = receiver.take_all().remove(0);
        assert_eq!((push.path.as_str(), push.headers["a"].as_bytes()), (expected, &b"1"[..]));
    }
    drop(Server::start(command.args(["--otlp.endpoint", &receiver.url])));
    assert_eq!(receiver.next().path, "/v1/metrics");
}

#[test]
fn the_standard_variables_set_protocol_headers_compression_and_interval() {
    for (protocol, encoding) in PROTOCOLS.into_iter().zip(["content-encoding", "grpc-encoding"]) {
        let (machine, receiver) = (Machine::with([]), Receiver::start());
        let endpoint = if protocol == "grpc" { receiver.url.trim_start_matches("http://") } else { &receiver.url };
        let _server = Server::start(machine.command(&[]).envs([
            ("OTEL_EXPORTER_OTLP_ENDPOINT", endpoint),
            ("OTEL_EXPORTER_OTLP_INSECURE", "TRUE"),
            ("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json"),
            ("OTEL_EXPORTER_OTLP_METRICS_PROTOCOL", protocol),
            ("OTEL_EXPORTER_OTLP_HEADERS", "Authorization=Basic%20YQ==, x-tenant=7"),
            ("OTEL_EXPORTER_OTLP_METRICS_HEADERS", ""),
            ("OTEL_EXPORTER_OTLP_COMPRESSION", "GZIP"),
            ("OTEL_EXPORTER_OTLP_TIMEOUT", "0"),
            ("OTEL_METRIC_EXPORT_INTERVAL", "100"),
        ]));
        let push = receiver.fresh();
        assert_eq!(push.path == "grpc", protocol == "grpc");
        assert_eq!(
            ["authorization", "x-tenant", encoding].map(|name| &push.headers[name]),
            ["Basic YQ==", "7", "gzip"]
        );
    }
}

#[test]
fn flags_win_over_the_standard_variables_that_the_crate_would_read_itself() {
    for protocol in PROTOCOLS {
        let (machine, receiver) = (Machine::with([]), Receiver::start());
        let flags = ["--otlp.protocol", protocol, "--otlp.headers", "a=flag", "--otlp.compression", "none"];
        let variables =
            [("OTEL_EXPORTER_OTLP_HEADERS", "a=variable,b=other"), ("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip")];
        let _server = Server::start(machine.pushing(&receiver.url, &flags).envs(variables));
        let headers = receiver.next().headers;
        assert_eq!(headers.get_all("a").iter().collect::<Vec<_>>(), ["flag"]);
        assert_eq!(["b", "content-encoding", "grpc-encoding"].map(|name| headers.get(name)), [None; 3]);
    }
}

#[test]
fn while_it_is_off_it_has_no_thread_and_no_metric_and_ignores_the_standard_variables() {
    let (machine, receiver) = (Machine::with([]), Receiver::start());
    let has_thread = |server: &Server| server.thread_names().iter().any(|name| name.starts_with("otlp"));
    for switch in [("OTEL_SDK_DISABLED", "True"), ("OTEL_METRICS_EXPORTER", "none"), ("AMD_EXPORTER_OTLP_ENDPOINT", "")]
    {
        let variables =
            [("OTEL_EXPORTER_OTLP_ENDPOINT", receiver.url.as_str()), ("OTEL_EXPORTER_OTLP_PROTOCOL", "x"), switch];
        let server = Server::start(machine.command(&[]).envs(variables));
        server.scrape().expect("amd_exporter_otlp_pushes_total absent");
        assert!(!has_thread(&server));
    }
    Run::of(machine.command(&["once"]).env("OTEL_EXPORTER_OTLP_ENDPOINT", &receiver.url)).succeeded();
    assert_eq!(receiver.take_all().len(), 0);
    assert!(has_thread(&Server::start(machine.pushing(&receiver.url, &[]).env("OTEL_SDK_DISABLED", "false"))));
}

#[test]
fn it_pushes_with_the_listener_off() {
    let (machine, receiver) = (Machine::with([]), Receiver::start());
    let mut command = machine.pushing(&receiver.url, &["--web.listen-address", "none"]);
    let child = command.stderr(Stdio::piped()).spawn().unwrap();
    let cpus = receiver.next().points().count("amd.cpu.info");
    kill_process(Pid::from_child(&child), Signal::TERM).unwrap();
    let done = child.wait_with_output().unwrap();
    assert!(cpus == 2 && done.status.success() && !String::from_utf8_lossy(&done.stderr).contains("listening"));
    machine.run(&["--web.listen-address", "none"]).expect_refusal(&["nothing to do", "--otlp.endpoint"]);
}

#[test]
fn a_malformed_setting_or_certificate_stops_start_up_and_names_the_cause() {
    let (machine, pki) = (Machine::with([]), Pki::new());
    fs::write(pki.file("cut.pem"), "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n").unwrap();
    for (variables, words) in [
        ("ENDPOINT=localhost:4318", &["OTEL_EXPORTER_OTLP_ENDPOINT", "no scheme"][..]),
        ("ENDPOINT=ftp://localhost", &["unknown scheme", "https://HOST:PORT"]),
        ("ENDPOINT=http://localhost:99999", &["bad port"]),
        ("ENDPOINT=http://:4318", &["no host"]),
        ("ENDPOINT=http://me:secret@localhost", &["user name"]),
        ("ENDPOINT=http://localhost/v1/metrics PROTOCOL=grpc", &["path"]),
        ("PROTOCOL=http/json", &["OTEL_EXPORTER_OTLP_PROTOCOL", "http/protobuf, grpc"]),
        ("CERTIFICATE=missing.pem", &["missing.pem", "No such file"]),
        ("CERTIFICATE=client.key", &["client.key", "no PEM certificate"]),
        ("CERTIFICATE=cut.pem", &["CA certificate", "cut.pem"]),
        ("CERTIFICATE=ca.pem CLIENT_CERTIFICATE=client.pem", &["--otlp.key-file"]),
        ("CERTIFICATE=ca.pem CLIENT_CERTIFICATE=client.pem CLIENT_KEY=ca.pem", &["no unencrypted PEM key"]),
        ("CERTIFICATE=ca.pem CLIENT_CERTIFICATE=client.pem CLIENT_KEY=server.key", &["make no pair"]),
    ] {
        let mut command = machine.command(&["--web.listen-address", "none"]);
        command.current_dir(pki.file("")).env("OTEL_EXPORTER_OTLP_ENDPOINT", "https://127.0.0.1:1");
        for (name, value) in variables.split(' ').filter_map(|pair| pair.split_once('=')) {
            command.env(format!("OTEL_EXPORTER_OTLP_{name}"), value);
        }
        let run = Run::of(&mut command);
        run.expect_refusal(words);
        assert!(!run.log.contains("secret"), "{}", run.log);
    }
    machine.run(&["once", "--otlp.protocol", "udp"]).expect_refusal(&["--otlp.protocol", "\"udp\""]);
}

#[test]
fn other_malformed_standard_variables_are_passed_over_with_a_warning() {
    let (machine, receiver) = (Machine::with([]), Receiver::start());
    let malformed = [
        ("OTEL_EXPORTER_OTLP_METRICS_COMPRESSION", "zip"),
        ("OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE", "bogus"),
        ("OTEL_EXPORTER_OTLP_METRICS_TIMEOUT", "-1"),
        ("OTEL_METRIC_EXPORT_INTERVAL", "soon"),
        ("OTEL_EXPORTER_OTLP_HEADERS", "a=1,secret"),
        ("OTEL_EXPORTER_OTLP_METRICS_HEADERS", "a=secret%0A"),
        ("OTEL_RESOURCE_ATTRIBUTES", "a=b,c"),
    ];
    let weaker = [("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip"), ("OTEL_EXPORTER_OTLP_TIMEOUT", "2147483647")];
    let server = Server::start(machine.command(&["--otlp.endpoint", &receiver.url]).envs(malformed).envs(weaker));
    assert_eq!(receiver.next().headers["content-encoding"], "gzip");
    assert_eq!(malformed.map(|(name, _)| server.times_logged(&format!("ignoring {name}:"))), [1; 7]);
    assert_eq!([server.times_logged("level=warn"), server.times_logged("secret")], [7, 0]);
    machine.run(&["once", "--otlp.compression", "zip"]).expect_refusal(&["none, gzip"]);
}
