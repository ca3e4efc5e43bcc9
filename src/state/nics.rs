//! What is remembered of each RDMA card, by which a port that is down can be told from one that was never cabled.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::model::{
    EventKind, FadingCount, Lanes, Nic, NicHealth, Nics, PciAddress, PortReading, Sighting, Span, Text, Witness,
};

const FLAPS_HALF_LIFE_SECONDS: f64 = 3600.0;
/// Three within about an hour.
const MOST_FLAPS: f64 = 2.0;
const MOST_NICS: usize = 256;
const BYTES_PER_GIGABIT: f64 = 1.25e8;

/// Each kind of trouble, with what was seen of it.
type Troubles = BTreeMap<EventKind, Text>;

/// Only a card that has had a port up has a record.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct NicRecord {
    /// It identifies the card, since udev may rename one. A software device has only its name.
    pub address: Option<PciAddress>,
    /// It finds the card again at another address.
    guid: Option<Text>,
    /// As last listed.
    pub name: Option<Text>,
    driver: Option<Text>,
    /// The GPUs that it serves.
    pub gpus: Vec<PciAddress>,
    absent_since: Option<f64>,
    /// The ports that have been up, by number.
    ports: BTreeMap<u16, PortHistory>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct PortHistory {
    /// As last read in this boot.
    is_up: Option<bool>,
    was_up_in_this_boot: bool,
    down_since: f64,
    /// The card's own count. It is not saved, since flaps while nobody watched may have been a pod's doing.
    #[serde(skip)]
    flaps: Option<u64>,
    has_had_interface: bool,
    /// Its interface is in a pod's network namespace.
    is_lent: bool,
    recent_flaps: FadingCount,
    troubles: Troubles,
}

/// What a poll of the cards has changed.
#[derive(Default)]
pub struct Changes {
    /// The troubles that have begun.
    pub sightings: Vec<Sighting>,
    pub needs_saving: bool,
}

/// In seconds.
#[derive(Clone, Copy, Default)]
pub struct Patience {
    /// For a link that has yet to come up, and for a card whose driver sets it up anew, as for a bond.
    pub for_link: f64,
    /// For a card whose driver has no card at all, as before it is loaded.
    pub for_driver: f64,
}

pub fn follow(
    records: &mut Vec<NicRecord>,
    nics: &Nics,
    ports: &[&PortReading],
    patience: Patience,
    now: f64,
) -> Changes {
    let mut changes = Changes::default();
    for nic in nics.listed.iter().filter(|nic| !nic.is_virtual) {
        changes.needs_saving |= follow_move(records, nic, nics);
    }
    // A virtual function's port comes and goes with its pod.
    let ports: Vec<_> = ports.iter().copied().filter(|port| !port.nic.is_virtual).collect();
    for port in &ports {
        let Some(is_up) = port.is_up else { continue };
        if is_up && records.len() < MOST_NICS && !records.iter().any(|record| record.is_of(&port.nic)) {
            records.push(NicRecord {
                address: port.nic.address,
                name: Some(port.nic.name.clone()),
                ..NicRecord::default()
            });
        }
        let Some(record) = records.iter_mut().find(|record| record.is_of(&port.nic)) else { continue };
        let is_renamed = record.name.replace(port.nic.name.clone()).is_some_and(|name| name != port.nic.name);
        if record.absent_since.take().is_some() || is_renamed {
            for port in record.ports.values_mut() {
                port.start_anew();
            }
        }
        record.driver.clone_from(&port.nic.driver);
        record.guid.clone_from(&port.nic.guid);
        record.gpus.clone_from(&port.nic.gpus);
        if is_up && !record.ports.contains_key(&port.number) {
            record.ports.insert(port.number, PortHistory::default());
            changes.needs_saving = true;
        }
        if let Some(history) = record.ports.get_mut(&port.number) {
            let lasting = history.lasting();
            let troubles = history.follow(port, is_up, usual_speed(port, &ports), patience.for_link, now);
            changes.needs_saving |= history.lasting() != lasting;
            history.set_troubles(troubles, &record.gpus, now, &mut changes);
        }
    }
    for record in records.iter_mut().filter(|record| !nics.listed.iter().any(|nic| record.is_of(nic))) {
        record.follow_absence(nics, patience, now, &mut changes);
    }
    changes
}

