//! Pushing on a timer. It has a thread of its own, so that no collector can delay a scrape.

use std::{pin::pin, sync::Arc, thread, time::Duration};

use anyhow::Context;
use tokio::{
    runtime,
    sync::oneshot,
    time::{self, MissedTickBehavior},
};

use crate::{
    config::otlp::OtlpSettings,
    exporter::Exporter,
    model::{Fault, Group},
    output::otlp::{EventsPushed, Host, Pusher},
};

/// When stopping: how long a push under way may go on, and how long the last one may take to poll, and in all.
const GRACE: Duration = Duration::from_secs(1);
const LAST_POLL: Duration = Duration::from_secs(1);
const LAST_PUSH: Duration = Duration::from_secs(3);

pub struct Pushing {
    stop: oneshot::Sender<()>,
    ended: oneshot::Receiver<()>,
}

impl Pushing {
    pub fn start(settings: OtlpSettings, host: Host, exporter: Arc<Exporter>) -> anyhow::Result<Self> {
        let (stop, stopped) = oneshot::channel();
        let (end, ended) = oneshot::channel();
        let endpoint = settings.endpoint_for_log();
        let interval = settings.interval;
        tracing::info!(endpoint, interval = %humantime::format_duration(interval), "pushing over OTLP");
        if !settings.uses_tls() && (settings.ca_file.is_some() || settings.cert_file.is_some()) {
            tracing::warn!("the OTLP certificates are not used, since the endpoint is not https");
        }
        let runtime = runtime::Builder::new_current_thread().enable_all().thread_name("otlp-dns").build()?;
        let thread = thread::Builder::new().name("otlp".into()).spawn(move || {
            let pushes = Pushes { pusher: Pusher::new(settings, &host), exporter, endpoint, lost_events: 0 };
            runtime.block_on(pushes.run(interval, stopped));
            let _ = end.send(());
        });
        thread.context("cannot start a thread")?;
        Ok(Self { stop, ended })
    }

    /// Makes a last push.
    pub async fn stop(self) {
        drop(self.stop);
        if time::timeout(GRACE + LAST_PUSH, self.ended).await.is_err() {
            tracing::warn!("the last OTLP push did not end in time");
        }
    }
}

struct Pushes {
    pusher: Pusher,
    exporter: Arc<Exporter>,
    endpoint: String,
    /// Among those up to the last one that was pushed.
    lost_events: u64,
}

impl Pushes {
    async fn run(mut self, interval: Duration, stopped: oneshot::Receiver<()>) {
        let mut ticks = time::interval(interval);
        let mut stopped = pin!(stopped);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
        let timeout = self.exporter.timeout;
        loop {
            tokio::select! {
                biased;
                _ = &mut stopped => break,
                _ = ticks.tick() => {}
            }
            let mut push = pin!(self.push(timeout));
            tokio::select! {
                () = &mut push => {}
                _ = &mut stopped => {
                    let _ = time::timeout(GRACE, push).await;
                    break;
                }
            }
        }
        self.push(timeout.min(LAST_POLL)).await;
    }

    async fn push(&mut self, poll_timeout: Duration) {
        let snapshot = self.exporter.snapshot(self.exporter.groups, poll_timeout).await;
        let result = self.pusher.push(snapshot).await;
        self.exporter.count_push(result.is_ok());
        let fault = |cause| Fault::new(format!("OTLP pushes to {} fail", self.endpoint), cause);
        self.exporter.poller.node().faults.report("otlp", None, result.err().map(fault));
        self.push_events().await;
    }

    /// Those that fail wait for the next push. Many receivers take only metrics, so that is no failed push.
    async fn push_events(&mut self) {
        let node = self.exporter.poller.node();
        let Some(settings) = node.settings.otlp_logs.as_ref().filter(|_| self.exporter.groups.has(Group::Events))
        else {
            return;
        };
        let last_pushed = node.last_pushed_event();
        let events = node.events_after(last_pushed);
        let Some(last) = events.last() else { return };
        // Events are numbered without gaps, so any that are missing have been pushed out of the history.
        let mut lost = self.lost_events + (last.number - last_pushed).saturating_sub(events.len() as u64);
        let collector = settings.endpoint_for_log();
        let outcome = self.pusher.push_events(&events, settings).await;
        let fault = match &outcome {
            EventsPushed::All => None,
            EventsPushed::Lost { count, cause } => {
                lost += count;
                Some(Fault::new(format!("{collector} does not take all events"), cause))
            }
            EventsPushed::NotYet { cause } => {
                let remedy =
                    "give the collector a pipeline for logs, or set --otlp.logs-endpoint to another or to none";
                Some(Fault::new(format!("events are not pushed to {collector}"), cause).remedy(remedy))
            }
        };
        if !matches!(outcome, EventsPushed::NotYet { .. }) {
            node.mark_pushed(last);
            self.lost_events = lost;
        }
        self.exporter.set_lost_events(lost);
        node.faults.report("otlp logs", None, fault);
    }
}
