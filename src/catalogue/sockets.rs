//! The sockets of an EPYC.

use super::{Metric, Samples, Values};
use crate::model::{DimensionKind, Group, Kind, Readings, SocketEnergy, SocketReading, Unit};

pub const METRICS: &[Metric] = &[
    Metric {
        name: "amd_cpu_socket_power_watts",
        kind: Kind::Gauge,
        unit: Unit::Watts,
        groups: &[Group::CpuPower],
        labels: &["socket"],
        help: "The socket's power.",
        values: Values::Node(|poll, out| each(poll, out, |socket| socket.power)),
    },
    Metric {
        name: "amd_cpu_socket_power_cap_watts",
        kind: Kind::Gauge,
        unit: Unit::Watts,
        groups: &[Group::CpuPower],
        labels: &["socket"],
        help: "The limit on the socket's power.",
        values: Values::Node(|poll, out| each(poll, out, |socket| socket.power_cap)),
    },
    Metric {
        name: "amd_cpu_socket_power_cap_max_watts",
        kind: Kind::Gauge,
        unit: Unit::Watts,
        groups: &[Group::CpuPower],
        labels: &["socket"],
        help: "The highest limit that can be set.",
        values: Values::Node(|poll, out| each(poll, out, |socket| socket.max_power_cap)),
    },
    Metric {
        name: "amd_cpu_socket_energy_joules_total",
        kind: Kind::Counter,
        unit: Unit::Joules,
        groups: &[Group::CpuPower],
        labels: &["socket"],
        help: "The socket's energy, from powercap. Only root can read it.",
        values: Values::Node(|poll, out| {
            poll.found.items().for_each(|SocketEnergy { socket, energy }| at(out, poll, *socket).value(energy.total))
        }),
    },
    Metric {
        name: "amd_cpu_socket_prochot",
        kind: Kind::Gauge,
        unit: Unit::None,
        groups: &[Group::CpuPower],
        labels: &["socket"],
        help: "1 while the board asserts PROCHOT, which slows the socket down.",
        values: Values::Node(|poll, out| each(poll, out, |socket| socket.prochot)),
    },
    Metric {
        name: "amd_cpu_socket_c0_ratio",
        kind: Kind::Gauge,
        unit: Unit::Ratio,
        groups: &[Group::CpuPower],
        labels: &["socket"],
        help: "The share of time in which the socket's cores run.",
        values: Values::Node(|poll, out| each(poll, out, |socket| socket.c0_residency)),
    },
    Metric {
        name: "amd_cpu_socket_memory_bytes_per_second",
        kind: Kind::Gauge,
        unit: Unit::BytesPerSecond,
        groups: &[Group::CpuPower],
        labels: &["socket"],
        help: "The socket's DDR reads and writes.",
        values: Values::Node(|poll, out| each(poll, out, |socket| socket.memory_bandwidth)),
    },
    Metric {
        name: "amd_cpu_socket_memory_max_bytes_per_second",
        kind: Kind::Gauge,
        unit: Unit::BytesPerSecond,
        groups: &[Group::CpuPower],
        labels: &["socket"],
        help: "The most that its DDR can carry in theory.",
        values: Values::Node(|poll, out| each(poll, out, |socket| socket.max_memory_bandwidth)),
    },
    Metric {
        name: "amd_cpu_socket_clock_hertz",
        kind: Kind::Gauge,
        unit: Unit::Hertz,
        groups: &[Group::CpuPower],
        labels: &["socket", "clock"],
        help: "The socket's fabric and memory clocks.",
        values: Values::Node(|poll, out| {
            for socket in poll.found.items::<SocketReading>() {
                for (clock, hertz) in [("fabric", socket.fabric_clock), ("memory", socket.memory_clock)] {
                    at(out, poll, socket.number).label("clock", clock).value(hertz);
                }
            }
        }),
    },
    Metric {
        name: "amd_cpu_socket_temperature_celsius",
        kind: Kind::Gauge,
        unit: Unit::Celsius,
        groups: &[Group::CpuPower],
        labels: &["socket", "sensor"],
        help: "From k10temp: tctl, by which the fans are controlled, and tccdN for each die of cores.",
        values: Values::Node(|poll, out| {
            for socket in poll.found.items::<SocketReading>() {
                for (sensor, celsius) in &socket.temperatures {
                    at(out, poll, socket.number).label("sensor", sensor).value(*celsius);
                }
            }
        }),
    },
];

fn at<'a>(out: &'a mut Samples, poll: &Readings, socket: u16) -> &'a mut Samples {
    out.at(DimensionKind::Socket.at(socket.into(), poll.found.items::<SocketReading>().count()))
}

fn each(poll: &Readings, out: &mut Samples, value: fn(&SocketReading) -> Option<f64>) {
    poll.found.items().for_each(|socket: &SocketReading| at(out, poll, socket.number).value(value(socket)));
}
