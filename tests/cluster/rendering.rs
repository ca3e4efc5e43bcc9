//! What the chart makes of its values.

use std::{collections::BTreeSet, fs, process::Command};

use serde_json::{Value, json};

use crate::{
    cluster::{CHART, with_file},
    support::{Run, exporter},
};

const RULES: &str = include_str!("../../alerts/rules.yml");
const ALERTS_PAGE: &str = include_str!("../../docs/alerts.md");
const KUBERNETES_PAGE: &str = include_str!("../../docs/kubernetes.md");

pub fn render(values: Value) -> Run {
    with_file("helm", &["template", CHART, "--kube-version=1.34.0"], &values)
}

pub fn rendered(kind: &str, values: Value) -> Value {
    let objects: Vec<Value> = serde_saphyr::from_multiple(render(values).succeeded()).unwrap();
    objects.into_iter().find(|object| object["kind"] == kind).unwrap()
}

fn container(values: Value) -> Value {
    rendered("DaemonSet", values)["spec"]["template"]["spec"]["containers"][0].take()
}

pub fn with_alerts(alerts: Value) -> Value {
    json!({"prometheusRule": {"enabled": true, "alerts": alerts}})
}

pub fn rule_file(values: Value) -> Value {
    rendered("PrometheusRule", values)["spec"].take()
}

fn rules(file: &Value) -> impl Iterator<Item = &Value> {
    file["groups"].as_array().unwrap().iter().flat_map(|group| group["rules"].as_array().unwrap())
}

/// Each alert, threshold and default that a comment in the rules marks.
fn thresholds() -> BTreeSet<(&'static str, &'static str, &'static str)> {
    let marked = |line: &'static str| {
        let (code, comment) =
            line.split_once(" # ").filter(|(code, _)| code.ends_with(|c: char| c.is_ascii_digit()))?;
        let (alert, name) = comment.split_once('.')?;
        Some((alert, name, code.rsplit(' ').next()?))
    };
    RULES.lines().filter_map(marked).collect()
}

/// Has promtool confirm which alerts fire after 20 minutes, in which one GPU's series kept their values.
#[track_caller]
pub fn expect_firing(values: Value, series: &[(&str, &str, f64)], alerts: &[&str]) {
    let file = rule_file(values);
    let order = Vec::from_iter(file["groups"].as_array().unwrap().iter().map(|group| &group["name"]));
    let input = Vec::from_iter(series.iter().map(|(name, labels, value)| {
        let series = format!(r#"{name}{{instance="n", device="0", pci_address="a", {labels}}}"#);
        json!({"series": series, "values": format!("{value}x20")})
    }));
    let firing =
        Vec::from_iter(alerts.iter().map(|name| json!({"labels": format!("{{alertname={name:?}}}"), "value": 1})));
    let query = r#"group by (alertname) (ALERTS{alertstate="firing"})"#;
    let case = json!({"input_series": input, "promql_expr_test": [{"expr": query, "eval_time": "20m", "exp_samples": firing}]});
    let tests = json!({"rule_files": ["rules.yml"], "group_eval_order": order, "tests": [case]});
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("rules.yml"), file.to_string()).unwrap();
    fs::write(folder.path().join("tests.yml"), tests.to_string()).unwrap();
    Run::of(Command::new("promtool").args(["test", "rules", "tests.yml"]).current_dir(folder.path())).succeeded();
}

