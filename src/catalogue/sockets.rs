//! The sockets of an EPYC.

use super::{Metric, Samples, Values, metric};
use crate::model::{DimensionKind, Group, Readings, SocketEnergy, SocketReading};

#[rustfmt::skip]
pub const METRICS: &[Metric] = &[
    metric("amd_cpu_socket_power_watts", &[Group::CpuPower], &["socket"],
        "The socket's power.",
        Values::Node(|poll, out| each(poll, out, |socket| socket.power))),
    metric("amd_cpu_socket_power_cap_watts", &[Group::CpuPower], &["socket"],
        "The limit on the socket's power.",
        Values::Node(|poll, out| each(poll, out, |socket| socket.power_cap))),
    metric("amd_cpu_socket_power_cap_max_watts", &[Group::CpuPower], &["socket"],
        "The highest limit that can be set.",
        Values::Node(|poll, out| each(poll, out, |socket| socket.max_power_cap))),
    metric("amd_cpu_socket_energy_joules_total", &[Group::CpuPower], &["socket"],
        "The socket's energy, from powercap. Reading it takes root or CAP_DAC_READ_SEARCH.",
        Values::Node(|poll, out| {
            poll.found.items().for_each(|SocketEnergy { socket, energy }| at(out, poll, *socket).value(energy.total))
        })),
    metric("amd_cpu_socket_prochot", &[Group::CpuPower], &["socket"],
        "1 while the board asserts PROCHOT, which slows the socket down.",
        Values::Node(|poll, out| each(poll, out, |socket| socket.prochot))),
    metric("amd_cpu_socket_c0_ratio", &[Group::CpuPower], &["socket"],
        "The share of time in which the socket's cores run.",
        Values::Node(|poll, out| each(poll, out, |socket| socket.c0_residency))),
    metric("amd_cpu_socket_memory_bytes_per_second", &[Group::CpuPower], &["socket"],
        "The socket's DDR reads and writes.",
        Values::Node(|poll, out| each(poll, out, |socket| socket.memory_bandwidth))),
    metric("amd_cpu_socket_memory_max_bytes_per_second", &[Group::CpuPower], &["socket"],
        "The most that its DDR can carry in theory.",
        Values::Node(|poll, out| each(poll, out, |socket| socket.max_memory_bandwidth))),
    metric("amd_cpu_socket_clock_hertz", &[Group::CpuPower], &["socket", "clock"],
        "The socket's fabric and memory clocks.",
        Values::Node(|poll, out| {
            for socket in poll.found.items::<SocketReading>() {
                for (clock, hertz) in [("fabric", socket.fabric_clock), ("memory", socket.memory_clock)] {
                    at(out, poll, socket.number).label("clock", clock).value(hertz);
                }
            }
        })),
    metric("amd_cpu_socket_temperature_celsius", &[Group::CpuPower], &["socket", "sensor"],
        "From k10temp: tctl, by which the fans are controlled, and tccdN for each die of cores.",
        Values::Node(|poll, out| {
            for socket in poll.found.items::<SocketReading>() {
                for (sensor, celsius) in &socket.temperatures {
                    at(out, poll, socket.number).label("sensor", sensor).value(*celsius);
                }
            }
        })),
];

fn at<'a>(out: &'a mut Samples, poll: &Readings, socket: u16) -> &'a mut Samples {
    out.at(DimensionKind::Socket.at(socket.into(), poll.found.items::<SocketReading>().count()))
}

fn each(poll: &Readings, out: &mut Samples, value: fn(&SocketReading) -> Option<f64>) {
    for socket in poll.found.items::<SocketReading>() {
        at(out, poll, socket.number).value(value(socket));
    }
}
