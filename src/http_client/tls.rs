//! A client's certificates. opentelemetry-otlp ignores the variables that name them, so pushes use these too.

use std::{path::Path, sync::Arc};

use anyhow::{Context, anyhow, ensure};
use rustls::{ClientConfig, Error, RootCertStore, crypto::aws_lc_rs, pki_types::CertificateDer};

use crate::host::pem;

#[derive(Default)]
pub struct Certificates<'a> {
    /// For messages, as in "OTLP client key".
    pub purpose: &'a str,
    /// It replaces the system's roots.
    pub ca_file: Option<&'a Path>,
    /// The flag that names `ca_file`, if there is one.
    pub ca_flag: Option<&'a str>,
    pub cert_file: Option<&'a Path>,
    pub key_file: Option<&'a Path>,
}

impl Certificates<'_> {
    pub fn client_config(&self, uses_tls: bool) -> anyhow::Result<ClientConfig> {
        let builder = ClientConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()));
        let builder = builder.with_safe_default_protocol_versions()?.with_root_certificates(self.roots(uses_tls)?);
        let (Some(cert_file), Some(key_file)) = (self.cert_file, self.key_file) else {
            return Ok(builder.with_no_client_auth());
        };
        let certificate = format!("{} client certificate {}", self.purpose, cert_file.display());
        let chain = read_certificates(cert_file).context(certificate.clone())?;
        let key = pem::read(key_file).and_then(|pem| pem::key(&pem));
        let key = key.with_context(|| format!("{} client key {}", self.purpose, key_file.display()))?;
        builder.with_client_auth_cert(chain, key).map_err(|error| match error {
            Error::InvalidCertificate(why) => anyhow!("{certificate} must be a valid one of X.509 version 3: {why}"),
            _ => anyhow!("{certificate} and key {} make no pair: {error}", key_file.display()),
        })
    }

    fn roots(&self, uses_tls: bool) -> anyhow::Result<RootCertStore> {
        let mut roots = RootCertStore::empty();
        if let Some(path) = self.ca_file {
            let context = || format!("{} CA certificate {}", self.purpose, path.display());
            for certificate in read_certificates(path).with_context(context)? {
                roots.add(certificate).with_context(context)?;
            }
        } else if uses_tls {
            roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
            let or_flag = self.ca_flag.map(|flag| format!(" or set {flag}")).unwrap_or_default();
            ensure!(
                !roots.is_empty(),
                "this system has no CA certificates for {}; install them{or_flag}",
                self.purpose
            );
        }
        Ok(roots)
    }
}

fn read_certificates(path: &Path) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    pem::certificates(&pem::read(path)?)
}
