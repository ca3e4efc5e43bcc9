//! Which node a stored series is from. Names change and are used again, so a node is known by the uuids of its GPUs.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
};

use serde_json::Value;

use super::{
    client::{Client, Labels},
    presence,
};
use crate::model::{Period, Text, is_virtual};

/// Those that tell where a series came from. Pushed data has the node under one of the last two.
pub const SOURCE_LABELS: &str = "cluster, job, instance, service_instance_id, host_name";
const NAME_LABELS: [&str; 3] = ["instance", "service_instance_id", "host_name"];
/// When a name passes to another node, all its GPUs change within this many seconds.
const HANDOVER_SECONDS: f64 = 600.0;
const ALWAYS: Period = Period { from: f64::NEG_INFINITY, to: f64::INFINITY };

/// An index into [`Nodes::names`].
pub type NodeId = u32;

/// One name under which series have reached the server.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Source {
    name: Text,
    /// The label `job`.
    pub route: Option<Text>,
    cluster: Option<Text>,
}

/// A PCI address and a uuid.
type Gpu = (Text, Text);

/// A time in which a source stood for one node.
struct Stay {
    period: Period,
    gpus: BTreeSet<Gpu>,
    node: NodeId,
}

#[derive(Default)]
pub struct Nodes {
    stays: BTreeMap<Source, Vec<Stay>>,
    count: NodeId,
}

impl Source {
    pub fn of(labels: &Labels) -> Self {
        let name = NAME_LABELS.iter().find_map(|name| labels.get(*name)).cloned().unwrap_or_default();
        Self { name, route: labels.get("job").cloned(), cluster: labels.get("cluster").cloned() }
    }

    /// Without a scrape's port.
    fn host(&self) -> &str {
        let with_port = self.name.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok());
        with_port.map_or(&self.name, |(host, _)| host)
    }
}

impl Nodes {
    /// `matchers` each end in a comma.
    pub async fn load(client: &mut Client, matchers: &str, period: Period) -> anyhow::Result<Self> {
        let mut gpus = BTreeMap::<Source, BTreeSet<Gpu>>::new();
        let add = |labels: &Labels| gpus.entry(Source::of(labels)).or_default().extend(gpu_of(labels));
        client.series(&format!("amd_gpu_info{{{matchers}}}"), period, add).await?;

        let reused = gpus.iter().filter(|(_, gpus)| has_two_at_one_address(gpus)).map(|(source, _)| source);
        let mut timed = timed_gpus(client, matchers, reused.collect(), period).await?;
        let stays = gpus.into_iter().map(|(source, gpus)| {
            let stays =
                timed.remove(&source).map_or_else(|| vec![Stay { period: ALWAYS, gpus, node: 0 }], cut_into_stays);
            (source, stays)
        });
        Ok(Self::join(stays.collect()))
    }

    /// The node that had this source's name at `time`. A source that has told of no GPU is a node of its own.
    pub fn node_at(&mut self, source: Source, time: f64) -> NodeId {
        let stays = self.stays.entry(source).or_insert_with(|| {
            self.count += 1;
            vec![Stay { period: ALWAYS, gpus: BTreeSet::new(), node: self.count - 1 }]
        });
        stays.iter().rfind(|stay| stay.period.from <= time).unwrap_or(&stays[0]).node
    }

    /// `period` in parts, within each of which every source stands for one node.
    pub fn cut_at_handovers(&self, period: Period) -> Vec<Period> {
        let starts = self.stays.values().flatten().map(|stay| stay.period.from);
        period.without(starts.map(|time| Period { from: time - 1e-3, to: time }))
    }

    /// The nodes that have had this source's name, and when. Empty for a source that has told of no GPU.
    pub fn stays_of(&self, source: &Source) -> impl Iterator<Item = (NodeId, Period)> {
        self.stays.get(source).into_iter().flatten().map(|stay| (stay.node, stay.period))
    }

