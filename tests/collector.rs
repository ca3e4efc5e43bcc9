//! A real OpenTelemetry Collector, with VictoriaMetrics behind it, both found on the PATH.

mod support;

use std::{collections::BTreeSet, fs, process::Command};

use support::{
    Load, Machine, Node, PROTOCOLS, Pki, Run, Server, eventually, exporter,
    service::{Service, free_address, query},
};
use tempfile::TempDir;

const MANUAL: &str = include_str!("../docs/otlp.md");

/// The block of YAML that follows a heading of the manual.
fn example(heading: &str) -> &'static str {
    let section = MANUAL.split_once(heading).unwrap().1;
    section.split_once("```yaml\n").unwrap().1.split_once("```").unwrap().0
}

struct Site {
    folder: TempDir,
    grpc: String,
    http: String,
    store: String,
    is_secure: bool,
    _store: Service,
}

impl Site {
    /// With the manual's configuration, moved to free ports.
    fn new(pki: Option<&Pki>) -> Self {
        let (folder, [grpc, http, store]) = (TempDir::new().unwrap(), [0; 3].map(|_| free_address()));
        let tls = pki.map_or(String::new(), |pki| {
            let [certificate, key, authority] = ["server.pem", "server.key", "ca.pem"].map(|name| pki.file(name));
            format!("\n        tls: {{cert_file: {certificate:?}, key_file: {key:?}, client_ca_file: {authority:?}}}")
        });
        let config = example("## A Collector")
            .replace("0.0.0.0:4317", &(grpc.clone() + &tls))
            .replace("0.0.0.0:4318", &(http.clone() + &tls))
            .replace("localhost:8428", &store)
            .replace("service:\n", "service:\n  telemetry: {metrics: {level: none}, logs: {output_paths: [log]}}\n");
        assert!(!config.contains("0.0.0.0"));
        fs::write(folder.path().join("collector.yaml"), config).unwrap();

        let flags = MANUAL.lines().find_map(|line| line.strip_prefix("victoria-metrics ")).unwrap().split(' ');
        let mut command = Command::new("victoria-metrics");
        command
            .args(flags)
            .args([&format!("-httpListenAddr={store}"), "-search.latencyOffset=0s"])
            .current_dir(folder.path());
        Self { _store: Service::start(&mut command, &store), folder, grpc, http, store, is_secure: pki.is_some() }
    }

    fn start_collector(&self) -> Service {
        let mut command = Command::new("otelcol");
        Service::start(command.arg("--config=file:collector.yaml").current_dir(self.folder.path()), &self.http)
    }

    /// `node` becomes the `instance` label.
    fn aim<'a>(&self, command: &'a mut Command, protocol: &str, node: &str) -> &'a mut Command {
        let address = if protocol == "grpc" { &self.grpc } else { &self.http };
        command.envs([
            ("OTEL_EXPORTER_OTLP_ENDPOINT", format!("{}://{address}", if self.is_secure { "https" } else { "http" })),
            ("OTEL_EXPORTER_OTLP_PROTOCOL", protocol.into()),
            ("OTEL_METRIC_EXPORT_INTERVAL", "1000".into()),
            ("NODE_NAME", node.into()),
        ])
    }

    fn await_value(&self, expression: &str, is_enough: impl Fn(f64) -> bool) -> f64 {
        eventually(expression, || {
            query(&self.store, expression).first().map(|&(_, value)| value).filter(|&value| is_enough(value))
        })
    }
}

fn await_failure(server: &Server, cause: &str) {
    eventually(cause, || (server.times_logged("OTLP pushes to") > 0).then_some(()));
    assert!(server.log().contains(cause), "{}", server.log());
}

