//! `report --prometheus` against a real Prometheus, found on the PATH with promtool.

mod support;

use std::{
    collections::BTreeMap,
    fmt::Write as _,
    fs,
    io::{self, Read, Write},
    net::{TcpListener, TcpStream},
    path::Path,
    process::Command,
    thread,
    time::{Duration, SystemTime},
};

use rustix::process::Signal;
use serde_json::{Value, json};
use support::{
    Load, Machine, Run, Scrape, Server, State, assert_close, eventually, exporter,
    service::{Service, free_address, query},
};
use tempfile::TempDir;

const HOUR: i64 = 3600;
const STEP: i64 = 120;
const WATTS: f64 = 500.0;

fn start_prometheus(folder: &Path, address: &str, config: &Value) -> Service {
    fs::write(folder.join("prometheus.yml"), config.to_string()).unwrap();
    let mut command = Command::new("prometheus");
    command.args([
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=data",
        &format!("--web.listen-address={address}"),
    ]);
    let service = Service::start(command.current_dir(folder), address);
    eventually("Prometheus is ready", || query(address, "vector(1)").pop());
    service
}

fn report(address: &str, arguments: &[&str]) -> Value {
    let mut command = exporter(&["report", "--json", "--prometheus", address]);
    serde_json::from_str(Run::of(command.args(arguments).env("TZ", "<+02>-2")).succeeded()).unwrap()
}

/// A past of 48 hours that ends at the last midnight but one. Its series have the names and labels that the exporter serves.
struct History {
    served: Scrape,
    /// In Unix seconds. Other times are hours from here.
    start: i64,
    /// By name, and then by labels.
    series: BTreeMap<String, BTreeMap<String, String>>,
}

/// One name of a node of one GPU, and the hours in which it was scraped under that name.
struct Target<'a> {
    labels: &'a [(&'a str, &'a str)],
    card: u8,
    scraped: &'a [(f64, f64)],
}

const ALWAYS: &[(f64, f64)] = &[(0.0, 48.0)];

impl History {
    fn new() -> Self {
        let machine = Machine::mi300x(1, (1, 9), 1);
        machine.write("run/amd-exporter/jobs/7", "SLURM_JOB_ID=7\nSLURM_JOB_GPUS=0\nSLURM_JOB_USER=ada\n");
        let server = machine.serve(&[]);
        server.scrape();
        fs::remove_file(machine.root().join("run/amd-exporter/jobs/7")).unwrap();
        let today = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() as i64 / (24 * HOUR) * (24 * HOUR);
        Self { served: server.scrape(), start: today - 72 * HOUR, series: BTreeMap::new() }
    }

    fn time(&self, hours: f64) -> String {
        let seconds = (self.start + (hours * 3600.0) as i64) as u64;
        humantime::format_rfc3339(SystemTime::UNIX_EPOCH + Duration::from_secs(seconds)).to_string()
    }

    fn scrapes(&self, target: &Target) -> Vec<i64> {
        let is_scraped =
            |time: &i64| target.scraped.iter().any(|(from, to)| (from * 3600.0..to * 3600.0).contains(&(*time as f64)));
        (0..48 * HOUR).step_by(STEP as usize).filter(is_scraped).collect()
    }

    /// `further` replaces the served labels, but adds no `started` to a series that has none.
    fn add(&mut self, selector: &str, further: &[(&str, &str)], samples: impl Iterator<Item = (i64, f64)>) {
        let mut labels = self.served.select(selector).first().map(|(labels, _)| (*labels).clone()).unwrap_or_default();
        for &(name, value) in further {
            if name != "started" || labels.contains_key(name) {
                labels.insert(name.into(), value.into());
            }
        }
        let labels: Vec<_> = labels
            .iter()
            .filter(|(_, value)| !value.is_empty())
            .map(|(name, value)| format!("{name}={value:?}"))
            .collect();
        let (name, labels) = (selector.split('{').next().unwrap(), labels.join(","));
        let text = self.series.entry(name.into()).or_default().entry(labels.clone()).or_default();
        for (time, value) in samples {
            writeln!(text, "{name}{{{labels}}} {value} {}", self.start + time).unwrap();
        }
    }