#[test]
fn the_values_cover_every_setting_and_the_chart_is_of_this_version() {
    let schema: Value =
        serde_json::from_str(&fs::read_to_string(format!("{CHART}/values.schema.json")).unwrap()).unwrap();
    let mut covered = BTreeSet::new();
    for (name, entry) in schema["properties"]["config"]["properties"].as_object().unwrap() {
        match entry["properties"].as_object() {
            Some(table) => covered.extend(table.keys().map(|key| format!("{name}.{key}").replace(".select", ""))),
            None => _ = covered.insert(name.clone()),
        }
    }
    let container = container(
        json!({"secrets": {"web": "a", "otlpHeaders": "b", "otlpCa": "c", "otlpClient": "d"}, "dme": {"enabled": true}}),
    );
    covered.extend(
        container["args"]
            .as_array()
            .unwrap()
            .iter()
            .map(|flag| flag.as_str().unwrap()[2..].split('=').next().unwrap().into()),
    );
    assert_eq!(
        [1, 2, 3, 4].map(|index| &container["env"][index]["name"]),
        ["AMD_EXPORTER_OTLP_HEADERS", "STATE_DIRECTORY", "AMD_EXPORTER_CONFIG_FILE", "AMD_EXPORTER_PATH_ROOTFS"]
    );
    covered.extend(["otlp.headers", "state.folder", "config.file", "path.rootfs"].map(Into::into));

    let help = Run::of(&mut exporter(&["--help"]));
    let flags = help.succeeded().lines().filter_map(|line| line.trim().strip_prefix("--")?.split([' ', '[']).next());
    assert_eq!(covered, flags.map(Into::into).collect());
    assert_eq!(container["image"], concat!("amd-exporter:", env!("CARGO_PKG_VERSION")));
}

#[test]
fn typos_and_contradictions_are_refused() {
    for (values, cause) in [
        (json!({"serviceMonitors": {}}), "serviceMonitors"),
        (json!({"features": {"amdSmi": true}}), "amdSmi"),
        (json!({"config": {"health": {"errorAge": "1h"}}}), "errorAge"),
        (json!({"config": {"collect": {"timeout": 3}}}), "/config/collect/timeout"),
        (json!({"config": {"otlp": {"headers": "token=1"}}}), "headers"),
        (json!({"config": {"counters": {"select": "default"}}}), "needs features.counters"),
        (json!({"config": {"backend": "amdsmi"}}), "needs features.amdsmi"),
        (
            json!({"features": {"healthSocket": true}, "updateStrategy": {"rollingUpdate": {"maxSurge": 1}}}),
            "maxSurge=0",
        ),
        (json!({"config": {"metrics": ["tmep"]}}), "/config/metrics"),
        (json!({"config": {"workload": {"pids": true}}}), "needs features.processes"),
        (json!({"podMonitor": {"interval": "30 seconds"}}), "/podMonitor/interval"),
        (json!({"dme": {"config": {"ServerPort": 1}}}), "needs dme.enabled"),
        (json!({"config": {"kubernetes": {"events": true}}}), "needs features.podEvents"),
        (json!({"config": {"kubernetes": {"pod-labels": "team"}}}), "need features.podInfo"),
        (json!({"features": {"nodeCondition": true}, "config": {"demo": true}}), "must not reach the cluster"),
        (json!({"features": {"podInfo": true}, "serviceAccount": {"create": false}}), "give serviceAccount.name"),
        (
            json!({"dme": {"enabled": true, "config": {"GpuConfig": {"ProfilerMetrics": {"all": true}}}}}),
            "needs features.counters",
        ),
        (json!({"dme": {"enabled": true}, "config": {"metrics": ["temp"]}}), "needs health in config.metrics"),
        (json!({"tls": true}), "needs secrets.web"),
        (json!({"serviceMonitor": {"enabled": true}, "podMonitor": {"enabled": true}}), "twice"),
    ] {
        let run = render(values);
        assert!(!run.status.success() && run.log.contains(cause), "{cause}: {}", run.log);
    }
}

#[test]
fn dmes_socket_is_on_unless_its_file_says_otherwise_in_any_case() {
    for (common, is_on) in [
        (json!(null), true),
        (json!({"HealthService": null}), true),
        (json!({"healthservice": {"ENABLE": false}}), false),
    ] {
        let map = rendered("ConfigMap", json!({"dme": {"enabled": true, "config": {"CommonConfig": common}}}));
        assert!(map["data"].to_string().contains(&format!("health = {is_on}")), "{map}");
    }
}

#[test]
fn kubernetes_from_1_26_gets_only_the_fields_that_it_has() {
    let values = json!({"features": {"processes": true}});
    let on = |version: &str| with_file("helm", &["template", CHART, "--kube-version", version], &values);
    for (version, has) in [
        ("1.26.0", [true, false, false]),
        ("1.29.9-eks-1", [true, false, false]),
        ("1.30.0", [false, true, false]),
        ("1.31.0+k3s1", [false, true, true]),
    ] {
        let fields = ["container.apparmor.security.beta", "appArmorProfile", "recursiveReadOnly"];
        assert_eq!(fields.map(|field| on(version).succeeded().contains(field)), has, "{version}");
    }
    assert!(!on("1.25.0").status.success());
}

