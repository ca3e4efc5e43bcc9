//! The certificates of both protocols. opentelemetry-otlp ignores the variables that name them.

use std::{path::Path, sync::Arc};

use anyhow::{Context, anyhow, ensure};
use rustls::{
    ClientConfig, ConfigBuilder, Error, RootCertStore, client::WantsClientCert, crypto::aws_lc_rs,
    pki_types::CertificateDer,
};

use crate::{config::otlp::OtlpSettings, host::pem};

/// For a client that has no certificates of its own.
pub fn system_tls() -> anyhow::Result<ClientConfig> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    Ok(trusting(roots)?.with_no_client_auth())
}

fn trusting(roots: RootCertStore) -> anyhow::Result<ConfigBuilder<ClientConfig, WantsClientCert>> {
    let builder = ClientConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()));
    Ok(builder.with_safe_default_protocol_versions()?.with_root_certificates(roots))
}

pub fn client_config(settings: &OtlpSettings) -> anyhow::Result<ClientConfig> {
    let builder = trusting(roots(settings)?)?;
    let (Some(chain), Some(key)) = (&settings.cert_file, &settings.key_file) else {
        return Ok(builder.with_no_client_auth());
    };
    let certificates = certificates(chain).with_context(|| format!("OTLP client certificate {}", chain.display()))?;
    let secret =
        pem::read(key).and_then(|pem| pem::key(&pem)).with_context(|| format!("OTLP client key {}", key.display()))?;
    builder.with_client_auth_cert(certificates, secret).map_err(|error| match error {
        Error::InvalidCertificate(why) => {
            anyhow!("OTLP client certificate {} must be a valid one of X.509 version 3: {why}", chain.display())
        }
        _ => anyhow!("OTLP client certificate {} and key {} make no pair: {error}", chain.display(), key.display()),
    })
}

/// A CA file replaces the system's roots.
fn roots(settings: &OtlpSettings) -> anyhow::Result<RootCertStore> {
    let mut roots = RootCertStore::empty();
    if let Some(path) = &settings.ca_file {
        let added = certificates(path).and_then(|all| all.into_iter().try_for_each(|each| Ok(roots.add(each)?)));
        added.with_context(|| format!("OTLP CA certificate {}", path.display()))?;
    } else if settings.uses_tls() {
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        ensure!(!roots.is_empty(), "this system has no CA certificates for OTLP; install them or set --otlp.ca-file");
    }
    Ok(roots)
}

fn certificates(path: &Path) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    pem::certificates(&pem::read(path)?)
}