/// Returns whether the card's record was at another address.
fn follow_move(records: &mut [NicRecord], nic: &Nic, nics: &Nics) -> bool {
    let is_unique = nics.listed.iter().filter(|other| other.guid == nic.guid).count() == 1;
    let has_moved =
        |record: &NicRecord| record.guid.is_some() && record.guid == nic.guid && record.address != nic.address;
    let Some(moved) = records.iter().position(has_moved).filter(|_| is_unique) else { return false };
    // Any other record takes the vacated address, so that no two share one.
    let vacated = records[moved].address;
    if let Some(displaced) = records.iter_mut().find(|record| record.is_of(nic)) {
        displaced.address = vacated;
    }
    records[moved].address = nic.address;
    true
}

impl NicRecord {
    /// A card that has not answered keeps those that it had.
    pub fn troubles(&self) -> impl Iterator<Item = (EventKind, Text)> {
        self.ports.values().flat_map(|port| port.troubles.clone())
    }

    /// `None` if it has no trouble.
    pub fn health(&self) -> Option<NicHealth> {
        let troubles: Vec<_> = self.troubles().collect();
        if troubles.is_empty() {
            return None;
        }
        Some(NicHealth { name: self.name.clone(), address: self.address, gpus: self.gpus.clone(), troubles })
    }

    /// `word` is a name or a PCI address, as a person types it.
    pub fn is_called(&self, word: &str) -> bool {
        let has_name = self.name.as_ref().is_some_and(|name| name.eq_ignore_ascii_case(word));
        has_name || self.address.is_some() && self.address == word.parse().ok()
    }

    /// For people, such as `mlx5_0 (0000:09:00.0)`.
    pub fn describe(&self) -> String {
        match (&self.name, self.address) {
            (Some(name), Some(address)) => format!("{name} ({address})"),
            (None, Some(address)) => address.to_string(),
            (name, None) => name.clone().unwrap_or_default().into(),
        }
    }

    pub fn rebooted(&mut self) {
        self.absent_since = None;
        for port in self.ports.values_mut() {
            *port = PortHistory::default();
        }
    }

    fn is_of(&self, nic: &Nic) -> bool {
        self.address == nic.address && (nic.address.is_some() || self.name.as_ref() == Some(&nic.name))
    }

    fn follow_absence(&mut self, nics: &Nics, patience: Patience, now: f64, changes: &mut Changes) {
        // A software device has no address, and is only ever removed on purpose.
        let is_missing = self.address.is_some_and(|address| !nics.handed_out.contains(&address));
        let is_on_bus = self.address.is_some_and(|address| nics.on_bus.contains(&address));
        let was_up = self.ports.values().any(|port| port.was_up_in_this_boot);
        let seconds_allowed = if was_up && !is_on_bus {
            0.0
        } else if nics.listed.iter().all(|nic| nic.driver != self.driver) {
            patience.for_driver
        } else {
            patience.for_link
        };
        let since = self.absent_since.filter(|_| is_missing).unwrap_or(now);
        self.absent_since = Some(since);

        let mut troubles = Troubles::new();
        if is_missing && now - since >= seconds_allowed {
            troubles.insert(EventKind::NicDown, format!("the card {} was up, and is gone", self.describe()).into());
        }
        for history in self.ports.values_mut() {
            history.set_troubles(troubles.clone(), &self.gpus, now, changes);
        }
    }
}

