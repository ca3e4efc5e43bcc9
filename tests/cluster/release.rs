//! An installed chart, and its pod.

use std::process::Command;

use serde_json::Value;

use crate::{
    cluster::{CHART, kubectl, object, with_file},
    support::{Machine, Run, Scrape, get},
};

pub const NAME: &str = "amd-exporter";
pub const ITS_OBJECTS: &str = "--selector=app.kubernetes.io/name=amd-exporter";
pub const KINDS: &str =
    "daemonsets,pods,services,configmaps,servicemonitors,podmonitors,prometheusrules,networkpolicies,serviceaccounts";

/// Uninstalled when dropped.
pub struct Release<'a>(pub &'a Machine);

impl Release<'_> {
    /// Installs or upgrades, and returns the pod.
    #[track_caller]
    pub fn apply(&self, image: &str, values: Value) -> Value {
        // With one folder of state, a test would miss the hardware of the test before it.
        let paths = format!("hostPaths.sys={0}/sys,hostPaths.state={0}/state", self.0.root().display());
        let image = format!("image.repository=localhost/amd-exporter,image.tag={image},image.pullPolicy=Never");
        let arguments =
            ["upgrade", "--install", NAME, CHART, "--wait", "--timeout=90s", "--set", &paths, "--set", &image];
        let run = with_file("helm", &arguments, &values);
        assert!(run.status.success(), "{}\n{}", run.log, kubectl(&["describe", "pods"]));
        kubectl(&["rollout", "status", "daemonset", NAME, "--timeout=90s"]);
        object(&["pods", ITS_OBJECTS])["items"][0].take()
    }
}

impl Drop for Release<'_> {
    fn drop(&mut self) {
        Run::of(Command::new("helm").args(["uninstall", NAME, "--wait", "--cascade=foreground"]));
        // The next install would adopt an object that is still being deleted, and then lose it.
        Run::of(Command::new("kubectl").args(["wait", "--for=delete", "--timeout=90s", KINDS, ITS_OBJECTS]));
    }
}

pub fn scrape(pod: &Value) -> Scrape {
    let port = &pod["spec"]["containers"][0]["ports"][0]["containerPort"];
    let url = format!("http://{}:{port}/metrics", pod["status"]["podIP"].as_str().unwrap());
    Scrape::parse(get(&url, &[]).unwrap().text())
}

pub fn inside(pod: &Value, script: &str) -> String {
    kubectl(&["exec", pod["metadata"]["name"].as_str().unwrap(), "--", "sh", "-c", script])
}

pub fn warnings(pod: &Value) -> Vec<String> {
    kubectl(&["logs", pod["metadata"]["name"].as_str().unwrap()])
        .lines()
        .filter(|line| line.contains("level=warn"))
        .map(Into::into)
        .collect()
}

/// The lab's Python, which has grpcio and the kubelet's protocol, with one of our scripts.
pub fn python(script: &str) -> Command {
    let cache = std::env::var("LAB_CACHE").unwrap();
    let mut command = Command::new(format!("{cache}/venv/bin/python"));
    command.arg(format!("{}/tests/support/{script}", env!("CARGO_MANIFEST_DIR")));
    command.env("PYTHONPATH", format!("{cache}/protos")).env("PYTHONDONTWRITEBYTECODE", "1");
    command
}
