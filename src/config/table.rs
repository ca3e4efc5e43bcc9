//! Every setting, one row each. Its flag, variable, TOML key, chart value and line in the sample file follow from it.

use super::kind::Kind::{self, *};

pub const VARIABLE_PREFIX: &str = "AMD_EXPORTER_";

pub struct Setting {
    pub name: &'static str,
    pub kind: Kind,
    pub default: &'static str,
    pub help: &'static str,
    /// Shown in the sample file where there is no default.
    pub example: &'static str,
    /// OpenTelemetry's variables for it, the weakest first.
    pub standard: &'static [&'static str],
    /// False if the chart sets it from values of its own, as it does for secrets and mounts.
    pub in_chart: bool,
}

const fn row(name: &'static str, kind: Kind, default: &'static str, help: &'static str) -> Setting {
    Setting { name, kind, default, help, example: "", standard: &[], in_chart: true }
}

impl Setting {
    const fn example(self, example: &'static str) -> Self {
        Self { example, ..self }
    }

    const fn standard(self, standard: &'static [&'static str]) -> Self {
        Self { standard, ..self }
    }

    const fn set_by_chart(self) -> Self {
        Self { in_chart: false, ..self }
    }

    /// Empty text means the default.
    pub fn value(&self, text: &str) -> Result<serde_json::Value, String> {
        self.kind.value(Some(text.trim()).filter(|text| !text.is_empty()).unwrap_or(self.default))
    }

    pub fn variable(&self) -> String {
        VARIABLE_PREFIX.to_owned() + &self.name.to_uppercase().replace(['.', '-'], "_")
    }

    /// TOML cannot have `counters` as both a value and a table.
    pub fn key(&self) -> &'static str {
        if self.name == "counters" { "counters.select" } else { self.name }
    }
}

pub const SECTIONS: &[(&str, &[Setting])] = &[
    ("Settings", GENERAL),
    ("Workloads", WORKLOADS),
    ("Health and events", HEALTH),
    ("Kubernetes's API server", KUBERNETES),
    ("Hardware counters", COUNTERS),
    ("OTLP", OTLP),
    ("AMD's device-metrics-exporter", DME),
];

pub fn settings() -> impl Iterator<Item = &'static Setting> + Clone {
    SECTIONS.iter().flat_map(|(_, settings)| *settings)
}

const COUNT: Kind = Number(0, u32::MAX as u64);

#[rustfmt::skip]
const GENERAL: &[Setting] = &[
    row("web.listen-address", Text("ADDRESS"), ":9450",
        "Where to serve: :PORT, HOST:PORT, [::1]:PORT, or none to only push").set_by_chart(),
    row("web.config.file", Path("FILE"), "", "TLS and basic auth, in the format of Prometheus's exporter-toolkit")
        .example("/etc/amd-exporter/web.yml").set_by_chart(),
    row("web.job-names", Switch, "true", "Serve each Slurm job's user, account and name; =false leaves them off the port"),
    row("config.file", Path("FILE"), "", "A TOML file of settings").set_by_chart(),
    row("path.rootfs", Text("FOLDER"), "/", "Where the host's sys/, proc/, dev/, run/ and var/ are").set_by_chart(),
    row("state.folder", Text("FOLDER"), "",
        "Where the node's history is kept, or none [default: $STATE_DIRECTORY, or amd-exporter in the XDG state folder]")
        .example("/var/lib/amd-exporter").set_by_chart(),
    row("backend", Choice(&["auto", "amdsmi", "sysfs"]), "auto", "How to read GPUs: amdsmi, sysfs or auto"),
    row("amdsmi.library", Path("PATH"), "",
        "libamd_smi or its folder; else $ROCM_PATH/lib, /opt/rocm*/lib and the loader's path are searched")
        .example("/opt/rocm/lib"),
    row("metrics", Groups, "all", "Groups of metrics, such as busy,temp,power, or none; `list` shows them"),
    row("devices", List("GPUS"), "all", "GPUs by number (0,2-5) or PCI address, or none"),
    row("collect.timeout", Duration("50ms", "10m"), "3s", "Each device's deadline"),
    row("collect.slow-interval", Duration("0", "1h"), "30s",
        "The least time between reads of ECC counts, bad pages, limits and clock ranges; 0 reads them in every poll"),
    row("labels.instance", Text("NAME"), "block_instance", "The name of the label that tells a block's copies apart"),
    row("names", List("NAMES"), "native", "native, dme for those of AMD's device-metrics-exporter, or native,dme"),
    row("demo", SwitchOr(&["mi300x", "mi300x-cpx", "radeon", "apu"]), "false",
        "Serve a simulated 8 x MI300X node, or =mi300x-cpx, =radeon or =apu").example("mi300x"),
    row("log.level", Choice(&["error", "warn", "info", "debug"]), "info", "What to log: error, warn, info or debug"),
    row("log.format", Choice(&["logfmt", "json"]), "logfmt", "The log's format: logfmt or json"),
    row("pause.file", Path("FILE"), "",
        "While this or FILE.* exists, neither amd-smi nor counters touch the GPUs \
         [default: run/amd-exporter/pause under --path.rootfs]").example("/run/amd-exporter/pause"),
];

