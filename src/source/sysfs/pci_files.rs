//! The PCI core's files, as the list of GPUs reads them. Some wait for their device's lock, which a probe or an
//! unbinding that hangs holds for ever. So each is read on a thread of its own, and costs only its own answer.

use std::{
    collections::BTreeMap,
    path::PathBuf,
    time::{Duration, Instant},
};

use crate::{
    host::{blocking::Blocking, file},
    model::Fault,
};

/// However little of the poll's time is left, a sound file gets this long.
const SHORTEST_WAIT: Duration = Duration::from_millis(50);

#[derive(Default)]
pub struct PciFiles {
    /// The reads that have not answered yet.
    late: BTreeMap<PathBuf, Blocking<Option<String>>>,
    deadline: Option<Instant>,
}

/// The file is there, and has failed or has not answered in time.
pub struct Unread;

impl PciFiles {
    /// A read may take half of the time that is left until `deadline`.
    pub fn start_poll(&mut self, deadline: Instant) {
        self.deadline = Some(deadline);
    }

    /// `None` if the device has no such file.
    pub fn text(&mut self, path: PathBuf) -> Result<Option<String>, Unread> {
        let mut blocking = match self.late.remove(&path) {
            Some(earlier) => earlier,
            // This saves a thread.
            None if !path.exists() => return Ok(None),
            None => Blocking::new("pci"),
        };
        let now = Instant::now();
        let time_left = self.deadline.unwrap_or(now).saturating_duration_since(now);
        let own_path = path.clone();
        let answer = blocking.read(now + SHORTEST_WAIT.max(time_left / 2), move || file::unrecorded_text(&own_path));
        if blocking.is_running() {
            self.late.insert(path, blocking);
        }
        answer.flatten().map(Some).ok_or(Unread)
    }

    pub fn hex(&mut self, path: PathBuf) -> Result<Option<u64>, Unread> {
        Ok(self.text(path)?.and_then(|text| file::hex(&text)))
    }

    pub fn has_late_reads(&self) -> bool {
        !self.late.is_empty()
    }

    /// Call after a scan of the whole bus. A read that has ended by now is of a file that the scan no longer needs.
    pub fn drop_ended_reads(&mut self) {
        self.late.retain(|_, blocking| blocking.late_answer().is_none() && blocking.is_running());
    }

    pub fn faults(&self) -> impl Iterator<Item = Fault> {
        self.late.keys().map(|path| {
            Fault::new(
                format!("no answer from {}", path.display()),
                "the device may be stuck in a probe or an unbinding",
            )
            .remedy("see dmesg")
        })
    }
}
