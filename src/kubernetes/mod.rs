//! The optional use of Kubernetes's API server. It has a thread of its own, so that no server can delay a scrape.

mod client;
mod condition;
mod controller;
mod events;
mod health;
mod link;
mod notices;
mod pods;

use std::{sync::Arc, thread, time::Duration};

use anyhow::Context;
use health::LatestHealth;
use link::Link;
use tokio::{runtime, sync::oneshot, time};

use crate::{exporter::Exporter, model::Group};

/// For the last write of the node's condition.
const STOP_LIMIT: Duration = Duration::from_secs(2);

pub struct Kubernetes {
    stop: oneshot::Sender<()>,
    ended: oneshot::Receiver<()>,
}

impl Kubernetes {
    pub fn start(exporter: Arc<Exporter>) -> anyhow::Result<Self> {
        let (stop, stopped) = oneshot::channel();
        let (end, ended) = oneshot::channel();
        let link = Arc::new(Link::new(exporter.poller.node().clone()));
        let health = Arc::new(LatestHealth::default());
        exporter.after_each_poll({
            let link = link.clone();
            let health = health.clone();
            move |readings, groups| {
                readings.sources.extend(link.status());
                if groups.has(Group::Health) {
                    health.take(readings, &link.node.settings);
                }
            }
        });
        let runtime = runtime::Builder::new_current_thread().enable_all().thread_name("kubernetes-dns").build()?;
        let thread = thread::Builder::new().name("kubernetes".into()).spawn(move || {
            runtime.block_on(run(&exporter, &link, &health, stopped));
            let _ = end.send(());
        });
        thread.context("cannot start a thread")?;
        Ok(Self { stop, ended })
    }

    pub async fn stop(self) {
        drop(self.stop);
        let _ = time::timeout(STOP_LIMIT, self.ended).await;
    }
}

async fn run(exporter: &Exporter, link: &Link, health: &LatestHealth, stopped: oneshot::Receiver<()>) {
    let settings = &link.node.settings.kubernetes;
    let mut condition = condition::Writer::new(link);
    tokio::select! {
        () = pods::watch(link), if settings.watches_pods() => {}
        () = health.keep_fresh(exporter), if settings.node_condition || settings.events => {}
        () = condition.follow(health), if settings.node_condition => {}
        () = events::follow(link, health), if settings.events => {}
        _ = stopped => {}
    }
    condition.withdraw().await;
}