#[rustfmt::skip]
const WORKLOADS: &[Setting] = &[
    row("workload.processes", Switch, "true",
        "Look at the processes that use GPUs; =false leaves only what schedulers tell"),
    row("workload.pids", Switch, "false", "Give each process its own series, with its id and program"),
    row("workload.occupancy", Switch, "false",
        "Sample each workload's compute units, for which the driver writes registers"),
    row("workload.limit", Number(1, 100_000), "1000", "The most pairs of GPU and workload to serve"),
    row("workload.scan-interval", Duration("50ms", "1day"), "1m",
        "The longest time until a new user of graphics or video is found"),
    row("workload.kubelet-socket", Text("PATH"), "",
        "The pod-resources socket, or none [default: var/lib/kubelet/pod-resources/kubelet.sock under --path.rootfs]")
        .example("/var/lib/kubelet/pod-resources/kubelet.sock"),
];

#[rustfmt::skip]
const HEALTH: &[Setting] = &[
    row("health.max-uncorrectable", List("NUMBER"), "0",
        "The uncorrectable ECC errors that a healthy GPU may have; add BLOCK=NUMBER for a block's own limit"),
    row("health.error-age", DurationOrNever, "24h", "When such an error stops counting after a reset by the driver, or never"),
    row("health.max-pending-pages", COUNT, "0", "The pages that may be pending retirement"),
    row("health.max-retired-pages", COUNT, "100", "The pages that may be retired"),
    row("health.temperature-margin", Number(0, 100), "0", "How many degrees below its critical limit a sensor is too hot"),
    row("health.sustain", Duration("50ms", "1year"), "1m",
        "How long a GPU may be silent, frozen or too hot, an XGMI link down, or a busy Radeon's link slow or narrow"),
    row("health.wait-limit", Duration("50ms", "1year"), "30m",
        "How long to wait for a driver that is starting or unloaded, or for a reset, before it needs a person"),
    row("health.expected-gpus", Number(0, 1024), "0",
        "How many GPUs this node should have, in case one was gone before the first start"),
    row("health.ignore", List("CHECKS"), "", "Checks to leave out, such as pcie_width").example("pcie_width"),
    row("events.kernel-log", Choice(&["auto", "syslog", "none"]), "auto",
        "How to read the kernel log: auto tries /dev/kmsg and then syslog(2); or syslog, or none"),
];

#[rustfmt::skip]
const KUBERNETES: &[Setting] = &[
    row("kubernetes.pods", Switch, "false", "Watch this node's pods, for their controllers, groups and labels"),
    row("kubernetes.pod-labels", List("KEYS"), "", "The labels of pods to serve, such as team").example("team"),
    row("kubernetes.group-labels", List("KEYS"), "", "Further labels by which pods that work in step are known")
        .example("batch.kubernetes.io/job-name"),
    row("kubernetes.node-condition", Switch, "false", "Keep the verdict in the node's condition AmdGpuUnfit"),
    row("kubernetes.events", Switch, "false", "Add an Event to each pod that a fault hits; this also watches the pods"),
];

#[rustfmt::skip]
const COUNTERS: &[Setting] = &[
    row("counters", List("NAMES"), "off",
        "Hardware counters to count: default, or names such as TCC_HIT; `list --counters` shows them")
        .example("default"),
    row("counters.dimensions", List("NAMES"), "all",
        "The dimensions to keep as labels, such as xcc, or none; the others are folded"),
    row("counters.max-series", Number(1, 1_000_000), "20000", "A selection with more series is refused"),
    row("counters.interval", Duration("100ms", "1h"), "30s", "The time between cycles of counting"),
    row("counters.window", Duration("1ms", "10s"), "200ms", "How long each pass counts"),
    row("counters.timeout", Duration("100ms", "10m"), "30s", "The counting child's deadline, its windows aside"),
    row("counters.library", Path("PATH"), "",
        "librocprofiler-sdk, libhsakmt or their folder; else they are searched for as libamd_smi is")
        .example("/opt/rocm/lib"),
];

