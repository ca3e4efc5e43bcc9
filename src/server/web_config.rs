//! The file of `--web.config.file`, in the format of Prometheus's exporter-toolkit.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, anyhow, bail, ensure};
use axum::http::{HeaderMap, HeaderName};
use rustls::{
    RootCertStore, ServerConfig,
    crypto::{CryptoProvider, aws_lc_rs},
    server::WebPkiClientVerifier,
    version::{TLS12, TLS13},
};
use serde::{Deserialize, Deserializer};

use crate::host::pem;

const SETTABLE_HEADERS: [&str; 5] = [
    "content-security-policy",
    "strict-transport-security",
    "x-content-type-options",
    "x-frame-options",
    "x-xss-protection",
];

/// The file, with the content of those that it names. Two are equal if nothing has been renewed.
#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct WebFile {
    #[serde(deserialize_with = "present")]
    tls_server_config: Option<TlsSection>,
    http_server_config: Option<HttpSection>,
    #[serde(deserialize_with = "present")]
    basic_auth_users: Option<BTreeMap<String, String>>,
}

/// Tells a key with nothing under it from a key that is absent.
fn present<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(from: D) -> Result<Option<T>, D::Error> {
    Ok(Some(Option::deserialize(from)?.unwrap_or_default()))
}

#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct TlsSection {
    cert: Option<String>,
    cert_file: Option<PathBuf>,
    key: Option<String>,
    key_file: Option<PathBuf>,
    client_ca: Option<String>,
    client_ca_file: Option<PathBuf>,
    client_auth_type: ClientAuth,
    min_version: Option<Version>,
    max_version: Option<Version>,
    cipher_suites: Option<Vec<String>>,
    prefer_server_cipher_suites: Option<bool>,
    curve_preferences: Option<Vec<String>>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
enum ClientAuth {
    #[default]
    #[serde(alias = "")]
    NoClientCert,
    VerifyClientCertIfGiven,
    RequireAndVerifyClientCert,
}

/// The first two are never offered.
#[derive(Clone, Copy, PartialEq, PartialOrd, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
enum Version {
    Tls10,
    Tls11,
    Tls12,
    Tls13,
}

#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct HttpSection {
    /// Clients fall back to HTTP/1.1 by themselves.
    http2: Option<bool>,
    headers: Option<BTreeMap<String, String>>,
}

#[derive(Default)]
pub struct WebConfig {
    pub tls: Option<Arc<ServerConfig>>,
    /// Checked for each request and not in the handshake, so that probes need none.
    pub needs_client_certificate: bool,
    pub client_ca: Option<String>,
    /// Name and bcrypt hash.
    pub users: BTreeMap<String, String>,
    pub headers: HeaderMap,
}

impl WebFile {
    pub fn read(path: &Path) -> anyhow::Result<Self> {
        // A quoted line could hold a key.
        let options = serde_saphyr::options! { with_snippet: false };
        let file: Option<Self> =
            serde_saphyr::from_str_with_options(&pem::read(path)?, options).map_err(|error| anyhow!("{error}"))?;
        let mut file = file.unwrap_or_default();
        let folder = path.parent().unwrap_or(path);
        if let Some(tls) = &mut file.tls_server_config {
            let pairs = [
                ("cert", &mut tls.cert, &tls.cert_file),
                ("key", &mut tls.key, &tls.key_file),
                ("client_ca", &mut tls.client_ca, &tls.client_ca_file),
            ];
            for (name, text, path) in pairs {
                // As in Go, what is empty is not set.
                text.take_if(|text| text.is_empty());
                let Some(path) =
                    path.as_ref().filter(|path| !path.as_os_str().is_empty()).map(|path| folder.join(path))
                else {
                    continue;
                };
                ensure!(text.is_none(), "give {name} or {name}_file, not both");
                *text = Some(pem::read(&path).with_context(|| format!("{name}_file {}", path.display()))?);
            }
        }
        Ok(file)
    }

