//! One port's files: those of the kernel's RDMA core, or Slingshot's.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{
    counters::{Folder, Maker, ROWS, Row},
    files::Files,
};
use crate::{
    host::file,
    model::{Fault, Nic, PortReading, Text},
};

const BYTES_PER_GIGABIT: f64 = 1.25e8;
/// IFF_UP, in an interface's `flags`.
const INTERFACE_UP: u64 = 1;
const RESTART_FILES: [&str; 10] =
    ["time_0", "time_1", "time_2", "time_3", "time_4", "time_5", "time_6", "time_7", "time_8", "time_9"];

pub struct Port {
    number: u16,
    maker: Maker,
    is_infiniband: bool,
    /// Its function's folder of network interfaces. Slingshot has none that we need.
    net: Option<PathBuf>,
    interface: Option<Text>,
    link: Files,
    /// By [`Folder`].
    counters: [Files; 2],
    /// Its network interface's folder, or Slingshot's `link_restarts`.
    flaps: Option<Files>,
    /// Slingshot keeps only the times of its last ten flaps, so we count the new ones.
    restarts: Option<(BTreeSet<Text>, u64)>,
    /// Each row that fits, with the name of its file.
    plan: Vec<(&'static Row, &'static str)>,
}

/// In that mode mlx5 has no GIDs, and each port after the first stands for a virtual function. Such a port goes down
/// with its pod, and costs a firmware command to read.
fn is_in_switchdev_mode(port: &Path) -> bool {
    std::fs::read_dir(port.join("gids")).is_ok_and(|mut gids| gids.next().is_none())
}

impl Port {
    /// `card` is its folder in `sys/class`.
    pub fn all_of(card: &Path, maker: Maker) -> Vec<Self> {
        let device = card.join("device");
        if maker == Maker::Slingshot {
            let folders = ["properties", "telemetry", "counters"].map(|name| Files::new(device.join(name)));
            let flaps = Some(Files::new(device.join("link_restarts")));
            return vec![Self { flaps, ..Self::new(1, maker, folders) }];
        }
        let port = |name: &String| {
            let number: u16 = name.parse().ok()?;
            let folder = card.join("ports").join(name);
            if maker == Maker::Mellanox && number > 1 && is_in_switchdev_mode(&folder) {
                return None;
            }
            let folders = [folder.clone(), folder.join("hw_counters"), folder.join("counters")].map(Files::new);
            let is_infiniband = file::text(&folder.join("link_layer")).as_deref() == Some("InfiniBand");
            Some(Self { is_infiniband, net: Some(device.join("net")), ..Self::new(number, maker, folders) })
        };
        file::names_in(&card.join("ports")).iter().filter_map(port).collect()
    }

    fn new(number: u16, maker: Maker, [link, own, standard]: [Files; 3]) -> Self {
        Self {
            number,
            maker,
            is_infiniband: false,
            net: Default::default(),
            interface: Default::default(),
            link,
            counters: [own, standard],
            flaps: Default::default(),
            restarts: Default::default(),
            plan: Default::default(),
        }
    }

