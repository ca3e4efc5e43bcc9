//! The default command: serve and push until told to stop.

use std::{sync::Arc, time::Duration};

use anyhow::ensure;
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::oneshot,
};

use super::{Started, push::Pushing};
use crate::{
    config::Settings,
    exporter::Exporter,
    host::code_pages,
    kubernetes::Kubernetes,
    model::{Group, Groups, Lifetime},
    output::otlp::{self, Host},
    server::{self, dme::Socket},
    source::cpu::CpuSource,
    state::FaultLog,
};

/// How long scrapes that are under way may take to finish.
const GRACE: Duration = Duration::from_secs(1);
/// For the reading that brings the accounts up to date before they are saved.
const LAST_SETTLEMENT: Duration = Duration::from_millis(500);
/// After the first poll, the watchers still read their backlog and the state is saved.
const END_OF_START: Duration = Duration::from_millis(600);

pub async fn serve(settings: Settings) -> anyhow::Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    ensure!(
        settings.web.listen_address.is_some()
            || settings.otlp.is_some()
            || settings.health_socket().is_some()
            || settings.kubernetes.is_on(),
        "--web.listen-address none leaves nothing to do while OTLP is off; give :PORT, or --otlp.endpoint \
         with neither OTEL_SDK_DISABLED nor OTEL_METRICS_EXPORTER against it"
    );
    if let Some(otlp) = &settings.otlp {
        otlp::check_certificates(otlp)?;
    }
    let faults = Arc::<FaultLog>::default();
    let access = server::Access::open(settings.web.config.file.as_deref(), faults.clone())?;
    let listener = match &settings.web.listen_address {
        Some(address) => Some(server::listen(address).await?),
        None => None,
    };
    let Started { poller, demo: _demo, store } = Started::new(&settings, Lifetime::Server, faults)?;
    let exporter = Arc::new(Exporter::new(poller));
    let api_socket = server::ApiSocket::open(&settings, exporter.clone()).await?;
    let settings = &exporter.poller.node().settings;
    if let Some(path) = settings.health_socket() {
        tokio::spawn(Socket::bind(path)?.serve(exporter.clone()));
    }
    let (stop, stopped) = oneshot::channel::<()>();
    let mut serving = None;
    if let Some(listener) = listener {
        tracing::info!(address = %listener.local_addr()?, version = env!("CARGO_PKG_VERSION"), "listening");
        let routes = server::routes(exporter.clone());
        serving = Some(tokio::spawn(server::serve(listener, routes, access, async { drop(stopped.await) })));
    }
    let pushing =
        settings.otlp.clone().map(|otlp| Pushing::start(otlp, host(settings), exporter.clone())).transpose()?;
    let kubernetes = settings.kubernetes.is_on().then(|| Kubernetes::start(exporter.clone())).transpose()?;
    let first = exporter.clone();
    tokio::spawn(async move {
        // The first poll logs what the machine has, and starts the watchers and timers.
        first.poll(first.groups, first.timeout).await;
        tokio::join!(first.poller.run_timers(), first.poller.serve_watchers(), release_code_of_start());
    });

    tokio::select! {
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    tracing::info!("stopping");
    drop(stop);
    if let Some(serving) = serving {
        let _ = tokio::time::timeout(GRACE, serving).await;
    }
    if let Some(pushing) = pushing {
        pushing.stop().await;
    }
    if let Some(kubernetes) = kubernetes {
        kubernetes.stop().await;
    }
    if store.is_some() && exporter.poller.node().accounts().iter().any(|kept| kept.account.ended.is_none()) {
        exporter.poll(Groups::of(&[Group::Workload]).within(exporter.groups), LAST_SETTLEMENT).await;
    }
    exporter.poller.stop().await;
    api_socket.close().await;
    // This blocks the thread that serves, so no scrape can get a total that is later than the saved one.
    if let Some(store) = store {
        store.close();
    }
    Ok(())
}

async fn release_code_of_start() {
    tokio::time::sleep(END_OF_START).await;
    code_pages::release();
}

fn host(settings: &Settings) -> Host {
    let cpu = CpuSource::new(&settings.path.rootfs).try_read().ok().and_then(|reading| reading.cpus.first().cloned());
    Host { name: rustix::system::uname().nodename().to_string_lossy().into(), cpu }
}
