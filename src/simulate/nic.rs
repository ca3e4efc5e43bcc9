//! An AMD Pollara card beside each MI300X, behind the same PCI switch.

use std::{io, path::Path};

use super::{Condition, Gpu, Model, Node, Tree, load::Wave};

const PACKET_BYTES: f64 = 4096.0;
const FULL_BYTES_PER_SECOND: f64 = 32e9;

impl Gpu {
    /// Relative to the root.
    pub fn nic_port(&self) -> String {
        format!("{}/infiniband/ionic_{}/ports/1", self.nic_function(), self.index)
    }

    pub fn nic_function(&self) -> String {
        let switch = self.folder().rsplitn(3, '/').last().unwrap_or_default().to_owned();
        format!("{switch}/0000:{:02x}:01.0/0000:{:02x}:00.0", self.bus - 1, self.bus + 4)
    }
}

impl Node {
    pub fn write_nics(&self, root: &Path) -> io::Result<()> {
        let tree = Tree(root);
        for gpu in self.gpus.iter().filter(|gpu| gpu.model == Model::Mi300x) {
            let function = gpu.nic_function();
            let name = format!("ionic_{}", gpu.index);
            let card = format!("{function}/infiniband/{name}");
            tree.files(
                &function,
                &[
                    ("vendor", &"0x1dd8"),
                    ("device", &"0x1002"),
                    ("numa_node", &(gpu.index * self.sockets / self.gpus.len())),
                ],
            )?;
            tree.files(&format!("{function}/net/benic{}", gpu.index), &[("carrier_down_count", &1)])?;
            tree.files(&card, &[("fw_ver", &"1.117.5-SIMULATED")])?;
            let link: [(_, &dyn std::fmt::Display); _] =
                [("state", &"4: ACTIVE"), ("link_layer", &"Ethernet"), ("rate", &"400 Gb/sec (4X NDR)")];
            tree.files(&gpu.nic_port(), &link)?;
            tree.link(&format!("{function}/driver"), "sys/bus/pci/drivers/ionic")?;
            tree.link(&format!("{card}/device"), &function)?;
            tree.link(&format!("sys/class/infiniband/{name}"), &card)?;
        }
        self.advance_nics(root, 0.0)
    }

    pub fn advance_nics(&self, root: &Path, seconds: f64) -> io::Result<()> {
        for gpu in self.gpus.iter().filter(|gpu| gpu.model == Model::Mi300x) {
            let packets = FULL_BYTES_PER_SECOND / PACKET_BYTES;
            let trouble = if gpu.condition == Condition::Straggler { 200.0 } else { 1.0 };
            let rates = [
                ("tx_rdma_ucast_bytes", FULL_BYTES_PER_SECOND),
                ("rx_rdma_ucast_bytes", 0.98 * FULL_BYTES_PER_SECOND),
                ("tx_rdma_ucast_pkts", packets),
                ("rx_rdma_ucast_pkts", 0.98 * packets),
                ("tx_rdma_retx_pkts", 2.0 * trouble),
                ("tx_rdma_ack_timeout", 0.02 * trouble),
                ("req_rx_pkt_seq_err", 0.5 * trouble),
                ("resp_rx_outouf_seq", 0.5),
                ("req_tx_retry_excd_err", 0.0),
                ("resp_rx_outof_buf", 0.0),
                ("rx_rdma_ecn_pkts", 40.0),
                ("tx_rdma_cnp_pkts", 30.0),
                ("rx_rdma_cnp_pkts", 30.0 * trouble),
            ];
            let folder = format!("{}/hw_counters", gpu.nic_port());
            let busy = Wave::busy(gpu, seconds);
            rates.iter().try_for_each(|(name, rate)| Tree(root).files(&folder, &[(name, &busy.accumulated(*rate))]))?;
        }
        Ok(())
    }
}
