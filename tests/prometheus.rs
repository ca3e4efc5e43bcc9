//! A real Prometheus and promtool, found on the PATH.

mod support;

use std::{
    collections::BTreeSet,
    fs::{self, File},
    process::Command,
    thread,
    time::{Duration, Instant},
};

use serde_json::Value;
use support::{
    Client, Kubelet, Load, Machine, Model, Run, Server, State, assert_close, eventually, exporter,
    service::{Service, api, free_address, query},
};
use tempfile::{NamedTempFile, TempDir};

const PROTOCOLS: [&str; 2] = ["PrometheusText0.0.4", "OpenMetricsText1.0.0"];

struct Prometheus {
    _service: Service,
    address: String,
    _folder: TempDir,
}

impl Prometheus {
    /// With one job for each format, named after it.
    fn scraping(target: &Server) -> Self {
        let folder = TempDir::new().unwrap();
        let job = |protocol| {
            let target = &target.address;
            format!(
                "- {{job_name: {protocol}, scrape_protocols: [{protocol}], static_configs: [{{targets: ['{target}']}}]}}\n"
            )
        };
        let config = format!("global: {{scrape_interval: 1s}}\nscrape_configs:\n{}", PROTOCOLS.map(job).concat());
        fs::write(folder.path().join("prometheus.yml"), config).unwrap();
        let (address, mut command) = (free_address(), Command::new("prometheus"));
        command.args([
            "--config.file=prometheus.yml",
            "--storage.tsdb.path=data",
            &format!("--web.listen-address={address}"),
        ]);
        Self { _service: Service::start(command.current_dir(folder.path()), &address), address, _folder: folder }
    }

    fn query(&self, expression: &str) -> Vec<(Value, f64)> {
        query(&self.address, expression)
    }

    fn await_scrapes(&self, count: usize) {
        eventually("Prometheus scrapes both formats", || {
            (self.query(&format!("sum_over_time(up[5m]) >= {count}")).len() == PROTOCOLS.len()).then_some(())
        });
    }
}

