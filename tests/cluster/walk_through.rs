//! docs/start/kubernetes.md and the task pages that go on from it, as written.

use std::process::Command;

use serde_json::json;

use crate::{
    cluster::{CHART, GpuPod, kubectl, machine, object, with_file},
    release::python,
    support::{
        Run, eventually,
        manual::{self, Block, Terminal},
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

/// It is last by name, since its device plugin replaces the lab's.
#[test]
fn it_leads_to_a_page_to_objects_that_the_stack_selects_and_to_a_broken_gpu_that_gets_no_pods() {
    let (machine, terminal, owner) = (machine(), Terminal::new(), GpuPod::start());
    add_prometheus("any-name");
    std::os::unix::fs::symlink(CHART, terminal.folder.path().join("helm")).unwrap();
    // tests/ship/images has built the Dockerfile, and the cluster has that image.
    terminal.stand_in("docker", r#"[ "$1" = build ] || ctr -n k8s.io images tag localhost/amd-exporter:exporter "$2""#);
    let paths = format!("hostPaths.sys={0}/sys,hostPaths.dme={0}/dme", machine.root().display());
    terminal.stand_in("helm", &format!(r#"exec helm "$@" --set {paths},config.collect.slow-interval=0"#));

    // One shell runs them all, since later blocks use the variables of earlier ones.
    let mut blocks = manual::blocks("docs/start/kubernetes.md");
    let when_broken = blocks.pop().unwrap();
    let script = String::from_iter(blocks.iter().filter_map(Block::script));
    let open = "curl -sf --noproxy '*' --retry 20 --retry-all-errors --retry-delay 1 http://localhost:9450";
    let node = object(&["nodes"])["items"][0]["metadata"]["name"].as_str().unwrap().to_owned();
    let mut shell = terminal.command(&format!("{} &\n{open}", script.trim()));
    let page = Run::of(shell.env("REGISTRY", "localhost").env("NODE", &node));
    blocks.iter().for_each(|block| block.assert_shows(page.succeeded()));
    assert!(page.output.contains(&format!("<h1>{node}<")), "{}", page.output);
    assert!(page.succeeded().contains("pod default/two-gpus"), "{}", page.output);

    let count = |kinds, selector| {
        object(&[kinds, "--all-namespaces", "--selector", selector])["items"].as_array().unwrap().len()
    };
    assert_eq!(
        [count("servicemonitors,prometheusrules", "release=any-name"), count("configmaps", "grafana_dashboard=1")],
        [2, 7]
    );

    let socket = machine.root().join("dme/amdgpu_device_metrics_exporter_grpc.socket");
    let mut plugin = python("device_plugin.py").arg(socket).spawn().unwrap();
    let gpu = machine.node.gpus.iter().position(|gpu| gpu.address() == owner.gpus()[0]).unwrap();
    machine.put(gpu, "ras/umc_err_count", "ue: 1\nce: 0\n");
    let shown = eventually("the kubelet offers seven GPUs", || {
        let run = Run::of(terminal.command(&when_broken.script().unwrap()).env("NODE", &node));
        ["True", "7 of 8", "AmdGpuUnfit", "AmdGpuHardwareFault"]
            .iter()
            .all(|words| run.output.contains(words))
            .then_some(run.output)
    });
    when_broken.assert_shows(&shown);
    drop(owner);
    for page in ["docs/tasks/failed-gpu.md", "docs/tasks/maintenance.md", "docs/tasks/amd-operator.md"] {
        for block in manual::blocks(page).iter().filter(|block| block.suite == "cluster") {
            block.assert_shows(Run::of(terminal.command(&block.script().unwrap()).env("NODE", &node)).succeeded());
        }
    }
    plugin.kill().unwrap();
    plugin.wait().unwrap();
    Run::of(Command::new("helm").args(["uninstall", "amd-exporter", "--namespace", "amd-exporter", "--wait"]))
        .succeeded();
}
