//! Certificates and keys as people save them.

use std::path::Path;

use anyhow::{anyhow, ensure};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};

use super::file;

const FILE_LIMIT: usize = 4 << 20;

pub fn read(path: &Path) -> anyhow::Result<String> {
    // Files that were joined may each have brought a BOM.
    Ok(String::from_utf8_lossy(&file::read(path, FILE_LIMIT)?).replace('\u{feff}', ""))
}

pub fn certificates(pem: &str) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    let certificates: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(pem.as_bytes()).collect();
    let certificates = certificates.map_err(|_| anyhow!("its PEM is garbled or cut short"))?;
    ensure!(!certificates.is_empty(), "it has no PEM certificate");
    Ok(certificates)
}

pub fn key(pem: &str) -> anyhow::Result<PrivateKeyDer<'static>> {
    PrivateKeyDer::from_pem_slice(pem.as_bytes()).map_err(|_| anyhow!("it has no unencrypted PEM key"))
}