    pub fn build(&self) -> anyhow::Result<WebConfig> {
        // Whoever wrote the key meant to close the port, and a template that came out empty must not leave it open.
        let empty = |key| format!("{key} has nothing under it; fill it in, or remove the line");
        ensure!(self.basic_auth_users != Some(BTreeMap::new()), empty("basic_auth_users"));
        ensure!(self.tls_server_config != Some(TlsSection::default()), empty("tls_server_config"));
        let users = self.basic_auth_users.clone().unwrap_or_default();
        if let Some((name, _)) = users.iter().find(|(_, hash)| hash.parse::<bcrypt::HashParts>().is_err()) {
            bail!("the password of {name:?} is no bcrypt hash; make one with `htpasswd -nBC 10 \"\"`");
        }
        let mut headers = HeaderMap::new();
        for (name, value) in self.http_server_config.iter().flat_map(|http| http.headers.iter().flatten()) {
            let known = SETTABLE_HEADERS.into_iter().find(|known| known.eq_ignore_ascii_case(name));
            let known = known.with_context(|| {
                format!("the header {name:?} cannot be set; choose from {}", SETTABLE_HEADERS.join(", "))
            })?;
            headers
                .insert(HeaderName::from_static(known), value.parse().with_context(|| format!("the header {name}"))?);
        }
        let tls = self.tls_server_config.as_ref();
        let needs_client_certificate =
            tls.is_some_and(|tls| tls.client_auth_type == ClientAuth::RequireAndVerifyClientCert);
        Ok(WebConfig {
            tls: tls.map(TlsSection::build).transpose()?.map(Arc::new),
            needs_client_certificate,
            client_ca: tls.and_then(|tls| tls.client_ca.clone()),
            users,
            headers,
        })
    }
}

impl TlsSection {
    fn build(&self) -> anyhow::Result<ServerConfig> {
        let chain =
            pem::certificates(self.cert.as_ref().context("tls_server_config lacks cert_file")?).context("cert_file")?;
        let key = pem::key(self.key.as_ref().context("tls_server_config lacks key_file")?).context("key_file")?;
        let allowed = self.min_version.unwrap_or(Version::Tls12)..=self.max_version.unwrap_or(Version::Tls13);
        let versions = [(Version::Tls13, &TLS13), (Version::Tls12, &TLS12)];
        let versions: Vec<_> =
            versions.into_iter().filter(|(version, _)| allowed.contains(version)).map(|(_, it)| it).collect();
        ensure!(!versions.is_empty(), "min_version and max_version allow neither TLS12 nor TLS13");

        let provider = Arc::new(self.provider()?);
        let builder = ServerConfig::builder_with_provider(provider.clone()).with_protocol_versions(&versions)?;
        let builder = match (&self.client_ca, self.client_auth_type) {
            (None, ClientAuth::NoClientCert) => builder.with_no_client_auth(),
            (None, _) => bail!("client_auth_type needs client_ca_file"),
            (Some(_), ClientAuth::NoClientCert) => bail!("client_ca_file has no effect without client_auth_type"),
            (Some(authorities), _) => {
                let mut roots = RootCertStore::empty();
                pem::certificates(authorities)
                    .and_then(|all| all.into_iter().try_for_each(|each| Ok(roots.add(each)?)))
                    .context("client_ca_file")?;
                let verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), provider);
                builder.with_client_cert_verifier(verifier.allow_unauthenticated().build()?)
            }
        };
        let mut config = builder
            .with_single_cert(chain, key)
            .context("cert_file and key_file make no usable pair; the certificate must be of X.509 version 3")?;
        config.ignore_client_order = self.prefer_server_cipher_suites.unwrap_or(true);
        Ok(config)
    }

    /// Of what is listed, those that rustls has. As in Go, the suites of TLS 1.3 are always on.
    fn provider(&self) -> anyhow::Result<CryptoProvider> {
        let mut provider = aws_lc_rs::default_provider();
        if let Some(suites @ [_, ..]) = self.cipher_suites.as_deref() {
            let is_listed =
                |name: &str| suites.iter().any(|listed| name == listed || name.strip_suffix("_SHA256") == Some(listed));
            provider
                .cipher_suites
                .retain(|suite| suite.tls13().is_some() || suite.suite().as_str().is_some_and(is_listed));
            let has_tls12 = provider.cipher_suites.iter().any(|suite| suite.tls13().is_none());
            ensure!(
                has_tls12 || self.min_version == Some(Version::Tls13),
                "cipher_suites has no ECDHE suite with AES-GCM or ChaCha20"
            );
        }
        if let Some(curves @ [_, ..]) = self.curve_preferences.as_deref() {
            let names = curves
                .iter()
                .map(|name| name.strip_prefix("CurveP").map_or(name.clone(), |bits| format!("secp{bits}r1")));
            let group = |name: String| {
                aws_lc_rs::ALL_KX_GROUPS.iter().find(|group| group.name().as_str() == Some(&name)).copied()
            };
            provider.kx_groups = names.filter_map(group).collect();
            ensure!(!provider.kx_groups.is_empty(), "curve_preferences has none of X25519, CurveP256 and CurveP384");
        }
        Ok(provider)
    }
}
