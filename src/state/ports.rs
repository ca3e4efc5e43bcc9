//! What RDMA ports have done, by which one that is down can be told from one that was never cabled.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::model::{EventKind, Findings, Nic, Nics, PciAddress, PortReading, Sighting, Span, Text, Witness};

const FLAPS_HALF_LIFE_SECONDS: f64 = 3600.0;
/// Three within about an hour.
const MOST_FLAPS: f64 = 2.0;
const MOST_PORTS: usize = 256;

/// By PCI address and port, since udev may rename a card. Only a port that has been up is here.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Ports(BTreeMap<Text, PortHistory>);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
struct PortHistory {
    /// Those that its card serves.
    gpus: Vec<PciAddress>,
    /// As last read in this boot.
    is_up: Option<bool>,
    was_up_in_this_boot: bool,
    down_since: f64,
    flaps: Option<u64>,
    /// A count that fades, and when it had that value.
    recent_flaps: (f64, f64),
    /// Each with what was seen.
    troubles: BTreeMap<EventKind, Text>,
}

impl Ports {
    /// Returns the troubles that have begun, and whether anything has changed that a restart must not lose.
    pub fn follow(&mut self, nics: &Nics, found: &Findings, patience: f64, now: f64) -> (Vec<Sighting>, bool) {
        let (mut sightings, mut has_changed) = (Vec::new(), false);
        // A virtual function's port comes and goes with its pod.
        let ports = Vec::from_iter(found.items::<PortReading>().filter(|port| !port.nic.is_virtual));
        for port in &ports {
            let key: Text = format!("{}{}", prefix(&port.nic), port.number).into();
            if port.is_up == Some(true) && self.0.len() < MOST_PORTS && !self.0.contains_key(&key) {
                self.0.insert(key.clone(), PortHistory::default());
                has_changed = true;
            }
            let Some((history, is_up)) = self.0.get_mut(&key).zip(port.is_up) else { continue };
            let troubles = history.follow(port, is_up, usual_speed(port, &ports), patience, now);
            has_changed |= history.set_troubles(troubles, now, &mut sightings);
        }
        let listed = Vec::from_iter(nics.listed.iter().map(|nic| prefix(nic)));
        for (key, history) in self.0.iter_mut().filter(|(key, _)| !listed.iter().any(|card| key.starts_with(card))) {
            // A software device has no address, and is only ever removed on purpose.
            let address = key.split('/').next().and_then(|card| card.parse::<PciAddress>().ok());
            let lost =
                address.filter(|address| !nics.handed_out.contains(address) && history.is_down(false, patience, now));
            let trouble =
                lost.map(|address| (EventKind::NicDown, format!("the card at {address} was up, and is gone").into()));
            has_changed |= history.set_troubles(trouble.into_iter().collect(), now, &mut sightings);
        }
        (sightings, has_changed)
    }

    /// A card that has not answered keeps those that it had.
    pub fn troubles_of(&self, gpu: PciAddress) -> impl Iterator<Item = (EventKind, Text)> {
        self.0.values().filter(move |port| port.gpus.contains(&gpu)).flat_map(|port| port.troubles.clone())
    }

    pub fn forget_those_of(&mut self, gpus: &BTreeSet<PciAddress>) {
        self.0.retain(|_, port| !port.gpus.is_empty() && !port.gpus.iter().any(|gpu| gpus.contains(gpu)));
    }

    pub fn rebooted(&mut self) {
        self.0.values_mut().for_each(|port| *port = PortHistory { gpus: port.gpus.clone(), ..PortHistory::default() });
    }
}

impl PortHistory {
    fn follow(
        &mut self,
        port: &PortReading,
        is_up: bool,
        usual: Option<f64>,
        patience: f64,
        now: f64,
    ) -> BTreeMap<EventKind, Text> {
        self.gpus.clone_from(&port.nic.gpus);
        let (was_up, is_down) = (self.is_up, self.is_down(is_up, patience, now));
        let counted = port.flaps.zip(self.flaps).map(|(count, before)| count.saturating_sub(before));
        self.flaps = port.flaps.filter(|_| self.was_up_in_this_boot);
        let (earlier, at) = self.recent_flaps;
        let faded = earlier * 0.5_f64.powf((now - at).max(0.0) / FLAPS_HALF_LIFE_SECONDS);
        let flaps = faded + counted.unwrap_or((was_up == Some(true) && !is_up).into()) as f64;
        self.recent_flaps = (flaps, now);

        let name = || format!("port {} of {}", port.number, port.nic.name);
        let slow = |(own, usual): (f64, f64)| {
            format!("{} runs at {} Gb/s, and its siblings at {}", name(), own / 1.25e8, usual / 1.25e8)
        };
        let troubles = [
            (EventKind::NicDown, is_down.then(|| format!("{} was up, and is down", name()))),
            (
                EventKind::NicFlapping,
                (flaps > MOST_FLAPS).then(|| format!("{} has lately gone down {flaps:.0} times", name())),
            ),
            (EventKind::NicSlow, port.bytes_per_second.zip(usual).map(slow)),
        ];
        troubles.into_iter().filter_map(|(kind, seen)| Some((kind, seen?.into()))).collect()
    }

    /// Takes the port's state. After a boot, a link has `patience` seconds to come up.
    fn is_down(&mut self, is_up: bool, patience: f64, now: f64) -> bool {
        self.down_since = if self.is_up.replace(is_up) == Some(false) { self.down_since } else { now };
        self.was_up_in_this_boot |= is_up;
        !is_up && (self.was_up_in_this_boot || now - self.down_since >= patience)
    }

    /// Adds those that have begun to `sightings`, and returns whether any has begun or ended.
    fn set_troubles(&mut self, troubles: BTreeMap<EventKind, Text>, now: f64, sightings: &mut Vec<Sighting>) -> bool {
        let before = std::mem::replace(&mut self.troubles, troubles);
        for (&kind, seen) in self.troubles.iter().filter(|(kind, _)| !before.contains_key(kind)) {
            let gpus = self.gpus.iter().copied().map(Some).chain(self.gpus.is_empty().then_some(None));
            sightings.extend(gpus.map(|gpu| Sighting::new(kind, gpu, Witness::Reading, Span::at(now), seen.clone())));
        }
        !before.keys().eq(self.troubles.keys())
    }
}

fn prefix(nic: &Nic) -> String {
    nic.address.map_or_else(|| format!("{}/", nic.name), |address| format!("{address}/"))
}

/// A speed above its own that at least half of the ports of its model have.
fn usual_speed(port: &PortReading, all: &[&PortReading]) -> Option<f64> {
    let siblings = all.iter().filter(|other| other.nic.ids.is_some() && other.nic.ids == port.nic.ids);
    let (speeds, own) = (siblings.filter_map(|other| other.bytes_per_second), port.bytes_per_second?);
    let is_usual = |&speed: &f64| 2 * speeds.clone().filter(|&other| other == speed).count() >= speeds.clone().count();
    speeds.clone().filter(|&speed| speed > own).find(is_usual)
}
