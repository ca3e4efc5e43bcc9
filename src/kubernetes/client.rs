//! A client for the API server that trusts the same certificates as kubectl.

use std::{path::PathBuf, sync::Arc};

use anyhow::Context;
use hyper_rustls::HttpsConnectorBuilder;
use hyper_util::{client::legacy, rt::TokioExecutor};
use kube::{Client, Config, client::ConfigExt};
use rustls::{
    DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature},
    pki_types::{CertificateDer, ServerName, UnixTime},
    server::ParsedCertificate,
};
use tower::{BoxError, ServiceBuilder};

use crate::host::pem;

/// From `$KUBECONFIG`, or else from the pod's service account.
pub async fn new() -> anyhow::Result<Client> {
    let config = Config::infer().await.ok().context("there is no service account's token, and no kubeconfig")?;
    let mut tls = config.rustls_client_config()?;
    if let Some(roots) = &config.root_cert {
        let verifier = ClusterVerifier {
            roots: roots.iter().cloned().map(CertificateDer::from).collect(),
            file: config.root_cert_file.clone(),
            algorithms: tls.crypto_provider().signature_verification_algorithms,
        };
        tls.dangerous().set_certificate_verifier(Arc::new(verifier));
    }
    let connector = HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http().enable_http1().build();
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .map_err(BoxError::from)
        .service(legacy::Client::builder(TokioExecutor::new()).build(connector));
    Ok(Client::new(service, config.default_namespace))
}

/// Some API servers present the cluster's CA certificate itself. Go's clients take that, and rustls's own verifier does not.
#[derive(Debug)]
struct ClusterVerifier {
    roots: Vec<CertificateDer<'static>>,
    /// In a pod. It is read for each connection, since a cluster can rotate its CA.
    file: Option<PathBuf>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for ClusterVerifier {
    fn verify_server_cert(
        &self,
        presented: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let of_file = self.file.as_ref().and_then(|path| pem::certificates(&pem::read(path).ok()?).ok());
        let roots = of_file.unwrap_or_else(|| self.roots.clone());
        let parsed = ParsedCertificate::try_from(presented)?;
        if !roots.contains(presented) {
            let mut store = RootCertStore::empty();
            store.add_parsable_certificates(roots);
            verify_server_cert_signed_by_trust_anchor(&parsed, &store, intermediates, now, self.algorithms.all)?;
        }
        verify_server_name(&parsed, name).map(|()| ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signed, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

#[cfg(test)]
mod tests {
    use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};

    use super::*;

    #[test]
    fn only_the_clusters_ca_and_what_it_has_signed_are_trusted_and_only_under_their_own_names() {
        let for_api = || CertificateParams::new(["api".to_owned()]).unwrap();
        let [own, other] = [0, 1].map(|_| {
            let mut parameters = for_api();
            parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
            CertifiedIssuer::self_signed(parameters, KeyPair::generate().unwrap()).unwrap()
        });
        let algorithms = rustls::crypto::aws_lc_rs::default_provider().signature_verification_algorithms;
        let verifier = ClusterVerifier { roots: vec![own.der().clone()], file: None, algorithms };
        for (issuer, name, is_trusted) in [(&own, "api", true), (&own, "elsewhere", false), (&other, "api", false)] {
            let signed = for_api().signed_by(&KeyPair::generate().unwrap(), issuer).unwrap();
            for presented in [issuer.der(), signed.der()] {
                let verdict =
                    verifier.verify_server_cert(presented, &[], &name.try_into().unwrap(), &[], UnixTime::now());
                assert_eq!(verdict.is_ok(), is_trusted, "{name}: {verdict:?}");
            }
        }
    }
}