impl PortHistory {
    fn follow(
        &mut self,
        port: &PortReading,
        is_up: bool,
        usual_speed: Option<f64>,
        patience: f64,
        now: f64,
    ) -> Troubles {
        if port.is_switched_off {
            // Each move to a pod and back drops the carrier, and no cable is to blame.
            self.start_anew();
            return Troubles::new();
        }
        self.has_had_interface |= port.interface.is_some();
        let is_lent = self.has_had_interface && port.interface.is_none() && !port.is_infiniband;
        if std::mem::replace(&mut self.is_lent, is_lent) != is_lent {
            self.start_anew();
        }
        if is_lent {
            // Each pod takes a while to switch the interface on, so the link has its time as after a boot.
            self.was_up_in_this_boot = false;
        }
        let has_gone_down = self.is_up == Some(true) && !is_up && !is_lent;
        let is_down = self.is_down(is_up, patience, now);
        let flaps = self.count_flaps(port.flaps, has_gone_down, now);

        let name = || format!("port {} of {}", port.number, port.nic.name);
        let mut troubles = Troubles::new();
        if is_down {
            troubles.insert(EventKind::NicDown, format!("{} was up, and is down", name()).into());
        }
        if flaps > MOST_FLAPS {
            troubles.insert(EventKind::NicFlapping, format!("{} has lately gone down {flaps:.0} times", name()).into());
        }
        if let (Some(own), Some(usual)) = (port.bytes_per_second, usual_speed) {
            let own = own / BYTES_PER_GIGABIT;
            let usual = usual / BYTES_PER_GIGABIT;
            troubles.insert(
                EventKind::NicSlow,
                format!("{} runs at {own} Gb/s, and its siblings at {usual}", name()).into(),
            );
        }
        if let Some(Lanes { actual, expected }) = port.nic.narrow_link {
            let seen = format!("the PCIe link of {} is x{actual} where it could be x{expected}", port.nic.name);
            troubles.insert(EventKind::NicSlow, seen.into());
        }
        troubles
    }

    /// What a crash must not lose.
    fn lasting(&self) -> impl PartialEq + use<> {
        (self.is_up, self.was_up_in_this_boot, self.has_had_interface, self.is_lent)
    }

    /// The link has its time to come up, as after a boot.
    fn start_anew(&mut self) {
        self.is_up = None;
        self.was_up_in_this_boot = false;
        self.flaps = None;
    }

    /// Returns the recent flaps. Without the card's own count, only those that a poll sees are counted.
    fn count_flaps(&mut self, count: Option<u64>, has_gone_down: bool, now: f64) -> f64 {
        let new = match (count, self.flaps) {
            (Some(count), Some(before)) => count.saturating_sub(before),
            _ if has_gone_down => 1,
            _ => 0,
        };
        self.flaps = count.filter(|_| self.was_up_in_this_boot);
        self.recent_flaps.add(new as f64, now, FLAPS_HALF_LIFE_SECONDS);
        self.recent_flaps.at(now, FLAPS_HALF_LIFE_SECONDS)
    }

    /// Records whether the port is up. Returns whether it has been down for long enough to count.
    fn is_down(&mut self, is_up: bool, patience: f64, now: f64) -> bool {
        if self.is_up != Some(false) {
            self.down_since = now;
        }
        self.is_up = Some(is_up);
        self.was_up_in_this_boot |= is_up;
        !is_up && (self.was_up_in_this_boot || now - self.down_since >= patience)
    }

    /// A trouble that begins is an event on each of `gpus`, or on none if the card serves none.
    fn set_troubles(&mut self, troubles: Troubles, gpus: &[PciAddress], now: f64, changes: &mut Changes) {
        for (&kind, seen) in troubles.iter().filter(|(kind, _)| !self.troubles.contains_key(kind)) {
            let sighting = |gpu| Sighting::new(kind, gpu, Witness::Reading, Span::at(now), seen.clone());
            changes.sightings.extend(gpus.iter().map(|&gpu| sighting(Some(gpu))));
            if gpus.is_empty() {
                changes.sightings.push(sighting(None));
            }
        }
        changes.needs_saving |= !troubles.keys().eq(self.troubles.keys());
        self.troubles = troubles;
    }
}

/// One PCI id covers several boards and both link layers, as with a storage card beside the GPUs' own.
fn is_sibling(port: &PortReading, other: &PortReading) -> bool {
    let is_same_board = port.nic.ids.is_some() && port.nic.ids == other.nic.ids && port.nic.board == other.nic.board;
    is_same_board && port.is_infiniband == other.is_infiniband
}

/// A speed above its own that at least half of the ports of its model have.
fn usual_speed(port: &PortReading, all: &[&PortReading]) -> Option<f64> {
    let own = port.bytes_per_second?;
    let siblings = all.iter().filter(|other| is_sibling(port, other));
    let speeds = siblings.filter_map(|other| other.bytes_per_second);
    let is_usual = |&speed: &f64| 2 * speeds.clone().filter(|&other| other == speed).count() >= speeds.clone().count();
    speeds.clone().filter(|&speed| speed > own).find(is_usual)
}
