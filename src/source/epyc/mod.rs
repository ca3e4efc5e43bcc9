//! The sockets of an EPYC: HSMP, powercap and k10temp.

mod hsmp;
mod k10temp;
mod mailbox;
mod powercap;

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use hsmp::Hsmp;
use k10temp::Sensors;
use powercap::Meters;

use super::cpu::CpuSource;
use crate::model::{Cpu, SocketReading};

/// A driver that is loaded later is found within this time.
const SEARCH_LIFE: Duration = Duration::from_secs(60);

pub struct EpycSource {
    root: PathBuf,
    is_server: bool,
    /// The inner `None` is any other CPU.
    epyc: Option<Option<Epyc>>,
}

struct Epyc {
    sockets: BTreeSet<u16>,
    hsmp: Hsmp,
    meters: Meters,
    sensors: Sensors,
    searched: Option<Instant>,
}

impl EpycSource {
    pub fn new(root: &Path, is_server: bool) -> Self {
        Self { root: root.into(), is_server, epyc: None }
    }

    /// With whether HSMP worked, where there is one.
    pub fn read(&mut self) -> (Vec<SocketReading>, Option<bool>) {
        if self.epyc.is_none() {
            self.epyc = CpuSource::new(&self.root).try_read().ok().map(|host| self.identify(&host.cpus));
        }
        let Some(Some(Epyc { sockets, hsmp, meters, sensors, searched })) = &mut self.epyc else {
            return Default::default();
        };
        if searched.is_none_or(|at| at.elapsed() > SEARCH_LIFE) {
            *searched = Some(Instant::now());
            hsmp.search(sockets);
            meters.search(&self.root);
            *sensors = Sensors::search(&self.root);
        }
        let mut readings: Vec<_> =
            sockets.iter().map(|&number| SocketReading { number, ..SocketReading::default() }).collect();
        for reading in &mut readings {
            (reading.energy, reading.temperatures) = (meters.joules(reading.number), sensors.read(reading.number));
        }
        let works = hsmp.fill(&mut readings);
        (readings, works)
    }

    fn identify(&self, cpus: &[Cpu]) -> Option<Epyc> {
        let cpu = cpus.first().filter(|cpu| cpu.vendor_id.as_deref() == Some("AuthenticAMD"))?;
        let [family, model] = [&cpu.family, &cpu.model].map(|number| number.as_ref()?.parse::<u8>().ok());
        // Milan, Genoa, Trento, MI300A, Bergamo and Siena; Turin. Some Ryzens have /dev/hsmp too, with other messages.
        let has_known_messages =
            matches!((family?, model?), (0x19, 0x00..=0x1f | 0x30..=0x3f | 0x90..=0xaf) | (0x1a, 0x00..=0x1f));
        (has_known_messages || cpu.model_name.as_ref()?.contains("EPYC")).then(|| Epyc {
            sockets: cpus.iter().filter_map(|cpu| cpu.socket.as_ref()?.parse().ok()).collect(),
            hsmp: Hsmp::new(&self.root, has_known_messages),
            meters: Meters::new(self.is_server),
            sensors: Sensors::default(),
            searched: None,
        })
    }
}
