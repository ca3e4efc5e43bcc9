//! The host's settings that AMD's acceptance guide asks for, since a wrong one slows jobs.

use std::{
    path::PathBuf,
    time::{Duration, Instant},
};

use super::{Context, Description, Source, Status, When};
use crate::{
    host::{clock, file},
    model::{Fault, Group, HostSettings, Update},
};

const HELD_FOR: Duration = Duration::from_secs(60);

struct Row {
    name: &'static str,
    path: &'static str,
    value: fn(&str) -> Option<&str>,
}

const ROWS: &[Row] = &[
    Row { name: "numa_balancing", path: "proc/sys/kernel/numa_balancing", value: |text| Some(text) },
    Row { name: "iommu", path: "proc/cmdline", value: iommu },
    // As in "always [madvise] never".
    Row {
        name: "transparent_hugepage",
        path: "sys/kernel/mm/transparent_hugepage/enabled",
        value: |text| Some(text.split_once('[')?.1.split_once(']')?.0),
    },
];

/// The last word on the command line counts.
fn iommu(command_line: &str) -> Option<&str> {
    let mut settings = command_line.split_whitespace().filter_map(|word| match word {
        "iommu.passthrough=1" => Some("pt"),
        "iommu.passthrough=0" => Some("nopt"),
        _ => word.strip_prefix("iommu="),
    });
    settings.next_back().or(Some("unset"))
}

pub struct HostSettingsSource {
    root: PathBuf,
    held: HostSettings,
    read_at: Option<Instant>,
}

impl HostSettingsSource {
    pub fn new(root: PathBuf) -> Self {
        Self { root, held: HostSettings::default(), read_at: None }
    }
}

impl Source for HostSettingsSource {
    fn describe(&self) -> Description {
        Description::new("host_settings", "the host's settings", &[Group::Cpu], When::EachPoll)
    }

    fn read(&mut self, context: &mut dyn Context) -> Status {
        let now = clock::instant();
        if self.read_at.is_none_or(|at| now - at >= HELD_FOR) {
            // A command line can hold secrets, so `capture` must not record it.
            let read = |row: &Row| {
                Some((row.name, file::label((row.value)(&file::unrecorded_text(&self.root.join(row.path))?)?)?))
            };
            self.held = HostSettings(ROWS.iter().filter_map(read).collect());
            self.read_at = Some(now);
        }
        context.send(Update::other(self.held.clone()));
        if self.held.0.is_empty() { Status::Unused } else { Status::Working }
    }

    fn faults(&self) -> Vec<Fault> {
        Vec::new()
    }
}
