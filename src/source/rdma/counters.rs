//! Which file holds which count, for each maker. docs/maintainers/driver-notes.md has the evidence.

use Folder::*;
use Maker::*;

use crate::model::{Traffic, Traffic::*};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Maker {
    Mellanox,
    Broadcom,
    /// The physical function of a Broadcom BCM5750x. It has Broadcom's rows too.
    Thor1,
    Pensando,
    Slingshot,
    Other,
}

/// In the order in which they are read: one refresh of the driver's fills all its own counters for 10 ms.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Folder {
    /// `hw_counters`, or Slingshot's `telemetry`.
    Own,
    /// `counters`, in which each read is a command to the firmware.
    Standard,
}

pub struct Row {
    pub makers: &'static [Maker],
    pub counts: Traffic,
    pub folder: Folder,
    /// The first that exists is read.
    pub names: &'static [&'static str],
    /// Added to it, where they exist.
    pub plus: &'static [&'static str],
    /// A count with all of these bits set is stuck, or could not be read.
    pub bits: u32,
    pub factor: f64,
    /// On Ethernet, no driver fills it.
    pub needs_infiniband: bool,
}

const fn own(makers: &'static [Maker], counts: Traffic, names: &'static [&'static str]) -> Row {
    Row { makers, counts, folder: Own, names, plus: &[], bits: 64, factor: 1.0, needs_infiniband: false }
}

const fn sum(
    makers: &'static [Maker],
    counts: Traffic,
    names: &'static [&'static str],
    plus: &'static [&'static str],
) -> Row {
    Row { plus, ..own(makers, counts, names) }
}

const fn standard(counts: Traffic, names: &'static [&'static str], bits: u32) -> Row {
    Row { folder: Standard, bits, ..own(&[Mellanox, Other], counts, names) }
}

const fn of_infiniband(counts: Traffic, names: &'static [&'static str], bits: u32) -> Row {
    Row { needs_infiniband: true, ..standard(counts, names, bits) }
}

const OUT: &str = "transmit";
const IN: &str = "receive";
const BNXT: &[Maker] = &[Broadcom, Thor1];

