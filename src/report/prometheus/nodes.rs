//! Which node a stored series is from. Names change and are used again, so a node is known by the uuids of its GPUs.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
};

use super::{
    client::{Client, Labels, any_of},
    presence,
    source::{NAME_LABELS, Source, SourceLabels},
};
use crate::model::{Period, Text, is_virtual};

/// When a name passes to another node, all its GPUs change within this many seconds.
const HANDOVER_SECONDS: f64 = 600.0;
const ALWAYS: Period = Period { from: f64::NEG_INFINITY, to: f64::INFINITY };

/// An index into [`Nodes::names`].
pub type NodeId = u32;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Gpu {
    address: Text,
    uuid: Text,
    /// The virtual functions of one GPU can share its uuid, in different guests.
    is_virtual: bool,
}

type GpusBySource = BTreeMap<Source, BTreeSet<Gpu>>;

/// A time in which a source stood for one node.
struct Stay {
    period: Period,
    gpus: BTreeSet<Gpu>,
    /// From its first sample to its last, if that was asked.
    sampled: Option<Period>,
    node: NodeId,
}

impl Stay {
    fn always(gpus: BTreeSet<Gpu>) -> Self {
        Self { period: ALWAYS, gpus, sampled: None, node: 0 }
    }
}

#[derive(Default)]
pub struct Nodes {
    pub labels: SourceLabels,
    stays: BTreeMap<Source, Vec<Stay>>,
    count: NodeId,
}

impl Nodes {
    /// `matchers` each end in a comma.
    pub async fn load(client: &mut Client, matchers: &str, period: Period) -> anyhow::Result<Self> {
        let mut labels = SourceLabels::default();
        let mut gpus = gpus_by_source(client, &labels, matchers, period).await?;
        if gpus.values().any(has_two_at_one_address) {
            // Two sites may each have a node of that name.
            let mut exporters = Vec::new();
            let add = |labels: &Labels| exporters.push(labels.clone());
            client.series(&format!("amd_exporter_build_info{{{matchers}}}"), period, add).await?;
            exporters.retain(|exporter| gpus.get(&labels.source(exporter)).is_some_and(has_two_at_one_address));
            labels = labels.widened(&exporters);
            gpus = gpus_by_source(client, &labels, matchers, period).await?;
        }

        let mut timed = timed_gpus(client, &labels, matchers, doubtful_sources(&gpus), period).await?;
        let stays = gpus.into_iter().map(|(source, gpus)| {
            let stays = timed.remove(&source).map_or_else(|| vec![Stay::always(gpus)], cut_into_stays);
            (source, stays)
        });
        Ok(Self { labels, ..Self::join(stays.collect()) })
    }

    pub fn node_of(&mut self, labels: &Labels, time: f64) -> NodeId {
        self.node_at(self.labels.source(labels), time)
    }

