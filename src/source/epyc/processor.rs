//! Whether the host has an EPYC, and when to look for its drivers.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use crate::{
    host::file::HeldFile,
    model::Cpu,
    source::cpu::{CpuSource, ONLINE},
};

/// A driver that is loaded later is found within this time.
const SEARCH_LIFE: Duration = Duration::from_secs(60);

pub struct Epyc {
    pub sockets: BTreeSet<u16>,
    /// Some Ryzens have /dev/hsmp too, with other messages.
    pub has_known_messages: bool,
}

pub struct Search {
    root: PathBuf,
    /// The inner `None` is any other CPU.
    epyc: Option<Option<Epyc>>,
    online: HeldFile,
    /// The list of CPUs from which `epyc` was made.
    identified_from: Option<String>,
    searched: Option<Instant>,
}

impl Search {
    pub fn new(root: &Path) -> Self {
        Self {
            root: root.into(),
            epyc: None,
            online: HeldFile::new(root.join(ONLINE)),
            identified_from: None,
            searched: None,
        }
    }

    /// With the root, and whether its drivers are to be looked for now.
    pub fn epyc(&mut self) -> Option<(&Epyc, &Path, bool)> {
        if matches!(self.epyc, Some(None)) {
            return None;
        }
        // cpuinfo lacks a socket whose CPUs are all offline.
        let online = self.online.text();
        if self.epyc.is_none() || online != self.identified_from {
            self.epyc = CpuSource::new(&self.root).try_read().ok().map(|host| identify(&host.cpus));
            self.identified_from = online;
            self.searched = None;
        }
        let epyc = self.epyc.as_ref()?.as_ref()?;
        let is_due = self.searched.is_none_or(|at| at.elapsed() > SEARCH_LIFE);
        if is_due {
            self.searched = Some(Instant::now());
        }
        Some((epyc, &self.root, is_due))
    }
}

fn identify(cpus: &[Cpu]) -> Option<Epyc> {
    let cpu = cpus.first().filter(|cpu| cpu.vendor_id.as_deref() == Some("AuthenticAMD"))?;
    let [family, model] = [&cpu.family, &cpu.model].map(|number| number.as_ref()?.parse::<u8>().ok());
    // Milan, Genoa, Trento, MI300A, Bergamo and Siena; Turin.
    let has_known_messages =
        matches!((family?, model?), (0x19, 0x00..=0x1f | 0x30..=0x3f | 0x90..=0xaf) | (0x1a, 0x00..=0x1f));
    let sockets = cpus.iter().filter_map(|cpu| cpu.socket.as_ref()?.parse().ok()).collect();
    (has_known_messages || cpu.model_name.as_ref()?.contains("EPYC")).then_some(Epyc { sockets, has_known_messages })
}
