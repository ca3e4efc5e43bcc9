//! RDMA network cards. This source lists them and adds one for each; nothing that it reads asks a card's firmware.

mod card;
mod counters;
mod files;
mod pairing;
mod port;

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use card::{Card, CardSource, Cards, SOURCE};
use counters::Maker;
use pairing::Place;

use super::{
    Context, Description, Source, Status, When,
    sysfs::{LatestScan, SCAN},
};
use crate::{
    config::Settings,
    host::{
        clock, file,
        recorder::{self, Seen},
    },
    model::{Bus, Fault, Group, Lanes, Nic, Nics, PciAddress, Text, Update},
    sync::lock,
};

const CLASSES: [&str; 2] = ["sys/class/infiniband", "sys/class/cxi"];
const PCI_DEVICES: &str = "sys/bus/pci/devices";
/// Each name that a card has had keeps a thread.
const MOST_CARDS: usize = 128;
/// A card's firmware can be updated under the same name.
const LISTING_LIFE: Duration = Duration::from_secs(60);

pub struct RdmaCards {
    root: PathBuf,
    scan: LatestScan,
    further_files: Arc<[&'static str]>,
    cards: Cards,
    /// What `cards` was made from.
    listed: Option<([Vec<String>; 2], Arc<Bus>, Instant)>,
    handed_out: Vec<PciAddress>,
    on_bus: Arc<[PciAddress]>,
    with_source: BTreeSet<Text>,
    has_too_many: bool,
}

impl Source for RdmaCards {
    fn describe(&self) -> Description {
        Description::new(SOURCE, "the list of RDMA cards", &[Group::Rdma], When::After(SCAN))
    }

    fn read(&mut self, context: &mut dyn Context) -> Status {
        let names = CLASSES.map(|class| file::names_in(&self.root.join(class)));
        let bus = self.scan.get().bus.clone();
        let is_current = |(known, known_bus, at): &(_, _, Instant)| {
            *known == names && Arc::ptr_eq(known_bus, &bus) && clock::instant() - *at < LISTING_LIFE
        };
        if !self.listed.as_ref().is_some_and(is_current) {
            self.list(&names, &bus, context);
            let devices = file::names_in(&self.root.join(PCI_DEVICES));
            self.on_bus = devices.iter().filter_map(|name| name.parse().ok()).collect();
            self.handed_out = handed_out(&self.root, &self.on_bus);
            self.handed_out.extend(lock(&self.cards).iter().flat_map(|card| bonded_functions(card)));
            self.listed = Some((names, bus, clock::instant()));
        }
        let nics: Vec<_> = lock(&self.cards).iter().map(|card| card.nic.clone()).collect();
        let status = if nics.is_empty() { Status::Unused } else { Status::Working };
        context.send(Update::other(Nics {
            listed: nics,
            handed_out: self.handed_out.clone(),
            on_bus: self.on_bus.clone(),
        }));
        status
    }

    fn faults(&self) -> Vec<Fault> {
        let fault = || Fault::new("some RDMA cards are not read", format!("over {MOST_CARDS} have been seen"));
        self.has_too_many.then(fault).into_iter().collect()
    }
}

impl RdmaCards {
    pub fn new(settings: &Settings, scan: &LatestScan) -> Self {
        let further_files = settings.dme.table.rdma.iter().map(|&(_, file)| file).collect();
        let root = settings.path.rootfs.clone();
        let scan = scan.clone();
        Self {
            root,
            scan,
            further_files,
            cards: Default::default(),
            listed: Default::default(),
            handed_out: Default::default(),
            on_bus: Default::default(),
            with_source: Default::default(),
            has_too_many: false,
        }
    }

