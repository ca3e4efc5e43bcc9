//! Each socket's temperatures.

use std::{collections::BTreeMap, path::Path};

use crate::{
    host::{file, folder::Folder},
    model::{Fault, Text},
};

/// The PCI slot of the first node. From Rome on, a node is a socket.
const FIRST_SLOT: u64 = 0x18;
/// Naples has four nodes in each socket.
const NAPLES: &str = "0x1463";

#[derive(Default)]
pub struct Sensors(Vec<Node>);

struct Node {
    socket: u16,
    folder: Folder,
    /// Name and file.
    sensors: Vec<(Text, String)>,
}

impl Sensors {
    pub fn search(root: &Path) -> Self {
        let driver = root.join("sys/bus/pci/drivers/k10temp");
        let node = |address: String| {
            let device = driver.join(&address);
            let slot = file::hex(address.rsplit_once(':')?.1.split_once('.')?.0)?;
            let is_naples = file::text(&device.join("device")).as_deref() == Some(NAPLES);
            let hwmon = file::hwmons_of(&device).pop().filter(|_| !is_naples)?;
            let sensor = |name: String| {
                let input = format!("{}_input", name.strip_suffix("_label")?);
                Some((file::label(&file::text(&hwmon.join(name))?.to_lowercase())?, input))
            };
            let sensors =
                file::names_in(&hwmon).into_iter().filter(|name| name.starts_with("temp")).filter_map(sensor).collect();
            Some(Node { socket: slot.checked_sub(FIRST_SLOT)? as u16, folder: Folder::new(hwmon), sensors })
        };
        Self(file::names_in(&driver).into_iter().filter_map(node).collect())
    }

    pub fn faults(&self) -> impl Iterator<Item = Fault> {
        self.0.iter().flat_map(|node| node.folder.faults())
    }

    pub fn read(&mut self, socket: u16) -> BTreeMap<Text, f64> {
        let mut temperatures = BTreeMap::new();
        let Some(Node { folder, sensors, .. }) = self.0.iter_mut().find(|node| node.socket == socket) else {
            return temperatures;
        };
        folder.refresh();
        for (name, input) in sensors.iter() {
            // A register of zeros or of ones reads as -49 or over 200 degrees.
            let millidegrees = folder.number::<i32>(input).filter(|value| (-48_000..200_000).contains(value));
            if let Some(value) = millidegrees {
                temperatures.entry(name.clone()).or_insert(f64::from(value) / 1e3);
            }
        }
        temperatures
    }
}
