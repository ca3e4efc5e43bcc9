//! The controller, group and labels of each account's pod, from `amd_workload_pod_info`.

use std::{collections::BTreeMap, sync::Arc};

use super::{
    client::{Client, Labels, any_of, own},
    nodes::{NodeId, Nodes},
    presence,
};
use crate::model::{Controller, Period, PodDetails, PodName, Text};

/// An account that has just opened may wait this many seconds for its first sample.
const SLACK: f64 = 600.0;
const NAMES_IN_A_QUERY: usize = 500;

/// A pod's details, and when it had them. The times are known only if its name has had several.
type Versions = BTreeMap<Arc<PodDetails>, Vec<Period>>;

#[derive(Default)]
pub struct StoredPods(BTreeMap<(NodeId, PodName), Versions>);

impl StoredPods {
    /// `matchers` each end in a comma.
    pub async fn load(client: &mut Client, nodes: &Nodes, matchers: &str, period: Period) -> anyhow::Result<Self> {
        let mut pods = Self::default();
        let add = |labels: &Labels| pods.add(nodes, labels, &[]);
        client.series(&format!("amd_workload_pod_info{{{matchers}}}"), period, add).await?;

        let reused: Vec<Text> =
            pods.0.iter().filter(|(_, versions)| versions.len() > 1).map(|((_, pod), _)| pod.name.clone()).collect();
        for names in reused.chunks(NAMES_IN_A_QUERY) {
            let names = any_of(names);
            let expression = |offset: &str| {
                let by_each = ["pod", "exported_pod"]
                    .map(|label| format!("amd_workload_pod_info{{{matchers}{label}=~{names}}}{offset}"));
                format!("group without () ({})", by_each.join(" or "))
            };
            for (labels, periods) in presence::periods(client, expression, period).await? {
                pods.add(nodes, &labels, &periods);
            }
        }
        Ok(pods)
    }

    /// The names of the pods that have been in this group.
    pub fn members(&self, namespace: &str, group: &str) -> Vec<Text> {
        let is_in_group =
            |details: &Arc<PodDetails>| details.group.as_ref().is_some_and(|own| own.eq_ignore_ascii_case(group));
        let members =
            self.0.iter().filter(|((_, pod), versions)| pod.namespace == namespace && versions.keys().any(is_in_group));
        members.map(|((_, pod), _)| pod.name.clone()).collect()
    }

    /// Those that the pod had for most of `held`, or else soon after.
    pub fn during(&self, node: NodeId, pod: PodName, held: Period) -> Option<Arc<PodDetails>> {
        let afterwards = Period { from: held.to, to: held.to + SLACK };
        let seconds = |periods: &[Period], span| {
            periods.iter().filter_map(|period| period.within(span)).map(Period::seconds).sum::<f64>() as u64
        };
        let versions = self.0.get(&(node, pod))?;
        versions
            .iter()
            .max_by_key(|(_, periods)| (seconds(periods, held), seconds(periods, afterwards)))
            .map(|(details, _)| details.clone())
    }

    fn add(&mut self, nodes: &Nodes, labels: &Labels, periods: &[Period]) {
        let label = |name| own(labels, name).cloned();
        let (Some(namespace), Some(name)) = (label("namespace"), label("pod")) else { return };
        let of_pod = labels.iter().filter(|(name, _)| name.starts_with("label_"));
        let details = Arc::new(PodDetails {
            controller: label("controller_kind").zip(label("controller")).map(|(kind, name)| Controller { kind, name }),
            group: label("group"),
            labels: of_pod.map(|(name, value)| (name.clone(), value.clone())).collect(),
            ..PodDetails::default()
        });
        let pod = PodName { namespace, name };
        for (node, _) in nodes.stays_of(&nodes.labels.source(labels)) {
            self.0.entry((node, pod.clone())).or_default().entry(details.clone()).or_default().extend(periods);
        }
    }
}