    /// The node that had this source's name at `time`. A source that has told of no GPU is a node of its own.
    pub fn node_at(&mut self, source: Source, time: f64) -> NodeId {
        let stays = self.stays.entry(source).or_insert_with(|| {
            self.count += 1;
            vec![Stay { node: self.count - 1, ..Stay::always(BTreeSet::new()) }]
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

    /// Every name under which one of these nodes has reached the server.
    pub fn names_of(&self, nodes: &BTreeSet<NodeId>) -> Vec<Text> {
        let own = self.stays.iter().filter(|(_, stays)| stays.iter().any(|stay| nodes.contains(&stay.node)));
        own.map(|(source, _)| source.name.clone()).collect()
    }

    /// The values of the label `job`.
    pub fn routes(&self) -> BTreeSet<Text> {
        self.stays.keys().filter_map(|source| source.route.clone()).collect()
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
            |source, _| format!("{}/{}", source.place, source.name),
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
        let mut by_host = BTreeMap::<(Text, Text), (Option<Text>, NodeId)>::new();
        let mut sampled = BTreeMap::<(NodeId, Option<Text>), Vec<Period>>::new();
        for (source, stay) in stays.iter_mut().flat_map(|(source, stays)| stays.iter_mut().map(move |it| (source, it)))
        {
            let mut shared = BTreeMap::new();
            for node in stay.gpus.iter().filter_map(|gpu| by_gpu.get(gpu)).flatten() {
                *shared.entry(*node).or_insert(0) += 1;
            }
            // Two guests of one GPU are there at the same time, and one that was renamed is not.
            if let Some(own) = stay.sampled.filter(|_| stay.gpus.iter().any(|gpu| gpu.is_virtual)) {
                let overlaps = |other: &Period| own.within(*other).is_some_and(|it| it.seconds() > HANDOVER_SECONDS);
                let is_there_too =
                    |node| sampled.get(&(node, source.route.clone())).is_some_and(|all| all.iter().any(overlaps));
                shared.retain(|&node, _| !is_there_too(node));
            }
            let mut known = shared.into_iter().find(|(_, gpus)| 2 * gpus > stay.gpus.len()).map(|(node, _)| node);
            if stay.gpus.is_empty() {
                let key = (source.place.clone(), source.host().into());
                let (route, node) = by_host.entry(key).or_insert((source.route.clone(), count));
                known = (*route != source.route).then_some(*node);
            }
            stay.node = known.unwrap_or(count);
            if known.is_none() {
                count += 1;
            }
            sampled.entry((stay.node, source.route.clone())).or_default().extend(stay.sampled);
            for gpu in &stay.gpus {
                by_gpu.entry(gpu.clone()).or_default().insert(stay.node);
            }
        }
        Self { stays, count, ..Self::default() }
    }
}

async fn gpus_by_source(
    client: &mut Client,
    of_source: &SourceLabels,
    matchers: &str,
    period: Period,
) -> anyhow::Result<GpusBySource> {
    let mut gpus = GpusBySource::new();
    let add = |labels: &Labels| gpus.entry(of_source.source(labels)).or_default().extend(gpu_of(labels));
    client.series(&format!("amd_gpu_info{{{matchers}}}"), period, add).await?;
    Ok(gpus)
}

fn gpu_of(labels: &Labels) -> Option<Gpu> {
    let device_id = labels.get("pci_device_id").and_then(|id| u16::from_str_radix(id.strip_prefix("0x")?, 16).ok());
    Some(Gpu {
        address: labels.get("pci_address")?.clone(),
        uuid: labels.get("uuid")?.clone(),
        is_virtual: is_virtual(device_id),
    })
}

fn has_two_at_one_address(gpus: &BTreeSet<Gpu>) -> bool {
    gpus.iter().zip(gpus.iter().skip(1)).any(|(one, next)| one.address == next.address)
}

/// Those that may have stood for several nodes, or may be one guest under several names. A source whose GPUs no other name
/// on its route has had is one node, even if all its cards were replaced.
fn doubtful_sources(all: &GpusBySource) -> BTreeSet<&Source> {
    let mut holders = BTreeMap::<_, Vec<&Source>>::new();
    for (source, gpus) in all {
        for gpu in gpus {
            holders.entry((&source.route, gpu)).or_default().push(source);
        }
    }
    let mut doubtful = BTreeSet::new();
    for ((_, gpu), sources) in holders.into_iter().filter(|(_, sources)| sources.len() > 1) {
        let own = &all[sources[0]];
        if gpu.is_virtual || has_two_at_one_address(own) || sources.iter().any(|source| all[*source] != *own) {
            doubtful.extend(sources);
        }
    }
    doubtful
}

/// When each of these sources had which GPU.
async fn timed_gpus(
    client: &mut Client,
    of_source: &SourceLabels,
    matchers: &str,
    sources: BTreeSet<&Source>,
    period: Period,
) -> anyhow::Result<BTreeMap<Source, Vec<(Period, Gpu)>>> {
    let mut timed = BTreeMap::<_, Vec<_>>::new();
    if sources.is_empty() {
        return Ok(timed);
    }
    let names = any_of(sources.iter().map(|source| &source.name));
    let expression = |offset: &str| {
        let by_each = NAME_LABELS.map(|label| format!("amd_gpu_info{{{matchers}{label}=~{names}}}{offset}"));
        format!("group by ({}, pci_address, uuid, pci_device_id) ({})", of_source.list(), by_each.join(" or "))
    };
    for (labels, periods) in presence::periods(client, expression, period).await? {
        let source = of_source.source(&labels);
        if let Some(gpu) = gpu_of(&labels).filter(|_| sources.contains(&source)) {
            timed.entry(source).or_default().extend(periods.into_iter().map(|period| (period, gpu.clone())));
        }
    }
    Ok(timed)
}

/// A new stay begins when another GPU appears at an address, or anywhere after all the others have gone.
fn cut_into_stays(mut timed: Vec<(Period, Gpu)>) -> Vec<Stay> {
    timed.sort_by(|one, other| one.0.from.total_cmp(&other.0.from));
    let mut stays = Vec::new();
    let mut stay = Stay::always(BTreeSet::new());
    for (period, gpu) in timed {
        let sampled = *stay.sampled.get_or_insert(period);
        let is_new = !stay.gpus.contains(&gpu);
        let have_all_gone = period.from >= sampled.to;
        let replaces_one = stay.gpus.iter().any(|known| known.address == gpu.address);
        if is_new && (have_all_gone || replaces_one) && period.from - sampled.from > HANDOVER_SECONDS {
            // The first sample came within the minute before this step.
            let from = period.from - 60.0;
            let gpus = if have_all_gone { BTreeSet::new() } else { stay.gpus.clone() };
            stays.push(Stay { period: Period { to: from, ..stay.period }, ..stay });
            stay = Stay { period: Period { from, ..ALWAYS }, gpus, sampled: Some(period), node: 0 };
        } else {
            stay.sampled = Some(Period { to: sampled.to.max(period.to), ..sampled });
        }
        stay.gpus.retain(|known| known.address != gpu.address);
        stay.gpus.insert(gpu);
    }
    stays.push(stay);
    stays
}

#[cfg(test)]
mod tests {
    use super::*;

    fn source(route: &str, name: &str) -> Source {
        Source { name: name.into(), route: Some(route.into()), place: Text::default() }
    }

    fn gpus(uuids: &str) -> impl Iterator<Item = Gpu> {
        uuids.chars().enumerate().map(|(slot, uuid)| Gpu {
            address: slot.to_string().into(),
            uuid: uuid.to_string().into(),
            is_virtual: false,
        })
    }

    fn always(uuids: &str) -> Vec<Stay> {
        vec![Stay::always(gpus(uuids).collect())]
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