#[test]
fn only_a_pod_that_is_not_root_and_keeps_history_on_the_node_has_an_init_container() {
    for (values, has_one) in [
        (json!({}), false),
        (json!({"features": {"pods": false}}), true),
        (json!({"features": {"pods": false}, "hostPaths": {"state": "none"}}), false),
    ] {
        assert_eq!(rendered("DaemonSet", values)["spec"]["template"]["spec"]["initContainers"].is_array(), has_one);
    }
}

/// The table in docs/kubernetes.md.
#[test]
fn each_feature_adds_only_its_own_access() {
    let library = "/sys /dev/dri /host/run/amd-exporter /tmp";
    for (feature, uid, privileged, capabilities, mounts) in [
        ("", 65534, false, json!(null), ""),
        ("pods", 0, false, json!(null), "/host/var/log/containers /host/run/cdi /host/var/lib/kubelet/pod-resources"),
        ("processes", 0, false, json!(["SYS_PTRACE", "DAC_READ_SEARCH"]), "/host/proc /host/var/log/containers"),
        ("hsmp", 0, true, json!(null), "/host/dev"),
        ("amdsmi", 0, true, json!(null), library),
        ("counters", 0, true, json!(null), &format!("/host/dev {library}")),
    ] {
        let features = ["pods", "processes", "hsmp", "amdsmi", "counters"].map(|name| (name, name == feature));
        let container = container(json!({"features": Value::from_iter(features)}));
        let security = &container["securityContext"];
        assert_eq!(
            (&security["runAsUser"], security["privileged"] == true, &security["capabilities"]["add"]),
            (&json!(uid), privileged, &capabilities)
        );
        let all = container["volumeMounts"].as_array().unwrap();
        assert!(
            all.iter().all(|mount| mount["readOnly"] == true || mount["name"] == "tmp" || mount["name"] == "state")
                && security["readOnlyRootFilesystem"] == true
        );
        assert_eq!(all[1]["recursiveReadOnly"], "IfPossible");
        let own = all.iter().filter(|mount| {
            !["config", "sys-bus", "sys-class", "sys-devices", "sys-module", "state", "cpuinfo", "cmdline", "sysctl"]
                .contains(&mount["name"].as_str().unwrap())
        });
        assert_eq!(own.map(|mount| mount["mountPath"].as_str().unwrap()).collect::<Vec<_>>().join(" "), mounts);
    }
}

#[test]
fn the_network_policy_lets_a_pod_out_only_to_push() {
    let types = |config| {
        rendered("NetworkPolicy", json!({"networkPolicy": {"enabled": true}, "config": config}))["spec"]["policyTypes"]
            .take()
    };
    assert_eq!(
        [types(json!({})), types(json!({"otlp": {"endpoint": "http://collector:4318"}}))],
        [json!(["Ingress", "Egress"]), json!(["Ingress"])]
    );
}

#[test]
fn values_as_people_write_them_give_a_file_that_the_exporter_takes() {
    let written = json!({"metrics": "temp, power", "collect": {"timeout": "1.5s"}, "health": {"error-age": "never"},
        "counters": {"select": "off", "max-series": 1_000_000}, "devices": [0, "2-3"]});
    for (config, gpus) in [(json!(null), 8), (written, 3)] {
        let values = json!({"enabled": true, "image": {"tag": 20_261_225}, "config": config, "networkPolicy": {"enabled": true}});
        assert_eq!(container(values.clone())["image"], "amd-exporter:20261225");
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, rendered("ConfigMap", values)["data"]["config.toml"].as_str().unwrap()).unwrap();
        assert_eq!(
            Run::of(exporter(&["once", "--demo", "--config.file"]).arg(file.path())).scrape().count("amd_gpu_up"),
            gpus
        );
    }
}

