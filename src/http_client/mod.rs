//! Asking an HTTP server, with TLS, credentials and the environment's proxy.

mod proxy;
mod tls;

use std::{env, path::Path};

use anyhow::{Context, ensure};
use axum::{
    body::{Body, Bytes, to_bytes},
    http::{HeaderMap, HeaderValue, Method, Request, StatusCode, Uri, header},
};
use base64::{Engine, prelude::BASE64_STANDARD};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::{client::legacy, rt::TokioExecutor};
pub use proxy::Connector;
pub use tls::Certificates;

use crate::{config::Proxy, host::file};

/// For one server.
pub struct HttpClient {
    pub url: Uri,
    inner: legacy::Client<HttpsConnector<Connector>, Body>,
    headers: HeaderMap,
}

pub struct Reply {
    pub status: StatusCode,
    pub body: Bytes,
}

impl HttpClient {
    pub fn new(url: Uri, mut headers: HeaderMap, certificates: &Certificates) -> anyhow::Result<Self> {
        let proxy = Proxy::of_environment(&url, env::vars_os())?;
        if let Some(Proxy { tunnels: false, authorization: Some(authorization), .. }) = &proxy {
            headers.insert(header::PROXY_AUTHORIZATION, authorization.clone());
        }
        let tls = certificates.client_config(url.scheme_str() == Some("https"))?;
        let connector = HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http().enable_http1();
        let inner = legacy::Client::builder(TokioExecutor::new()).build(connector.wrap_connector(Connector(proxy)));
        Ok(Self { url, inner, headers })
    }

    /// It has no time limit of its own. A reply of over `most_bytes` is an error.
    pub async fn send(&self, method: Method, body: Body, most_bytes: usize) -> anyhow::Result<Reply> {
        self.send_to(self.url.clone(), method, body, most_bytes).await
    }

    /// The same, for another path on that server.
    pub async fn send_to(&self, url: Uri, method: Method, body: Body, most_bytes: usize) -> anyhow::Result<Reply> {
        let mut request = Request::builder().method(method).uri(url).body(body)?;
        *request.headers_mut() = self.headers.clone();
        let response = self.inner.request(request).await?;
        let status = response.status();
        let body = to_bytes(Body::new(response.into_body()), most_bytes).await?;
        Ok(Reply { status, body })
    }
}

/// `base` is what the user gave to `flag`. Without a scheme, it is plain HTTP.
pub fn url(flag: &str, base: &str, path: &str) -> anyhow::Result<Uri> {
    ensure!(!base.contains(['@', '?', '#']), "{flag} takes no password or query; see --basic-auth-file");
    let scheme = if base.contains("://") { "" } else { "http://" };
    let url: Uri = format!("{scheme}{base}{path}").parse().with_context(|| format!("{flag} is no URL"))?;
    ensure!(matches!(url.scheme_str(), Some("http" | "https")), "{flag} must start with http:// or https://");
    Ok(url)
}

pub fn basic_auth(path: &Path) -> anyhow::Result<HeaderValue> {
    let pair = secret(path)?;
    ensure!(pair.contains(':'), "{} must hold USER:PASSWORD", path.display());
    Ok(format!("Basic {}", BASE64_STANDARD.encode(pair)).parse()?)
}

pub fn bearer_auth(path: &Path) -> anyhow::Result<HeaderValue> {
    Ok(format!("Bearer {}", secret(path)?).parse()?)
}

fn secret(path: &Path) -> anyhow::Result<String> {
    let bytes = file::read(path, file::ATTRIBUTE_LIMIT).with_context(|| format!("cannot read {}", path.display()))?;
    let text = file::trim(&String::from_utf8_lossy(&bytes)).to_owned();
    ensure!(!text.is_empty() && !text.contains(char::is_control), "{} must hold one line of text", path.display());
    Ok(text)
}