    /// For each node, the shortest name that no other has. A host's name is preferred to an address.
    pub fn names(&self) -> Vec<Text> {
        let mut best: Vec<Option<&Source>> = vec![None; self.count as usize];
        let merit = |source: &Source| source.host().trim_matches(['[', ']']).parse::<IpAddr>().is_err();
        for (source, stays) in &self.stays {
            for stay in stays {
                let known = &mut best[stay.node as usize];
                if known.is_none_or(|known| merit(source) >= merit(known)) {
                    *known = Some(source);
                }
            }
        }
        let forms: [fn(&Source, usize) -> String; 4] = [
            |source, _| source.host().into(),
            |source, _| source.name.to_string(),
            |source, _| format!("{}/{}", source.cluster.as_deref().unwrap_or_default(), source.name),
            |source, node| format!("{} ({node})", source.name),
        ];
        let mut names = vec![Text::default(); best.len()];
        for form in forms.into_iter().rev() {
            let candidates: Vec<_> =
                best.iter().enumerate().map(|(node, source)| source.map(|it| form(it, node))).collect();
            let mut counts = BTreeMap::new();
            for candidate in candidates.iter().flatten() {
                *counts.entry(candidate).or_insert(0) += 1;
            }
            for (name, candidate) in names.iter_mut().zip(&candidates) {
                if let Some(unique) = candidate.as_ref().filter(|candidate| counts[candidate] == 1) {
                    *name = unique.into();
                }
            }
        }
        names
    }

    /// Stays that share most of their GPUs are of one node. One card that has moved joins no two nodes.
    fn join(mut stays: BTreeMap<Source, Vec<Stay>>) -> Self {
        let mut count = 0;
        // For each GPU, the nodes that have had it.
        let mut by_gpu = BTreeMap::<Gpu, BTreeSet<NodeId>>::new();
        // For nodes without uuids, which may be both scraped and pushed.
        let mut by_host = BTreeMap::<(Option<Text>, Text), (Option<Text>, NodeId)>::new();
        for (source, stay) in stays.iter_mut().flat_map(|(source, stays)| stays.iter_mut().map(move |it| (source, it)))
        {
            let mut shared = BTreeMap::new();
            for node in stay.gpus.iter().filter_map(|gpu| by_gpu.get(gpu)).flatten() {
                *shared.entry(*node).or_insert(0) += 1;
            }
            let mut known = shared.into_iter().find(|(_, gpus)| 2 * gpus > stay.gpus.len()).map(|(node, _)| node);
            if stay.gpus.is_empty() {
                let key = (source.cluster.clone(), source.host().into());
                let (route, node) = by_host.entry(key).or_insert((source.route.clone(), count));
                known = (*route != source.route).then_some(*node);
            }
            stay.node = known.unwrap_or(count);
            count += u32::from(known.is_none());
            for gpu in &stay.gpus {
                by_gpu.entry(gpu.clone()).or_default().insert(stay.node);
            }
        }
        Self { stays, count }
    }
}

/// The virtual functions of one GPU can share its uuid, in different guests.
fn gpu_of(labels: &Labels) -> Option<Gpu> {
    let device_id = labels.get("pci_device_id").and_then(|id| u16::from_str_radix(id.strip_prefix("0x")?, 16).ok());
    labels.get("pci_address").cloned().zip(labels.get("uuid").cloned()).filter(|_| !is_virtual(device_id))
}

fn has_two_at_one_address(gpus: &BTreeSet<Gpu>) -> bool {
    gpus.iter().zip(gpus.iter().skip(1)).any(|(one, next)| one.0 == next.0)
}

