//! The host's logical CPUs and their frequencies.

mod cpuinfo;

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use super::{Context, Description, Source, Status, When};
use crate::{
    host::file,
    model::{Cpu, CpuReading, Fault, Group, Text, Update},
};

/// 8192 CPUs, the kernel's most, take about 14 MiB.
const CPUINFO_LIMIT: usize = 32 << 20;
const CPUFREQ_RETRY: Duration = Duration::from_secs(60);

pub const ONLINE: &str = "sys/devices/system/cpu/online";

pub struct CpuSource {
    cpuinfo: PathBuf,
    sysfs: PathBuf,
    online: file::HeldFile,
    known: Option<Known>,
    fault: Option<Fault>,
}

/// Kept until the set of CPUs changes.
struct Known {
    online: Option<String>,
    cpus: Arc<[Cpu]>,
    /// In the order of `cpus`.
    kilohertz: Vec<file::HeldFile>,
    sockets: Option<usize>,
    /// Until when cpufreq is taken to be missing, as it is in virtual machines.
    lacks_cpufreq: Option<Instant>,
    /// Only if it has frequencies.
    cpuinfo: Option<file::HeldFile>,
}

impl Source for CpuSource {
    fn describe(&self) -> Description {
        Description::new("cpu", "the CPUs", &[Group::Cpu], When::EachPoll)
    }

    fn read(&mut self, context: &mut dyn Context) -> Status {
        let sent = self.try_read().map(|reading| context.send(Update::other(reading)));
        self.fault = sent.err().map(|why| Fault::new(format!("no CPU metrics from {}", self.cpuinfo.display()), why));
        self.fault.is_none().into()
    }

    fn faults(&self) -> Vec<Fault> {
        self.fault.iter().cloned().collect()
    }
}

impl CpuSource {
    pub fn new(root: &Path) -> Self {
        let cpuinfo = root.join("proc/cpuinfo");
        let sysfs = root.join("sys/devices/system/cpu");
        Self { cpuinfo, online: file::HeldFile::new(root.join(ONLINE)), sysfs, known: None, fault: None }
    }

    pub fn try_read(&mut self) -> Result<CpuReading, String> {
        let online = self.online.text();
        // Where sysfs does not tell which CPUs are online, cpuinfo must.
        let mut text = if online.is_none() { Some(self.read_cpuinfo()?) } else { None };
        let unchanged = |known: &Known| {
            let numbers = known.cpus.iter().map(|cpu| cpu.number);
            known.online == online && text.as_ref().is_none_or(|text| cpuinfo::numbers(text).eq(numbers))
        };
        let mut known = match self.known.take().filter(unchanged) {
            Some(known) => known,
            None => {
                let read = text.take().map_or_else(|| self.read_cpuinfo(), Ok)?;
                self.identify(text.insert(read), online)?
            }
        };

        let mut hertz = known.cpufreq();
        if let Some(cpuinfo) = known.cpuinfo.as_mut().filter(|_| hertz.contains(&None))
            && let Some(text) =
                text.or_else(|| Some(String::from_utf8_lossy(&cpuinfo.read_long(CPUINFO_LIMIT).ok()?).into()))
        {
            for (number, value) in cpuinfo::frequencies(&text) {
                if let Ok(index) = known.cpus.binary_search_by_key(&number, |cpu| cpu.number) {
                    hertz[index].get_or_insert(value);
                }
            }
        }
        let known = self.known.insert(known);
        Ok(CpuReading { cpus: known.cpus.clone(), sockets: known.sockets, hertz })
    }

    fn read_cpuinfo(&self) -> Result<String, String> {
        let bytes = file::read(&self.cpuinfo, CPUINFO_LIMIT).map_err(|error| error.to_string())?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    fn identify(&self, text: &str, online: Option<String>) -> Result<Known, String> {
        let mut cpus = cpuinfo::identities(text);
        if cpus.is_empty() {
            return Err("it lists no processor".into());
        }
        for cpu in &mut cpus {
            cpu.socket = cpu.socket.take().or_else(|| self.topology(cpu.number, "physical_package_id"));
            cpu.core_id = cpu.core_id.take().or_else(|| self.topology(cpu.number, "core_id"));
        }
        let sockets: Option<HashSet<&Text>> = cpus.iter().map(|cpu| cpu.socket.as_ref()).collect();
        let sockets = sockets.map(|sockets| sockets.len());
        let cpuinfo = cpuinfo::frequencies(text).next().map(|_| file::HeldFile::new(self.cpuinfo.clone()));
        let path = |cpu: &Cpu| self.sysfs.join(format!("cpu{}/cpufreq/scaling_cur_freq", cpu.number));
        let kilohertz = cpus.iter().map(|cpu| file::HeldFile::new(path(cpu))).collect();
        Ok(Known { online, cpus: cpus.into(), kilohertz, sockets, lacks_cpufreq: None, cpuinfo })
    }

    /// The kernel writes -1 for what it does not know.
    fn topology(&self, cpu: u16, name: &str) -> Option<Text> {
        let text = file::text(&self.sysfs.join(format!("cpu{cpu}/topology/{name}")))?;
        text.parse::<u32>().ok().map(|_| text.into())
    }
}

impl Known {
    fn cpufreq(&mut self) -> Vec<Option<f64>> {
        let now = Instant::now();
        if self.lacks_cpufreq.is_some_and(|until| now < until) {
            return vec![None; self.cpus.len()];
        }
        let hertz =
            |file: &mut file::HeldFile| file.number::<u32>().filter(|&kilo| kilo > 0).map(|kilo| f64::from(kilo) * 1e3);
        let all: Vec<_> = self.kilohertz.iter_mut().map(hertz).collect();
        let cpuinfo_serves_all = self.cpuinfo.is_some() && all.iter().all(Option::is_none);
        self.lacks_cpufreq = cpuinfo_serves_all.then(|| now + CPUFREQ_RETRY);
        all
    }
}

#[cfg(any(test, fuzzing))]
pub const PARSERS: &[crate::testing::Parser] = {
    use crate::testing::Parser::Text;
    &[Text("processor\t: 0\nmodel name\t: EPYC\ncpu MHz\t\t: 2400.1\nphysical id\t: 1\n\nprocessor\t: 1\n", |text| {
        let cpus = cpuinfo::identities(text);
        assert!(cpuinfo::numbers(text).all(|number| cpus.iter().any(|cpu| cpu.number == number)));
        assert!(cpuinfo::frequencies(text).all(|(_, hertz)| hertz.is_finite()));
    })]
};
