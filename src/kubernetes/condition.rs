//! The node's condition `AmdGpuUnfit`. It is written only when it changes.

use std::time::{Duration, Instant, SystemTime};

use k8s_openapi::api::core::v1::Node;
use kube::{
    Api,
    api::{Patch, PatchParams},
};
use serde_json::json;
use tokio::time::sleep;

use super::{
    health::{Fitness, Health, LatestHealth, TICK},
    link::{Link, WriteCap, in_time},
};
use crate::summary::NodeVerdict;

const TYPE: &str = "AmdGpuUnfit";
/// A node that registers anew has lost its conditions.
const BETWEEN_READS: Duration = Duration::from_secs(600);
/// Warnings come and go, and must not use up the writes that a change of status needs.
const BETWEEN_REWORDINGS: Duration = Duration::from_secs(60);

#[derive(Clone, PartialEq)]
struct Condition {
    status: String,
    reason: String,
    message: String,
}

pub struct Writer<'a> {
    link: &'a Link,
    /// As the server has it.
    stored: Option<Condition>,
    read_at: Option<Instant>,
    written_at: Option<Instant>,
    cap: WriteCap,
}

impl Condition {
    fn new(status: &str, reason: &str, message: &str) -> Self {
        Self { status: status.into(), reason: reason.into(), message: message.into() }
    }

    fn of(health: &Health) -> Self {
        let needs_person = health.gpus.values().any(|gpu| matches!(gpu.fitness, Fitness::NeedsPerson(_)));
        let (status, reason, word) = match health.verdict {
            NodeVerdict::Unfit if needs_person || health.lacks_expected_gpus => ("True", "Unfit", "UNFIT"),
            // True would start a repair.
            NodeVerdict::Unfit => ("False", "Waiting", "UNFIT"),
            NodeVerdict::Fit if health.has_warnings => ("False", "Fit", "WARNING"),
            NodeVerdict::Fit => ("False", "Fit", "OK"),
            NodeVerdict::Unknown => ("Unknown", "CannotTell", "UNKNOWN"),
        };
        Self::new(status, reason, &format!("{word}: {}", health.headline))
    }
}

impl<'a> Writer<'a> {
    pub fn new(link: &'a Link) -> Self {
        Self { link, stored: None, read_at: None, written_at: None, cap: WriteCap::default() }
    }

    /// Never returns.
    pub async fn follow(&mut self, health: &LatestHealth) {
        let mut part =
            self.link.part("kubernetes condition", "the node's condition AmdGpuUnfit is not kept up to date");
        loop {
            sleep(TICK).await;
            let Some(health) = health.get() else { continue };
            match self.bring_up_to_date(&health).await {
                Ok(true) => part.succeed(),
                Ok(false) => {}
                Err(error) => {
                    // A write that got no answer may still have been made.
                    self.read_at = None;
                    part.fail(&error).await;
                }
            }
        }
    }

    /// Nobody will judge the node from now on, so the verdict must not stand.
    pub async fn withdraw(&mut self) {
        if self.stored.is_some()
            && let Err(error) =
                self.write(Condition::new("Unknown", "ExporterStopped", "amd-exporter has stopped")).await
        {
            tracing::warn!("the node's condition {TYPE} keeps its last value: {}", error.root_cause());
        }
    }

    /// Returns false if a write has to wait.
    async fn bring_up_to_date(&mut self, health: &Health) -> anyhow::Result<bool> {
        if self.read_at.is_none_or(|at| at.elapsed() >= BETWEEN_READS) {
            self.read().await?;
        }
        let wanted = Condition::of(health);
        if self.stored.as_ref().map_or(health.has_no_gpus, |stored| *stored == wanted) {
            return Ok(true);
        }
        let is_rewording = self.stored.as_ref().is_some_and(|stored| stored.reason == wanted.reason);
        let is_too_soon = is_rewording && self.written_at.is_some_and(|at| at.elapsed() < BETWEEN_REWORDINGS);
        if is_too_soon || !self.cap.allows(Instant::now()) {
            return Ok(false);
        }
        self.write(wanted).await.map(|()| true)
    }

    async fn read(&mut self) -> anyhow::Result<()> {
        let node = in_time(self.api().await?.get_status(self.link.node_name())).await?;
        let conditions = node.status.and_then(|status| status.conditions).unwrap_or_default();
        self.stored = conditions.into_iter().find(|condition| condition.type_ == TYPE).map(|own| Condition {
            status: own.status,
            reason: own.reason.unwrap_or_default(),
            message: own.message.unwrap_or_default(),
        });
        self.read_at = Some(Instant::now());
        Ok(())
    }

    async fn write(&mut self, wanted: Condition) -> anyhow::Result<()> {
        let now = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
        let Condition { status, reason, message } = &wanted;
        let mut own =
            json!({"type": TYPE, "status": status, "reason": reason, "message": message, "lastHeartbeatTime": now});
        if self.stored.as_ref().is_none_or(|stored| stored.status != *status) {
            own["lastTransitionTime"] = now.into();
        }
        // A strategic patch merges conditions by their type, and so leaves the kubelet's alone.
        let patch = Patch::Strategic(json!({"status": {"conditions": [own]}}));
        in_time(self.api().await?.patch_status(self.link.node_name(), &PatchParams::default(), &patch)).await?;
        self.stored = Some(wanted);
        self.written_at = Some(Instant::now());
        Ok(())
    }

    async fn api(&self) -> anyhow::Result<Api<Node>> {
        Ok(Api::all(self.link.client().await?))
    }
}
