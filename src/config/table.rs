//! Every setting. Its flag, variable and TOML key all follow from its name.

pub const VARIABLE_PREFIX: &str = "AMD_EXPORTER_";

/// The placeholder of a flag that needs no value.
pub const SWITCH: &str = "BOOL";

pub struct Setting {
    pub name: &'static str,
    pub placeholder: &'static str,
    pub default: &'static str,
    pub help: &'static str,
    /// OpenTelemetry's variables for it, the weakest first.
    pub standard: &'static [&'static str],
}

impl Setting {
    const fn or_standard(self, standard: &'static [&'static str]) -> Self {
        Self { standard, ..self }
    }

    pub fn variable(&self) -> String {
        VARIABLE_PREFIX.to_owned() + &self.name.to_uppercase().replace(['.', '-'], "_")
    }
}

const fn setting(name: &'static str, placeholder: &'static str, default: &'static str, help: &'static str) -> Setting {
    Setting { name, placeholder, default, help, standard: &[] }
}

pub const SETTINGS: &[Setting] = &[
    LISTEN_ADDRESS,
    WEB_CONFIG_FILE,
    CONFIG_FILE,
    ROOTFS,
    BACKEND,
    AMDSMI_LIBRARY,
    METRICS,
    DEVICES,
    TIMEOUT,
    INSTANCE_LABEL,
    NAMES,
    DEMO,
    LOG_LEVEL,
    LOG_FORMAT,
    PAUSE_FILE,
    WORKLOAD_PROCESSES,
    WORKLOAD_PIDS,
    WORKLOAD_OCCUPANCY,
    WORKLOAD_LIMIT,
    WORKLOAD_SCAN_INTERVAL,
    KUBELET_SOCKET,
    HEALTH_MAX_UNCORRECTABLE,
    HEALTH_ERROR_AGE,
    HEALTH_MAX_PENDING_PAGES,
    HEALTH_MAX_RETIRED_PAGES,
    HEALTH_TEMPERATURE_MARGIN,
    HEALTH_SUSTAIN,
    HEALTH_IGNORE,
    COUNTERS,
    COUNTERS_DIMENSIONS,
    COUNTERS_MAX_SERIES,
    COUNTERS_INTERVAL,
    COUNTERS_WINDOW,
    COUNTERS_TIMEOUT,
    COUNTERS_LIBRARY,
    OTLP_ENDPOINT,
    OTLP_PROTOCOL,
    OTLP_INTERVAL,
    OTLP_TIMEOUT,
    OTLP_PUSH_TIMEOUT,
    OTLP_TEMPORALITY,
    OTLP_NAMES,
    OTLP_COMPRESSION,
    OTLP_HEADERS,
    OTLP_RESOURCE_ATTRIBUTES,
    OTLP_CA_FILE,
    OTLP_CERT_FILE,
    OTLP_KEY_FILE,
    DME_CONFIG,
    DME_PREFIX,
    DME_HEALTH,
    DME_HEALTH_SOCKET,
];

pub const LISTEN_ADDRESS: Setting = setting(
    "web.listen-address",
    "ADDRESS",
    ":9450",
    "Where to serve: :PORT, HOST:PORT, [::1]:PORT, or none to only push",
);
pub const WEB_CONFIG_FILE: Setting =
    setting("web.config.file", "FILE", "", "TLS and basic auth, in the format of Prometheus's exporter-toolkit");
pub const CONFIG_FILE: Setting = setting("config.file", "FILE", "", "A TOML file of settings");
pub const ROOTFS: Setting =
    setting("path.rootfs", "FOLDER", "/", "Where the host's sys/, proc/, dev/, run/ and var/ are");
pub const BACKEND: Setting = setting("backend", "NAME", "auto", "How to read GPUs: amdsmi, sysfs or auto");
pub const AMDSMI_LIBRARY: Setting = setting(
    "amdsmi.library",
    "PATH",
    "",
    "libamd_smi or its folder; else $ROCM_PATH/lib, /opt/rocm*/lib and the loader's path are searched",
);
pub const METRICS: Setting =
    setting("metrics", "GROUPS", "all", "Groups of metrics, such as busy,temp,power, or none; `list` shows them");
