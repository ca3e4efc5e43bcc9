//! Writing notices as Events on their pods, where `kubectl describe pod` shows them.

use std::time::Instant;

use k8s_openapi::api::core::v1::Event;
use kube::{Api, api::PostParams};
use serde_json::json;
use tokio::time::sleep;

use super::{
    health::{LatestHealth, TICK},
    link::{Link, WriteCap, in_time},
    notices::{Notice, Notices},
};
use crate::{host::clock, model};

/// Leaves room for the ending within the 253 bytes of an object's name.
const LONGEST_POD_IN_NAME: usize = 200;

/// Never returns.
pub async fn follow(link: &Link, health: &LatestHealth) {
    let mut part = link.part("kubernetes events", "pods get no Events for their faults");
    let mut notices = Notices::default();
    let mut cap = WriteCap::default();
    loop {
        sleep(TICK).await;
        let accounts = link.node.accounts();
        let now = clock::unix_seconds();
        for event in link.node.events_after(notices.last_event) {
            notices.add_event(&event, &accounts);
        }
        if let Some(health) = health.get() {
            notices.follow_health(&health, &accounts, now);
        }
        while let Some(notice) = notices.next(&accounts, now).filter(|_| cap.allows(Instant::now())) {
            if let Err(error) = write(link, &notice).await {
                notices.put_last(&notice);
                part.fail(&error).await;
                break;
            }
            notices.remove(&notice);
            part.succeed();
        }
    }
}

async fn write(link: &Link, notice: &Notice) -> anyhow::Result<()> {
    let Notice { pod, uid, reason, message, key, .. } = notice;
    let time = humantime::format_rfc3339_seconds(model::date(notice.unix_seconds)).to_string();
    let stem = pod.name[..pod.name.floor_char_boundary(LONGEST_POD_IN_NAME)].trim_end_matches(['-', '.']);
    let event = serde_json::from_value(json!({
        "metadata": {
            "name": format!("{stem}.amd-{}-{key}", notice.unix_seconds as u64),
            "labels": {"app.kubernetes.io/managed-by": "amd-exporter"},
        },
        "involvedObject": {"apiVersion": "v1", "kind": "Pod", "namespace": pod.namespace, "name": pod.name, "uid": uid},
        "type": if notice.is_warning { "Warning" } else { "Normal" },
        "reason": reason,
        "message": message,
        "source": {"component": "amd-exporter", "host": link.node_name()},
        "firstTimestamp": time,
        "lastTimestamp": time,
        "count": 1,
    }))?;
    let api = Api::<Event>::namespaced(link.client().await?, &pod.namespace);
    match in_time(api.create(&PostParams::default(), &event)).await {
        Err(error) if !is_needless(&error) => Err(error),
        _ => Ok(()),
    }
}

/// The Event is there already, or its namespace is gone or going.
fn is_needless(error: &anyhow::Error) -> bool {
    let Some(kube::Error::Api(status)) = error.downcast_ref() else { return false };
    let mut causes = status.details.iter().flat_map(|details| &details.causes);
    matches!(status.reason.as_str(), "AlreadyExists" | "NotFound")
        || causes.any(|cause| cause.reason == "NamespaceTerminating")
}