    /// `further` names files of `hw_counters` to read besides.
    pub fn read(&mut self, nic: &Arc<Nic>, further: &[&'static str]) -> PortReading {
        self.link.folder.refresh();
        self.follow_interface();
        if self.counters.each_mut().map(|files| files.folder.refresh()).contains(&true) {
            self.plan();
        }
        let (is_up, bytes_per_second) = self.link();
        let own = &mut self.counters[Folder::Own as usize];
        let by_file = further.iter().filter_map(|&name| Some((name, own.count(name, 64)? as f64))).collect();
        let count = |&(row, name): &(&Row, _)| {
            let files = &mut self.counters[row.folder as usize];
            let mut total = files.count(name, row.bits)? as f64;
            for &other in row.plus {
                total += if files.folder.has(other) { files.count(other, row.bits)? as f64 } else { 0.0 };
            }
            Some((row.counts, total * row.factor))
        };
        let counts = self.plan.iter().filter_map(count).collect();
        let nic = nic.clone();
        let interface = self.interface.clone();
        let flaps = self.flaps();
        let is_switched_off = is_up == Some(false) && self.is_switched_off();
        let is_infiniband = self.is_infiniband;
        PortReading {
            nic,
            number: self.number,
            interface,
            is_up,
            is_switched_off,
            is_infiniband,
            bytes_per_second,
            flaps,
            counts,
            by_file,
        }
    }

    /// An InfiniBand port is up without its interface, so that one's state says nothing.
    fn is_switched_off(&mut self) -> bool {
        let interface = self.flaps.as_mut().filter(|_| !self.is_infiniband);
        interface.and_then(|files| files.parse("flags", file::hex)).is_some_and(|flags| flags & INTERFACE_UP == 0)
    }

    pub fn faults(&self) -> impl Iterator<Item = Fault> {
        let has_none = self.link.folder.exists() && self.counters.iter().all(|files| !files.folder.exists());
        let none = || {
            let cause = "a sysfs that was mounted in another network namespace lacks them";
            Fault::note(format!("{} has no counters", self.link.folder.path().display()), cause)
                .remedy("mount the host's /sys")
        };
        self.counters.iter().chain([&self.link]).flat_map(|files| files.folder.faults()).chain(has_none.then(none))
    }

    /// An interface can appear after its card, and udev renames it.
    fn follow_interface(&mut self) {
        if let Some(files) = &mut self.flaps {
            _ = files.folder.refresh();
        }
        let is_there = self.flaps.as_ref().is_some_and(|files| files.folder.exists());
        let Some(net) = self.net.as_ref().filter(|_| !is_there) else { return };
        self.interface = interface(net, self.number);
        self.flaps = self.interface.as_ref().map(|name| Files::new(net.join(&**name)));
        if let Some(files) = &mut self.flaps {
            _ = files.folder.refresh();
        }
    }

    fn plan(&mut self) {
        self.plan.clear();
        for row in
            ROWS.iter().filter(|row| row.makers.contains(&self.maker) && (self.is_infiniband || !row.needs_infiniband))
        {
            let name = row.names.iter().find(|name| self.counters[row.folder as usize].folder.has(name));
            let is_new = self.plan.iter().all(|(earlier, _)| earlier.counts != row.counts);
            self.plan.extend(name.filter(|_| is_new).map(|&name| (row, name)));
        }
        self.plan.sort_by_key(|(row, _)| row.folder);
    }

    /// Whether it is up, and then its speed.
    fn link(&mut self) -> (Option<bool>, Option<f64>) {
        let is_slingshot = self.maker == Maker::Slingshot;
        let is_up = match is_slingshot {
            true => self.link.parse("link", |text| Some(text.parse::<u8>().ok()? == 1)),
            false => self.link.parse("state", parse_state),
        };
        let gigabits = match is_up {
            Some(true) if is_slingshot => {
                self.link.parse("speed", |text| Some(f64::from(text.parse::<u32>().ok()?) / 1e3))
            }
            Some(true) => self.link.parse("rate", parse_rate),
            _ => None,
        };
        // Ethernet's drivers give 2.5 for a speed that they do not know.
        let is_known = |gigabits: &f64| *gigabits > if self.is_infiniband { 0.0 } else { 2.5 };
        (is_up, gigabits.filter(is_known).map(|gigabits| gigabits * BYTES_PER_GIGABIT))
    }

    fn flaps(&mut self) -> Option<u64> {
        let [own, standard] = &mut self.counters;
        let Some(files) = self.flaps.as_mut().filter(|_| !self.is_infiniband) else {
            return if self.is_infiniband { standard.count("link_downed", 8) } else { own.count("link_downed", 64) };
        };
        if self.maker != Maker::Slingshot {
            return files.count("carrier_down_count", 64);
        }
        // With one file unread, its time would count as a new flap when the file is read again.
        let names: Vec<_> = RESTART_FILES.into_iter().filter(|name| files.folder.has(name)).collect();
        let times: BTreeSet<Text> =
            names.into_iter().map(|name| files.parse(name, |text| Some(text.into()))).collect::<Option<_>>()?;
        let is_time = |text: &&Text| text.contains(|c| matches!(c, '1'..='9'));
        let count = self
            .restarts
            .as_ref()
            .map_or(0, |(before, count)| count + times.difference(before).filter(is_time).count() as u64);
        (!times.is_empty()).then(|| self.restarts.insert((times, count)).1)
    }
}

/// A function with two ports tells their interfaces apart by `dev_port`, from 0.
fn interface(net: &Path, port: u16) -> Option<Text> {
    let is_its_own = |name: &String| {
        let number = file::text(&net.join(name).join("dev_port"));
        number.and_then(|number| number.parse::<u16>().ok()).unwrap_or(0).checked_add(1) == Some(port)
    };
    file::label(&file::names_in(net).into_iter().find(is_its_own)?)
}

/// Such as `4: ACTIVE`.
pub(super) fn parse_state(text: &str) -> Option<bool> {
    Some(text.split_once(':')?.0.parse::<u8>().ok()? >= 4)
}

/// Such as `400 Gb/sec (4X NDR)`.
pub(super) fn parse_rate(text: &str) -> Option<f64> {
    text.split_once(" Gb/sec")?.0.parse().ok().filter(|gigabits| (0.0..1e5).contains(gigabits))
}
