//! The settings of who uses the GPUs.

use std::{path::PathBuf, time::Duration};

use super::{layers::Layers, table, values};
use crate::source::workload;

const LONGEST_INTERVAL: Duration = Duration::from_secs(86_400);

pub struct WorkloadSettings {
    /// Absent if they are not to be looked at.
    pub processes: Option<workload::Options>,
    pub limit: usize,
    pub asks_kubelet: bool,
    pub kubelet_socket: Option<PathBuf>,
}

pub fn load(layers: &Layers) -> anyhow::Result<WorkloadSettings> {
    let switch = |setting| layers.get(setting, |text| values::choose(text, values::SWITCHES));
    let interval = |text: &str| values::duration(text, values::SHORTEST_TIMEOUT..=LONGEST_INTERVAL);
    let processes = workload::Options {
        scan_interval: layers.get(&table::WORKLOAD_SCAN_INTERVAL, interval)?,
        pids: switch(&table::WORKLOAD_PIDS)?,
        occupancy: switch(&table::WORKLOAD_OCCUPANCY)?,
    };
    Ok(WorkloadSettings {
        processes: switch(&table::WORKLOAD_PROCESSES)?.then_some(processes),
        asks_kubelet: layers.get(&table::KUBELET_SOCKET, |text| Ok(!text.eq_ignore_ascii_case("none")))?,
        limit: layers.get(&table::WORKLOAD_LIMIT, |text| values::number(text, 1..=100_000))?,
        kubelet_socket: layers
            .get(&table::KUBELET_SOCKET, |text| values::optional_path(text.trim_start_matches("unix://")))?,
    })
}
