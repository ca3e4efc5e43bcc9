//! DME's `rdma_*` gauges, which are files of an AMD Pensando card's `hw_counters`.

use smol_str::ToSmolStr;

use super::labels::Labels;
use crate::model::{Family, Kind, Label, PortReading, Readings, Sample, Unit};

#[rustfmt::skip]
const FILES: [&str; 36] = [
    "tx_rdma_ucast_pkts", "tx_rdma_cnp_pkts", "rx_rdma_ucast_pkts", "rx_rdma_cnp_pkts", "rx_rdma_ecn_pkts",
    "req_rx_pkt_seq_err", "req_rx_rnr_retry_err", "req_rx_rmt_acc_err", "req_rx_rmt_req_err", "req_rx_oper_err",
    "req_rx_impl_nak_seq_err", "req_rx_cqe_err", "req_rx_cqe_flush", "req_rx_dup_response", "req_rx_inval_pkts",
    "req_tx_loc_acc_err", "req_tx_loc_oper_err", "req_tx_mem_mgmt_err", "req_tx_retry_excd_err", "req_tx_loc_sgl_inv_err",
    "resp_rx_dup_request", "resp_rx_outof_buf", "resp_rx_outouf_seq", "resp_rx_cqe_err", "resp_rx_cqe_flush",
    "resp_rx_loc_len_err", "resp_rx_inval_request", "resp_rx_loc_oper_err", "resp_rx_outof_atomic", "resp_rx_s0_table_err",
    "resp_tx_pkt_seq_err", "resp_tx_rmt_inval_req_err", "resp_tx_rmt_acc_err", "resp_tx_rmt_oper_err",
    "resp_tx_rnr_retry_err", "resp_tx_loc_sgl_inv_err",
];

/// Each gauge's name without a prefix, and its file.
pub fn names() -> impl Iterator<Item = (String, &'static str)> {
    let name = |file: &str| match file {
        "req_rx_dup_response" => "req_rx_dup_resp".into(),
        "req_rx_inval_pkts" | "resp_rx_inval_request" => file.replace("inval", "invalid"),
        "req_tx_loc_acc_err" => "req_tx_loc_err".into(),
        _ => file.replace("rdma_", ""),
    };
    FILES.into_iter().map(move |file| (format!("rdma_{}", name(file)), file))
}

pub(super) fn family((name, file): (&'static str, &str), readings: &Readings, shared: &Labels) -> Family {
    let mut family =
        Family { name, kind: Kind::Gauge, unit: Unit::None, help: "count", samples: Vec::new(), labels: Vec::new() };
    // DME has no label for the port, and these cards have one.
    for PortReading { nic, interface, by_file, .. } in
        readings.found.items().filter(|port: &&PortReading| port.number == 1)
    {
        let Some(&(_, value)) = by_file.iter().find(|(own, _)| *own == file) else { continue };
        let start = family.labels.len() as u32;
        family.labels.extend(shared.of_node());
        family.labels.extend([
            Label::new("rdma_dev_name", nic.name.clone()),
            Label::new("pcie_bus_id", nic.address.map(|address| address.to_smolstr()).unwrap_or_default()),
            Label::new("eth_intf_name", interface.clone().unwrap_or_default()),
        ]);
        family.samples.push(Sample { device: None, labels: start..family.labels.len() as u32, value });
    }
    family
}
