//! The PCIe link between a card and its slot.

use std::path::{Path, PathBuf};

use crate::{
    host::{file, folder::Folder},
    model::{
        Accumulator, Chip, ChipFamily, Counted, GpuReading, LinkShortfall, Part, Scale,
        pcie::{speed, width},
    },
    source::table::{Field, Table},
};

/// The severity, its file of AER counts, and the line of that file that totals them.
const AER: [(&str, &str, &str); 3] = [
    ("correctable", "aer_dev_correctable", "TOTAL_ERR_COR"),
    ("nonfatal", "aer_dev_nonfatal", "TOTAL_ERR_NONFATAL"),
    ("fatal", "aer_dev_fatal", "TOTAL_ERR_FATAL"),
];

/// `Some(None)` is the kernel's "Unknown".
pub(super) fn parse_speed(text: &str) -> Option<Option<f64>> {
    match text.split_once(" GT/s") {
        Some((giga, _)) => Some(speed((giga.parse::<f64>().ok()? * 10.0) as u64)),
        None => text.starts_with("Unknown").then_some(None),
    }
}

pub struct Link {
    /// Many cards hold a bridge of their own. The GPU's link to that always looks full; the bridge has the real one.
    pub bridge: Option<Folder>,
    slot: Option<PathBuf>,
    max_width: Option<f64>,
    max_speed: Option<f64>,
}

impl Link {
    pub fn new(device: &Path) -> Self {
        let outer = outermost_port(device);
        Self {
            bridge: (outer != device).then(|| Folder::new(outer.into())),
            slot: outer.parent().map(Into::into),
            max_width: None,
            max_speed: None,
        }
    }

    pub fn forget_maxima(&mut self) {
        self.max_width = None;
        self.max_speed = None;
    }

    pub fn fill(&mut self, device: &mut Folder, chip: &Chip, table: Option<&Table>, reading: &mut GpuReading) {
        let relisted = self.bridge.as_mut().is_some_and(Folder::refresh);
        let outer = self.bridge.as_mut().unwrap_or(device);
        let slot = self.slot.as_deref();
        if relisted || self.max_width.is_none() || self.max_speed.is_none() {
            self.max_width = shared_maximum(outer, slot, "max_link_width", |text| Some(width(text.parse().ok()?)));
            self.max_speed = shared_maximum(outer, slot, "max_link_speed", parse_speed);
        }
        reading.max_pcie_width = self.max_width;
        reading.max_pcie_speed = self.max_speed;
        reading.pcie_width = reading.pcie_width.or_else(|| width(outer.number("current_link_width")?));
        reading.pcie_speed = reading.pcie_speed.or_else(|| outer.parse("current_link_speed", parse_speed)?);

        // The table's count is another one, so a table that fails for a moment must not be replaced by the file.
        let table_lacks_replays = table.map_or(!device.has("gpu_metrics"), |table| {
            table.is_of_device() && table.width(Field::PcieReplays).is_none()
        });
        // On RDNA, kernels that have the file always put 0 in it.
        if table_lacks_replays
            && chip.family != ChipFamily::Rdna
            && let Some(count) = device.number("pcie_replay_count").filter(|&count| count != u64::MAX)
        {
            reading.accumulators.push(Accumulator::new(Counted::PcieReplays, Part::default(), count, Scale::Events));
        }

        for (severity, name, key) in AER {
            let total = |folder: &mut Folder| folder.parse(name, |text| file::property(text, key)?.parse::<u64>().ok());
            let on_bridge = self.bridge.as_mut().filter(|bridge| bridge.has(name)).map_or(Some(0), total);
            reading.pcie_errors.fill(severity, || Some(total(device)? as f64 + on_bridge? as f64));
        }
    }

    pub fn fill_shortfalls(&self, device: &mut Folder, chip: &Chip, reading: &mut GpuReading) {
        // A guest sees neither the card's own bridge nor the real slot.
        if chip.family == ChipFamily::Rdna && self.bridge.is_none() {
            return;
        }
        // The driver holds the link to the least that any port on its way to the CPU can do.
        let outer = self.bridge.as_ref().unwrap_or(device).path();
        let shortfall = |actual: Option<f64>, most: Option<f64>, name, parse: fn(&str) -> Option<f64>| {
            let (actual, most) = actual.zip(most).filter(|(actual, most)| actual < most)?;
            let ports = outer.ancestors().map_while(|port| file::text(&port.join(name)));
            let expected = ports.filter_map(|text| parse(&text)).fold(most, f64::min);
            (actual < expected).then_some(LinkShortfall { actual, expected, normal_when_idle: true })
        };
        reading.slow_link =
            shortfall(reading.pcie_speed, reading.max_pcie_speed, "max_link_speed", |text| parse_speed(text)?);
        reading.narrow_link =
            shortfall(reading.pcie_width, reading.max_pcie_width, "max_link_width", |text| width(text.parse().ok()?));
        if let Some(link) = &mut reading.slow_link {
            link.normal_when_idle = chip.family != ChipFamily::Instinct;
        }
        if let Some(link) = &mut reading.narrow_link {
            link.normal_when_idle = narrows_when_idle(device, chip);
        }
    }
}

/// Radeons do, unless all their power levels have one width.
fn narrows_when_idle(device: &mut Folder, chip: &Chip) -> bool {
    // Lines such as `0: 2.5GT/s, x1 81Mhz *`.
    let lanes_of = |level: &str| width(level.split_once(", x")?.1.split(' ').next()?.parse().ok()?);
    let levels = device.parse("pp_dpm_pcie", |text| Some(text.lines().filter_map(lanes_of).collect::<Vec<_>>()));
    let levels = levels.unwrap_or_default();
    levels.first().map_or(!chip.is_instinct(), |first| levels.iter().any(|level| level != first))
}

/// The card's function that has the link to the slot: the upstream port of its own switch, or else the GPU.
pub(super) fn outermost_port(gpu: &Path) -> &Path {
    // What sits directly on a host bridge, such as `pci0000:00`, is a root port, whoever made it.
    let is_below_a_port = |port: &&Path| {
        !port.parent().and_then(Path::file_name).is_some_and(|name| name.as_encoded_bytes().starts_with(b"pci"))
    };
    let mut outermost = gpu;
    for (height, port) in (1..).zip(gpu.ancestors().skip(1).take_while(is_below_a_port)) {
        match file::text(&port.join("vendor")).as_deref() {
            Some("0x1002") => outermost = port,
            // The downstream port of Vega 10's switch.
            Some("0x1022") if height == 1 && file::text(&port.join("device")).as_deref() == Some("0x1471") => {}
            // An Instinct's switch has AMD's other vendor id on its upstream port, the second above the GPU.
            Some("0x1022") if height == 2 => return port,
            _ => break,
        }
    }
    outermost
}

/// The lesser of what the card and the slot can do.
fn shared_maximum(
    card: &mut Folder,
    slot: Option<&Path>,
    name: &str,
    parse: fn(&str) -> Option<Option<f64>>,
) -> Option<f64> {
    let card = card.parse(name, parse)??;
    let slot = slot.and_then(|slot| parse(&file::text(&slot.join(name))?)?);
    Some(slot.map_or(card, |slot| slot.min(card)))
}
