//! The certificates of both protocols. opentelemetry-otlp ignores the variables that name them.

use std::{path::Path, sync::Arc};

use anyhow::{Context, anyhow, ensure};
use rustls::{
    ClientConfig, Error, RootCertStore,
    crypto::aws_lc_rs,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};

use crate::{config::otlp::OtlpSettings, source::file};

const FILE_LIMIT: usize = 4 << 20;

pub fn client_config(settings: &OtlpSettings) -> anyhow::Result<ClientConfig> {
    let builder = ClientConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()));
    let builder = builder.with_safe_default_protocol_versions()?.with_root_certificates(roots(settings)?);
    let Some((chain, key)) = &settings.client_identity else { return Ok(builder.with_no_client_auth()) };
    let certificates = certificates(chain).with_context(|| format!("OTLP client certificate {}", chain.display()))?;
    let parse_key =
        |pem: Vec<u8>| PrivateKeyDer::from_pem_slice(&pem).map_err(|_| anyhow!("it has no unencrypted PEM key"));
    let secret = read(key).and_then(parse_key).with_context(|| format!("OTLP client key {}", key.display()))?;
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
    let certificates: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(&read(path)?).collect();
    let certificates = certificates.map_err(|_| anyhow!("its PEM is garbled or cut short"))?;
    ensure!(!certificates.is_empty(), "it has no PEM certificate");
    Ok(certificates)
}

fn read(path: &Path) -> anyhow::Result<Vec<u8>> {
    // Files that were joined may each have brought a BOM.
    Ok(String::from_utf8_lossy(&file::read(path, FILE_LIMIT)?).replace('\u{feff}', "").into())
}
