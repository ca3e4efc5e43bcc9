//! The faults of the demo's server: a job's page fault, a reset, and a GPU to replace.

use std::{fs, io, path::Path};

use super::{Condition, Cper, Node, Tree};

/// The rank of job 4711 on this GPU faults at the start, and again in each such period.
const FAULTING: (usize, u32) = (5, 47110);
const FAULT_PERIOD_SECONDS: f64 = 300.0;
const FIRST_REPEAT_SECONDS: f64 = 10.0;

impl Node {
    /// Adds to the kernel log what has happened by `seconds`. A record's time is later than any real clock's, so it is
    /// taken for new.
    pub fn advance_story(&self, root: &Path, seconds: f64) -> io::Result<()> {
        let Some(sick) = self.gpus.iter().find(|gpu| gpu.condition == Condition::Sick) else { return Ok(()) };
        if seconds == 0.0 {
            sick.write_cper_ring(root, &[Cper::FATAL_HBM.now()])?;
        }
        let (gpu, pid) = FAULTING;
        let Cper { status, ipid, .. } = Cper::FATAL_HBM;
        let page_fault = [
            "[gfxhub0] no-retry page fault (src_id:0 ring:40 vmid:3 pasid:32770)".into(),
            format!(" Process python3 pid {pid} thread python3 pid {pid}"),
        ];
        let fatal_error = [
            format!("{{1}}[Hardware Error]: ACA[02/08].STATUS={status:#018x}"),
            format!("{{1}}[Hardware Error]: ACA[05/08].IPID={ipid:#018x}"),
            "{1} socket: 6, die: 0, 2 new uncorrectable hardware errors detected in umc block".into(),
            "GPU reset begin!. Source:  2".into(),
            "GPU reset(1) succeeded!".into(),
            "Saved bad pages 2 reaches threshold value 2".into(),
        ];
        let faults = 1 + ((seconds - FIRST_REPEAT_SECONDS) / FAULT_PERIOD_SECONDS + 1.0) as usize;
        let of_job = std::iter::repeat_n(&page_fault, faults).flatten().map(|text| (&self.gpus[gpu], text));
        let record = |(number, (gpu, text)): (u64, (&super::Gpu, &String))| {
            format!("3,{number},{},-;amdgpu {}: {text}\n", (1 << 50) + number, gpu.address())
        };
        let log: String = (0..).zip(fatal_error.iter().map(|text| (sick, text)).chain(of_job)).map(record).collect();
        let is_current = fs::metadata(root.join("dev/kmsg")).is_ok_and(|file| file.len() == log.len() as u64);
        if is_current { Ok(()) } else { Tree(root).bytes("dev/kmsg", log.as_bytes()) }
    }
}
