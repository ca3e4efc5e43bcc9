//! Which node a stored series is from. A node that is both scraped and pushed can have two names, and must count once.

use std::collections::{BTreeMap, BTreeSet};

use super::client::{Client, Labels};
use crate::model::Text;

/// Pushed data has the node under one of the later ones.
const NODE_LABELS: [&str; 3] = ["instance", "service_instance_id", "host_name"];

/// Each second name of a node, with its first.
#[derive(Default)]
pub struct Nodes(BTreeMap<Text, Text>);

impl Nodes {
    /// Asks the server only if `series` came by more than one route.
    pub async fn of(series: &[(Labels, f64)], client: &mut Client, now: f64, range: u64) -> anyhow::Result<Self> {
        if BTreeSet::from_iter(series.iter().map(|(labels, _)| route(labels))).len() < 2 {
            return Ok(Self::default());
        }
        let labels = NODE_LABELS.join(", ");
        let expression = format!("count by (uuid, job, {labels}) (count_over_time(amd_gpu_info[{range}s]))");
        Ok(Self::sharing_gpus(client.query(&expression, now).await?.iter().map(|(labels, _)| labels)))
    }

    pub fn name(&self, labels: &Labels) -> Text {
        let name = own_name(labels);
        self.0.get(&name).cloned().unwrap_or(name)
    }

    fn sharing_gpus<'a>(gpus: impl Iterator<Item = &'a Labels>) -> Self {
        let mut by_uuid = BTreeMap::<_, BTreeMap<_, BTreeSet<Text>>>::new();
        for (uuid, labels) in gpus.filter_map(|labels| Some((labels.get("uuid")?, labels))) {
            by_uuid.entry(uuid).or_default().entry(route(labels)).or_default().insert(own_name(labels));
        }
        // A GPU with several nodes on one route has been moved, and does not tell which names belong together.
        let unmoved = by_uuid.into_values().filter(|routes| routes.values().all(|names| names.len() == 1));
        let mut aliases = BTreeMap::new();
        for mut names in unmoved.map(|routes| BTreeSet::from_iter(routes.into_values().flatten())) {
            let Some(first) = names.pop_last() else { continue };
            aliases.extend(names.into_iter().map(|name| (name, first.clone())));
        }
        Self(aliases)
    }
}

/// How a series reached the server.
fn route(labels: &Labels) -> Option<&Text> {
    labels.get("job")
}

/// Without a scrape's port.
fn own_name(labels: &Labels) -> Text {
    let name = NODE_LABELS.iter().find_map(|name| labels.get(*name)).map_or("", Text::as_str);
    name.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok()).map_or(name, |(host, _)| host).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_that_share_a_gpu_are_one_node_unless_the_gpu_has_moved() {
        let gpus = [
            ("a", "scraped", "10.0.0.1:9450"),
            ("a", "pushed", "node1"),
            ("moved", "scraped", "10.0.0.2:9450"),
            ("moved", "scraped", "10.0.0.3:9450"),
            ("moved", "pushed", "node3"),
        ]
        .map(|(uuid, job, instance)| {
            Labels::from_iter(
                [("uuid", uuid), ("job", job), ("instance", instance)].map(|(name, value)| (name.into(), value.into())),
            )
        });
        let nodes = Nodes::sharing_gpus(gpus.iter());
        assert_eq!(gpus.map(|gpu| nodes.name(&gpu)), ["node1", "node1", "10.0.0.2", "10.0.0.3", "node3"]);
    }
}
