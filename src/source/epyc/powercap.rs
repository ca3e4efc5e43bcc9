//! Each socket's energy. The count wraps within minutes, so a server also reads it between scrapes.

use std::{
    collections::BTreeMap,
    io::ErrorKind,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard, Once, PoisonError},
    thread,
    time::Duration,
};

use crate::host::file;

/// At about 65 kJ, a wrap in this time would take over 2 kW.
const BETWEEN_READS: Duration = Duration::from_secs(30);

type BySocket = Mutex<BTreeMap<u16, Meter>>;

pub struct Meters {
    meters: Arc<BySocket>,
    is_server: bool,
    ticking: Once,
    denied: Once,
}

struct Meter {
    path: PathBuf,
    /// In microjoules, as are the others.
    range: u64,
    last: u64,
    total: u64,
}

impl Meters {
    pub fn new(is_server: bool) -> Self {
        Self { meters: Arc::default(), is_server, ticking: Once::new(), denied: Once::new() }
    }

    pub fn search(&self, root: &Path) {
        let class = root.join("sys/class/powercap");
        let zones = file::names_in(&class).into_iter().filter(|name| name.starts_with("intel-rapl:"));
        for zone in zones.map(|name| class.join(name)) {
            let socket = file::text(&zone.join("name")).and_then(|name| name.strip_prefix("package-")?.parse().ok());
            let (Some(socket), Some(range)) = (socket, number(&zone.join("max_energy_range_uj"))) else { continue };
            let path = zone.join("energy_uj");
            let Some(last) = number(&path) else {
                if file::read(&path, 64).is_err_and(|error| error.kind() == ErrorKind::PermissionDenied) {
                    self.denied.call_once(
                        || tracing::info!(file = %path.display(), "the CPU sockets' energy can be read only by root"),
                    );
                }
                continue;
            };
            // An earlier exporter may have served more than the count holds now.
            let total = if self.is_server { 0 } else { last };
            lock(&self.meters).entry(socket).or_insert(Meter { path, range, last, total });
            if self.is_server {
                self.ticking.call_once(|| self.keep_reading());
            }
        }
    }

    pub fn joules(&self, socket: u16) -> Option<f64> {
        Some(lock(&self.meters).get_mut(&socket)?.read()? as f64 / 1e6)
    }

    fn keep_reading(&self) {
        let meters = self.meters.clone();
        let _ = thread::Builder::new().name("powercap".into()).spawn(move || {
            loop {
                thread::sleep(BETWEEN_READS);
                lock(&meters).values_mut().for_each(|meter| _ = meter.read());
            }
        });
    }
}

impl Meter {
    fn read(&mut self) -> Option<u64> {
        let now = number(&self.path).filter(|&now| now <= self.range)?;
        let rise = now.checked_sub(self.last).unwrap_or_else(|| self.range.saturating_sub(self.last) + now);
        (self.last, self.total) = (now, self.total.saturating_add(rise));
        Some(self.total)
    }
}

fn number(path: &Path) -> Option<u64> {
    file::text(path)?.parse().ok()
}

fn lock(meters: &BySocket) -> MutexGuard<'_, BTreeMap<u16, Meter>> {
    meters.lock().unwrap_or_else(PoisonError::into_inner)
}
