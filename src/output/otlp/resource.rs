//! Who is pushing: the service, its host and, in a pod, its node.

use std::env;

use opentelemetry::KeyValue;
use opentelemetry_sdk::Resource;

use crate::{config::otlp::OtlpSettings, model::Cpu};

pub struct Host {
    /// The kernel's, which in a pod is the pod's name.
    pub name: String,
    pub cpu: Option<Cpu>,
}

pub fn resource(settings: &OtlpSettings, host: &Host) -> Resource {
    let given = |key: &str| settings.resource_attributes.iter().rfind(|(own, _)| own == key).map(|(_, value)| value);
    let kubernetes_node = given("k8s.node.name").or(settings.kubernetes_node.as_ref());
    let named = kubernetes_node.or(given("host.name"));
    if settings.in_pod && named.or(given("service.instance.id")).is_none() {
        tracing::warn!(
            "OTLP calls this node {:?}, which may be the pod's name; set NODE_NAME from spec.nodeName",
            host.name
        );
    }
    let node = named.unwrap_or(&host.name);
    let architecture = match env::consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        "powerpc64" => "ppc64",
        other => other,
    };
    let cpu = host.cpu.clone().unwrap_or_default();
    let own = [
        ("service.name", Some(env!("CARGO_PKG_NAME"))),
        ("service.version", Some(env!("CARGO_PKG_VERSION"))),
        // Prometheus makes its `instance` label from this. Without it, the series of all nodes merge.
        ("service.instance.id", Some(node)),
        ("host.name", Some(node)),
        ("host.arch", Some(architecture)),
        ("host.cpu.vendor.id", cpu.vendor_id.as_deref()),
        ("host.cpu.family", cpu.family.as_deref()),
        ("host.cpu.model.id", cpu.model.as_deref()),
        ("host.cpu.model.name", cpu.model_name.as_deref()),
        ("k8s.node.name", kubernetes_node.map(String::as_str)),
    ];
    Resource::builder_empty()
        .with_attributes(own.into_iter().filter_map(|(key, value)| Some(KeyValue::new(key, value?.to_owned()))))
        .with_attributes(
            settings.resource_attributes.iter().map(|(key, value)| KeyValue::new(key.clone(), value.clone())),
        )
        .with_attributes(settings.service_name.clone().map(|name| KeyValue::new("service.name", name)))
        .build()
}
