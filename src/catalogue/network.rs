//! RDMA cards, and the GPUs next to them.

use smol_str::ToSmolStr;

use super::{Metric, Samples, Values, metric};
use crate::model::{Group, Nics, PortReading, Readings, Traffic};

#[rustfmt::skip]
pub const METRICS: &[Metric] = &[
    metric("amd_rdma_nic_info", &[Group::Rdma], &["nic", "vendor", "driver", "firmware_version", "nic_pci_address"],
        "Each RDMA card's identity.",
        Values::Node(|poll, out| {
            for nic in poll.found.all::<Nics>().flat_map(|nics| &nics.listed) {
                out.label("nic", &nic.name)
                    .known("vendor", &nic.vendor)
                    .known("driver", &nic.driver)
                    .known("firmware_version", &nic.firmware)
                    .known("nic_pci_address", &nic.address.map(|address| address.to_smolstr()))
                    .info();
            }
        })),
    metric("amd_gpu_nic_info", &[Group::Rdma], &["nic"],
        "The GPU's nearest cards: those that share the most PCI bridges with it, or else those of its NUMA node.",
        Values::Gpu(|gpu, out| gpu.nics.iter().for_each(|name| out.label("nic", name).info()))),
    metric("amd_rdma_port_up", &[Group::Rdma], &["nic", "port"],
        "1 if the port is active.",
        Values::Node(|poll, out| ports(poll).for_each(|each| port(out, each).value(each.is_up.map(f64::from))))),
    metric("amd_rdma_port_speed_bytes_per_second", &[Group::Rdma], &["nic", "port"],
        "The rate of an active port's link, in each direction.",
        Values::Node(|poll, out| ports(poll).for_each(|each| port(out, each).value(each.bytes_per_second)))),
    metric("amd_rdma_port_flaps_total", &[Group::Rdma], &["nic", "port"],
        "How often the port's link has gone down.",
        Values::Node(|poll, out| ports(poll).for_each(|each| port(out, each).value(each.flaps.map(|count| count as f64))))),
    metric("amd_rdma_port_bytes_total", &[Group::Rdma], &["nic", "port", "direction"],
        "RDMA traffic, to transmit or receive. TCP on the same card is not in it.",
        Values::Node(|poll, out| counts(poll, out, "direction", Traffic::Bytes))),
    metric("amd_rdma_port_packets_total", &[Group::Rdma], &["nic", "port", "direction"],
        "RDMA packets, to transmit or receive.",
        Values::Node(|poll, out| counts(poll, out, "direction", Traffic::Packets))),
    metric("amd_rdma_port_errors_total", &[Group::Rdma], &["nic", "port", "kind"],
        "Errors of each kind that the card counts, such as retransmit, ack_timeout and sequence_error.",
        Values::Node(|poll, out| counts(poll, out, "kind", Traffic::Errors))),
    metric("amd_rdma_port_congestion_total", &[Group::Rdma], &["nic", "port", "kind"],
        "Signs of congestion: cnp_received, pause_received and transmit_wait on the way out, and ecn_marked, cnp_sent and \
         pause_sent on the way in.",
        Values::Node(|poll, out| counts(poll, out, "kind", Traffic::Congestion))),
];

fn ports(poll: &Readings) -> impl Iterator<Item = &PortReading> {
    poll.found.items()
}

fn port<'a>(out: &'a mut Samples, port: &PortReading) -> &'a mut Samples {
    out.label("nic", &port.nic.name).label("port", itoa::Buffer::new().format(port.number))
}

fn counts(poll: &Readings, out: &mut Samples, label: &'static str, family: fn(&'static str) -> Traffic) {
    for each in ports(poll) {
        for &(counted, value) in &each.counts {
            let (Traffic::Bytes(name) | Traffic::Packets(name) | Traffic::Errors(name) | Traffic::Congestion(name)) =
                counted;
            if counted == family(name) {
                port(out, each).label(label, name).value(value);
            }
        }
    }
}