#[test]
fn events_add_one_capability_and_no_privilege() {
    let values = json!({"features": {"events": true, "pods": false}});
    let context = container(values.clone())["securityContext"].take();
    assert_eq!(context["capabilities"], json!({"drop": ["ALL"], "add": ["SYSLOG"]}));
    assert_eq!((&context["runAsUser"], &context["privileged"]), (&json!(0), &Value::Null));
    assert!(rendered("ConfigMap", values)["data"].to_string().contains(r#"kernel-log = \"syslog\""#));
}

#[test]
fn without_values_the_rules_are_those_of_the_file() {
    assert_eq!(rule_file(with_alerts(json!({}))), serde_saphyr::from_str::<Value>(RULES).unwrap());
}

#[test]
fn an_alert_takes_its_own_values_over_the_common_ones_and_text_stays_text() {
    let text = "a: \"b\" # c\n---\n{{ $labels.instance }} ${1} \\ é";
    let own = json!({"for": "1h30m", "labels": {"severity": "page", "team": "true", "tier": ""},
        "annotations": {"description": text, "ticket": "007"}});
    let mut values = with_alerts(json!({"AmdGpuThrottled": own, "AmdGpuStraggler": {"enabled": false}}));
    values["prometheusRule"]["alertLabels"] = json!({"team": "gpu", "tier": "1"});

    let mut expected: Value = serde_saphyr::from_str(RULES).unwrap();
    for group in expected["groups"].as_array_mut().unwrap() {
        let rules = group["rules"].as_array_mut().unwrap();
        rules.retain(|rule| rule["alert"] != "AmdGpuStraggler");
        for rule in rules.iter_mut().filter(|rule| rule.get("alert").is_some()) {
            rule["labels"]["team"] = json!("gpu");
            rule["labels"]["tier"] = json!("1");
            if rule["alert"] == "AmdGpuThrottled" {
                rule["for"] = own["for"].clone();
                rule["labels"] = own["labels"].clone();
                rule["annotations"]["description"] = json!(text);
                rule["annotations"]["ticket"] = json!("007");
            }
        }
    }
    assert_eq!(rule_file(values), expected);
}

#[test]
fn a_label_for_all_alerts_gives_way_to_an_alerts_own_and_values_may_be_written_as_prometheus_takes_them() {
    let hung = json!({"for": "1d2h", "thresholds": {"busyRatio": ".5", "trafficBytesPerSecond": "1e10"}});
    let mut values = with_alerts(json!({"AmdGpuWorkloadHung": hung}));
    values["prometheusRule"]["alertLabels"] = json!({"namespace": "ops"});
    let run = render(values);
    let rule = |name| run.succeeded().split("- alert: ").find(|rule| rule.starts_with(&format!("{name}\n"))).unwrap();
    assert!(rule("AmdGpuThrottled").contains("namespace: ops"));
    let hung = rule("AmdGpuWorkloadHung");
    assert!(!hung.contains("namespace: ops") && hung.contains("for: 1d2h"), "{hung}");
    assert!(run.succeeded().contains("gpu:amd_gpu_traffic_bytes:rate5m < 1e10"));
}

#[test]
fn wrong_values_for_an_alert_are_refused() {
    for (alert, values, cause) in [
        ("AmdGpuHot", json!({}), "The alerts are: AmdExporterDown, AmdExporterOwnersRenamed, "),
        ("AmdGpuOverheating", json!({"thresholds": {"margin": 5}}), "Its thresholds are: marginCelsius"),
        ("AmdGpuMissing", json!({"thresholds": {"for": 5}}), "Its thresholds are: none"),
        ("AmdGpuOverheating", json!({"thresholds": {"marginCelsius": "5 or up"}}), "/thresholds/marginCelsius"),
        ("AmdGpuOverheating", json!({"thresholds": {"marginCelsius": -1}}), "/thresholds/marginCelsius"),
        ("AmdGpuThrottled", json!({"thresholds": {"throttledRatio": 25}}), "/thresholds/throttledRatio"),
        ("AmdGpuThrottled", json!({"enabled": "no"}), "/AmdGpuThrottled/enabled"),
        ("AmdGpuThrottled", json!({"for": 5}), "/AmdGpuThrottled/for"),
        ("AmdGpuThrottled", json!({"for": "5 minutes"}), "/AmdGpuThrottled/for"),
        ("AmdGpuThrottled", json!({"severity": "info"}), "severity"),
        ("AmdGpuThrottled", json!({"labels": {"tier": 1}}), "/labels/tier"),
        ("AmdGpuThrottled", json!({"labels": {"my-team": "a"}}), "my-team"),
        ("AmdGpuThrottled", json!({"labels": {"pci_address": "a"}}), "sets the label pci_address itself"),
        ("AmdGpuWorkloadFault", json!({"labels": {"namespace": "a"}}), "sets the label namespace itself"),
        ("AmdGpuWorkloadFault", json!({"for": "10m"}), "AmdGpuWorkloadFault.for is at most 3m"),
        ("AmdGpuMissing", json!({"for": "1d"}), "AmdGpuMissing.for is at most 23h"),
    ] {
        let run = render(with_alerts(json!({alert: values})));
        assert!(!run.status.success() && run.log.contains(cause), "{cause}: {}", run.log);
    }
}

#[test]
fn every_threshold_is_documented_and_can_be_set_and_promtool_takes_the_result() {
    let mut alerts = json!({});
    for (alert, name, default) in thresholds() {
        assert!(ALERTS_PAGE.contains(&format!("| `{alert}` | `{name}` | {default} |")), "{alert}.{name} {default}");
        // As --set gives it.
        alerts[alert]["thresholds"][name] = json!("0.123");
    }
    let tuned = rule_file(with_alerts(alerts.clone())).to_string();
    for (alert, name, _) in thresholds() {
        let comment = format!(" # {alert}.{name}");
        assert_eq!(tuned.matches(&format!(" 0.123{comment}")).count(), RULES.matches(&comment).count(), "{comment}");
    }
    expect_firing(with_alerts(alerts), &[], &[]);
}

#[test]
fn a_threshold_and_a_wait_change_when_an_alert_fires() {
    let warm = [
        ("amd_gpu_temperature_celsius", r#"sensor="junction""#, 92.0),
        ("amd_gpu_temperature_limit_celsius", r#"sensor="junction", limit="critical""#, 100.0),
    ];
    let overheating = |values| with_alerts(json!({"AmdGpuOverheating": values}));
    expect_firing(overheating(json!({})), &warm, &[]);
    expect_firing(overheating(json!({"thresholds": {"marginCelsius": 8.5}})), &warm, &["AmdGpuOverheating"]);
    expect_firing(overheating(json!({"thresholds": {"marginCelsius": 8.5}, "for": "30m"})), &warm, &[]);
}

#[test]
fn an_alert_that_is_off_or_late_holds_no_other_back() {
    let (problem, warning) = ("amd_gpu_health_problem", "amd_gpu_health_warning");
    let down = ("amd_gpu_up", "", 0.0);
    let short = [("amd_node_gpus_missing", "", 1.0), (problem, r#"check="vanished""#, 1.0)];
    let stopped = [down, (problem, r#"check="fatal_error""#, 1.0)];
    let failed = [down, (problem, r#"check="reset_failed""#, 1.0)];
    let worn = [(problem, r#"check="retired_pages""#, 1.0), (warning, r#"check="pcie_replays""#, 1.0)];
    let narrow = [(warning, r#"check="pcie_width""#, 1.0), (warning, r#"check="pcie_errors""#, 1.0)];
    let unread = [down, ("amd_exporter_source_up", r#"source="amdsmi""#, 0.0)];
    for (series, first, second) in [
        (short, "AmdGpuMissing", "AmdNodeGpusMissing"),
        (stopped, "AmdNodeFatalError", "AmdGpuUnresponsive"),
        (failed, "AmdGpuFailed", "AmdGpuUnresponsive"),
        (worn, "AmdGpuUnhealthy", "AmdGpuHealthWarning"),
        (narrow, "AmdGpuPcieLinkDegraded", "AmdGpuHealthWarning"),
        (unread, "AmdGpuUnresponsive", "AmdExporterSourceFailing"),
    ] {
        for (values, firing) in [
            (json!({}), first),
            (json!({"enabled": false}), second),
            (json!({"for": "1h"}), second),
            (json!({"for": "11m"}), first),
        ] {
            expect_firing(with_alerts(json!({first: values})), &series, &[firing]);
        }
    }
}

#[test]
fn a_node_that_has_lost_all_its_gpus_has_one_alert_whichever_is_off_or_late() {
    let lost = [
        ("amd_node_gpus_missing", "", 8.0),
        ("amd_gpu_up", "", 0.0),
        ("amd_gpu_health_problem", r#"check="vanished""#, 1.0),
        ("amd_gpu_health_problem", r#"check="device_lost""#, 1.0),
        ("amd_exporter_source_up", r#"source="amdsmi""#, 0.0),
    ];
    let (off, late) = (json!({"enabled": false}), json!({"for": "1h"}));
    for (alerts, firing) in [
        (json!({}), "AmdNodeGpusMissing"),
        (json!({"AmdGpuMissing": off}), "AmdNodeGpusMissing"),
        (json!({"AmdGpuMissing": late}), "AmdNodeGpusMissing"),
        (json!({"AmdNodeGpusMissing": off}), "AmdGpuMissing"),
        (json!({"AmdNodeGpusMissing": late}), "AmdGpuMissing"),
        (json!({"AmdGpuMissing": off, "AmdNodeGpusMissing": off}), "AmdGpuFailed"),
    ] {
        expect_firing(with_alerts(alerts), &lost, &[firing]);
    }
}

#[test]
fn each_hold_in_the_rules_is_one_that_the_chart_can_lift() {
    let file: Value = serde_saphyr::from_str(RULES).unwrap();
    let names = BTreeSet::from_iter(rules(&file).filter_map(|rule| rule["alert"].as_str()));
    let holds = rules(&file).flat_map(|rule| rule["expr"].as_str().unwrap().lines());
    let holders = BTreeSet::from_iter(
        holds.filter_map(|line| line.split_once(" # held back by ")).flat_map(|(_, alerts)| alerts.split('|')),
    );
    assert!(holders.is_subset(&names), "{holders:?}");
    let values = with_alerts(Value::from_iter(holders.into_iter().map(|name| (name, json!({"for": "30m"})))));
    assert!(!rule_file(values.clone()).to_string().contains("held back by"));
    expect_firing(values, &[], &[]);
}

/// By default, the stack takes monitors and rules with the name of its release, and dashboards with the sidecar's label.
/// It looks in every namespace.
#[test]
fn kube_prometheus_stack_selects_the_monitor_the_rules_and_the_dashboards() {
    let on = json!({"enabled": true});
    for (monitor, kind, release) in
        [("serviceMonitor", "ServiceMonitor", "stack"), ("podMonitor", "PodMonitor", "2026")]
    {
        let values = json!({"prometheusRelease": release, monitor: on, "prometheusRule": on, "dashboards": on});
        let objects: Vec<Value> = serde_saphyr::from_multiple(render(values).succeeded()).unwrap();
        let selected = |label: &str, value: &str| {
            let matching = objects.iter().filter(|object| object["metadata"]["labels"][label] == value);
            Vec::from_iter(matching.map(|object| object["kind"].as_str().unwrap()))
        };
        assert_eq!(BTreeSet::from_iter(selected("release", release)), BTreeSet::from([kind, "PrometheusRule"]));
        let files = fs::read_dir(format!("{CHART}/files/dashboards")).unwrap().map(|entry| entry.unwrap().path());
        let dashboards = files.filter(|path| path.extension().is_some_and(|ending| ending == "json")).count();
        assert_eq!(selected("grafana_dashboard", "1"), vec!["ConfigMap"; dashboards]);
    }
    let values = json!({"prometheusRelease": "a", "prometheusRule": {"enabled": true, "labels": {"release": "b"}}});
    assert_eq!(rendered("PrometheusRule", values)["metadata"]["labels"]["release"], "b");
}

#[test]
fn the_values_in_the_manual_are_accepted() {
    for page in [ALERTS_PAGE, KUBERNETES_PAGE] {
        assert!(page.contains("```yaml\n"));
        for block in page.split("```yaml\n").skip(1) {
            let values: Value = serde_saphyr::from_str(block.split_once("```").unwrap().0).unwrap();
            render(values.clone()).succeeded();
            if values["prometheusRule"]["enabled"] == true {
                expect_firing(values, &[], &[]);
            }
        }
    }
}