/// When each of these sources had which GPU.
async fn timed_gpus(
    client: &mut Client,
    matchers: &str,
    sources: Vec<&Source>,
    period: Period,
) -> anyhow::Result<BTreeMap<Source, Vec<(Period, Gpu)>>> {
    let mut timed = BTreeMap::<_, Vec<_>>::new();
    if sources.is_empty() {
        return Ok(timed);
    }
    let escape = |c: char| if c.is_ascii_punctuation() { format!("\\{c}") } else { c.into() };
    let names: Vec<String> = sources.iter().map(|source| source.name.chars().map(escape).collect()).collect();
    let names = Value::from(names.join("|"));
    let expression = |offset: &str| {
        let by_each = NAME_LABELS.map(|label| format!("amd_gpu_info{{{matchers}{label}=~{names}}}{offset}"));
        format!("group by ({SOURCE_LABELS}, pci_address, uuid) ({})", by_each.join(" or "))
    };
    for (labels, periods) in presence::periods(client, expression, period).await? {
        let source = Source::of(&labels);
        if let Some(gpu) = gpu_of(&labels).filter(|_| sources.contains(&&source)) {
            timed.entry(source).or_default().extend(periods.into_iter().map(|period| (period, gpu.clone())));
        }
    }
    Ok(timed)
}

/// A new stay begins whenever another GPU appears at an address.
fn cut_into_stays(mut timed: Vec<(Period, Gpu)>) -> Vec<Stay> {
    timed.sort_by(|one, other| one.0.from.total_cmp(&other.0.from));
    let mut stays = vec![Stay { period: ALWAYS, gpus: BTreeSet::new(), node: 0 }];
    for (period, gpu) in timed {
        let last = stays.len() - 1;
        let mut gpus = stays[last].gpus.clone();
        gpus.retain(|known| known.0 != gpu.0);
        let is_change = gpus.len() < stays[last].gpus.len() && !stays[last].gpus.contains(&gpu);
        gpus.insert(gpu);
        if is_change && period.from - stays[last].period.from > HANDOVER_SECONDS {
            // The first sample came within the minute before this step.
            let from = period.from - 60.0;
            stays[last].period.to = from;
            stays.push(Stay { period: Period { from, ..ALWAYS }, gpus, node: 0 });
        } else {
            stays[last].gpus = gpus;
        }
    }
    stays
}

#[cfg(test)]
mod tests {
    use super::*;

    fn source(route: &str, name: &str) -> Source {
        Source { name: name.into(), route: Some(route.into()), cluster: None }
    }

    fn gpus(uuids: &str) -> impl Iterator<Item = Gpu> {
        uuids.chars().enumerate().map(|(slot, uuid)| (slot.to_string().into(), uuid.to_string().into()))
    }

    fn always(uuids: &str) -> Vec<Stay> {
        vec![Stay { period: ALWAYS, gpus: gpus(uuids).collect(), node: 0 }]
    }

    #[test]
    fn names_are_one_node_if_they_share_most_gpus_and_a_name_that_passes_on_is_two() {
        let during = |from, to, uuids| gpus(uuids).map(move |gpu| (Period { from, to }, gpu));
        let reused = cut_into_stays(during(0.0, 5000.0, "ghi").chain(during(6000.0, 9000.0, "abc")).collect());
        let sources = [
            (source("scraped", "10.0.0.1:9450"), always("abc")),
            (source("pushed", "node1"), always("abc")),
            (source("scraped", "box:1"), always("aef")),
            (source("scraped", "box:2"), always("")),
            (source("scraped", "10.0.0.9:9450"), reused),
        ];
        let asked: Vec<_> = sources.iter().map(|(source, _)| (source.clone(), 0.0)).collect();
        let mut nodes = Nodes::join(sources.into());
        let later = (asked[4].0.clone(), 7000.0);
        let ids: Vec<_> = asked.into_iter().chain([later]).map(|(source, time)| nodes.node_at(source, time)).collect();
        let names: Vec<_> = ids.iter().map(|&id| nodes.names()[id as usize].clone()).collect();
        assert_eq!(names, ["node1", "node1", "box:1", "box:2", "10.0.0.9", "node1"]);
    }
}
