//! Who may scrape: the web config as it is now, and passwords.

use std::{
    collections::HashMap,
    io,
    net::IpAddr,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard},
    time::{Duration, Instant},
};

use anyhow::{Context, ensure};
use axum::http::{HeaderMap, StatusCode, header};
use base64::{Engine, prelude::BASE64_STANDARD};
use subtle::ConstantTimeEq;
use tokio::{sync::Semaphore, task::spawn_blocking, time::timeout};

use super::web_config::{WebConfig, WebFile};
use crate::{model::Fault, state::FaultLog, sync::lock};

const RELOAD_AFTER: Duration = Duration::from_secs(1);
/// Checking a password takes tens of milliseconds by design. One address cannot fill the queue for that.
const MOST_CHECKS_PER_ADDRESS: usize = 4;

pub struct Access {
    path: Option<PathBuf>,
    state: Mutex<State>,
    faults: Arc<FaultLog>,
    /// One password is checked at a time.
    turn: Arc<Semaphore>,
}

struct State {
    file: WebFile,
    config: Arc<WebConfig>,
    /// `None` while the file is being read.
    read_at: Option<Instant>,

    /// For each user, the password that last matched.
    accepted: HashMap<String, Vec<u8>>,
    waiting: HashMap<IpAddr, Arc<Semaphore>>,
}

impl Access {
    pub fn open(path: Option<&Path>, faults: Arc<FaultLog>) -> anyhow::Result<Arc<Self>> {
        let load = |path: &Path| {
            let loaded = WebFile::read(path).and_then(|file| Ok((file.build()?.into(), file)));
            loaded.with_context(|| format!("web config file {}", path.display()))
        };
        let (config, file) = path.map(load).transpose()?.unwrap_or_default();
        let state = Mutex::new(State {
            file,
            config,
            read_at: Some(Instant::now()),
            accepted: Default::default(),
            waiting: Default::default(),
        });
        Ok(Arc::new(Self { path: path.map(Into::into), state, faults, turn: Semaphore::new(1).into() }))
    }

    pub async fn config(self: &Arc<Self>) -> Arc<WebConfig> {
        if self.path.is_some() && self.state().read_at.take_if(|at| at.elapsed() >= RELOAD_AFTER).is_some() {
            let access = self.clone();
            let _ = timeout(RELOAD_AFTER, spawn_blocking(move || access.reload())).await;
        }
        self.state().config.clone()
    }

    /// A renewal that is half written leaves the last good files in force.
    fn reload(&self) {
        let Some(path) = &self.path else { return };
        let file = WebFile::read(path);
        let mut state = self.state();
        state.read_at = Some(Instant::now());
        let renewed = file.and_then(|file| {
            let config = (file != state.file).then(|| file.build()).transpose()?;
            if let Some(config) = &config {
                may_replace(&state.config, config)?;
            }
            Ok(config.map(|config| (file, Arc::new(config))))
        });
        let file = path.display();
        let fault = |error| Fault::new(format!("keeping the earlier web config from {file}"), format!("{error:#}"));
        self.faults.report("web config", None, renewed.as_ref().err().map(fault));
        if let Ok(Some(renewed)) = renewed {
            state.file = renewed.0;
            state.config = renewed.1;
            state.accepted = HashMap::new();
            tracing::info!(%file, "the web config or its certificates have changed");
        }
    }

    pub async fn check_password(
        &self,
        config: &Arc<WebConfig>,
        peer: IpAddr,
        headers: &HeaderMap,
    ) -> Result<(), StatusCode> {
        let Some(any_hash) = config.users.values().next() else { return Ok(()) };
        let (user, password) = credentials(headers).ok_or(StatusCode::UNAUTHORIZED)?;
        let is_accepted = || self.state().accepted.get(&user).is_some_and(|accepted| accepted.ct_eq(&password).into());
        if is_accepted() {
            return Ok(());
        }
        let _place = {
            let waiting = &mut self.state().waiting;
            waiting.retain(|_, places| Arc::strong_count(places) > 1);
            let places = waiting.entry(peer).or_insert_with(|| Semaphore::new(MOST_CHECKS_PER_ADDRESS).into());
            places.clone().try_acquire_owned().map_err(|_| StatusCode::TOO_MANY_REQUESTS)?
        };
        let turn = self.turn.clone().acquire_owned().await;
        if is_accepted() {
            return Ok(());
        }
        // An unknown name takes as long as a wrong password. The turn lasts even if the client leaves.
        let hash = config.users.get(&user).unwrap_or(any_hash).clone();
        let attempt = password.clone();
        let matches = spawn_blocking(move || (bcrypt::verify(attempt, &hash).unwrap_or(false), turn).0).await;
        if !matches.unwrap_or(false) || !config.users.contains_key(&user) {
            return Err(StatusCode::UNAUTHORIZED);
        }
        let mut state = self.state();
        if Arc::ptr_eq(&state.config, config) {
            state.accepted.insert(user, password);
        }
        Ok(())
    }

    /// The client is told only that its certificate is bad.
    pub fn note_failed_handshake(&self, peer: IpAddr, error: &io::Error) {
        let Some(rustls::Error::InvalidCertificate(why)) = error.get_ref().and_then(|inner| inner.downcast_ref())
        else {
            return;
        };
        let fault = Fault::new("refused a client certificate", format!("{why}, from {peer}"));
        self.faults.report("listener", None, [fault.remedy("it must be of X.509 version 3 and from the CA")]);
    }

    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }
}

/// A file that is caught half written must not open the door.
fn may_replace(old: &WebConfig, new: &WebConfig) -> anyhow::Result<()> {
    ensure!(old.tls.is_some() == new.tls.is_some(), "turning TLS on or off needs a restart");
    ensure!(old.users.is_empty() || !new.users.is_empty(), "turning passwords off needs a restart");
    ensure!(
        !old.needs_client_certificate || new.needs_client_certificate,
        "turning client certificates off needs a restart"
    );
    Ok(())
}

fn credentials(headers: &HeaderMap) -> Option<(String, Vec<u8>)> {
    let (scheme, encoded) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    let decoded = BASE64_STANDARD.decode(encoded.trim()).ok().filter(|_| scheme.eq_ignore_ascii_case("basic"))?;
    let colon = decoded.iter().position(|&byte| byte == b':')?;
    Some((str::from_utf8(&decoded[..colon]).ok()?.into(), decoded[colon + 1..].into()))
}
