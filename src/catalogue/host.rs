//! The host's CPUs, and the exporter itself.

use super::{Metric, Values};
use crate::model::{Cpu, CpuReading, DimensionKind, Group, Kind, Position, PushCounts, Unit};

pub const METRICS: &[Metric] = &[
    Metric {
        name: "amd_cpu_info",
        kind: Kind::Info,
        unit: Unit::None,
        groups: &[Group::Cpu],
        labels: &["cpu", "vendor_id", "model_name", "family", "model", "socket", "core_id", "apic_id"],
        help: "Each logical CPU's identity. On aarch64, vendor_id, family and model are the implementer, \
               architecture and part.",
        values: Values::Node(|poll, out| {
            for (host, cpu) in
                poll.found.all().flat_map(|host: &CpuReading| host.cpus.iter().map(move |cpu| (host, cpu)))
            {
                out.at(position(host, cpu))
                    .known("vendor_id", &cpu.vendor_id)
                    .known("model_name", &cpu.model_name)
                    .known("family", &cpu.family)
                    .known("model", &cpu.model)
                    .known("socket", &cpu.socket)
                    .known("core_id", &cpu.core_id)
                    .known("apic_id", &cpu.apic_id)
                    .info();
            }
        }),
    },
    Metric {
        name: "amd_cpu_sockets",
        kind: Kind::Gauge,
        unit: Unit::None,
        groups: &[Group::Cpu],
        labels: &[],
        help: "CPU sockets that have a CPU online.",
        values: Values::Node(|poll, out| {
            out.value(poll.found.all().find_map(|host: &CpuReading| Some(host.sockets? as f64)))
        }),
    },
    Metric {
        name: "amd_cpu_frequency_hertz",
        kind: Kind::Gauge,
        unit: Unit::Hertz,
        groups: &[Group::Cpu],
        labels: &["cpu"],
        help: "Each logical CPU's present frequency, from cpufreq or else /proc/cpuinfo.",
        values: Values::Node(|poll, out| {
            let Some(host) = poll.found.all::<CpuReading>().next() else { return };
            for (cpu, &hertz) in host.cpus.iter().zip(&host.hertz) {
                out.at(position(host, cpu)).value(hertz);
            }
        }),
    },
    Metric {
        name: "amd_exporter_build_info",
        kind: Kind::Info,
        unit: Unit::None,
        groups: &[],
        labels: &["version", "simulated"],
        help: "The exporter's version.",
        values: Values::Node(|_, out| out.label("version", env!("CARGO_PKG_VERSION")).mark_if_simulated().info()),
    },
    Metric {
        name: "amd_exporter_source_up",
        kind: Kind::Gauge,
        unit: Unit::None,
        groups: &[],
        labels: &["source"],
        help: "1 if the source worked in this poll: sysfs, amdsmi, counters, processes, kubelet, slurm_prolog, cpu, \
               hsmp or powercap. A source that is not in use is left out.",
        values: Values::Node(|poll, out| {
            for source in &poll.sources {
                out.label("source", source.name).value(f64::from(source.up));
            }
        }),
    },
    Metric {
        name: "amd_exporter_source_duration_seconds",
        kind: Kind::Gauge,
        unit: Unit::Seconds,
        groups: &[],
        labels: &["source"],
        help: "How long the source took in this poll. The time of sysfs includes waiting for amdsmi, and that of \
               counters is their last cycle.",
        values: Values::Node(|poll, out| {
            for source in &poll.sources {
                out.label("source", source.name).value(source.duration.map(|took| took.as_secs_f64()));
            }
        }),
    },
    Metric {
        name: "amd_exporter_otlp_pushes_total",
        kind: Kind::Counter,
        unit: Unit::None,
        groups: &[],
        labels: &[],
        help: "OTLP pushes that have ended, well or not. Left out while OTLP is off.",
        values: Values::Node(|poll, out| {
            out.value(poll.found.all::<PushCounts>().next().map(|pushes| pushes.all as f64))
        }),
    },
    Metric {
        name: "amd_exporter_otlp_push_failures_total",
        kind: Kind::Counter,
        unit: Unit::None,
        groups: &[],
        labels: &[],
        help: "OTLP pushes that failed or were rejected in part.",
        values: Values::Node(|poll, out| {
            out.value(poll.found.all::<PushCounts>().next().map(|pushes| pushes.failed as f64))
        }),
    },
];

fn position(host: &CpuReading, cpu: &Cpu) -> Position {
    DimensionKind::Cpu.at(cpu.number.into(), host.cpus.len())
}
