//! docs/start/kubernetes.md, as written.

use std::process::Command;

use serde_json::json;

use crate::{
    cluster::{CHART, GpuPod, kubectl, machine, object, with_file},
    support::{
        Run,
        manual::{Block, Terminal, blocks},
    },
};

/// Stands in for kube-prometheus-stack's object, with that chart's default selector.
fn add_prometheus(release: &str) {
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let definition = json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": "prometheuses.monitoring.coreos.com"},
        "spec": {
            "group": "monitoring.coreos.com",
            "scope": "Namespaced",
            "names": {"kind": "Prometheus", "plural": "prometheuses", "singular": "prometheus"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
        },
    });
    with_file("kubectl", &["apply"], &definition).succeeded();
    kubectl(&["wait", "--for=condition=Established", "crd/prometheuses.monitoring.coreos.com"]);
    let spec = json!({"serviceMonitorSelector": {"matchLabels": {"release": release}}});
    let prometheus = json!({"apiVersion": "monitoring.coreos.com/v1", "kind": "Prometheus", "metadata": {"name": "stack"}, "spec": spec});
    with_file("kubectl", &["apply"], &prometheus).succeeded();
}

#[test]
fn it_ends_in_a_page_and_in_objects_that_the_stack_selects() {
    let (machine, terminal, _owner) = (machine(), Terminal::new(), GpuPod::start());
    add_prometheus("any-name");
    std::os::unix::fs::symlink(CHART, terminal.folder.path().join("helm")).unwrap();
    // tests/ship/images has built the Dockerfile, and the cluster has that image.
    terminal.stand_in("docker", r#"[ "$1" = build ] || ctr -n k8s.io images tag localhost/amd-exporter:exporter "$2""#);
    terminal.stand_in("helm", &format!(r#"exec helm "$@" --set hostPaths.sys={}/sys"#, machine.root().display()));

    // One shell runs them all, since later blocks use the variables of earlier ones.
    let blocks = blocks("docs/start/kubernetes.md");
    let script = String::from_iter(blocks.iter().filter_map(Block::script));
    let open = "curl -sf --noproxy '*' --retry 20 --retry-all-errors --retry-delay 1 http://localhost:9450";
    let node = object(&["nodes"])["items"][0]["metadata"]["name"].as_str().unwrap().to_owned();
    let mut shell = terminal.command(&format!("{} &\n{open}", script.trim()));
    let page = Run::of(shell.env("REGISTRY", "localhost").env("NODE", &node));
    blocks.iter().for_each(|block| block.assert_shows(page.succeeded()));
    assert!(page.output.contains(&format!("<h1>{node} ")), "{}", page.output);
    assert!(page.succeeded().contains("pod default/two-gpus"), "{}", page.output);

    let count = |kinds, selector| {
        object(&[kinds, "--all-namespaces", "--selector", selector])["items"].as_array().unwrap().len()
    };
    assert_eq!(
        [count("servicemonitors,prometheusrules", "release=any-name"), count("configmaps", "grafana_dashboard=1")],
        [2, 6]
    );
    Run::of(Command::new("helm").args(["uninstall", "amd-exporter", "--namespace", "amd-exporter", "--wait"]))
        .succeeded();
}
