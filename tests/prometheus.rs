//! A real Prometheus and promtool, found on the PATH.

mod support;

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::{self, File},
    process::Command,
};

use serde_json::Value;
use support::{
    Machine, Model, Run, Server, eventually, exporter,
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
        let quotients = prometheus.query(&format!("rate(amd_gpu_{counter}[6s]) / avg_over_time(amd_gpu_{gauge}[6s])"));
        assert_eq!(quotients.len(), series);
        assert!(quotients.iter().all(|(_, quotient)| (0.9..1.1).contains(quotient)), "{quotients:?}");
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
fn the_documented_queries_find_the_idle_job_and_each_jobs_energy() {
    let server = Server::start(&mut exporter(&["--demo"]));
    let prometheus = Prometheus::scraping(&server);
    prometheus.await_scrapes(10);
    let [(_, idle), (_, energy)] = queries_in(include_str!("../docs/workloads.md"))[..] else {
        panic!("not two queries")
    };
    // One of the two jobs that scrape, and seconds for minutes.
    let of_job = format!(r#"job="{}""#, PROTOCOLS[0]);
    let adapted = |query: &str| {
        let query =
            query.replace("_info{", &format!("_info{{{of_job},")).replace("_info)", &format!("_info{{{of_job}}})"));
        query
            .replace("_total[2m]", &format!("_total{{{of_job}}}[3s]"))
            .replace("30m", "5s")
            .replace("[1d:1m])) * 60", "[5s:1s]))")
    };
    // On a busy machine a scrape may miss its second, which leaves a gap in windows this short.
    let by_job = |query| -> BTreeMap<String, f64> {
        let series = prometheus.query(&adapted(query)).into_iter();
        series.map(|(labels, value)| (labels["job_id"].as_str().unwrap_or("none").into(), value)).collect()
    };
    eventually("job 4712 alone is idle", || by_job(idle).keys().eq(["4712"]).then_some(()));
    eventually("each job has its GPUs' energy", || {
        let kilowatt_hours = by_job(energy);
        let watts = |job| Some(kilowatt_hours.get(job)? * 3.6e6 / 5.0);
        ((130.0..150.0).contains(&watts("4712")?) && (1000.0..1400.0).contains(&watts("4711")?)).then_some(())
    });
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
