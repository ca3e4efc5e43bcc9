//! The traces of a GPU's trouble in the PCI core's files. None of them touches the GPU.

use std::{
    fs::File,
    os::unix::fs::{FileExt, OpenOptionsExt},
    path::{Path, PathBuf},
};

use crate::{
    host::{descriptors::Held, file},
    model::{BusGpu, PciAddress, Traces},
};

/// They are read every second, so they are held open.
pub struct TraceFiles {
    pub gpu: PciAddress,
    has_own_root_port: bool,
    device: Option<Held>,
    root_port: Option<PathBuf>,
    /// Only the root port counts a fatal error that leaves the device unreachable.
    counts: Option<[Held; 2]>,
}

impl TraceFiles {
    pub fn open(root: &Path, gpu: &BusGpu) -> Self {
        let folder = |address: &PciAddress| root.join(format!("sys/bus/pci/devices/{address}"));
        let device = File::options().read(true).custom_flags(libc::O_PATH).open(folder(&gpu.address));
        let device = device.ok().and_then(Held::new);
        let root_port = gpu.bridges.last().map(folder);
        Self { gpu: gpu.address, has_own_root_port: gpu.has_own_root_port, device, root_port, counts: None }
    }

    pub fn read(&mut self) -> Traces {
        // Its `data` is left alone: writing to that deletes the dump.
        let dump = self.device.as_ref().and_then(|device| rustix::fs::readlinkat(&**device, "devcoredump", []).ok());
        let open = |name| Held::new(File::open(self.root_port.as_ref()?.join(name)).ok()?);
        let open_both = || Some([open("aer_rootport_total_err_fatal")?, open("aer_rootport_total_err_nonfatal")?]);
        self.counts = self.counts.take().or_else(open_both);
        Traces {
            coredump: dump.and_then(|target| file::label(target.to_str().ok()?.rsplit('/').next()?)),
            root_port_errors: self.counts.as_ref().and_then(|[fatal, other]| Some([count(fatal)?, count(other)?])),
            has_own_root_port: self.has_own_root_port,
        }
    }
}

fn count(file: &File) -> Option<u64> {
    let mut bytes = [0; 32];
    let length = file.read_at(&mut bytes, 0).ok()?;
    str::from_utf8(&bytes[..length]).ok()?.trim().parse().ok()
}