    fn node(&mut self, target: &Target) {
        let (scrapes, uuid) = (self.scrapes(target), format!("card-{}", target.card));
        let labels = [&[("job", "amd")], target.labels].concat();
        let ones = || scrapes.iter().map(|&time| (time, 1.0));
        self.add("amd_gpu_info", &[&labels[..], &[("uuid", &uuid)]].concat(), ones());
        self.add("amd_exporter_build_info", &labels, ones());
        self.add("up", &labels, ones());
    }

    /// An ended account waits for its first three scrapes.
    fn job(&mut self, target: &Target, (from, to): (f64, f64), owner: &[(&str, &str)]) {
        let (from, to) = ((from * 3600.0) as i64, (to * 3600.0) as i64);
        let scrapes = self.scrapes(target);
        let running = scrapes.iter().copied().filter(|time| (from..to).contains(time));
        let seen: Vec<_> = running.chain(scrapes.iter().copied().filter(|&time| time >= to).take(3)).collect();
        let started = (self.start + from).to_string();
        let labels = [&[("job", "amd"), ("started", &started)], target.labels, owner].concat();
        for (name, rate) in
            [("held_seconds", 1.0), ("charged_seconds", 1.0), ("busy_seconds", 0.5), ("energy_joules", WATTS)]
        {
            let samples = seen.iter().map(|&time| (time, (time.min(to) - from) as f64 * rate));
            self.add(&format!("amd_gpu_workload_{name}_total"), &labels, samples);
        }
        let end = (self.start + to) as f64;
        self.add(
            "amd_gpu_workload_end_time_seconds",
            &labels,
            seen.iter().filter(|&&time| time >= to).map(|&time| (time, end)),
        );
        let faults = seen.iter().map(|&time| (time, f64::from(time >= to)));
        self.add(r#"amd_gpu_workload_events_total{event="ecc_uncorrectable"}"#, &labels, faults);
    }

    fn store(&self) -> (String, Service, TempDir) {
        let (folder, address) = (TempDir::new().unwrap(), free_address());
        let text: String =
            self.series.values().flat_map(BTreeMap::values).map(String::as_str).chain(["# EOF\n"]).collect();
        fs::write(folder.path().join("history"), text).unwrap();
        let mut backfill = Command::new("promtool");
        backfill.args([
            "tsdb",
            "create-blocks-from",
            "openmetrics",
            "--quiet",
            "--max-block-duration=60h",
            "history",
            "data",
        ]);
        Run::of(backfill.current_dir(folder.path())).succeeded();
        let service = start_prometheus(folder.path(), &address, &json!({}));
        (address, service, folder)
    }

    fn bill(&self, address: &str, (from, to): (f64, f64), further: &[&str]) -> Value {
        report(address, &[&["--from", &self.time(from), "--to", &self.time(to)], further].concat())
    }
}

/// Each total's name and GPU-hours. Its energy must agree with those.
fn hours(report: &Value) -> String {
    let line = |total: &Value| {
        let hours = total["gpu_hours"].as_f64().unwrap();
        assert_close(total["kwh"].as_f64().unwrap(), hours * WATTS / 1e3);
        format!("{} {hours}", total["name"].as_str().unwrap())
    };
    report["totals"].as_array().unwrap().iter().map(line).collect::<Vec<_>>().join("; ")
}

#[test]
fn a_period_has_exactly_its_part_of_each_job_whatever_gaps_there_are_and_names_them() {
    let mut history = History::new();
    let steady = Target { labels: &[("instance", "node1:9450")], card: 1, scraped: ALWAYS };
    let with_gap = Target { labels: &[("instance", "node2:9450")], card: 2, scraped: &[(0.0, 18.0), (30.0, 48.0)] };
    for target in [&steady, &with_gap] {
        history.node(target);
    }
    history.add("up", &[("job", "amd"), ("instance", "node3:9450")], (0..48).map(|hour| (hour * HOUR, 0.0)));
    history.job(&steady, (2.0, 27.0), &[("job_id", "1")]);
    history.job(&with_gap, (1.0, 20.0), &[("job_id", "2")]);
    history.job(&with_gap, (20.5, 21.0), &[("job_id", "3")]);
    history.job(&with_gap, (21.0, 40.0), &[("job_id", "4")]);
    let (address, _prometheus, _folder) = history.store();
    let by_job = |period| history.bill(&address, period, &["--by", "job"]);

    assert_eq!(hours(&by_job((0.0, 22.0))), "1 20; 2 19; 4 1; 3 0.5");
    let second = by_job((22.0, 46.0));
    assert_eq!(hours(&second), "4 18; 1 5");
    assert_eq!(hours(&by_job((23.0, 25.0))), "1 2; 4 2");
    assert_eq!(second, by_job((22.0, 46.0)));

    // Local days begin at 22 hours here.
    let [first_day, next_day] = [24.0, 48.0].map(|hour| history.time(hour)[..10].to_owned());
    assert_eq!(report(&address, &["--by", "job", "--from", &first_day, "--to", &next_day]), second);

    let gap = |node, from, to| json!({"node": node, "from": history.time(from), "to": history.time(to)});
    assert_eq!(second["gaps"], json!([gap("node2", 22.0, 30.0), gap("node3", 22.0, 46.0)]));
    assert_close(second["data_ratio"].as_f64().unwrap(), (24.0 + 16.0) / 72.0);
    assert!(by_job((-24.0, 10.0))["notes"].to_string().contains("retention"));

    let job = report(&address, &["--job", "2"]);
    assert_eq!([&job["events"], &job["gpus"][0]["node"]], [&json!({"ecc_uncorrectable": 1}), &json!("node2")]);
    assert!(Run::of(&mut exporter(&["report", "--job", "1", "--prometheus", &address])).succeeded().contains(" 25h "));
}

#[test]
fn a_job_of_several_nodes_opens_with_its_slowest_gpu_and_lists_gpus_only_on_request() {
    let mut history = History::new();
    for (card, name, hertz, cap) in [(1, "n1", 2e9, 750.0), (2, "n2", 1.6e9, 550.0), (3, "n3", 2e9, 750.0)] {
        let target = Target { labels: &[("instance", name)], card, scraped: &[(0.0, 6.0)] };
        history.node(&target);
        history.job(&target, (1.0, 5.0), &[("job_id", "1")]);
        let labels = [("job", "amd"), ("instance", name)];
        for (selector, value) in [(r#"amd_gpu_clock_hertz{block="gfx"}"#, hertz), ("amd_gpu_power_cap_watts", cap)] {
            history.add(selector, &labels, history.scrapes(&target).into_iter().map(|time| (time, value)));
        }
    }
    let (address, _prometheus, _folder) = history.store();
    let text = |further: &[&str]| {
        Run::of(exporter(&["report", "--job", "1", "--prometheus", &address]).args(further)).succeeded().to_owned()
    };
    let (by_node, by_gpu) = (text(&[]), text(&["--gpus"]));
    let slowest = "GPU 0 (0000:05:00.0) of n2 was slowest, with a clock 20 % below the others'. \
        The likely cause is its power cap of 550 W, against their 750 W.";
    assert_eq!(by_node.lines().nth(3), Some(slowest), "{by_node}");
    let has_column = |text: &str, name| text.lines().any(|line| line.starts_with("node") && line.contains(name));
    assert!(has_column(&by_node, " GPUs ") && has_column(&by_gpu, " GPU "), "{by_node}{by_gpu}");
}

#[test]
fn a_node_is_known_by_its_gpus_whatever_its_names() {
    let mut history = History::new();
    let east = |instance| [("cluster", "east"), ("instance", instance)];
    let names = ["10.0.0.1:9450", "10.0.0.2:9450", "10.0.0.3:9450", "box:1", "box:2"].map(east);
    // After a rollout, the second node has the address that the first one had.
    let targets = [
        Target { labels: &names[1], card: 2, scraped: &[(0.0, 10.0)] },
        Target { labels: &names[0], card: 1, scraped: &[(0.0, 10.0)] },
        Target { labels: &names[0], card: 2, scraped: &[(10.0, 48.0)] },
        Target { labels: &names[2], card: 1, scraped: &[(10.0, 48.0)] },
        Target { labels: &names[3], card: 3, scraped: ALWAYS },
        Target { labels: &names[4], card: 4, scraped: ALWAYS },
        Target { labels: &[("cluster", "west"), ("instance", "box:1")], card: 5, scraped: ALWAYS },
    ];
    for target in &targets {
        history.node(target);
        let job = target.card.to_string();
        let end = if target.scraped[0].1 < 48.0 { 48.0 } else { 12.0 };
        history.job(target, (4.0, end), &[("job_id", if target.card < 3 { &job } else { "9" })]);
    }
    let (address, _prometheus, _folder) = history.store();
    let bill = history.bill(&address, (1.0, 47.0), &["--by", "job", "--selector", "cluster=east"]);
    assert_eq!((hours(&bill).as_str(), &bill["gaps"]), ("9 16; 1 8; 2 8", &json!([])));
    assert!(hours(&history.bill(&address, (1.0, 47.0), &["--by", "node"])).contains("east/box:1 8"));
}

#[test]
fn sites_new_cards_and_a_label_named_partition_make_no_false_node_and_a_node_that_left_is_missed() {
    let mut history = History::new();
    let at = |site| [("site", site), ("instance", "node1"), ("partition", "gpu")];
    let (north, south, repaired) = (at("north"), at("south"), [("instance", "node2")]);
    let targets = [
        Target { labels: &north, card: 1, scraped: ALWAYS },
        Target { labels: &south, card: 2, scraped: &[(0.0, 20.0), (32.0, 48.0)] },
        Target { labels: &repaired, card: 3, scraped: &[(0.0, 20.0)] },
        Target { labels: &repaired, card: 4, scraped: &[(20.0, 48.0)] },
        Target { labels: &[("instance", "node3")], card: 5, scraped: &[(0.0, 5.0)] },
    ];
    for target in &targets {
        history.node(target);
    }
    for partition in ["0", "1"] {
        history.job(&targets[0], (12.0, 15.0), &[("exported_partition", partition)]);
    }
    let (address, _prometheus, _folder) = history.store();
    let bill = history.bill(&address, (10.0, 40.0), &["--by", "node"]);
    let mut missed: Vec<_> = bill["gaps"].as_array().unwrap().iter().map(|gap| gap["node"].as_str().unwrap()).collect();
    missed.sort_unstable();
    assert_eq!((hours(&bill).as_str(), missed), ("north/node1 6", vec!["node3", "south/node1"]));
}

#[test]
fn pods_keep_their_names_without_honor_labels_and_a_silent_kubelet_is_a_gap() {
    let mut history = History::new();
    let labels = [("instance", "node1"), ("namespace", "monitoring"), ("pod", "amd-exporter-x7")];
    let target = Target { labels: &labels, card: 1, scraped: ALWAYS };
    history.node(&target);
    let pod = [
        ("kind", "pod"),
        ("job_id", ""),
        ("job_user", ""),
        ("exported_namespace", "training"),
        ("exported_pod", "llm-0"),
    ];
    history.job(&target, (2.0, 5.0), &pod);
    history.job(&target, (7.0, 10.0), &pod);
    let kubelet = history
        .scrapes(&target)
        .into_iter()
        .map(|time| (time, f64::from(!(5 * HOUR..=7 * HOUR - STEP).contains(&time))));
    history.add("amd_exporter_source_up", &[("job", "amd"), ("instance", "node1"), ("source", "kubelet")], kubelet);
    let (address, _prometheus, _folder) = history.store();

    let bill = history.bill(&address, (1.0, 11.0), &["--by", "namespace,pod"]);
    assert_eq!(hours(&bill), "training,training/llm-0 6");
    for (report, share) in [(bill, 0.8), (report(&address, &["--pod", "training/llm-0"]), 0.75)] {
        assert!((report["data_ratio"].as_f64().unwrap() - share).abs() < 0.01, "{report}");
    }
}

#[test]
fn a_pods_name_that_passes_to_another_team_is_billed_to_each() {
    let mut history = History::new();
    let target = Target { labels: &[("instance", "node1")], card: 1, scraped: ALWAYS };
    history.node(&target);
    let pod = [("namespace", "ml"), ("pod", "notebook-0")];
    for (team, from, to) in [("vision", 2, 5), ("search", 7, 12)] {
        history.job(&target, (from as f64, to as f64), &[&[("kind", "pod"), ("job_id", "")], &pod[..]].concat());
        let labels =
            [&[("job", "amd"), ("instance", "node1"), ("label_team", team), ("group", team)], &pod[..]].concat();
        let samples = (from * HOUR..to * HOUR + 300).step_by(STEP as usize).map(|time| (time, 1.0));
        history.add("amd_workload_pod_info", &labels, samples);
    }
    let (address, _prometheus, _folder) = history.store();
    assert_eq!(hours(&history.bill(&address, (1.0, 20.0), &["--by", "label:team"])), "search 5; vision 3");
    assert_eq!(report(&address, &["--group", "ml/vision"])["gpu_seconds"], 3.0 * 3600.0);
}

#[test]
fn a_busy_server_and_a_closed_connection_are_tried_again() {
    let mut history = History::new();
    let target = Target { labels: &[("instance", "node1")], card: 1, scraped: ALWAYS };
    history.node(&target);
    history.job(&target, (2.0, 5.0), &[]);
    let (address, _prometheus, _folder) = history.store();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let gateway = listener.local_addr().unwrap().to_string();
    thread::spawn(move || {
        for (count, mut client) in listener.incoming().flatten().enumerate() {
            if count < 2 {
                _ = client.read(&mut [0; 1 << 16]);
                let busy = "HTTP/1.1 429 Too Many Requests\r\ncontent-length: 0\r\nconnection: close\r\n\r\n";
                _ = client.write_all(if count == 0 { busy.as_bytes() } else { b"" });
                continue;
            }
            let server = TcpStream::connect(&address).unwrap();
            for (mut from, mut to) in [(client.try_clone().unwrap(), server.try_clone().unwrap()), (server, client)] {
                thread::spawn(move || io::copy(&mut from, &mut to));
            }
        }
    });
    assert_eq!(hours(&history.bill(&gateway, (1.0, 11.0), &["--by", "user"])), "ada 3");
}

/// The exporters come back with their time since boot a day later, as after an outage of that length.
#[test]
fn a_job_that_a_fault_ends_while_prometheus_is_stopped_gets_its_true_bill_with_that_fault() {
    let nodes = [0, 1].map(|number| {
        let machine = Machine::mi300x(1, (1, 9), 1);
        machine.put(0, "unique_id", format!("abcdef012345678{number}\n"));
        machine.log(0, &[]);
        fs::create_dir_all(machine.root().join("run/amd-exporter/jobs")).unwrap();
        (machine, State::new(), free_address())
    });
    let serve = |(machine, state, address): &(Machine, State, String), offset: u32| {
        let own = state.command(machine, &[]);
        let mut command = Command::new("unshare");
        command.args([
            "--user",
            "--map-root-user",
            "--time",
            &format!("--boottime={offset}"),
            &format!("--monotonic={offset}"),
        ]);
        command.arg(own.get_program()).args(own.get_args());
        Server::start_at(command.envs(own.get_envs().filter_map(|(name, value)| Some((name, value?)))), address)
    };
    let mut loads = nodes.each_ref().map(|(machine, ..)| Load::new(machine, 0));
    let mut servers = nodes.each_ref().map(|node| serve(node, 0));
    let (folder, address) = (TempDir::new().unwrap(), free_address());
    let targets = nodes.each_ref().map(|(.., address)| address);
    let config = json!({"scrape_configs": [{"job_name": "amd", "scrape_interval": "1s", "static_configs": [{"targets": targets}]}]});
    let await_series = |expression| eventually(expression, || (query(&address, expression).len() == 2).then_some(()));

    let prometheus = start_prometheus(folder.path(), &address, &config);
    for (machine, ..) in &nodes {
        machine.write("run/amd-exporter/jobs/7", "SLURM_JOB_ID=7\nSLURM_JOB_GPUS=0\nSLURM_JOB_USER=ada\n");
    }
    await_series("amd_gpu_workload_energy_joules_total");
    drop(prometheus);

    loads.iter_mut().for_each(|load| load.run(100.0, WATTS, 1.0));
    nodes[1].0.log(0, &["1 new uncorrectable hardware errors detected in umc block"]);
    eventually("the fault", || (servers[1].times_logged("event=ecc_uncorrectable") > 0).then_some(()));
    for ((machine, state, _), server) in nodes.iter().zip(&mut servers) {
        fs::remove_file(machine.root().join("run/amd-exporter/jobs/7")).unwrap();
        let journal = || fs::read_to_string(state.folder().join("journal/000000.jsonl")).unwrap_or_default();
        eventually("the job's energy is in the journal", || journal().contains(r#""joules":50000"#).then_some(()));
        server.stop(Signal::KILL);
    }

    let _servers = nodes.each_ref().map(|node| serve(node, 86_400));
    let _prometheus = start_prometheus(folder.path(), &address, &config);
    await_series("amd_gpu_workload_end_time_seconds");
    let job = report(&address, &["--job", "7"]);
    assert_eq!(
        (job["energy_joules"].as_f64().unwrap().round(), &job["events"]),
        (100_000.0, &json!({"ecc_uncorrectable": 1}))
    );
    assert_eq!((job["gpus"].as_array().unwrap().len(), &job["is_running"]), (2, &json!(false)));
    assert_close(
        report(&address, &["--by", "user", "--since", "1h"])["totals"][0]["kwh"].as_f64().unwrap(),
        100_000.0 / 3.6e6,
    );
}

#[test]
fn a_gpu_that_falls_silent_is_in_its_jobs_alert_and_report() {
    let machine = Machine::mi300x(1, (1, 9), 1);
    machine.allocate(0, 7);
    let (folder, address, target) = (TempDir::new().unwrap(), free_address(), free_address());
    let _server = Server::start_at(&mut machine.command(&["--health.sustain", "300ms"]), &target);
    let quick_rules = include_str!("../alerts/rules.yml").replace("interval: 1m", "interval: 1s");
    fs::write(folder.path().join("rules.yml"), quick_rules).unwrap();
    let scraping = json!({"job_name": "amd", "scrape_interval": "1s", "static_configs": [{"targets": [target]}]});
    let config = json!({"rule_files": ["rules.yml"], "scrape_configs": [scraping]});
    let _prometheus = start_prometheus(folder.path(), &address, &config);
    eventually("the job", || query(&address, "amd_gpu_workload_held_seconds_total").pop());

    let _restore = machine.refuse(0);
    let alert = r#"ALERTS{alertname="AmdGpuWorkloadFault", job_id="7", cause="unknown"}"#;
    eventually("the alert", || query(&address, alert).pop());
    assert_eq!(report(&address, &["--job", "7"])["events"], json!({"unresponsive": 1}));
}
