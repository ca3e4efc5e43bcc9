//! What the chart makes of its values.

use std::{collections::BTreeSet, fs};

use serde_json::{Value, json};

use crate::{
    cluster::{CHART, with_file},
    support::{Run, exporter},
};

fn render(values: Value) -> Run {
    with_file("helm", &["template", CHART, "--kube-version=1.34.0"], &values)
}

fn rendered(kind: &str, values: Value) -> Value {
    let objects: Vec<Value> = serde_saphyr::from_multiple(render(values).succeeded()).unwrap();
    objects.into_iter().find(|object| object["kind"] == kind).unwrap()
}

fn container(values: Value) -> Value {
    rendered("DaemonSet", values)["spec"]["template"]["spec"]["containers"][0].take()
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
    assert_eq!(container["env"][1]["name"], "AMD_EXPORTER_OTLP_HEADERS");
    assert_eq!(container["env"][2]["name"], "STATE_DIRECTORY");
    covered.extend(["otlp.headers", "state.folder"].map(Into::into));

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
        (json!({"config": {"metrics": ["tmep"]}}), "/config/metrics"),
        (json!({"config": {"workload": {"pids": true}}}), "needs features.processes"),
        (json!({"podMonitor": {"interval": "30 seconds"}}), "/podMonitor/interval"),
        (json!({"dme": {"config": {"ServerPort": 1}}}), "need dme.enabled"),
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
        ("pods", 0, false, json!(null), "/host/var/lib/kubelet/pod-resources"),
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
            !["config", "sys-bus", "sys-class", "sys-devices", "sys-module", "state", "cpuinfo", "osrelease"]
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
