//! What the chart grants and tolerates, and how it fits other people's clusters.

use serde_json::{Value, json};

use crate::{
    cluster::{CHART, with_file},
    rendering::{expect_firing, render, rendered, rule_file},
};

fn objects(text: &str) -> Vec<Value> {
    serde_saphyr::from_multiple(text).unwrap()
}

fn pod(values: Value) -> Value {
    rendered("DaemonSet", values)["spec"]["template"]["spec"].take()
}

#[test]
fn the_default_pod_has_no_rights_and_each_feature_adds_only_its_own() {
    let mut kinds: Vec<_> =
        objects(render(json!({})).succeeded()).iter().map(|each| each["kind"].to_string()).collect();
    kinds.sort();
    assert_eq!(kinds.concat(), r#""ConfigMap""DaemonSet""Service""ServiceAccount""#);
    assert_eq!(pod(json!({"features": {"healthSocket": true}}))["automountServiceAccountToken"], false);
    for (feature, expected) in [
        ("podInfo", json!([[["pods"], ["list", "watch"]]])),
        ("nodeCondition", json!([[["nodes/status"], ["get", "patch"]]])),
        ("podEvents", json!([[["pods"], ["list", "watch"]], [["events"], ["create"]]])),
    ] {
        let values = json!({"features": {feature: true}, "networkPolicy": {"enabled": true}});
        let rules = rendered("ClusterRole", values.clone())["rules"].take();
        let rights = rules.as_array().unwrap().iter().map(|rule| json!([rule["resources"], rule["verbs"]]));
        assert_eq!(rights.collect::<Value>(), expected);
        assert_eq!(rendered("NetworkPolicy", values)["spec"]["policyTypes"], json!(["Ingress"]));
    }
}

#[test]
fn a_pod_that_opens_the_gpus_leaves_for_partitioning_and_upgrades() {
    let tolerations = pod(json!({"features": {"counters": true}}))["tolerations"].take();
    let keys: Vec<_> = tolerations.as_array().unwrap().iter().map(|each| &each["key"]).collect();
    assert_eq!(keys, ["amd.com/gpu", "amd-gpu-unhealthy"]);
}

#[test]
fn on_openshift_the_account_gets_an_scc_that_covers_the_pod() {
    let arguments = ["template", "gpu", CHART, "--kube-version=1.32.0", "--api-versions=security.openshift.io/v1"];
    let values = json!({"features": {"processes": true, "events": true}, "serviceAccount": {"name": "own"}});
    let all = objects(with_file("helm", &arguments, &values).succeeded());
    let of_kind = |kind: &str| all.iter().find(|each| each["kind"] == kind).unwrap();
    let (scc, pod) = (of_kind("SecurityContextConstraints"), &of_kind("DaemonSet")["spec"]["template"]["spec"]);
    assert_eq!([&pod["serviceAccountName"], &of_kind("ServiceAccount")["metadata"]["name"]], ["own"; 2]);
    assert_eq!(
        (&scc["users"], &scc["allowPrivilegedContainer"]),
        (&json!(["system:serviceaccount:default:own"]), &json!(false))
    );
    let security = &pod["containers"][0]["securityContext"];
    let allowed = scc["allowedCapabilities"].as_array().unwrap();
    assert!(security["capabilities"]["add"].as_array().unwrap().iter().all(|each| allowed.contains(each)));
    assert_eq!(security["seLinuxOptions"]["type"], "spc_t");
}

#[test]
fn no_group_of_rules_is_over_mimirs_default_limit() {
    let file = rule_file(json!({"prometheusRule": {"enabled": true}}));
    for group in file["groups"].as_array().unwrap() {
        assert!(group["rules"].as_array().unwrap().len() <= 20, "{}", group["name"]);
    }
}

#[test]
fn rules_and_dashboards_take_other_names_for_the_cluster_and_the_owners_namespace() {
    let on = json!({"enabled": true});
    let names = json!({"cluster": "site", "namespace": "exported_namespace"});
    let renamed = json!({"prometheusRule": on, "dashboards": on, "labelNames": names});
    let owner =
        [("amd_gpu_workload_info", r#"kind="pod", namespace="gpu-ops", exported_namespace="ml", pod="p""#, 1.0)];
    expect_firing(json!({"prometheusRule": on}), &owner, &["AmdExporterOwnersRenamed"]);
    expect_firing(renamed.clone(), &owner, &[]);

    let mut queries = Vec::new();
    let mut open = vec![rule_file(renamed.clone())];
    for map in objects(render(renamed).succeeded())
        .iter()
        .filter(|each| each["metadata"]["labels"]["grafana_dashboard"] == "1")
    {
        open.extend(
            map["data"].as_object().unwrap().values().map(|text| serde_json::from_str(text.as_str().unwrap()).unwrap()),
        );
    }
    while let Some(value) = open.pop() {
        queries.extend(["expr", "query", "url"].iter().filter_map(|key| value[key].as_str()).map(String::from));
        match value {
            Value::Array(items) => open.extend(items),
            Value::Object(fields) => open.extend(fields.into_values()),
            _ => {}
        }
    }
    let text = queries.join(" ");
    let count = |name| text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| *word == name).count();
    assert_eq!([count("cluster"), count("namespace")], [0, 0]);
    assert!(count("site") > 100 && count("exported_namespace") > 100);
}