pub const DEVICES: Setting = setting("devices", "GPUS", "all", "GPUs by number (0,2-5) or PCI address, or none");
pub const TIMEOUT: Setting =
    setting("collect.timeout", "DURATION", "3s", "Each device's deadline; a scrape's own timeout shortens it");
pub const INSTANCE_LABEL: Setting =
    setting("labels.instance", "NAME", "block_instance", "The name of the label that tells a block's copies apart");
pub const NAMES: Setting =
    setting("names", "NAMES", "native", "native, dme for those of AMD's device-metrics-exporter, or native,dme");
pub const DEMO: Setting =
    setting("demo", "NODE", "false", "Serve a simulated 8 x MI300X node, or =mi300x-cpx, =radeon or =apu");
pub const LOG_LEVEL: Setting = setting("log.level", "LEVEL", "info", "error, warn, info or debug");
pub const LOG_FORMAT: Setting = setting("log.format", "FORMAT", "logfmt", "logfmt or json");
pub const PAUSE_FILE: Setting = setting(
    "pause.file",
    "FILE",
    "",
    "While this or FILE.* exists, neither amd-smi nor counters touch the GPUs [default: run/amd-exporter/pause under --path.rootfs]",
);

pub const WORKLOAD_PROCESSES: Setting = setting(
    "workload.processes",
    SWITCH,
    "true",
    "Look at the processes that use GPUs; =false leaves only what schedulers tell",
);
pub const WORKLOAD_PIDS: Setting =
    setting("workload.pids", SWITCH, "false", "Give each process its own series, with its id and program");
pub const WORKLOAD_OCCUPANCY: Setting = setting(
    "workload.occupancy",
    SWITCH,
    "false",
    "Sample each workload's compute units, for which the driver writes registers",
);
pub const WORKLOAD_LIMIT: Setting =
    setting("workload.limit", "NUMBER", "1000", "The most pairs of GPU and workload to serve");
pub const WORKLOAD_SCAN_INTERVAL: Setting =
    setting("workload.scan-interval", "DURATION", "1m", "How often to look for new users of graphics and video");
pub const KUBELET_SOCKET: Setting = setting(
    "workload.kubelet-socket",
    "PATH",
    "",
    "The pod-resources socket, or none [default: var/lib/kubelet/pod-resources/kubelet.sock under --path.rootfs]",
);

pub const HEALTH_MAX_UNCORRECTABLE: Setting = setting(
    "health.max-uncorrectable",
    "NUMBER",
    "0",
    "The uncorrectable ECC errors that a healthy GPU may have; add BLOCK=NUMBER for a block's own limit",
);
pub const HEALTH_ERROR_AGE: Setting =
    setting("health.error-age", "DURATION", "24h", "When such an error stops counting, or never");
pub const HEALTH_MAX_PENDING_PAGES: Setting =
    setting("health.max-pending-pages", "NUMBER", "0", "The pages that may be pending retirement");
pub const HEALTH_MAX_RETIRED_PAGES: Setting =
    setting("health.max-retired-pages", "NUMBER", "100", "The pages that may be retired");
pub const HEALTH_TEMPERATURE_MARGIN: Setting =
    setting("health.temperature-margin", "DEGREES", "0", "How far below its critical limit a sensor is too hot");
pub const HEALTH_SUSTAIN: Setting =
    setting("health.sustain", "DURATION", "1m", "How long a GPU may not answer, or a busy Radeon's link stay narrow");
pub const HEALTH_IGNORE: Setting = setting("health.ignore", "CHECKS", "", "Checks to leave out, such as pcie_width");

pub const COUNTERS: Setting = setting(
    "counters",
    "NAMES",
    "off",
    "Hardware counters to count: default, or names such as TCC_HIT; `list --counters` shows them",
);
pub const COUNTERS_DIMENSIONS: Setting = setting(
    "counters.dimensions",
    "NAMES",
    "all",
    "The dimensions to keep as labels, such as xcc, or none; the others are folded",
);
pub const COUNTERS_MAX_SERIES: Setting =
    setting("counters.max-series", "NUMBER", "20000", "A selection with more series is refused");
pub const COUNTERS_INTERVAL: Setting =
    setting("counters.interval", "DURATION", "30s", "The time between cycles of counting");
pub const COUNTERS_WINDOW: Setting = setting("counters.window", "DURATION", "200ms", "How long each pass counts");
pub const COUNTERS_TIMEOUT: Setting =
    setting("counters.timeout", "DURATION", "30s", "The counting child's deadline, its windows aside");
