//! The connection to the API server, its faults, and the limits that keep a fleet from flooding it.

use std::{
    collections::BTreeMap,
    hash::{BuildHasher, RandomState},
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use anyhow::anyhow;
use kube::Client;
use tokio::{sync::OnceCell, time};

use super::client;
use crate::{
    host::backoff::Backoff,
    model::{Fault, SourceStatus},
    state::Node,
    sync::lock,
};

const REQUEST_LIMIT: Duration = Duration::from_secs(10);
const LONGEST_REST: Duration = Duration::from_secs(120);
const REMEDY: &str = "check the API server, and the rights of the pod's service account";

pub struct Link {
    pub node: Arc<Node>,
    client: OnceCell<Client>,
    /// For each part that has tried: whether its last request worked.
    works: Mutex<BTreeMap<&'static str, bool>>,
}

/// One use of the API server, which fails and rests by itself.
pub struct Part<'a> {
    link: &'a Link,
    name: &'static str,
    /// What is lost while it fails.
    subject: &'static str,
    backoff: Backoff,
}

impl Link {
    pub fn new(node: Arc<Node>) -> Self {
        Self { node, client: OnceCell::new(), works: Mutex::default() }
    }

    pub fn node_name(&self) -> &str {
        &self.node.settings.host_name
    }

    pub fn part(&self, name: &'static str, subject: &'static str) -> Part<'_> {
        Part { link: self, name, subject, backoff: Backoff::up_to(LONGEST_REST) }
    }

    /// `None` until the server has been asked.
    pub fn status(&self) -> Option<SourceStatus> {
        let up = lock(&self.works).values().copied().reduce(|all, works| all && works)?;
        Some(SourceStatus { name: "kubernetes", up, duration: None, detail: None })
    }

    pub async fn client(&self) -> anyhow::Result<Client> {
        self.client.get_or_try_init(client::new).await.cloned()
    }
}

impl Part<'_> {
    pub fn succeed(&mut self) {
        self.report(None);
    }

    /// Rests before it returns. Rests differ by chance, so that the nodes do not all come back at once.
    pub async fn fail(&mut self, error: &anyhow::Error) {
        let cause = match error.downcast_ref() {
            Some(kube::Error::Api(status)) => status.message.clone(),
            _ => error.root_cause().to_string(),
        };
        self.report(Some(Fault::new(self.subject, format!("{cause:.400}")).remedy(REMEDY)));
        self.backoff.fail();
        let chance = RandomState::new().hash_one(()) as f64 / u64::MAX as f64;
        time::sleep(self.backoff.time_left().mul_f64(1.0 + chance / 2.0)).await;
    }

    fn report(&self, fault: Option<Fault>) {
        lock(&self.link.works).insert(self.name, fault.is_none());
        self.link.node.faults.report(self.name, None, fault);
    }
}

pub async fn in_time<T>(request: impl Future<Output = kube::Result<T>>) -> anyhow::Result<T> {
    let answer = time::timeout(REQUEST_LIMIT, request).await;
    Ok(answer.map_err(|_| anyhow!("no answer within {} s", REQUEST_LIMIT.as_secs()))??)
}

/// Allows a burst of writes, and then one in each interval.
#[derive(Default)]
pub struct WriteCap {
    /// When the writes so far will have been made up for.
    settled_at: Option<Instant>,
}

impl WriteCap {
    const BURST: u32 = 10;
    const INTERVAL: Duration = Duration::from_secs(30);

    /// Counts a write if it returns true.
    pub fn allows(&mut self, now: Instant) -> bool {
        let settled_at = self.settled_at.map_or(now, |at| at.max(now)) + Self::INTERVAL;
        let is_allowed = settled_at - now <= Self::BURST * Self::INTERVAL;
        if is_allowed {
            self.settled_at = Some(settled_at);
        }
        is_allowed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_hours_storm_gets_a_burst_and_then_two_writes_a_minute() {
        let mut cap = WriteCap::default();
        let start = Instant::now();
        let allowed = (0..3600).filter(|&second| cap.allows(start + Duration::from_secs(second)));
        assert_eq!(allowed.count(), 10 + 119);
    }
}
