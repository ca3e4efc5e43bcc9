//! The power of a whole node, which an MI350 or later tells through one of its GPUs.

use crate::{host::folder::Folder, model::NodePower};

/// A patch to the driver moves the files to the second.
pub const FOLDERS: [&str; 2] = ["board", "board/npm"];
/// The firmware's sentinels are far higher.
const MOST_WATTS: u32 = 60_000;

/// One message to the firmware fills both files.
pub fn node_power(folders: &mut [Folder]) -> NodePower {
    for folder in folders {
        folder.refresh();
        if !folder.has("node_power") {
            continue;
        }
        // Both are 0 while the node's power is not managed.
        let mut watts =
            |name| folder.number::<u32>(name).filter(|watts| (1..MOST_WATTS).contains(watts)).map(f64::from);
        return NodePower { drawn: watts("node_power"), limit: watts("cur_node_power_limit") };
    }
    NodePower::default()
}