/// For each count, the first row that fits the card is taken.
#[rustfmt::skip]
pub const ROWS: &[Row] = &[
    // In units of four bytes, whatever the link's width. Old cards count traffic in 32 bits.
    Row { factor: 4.0, ..standard(Bytes(OUT), &["port_xmit_data"], 32) },
    Row { factor: 4.0, ..standard(Bytes(IN), &["port_rcv_data"], 32) },
    standard(Packets(OUT), &["port_xmit_packets"], 32),
    standard(Packets(IN), &["port_rcv_packets"], 32),
    standard(Errors("transmit_discard"), &["port_xmit_discards"], 16),
    of_infiniband(Errors("receive_error"), &["port_rcv_errors"], 16),
    of_infiniband(Errors("symbol_error"), &["symbol_error"], 16),
    of_infiniband(Errors("link_recovery"), &["link_error_recovery"], 8),
    of_infiniband(Congestion("transmit_wait"), &["port_xmit_wait"], 32),
    // Soft-RoCE
    own(&[Other], Packets(OUT), &["sent_pkts"]),
    own(&[Other], Packets(IN), &["rcvd_pkts"]),

    own(&[Mellanox], Errors("retransmit"), &["roce_adp_retrans"]),
    own(&[Mellanox], Errors("ack_timeout"), &["local_ack_timeout_err"]),
    own(&[Mellanox], Errors("sequence_error"), &["packet_seq_err"]),
    own(&[Mellanox], Errors("out_of_sequence"), &["out_of_sequence"]),
    own(&[Mellanox], Errors("retry_exceeded"), &["req_transport_retries_exceeded"]),
    own(&[Mellanox], Errors("out_of_buffer"), &["out_of_buffer"]),
    own(&[Mellanox], Congestion("ecn_marked"), &["np_ecn_marked_roce_packets"]),
    own(&[Mellanox], Congestion("cnp_sent"), &["np_cnp_sent"]),
    sum(&[Mellanox], Congestion("cnp_received"), &["rp_cnp_handled"], &["rp_cnp_ignored"]),

    own(&[Thor1], Bytes(OUT), &["tx_roce_only_bytes"]),
    own(&[Thor1], Bytes(IN), &["rx_roce_good_bytes"]),
    own(&[Thor1], Packets(OUT), &["tx_roce_only_pkts"]),
    own(&[Thor1], Packets(IN), &["rx_roce_good_pkts"]),
    // A second name is that of Linux 6.12.
    own(BNXT, Bytes(OUT), &["tx_bytes"]),
    own(BNXT, Bytes(IN), &["rx_bytes"]),
    own(BNXT, Packets(OUT), &["tx_pkts"]),
    own(BNXT, Packets(IN), &["rx_pkts"]),
    own(BNXT, Errors("ack_timeout"), &["local_ack_timeout_err", "to_retransmits"]),
    own(BNXT, Errors("sequence_error"), &["packet_seq_err", "seq_err_naks_rcvd"]),
    own(BNXT, Errors("out_of_sequence"), &["out_of_sequence", "oos_drop_count"]),
    own(BNXT, Errors("retry_exceeded"), &["max_retry_exceeded"]),
    own(BNXT, Errors("out_of_buffer"), &["out_of_buffer", "rx_out_of_buffer"]),
    own(BNXT, Errors("transmit_discard"), &["tx_roce_discards"]),
    own(BNXT, Errors("receive_discard"), &["rx_roce_discards"]),
    own(BNXT, Congestion("ecn_marked"), &["np_ecn_marked_roce_packets", "rx_ecn_marked_pkts"]),
    own(BNXT, Congestion("cnp_sent"), &["np_cnp_pkts", "tx_cnp_pkts"]),
    own(BNXT, Congestion("cnp_received"), &["rp_cnp_handled", "rx_cnp_pkts"]),

    sum(&[Pensando], Bytes(OUT), &["tx_rdma_ucast_bytes"], &["tx_rdma_mcast_bytes"]),
    sum(&[Pensando], Bytes(IN), &["rx_rdma_ucast_bytes"], &["rx_rdma_mcast_bytes"]),
    sum(&[Pensando], Packets(OUT), &["tx_rdma_ucast_pkts"], &["tx_rdma_mcast_pkts"]),
    sum(&[Pensando], Packets(IN), &["rx_rdma_ucast_pkts"], &["rx_rdma_mcast_pkts"]),
    own(&[Pensando], Errors("retransmit"), &["tx_rdma_retx_pkts"]),
    own(&[Pensando], Errors("ack_timeout"), &["tx_rdma_ack_timeout"]),
    own(&[Pensando], Errors("sequence_error"), &["req_rx_pkt_seq_err"]),
    own(&[Pensando], Errors("out_of_sequence"), &["resp_rx_outouf_seq"]),
    own(&[Pensando], Errors("retry_exceeded"), &["req_tx_retry_excd_err"]),
    own(&[Pensando], Errors("out_of_buffer"), &["resp_rx_outof_buf"]),
    own(&[Pensando], Congestion("ecn_marked"), &["rx_rdma_ecn_pkts"]),
    own(&[Pensando], Congestion("cnp_sent"), &["tx_rdma_cnp_pkts"]),
    own(&[Pensando], Congestion("cnp_received"), &["rx_rdma_cnp_pkts"]),

    own(&[Slingshot], Bytes(OUT), &["hni_sts_tx_ok_octets"]),
    own(&[Slingshot], Bytes(IN), &["hni_sts_rx_ok_octets"]),
    own(&[Slingshot], Errors("retransmit"), &["hni_llr_tx_replay_event"]),
    own(&[Slingshot], Errors("receive_error"), &["hni_pcs_uncorrected_cw"]),
    own(&[Slingshot], Congestion("pause_sent"), &["hni_pause_sent"]),
    sum(&[Slingshot], Congestion("pause_received"), &["hni_pause_recv_0"], &["hni_pause_recv_1", "hni_pause_recv_2",
        "hni_pause_recv_3", "hni_pause_recv_4", "hni_pause_recv_5", "hni_pause_recv_6", "hni_pause_recv_7"]),
];

impl Maker {
    /// udev may rename a card, so its PCI ids tell.
    pub fn of(ids: Option<(u16, u16)>, is_virtual: bool) -> Self {
        match ids {
            Some((0x15b3, _)) => Mellanox,
            Some((0x14e4, 0x1750..=0x1752)) if !is_virtual => Thor1,
            Some((0x14e4, _)) => Broadcom,
            Some((0x1dd8, _)) => Pensando,
            _ => Other,
        }
    }

    pub fn name(self) -> Option<&'static str> {
        match self {
            Mellanox => Some("NVIDIA"),
            Broadcom | Thor1 => Some("Broadcom"),
            Pensando => Some("AMD Pensando"),
            Slingshot => Some("HPE"),
            Other => None,
        }
    }
}

/// `Some(None)` is a count that is known to be unknown. Slingshot adds `@` and a time.
pub fn parse_count(text: &str, bits: u32) -> Option<Option<u64>> {
    if text.starts_with("N/A") {
        return Some(None);
    }
    let count: u64 = text.split('@').next()?.parse().ok()?;
    Some(Some(count).filter(|&count| count != u64::MAX && count != u64::MAX >> (64 - bits)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::mutations;

    #[test]
    fn a_full_count_is_unknown_and_damage_gives_no_other_number() {
        let counts = [("255", 8), ("255", 16), ("18446744073709551615", 64), ("N/A (no PMA)", 32), ("7@1700.5", 64)];
        assert_eq!(counts.map(|(text, bits)| parse_count(text, bits).unwrap()), [None, Some(255), None, None, Some(7)]);
        for bytes in mutations(b"123456@1700000000.000000001") {
            let text = String::from_utf8_lossy(&bytes);
            assert!(parse_count(&text, 64).flatten().is_none_or(|count| text.contains(&count.to_string())));
        }
    }
}
