//! The traces of a GPU's trouble in the PCI core's files. None of them touches the GPU.

use std::{fs, path::Path};

use crate::{
    host::file,
    model::{BusGpu, Traces},
};

/// Only the root port counts a fatal error that leaves the device unreachable.
pub fn read(root: &Path, gpu: &BusGpu) -> Traces {
    let device = |address| root.join(format!("sys/bus/pci/devices/{address}"));
    // Its `data` is left alone: writing to that deletes the dump.
    let coredump = fs::read_link(device(gpu.address).join("devcoredump")).ok();
    let count = |severity| {
        let path = device(*gpu.bridges.last()?).join(format!("aer_rootport_total_err_{severity}"));
        file::unrecorded_text(&path)?.parse().ok()
    };
    Traces {
        coredump: coredump.and_then(|target| file::label(target.file_name()?.to_str()?)),
        root_port_errors: count("fatal").and_then(|fatal| Some([fatal, count("nonfatal")?])),
        has_own_root_port: gpu.has_own_root_port,
    }
}
