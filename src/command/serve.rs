//! The default command: serve until told to stop.

use std::{sync::Arc, time::Duration};

use anyhow::Context;
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::oneshot,
};

use crate::{
    collect::Lifetime,
    config::Settings,
    server::{self, Exporter},
};

/// How long scrapes that are under way may take to finish.
const GRACE: Duration = Duration::from_secs(1);

pub async fn serve(mut settings: Settings) -> anyhow::Result<()> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let address =
        settings.listen.as_ref().context("--web.listen-address none leaves nothing to do; give :PORT or HOST:PORT")?;
    let listener = server::listen(address).await?;
    let (collector, _demo) = super::start(&mut settings, Lifetime::Server)?;
    let Settings { groups, timeout, label_names, .. } = settings;
    let exporter = Arc::new(Exporter { collector, groups, timeout, label_names, ready: false.into() });
    tracing::info!(address = %listener.local_addr()?, version = env!("CARGO_PKG_VERSION"), "listening");

    // The first poll logs what the machine has, and starts the counters.
    let first = exporter.clone();
    tokio::spawn(async move { first.snapshot(groups, timeout).await });

    let (stop, stopped) = oneshot::channel::<()>();
    let server = axum::serve(listener, server::routes(exporter)).with_graceful_shutdown(async { drop(stopped.await) });
    let server = tokio::spawn(server.into_future());
    tokio::select! {
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    tracing::info!("stopping");
    drop(stop);
    let _ = tokio::time::timeout(GRACE, server).await;
    Ok(())
}
