//! Which GPU is at the far end of each XGMI link.

use std::{collections::BTreeMap, fs};

use crate::{
    host::{file, folder::Folder, recorder},
    model::{DimensionKind, PciAddress, XgmiPeer},
    source::table::{Revision, Table},
};

const LINKS: usize = 8;
/// The port of each link, in tables that list links in the firmware's order (`amdgpu_xgmi_get_ext_link`).
const PORT_OF_FIRMWARE_LINK: [usize; LINKS] = [0, 3, 1, 2, 7, 6, 4, 5];

/// The wiring, read once: the peer on each port.
#[derive(Default)]
pub struct Ports {
    peers: Option<BTreeMap<usize, PciAddress>>,
    /// Unknown until a table has been seen.
    in_firmware_order: Option<bool>,
}

impl Ports {
    pub fn peers(&mut self, device: &mut Folder, table: Option<&Table>) -> Vec<XgmiPeer> {
        if let Some(table) = table.filter(|table| table.is_of_device()) {
            // The driver changed to the ports' order while its table was 1.7, so that one could have either.
            self.in_firmware_order =
                (table.revision != Revision(1, 7)).then(|| (Revision(1, 4)..=Revision(1, 6)).contains(&table.revision));
        }
        let Some(in_firmware_order) = self.in_firmware_order else { return Vec::new() };
        if self.peers.as_ref().is_none_or(BTreeMap::is_empty) {
            self.peers = read(device);
        }
        let size = self.peers.iter().flatten().fold(LINKS, |size, (port, _)| size.max(port + 1));
        let peer = |(&port, &address)| {
            let link = PORT_OF_FIRMWARE_LINK.iter().position(|&own| own == port).filter(|_| in_firmware_order);
            XgmiPeer { link: DimensionKind::Link.at(link.unwrap_or(port), size), address }
        };
        self.peers.iter().flatten().map(peer).collect()
    }
}

fn read(device: &mut Folder) -> Option<BTreeMap<usize, PciAddress>> {
    let nodes = device.parse("xgmi_port_num", parse)?;
    let address = |node: u8| {
        let link = device.path().join(format!("xgmi_hive_info/node{node}"));
        let target = fs::read_link(&link).ok()?;
        recorder::present(|| link);
        target.file_name()?.to_str()?.parse().ok()
    };
    Some(nodes.into_iter().filter_map(|(port, node)| Some((port.into(), address(node)?))).collect())
}

/// Lines such as `01:03 ->  02:07`, in hex: this node and port, then the peer's. Gives each port's peer node.
pub(super) fn parse(text: &str) -> Option<Vec<(u8, u8)>> {
    let number = |text: &str| u8::try_from(file::hex(text.trim())?).ok();
    let link = |line: &str| {
        let (near, far) = line.split_once("->")?;
        Some((number(near.split_once(':')?.1)?, number(far.split_once(':')?.0)?))
    };
    Some(text.lines().filter_map(link).collect::<Vec<_>>()).filter(|ports| !ports.is_empty() || text.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::mutations;

    #[test]
    fn an_odd_line_costs_only_its_own_port() {
        let valid = "01:03 ->  02:07\n01:04 ->  0a:01";
        assert_eq!(parse(valid), Some(vec![(3, 2), (4, 10)]));
        assert_eq!([parse(&format!("odd\n{valid}")), parse("odd")], [parse(valid), None]);
        for bytes in mutations(valid.as_bytes()) {
            let text = String::from_utf8_lossy(&bytes);
            assert!(parse(&text).is_none_or(|ports| ports.len() <= text.lines().count()));
        }
    }
}