pub const COUNTERS_LIBRARY: Setting = setting(
    "counters.library",
    "PATH",
    "",
    "librocprofiler-sdk, libhsakmt or their folder; else they are searched for as libamd_smi is",
);

pub const OTLP_ENDPOINT: Setting =
    setting("otlp.endpoint", "URL", "", "Push to this collector, such as http://localhost:4318")
        .or_standard(&["OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_METRICS_ENDPOINT"]);
pub const OTLP_PROTOCOL: Setting = setting("otlp.protocol", "NAME", "http/protobuf", "http/protobuf or grpc")
    .or_standard(&["OTEL_EXPORTER_OTLP_PROTOCOL", "OTEL_EXPORTER_OTLP_METRICS_PROTOCOL"]);
pub const OTLP_INTERVAL: Setting = setting("otlp.interval", "DURATION", "60s", "The time between pushes")
    .or_standard(&["OTEL_METRIC_EXPORT_INTERVAL"]);
pub const OTLP_TIMEOUT: Setting =
    setting("otlp.timeout", "DURATION", "10s", "The limit on one request and its retries")
        .or_standard(&["OTEL_EXPORTER_OTLP_TIMEOUT", "OTEL_EXPORTER_OTLP_METRICS_TIMEOUT"]);
pub const OTLP_PUSH_TIMEOUT: Setting =
    setting("otlp.push-timeout", "DURATION", "30s", "The limit on all the requests of a push")
        .or_standard(&["OTEL_METRIC_EXPORT_TIMEOUT"]);
pub const OTLP_TEMPORALITY: Setting = setting("otlp.temporality", "NAME", "cumulative", "cumulative or delta")
    .or_standard(&["OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE"]);
pub const OTLP_NAMES: Setting = setting("otlp.names", "NAME", "native", "native, or semconv for hw.* and system.cpu.*");
pub const OTLP_COMPRESSION: Setting = setting("otlp.compression", "NAME", "none", "none or gzip")
    .or_standard(&["OTEL_EXPORTER_OTLP_COMPRESSION", "OTEL_EXPORTER_OTLP_METRICS_COMPRESSION"]);
pub const OTLP_HEADERS: Setting =
    setting("otlp.headers", "PAIRS", "", "key=value,key=value; give secrets by variable or file")
        .or_standard(&["OTEL_EXPORTER_OTLP_HEADERS", "OTEL_EXPORTER_OTLP_METRICS_HEADERS"]);
pub const OTLP_RESOURCE_ATTRIBUTES: Setting =
    setting("otlp.resource-attributes", "PAIRS", "", "key=value,key=value").or_standard(&["OTEL_RESOURCE_ATTRIBUTES"]);
pub const OTLP_CA_FILE: Setting =
    setting("otlp.ca-file", "FILE", "", "PEM certificates to trust in place of the system's")
        .or_standard(&["OTEL_EXPORTER_OTLP_CERTIFICATE", "OTEL_EXPORTER_OTLP_METRICS_CERTIFICATE"]);
pub const OTLP_CERT_FILE: Setting = setting("otlp.cert-file", "FILE", "", "A PEM client certificate, for mutual TLS")
    .or_standard(&["OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE", "OTEL_EXPORTER_OTLP_METRICS_CLIENT_CERTIFICATE"]);
pub const OTLP_KEY_FILE: Setting = setting("otlp.key-file", "FILE", "", "The client certificate's PEM key")
    .or_standard(&["OTEL_EXPORTER_OTLP_CLIENT_KEY", "OTEL_EXPORTER_OTLP_METRICS_CLIENT_KEY"]);

pub const DME_CONFIG: Setting =
    setting("dme.config", "FILE", "", "Its config.json, which also turns on its names and port");
pub const DME_PREFIX: Setting = setting("dme.prefix", "PREFIX", "amd_", "What its names start with, or none");
pub const DME_HEALTH: Setting =
    setting("dme.health", SWITCH, "false", "Serve its health socket, for AMD's device plugin");
pub const DME_HEALTH_SOCKET: Setting =
    setting("dme.health-socket", "PATH", "", "Serve that socket here, in place of its usual path under --path.rootfs");