#[rustfmt::skip]
const OTLP: &[Setting] = &[
    row("otlp.endpoint", Text("URL"), "", "Push to this collector, such as http://localhost:4318")
        .example("http://localhost:4318")
        .standard(&["OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_METRICS_ENDPOINT"]),
    row("otlp.logs-endpoint", Text("URL"), "", "Push events as log records to this collector, or none [default: --otlp.endpoint]")
        .example("http://localhost:4318").standard(&["OTEL_EXPORTER_OTLP_LOGS_ENDPOINT"]),
    row("otlp.protocol", Choice(&["http/protobuf", "grpc"]), "http/protobuf", "How to push: http/protobuf or grpc")
        .standard(&["OTEL_EXPORTER_OTLP_PROTOCOL", "OTEL_EXPORTER_OTLP_METRICS_PROTOCOL"]),
    row("otlp.interval", Duration("100ms", "1day"), "60s", "The time between pushes")
        .standard(&["OTEL_METRIC_EXPORT_INTERVAL"]),
    row("otlp.timeout", Duration("1ms", "1day"), "10s", "The limit on one request and its retries")
        .standard(&["OTEL_EXPORTER_OTLP_TIMEOUT", "OTEL_EXPORTER_OTLP_METRICS_TIMEOUT"]),
    row("otlp.push-timeout", Duration("1ms", "1day"), "30s", "The limit on all the requests of a push")
        .standard(&["OTEL_METRIC_EXPORT_TIMEOUT"]),
    row("otlp.temporality", Choice(&["cumulative", "delta", "lowmemory"]), "cumulative",
        "How counters are pushed: cumulative or delta")
        .standard(&["OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE"]),
    row("otlp.names", Choice(&["native", "semconv"]), "native",
        "native, or semconv for hw.* and system.cpu.*, which the dashboards and alerts do not know"),
    row("otlp.compression", Choice(&["none", "gzip"]), "none", "How to compress requests: none or gzip")
        .standard(&["OTEL_EXPORTER_OTLP_COMPRESSION", "OTEL_EXPORTER_OTLP_METRICS_COMPRESSION"]),
    row("otlp.headers", Text("PAIRS"), "", "Headers, as key=value,key=value; give secrets by variable or file")
        .example("X-Scope-OrgID=hpc").set_by_chart()
        .standard(&["OTEL_EXPORTER_OTLP_HEADERS", "OTEL_EXPORTER_OTLP_METRICS_HEADERS"]),
    row("otlp.resource-attributes", List("PAIRS"), "", "Attributes of this node, as key=value,key=value")
        .example("cluster=hpc").standard(&["OTEL_RESOURCE_ATTRIBUTES"]),
    row("otlp.ca-file", Path("FILE"), "", "PEM certificates to trust in place of the system's")
        .example("/etc/amd-exporter/ca.pem").set_by_chart()
        .standard(&["OTEL_EXPORTER_OTLP_CERTIFICATE", "OTEL_EXPORTER_OTLP_METRICS_CERTIFICATE"]),
    row("otlp.cert-file", Path("FILE"), "", "A PEM client certificate, for mutual TLS")
        .example("/etc/amd-exporter/client.pem").set_by_chart()
        .standard(&["OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE", "OTEL_EXPORTER_OTLP_METRICS_CLIENT_CERTIFICATE"]),
    row("otlp.key-file", Path("FILE"), "", "The client certificate's PEM key")
        .example("/etc/amd-exporter/client.key").set_by_chart()
        .standard(&["OTEL_EXPORTER_OTLP_CLIENT_KEY", "OTEL_EXPORTER_OTLP_METRICS_CLIENT_KEY"]),
];

#[rustfmt::skip]
const DME: &[Setting] = &[
    row("dme.config", Path("FILE"), "", "Its config.json, which also turns on its names and port")
        .example("/etc/metrics/config.json").set_by_chart(),
    row("dme.prefix", Text("PREFIX"), "amd_", "What its names start with, or none"),
    row("dme.health", Switch, "false", "Serve its health socket, for AMD's device plugin"),
    row("dme.health-socket", Path("PATH"), "", "Serve that socket here, in place of its usual path under --path.rootfs")
        .example("/var/lib/amd-metrics-exporter/health.socket"),
];
