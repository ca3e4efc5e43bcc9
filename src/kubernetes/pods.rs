//! Watching the metadata of this node's pods.

use std::{pin::pin, sync::Arc, time::Duration};

use futures_util::TryStreamExt;
use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api,
    api::{ListParams, ObjectMeta, WatchEvent, WatchParams},
    core::PartialObjectMeta,
};
use tokio::time::{sleep, timeout};

use super::{
    controller,
    link::{Link, Part, in_time},
};
use crate::model::{PodName, Pods, Update};

const WATCH_SECONDS: u32 = 280;
/// The server ends each watch by itself, so a longer silence is a dead connection.
const LONGEST_SILENCE: Duration = Duration::from_secs(WATCH_SECONDS as u64 + 20);
const BETWEEN_WATCHES: Duration = Duration::from_secs(1);
/// The server no longer has the changes since the last version that we saw.
const GONE: u16 = 410;

/// Never returns.
pub async fn watch(link: &Link) {
    while link.node.chosen_gpus().is_empty() {
        sleep(BETWEEN_WATCHES).await;
    }
    let mut part = link.part("kubernetes pods", "new pods get no controller, group or labels");
    loop {
        if let Err(error) = list_and_watch(link, &mut part).await {
            // A new pod could have the name of one that is listed.
            link.node.apply(Update::Pods(Arc::default()));
            part.fail(&error).await;
        }
        sleep(BETWEEN_WATCHES).await;
    }
}

async fn list_and_watch(link: &Link, part: &mut Part<'_>) -> anyhow::Result<()> {
    let api = Api::<PartialObjectMeta<Pod>>::all(link.client().await?);
    let of_node = format!("spec.nodeName={}", link.node_name());
    let describe = |pod: &ObjectMeta| Arc::new(controller::details(pod, &link.node.settings.kubernetes));

    // With `match_any`, the server answers from its cache and does not ask etcd.
    let listed = in_time(api.list(&ListParams::default().fields(&of_node).match_any())).await?;
    let mut pods: Pods = listed.items.iter().map(|pod| (name(&pod.metadata), describe(&pod.metadata))).collect();
    let mut version = listed.metadata.resource_version.unwrap_or_default();
    link.node.apply(Update::Pods(pods.clone().into()));
    loop {
        let wanted = WatchParams::default().fields(&of_node).timeout(WATCH_SECONDS);
        let mut changes = pin!(in_time(api.watch(&wanted, &version)).await?);
        part.succeed();
        while let Some(change) = timeout(LONGEST_SILENCE, changes.try_next()).await?? {
            let pod = match change {
                WatchEvent::Added(pod) | WatchEvent::Modified(pod) => {
                    pods.insert(name(&pod.metadata), describe(&pod.metadata));
                    pod
                }
                WatchEvent::Deleted(pod) => {
                    pods.remove(&name(&pod.metadata));
                    pod
                }
                WatchEvent::Bookmark(bookmark) => {
                    version = bookmark.metadata.resource_version;
                    continue;
                }
                WatchEvent::Error(status) if status.code == GONE => return Ok(()),
                WatchEvent::Error(status) => return Err(kube::Error::Api(status).into()),
            };
            version = pod.metadata.resource_version.unwrap_or_default();
            link.node.apply(Update::Pods(pods.clone().into()));
        }
        sleep(BETWEEN_WATCHES).await;
    }
}

fn name(pod: &ObjectMeta) -> PodName {
    PodName {
        namespace: pod.namespace.as_deref().unwrap_or_default().into(),
        name: pod.name.as_deref().unwrap_or_default().into(),
    }
}