/// Each with the comment above it.
fn queries_in(page: &str) -> Vec<(&str, &str)> {
    let blocks = page.split("```promql\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    blocks.flat_map(|block| block.split("\n\n")).map(|query| query.split_once('\n').unwrap()).collect()
}

#[test]
fn prometheus_stores_every_series_from_both_formats_and_rates_agree_with_gauges() {
    let server = Server::start(&mut exporter(&["--demo", "--devices", "0-6"]));
    let prometheus = Prometheus::scraping(&server);
    prometheus.await_scrapes(8);
    let page = server.scrape();
    for job in PROTOCOLS {
        let stored = prometheus.query(&format!(r#"{{job="{job}",__name__=~"amd_.*"}}"#));
        assert_eq!(stored.len(), page.0.len());
        assert_eq!(
            stored.iter().map(|(labels, _)| labels["__name__"].as_str().unwrap()).collect::<BTreeSet<_>>(),
            page.names()
        );
        assert!(stored.iter().all(|(labels, _)| labels.get("exported_instance").is_none()));
    }
    // Only OpenMetrics carries units, so this shows that each job got its own format.
    let metadata = api(&prometheus.address, "targets/metadata?metric=amd_gpu_power_watts");
    let unit = |job| &metadata.as_array().unwrap().iter().find(|entry| entry["target"]["job"] == job).unwrap()["unit"];
    assert_eq!(PROTOCOLS.map(unit), ["", "watts"]);

    for (counter, gauge, series) in
        [("energy_joules_total", "power_watts", 14), ("busy_seconds_total", "busy_ratio", 28)]
    {
        let expression = format!("rate(amd_gpu_{counter}[6s]) / avg_over_time(amd_gpu_{gauge}[6s])");
        // On a busy machine the demo's counters can lag for a moment.
        eventually(&format!("{expression} is near 1"), || {
            let quotients = prometheus.query(&expression);
            assert_eq!(quotients.len(), series);
            quotients.iter().all(|(_, quotient)| (0.9..1.1).contains(quotient)).then_some(())
        });
    }
}

#[test]
fn the_documented_queries_on_counters_agree_with_the_derived_gauges() {
    let server = Server::start(&mut exporter(&["--demo", "--devices", "0,2", "--counters", "default"]));
    let prometheus = Prometheus::scraping(&server);
    prometheus.await_scrapes(8);
    let queries = queries_in(include_str!("../docs/counters.md"));
    assert_eq!(queries.len(), 9);
    for (comment, query) in queries {
        let query = query.replace("_total{", &format!("_total{{job=\"{}\",", PROTOCOLS[0]));
        let query = query.replace("_units", &format!("_units{{job=\"{}\"}}", PROTOCOLS[0]));
        let Some(gauge) = comment.strip_prefix("# amd_") else {
            assert_eq!(prometheus.query(&query).len(), 2 * 128, "{query}");
            continue;
        };
        let quotients =
            prometheus.query(&format!("({query}) / on (device) avg by (device) (avg_over_time(amd_{gauge}[10m]))"));
        assert!(
            quotients.len() == 2 && quotients.iter().all(|(_, quotient)| (0.95..1.05).contains(quotient)),
            "{gauge}: {quotients:?}"
        );
    }
}

#[test]
fn the_documented_query_finds_the_idle_job() {
    let server = Server::start(&mut exporter(&["--demo"]));
    let prometheus = Prometheus::scraping(&server);
    let [(_, idle)] = queries_in(include_str!("../docs/workloads.md"))[..] else { panic!("not one query") };
    // One of the two jobs that scrape, and seconds for minutes.
    let idle = idle.replace("_info{", &format!(r#"_info{{job="{}","#, PROTOCOLS[0])).replace("30m", "5s");
    eventually("job 4712 alone is idle", || {
        prometheus.query(&idle).iter().map(|(labels, _)| &labels["job_id"]).eq(["4712"]).then_some(())
    });
}

#[test]
fn the_documented_queries_and_the_totals_count_only_the_energy_of_their_range() {
    let machine = Machine::mi300x(2, (1, 9), 1);
    let mut loads = [0, 1].map(|gpu| Load::new(&machine, gpu));
    let kubelet = Kubelet::start(machine.root());
    kubelet.allocate(&[("train", "amd.com/gpu", &["0000:15:00.0"])]);
    machine.allocate(0, 1);
    let server = machine.serve(&[]);
    let prometheus = Prometheus::scraping(&server);
    let stored = |joules| {
        let expression = format!("amd_gpu_workload_energy_joules_total > {joules} - 1");
        eventually("it is stored", || {
            (prometheus.query(&expression).len() >= PROTOCOLS.len()).then_some(Instant::now())
        })
    };
    loads[0].run(100.0, 360.0, 1.0);
    let range_start = stored(36_000);
    thread::sleep(Duration::from_secs(8));
    loads.iter_mut().for_each(|load| load.run(200.0, 360.0, 1.0));
    stored(108_000);

    let range = || format!("{}s", range_start.elapsed().as_secs() - 3);
    let [(_, energy), (_, by_team)] = queries_in(include_str!("../docs/accounts.md"))[..] else {
        panic!("not two queries")
    };
    assert_close(prometheus.query(&energy.replace("1d", &range()))[0].1, 0.02);
    let report = ["report", "--by", "user", "--json", "--since", &range(), "--prometheus", &prometheus.address];
    let totals: Value = serde_json::from_str(Run::of(&mut exporter(&report)).succeeded()).unwrap();
    assert_close(totals["totals"][0]["kwh"].as_f64().unwrap(), 0.02);

    let pod_labels = r#"label_replace(amd_gpu_workload_info, "label_team", "vision", "", "")"#;
    let teams = prometheus.query(&by_team.replace("amd_workload_pod_info", pod_labels));
    assert!(teams.len() == 1 && teams[0].0["label_team"] == "vision" && teams[0].1 > 0.0, "{teams:?}");
}

#[test]
fn a_devices_text_reaches_prometheus_unchanged() {
    let (machine, name) = (Machine::one(Model::Mi300x), r#"a "quoted" \n name, é} 1 # x"#);
    machine.put(0, "product_name", name);
    let server = machine.serve(&[]);
    let prometheus = Prometheus::scraping(&server);
    prometheus.await_scrapes(1);
    let names: Vec<_> =
        prometheus.query("amd_gpu_info").into_iter().map(|(mut labels, _)| labels["product_name"].take()).collect();
    assert_eq!(names, [name; 2]);
}

#[test]
fn promtool_finds_nothing_to_say() {
    for node in ["false", "mi300x", "mi300x-cpx", "radeon", "apu"] {
        let page = NamedTempFile::new().unwrap();
        // promtool's time grows with the square of a family's size, so of eight GPUs it gets a sound one and the sick one.
        let devices = if node.starts_with("mi300x") { "0,6" } else { "all" };
        let mut once =
            exporter(&["once", &format!("--demo={node}"), "--counters", "default,GPU_UTIL", "--devices", devices]);
        fs::write(&page, Run::of(&mut once).succeeded()).unwrap();
        let check = Run::of(Command::new("promtool").args(["check", "metrics"]).stdin(File::open(&page).unwrap()));
        assert_eq!((check.succeeded(), check.log.as_str()), ("", ""));
    }
}

#[test]
fn queries_in_the_style_of_dmes_dashboards_have_data() {
    let server = Server::start(&mut exporter(&["--demo", "--names", "native,dme", "--counters", "default"]));
    let prometheus = Prometheus::scraping(&server);
    prometheus.await_scrapes(4);
    for job in PROTOCOLS {
        let node = format!(r#"job="{job}",cluster_name=~".+",hostname=~".+""#);
        let mi300 = format!(r#"{node},card_model=~"102-G30211-00|102-G30211-0C""#);
        let mi200 = format!(r#"{node},card_model=~"102-D65208-0C|102-D67305-00|102-D65209-0C""#);
        for (query, series) in [
            (format!("amd_gpu_average_package_power{{{mi200}}} or amd_gpu_package_power{{{mi300}}}"), 8),
            (format!("amd_gpu_edge_temperature{{{mi200}}} or amd_gpu_junction_temperature{{{mi300}}}"), 8),
            (format!("group by (gpu_uuid) (amd_gpu_health{{{node},gpu_uuid!=\"\"}} == 0)"), 1),
            (format!("sum by (pod) (amd_gpu_used_vram{{{node},pod!=\"\"}} / amd_gpu_total_vram{{{node}}})"), 2),
            (format!("avg by (job_id) (amd_gpu_gfx_activity{{{node},job_id!=\"\"}})"), 2),
            (format!("avg by (xcc_index) (amd_gpu_gfx_busy_instantaneous{{{node},gpu_id=\"3\"}})"), 8),
            (format!("max by (hbm_index) (amd_gpu_hbm_temperature{{{node}}})"), 8),
            (format!("delta(amd_gpu_energy_consumed{{{node},gpu_partition_id=\"0\"}}[1m]) > 0"), 8),
            (format!("sum(amd_gpu_ecc_uncorrect_total{{{node}}}) > 0"), 1),
            (format!("amd_pcie_bandwidth{{{node}}} and amd_pcie_max_speed and amd_pcie_recovery_count"), 8),
            (
                format!(
                    "amd_gpu_prof_gui_util_percent{{{node}}} and amd_gpu_prof_sm_active and amd_gpu_prof_simd_utilization"
                ),
                8,
            ),
            (format!("amd_gpu_nodes_total{{{node}}} == 8"), 1),
        ] {
            eventually(&query, || (prometheus.query(&query).len() == series).then_some(()));
        }
    }
}

#[test]
fn a_report_adds_an_apus_two_pools_whether_it_asks_the_node_or_prometheus() {
    let (machine, state) = (Machine::one(Model::Apu), State::new());
    for name in ["mem_info_vram_total", "mem_info_gtt_total"] {
        machine.put(0, name, (32u64 << 30).to_string());
    }
    let mut process = machine.node.rocm_process(10, "ollama", "/slurm/uid_1001/job_7/step_0", &[]);
    process.clients = vec![Client { id: 1, vram_bytes: 31 << 30, gtt_bytes: 29 << 30, ..Default::default() }];
    machine.start(&process);
    let mut server = state.serve(&machine, &[]);
    let prometheus = Prometheus::scraping(&server);
    prometheus.await_scrapes(3);
    for more in [&[][..], &["--prometheus", &prometheus.address]] {
        let run = state.run(&machine, &[&["report", "--job", "7"], more].concat());
        assert!(run.succeeded().contains("60.0 of 64.0 GiB") && !run.output.contains("It filled"), "{}", run.output);
    }
    server.stop(rustix::process::Signal::TERM);
    let saved = state.run(&machine, &["report", "--job", "7"]);
    assert!(saved.succeeded().contains("60.0 GiB"), "{}", saved.output);
}
