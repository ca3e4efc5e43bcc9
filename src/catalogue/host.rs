//! The host's CPUs, and the exporter itself.

use super::{Metric, Values, metric};
use crate::model::{Cpu, CpuReading, DimensionKind, Group, HostSettings, Position, PushCounts};

#[rustfmt::skip]
pub const METRICS: &[Metric] = &[
    metric("amd_cpu_info", &[Group::Cpu],
        &["cpu", "vendor_id", "model_name", "family", "model", "socket", "core_id", "apic_id"],
        "Each logical CPU's identity. On aarch64, vendor_id, family and model are the implementer, architecture and \
         part.",
        Values::Node(|poll, out| {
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
        })),
    metric("amd_cpu_sockets", &[Group::Cpu], &[],
        "CPU sockets that have a CPU online.",
        Values::Node(|poll, out| {
            out.value(poll.found.all().find_map(|host: &CpuReading| Some(host.sockets? as f64)))
        })),
    metric("amd_cpu_frequency_hertz", &[Group::Cpu], &["cpu"],
        "Each logical CPU's present frequency, from cpufreq or else /proc/cpuinfo.",
        Values::Node(|poll, out| {
            let Some(host) = poll.found.all::<CpuReading>().next() else { return };
            for (cpu, &hertz) in host.cpus.iter().zip(&host.hertz) {
                out.at(position(host, cpu)).value(hertz);
            }
        })),
    metric("amd_node_setting_info", &[Group::Cpu], &["setting", "value"],
        "Host settings that AMD asks for: numa_balancing (0), iommu on the kernel's command line (pt), and \
         transparent_hugepage (always, on an MI300A).",
        Values::Node(|poll, out| {
            for (name, value) in poll.found.all::<HostSettings>().flat_map(|settings| &settings.0) {
                out.label("setting", name).label("value", value).info();
            }
        })),
    metric("amd_exporter_build_info", &[], &["version", "simulated"],
        "The exporter's version.",
        Values::Node(|_, out| out.label("version", env!("CARGO_PKG_VERSION")).mark_if_simulated().info())),
    metric("amd_exporter_source_up", &[], &["source"],
        "1 if the source worked in this poll: sysfs, amdsmi, counters, processes, kubelet, slurm_prolog, kernel_log, \
         rdma, cpu, host_settings, hsmp, powercap or kubernetes. A source that is not in use is left out.",
        Values::Node(|poll, out| {
            for source in &poll.sources {
                out.label("source", source.name).value(f64::from(source.up));
            }
        })),
    metric("amd_exporter_source_duration_seconds", &[], &["source"],
        "How long the source took in this poll. The time of sysfs includes waiting for amdsmi, and that of counters \
         is their last cycle.",
        Values::Node(|poll, out| {
            for source in &poll.sources {
                out.label("source", source.name).value(source.duration.map(|took| took.as_secs_f64()));
            }
        })),
    metric("amd_exporter_otlp_pushes_total", &[], &[],
        "OTLP pushes that have ended, well or not. Left out while OTLP is off.",
        Values::Node(|poll, out| {
            out.value(poll.found.all::<PushCounts>().next().map(|pushes| pushes.all as f64))
        })),
    metric("amd_exporter_otlp_push_failures_total", &[], &[],
        "OTLP pushes that failed or were rejected in part.",
        Values::Node(|poll, out| {
            out.value(poll.found.all::<PushCounts>().next().map(|pushes| pushes.failed as f64))
        })),
    metric("amd_exporter_otlp_events_lost_total", &[], &[],
        "The events that no collector will get: it refused them, or a storm pushed them out of the history first.",
        Values::Node(|poll, out| {
            out.value(poll.found.all::<PushCounts>().find_map(|pushes| pushes.lost_events).map(|lost| lost as f64))
        })),
];

fn position(host: &CpuReading, cpu: &Cpu) -> Position {
    DimensionKind::Cpu.at(cpu.number.into(), host.cpus.len())
}