#[test]
fn every_series_of_the_demos_is_stored_under_the_name_and_labels_of_the_scrape() {
    let site = Site::new(None);
    let _collector = site.start_collector();
    let cases = [("mi300x", "http/protobuf"), ("mi300x-cpx", "grpc"), ("radeon", "grpc")];
    let servers = cases.map(|(demo, protocol)| {
        Server::start(site.aim(
            &mut exporter(&[&format!("--demo={demo}"), "--otlp.compression", "gzip"]),
            protocol,
            demo,
        ))
    });
    for ((demo, _), server) in cases.into_iter().zip(servers) {
        let (scraped, selector) = (server.scrape(), format!(r#"{{service_instance_id="{demo}"}}"#));
        site.await_value(&format!("count({selector})"), |count| count >= scraped.0.len() as f64);
        let series = |(labels, _): (serde_json::Value, f64)| {
            let mut labels: std::collections::BTreeMap<String, String> = serde_json::from_value(labels).unwrap();
            labels.remove("service_instance_id");
            (labels.remove("__name__").unwrap(), labels)
        };
        let stored: BTreeSet<_> = query(&site.store, &selector).into_iter().map(series).collect();
        let scraped: BTreeSet<_> = scraped.0.into_keys().collect();
        assert_eq!(stored.symmetric_difference(&scraped).take(5).collect::<Vec<_>>(), Vec::<&_>::new());
    }
}

#[test]
fn both_protocols_outlast_a_restart_of_the_collector_plain_and_with_mutual_tls() {
    let pki = Pki::new();
    let certificates = [("CERTIFICATE", "ca.pem"), ("CLIENT_CERTIFICATE", "client.pem"), ("CLIENT_KEY", "client.key")];
    for pki in [None, Some(&pki)] {
        let site = Site::new(pki);
        let collector = site.start_collector();
        let servers = PROTOCOLS.map(|protocol| {
            let mut command = exporter(&["--demo=radeon"]);
            for (pki, (name, file)) in pki.into_iter().flat_map(|pki| certificates.map(|each| (pki, each))) {
                command.env(format!("OTEL_EXPORTER_OTLP_{name}"), pki.file(file));
            }
            Server::start(site.aim(&mut command, protocol, protocol))
        });
        let energy =
            PROTOCOLS.map(|protocol| format!(r#"amd_gpu_energy_joules_total{{service_instance_id="{protocol}"}}"#));
        energy.iter().for_each(|series| _ = site.await_value(series, |_| true));

        drop(collector);
        // The cause is a refused connection, or a broken one if a push was under way.
        servers.iter().for_each(|server| await_failure(server, " fail: "));
        let during = servers.each_ref().map(|server| server.scrape().value("amd_gpu_energy_joules_total"));
        let _collector = site.start_collector();
        for ((series, during), server) in energy.iter().zip(during).zip(&servers) {
            site.await_value(series, |joules| joules > during);
            assert_eq!(server.times_cleared("OTLP pushes"), 1);
        }
    }
}

#[test]
fn tls_trusts_the_systems_roots_and_says_what_is_wrong_with_a_certificate() {
    let (pki, stranger) = (Pki::new(), Pki::new());
    let site = Site::new(Some(&pki));
    let _collector = site.start_collector();
    for protocol in PROTOCOLS {
        // OpenSSL's variable stands in for the system's store.
        let start = |roots: &Pki, has_identity: bool| {
            let mut command = exporter(&["--metrics", "none", "--demo=apu"]);
            if has_identity {
                command
                    .arg("--otlp.cert-file")
                    .arg(pki.file("client.pem"))
                    .arg("--otlp.key-file")
                    .arg(pki.file("client.key"));
            }
            Server::start(site.aim(&mut command, protocol, protocol).env("SSL_CERT_FILE", roots.file("ca.pem")))
        };
        await_failure(&start(&stranger, true), "UnknownIssuer");
        let nameless = start(&pki, false);
        eventually("the log points to the certificate", || {
            nameless.log().to_lowercase().contains("certificate").then_some(())
        });
        drop(nameless);
        let _server = start(&pki, true);
        site.await_value(&format!(r#"amd_gpu_up{{service_instance_id="{protocol}"}}"#), |up| up == 1.0);
    }
}

#[test]
fn forty_thousand_series_arrive_whole_at_default_limits() {
    let (site, machine) =
        (Site::new(None), Machine::of(Node { gpus: Vec::new(), sockets: 2, cores_per_socket: 10_000 }));
    let _collector = site.start_collector();
    for protocol in PROTOCOLS {
        let mut command = machine.command(&["--otlp.interval", "1h", "--collect.timeout", "1m"]);
        let server = Server::start(site.aim(&mut command, protocol, protocol));
        let count =
            format!(r#"count({{__name__=~"amd_cpu_(info|frequency_hertz)",service_instance_id="{protocol}"}})"#);
        site.await_value(&count, |count| count == 40_000.0);
        assert_eq!(server.times_logged("level=warn"), 0);
    }
}

#[test]
fn promtool_accepts_the_manuals_settings_for_prometheus() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, example("## Prometheus")).unwrap();
    assert!(
        Run::of(Command::new("promtool").args(["check", "config"]).arg(file.path())).succeeded().contains("SUCCESS")
    );
}

#[test]
fn an_event_arrives_as_a_log_record_with_its_owner() {
    let site = Site::new(None);
    let _collector = site.start_collector();
    for (job, protocol) in (4711..).zip(PROTOCOLS) {
        let machine = Machine::mi300x(2, (1, 9), 1);
        machine.log(1, &[]);
        machine.allocate(1, job);
        let server = Server::start(site.aim(&mut machine.command(&[]), protocol, protocol));
        machine.log(1, &["GPU reset begin!", "GPU reset(1) succeeded!"]);
        let log = || fs::read_to_string(site.folder.path().join("log")).unwrap();
        let log =
            eventually("the record arrives", || Some(log()).filter(|log| log.contains(&format!("job_id: Str({job})"))));
        let record = log.rsplit("LogRecord #").next().unwrap();
        for part in ["SeverityText: ERROR", "kind: Str(gpu_reset)", "pci_address: Str(0000:15:00.0)", "device: Int(1)"]
        {
            assert!(record.contains(part), "{record}");
        }
        server.scrape().expect("amd_exporter_otlp_push_failures_total 0");
    }
}

#[test]
fn a_job_on_two_nodes_gets_its_report_from_pushed_data() {
    let site = Site::new(None);
    let _collector = site.start_collector();
    let _nodes = [("node1", "a1"), ("node2", "a2")].map(|(name, unique_id)| {
        let machine = Machine::mi300x(1, (1, 9), 1);
        machine.put(0, "unique_id", format!("5eed0000000000{unique_id}\n"));
        let mut load = Load::new(&machine, 0);
        machine.start_rocm(10, "/slurm/uid_1001/job_7/step_0", &[(0, 0, 96 << 30)]);
        let server = Server::start(site.aim(&mut machine.command(&[]), "grpc", name));
        load.run(100.0, 500.0, 1.0);
        server.scrape();
        machine.end(10);
        (server, machine)
    });
    site.await_value("count(amd_gpu_workload_end_time_seconds)", |count| count == 2.0);
    let report = eventually("all of that push can be queried", || {
        let run = Run::of(&mut exporter(&["report", "--job", "7", "--json", "--prometheus", &site.store]));
        serde_json::from_str::<serde_json::Value>(&run.output).ok().filter(|report| report["is_running"] == false)
    });
    assert_eq!(report["energy_joules"].as_f64().unwrap().round(), 100_000.0);
    let second = &report["gpus"][1];
    assert!(
        second["node"] == "node2" && second["memory_size_bytes"].as_u64() > second["memory_peak_bytes"].as_u64(),
        "{report}"
    );
}