    fn list(&mut self, names: &[Vec<String>; 2], bus: &Bus, context: &mut dyn Context) {
        let mut found = Vec::new();
        let mut places = Vec::new();
        for (class, name) in
            CLASSES.iter().zip(names).flat_map(|(class, names)| names.iter().map(move |name| (class, name)))
        {
            let Some(name) = file::label(name) else { continue };
            let folder = self.root.join(class).join(&*name);
            let (nic, maker, place) = identify(name, &folder, *class == CLASSES[1]);
            found.push((nic, maker, folder));
            places.push(place);
        }
        // Eight cards can have 256 virtual functions, which must not crowd the cards out.
        let (functions, cards): (Vec<_>, Vec<_>) = found.iter().map(|(nic, ..)| nic).partition(|nic| nic.is_virtual);
        for Nic { name, .. } in cards.into_iter().chain(functions) {
            if self.with_source.len() < MOST_CARDS && self.with_source.insert(name.clone()) {
                let source = CardSource::new(name.to_string().leak(), self.cards.clone(), self.further_files.clone());
                context.add_source(Box::new(source));
            }
            self.has_too_many |= !self.with_source.contains(name);
        }
        for gpu in bus.gpus.iter().filter(|_| !found.is_empty()).collect::<Vec<_>>() {
            let numa_node = numa_node(&self.root.join(format!("{PCI_DEVICES}/{}", gpu.address)));
            for index in pairing::nearest(&Place { bridges: gpu.bridges.clone(), numa_node }, &places) {
                found[index].0.gpus.push(gpu.address);
            }
        }
        // A card that is the same keeps its open files, and the rest that its failed ones are having.
        let mut cards = lock(&self.cards);
        let card = |(nic, maker, folder): (Nic, _, _)| {
            let known = cards.iter().find(|known| *known.nic == nic).cloned();
            known.unwrap_or_else(|| Arc::new(Card { nic: nic.into(), maker, folder }))
        };
        *cards = found.into_iter().map(card).collect();
    }
}

/// A software device has no place.
fn identify(name: Text, folder: &Path, is_slingshot: bool) -> (Nic, Maker, Option<Place>) {
    let device = folder.join("device");
    let real = device.canonicalize().unwrap_or_default();
    let as_address = |path: &Path| path.file_name()?.to_str()?.parse().ok();
    let address: Option<PciAddress> = as_address(&real);
    let id = |name| u16::try_from(file::hex(&file::text(&device.join(name))?)?).ok();
    let ids = id("vendor").map(|vendor| (vendor, id("device").unwrap_or(0)));
    let is_virtual = recorder::exists(&device.join("physfn")) || ids.is_some_and(is_id_of_virtual_function);
    let maker = if is_slingshot { Maker::Slingshot } else { Maker::of(ids, is_virtual) };
    let driver = fs::read_link(device.join("driver")).ok().and_then(|link| file::label(link.file_name()?.to_str()?));
    if let Some(name) = &driver {
        recorder::note(|| device.join("driver"), || Seen::Link(name.as_str().into()));
    }
    let firmware = file::text(&folder.join("fw_ver")).and_then(|version| file::label(&version));
    let vendor = maker.name().map(Into::into).or_else(|| Some(format!("{:#06x}", ids?.0).into()));
    let bridges = real.ancestors().skip(1).map_while(as_address).collect();
    let place = address.map(|_| Place { bridges, numa_node: numa_node(&device) });
    let label = |path: PathBuf| file::label(&file::text(&path)?);
    let nic = Nic {
        name,
        address,
        ids,
        guid: label(folder.join("node_guid")).filter(|guid| guid.contains(|c| !matches!(c, '0' | ':'))),
        board: label(folder.join("board_id")).or_else(|| label(device.join("subsystem_device"))),
        narrow_link: address.filter(|_| !is_virtual).and_then(|_| narrow_link(&real)),
        vendor,
        driver,
        firmware,
        is_virtual,
        gpus: Vec::new(),
    };
    (nic, maker, place)
}

/// A guest sees no `physfn`, and its host may swap the function at any time.
fn is_id_of_virtual_function(ids: (u16, u16)) -> bool {
    matches!(
        ids,
        (0x15b3, 0x1002 | 0x1004 | 0x1012 | 0x1014 | 0x1016 | 0x1018 | 0x101a | 0x101c | 0x101e | 0xa2d3)
            | (0x14e4, 0x1606..=0x1609 | 0x16c1..=0x16c5 | 0x1806..=0x1809 | 0x1819 | 0x181b | 0xd800)
            | (0x1dd8, 0x1003)
    )
}

/// A slot that has fewer lanes than the card is no fault. A guest sees no slot, and so is not judged.
fn narrow_link(function: &Path) -> Option<Lanes> {
    let lanes =
        |folder: &Path, name| file::text(&folder.join(name))?.parse().ok().filter(|lanes| (1..=32).contains(lanes));
    let actual: u8 = lanes(function, "current_link_width")?;
    let expected = lanes(function, "max_link_width")?.min(lanes(function.parent()?, "max_link_width")?);
    (actual < expected).then_some(Lanes { actual, expected })
}

/// A bond replaces the RDMA devices of a card's functions with one on the first. The others keep their driver.
fn bonded_functions(card: &Card) -> Vec<PciAddress> {
    let (Some(first), Ok(slot)) = (card.nic.address, card.folder.join("device/..").canonicalize()) else {
        return Vec::new();
    };
    // udev may have renamed the bond's device, and then only the interfaces tell.
    let is_enslaved =
        |net: PathBuf| file::names_in(&net).iter().any(|name| net.join(name).join("bonding_slave").exists());
    let is_bond = card.nic.name.contains("bond") || is_enslaved(card.folder.join("device/net"));
    let has_driver = |function: &PciAddress| is_bond && slot.join(format!("{function}/driver")).is_symlink();
    let functions = file::names_in(&slot).into_iter().filter_map(|name| name.parse::<PciAddress>().ok());
    functions.filter(|function| function.split_function().0 == first).filter(has_driver).collect()
}

/// A card in a pod's network namespace leaves an empty folder behind.
fn handed_out(root: &Path, on_bus: &[PciAddress]) -> Vec<PciAddress> {
    let of_guests = file::names_in(&root.join("sys/bus/pci/drivers/vfio-pci"));
    let mut functions: Vec<_> = of_guests.iter().filter_map(|name| name.parse().ok()).collect();
    if root.join(CLASSES[0]).exists() {
        let has_folder = |address: &&PciAddress| root.join(format!("{PCI_DEVICES}/{address}/infiniband")).exists();
        functions.extend(on_bus.iter().filter(has_folder));
    }
    functions
}

fn numa_node(device: &Path) -> Option<u32> {
    file::text(&device.join("numa_node"))?.parse().ok()
}

#[cfg(any(test, fuzzing))]
pub const PARSERS: &[crate::testing::Parser] = {
    use crate::testing::Parser::Text;
    &[
        Text("123456@1700000000.000000001", |text| _ = counters::parse_count(text, 16)),
        Text("4: ACTIVE", |text| _ = port::parse_state(text)),
        Text("400 Gb/sec (4X NDR)", |text| _ = port::parse_rate(text)),
    ]
};
