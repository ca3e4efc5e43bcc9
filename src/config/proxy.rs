//! The HTTP proxy for pushes and queries, from the variables that Go's programs, and so the Collector, read.

use std::{ffi::OsString, net::IpAddr};

use anyhow::Context;
use axum::http::{HeaderValue, Uri};
use hyper_util::client::proxy::matcher::Matcher;

use super::layers::Variables;

#[derive(Clone, Debug)]
pub struct Proxy {
    /// Without its credentials.
    pub url: Uri,
    pub authorization: Option<HeaderValue>,
    /// By CONNECT. Proxies allow that only to some ports, so plain HTTP is forwarded instead.
    pub tunnels: bool,
}

impl Proxy {
    pub fn of_environment(
        url: &Uri,
        environment: impl Iterator<Item = (OsString, OsString)>,
    ) -> anyhow::Result<Option<Self>> {
        Self::for_endpoint(url, false, &Variables::new(environment))
    }

    /// As in gRPC's own clients, gRPC takes `HTTPS_PROXY` even without TLS.
    pub(super) fn for_endpoint(endpoint: &Uri, is_grpc: bool, variables: &Variables) -> anyhow::Result<Option<Self>> {
        let either_case = |name: &str| variables.get(name).or_else(|| variables.get(&name.to_lowercase()));
        let tunnels = is_grpc || endpoint.scheme_str() == Some("https");
        let name = if tunnels { "HTTPS_PROXY" } else { "HTTP_PROXY" };
        let exempt = exempt_hosts(either_case("NO_PROXY").unwrap_or_default(), endpoint);
        let through = |proxy: &str| Matcher::builder().all(proxy).no(&exempt).build().intercept(endpoint);
        let is_exempt = is_loopback(endpoint) || through("http://any").is_none();
        let Some(given) = either_case(name).filter(|_| !is_exempt) else { return Ok(None) };
        // The text may hold a password.
        let refusal = || format!("{name} is no http://HOST:PORT; correct it, or put the server in NO_PROXY");
        let proxy = through(given).filter(|proxy| proxy.uri().scheme_str() == Some("http")).with_context(refusal)?;
        Ok(Some(Self { url: proxy.uri().clone(), authorization: proxy.basic_auth().cloned(), tunnels }))
    }
}

/// Go reads `*.domain`, `host:port`, and `*` for addresses too. The crate reads only what curl does.
fn exempt_hosts(no_proxy: &str, endpoint: &Uri) -> String {
    let port = endpoint.port_u16().unwrap_or(if endpoint.scheme_str() == Some("https") { 443 } else { 80 });
    let entries = no_proxy.split(',').map(str::trim).map(|entry| match entry {
        "*" => "*,0.0.0.0/0,::/0",
        _ => entry.strip_suffix(&format!(":{port}")).unwrap_or(entry).trim_matches(['*', '[', ']']),
    });
    entries.collect::<Vec<_>>().join(",")
}

fn is_loopback(endpoint: &Uri) -> bool {
    let host = endpoint.host().unwrap_or_default().trim_matches(['[', ']']);
    host.eq_ignore_ascii_case("localhost") || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_scheme_and_the_protocol_choose_the_variable_and_no_proxy_exempts() {
        let variables =
            [("https_proxy", "secure:1"), ("HTTP_PROXY", "http://plain:2"), ("NO_PROXY", ".lan, 10.0.0.0/8")];
        let variables = Variables(variables.map(|(name, value)| (name.into(), value.into())).into());
        for (endpoint, is_grpc, expected) in [
            ("https://collector", false, Some("http://secure:1/")),
            ("http://collector", true, Some("http://secure:1/")),
            ("http://collector", false, Some("http://plain:2/")),
            ("https://Collector.LAN:4318", false, None),
            ("http://10.1.2.3", true, None),
            ("http://localhost:4318", false, None),
            ("https://[::1]:4317", true, None),
        ] {
            let proxy = Proxy::for_endpoint(&endpoint.parse().unwrap(), is_grpc, &variables).unwrap();
            assert_eq!(proxy.map(|proxy| proxy.url.to_string()).as_deref(), expected, "{endpoint}");
        }
    }

    #[test]
    fn no_proxy_has_the_forms_that_go_reads() {
        for (entry, host, is_exempt) in [
            ("*.corp.test", "otel.corp.test", true),
            ("otel.corp.test:4318", "otel.corp.test", true),
            ("otel.corp.test:4317", "otel.corp.test", false),
            ("10.1.2.3:4318", "10.1.2.3", true),
            ("[fd00::1]:4318", "[fd00::1]", true),
            ("*", "10.1.2.3", true),
            ("*.corp.test", "corp.example", false),
        ] {
            let variables = [("HTTP_PROXY".into(), "proxy:1".into()), ("NO_PROXY".into(), entry.into())];
            let endpoint = format!("http://{host}:4318").parse().unwrap();
            let proxy = Proxy::for_endpoint(&endpoint, false, &Variables(variables.into())).unwrap();
            assert_eq!(proxy.is_none(), is_exempt, "{entry}");
        }
    }
}
